// What the operators on quantized numbers share.
#pragma once

#include "build/scaling.h"
#include "formats/onnx/read/reader.h"

// The scale at input `first`, and the zero point after it.
Scaling onnx_scaling_at(Import *import, int first, int64_t axis);
// What is left of x after DynamicQuantizeLinear, as reals.
Value *onnx_rounded_dynamically(Builder *builder, Value *x);
