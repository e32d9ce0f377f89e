// Products, reductions, normalization and attention.
#include "formats/onnx/write/writer.h"

#include <float.h>

static Value *last_two_swapped(OnnxWriter *writer, Value *x) {
    int rank = value_rank(x);
    return onnx_move_weights(
        writer, x, OP_TRANSPOSE,
        ATTRIBUTES(.permutation = permutation_moving(rank, rank - 1, rank - 2)), NULL);
}

static bool suits_gemm(const Node *node) {
    return value_rank(node_input(node, 0)) == 2 && value_rank(node_input(node, 1)) == 2 &&
           element_is_float(node_output(node)->type.element);
}

static Edge *write_dense(OnnxWriter *writer, const Node *node) {
    Edge *x = onnx_operand(writer, node, 0);
    if (suits_gemm(node))
        return onnx_set_integer(
            writer,
            EMIT(writer, "Gemm", x, onnx_operand(writer, node, 1), onnx_operand(writer, node, 2)),
            "transB", 1);
    Value *weights = last_two_swapped(writer, node_input(node, 1));
    if (!weights->name)
        weights->name = node_input(node, 1)->name;
    Edge *y = EMIT(writer, "MatMul", x, onnx_edge(writer, weights));
    return node_input(node, 2) ? EMIT(writer, "Add", y, onnx_operand(writer, node, 2)) : y;
}

static Edge *write_matmul(OnnxWriter *writer, const Node *node) {
    const Attributes *attributes = node->attributes;
    Value *a = node_input(node, 0), *b = node_input(node, 1);
    if (suits_gemm(node) && (attributes->transpose_a || attributes->transpose_b)) {
        Edge *y = EMIT(writer, "Gemm", onnx_edge(writer, a), onnx_edge(writer, b));
        onnx_set_integer(writer, y, "transA", attributes->transpose_a);
        return onnx_set_integer(writer, y, "transB", attributes->transpose_b);
    }
    return EMIT(writer, "MatMul",
                onnx_edge(writer, attributes->transpose_a ? last_two_swapped(writer, a) : a),
                onnx_edge(writer, attributes->transpose_b ? last_two_swapped(writer, b) : b));
}

static Edge *write_einsum(OnnxWriter *writer, const Node *node) {
    return onnx_set_text(writer, onnx_emit_plainly(writer, node), "equation",
                         node->attributes->text);
}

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

static Edge *write_reduce(OnnxWriter *writer, const Node *node) {
    static const char *const names[] = {[REDUCTION_SUM] = "ReduceSum",
                                        [REDUCTION_MEAN] = "ReduceMean",
                                        [REDUCTION_PRODUCT] = "ReduceProd",
                                        [REDUCTION_MAXIMUM] = "ReduceMax",
                                        [REDUCTION_MINIMUM] = "ReduceMin",
                                        [REDUCTION_L2] = "ReduceL2",
                                        [REDUCTION_LOG_SUM_EXP] = "ReduceLogSumExp"};
    const Attributes *attributes = node->attributes;
    Edge *x = onnx_operand(writer, node, 0), *y = NULL;
    if (global_pool_of(node))
        return EMIT(writer, global_pool_of(node), x);
    if (writer->opset >= 18 || attributes->reduction == REDUCTION_SUM) {
        y = onnx_emit_with_axes(writer, names[attributes->reduction], x, attributes->axes);
    } else {
        int axes[MAX_RANK] = {0}, count = 0;
        for (int axis = 0; axis < MAX_RANK; axis++)
            if (axes_have(attributes->axes, axis))
                axes[count++] = axis;
        y = EMIT(writer, names[attributes->reduction], x);
        onnx_set_integers(writer, y, "axes", axes, count);
    }
    return onnx_set_integer(writer, y, "keepdims", attributes->keep_dims);
}

