// Convolutions and pools, reductions as pools, response norms, and resizing.
//
// Caffe pads both sides of an axis alike, and its pools round up. Other windows are computed with
// enough padding for all their outputs, and the surplus is cut off.
#include "ops/window.h"
#include "export/operands.h"
#include "formats/caffe/write/writer.h"

Verdict caffe_check_weights(const Target *target, const Node *node) {
    if (!node_input(node, 1)->constant)
        return REFUSED(GAP_OTHER, "its weights must be constant");
    return node_input(node, 2) && !node_input(node, 2)->constant ? REFUSED(GAP_BIAS) : SUPPORTED;
}

static Verdict check_convolution(const Target *target, const Node *node) {
    if (value_rank(node_output(node)) < 4)
        return REFUSED(GAP_RANK, .rank = 4);
    Window window = window_of(node);
    for (int i = 0; i < window.rank; i++)
        if (dim_value(window.before[i]) < 0 || dim_value(window.after[i]) < 0)
            return REFUSED(GAP_PADDING);
    // OpenCV and many toolchains ignore a Deconvolution's dilation.
    for (int i = 0; node->op == OP_CONV_TRANSPOSE && i < window.rank; i++)
        if (window.dilations[i] > 1)
            return REFUSED(GAP_OTHER, "not with dilation");
    return caffe_check_weights(target, node);
}

// How a layer covers a node's window: its pads, the shape of its top, and where the node's result
// begins in that.
typedef struct {
    WindowSizes pads;
    Shape shape, starts;
} Cover;

static Cover exact_cover(const Node *node) {
    const Shape *shape = value_shape(node_output(node));
    return (Cover){.shape = *shape, .starts = {shape->rank}};
}

// One more stride of padding puts one more output before the first.
static Cover cover_window(const Node *node, const Window *window) {
    Cover cover = exact_cover(node);
    for (int i = 0; i < window->rank; i++) {
        int64_t input = dim_value(window->input[i]), stride = window->strides[i];
        for (int64_t start = 0;; start++) {
            int64_t pad = dim_value(window->before[i]) + start * stride;
            int64_t reach = input + 2 * pad - window_span(window, i);
            int64_t size = reach < 0 ? 0 : reach / stride + 1;
            if (node->op == OP_POOL)
                size = reach + stride <= 0 ? 0 : (reach + stride - 1) / stride + 1;
            cover.pads[i] = (int)pad;
            cover.shape.dims[i + 2] = dim_of(size);
            cover.starts.dims[i + 2] = dim_of(start);
            if (size >= start + dim_value(window->output[i]))
                break;
        }
    }
    // With any padding, a pool drops a last window that begins behind the input.
    for (int i = 0; node->op == OP_POOL && (cover.pads[0] || cover.pads[1]) && i < 2; i++) {
        int64_t last = dim_value(cover.shape.dims[i + 2]) - 1;
        if (last * window->strides[i] >= dim_value(window->input[i]) + cover.pads[i])
            cover.shape.dims[i + 2] = dim_of(last);
    }
    return cover;
}

static Cover cover_transposed(const Node *node, const Window *window) {
    Cover cover = exact_cover(node);
    for (int i = 0; i < window->rank; i++) {
        int64_t before = dim_value(window->before[i]), after = dim_value(window->after[i]);
        int64_t pad = MINIMUM(before, after);
        cover.pads[i] = (int)pad;
        cover.shape.dims[i + 2] = dim_of(dim_value(window->output[i]) + before + after - 2 * pad);
        cover.starts.dims[i + 2] = dim_of(before - pad);
    }
    return cover;
}

// One number where the axes agree, none if that is the default, and else one for each.
static ProtoIntegers listed(Writer *writer, const int *sizes, int rank, int fallback) {
    bool agree = true;
    for (int i = 1; i < rank; i++)
        agree &= sizes[i] == sizes[0];
    ProtoIntegers list = {0};
    for (int i = 0; i < (agree ? sizes[0] != fallback : rank); i++)
        PUSH(writer->arena, list, sizes[i]);
    return list;
}

