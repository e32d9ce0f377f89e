// Arithmetic, reductions and softmax on quantized bytes, in integers alone.
#include "codegen/byte_arithmetic.h"
#include "codegen/fusion.h"
#include "codegen/rows/rows.h"

enum { TABLE_ENTRIES = 256, LONGEST_SOFTMAX = 4095 };

static int64_t reduced_length(const Node *node) {
    int64_t length = 1;
    for (int axis = 0; axis < value_rank(node_input(node, 0)); axis++)
        length *=
            axes_have(node->attributes->axes, axis) ? value_size(node_input(node, 0), axis) : 1;
    return length;
}

static bool reduces_bytes(const Node *node) {
    Reduction reduction = node->attributes->reduction;
    if (reduction == REDUCTION_MAXIMUM)
        return quantization_equal(node_input(node, 0)->type.quantization,
                                  node_output(node)->type.quantization);
    for (int rounds_once = 0; rounds_once < 2; rounds_once++)
        if (!reduction_of(node, reduced_length(node), rounds_once, &(NnReduceBytes){0}))
            return false;
    return reduction == REDUCTION_MEAN || reduction == REDUCTION_SUM;
}

bool program_runs_on_bytes(const Node *node) {
    FOR_EACH_VALUE (value, node)
        if (!type_is_bytes(&value->type))
            return false;
    switch (node->op) {
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_MULTIPLY:
        return arithmetic_of(node, 0, false, &(NnSum){0}) &&
               arithmetic_of(node, 0, true, &(NnSum){0});
    case OP_REDUCE:
        return reduced_length(node) > 0 && reduces_bytes(node);
    case OP_SOFTMAX:
        return reduced_length(node) <= LONGEST_SOFTMAX && softmax_of(node, &(NnSoftmaxBytes){0});
    default:
        return node->op == OP_POOL && pools_bytes(node);
    }
}

bool lower_to_table(Lowering *lowering, const Node *node) {
    const Value *operand = node_input(node, node->input_count > 1 && node_input(node, 0)->constant);
    ByteTable table =
        type_is_bytes(&operand->type) ? table_from(lowering, operand, node) : (ByteTable){0};
    if (!table.result)
        return false;
    fusion_take_nodes(lowering, &table.nodes);
    View x = view_as_matrix(lowering, view_of(lowering, operand)),
         y = lowering_pitched_result(lowering, table.result);
    view_bind(lowering, table.result, y);
    y = view_as_matrix(lowering, y);
    int64_t count = tensor_count(&y.tensor);
    bool is_dense = tensor_is_contiguous(&x.tensor) && tensor_is_contiguous(&y.tensor);
    NnLookup lookup = is_dense ? (NnLookup){1, count}
                               : (NnLookup){y.tensor.sizes[0], y.tensor.sizes[1],
                                            x.tensor.strides[0], y.tensor.strides[0]};
    EMIT(lowering, KERNEL_LOOKUP, &lookup, 4 * count, operand_of(x),
         operand_of_weights(lowering, ELEMENT_UINT8, table.bytes, TABLE_ENTRIES), operand_of(y))
        ->overwritable = is_dense;
    return true;
}

NnSum fuse_arithmetic(Lowering *lowering, const Node *node, int first, const Value **result) {
    enum { WORTH_SHORTENING = 1024 }; // elements; the search takes about a millisecond
    NnSum sum;
    arithmetic_of(node, first, lowering_rounds_once(lowering), &sum);
    *result = node_output(node);
    sum.y = lowering_fuse_byte_clip(lowering, result);
    if (node->op != OP_MULTIPLY &&
        dim_value(shape_count(lowering->context, value_shape(*result))) >= WORTH_SHORTENING)
        shorten_sum(&sum);
    return sum;
}

