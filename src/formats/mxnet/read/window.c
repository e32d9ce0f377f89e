// Convolutions, pools and resizing, with channels first, and dense layers.
#include "build/pooling.h"
#include "formats/mxnet/read/reader.h"

static int spatial_rank_of(Import *import) {
    import_choice(import, "layout", (const char *[]){"NCW", "NCHW", "NCDHW", NULL}, 0);
    int rank = value_rank(import_input(import, 0)) - 2;
    REQUIRE(import->context, rank >= 1 && rank <= MAX_SPATIAL_RANK,
            "its input must have 3 to 5 axes, but has %d", rank + 2);
    return rank;
}

static Attributes padded_window(Import *import, int rank, int *kernel) {
    Attributes window = {0};
    REQUIRE(import->context, import_attribute(import, "kernel"), "it lacks the attribute 'kernel'");
    import_window_sizes(import, "kernel", rank, 1, kernel);
    import_window_sizes(import, "stride", rank, 1, window.strides);
    import_window_sizes(import, "pad", rank, 0, window.pads_before);
    import_window_sizes(import, "pad", rank, 0, window.pads_after);
    return window;
}

static Attributes convolution_window(Import *import, int rank, int *kernel) {
    Attributes window = padded_window(import, rank, kernel);
    import_window_sizes(import, "dilate", rank, 1, window.dilations);
    window.groups = import_positive(import, "num_group", 1);
    return window;
}

// The second input, which is [first, second / groups, kernel...].
static Value *kernel_of(Import *import, int64_t first, int64_t second, int groups,
                        const int *kernel) {
    REQUIRE(import->context, first % groups == 0 && second % groups == 0,
            "its %d groups don't divide its channels", groups);
    Shape shape = SIZES(first, second / groups);
    for (int i = 2; i < value_rank(import_input(import, 0)); i++)
        shape_append(import->context, &shape, dim_of(kernel[i - 2]));
    return mxnet_weight(import, 1, WEIGHT_KERNEL, shape);
}

static Value *bias_of(Import *import, int filters, bool lacks_by_default) {
    if (import_flag(import, "no_bias", lacks_by_default))
        return NULL;
    return mxnet_weight(import, 2, WEIGHT_OFFSET, SIZES(filters));
}

static Value *import_convolution(Import *import) {
    Value *x = import_input(import, 0);
    WindowSizes sizes;
    Attributes window = convolution_window(import, spatial_rank_of(import), sizes);
    int filters = import_positive(import, "num_filter", 0);
    Value *kernel = kernel_of(import, filters, value_size(x, 1), window.groups, sizes);
    return BUILD_WITH(import->builder, OP_CONV, &window, x, kernel,
                      bias_of(import, filters, false));
}

// A transposed convolution's kernel is stored with the input channels first.
static Value *transposed_kernel(Import *import, int filters, int groups, const int *sizes) {
    Builder *builder = import->builder;
    int64_t channels = value_size(import_input(import, 0), 1);
    Value *kernel = kernel_of(import, channels, filters, groups, sizes);
    Shape shape = *value_shape(kernel);
    shape.dims[0] = dim_of(channels / groups);
    kernel =
        build_reshape(builder, kernel, shape_inserted(import->context, &shape, 0, dim_of(groups)));
    shape.dims[1] = shape.dims[0];
    shape.dims[0] = dim_of(filters);
    return build_reshape(builder, build_move_axis(builder, kernel, 2, 1), shape);
}

static Value *import_deconvolution(Import *import) {
    Value *x = import_input(import, 0);
    int rank = spatial_rank_of(import), filters = import_positive(import, "num_filter", 0);
    WindowSizes sizes, extra, target;
    Attributes window = convolution_window(import, rank, sizes);
    import_window_sizes(import, "adj", rank, 0, extra);
    import_window_sizes(import, "target_shape", rank, 0, target);
    for (int i = 0; i < rank; i++) {
        window.pads_after[i] -= extra[i];
        if (!target[i])
            continue;
        int64_t steps =
            checked_multiply(import->context, value_size(x, 2 + i) - 1, window.strides[i]);
        int64_t reach = (int64_t)window.dilations[i] * (sizes[i] - 1) + 1 - target[i];
        int surplus = checked_int(import->context, checked_add(import->context, steps, reach));
        window.pads_after[i] = surplus / 2;
        window.pads_before[i] = surplus - surplus / 2;
    }
    Value *kernel = transposed_kernel(import, filters, window.groups, sizes);
    return BUILD_WITH(import->builder, OP_CONV_TRANSPOSE, &window, x, kernel,
                      bias_of(import, filters, true));
}

