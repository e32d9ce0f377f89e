// Resizing, and sampling at coordinates.
#include "formats/pytorch/read/operators.h"

#include "build/idioms.h"
#include "ops/indices.h"
#include "ops/resize.h"

#include <math.h>

// The factor that was given for one of `rank` spatial axes, or 0.
static double given_scale(Import *import, int index, int rank) {
    static const char *const names[] = {"scales_w", "scales_h", "scales_d"};
    Reals factors = import_reals(import, "scale_factors");
    REQUIRE(import->context, !factors.count || factors.count == (size_t)rank,
            "it has %zu factors for %d axes", factors.count, rank);
    return factors.count ? factors.items[index]
                         : pytorch_real(import, rank == 1 ? "scales" : names[rank - 1 - index], 0);
}

// floor(size * scale) in float64. That is a division of integers if the scale stands for a short
// fraction, and lies too little below it for a whole product to be rounded down. 0.7 doesn't: 90
// pixels become 62.
static Dim scaled_size(Builder *builder, Dim size, double scale) {
    enum { LARGEST_DENOMINATOR = 1024, LARGEST_SCALE = 1 << 20 };
    Context *context = builder->context;
    REQUIRE(context, scale > 0 && scale < LARGEST_SCALE, "%g is no usable scale", scale);
    for (int denominator = 1; denominator <= LARGEST_DENOMINATOR; denominator++) {
        double numerator = round(scale * denominator);
        if (numerator / denominator == scale &&
            fma(-scale, denominator, numerator) < numerator * 0x1p-54)
            return dim_floor_divide(context,
                                    dim_multiply(context, size, dim_of((int64_t)numerator)),
                                    dim_of(denominator));
    }
    Value *exact = build_cast(builder, build_size(builder, ELEMENT_INT64, size), ELEMENT_FLOAT64);
    Value *scaled = build_with_scalar(builder, OP_MULTIPLY, exact, scale);
    return *build_contents(builder, build_cast(builder, scaled, ELEMENT_INT64), ANY_SIZE).items;
}

// A Resize of all spatial axes to the sizes that the node asks for.
static Attributes resizing(Import *import, const Value *x) {
    Context *context = import->context;
    int rank = value_rank(x) - 2;
    REQUIRE(context, rank >= 1 && rank <= MAX_SPATIAL_RANK, "its input has %d axes", rank + 2);
    DimList sizes = pytorch_dims(import, "output_size");
    REQUIRE(context, !sizes.count || sizes.count == rank, "it has %d sizes for %d axes",
            sizes.count, rank);
    Attributes resize = {.shape = *value_shape(x), .axes = axes_range(2, rank + 2)};
    for (int i = 0; i < rank; i++) {
        double scale = given_scale(import, i, rank);
        resize.scales[i + 2] = (float)scale;
        resize.shape.dims[i + 2] =
            sizes.count ? sizes.items[i] : scaled_size(import->builder, value_dim(x, i + 2), scale);
    }
    return resize;
}

enum { LINEAR, CUBIC, SMOOTHED_LINEAR, SMOOTHED_CUBIC };

// Runtimes work out a size from a float32 scale, which is exact only for a short binary fraction.
static bool is_short_fraction(double scale) {
    return scale * 1024 == floor(scale * 1024);
}

// One axis of a Resize, at a free size. If `may_copy`, it is copied at the sizes that it keeps.
static Value *resize_free_axis(Builder *builder, Value *x, Attributes resize, int axis,
                               bool may_copy) {
    Context *context = builder->context;
    Dim from = value_dim(x, axis), to = resize.shape.dims[axis];
    resize.axes = AXIS(axis);
    resize.shape = *value_shape(x);
    resize.shape.dims[axis] = to;
    Value *y = BUILD_WITH(builder, OP_RESIZE, &resize, x);
    if (y != x && y->producer && y->producer->op == OP_RESIZE)
        y = decompose_resize(builder, y->producer);
    if (!may_copy)
        return y;
    Value *places =
        BUILD(builder, OP_MINIMUM, build_iota(builder, ELEMENT_INT32, to),
              build_size(builder, ELEMENT_INT32, dim_subtract(context, from, dim_of(1))));
    Value *keeps = BUILD(builder, OP_EQUAL, build_size(builder, ELEMENT_INT32, from),
                         build_size(builder, ELEMENT_INT32, to));
    return BUILD(builder, OP_SELECT, keeps, build_gather(builder, x, places, axis), y);
}

