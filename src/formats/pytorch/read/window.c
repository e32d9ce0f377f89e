// Convolution and pooling. An input may lack its batch axis.
#include "formats/pytorch/read/operators.h"

#include "build/deformable.h"
#include "build/idioms.h"
#include "build/pooling.h"

Value *pytorch_batched(Import *import, int spatial_rank) {
    Value *x = pytorch_self(import);
    REQUIRE(import->context, value_rank(x) == spatial_rank + 1 || value_rank(x) == spatial_rank + 2,
            "its input has %d axes, not %d", value_rank(x), spatial_rank + 2);
    return build_reshape(import->builder, x, shape_padded(value_shape(x), spatial_rank + 2));
}

// Takes the batch axis away again, if the input had none.
static Value *like_input(Import *import, Value *y) {
    bool was_batched = value_rank(y) == value_rank(pytorch_self(import));
    return build_squeeze(import->builder, y, was_batched ? 0 : AXIS(0));
}

static void read_padding(Import *import, int rank, Attributes *window) {
    pytorch_window(import, "padding", rank, 0, window->pads_before);
    pytorch_window(import, "padding", rank, 0, window->pads_after);
}

static Value *import_convolution(Import *import) {
    static const char *const paddings[] = {"valid", "same", NULL};
    import_ignore(import, "benchmark deterministic cudnn_enabled allow_tf32");
    Value *weights = pytorch_value(import, "weight");
    int rank = value_rank(weights) - 2;
    REQUIRE(import->context, rank >= 1 && rank <= MAX_SPATIAL_RANK, "its weights have %d axes",
            rank + 2);
    Attributes window = {.groups =
                             checked_int(import->context, pytorch_integer(import, "groups", 1))};
    REQUIRE(import->context, window.groups > 0, "it needs at least one group");
    pytorch_window(import, "stride", rank, 1, window.strides);
    pytorch_window(import, "dilation", rank, 1, window.dilations);
    const SourceAttribute *padding = import_attribute(import, "padding");
    if (!padding || padding->kind != SOURCE_STRINGS)
        read_padding(import, rank, &window);
    else if (import_choice(import, "padding", paddings, 0))
        window.padding = PADDING_SAME_UPPER;
    bool is_transposed = import_flag(import, "transposed", import->variant == OP_CONV_TRANSPOSE);
    WindowSizes extra;
    pytorch_window(import, "output_padding", rank, 0, extra);
    for (int i = 0; i < rank && is_transposed; i++)
        window.pads_after[i] -= extra[i];
    if (is_transposed)
        weights = build_swapped_channels(import->builder, weights, window.groups);
    return like_input(import,
                      BUILD_WITH(import->builder, is_transposed ? OP_CONV_TRANSPOSE : OP_CONV,
                                 &window, pytorch_batched(import, rank), weights,
                                 pytorch_optional(import, "bias")));
}

// From here on the variant is the number of spatial axes.

static Attributes pooling_window(Import *import) {
    int rank = import->variant;
    Attributes window = {.ceil_mode = import_flag(import, "ceil_mode", false)};
    pytorch_window(import, "kernel_size", rank, 1, window.kernel);
    pytorch_window(import, pytorch_dims(import, "stride").count ? "stride" : "kernel_size", rank, 1,
                   window.strides);
    pytorch_window(import, "dilation", rank, 1, window.dilations);
    read_padding(import, rank, &window);
    return window;
}

static Value *max_pool(Import *import, Value *x, Attributes window) {
    Builder *builder = import->builder;
    Value *positions = import->output_count > 1
                           ? like_input(import, BUILD_WITH(builder, OP_ARG_MAX_POOL, &window, x))
                           : NULL;
    window.reduction = REDUCTION_MAXIMUM;
    return BUNDLE(import->context, like_input(import, BUILD_WITH(builder, OP_POOL, &window, x)),
                  positions);
}

static Value *import_max_pool(Import *import) {
    return max_pool(import, pytorch_batched(import, import->variant), pooling_window(import));
}

