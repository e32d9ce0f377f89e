// What stands in for the nodes that ONNX refuses, and the fusions that suit its runtimes.
#include "formats/onnx/write/writer.h"

#include "export/substitutes.h"
#include "ops/normalization.h"

static Value *scale_apart_from_norm(Builder *builder, Node *node, const Verdict *verdict) {
    if (node_is_quantized(node) || norm_scales_own_axes(node))
        return NULL;
    Value *y = BUILD_WITH(builder, node->op, node->attributes, node_input(node, 0));
    return build_affine(builder, y, node_input(node, 1), node_input(node, 2));
}

const SubstituteRow onnx_substitutes[] = {
    {OP_SCATTER, substitute_scatter_by_elements},
    {OP_CLIP, substitute_clip_by_range},
    {OP_RNN, substitute_time_first},
    {OP_GRU, substitute_time_first},
    {OP_LSTM, substitute_time_first},
    {OP_GROUP_NORM, substitute_groups_as_instances},
    {OP_LAYER_NORM, scale_apart_from_norm},
    {OP_RMS_NORM, scale_apart_from_norm},
    {OP_FLOOR_MODULO, substitute_modulo_by_remainder},
    {OP_DEQUANTIZE, substitute_folded},
    {0},
};

// Whether both round to the same real numbers, as int8 and its uint8 twin do.
static bool round_alike(const Quantization *a, const Quantization *b) {
    RealRange first = quantization_range(a), second = quantization_range(b);
    return quantization_equal(a, b) ||
           (a->count == 1 && b->count == 1 && a->scales[0] == b->scales[0] &&
            first.low == second.low && first.high == second.high);
}

// quantize(clip(dequantize(quantize(x)))) = quantize(clip(x)), which runtimes fuse into a layer.
static Value *clip_before_rounding(Builder *builder, Node *node) {
    const Node *clip = match_private(node_input(node, 0), OP_CLIP);
    const Node *dequantize = clip ? match_private(node_input(clip, 0), OP_DEQUANTIZE) : NULL;
    const Node *first = dequantize ? match_private(node_input(dequantize, 0), OP_QUANTIZE) : NULL;
    if (!first || node_input(first, 0)->type.quantization ||
        !round_alike(node_output(first)->type.quantization, node_output(node)->type.quantization))
        return NULL;
    return build_like(builder, node, NULL, build_like(builder, clip, NULL, node_input(first, 0)));
}

const RewriteRule onnx_fusions[] = {
    {OP_QUANTIZE, clip_before_rounding},
    {OP_DEQUANTIZE, onnx_store_unsigned},
    {OP_ATTENTION, onnx_lift_lowest_mask},
    {0},
};
