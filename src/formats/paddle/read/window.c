// Convolutions and pools.
#include "build/deformable.h"
#include "build/idioms.h"
#include "build/pooling.h"
#include "formats/paddle/read/reader.h"

static Value *image_of(Import *import, int index) {
    return paddle_ranked(import, index, 3, 2 + MAX_SPATIAL_RANK);
}

static Dim spatial_size(const Value *x, const Attributes *window, int axis) {
    return value_dim(x, axis + (window->channels_last ? 1 : 2));
}

// "paddings" has a number for each axis, or a pair. SAME also cancels any dilation.
static Attributes window_of(Import *import, int rank) {
    enum { EXPLICIT, VALID, SAME };
    static const char *const algorithms[] = {"EXPLICIT", "VALID", "SAME", NULL};
    Attributes window = {.channels_last = paddle_is_channels_last(import, "data_format")};
    int algorithm = import_choice(import, "padding_algorithm", algorithms, EXPLICIT);
    int each = import_integers(import, "paddings").count == 2 * (size_t)rank ? 2 : 1;
    int pads[2 * MAX_SPATIAL_RANK];
    import_window_sizes(import, "paddings", each * rank, 0, pads);
    import_window_sizes(import, "strides", rank, 1, window.strides);
    import_window_sizes(import, "dilations", rank, 1, window.dilations);
    window.padding = algorithm == SAME ? PADDING_SAME_UPPER : PADDING_EXPLICIT;
    for (int i = 0, at = 0; i < rank; i++, at += each) {
        window.pads_before[i] = algorithm == EXPLICIT ? pads[at] : 0;
        window.pads_after[i] = algorithm == EXPLICIT ? pads[at + each - 1] : 0;
        window.dilations[i] = algorithm == SAME ? 1 : window.dilations[i];
    }
    return window;
}

static Attributes convolution_window(Import *import) {
    Attributes window = window_of(import, value_rank(image_of(import, 0)) - 2);
    window.groups = import_positive(import, "groups", 1);
    return window;
}

static Value *import_conv(Import *import) {
    Attributes window = convolution_window(import);
    return BUILD_WITH(import->builder, OP_CONV, &window, import_input(import, 0),
                      import_input(import, 1));
}

// SAME crops by as much as a convolution of the same input would pad.
static void crop_as_same(Context *context, Attributes *window, const Value *x,
                         const Value *weights) {
    for (int i = 0; i < value_rank(x) - 2; i++) {
        int64_t stride = window->strides[i];
        Dim rest = dim_floor_modulo(context, spatial_size(x, window, i), dim_of(stride));
        int64_t last = dim_required(context, rest, "with SAME padding, the size of the input");
        int total =
            checked_int(context, MAXIMUM(value_size(weights, 2 + i) - (last ? last : stride), 0));
        window->pads_before[i] = total / 2;
        window->pads_after[i] = total - total / 2;
    }
    window->padding = PADDING_EXPLICIT;
}

// The result is longer by "output_padding", or by what it takes to reach "output_size".
static Value *import_conv_transpose(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Attributes window = convolution_window(import);
    Value *x = import_input(import, 0);
    int rank = value_rank(x) - 2;
    Value *weights = build_swapped_channels(builder, paddle_ranked(import, 1, rank + 2, rank + 2),
                                            window.groups);
    if (window.padding != PADDING_EXPLICIT)
        crop_as_same(context, &window, x, weights);
    WindowSizes extra;
    import_window_sizes(import, "output_padding", rank, 0, extra);
    DimList sizes = paddle_sizes(import, 2, "output_size", ANY_SIZE);
    REQUIRE(context, !sizes.count || sizes.count == rank, "its 'output_size' needs %d numbers",
            rank);
    const Value *plain = BUILD_WITH(builder, OP_CONV_TRANSPOSE, &window, x, weights);
    for (int i = 0; i < rank; i++) {
        Dim more = sizes.count
                       ? dim_subtract(context, sizes.items[i], spatial_size(plain, &window, i))
                       : dim_of(extra[i]);
        int added = checked_int(context, dim_required(context, more, "its 'output_size'"));
        window.pads_after[i] = checked_int(context, (int64_t)window.pads_after[i] - added);
    }
    return BUILD_WITH(builder, OP_CONV_TRANSPOSE, &window, x, weights);
}

static Value *import_deformable_conv(Import *import) {
    import_ignore(import, "im2col_step");
    DeformableConv layer = {import_image_input(import, 0), import_input(import, 2),
                            import_input(import, 1), import_optional(import, 3),
                            .offset_groups = import_positive(import, "deformable_groups", 1)};
    return build_deformable_conv(import->builder, &layer, convolution_window(import));
}

// Pools

// Under "ceil_mode" Paddle keeps a last window that holds nothing of the input.
static void require_full_windows(Context *context, const Value *x, const Attributes *window) {
    for (int i = 0; window->ceil_mode && i < value_rank(x) - 2; i++) {
        int64_t before = window->pads_before[i], after = window->pads_after[i];
        int64_t stride = window->strides[i];
        if (after + stride <= window->kernel[i])
            continue;
        int64_t size = dim_required(context, spatial_size(x, window, i), "the size of its input");
        int64_t room = size + before + after - window->kernel[i];
        REQUIRE(context, (room + stride - 1) / stride * stride < size + before,
                "at this size its last window lies wholly outside the input");
    }
}