static Verdict check_reduce(const Node *node, int opset) {
    Reduction reduction = node->attributes->reduction;
    if (!node->attributes->axes || (reduction == REDUCTION_LOG_SUM_EXP && opset >= 28))
        return (Verdict){GAP_OPERATOR};
    unsigned elements = REALS | INDICES;
    if (reduction == REDUCTION_MAXIMUM || reduction == REDUCTION_MINIMUM)
        elements |= BYTES;
    // ONNX Runtime fails on an empty set of bools, and only uint8 has their extremes for one.
    if (node_input(node, 0)->type.element == ELEMENT_BOOL && (elements & BYTES))
        elements = opset >= 20 && node_is_static(node) ? BOOLS : ELEMENT_BIT(ELEMENT_UINT8);
    return verdict_on_element(node_input(node, 0), elements);
}

static Edge *write_arg_reduce(OnnxWriter *writer, const Node *node) {
    const Attributes *attributes = node->attributes;
    Edge *y = EMIT(writer, attributes->reduction == REDUCTION_MAXIMUM ? "ArgMax" : "ArgMin",
                   onnx_operand(writer, node, 0));
    onnx_set_integer(writer, y, "axis", attributes->axis);
    onnx_set_integer(writer, y, "keepdims", attributes->keep_dims);
    if (attributes->reverse)
        onnx_set_integer(writer, y, "select_last_index", 1);
    return onnx_emit_cast(writer, y, ELEMENT_INT64, attributes->element);
}

static Edge *write_top_k(OnnxWriter *writer, const Node *node) {
    const Attributes *attributes = node->attributes;
    Edge *values = EMIT(writer, "TopK", onnx_operand(writer, node, 0),
                        onnx_sizes(writer, &attributes->count, 1));
    onnx_set_integer(writer, values, "axis", attributes->axis);
    onnx_set_integer(writer, values, "largest", !attributes->reverse);
    Edge *positions = onnx_add_result(writer, values);
    onnx_define(writer, node->outputs[1],
                onnx_emit_cast(writer, positions, ELEMENT_INT64, attributes->element));
    return values;
}

static Edge *write_cumulative_sum(OnnxWriter *writer, const Node *node) {
    Edge *y = EMIT(writer, "CumSum", onnx_operand(writer, node, 0),
                   onnx_scalar(writer, ELEMENT_INT64, node->attributes->axis));
    onnx_set_integer(writer, y, "exclusive", node->attributes->exclusive);
    return onnx_set_integer(writer, y, "reverse", node->attributes->reverse);
}

// The last axis is written as -1, which is what the runtimes' own patterns look for.
static Edge *with_first_axis(OnnxWriter *writer, const Node *node, Edge *y) {
    int axis = axes_first(node->attributes->axes);
    return onnx_set_integer(writer, y, "axis",
                            axis == value_rank(node_input(node, 0)) - 1 ? -1 : axis);
}

static Edge *write_along_one_axis(OnnxWriter *writer, const Node *node) {
    return with_first_axis(writer, node, onnx_emit_plainly(writer, node));
}

static Verdict check_softmax(const Node *node, int opset) {
    (void)opset;
    int count = axes_count(node->attributes->axes);
    return supported_if(count == 1, count ? GAP_LAYOUT : GAP_OPERATOR);
}

static Verdict check_l2_normalize(const Node *node, int opset) {
    (void)opset;
    return supported_if(axes_count(node->attributes->axes) == 1 &&
                            node->attributes->epsilon <= FLT_MIN,
                        GAP_OPERATOR);
}

static Edge *with_epsilon(OnnxWriter *writer, const Node *node, Edge *y) {
    return onnx_set_real(writer, y, "epsilon", node->attributes->epsilon);
}

static Edge *write_batch_norm(OnnxWriter *writer, const Node *node) {
    return with_epsilon(writer, node, onnx_emit_plainly(writer, node));
}

static Verdict check_batch_norm(const Node *node, int opset) {
    (void)opset;
    return supported_if(node->attributes->axis == 1, GAP_OPERATOR);
}