static void lower_arithmetic(Lowering *lowering, const Node *node) {
    const Value *result = NULL;
    NnZipBytes zip = {.sum = fuse_arithmetic(lowering, node, 0, &result),
                      .rounding = lowering_rounding(lowering)};
    if (node->op == OP_MULTIPLY)
        lowering_use(lowering, (int)zip.rounding);
    if (node->op == OP_MULTIPLY && zip.rounding == NN_ROUNDS_AS_FLOAT)
        zip.factor = (float)ldexp(zip.sum.y_ratio.multiplier, zip.sum.y_ratio.shift - 31);
    View y = view_like(lowering, result), operands[2];
    unsigned overwritable = 0;
    for (int i = 0; i < 2; i++) {
        operands[i] =
            vector_operand(lowering, view_placed(lowering, view_of_input(lowering, i)), &y);
        overwritable |= (unsigned)tensor_is_contiguous(&operands[i].tensor) << i;
    }
    zip.walk = walk_of(&y, operands, 2);
    EMIT(lowering, node->op == OP_MULTIPLY ? KERNEL_ZIP_MULTIPLY_INT8 : KERNEL_ZIP_SUM_INT8, &zip,
         8 * tensor_count(&y.tensor), operand_of(operands[0]), operand_of(operands[1]),
         operand_of(y))
        ->overwritable = overwritable;
    view_bind(lowering, result, y);
}

static void lower_reduction(Lowering *lowering, const Node *node) {
    Axes axes = node->attributes->axes;
    Rows rows = rows_gathered_at(lowering, axes, axes ? axes_first(axes) : 0);
    View y = view_like(lowering, node_output(node));
    Lanes lanes = rows.lanes;
    NnReduceBytes reduction;
    reduction_of(node, lanes.length, lowering_rounds_once(lowering), &reduction);
    reduction.outer = lanes.outer;
    reduction.inner = lanes.inner;
    NnPool window = {{lanes.outer,
                      lanes.inner,
                      .height = {1, 1, 1, 1, 1},
                      {lanes.length, 1, lanes.length, 1, 1},
                      {lanes.length * lanes.inner, 0, lanes.inner},
                      {lanes.inner}},
                     .x = reduction.x};
    bool picks = node->attributes->reduction == REDUCTION_MAXIMUM;
    EMIT(lowering, picks ? KERNEL_POOL_INT8 : KERNEL_REDUCE_INT8,
         picks ? (const void *)&window : &reduction, 2 * tensor_count(&rows.x.tensor),
         operand_of(rows.x), operand_of(y));
    view_bind(lowering, node_output(node), y);
}

// A table of the powers pays once there are more numbers than it has entries.
static void lower_byte_softmax(Lowering *lowering, const Node *node) {
    Rows rows = rows_along(lowering, node->attributes->axes);
    NnSoftmaxBytes softmax;
    softmax_of(node, &softmax);
    softmax.rows = rows.lanes.outer;
    softmax.length = rows.lanes.length;
    Operand powers = {0};
    if (tensor_count(&rows.x.tensor) > TABLE_ENTRIES) {
        int32_t *entries = NEW_ARRAY(lowering->arena, int32_t, TABLE_ENTRIES);
        for (int32_t i = 0; i < TABLE_ENTRIES; i++)
            entries[i] = nn_power_of_difference(&softmax, -i);
        powers =
            operand_of_weights(lowering, ELEMENT_INT32, entries, TABLE_ENTRIES * sizeof *entries);
    }
    EMIT(lowering, KERNEL_SOFTMAX_INT8, &softmax, 64 * tensor_count(&rows.x.tensor),
         operand_of(rows.x), powers, result_like_rows(lowering, &rows))
        ->overwritable = 1;
}

void lower_on_bytes(Lowering *lowering, const Node *node) {
    if (node->op == OP_REDUCE)
        lower_reduction(lowering, node);
    else if (node->op == OP_SOFTMAX)
        lower_byte_softmax(lowering, node);
    else if (!lower_to_table(lowering, node))
        lower_arithmetic(lowering, node);
}