// Under the `full` convention MXNet keeps a last window that holds nothing of the input.
static void refuse_empty_windows(Context *context, const Value *x, const Attributes *window) {
    for (int i = 0; i < value_rank(x) - 2; i++) {
        int64_t pad = window->pads_before[i], stride = window->strides[i];
        if (pad + stride <= window->kernel[i])
            continue;
        int64_t size = value_size(x, 2 + i), room = size + 2 * pad - window->kernel[i];
        REQUIRE(context, (room + stride - 1) / stride * stride < size + pad,
                "at this --shape its last window lies wholly outside the input");
    }
}

static Value *import_pooling(Import *import) {
    static const char *const kinds[] = {"max", "avg", "sum", NULL};
    static const Reduction reductions[] = {REDUCTION_MAXIMUM, REDUCTION_MEAN, REDUCTION_SUM};
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    int rank = spatial_rank_of(import);
    Reduction reduction = reductions[import_choice(import, "pool_type", kinds, 0)];
    bool counts_padding = import_flag(import, "count_include_pad", true);
    import_ignore(import, "p_value");
    if (import_flag(import, "global_pool", false)) {
        import_ignore(import, "kernel stride pad pooling_convention");
        return build_reduce(builder, x, reduction, axes_range(2, rank + 2), true);
    }
    WindowSizes sizes;
    Attributes window = padded_window(import, rank, sizes);
    double area = 1;
    for (int i = 0; i < rank; i++)
        area *= window.kernel[i] = sizes[i];
    window.ceil_mode =
        import_choice(import, "pooling_convention", (const char *[]){"valid", "full", NULL}, 0);
    if (window.ceil_mode)
        refuse_empty_windows(import->context, x, &window);
    bool is_sum = reduction == REDUCTION_SUM;
    REQUIRE(import->context, !is_sum || !window.ceil_mode,
            "nnferry reads a sum only with the valid convention");
    window.reduction = is_sum ? REDUCTION_MEAN : reduction;
    window.counts_padding = is_sum || (reduction == REDUCTION_MEAN && counts_padding);
    x = BUILD_WITH(builder, OP_POOL, &window, x);
    return is_sum ? build_with_scalar(builder, OP_MULTIPLY, x, area) : x;
}

static Value *import_adaptive_pooling(Import *import) {
    Value *x = import_image_input(import, 0);
    Integers given = import_integers(import, "output_size");
    Shape counts = SIZES(1, 1);
    for (size_t i = 0; given.count && i < 2; i++) {
        int64_t count = given.items[i ? given.count - 1 : 0];
        REQUIRE(import->context, count > 0, "its output_size must be positive");
        counts.dims[i] = dim_checked(import->context, count);
    }
    return build_adaptive_pool(import->builder, x, &counts, REDUCTION_MEAN, false);
}

static Value *resized(Builder *builder, Value *x, Attributes resize, Dim height, Dim width) {
    resize.shape = SHAPE(value_dim(x, 0), value_dim(x, 1), height, width);
    resize.axes = AXIS(2) | AXIS(3);
    return BUILD_WITH(builder, OP_RESIZE, &resize, x);
}

