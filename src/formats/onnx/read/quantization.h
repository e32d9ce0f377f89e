// What the operators on quantized numbers share.
#pragma once

#include "formats/onnx/read/reader.h"

// How integers stand for reals: as a Quantization, but with values that need not be constant.
typedef struct {
    Value *scale;
    Value *zero_point; // may be NULL
    int64_t axis;      // counts only if there are several scales
    int block_size;
} OnnxScaling;

// The scale at input `first`, and the zero point after it.
OnnxScaling onnx_scaling_at(Import *import, int first, int64_t axis);
// To float32.
Value *onnx_dequantize(Builder *builder, Value *x, OnnxScaling scaling);
// What is left of x after DynamicQuantizeLinear, as reals.
Value *onnx_rounded_dynamically(Builder *builder, Value *x);
