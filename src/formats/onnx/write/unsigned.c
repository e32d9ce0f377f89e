// Storing int8 as uint8, which holds the same numbers with a zero point that is 128 higher.
//
// ONNX Runtime has an exact kernel for uint8 times uint8 on every processor. With int8 weights its
// sums may saturate. And int8 activations it turns into uint8 itself, which fails while loading the
// model if it has first moved their rounding past a Reshape.
#include "formats/onnx/write/writer.h"

#include <stdlib.h>

static const Quantization *unsigned_twin(Context *context, const Quantization *given) {
    Quantization twin = *given;
    int32_t *zero_points = NEW_ARRAY(context->arena, int32_t, twin.count);
    for (size_t i = 0; i < twin.count; i++)
        zero_points[i] = given->zero_points[i] - INT8_MIN;
    twin.storage = ELEMENT_UINT8;
    twin.zero_points = zero_points;
    return quantization_create(context, &twin);
}

// Whether a runtime may multiply `weights`, or a view of them, by the bytes of an activation.
static bool meets_bytes(const Value *weights) {
    FOR_EACH_USE (use, weights) {
        const Node *user = use->node;
        bool multiplies = operator_has(user->op, WEIGHTED) || user->op == OP_MATMUL;
        const Node *other =
            multiplies ? value_made_by(node_input(user, use == user->inputs), OP_DEQUANTIZE) : NULL;
        if (other ? element_bits(node_input(other, 0)->type.element) == 8
                  : operator_has(user->op, MOVES) && meets_bytes(node_output(user)))
            return true;
    }
    return false;
}

// NULL if the weights are too small to saturate, since the kernels for int8 are quicker.
static Value *build_unsigned_weights(Builder *builder, const Value *stored) {
    Context *context = builder->context;
    Tensor dense = tensor_converted(context, stored->constant, ELEMENT_INT8);
    const int8_t *levels = dense.data;
    int64_t count = tensor_count(&dense), first_large = 0;
    while (first_large < count && abs(levels[first_large]) <= ONNX_LARGEST_SIGNED_WEIGHT)
        first_large++;
    Value *result = NULL;
    if (first_large < count) {
        Tensor shifted = tensor_allocate(context, ELEMENT_UINT8, dense.rank, dense.sizes);
        uint8_t *bytes = tensor_memory(&shifted);
        for (int64_t i = 0; i < count; i++)
            bytes[i] = (uint8_t)(levels[i] - INT8_MIN);
        result = build_quantized_constant(builder, &shifted,
                                          unsigned_twin(context, stored->type.quantization));
    }
    buffer_discard(dense.buffer);
    return result;
}

static Value *build_unsigned_activation(Builder *builder, Value *stored) {
    const Node *quantize = value_made_by(stored, OP_QUANTIZE);
    return build_quantize(builder, quantize ? node_input(quantize, 0) : stored,
                          unsigned_twin(builder->context, stored->type.quantization));
}

Value *onnx_store_unsigned(Builder *builder, Node *dequantize) {
    Value *stored = node_input(dequantize, 0), *twin = NULL;
    if (stored->type.element != ELEMENT_INT8)
        return NULL;
    if (!stored->constant)
        twin = build_unsigned_activation(builder, stored);
    else if (meets_bytes(node_output(dequantize)))
        twin = build_unsigned_weights(builder, stored);
    return twin ? build_like(builder, dequantize, NULL, twin) : NULL;
}
