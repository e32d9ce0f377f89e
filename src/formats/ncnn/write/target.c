// What ncnn can express: floats along at most four axes, and the rows of the writer.
#include "export/operands.h"
#include "export/substitutes.h"
#include "formats/ncnn/write/writer.h"

EXPORT_TABLES(ncnn_exports, ncnn_elementwise_exports, ncnn_matrix_exports, ncnn_movement_exports,
              ncnn_normalization_exports, ncnn_recurrent_exports, ncnn_reduction_exports,
              ncnn_sampling_exports, ncnn_window_exports);

const Tensor *ncnn_constant(const Value *value) {
    const Value *stored = value ? stored_weights_of(value) : NULL;
    if (stored && stored->type.element == ELEMENT_FLOAT16 && value->type.element == ELEMENT_FLOAT32)
        return stored->constant;
    return value ? value->constant : NULL;
}

bool ncnn_has_constants(const Node *node, int first, int end) {
    FOR_EACH_AMONG(operand, node, first, MINIMUM(end, node->input_count))
    if (!ncnn_constant(operand))
        return false;
    return true;
}

static bool works_along_first_axis(const Node *node) {
    const Attributes *with = node->attributes;
    return (operator_takes(node->op, ATTRIBUTE_axis) && with->axis == 0) ||
           axes_have(with->axes, 0) || with->permutation.axes[0] != 0;
}

Frame ncnn_frame(const Node *node) {
    int rank = node_highest_rank(node);
    bool has_batch = rank > 1 && !works_along_first_axis(node);
    FOR_EACH_VALUE (value, node)
        has_batch = has_batch && (value_rank(value) < rank || dim_is(value_dim(value, 0), 1));
    return (Frame){rank, has_batch};
}

Shape ncnn_framed(Frame frame, const Shape *shape) {
    Shape padded = shape_padded(shape, MAXIMUM(frame.rank, 1));
    return shape_without(&padded, axes_range(0, frame.skipped));
}

Verdict ncnn_check_frame(const Target *target, const Node *node) {
    Frame frame = ncnn_frame(node);
    return frame.rank - frame.skipped <= NCNN_MOST_AXES ? SUPPORTED
                                                        : REFUSED(GAP_RANK, .rank = NCNN_MOST_AXES);
}

static Verdict check_tensors(const Target *target, const Node *node) {
    if (node->op == OP_REINTERPRET)
        return REFUSED(GAP_OPERATOR, "not with a quantized input or output; give --dequantize");
    if (!export_row(target, node->op))
        return REFUSED(GAP_OPERATOR);
    if (node_is_quantized(node))
        return REFUSED(GAP_QUANTIZATION);
    FOR_EACH_VALUE (value, node)
        for (int axis = 0; axis < value_rank(value); axis++)
            if (dim_is(value_dim(value, axis), 0))
                return REFUSED(GAP_OTHER, "not with an empty tensor");
    if (node->op == OP_CAST || node->op == OP_GATHER)
        return SUPPORTED;
    Verdict verdict = SUPPORTED;
    FOR_EACH_OPERAND (operand, node)
        if (verdict.gap == GAP_NONE && operand->type.element != ELEMENT_BOOL)
            verdict = verdict_on_element(operand, ELEMENT_BIT(ELEMENT_FLOAT32));
    return verdict;
}

static const SubstituteRow substitutes[] = {
    {ANY_OPERATOR, substitute_folded},
    {ANY_OPERATOR, substitute_widened_weights},
    {OP_POWER, substitute_power},
    {OP_PRELU, substitute_prelu_by_relu},
    {OP_GATHER, substitute_gather_by_slices},
    {0},
};

const Target *ncnn_target(Context *context, const Options *options) {
    static const Target target = {.name = "ncnn",
                                  .lacks_batch = true,
                                  .substitutes = substitutes,
                                  .quantized_form = QUANTIZED_NEVER,
                                  .stores_float16 = true};
    return export_target(
        context, &target,
        &(Dialect){ncnn_exports, ncnn_write_plainly, .check_first = check_tensors});
}
