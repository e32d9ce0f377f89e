// How far one model's predictions of the next token are from another's.
#pragma once

#include "quantize/quantize.h"

// Both graphs take one input, and give float32 logits along their last axis. Returns the mean
// Kullback-Leibler divergence of the second's predictions from the first's, and fills in `cost`.
double measure_divergence(const Graph *exact, const Graph *other, const Tensor *samples,
                          size_t count, OutputCost *cost);