static Value *import_average_pool(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_batched(import, import->variant);
    Attributes window = pooling_window(import);
    window.reduction = REDUCTION_MEAN;
    window.counts_padding = import_flag(import, "count_include_pad", true);
    double divisor = (double)import_integer(import, "divisor_override", 0);
    if (divisor == 0)
        return like_input(import, BUILD_WITH(builder, OP_POOL, &window, x));
    // With room for the last window made by padding, every mean is over the whole kernel.
    Shape pooled = *value_shape(BUILD_WITH(builder, OP_POOL, &window, x));
    Shape before = {pooled.rank}, after = {pooled.rank};
    for (int i = 0; i < import->variant; i++) {
        divisor /= window.kernel[i];
        before.dims[i + 2] = dim_of(window.pads_before[i]);
        after.dims[i + 2] = dim_of((int64_t)window.pads_after[i] + window.strides[i]);
        window.pads_before[i] = window.pads_after[i] = 0;
    }
    Value *y = BUILD_WITH(builder, OP_POOL, &window,
                          build_pad(builder, x, before, after, PAD_CONSTANT, NULL));
    Attributes kept = slice_of_all(&pooled);
    return like_input(import, build_with_scalar(builder, OP_DIVIDE,
                                                BUILD_WITH(builder, OP_SLICE, &kept, y), divisor));
}

static Value *adaptive_pool(Import *import, Reduction reduction) {
    Builder *builder = import->builder;
    Value *x = pytorch_batched(import, import->variant);
    Shape wanted = pytorch_shape(import, "output_size");
    REQUIRE(import->context, wanted.rank == import->variant, "it has %d output sizes for %d axes",
            wanted.rank, import->variant);
    Attributes window = {0};
    // Only a Pool can also give the positions of its maxima.
    if (reduction == REDUCTION_MAXIMUM && adaptive_pool_is_window(x, &wanted, &window))
        return max_pool(import, x, window);
    return like_input(import, build_adaptive_pool(builder, x, &wanted, reduction, false));
}

static Value *import_adaptive_average(Import *import) {
    return adaptive_pool(import, REDUCTION_MEAN);
}

static Value *import_adaptive_maximum(Import *import) {
    return adaptive_pool(import, REDUCTION_MAXIMUM);
}

static Value *import_max_unpool(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "stride padding");
    Value *x = pytorch_self(import);
    Shape plane = pytorch_shape(import, "output_size"), shape = *value_shape(x);
    int first = shape.rank - plane.rank;
    REQUIRE(import->context, first > 0, "it has more output sizes than spatial axes");
    for (int i = 0; i < plane.rank; i++)
        shape.dims[first + i] = plane.dims[i];
    return build_unpooled(builder, x, pytorch_value(import, "indices"), shape, first);
}

// Patches of images as columns: what Unfold makes, and Fold adds up again.
typedef struct {
    Shape padding, padded; // of [batch, channels, height, width]
    Value *positions;      // int32 [taps, patches], in a padded plane
} Patches;

static Patches patches_of(Import *import, const Shape *image) {
    Context *context = import->context;
    Attributes window = pooling_window(import);
    Patches patches = {{4}, *image};
    Shape sizes = {4}, strides = {4};
    Dim pitch = dim_of(1);
    for (int i = 2; i-- > 0;) {
        Dim *size = &patches.padded.dims[i + 2];
        patches.padding.dims[i + 2] = dim_of(window.pads_before[i]);
        *size = dim_add(context, *size, dim_of(2 * (int64_t)window.pads_before[i]));
        int64_t span = (int64_t)(window.kernel[i] - 1) * window.dilations[i] + 1;
        sizes.dims[i] = dim_of(window.kernel[i]);
        sizes.dims[i + 2] =
            dim_floor_divide(context, dim_add(context, *size, dim_of(window.strides[i] - span)),
                             dim_of(window.strides[i]));
        strides.dims[i] = dim_multiply(context, pitch, dim_of(window.dilations[i]));
        strides.dims[i + 2] = dim_multiply(context, pitch, dim_of(window.strides[i]));
        pitch = *size;
    }
    patches.positions = build_flatten(
        import->builder, build_strided_positions(import->builder, &sizes, &strides, dim_of(0)), 2);
    return patches;
}

static Value *import_image_to_columns(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_batched(import, 2);
    Patches patches = patches_of(import, value_shape(x));
    Value *padded = build_pad(builder, x, patches.padding, patches.padding, PAD_CONSTANT, NULL);
    Value *y = BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = 1),
                          build_flatten(builder, padded, 2), patches.positions);
    Dim rows = dim_multiply(import->context, value_dim(x, 1), value_dim(y, 1));
    y = build_reshape(builder, y, SHAPE(value_dim(x, 0), rows, value_dim(y, 2)));
    return build_squeeze(builder, y, value_rank(pytorch_self(import)) == 3 ? AXIS(0) : 0);
}

