// Raising: finding the many small operators that an exporter wrote for one large one, such as a
// GELU or a layer norm, and putting the large one back. Targets have faster and more exact kernels
// for it, and where one has none the operator is decomposed again.
#pragma once

#include "passes/rewrite.h"

extern const RewriteRule activation_rules[]; // those that are spelled in one way, such as ELU
extern const RewriteRule composite_rules[];  // x times a gate, such as GELU; and shuffles
extern const RewriteRule norm_rules[];       // softmax among them
extern const RewriteRule image_rules[];      // average pools and enlargements
extern const RewriteRule prelu_rules[];
extern const RewriteRule attention_rules[];
extern const RewriteRule recurrence_rules[]; // loops whose body is the step of an LSTM, GRU or RNN
extern const RewriteRule scatter_rules[];    // writes into a cache

// One of the recurrence_rules, from direction.c.
Value *raise_backward_layer(Builder *builder, Node *slice);

// If the product is a long formula in `x` alone that approximates a multiple of GELU: that
// multiple. Otherwise NULL.
Value *build_fitted_gelu(Builder *builder, const Node *product, Value *x);
