// Reductions and rankings.
#include "formats/tflite/write/writer.h"

#include <math.h>

Axes tflite_last_axis(const Node *node) {
    return AXIS(value_rank(node_input(node, 0)) - 1);
}

static Verdict check_reduce(const Target *target, const Node *node) {
    (void)target;
    Reduction reduction = node->attributes->reduction;
    if (reduction == REDUCTION_L2 || reduction == REDUCTION_LOG_SUM_EXP)
        return REFUSED(GAP_OPERATOR);
    if (reduction == REDUCTION_MAXIMUM || reduction == REDUCTION_MINIMUM)
        return SUPPORTED;
    if (node_is_quantized(node))
        return reduction == REDUCTION_PRODUCT ? REFUSED(GAP_QUANTIZATION) : SUPPORTED;
    return verdict_on_element(node_input(node, 0), WIDE);
}

static Builtin reduce_builtin(const Node *node) {
    static const Builtin builtins[] = {[REDUCTION_SUM] = BUILTIN_SUM,
                                       [REDUCTION_MEAN] = BUILTIN_MEAN,
                                       [REDUCTION_PRODUCT] = BUILTIN_REDUCE_PROD,
                                       [REDUCTION_MAXIMUM] = BUILTIN_REDUCE_MAX,
                                       [REDUCTION_MINIMUM] = BUILTIN_REDUCE_MIN};
    Reduction reduction = node->attributes->reduction;
    if (node_output(node)->type.element != ELEMENT_BOOL)
        return builtins[reduction];
    return reduction == REDUCTION_MAXIMUM ? BUILTIN_REDUCE_ANY : BUILTIN_REDUCE_ALL;
}

static void write_reduce(Writer *writer, const WriterRow *row, const Node *node) {
    (void)row;
    int64_t axes[MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (axes_have(node->attributes->axes, axis))
            axes[count++] = axis;
    TfliteTensor *list = tflite_vector(writer, axes, count);
    tflite_emit(writer, reduce_builtin(node),
                OPTIONS_OF(.keep_dims = (int8_t)node->attributes->keep_dims),
                TENSORS(tflite_operand(writer, node, 0), list), tflite_result(writer, node));
}

static Verdict check_arg_reduce(const Target *target, const Node *node) {
    (void)target;
    return node->attributes->reverse ? REFUSED(GAP_OPERATOR)
                                     : verdict_on_element(node_output(node), INDICES);
}

static void write_arg_reduce(Writer *writer, const WriterRow *row, const Node *node) {
    const Attributes *attributes = node->attributes;
    TfliteTensor *x = tflite_operand(writer, node, 0), *result = tflite_result(writer, node);
    Type type = {result->type.element, shape_without(&x->type.shape, AXIS(attributes->axis))};
    TfliteTensor *found = attributes->keep_dims ? tflite_temporary(writer, type) : result;
    tflite_emit(writer, attributes->reduction == REDUCTION_MAXIMUM ? row->builtin : BUILTIN_ARG_MIN,
                OPTIONS_OF(.output_type = (int8_t)tflite_tensor_type(type.element)),
                TENSORS(x, tflite_integer(writer, attributes->axis)), found);
    if (attributes->keep_dims)
        tflite_emit_reshape(writer, found, result);
}

static Verdict check_top_k(const Target *target, const Node *node) {
    (void)target;
    if (node->attributes->reverse)
        return REFUSED(GAP_OPERATOR);
    return AXIS(node->attributes->axis) == tflite_last_axis(node) ? SUPPORTED : REFUSED(GAP_LAYOUT);
}

static void write_top_k(Writer *writer, const WriterRow *row, const Node *node) {
    TfliteTensor *count = tflite_shaped_sizes(writer, &node->attributes->count, (Shape){0});
    TfliteTensor *positions = tflite_tensor(writer, node->outputs[1]), *found = positions;
    if (positions->type.element != ELEMENT_INT32)
        found = tflite_temporary(writer, (Type){ELEMENT_INT32, positions->type.shape});
    tflite_emit_many(writer, row->builtin, NULL, TENSORS(tflite_operand(writer, node, 0), count),
                     TENSORS(tflite_result(writer, node), found));
    if (found != positions)
        tflite_emit_cast(writer, found, positions);
}

static void write_cumulative_sum(Writer *writer, const WriterRow *row, const Node *node) {
    const Attributes *attributes = node->attributes;
    BuiltinOptions options = {.exclusive = (int8_t)attributes->exclusive,
                              .reverse = (int8_t)attributes->reverse};
    TfliteTensor *x = tflite_operand(writer, node, 0);
    tflite_emit(writer, row->builtin, &options,
                TENSORS(x, tflite_integer(writer, attributes->axis)), tflite_result(writer, node));
}

// clang-format off
const WriterRow tflite_reduction_exports[] = {
    {OP_REDUCE,     BUILTIN_SUM,     MOVABLE,                 NARROW, check_reduce,     write_reduce, 6},
    {OP_ARG_REDUCE, BUILTIN_ARG_MAX, FLOATS | BYTES | INT32S, BYTES,  check_arg_reduce, write_arg_reduce},
    {OP_TOP_K, BUILTIN_TOPK_V2, NUMBERS, NARROW, check_top_k, write_top_k, .shares_scales = true},
    {OP_CUMULATIVE_SUM, BUILTIN_CUMSUM, WIDE, 0, NULL, write_cumulative_sum},
    {0},
};
// clang-format on
