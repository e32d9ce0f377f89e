// What the integer kernels demand of scales and zero points, and how a node is brought to it.
#include "export/integer_kernels.h"
#include "formats/tflite/write/writer.h"

#include <math.h>

// Rounding to steps up to this many times as large first leaves a result within one of its own.
#define FINEST_REQUANTIZATION 1.99F

static const Quantization *fixed_result_of(const Node *node) {
    const Value *result = node_output(node);
    return quantization_fixed_for(result->graph->context, &litert_integer_kernels, node->op,
                                  result->type.element);
}

static bool shares_scales(const ExportRow *row, const Node *node) {
    const Attributes *attributes = node->attributes;
    if (node->op == OP_REDUCE)
        return attributes->reduction == REDUCTION_MAXIMUM ||
               attributes->reduction == REDUCTION_MINIMUM;
    // These two rescale by themselves.
    if (node->op == OP_CONCAT && node_output(node)->type.element == ELEMENT_UINT8)
        return false;
    if (node->op == OP_CLIP && attributes->low == 0 && attributes->high == INFINITY)
        return false;
    return row->shares_scales;
}

// Whether an activation is one that the kernels for `storage` take.
static bool is_stored_as(const Value *value, Element storage) {
    const Quantization *quantization = value->type.quantization;
    return quantization && quantization->storage == storage && quantization->count == 1 &&
           (storage != ELEMENT_INT16 || quantization_is_symmetric(quantization));
}

// Whether all real numbers are in one storage that the row takes, at whatever scales.
static bool has_integer_kernel(const ExportRow *row, const Node *node) {
    Element storage = node_input(node, row->main_operand)->type.element;
    bool fits = ELEMENT_BIT(storage) & row->quantized;
    FOR_EACH_VALUE (value, node)
        fits &= !value_is_real(value) || is_stored_as(value, storage);
    return fits;
}

static bool scales_fit(const ExportRow *row, const Node *node) {
    const Quantization *result = node_output(node)->type.quantization;
    const Quantization *fixed = fixed_result_of(node);
    if (fixed)
        return quantization_equal(result, fixed);
    for (int i = 0; i < node->input_count && shares_scales(row, node); i++)
        if (value_is_real(node_input(node, i)) &&
            !quantization_equal(node_input(node, i)->type.quantization, result))
            return false;
    return true;
}

static bool is_hybrid_product(const Node *node) {
    const Value *weights = node_input(node, 1);
    return node->op == OP_MATMUL && node_input(node, 0)->type.element == ELEMENT_FLOAT32 &&
           !node_output(node)->type.quantization && weights->constant &&
           is_stored_as(weights, ELEMENT_INT8) &&
           quantization_is_symmetric(weights->type.quantization);
}

// An operator that picks among its operands' elements gives the same whether they are requantized
// first or its result is. Any other computes as its kernel demands, and is requantized after,
// unless that rounds more coarsely than the result may: a mean has finer steps than what it is
// taken of.
Value *tflite_requantize(Builder *builder, Node *node, const Verdict *verdict) {
    const ExportRow *row = export_row(verdict->target, node->op);
    if (!row || !row->quantized || operator_has(node->op, WEIGHTED) || !node_is_quantized(node) ||
        node->output_count != 1 || !has_integer_kernel(row, node) || scales_fit(row, node))
        return NULL;
    const Quantization *wanted = node_output(node)->type.quantization;
    NodeSpec spec = node_spec(node);
    const Quantization *fixed = fixed_result_of(node);
    if (!fixed && (operators[node->op].traits & (ELEMENTWISE | COPIES))) {
        Value **operands = node_inputs(builder->context->arena, node);
        for (int i = 0; i < node->input_count; i++)
            if (value_is_real(operands[i]))
                operands[i] = build_quantize(builder, operands[i], wanted);
        spec.inputs = operands;
        return build_node(builder, &spec);
    }
    spec.quantization = fixed ? fixed : node_input(node, 0)->type.quantization;
    Reduction reduction = node->attributes->reduction;
    bool picks =
        reduction == REDUCTION_MAXIMUM || reduction == REDUCTION_MINIMUM ||
        (node->op == OP_RESIZE && node->attributes->interpolation == INTERPOLATION_NEAREST);
    if (!picks && spec.quantization->scales[0] > FINEST_REQUANTIZATION * wanted->scales[0])
        return NULL;
    return build_quantize(builder, build_node(builder, &spec), wanted);
}

