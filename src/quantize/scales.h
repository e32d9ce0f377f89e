// Choosing the scales of weights, and rounding to them.
#pragma once

#include "passes/legalize/target.h"

typedef struct {
    Element storage;           // int8 or int4
    int block_size;            // along the last axis, which it divides; or 0
    const float *least_scales; // for each row, or NULL
    int largest;               // level of int8; 0 for 127
    bool has_short_scales; // bfloat16 holds them. Those of blocks always are, and fit float16 too
    const float *importances; // of an error at each place of a row, or NULL if all are alike
} WeightFormat;

enum { USUAL_BLOCK_SIZE = 32 };

// The levels lie from the first to the second. LiteRT's int8 kernels want weights that can be
// negated.
int weight_lowest(const WeightFormat *format);
int weight_highest(const WeightFormat *format);

// Symmetric, with a scale for each position along axis 0, or for each block. Fails if some weight
// is not finite. `reals` is float32, and is only read a part at a time.
const Quantization *weight_scales(Context *context, const Tensor *reals,
                                  const WeightFormat *format);
// The nearest levels, as an encoded tensor that takes no memory.
Tensor weight_levels(Context *context, const Tensor *reals, const WeightFormat *format,
                     const Quantization *quantization);

// Whether the target can hold a dense layer's weights with a scale for each block.
bool target_takes_blocks(Context *context, const Target *target, int block_size);
