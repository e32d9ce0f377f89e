// Convolutions, pools and upsampling. A row's variant is its number of spatial axes.
#include "build/idioms.h"
#include "build/pooling.h"
#include "formats/torch7/read/model.h"

#include <string.h>

// A setting has a field for each axis, as in kT, kH and kW.
static const char *axis_key(Import *import, const char *stem, int axis) {
    return string_format(import->context->arena, "%s%c", stem, "THW"[3 - import->variant + axis]);
}

// The earliest releases have one `padding`, and pT, pH and pW for volumes.
static Attributes read_window(Import *import) {
    Attributes window = {.groups = import_positive(import, "groups", 1)};
    for (int i = 0; i < import->variant; i++) {
        int pad = import_int(import, axis_key(import, "pad", i),
                             import_int(import, axis_key(import, "p", i), 0));
        window.kernel[i] = import_positive(import, axis_key(import, "k", i), 0);
        window.strides[i] = import_positive(import, axis_key(import, "d", i), 1);
        window.dilations[i] = import_positive(import, axis_key(import, "dilation", i), 1);
        window.pads_before[i] = window.pads_after[i] = import_int(import, "padding", pad);
        REQUIRE(import->context, window.pads_before[i] >= 0, "its padding is negative");
    }
    return window;
}

static Value *batched_input(Import *import) {
    return torch7_batched_input(import, import->variant + 2);
}

// With all its axes, which some classes join into a matrix.
static Value *read_kernel(Import *import, const Attributes *window) {
    Value *weight = torch7_weight(import, "weight");
    Shape shape = SHAPE(value_dim(weight, 0), dim_of(-1));
    for (int i = 0; i < import->variant; i++)
        shape_append(import->context, &shape, dim_of(window->kernel[i]));
    return build_reshape_inferring(import->builder, weight, (DimList){shape.rank, shape.dims});
}

static Value *convolve(Import *import, Operator op, const Attributes *window, Value *weights,
                       Value *bias) {
    return torch7_as_input(
        import, BUILD_WITH(import->builder, op, window, batched_input(import), weights, bias));
}

static Value *import_convolution(Import *import) {
    Attributes window = read_window(import);
    return convolve(import, OP_CONV, &window, read_kernel(import, &window),
                    torch7_optional_weight(import, "bias"));
}

// Its weights have the input channels first, except those for volumes from before `adjW`.
static Value *import_full_convolution(Import *import) {
    Attributes window = read_window(import);
    for (int i = 0; i < import->variant; i++)
        window.pads_after[i] =
            checked_int(import->context, (int64_t)window.pads_after[i] -
                                             import_int(import, axis_key(import, "adj", i), 0));
    Value *weights = read_kernel(import, &window);
    if (import->variant == 2 || torch7_own(import, "adjW"))
        weights = build_swapped_channels(import->builder, weights, window.groups);
    return convolve(import, OP_CONV_TRANSPOSE, &window, weights,
                    torch7_optional_weight(import, "bias"));
}

// Its weights and its bias are [multiplier, channels, ...].
static Value *import_depthwise(Import *import) {
    Builder *builder = import->builder;
    Attributes window = read_window(import);
    Value *weights = build_move_axis(builder, read_kernel(import, &window), 0, 1);
    Value *bias = torch7_optional_weight(import, "bias");
    Shape pairs = SHAPE(value_dim(weights, 1), value_dim(weights, 0));
    window.groups = checked_int(import->context, value_size(weights, 0));
    weights = build_reshape(builder, weights,
                            SHAPE(shape_count(import->context, &pairs), dim_of(1),
                                  value_dim(weights, 2), value_dim(weights, 3)));
    if (bias)
        bias = build_vector(builder,
                            build_move_axis(builder, build_reshape(builder, bias, pairs), 0, 1));
    return convolve(import, OP_CONV, &window, weights, bias);
}

// A table gives the input and the output channel of each kernel.
static Value *import_convolution_map(Import *import) {
    Builder *builder = import->builder;
    Attributes window = read_window(import);
    Value *bias = torch7_weight(import, "bias");
    Value *links = build_cast(builder, torch7_weight(import, "connTable"), ELEMENT_INT32);
    REQUIRE(import->context, value_rank(links) == 2, "its table of connections is no matrix");
    links = build_with_scalar(builder, OP_SUBTRACT, build_reverse(builder, links, AXIS(1)), 1);
    Shape shape = SHAPE(value_dim(bias, 0), value_dim(batched_input(import), 1),
                        dim_of(window.kernel[0]), dim_of(window.kernel[1]));
    Value *weights = BUILD_WITH(builder, OP_SCATTER_ND, ATTRIBUTES(.reduction = REDUCTION_SUM),
                                build_filled(builder, ELEMENT_FLOAT32, &shape, 0), links,
                                torch7_weight(import, "weight"));
    Value *folded = build_folded(builder, weights);
    return convolve(import, OP_CONV, &window, folded ? folded : weights, bias);
}

