// What passes need to know about the norms.
#pragma once

#include "ir/graph.h"

// Whether a BatchNorm is as exact as x * factor + (bias - mean * factor). That cancels where a mean
// is many deviations from zero.
bool batch_norm_may_distribute(const Node *node);
