// How the rows of an operand pass through an operator.
#include "passes/bounding/padded.h"

Axes varying_axes(const Value *value) {
    Axes axes = 0;
    for (int axis = 0; value && axis < value_rank(value); axis++)
        axes |= dim_is_known(value_dim(value, axis)) ? 0 : AXIS(axis);
    return axes;
}

static int kept_if(bool condition, int axis) {
    return condition ? axis : MIXES_ROWS;
}

static int gathered_axis(const Node *node, int operand, int axis, int growth) {
    const Attributes *attributes = node->attributes;
    const Value *indices = node_input(node, 1);
    if (node->op == OP_GATHER_ELEMENTS)
        return kept_if(operand == 1, axis);
    if (axis < attributes->batch_dims)
        return axis;
    if (node->op == OP_GATHER_ND)
        return operand ? kept_if(axis < value_rank(indices) - 1, axis)
                       : kept_if(axis + growth >= value_rank(indices) - 1, axis + growth);
    if (operand)
        return attributes->axis + axis - attributes->batch_dims;
    return axis < attributes->axis ? axis : kept_if(axis > attributes->axis, axis + growth);
}

static int product_axis(const Node *node, int operand, int axis, int growth) {
    int last = value_rank(node_output(node)) - 1;
    bool is_transposed = operand ? node->attributes->transpose_b : node->attributes->transpose_a;
    int kept = last - 1 + operand, own = axis + growth;
    if (own < last - 1)
        return own;
    return kept_if((own == kept) != is_transposed, kept);
}

int row_axis(const Node *node, int operand, int axis) {
    const Attributes *attributes = node->attributes;
    const Value *x = node_input(node, operand), *y = node_output(node);
    int growth = value_rank(y) - value_rank(x);
    if (operator_has(node->op, ELEMENTWISE) || node->op == OP_EXPAND)
        return axis + growth;
    if (operator_has(node->op, SPATIAL) || node->op == OP_GRID_SAMPLE)
        return kept_if(axis == 0 && (operand == 0 || node->op == OP_GRID_SAMPLE), 0);
    switch (node->op) {
    case OP_TRANSPOSE:
        return permuted_axis(attributes->permutation, axis);
    case OP_RESHAPE:
        return shape_reshaped_axis(x->graph->context, value_shape(x), value_shape(y), axis);
    case OP_SLICE:
        return kept_if(dim_is(attributes->starts.dims[axis], 0) &&
                           dim_is(attributes->steps.dims[axis], 1),
                       axis);
    case OP_PAD:
    case OP_TILE:
        return kept_if(dim_equal(value_dim(x, axis), value_dim(y, axis)), axis);
    case OP_GATHER:
    case OP_GATHER_ELEMENTS:
    case OP_GATHER_ND:
        return gathered_axis(node, operand, axis, growth);
    case OP_ONE_HOT:
        return axis + (axis >= attributes->axis);
    case OP_DENSE:
        return kept_if(operand == 0 && axis < value_rank(x) - 1, axis);
    case OP_MATMUL:
        return product_axis(node, operand, axis, growth);
    case OP_ROI_ALIGN:
    case OP_ROI_POOL:
        return kept_if(operand > 0 && axis == 0, 0);
    default:
        break;
    }
    // The others work along the axes that they name.
    Axes along = operator_takes(node->op, ATTRIBUTE_axes)   ? attributes->axes
                 : operator_takes(node->op, ATTRIBUTE_axis) ? AXIS(attributes->axis)
                                                            : ~(Axes)0;
    if (axes_have(along, axis) || operator_scatters(node->op) || (operand && node->op != OP_CONCAT))
        return MIXES_ROWS;
    return growth ? axis - axes_count(along & axes_range(0, axis)) : axis;
}

Axes mixed_axes(const Node *node, int index) {
    Axes varying = varying_axes(node_input(node, index)), mixed = 0;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (axes_have(varying, axis) && row_axis(node, index, axis) == MIXES_ROWS)
            mixed |= AXIS(axis);
    return mixed;
}
