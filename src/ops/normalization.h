// What passes need to know about the norms.
#pragma once

#include "ir/graph.h"

// Whether a BatchNorm is as exact as x * factor + (bias - mean * factor). That cancels where a mean
// is many deviations from zero.
bool batch_norm_may_distribute(const Node *node);
// Whether the scale and the bias of a LayerNorm or RmsNorm vary only along its `axes`.
bool norm_scales_own_axes(const Node *norm);
