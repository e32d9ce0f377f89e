// Writes convolutions, products, pools, norms and resizing.
#include "formats/coreml/write/writer.h"

#define SMALLEST_HALF 0x1p-24

static bool is_constant_or_absent(const Node *node, int index) {
    return !node_input(node, index) || node_input(node, index)->constant;
}

static bool has_stored_bias(const Node *node) {
    return !node_input(node, 2) || coreml_is_weight(node_input(node, 2));
}

static int spatial_rank(const Node *node) {
    return value_rank(node_input(node, 0)) - 2;
}

static Operand *window_pads(CoremlWriter *writer, const Node *node) {
    int pads[2 * MAX_SPATIAL_RANK], count = 0;
    for (int axis = 0; axis < spatial_rank(node); axis++) {
        pads[count++] = node->attributes->pads_before[axis];
        pads[count++] = node->attributes->pads_after[axis];
    }
    return coreml_integers(writer, pads, count);
}

static Operand *pad_type(CoremlWriter *writer, const Node *node) {
    return coreml_string(writer, node->attributes->padding == PADDING_EXPLICIT ? "custom" : "same");
}

static Verdict check_conv(const Node *node) {
    const Attributes *attributes = node->attributes;
    bool is_transposed = node->op == OP_CONV_TRANSPOSE, is_dilated = false;
    if (attributes->padding == PADDING_SAME_LOWER ||
        (is_transposed && attributes->padding != PADDING_EXPLICIT))
        return (Verdict){GAP_PADDING};
    for (int axis = 0; axis < spatial_rank(node); axis++) {
        if (attributes->pads_before[axis] < 0 || attributes->pads_after[axis] < 0)
            return (Verdict){GAP_PADDING};
        is_dilated |= attributes->dilations[axis] > 1;
    }
    const Value *weights = node_input(node, 1);
    if (is_transposed ? !weights->constant
                      : !coreml_is_weight(weights) && (is_dilated || spatial_rank(node) == 3))
        return (Verdict){GAP_OPERATOR, "not with computed weights"};
    return supported_if(has_stored_bias(node), GAP_BIAS);
}

// From [outputs, inputs / groups, kernel...] to [inputs, outputs / groups, kernel...].
static Operand *transposed_weights(CoremlWriter *writer, const Tensor *weights, int groups) {
    int64_t outputs = weights->sizes[0] / groups, inputs = weights->sizes[1], taps = 1;
    Tensor shape = *weights;
    for (int axis = 2; axis < weights->rank; axis++)
        taps *= weights->sizes[axis];
    shape.sizes[0] = inputs * groups;
    shape.sizes[1] = outputs;
    Tensor view =
        tensor_reshaped(writer->context, weights, 4, (int64_t[]){groups, outputs, inputs, taps});
    view = tensor_transposed(&view, PERMUTATION(0, 2, 1, 3));
    view = tensor_reshaped(writer->context, &view, shape.rank, shape.sizes);
    return coreml_tensor(writer, &view);
}

static Operand *write_conv(CoremlWriter *writer, const Node *node, const char *name) {
    const Attributes *attributes = node->attributes;
    int rank = spatial_rank(node);
    Operand *weights =
        node->op == OP_CONV
            ? coreml_input(writer, node, 1)
            : transposed_weights(writer, node_input(node, 1)->constant, attributes->groups);
    return EMIT_FOR(writer, name, node, {"weight", weights},
                    {"bias", coreml_input(writer, node, 2)},
                    {"strides", coreml_integers(writer, attributes->strides, rank)},
                    {"dilations", coreml_integers(writer, attributes->dilations, rank)},
                    {"groups", coreml_integer(writer, attributes->groups)},
                    {"pad_type", pad_type(writer, node)}, {"pad", window_pads(writer, node)});
}

