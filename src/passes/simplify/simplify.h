// The passes that know no target.
#pragma once

#include "passes/rewrite.h"

// Folds, raises patterns and shares common subexpressions. For training, batch norms and dropout
// stay, and weights are not folded together.
void graph_simplify(Graph *graph, bool is_trainable);
// Moves a Slice that keeps few positions ahead of the layers that work on each position alone.
void graph_narrow(Graph *graph);
// Computes equal nodes, and keeps equal scalars, only once.
void graph_share_common(Graph *graph);

extern const RewriteRule algebra_rules[]; // identities of arithmetic
extern const RewriteRule
    movement_rules[];                   // identities of moving data, and operators that absorb it
extern const RewriteRule raise_rules[]; // composites from their spellings
extern const RewriteRule prelu_rules[]; // the same for PReLU
extern const RewriteRule attention_rules[]; // and for attention
extern const RewriteRule affine_rules[];    // constant scales and shifts into their neighbours
// Those of the latter that only give a layer the bias or scale that it lacks, or merge scalars.
extern const RewriteRule parameter_rules[];
// Channel shuffles into the weights of the convolutions that follow them.
extern const RewriteRule unshuffle_rules[];
// A Transpose that moves only axes of size 1 is a Reshape. The layout pass learns from it which
// axis is which, so this comes after.
extern const RewriteRule unit_transpose_rules[];

// For a Reshape that only Dense layers with constant weights use: the first axis of those that it
// merges into their input. Their order can change for free. Otherwise -1.
int flattened_for_dense(const Node *reshape);
