// Computing a node on transposed operands.
#pragma once

#include "passes/legalize/target.h"

// A node's "frame" is the axes that a permutation of the node speaks of: those of operand 0, or of
// the result where operands are broadcast to it.

// Whether the node has an axis rule; Dense has one for permutations that keep its last axis.
bool node_can_permute(const Node *node);
int frame_rank(const Node *node);
// The frame's axes that an operand has; none if it doesn't follow the permutation.
Axes frame_of_operand(const Node *node, int index);
Axes frame_of_results(const Node *node);
// The order that a permutation gives to the axes in `present`, numbered among themselves.
Permutation permutation_restricted(Permutation permutation, Axes present);

// The node's results, computed between a Transpose of each operand and its inverse on each result.
Value *build_permuted(Builder *builder, const Node *node, Permutation permutation);
// The same for a spatial node, in the other layout.
Value *build_in_other_layout(Builder *builder, const Node *node);
// Whether the target supports what build_permuted would build.
bool target_supports_permuted(const Target *target, const Node *node, Permutation permutation,
                              Arena *scratch);
