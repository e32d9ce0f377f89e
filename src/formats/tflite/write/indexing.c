// Operators that take or give positions.
#include "export/substitutes.h"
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

// Whether each index is one more than the one before it.
static bool counts_up(const Value *indices) {
    const Node *node = indices->producer;
    double step = 0;
    bool counts =
        indices->constant || dim_is(shape_count(indices->graph->context, value_shape(indices)), 1);
    for (int64_t i = 1; indices->constant && i < tensor_count(indices->constant); i++)
        counts &=
            tensor_integer(indices->constant, i) - 1 == tensor_integer(indices->constant, i - 1);
    if (counts || !node || !element_is_integer(indices->type.element))
        return counts;
    if (node->op == OP_RANGE)
        return value_is_uniform(node_input(node, 1), &step) && step == 1;
    for (int i = 0; node->op == OP_ADD && i < 2; i++)
        if (dim_is(shape_count(node->graph->context, value_shape(node_input(node, i))), 1))
            return counts_up(node_input(node, 1 - i));
    return (node->op == OP_RESHAPE || node->op == OP_CAST) &&
           element_is_integer(node_input(node, 0)->type.element) && counts_up(node_input(node, 0));
}

// DYNAMIC_UPDATE_SLICE writes one run of slices. Circle's runtimes lack it.
static Verdict check_slice_scatter(const Target *target, const Node *node) {
    if (tflite_target_is_circle(target) || dim_is(value_dim(node_input(node, 1), 0), 0))
        return REFUSED(GAP_OPERATOR);
    Verdict verdict = check_indices(node, 1);
    return verdict.gap != GAP_NONE || counts_up(node_input(node, 1))
               ? verdict
               : REFUSED(GAP_OTHER, .substitute = substitute_scatter_by_slices);
}

// The layers of a model share their place in the cache, and so this vector of starts.
static TfliteTensor *starts_of(Writer *writer, const Node *node) {
    const Value *indices = node_input(node, 1);
    int axis = node->attributes->axis, rank = value_rank(node_output(node));
    int key[] = {indices->id, axis, rank};
    TfliteTensor *starts = map_find(&tflite_file(writer)->small_constants, KEY_OF(key));
    if (starts)
        return starts;
    int64_t numbers[MAX_RANK] = {0};
    numbers[axis] = indices->constant ? tensor_integer(indices->constant, 0) : 0;
    starts = tflite_vector(writer, numbers, rank);
    if (!indices->constant) {
        TfliteTensor *first =
            tflite_as_element(writer, tflite_tensor(writer, indices), ELEMENT_INT32);
        if (!dim_is(value_dim(indices, 0), 1))
            first = tflite_emit(writer, BUILTIN_SLICE, NULL,
                                TENSORS(first, tflite_vector(writer, &(int64_t){0}, 1),
                                        tflite_vector(writer, &(int64_t){1}, 1)),
                                tflite_temporary(writer, (Type){ELEMENT_INT32, SIZES(1)}));
        TfliteTensor *amounts =
            tflite_integers(writer, SIZES(1, 2), (int64_t[]){axis, rank - 1 - axis});
        starts = rank == 1 ? first
                           : tflite_emit(writer, BUILTIN_PAD, NULL, TENSORS(first, amounts),
                                         tflite_temporary(writer, starts->type));
    }
    return *map_slot(&tflite_file(writer)->small_constants, KEY_OF(key)) = starts;
}

static void *write_slice_scatter(Writer *writer, const Node *node) {
    TfliteTensor *starts = starts_of(writer, node);
    return tflite_emit(
        writer, tflite_builtin_for(writer, node), NULL,
        TENSORS(tflite_operand(writer, node, 0), tflite_operand(writer, node, 2), starts),
        tflite_result(writer, node));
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

static void *write_random(Writer *writer, const Node *node) {
    const Shape *shape = &node->attributes->shape;
    tflite_emit(
        writer, node->attributes->normal ? BUILTIN_RANDOM_STANDARD_NORMAL : BUILTIN_RANDOM_UNIFORM,
        NULL, TENSORS(export_sizes(writer, shape->dims, shape->rank)), tflite_result(writer, node));
    return NULL;
}

const ExportRow tflite_indexing_exports[] = {
    {OP_GATHER, BUILTIN(GATHER), MOVABLE, write_gather, check_gather, .quantized = NARROW,
     .shares_scales = true},
    {OP_GATHER_ND, BUILTIN(GATHER_ND), MOVABLE, write_gather, check_gather, .quantized = NARROW,
     .shares_scales = true},
    {OP_SCATTER, BUILTIN(DYNAMIC_UPDATE_SLICE), WIDE | INT8S | INT16S | BOOLS, write_slice_scatter,
     check_slice_scatter, .quantized = INT8S | INT16S, .most_rank = 6, .shares_scales = true},
    {OP_SCATTER_ND, BUILTIN(SCATTER_ND), WIDE | BYTES, write_scatter, check_scatter},
    {OP_ONE_HOT, BUILTIN(ONE_HOT), WIDE | BYTES | BOOLS, write_one_hot, check_one_hot,
     .main_operand = 1},
    {OP_REVERSE_SEQUENCE, BUILTIN(REVERSE_SEQUENCE), WIDE | UINT8S | INT16S, write_reverse_sequence,
     check_reverse_sequence},
    {OP_RANGE, BUILTIN(RANGE), MOVABLE, write_range, check_range},
    {OP_NON_ZERO, BUILTIN(WHERE), WIDE | BYTES | BOOLS},
    {0},
};

const ExportRow tflite_random_exports[] = {
    {OP_RANDOM, BUILTIN(RANDOM_UNIFORM), 0, write_random},
    {0},
};
