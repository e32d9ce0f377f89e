// Convolutions and pools.
#include "build/idioms.h"
#include "formats/caffe/read/reader.h"

#include <float.h>
#include <limits.h>
#include <string.h>

// Caffe drops a last window that begins behind the input only if there is padding. Without any it
// keeps the window, whose maximum is then the lowest float.
static Value *with_empty_windows(Import *import, Value *pooled, const Value *x,
                                 const Attributes *window) {
    Context *context = import->context;
    if (!window->ceil_mode || window->pads_before[0] || window->pads_before[1])
        return pooled;
    for (int i = 0; i < 2; i++) {
        if (window->kernel[i] >= window->strides[i])
            continue;
        Dim reach = dim_subtract(context, value_dim(x, i + 2), dim_of(window->kernel[i]));
        Dim size = dim_add(context, dim_ceil_divide(context, reach, dim_of(window->strides[i])),
                           dim_of(1));
        Dim missing = dim_subtract(context, size, value_dim(pooled, i + 2));
        if (dim_is(missing, 0))
            continue;
        REQUIRE(context, window->reduction == REDUCTION_MAXIMUM,
                "its last window may lie outside its bottom, where Caffe divides by zero");
        pooled = build_pad_axis(import->builder, pooled, i + 2, dim_of(0), missing,
                                build_scalar_like(import->builder, x, -FLT_MAX));
    }
    return pooled;
}

// A global pool has no window.
static Value *reduced(Import *import, Value *x, const Attributes *window, Reduction reduction) {
    if (!window)
        return build_reduce(import->builder, x, reduction, AXIS(2) | AXIS(3), true);
    Attributes pool = *window;
    pool.reduction = reduction;
    pool.counts_padding = reduction == REDUCTION_MEAN;
    return with_empty_windows(import, BUILD_WITH(import->builder, OP_POOL, &pool, x), x, &pool);
}

static Value *pooled(Import *import, Value *x, const Attributes *window, int64_t method) {
    Builder *builder = import->builder;
    if (method == CAFFE_POOL_MAX || method == CAFFE_POOL_AVE)
        return reduced(import, x, window,
                       method == CAFFE_POOL_MAX ? REDUCTION_MAXIMUM : REDUCTION_MEAN);
    REQUIRE(import->context, method == CAFFE_POOL_STOCHASTIC, "it has the unknown method %lld",
            (long long)method);
    // At test time each value is weighted by itself.
    Value *squares = reduced(import, BUILD(builder, OP_MULTIPLY, x, x), window, REDUCTION_MEAN);
    return BUILD(
        builder, OP_DIVIDE, squares,
        build_with_scalar(builder, OP_ADD, reduced(import, x, window, REDUCTION_MEAN), FLT_MIN));
}

static Attributes read_window(Import *import, const CaffePooling *given) {
    Context *context = import->context;
    const CaffeReader *reader = import->reader;
    REQUIRE(context, !reader->is_binary || !given->has.round_mode,
            "forks of Caffe store its rounding with opposite meanings; convert the prototxt, and "
            "give this file as --weights");
    REQUIRE(context, !given->has.kernel_size || !(given->has.kernel_h || given->has.kernel_w),
            "it has both kernel_size and kernel_h or kernel_w");
    bool has_strides = given->has.stride_h || given->has.stride_w;
    bool has_pads = given->has.pad_h || given->has.pad_w;
    REQUIRE(context, !(has_strides && given->has.stride) && !(has_pads && given->has.pad),
            "it has a stride or pad for both axes, and another for height or width");
    const int64_t kernel[] = {given->kernel_h, given->kernel_w};
    const int64_t strides[] = {given->stride_h, given->stride_w};
    const int64_t pads[] = {given->pad_h, given->pad_w};
    Attributes window = {.ceil_mode = given->ceil_mode && given->round_mode == CAFFE_ROUND_CEIL};
    for (int i = 0; i < 2; i++) {
        window.kernel[i] = caffe_positive(
            import, given->has.kernel_size ? given->kernel_size : kernel[i], "the kernel size");
        window.strides[i] =
            caffe_positive(import, has_strides ? strides[i] : given->stride, "the stride");
        int64_t pad = has_pads ? pads[i] : given->pad;
        REQUIRE(context, pad < window.kernel[i], "its pad must be smaller than its kernel");
        window.pads_before[i] = window.pads_after[i] = (int)pad;
    }
    return window;
}

