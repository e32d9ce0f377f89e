// Rounding weights to integers.
#pragma once

#include "quantize/recipe.h"

typedef struct {
    Element storage;           // int8 or int4
    int block_size;            // along the last axis, which it divides; or 0
    const float *least_scales; // for each row, or NULL
    int largest;               // level of int8; 0 for 127
} WeightFormat;

// A symmetric constant with a scale for each position along axis 0, or for each block.
Value *build_stored_weights(Builder *builder, const Value *weights, const WeightFormat *format);

// If the recipe corrects biases: the bias that makes up for the mean error of `stored`, which
// stands for the weights of `original`. Otherwise `bias` itself, which may be NULL.
Value *build_corrected_bias(Builder *builder, const Recipe *recipe, const Node *original,
                            const Value *stored, Value *bias);
