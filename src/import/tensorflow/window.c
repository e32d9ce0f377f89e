// Convolutions and pools.
#include "ops/window.h"
#include "import/tensorflow/operators.h"

#include <inttypes.h>

static int first_spatial_axis(const Attributes *window) {
    return window->channels_last ? 1 : 2;
}

// From a list that has an entry for the batch and the channels too. An empty one means ones.
static void read_window(Import *import, Integers list, const char *what, const Attributes *window,
                        int *sizes) {
    Context *context = import->context;
    int rank = import->variant + 2;
    REQUIRE(context, !list.count || list.count == (size_t)rank, "%s must have %d entries", what,
            rank);
    REQUIRE(context,
            !list.count || (list.items[0] == 1 && list.items[channel_axis_of(window, rank)] == 1),
            "%s must be 1 along the batch and the channels", what);
    for (int i = 0; i < rank - 2; i++) {
        sizes[i] =
            list.count ? checked_int(context, list.items[first_spatial_axis(window) + i]) : 1;
        REQUIRE(context, sizes[i] > 0, "%s must be positive", what);
    }
}

// The variant of an operator with a window is its number of spatial axes.
static Attributes read_window_attributes(Import *import, const Value *x, Integers strides) {
    enum { VALID, SAME, EXPLICIT };
    static const char *const paddings[] = {"VALID", "SAME", "EXPLICIT", NULL};
    Context *context = import->context;
    int rank = import->variant + 2, padding = import_choice(import, "padding", paddings, -1);
    REQUIRE(context, value_rank(x) == rank, "its input must have %d axes, but is %s", rank,
            shape_text(context, value_shape(x)));
    REQUIRE(context, padding >= 0 && strides.count, "it needs padding and strides");
    Attributes window = {.channels_last = tensorflow_is_channels_last(import),
                         .padding = padding == SAME ? PADDING_SAME_UPPER : PADDING_EXPLICIT};
    read_window(import, strides, "strides", &window, window.strides);
    read_window(import, import_integers(import, "dilations"), "dilations", &window,
                window.dilations);
    Integers pads = import_integers(import, "explicit_paddings");
    REQUIRE(context, pads.count == (padding == EXPLICIT ? 2 * (size_t)rank : 0),
            "explicit_paddings doesn't fit the padding");
    for (size_t i = 0; i < pads.count; i++) {
        int spatial = (int)i / 2 - first_spatial_axis(&window);
        bool is_spatial = spatial >= 0 && spatial < rank - 2;
        REQUIRE(context, is_spatial ? pads.items[i] >= 0 : pads.items[i] == 0,
                "explicit_paddings can't hold %" PRId64 " there", pads.items[i]);
        if (is_spatial)
            (i % 2 ? window.pads_after : window.pads_before)[spatial] =
                checked_int(context, pads.items[i]);
    }
    return window;
}

// From [kernel..., a, b] to [b, a, kernel...].
static Value *filter_of(Import *import, int index) {
    Value *filter = import_input(import, index);
    int rank = import->variant + 2;
    REQUIRE(import->context, value_rank(filter) == rank, "its filter must have %d axes, but is %s",
            rank, shape_text(import->context, value_shape(filter)));
    return build_transpose(import->builder, filter,
                           permutation_then(permutation_moving(rank, rank - 2, 0),
                                            permutation_moving(rank, rank - 1, 0)));
}

static Value *import_conv(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0), *weights = filter_of(import, 1);
    Attributes window = read_window_attributes(import, x, import_integers(import, "strides"));
    Dim channels = value_dim(x, channel_axis_of(&window, value_rank(x)));
    int64_t seen = value_size(weights, 1);
    if (dim_is_known(channels)) {
        REQUIRE(context, seen && dim_value(channels) % seen == 0,
                "its input has %s channels, but its filter takes %" PRId64,
                dim_text(context, channels), seen);
        window.groups = checked_int(context, dim_value(channels) / seen);
    }
    return BUILD_WITH(import->builder, OP_CONV, &window, x, weights);
}

// What optimize_for_inference makes of a MirrorPad, and maybe a resize, before a convolution.
static Value *import_fused_conv(Import *import) {
    bool resizes = import->input_count == 4;
    Value *x = resizes ? tensorflow_import_bilinear(import) : import_input(import, 0);
    x = tensorflow_padded(import, x, 1 + resizes, true, NULL);
    Attributes window = read_window_attributes(import, x, import_integers(import, "strides"));
    return BUILD_WITH(import->builder, OP_CONV, &window, x, filter_of(import, 2 + resizes));
}

