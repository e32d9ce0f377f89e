// The last pass before a writer.
#pragma once

#include "ir/graph.h"

// Gives every value a name of its own, the interface keeping the source's, and makes every output
// the result of a node that is an output only once. With `lets_inputs_through`, an output that is
// the input of the same name keeps that name, on an Identity.
void graph_assign_names(Graph *graph, bool lets_inputs_through);
// Whether `output` is such an Identity's result.
bool output_is_namesake_input(const Value *output);
