// The inputs that the user gives with --data: arrays, or an image.
#pragma once

#include "commands/request.h"

// The arrays in a file; none if `path` is NULL or names an image. A lone .npy has no name.
NamedTensors load_data(Context *context, const char *path);
// A tensor for each input, retained once. `arrays` is what load_data gave, or NULL.
Tensor *given_inputs(const Graph *graph, const Request *request, const NamedTensors *arrays);
