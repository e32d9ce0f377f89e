// What ONNX can express at an opset, and ONNX Runtime can run.
#include "formats/onnx/write/writer.h"

// The default is the first opset with every kind of quantization.
enum { OLDEST_WRITTEN_OPSET = 13, DEFAULT_OPSET = 21 };

const Setting onnx_write_settings[] = {
    {"opset", "N", "the version of ONNX's operator set, from 13 to 29 (default 21)"},
    {"external-data", NULL, "put the weights in OUT.data, as is done anyway past 2 GB"},
    {0},
};

static const WriterRow *const families[] = {
    onnx_attention_exports,   onnx_control_exports,       onnx_detection_exports,
    onnx_elementwise_exports, onnx_indexing_exports,      onnx_matrix_exports,
    onnx_movement_exports,    onnx_normalization_exports, onnx_quantization_exports,
    onnx_recurrent_exports,   onnx_reduction_exports,     onnx_sampling_exports,
    onnx_signal_exports,      onnx_window_exports};

static Verdict supports(const Target *target, const Node *node) {
    const OnnxSettings *settings = target->settings;
    const WriterRow *row = settings->rows[node->op];
    bool sees_storage = node->op == OP_QUANTIZE || node->op == OP_DEQUANTIZE ||
                        node->op == OP_REINTERPRET || operator_has(node->op, OPAQUE);
    // Even a Reshape: runtimes find their integer kernels only in unbroken runs of such pairs.
    if (!sees_storage && node_is_quantized(node))
        return (Verdict){GAP_QUANTIZATION};
    if (!row)
        return (Verdict){GAP_OPERATOR};
    if (settings->opset < row->since)
        return (Verdict){GAP_OPERATOR, "it needs a higher --opset"};
    Verdict verdict = verdict_on_element(row->elements ? node_input(node, 0) : NULL, row->elements);
    return verdict.gap == GAP_NONE && row->check ? row->check(node, settings->opset) : verdict;
}

static bool has_operator(const Target *target, Operator op) {
    const OnnxSettings *settings = target->settings;
    return settings->rows[op] && settings->rows[op]->since <= settings->opset;
}

const Target *onnx_target(Context *context, const Options *options) {
    OnnxSettings *settings = NEW(context->arena, OnnxSettings);
    settings->opset = (int)option_integer(context, options, "opset", DEFAULT_OPSET,
                                          (Interval){OLDEST_WRITTEN_OPSET, ONNX_NEWEST_OPSET});
    const char *mode = option_text(options, "quantize");
    if (settings->opset < DEFAULT_OPSET &&
        (string_equal(mode, "int4-weights") || string_equal(mode, "int16")))
        fail_usage(context, "ONNX has no %s before --opset %d", mode, DEFAULT_OPSET);
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const WriterRow *row = families[i]; row->name || row->write; row++)
            settings->rows[row->op] = row;
    Target *target = NEW(context->arena, Target);
    *target = (Target){.name = "ONNX",
                       .supports = supports,
                       .lets_inputs_through = true,
                       .computes_float64 = true,
                       .rewrites = onnx_rewrites,
                       .fusions = onnx_fusions,
                       .quantized_form = QUANTIZED_PAIRS,
                       .largest_weight = ONNX_LARGEST_SIGNED_WEIGHT,
                       .has_operator = has_operator,
                       .settings = settings};
    return target;
}
