// Convolutions, dense layers, pools and resizing.
#include "ops/window.h"
#include "formats/python/write/script.h"
#include "ops/resize.h"

#include <inttypes.h>

// `, name=sizes`, or nothing if all are `usual`.
static const char *keyword(Script *script, const char *name, const int *sizes, int count,
                           int usual) {
    for (int i = 0; i < count; i++)
        if (sizes[i] != usual)
            return FORMAT_TEXT(script, ", %s=%s", name, python_window(script, sizes, count));
    return "";
}

static bool are_ones(const int *sizes, int count) {
    for (int i = 0; i < count; i++)
        if (sizes[i] != 1)
            return false;
    return true;
}

// PyTorch's padding, or NULL. A transposed convolution may crop less at the end than at the start.
static const char *even_padding(Script *script, const Node *node, const Window *window) {
    int before[MAX_SPATIAL_RANK] = {0};
    int extra[MAX_SPATIAL_RANK] = {0};
    for (int i = 0; i < window->rank; i++) {
        if (!dim_is_known(window->before[i]) || !dim_is_known(window->after[i]))
            return NULL;
        before[i] = (int)dim_value(window->before[i]);
        extra[i] = (int)(before[i] - dim_value(window->after[i]));
        int limit = node->op == OP_CONV_TRANSPOSE ? window->strides[i] : 1;
        if (before[i] < 0 || extra[i] < 0 || extra[i] >= limit ||
            (node->op == OP_POOL && before[i] > window->kernel[i] / 2))
            return NULL;
    }
    return FORMAT_TEXT(script, "%s%s", keyword(script, "padding", before, window->rank, 0),
                       keyword(script, "output_padding", extra, window->rank, 0));
}

// The padding as an argument, or NULL if the framework can't express it.
static const char *padding_argument(Script *script, const Node *node, const Window *window) {
    if (script->framework == PYTORCH)
        return even_padding(script, node, window);
    if (window_is_unpadded(node))
        return PICK(script, "", "", ", padding=\"VALID\"");
    if (window_is_same_upper(node))
        return PICK(script, "", ", padding=\"same\"", ", padding=\"SAME\"");
    return NULL;
}

// A layer with the node's weights in the given order, and its bias. `constructor` is left open.
static Verdict weighted_layer(Script *script, const Node *node, const char *constructor,
                              Permutation order) {
    const Value *bias = node_input(node, 2);
    const char *no_bias = PICK(script, ", bias=False", ", use_bias=False", "");
    const char *layer =
        python_layer(script, node, FORMAT_TEXT(script, "%s%s)", constructor, bias ? "" : no_bias),
                     value_shape(node_input(node, 0)));
    python_store(script, layer, PICK(script, "weight", "kernel", ""),
                 tensor_transposed(node_input(node, 1)->constant, order));
    if (bias)
        python_store(script, layer, "bias", *bias->constant);
    return python_assign(script, node, FORMAT_TEXT(script, "self.%s($0)", layer));
}

// The same as a function, for TensorFlow and for weights that are shared or computed.
static Verdict weighted_call(Script *script, const Node *node, const char *function,
                             const char *arguments, Permutation order) {
    const char *weights = python_operand_permuted(script, node_input(node, 1), order);
    bool has_bias = node_input(node, 2);
    bool takes_bias = script->framework == PYTORCH;
    return python_assign(script, node,
                         FORMAT_TEXT(script, "%s($0, %s%s%s)%s", function, weights,
                                     has_bias && takes_bias ? ", $2" : "", arguments,
                                     has_bias && !takes_bias ? " + $2" : ""));
}

static bool is_layer(const Script *script, const Node *node) {
    return script->framework != TENSORFLOW && python_owns_weights(node) &&
           node_output(node)->type.element == ELEMENT_FLOAT32;
}

