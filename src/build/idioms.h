// Computations that several formats have as one operator, and the graph as a few.
#pragma once

#include "build/builder.h"

// As NumPy's roll along one axis: what is shifted out at the end comes in at the start.
Value *build_roll(Builder *builder, Value *x, int axis, Dim shift);
// As NumPy's repeat: a b becomes a a b b.
Value *build_repeat(Builder *builder, Value *x, int axis, Dim times);
// As NumPy's tile: a b becomes a b a b. If the ranks differ, the lower gets leading ones.
Value *build_tile(Builder *builder, Value *x, Shape times);
// An int32 tensor of `sizes`: first + i * strides[0] + j * strides[1] ... at the place (i, j, ...).
Value *build_strided_positions(Builder *builder, const Shape *sizes, const Shape *strides,
                               Dim first);

// Between the two orders of a transposed convolution's weights, in either direction:
// [inputs, outputs / groups, kernel...] and [outputs, inputs / groups, kernel...].
Value *build_swapped_channels(Builder *builder, Value *weights, int groups);

// The grid for GridSample that applies each matrix of `theta` to the points (x, y, 1), or
// (x, y, z, 1), of a regular grid. `size` is [batch, channels, spatial...].
Value *build_affine_grid(Builder *builder, Value *theta, const Shape *size, bool aligns_corners);
