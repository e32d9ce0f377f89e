// Layers that shrink or enlarge an image, and those that reduce an axis.
#include "formats/caffe/read/reader.h"

#include <float.h>
#include <math.h>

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

static Dim interpolated_size(Import *import, const CaffeInterp *given, Dim size, int axis) {
    Context *context = import->context;
    if (import->input_count == 2)
        return value_dim(import_image_input(import, 1), axis);
    if (given->has.shrink_factor == given->has.zoom_factor && given->has.height && given->has.width)
        return dim_of(caffe_positive(import, axis == 2 ? given->height : given->width, "its size"));
    REQUIRE(context, given->has.shrink_factor || given->has.zoom_factor,
            "it needs zoom_factor, shrink_factor, height and width, or a second bottom");
    Dim gaps =
        dim_floor_divide(context, dim_subtract(context, size, dim_of(1)),
                         dim_of(caffe_positive(import, given->shrink_factor, "shrink_factor")));
    Dim zoom = dim_of(caffe_positive(import, given->zoom_factor, "zoom_factor"));
    return dim_add(context, dim_multiply(context, gaps, zoom), dim_of(1));
}

// DeepLab's layer: bilinear, with the corners aligned.
static Value *import_interp(Import *import) {
    const CaffeInterp *given = caffe_layer(import)->interp_param;
    caffe_require_bottoms(import, 1, 2);
    caffe_require_settings(import, &given->header);
    REQUIRE(import->context, given->pad_beg <= 0 && given->pad_end <= 0,
            "its pads can only crop, so they must not be positive");
    Value *x = build_pad(import->builder, import_image_input(import, 0),
                         SIZES(0, 0, given->pad_beg, given->pad_beg),
                         SIZES(0, 0, given->pad_end, given->pad_end), PAD_CONSTANT, NULL);
    Shape shape = *value_shape(x);
    for (int axis = 2; axis < 4; axis++)
        shape.dims[axis] = interpolated_size(import, given, shape.dims[axis], axis);
    return BUILD_WITH(import->builder, OP_RESIZE,
                      ATTRIBUTES(.shape = shape, .axes = AXIS(2) | AXIS(3),
                                 .interpolation = INTERPOLATION_LINEAR,
                                 .coordinates = COORDINATES_ALIGN_CORNERS),
                      x);
}

// SegNet's form puts each value back where a pooling's mask says that it came from.
static Value *unpooled(Import *import, Value *x, Value *mask, Shape shape) {
    Builder *builder = import->builder;
    Shape planes = SHAPE(shape_product(import->context, &shape, 0, 2),
                         shape_product(import->context, &shape, 2, 4));
    Value *places = build_cast(builder, build_flatten(builder, mask, 2), ELEMENT_INT32);
    Value *y = BUILD_WITH(builder, OP_SCATTER_ELEMENTS, ATTRIBUTES(.axis = 1),
                          build_filled(builder, ELEMENT_FLOAT32, &planes, 0), places,
                          build_flatten(builder, x, 2));
    return build_reshape(builder, y, shape);
}

// With one bottom it is the layer of the YOLO ports, which repeats each pixel.
static Value *import_upsample(Import *import) {
    enum { LARGEST_SCALE = 1 << 16 };
    Context *context = import->context;
    const CaffeUpsample *given = caffe_layer(import)->upsample_param;
    caffe_require_bottoms(import, 1, 2);
    caffe_require_settings(import, &given->header);
    bool has_mask = import->input_count == 2;
    REQUIRE(context, has_mask || given->has.scale || given->has.scale_h || given->has.upsample_h,
            "it needs a scale, since the forks' defaults differ");
    REQUIRE(context,
            given->scale >= 1 && given->scale <= LARGEST_SCALE &&
                given->scale == floorf(given->scale),
            "its scale must be a whole number");
    const int64_t scales[] = {given->scale_h, given->scale_w};
    const int64_t sizes[] = {given->upsample_h, given->upsample_w};
    const bool is_odd[] = {given->pad_out_h, given->pad_out_w};
    Value *x = import_image_input(import, 0);
    Shape shape = *value_shape(x);
    for (int i = 0; i < 2; i++) {
        Dim scale = dim_of(scales[i] ? scales[i] : (int64_t)given->scale);
        Dim size = dim_multiply(context, shape.dims[i + 2], scale);
        REQUIRE(context, has_mask || !is_odd[i], "pad_out needs a mask as the second bottom");
        shape.dims[i + 2] =
            sizes[i] ? dim_of(sizes[i]) : dim_subtract(context, size, dim_of(is_odd[i]));
    }
    if (has_mask)
        return unpooled(import, x, import_image_input(import, 1), shape);
    return BUILD_WITH(import->builder, OP_RESIZE,
                      ATTRIBUTES(.shape = shape, .axes = AXIS(2) | AXIS(3)), x);
}

