// Spellings for hardware that lacks an operator, or one form of it.
//
// Unlike decompositions these may lead to a richer operator, or undo a simplification, so they are
// never tried in turn: a target names the one that it wants in its Verdict. Each declines a node
// that it can't spell exactly. All expect known sizes.
#pragma once

#include "passes/rewrite.h"

// Operands.

// Float16 and quantized weights become plain float32 constants.
Value *substitute_widened_weights(Builder *builder, Node *node);
// Weights of 4 bits become the same integers in 8.
Value *substitute_byte_weights(Builder *builder, Node *node);
// All operands of an elementwise node get the rank of its result.
Value *substitute_aligned_ranks(Builder *builder, Node *node);
// The second of two operands that are one value becomes a copy.
Value *substitute_distinct_operands(Builder *builder, Node *node);
// The operands of a Select get the shape of its result, except that one number becomes a scalar.
Value *substitute_select_in_full(Builder *builder, Node *node);

// Moving data.

// The result of an Expand or a Tile of a constant, however large it is.
Value *substitute_constant(Builder *builder, Node *node);
// For constant indices.
Value *substitute_gather_by_slices(Builder *builder, Node *node);
// A Gather whose negative indices are made positive without integer arithmetic.
Value *substitute_wrap_in_float(Builder *builder, Node *node);
// For a small constant table: a Dense layer on one-hot rows.
Value *substitute_gather_by_product(Builder *builder, Node *node);
// With a vector of indices along the width of one image.
Value *substitute_gather_along_width(Builder *builder, Node *node);
// For a Slice with a negative step.
Value *substitute_reversal_by_slices(Builder *builder, Node *node);
// For a Slice of rank 4 that steps over the batch or the channels.
Value *substitute_stride_along_width(Builder *builder, Node *node);
// A Concat of two halves.
Value *substitute_concat_in_halves(Builder *builder, Node *node);

// Layers.

Value *substitute_dense_by_conv(Builder *builder, Node *node);
// A depthwise convolution with one output for each channel, after the channels are repeated.
Value *substitute_multiplier_by_repeating(Builder *builder, Node *node);
// A convolution or a pool with unit strides, and then a Slice.
Value *substitute_stride_by_slice(Builder *builder, Node *node);
// A Resize for each image.
Value *substitute_batch_by_slices(Builder *builder, Node *node);
// A MatMul whose swaps are Transposes.
Value *substitute_explicit_swaps(Builder *builder, Node *node);
// A MatMul with a constant operand as a Dense layer, or for a batch of them a grouped convolution.
Value *substitute_product_by_layer(Builder *builder, Node *node);
// A Reduce that keeps its axes, and then a Reshape.
Value *substitute_kept_axes(Builder *builder, Node *node);
// A Reduce along the width of one image.
Value *substitute_reduce_along_width(Builder *builder, Node *node);

// Arithmetic and logic.

// For a constant exponent or a constant, positive base.
Value *substitute_power(Builder *builder, Node *node);
// For a constant divisor.
Value *substitute_divide_by_product(Builder *builder, Node *node);
Value *substitute_round_by_floor(Builder *builder, Node *node);
// A Reduce by halving its axes with the elementwise operator.
Value *substitute_reduce_by_halving(Builder *builder, Node *node);
// An ArgReduce from two reductions of floats.
Value *substitute_arg_reduce_by_reduce(Builder *builder, Node *node);
// And, Or, Xor and Not of bools, on floats that are 0 or 1.
Value *substitute_logic_by_arithmetic(Builder *builder, Node *node);
// A Cast to bool as a comparison, and one from bool as a Select.
Value *substitute_cast_of_bool(Builder *builder, Node *node);
// A Select with a constant condition, from minima and maxima.
Value *substitute_select_by_bounds(Builder *builder, Node *node);