static Verdict check_dense(const Node *node) {
    if (!coreml_is_weight(node_input(node, 1)) ||
        !element_is_float(node_input(node, 0)->type.element))
        return (Verdict){GAP_OPERATOR};
    if (value_rank(node_input(node, 0)) > 3)
        return (Verdict){GAP_RANK, .rank = 3};
    return supported_if(has_stored_bias(node), GAP_BIAS);
}

static Operand *write_dense(CoremlWriter *writer, const Node *node, const char *name) {
    static const float zero;
    Tensor no_bias = {writer->real, 1, {value_size(node_input(node, 1), 0)}, {0}, &zero};
    Operand *bias = coreml_input(writer, node, 2);
    return EMIT_FOR(writer, name, node, {"weight", coreml_input(writer, node, 1)},
                    {"bias", bias ? bias : coreml_tensor(writer, &no_bias)});
}

static Operand *write_matmul(CoremlWriter *writer, const Node *node, const char *name) {
    return EMIT_FOR(writer, name, node, {"y", coreml_input(writer, node, 1)},
                    {"transpose_x", coreml_flag(writer, node->attributes->transpose_a)},
                    {"transpose_y", coreml_flag(writer, node->attributes->transpose_b)});
}

static Verdict check_pool(const Node *node) {
    const Attributes *pool = node->attributes;
    bool fits = pool->padding != PADDING_SAME_LOWER;
    for (int axis = 0; axis < spatial_rank(node); axis++) {
        if (pool->dilations[axis] > 1)
            return (Verdict){GAP_OPERATOR};
        fits &= MAXIMUM(pool->pads_before[axis], pool->pads_after[axis]) < pool->kernel[axis];
        // Core ML rounds up only with even padding, and not in three dimensions.
        fits &= !pool->ceil_mode ||
                (pool->pads_before[axis] == pool->pads_after[axis] && spatial_rank(node) < 3 &&
                 pool->padding == PADDING_EXPLICIT && pool->reduction == REDUCTION_MAXIMUM &&
                 pool->strides[axis] <= pool->kernel[axis]);
    }
    return supported_if(fits, GAP_PADDING);
}

static Operand *write_pool(CoremlWriter *writer, const Node *node, const char *name) {
    const Attributes *pool = node->attributes;
    bool is_mean = pool->reduction == REDUCTION_MEAN;
    int rank = spatial_rank(node);
    return EMIT_FOR(writer, is_mean ? "avg_pool" : name, node,
                    {"kernel_sizes", coreml_integers(writer, pool->kernel, rank)},
                    {"strides", coreml_integers(writer, pool->strides, rank)},
                    {"pad_type", pad_type(writer, node)}, {"pad", window_pads(writer, node)},
                    {"ceil_mode", coreml_flag(writer, pool->ceil_mode)},
                    {"exclude_padding_from_average",
                     is_mean ? coreml_flag(writer, !pool->counts_padding) : NULL});
}

static Verdict check_softmax(const Node *node) {
    return supported_if(axes_count(node->attributes->axes) == 1, GAP_LAYOUT);
}

static Operand *write_softmax(CoremlWriter *writer, const Node *node, const char *name) {
    return EMIT_FOR(writer, name, node,
                    {"axis", coreml_integer(writer, axes_first(node->attributes->axes))});
}

// The scale and the bias are constants that span just the normalised axes.
static Verdict check_layer_norm(const Node *node) {
    const Shape *x = value_shape(node_input(node, 0));
    for (int i = 1; i < node->input_count; i++) {
        const Value *factor = node_input(node, i);
        Shape shape = factor ? shape_padded(value_shape(factor), x->rank) : *x;
        for (int axis = 0; factor && axis < x->rank; axis++) {
            Dim wanted = axes_have(node->attributes->axes, axis) ? x->dims[axis] : dim_of(1);
            if (!factor->constant || !dim_equal(shape.dims[axis], wanted))
                return (Verdict){GAP_OPERATOR};
        }
    }
    return SUPPORTED;
}

