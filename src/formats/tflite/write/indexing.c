// Operators that take or give positions.
#include "formats/tflite/write/writer.h"

#include <float.h>

static Verdict check_indices(const Node *node, int operand) {
    if (node->attributes->wraps)
        return REFUSED(GAP_NEGATIVE_INDEX);
    return verdict_on_element(node_input(node, operand), INDICES);
}

// Constant indices become int32, which every delegate takes.
static TfliteTensor *indices_of(Writer *writer, const Node *node, int operand) {
    const Value *indices = node_input(node, operand);
    if (!indices->constant || indices->type.element == ELEMENT_INT32)
        return tflite_tensor(writer, indices);
    return tflite_integers(writer, *value_shape(indices),
                           tensor_array(writer->arena, indices->constant, ELEMENT_INT64));
}

static Verdict check_gather(const Target *target, const Node *node) {
    if (node->op == OP_GATHER_ND && node->attributes->batch_dims)
        return REFUSED(GAP_OPERATOR);
    return check_indices(node, 1);
}

static void *write_gather(Writer *writer, const Node *node) {
    BuiltinOptions options = {.axis = node->attributes->axis,
                              .batch_dims = node->attributes->batch_dims};
    TfliteTensor *indices = indices_of(writer, node, 1);
    return tflite_emit(writer, tflite_builtin_for(writer, node), &options,
                       TENSORS(tflite_operand(writer, node, 0), indices),
                       tflite_result(writer, node));
}

double tflite_neutral_number(Reduction reduction, Element element) {
    bool is_float = element_is_float(element);
    if (reduction == REDUCTION_MAXIMUM)
        return is_float ? -FLT_MAX : (double)element_lowest(element);
    if (reduction == REDUCTION_MINIMUM)
        return is_float ? FLT_MAX : (double)element_highest(element);
    return reduction == REDUCTION_PRODUCT;
}

// SCATTER_ND adds to zeroes, and the UNSORTED_SEGMENT operators combine rows likewise.
bool tflite_is_native_scatter(const Node *node) {
    const Value *x = node_input(node, 0), *indices = node_input(node, 1);
    Reduction reduction = node->attributes->reduction;
    double real = 0;
    if (reduction == REDUCTION_NONE || !value_is_uniform(x, &real) ||
        real != tflite_neutral_number(reduction, x->type.element))
        return false;
    return reduction == REDUCTION_SUM ||
           (value_rank(indices) == 2 && dim_is(value_dim(indices, 1), 1) &&
            (ELEMENT_BIT(x->type.element) & (FLOATS | INT32S)));
}

static Verdict check_scatter(const Target *target, const Node *node) {
    if (tflite_is_native_scatter(node))
        return check_indices(node, 1);
    if (node_is_quantized(node))
        return REFUSED(GAP_QUANTIZATION);
    Verdict verdict = verdict_on_element(node_input(node, 0), FLOATS | INT32S);
    return verdict.gap == GAP_NONE ? REFUSED(GAP_OTHER) : verdict;
}

static TfliteTensor *write_segments(Writer *writer, const Node *node, TfliteTensor *indices) {
    static const Builtin builtins[] = {[REDUCTION_PRODUCT] = BUILTIN_UNSORTED_SEGMENT_PROD,
                                       [REDUCTION_MAXIMUM] = BUILTIN_UNSORTED_SEGMENT_MAX,
                                       [REDUCTION_MINIMUM] = BUILTIN_UNSORTED_SEGMENT_MIN};
    TfliteTensor *ids = tflite_as_shape(writer, indices, SHAPE(indices->type.shape.dims[0]));
    TfliteTensor *count =
        tflite_shaped_sizes(writer, value_shape(node_output(node))->dims, (Shape){0});
    return tflite_emit(writer, builtins[node->attributes->reduction], NULL,
                       TENSORS(tflite_operand(writer, node, 2), ids, count),
                       tflite_result(writer, node));
}

