// Rounding a dense layer's weights so that its results change least, in the manner of GPTQ.
//
// The columns are rounded one after another, and each makes up for the errors of those before it,
// as far as its input goes together with theirs.
#pragma once

#include "quantize/scales.h"

// Sums over the rows x of the layer's input, as the layers before it give that once they are
// rounded.
typedef struct {
    Tensor gram;   // of x' x: float32 [inputs, inputs]
    Tensor drift;  // of x' d, where d is what the float weights' result for x should gain: [inputs,
                   // outputs]
    int64_t count; // of the rows
} Moments;

typedef struct {
    Tensor levels; // it may be encoded, and lasts as long as the context
    const Quantization *quantization;
    const float *input_factors; // by which each column is then multiplied, or NULL
} StoredMatrix;

StoredMatrix round_with_compensation(Context *context, const Tensor *weights, WeightFormat format,
                                     const Moments *moments);

// Adds `factor` times a' b to `sum`. All are float32 matrices, and the rows of `sum` have no gaps.
void add_product(Context *context, const Tensor *sum, float factor, const Tensor *a,
                 const Tensor *b);
// Adds `factor` times each of `count` terms.
void add_scaled(float *restrict sum, float factor, const float *restrict terms, int64_t count);
// A copy of a matrix of levels that lasts as long as the context, and is no larger than in a file.
Tensor levels_kept_packed(Context *context, const Tensor *levels);

static inline float *row_of(const Tensor *matrix, int64_t row) {
    return (float *)tensor_memory(matrix) + row * matrix->strides[0];
}