static Value *import_interpolation(Import *import) {
    Value *x = pytorch_self(import);
    Attributes resize = resizing(import, x);
    bool aligns = import_flag(import, "align_corners", false);
    bool is_cubic = import->variant == CUBIC || import->variant == SMOOTHED_CUBIC;
    resize.interpolation = is_cubic ? INTERPOLATION_CUBIC : INTERPOLATION_LINEAR;
    resize.coordinates = aligns ? COORDINATES_ALIGN_CORNERS : COORDINATES_HALF_PIXEL;
    resize.antialias = resize.excludes_outside = import->variant >= SMOOTHED_LINEAR;
    resize.cubic_coefficient = resize.antialias ? -0.5 : -0.75;
    REQUIRE(import->context, !resize.antialias || !aligns,
            "nnferry can't antialias with aligned corners");
    for (int i = 2; !aligns && shape_equal(value_shape(x), &resize.shape) && i < value_rank(x); i++)
        REQUIRE(import->context,
                import->variant != CUBIC || resize.scales[i] == 0 || resize.scales[i] == 1,
                "nnferry can't resample bicubically by a scale that changes no size");
    // Except by plain bicubic, an axis that keeps its size is copied, whatever its scale.
    for (int i = 2; i < value_rank(x); i++) {
        double scale = given_scale(import, i - 2, value_rank(x) - 2);
        bool may_keep_size = scale > 1 && scale < 1.5;
        if (import->variant != CUBIC && dim_equal(value_dim(x, i), resize.shape.dims[i])) {
            resize.scales[i] = 0;
        } else if (!aligns && !dim_is_known(value_dim(x, i)) &&
                   (may_keep_size || !is_short_fraction(scale))) {
            x = resize_free_axis(import->builder, x, resize, i,
                                 may_keep_size && import->variant != CUBIC);
            resize.axes &= ~AXIS(i);
        }
    }
    return BUILD_WITH(import->builder, OP_RESIZE, &resize, x);
}

// The pixels that PyTorch takes along an axis. It multiplies in float32 where Resize divides, and
// the last bit can decide.
static Value *nearest_pixels(Builder *builder, Dim from, Dim to, double scale, bool is_centred) {
    Value *step = scale != 0 ? build_scalar(builder, ELEMENT_FLOAT32, 1 / scale)
                             : BUILD(builder, OP_DIVIDE, build_real_size(builder, from),
                                     build_real_size(builder, to));
    Value *places = build_with_scalar(builder, OP_ADD, build_iota(builder, ELEMENT_FLOAT32, to),
                                      is_centred ? 0.5 : 0);
    return BUILD(
        builder, OP_MINIMUM,
        build_cast(builder, BUILD(builder, OP_MULTIPLY, places, step), ELEMENT_INT32),
        build_size(builder, ELEMENT_INT32, dim_subtract(builder->context, from, dim_of(1))));
}

static bool resize_takes(Builder *builder, const Attributes *resize, int axis, Dim from,
                         Value *pixels) {
    enum { LARGEST_SAFE_FACTOR = 8 }; // up to here, float32 rounds every reciprocal upwards
    Context *context = builder->context;
    Dim to = resize->shape.dims[axis];
    float scale = resize->scales[axis];
    for (int factor = 1; factor <= LARGEST_SAFE_FACTOR; factor++)
        if (dim_equal(dim_multiply(context, from, dim_of(factor)), to) &&
            (scale == 0 || scale == (float)factor))
            return true;
    Dim scaled;
    if (!dim_is_known(from) || !dim_is_known(to))
        return resize->coordinates == COORDINATES_ASYMMETRIC &&
               resize_scales_exactly(context, scale, from, &scaled) && dim_equal(scaled, to);
    Attributes line = {
        .shape = SHAPE(to), .axes = AXIS(0), .scales = {scale}, .coordinates = resize->coordinates};
    const Value *taken = build_folded(
        builder, BUILD_WITH(builder, OP_RESIZE, &line, build_iota(builder, ELEMENT_INT32, from)));
    const Value *wanted = build_folded(builder, pixels);
    return taken && wanted && tensor_equal(taken->constant, wanted->constant);
}