// Fills in the kernel and gives true; or, for an adaptive or global pool, the result's sizes.
static bool pool_window(Import *import, const Value *x, Attributes *window, Shape *counts) {
    Context *context = import->context;
    int rank = value_rank(x) - 2;
    *window = window_of(import, rank);
    window->ceil_mode = import_flag(import, "ceil_mode", false) && !window->padding;
    *counts = shape_of_list(context, paddle_sizes(import, 1, "kernel_size", ANY_SIZE));
    bool is_adaptive = import_flag(import, "adaptive", false);
    if (import_flag(import, "global_pooling", false)) {
        *counts = shape_filled(rank, 1);
        return false;
    }
    REQUIRE(context, counts->rank == rank, "its 'kernel_size' needs %d numbers", rank);
    for (int i = 0; i < rank; i++) {
        REQUIRE(context, !dim_at_most(context, counts->dims[i], dim_of(0)),
                "its 'kernel_size' must be positive");
        if (!is_adaptive)
            window->kernel[i] =
                checked_int(context, dim_required(context, counts->dims[i], "its 'kernel_size'"));
    }
    if (!is_adaptive)
        require_full_windows(context, x, window);
    return !is_adaptive;
}

// A mean that isn't exclusive counts as much padding after the input as there is before it.
static void require_even_padding(Context *context, const Attributes *window, int rank) {
    for (int i = 0; i < rank; i++)
        REQUIRE(context,
                window->padding ? window->strides[i] == 1 && window->kernel[i] % 2
                                : window->pads_before[i] == window->pads_after[i],
                "nnferry reads a mean that counts its padding only if both sides have the same");
}

static Value *import_pool(Import *import) {
    Value *x = image_of(import, 0);
    bool is_mean = import_choice(import, "pooling_type", (const char *[]){"max", "avg", NULL}, 0);
    bool is_exclusive = import_flag(import, "exclusive", true);
    Attributes window;
    Shape counts;
    bool slides = pool_window(import, x, &window, &counts);
    window.reduction = is_mean ? REDUCTION_MEAN : REDUCTION_MAXIMUM;
    if (!slides)
        return build_adaptive_pool(import->builder, x, &counts, window.reduction,
                                   window.channels_last);
    window.counts_padding = is_mean && !is_exclusive;
    if (window.counts_padding)
        require_even_padding(import->context, &window, counts.rank);
    return BUILD_WITH(import->builder, OP_POOL, &window, x);
}

static Value *import_max_pool_with_index(Import *import) {
    Builder *builder = import->builder;
    Value *x = image_of(import, 0);
    Attributes window;
    Shape counts;
    if (!pool_window(import, x, &window, &counts)) {
        window = (Attributes){0};
        bool is_global = dim_is(shape_count(import->context, &counts), 1);
        if (is_global || !adaptive_pool_is_window(x, &counts, &window))
            return build_adaptive_pool(builder, x, &counts, REDUCTION_MAXIMUM, false);
    }
    window.reduction = REDUCTION_MAXIMUM;
    return BUNDLE(
        import->context, BUILD_WITH(builder, OP_POOL, &window, x),
        build_cast(builder, BUILD_WITH(builder, OP_ARG_MAX_POOL, &window, x), ELEMENT_INT32));
}

static Value *import_unpool(Import *import) {
    Value *x = import_image_input(import, 0);
    import_ignore(import, "ksize strides padding");
    REQUIRE(import->context, !paddle_is_channels_last(import, "data_format"),
            "its channels must come first");
    DimList sizes = paddle_sizes(import, 2, "output_size", ANY_SIZE);
    REQUIRE(import->context, sizes.count == 2, "its 'output_size' needs 2 numbers");
    return build_unpooled(import->builder, x, import_input(import, 1),
                          SHAPE(value_dim(x, 0), value_dim(x, 1), sizes.items[0], sizes.items[1]),
                          2);
}

// Gives [batch, channels * taps, windows]. Its paddings are top, left, bottom and right.
static Value *import_unfold(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    int kernel[2], strides[2], dilations[2], pads[4];
    import_window_sizes(import, "kernel_sizes", 2, 1, kernel);
    import_window_sizes(import, "strides", 2, 1, strides);
    import_window_sizes(import, "dilations", 2, 1, dilations);
    import_window_sizes(import, "paddings", 4, 0, pads);
    Value *x = build_pad(builder, import_image_input(import, 0), SIZES(0, 0, pads[0], pads[1]),
                         SIZES(0, 0, pads[2], pads[3]), PAD_CONSTANT, NULL);
    for (int i = 2; i-- > 0;) {
        Dim room = dim_subtract(context, value_dim(x, 2 + i),
                                dim_of((int64_t)dilations[i] * (kernel[i] - 1)));
        Dim windows = dim_ceil_divide(context, room, dim_of(strides[i]));
        Value *places =
            build_strided_positions(builder, &SHAPE(dim_of(kernel[i]), windows),
                                    &SHAPE(dim_of(dilations[i]), dim_of(strides[i])), dim_of(0));
        x = BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = 2 + i), x, places);
    }
    x = build_move_axis(builder, x, 4, 3);
    const Shape *shape = value_shape(x);
    return build_reshape(builder, x,
                         SHAPE(shape->dims[0], shape_product(context, shape, 1, 4),
                               shape_product(context, shape, 4, 6)));
}

const ImportRow paddle_window_imports[] = {
    {"conv2d", import_conv},
    {"conv3d", import_conv},
    {"depthwise_conv2d", import_conv},
    {"conv2d_transpose", import_conv_transpose},
    {"conv3d_transpose", import_conv_transpose},
    {"depthwise_conv2d_transpose", import_conv_transpose},
    {"deformable_conv", import_deformable_conv},
    {"pool2d", import_pool},
    {"pool3d", import_pool},
    {"max_pool2d_with_index", import_max_pool_with_index},
    {"unpool", import_unpool},
    {"unfold", import_unfold},
    {0},
};