// The kernel's axes first, then axes `third` and 1 - `third` of the weights.
static Permutation kernel_first(int spatial_rank, int third) {
    Permutation order = {(uint8_t)(spatial_rank + 2)};
    for (int i = 0; i < spatial_rank; i++)
        order.axes[i] = (uint8_t)(i + 2);
    order.axes[spatial_rank] = (uint8_t)third;
    order.axes[spatial_rank + 1] = (uint8_t)(1 - third);
    return order;
}

typedef struct {
    Window window;
    int groups;
    int64_t inputs, outputs;
    bool is_depthwise;
    bool strides_after; // as a slice: only PyTorch takes strides together with dilations
    const char *kernel, *arguments;
} Convolution;

static Verdict describe_convolution(Script *script, const Node *node, Convolution *conv) {
    const Value *weights = node_input(node, 1);
    if (!shape_is_known(value_shape(weights)))
        return REFUSED(GAP_FREE_SIZE);
    conv->window = window_of(node);
    const Window *window = &conv->window;
    conv->groups = node->attributes->groups;
    conv->outputs = value_size(weights, 0);
    conv->inputs = value_size(weights, 1) * conv->groups;
    conv->is_depthwise =
        conv->groups > 1 && conv->inputs == conv->groups && conv->outputs == conv->groups;
    conv->strides_after = script->framework != PYTORCH && node->op == OP_CONV &&
                          !are_ones(window->strides, window->rank) &&
                          !are_ones(window->dilations, window->rank);
    const char *padding = padding_argument(script, node, window);
    if (!padding || (conv->strides_after && !window_is_unpadded(node)))
        return REFUSED(GAP_PADDING);
    for (int i = 0; i < window->rank && conv->strides_after; i++)
        conv->window.strides[i] = 1;
    conv->kernel = python_window(script, window->kernel, window->rank);
    conv->arguments =
        FORMAT_TEXT(script, "%s%s%s",
                    keyword(script, PICK(script, "stride", "strides", "strides"), window->strides,
                            window->rank, PICK(script, 1, 1, 0)),
                    padding,
                    keyword(script, PICK(script, "dilation", "dilation_rate", "dilations"),
                            window->dilations, window->rank, 1));
    return SUPPORTED;
}

static Verdict pytorch_convolution(Script *script, const Node *node, const Convolution *conv) {
    bool is_transposed = node->op == OP_CONV_TRANSPOSE;
    int rank = conv->window.rank;
    if (is_transposed && conv->groups > 1 && !conv->is_depthwise)
        return REFUSED(GAP_GROUPS);
    Permutation order = permutation_moving(rank + 2, 0, is_transposed && conv->groups == 1);
    const char *arguments = FORMAT_TEXT(script, "%s%s", conv->arguments,
                                        keyword(script, "groups", &conv->groups, 1, 1));
    if (!is_layer(script, node))
        return weighted_call(
            script, node,
            FORMAT_TEXT(script, "F.conv%s%dd", is_transposed ? "_transpose" : "", rank), arguments,
            order);
    return weighted_layer(script, node,
                          FORMAT_TEXT(script, "nn.Conv%s%dd(%" PRId64 ", %" PRId64 ", %s%s",
                                      is_transposed ? "Transpose" : "", rank, conv->inputs,
                                      conv->outputs, conv->kernel, arguments),
                          order);
}

static Verdict depthwise_convolution(Script *script, const Node *node, const Convolution *conv) {
    const Window *window = &conv->window;
    Permutation order = kernel_first(2, 0);
    if (is_layer(script, node))
        return weighted_layer(
            script, node,
            FORMAT_TEXT(script, "layers.DepthwiseConv2D(%s%s", conv->kernel, conv->arguments),
            order);
    if (script->framework == KERAS)
        return weighted_call(script, node, "ops.depthwise_conv", conv->arguments, order);
    const char *arguments = FORMAT_TEXT(script, ", strides=(1, %d, %d, 1)%s", window->strides[0],
                                        window->strides[1], padding_argument(script, node, window));
    if (!are_ones(window->dilations, 2))
        arguments = FORMAT_TEXT(script, "%s, dilations=(%d, %d)", arguments, window->dilations[0],
                                window->dilations[1]);
    return weighted_call(script, node, "tf.nn.depthwise_conv2d", arguments, order);
}

