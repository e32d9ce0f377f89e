// What ONNX can express at an opset, and ONNX Runtime can run.
#include "export/integer_kernels.h"
#include "formats/onnx/write/file.h"
#include "formats/onnx/write/writer.h"

// The default is the first opset with every kind of quantization.
enum { OLDEST_WRITTEN_OPSET = 13, DEFAULT_OPSET = 21 };

const Setting onnx_write_settings[] = {
    {"opset", "N", "the version of ONNX's operator set, from 13 to 29 (default 21)"},
    {"external-data", NULL, "put the weights in OUT.data, as is done anyway past 2 GB"},
    {0},
};

EXPORT_TABLES(onnx_exports, onnx_attention_exports, onnx_control_exports, onnx_detection_exports,
              onnx_elementwise_exports, onnx_indexing_exports, onnx_matrix_exports,
              onnx_movement_exports, onnx_normalization_exports, onnx_quantization_exports,
              onnx_recurrent_exports, onnx_reduction_exports, onnx_sampling_exports,
              onnx_signal_exports, onnx_window_exports);

// Even a Reshape computes on floats, between DequantizeLinear and QuantizeLinear. Runtimes find
// their integer kernels only in unbroken runs of such pairs.
static Verdict check_quantization(const Target *target, const Node *node) {
    bool sees_storage = node->op == OP_QUANTIZE || node->op == OP_DEQUANTIZE ||
                        node->op == OP_REINTERPRET || operator_has(node->op, OPAQUE);
    return supported_if(sees_storage || !node_is_quantized(node), GAP_QUANTIZATION);
}

const Target *onnx_target(Context *context, const Options *options) {
    int opset = (int)option_integer(context, options, "opset", DEFAULT_OPSET, OLDEST_WRITTEN_OPSET,
                                    ONNX_NEWEST_OPSET);
    const char *mode = option_text(options, "quantize");
    if (opset < DEFAULT_OPSET &&
        (string_equal(mode, "int4-weights") || string_equal(mode, "int16")))
        fail_usage(context, "ONNX has no %s before --opset %d", mode, DEFAULT_OPSET);
    static const Target target = {.name = "ONNX",
                                  .lets_inputs_through = true,
                                  .computes_float64 = true,
                                  .substitutes = onnx_substitutes,
                                  .fusions = {onnx_fusions},
                                  .quantized_form = QUANTIZED_PAIRS,
                                  .integer_kernels = &fusing_integer_kernels,
                                  .largest_weight = ONNX_LARGEST_SIGNED_WEIGHT};
    return export_target(context, &target,
                         &(Dialect){onnx_exports, onnx_emit_plainly, opset,
                                    "it needs a higher --opset",
                                    .check_first = check_quantization});
}
