// How much a graph's constants take. One that several nodes or subgraphs share counts once.
#pragma once

#include "ir/graph.h"

typedef struct {
    double parameters, parameter_bytes; // of the real numbers, scalars aside
    double bytes;                       // of all constants, with their scales
} WeightSizes;

// In a source, constants are the same if they are views of the same memory. A writer also stores
// those once that are `merely_equal`.
WeightSizes weight_sizes(const Graph *graph, bool merely_equal);