// A scale or bias with exactly `shape`, which holds `neutral` if the node has none.
static Edge *write_parameter(OnnxWriter *writer, const Node *node, int index, const Shape *shape,
                             double neutral) {
    Builder *builder = writer->builder;
    Value *given = node_input(node, index);
    if (!given)
        given = build_scalar(builder, node_output(node)->type.element, neutral);
    if (value_rank(given) > shape->rank)
        given = build_squeeze(builder, given, axes_range(0, value_rank(given) - shape->rank));
    if (shape_equal(value_shape(given), shape))
        return onnx_edge(writer, given);
    given = build_expand(builder, given, *shape);
    Value *folded = build_folded(builder, given);
    return onnx_edge(writer, folded ? folded : given);
}

static Edge *write_layer_norm(OnnxWriter *writer, const Node *node) {
    Shape shape = shape_without(value_shape(node_output(node)),
                                axes_range(0, axes_first(node->attributes->axes)));
    Edge *y = EMIT(writer, onnx_operator_name(writer, node), onnx_operand(writer, node, 0),
                   write_parameter(writer, node, 1, &shape, 1),
                   node_input(node, 2) ? write_parameter(writer, node, 2, &shape, 0) : NULL);
    return with_epsilon(writer, node, with_first_axis(writer, node, y));
}

bool onnx_affine_fits_norm(const Node *norm) {
    int rank = value_rank(node_output(norm));
    for (int i = 1; i < norm->input_count; i++) {
        Shape shape = node_input(norm, i) ? *value_shape(node_input(norm, i)) : (Shape){0};
        shape = shape_padded(&shape, rank);
        if ((shape_unit_axes(&shape) | norm->attributes->axes) != axes_range(0, rank))
            return false;
    }
    return true;
}

static Verdict check_layer_norm(const Node *node, int opset) {
    (void)opset;
    Axes axes = node->attributes->axes;
    const Value *x = node_input(node, 0);
    if (!axes || x->type.element == ELEMENT_FLOAT64 || !onnx_affine_fits_norm(node))
        return (Verdict){GAP_OPERATOR};
    return supported_if(axes == axes_range(axes_first(axes), value_rank(x)), GAP_LAYOUT);
}

static bool is_instance_norm(const Node *node) {
    return dim_is(value_dim(node_input(node, 0), node->attributes->channels_last ? -1 : 1),
                  node->attributes->groups);
}

static Edge *write_group_norm(OnnxWriter *writer, const Node *node) {
    Shape channels = SHAPE(value_dim(node_input(node, 0), 1));
    Edge *y = EMIT(writer, is_instance_norm(node) ? "InstanceNormalization" : "GroupNormalization",
                   onnx_operand(writer, node, 0), write_parameter(writer, node, 1, &channels, 1),
                   write_parameter(writer, node, 2, &channels, 0));
    if (!is_instance_norm(node))
        onnx_set_integer(writer, y, "num_groups", node->attributes->groups);
    return with_epsilon(writer, node, y);
}

static Verdict check_group_norm(const Node *node, int opset) {
    return supported_if(value_rank(node_input(node, 0)) >= 3 &&
                            (is_instance_norm(node) || opset >= 21),
                        GAP_OPERATOR);
}

static Edge *write_local_response_norm(OnnxWriter *writer, const Node *node) {
    Edge *y = onnx_emit_plainly(writer, node);
    onnx_set_integer(writer, y, "size", node->attributes->size);
    onnx_set_real(writer, y, "alpha", node->attributes->alpha);
    onnx_set_real(writer, y, "beta", node->attributes->beta);
    return onnx_set_real(writer, y, "bias", node->attributes->epsilon);
}

static Verdict check_local_response_norm(const Node *node, int opset) {
    (void)opset;
    const Attributes *attributes = node->attributes;
    return supported_if(value_rank(node_input(node, 0)) == 4 && attributes->size % 2 &&
                            attributes->alpha > 0 && attributes->beta > 0,
                        GAP_OPERATOR);
}

