// Finding the real numbers of a model that are not activations.
//
// An activation stays in the range that the samples show, and is harmed little by an error of a
// small part of that range. Coordinates, indices, positions and guards against zero are not like
// that, in int8, int16 and float16 alike.
#pragma once

#include "quantize/statistics.h"

// Marks, by id, the nodes that compute with such numbers. Returns the first, or NULL.
const Node *mark_precise_nodes(const Graph *graph, const Statistics *statistics, bool *marks);

// A "guard" keeps a number from zero, as x + 1e-6 does. This marks the nodes on the way from a
// guard or a square to a root, a logarithm or a division, where the smallest numbers count most.
// Returns the first such node, or NULL.
const Node *mark_fragile_nodes(const Graph *graph, bool *marks);
