// Quantization as formats have it, where tensors are plain integers and each user brings the
// scales. With constant scales it becomes Quantize and Dequantize, so weights keep their integers.
#pragma once

#include "build/builder.h"

// How integers stand for reals: as a Quantization, but with values that need not be constant.
typedef struct {
    Value *scale;      // one, a vector along `axis`, one for each block, or broadcast
    Value *zero_point; // may be NULL
    int64_t axis;      // counts only if there are several scales
    int block_size;
    // Quantizing multiplies by 1 / scale. Where scales are chosen on the fly, the largest number
    // lies on a tie, and the last bit of that decides its level.
    bool inverts;
} Scaling;

// For scales and zero points that broadcast against `x`.
Scaling scaling_broadcast(Builder *builder, const Value *x, Value *scale, Value *zero_point);

// To float32, and from reals.
Value *build_from_levels(Builder *builder, Value *x, Scaling scaling);
Value *build_to_levels(Builder *builder, Value *x, Scaling scaling, Element storage);
// There and back again, by way of the levels from `low` to `high`.
Value *build_rounded_to_levels(Builder *builder, Value *x, Scaling scaling, double low,
                               double high);

// `x` as float32. A matrix of int8 weights keeps its bytes, as levels that lie 1 apart.
Value *build_whole_levels(Builder *builder, Value *x);
// The exact int32 product of two matrices of bytes. Constant int8 weights `b` keep their bytes.
Value *build_byte_product(Builder *builder, Value *a, Value *b);
