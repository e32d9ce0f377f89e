// Writing into a part of a tensor.
#pragma once

#include "build/builder.h"

// `x` with `update` put at `places`. For each axis those are a vector of indices, of which negative
// ones count from the end, or NULL for all of the axis. `update` has x's rank.
Value *build_update(Builder *builder, Value *x, Value *update, Value *const *places);
