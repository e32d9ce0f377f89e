#include "formats/tflite/weights.h"

#include "export/operands.h"

bool tflite_stored_weights(const Value *value, StoredWeights *stored) {
    const Value *narrow = stored_weights_of(value);
    bool is_widened = narrow && value->type.element == ELEMENT_FLOAT32 &&
                      (narrow->type.quantization || narrow->type.element == ELEMENT_FLOAT16);
    value = is_widened ? narrow : value;
    if (value->constant)
        *stored = (StoredWeights){*value->constant, value->type.quantization, is_widened};
    return value->constant != NULL;
}

StoredWeights tflite_weights_transposed(Context *context, StoredWeights stored,
                                        Permutation permutation) {
    Shape shape = type_of_tensor(&stored.tensor).shape;
    if (stored.quantization)
        stored.quantization =
            quantization_permuted(context, stored.quantization, &shape, permutation);
    stored.tensor = tensor_transposed(&stored.tensor, permutation);
    return stored;
}

Value *tflite_build_weights(Builder *builder, const StoredWeights *stored) {
    Value *weights = build_quantized_constant(builder, &stored->tensor, stored->quantization);
    return stored->is_widened ? build_cast(builder, weights, ELEMENT_FLOAT32) : weights;
}