static Verdict channels_last_convolution(Script *script, const Node *node,
                                         const Convolution *conv) {
    const Window *window = &conv->window;
    if (conv->is_depthwise && window->rank == 2 && window->strides[0] == window->strides[1])
        return depthwise_convolution(script, node, conv);
    Permutation order = kernel_first(window->rank, 1);
    if (is_layer(script, node))
        return weighted_layer(script, node,
                              FORMAT_TEXT(script, "layers.Conv%dD(%" PRId64 ", %s%s%s",
                                          window->rank, conv->outputs, conv->kernel,
                                          conv->arguments,
                                          keyword(script, "groups", &conv->groups, 1, 1)),
                              order);
    if (conv->groups > 1)
        return REFUSED(GAP_GROUPS);
    return weighted_call(script, node, PICK(script, "", "ops.conv", "tf.nn.convolution"),
                         conv->arguments, order);
}

Verdict python_conv(Script *script, const Node *node) {
    Convolution conv = {0};
    Verdict verdict = describe_convolution(script, node, &conv);
    if (verdict.gap != GAP_NONE)
        return verdict;
    if (script->framework == PYTORCH)
        return pytorch_convolution(script, node, &conv);
    verdict = channels_last_convolution(script, node, &conv);
    if (conv.strides_after) {
        const char *y = python_variable(script, node_output(node));
        const char *slice = FORMAT_TEXT(script, "%s[:", y);
        for (int i = 0; i < conv.window.rank; i++)
            slice = FORMAT_TEXT(script, "%s, ::%d", slice, node->attributes->strides[i]);
        python_statement(script, FORMAT_TEXT(script, "%s = %s]", y, slice));
    }
    return verdict;
}

Verdict python_conv_transpose(Script *script, const Node *node) {
    Convolution conv = {0};
    Verdict verdict = describe_convolution(script, node, &conv);
    if (verdict.gap != GAP_NONE)
        return verdict;
    if (script->framework == PYTORCH)
        return pytorch_convolution(script, node, &conv);
    const Window *window = &conv.window;
    for (int i = 0; i < window->rank; i++)
        if (window->dilations[i] != 1 || window->kernel[i] < window->strides[i])
            return REFUSED(GAP_OTHER);
    if (conv.groups > 1)
        return REFUSED(GAP_GROUPS);
    Permutation order = kernel_first(window->rank, 0);
    if (is_layer(script, node))
        return weighted_layer(script, node,
                              FORMAT_TEXT(script, "layers.Conv%dDTranspose(%" PRId64 ", %s%s",
                                          window->rank, conv.outputs, conv.kernel, conv.arguments),
                              order);
    if (script->framework == KERAS)
        return weighted_call(script, node, "ops.conv_transpose", conv.arguments, order);
    return weighted_call(script, node, FORMAT_TEXT(script, "tf.nn.conv%dd_transpose", window->rank),
                         FORMAT_TEXT(script, ", {sizes}%s", conv.arguments), order);
}

Verdict python_dense(Script *script, const Node *node) {
    const Value *weights = node_input(node, 1);
    if (!element_is_float(weights->type.element))
        return REFUSED(GAP_OTHER);
    if (script->framework != PYTORCH && value_rank(node_input(node, 0)) < 2)
        return REFUSED(GAP_RANK, .rank = 2);
    Permutation order = permutation_moving(2, 0, script->framework != PYTORCH);
    if (!is_layer(script, node))
        return weighted_call(script, node, PICK(script, "F.linear", "ops.matmul", "tf.matmul"), "",
                             order);
    int64_t outputs = value_size(weights, 0);
    return weighted_layer(script, node,
                          script->framework == KERAS
                              ? FORMAT_TEXT(script, "layers.Dense(%" PRId64, outputs)
                              : FORMAT_TEXT(script, "nn.Linear(%" PRId64 ", %" PRId64,
                                            value_size(weights, 1), outputs),
                          order);
}

