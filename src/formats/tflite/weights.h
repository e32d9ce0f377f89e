// Weights that stay float16 or quantized behind the operator that widens them.
#pragma once

#include "build/shorthand.h"

// Weights as the file stores them: a constant, which a DEQUANTIZE may have to widen.
typedef struct {
    Tensor tensor;
    const Quantization *quantization;
    bool is_widened;
} StoredWeights;
// False if the value is computed.
bool tflite_stored_weights(const Value *value, StoredWeights *stored);
StoredWeights tflite_weights_transposed(Context *context, StoredWeights stored,
                                        Permutation permutation);
Value *tflite_build_weights(Builder *builder, const StoredWeights *stored);
