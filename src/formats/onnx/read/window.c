// Convolutions and pools.
#include "ops/window.h"
#include "build/deformable.h"
#include "build/idioms.h"
#include "build/pooling.h"
#include "formats/onnx/read/reader.h"

enum { AUTO_NOT_SET, AUTO_SAME_UPPER, AUTO_SAME_LOWER, AUTO_VALID, AUTO_EMPTY };

static Value *spatial_input(Import *import) {
    return onnx_ranked(import, 0, 3, 2 + MAX_SPATIAL_RANK);
}

static Attributes read_window(Import *import, int rank) {
    static const char *const rules[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", "", NULL};
    REQUIRE(import->context, rank >= 1 && rank <= MAX_SPATIAL_RANK,
            "the input must have 1 to %d spatial axes", MAX_SPATIAL_RANK);
    Attributes window = {0};
    int pads[2 * MAX_SPATIAL_RANK];
    import_window_sizes(import, "strides", rank, 1, window.strides);
    import_window_sizes(import, "dilations", rank, 1, window.dilations);
    import_window_sizes(import, "pads", 2 * rank, 0, pads);
    int rule = import_choice(import, "auto_pad", rules, AUTO_NOT_SET);
    if (rule == AUTO_SAME_UPPER || rule == AUTO_SAME_LOWER)
        window.padding = rule == AUTO_SAME_UPPER ? PADDING_SAME_UPPER : PADDING_SAME_LOWER;
    for (int i = 0; i < rank && (rule == AUTO_NOT_SET || rule == AUTO_EMPTY); i++) {
        window.pads_before[i] = pads[i];
        window.pads_after[i] = pads[rank + i];
    }
    return window;
}

static Attributes read_convolution(Import *import, const Value *x, const Value *weights) {
    Context *context = import->context;
    Attributes window = read_window(import, value_rank(x) - 2);
    window.groups = import_positive(import, "group", 1);
    REQUIRE(context, value_rank(weights) == value_rank(x),
            "the weights are %s, but the input is %s", type_text(context, &weights->type),
            type_text(context, &x->type));
    Integers kernel = import_integers(import, "kernel_shape");
    for (size_t i = 0; i < kernel.count; i++)
        REQUIRE(context,
                kernel.count + 2 == (size_t)value_rank(x) &&
                    kernel.items[i] == value_size(weights, (int)i + 2),
                "attribute 'kernel_shape' doesn't fit the weights, which are %s",
                type_text(context, &weights->type));
    return window;
}

Value *onnx_convolve(Import *import, Value *x, Value *weights, Value *bias) {
    Attributes window = read_convolution(import, x, weights);
    return BUILD_WITH(import->builder, OP_CONV, &window, x, weights, bias);
}

static Value *import_conv(Import *import) {
    return onnx_convolve(import, import_input(import, 0), import_input(import, 1),
                         import_optional(import, 2));
}

// `output_shape` and SAME both say by how much the full output is too long. What is missing from
// one that is too short is added at the end, though not under SAME.
static Value *import_conv_transpose(Import *import) {
    Context *context = import->context;
    Value *x = spatial_input(import);
    Value *weights = import_input(import, 1);
    Attributes window = read_convolution(import, x, weights);
    int rank = value_rank(x) - 2;
    WindowSizes extra;
    import_window_sizes(import, "output_padding", rank, 0, extra);
    Integers wanted = import_integers(import, "output_shape");
    REQUIRE(context,
            !wanted.count || wanted.count == (size_t)rank || wanted.count == (size_t)rank + 2,
            "attribute 'output_shape' has %zu numbers, but it needs %d", wanted.count, rank);
    for (int i = 0; i < rank; i++) {
        int64_t reach =
            checked_multiply(context, value_size(weights, i + 2) - 1, window.dilations[i]);
        int64_t overlap = (int64_t)checked_int(context, reach) + 1 + extra[i] - window.strides[i];
        int64_t before = window.pads_before[i];
        int64_t excess = before + window.pads_after[i];
        if (wanted.count) {
            int64_t size = checked_int(context, wanted.items[wanted.count - (size_t)(rank - i)]);
            excess =
                checked_add(context, overlap - size,
                            checked_multiply(context, value_size(x, i + 2), window.strides[i]));
        } else if (window.padding != PADDING_EXPLICIT) {
            excess = MAXIMUM(overlap, 0);
        }
        if (wanted.count || window.padding != PADDING_EXPLICIT)
            before = (MAXIMUM(excess, 0) + (window.padding != PADDING_SAME_UPPER)) / 2;
        window.pads_before[i] = checked_int(context, before);
        window.pads_after[i] = checked_int(context, excess - before - extra[i]);
    }
    window.padding = PADDING_EXPLICIT;
    return BUILD_WITH(import->builder, OP_CONV_TRANSPOSE, &window, x,
                      build_swapped_channels(import->builder, weights, window.groups),
                      import_optional(import, 2));
}

// A depthwise convolution over the past samples and the new ones. Also gives the next past.
static Value *import_causal_conv(Import *import) {
    static const char *const activations[] = {"none", "silu", "swish", NULL};
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = onnx_ranked(import, 0, 3, 3);
    Value *weights = onnx_ranked(import, 1, 3, 3);
    Value *past = import_optional(import, 3);
    int dilation = import_positive(import, "dilation", 1);
    Dim history = dim_multiply(context, dim_of(value_size(weights, 2) - 1), dim_of(dilation));
    Value *all = past ? CONCAT(builder, 2, past, x)
                      : build_pad_axis(builder, x, 2, history, dim_of(0), NULL);
    Attributes window = {.dilations = {dilation}, .groups = checked_int(context, value_size(x, 1))};
    Value *y = dim_is(value_dim(x, 2), 0) ? x
                                          : BUILD_WITH(builder, OP_CONV, &window, all, weights,
                                                       import_optional(import, 2));
    if (import_choice(import, "activation", activations, 0) > 0)
        y = BUILD(builder, OP_SILU, y);
    return BUNDLE(context, y, build_slice(builder, all, 2, value_dim(x, 2), history));
}

static Value *import_deformable_conv(Import *import) {
    Value *x = onnx_ranked(import, 0, 4, 4), *weights = import_input(import, 1);
    Attributes window = read_convolution(import, x, weights);
    REQUIRE(import->context, window.padding == PADDING_EXPLICIT, "the padding must be explicit");
    DeformableConv layer = {x,
                            weights,
                            import_input(import, 2),
                            import_optional(import, 4),
                            import_optional(import, 3),
                            import_positive(import, "offset_group", 1)};
    return build_deformable_conv(import->builder, &layer, window);
}

// Adding up overlapping blocks is a transposed convolution whose kernels each pick one tap.
static Value *import_columns_to_image(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = onnx_ranked(import, 0, 3, 3);
    Shape image = shape_of_list(context, onnx_dims(import, 1, ANY_SIZE));
    Integers block = import_constant_integers(import, 2, "the block's shape");
    REQUIRE(context, block.count == (size_t)image.rank, "the image and the block differ in rank");
    Attributes window = read_window(import, image.rank);
    REQUIRE(context, window.padding == PADDING_EXPLICIT, "the padding must be explicit");
    Dim taps = dim_of(element_count_checked(context, image.rank, block.items));
    REQUIRE(context, !dim_is(taps, 0), "the block is empty");
    Shape result = SHAPE(value_dim(x, 0), dim_floor_divide(context, value_dim(x, 1), taps));
    Shape blocks = SHAPE(shape_count(context, &result), taps);
    Shape kernel = SHAPE(dim_of(1), taps);
    for (int i = 0; i < image.rank; i++) {
        int64_t reach = checked_multiply(context, block.items[i] - 1, window.dilations[i]) + 1;
        Dim room = dim_add(context, image.dims[i],
                           dim_of((int64_t)window.pads_before[i] + window.pads_after[i] - reach));
        int64_t left_over =
            dim_required(context, dim_floor_modulo(context, room, dim_of(window.strides[i])),
                         "the image's size");
        window.pads_after[i] -= (int)left_over;
        shape_append(context, &blocks,
                     dim_add(context, dim_floor_divide(context, room, dim_of(window.strides[i])),
                             dim_of(1)));
        shape_append(context, &kernel, dim_of(block.items[i]));
        shape_append(context, &result, image.dims[i]);
    }
    Value *tap = build_iota(builder, ELEMENT_INT32, taps);
    Value *picks =
        build_cast(builder, BUILD(builder, OP_EQUAL, build_unsqueeze(builder, tap, AXIS(1)), tap),
                   x->type.element);
    return build_reshape(builder,
                         BUILD_WITH(builder, OP_CONV_TRANSPOSE, &window,
                                    build_reshape(builder, x, blocks),
                                    build_reshape(builder, picks, kernel)),
                         result);
}

// Pools

static Attributes read_pool(Import *import, const Value *x) {
    Attributes window = read_window(import, value_rank(x) - 2);
    REQUIRE(import->context, import_integers(import, "kernel_shape").count > 0,
            "attribute 'kernel_shape' must be given");
    import_window_sizes(import, "kernel_shape", value_rank(x) - 2, 1, window.kernel);
    window.ceil_mode =
        import_flag(import, "ceil_mode", false) && window.padding == PADDING_EXPLICIT;
    return window;
}

Value *onnx_average_pool(Import *import, Value *x) {
    Attributes window = read_pool(import, x);
    window.reduction = REDUCTION_MEAN;
    window.counts_padding = import_flag(import, "count_include_pad", false);
    Value *y = BUILD_WITH(import->builder, OP_POOL, &window, x);
    // An overhang doesn't count in PyTorch, which settles the matter for all pools that it has.
    if (window.counts_padding && window.ceil_mode && window_is_dilated(&window)) {
        window.ceil_mode = false;
        REQUIRE(import->context,
                shape_equal(value_shape(y),
                            value_shape(BUILD_WITH(import->builder, OP_POOL, &window, x))),
                "ONNX's reference and ONNX Runtime disagree on the divisor of a dilated window "
                "that overhangs the padding; pad the input and leave 'ceil_mode' out");
    }
    return y;
}

static Value *import_average_pool(Import *import) {
    return onnx_average_pool(import, import_input(import, 0));
}

static Value *column_major(Builder *builder, Value *position, const Shape *shape) {
    Value *result = build_scalar(builder, ELEMENT_INT64, 0);
    for (int axis = shape->rank - 1; axis >= 2; axis--) {
        Value *size = build_size(builder, ELEMENT_INT64, shape->dims[axis]);
        result =
            build_affine(builder, result, size, BUILD(builder, OP_FLOOR_MODULO, position, size));
        position = BUILD(builder, OP_FLOOR_DIVIDE, position, size);
    }
    return result;
}

// ONNX counts positions from the start of the whole tensor, not of each channel.
static Value *channel_starts(Builder *builder, const Shape *shape) {
    Context *context = builder->context;
    Shape channels = shape_filled(shape->rank, 1);
    channels.dims[0] = shape->dims[0];
    channels.dims[1] = shape->dims[1];
    Value *channel = build_iota(builder, ELEMENT_INT64, shape_count(context, &channels));
    Dim plane = shape_product(context, shape, 2, shape->rank);
    return BUILD(builder, OP_MULTIPLY, build_reshape(builder, channel, channels),
                 build_size(builder, ELEMENT_INT64, plane));
}

static Value *import_max_pool(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Attributes window = read_pool(import, x);
    bool is_column_major = import_flag(import, "storage_order", false);
    Value *positions = NULL;
    if (onnx_wants(import, 1)) {
        positions = BUILD_WITH(builder, OP_ARG_MAX_POOL, &window, x);
        if (is_column_major)
            positions = column_major(builder, positions, value_shape(x));
        positions = BUILD(builder, OP_ADD, positions, channel_starts(builder, value_shape(x)));
    }
    window.reduction = REDUCTION_MAXIMUM;
    return BUNDLE(import->context, BUILD_WITH(builder, OP_POOL, &window, x), positions);
}

static Value *import_max_unpool(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = spatial_input(import);
    Attributes window = read_pool(import, x);
    Shape shape = *value_shape(x);
    for (int i = 0; i + 2 < shape.rank; i++) {
        int64_t overlap = (int64_t)window.kernel[i] - window.strides[i] - window.pads_before[i] -
                          window.pads_after[i];
        shape.dims[i + 2] =
            dim_add(context, dim_of(overlap),
                    dim_multiply(context, shape.dims[i + 2], dim_of(window.strides[i])));
    }
    if (import_optional(import, 2))
        shape = shape_of_list(context, onnx_dims(import, 2, ANY_SIZE));
    return build_unpooled(builder, x, import_input(import, 1), shape, 0);
}

static double read_norm_order(Import *import) {
    double order = import_real(import, "p", 2);
    REQUIRE(import->context, order > 0, "attribute 'p' must be positive");
    return order;
}

static Value *magnitude_to_the(Builder *builder, Value *x, double order) {
    return build_with_scalar(builder, OP_POWER, BUILD(builder, OP_ABS, x), order);
}

// A window's sum is its mean times its size, provided that an overhang counts as padding does.
static Value *import_norm_pool(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    double order = read_norm_order(import);
    Attributes window = read_pool(import, x);
    window.reduction = REDUCTION_MEAN;
    window.counts_padding = true;
    Value *powers = magnitude_to_the(builder, x, order);
    Value *mean = BUILD_WITH(builder, OP_POOL, &window, powers);
    double size = 1;
    for (int i = 0; i + 2 < value_rank(x); i++) {
        size *= window.kernel[i];
        if (window.ceil_mode)
            powers = build_pad_axis(builder, powers, i + 2, dim_of(0),
                                    dim_of(window.strides[i] - 1), NULL);
    }
    if (window.ceil_mode) {
        Attributes first_windows = slice_of_all(value_shape(mean));
        window.ceil_mode = false;
        mean = BUILD_WITH(builder, OP_SLICE, &first_windows,
                          BUILD_WITH(builder, OP_POOL, &window, powers));
    }
    return build_with_scalar(builder, OP_POWER, build_with_scalar(builder, OP_MULTIPLY, mean, size),
                             1 / order);
}

static Value *import_global_pool(Import *import) {
    Value *x = onnx_ranked(import, 0, 2, MAX_RANK);
    return build_reduce(import->builder, x, (Reduction)import->variant,
                        axes_range(2, value_rank(x)), true);
}

static Value *import_global_norm_pool(Import *import) {
    Builder *builder = import->builder;
    Value *x = onnx_ranked(import, 0, 2, MAX_RANK);
    double order = read_norm_order(import);
    Value *sum = build_reduce(builder, magnitude_to_the(builder, x, order), REDUCTION_SUM,
                              axes_range(2, value_rank(x)), true);
    return build_with_scalar(builder, OP_POWER, sum, 1 / order);
}

const ImportRow onnx_window_imports[] = {
    {"AveragePool", import_average_pool},
    {"CausalConvWithState", import_causal_conv},
    {"Col2Im", import_columns_to_image},
    {"Conv", import_conv},
    {"ConvTranspose", import_conv_transpose},
    {"DeformConv", import_deformable_conv},
    {"GlobalAveragePool", import_global_pool, REDUCTION_MEAN},
    {"GlobalLpPool", import_global_norm_pool},
    {"GlobalMaxPool", import_global_pool, REDUCTION_MAXIMUM},
    {"LpPool", import_norm_pool},
    {"MaxPool", import_max_pool},
    {"MaxUnpool", import_max_unpool},
    {NULL},
};
