// The library of substitutes: other spellings of a node, for a target that lacks its own form.
//
// A decomposition leads to simpler operators, so every target may fall back on it. A substitute may
// lead to a richer operator or undo a simplification, so it is used only by a target that lists it
// or names it in a refusal. Each declines, by returning NULL, a node that it can't spell exactly.
// Here a comment names the node that is replaced, and then what replaces it. The comment above a
// definition gives the formula and what that assumes.
#pragma once

#include "passes/legalize/target.h"

// float32 holds every whole number up to this, so it can stand in for a position along an axis.
enum { LARGEST_EXACT_POSITION = 1 << 24 };

// substitutes/weights.c
// The node's result as a constant, if it only widens, converts or moves one.
Substitute substitute_folded;
// The same for each operand that is widened from float16 or quantized weights.
Substitute substitute_widened_weights;
// Weights of 4 bits become the same integers in 8.
Substitute substitute_byte_weights;
// The result of an Expand or a Tile of a constant, however large it is.
Substitute substitute_constant;

// substitutes/elementwise.c
// All operands get the rank of the result.
Substitute substitute_aligned_ranks;
// The second of two operands that are one value becomes a copy.
Substitute substitute_distinct_operands;
// The operands of a Select get the shape of its result, except that one number becomes a scalar.
Substitute substitute_select_in_full;
// A Select with a constant condition, from minima and maxima.
Substitute substitute_select_by_bounds;
// And, Or, Xor and Not of bools, on floats that are 0 or 1.
Substitute substitute_logic_by_arithmetic;
// A Cast to bool as a comparison, and one from bool as a Select.
Substitute substitute_cast_of_bool;
// A Power with a constant exponent, or with a constant and positive base.
Substitute substitute_power;
// A Divide by a constant; any Divide of floats; and one of integers.
Substitute substitute_divide_by_product, substitute_divide_by_power, substitute_divide_by_floor;
// A quantized Clip is left out if the range of its result has the same effect.
Substitute substitute_clip_by_range;
// A Gather from a small constant table, as a Dense layer on one-hot rows. Their numbers must be
// exact in float16.
enum { MOST_ROWS_BY_PRODUCT = 1024 };
Substitute substitute_gather_by_product;
// A Gather whose negative indices are made positive without integer arithmetic.
Substitute substitute_wrap_in_float;
// Each of these is named after the operator that it replaces and the one that it uses.
Substitute substitute_round_by_floor, substitute_subtract_by_adding, substitute_minimum_by_maximum,
    substitute_prelu_by_relu, substitute_modulo_by_remainder, substitute_atan_by_atan2,
    substitute_hard_sigmoid_by_relu6, substitute_range_by_iota;

// substitutes/movement.c, for known sizes.
// A Gather with constant indices as Slices that may have steps, and as Slices that have none.
Substitute substitute_gather_by_slices, substitute_gather_by_runs;
// A Gather with a vector of indices, as one along the width of one image.
Substitute substitute_gather_along_width;
// A Scatter at a few indices, as one Scatter for each.
Substitute substitute_scatter_by_slices;
// A Scatter along any axis but the first, as a ScatterElements, which needs no Transposes.
Substitute substitute_scatter_by_elements;
// A Slice with a negative step, as joined Slices that go forwards.
Substitute substitute_reversal_by_slices;
// A Slice of rank 4 that steps over the batch or the channels, as one that steps along the width.
Substitute substitute_stride_along_width;
// A Pad that repeats or mirrors the edge, as joined Slices.
Substitute substitute_pad_by_slices;
// A Concat of many parts, as a Concat of two shorter ones.
Substitute substitute_concat_in_halves;
// A Resize of a batch, as a Resize of each image.
Substitute substitute_batch_by_slices;

// substitutes/movement_by_conv.c, for float32 images of known size with their channels first.
// A Pad with zeroes; a Slice with steps; DepthToSpace and SpaceToDepth; a Resize by whole factors.
Substitute substitute_pad_by_conv, substitute_steps_by_conv, substitute_blocks_by_conv,
    substitute_resize_by_conv;
// A dilated convolution gets zeroes between its taps instead.
Substitute substitute_dilated_weights;

// substitutes/layers.c
Substitute substitute_dense_by_conv;
// A depthwise convolution with one output for each channel, after the channels are repeated.
Substitute substitute_multiplier_by_repeating;
// A strided convolution or pool, as one with unit strides and a Slice.
Substitute substitute_stride_by_slice;
// A MatMul that swaps axes, as a plain one after Transposes.
Substitute substitute_explicit_swaps;
// A MatMul with a constant operand as a Dense layer, or for a batch of them a grouped convolution.
Substitute substitute_product_by_layer;
// A `batch_first` recurrent layer, as a plain one between Transposes.
Substitute substitute_time_first;
// A recurrent layer of more than a few steps, as a Loop.
Substitute substitute_recurrence_by_loop;
// Any GroupNorm, as one with one channel in each group, between Reshapes.
Substitute substitute_groups_as_instances;

// substitutes/reduction.c
// A Reduce that drops its axes, as one that keeps them and a Reshape.
Substitute substitute_kept_axes;
// Any Reduce, as one along the width of one image.
Substitute substitute_reduce_along_width;
// A Reduce by halving its axes with the elementwise operator.
Substitute substitute_reduce_by_halving;
// A Reduce to the minimum, as the negated maximum of the negated numbers.
Substitute substitute_least_by_greatest;
// An ArgReduce from two reductions of floats.
Substitute substitute_arg_reduce_by_reduce;
// A TopK of a free count, as a sort of the whole axis and a Slice.
Substitute substitute_top_k_by_sorting;
