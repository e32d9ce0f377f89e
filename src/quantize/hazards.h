// Parts of a model that work in float32 and break in narrower numbers.
#pragma once

#include "quantize/quantize.h"

#define LARGEST_HALF 65504.0

// Shrinks the huge constants with which a Softmax is masked, to what is enough in the given mode.
void graph_repair_masks(Graph *graph, const QuantizeRequest *request);

// Scales down the operand of each norm whose squares would overflow float16 on the samples, which
// doesn't change its result. The norms must not have been decomposed yet.
void graph_repair_norms(Graph *graph, const Samples *samples);
