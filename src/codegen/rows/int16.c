// Nodes whose activations are int16.
#include "codegen/lowering.h"
#include "ops/convolution.h"

static bool is_shorts(const Value *value) {
    const Quantization *quantization = value->type.quantization;
    return quantization && quantization->storage == ELEMENT_INT16 && quantization->count == 1 &&
           quantization_is_symmetric(quantization);
}

bool program_runs_int16(const Node *node) {
    const Value *x = node_input(node, 0), *y = node_output(node);
    if (operator_has(node->op, WEIGHTED)) {
        const Value *weights = node_input(node, 1), *bias = node_input(node, 2);
        return is_shorts(x) && is_shorts(y) && weights->constant && (!bias || bias->constant) &&
               weights->type.element == ELEMENT_INT8 && tensor_count(weights->constant) &&
               layer_is_integer(&x->type, &weights->type, &y->type) &&
               quantization_is_symmetric(weights->type.quantization);
    }
    if (node->op == OP_QUANTIZE)
        return x->type.element == ELEMENT_FLOAT32 && is_shorts(y);
    if (node->op == OP_CLIP)
        return is_shorts(x) && type_equal(&x->type, &y->type);
    return node->op == OP_DEQUANTIZE && is_shorts(x);
}

static NnShorts shorts_within(const Value *stored, int64_t count, Bounds bounds) {
    float scale = stored->type.quantization->scales[0];
    return (NnShorts){count, nn_short_of(bounds.low / scale, INT16_MIN, INT16_MAX),
                      nn_short_of(bounds.high / scale, INT16_MIN, INT16_MAX), scale};
}

void lower_int16_map(Lowering *lowering, const Node *node) {
    View x = view_dense(lowering, view_of_input(lowering, 0));
    View y = view_like(lowering, node_output(node));
    Bounds bounds = {-INFINITY, INFINITY};
    Kernel kernel = node->op == OP_QUANTIZE ? KERNEL_QUANTIZE_INT16 : KERNEL_DEQUANTIZE_INT16;
    if (node->op == OP_CLIP) {
        bounds = (Bounds){(float)node->attributes->low, (float)node->attributes->high};
        kernel = KERNEL_CLIP_INT16;
    }
    NnShorts form = shorts_within(node->op == OP_QUANTIZE ? node_output(node) : node_input(node, 0),
                                  tensor_count(&y.tensor), bounds);
    EMIT(lowering, kernel, &form, 8 * form.count, operand_of(x), operand_of(y));
    view_bind(lowering, node_output(node), y);
}

void emit_int16_phase(Lowering *lowering, const Convolution *part, NnGeometry shape, Bounds bounds,
                      Operand x, Operand y) {
    const Node *node = lowering->node;
    const Value *weights = node_input(node, 1), *bias = node_input(node, 2);
    const Rescaling *rescalings = layer_rescalings(
        lowering->arena, &node_input(node, 0)->type, &weights->type, &node_output(node)->type,
        bias ? bias->constant : NULL, bias ? &bias->type : NULL);
    int64_t channels = part->groups * part->outputs;
    int64_t *biases = NEW_ARRAY(lowering->arena, int64_t, channels);
    float *scales = NEW_ARRAY(lowering->arena, float, channels);
    for (int64_t i = 0; i < channels; i++) {
        biases[i] = rescalings[i].bias;
        scales[i] = (float)rescalings[i].scale;
    }
    Tensor taps = {
        ELEMENT_INT8,
        4,
        {channels, part->sweeps[1].kernel, part->sweeps[2].kernel, part->inputs},
        {part->weight_output, part->weight_steps[1], part->weight_steps[2], part->weight_input},
        (const int8_t *)view_data(view_of(lowering, weights)) + part->weight_first};
    NnShorts form = shorts_within(node_output(node), 0, bounds);
    Operand ordered = operand_of(view_dense(lowering, (View){taps}));
    EMIT(lowering, KERNEL_CONV_INT16, (&(NnConvInt16){shape, form.low, form.high}),
         4 * convolution_work(part), x, ordered,
         operand_of_weights(lowering, ELEMENT_INT64, biases, (size_t)channels * sizeof *biases),
         operand_of_weights(lowering, ELEMENT_FLOAT32, scales, (size_t)channels * sizeof *scales),
         y);
}
