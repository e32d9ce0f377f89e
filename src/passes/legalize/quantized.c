// Joining Dequantize, a float operator and Quantize into one quantized node.
//
// A Dequantize sinks through the nodes that only pick elements, a Quantize rises through them and
// through Clips, and the one operator that is left between the two absorbs both.
#include "passes/legalize/quantized.h"

#include <math.h>

enum { MOST_STEPS_UP = 16, UNSIGNED_OFFSET = 128 };

static bool is_single(const Quantization *quantization) {
    return quantization && quantization->axis < 0;
}

bool quantization_implies_clip(const Quantization *quantization, const Node *clip) {
    RealRange range = quantization_range(quantization);
    double slack = is_single(quantization) ? 0.49 * quantization->scales[0] : 0;
    return clip->attributes->low <= range.low + slack &&
           clip->attributes->high >= range.high - slack;
}

// Whether every result is one of the operands' elements, whatever increasing map is applied first.
static bool picks_elements(const Node *node) {
    const Attributes *attributes = node->attributes;
    if (node->op == OP_POOL || node->op == OP_REDUCE)
        return attributes->reduction == REDUCTION_MAXIMUM ||
               attributes->reduction == REDUCTION_MINIMUM;
    if (node->op == OP_RESIZE)
        return attributes->interpolation == INTERPOLATION_NEAREST;
    return operator_has(node->op, MOVES) && node->op != OP_IDENTITY;
}

// How many operands, from the first on, supply the elements that such a node picks.
static int picked_operand_count(const Node *node) {
    bool picks_from_all = node->op == OP_CONCAT || (node->op == OP_PAD && node_input(node, 1));
    return picks_from_all ? node->input_count : 1;
}

static Value **operands_of(const Builder *builder, const Node *node) {
    return node_inputs(builder->context->arena, node);
}

static Value *rebuild(Builder *builder, const Node *node, Value **operands,
                      const Quantization *quantization) {
    NodeSpec spec = node_spec(node);
    spec.inputs = operands;
    spec.quantization = quantization;
    return build_node(builder, &spec);
}

// The quantized value that a node of `conversion` turns into `value`, or NULL.
static Value *stored_behind(const Value *value, Operator conversion) {
    const Node *producer = value_made_by(value, conversion);
    Value *stored = producer ? node_input(producer, 0) : NULL;
    return stored && stored->type.quantization && !value->type.quantization ? stored : NULL;
}

