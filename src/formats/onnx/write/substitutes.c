// Rewrites that are peculiar to ONNX.
#include "formats/onnx/write/writer.h"

#include "passes/legalize/quantized.h"

// An activation that TFLite fuses is often implied by the quantized range.
static Value *drop_implied_clip(Builder *builder, Node *node) {
    Value *x = node_input(node, 0);
    const Quantization *quantization = node_output(node)->type.quantization;
    if (!quantization || !quantization_implies_clip(quantization, node))
        return NULL;
    return build_quantize(builder, x, quantization);
}

static Value *put_time_first(Builder *builder, Node *node) {
    if (!node->attributes->batch_first || node_is_quantized(node))
        return NULL;
    Attributes attributes = *node->attributes;
    attributes.batch_first = false;
    Value *x = build_move_axis(builder, node_input(node, 0), 0, 1);
    Value *results = build_like(builder, node, &attributes, x);
    Value *items[3] = {build_move_axis(builder, value_item(results, 0), 0, 1),
                       value_item(results, 1), value_item(results, 2)};
    return value_bundle(builder->context, items, node->output_count);
}

// A group norm is an instance norm of [batch, groups, rest].
static Value *normalize_groups_as_instances(Builder *builder, Node *node) {
    Context *context = builder->context;
    Value *x = node_input(node, 0);
    int rank = value_rank(x);
    Dim groups = dim_of(node->attributes->groups);
    if (node->attributes->channels_last || node_is_quantized(node) ||
        dim_equal(value_dim(x, 1), groups))
        return NULL;
    Dim rest = dim_floor_divide(context, shape_product(context, value_shape(x), 1, rank), groups);
    Value *y = BUILD_WITH(builder, OP_GROUP_NORM, node->attributes,
                          build_reshape(builder, x, SHAPE(value_dim(x, 0), groups, rest)));
    return build_affine(builder, build_reshape(builder, y, *value_shape(x)),
                        build_along_axis(builder, node_input(node, 1), 1, rank),
                        build_along_axis(builder, node_input(node, 2), 1, rank));
}

static Value *scale_apart_from_norm(Builder *builder, Node *node) {
    if (node_is_quantized(node) || onnx_affine_fits_norm(node))
        return NULL;
    Value *y = BUILD_WITH(builder, node->op, node->attributes, node_input(node, 0));
    return build_affine(builder, y, node_input(node, 1), node_input(node, 2));
}

// For floats, Mod has only the remainder with the dividend's sign, which is exact.
static Value *modulo_from_remainder(Builder *builder, Node *node) {
    Value *b = node_input(node, 1);
    if (!element_is_float(b->type.element))
        return NULL;
    Value *rest = BUILD(builder, OP_REMAINDER, node_input(node, 0), b);
    Value *signs =
        BUILD(builder, OP_MULTIPLY, BUILD(builder, OP_SIGN, rest), BUILD(builder, OP_SIGN, b));
    return BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_LESS, signs, 0),
                 BUILD(builder, OP_ADD, rest, b), rest);
}

// For weights whose quantization the opset lacks.
static Value *store_as_floats(Builder *builder, Node *node) {
    const Value *stored = node_input(node, 0);
    if (!stored->constant)
        return NULL;
    if (value_rank(stored) > 1)
        notice(builder->context, "weights whose quantization this opset lacks became float32");
    return build_folded(builder, node_output(node));
}

const RewriteRule onnx_rewrites[] = {
    {OP_CLIP, drop_implied_clip},
    {OP_RNN, put_time_first},
    {OP_GRU, put_time_first},
    {OP_LSTM, put_time_first},
    {OP_GROUP_NORM, normalize_groups_as_instances},
    {OP_LAYER_NORM, scale_apart_from_norm},
    {OP_RMS_NORM, scale_apart_from_norm},
    {OP_FLOOR_MODULO, modulo_from_remainder},
    {OP_DEQUANTIZE, store_as_floats},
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