static Value *import_reduction(Import *import) {
    Builder *builder = import->builder;
    const CaffeReduction *given = caffe_layer(import)->reduction_param;
    Value *x = caffe_bottom(import);
    Axes axes = axes_range(caffe_axis(import, x, given->axis), value_rank(x));
    REQUIRE(import->context, proto_enum_name(SCHEMA(CaffeReductionOperation), given->operation),
            "it has an unknown operation");
    if (given->operation == CAFFE_REDUCTION_ASUM)
        x = BUILD(builder, OP_ABS, x);
    if (given->operation == CAFFE_REDUCTION_SUMSQ)
        x = BUILD(builder, OP_MULTIPLY, x, x);
    Reduction reduction = given->operation == CAFFE_REDUCTION_MEAN ? REDUCTION_MEAN : REDUCTION_SUM;
    return caffe_scale_and_shift(builder, build_reduce(builder, x, reduction, axes, false),
                                 given->coeff, 0);
}

// (values, positions as floats). Of equal values Caffe puts the later first.
static Value *largest(Builder *builder, Value *x, int axis, int count) {
    Value *best =
        BUILD_WITH(builder, OP_TOP_K,
                   ATTRIBUTES(.axis = axis, .count = dim_of(count), .element = ELEMENT_INT32),
                   build_reverse(builder, x, AXIS(axis)));
    Value *values = value_item(best, 0), *positions;
    if (count == 1) {
        values = build_reduce(builder, x, REDUCTION_MAXIMUM, AXIS(axis), true);
        positions =
            BUILD_WITH(builder, OP_ARG_REDUCE,
                       ATTRIBUTES(.axis = axis, .reduction = REDUCTION_MAXIMUM, .keep_dims = true,
                                  .reverse = true, .element = ELEMENT_INT32),
                       x);
    } else {
        Dim last = dim_subtract(builder->context, value_dim(x, axis), dim_of(1));
        positions = BUILD(builder, OP_SUBTRACT, build_size(builder, ELEMENT_INT32, last),
                          value_item(best, 1));
    }
    return BUNDLE(builder->context, values, build_cast(builder, positions, ELEMENT_FLOAT32));
}

static Value *import_argmax(Import *import) {
    Builder *builder = import->builder;
    const CaffeArgMax *given = caffe_layer(import)->argmax_param;
    Value *x = caffe_bottom(import);
    int count = caffe_positive(import, given->top_k, "top_k");
    if (given->has.axis)
        return value_item(largest(builder, x, caffe_axis(import, x, given->axis), count),
                          given->out_max_val ? 0 : 1);
    Value *best = largest(builder, build_flatten(builder, x, caffe_axis(import, x, 1)), 1, count);
    Value *rows = value_item(best, 1);
    if (given->out_max_val)
        rows = CONCAT(builder, 1, rows, value_item(best, 0));
    Shape shape = shape_filled(MAXIMUM(value_rank(x), 3), 1);
    shape.dims[0] = value_dim(x, 0);
    shape.dims[1] = dim_of(given->out_max_val ? 2 : 1);
    shape.dims[2] = dim_of(count);
    return build_reshape(builder, rows, shape);
}

const ImportRow caffe_pooling_rows[] = {
    {"Pooling", import_pooling, 0},
    {"SPP", import_pyramid, 0},
    {"Interp", import_interp, 0},
    {"Upsample", import_upsample, 0},
    {"Reduction", import_reduction, 0},
    {"ArgMax", import_argmax, 0},
    {0},
};