// The filter is [height, width, channels, multiplier].
static Value *import_depthwise(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *filter = filter_of(import, 1);
    Attributes window = read_window_attributes(import, x, import_integers(import, "strides"));
    window.groups = checked_int(import->context, value_size(filter, 1));
    Value *weights = build_reshape(builder, build_move_axis(builder, filter, 0, 1),
                                   SHAPE(shape_product(import->context, value_shape(filter), 0, 2),
                                         dim_of(1), value_dim(filter, 2), value_dim(filter, 3)));
    return BUILD_WITH(builder, OP_CONV, &window, x, weights);
}

// Sets the pads that give the result its requested size, along one axis.
static void fit_transposed(Context *context, Attributes *window, int i, Dim input, Dim output,
                           int64_t kernel) {
    int64_t stride = window->strides[i];
    int64_t reach = checked_multiply(context, kernel - 1, window->dilations[i]) + 1;
    Dim covered = dim_multiply(context, input, dim_of(stride));
    Dim excess = dim_subtract(context, dim_add(context, covered, dim_of(reach - stride)), output);
    int64_t pads = dim_required(context, excess, "the size of a transposed convolution's result");
    int64_t most =
        window->padding ? reach - 1 : (int64_t)window->pads_before[i] + window->pads_after[i];
    REQUIRE(context, pads <= most && pads > most - stride,
            "a result of size %s doesn't fit an input of size %s", dim_text(context, output),
            dim_text(context, input));
    if (window->padding)
        window->pads_before[i] = checked_int(context, MAXIMUM(pads, 0) / 2);
    window->pads_after[i] = checked_int(context, pads - window->pads_before[i]);
}

// The gradient of a convolution with respect to its input, whose shape is given.
static Value *import_conv_transpose(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = import_input(import, 2), *filter = filter_of(import, 1);
    Attributes window = read_window_attributes(import, x, import_integers(import, "strides"));
    Shape result = tensorflow_shape(import, 0);
    int rank = value_rank(x), first = first_spatial_axis(&window);
    bool is_whole = result.rank == rank;
    REQUIRE(context, is_whole || result.rank == rank - 2, "input_sizes must have %d entries", rank);
    for (int i = 0; i < rank - 2; i++)
        fit_transposed(context, &window, i, value_dim(x, first + i),
                       result.dims[is_whole ? first + i : i], value_size(filter, 2 + i));
    window.padding = PADDING_EXPLICIT;

    Value *weights = build_move_axis(builder, filter, 0, 1);
    Dim channels = is_whole ? result.dims[channel_axis_of(&window, rank)] : value_dim(weights, 0);
    REQUIRE(context, !dim_is_known(channels) || dim_equal(channels, value_dim(weights, 0)),
            "its result has %s channels, but its filter gives %s", dim_text(context, channels),
            dim_text(context, value_dim(weights, 0)));
    if (string_starts_with(import->row->name, "Depthwise"))
        window.groups = checked_int(context, value_size(weights, 0));
    return BUILD_WITH(builder, OP_CONV_TRANSPOSE, &window, x, weights);
}

static Attributes pool_window(Import *import) {
    bool has_operands = import->input_count > 1;
    Integers kernel = has_operands ? import_constant_integers(import, 1, "ksize")
                                   : import_integers(import, "ksize");
    Integers strides = has_operands ? import_constant_integers(import, 2, "strides")
                                    : import_integers(import, "strides");
    Attributes window = read_window_attributes(import, import_input(import, 0), strides);
    REQUIRE(import->context, kernel.count, "it needs ksize");
    read_window(import, kernel, "ksize", &window, window.kernel);
    return window;
}

static Value *import_pool(Import *import) {
    Attributes window = pool_window(import);
    window.reduction =
        string_starts_with(import->row->name, "Max") ? REDUCTION_MAXIMUM : REDUCTION_MEAN;
    return BUILD_WITH(import->builder, OP_POOL, &window, import_input(import, 0));
}

