// Reductions and rankings.
#include "formats/tflite/write/writer.h"

Axes tflite_last_axis(const Node *node) {
    return AXIS(value_rank(node_input(node, 0)) - 1);
}

static Verdict check_reduce(const Target *target, const Node *node) {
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

static void *write_reduce(Writer *writer, const Node *node) {
    int64_t axes[MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (axes_have(node->attributes->axes, axis))
            axes[count++] = axis;
    TfliteTensor *list = tflite_vector(writer, axes, count);
    return tflite_emit(writer, reduce_builtin(node),
                       OPTIONS_OF(.keep_dims = (int8_t)node->attributes->keep_dims),
                       TENSORS(tflite_operand(writer, node, 0), list), tflite_result(writer, node));
}

static Verdict check_arg_reduce(const Target *target, const Node *node) {
    return node->attributes->picks_last ? REFUSED(GAP_OPERATOR)
                                        : verdict_on_element(node_output(node), INDICES);
}

static void *write_arg_reduce(Writer *writer, const Node *node) {
    const Attributes *attributes = node->attributes;
    TfliteTensor *x = tflite_operand(writer, node, 0), *result = tflite_result(writer, node);
    Type type = {result->type.element, shape_without(&x->type.shape, AXIS(attributes->axis))};
    TfliteTensor *found = attributes->keep_dims ? tflite_temporary(writer, type) : result;
    tflite_emit(writer,
                attributes->reduction == REDUCTION_MAXIMUM ? tflite_builtin_for(writer, node)
                                                           : BUILTIN_ARG_MIN,
                OPTIONS_OF(.output_type = (int8_t)tflite_tensor_type(type.element)),
                TENSORS(x, tflite_integer(writer, attributes->axis)), found);
    if (attributes->keep_dims)
        tflite_emit_reshape(writer, found, result);
    return NULL;
}

static Verdict check_top_k(const Target *target, const Node *node) {
    if (node->attributes->smallest)
        return REFUSED(GAP_OPERATOR);
    return AXIS(node->attributes->axis) == tflite_last_axis(node) ? SUPPORTED : REFUSED(GAP_LAYOUT);
}

static void *write_top_k(Writer *writer, const Node *node) {
    TfliteTensor *count = tflite_shaped_sizes(writer, &node->attributes->count, (Shape){0});
    TfliteTensor *positions = tflite_tensor(writer, node->outputs[1]), *found = positions;
    if (positions->type.element != ELEMENT_INT32)
        found = tflite_temporary(writer, (Type){ELEMENT_INT32, positions->type.shape});
    tflite_emit_many(writer, tflite_builtin_for(writer, node), NULL,
                     TENSORS(tflite_operand(writer, node, 0), count),
                     TENSORS(tflite_result(writer, node), found));
    if (found != positions)
        tflite_emit_cast(writer, found, positions);
    return NULL;
}

static void *write_cumulative_sum(Writer *writer, const Node *node) {
    const Attributes *attributes = node->attributes;
    BuiltinOptions options = {.exclusive = (int8_t)attributes->exclusive,
                              .reverse = (int8_t)attributes->reverse};
    TfliteTensor *x = tflite_operand(writer, node, 0);
    return tflite_emit(writer, tflite_builtin_for(writer, node), &options,
                       TENSORS(x, tflite_integer(writer, attributes->axis)),
                       tflite_result(writer, node));
}

const ExportRow tflite_reduction_exports[] = {
    {OP_REDUCE, BUILTIN(SUM), MOVABLE, write_reduce, check_reduce, .quantized = NARROW,
     .most_rank = 6},
    {OP_ARG_REDUCE, BUILTIN(ARG_MAX), FLOATS | BYTES | INT32S, write_arg_reduce, check_arg_reduce,
     .quantized = BYTES},
    {OP_TOP_K, BUILTIN(TOPK_V2), NUMBERS, write_top_k, check_top_k, .quantized = NARROW,
     .shares_scales = true},
    {OP_CUMULATIVE_SUM, BUILTIN(CUMSUM), WIDE, write_cumulative_sum},
    {0},
};
