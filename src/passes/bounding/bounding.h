// Giving fixed sizes to a graph whose sizes depend on its data, as a detector's do.
//
// Each such tensor gets its *capacity*: the most that it could ever hold along each axis. Its real
// rows come first, the others hold anything, and the size itself becomes an int32 scalar. Nothing
// is cut off, so the outputs stay exactly what they were.
#pragma once

#include "ir/graph.h"

// Whether every input and output has a known shape, and yet some tensor between them has not.
bool graph_has_hidden_sizes(const Graph *graph);
// For such a graph. If some size has no bound it fails, and leaves a graph that does the same.
void graph_bound_sizes(Graph *graph);
