// Arm's Ethos-U55 and U65: what the Vela compiler places on the NPU. The U85 takes more.
#include "formats/tflite/profiles/profile.h"

#include <stdlib.h>

enum { IMAGE_RANK = 4, WIDEST_STRIDE = 3, LONGEST_AXIS = 1 << 16 };
enum { BATCH, HEIGHT, WIDTH, CHANNELS };

static bool is_strided_widely(const TfliteOperator *operation) {
    return MAXIMUM(operation->options.stride_h, operation->options.stride_w) > WIDEST_STRIDE;
}

static Verdict check_wide_stride(const TfliteOperator *operation) {
    const BuiltinOptions *options = &operation->options;
    if (!is_strided_widely(operation))
        return SUPPORTED;
    if (operation->builtin == BUILTIN_DEPTHWISE_CONV_2D || options->dilation_h_factor > 1 ||
        options->dilation_w_factor > 1)
        return REFUSED(GAP_OTHER, "not with a stride above 3", substitute_stride_by_slice);
    return options->padding == TFLITE_VALID
               ? SUPPORTED
               : REFUSED(GAP_PADDING, "not with padding and a stride above 3");
}

static Verdict check_pool(const TfliteOperator *operation) {
    enum { TALLEST = 256, WIDEST_PADDED_MEAN = 8 };
    const BuiltinOptions *options = &operation->options;
    if (options->filter_height > TALLEST ||
        (int64_t)options->filter_height * options->filter_width > LONGEST_AXIS)
        return REFUSED(GAP_OPERATOR, "not with a window this large");
    if (operation->builtin == BUILTIN_AVERAGE_POOL_2D && options->padding == TFLITE_SAME &&
        MAXIMUM(options->filter_height, options->filter_width) > WIDEST_PADDED_MEAN)
        return REFUSED(GAP_PADDING, "not with padding and a window above 8");
    return check_wide_stride(operation);
}

// The accumulators limit the sum of each channel's absolute weights.
static bool may_overflow(const TfliteOperator *operation, const Tensor *weights) {
    enum { HIGHEST_SUM = 127 * 65536, HIGHEST_WEIGHT = 255 };
    bool is_depthwise = operation->builtin == BUILTIN_DEPTHWISE_CONV_2D;
    int64_t channels = weights->sizes[is_depthwise ? 3 : 0], count = tensor_count(weights);
    if (!channels || count / channels * HIGHEST_WEIGHT <= HIGHEST_SUM)
        return false;
    int32_t zero = tflite_input(operation, 1)->type.quantization->zero_points[0];
    for (int64_t channel = 0; channel < channels; channel++) {
        Tensor own = tensor_sliced(weights, is_depthwise ? 3 : 0, channel, 1, 1);
        int64_t sum = 0;
        for (int64_t i = 0; i < count / channels; i++)
            sum += llabs(tensor_integer(&own, i) - zero);
        if (sum > HIGHEST_SUM)
            return true;
    }
    return false;
}

static Verdict check_weights(const TfliteOperator *operation) {
    const TfliteTensor *weights = tflite_input(operation, 1);
    const TfliteTensor *bias =
        tflite_input(operation, operation->builtin == BUILTIN_TRANSPOSE_CONV ? 3 : 2);
    if (bias && !bias->data)
        return REFUSED(GAP_BIAS);
    if (!weights->data)
        return REFUSED(GAP_OPERATOR, "not with weights that are computed");
    if (!weights->type.quantization)
        return SUPPORTED;
    if (element_bits(weights->type.element) != 8)
        return REFUSED(GAP_OTHER, "only with weights of 8 bits", substitute_byte_weights);
    return may_overflow(operation, weights->data)
               ? REFUSED(GAP_OTHER, "the sum of a channel's weights is too large")
               : SUPPORTED;
}

static Verdict check_conv(const TfliteOperator *operation) {
    Verdict verdict = check_weights(operation);
    return verdict.gap == GAP_NONE ? check_wide_stride(operation) : verdict;
}

static Verdict check_conv_transpose(const TfliteOperator *operation) {
    const BuiltinOptions *options = &operation->options;
    const TfliteTensor *x = tflite_main_operand(operation), *weights = tflite_input(operation, 1);
    const int strides[] = {[HEIGHT] = options->stride_h, [WIDTH] = options->stride_w};
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        int64_t size = tflite_image_size(x, axis), kernel = tflite_image_size(weights, axis);
        int64_t beyond = options->padding == TFLITE_SAME ? 0 : kernel - strides[axis];
        bool is_idle = size == 1 && kernel == 1 && strides[axis] == 1;
        if (strides[axis] > 2 || (strides[axis] < strides[HEIGHT + WIDTH - axis] && !is_idle) ||
            beyond < 0 ||
            tflite_image_size(tflite_output(operation), axis) != size * strides[axis] + beyond)
            return REFUSED(GAP_OPERATOR, "only with strides that are both 1 or both 2");
    }
    return check_weights(operation);
}