// Its positions count through the channels as well, and through the batch if asked to.
static Value *import_pool_with_positions(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *pooled = import_pool(import);
    Attributes window = pool_window(import);
    Dim channels = value_dim(x, 3);
    Value *positions = build_affine(builder, BUILD_WITH(builder, OP_ARG_MAX_POOL, &window, x),
                                    build_size(builder, ELEMENT_INT64, channels),
                                    build_iota(builder, ELEMENT_INT64, channels));
    if (import_flag(import, "include_batch_in_index", false)) {
        Value *images = build_iota(builder, ELEMENT_INT64, value_dim(x, 0));
        Dim image_size = shape_product(import->context, value_shape(x), 1, 4);
        positions = build_affine(builder, build_along_axis(builder, images, 0, 4),
                                 build_size(builder, ELEMENT_INT64, image_size), positions);
    }
    Element element = tensorflow_element_attribute(import, "Targmax", ELEMENT_INT64);
    return BUNDLE(import->context, pooled, build_cast(builder, positions, element));
}

// A convolution whose filter copies each tap to a channel of its own.
static Value *import_patches(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = import_input(import, 0);
    Attributes window = read_window_attributes(import, x, import_integers(import, "strides"));
    WindowSizes kernel;
    read_window(import, import_integers(import, "ksizes"), "ksizes", &window, kernel);
    read_window(import, import_integers(import, "rates"), "rates", &window, window.dilations);
    Dim taps = dim_of((int64_t)kernel[0] * kernel[1]), channels = dim_of(value_size(x, 3));
    Dim depth = dim_multiply(context, taps, channels);
    Value *tap =
        build_with_scalar(builder, OP_FLOOR_MODULO, build_iota(builder, ELEMENT_INT32, depth),
                          (double)dim_value(taps));
    Value *picks = BUILD_WITH(builder, OP_ONE_HOT, ATTRIBUTES(.axis = 1, .count = taps), tap,
                              build_scalar_like(builder, x, 0), build_scalar_like(builder, x, 1));
    window.groups = checked_int(context, dim_value(channels));
    Value *by_channel =
        BUILD_WITH(builder, OP_CONV, &window, x,
                   build_reshape(builder, picks,
                                 SHAPE(depth, dim_of(1), dim_of(kernel[0]), dim_of(kernel[1]))));
    return BUILD_WITH(builder, OP_CHANNEL_SHUFFLE, ATTRIBUTES(.axis = 3, .groups = window.groups),
                      by_channel);
}

Value *tensorflow_channel_vector(Import *import, int index, const Value *x, int axis) {
    Value *vector = import_input(import, index);
    Dim channels = value_dim(x, axis);
    REQUIRE(import->context,
            value_rank(vector) == 1 &&
                (!dim_is_known(channels) || !dim_is_known(value_dim(vector, 0)) ||
                 dim_equal(channels, value_dim(vector, 0))),
            "input %d must be a vector of %s numbers, but is %s", index,
            dim_text(import->context, channels), shape_text(import->context, value_shape(vector)));
    return axis == value_rank(x) - 1
               ? vector
               : build_along_axis(import->builder, vector, axis, value_rank(x));
}

int tensorflow_channel_axis(Import *import, const Value *x) {
    REQUIRE(import->context, value_rank(x) >= 2, "its input needs at least two axes");
    return tensorflow_is_channels_last(import) ? value_rank(x) - 1 : 1;
}

static Value *import_bias_add(Import *import) {
    Value *x = import_input(import, 0);
    return BUILD(import->builder, OP_ADD, x,
                 tensorflow_channel_vector(import, 1, x, tensorflow_channel_axis(import, x)));
}

const ImportRow tensorflow_shared_window_imports[] = {
    {"Conv2D", import_conv, 2},
    {"FusedPadConv2D", import_fused_conv, 2},
    {"FusedResizeAndPadConv2D", import_fused_conv, 2},
    {"Conv3D", import_conv, 3},
    {"DepthwiseConv2dNative", import_depthwise, 2},
    {"Conv2DBackpropInput", import_conv_transpose, 2},
    {"Conv3DBackpropInputV2", import_conv_transpose, 3},
    {"DepthwiseConv2dNativeBackpropInput", import_conv_transpose, 2},
    {"MaxPool", import_pool, 2},
    {"MaxPoolV2", import_pool, 2},
    {"MaxPool3D", import_pool, 3},
    {"AvgPool", import_pool, 2},
    {"AvgPool3D", import_pool, 3},
    {"MaxPoolWithArgmax", import_pool_with_positions, 2},
    {"ExtractImagePatches", import_patches, 2},
    {"BiasAdd", import_bias_add, 0},
    {"BiasAddV1", import_bias_add, 0},
    {0},
};