Verdict python_pool(Script *script, const Node *node) {
    const Attributes *attributes = node->attributes;
    Window window = window_of(node);
    if (!are_ones(window.dilations, window.rank) ||
        !element_is_float(node_output(node)->type.element))
        return REFUSED(GAP_OTHER);
    const char *padding = padding_argument(script, node, &window);
    if (!padding)
        return REFUSED(GAP_PADDING);
    bool is_mean = attributes->reduction == REDUCTION_MEAN;
    // PyTorch's mean over a volume wants room for its window before the padding.
    for (int i = 0; script->framework == PYTORCH && is_mean && window.rank == 3 && i < 3; i++)
        if (*padding && !dim_at_most(script->context, dim_of(window.kernel[i]), window.input[i]))
            return REFUSED(GAP_PADDING);
    const char *function = is_mean
                               ? PICK(script, "F.avg_pool", "ops.average_pool", "tf.nn.avg_pool")
                               : PICK(script, "F.max_pool", "ops.max_pool", "tf.nn.max_pool");
    if (script->framework == PYTORCH) {
        function = FORMAT_TEXT(script, "%s%dd", function, window.rank);
        padding =
            FORMAT_TEXT(script, "%s%s%s", padding, attributes->ceil_mode ? ", ceil_mode=True" : "",
                        is_mean && *padding ? ", count_include_pad={counts_padding}" : "");
    }
    return python_assign(script, node,
                         FORMAT_TEXT(script, "%s($0, %s, %s%s)", function,
                                     python_window(script, window.kernel, window.rank),
                                     python_window(script, window.strides, window.rank), padding));
}

typedef struct {
    Interpolation interpolation;
    Coordinates coordinates;
    const char *arguments[FRAMEWORK_COUNT];
} ResizeMode;

static const ResizeMode resize_modes[] = {
    {INTERPOLATION_NEAREST,
     COORDINATES_PIXEL_CENTRE,
     {"mode=\"nearest-exact\"", "\"nearest\"", "\"nearest\""}},
    {INTERPOLATION_NEAREST, COORDINATES_ASYMMETRIC, {"mode=\"nearest\""}},
    {INTERPOLATION_LINEAR,
     COORDINATES_HALF_PIXEL,
     {"mode=\"bilinear\"", "\"bilinear\"", "\"bilinear\""}},
    {INTERPOLATION_LINEAR, COORDINATES_ALIGN_CORNERS, {"mode=\"bilinear\", align_corners=True"}},
};

Verdict python_resize(Script *script, const Node *node) {
    const Attributes *attributes = node->attributes;
    const Value *result = node_output(node);
    if (value_rank(result) != 4 || attributes->antialias || !element_is_float(result->type.element))
        return REFUSED(GAP_OTHER);
    int first = PICK(script, 2, 1, 1);
    for (const ResizeMode *mode = resize_modes; mode < resize_modes + COUNT_OF(resize_modes);
         mode++) {
        const char *arguments = mode->arguments[script->framework];
        if (!arguments || mode->interpolation != attributes->interpolation ||
            !resize_agrees_with(node, mode->coordinates, ROUNDING_FLOOR))
            continue;
        if (attributes->axes & ~axes_range(first, first + 2))
            return attributes->axes == axes_range(3 - first, 5 - first) ? REFUSED(GAP_LAYOUT)
                                                                        : REFUSED(GAP_OTHER);
        Shape size = SHAPE(value_dim(result, first), value_dim(result, first + 1));
        return python_assign(
            script, node,
            FORMAT_TEXT(script, "%s($0, %s, %s)",
                        PICK(script, "F.interpolate", "ops.image.resize", "tf.image.resize"),
                        python_shape(script, &size), arguments));
    }
    return REFUSED(GAP_OTHER);
}
