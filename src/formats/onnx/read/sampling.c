// Resizing, and sampling at coordinates.
#include "build/idioms.h"
#include "formats/onnx/read/reader.h"

#include <math.h>

// A free size can be scaled by a fraction with terms up to these. The first limit is for those that
// a float only approximates, whose error grows with the numerator times the size.
enum { LARGEST_ROUNDED_NUMERATOR = 16, LARGEST_DENOMINATOR = 1024 };

// Whether the runtimes' float product, rounded down, is that of the fraction. A scale that lies too
// far below the fraction makes them lose one at the multiples of its denominator.
static bool acts_as_fraction(float scale, double numerator, int denominator) {
    double excess = (double)scale * denominator / numerator - 1;
    return excess == 0 ||
           (numerator <= LARGEST_ROUNDED_NUMERATOR && excess > -0x1p-25 && excess < 0x1p-24);
}

static Dim scaled_size(Context *context, Dim size, float scale) {
    REQUIRE(context, scale > 0 && scale < 0x1p20F, "it can't scale by %g", scale);
    for (int denominator = 1; !dim_is_known(size) && denominator <= LARGEST_DENOMINATOR;
         denominator++) {
        double numerator = round((double)scale * denominator);
        if (numerator > 0 && acts_as_fraction(scale, numerator, denominator))
            return dim_floor_divide(context,
                                    dim_multiply(context, size, dim_of((int64_t)numerator)),
                                    dim_of(denominator));
    }
    float product = scale * (float)dim_required(context, size, "a size with this scale");
    return dim_checked(context, (int64_t)product);
}

static void resize_by_scales(Context *context, Attributes *resize, Permutation axes, Reals scales) {
    REQUIRE(context, scales.count == axes.rank, "it has %zu scales for %d axes", scales.count,
            axes.rank);
    for (int i = 0; i < axes.rank; i++) {
        int axis = axes.axes[i];
        if (scales.items[i] == 1)
            continue;
        resize->axes |= AXIS(axis);
        resize->scales[axis] = (float)scales.items[i];
        resize->shape.dims[axis] =
            scaled_size(context, resize->shape.dims[axis], resize->scales[axis]);
    }
}

// To keep the aspect, all axes take the smallest or the largest of the ratios.
static void resize_to_sizes(Import *import, Attributes *resize, Permutation axes, DimList sizes) {
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    Context *context = import->context;
    REQUIRE(context, sizes.count == axes.rank, "it has %d sizes for %d axes", sizes.count,
            axes.rank);
    int policy = import_choice(import, "keep_aspect_ratio_policy", policies, STRETCH);
    float scale = 0;
    for (int i = 0; i < axes.rank && policy != STRETCH; i++) {
        float ratio =
            (float)dim_required(context, sizes.items[i], "the new size") /
            (float)dim_required(context, resize->shape.dims[axes.axes[i]], "the old size");
        REQUIRE(context, ratio > 0 && ratio < 0x1p20F, "it can't scale by %g", ratio);
        if (i == 0 || (policy == NOT_LARGER ? ratio < scale : ratio > scale))
            scale = ratio;
    }
    for (int i = 0; i < axes.rank; i++) {
        int axis = axes.axes[i];
        Dim *size = &resize->shape.dims[axis];
        if (policy == STRETCH && dim_equal(*size, sizes.items[i]))
            continue;
        resize->axes |= AXIS(axis);
        resize->scales[axis] = scale;
        *size =
            policy == STRETCH ? sizes.items[i] : dim_of(llroundf(scale * (float)dim_value(*size)));
    }
}

static Reals constant_reals(Import *import, int index, const char *what) {
    const Tensor *tensor = import_constant(import, index, what);
    return (Reals){(size_t)tensor_count(tensor),
                   tensor_array(import->context->arena, tensor, ELEMENT_FLOAT64)};
}

static Interpolation read_interpolation(Import *import, Interpolation fallback) {
    static const char *const modes[] = {"nearest", "linear", "cubic", "bilinear", "bicubic", NULL};
    static const Interpolation interpolations[] = {INTERPOLATION_NEAREST, INTERPOLATION_LINEAR,
                                                   INTERPOLATION_CUBIC, INTERPOLATION_LINEAR,
                                                   INTERPOLATION_CUBIC};
    int mode = import_choice(import, "mode", modes, -1);
    return mode < 0 ? fallback : interpolations[mode];
}

