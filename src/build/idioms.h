// Computations that several formats have as one operator, and the graph as a few.
#pragma once

#include "build/builder.h"

// Between the two orders of a transposed convolution's weights, in either direction:
// [inputs, outputs / groups, kernel...] and [outputs, inputs / groups, kernel...].
Value *build_swapped_channels(Builder *builder, Value *weights, int groups);

// The grid for GridSample that applies each matrix of `theta` to the points (x, y, 1), or
// (x, y, z, 1), of a regular grid. `size` is [batch, channels, spatial...].
Value *build_affine_grid(Builder *builder, Value *theta, const Shape *size, bool aligns_corners);

// These three take and give [..., samples, parts], with one part for real numbers and two for
// complex ones. The first cuts or pads the samples to `length`.
Value *build_signal_of_length(Builder *builder, Value *x, Dim length);
Value *build_fourier(Builder *builder, Value *x, bool is_inverse, bool is_one_sided);
// The real signal of a one-sided spectrum.
Value *build_real_inverse_fourier(Builder *builder, Value *x, Dim length);
