// The parameters with which integer kernels compute on quantized bytes.
//
// LiteRT's reference kernels work out their multipliers in float32 or in float64, each in its own
// order, and these do just the same. With `rounds_once`, they are as exact as 32 bits allow
// instead. A function that returns false has found scales that are too far apart for 32 bits.
#pragma once

#include "codegen/lowering.h"
#include "ops/convolution_int8.h"

float scale_of(const Value *value);
NnRatio ratio_of(double scale);
// Whether nn_rescale_one takes sums of up to this size.
bool ratio_fits(NnRatio ratio, int64_t largest);

// Of a Conv, a ConvTranspose or a Dense that `program_runs_integer_layer`.
IntegerLayer integer_layer_of(Arena *arena, const Node *node);

// Of an Add, a Subtract or a Multiply. Its operand number `first` becomes the kernel's `a`.
bool arithmetic_of(const Node *node, int first, bool rounds_once, NnSum *sum);
// Replaces LiteRT's long way to a sum by the short one, if some gives the same for all operands.
void shorten_sum(NnSum *sum);
// Of a mean or a sum of `length` numbers.
bool reduction_of(const Node *node, int64_t length, bool rounds_once, NnReduceBytes *reduction);
bool softmax_of(const Node *node, NnSoftmaxBytes *softmax);

// Whether LiteRT's kernel for a node of one operand differs from rounding once; and what it gives.
bool litert_maps_otherwise(const Node *node);
int32_t litert_mapped(const Node *node, int32_t stored);

// The form of a value, with the stored numbers for real bounds.
NnBytes bytes_within(const Value *value, Bounds bounds, bool rounds_once);
// The form of `*result`, within the bounds of the Clip that follows if lowering_fuse_clip finds
// one.
NnBytes lowering_fuse_byte_clip(Lowering *lowering, const Value **result);
