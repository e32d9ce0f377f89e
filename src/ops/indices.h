// What gathers and scatters share: checking indices, and computing them in a graph.
#pragma once

#include "ops/rule.h"

// The position that `index` stands for on an axis of `size`. Fails if there is none.
int64_t index_checked(const Evaluation *evaluation, int64_t index, int64_t size);

// Checks the indices, operand 1, of a GatherElements or ScatterElements against operand 0.
void infer_element_indices(Inference *inference);
// The same for GatherNd and ScatterNd. Returns the shape of what the indices address.
Shape infer_nd_indices(Inference *inference);

// Operand 0 as row-major blocks of `length` elements, and the block that each index addresses.
typedef struct {
    const int64_t *numbers;
    int64_t count, length;
} Blocks;

Blocks blocks_of_elements(Evaluation *evaluation);
Blocks blocks_of_nd(Evaluation *evaluation);

// Indices as int32 or int64, and made positive for an axis of `size` if they wrap.
Value *build_plain_indices(Builder *builder, Value *indices, Dim size, bool wraps);
// The same for indices whose last axis addresses the axes of `shape` from `first` on.
Value *build_plain_nd_indices(Builder *builder, Value *indices, const Shape *shape, int first,
                              bool wraps);
// Where the indices of a GatherElements or ScatterElements point in its flattened operand 0.
Value *build_flat_element_indices(Builder *builder, const Node *node);
// positions * factor
Value *build_times_size(Builder *builder, Value *positions, Dim factor);
Value *build_gather(Builder *builder, Value *x, Value *indices, int axis);