// These take [batch, time, features]. cuDNN's lays time along the height.
static Attributes read_temporal_window(Import *import) {
    bool is_tall = string_starts_with(import->row->name, "cudnn.");
    int pad = is_tall ? import_int(import, "padH", 0) : 0;
    return (Attributes){.kernel = {import_positive(import, is_tall ? "kH" : "kW", 0)},
                        .strides = {import_positive(import, is_tall ? "dH" : "dW", 1)},
                        .pads_before = {pad},
                        .pads_after = {pad},
                        .reduction = REDUCTION_MAXIMUM};
}

static Value *across_time(Import *import, Operator op, const Attributes *window, Value *weights,
                          Value *bias) {
    Builder *builder = import->builder;
    Value *operands[] = {build_move_axis(builder, batched_input(import), 2, 1), weights, bias};
    Value *y = build_node(builder, &(NodeSpec){op, operands, weights ? 3 : 1, window});
    return torch7_as_input(import, build_move_axis(builder, y, 1, 2));
}

static Value *import_temporal_convolution(Import *import) {
    Attributes window = read_temporal_window(import);
    Value *weight = torch7_weight(import, "weight");
    Dim sizes[] = {value_dim(weight, 0), dim_of(window.kernel[0]), dim_of(-1)};
    weight = build_reshape_inferring(import->builder, weight, (DimList){3, sizes});
    return across_time(import, OP_CONV, &window, build_move_axis(import->builder, weight, 2, 1),
                       torch7_optional_weight(import, "bias"));
}

static Value *import_temporal_pool(Import *import) {
    Attributes window = read_temporal_window(import);
    return across_time(import, OP_POOL, &window, NULL, NULL);
}

// Without padding, Torch keeps a last window even if it lies wholly beyond the input.
static Attributes read_pool(Import *import, const Value *x, Reduction reduction) {
    Context *context = import->context;
    Attributes window = read_window(import);
    window.reduction = reduction;
    window.ceil_mode = import_flag(import, "ceil_mode", false);
    for (int i = 0; window.ceil_mode && i < import->variant; i++) {
        Dim size = value_dim(x, 2 + i), stride = dim_of(window.strides[i]);
        Dim steps =
            dim_ceil_divide(context, dim_subtract(context, size, dim_of(window.kernel[i])), stride);
        REQUIRE(context,
                window.pads_before[i] || window.strides[i] <= window.kernel[i] ||
                    !dim_at_most(context, size, dim_multiply(context, steps, stride)),
                "its last window holds nothing");
    }
    return window;
}

static Value *import_max_pool(Import *import) {
    Value *x = batched_input(import);
    Attributes window = read_pool(import, x, REDUCTION_MAXIMUM);
    return torch7_as_input(import, BUILD_WITH(import->builder, OP_POOL, &window, x));
}

static Value *pooled_mean(Import *import, bool divides) {
    Value *x = batched_input(import);
    Attributes window = read_pool(import, x, REDUCTION_MEAN);
    window.counts_padding = import_flag(import, "count_include_pad", true);
    Value *y = BUILD_WITH(import->builder, OP_POOL, &window, x);
    return divides ? y
                   : build_with_scalar(import->builder, OP_MULTIPLY, y,
                                       (double)window.kernel[0] * window.kernel[1]);
}

// The first release of nn's gave the sum, and has no field `divide`.
static Value *import_average_pool(Import *import) {
    bool may_sum = string_equal(import->row->name, "nn.SpatialAveragePooling");
    return torch7_as_input(import, pooled_mean(import, import_flag(import, "divide", !may_sum)));
}

static Value *import_subsampling(Import *import) {
    Builder *builder = import->builder;
    Value *scale =
        build_along_axis(builder, build_vector(builder, torch7_weight(import, "weight")), 1, 4);
    Value *bias =
        build_along_axis(builder, build_vector(builder, torch7_weight(import, "bias")), 1, 4);
    return torch7_as_input(import, build_affine(builder, pooled_mean(import, false), scale, bias));
}

static Value *import_adaptive_pool(Import *import) {
    Shape counts = SIZES(import_positive(import, "H", 0), import_positive(import, "W", 0));
    Reduction reduction = strstr(import->row->name, "Max") ? REDUCTION_MAXIMUM : REDUCTION_MEAN;
    return torch7_as_input(import, build_adaptive_pool(import->builder, batched_input(import),
                                                       &counts, reduction, false));
}

