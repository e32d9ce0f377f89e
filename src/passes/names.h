// The last pass before a writer.
#pragma once

#include "ir/graph.h"

// Gives every value a name of its own, the interface keeping the source's, and makes every output
// the result of a node that is an output only once.
void graph_assign_names(Graph *graph);
