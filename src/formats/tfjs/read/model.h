// A TensorFlow.js model: its weights, and the two kinds of topology.
#pragma once

#include "import/source.h"
#include "wire/json.h"

// weights.c: the weights that a manifest lists, without strings and an optimizer's state. Quantized
// ones are decoded, float16 stays as it is, and a complex number is a last axis of two.
NamedTensors tfjs_read_weights(Reading *reading, Json manifest);

// graph.c: builds a graph model. `file` is null if the reading's content is a binary GraphDef.
void tfjs_import_graph(Reading *reading, Json file, NamedTensors weights);
