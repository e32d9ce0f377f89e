// Core ML as a target: the writer's rows, asked whether they take a node.
#include "formats/coreml/write/writer.h"

#include "export/integer_kernels.h"
#include "export/substitutes.h"
#include "ops/rule.h"

// Quantized values are computed on as floats, between Dequantize and Quantize. Lowering the rank of
// those two takes Reshapes of the stored integers.
static bool takes_stored_integers(const Node *node) {
    if (node->op == OP_RESHAPE)
        return node_highest_rank(node) > COREML_MAX_RANK &&
               quantization_equal(node_input(node, 0)->type.quantization,
                                  node_output(node)->type.quantization);
    return operator_rule(node->op)->sees_storage || node->op == OP_IDENTITY;
}

static Verdict check_quantization(const Target *target, const Node *node) {
    return supported_if(!export_row(target, node->op) || !node_is_quantized(node) ||
                            takes_stored_integers(node),
                        GAP_QUANTIZATION);
}

EXPORT_TABLES(coreml_exports, coreml_control_exports, coreml_detection_exports,
              coreml_elementwise_exports, coreml_indexing_exports, coreml_matrix_exports,
              coreml_movement_exports, coreml_normalization_exports, coreml_quantization_exports,
              coreml_recurrent_exports, coreml_reduction_exports, coreml_sampling_exports,
              coreml_window_exports);

const Target *coreml_target(Context *context, const Options *options) {
    // The writer rearranges the constants of some layers, and so needs them as plain numbers.
    static const SubstituteRow substitutes[] = {{OP_CAST, substitute_folded},
                                                {OP_DEQUANTIZE, substitute_folded},
                                                {OP_CONV_TRANSPOSE, substitute_widened_weights},
                                                {OP_PRELU, substitute_widened_weights},
                                                {OP_LAYER_NORM, substitute_widened_weights},
                                                {OP_RNN, substitute_widened_weights},
                                                {OP_GRU, substitute_widened_weights},
                                                {OP_LSTM, substitute_widened_weights},
                                                {OP_TOP_K, substitute_top_k_by_sorting},
                                                {OP_DIVIDE, substitute_divide_by_floor},
                                                {0}};
    static const Target target = {.name = "Core ML",
                                  .substitutes = substitutes,
                                  .lets_inputs_through = true,
                                  .has_image_type = true,
                                  .keeps_state = coreml_keeps_state,
                                  .encode_state = coreml_encode_state,
                                  .lacks_64_bits = true,
                                  .widens_while_loading = true,
                                  .quantized_form = QUANTIZED_PAIRS,
                                  .integer_kernels = &fusing_integer_kernels};
    return export_target(context, &target,
                         &(Dialect){coreml_exports, coreml_write_plainly,
                                    .most_rank = COREML_MAX_RANK,
                                    .check_first = check_quantization});
}