static Value *import_columns_to_image(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Value *x = pytorch_batched(import, 1);
    Shape plane = pytorch_shape(import, "output_size");
    REQUIRE(context, plane.rank == 2, "it needs two output sizes");
    Attributes crop =
        slice_of_all(&SHAPE(value_dim(x, 0), dim_of(1), plane.dims[0], plane.dims[1]));
    Patches patches = patches_of(import, &crop.shape);
    crop.starts = patches.padding;
    crop.shape.dims[1] = patches.padded.dims[1] =
        dim_floor_divide(context, value_dim(x, 1), value_dim(patches.positions, 0));
    Value *zeroes =
        build_flatten(builder, build_filled(builder, x->type.element, &patches.padded, 0), 2);
    Value *positions = build_vector(builder, patches.positions);
    Value *terms = build_reshape(builder, x, SHAPE(value_dim(zeroes, 0), value_dim(positions, 0)));
    Value *sums = pytorch_scatter_along(builder, zeroes, 1, positions, terms, REDUCTION_SUM);
    Value *y = BUILD_WITH(builder, OP_SLICE, &crop, build_reshape(builder, sums, patches.padded));
    return build_squeeze(builder, y, value_rank(pytorch_self(import)) == 2 ? AXIS(0) : 0);
}

static Value *import_deformable_conv(Import *import) {
    Attributes window = {
        .strides = {import_positive(import, "stride_h", 1), import_positive(import, "stride_w", 1)},
        .dilations = {import_positive(import, "dilation_h", 1),
                      import_positive(import, "dilation_w", 1)},
        .pads_before = {import_int(import, "pad_h", 0), import_int(import, "pad_w", 0)},
        .groups = import_positive(import, "groups", 1)};
    Value *mask = pytorch_optional(import, "mask");
    DeformableConv layer = {pytorch_self(import),
                            pytorch_value(import, "weight"),
                            pytorch_value(import, "offset"),
                            import_flag(import, "use_mask", false) ? mask : NULL,
                            pytorch_optional(import, "bias"),
                            import_positive(import, "offset_groups", 1)};
    return build_deformable_conv(import->builder, &layer, window);
}

const ImportRow pytorch_window_imports[] = {
    {"aten._adaptive_avg_pool2d", import_adaptive_average, 2},
    {"aten._adaptive_avg_pool3d", import_adaptive_average, 3},
    {"aten._convolution", import_convolution, OP_CONV},
    {"aten.adaptive_avg_pool1d", import_adaptive_average, 1},
    {"aten.adaptive_avg_pool2d", import_adaptive_average, 2},
    {"aten.adaptive_avg_pool3d", import_adaptive_average, 3},
    {"aten.adaptive_max_pool1d", import_adaptive_maximum, 1},
    {"aten.adaptive_max_pool2d", import_adaptive_maximum, 2},
    {"aten.adaptive_max_pool3d", import_adaptive_maximum, 3},
    {"aten.avg_pool1d", import_average_pool, 1},
    {"aten.avg_pool2d", import_average_pool, 2},
    {"aten.avg_pool3d", import_average_pool, 3},
    {"aten.col2im", import_columns_to_image, 2},
    {"aten.conv1d", import_convolution, OP_CONV},
    {"aten.conv2d", import_convolution, OP_CONV},
    {"aten.conv3d", import_convolution, OP_CONV},
    {"aten.conv_transpose1d", import_convolution, OP_CONV_TRANSPOSE},
    {"aten.conv_transpose2d", import_convolution, OP_CONV_TRANSPOSE},
    {"aten.conv_transpose3d", import_convolution, OP_CONV_TRANSPOSE},
    {"aten.convolution", import_convolution, OP_CONV},
    {"aten.im2col", import_image_to_columns, 2},
    {"aten.max_pool1d", import_max_pool, 1},
    {"aten.max_pool1d_with_indices", import_max_pool, 1},
    {"aten.max_pool2d", import_max_pool, 2},
    {"aten.max_pool2d_with_indices", import_max_pool, 2},
    {"aten.max_pool3d", import_max_pool, 3},
    {"aten.max_pool3d_with_indices", import_max_pool, 3},
    {"aten.max_unpool2d", import_max_unpool},
    {"aten.max_unpool3d", import_max_unpool},
    {"torchvision.deform_conv2d", import_deformable_conv},
    {NULL},
};
