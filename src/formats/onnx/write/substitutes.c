// What stands in for the nodes that ONNX refuses, and the fusions that suit its runtimes.
#include "formats/onnx/write/writer.h"

#include "export/substitutes.h"
#include "ops/indices.h"
#include "ops/normalization.h"
#include "ops/window.h"

static Value *scale_apart_from_norm(Builder *builder, Node *node, const Verdict *verdict) {
    if (node_is_quantized(node) || norm_scales_own_axes(node))
        return NULL;
    Value *y = BUILD_WITH(builder, node->op, node->attributes, node_input(node, 0));
    return build_affine(builder, y, node_input(node, 1), node_input(node, 2));
}

// a <= b is "not greater, and neither is NaN", and likewise for the others.
Value *onnx_compare_by_order(Builder *builder, Node *node, const Verdict *verdict) {
    Value *a = node_input(node, 0), *b = node_input(node, 1), *fails = NULL;
    if (node->op != OP_LESS_EQUAL)
        fails = BUILD(builder, OP_LESS, a, b);
    if (node->op != OP_GREATER_EQUAL)
        fails = build_present(builder, OP_OR, fails, BUILD(builder, OP_GREATER, a, b));
    for (int i = 0; i < 2 && element_is_float(a->type.element); i++) {
        Value *x = node_input(node, i), *is_nan = BUILD(builder, OP_NOT_EQUAL, x, x);
        double truth = 0;
        if (!value_is_uniform(is_nan, &truth) || truth != 0)
            fails = BUILD(builder, OP_OR, fails, is_nan);
    }
    return node->op == OP_NOT_EQUAL ? fails : BUILD(builder, OP_NOT, fails);
}

// For integers, which have no NaN to pass on.
Value *onnx_extreme_by_select(Builder *builder, Node *node, const Verdict *verdict) {
    Value *a = node_input(node, 0), *b = node_input(node, 1);
    return BUILD(builder, OP_SELECT,
                 BUILD(builder, node->op == OP_MINIMUM ? OP_LESS : OP_GREATER, a, b), a, b);
}

// Up if the fraction is above a half, or is a half above an odd number. It decides by comparisons,
// and so keeps infinities.
Value *onnx_round_by_floor(Builder *builder, Node *node, const Verdict *verdict) {
    Value *x = node_input(node, 0), *whole = BUILD(builder, OP_FLOOR, x);
    Value *fraction = BUILD(builder, OP_SUBTRACT, x, whole);
    Value *half = build_with_scalar(builder, OP_MULTIPLY, whole, 0.5);
    Value *is_odd = BUILD(builder, OP_LESS, BUILD(builder, OP_FLOOR, half), half);
    Value *is_low = build_with_scalar(builder, OP_LESS, fraction, 0.5);
    Value *breaks_tie = BUILD(builder, OP_AND, is_odd, BUILD(builder, OP_NOT, is_low));
    Value *is_high = build_with_scalar(builder, OP_GREATER, fraction, 0.5);
    Value *rises = BUILD(builder, OP_OR, is_high, breaks_tie);
    return BUILD(builder, OP_ADD, whole, build_cast(builder, rises, x->type.element));
}

// A ScatterNd as a ScatterElements on the rows of a matrix, one for each place that it can address.
Value *onnx_scatter_by_rows(Builder *builder, Node *node, const Verdict *verdict) {
    Context *context = builder->context;
    Value *x = node_input(node, 0);
    Value *indices = build_plain_nd_indices(builder, node_input(node, 1), value_shape(x), 0,
                                            node->attributes->wraps);
    int last = value_rank(indices) - 1, depth = (int)value_size(indices, last);
    Dim strides[MAX_RANK] = {0};
    for (int axis = 0; axis < depth; axis++)
        strides[axis] = shape_product(context, value_shape(x), axis + 1, depth);
    indices = BUILD(builder, OP_MULTIPLY, build_flatten(builder, indices, last),
                    build_sizes(builder, indices->type.element, &SHAPE(dim_of(depth)), strides));
    Value *rows = build_reduce(builder, indices, REDUCTION_SUM, AXIS(1), true);
    Value *updates = build_flatten(builder, node_input(node, 2), last);
    Value *y = BUILD(builder, OP_SCATTER_ELEMENTS, build_flatten(builder, x, depth),
                     build_expand(builder, rows, *value_shape(updates)), updates);
    return build_reshape(builder, y, *value_shape(x));
}

// What a last window overhangs takes no part, just like padding that isn't counted.
Value *onnx_overhang_as_padding(Builder *builder, Node *node, const Verdict *verdict) {
    Window window = window_of(node);
    Attributes with = *node->attributes;
    for (int i = 0; i < window.rank; i++) {
        if (!dim_is_known(window.overhang[i]) ||
            (with.counts_padding && (with.pads_before[i] || with.pads_after[i])))
            return NULL;
        with.pads_after[i] += (int)dim_value(window.overhang[i]);
    }
    with.ceil_mode = with.counts_padding = false;
    return build_like(builder, node, &with, node_input(node, 0));
}

const SubstituteRow onnx_substitutes[] = {
    {OP_SCATTER, substitute_scatter_by_elements},
    {OP_CLIP, substitute_clip_by_range},
    {OP_LESS_EQUAL, onnx_compare_by_order, GAP_OPERATOR},
    {OP_GREATER_EQUAL, onnx_compare_by_order, GAP_OPERATOR},
    {OP_TOP_K, substitute_top_k_by_sorting, GAP_FREE_SIZE},
    {OP_RNN, substitute_time_first},
    {OP_GRU, substitute_time_first},
    {OP_LSTM, substitute_time_first},
    {OP_GROUP_NORM, substitute_groups_as_instances},
    {OP_LAYER_NORM, scale_apart_from_norm},
    {OP_RMS_NORM, scale_apart_from_norm},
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
