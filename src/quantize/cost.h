// Measuring how far a quantized model is from the float one.
#pragma once

#include "quantize/recipe.h"

// What the float model gives for some of the samples, spread evenly over all.
typedef struct {
    const Samples *samples;
    size_t count;
    size_t trial_count; // of those, that are enough to choose between recipes
    Tensor **outputs;
} Yardstick;

Yardstick yardstick_create(const Graph *graph, const Samples *samples);
// The cost of each output, over the first `count` of the yardstick's samples.
OutputCost *yardstick_measure(const Yardstick *yardstick, const Graph *model, size_t count);
// The same for a recipe's model, which is then discarded.
OutputCost *yardstick_try(const Yardstick *yardstick, const Recipe *recipe, size_t count);

// Both are over the outputs of `graph` that are real numbers, or over all if none is.
// The first is for choosing between recipes. A classifier's noise comes from the few samples that
// it is unsure of, so this also counts each sample's own ratio, in which chance has less say.
double overall_snr(const Graph *graph, const OutputCost *costs);
double worst_snr(const Graph *graph, const OutputCost *costs);

// Fills cost->layers for `quantized`, which was built from `recipe`.
void measure_layers(const Yardstick *yardstick, const Recipe *recipe, const Graph *quantized,
                    QuantizationCost *cost);

// The worst ratio among the values of the recipe's graph that are marked, by id.
double worst_snr_of_values(const Yardstick *yardstick, const Recipe *recipe, const Graph *model,
                           const bool *marks, size_t count);

// Adds to recipe->spared, and lists in cost->spared, as few layers as it can find that bring the
// worst output to the request's figure; or without one, what comes before any selection to
// LEAST_USEFUL_SNR. Sets cost->falls_short if only sparing all would.
void spare_layers(const Yardstick *yardstick, Recipe *recipe, QuantizationCost *cost);
