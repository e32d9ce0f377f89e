// Why a Transpose is where it is: the nearest thing on each side that needs its own order of axes.
#include "commands/view/drawing.h"

#include "passes/layout/layout.h"
#include "passes/layout/permute.h"

enum { MOST_STEPS = 256 };

static const char *interface_text(const Graph *graph, const char *side, const char *name) {
    return string_format(graph->context->arena, "the %s '%s' keeps its order of axes", side,
                         name ? name : "");
}

static const char *node_text(const Node *node) {
    const char *need = "is written for this order of axes";
    if (operator_has(node->op, SPATIAL))
        need = node->attributes->channels_last ? "has channels last" : "has channels first";
    else if (node->op == OP_RESHAPE)
        need = "merges or splits axes in their order";
    else if (node->op == OP_DENSE || node->op == OP_MATMUL || node->op == OP_ATTENTION)
        need = "multiplies along the last axes";
    else if (node->op == OP_TRANSPOSE)
        need = "changes the order too";
    return string_format(node->graph->context->arena, "'%s' (%s) %s", node_name(node),
                         operators[node->op].name, need);
}

// Whether the node would compute as well in any order of axes, on any target.
static bool is_indifferent(const Node *node) {
    return operator_has(node->op, ELEMENTWISE) ||
           (operator_has(node->op, COPIES) && node_can_permute(node));
}

// Whether a Reshape would let the change of order through, which `order` then follows.
static bool crosses(const Node *node, const Value *from, const Value *to, Permutation *order) {
    Permutation carried;
    if (node->op != OP_RESHAPE || !reshape_carries(node->graph->context, value_shape(from),
                                                   value_shape(to), *order, &carried))
        return is_indifferent(node) && value_rank(from) == value_rank(to);
    *order = carried;
    return true;
}

static const Value *widest_operand(const Node *node) {
    const Value *widest = node_input(node, 0);
    for (int i = 1; i < node->input_count && is_indifferent(node); i++) {
        const Value *operand = node_input(node, i);
        if (operand && !drawing_weights(operand) &&
            (drawing_weights(widest) || value_rank(operand) > value_rank(widest)))
            widest = operand;
    }
    return widest;
}

static const char *need_before(const Value *value, Permutation order) {
    for (int step = 0; value->producer; step++) {
        const Value *operand = widest_operand(value->producer);
        if (step == MOST_STEPS || !operand || !crosses(value->producer, value, operand, &order))
            return node_text(value->producer);
        value = operand;
    }
    return interface_text(value->graph, value->constant ? "constant" : "input", value->name);
}

static const char *need_after(const Value *value, Permutation order) {
    const Graph *graph = value->graph;
    for (int step = 0; value->uses; step++) {
        const Node *user = value->uses->node;
        size_t index = (size_t)(value->uses - user->inputs);
        if (user == graph->result)
            return interface_text(
                graph, "output",
                index < graph->output_names.count ? graph->output_names.items[index] : value->name);
        if (step == MOST_STEPS || !user->output_count ||
            !crosses(user, value, node_output(user), &order))
            return node_text(user);
        value = node_output(user);
    }
    return "nothing uses it";
}

const char *transpose_reason(const Node *transpose) {
    Permutation order = transpose->attributes->permutation;
    return string_format(transpose->graph->context->arena, "Before it, %s. After it, %s.",
                         need_before(node_input(transpose, 0), order),
                         need_after(node_output(transpose), permutation_inverse(order)));
}