static Value *import_pooling(Import *import) {
    Builder *builder = import->builder;
    const CaffePooling *given = caffe_layer(import)->pooling_param;
    caffe_require_bottoms(import, 1, 1);
    Value *x = import_image_input(import, 0);
    if (given->global_pooling) {
        REQUIRE(import->context, !given->pad && !given->pad_h && !given->pad_w,
                "global pooling takes no pad");
        return pooled(import, x, NULL, given->pool);
    }
    Attributes window = read_window(import, given);
    Value *y = pooled(import, x, &window, given->pool);
    if (import->output_count < 2 || given->pool != CAFFE_POOL_MAX)
        return y;
    Value *mask = BUILD_WITH(builder, OP_ARG_MAX_POOL, &window, x);
    REQUIRE(import->context, shape_equal(value_shape(mask), value_shape(y)),
            "its last window lies outside its bottom, so that it has no mask");
    return BUNDLE(import->context, y, build_cast(builder, mask, ELEMENT_FLOAT32));
}

// Spatial pyramid pooling: level i has 2^i bins a side.
static Value *import_pyramid(Import *import) {
    enum { MOST_LEVELS = 16 };
    const CaffeSpp *given = caffe_layer(import)->spp_param;
    caffe_require_bottoms(import, 1, 1);
    Value *x = import_image_input(import, 0), *levels[MOST_LEVELS];
    int count = caffe_positive(import, given->pyramid_height, "pyramid_height");
    REQUIRE(import->context, count <= MOST_LEVELS, "it has over %d levels", MOST_LEVELS);
    if (count == 1)
        return pooled(import, x, NULL, given->pool);
    for (int level = 0; level < count; level++) {
        Attributes window = {.ceil_mode = true};
        for (int i = 0; level && i < 2; i++) {
            int64_t size = value_size(x, i + 2), bins = INT64_C(1) << level;
            int kernel = caffe_positive(import, (size + bins - 1) / bins, "the size of a bin");
            window.kernel[i] = window.strides[i] = kernel;
            window.pads_before[i] = window.pads_after[i] = (int)((kernel * bins - size + 1) / 2);
            REQUIRE(import->context, window.pads_before[i] < kernel,
                    "its bottom is too small for %d levels", count);
        }
        Value *bins = pooled(import, x, level ? &window : NULL, given->pool);
        levels[level] = build_flatten(import->builder, bins, 1);
    }
    return build_concat(import->builder, levels, count, 1);
}

// A setting of a convolution: a list for all axes, or a pair for height and width.
typedef struct {
    const char *name;
    ProtoIntegers list;
    bool has_pair;
    int64_t height, width, fallback, lowest;
} WindowSetting;

static void read_setting(Import *import, const WindowSetting *setting, int rank, int *sizes) {
    Context *context = import->context;
    size_t count = setting->list.count;
    REQUIRE(context, !setting->has_pair || (rank == 2 && !count),
            "its %s for height and width needs two spatial axes, and no other %s beside it",
            setting->name, setting->name);
    REQUIRE(context, count <= 1 || count == (size_t)rank, "it has %zu of %s for %d spatial axes",
            count, setting->name, rank);
    for (int i = 0; i < rank; i++) {
        int64_t size = count ? setting->list.items[count > 1 ? i : 0] : setting->fallback;
        if (setting->has_pair)
            size = i ? setting->width : setting->height;
        REQUIRE(context, size >= setting->lowest && size <= INT_MAX, "its %s is %lld",
                setting->name, (long long)size);
        sizes[i] = (int)size;
    }
}

// Fills in the window, and returns the kernel's sizes behind two axes for the channels.
static Shape read_convolution_window(Import *import, int rank, Attributes *window) {
    const CaffeConvolution *given = caffe_layer(import)->convolution_param;
    REQUIRE(import->context, rank >= 1 && rank <= MAX_SPATIAL_RANK,
            "its bottom has %d spatial axes; from 1 to %d are supported", rank, MAX_SPATIAL_RANK);
    const WindowSetting settings[] = {
        {"kernel size", given->kernel_size, given->has.kernel_h || given->has.kernel_w,
         given->kernel_h, given->kernel_w, 0, 1},
        {"stride", given->stride, given->has.stride_h || given->has.stride_w, given->stride_h,
         given->stride_w, 1, 1},
        {"pad", given->pad, given->has.pad_h || given->has.pad_w, given->pad_h, given->pad_w, 0, 0},
        {"dilation", given->dilation, false, 0, 0, 1, 1}};
    WindowSizes kernel = {0};
    int *targets[] = {kernel, window->strides, window->pads_before, window->dilations};
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        read_setting(import, &settings[i], rank, targets[i]);
    memcpy(window->pads_after, window->pads_before, sizeof window->pads_after);
    Shape shape = shape_filled(rank + 2, 1);
    for (int i = 0; i < rank; i++)
        shape.dims[i + 2] = dim_of(kernel[i]);
    return shape;
}

