// Common nodes in one call. Axes here are already checked and not negative.
#pragma once

#include "build/builder.h"

// x <op> real, with a scalar of x's element.
Value *build_with_scalar(Builder *builder, Operator op, Value *x, double real);
// real <op> x
Value *build_scalar_with(Builder *builder, Operator op, double real, Value *x);
// a <op> b; or, if either is NULL, the other.
Value *build_present(Builder *builder, Operator op, Value *a, Value *b);
// x * scale + bias, where either may be NULL.
Value *build_affine(Builder *builder, Value *x, Value *scale, Value *bias);
Value *build_clip(Builder *builder, Value *x, double low, double high);
Value *build_relu(Builder *builder, Value *x);
// Rounded toward zero.
Value *build_truncated(Builder *builder, Value *x);
// A quantized `x` is dequantized first.
Value *build_cast(Builder *builder, Value *x, Element element);
Value *build_quantize(Builder *builder, Value *x, const Quantization *quantization);
// The same integers under another quantization, or under none.
Value *build_reinterpret(Builder *builder, Value *x, const Quantization *quantization);
// `x` itself if it isn't quantized.
Value *build_dequantize(Builder *builder, Value *x);
// Casts, quantizes or dequantizes `x` to the element and quantization of `type`.
Value *build_converted(Builder *builder, Value *x, const Type *type);
// Reshapes and converts `x` to the type of the node's first result. NULL stays NULL.
Value *build_as_result(Builder *builder, const Node *node, Value *x);
Value *build_reduce(Builder *builder, Value *x, Reduction reduction, Axes axes, bool keep_dims);

Value *build_reshape(Builder *builder, Value *x, Shape shape);
Shape shape_of_list(Context *context, DimList dims);
// As NumPy does: one entry may be -1, for the size that makes the count right.
Value *build_reshape_inferring(Builder *builder, Value *x, DimList dims);
// To [product of the axes before `axis`, product of the rest].
Value *build_flatten(Builder *builder, Value *x, int axis);
// To one axis.
Value *build_vector(Builder *builder, Value *x);
Value *build_squeeze(Builder *builder, Value *x, Axes axes);
// `axes` are positions in the result.
Value *build_unsqueeze(Builder *builder, Value *x, Axes axes);
// A vector reshaped so that it broadcasts along `axis` of a tensor of `rank`. NULL stays NULL.
Value *build_along_axis(Builder *builder, Value *vector, int axis, int rank);
Value *build_transpose(Builder *builder, Value *x, Permutation permutation);
Value *build_move_axis(Builder *builder, Value *x, int from, int to);
// To the broadcast of x's shape and `shape`.
Value *build_expand(Builder *builder, Value *x, Shape shape);
Value *build_concat(Builder *builder, Value *const *parts, int count, int axis);
#define CONCAT(builder, axis, ...)                                                                 \
    build_concat(builder, (Value *[]){__VA_ARGS__}, (int)COUNT_OF(((Value *[]){__VA_ARGS__})), axis)
// Joins the parts along a new axis.
Value *build_stack(Builder *builder, Value *const *parts, int count, int axis);
// A bundle of `count` equal parts.
Value *build_split_evenly(Builder *builder, Value *x, int axis, int count);
// Negative amounts crop. `fill` may be NULL.
Value *build_pad(Builder *builder, Value *x, Shape before, Shape after, PadMode mode, Value *fill);
Value *build_pad_axis(Builder *builder, Value *x, int axis, Dim before, Dim after, Value *fill);

// `size` elements from `start` on, along one axis.
Value *build_slice(Builder *builder, Value *x, int axis, Dim start, Dim size);
// Position `index` of an axis, without that axis.
Value *build_index(Builder *builder, Value *x, int axis, Dim index);
Value *build_reverse(Builder *builder, Value *x, Axes axes);
// The attributes of a Slice that takes all of `shape`, to be narrowed by slice_narrow.
Attributes slice_of_all(const Shape *shape);
// Python's start:end:step on one axis: negative bounds count from the end, and both are clamped.
// For an open end, give INT64_MAX or INT64_MIN.
void slice_narrow(Context *context, Attributes *slice, int axis, Dim start, Dim end, int64_t step);

// 0, 1, ... count - 1
Value *build_iota(Builder *builder, Element element, Dim count);
// From three scalars, as Python's range, for floats too.
Value *build_range(Builder *builder, Value *start, Value *end, Value *step);
// NumPy's matmul, which also takes vectors.
Value *build_matmul(Builder *builder, Value *a, Value *b);
// bool [rows, columns]: whether column - row is at least `offset` (upper) or at most `offset`.
Value *build_triangle(Builder *builder, Dim rows, Dim columns, Dim offset, bool is_upper);