// A norm's constant in the shape of the `axes` of x, or NULL if it is absent.
static Operand *norm_factor(CoremlWriter *writer, const Node *node, int index, Axes axes) {
    const Value *factor = node_input(node, index);
    if (!factor)
        return NULL;
    const Shape *x = value_shape(node_input(node, 0));
    Shape shape = shape_without(x, axes_range(0, x->rank) & ~axes);
    int64_t sizes[MAX_RANK];
    shape_required(writer->context, &shape, sizes, "a normalised size");
    Tensor tensor = tensor_reshaped(writer->context, factor->constant, shape.rank, sizes);
    return coreml_tensor(writer, &tensor);
}

static Operand *write_norm(CoremlWriter *writer, const Node *node, const char *name) {
    bool is_layer_norm = node->op == OP_LAYER_NORM;
    // One that vanished would turn a constant input into NaN.
    double epsilon = node->attributes->epsilon;
    if (writer->real == ELEMENT_FLOAT16 && epsilon > 0)
        epsilon = MAXIMUM(epsilon, SMALLEST_HALF);
    Axes axes = is_layer_norm ? node->attributes->axes : AXIS(1);
    return EMIT_FOR(writer, name, node, {"axes", is_layer_norm ? coreml_axes(writer, axes) : NULL},
                    {"gamma", norm_factor(writer, node, 1, axes)},
                    {"beta", norm_factor(writer, node, 2, axes)},
                    {"epsilon", coreml_real(writer, epsilon)});
}

static Verdict check_instance_norm(const Node *node) {
    return supported_if((spatial_rank(node) == 1 || spatial_rank(node) == 2) &&
                            dim_is(value_dim(node_input(node, 0), 1), node->attributes->groups) &&
                            is_constant_or_absent(node, 1) && is_constant_or_absent(node, 2),
                        GAP_OPERATOR);
}

static Verdict check_response_norm(const Node *node) {
    return supported_if(node->attributes->size % 2 && spatial_rank(node) <= 2, GAP_OPERATOR);
}

static Operand *write_response_norm(CoremlWriter *writer, const Node *node, const char *name) {
    const Attributes *norm = node->attributes;
    return EMIT_FOR(writer, name, node, {"size", coreml_integer(writer, norm->size)},
                    {"alpha", coreml_real(writer, norm->alpha)},
                    {"beta", coreml_real(writer, norm->beta)},
                    {"k", coreml_real(writer, norm->epsilon)});
}

// The whole number by which a Resize enlarges an axis, or 0.
static int whole_factor(const Node *node, int axis) {
    Context *context = node_input(node, 0)->graph->context;
    Dim from = value_dim(node_input(node, 0), axis), to = node->attributes->shape.dims[axis];
    Dim factor = dim_is(from, 0) ? from : dim_floor_divide(context, to, from);
    float scale = node->attributes->scales[axis];
    if (!dim_is_known(factor) || !dim_equal(dim_multiply(context, from, factor), to) ||
        (scale != 0 && scale != (float)dim_value(factor)))
        return 0;
    return checked_int(context, dim_value(factor));
}

static bool upsamples(const Node *node) {
    const Attributes *resize = node->attributes;
    if (!whole_factor(node, resize->shape.rank - 2) || !whole_factor(node, resize->shape.rank - 1))
        return false;
    bool is_centred = resize->coordinates == COORDINATES_HALF_PIXEL ||
                      resize->coordinates == COORDINATES_PYTORCH_HALF_PIXEL;
    bool repeats = is_centred ? resize->rounding >= ROUNDING_HALF_DOWN
                              : resize->rounding == ROUNDING_FLOOR &&
                                    (resize->coordinates == COORDINATES_ASYMMETRIC ||
                                     resize->coordinates == COORDINATES_PIXEL_CENTRE);
    return resize->interpolation == INTERPOLATION_NEAREST
               ? repeats
               : resize->interpolation == INTERPOLATION_LINEAR &&
                     (is_centred || resize->coordinates == COORDINATES_ALIGN_CORNERS);
}

