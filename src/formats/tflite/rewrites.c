// Spellings that suit TFLite better than an operator's own decomposition, or that stand in for one.
#include "formats/tflite/writer.h"
#include "ops/rule.h"

#include <math.h>

static bool is_plain_float(const Node *node) {
    return node_output(node)->type.element == ELEMENT_FLOAT32 && !node_is_quantized(node);
}

// atan(x) = atan2(x, 1)
static Value *rewrite_atan(Builder *builder, Node *node) {
    return node_is_quantized(node) ? NULL
                                   : build_with_scalar(builder, OP_ATAN2, node_input(node, 0), 1);
}

// clip(a x + b, 0, 1) = relu6(6 a x + 6 b) / 6, in which ADD fuses the RELU6 and 6 a is usually 1.
static Value *rewrite_hard_sigmoid(Builder *builder, Node *node) {
    if (!is_plain_float(node))
        return NULL;
    Value *x = node_input(node, 0);
    double slope = 6 * node->attributes->alpha;
    if (fabs(slope - 1) > 1e-6)
        x = build_with_scalar(builder, OP_MULTIPLY, x, slope);
    x = build_clip(builder, build_with_scalar(builder, OP_ADD, x, 6 * node->attributes->beta), 0,
                   6);
    return build_with_scalar(builder, OP_MULTIPLY, x, 1.0 / 6);
}

static Value *rewrite_range(Builder *builder, Node *node) {
    Value *start = node_input(node, 0), *step = node_input(node, 1);
    double first = 0, distance = 0;
    bool starts_at_zero = value_is_uniform(start, &first) && first == 0;
    bool steps_by_one = value_is_uniform(step, &distance) && distance == 1;
    if (starts_at_zero && steps_by_one)
        return NULL;
    Value *counted = build_iota(builder, start->type.element, node->attributes->count);
    return build_affine(builder, counted, steps_by_one ? NULL : step,
                        starts_at_zero ? NULL : start);
}

static Value *build_scattered(Builder *builder, const Node *node, Value *updates) {
    Value *zeroes = build_filled(builder, updates->type.element, value_shape(node_output(node)), 0);
    Attributes sum = {.reduction = REDUCTION_SUM, .wraps = node->attributes->wraps};
    return BUILD_WITH(builder, OP_SCATTER_ND, &sum, zeroes, node_input(node, 1), updates);
}

// SCATTER_ND adds to zeroes, so what it gives is added to the data or selected over it. Constant
// indices may cover a box, for which the decomposition is cheaper.
static Value *rewrite_scatter(Builder *builder, Node *node) {
    Value *x = node_input(node, 0), *updates = node_input(node, 2);
    Reduction reduction = node->attributes->reduction;
    double real = 0;
    bool is_onto_zeroes = value_is_uniform(x, &real) && real == 0;
    if (node_is_quantized(node) ||
        (reduction == REDUCTION_SUM ? is_onto_zeroes : reduction != REDUCTION_NONE))
        return NULL;
    Value *patched = operator_rule(node->op)->decompose(builder, node);
    if (patched)
        return patched;
    if (reduction == REDUCTION_SUM)
        return BUILD(builder, OP_ADD, x, build_scattered(builder, node, updates));
    Element element = x->type.element;
    Value *sums = build_scattered(
        builder, node,
        element == ELEMENT_BOOL ? build_cast(builder, updates, ELEMENT_INT32) : updates);
    Value *counts = build_scattered(
        builder, node, build_filled(builder, sums->type.element, value_shape(updates), 1));
    // A place that is named twice with the same update must get it once.
    Value *means =
        BUILD(builder, OP_DIVIDE, sums, build_with_scalar(builder, OP_MAXIMUM, counts, 1));
    return BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_GREATER, counts, 0),
                 build_cast(builder, means, element), x);
}

// One convolution for each of many groups is slower than one grouped convolution over zeroes.
static Value *rewrite_conv_transpose(Builder *builder, Node *node) {
    enum { MOST_SEPARATE_GROUPS = 4 };
    if (!is_plain_float(node) || node->attributes->groups <= MOST_SEPARATE_GROUPS)
        return NULL;
    return operator_rule(node->op)->decompose(builder, node);
}

const RewriteRule tflite_rewrites[] = {
    {OP_ATAN, rewrite_atan},
    {OP_HARD_SIGMOID, rewrite_hard_sigmoid},
    {OP_RANGE, rewrite_range},
    {OP_SCATTER_ND, rewrite_scatter},
    {OP_CONV_TRANSPOSE, rewrite_conv_transpose},
    {OP_CONV, tflite_requantize_bias},
    {OP_CONV_TRANSPOSE, tflite_requantize_bias},
    {OP_DENSE, tflite_requantize_bias},
    {OP_COUNT, tflite_requantize},
    {0},
};

static bool is_never_negative(const Value *value) {
    const Quantization *quantization = value->type.quantization;
    if (quantization && quantization->count == 1 &&
        quantization->zero_points[0] == element_lowest(quantization->storage))
        return true;
    const Node *clip = value_made_by(value, OP_CLIP);
    return clip && clip->attributes->low >= 0 && clip->attributes->high >= 0;
}

// XNNPACK has PAD but no PADV2. Zero loses to every number that follows a ReLU as well as the
// lowest one does, provided that no window holds only padding.
static Value *pad_with_zeroes(Builder *builder, Node *node) {
    const Node *pool = value_only_user(node_output(node));
    const Value *fill = node_input(node, 1);
    double real = 0;
    if (!fill || !value_is_uniform(fill, &real) || real >= 0 ||
        !is_never_negative(node_input(node, 0)) || !pool || pool->op != OP_POOL ||
        pool->attributes->reduction != REDUCTION_MAXIMUM)
        return NULL;
    for (int axis = 0; axis < value_rank(node_output(node)); axis++) {
        Dim most = dim_of(axis == 1 || axis == 2 ? pool->attributes->kernel[axis - 1] - 1 : 0);
        if (!dim_at_most(builder->context, node->attributes->before.dims[axis], most) ||
            !dim_at_most(builder->context, node->attributes->after.dims[axis], most))
            return NULL;
    }
    return BUILD_WITH(builder, OP_PAD, node->attributes, node_input(node, 0));
}

const RewriteRule tflite_fusions[] = {{OP_PAD, pad_with_zeroes}, {0}};
