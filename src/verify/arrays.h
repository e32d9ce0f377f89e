// Matching the arrays of a file to a model's inputs.
#pragma once

#include "ir/graph.h"

// NULL if there is none. A name may have or lack TensorFlow's ":0".
const Tensor *array_named(const NamedTensors *arrays, const char *name);
// By name, or by position where the arrays have none of their own. `flag` names the file in errors.
const Tensor *array_for_input(const Graph *graph, const NamedTensors *arrays, size_t index,
                              const char *flag);
