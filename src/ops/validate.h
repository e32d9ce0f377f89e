// Checking a graph's own invariants. A failure here is a fault in nnferry, not in the model.
#pragma once

#include "ir/graph.h"

// Fails unless every operand is defined before its use, the use lists are right, and every result
// has the type that its operator's shape rule gives.
void graph_validate(const Graph *graph);
