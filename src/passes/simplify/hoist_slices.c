// Computing only the positions that a Slice keeps. A transformer that classifies its first token,
// or continues from its last, needs most of its final layer for that token alone.
#include "ops/attention.h"
#include "passes/legalize/target.h"
#include "passes/simplify/simplify.h"

// In the place of an operand's axis: all of the operand is needed, or the node can't be narrowed.
enum { WHOLE = -1, BLOCKED = -2 };
// A Slice must keep at most this share, and be this close to a product, for moving it to pay.
enum { LEAST_REDUCTION = 2, FARTHEST_PRODUCT = 4 };

static int broadcast_axis(const Value *operand, const Value *result, int axis) {
    int own = axis - (value_rank(result) - value_rank(operand));
    if (own < 0 || dim_is(value_dim(operand, own), 1))
        return WHOLE;
    return dim_equal(value_dim(operand, own), value_dim(result, axis)) ? own : BLOCKED;
}

static int reshaped_axis(const Value *operand, const Value *result, int axis) {
    int own = shape_reshaped_axis(result->graph->context, value_shape(result), value_shape(operand),
                                  axis);
    return own < 0 ? BLOCKED : own;
}

// The axis of an operand whose positions go one to one with those along `axis` of the result.
static int operand_axis(const Node *node, int index, int axis) {
    const Value *operand = node_input(node, index), *result = node_output(node);
    if (!operand)
        return WHOLE;
    switch (node->op) {
    case OP_RESHAPE:
        return reshaped_axis(operand, result, axis);
    case OP_TRANSPOSE:
        return node->attributes->permutation.axes[axis];
    case OP_DENSE:
        return axis == value_rank(result) - 1 ? BLOCKED : index ? WHOLE : axis;
    case OP_ATTENTION:
        if (axis != value_rank(result) - 2 || node->attributes->causal)
            return BLOCKED;
        return index == KEYS || index == VALUES ? WHOLE : broadcast_axis(operand, result, axis);
    case OP_LAYER_NORM:
    case OP_RMS_NORM:
        return axes_have(node->attributes->axes, axis) ? BLOCKED
                                                       : broadcast_axis(operand, result, axis);
    default:
        return operator_has(node->op, ELEMENTWISE) ? broadcast_axis(operand, result, axis)
                                                   : BLOCKED;
    }
}

// Whether the node can be narrowed, and that spares a product some work.
static bool pays(const Node *node, int axis, int reach) {
    if (!node || !node->input_count || node_is_quantized(node))
        return false;
    bool spares = node->op == OP_DENSE || node->op == OP_ATTENTION;
    for (int i = 0; i < node->input_count; i++) {
        int own = operand_axis(node, i, axis);
        if (own == BLOCKED)
            return false;
        if (!spares && own != WHOLE && reach && value_only_user(node_input(node, i)))
            spares = pays(node_input(node, i)->producer, own, reach - 1);
    }
    return spares;
}

// The one axis of which a Slice takes a few positions, counted from either end; or -1.
static int narrowed_axis(const Node *slice) {
    const Attributes *part = slice->attributes;
    const Shape *all = value_shape(node_input(slice, 0));
    int found = -1;
    for (int axis = 0; axis < all->rank; axis++) {
        Dim start = part->starts.dims[axis], count = part->shape.dims[axis], size = all->dims[axis];
        if (!dim_is(part->steps.dims[axis], 1))
            return -1;
        if (dim_equal(count, size))
            continue;
        bool is_few =
            dim_is_known(count) && dim_value(count) > 0 &&
            (!dim_is_known(size) || dim_value(count) * LEAST_REDUCTION <= dim_value(size));
        if (found >= 0 || !is_few ||
            !(dim_is_known(start) ||
              dim_is_known(dim_subtract(slice->graph->context, size, start))))
            return -1;
        found = axis;
    }
    return found;
}

// One of the value's users, if all of them are the same Slice.
static const Node *common_slice(const Value *value) {
    FOR_EACH_USE (use, value)
        if (use->node->op != OP_SLICE || use->node->attributes != value->uses->node->attributes ||
            node_is_quantized(use->node))
            return NULL;
    return value->uses ? value->uses->node : NULL;
}

static Value *build_narrowed(Node *node, int axis, Dim start, Dim count) {
    Builder builder = builder_before(node);
    NodeSpec spec = node_spec(node);
    Attributes attributes = *node->attributes;
    if (node->op == OP_RESHAPE)
        attributes.shape.dims[axis] = count;
    spec.attributes = &attributes;
    for (int i = 0; i < node->input_count; i++) {
        int own = operand_axis(node, i, axis);
        if (own != WHOLE)
            spec.inputs[i] = build_slice(&builder, node_input(node, i), own, start, count);
    }
    return build_node(&builder, &spec);
}

// Going backwards, all users of a value have been narrowed by the time that it is reached.
static void narrow(Graph *graph, void *user) {
    for (Node *node = graph->operator_counts[OP_SLICE] ? graph->last : NULL; node;) {
        const Node *slice = node->output_count == 1 ? common_slice(node_output(node)) : NULL;
        int axis = slice ? narrowed_axis(slice) : -1;
        if (axis < 0 || !pays(node, axis, FARTHEST_PRODUCT)) {
            node = node->previous;
            continue;
        }
        const Value *whole = node_output(node);
        Value *part = build_narrowed(node, axis, slice->attributes->starts.dims[axis],
                                     slice->attributes->shape.dims[axis]);
        while (whole->uses)
            node_replace(whole->uses->node, part);
        node = part->producer;
    }
}

void graph_hoist_slices(Graph *graph) {
    graph_visit(graph, narrow, NULL);
}