static Value *import_nearest(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    Attributes resize = resizing(import, x);
    resize.coordinates = (Coordinates)import->variant;
    for (int axis = 2; axis < value_rank(x); axis++) {
        Dim from = value_dim(x, axis);
        Value *pixels = nearest_pixels(builder, from, resize.shape.dims[axis],
                                       given_scale(import, axis - 2, value_rank(x) - 2),
                                       resize.coordinates == COORDINATES_PIXEL_CENTRE);
        if (resize_takes(builder, &resize, axis, from, pixels))
            continue;
        x = BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = axis), x, pixels);
        resize.axes &= ~AXIS(axis);
    }
    return BUILD_WITH(builder, OP_RESIZE, &resize, x);
}

static Value *import_grid_sample(Import *import) {
    static const Interpolation interpolations[] = {INTERPOLATION_LINEAR, INTERPOLATION_NEAREST,
                                                   INTERPOLATION_CUBIC};
    static const PadMode paddings[] = {PAD_CONSTANT, PAD_EDGE, PAD_REFLECT};
    uint64_t interpolation = (uint64_t)import_integer(import, "interpolation_mode", 0);
    uint64_t padding = (uint64_t)import_integer(import, "padding_mode", 0);
    REQUIRE(import->context,
            interpolation < COUNT_OF(interpolations) && padding < COUNT_OF(paddings),
            "its mode is unknown");
    bool aligns = import_flag(import, "align_corners", false);
    Attributes sample = {.interpolation = interpolations[interpolation],
                         .pad_mode = paddings[padding],
                         .coordinates =
                             aligns ? COORDINATES_ALIGN_CORNERS : COORDINATES_HALF_PIXEL};
    return BUILD_WITH(import->builder, OP_GRID_SAMPLE, &sample, pytorch_self(import),
                      pytorch_value(import, "grid"));
}

// An axis with a single point has it in the middle, even if the corners are aligned.
static Value *import_affine_grid(Import *import) {
    Builder *builder = import->builder;
    Shape size = pytorch_shape(import, "size");
    Value *theta = pytorch_value(import, "theta");
    float used[MAX_RANK] = {0};
    int count = MAXIMUM(size.rank - 1, 1);
    for (int i = 0; i < count; i++)
        used[i] = i == count - 1 || !dim_is(size.dims[size.rank - 1 - i], 1);
    if (shape_unit_axes(&size) & axes_range(2, size.rank))
        theta = BUILD(builder, OP_MULTIPLY, theta,
                      build_floats(builder, theta->type.element, &SHAPE(dim_of(count)), used));
    return build_affine_grid(builder, theta, &size, import_flag(import, "align_corners", false));
}

const ImportRow pytorch_sampling_imports[] = {
    {"aten._upsample_bicubic2d_aa", import_interpolation, SMOOTHED_CUBIC},
    {"aten._upsample_bilinear2d_aa", import_interpolation, SMOOTHED_LINEAR},
    {"aten._upsample_nearest_exact1d", import_nearest, COORDINATES_PIXEL_CENTRE},
    {"aten._upsample_nearest_exact2d", import_nearest, COORDINATES_PIXEL_CENTRE},
    {"aten._upsample_nearest_exact3d", import_nearest, COORDINATES_PIXEL_CENTRE},
    {"aten.affine_grid_generator", import_affine_grid},
    {"aten.grid_sampler", import_grid_sample},
    {"aten.grid_sampler_2d", import_grid_sample},
    {"aten.grid_sampler_3d", import_grid_sample},
    {"aten.upsample_bicubic2d", import_interpolation, CUBIC},
    {"aten.upsample_bilinear2d", import_interpolation, LINEAR},
    {"aten.upsample_linear1d", import_interpolation, LINEAR},
    {"aten.upsample_nearest1d", import_nearest, COORDINATES_ASYMMETRIC},
    {"aten.upsample_nearest2d", import_nearest, COORDINATES_ASYMMETRIC},
    {"aten.upsample_nearest3d", import_nearest, COORDINATES_ASYMMETRIC},
    {"aten.upsample_trilinear3d", import_interpolation, LINEAR},
    {NULL},
    {0},
};
