// Resampling and cropping images, as layers and as operators.
#include "import/keras/call.h"

static Interpolation read_interpolation(Import *import, const char *key, Interpolation fallback) {
    static const char *const names[] = {"nearest", "bilinear", "bicubic", NULL};
    return (Interpolation)import_choice(import, key, names, (int)fallback);
}

// The attributes of tf.image.resize, which Keras follows, for `rank` axes from `first` on.
static Attributes resampling(const Value *x, int first, int rank, Interpolation interpolation,
                             bool antialias) {
    Attributes resize = {.shape = *value_shape(x),
                         .axes = axes_range(first, first + rank),
                         .interpolation = interpolation,
                         .coordinates = COORDINATES_HALF_PIXEL};
    if (interpolation == INTERPOLATION_NEAREST)
        resize.coordinates = COORDINATES_PIXEL_CENTRE;
    else
        resize.antialias = antialias;
    resize.cubic_coefficient = interpolation == INTERPOLATION_CUBIC ? -0.5 : 0;
    resize.excludes_outside = interpolation == INTERPOLATION_CUBIC || resize.antialias;
    return resize;
}

static Value *import_up_sampling(Import *import) {
    int rank = import->variant;
    Value *x = keras_input(import);
    REQUIRE(import->context, value_rank(x) == rank + 2, "its input must have %d axes", rank + 2);
    int first = keras_channels_last(import) ? 1 : 2;
    WindowSizes factors;
    keras_window(import, "size", rank, 0, factors);
    Attributes resize = resampling(
        x, first, rank, read_interpolation(import, "interpolation", INTERPOLATION_NEAREST), false);
    bool is_nearest = resize.interpolation == INTERPOLATION_NEAREST;
    REQUIRE(import->context, is_nearest || !keras_is_on_theano(import),
            "Theano's bilinear upsampling is not supported");
    if (is_nearest || ((const Keras *)import->reader)->is_standalone)
        resize.coordinates = COORDINATES_ASYMMETRIC;
    for (int i = 0; i < rank; i++)
        resize.shape.dims[first + i] =
            dim_multiply(import->context, value_dim(x, first + i), dim_of(factors[i]));
    return BUILD_WITH(import->builder, OP_RESIZE, &resize, x);
}

// The axis of the rows, in an image or a batch of them.
static int row_axis(Import *import, const Value *x) {
    REQUIRE(import->context, value_rank(x) == 3 || value_rank(x) == 4, "its input is no image");
    return value_rank(x) - (keras_channels_last(import) ? 3 : 2);
}

static DimList target_size(Import *import) {
    const Argument *size = keras_argument(import, 1, "size");
    if (!size->kind) {
        Dim dims[] = {dim_of(keras_size(import, "height")), dim_of(keras_size(import, "width"))};
        return (DimList){2, COPY_ARRAY(import->context->arena, Dim, dims, 2)};
    }
    DimList dims = keras_dims(import, size);
    REQUIRE(import->context, dims.count == 2, "'size' must be 2 numbers");
    return dims;
}

static Value *crop_centre(Builder *builder, Value *x, int first, const Dim *sizes) {
    for (int i = 0; i < 2; i++) {
        Dim spare = dim_subtract(builder->context, value_dim(x, first + i), sizes[i]);
        x = build_slice(builder, x, first + i, dim_floor_divide(builder->context, spare, dim_of(2)),
                        sizes[i]);
    }
    return x;
}

// The largest centred part of x that has the proportions of `target`.
static Value *crop_to_proportions(Builder *builder, Value *x, int first, const Dim *target) {
    Context *context = builder->context;
    Dim sizes[2];
    for (int i = 0; i < 2; i++) {
        Dim scaled = dim_multiply(context, value_dim(x, first + 1 - i), target[i]);
        Dim size = dim_minimum(context, dim_floor_divide(context, scaled, target[1 - i]),
                               value_dim(x, first + i));
        sizes[i] = dim_maximum(context, size, dim_of(1));
    }
    return crop_centre(builder, x, first, sizes);
}

// Adds the same to both ends of the axis that is too short.
static Value *pad_to_proportions(Builder *builder, Value *x, int first, const Dim *target,
                                 double fill) {
    Context *context = builder->context;
    Shape amounts = shape_filled(value_rank(x), 0);
    for (int i = 0; i < 2; i++) {
        Dim scaled = dim_multiply(context, value_dim(x, first + 1 - i), target[i]);
        Dim lack = dim_subtract(context, dim_floor_divide(context, scaled, target[1 - i]),
                                value_dim(x, first + i));
        amounts.dims[first + i] =
            dim_floor_divide(context, dim_maximum(context, lack, dim_of(0)), dim_of(2));
    }
    return build_pad(builder, x, amounts, amounts, PAD_CONSTANT,
                     build_scalar_like(builder, x, fill));
}

