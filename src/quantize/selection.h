// The noise of a model before it selects anything.
//
// The least noise may change which box wins or in what order the best come, so the numbers after
// such a choice don't show whether the model has been ruined. Those before it do.
#pragma once

#include "quantize/cost.h"

// The worst ratio among the real outputs that follow from no selection, and the real operands of
// the first selections and comparisons. It is -INFINITY if any output has ceased to be finite.
// `model` was built from `recipe`, and `costs` are its outputs' over `count` samples.
double snr_before_selection(const Baseline *baseline, const Recipe *recipe, const Graph *model,
                            const OutputCost *costs, size_t count);
