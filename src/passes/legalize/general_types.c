// The general substitutes that change a node's operands but not its axes.
#include "ops/ranges.h"
#include "passes/legalize/general.h"
#include "passes/legalize/narrowing.h"

static Value *converted_back(Builder *builder, const Node *node, Value *results,
                             bool is_incidental) {
    Value **restored = NEW_ARRAY(builder->context->arena, Value *, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        const Type *type = &node->outputs[i]->type;
        Value *result = value_item(results, i);
        restored[i] =
            is_incidental && !type->quantization
                ? BUILD_WITH(builder, OP_CAST,
                             ATTRIBUTES(.element = type->element, .incidental = true), result)
                : build_converted(builder, result, type);
    }
    return value_bundle(builder->context, restored, node->output_count);
}

static bool converts(const Node *node) {
    return node->op == OP_CAST || node->op == OP_QUANTIZE || node->op == OP_DEQUANTIZE ||
           node->op == OP_REINTERPRET || operator_has(node->op, OPAQUE);
}

Value *substitute_floats(Builder *builder, Node *node, const Verdict *verdict) {
    if (converts(node) || !node_is_quantized(node))
        return NULL;
    NodeSpec spec = node_spec(node);
    for (int i = 0; i < node->input_count; i++)
        spec.inputs[i] = build_dequantize(builder, spec.inputs[i]);
    spec.quantization = NULL;
    return converted_back(builder, node, build_node(builder, &spec), false);
}

// Whether the node may compute in the verdict's element; tells the user if only --narrow says so.
static bool may_change_element(const Node *node, const Verdict *verdict) {
    Element lacking = verdict->lacking, element = verdict->element;
    // A target without 64 bits has had the whole graph judged beforehand.
    bool is_settled = verdict->target->lacks_64_bits && element_bits(lacking) >= 32 &&
                      element_is_float(lacking) == element_is_float(element);
    if (is_settled || narrowing_is_harmless(node, lacking, element))
        return true;
    return narrowing_is_possible(node, lacking, element) &&
           narrowing_is_granted(node->graph->context, verdict->target, lacking, element);
}

Value *substitute_element(Builder *builder, Node *node, const Verdict *verdict) {
    Element lacking = verdict->lacking, element = verdict->element;
    bool is_bitwise =
        node->op == OP_NOT && lacking == ELEMENT_BOOL; // on integers it means otherwise
    bool gives_positions = node->attributes->element == lacking && element_is_float(element);
    if (!element || converts(node) || is_bitwise || gives_positions ||
        operator_has(node->op, DEFINES_SYMBOLS) || !may_change_element(node, verdict))
        return NULL;
    bool saturates =
        (node->op == OP_MINIMUM || node->op == OP_MAXIMUM) && !element_is_float(element);
    NodeSpec spec = node_spec(node);
    Value **operands = spec.inputs;
    bool has_changed = node->attributes->element == lacking;
    for (int i = node->op == OP_SELECT; i < node->input_count; i++) {
        bool stays_index = element_is_float(element) && node_indexes_with(node, i, &(Dim){0});
        if (!operands[i] || operands[i]->type.element != lacking ||
            operands[i]->type.quantization || stays_index)
            continue;
        if (saturates && operands[i]->constant)
            operands[i] = build_clip(builder, operands[i], (double)element_lowest(element),
                                     (double)element_highest(element));
        operands[i] = build_cast(builder, operands[i], element);
        has_changed = true;
    }
    if (!has_changed)
        return NULL;
    Attributes attributes = *node->attributes;
    attributes.element = attributes.element == lacking ? element : attributes.element;
    spec.attributes = &attributes;
    // Narrow integers wrap, which a later node may depend on. Those that were only copied as floats
    // are still whole.
    bool loses_nothing =
        element_is_float(lacking) || (element_is_integer(lacking) && element_is_float(element) &&
                                      operator_has(node->op, COPIES));
    return converted_back(builder, node, build_node(builder, &spec), loses_nothing);
}

Value *substitute_expanded_operands(Builder *builder, Node *node, const Verdict *verdict) {
    NodeSpec spec = node_spec(node);
    Value **operands = spec.inputs;
    bool has_changed = false;
    for (int i = 0; i < node->input_count; i++) {
        Shape shape = *value_shape(node_output(node));
        for (int axis = -2; axis < 0 && node->op == OP_MATMUL; axis++)
            shape.dims[shape.rank + axis] = value_dim(operands[i], axis);
        if (!operands[i] || (node->op != OP_MATMUL && !operator_has(node->op, ELEMENTWISE)))
            continue;
        has_changed |= !shape_equal(value_shape(operands[i]), &shape);
        operands[i] = BUILD_WITH(builder, OP_EXPAND, ATTRIBUTES(.shape = shape), operands[i]);
    }
    return has_changed ? build_node(builder, &spec) : NULL;
}

Value *substitute_separate_bias(Builder *builder, Node *node, const Verdict *verdict) {
    Value *bias = operator_has(node->op, WEIGHTED) ? node_input(node, 2) : NULL;
    if (!bias || node_output(node)->type.quantization)
        return bias ? substitute_floats(builder, node, verdict) : NULL;
    NodeSpec spec = node_spec(node);
    spec.inputs[2] = NULL;
    if (node->op != OP_DENSE && !node->attributes->channels_last)
        bias = build_along_axis(builder, bias, 1, value_rank(node_output(node)));
    return BUILD(builder, OP_ADD, build_node(builder, &spec), bias);
}

Value *substitute_positive_indices(Builder *builder, Node *node, const Verdict *verdict) {
    Attributes attributes = *node->attributes;
    if (!attributes.wraps)
        return NULL;
    attributes.wraps = false;
    NodeSpec spec = node_spec(node);
    spec.attributes = &attributes;
    Value **indices = (Value **)&spec.inputs[node->op != OP_ONE_HOT];
    const Dim *sizes =
        node->op == OP_ONE_HOT ? &attributes.count : value_shape(node_input(node, 0))->dims;
    Shape shape = {0};
    if (node->op == OP_GATHER_ND || node->op == OP_SCATTER_ND)
        shape = SHAPE(value_dim(*indices, -1));
    if (node->op != OP_ONE_HOT)
        sizes += shape.rank ? attributes.batch_dims : attributes.axis;
    if (value_range(*indices).low >= 0)
        return build_node(builder, &spec);
    if (element_bits((*indices)->type.element) < 32) // so that it holds the size
        *indices = build_cast(builder, *indices, ELEMENT_INT32);
    Value *is_negative = build_with_scalar(builder, OP_LESS, *indices, 0);
    Value *moved = BUILD(builder, OP_ADD, *indices,
                         build_sizes(builder, (*indices)->type.element, &shape, sizes));
    *indices = BUILD(builder, OP_SELECT, is_negative, moved, *indices);
    return build_node(builder, &spec);
}