// LiteRT takes blocks only in a hybrid FULLY_CONNECTED of 4 bits, with scales of float16.
static bool blocks_fit(const Node *node) {
    enum { BLOCK_MULTIPLE = 32, FEWEST_OUTPUTS = 4 };
    const Value *weights = node_input(node, 1);
    const Quantization *blocks = weights->type.quantization;
    bool fits =
        node->op == OP_DENSE && !node_input(node, 0)->type.quantization && weights->constant &&
        blocks->storage == ELEMENT_INT4 && blocks->axis == 1 &&
        value_size(weights, 0) >= FEWEST_OUTPUTS && blocks->block_size % BLOCK_MULTIPLE == 0 &&
        value_size(weights, 1) % blocks->block_size == 0 && quantization_is_symmetric(blocks);
    for (size_t i = 0; fits && i < blocks->count; i++)
        fits = blocks->scales[i] > 0 &&
               float_from_half(half_from_float(blocks->scales[i])) == blocks->scales[i];
    return fits;
}

static bool weights_fit(const Node *node) {
    const Value *x = node_input(node, 0), *weights = node_input(node, 1);
    const Quantization *quantization = weights->type.quantization;
    if (quantization && quantization->block_size)
        return blocks_fit(node);
    if (!quantization ||
        (quantization->count > 1 && (quantization->axis != 0 || !weights->constant)))
        return false;
    Element storage = quantization->storage;
    if (x->type.element == ELEMENT_UINT8)
        return storage == ELEMENT_UINT8 && quantization->count == 1;
    if (!x->type.quantization && (!weights->constant || node->op == OP_CONV_TRANSPOSE))
        return false;
    bool takes_nibbles =
        weights->constant &&
        (node->op == OP_DENSE ? x->type.element != ELEMENT_INT16
                              : node->op == OP_CONV && x->type.element == ELEMENT_INT8);
    return quantization_is_symmetric(quantization) &&
           (storage == ELEMENT_INT8 || (storage == ELEMENT_INT4 && takes_nibbles));
}

static bool operands_fit(const Node *node) {
    const Value *x = node_input(node, 0), *result = node_output(node);
    Element storage = x->type.element;
    if (!x->type.quantization)
        return storage == ELEMENT_FLOAT32 && !result->type.quantization && weights_fit(node);
    return (ELEMENT_BIT(storage) & NARROW) && is_stored_as(x, storage) &&
           is_stored_as(result, storage) && weights_fit(node);
}

static float scale_at(const Quantization *quantization, size_t channel) {
    return quantization->scales[quantization->count > 1 ? channel : 0];
}

// The kernels add the stored bias to their sums, so its scale must be that of a product.
static bool bias_fits(const Node *node) {
    const Quantization *x = node_input(node, 0)->type.quantization,
                       *weights = node_input(node, 1)->type.quantization;
    const Value *bias = node_input(node, 2);
    if (!bias || !x)
        return !bias || bias->type.element == ELEMENT_FLOAT32;
    const Quantization *given = bias->type.quantization;
    if (!given || !quantization_is_symmetric(given) || given->count != weights->count ||
        (given->storage != ELEMENT_INT32 &&
         (given->storage != ELEMENT_INT64 || x->storage != ELEMENT_INT16)))
        return false;
    for (size_t channel = 0; channel < weights->count; channel++) {
        double product = (double)x->scales[0] * scale_at(weights, channel);
        if (fabs(scale_at(given, channel) - product) > 1e-5 * product)
            return false;
    }
    return true;
}

Verdict tflite_check_quantized(const ExportRow *row, const Node *node) {
    bool fits =
        operator_has(node->op, WEIGHTED)
            ? operands_fit(node) && bias_fits(node)
            : is_hybrid_product(node) || (has_integer_kernel(row, node) && scales_fit(row, node));
    return supported_if(fits, GAP_QUANTIZATION);
}

const Quantization *tflite_wanted_bias(const Node *node) {
    const Quantization *x = node_input(node, 0)->type.quantization,
                       *weights = node_input(node, 1)->type.quantization;
    if (!x)
        return NULL;
    Element storage = x->storage == ELEMENT_INT16 ? ELEMENT_INT64 : ELEMENT_INT32;
    return tflite_bias_quantization(node->graph->context, storage, x, weights);
}

Value *tflite_requantize_bias(Builder *builder, Node *node, const Verdict *verdict) {
    Value *bias = node_input(node, 2);
    if (!node_is_quantized(node) || !operands_fit(node) || bias_fits(node) ||
        !value_is_foldable(bias))
        return NULL;
    const Quantization *quantization = tflite_wanted_bias(node);
    bias = build_folded(builder, build_cast(builder, bias, ELEMENT_FLOAT32));
    NodeSpec spec = node_spec(node);
    spec.inputs = (Value *[]){node_input(node, 0), node_input(node, 1),
                              quantization ? build_quantize(builder, bias, quantization) : bias};
    return build_node(builder, &spec);
}
