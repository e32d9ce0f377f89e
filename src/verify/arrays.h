// Matching the arrays of a file to a model's inputs.
#pragma once

#include "ir/graph.h"

// By name, or by position where the arrays have none of their own. `flag` names the file in errors.
const Tensor *array_for_input(const Graph *graph, const NamedTensors *arrays, size_t index,
                              const char *flag);
