// Convolutions and pools.
#include "ops/window.h"
#include "formats/tflite/write/writer.h"
#include "ops/ranges.h"

#include <float.h>

static int64_t output_channels(const Node *node) {
    return value_size(node_input(node, 1), 0);
}

static bool is_depthwise(const Node *node) {
    return node->attributes->groups > 1 && dim_is(value_dim(node_input(node, 1), 1), 1);
}

// The transposed kernels pad as the convolution back from their output would, so they can also give
// any size from which that convolution gives the input's.
static bool is_transposed_as(const Node *node, int padding) {
    Window window = window_of(node);
    for (int axis = 0; axis < window.rank; axis++) {
        if (!dim_is_known(window.before[axis]) || !dim_is_known(window.after[axis]))
            return false;
        int64_t before = dim_value(window.before[axis]),
                cropped = before + dim_value(window.after[axis]);
        int64_t last_stride =
            padding == TFLITE_SAME ? window_span(&window, axis) - cropped : 1 - cropped;
        if (before != (padding == TFLITE_SAME ? MAXIMUM(cropped, 0) / 2 : 0) || last_stride < 1 ||
            last_stride > window.strides[axis])
            return false;
    }
    return true;
}

static bool is_valid(const Node *node) {
    return node->op == OP_CONV_TRANSPOSE ? is_transposed_as(node, TFLITE_VALID)
                                         : window_is_unpadded(node);
}

// In releases 2.9 to 2.14, XNNPACK pads a depthwise kernel wrongly along such an axis.
static bool skips_pixels(const Node *node) {
    Window window = window_of(node);
    bool skips = false;
    for (int axis = 0; axis < window.rank; axis++)
        skips |= window.strides[axis] > window_span(&window, axis);
    return skips && dim_is(value_dim(node_input(node, 1), 1), 1);
}

static bool is_same(const Node *node) {
    return node->op == OP_CONV_TRANSPOSE ? is_transposed_as(node, TFLITE_SAME)
                                         : window_is_same_upper(node) && !skips_pixels(node);
}

static Verdict check_padding(const Target *target, const Node *node) {
    if (!shape_is_known(value_shape(node_input(node, 1))))
        return REFUSED(GAP_FREE_SIZE);
    return is_valid(node) || is_same(node) ? SUPPORTED : REFUSED(GAP_PADDING);
}

static bool is_volume(const Node *node) {
    return value_rank(node_output(node)) == 5;
}

static Verdict check_conv(const Target *target, const Node *node) {
    if (value_rank(node_output(node)) < 4)
        return REFUSED(GAP_RANK, .rank = 4);
    bool is_quantized = node_is_quantized(node);
    if (is_volume(node) && is_quantized)
        return REFUSED(GAP_QUANTIZATION);
    if (node->attributes->groups > 1) {
        bool is_hybrid = is_quantized && !node_input(node, 0)->type.quantization;
        if (is_volume(node) || node->op == OP_CONV_TRANSPOSE)
            return REFUSED(GAP_GROUPS);
        if (tflite_target_is_circle(target) && !is_depthwise(node))
            return REFUSED(GAP_GROUPS); // onert takes it, and reads past the weights
        if (is_hybrid && !is_depthwise(node))
            return REFUSED(GAP_QUANTIZATION);
    }
    return check_padding(target, node);
}

static Verdict check_conv_transpose(const Target *target, const Node *node) {
    Window window = window_of(node);
    for (int axis = 0; axis < window.rank; axis++)
        if (window.dilations[axis] > 1 && window.kernel[axis] > 1)
            return REFUSED(GAP_OPERATOR, "its transposed convolution has no dilation");
    return check_conv(target, node);
}

BuiltinOptions tflite_window_options(const Node *node) {
    Window window = window_of(node);
    int height = window.rank - 2, width = window.rank - 1;
    BuiltinOptions options = {
        .padding = is_valid(node) ? TFLITE_VALID : TFLITE_SAME,
        .stride_h = window.strides[height],
        .stride_w = window.strides[width],
        .filter_height = window.kernel[height],
        .filter_width = window.kernel[width],
        .dilation_h_factor = window.kernel[height] > 1 ? window.dilations[height] : 1,
        .dilation_w_factor = window.kernel[width] > 1 ? window.dilations[width] : 1};
    if (window.rank == 3) {
        options.stride_d = window.strides[0];
        options.dilation_d_factor = window.kernel[0] > 1 ? window.dilations[0] : 1;
    }
    return options;
}

TfliteTensor *tflite_given_bias(Writer *writer, const Node *node, BuiltinOptions *options) {
    TfliteTensor *bias = tflite_operand(writer, node, 2);
    if (bias && node_output(node)->type.element == ELEMENT_INT16 &&
        bias->type.element == ELEMENT_INT32)
        options->quantized_bias_type = (int8_t)tflite_tensor_type(ELEMENT_INT32);
    return bias;
}

// CONV_2D insists on a bias, and XNNPACK does for the others.
static TfliteTensor *bias_or_zeroes(Writer *writer, const Node *node, BuiltinOptions *options) {
    static const int64_t zero = 0;
    if (node_input(node, 2))
        return tflite_given_bias(writer, node, options);
    const Quantization *quantization = tflite_wanted_bias(node);
    Element element = quantization ? quantization->storage : ELEMENT_FLOAT32;
    Tensor one = tensor_borrow(writer->context, element, 0, NULL,
                               (Bytes){(const uint8_t *)&zero, element_size(element)});
    Tensor zeroes = tensor_broadcast(&one, 1, &(int64_t){output_channels(node)});
    return tflite_constant(writer, &zeroes, quantization);
}

