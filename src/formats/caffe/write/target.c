// What Caffe can express: float32 tensors of fixed size, and the rows of the writer.
#include "export/substitutes.h"
#include "formats/caffe/write/writer.h"

EXPORT_TABLES(caffe_exports, caffe_elementwise_exports, caffe_matrix_exports,
              caffe_movement_exports, caffe_window_exports);

static const SubstituteRow substitutes[] = {
    {ANY_OPERATOR, substitute_folded},
    {OP_SUBTRACT, substitute_subtract_by_adding},
    {OP_DIVIDE, substitute_divide_by_power},
    {OP_MINIMUM, substitute_minimum_by_maximum},
    {OP_REDUCE, substitute_least_by_greatest},
    {OP_PRELU, substitute_prelu_by_relu},
    {OP_PAD, substitute_pad_by_conv},
    {OP_PAD, substitute_pad_by_slices},
    {OP_SLICE, substitute_steps_by_conv},
    {OP_DEPTH_TO_SPACE, substitute_blocks_by_conv},
    {OP_SPACE_TO_DEPTH, substitute_blocks_by_conv},
    {OP_CONV_TRANSPOSE, substitute_dilated_weights},
    {OP_RESIZE, substitute_resize_by_conv},
    {OP_GATHER, substitute_gather_by_runs},
    {0},
};

static Verdict check_tensors(const Target *target, const Node *node) {
    if (node->op == OP_CAST)
        return REFUSED(GAP_OTHER, "every tensor must be float32");
    if (!node_is_static(node))
        return REFUSED(GAP_FREE_SIZE);
    if (!export_row(target, node->op))
        return REFUSED(GAP_OPERATOR);
    Verdict verdict = supported_if(!node_is_quantized(node), GAP_QUANTIZATION);
    for (int i = 0; i < node->input_count && verdict.gap == GAP_NONE; i++)
        verdict = verdict_on_element(node_input(node, i), ELEMENT_BIT(ELEMENT_FLOAT32));
    return verdict;
}

const Target *caffe_target(Context *context, const Options *options) {
    static const Target target = {.name = "Caffe",
                                  .lets_inputs_through = true,
                                  .substitutes = substitutes,
                                  .quantized_form = QUANTIZED_NEVER};
    return export_target(
        context, &target,
        &(Dialect){caffe_exports, caffe_write_plainly, .check_first = check_tensors});
}
