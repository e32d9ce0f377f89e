// Convolutions, inner products, and the other layers that are mostly their weights.
#include "build/idioms.h"
#include "formats/caffe/read/reader.h"

#include <limits.h>
#include <string.h>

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
static Shape read_window(Import *import, int rank, Attributes *window) {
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
    for (int i = 1; i < value_rank(y); i++)
        shape_append(import->context, &shape, value_dim(y, i));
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
    Shape shape = read_window(import, value_rank(x) - axis - 1, &window);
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
    Shape shape = read_window(import, value_rank(x) - axis - 1, &window);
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

static Value *import_inner_product(Import *import) {
    Builder *builder = import->builder;
    const CaffeInnerProduct *given = caffe_layer(import)->inner_product_param;
    Value *x = caffe_bottom(import);
    int axis = caffe_axis(import, x, given->axis);
    Dim inputs = shape_product(import->context, value_shape(x), axis, value_rank(x));
    Dim outputs = dim_of(caffe_positive(import, given->num_output, "num_output"));
    Value *weights = caffe_blob(import, WEIGHT_KERNEL,
                                given->transpose ? SHAPE(inputs, outputs) : SHAPE(outputs, inputs),
                                given->weight_filler);
    if (given->transpose)
        weights = build_transpose(builder, weights, PERMUTATION(1, 0));
    Value *bias = given->bias_term
                      ? caffe_blob(import, WEIGHT_OFFSET, SHAPE(outputs), given->bias_filler)
                      : NULL;
    Shape shape = caffe_sizes(x, 0, axis);
    shape_append(import->context, &shape, inputs);
    return BUILD(builder, OP_DENSE, build_reshape(builder, x, shape), weights, bias);
}

static Value *import_embed(Import *import) {
    Builder *builder = import->builder;
    const CaffeEmbed *given = caffe_layer(import)->embed_param;
    int outputs = caffe_positive(import, given->num_output, "num_output");
    int rows = caffe_positive(import, given->input_dim, "input_dim");
    Value *table = caffe_blob(import, WEIGHT_KERNEL, SIZES(rows, outputs), NULL);
    Value *bias = given->bias_term ? caffe_blob(import, WEIGHT_OFFSET, SIZES(outputs), NULL) : NULL;
    Value *indices = build_cast(builder, caffe_bottom(import), ELEMENT_INT32);
    return build_affine(builder, BUILD(builder, OP_GATHER, table, indices), NULL, bias);
}

static Value *import_parameter(Import *import) {
    caffe_require_bottoms(import, 0, 0);
    Shape shape = caffe_shape(import->context, caffe_layer(import)->parameter_param->shape);
    return caffe_blob(import, WEIGHT_OFFSET, shape, NULL);
}

const ImportRow caffe_weighted_rows[] = {
    {"Convolution", import_convolution, PLAIN},
    {"ConvolutionDepthwise", import_convolution, DEPTHWISE},
    {"DepthwiseConvolution", import_convolution, DEPTHWISE},
    {"Deconvolution", import_convolution, TRANSPOSED},
    {"Im2col", import_im2col, 0},
    {"InnerProduct", import_inner_product, 0},
    {"Embed", import_embed, 0},
    {"Parameter", import_parameter, 0},
    {0},
};
