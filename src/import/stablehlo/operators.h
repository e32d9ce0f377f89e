// What the importers of StableHLO's operators share.
#pragma once

#include "import/stablehlo/bounds.h"
#include "import/stablehlo/program.h"
#include "import/stablehlo/views.h"

// The declared type of a result; and its shape, which must have no free size.
VhloType stablehlo_result_type(Import *import, size_t index);
Shape stablehlo_result_shape(Import *import);

// An attribute that lists distinct axes of a tensor of `rank`, or names one.
AxisList stablehlo_axes(Import *import, const char *name, int rank);
int stablehlo_axis(Import *import, const char *name, int rank);
// `count` sizes, from the operand at `index` if the node has one, or else from the attribute.
// Without that either they are `otherwise`. Most operators have a dynamic twin that differs so.
DimList stablehlo_sizes(Import *import, const char *name, int index, int count, int64_t otherwise);
Shape stablehlo_shape(Import *import, const char *name, int index, int rank, int64_t otherwise);

Indexer stablehlo_indexer(const Import *import);

const Region *stablehlo_region(Import *import, size_t index);
// Builds what a region gives for the arguments: all of it, or the tensors that are `wanted`.
Values stablehlo_build_region(Import *import, size_t index, Builder *builder, Values arguments);
Values stablehlo_build_part(Import *import, const Region *region, Builder *builder,
                            Values arguments, Strings wanted);
// The node's operands from `first` on, which must be `count` tensors.
Values stablehlo_operands(Import *import, int first, int count);

// The first region, built in a graph that is thrown away, so that its nodes can be recognised.
typedef struct {
    Values arguments, results;
} Probe;
// The region takes two scalars for each of `operands`: all the first ones and then all the second,
// or, if they are `paired`, the two for each operand side by side.
Probe stablehlo_probe(Import *import, Values operands, bool are_paired);

// reduction.c
// What the first region does with two numbers like x's, or REDUCTION_NONE if it is anything else.
Reduction stablehlo_reduction(Import *import, Value *x);
// Fails unless the result is the same however often the starting value is taken in.
void stablehlo_require_sound_start(Context *context, const Value *initial, Reduction reduction);
// Whether the value counts 0, 1, 2... along `axis`, and is the same along the others.
bool stablehlo_is_iota(Builder *builder, Value *value, int axis);

// sampling.c. jax.image.resize is spelled as a gather or a product for each axis. If the constant
// holds just what that would use, these give x resized along `axis`, and otherwise NULL.
Value *stablehlo_resized_by_indices(Builder *builder, Value *x, int axis, const Value *indices);
// `weights` is [old size, new size].
Value *stablehlo_resized_by_weights(Builder *builder, Value *x, int axis, const Value *weights);