// How `resize_bilinear`, which takes any fixed size, names the node's coordinates; or NULL.
static const char *sampling_mode(const Node *node) {
    static const char *const modes[COORDINATES_PIXEL_CENTRE + 1] = {
        [COORDINATES_ASYMMETRIC] = "DEFAULT",
        [COORDINATES_ALIGN_CORNERS] = "STRICT_ALIGN_CORNERS",
        [COORDINATES_HALF_PIXEL] = "UNALIGN_CORNERS",
        [COORDINATES_PYTORCH_HALF_PIXEL] = "UNALIGN_CORNERS"};
    const Attributes *resize = node->attributes;
    bool fits = resize->interpolation == INTERPOLATION_LINEAR && !resize->antialias;
    for (int axis = resize->shape.rank - 2; axis < resize->shape.rank; axis++) {
        Dim from = value_dim(node_input(node, 0), axis), to = resize->shape.dims[axis];
        double scale = resize->scales[axis];
        fits &= dim_is_known(to) && dim_value(to) > 1 &&
                (scale == 0 ||
                 (dim_is_known(from) && scale * (double)dim_value(from) == (double)dim_value(to)));
    }
    return fits ? modes[resize->coordinates] : NULL;
}

static Verdict check_resize(const Node *node) {
    int rank = node->attributes->shape.rank;
    bool fits = rank >= 3 && !(node->attributes->axes & axes_range(0, rank - 2)) &&
                (upsamples(node) || sampling_mode(node));
    return fits ? coreml_check_real(node) : (Verdict){GAP_OPERATOR};
}

static Operand *write_resize(CoremlWriter *writer, const Node *node, const char *name) {
    const Attributes *resize = node->attributes;
    bool is_linear = resize->interpolation == INTERPOLATION_LINEAR;
    bool aligns = resize->coordinates == COORDINATES_ALIGN_CORNERS;
    int rank = resize->shape.rank;
    const Dim *sizes = resize->shape.dims + rank - 2;
    if (!upsamples(node))
        return EMIT_FOR(writer, "resize_bilinear", node,
                        {"target_size_height",
                         coreml_integer(writer, checked_int(writer->context, dim_value(sizes[0])))},
                        {"target_size_width",
                         coreml_integer(writer, checked_int(writer->context, dim_value(sizes[1])))},
                        {"sampling_mode", coreml_string(writer, sampling_mode(node))});
    return EMIT_FOR(writer, is_linear ? name : "upsample_nearest_neighbor", node,
                    {"scale_factor_height", coreml_integer(writer, whole_factor(node, rank - 2))},
                    {"scale_factor_width", coreml_integer(writer, whole_factor(node, rank - 1))},
                    {"align_corners", is_linear ? coreml_flag(writer, aligns) : NULL});
}

const WriterRow coreml_layer_writers[] = {
    {OP_CONV, "conv", REALS, write_conv, check_conv},
    {OP_CONV_TRANSPOSE, "conv_transpose", REALS, write_conv, check_conv},
    {OP_DENSE, "linear", REALS, write_dense, check_dense},
    {OP_MATMUL, "matmul", NUMBERS, write_matmul},
    {OP_POOL, "max_pool", REALS, write_pool, check_pool},
    {OP_SOFTMAX, "softmax", REALS, write_softmax, check_softmax},
    {OP_LAYER_NORM, "layer_norm", REALS, write_norm, check_layer_norm},
    {OP_GROUP_NORM, "instance_norm", REALS, write_norm, check_instance_norm},
    {OP_LOCAL_RESPONSE_NORM, "local_response_norm", REALS, write_response_norm,
     check_response_norm},
    {OP_RESIZE, "upsample_bilinear", REALS, write_resize, check_resize},
    {0},
};