// The hybrid depthwise kernel wants a scale for each channel.
static TfliteTensor *depthwise_filter(Writer *writer, const Node *node) {
    TfliteTensor *filter = tflite_transposed(writer, node_input(node, 1), PERMUTATION(1, 2, 3, 0));
    const Quantization *single = filter->type.quantization;
    if (!single || single->count > 1 || node_input(node, 0)->type.quantization)
        return filter;
    size_t count = (size_t)output_channels(node);
    float *scales = NEW_ARRAY(writer->arena, float, count);
    for (size_t i = 0; i < count; i++)
        scales[i] = single->scales[0];
    Quantization spread = {single->storage, .axis = 3, .count = count, .scales = scales};
    return tflite_constant(writer, filter->data, quantization_create(writer->context, &spread));
}

static void *write_conv(Writer *writer, const Node *node) {
    BuiltinOptions options = tflite_window_options(node);
    const Value *weights = node_input(node, 1);
    Builtin builtin = tflite_builtin_for(writer, node);
    TfliteTensor *filter = NULL;
    if (is_volume(node)) {
        builtin = BUILTIN_CONV_3D;
        filter = tflite_transposed(writer, weights, PERMUTATION(2, 3, 4, 1, 0));
    } else if (is_depthwise(node)) {
        builtin = BUILTIN_DEPTHWISE_CONV_2D;
        filter = depthwise_filter(writer, node);
        options.depth_multiplier = (int32_t)(output_channels(node) / node->attributes->groups);
    } else {
        filter = tflite_transposed(writer, weights, PERMUTATION(0, 2, 3, 1));
    }
    TfliteTensor *bias = bias_or_zeroes(writer, node, &options);
    TfliteTensor *result = tflite_fused_result(writer, node, &options);
    return tflite_emit(writer, builtin, &options,
                       TENSORS(tflite_operand(writer, node, 0), filter, bias), result);
}

static void *write_conv_transpose(Writer *writer, const Node *node) {
    BuiltinOptions options = tflite_window_options(node);
    const Shape *shape = value_shape(node_output(node));
    TfliteTensor *sizes = export_sizes(writer, shape->dims, shape->rank);
    Permutation layout = is_volume(node) ? PERMUTATION(2, 3, 4, 0, 1) : PERMUTATION(0, 2, 3, 1);
    TfliteTensor *filter = tflite_transposed(writer, node_input(node, 1), layout);
    TfliteTensor *bias = tflite_given_bias(writer, node, &options);
    TfliteTensors operands = TENSORS(sizes, filter, tflite_operand(writer, node, 0), bias);
    operands.count -= !bias;
    // Circle's compiler and the GPU delegate know no activation here.
    TfliteTensor *result = tflite_file(writer)->model->is_circle || writer->target->hardware
                               ? tflite_result(writer, node)
                               : tflite_fused_result(writer, node, &options);
    return tflite_emit(
        writer, is_volume(node) ? BUILTIN_CONV_3D_TRANSPOSE : tflite_builtin_for(writer, node),
        &options, operands, result);
}

// The GPU delegate's search for a maximum starts from this, and so finds nothing lower.
#define LOWEST_MAXIMUM_ON_GPU (-10000.0)

// Of a pool's operand, without the padding that has been moved out of the pool.
static double lowest_pooled(const Node *pool) {
    const Value *x = node_input(pool, 0);
    const Node *pad = value_made_by(x, OP_PAD);
    double fill = 0;
    bool is_padding = pad && node_input(pad, 1) && value_is_uniform(node_input(pad, 1), &fill) &&
                      fill <= -FLT_MAX;
    return value_range(is_padding ? node_input(pad, 0) : x).low;
}

static Verdict check_pool(const Target *target, const Node *node) {
    if (tflite_is_for_gpu(target) && node->attributes->reduction == REDUCTION_MAXIMUM &&
        lowest_pooled(node) < LOWEST_MAXIMUM_ON_GPU)
        return REFUSED(GAP_OPERATOR);
    Window window = window_of(node);
    bool is_dilated = false;
    for (int axis = 0; axis < window.rank; axis++)
        is_dilated |= window.dilations[axis] > 1 && window.kernel[axis] > 1;
    if (is_dilated || window.rank > 2)
        return REFUSED(GAP_OPERATOR);
    if (window.rank < 2)
        return REFUSED(GAP_RANK, .rank = 4);
    return window_is_unpadded(node) || window_is_same_upper(node) ? SUPPORTED
                                                                  : REFUSED(GAP_PADDING);
}

static void *write_pool(Writer *writer, const Node *node) {
    BuiltinOptions options = tflite_window_options(node);
    Builtin builtin = node->attributes->reduction == REDUCTION_MEAN
                          ? BUILTIN_AVERAGE_POOL_2D
                          : tflite_builtin_for(writer, node);
    TfliteTensor *result = tflite_fused_result(writer, node, &options);
    return tflite_emit(writer, builtin, &options, tflite_operands(writer, node), result);
}

const ExportRow tflite_window_exports[] = {
    {OP_CONV, BUILTIN(CONV_2D), FLOATS, write_conv, check_conv, .quantized = NARROW},
    {OP_CONV_TRANSPOSE, BUILTIN(TRANSPOSE_CONV), FLOATS, write_conv_transpose, check_conv_transpose,
     .quantized = NARROW},
    {OP_POOL, BUILTIN(MAX_POOL_2D), FLOATS, write_pool, check_pool, .quantized = NARROW,
     .shares_scales = true},
    {0},
};