// ONNX wants a batch before the signal's axis.
static Edge *write_dft(OnnxWriter *writer, const Node *node) {
    int rank = value_rank(node_input(node, 0));
    Edge *x = onnx_operand(writer, node, 0);
    if (rank == 2)
        x = onnx_emit_with_axes(writer, "Unsqueeze", x, AXIS(0));
    int axis = MAXIMUM(rank, 3) - 2;
    Edge *y = writer->opset >= 20
                  ? EMIT(writer, "DFT", x, NULL, onnx_scalar(writer, ELEMENT_INT64, axis))
                  : onnx_set_integer(writer, EMIT(writer, "DFT", x), "axis", axis);
    onnx_set_integer(writer, y, "inverse", node->attributes->reverse);
    return rank == 2 ? onnx_emit_with_axes(writer, "Squeeze", y, AXIS(0)) : y;
}

// ONNX gives a row of (image, class, box) for each choice, and no padding.
static Edge *write_non_max_suppression(OnnxWriter *writer, const Node *node) {
    Edge *operands[4];
    for (int i = 0; i < 4; i++)
        operands[i] = onnx_operand_as(writer, node, i, ELEMENT_FLOAT32);
    Edge *most = INTEGER_LIST(writer, node->attributes->size);
    Edge *rows = EMIT(writer, "NonMaxSuppression",
                      onnx_emit_with_axes(writer, "Unsqueeze", operands[0], AXIS(0)),
                      onnx_emit_with_axes(writer, "Unsqueeze", operands[1], AXIS(0) | AXIS(1)),
                      most, operands[2], operands[3]);
    Edge *chosen = EMIT(writer, "Gather", rows, onnx_scalar(writer, ELEMENT_INT64, 2));
    onnx_set_integer(writer, chosen, "axis", 1);
    Edge *count = EMIT(writer, "Size", chosen);
    onnx_define(writer, node->outputs[1],
                onnx_emit_cast(writer, count, ELEMENT_INT64, ELEMENT_INT32));
    Edge *pads = EMIT(writer, "Concat", INTEGER_LIST(writer, 0), EMIT(writer, "Sub", most, count));
    onnx_set_integer(writer, pads, "axis", 0);
    return onnx_emit_cast(writer, EMIT(writer, "Pad", chosen, pads), ELEMENT_INT64, ELEMENT_INT32);
}

const WriterRow onnx_layer_writers[] = {
    {OP_DENSE, "Gemm", REALS | INDICES | WIDE_UNSIGNED, write_dense},
    {OP_MATMUL, "MatMul", REALS | INDICES | WIDE_UNSIGNED, write_matmul},
    {OP_EINSUM, "Einsum", REALS | INDICES, write_einsum},
    {OP_REDUCE, "ReduceSum", 0, write_reduce, check_reduce},
    {OP_ARG_REDUCE, "ArgMax", REALS | INDICES | BYTES, write_arg_reduce},
    {OP_TOP_K, "TopK", REALS | INDICES, write_top_k},
    {OP_CUMULATIVE_SUM, "CumSum", (REALS | INDICES) & ~ELEMENT_BIT(ELEMENT_FLOAT16),
     write_cumulative_sum},
    {OP_SOFTMAX, "Softmax", REALS, write_along_one_axis, check_softmax},
    {OP_LOG_SOFTMAX, "LogSoftmax", REALS, write_along_one_axis, check_softmax},
    {OP_L2_NORMALIZE, "LpNormalization", REALS, write_along_one_axis, check_l2_normalize},
    {OP_BATCH_NORM, "BatchNormalization", REALS, write_batch_norm, check_batch_norm},
    {OP_LAYER_NORM, "LayerNormalization", REALS, write_layer_norm, check_layer_norm, 17},
    {OP_RMS_NORM, "RMSNormalization", REALS, write_layer_norm, check_layer_norm, 23},
    {OP_GROUP_NORM, "GroupNormalization", FLOATS, write_group_norm, check_group_norm},
    {OP_LOCAL_RESPONSE_NORM, "LRN", FLOATS, write_local_response_norm, check_local_response_norm},
    {OP_DFT, "DFT", REALS, write_dft, .since = 17},
    {OP_NON_MAX_SUPPRESSION, "NonMaxSuppression", 0, write_non_max_suppression},
    {0},
};
