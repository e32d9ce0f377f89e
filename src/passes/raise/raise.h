// Raising: finding the many small operators that an exporter wrote for one large one, such as a
// GELU or a layer norm, and putting the large one back. Targets have faster and more exact kernels
// for it, and where one has none the operator is decomposed again.
#pragma once

#include "passes/rewrite.h"

extern const RewriteRule composite_rules[]; // activations and norms
extern const RewriteRule prelu_rules[];
extern const RewriteRule attention_rules[];
extern const RewriteRule recurrence_rules[]; // loops whose body is the step of an LSTM, GRU or RNN
extern const RewriteRule scatter_rules[];    // writes into a cache

// One of the recurrence_rules, from direction.c.
Value *raise_backward_layer(Builder *builder, Node *slice);