// All axes before the channels are the batch.
static Value *convolve(Import *import, Operator op, const Attributes *window,
                       Value *const *operands, int axis) {
    Builder *builder = import->builder;
    Value *x = operands[0];
    Shape shape = caffe_sizes(x, axis, value_rank(x));
    Dim batch = shape_product(import->context, value_shape(x), 0, axis);
    Value *y =
        BUILD_WITH(builder, op, window,
                   build_reshape(builder, x, shape_inserted(import->context, &shape, 0, batch)),
                   operands[1], operands[2]);
    shape = caffe_sizes(x, 0, axis);
    shape_extend(import->context, &shape, value_shape(y), 1, value_rank(y));
    return build_reshape(builder, y, shape);
}

enum { PLAIN, DEPTHWISE, TRANSPOSED };

static Value *import_convolution(Import *import) {
    Context *context = import->context;
    const CaffeConvolution *given = caffe_layer(import)->convolution_param;
    Value *x = import_input(import, 0);
    int axis = caffe_axis(import, x, given->axis);
    int64_t inputs = value_size(x, axis);
    int outputs = caffe_positive(import, given->num_output, "num_output");
    int groups =
        caffe_positive(import, import->variant == DEPTHWISE ? inputs : given->group, "group");
    REQUIRE(context, inputs % groups == 0 && outputs % groups == 0,
            "%lld input and %d output channels can't form %d groups", (long long)inputs, outputs,
            groups);
    Attributes window = {.groups = groups};
    Shape shape = read_convolution_window(import, value_rank(x) - axis - 1, &window);
    bool is_transposed = import->variant == TRANSPOSED;
    shape.dims[0] = dim_of(is_transposed ? inputs : outputs);
    shape.dims[1] = dim_of((is_transposed ? outputs : inputs) / groups);
    Value *weights = caffe_blob(import, WEIGHT_KERNEL, shape, given->weight_filler);
    if (is_transposed)
        weights = build_swapped_channels(import->builder, weights, groups);
    Value *bias = given->bias_term
                      ? caffe_blob(import, WEIGHT_OFFSET, SIZES(outputs), given->bias_filler)
                      : NULL;
    // Every bottom meets the same weights.
    Value **tops = NEW_ARRAY(context->arena, Value *, import->input_count);
    for (int i = 0; i < import->input_count; i++) {
        Value *bottom = import_input(import, i);
        REQUIRE(context, value_rank(bottom) == value_rank(x), "its bottoms differ in shape");
        tops[i] = convolve(import, is_transposed ? OP_CONV_TRANSPOSE : OP_CONV, &window,
                           (Value *[]){bottom, weights, bias}, axis);
    }
    return value_bundle(context, tops, import->input_count);
}

// A depthwise convolution in which each output picks one tap.
static Value *import_im2col(Import *import) {
    enum { MOST_TAPS = 1024 };
    Builder *builder = import->builder;
    Value *x = caffe_bottom(import);
    int axis = caffe_axis(import, x, caffe_layer(import)->convolution_param->axis);
    Attributes window = {.groups = caffe_positive(import, value_size(x, axis), "the channels")};
    Shape shape = read_convolution_window(import, value_rank(x) - axis - 1, &window);
    int64_t taps = dim_value(shape_count(import->context, &shape));
    REQUIRE(import->context, taps <= MOST_TAPS, "its kernel has over %d taps", MOST_TAPS);
    float *identity = NEW_ARRAY(import->context->arena, float, taps *taps);
    for (int64_t i = 0; i < taps; i++)
        identity[i * taps + i] = 1;
    Shape square = SIZES(taps, taps);
    Value *weights =
        build_expand(builder, build_floats(builder, ELEMENT_FLOAT32, &square, identity),
                     SIZES(window.groups, taps, taps));
    shape.dims[0] = dim_of(window.groups * taps);
    weights = build_folded(builder, build_reshape(builder, weights, shape));
    return convolve(import, OP_CONV, &window, (Value *[]){x, weights, NULL}, axis);
}

const ImportRow caffe_window_imports[] = {
    {"Pooling", import_pooling, 0},
    {"SPP", import_pyramid, 0},
    {"Convolution", import_convolution, PLAIN},
    {"ConvolutionDepthwise", import_convolution, DEPTHWISE},
    {"DepthwiseConvolution", import_convolution, DEPTHWISE},
    {"Deconvolution", import_convolution, TRANSPOSED},
    {"Im2col", import_im2col, 0},
    {0},
};
