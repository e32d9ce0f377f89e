// Products for which a target has no kernel, or no exact one.
#pragma once

#include "build/builder.h"

// A MatMul as c[i, j] = the sum over k of a[i, k, 1] * b[1, k, j].
Value *build_spelled_out_product(Builder *builder, const Node *matmul);
// A Conv as a sum of MatMuls, one for each tap of its kernel. NULL if they would be too many.
Value *build_convolution_by_taps(Builder *builder, const Node *conv);

// Applies a linear map with whole weights to `x`.
typedef Value *(*LinearMap)(void *user, Value *x);
// The exact int32 result of `map` for a float32 `x` that holds whole numbers up to `reach`. No
// result's weights have absolute values that sum to more than `gain`. Where a sum could pass 2^24,
// the map is applied to each digit of `x` in a base small enough that it can't.
Value *build_exact_sums(Builder *builder, Value *x, double reach, double gain, LinearMap map,
                        void *user);
