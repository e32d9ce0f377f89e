// How the numbers of a model grow with its free sizes.
#pragma once

#include "ir/graph.h"

// By the id of each value, the power of a free size that its numbers grow like: 1 for positions or
// a sum along a free axis, 0 for that sum over its count, and -1 for a Softmax along such an axis.
// It is an estimate, for choosing what may have a fixed range.
const double *graph_growths(Arena *arena, const Graph *graph);

// Whether the results lie in a range that no operand can widen.
bool node_is_bounded(const Node *node);

// Whether each result comes from one number of each operand, with no sums over an axis.
bool node_is_arithmetic(const Node *node);

// Whether the result is a real operand made whole.
bool node_rounds(const Node *node);
