// Reading a model as the flags ask.
#pragma once

#include "formats/format.h"

// Finds the format and parses the flags. More shapes or constants may be added before load_graph.
// `format` may be NULL.
Reading *load_prepare(Context *context, const Options *options, const char *path,
                      const Format *format);
// Reads the model into a new graph. It may be called again after a failure.
Graph *load_graph(Reading *reading);

// The arrays of --data, or none. A lone .npy has no name.
NamedTensors load_data(Context *context, const Options *options);
// A tensor for each of the graph's inputs, by name or else by position, in the input's element.
Tensor *load_inputs(const Graph *graph, const NamedTensors *data);

// The items of a flag's list, without the brackets and spaces that one is often pasted with.
Strings split_list(Context *context, const char *list);
