// Rewrites that make a graph smaller or faster whatever the target. pipeline.c applies them.
#pragma once

#include "passes/rewrite.h"

// Drops Identity nodes.
extern const RewriteRule identity_rules[];
// Drops Dropout and StopGradient, which matter only to training.
extern const RewriteRule inference_rules[];
// Identities of arithmetic, such as x * 1 = x.
extern const RewriteRule algebra_rules[];
// Merges and cancels Reshapes, Transposes, Slices and Pads, or lets a layer absorb them.
extern const RewriteRule movement_rules[];
// Folds constant scales and shifts, batch norms among them, into the weights of a neighbour.
extern const RewriteRule affine_rules[];
// The part of affine_rules that leaves every trainable number: it gives a layer a bias or a scale
// that it lacks, and merges scalars.
extern const RewriteRule parameter_rules[];
// Makes a Reshape of a Transpose that moves only axes of size 1. Apply it after the layout pass,
// which learns from such Transposes which axis is which.
extern const RewriteRule unit_transpose_rules[];

// Moves a Slice that keeps few positions ahead of the layers that work on each position alone.
void graph_hoist_slices(Graph *graph);
// Computes equal nodes, and keeps equal scalars, only once.
void graph_share_common(Graph *graph);

// If only Dense layers with constant weights use this Reshape, the axes that it merges into their
// input can be reordered for free, by reordering the weights. Returns the first of those axes, or
// -1.
int flattened_for_dense(const Node *reshape);
