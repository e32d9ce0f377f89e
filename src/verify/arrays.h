// Matching the arrays of a file to a model's inputs.
#pragma once

#include "ir/graph.h"

// NULL if there is none. A name may have or lack TensorFlow's ":0".
const Tensor *array_named(const NamedTensors *arrays, const char *name);
// The same, or by position among `count` tensors where the arrays have no names of their own.
const Tensor *array_for(const NamedTensors *arrays, const char *name, size_t index, size_t count);
// The same for an input, but it fails if there is none. `flag` names the file in that message.
const Tensor *array_for_input(const Graph *graph, const NamedTensors *arrays, size_t index,
                              const char *flag);
