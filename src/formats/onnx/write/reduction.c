// Reductions and rankings.
#include "formats/onnx/write/writer.h"

#include <float.h>

static const char *global_pool_of(const Node *node) {
    const Attributes *attributes = node->attributes;
    const Value *x = node_input(node, 0);
    if (!attributes->keep_dims || value_rank(x) < 4 || !(ELEMENT_BIT(x->type.element) & FLOATS) ||
        attributes->axes != axes_range(2, value_rank(x)))
        return NULL;
    if (attributes->reduction == REDUCTION_MEAN)
        return "GlobalAveragePool";
    return attributes->reduction == REDUCTION_MAXIMUM ? "GlobalMaxPool" : NULL;
}

static void *write_reduce(Writer *writer, const Node *node) {
    static const char *const names[] = {[REDUCTION_SUM] = "ReduceSum",
                                        [REDUCTION_MEAN] = "ReduceMean",
                                        [REDUCTION_PRODUCT] = "ReduceProd",
                                        [REDUCTION_MAXIMUM] = "ReduceMax",
                                        [REDUCTION_MINIMUM] = "ReduceMin",
                                        [REDUCTION_L2] = "ReduceL2",
                                        [REDUCTION_LOG_SUM_EXP] = "ReduceLogSumExp"};
    const Attributes *attributes = node->attributes;
    Edge *x = onnx_operand(writer, node, 0);
    if (global_pool_of(node))
        return EMIT(writer, global_pool_of(node), x);
    Edge *y = onnx_emit_with_axes(writer, names[attributes->reduction], x, attributes->axes);
    return onnx_set_integer(writer, y, "keepdims", attributes->keep_dims);
}

static Verdict check_reduce(const Target *target, const Node *node) {
    int opset = onnx_opset(target);
    Reduction reduction = node->attributes->reduction;
    if (!node->attributes->axes || (reduction == REDUCTION_LOG_SUM_EXP && opset >= 28))
        return REFUSED(GAP_OPERATOR);
    unsigned elements = REALS | INDICES;
    if (node_input(node, 0)->type.element == ELEMENT_BOOL && opset < 12)
        return REFUSED(GAP_OPERATOR);
    if ((reduction == REDUCTION_MAXIMUM || reduction == REDUCTION_MINIMUM) && opset >= 12)
        elements |= BYTES;
    // ONNX Runtime fails on an empty set of bools, and only uint8 has their extremes for one.
    if (node_input(node, 0)->type.element == ELEMENT_BOOL && (elements & BYTES))
        elements = opset >= 20 && node_is_static(node) ? BOOLS : ELEMENT_BIT(ELEMENT_UINT8);
    return verdict_on_element(node_input(node, 0), elements);
}

static void *write_arg_reduce(Writer *writer, const Node *node) {
    const Attributes *attributes = node->attributes;
    Edge *y = EMIT(writer, attributes->reduction == REDUCTION_MAXIMUM ? "ArgMax" : "ArgMin",
                   onnx_operand(writer, node, 0));
    onnx_set_integer(writer, y, "axis", attributes->axis);
    onnx_set_integer(writer, y, "keepdims", attributes->keep_dims);
    if (attributes->picks_last)
        onnx_set_integer(writer, y, "select_last_index", 1);
    return onnx_emit_cast(writer, y, ELEMENT_INT64, attributes->element);
}

static Verdict check_arg_reduce(const Target *target, const Node *node) {
    return supported_if(!node->attributes->picks_last || onnx_opset(target) >= 12, GAP_OPERATOR);
}

static void *write_top_k(Writer *writer, const Node *node) {
    const Attributes *attributes = node->attributes;
    Edge *x = onnx_operand(writer, node, 0);
    Edge *values =
        onnx_opset(writer->target) >= 10
            ? EMIT(writer, "TopK", x, export_sizes(writer, &attributes->count, 1))
            : onnx_set_integer(writer, EMIT(writer, "TopK", x), "k", dim_value(attributes->count));
    onnx_set_integer(writer, values, "axis", attributes->axis);
    if (attributes->smallest)
        onnx_set_integer(writer, values, "largest", 0);
    Edge *positions = onnx_add_result(writer, values);
    onnx_define(writer, node->outputs[1],
                onnx_emit_cast(writer, positions, ELEMENT_INT64, attributes->element));
    return values;
}

static Verdict check_top_k(const Target *target, const Node *node) {
    if (onnx_opset(target) >= 11)
        return SUPPORTED;
    if (node->attributes->smallest)
        return REFUSED(GAP_OPERATOR);
    if (onnx_opset(target) < 10 && !dim_is_known(node->attributes->count))
        return REFUSED(GAP_FREE_SIZE);
    return verdict_on_element(node_input(node, 0), REALS);
}

static void *write_cumulative_sum(Writer *writer, const Node *node) {
    Edge *y = EMIT(writer, "CumSum", onnx_operand(writer, node, 0),
                   onnx_scalar(writer, ELEMENT_INT64, node->attributes->axis));
    onnx_set_integer(writer, y, "exclusive", node->attributes->exclusive);
    return onnx_set_integer(writer, y, "reverse", node->attributes->reverse);
}

const ExportRow onnx_reduction_exports[] = {
    {OP_REDUCE, "ReduceSum", 0, write_reduce, check_reduce},
    {OP_ARG_REDUCE, "ArgMax", REALS | INDICES | BYTES, write_arg_reduce, check_arg_reduce},
    {OP_TOP_K, "TopK", REALS | INDICES, write_top_k, check_top_k},
    {OP_CUMULATIVE_SUM, "CumSum", (REALS | INDICES) & ~ELEMENT_BIT(ELEMENT_FLOAT16),
     write_cumulative_sum, .since = 11},
    {0},
};
