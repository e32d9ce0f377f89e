// Operators that work along axes, which views bring to where the kernels want them.
#include "codegen/rows/rows.h"

NnSize combination_of(Reduction reduction) {
    static const NnSize combinations[] = {
        [REDUCTION_NONE] = NN_REPLACE,    [REDUCTION_SUM] = NN_SUM,
        [REDUCTION_MEAN] = NN_SUM,        [REDUCTION_PRODUCT] = NN_PRODUCT,
        [REDUCTION_MAXIMUM] = NN_MAXIMUM, [REDUCTION_MINIMUM] = NN_MINIMUM};
    return combinations[reduction];
}

Rows rows_gathered_at(Lowering *lowering, Axes axes, int first) {
    View x = view_of_input(lowering, 0);
    Rows rows = {.order = permutation_gathering(x.tensor.rank, axes, first)};
    x = view_transposed(x, rows.order);
    if (!value_is_real(node_input(lowering->node, 0)))
        x = view_converted(lowering, x, ELEMENT_INT64);
    rows.x = view_dense(lowering, x);
    rows.lanes = lanes_between(&x.tensor, first, first + axes_count(axes));
    return rows;
}

Rows rows_along(Lowering *lowering, Axes axes) {
    return rows_gathered_at(lowering, axes,
                            value_rank(node_input(lowering->node, 0)) - axes_count(axes));
}

void lower_reduce(Lowering *lowering, const Node *node) {
    const Attributes *attributes = node->attributes;
    Rows rows = rows_gathered_at(lowering, attributes->axes,
                                 attributes->axes ? axes_first(attributes->axes) : 0);
    Element element = rows.x.tensor.element;
    Tensor result = view_like(lowering, node_output(node)).tensor;
    View y = view_create(lowering, element, result.rank, result.sizes);
    NnReduce reduce = {rows.lanes.outer, rows.lanes.length, rows.lanes.inner,
                       combination_of(attributes->reduction),
                       attributes->reduction == REDUCTION_MEAN ? 1 / (float)rows.lanes.length : 1};
    static const Kernel kernels[] = {[ELEMENT_FLOAT32] = KERNEL_REDUCE,
                                     [ELEMENT_FLOAT64] = KERNEL_REDUCE_FLOAT64,
                                     [ELEMENT_INT64] = KERNEL_REDUCE_INT64};
    EMIT(lowering, kernels[element], &reduce, 2 * tensor_count(&rows.x.tensor), operand_of(rows.x),
         operand_of(y));
    view_bind(lowering, node_output(node), view_converted(lowering, y, result.element));
}

Operand result_like_rows(Lowering *lowering, const Rows *rows) {
    View y = view_create(lowering, node_output(lowering->node)->type.element, rows->x.tensor.rank,
                         rows->x.tensor.sizes);
    view_bind(lowering, node_output(lowering->node),
              view_transposed(y, permutation_inverse(rows->order)));
    return operand_of(y);
}

void lower_softmax(Lowering *lowering, const Node *node) {
    Rows rows = rows_along(lowering, node->attributes->axes);
    NnSoftmax softmax = {rows.lanes.outer, rows.lanes.length, node->op == OP_LOG_SOFTMAX};
    EMIT(lowering, KERNEL_SOFTMAX, &softmax, 16 * tensor_count(&rows.x.tensor), operand_of(rows.x),
         result_like_rows(lowering, &rows))
        ->overwritable = 1;
}

// A scale or a bias as one row.
static Operand row_operand(Lowering *lowering, int index, const Rows *rows) {
    View view = view_of_input(lowering, index);
    if (!view.tensor.element)
        return (Operand){0};
    Tensor x = view_of_input(lowering, 0).tensor;
    for (int axis = 0; axis < x.rank; axis++)
        if (!axes_have(lowering->node->attributes->axes, axis))
            x.sizes[axis] = 1;
    view = view_transposed(view_broadcast(view, x.rank, x.sizes), rows->order);
    return operand_of(view_dense(lowering, view));
}

void lower_norm(Lowering *lowering, const Node *node) {
    Rows rows = rows_along(lowering, node->attributes->axes);
    Operand scale = row_operand(lowering, 1, &rows), bias = row_operand(lowering, 2, &rows);
    NnNorm norm = {rows.lanes.outer, rows.lanes.length, node->op == OP_LAYER_NORM,
                   (float)node->attributes->epsilon};
    EMIT(lowering, KERNEL_NORM, &norm, 8 * tensor_count(&rows.x.tensor), operand_of(rows.x), scale,
         bias, result_like_rows(lowering, &rows))
        ->overwritable = 1;
}

static void bind_ranked(Lowering *lowering, const Value *value, View view, const Rows *rows) {
    view = view_transposed(view_converted(lowering, view, value->type.element),
                           permutation_inverse(rows->order));
    if (value_rank(value) < view.tensor.rank)
        view = view_indexed(view, lowering->node->attributes->axis, 0);
    view_bind(lowering, value, view);
}

void lower_ranking(Lowering *lowering, const Node *node) {
    const Attributes *attributes = node->attributes;
    bool is_top_k = node->op == OP_TOP_K;
    Rows rows = rows_along(lowering, AXIS(attributes->axis));
    NnRanking ranking = {
        rows.lanes.outer, rows.lanes.length, is_top_k ? dim_value(attributes->count) : 1,
        is_top_k ? attributes->smallest : attributes->reduction == REDUCTION_MINIMUM};
    Tensor best = rows.x.tensor;
    best.sizes[best.rank - 1] = ranking.count;
    View positions = view_create(lowering, ELEMENT_INT64, best.rank, best.sizes);
    View values = is_top_k ? view_create(lowering, best.element, best.rank, best.sizes) : (View){0};
    static const Kernel kernels[] = {[ELEMENT_FLOAT32] = KERNEL_RANK,
                                     [ELEMENT_FLOAT64] = KERNEL_RANK_FLOAT64,
                                     [ELEMENT_INT64] = KERNEL_RANK_INT64};
    EMIT(lowering, kernels[best.element], &ranking, 16 * tensor_count(&rows.x.tensor),
         operand_of(rows.x), operand_of(values), operand_of(positions));
    if (is_top_k)
        bind_ranked(lowering, node->outputs[0], values, &rows);
    bind_ranked(lowering, node->outputs[is_top_k], positions, &rows);
}

void lower_suppression(Lowering *lowering, const Node *node) {
    View operands[4];
    for (int i = 0; i < 4; i++)
        operands[i] = (i == 1 ? view_cloned : view_dense)(lowering, view_of_input(lowering, i));
    NnSuppress suppress = {operands[1].tensor.sizes[0], node->attributes->most_boxes};
    View chosen = view_create(lowering, ELEMENT_INT32, 1, (int64_t[]){suppress.most + 1});
    EMIT(lowering, KERNEL_SUPPRESS, &suppress, 0, operand_of(operands[0]), operand_of(operands[1]),
         operand_of(operands[2]), operand_of(operands[3]), operand_of(chosen));
    view_bind(lowering, node->outputs[0], view_sliced(chosen, 0, 0, suppress.most, 1));
    view_bind(lowering, node->outputs[1], view_indexed(chosen, 0, suppress.most));
}
