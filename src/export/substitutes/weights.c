// Substitutes that store weights more widely than the source does.
#include "export/substitutes.h"
#include "passes/legalize/target.h"

// The file grows fourfold or more if quantized weights turn into floats, so the user is told why.
static void explain_widening(const Node *node, const Verdict *verdict) {
    const Value *stored = node_input(node, 0);
    if (node->op == OP_DEQUANTIZE && verdict->reason && value_rank(stored) > 1 &&
        element_bits(stored->type.element) <= 8)
        notice(node->graph->context, "some weights became float32 for %s: %s",
               verdict->target->name, verdict->reason);
}

Value *substitute_folded(Builder *builder, Node *node, const Verdict *verdict) {
    if (node->op == OP_QUANTIZE && value_is_foldable(node_input(node, 0))) {
        builder->folds_everything = true;
        return build_like(builder, node, NULL, build_folded(builder, node_input(node, 0)));
    }
    if (node_output(node)->type.quantization || !value_is_foldable(node_output(node)))
        return NULL;
    explain_widening(node, verdict);
    return build_folded(builder, node_output(node));
}

Value *substitute_widened_weights(Builder *builder, Node *node, const Verdict *verdict) {
    NodeSpec spec = node_spec(node);
    Value **operands = spec.inputs;
    bool has_changed = false;
    for (int i = 0; i < node->input_count; i++) {
        if (!operands[i] || !operands[i]->producer || operands[i]->type.quantization ||
            !value_is_foldable(operands[i]))
            continue;
        operands[i] = build_folded(builder, operands[i]);
        has_changed = true;
    }
    return has_changed ? build_node(builder, &spec) : NULL;
}

Value *substitute_byte_weights(Builder *builder, Node *node, const Verdict *verdict) {
    NodeSpec spec = node_spec(node);
    Value **weights = (Value **)&spec.inputs[1];
    if ((*weights)->type.element != ELEMENT_INT4 || !(*weights)->type.quantization)
        return NULL;
    Quantization wider = *(*weights)->type.quantization;
    wider.storage = ELEMENT_INT8;
    *weights = build_folded(
        builder, build_quantize(builder, *weights, quantization_create(builder->context, &wider)));
    return build_node(builder, &spec);
}

Value *substitute_constant(Builder *builder, Node *node, const Verdict *verdict) {
    if ((node->op != OP_EXPAND && node->op != OP_TILE) || !node_input(node, 0)->constant)
        return NULL;
    builder->folds_everything = true;
    return build_like(builder, node, NULL, node_input(node, 0));
}
