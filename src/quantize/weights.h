// Rounding weights to integers.
#pragma once

#include "quantize/recipe.h"
#include "quantize/scales.h"

// A symmetric constant with a scale for each position along axis 0, or for each block.
Value *build_stored_weights(Builder *builder, const Value *weights, const WeightFormat *format);

// These give a layer, and a Gather of rows, such a constant in the place of its float one. A table
// has 8 bits, since no runtime gathers 4-bit numbers.
void narrow_layer(Builder *builder, Node *node, Value *stored, const Target *target);
void narrow_table(Builder *builder, Node *node, Value *stored, const Target *target);

// If the recipe corrects biases: the bias that makes up for the mean error of `stored`, which
// stands for the weights of `original`. Otherwise `bias` itself, which may be NULL.
Value *build_corrected_bias(Builder *builder, const Recipe *recipe, const Node *original,
                            const Value *stored, Value *bias);
