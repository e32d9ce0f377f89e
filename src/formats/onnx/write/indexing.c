// Operators that take or give positions.
#include "formats/onnx/write/writer.h"

static Edge *write_indices(Writer *writer, const Node *node) {
    bool takes_int32 = node->op != OP_GATHER_ND && node->op != OP_SCATTER_ND;
    if (takes_int32 && node_input(node, 1)->type.element == ELEMENT_INT32)
        return onnx_operand(writer, node, 1);
    return onnx_operand_as(writer, node, 1, ELEMENT_INT64);
}

static void *write_indexed(Writer *writer, const Node *node) {
    static const char *const reductions[] = {[REDUCTION_SUM] = "add",
                                             [REDUCTION_PRODUCT] = "mul",
                                             [REDUCTION_MAXIMUM] = "max",
                                             [REDUCTION_MINIMUM] = "min"};
    const Attributes *attributes = node->attributes;
    bool has_old_name = node->op == OP_SCATTER_ELEMENTS && onnx_opset(writer->target) < 11;
    Edge *y = EMIT(writer, has_old_name ? "Scatter" : export_name(writer, node),
                   onnx_operand(writer, node, 0), write_indices(writer, node),
                   onnx_operand(writer, node, 2));
    if (operator_takes(node->op, ATTRIBUTE_axis))
        onnx_with_axis(writer, node, y);
    if (attributes->batch_dims)
        onnx_set_integer(writer, y, "batch_dims", attributes->batch_dims);
    if (attributes->reduction != REDUCTION_NONE)
        onnx_set_text(writer, y, "reduction", reductions[attributes->reduction]);
    return y;
}

static Verdict check_index_signs(const Target *target, const Node *node) {
    return supported_if(!node->attributes->wraps || onnx_opset(target) >= 11, GAP_NEGATIVE_INDEX);
}

static Verdict check_gather(const Target *target, const Node *node) {
    bool takes_batches = node->op == OP_GATHER_ND && onnx_opset(target) >= 12;
    return node->attributes->batch_dims && !takes_batches ? REFUSED(GAP_OPERATOR)
                                                          : check_index_signs(target, node);
}

static Verdict check_scatter(const Target *target, const Node *node) {
    Reduction reduction = node->attributes->reduction;
    if (reduction == REDUCTION_NONE && node->op == OP_SCATTER_ND && onnx_opset(target) < 11)
        return REFUSED(GAP_OPERATOR, .substitute = onnx_scatter_by_rows);
    if (reduction == REDUCTION_NONE)
        return check_index_signs(target, node);
    bool is_arithmetic = reduction == REDUCTION_SUM || reduction == REDUCTION_PRODUCT;
    if (!is_arithmetic && reduction != REDUCTION_MAXIMUM && reduction != REDUCTION_MINIMUM)
        return REFUSED(GAP_OPERATOR);
    if (onnx_opset(target) < (is_arithmetic ? 16 : 18))
        return REFUSED(GAP_OPERATOR);
    return verdict_on_element(node_input(node, 0), NUMBERS & ~ELEMENT_BIT(ELEMENT_FLOAT16));
}

static void *write_one_hot(Writer *writer, const Node *node) {
    Value *off_and_on[] = {node_input(node, 1), node_input(node, 2)};
    Edge *y = EMIT(writer, "OneHot", onnx_operand_as(writer, node, 0, ELEMENT_INT64),
                   onnx_size_scalar(writer, node->attributes->count),
                   onnx_edge(writer, build_stack(onnx_file(writer)->builder, off_and_on, 2, 0)));
    return onnx_with_axis(writer, node, y);
}

static Verdict check_one_hot(const Target *target, const Node *node) {
    Element element = node_output(node)->type.element;
    return supported_if(node->attributes->wraps && value_rank(node_input(node, 0)) > 0 &&
                            (element == ELEMENT_FLOAT32 || element == ELEMENT_INT64),
                        GAP_OPERATOR);
}

static void *write_reverse_sequence(Writer *writer, const Node *node) {
    Edge *y = EMIT(writer, "ReverseSequence", onnx_operand(writer, node, 0),
                   onnx_operand_as(writer, node, 1, ELEMENT_INT64));
    onnx_set_integer(writer, y, "batch_axis", !node->attributes->batch_first);
    return onnx_set_integer(writer, y, "time_axis", node->attributes->batch_first);
}

// ONNX gives a column for each position.
static void *write_non_zero(Writer *writer, const Node *node) {
    const Value *x = node_input(node, 0);
    Edge *operand = onnx_operand(writer, node, 0);
    if (!(ELEMENT_BIT(x->type.element) & (INDICES | ELEMENT_BIT(ELEMENT_FLOAT32))))
        operand = onnx_emit_cast(writer, operand, x->type.element, ELEMENT_BOOL);
    Edge *columns = EMIT(writer, "NonZero", operand);
    Shape shape = shape_permuted(value_shape(node_output(node)), PERMUTATION(1, 0));
    sizes_note_shape(writer, columns, &shape);
    return onnx_emit_transpose(writer, columns, PERMUTATION(1, 0));
}

const ExportRow onnx_indexing_exports[] = {
    {OP_GATHER, "Gather", STORABLE, write_indexed, check_gather},
    {OP_GATHER_ELEMENTS, "GatherElements", STORABLE, write_indexed, .since = 11},
    {OP_GATHER_ND, "GatherND", STORABLE, write_indexed, check_gather, 11},
    {OP_SCATTER_ELEMENTS, "ScatterElements", STORABLE, write_indexed, check_scatter},
    {OP_SCATTER_ND, "ScatterND", STORABLE, write_indexed, check_scatter},
    {OP_ONE_HOT, "OneHot", 0, write_one_hot, check_one_hot, 11},
    {OP_REVERSE_SEQUENCE, "ReverseSequence", NUMBERS | BOOLS, write_reverse_sequence, .since = 10},
    {OP_NON_ZERO, "NonZero", 0, write_non_zero},
    {0},
};