static Verdict check_product(const TfliteOperator *operation) {
    for (size_t i = 0; i < 2; i++)
        for (int axis = WIDTH; axis <= CHANNELS; axis++)
            if (tflite_image_size(tflite_input(operation, i), axis) > LONGEST_AXIS)
                return REFUSED(GAP_OTHER, "not with an axis above 65536");
    return SUPPORTED;
}

static Verdict check_mean(const TfliteOperator *operation) {
    enum { LONGEST_REDUCED = 4095 };
    const TfliteTensor *x = tflite_input(operation, 0);
    if (tflite_rank(x) != IMAGE_RANK)
        return REFUSED(GAP_RANK, .rank = IMAGE_RANK);
    Axes axes = tflite_reduced_axes(operation);
    int64_t count = 1;
    bool has_unit = false;
    for (int axis = HEIGHT; axis <= CHANNELS; axis++) {
        int64_t size = tflite_image_size(x, axis);
        if (axes_have(axes, axis) && size > LONGEST_REDUCED)
            return REFUSED(GAP_OPERATOR, "not along an axis above 4095");
        count *= axes_have(axes, axis) ? size : 1;
        has_unit |= size == 1;
    }
    if (count > (x->type.element == ELEMENT_INT16 ? 1 << 16 : 1 << 23))
        return REFUSED(GAP_OPERATOR, "not of this many elements");
    if (tflite_image_size(x, BATCH) != 1 || (axes_have(axes, CHANNELS) && !has_unit))
        return REFUSED(GAP_OTHER, "only over one image's height and width",
                       substitute_reduce_along_width);
    return SUPPORTED;
}

static Verdict check_arg_max(const TfliteOperator *operation) {
    enum { DEEPEST = 127 };
    const TfliteTensor *x = tflite_input(operation, 0);
    if (tensor_integer(tflite_input(operation, 1)->data, 0) != tflite_rank(x) - 1)
        return REFUSED(GAP_LAYOUT);
    return tflite_image_size(x, CHANNELS) <= DEEPEST
               ? SUPPORTED
               : REFUSED(GAP_OTHER, "not among more than 127 channels");
}

static Verdict check_resize(const TfliteOperator *operation) {
    const TfliteTensor *x = tflite_input(operation, 0), *result = tflite_output(operation);
    const BuiltinOptions *options = &operation->options;
    int64_t shared = 0, corners = options->align_corners;
    bool fits = true;
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        int64_t from = tflite_image_size(x, axis), to = tflite_image_size(result, axis);
        if (from == 1 && to == 1)
            continue;
        int64_t factor = from > corners ? (to - corners) / (from - corners) : 0;
        fits &= factor * (from - corners) == to - corners && (!shared || factor == shared) &&
                (factor == 2 || factor == 4 || factor == 8);
        shared = factor;
    }
    bool is_centred = operation->builtin == BUILTIN_RESIZE_BILINEAR && options->half_pixel_centers;
    fits &= !is_centred || shared == 2;
    // Vela can't join the results of centred resizes into a batch again.
    if (tflite_image_size(x, BATCH) != 1)
        return is_centred ? REFUSED(GAP_OTHER, "only on one image")
                          : REFUSED(GAP_OTHER, "only on one image", substitute_batch_by_slices);
    fits |= tflite_image_size(x, HEIGHT) == 1 && tflite_image_size(x, WIDTH) == 1;
    return fits ? SUPPORTED : REFUSED(GAP_OPERATOR, "only by a factor of 2, 4 or 8");
}

static Verdict check_softmax(const TfliteOperator *operation) {
    const TfliteTensor *x = tflite_input(operation, 0);
    int64_t rows = tflite_image_size(x, HEIGHT) * tflite_image_size(x, WIDTH);
    return rows < LONGEST_AXIS ? SUPPORTED : REFUSED(GAP_OTHER, "not of 65536 rows or more");
}

static Verdict check_strided_slice(const TfliteOperator *operation) {
    Verdict verdict = tflite_check_forwards(operation);
    if (verdict.gap != GAP_NONE)
        return verdict;
    if (tflite_rank(tflite_output(operation)) != IMAGE_RANK)
        return REFUSED(GAP_RANK, .rank = IMAGE_RANK);
    return tflite_strided_axes(operation) & (AXIS(BATCH) | AXIS(CHANNELS))
               ? REFUSED(GAP_OTHER, "with steps only over height and width",
                         substitute_stride_along_width)
               : SUPPORTED;
}

// One image may have long axes. Otherwise any two together must be as short as one.
static Verdict check_transpose(const TfliteOperator *operation) {
    const TfliteTensor *x = tflite_input(operation, 0);
    bool is_image = tflite_rank(x) < IMAGE_RANK ||
                    (tflite_image_size(x, BATCH) == 1 &&
                     tensor_integer(tflite_input(operation, 1)->data, 0) == BATCH);
    for (int axis = BATCH; axis <= CHANNELS; axis++)
        for (int other = BATCH; other < axis; other++)
            if (tflite_image_size(x, axis) * (is_image ? 1 : tflite_image_size(x, other)) >
                LONGEST_AXIS)
                return REFUSED(GAP_RANK, "not with axes this long", .rank = 3);
    return SUPPORTED;
}