static void *write_scatter(Writer *writer, const Node *node) {
    const Shape *shape = value_shape(node_output(node));
    TfliteTensor *indices = tflite_as_element(writer, indices_of(writer, node, 1), ELEMENT_INT32);
    if (node->attributes->reduction != REDUCTION_SUM) {
        return write_segments(writer, node, indices);
    }
    TfliteTensor *updates = tflite_operand(writer, node, 2);
    if (indices->type.shape.rank == 1) { // the kernel wants a list of positions
        indices = tflite_as_shape(writer, indices, shape_padded(&indices->type.shape, 2));
        updates = tflite_as_shape(writer, updates,
                                  shape_padded(&updates->type.shape, updates->type.shape.rank + 1));
    }
    TfliteTensor *sizes = export_sizes(writer, shape->dims, shape->rank);
    return tflite_emit(writer, tflite_builtin_for(writer, node), NULL,
                       TENSORS(indices, updates, sizes), tflite_result(writer, node));
}

static Verdict check_one_hot(const Target *target, const Node *node) {
    return check_indices(node, 0);
}

static void *write_one_hot(Writer *writer, const Node *node) {
    TfliteTensor *depth = tflite_shaped_sizes(writer, &node->attributes->count, (Shape){0});
    TfliteTensors operands = tflite_operands(writer, node);
    return tflite_emit(writer, tflite_builtin_for(writer, node),
                       OPTIONS_OF(.axis = node->attributes->axis),
                       TENSORS(operands.items[0], depth, operands.items[2], operands.items[1]),
                       tflite_result(writer, node));
}

static Verdict check_reverse_sequence(const Target *target, const Node *node) {
    return check_indices(node, 1);
}

static void *write_reverse_sequence(Writer *writer, const Node *node) {
    bool batch_first = node->attributes->batch_first;
    return tflite_emit(writer, tflite_builtin_for(writer, node),
                       OPTIONS_OF(.seq_dim = batch_first, .batch_dim = !batch_first),
                       tflite_operands(writer, node), tflite_result(writer, node));
}

// RANGE takes an end, from which rounding could give a float range another length. So only
// 0, 1, 2... is written as it is.
static Verdict check_range(const Target *target, const Node *node) {
    double start = 0, step = 0;
    bool counts = value_is_uniform(node_input(node, 0), &start) && start == 0 &&
                  value_is_uniform(node_input(node, 1), &step) && step == 1;
    return counts ? SUPPORTED : REFUSED(GAP_OTHER);
}

static void *write_range(Writer *writer, const Node *node) {
    TfliteTensor *result = tflite_result(writer, node), *start = tflite_integer(writer, 0);
    TfliteTensor *end = tflite_shaped_sizes(writer, &node->attributes->count, (Shape){0});
    bool is_cast = result->type.element != ELEMENT_INT32;
    TfliteTensor *counted =
        is_cast ? tflite_temporary(writer, (Type){ELEMENT_INT32, result->type.shape}) : result;
    tflite_emit(writer, tflite_builtin_for(writer, node), NULL,
                TENSORS(start, end, tflite_integer(writer, 1)), counted);
    if (is_cast)
        tflite_emit_cast(writer, counted, result);
    return NULL;
}

const ExportRow tflite_indexing_exports[] = {
    {OP_GATHER, BUILTIN(GATHER), MOVABLE, write_gather, check_gather, .quantized = NARROW,
     .shares_scales = true},
    {OP_GATHER_ND, BUILTIN(GATHER_ND), MOVABLE, write_gather, check_gather, .quantized = NARROW,
     .shares_scales = true},
    {OP_SCATTER_ND, BUILTIN(SCATTER_ND), WIDE | BYTES, write_scatter, check_scatter},
    {OP_ONE_HOT, BUILTIN(ONE_HOT), WIDE | BYTES | BOOLS, write_one_hot, check_one_hot,
     .main_operand = 1},
    {OP_REVERSE_SEQUENCE, BUILTIN(REVERSE_SEQUENCE), WIDE | UINT8S | INT16S, write_reverse_sequence,
     check_reverse_sequence},
    {OP_RANGE, BUILTIN(RANGE), MOVABLE, write_range, check_range},
    {OP_NON_ZERO, BUILTIN(WHERE), WIDE | BYTES | BOOLS},
    {0},
};