// The node has the pool's fields, and the pool's input as its second.
static Value *import_unpool(Import *import) {
    Builder *builder = import->builder;
    Value *x = batched_input(import), *pooled = import_optional(import, 1);
    REQUIRE(import->context, pooled, "its pool doesn't come before it");
    if (value_rank(pooled) == 3)
        pooled = build_unsqueeze(builder, pooled, AXIS(0));
    REQUIRE(import->context, value_rank(pooled) == 4, "its pool's input is no image");
    Attributes window = read_pool(import, pooled, REDUCTION_MAXIMUM);
    Value *positions = BUILD_WITH(builder, OP_ARG_MAX_POOL, &window, pooled);
    REQUIRE(import->context, shape_may_equal(value_shape(x), value_shape(positions)),
            "its input is %s, but its pool gave %s", shape_text(import->context, value_shape(x)),
            shape_text(import->context, value_shape(positions)));
    return torch7_as_input(import, build_unpooled(builder, x, positions, *value_shape(pooled), 2));
}

static Value *import_upsampling(Import *import) {
    Value *x = batched_input(import);
    bool is_linear = string_ends_with(import->row->name, "Bilinear");
    Attributes resize = {.shape = *value_shape(x),
                         .axes = axes_range(2, 4),
                         .interpolation = is_linear ? INTERPOLATION_LINEAR : INTERPOLATION_NEAREST,
                         .coordinates =
                             is_linear ? COORDINATES_ALIGN_CORNERS : COORDINATES_ASYMMETRIC};
    for (int axis = 2; axis < 4; axis++)
        resize.shape.dims[axis] =
            torch7_own(import, "scale_factor")
                ? dim_multiply(import->context, value_dim(x, axis),
                               dim_of(import_positive(import, "scale_factor", 0)))
                : dim_of(import_positive(import, axis == 2 ? "oheight" : "owidth", 0));
    return torch7_as_input(import, BUILD_WITH(import->builder, OP_RESIZE, &resize, x));
}

const ImportRow torch7_window_imports[] = {
    {"nn.SpatialConvolution", import_convolution, 2},
    {"nn.SpatialConvolutionMM", import_convolution, 2},
    {"nn.SpatialConvolutionMap", import_convolution_map, 2},
    {"nn.SpatialDepthWiseConvolution", import_depthwise, 2},
    {"nn.SpatialDilatedConvolution", import_convolution, 2},
    {"nn.SpatialFullConvolution", import_full_convolution, 2},
    {"nn.TemporalConvolution", import_temporal_convolution, 1},
    {"nn.VolumetricConvolution", import_convolution, 3},
    {"nn.VolumetricDilatedConvolution", import_convolution, 3},
    {"nn.VolumetricFullConvolution", import_full_convolution, 3},
    {"cudnn.SpatialConvolution", import_convolution, 2},
    {"cudnn.SpatialDilatedConvolution", import_convolution, 2},
    {"cudnn.SpatialFullConvolution", import_full_convolution, 2},
    {"cudnn.TemporalConvolution", import_temporal_convolution, 1},
    {"cudnn.VolumetricConvolution", import_convolution, 3},
    {"cudnn.VolumetricFullConvolution", import_full_convolution, 3},

    {"nn.SpatialAdaptiveAveragePooling", import_adaptive_pool, 2},
    {"nn.SpatialAdaptiveMaxPooling", import_adaptive_pool, 2},
    {"nn.SpatialAveragePooling", import_average_pool, 2},
    {"nn.SpatialDilatedMaxPooling", import_max_pool, 2},
    {"nn.SpatialMaxPooling", import_max_pool, 2},
    {"nn.SpatialMaxUnpooling", import_unpool, 2},
    {"nn.SpatialSubSampling", import_subsampling, 2},
    {"nn.TemporalMaxPooling", import_temporal_pool, 1},
    {"nn.VolumetricAveragePooling", import_average_pool, 3},
    {"nn.VolumetricMaxPooling", import_max_pool, 3},
    {"cudnn.SpatialAveragePooling", import_average_pool, 2},
    {"cudnn.SpatialMaxPooling", import_max_pool, 2},
    {"cudnn.VolumetricAveragePooling", import_average_pool, 3},
    {"cudnn.VolumetricMaxPooling", import_max_pool, 3},

    {"nn.SpatialUpSamplingBilinear", import_upsampling, 2},
    {"nn.SpatialUpSamplingNearest", import_upsampling, 2},
    {0},
};
