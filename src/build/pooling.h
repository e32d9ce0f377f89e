// Kinds of pooling that several formats have, and that the graph's Pool doesn't cover.
#pragma once

#include "build/builder.h"

// Pools each spatial axis into the number of bins in `counts`, as PyTorch's adaptive pools do.
// Neighbouring bins overlap where the count doesn't divide the size. Either may be free.
Value *build_adaptive_pool(Builder *builder, Value *x, const Shape *counts, Reduction reduction,
                           bool channels_last);
// Whether that is a plain Pool in the window's layout. If so, this fills in its kernel and strides.
bool adaptive_pool_is_window(const Value *x, const Shape *counts, Attributes *window);

// The inverse of a maximum pool: zeroes of `shape`, with each number of x put back where it came
// from. `positions` is shaped like x, and counts row-major over the result's axes from `first` on.
Value *build_unpooled(Builder *builder, Value *x, Value *positions, Shape shape, int first);