// pick(convert(x)) = convert(pick(x))
static Value *sink_conversion(Builder *builder, Node *node, Operator conversion) {
    // Zero padding is a real zero on one side of a Reinterpret, and a stored one on the other.
    if (!picks_elements(node) || (node->op == OP_PAD && conversion == OP_REINTERPRET))
        return NULL;
    const Value *first = stored_behind(node_input(node, 0), conversion);
    if (!first || !is_single(first->type.quantization))
        return NULL;
    Value **operands = operands_of(builder, node);
    for (int i = 0; i < picked_operand_count(node); i++) {
        operands[i] = stored_behind(operands[i], conversion);
        if (!operands[i] ||
            !quantization_equal(operands[i]->type.quantization, first->type.quantization))
            return NULL;
    }
    Value *picked = rebuild(builder, node, operands, first->type.quantization);
    Value **results = NEW_ARRAY(builder->context->arena, Value *, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        results[i] = BUILD(builder, conversion, value_item(picked, i));
    return value_bundle(builder->context, results, node->output_count);
}

static Value *sink_reinterpret(Builder *builder, Node *node) {
    return sink_conversion(builder, node, OP_REINTERPRET);
}

static Value *sink_dequantize(Builder *builder, Node *node) {
    return sink_conversion(builder, node, OP_DEQUANTIZE);
}

// reinterpret(reinterpret(x)) = reinterpret(x)
static Value *merge_reinterprets(Builder *builder, Node *node) {
    Value *stored = stored_behind(node_input(node, 0), OP_REINTERPRET);
    return stored ? rebuild(builder, node, &stored, node_output(node)->type.quantization) : NULL;
}

const RewriteRule stored_movement_rules[] = {
    {OP_REINTERPRET, merge_reinterprets},
    {ANY_OPERATOR, sink_reinterpret},
    {0},
};

// argmax(dequantize(x)) = argmax(x)
static Value *join_arg_reduce(Builder *builder, Node *node) {
    Value *stored = stored_behind(node_input(node, 0), OP_DEQUANTIZE);
    return stored && is_single(stored->type.quantization) ? rebuild(builder, node, &stored, NULL)
                                                          : NULL;
}

// The quantized form that an operand already has, or NULL.
static Value *stored_form(Value *operand) {
    return operand->type.quantization ? operand : stored_behind(operand, OP_DEQUANTIZE);
}

static bool is_bias(const Node *node, int index) {
    return operator_has(node->op, WEIGHTED) && index == 2;
}

// Integer kernels add the bias to sums of products, so its scale must be that of a product.
static bool bias_can_be_stored(const Node *node) {
    const Quantization *x = stored_form(node_input(node, 0))->type.quantization;
    const Quantization *weights = stored_form(node_input(node, 1))->type.quantization;
    if (!is_single(x) || weights->axis > 0 || weights->block_size)
        return false;
    const Value *bias = node_input(node, 2);
    if (!value_is_foldable(bias))
        return false;
    for (size_t i = 0; i < weights->count; i++)
        if (!isnormal(x->scales[0] * weights->scales[i]))
            return false;
    for (int64_t i = 0; bias->constant && i < tensor_count(bias->constant); i++) {
        double scale = x->scales[0] * weights->scales[weights->axis < 0 ? 0 : i];
        if (!bias->type.quantization && !(fabs(tensor_real(bias->constant, i)) < scale * INT32_MAX))
            return false;
    }
    return true;
}

static bool has_about_the_scales(const Quantization *given, const Quantization *wanted) {
    if (given->count != wanted->count || element_bits(given->storage) < 32)
        return false;
    for (size_t i = 0; i < given->count; i++)
        if (given->zero_points[i] || fabsf(given->scales[i] / wanted->scales[i] - 1) > 1e-6F)
            return false;
    return true;
}

static Value *build_stored_bias(Builder *builder, Value *bias, const Quantization *x,
                                const Quantization *weights) {
    float *scales = NEW_ARRAY(builder->context->arena, float, weights->count);
    for (size_t i = 0; i < weights->count; i++)
        scales[i] = x->scales[0] * weights->scales[i];
    Quantization wanted = {
        .storage = ELEMENT_INT32, .axis = weights->axis, .count = weights->count, .scales = scales};
    Value *stored = stored_form(bias);
    if (stored && has_about_the_scales(stored->type.quantization, &wanted))
        return stored;
    return build_quantize(builder, build_folded(builder, build_dequantize(builder, bias)),
                          quantization_create(builder->context, &wanted));
}

// One number can be stored to within its last bit, by a scale that is made for it.
static bool is_storable_number(const Node *node, const Value *operand, double *real) {
    return operator_has(node->op, ELEMENTWISE) && value_is_uniform(operand, real) &&
           (*real == 0 || isnormal((float)*real / INT8_MAX));
}

static Value *build_stored_number(Builder *builder, Value *operand, double real, Element storage) {
    int64_t zero = (element_lowest(storage) + element_highest(storage) + 1) / 2;
    double steps = (double)(element_highest(storage) - zero);
    float scale = real == 0 ? 1 : (float)(fabs(real) / steps);
    return build_quantize(builder, operand,
                          quantization_single(builder->context, storage, scale, zero));
}

// Whether the node's real operands all have quantized forms.
static bool can_join(const Node *node) {
    if (operator_has(node->op, OPAQUE) || node->op == OP_CAST || node->output_count != 1)
        return false;
    bool has_activation = false;
    for (int i = 0; i < node->input_count; i++) {
        Value *operand = node_input(node, i);
        double real = 0;
        if (!value_is_real(operand))
            continue;
        if (is_bias(node, i) ? !bias_can_be_stored(node)
                             : !stored_form(operand) && !is_storable_number(node, operand, &real))
            return false;
        has_activation |= !value_is_foldable(operand) || node->op == OP_GATHER;
    }
    return has_activation;
}

static Value *build_joined(Builder *builder, const Node *node, const Quantization *quantization) {
    Value **operands = operands_of(builder, node);
    for (int i = 0; i < node->input_count; i++) {
        double real = 0;
        if (!value_is_real(operands[i]))
            continue;
        if (is_bias(node, i))
            operands[i] = build_stored_bias(builder, operands[i], operands[0]->type.quantization,
                                            operands[1]->type.quantization);
        else if (stored_form(operands[i]))
            operands[i] = stored_form(operands[i]);
        else if (is_storable_number(node, operands[i], &real))
            operands[i] = build_stored_number(builder, operands[i], real, quantization->storage);
    }
    return rebuild(builder, node, operands, quantization);
}

bool node_is_slow_in_integers(const Node *node) {
    enum { FEWEST_THAT_MATTER = 4096 }; // more than a classifier has classes
    const Value *result = node_output(node);
    Dim count = shape_count(node->graph->context, value_shape(result));
    if (dim_is_known(count) && dim_value(count) < FEWEST_THAT_MATTER)
        return false;
    return node->op == OP_HARD_SWISH || (node->op == OP_SOFTMAX && value_rank(result) > 2) ||
           (node->op == OP_MATMUL && !value_is_foldable(node_input(node, 1)));
}

static bool commutes_with_quantize(const Node *node) {
    return node->op == OP_CLIP || (picks_elements(node) && node->output_count == 1);
}

// Whether a Quantize of `value` would vanish into what produces it.
static bool absorbs_quantize(const Value *value, bool spares_slow, int steps_left) {
    const Node *node = value->producer;
    if (value->constant || value_made_by(value, OP_DEQUANTIZE))
        return true;
    if (!node || !value_only_user(value) || !steps_left)
        return false;
    if (!commutes_with_quantize(node))
        return can_join(node) && !(spares_slow && node_is_slow_in_integers(node));
    for (int i = 0; i < picked_operand_count(node); i++)
        if (!absorbs_quantize(node_input(node, i), spares_slow, steps_left - 1))
            return false;
    return true;
}

static Value *absorb_quantize(Builder *builder, Node *quantize, bool spares_slow) {
    const Value *x = node_input(quantize, 0);
    const Quantization *quantization = node_output(quantize)->type.quantization;
    const Node *node = x->producer;
    if (!node || x->type.quantization || !is_single(quantization) ||
        !absorbs_quantize(x, spares_slow, MOST_STEPS_UP))
        return NULL;
    if (node->op == OP_DEQUANTIZE)
        return build_quantize(builder, node_input(node, 0), quantization);
    builder->provenance = provenance_join(builder->context, node->provenance, builder->provenance);
    if (!commutes_with_quantize(node))
        return build_joined(builder, node, quantization);

    Value **operands = operands_of(builder, node);
    for (int i = 0; i < picked_operand_count(node); i++)
        operands[i] = build_quantize(builder, operands[i], quantization);
    if (node->op == OP_CLIP && quantization_implies_clip(quantization, node))
        return operands[0];
    return rebuild(builder, node, operands, quantization);
}

static Value *absorb_any(Builder *builder, Node *quantize) {
    return absorb_quantize(builder, quantize, false);
}

static Value *absorb_unless_slow(Builder *builder, Node *quantize) {
    return absorb_quantize(builder, quantize, true);
}

static const RewriteRule joining_rules[] = {
    {ANY_OPERATOR, sink_dequantize},
    {OP_ARG_REDUCE, join_arg_reduce},
    {0},
};

// From uint8 to int8. Each node moves by itself, and the conversions between neighbours cancel.

static bool is_stored_as(const Value *value, Element storage) {
    return value && value->type.quantization && value->type.element == storage;
}

static bool has_quantized_weights(const Node *node) {
    return operator_has(node->op, WEIGHTED) && node_input(node, 0)->type.quantization &&
           node_input(node, 1)->type.quantization;
}

// Kernels for uint8 take weights with any zero point, but with only one scale.
static bool suits_uint8(const Node *node) {
    return has_quantized_weights(node) && is_stored_as(node_input(node, 0), ELEMENT_UINT8) &&
           is_stored_as(node_input(node, 1), ELEMENT_UINT8) &&
           is_single(node_input(node, 1)->type.quantization);
}

static bool needs_signed_bytes(const Node *node) {
    return has_quantized_weights(node) && !suits_uint8(node) &&
           (is_stored_as(node_input(node, 0), ELEMENT_UINT8) ||
            is_stored_as(node_input(node, 1), ELEMENT_UINT8));
}

static const Quantization *signed_quantization(Context *context, const Value *value) {
    if (!is_stored_as(value, ELEMENT_UINT8))
        return value->type.quantization;
    Quantization shifted = *value->type.quantization;
    int32_t *zero_points = NEW_ARRAY(context->arena, int32_t, shifted.count);
    for (size_t i = 0; i < shifted.count; i++)
        zero_points[i] = shifted.zero_points[i] - UNSIGNED_OFFSET;
    shifted.storage = ELEMENT_INT8;
    shifted.zero_points = zero_points;
    return quantization_create(context, &shifted);
}

// Whether a Quantize only moves between uint8 and int8.
static bool only_shifts(Context *context, const Node *quantize) {
    const Value *from = node_input(quantize, 0), *to = node_output(quantize);
    return from->type.quantization &&
           quantization_equal(signed_quantization(context, from), signed_quantization(context, to));
}

static Value *move_to_int8(Builder *builder, Node *node) {
    if (operator_has(node->op, OPAQUE) || node->op == OP_QUANTIZE || node->op == OP_DEQUANTIZE ||
        node->op == OP_REINTERPRET || node->op == OP_IDENTITY || suits_uint8(node))
        return NULL;
    bool has_unsigned = is_stored_as(node_output(node), ELEMENT_UINT8);
    FOR_EACH_OPERAND (operand, node)
        has_unsigned |= is_stored_as(operand, ELEMENT_UINT8);
    if (!has_unsigned)
        return NULL;

    Context *context = builder->context;
    Value **operands = operands_of(builder, node);
    for (int i = 0; i < node->input_count; i++)
        if (is_stored_as(operands[i], ELEMENT_UINT8))
            operands[i] =
                build_quantize(builder, operands[i], signed_quantization(context, operands[i]));
    Value *moved =
        rebuild(builder, node, operands, signed_quantization(context, node_output(node)));
    Value **results = NEW_ARRAY(context->arena, Value *, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        Value *result = value_item(moved, i);
        if (!result->origin.source)
            result->origin = node->outputs[i]->origin;
        results[i] = build_converted(builder, result, &node->outputs[i]->type);
    }
    return value_bundle(context, results, node->output_count);
}

// convert(shift(x)) = convert(x), and shift(quantize(x)) = quantize(x)
static Value *cancel_shift(Builder *builder, Node *node) {
    const Node *inner = value_made_by(node_input(node, 0), OP_QUANTIZE);
    if (!inner || !(only_shifts(builder->context, inner) ||
                    (node->op == OP_QUANTIZE && only_shifts(builder->context, node))))
        return NULL;
    return build_converted(builder, node_input(inner, 0), &node_output(node)->type);
}

static const RewriteRule signing_rules[] = {
    {OP_QUANTIZE, cancel_shift},
    {OP_DEQUANTIZE, cancel_shift},
    {OP_MATMUL, move_to_int8}, // it has no kernel for uint8
    {0},
};

void graph_join_quantized(Graph *graph, bool spares_slow) {
    const RewriteRule absorbing_rules[] = {
        {OP_QUANTIZE, spares_slow ? absorb_unless_slow : absorb_any}, {0}};
    static const RewriteRule moving_rules[] = {{ANY_OPERATOR, move_to_int8}, {0}};
    bool has_pairs =
        graph_count_nodes(graph, OP_QUANTIZE) || graph_count_nodes(graph, OP_DEQUANTIZE);
    if (has_pairs)
        graph_rewrite(graph, (const RewriteRule *const[]){absorbing_rules, joining_rules,
                                                          stored_movement_rules, NULL});
    bool needs_int8 = graph_has_node(graph, needs_signed_bytes);
    if (has_pairs || needs_int8)
        graph_rewrite(graph, (const RewriteRule *const[]){signing_rules,
                                                          needs_int8 ? moving_rules : NULL, NULL});
}