static Value *resize_to(Builder *builder, Value *x, Attributes resize, const Dim *sizes) {
    resize.shape = *value_shape(x);
    for (int i = 0; i < 2; i++)
        resize.shape.dims[axes_first(resize.axes) + i] = sizes[i];
    return BUILD_WITH(builder, OP_RESIZE, &resize, x);
}

static Value *import_resize(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "fill_mode");
    REQUIRE(import->context, !import_flag(import, "preserve_aspect_ratio", false),
            "preserve_aspect_ratio is not supported");
    Interpolation interpolation =
        read_interpolation(import, import_attribute(import, "method") ? "method" : "interpolation",
                           INTERPOLATION_LINEAR);
    bool keeps_element = interpolation == INTERPOLATION_NEAREST &&
                         keras_call_of(import->node)->layer->kind == LAYER_OPERATOR;
    Value *x = keeps_element ? keras_input(import) : keras_real_input(import);
    int first = row_axis(import, x);
    DimList sizes = target_size(import);
    if (import_flag(import, "crop_to_aspect_ratio", false))
        x = crop_to_proportions(builder, x, first, sizes.items);
    double fill = import_real(import, "fill_value", 0);
    if (import_flag(import, "pad_to_aspect_ratio", false))
        x = pad_to_proportions(builder, x, first, sizes.items, fill);
    return resize_to(
        builder, x, resampling(x, first, 2, interpolation, import_flag(import, "antialias", false)),
        sizes.items);
}

// TensorFlow 1's functions, with the Interpolation as the variant.
static Value *import_old_resize(Import *import) {
    Value *x =
        import->variant == INTERPOLATION_NEAREST ? keras_input(import) : keras_real_input(import);
    Attributes resize =
        resampling(x, row_axis(import, x), 2, (Interpolation)import->variant, false);
    if (!import_flag(import, "half_pixel_centers", false))
        resize.coordinates = COORDINATES_ASYMMETRIC;
    if (import_flag(import, "align_corners", false)) {
        resize.coordinates = COORDINATES_ALIGN_CORNERS;
        resize.rounding =
            import->variant == INTERPOLATION_NEAREST ? ROUNDING_HALF_UP : ROUNDING_FLOOR;
    }
    return resize_to(import->builder, x, resize, target_size(import).items);
}

// CenterCrop enlarges an image that is too small, and Keras 2's RandomCrop treats every image so.
static Value *import_crop(Import *import) {
    REQUIRE(import->context, !keras_is_on_tfjs(import),
            "TensorFlow.js and Keras crop differently. Cut it off with --input");
    Builder *builder = import->builder;
    bool is_random = import->variant;
    if (is_random)
        keras_require_inference(import);
    REQUIRE(import->context, !is_random || keras_version(import) < 3,
            "Keras 3 doesn't crop at inference as it does in training. Use CenterCrop or Resizing");
    Value *x = keras_real_input(import);
    int first = row_axis(import, x);
    const Dim *sizes = target_size(import).items;
    if (!is_random && value_size(x, first) >= dim_value(sizes[0]) &&
        value_size(x, first + 1) >= dim_value(sizes[1]))
        return crop_centre(builder, x, first, sizes);
    return resize_to(builder, crop_to_proportions(builder, x, first, sizes),
                     resampling(x, first, 2, INTERPOLATION_LINEAR, false), sizes);
}

static Value *import_blocks(Import *import) {
    Attributes blocks = {.block_size = (int)keras_size(import, "block_size"),
                         .channels_last = keras_channels_last(import)};
    return BUILD_WITH(import->builder, (Operator)import->variant, &blocks, keras_input(import));
}

const ImportRow keras_sampling_imports[] = {
    {"UpSampling1D", import_up_sampling, 1},
    {"UpSampling2D", import_up_sampling, 2},
    {"UpSampling3D", import_up_sampling, 3},
    {"Resizing", import_resize},
    {"CenterCrop", import_crop, false},
    {"RandomCrop", import_crop, true},
    {"ops.Resize", import_resize},
    {"ops.DepthToSpace", import_blocks, OP_DEPTH_TO_SPACE},
    {"ops.SpaceToDepth", import_blocks, OP_SPACE_TO_DEPTH},
    {"tf.image.resize", import_resize},
    {"tf.image.resize_bilinear", import_old_resize, INTERPOLATION_LINEAR},
    {"tf.image.resize_nearest_neighbor", import_old_resize, INTERPOLATION_NEAREST},
    {"tf.depth_to_space", import_blocks, OP_DEPTH_TO_SPACE},
    {"tf.space_to_depth", import_blocks, OP_SPACE_TO_DEPTH},
    {0},
};
