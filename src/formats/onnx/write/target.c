// What ONNX can express at an opset, and ONNX Runtime can run.
#include "export/integer_kernels.h"
#include "export/substitutes.h"
#include "formats/onnx/write/file.h"
#include "formats/onnx/write/writer.h"

// The default is the first opset with every kind of quantization.
enum { OLDEST_WRITTEN_OPSET = 9, OPSET_OF_CHANNEL_SCALES = 13, DEFAULT_OPSET = 21 };

const Setting onnx_write_settings[] = {
    {"opset", "N", "the version of ONNX's operator set, from 9 to 29 (default 21)"},
    {"external-data", NULL, "put the weights in OUT.data, as is done anyway past 2 GB"},
    {0},
};

EXPORT_TABLES(onnx_exports, onnx_attention_exports, onnx_control_exports, onnx_detection_exports,
              onnx_elementwise_exports, onnx_indexing_exports, onnx_matrix_exports,
              onnx_movement_exports, onnx_normalization_exports, onnx_quantization_exports,
              onnx_recurrent_exports, onnx_reduction_exports, onnx_sampling_exports,
              onnx_signal_exports, onnx_window_exports);

// No operator takes bfloat16 before opset 13.
// Even a Reshape computes on floats, between DequantizeLinear and QuantizeLinear. Runtimes find
// their integer kernels only in unbroken runs of such pairs.
static Verdict check_elements(const Target *target, const Node *node) {
    if (onnx_opset(target) < 13 && !operator_has(node->op, OPAQUE))
        FOR_EACH_VALUE (value, node)
            if (value->type.element == ELEMENT_BFLOAT16)
                return REFUSED(GAP_OTHER, .substitute = substitute_folded);
    bool sees_storage = node->op == OP_QUANTIZE || node->op == OP_DEQUANTIZE ||
                        node->op == OP_REINTERPRET || operator_has(node->op, OPAQUE);
    return supported_if(sees_storage || !node_is_quantized(node), GAP_QUANTIZATION);
}

// A target's `settings`: the targets of all opsets, which go by the rows alone.
typedef struct {
    Context *context;
    const Target *targets[ONNX_NEWEST_OPSET + 1];
    const char *reasons[ONNX_NEWEST_OPSET + 1];
} Opsets;

Context *onnx_context(const Target *target) {
    return ((const Opsets *)target->settings)->context;
}

// Whether a later opset takes the node, or refuses it only for something new that has a remedy.
static bool is_progress(Verdict now, Verdict later) {
    return later.gap == GAP_NONE || (later.substitute && later.substitute != now.substitute) ||
           (later.gap != now.gap && later.gap >= GAP_QUANTIZATION &&
            later.gap <= GAP_NEGATIVE_INDEX);
}

// A refusal that a later opset would lift names the first such opset, so no row has to.
static Verdict supports(const Target *target, const Node *node) {
    const Opsets *opsets = target->settings;
    const Target *const *targets = opsets->targets;
    int opset = onnx_opset(target);
    Verdict verdict = targets[opset]->supports(targets[opset], node);
    while (verdict.gap != GAP_NONE && !verdict.reason && ++opset <= ONNX_NEWEST_OPSET)
        if (is_progress(verdict, targets[opset]->supports(targets[opset], node)))
            verdict.reason = opsets->reasons[opset];
    return verdict;
}

static void require_quantization(Context *context, const char *mode, int opset) {
    bool is_recent = string_equal(mode, "int4-weights") || string_equal(mode, "int16");
    int needed = is_recent ? DEFAULT_OPSET : OPSET_OF_CHANNEL_SCALES;
    if (mode && !string_equal(mode, "fp16") && opset < needed)
        fail_usage(context, "ONNX has no %s%s before --opset %d", mode,
                   is_recent ? "" : " with a scale for each channel", needed);
}

const Target *onnx_target(Context *context, const Options *options) {
    int chosen = (int)option_integer(context, options, "opset", DEFAULT_OPSET, OLDEST_WRITTEN_OPSET,
                                     ONNX_NEWEST_OPSET);
    require_quantization(context, option_text(options, "quantize"), chosen);
    Opsets *opsets = NEW(context->arena, Opsets);
    opsets->context = context;
    const Target description = {.name = "ONNX",
                                .lets_inputs_through = true,
                                .computes_float64 = true,
                                .substitutes = onnx_substitutes,
                                .fusions = {onnx_fusions},
                                .quantized_form = QUANTIZED_PAIRS,
                                .integer_kernels = &fusing_integer_kernels,
                                .largest_weight = ONNX_LARGEST_SIGNED_WEIGHT,
                                .settings = opsets};
    for (int opset = chosen; opset <= ONNX_NEWEST_OPSET; opset++) {
        Dialect dialect = {onnx_exports, onnx_emit_plainly, opset, .check_first = check_elements};
        opsets->targets[opset] = export_target(context, &description, &dialect);
        opsets->reasons[opset] =
            string_format(context->arena, "it needs --opset %d or higher", opset);
    }
    Target *target = COPY_ARRAY(context->arena, Target, opsets->targets[chosen], 1);
    target->supports = supports;
    return target;
}