// `bilinear` is a transposed convolution of each channel, with weights of its own. `nearest` brings
// all its inputs to one size and joins them.
static Value *import_upsampling(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    import_ignore(import, "num_args num_filter");
    Value *x = import_image_input(import, 0);
    int scale = import_positive(import, "scale", 0), pad = scale / 2;
    bool adds =
        import_choice(import, "multi_input_mode", (const char *[]){"concat", "sum", NULL}, 0);
    if (import_choice(import, "sample_type", (const char *[]){"nearest", "bilinear", NULL}, 0)) {
        int channels = checked_int(context, value_size(x, 1));
        int size = checked_int(context, (int64_t)scale * 2 - scale % 2);
        REQUIRE(context, channels, "its input has no channels");
        Attributes window = {.strides = {scale, scale},
                             .pads_before = {pad, pad},
                             .pads_after = {pad, pad},
                             .groups = channels};
        return BUILD_WITH(builder, OP_CONV_TRANSPOSE, &window, x,
                          transposed_kernel(import, channels, channels, (WindowSizes){size, size}));
    }
    Dim height = dim_multiply(context, value_dim(x, 2), dim_of(scale));
    Dim width = dim_multiply(context, value_dim(x, 3), dim_of(scale));
    Value **parts = NEW_ARRAY(context->arena, Value *, import->input_count), *sum = NULL;
    for (int i = 0; i < import->input_count; i++) {
        parts[i] = resized(builder, import_image_input(import, i), (Attributes){0}, height, width);
        sum = adds ? build_affine(builder, parts[i], NULL, sum) : NULL;
    }
    return adds ? sum : build_concat(builder, parts, import->input_count, 1);
}

static Value *import_bilinear_resize(Import *import) {
    static const char *const names[][2] = {{"height", "scale_height"}, {"width", "scale_width"}};
    Value *x = import_image_input(import, 0);
    bool is_like = import_choice(import, "mode", (const char *[]){"size", "like", NULL}, 0);
    Dim sizes[2];
    for (int i = 0; i < 2; i++) {
        sizes[i] = dim_of(import_int(import, names[i][0], 1));
        float scale = (float)import_real(import, names[i][1], 0);
        float scaled = scale != 0 ? scale * (float)value_size(x, 2 + i) : 0;
        REQUIRE(import->context, scaled >= 0 && scaled < 0x1p31F, "its %s is %g", names[i][1],
                scale);
        if (is_like)
            sizes[i] = value_dim(import_image_input(import, 1), 2 + i);
        else if (scale != 0)
            sizes[i] = dim_of((int64_t)scaled);
    }
    bool aligns = import_flag(import, "align_corners", true);
    return resized(
        import->builder, x,
        (Attributes){.interpolation = INTERPOLATION_LINEAR,
                     .coordinates = aligns ? COORDINATES_ALIGN_CORNERS : COORDINATES_HALF_PIXEL},
        sizes[0], sizes[1]);
}

// To the size of the second input, or else to `h_w`.
static Value *import_crop(Import *import) {
    Context *context = import->context;
    import_ignore(import, "num_args");
    Value *x = import_image_input(import, 0);
    int sizes[2], offsets[2];
    import_window_sizes(import, "h_w", 2, 0, sizes);
    import_window_sizes(import, "offset", 2, 0, offsets);
    bool is_centred = import_flag(import, "center_crop", false);
    for (int i = 0; i < 2; i++) {
        Dim size = import->input_count > 1 ? value_dim(import_image_input(import, 1), 2 + i)
                                           : dim_of(sizes[i]);
        Dim margin = dim_subtract(context, value_dim(x, 2 + i), size);
        Dim start = is_centred ? dim_floor_divide(context, margin, dim_of(2)) : dim_of(offsets[i]);
        x = build_slice(import->builder, x, 2 + i, start, size);
    }
    return x;
}

static Value *import_fully_connected(Import *import) {
    Value *x = import_input(import, 0);
    if (import_flag(import, "flatten", true))
        x = build_flatten(import->builder, x, MINIMUM(value_rank(x), 1));
    Dim units = dim_of(import_positive(import, "num_hidden", 0));
    Value *matrix = mxnet_weight(import, 1, WEIGHT_KERNEL, SHAPE(units, value_dim(x, -1)));
    bool lacks_bias = import_flag(import, "no_bias", false);
    return BUILD(import->builder, OP_DENSE, x, matrix,
                 lacks_bias ? NULL : mxnet_weight(import, 2, WEIGHT_OFFSET, SHAPE(units)));
}

const ImportRow mxnet_window_imports[] = {
    {"Convolution", import_convolution},
    {"Convolution_v1", import_convolution},
    {"Deconvolution", import_deconvolution},
    {"Pooling", import_pooling},
    {"Pooling_v1", import_pooling},
    {"_contrib_AdaptiveAvgPooling2D", import_adaptive_pooling},
    {"UpSampling", import_upsampling},
    {"_contrib_BilinearResize2D", import_bilinear_resize},
    {"Crop", import_crop},
    {"FullyConnected", import_fully_connected},
    {0},
};