static Verdict check_tile(const TfliteOperator *operation) {
    return tflite_input(operation, 0)->data
               ? REFUSED(GAP_OTHER, "not of a constant", substitute_constant)
               : SUPPORTED;
}

static Verdict check_recurrent(const TfliteOperator *operation) {
    enum { FIRST_PEEPHOLE = 9 };
    return tflite_input(operation, FIRST_PEEPHOLE) ? REFUSED(GAP_OPERATOR) : SUPPORTED;
}

// clang-format off
static const ProfileRow rows[] = {
    {BUILTIN_ABS,          0, NARROW},
    {BUILTIN_ELU,          0, INT8S},
    {BUILTIN_EXP,          0, NARROW},
    {BUILTIN_GELU,         0, BYTES},
    {BUILTIN_HARD_SWISH,   0, BYTES},
    {BUILTIN_LEAKY_RELU,   0, NARROW},
    {BUILTIN_LOG,          0, INT8S | INT16S},
    {BUILTIN_LOGISTIC,     0, NARROW},
    {BUILTIN_RELU,         0, NARROW},
    {BUILTIN_RELU6,        0, NARROW},
    {BUILTIN_RELU_N1_TO_1, 0, NARROW},
    {BUILTIN_RSQRT,        0, INT8S | INT16S},
    {BUILTIN_TANH,         0, NARROW},

    {BUILTIN_ADD,                0, NARROW},
    {BUILTIN_MAXIMUM,            0, NARROW},
    {BUILTIN_MINIMUM,            0, NARROW},
    {BUILTIN_MUL,                0, NARROW},
    {BUILTIN_PRELU,              0, NARROW},
    {BUILTIN_SQUARED_DIFFERENCE, 0, NARROW},
    {BUILTIN_SUB,                0, NARROW},

    // With floats, these two are reported with the layers that need them.
    {BUILTIN_DEQUANTIZE, 0, NARROW},
    {BUILTIN_QUANTIZE,   0, NARROW},

    {BUILTIN_ARG_MAX,                      0, BYTES,  check_arg_max},
    {BUILTIN_AVERAGE_POOL_2D,              0, NARROW, check_pool},
    {BUILTIN_BATCH_MATMUL,                 0, INT8S,  check_product},
    {BUILTIN_CONV_2D,                      0, NARROW, check_conv},
    {BUILTIN_DEPTHWISE_CONV_2D,            0, NARROW, check_conv},
    {BUILTIN_FULLY_CONNECTED,              0, NARROW, check_weights},
    {BUILTIN_MAX_POOL_2D,                  0, NARROW, check_pool},
    {BUILTIN_MEAN,                         0, NARROW, check_mean},
    {BUILTIN_REDUCE_MAX,                   0, NARROW},
    {BUILTIN_REDUCE_MIN,                   0, NARROW},
    {BUILTIN_RESIZE_BILINEAR,              0, NARROW, check_resize},
    {BUILTIN_RESIZE_NEAREST_NEIGHBOR,      0, NARROW, check_resize},
    {BUILTIN_SOFTMAX,                      0, NARROW, check_softmax},
    {BUILTIN_SUM,                          0, NARROW},
    {BUILTIN_TRANSPOSE_CONV,               0, NARROW, check_conv_transpose},
    {BUILTIN_UNIDIRECTIONAL_SEQUENCE_LSTM, 0, INT8S | INT16S, check_recurrent},

    {BUILTIN_CONCATENATION, 0, NARROW},
    {BUILTIN_MIRROR_PAD,    0, NARROW},
    {BUILTIN_PAD,           0, NARROW},
    {BUILTIN_PADV2,         0, NARROW},
    {BUILTIN_RESHAPE,       0, NARROW},
    {BUILTIN_SLICE,         0, NARROW},
    {BUILTIN_SPLIT,         0, NARROW},
    {BUILTIN_SPLIT_V,       0, NARROW},
    {BUILTIN_STRIDED_SLICE, 0, NARROW, check_strided_slice},
    {BUILTIN_TILE,          0, NARROW, check_tile},
    {BUILTIN_TRANSPOSE,     0, NARROW, check_transpose},

    {BUILTIN_DIV,          0, NARROW, .substitute = substitute_divide_by_product},
    {BUILTIN_GATHER,       0, NARROW, .substitute = substitute_gather_by_slices},
    {BUILTIN_POW,          0, NARROW, .substitute = substitute_power},
    {BUILTIN_REDUCE_PROD,  0, NARROW, .substitute = substitute_reduce_by_halving},
    {0},
};
// clang-format on

const Profile tflite_ethos_profile = {
    .title = "the Ethos-U NPU",
    .rows = rows,
    .most_rank = IMAGE_RANK,
    .needs_integers = true,
};