// Many toolchains read two different numbers only as NAME_h and NAME_w.
#define SET_PAIR(settings, name, height, width)                                                    \
    (PROTO_SET(settings, name##_h, height), PROTO_SET(settings, name##_w, width))
#define PREFER_PAIR(settings, list, name)                                                          \
    if ((settings)->list.count == 2) {                                                             \
        SET_PAIR(settings, name, (settings)->list.items[0], (settings)->list.items[1]);            \
        (settings)->list.count = 0;                                                                \
    }

static void *write_convolution(Writer *writer, const Node *node) {
    Window window = window_of(node);
    bool is_transposed = node->op == OP_CONV_TRANSPOSE;
    Cover cover = (is_transposed ? cover_transposed : cover_window)(node, &window);
    const Value *weights = node_input(node, 1), *bias = node_input(node, 2);
    int groups = node->attributes->groups;
    CaffeConvolution *settings = SETTINGS(
        writer, CaffeConvolution, .num_output = value_size(weights, 0), .has.bias_term = !bias,
        .group = groups, .kernel_size = listed(writer, window.kernel, window.rank, 0),
        .stride = listed(writer, window.strides, window.rank, 1),
        .pad = listed(writer, cover.pads, window.rank, 0),
        .dilation = listed(writer, window.dilations, window.rank, 1));
    PREFER_PAIR(settings, kernel_size, kernel)
    PREFER_PAIR(settings, stride, stride)
    PREFER_PAIR(settings, pad, pad)
    Top *top = ADD_LAYER(writer, &cover.shape, caffe_operand(writer, 0),
                         .type = is_transposed ? "Deconvolution" : "Convolution",
                         .convolution_param = settings);
    caffe_add_blob(writer, top,
                   is_transposed
                       ? weights_with_inputs_first(writer->context, weights->constant, groups)
                       : *weights->constant);
    if (bias)
        caffe_add_blob(writer, top, *bias->constant);
    return caffe_trimmed(writer, top, &cover.starts, value_shape(node_output(node)));
}

// Caffe's mean counts the padding, but not what a last window reaches beyond it.
static bool has_same_divisors(const Node *node, const Window *window, const Cover *cover,
                              int axis) {
    bool counts = node->attributes->counts_padding;
    int64_t pad = cover->pads[axis], before = dim_value(window->before[axis]);
    int64_t beyond = (dim_value(window->output[axis]) - 1) * window->strides[axis] +
                     window->kernel[axis] - before - dim_value(window->input[axis]);
    int64_t counted = counts ? dim_value(window->after[axis]) : 0;
    return (counts || !before) && MINIMUM(beyond, pad) == MINIMUM(beyond, counted);
}

static Verdict check_pool(const Target *target, const Node *node) {
    if (value_rank(node_output(node)) != 4)
        return REFUSED(GAP_RANK, .rank = 4);
    Window window = window_of(node);
    if (window.dilations[0] != 1 || window.dilations[1] != 1)
        return REFUSED(GAP_OTHER, "not with dilation");
    Cover cover = cover_window(node, &window);
    for (int i = 0; i < 2; i++) {
        int64_t end = dim_value(cover.starts.dims[i + 2]) + dim_value(window.output[i]);
        bool is_mean = node->attributes->reduction == REDUCTION_MEAN;
        if (cover.pads[i] >= window.kernel[i] || dim_value(cover.shape.dims[i + 2]) < end ||
            (is_mean && !has_same_divisors(node, &window, &cover, i)))
            return REFUSED(GAP_PADDING);
    }
    return SUPPORTED;
}

static CaffePooling *pool_settings(Writer *writer, Reduction reduction) {
    return SETTINGS(writer, CaffePooling, .has.pool = true,
                    .pool = reduction == REDUCTION_MAXIMUM ? CAFFE_POOL_MAX : CAFFE_POOL_AVE);
}

#define SET_ONE_OR_PAIR(settings, one, name, sizes)                                                \
    ((sizes)[0] == (sizes)[1] ? (void)((settings)->one = (sizes)[0])                               \
                              : SET_PAIR(settings, name, (sizes)[0], (sizes)[1]))

static void *write_pool(Writer *writer, const Node *node) {
    Window window = window_of(node);
    Cover cover = cover_window(node, &window);
    CaffePooling *settings = pool_settings(writer, node->attributes->reduction);
    SET_ONE_OR_PAIR(settings, kernel_size, kernel, window.kernel);
    SET_ONE_OR_PAIR(settings, stride, stride, window.strides);
    SET_ONE_OR_PAIR(settings, pad, pad, cover.pads);
    Top *top = ADD_LAYER(writer, &cover.shape, caffe_operand(writer, 0), .type = "Pooling",
                         .pooling_param = settings);
    return caffe_trimmed(writer, top, &cover.starts, value_shape(node_output(node)));
}

static Verdict check_reduce(const Target *target, const Node *node) {
    Reduction reduction = node->attributes->reduction;
    return reduction == REDUCTION_MEAN || reduction == REDUCTION_SUM ||
                   reduction == REDUCTION_MAXIMUM
               ? SUPPORTED
               : REFUSED(GAP_OTHER);
}

// Each run of neighbouring axes is pooled as the height of an image, or as all of it.
static Top *pool_axes(Writer *writer, Top *x, Shape *shape, int first, int end) {
    Context *context = writer->context;
    CaffePooling *settings = pool_settings(writer, writer->node->attributes->reduction);
    Shape image = SHAPE(dim_of(1), shape_product(context, shape, 0, first),
                        shape_product(context, shape, first, end),
                        shape_product(context, shape, end, shape->rank));
    if (shape->rank == 4 && first == 2 && end == 4)
        image = *shape;
    Shape pooled = image;
    pooled.dims[2] = dim_of(1);
    if (end == shape->rank) {
        settings->global_pooling = true;
        pooled.dims[3] = dim_of(1);
    } else {
        SET_PAIR(settings, kernel, dim_value(image.dims[2]), 1);
    }
    for (int axis = first; axis < end; axis++)
        shape->dims[axis] = dim_of(1);
    return ADD_LAYER(writer, &pooled, caffe_reshaped(writer, x, &image), .type = "Pooling",
                     .pooling_param = settings);
}

static void *write_reduce(Writer *writer, const Node *node) {
    Top *x = caffe_operand(writer, 0);
    Shape shape = x->shape;
    double count = 1;
    for (Axes axes = node->attributes->axes; axes;) {
        int first = axes_first(axes), end = first;
        for (; axes_have(axes, end); end++)
            count *= (double)dim_value(shape.dims[end]);
        x = pool_axes(writer, x, &shape, first, end);
        axes &= ~axes_range(first, end);
    }
    if (node->attributes->reduction == REDUCTION_SUM)
        x = caffe_power(writer, x, count, 0, 1);
    return caffe_reshaped(writer, x, value_shape(node_output(node)));
}

static Verdict check_lrn(const Target *target, const Node *node) {
    if (value_rank(node_output(node)) != 4)
        return REFUSED(GAP_RANK, .rank = 4);
    return node->attributes->neighbours % 2 ? SUPPORTED
                                            : REFUSED(GAP_OTHER, "only with an odd size");
}

static void *write_lrn(Writer *writer, const Node *node) {
    const Attributes *given = node->attributes;
    CaffeLrn *settings =
        SETTINGS(writer, CaffeLrn, .k = (float)given->epsilon, .has.k = given->epsilon != 1);
    PROTO_SET(settings, local_size, given->neighbours);
    PROTO_SET(settings, alpha, (float)given->strength);
    PROTO_SET(settings, beta, (float)given->exponent);
    return ADD_LAYER(writer, NULL, caffe_operand(writer, 0), .type = "LRN", .lrn_param = settings);
}

// Enlarging by a whole factor is rewritten as a Deconvolution.
static Verdict check_resize(const Target *target, const Node *node) {
    const Attributes *given = node->attributes;
    if (value_rank(node_output(node)) != 4 || given->axes & ~axes_range(2, 4))
        return REFUSED(GAP_LAYOUT);
    return given->interpolation == INTERPOLATION_LINEAR && !given->antialias &&
                   given->coordinates == COORDINATES_ALIGN_CORNERS && given->scales[2] == 0 &&
                   given->scales[3] == 0
               ? SUPPORTED
               : REFUSED(GAP_OTHER);
}

static void *write_resize(Writer *writer, const Node *node) {
    const Value *y = node_output(node);
    return ADD_LAYER(writer, NULL, caffe_operand(writer, 0), .type = caffe_forked(writer, "Interp"),
                     .interp_param = SETTINGS(writer, CaffeInterp, .height = value_size(y, 2),
                                              .width = value_size(y, 3)));
}

const ExportRow caffe_window_exports[] = {
    {OP_CONV, .write = write_convolution, check_convolution},
    {OP_CONV_TRANSPOSE, .write = write_convolution, check_convolution},
    {OP_POOL, .write = write_pool, check_pool},
    {OP_REDUCE, .write = write_reduce, check_reduce},
    {OP_LOCAL_RESPONSE_NORM, .write = write_lrn, check_lrn},
    {OP_RESIZE, .write = write_resize, check_resize},
    {0},
};
