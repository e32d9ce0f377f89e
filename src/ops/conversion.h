// Quantization spelled out in floats, for passes.
#pragma once

#include "build/builder.h"

// The float32 `x` clipped to what a tensor of the quantized `type` can hold, with each scale of its
// own. If it `rounds`, the result is what quantizing and dequantizing would give.
Value *build_on_steps(Builder *builder, Value *x, const Type *type, bool rounds);