// Upsample, and Resize of opset 10. Nearest rounds down where it enlarges and up where it shrinks.
static Value *import_upsample(Import *import) {
    Value *x = import_input(import, 0);
    Reals scales = import_optional(import, 1) ? constant_reals(import, 1, "the scales")
                                              : import_reals(import, "scales");
    Attributes resize = {.shape = *value_shape(x),
                         .interpolation = read_interpolation(import, INTERPOLATION_NEAREST)};
    REQUIRE(import->context, resize.interpolation != INTERPOLATION_CUBIC, "'cubic' needs opset 11");
    resize_by_scales(import->context, &resize, permutation_identity(value_rank(x)), scales);
    Attributes shrink = {.shape = *value_shape(x), .rounding = ROUNDING_CEIL};
    for (int axis = 0; axis < value_rank(x); axis++) {
        if (resize.interpolation == INTERPOLATION_NEAREST && scales.items[axis] < 1) {
            shrink.axes |= AXIS(axis);
            shrink.shape.dims[axis] = resize.shape.dims[axis];
            shrink.scales[axis] = resize.scales[axis];
            resize.axes &= ~AXIS(axis);
            resize.scales[axis] = 0;
        }
    }
    if (shrink.axes)
        x = BUILD_WITH(import->builder, OP_RESIZE, &shrink, x);
    return resize.axes ? BUILD_WITH(import->builder, OP_RESIZE, &resize, x) : x;
}

static Attributes read_resampling(Import *import) {
    // Both in the order of our enums.
    static const char *const coordinates[] = {"asymmetric",
                                              "half_pixel",
                                              "align_corners",
                                              "pytorch_half_pixel",
                                              "half_pixel_symmetric",
                                              "tf_half_pixel_for_nn",
                                              NULL};
    static const char *const roundings[] = {"floor", "ceil", "round_prefer_floor",
                                            "round_prefer_ceil", NULL};
    Attributes resize = {.interpolation = read_interpolation(import, INTERPOLATION_NEAREST),
                         .coordinates =
                             (Coordinates)import_choice(import, "coordinate_transformation_mode",
                                                        coordinates, COORDINATES_HALF_PIXEL)};
    import_ignore(import,
                  "extrapolation_value nearest_mode cubic_coeff_a antialias exclude_outside "
                  "keep_aspect_ratio_policy");
    if (resize.interpolation == INTERPOLATION_NEAREST) {
        resize.rounding =
            (Rounding)import_choice(import, "nearest_mode", roundings, ROUNDING_HALF_DOWN);
        return resize;
    }
    resize.antialias = import_flag(import, "antialias", false);
    if (resize.interpolation == INTERPOLATION_CUBIC)
        resize.cubic_coefficient = import_real(import, "cubic_coeff_a", -0.75);
    if (resize.interpolation == INTERPOLATION_CUBIC || resize.antialias)
        resize.excludes_outside = import_flag(import, "exclude_outside", false);
    return resize;
}

static Value *import_resize(Import *import) {
    if (onnx_opset(import) < 11)
        return import_upsample(import);
    Value *x = import_input(import, 0);
    Attributes resize = read_resampling(import);
    resize.shape = *value_shape(x);
    Permutation axes =
        onnx_axis_list(import, import_integers(import, "axes"), value_rank(x), value_rank(x));
    Value *sizes = import_optional(import, 3);
    if (sizes && !dim_is(value_dim(sizes, 0), 0))
        resize_to_sizes(import, &resize, axes, onnx_dims(import, 3, ANY_SIZE));
    else
        resize_by_scales(import->context, &resize, axes, constant_reals(import, 2, "the scales"));
    return resize.axes ? BUILD_WITH(import->builder, OP_RESIZE, &resize, x) : x;
}

static Value *import_grid_sample(Import *import) {
    static const char *const names[] = {"zeros", "border", "reflection", NULL};
    static const PadMode modes[] = {PAD_CONSTANT, PAD_EDGE, PAD_REFLECT};
    bool aligns = import_flag(import, "align_corners", false);
    Attributes sample = {.interpolation = read_interpolation(import, INTERPOLATION_LINEAR),
                         .coordinates = aligns ? COORDINATES_ALIGN_CORNERS : COORDINATES_HALF_PIXEL,
                         .pad_mode = modes[import_choice(import, "padding_mode", names, 0)]};
    Value *x = import_input(import, 0);
    return BUILD_WITH(import->builder, OP_GRID_SAMPLE, &sample, x,
                      build_cast(import->builder, import_input(import, 1), x->type.element));
}

// Applies each matrix to the points (x, y, 1), or (x, y, z, 1), of a regular grid.
static Value *import_affine_grid(Import *import) {
    Shape size = shape_of_list(import->context, onnx_dims(import, 1, ANY_SIZE));
    return build_affine_grid(import->builder, onnx_ranked(import, 0, 3, 3), &size,
                             import_flag(import, "align_corners", false));
}

const ImportRow onnx_sampling_imports[] = {
    {"AffineGrid", import_affine_grid},
    {"GridSample", import_grid_sample},
    {"Resize", import_resize},
    {"Upsample", import_upsample},
    {"com.microsoft.GridSample", import_grid_sample},
    {NULL},
    {0},
};
