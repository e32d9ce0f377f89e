// The inputs that the user gives with --data: arrays, or an image.
#pragma once

#include "commands/load.h"
#include "commands/request.h"

// The arrays in a file; none if `path` is NULL or names an image. A lone .npy has no name.
NamedTensors load_data(Context *context, const char *path);
// For each signature, `path` if that file is meant for it and otherwise NULL. It is meant for those
// whose inputs it names, or else for the first.
Strings data_for_signatures(const char *path, Readings readings);
// A tensor for each input, retained once, with the state as it starts. `arrays` is what load_data
// gave, or NULL.
Tensor *given_inputs(const Graph *graph, const Request *request, const NamedTensors *arrays);
// As load_graph_as_called. Some models can be read only once the sizes, or the settings that they
// take as inputs, are known; those then come from `data`, the latter only with `may_fix_inputs`.
Graph *load_graph_for_data(Reading *reading, const NamedTensors *data, bool may_fix_inputs);
