// Measuring how far a quantized model is from the float one.
//
// The measure is the signal-to-noise ratio (SNR) in decibels: the power of the float model's
// numbers over that of their errors. Each further bit of precision adds about 6 dB.
#pragma once

#include "quantize/recipe.h"

// The float model's outputs, which every quantized version is compared with. They are kept for
// `count` of the samples, spread evenly over all.
typedef struct {
    const Samples *samples;
    size_t count;
    size_t trial_count;   // how many of those are enough to choose between two recipes
    KeptOutputs *outputs; // for each of all samples
} Baseline;

// Chooses the samples. Calibration may then fill in their outputs, and the second does the rest.
Baseline baseline_create(const Graph *graph, const Samples *samples);
void baseline_complete(const Baseline *baseline, const Graph *graph);
// Runs `model` on the first `count` samples of the baseline, and gives the cost at each output.
OutputCost *baseline_measure(const Baseline *baseline, const Graph *model, size_t count);
// Builds the recipe's model, measures it in that way, and discards it.
OutputCost *baseline_try(const Baseline *baseline, const Recipe *recipe, size_t count);

// One figure for a whole model, for choosing between recipes. Outputs of integers, such as class
// numbers, count only if the model has no others. A classifier's noise comes mostly from the few
// samples that it is unsure of, so the mean of each sample's own SNR counts too, as it depends less
// on chance.
double overall_snr(const Graph *graph, const OutputCost *costs);
// The lowest SNR among the same outputs.
double worst_snr(const Graph *graph, const OutputCost *costs);

// Fills cost->layers with the noise that each layer adds. `quantized` was built from `recipe`.
void measure_layers(const Baseline *baseline, const Recipe *recipe, const Graph *quantized,
                    QuantizationCost *cost);

// The lowest SNR, in `model`, among some inner values. `marks` is by the id of each value of the
// recipe's graph.
double worst_snr_of_values(const Baseline *baseline, const Recipe *recipe, const Graph *model,
                           const bool *marks, size_t count);

// Chooses as few layers as it can to leave in float, and adds them to recipe->spared and
// cost->spared. The aim is --min-snr at every output; without that flag, it is LEAST_USEFUL_SNR
// before any selection (selection.h). Sets cost->falls_short if only a wholly float model meets it.
void spare_layers(const Baseline *baseline, Recipe *recipe, QuantizationCost *cost);
