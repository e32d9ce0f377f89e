// Resizing, and sampling at given points.
#include "build/idioms.h"
#include "formats/paddle/read/reader.h"

#include <math.h>

// Paddle multiplies in float32, and rounds down. A free size needs the scale as a fraction.
static Dim scaled_size(Context *context, Dim size, float scale) {
    enum { LARGEST_SCALE = 1 << 16, LARGEST_DIVISOR = 64 };
    REQUIRE(context, scale <= LARGEST_SCALE, "its scale is %g", (double)scale);
    for (int divisor = 1; !dim_is_known(size) && divisor <= LARGEST_DIVISOR; divisor++) {
        float multiple = roundf(scale * (float)divisor);
        if (multiple / (float)divisor == scale)
            return dim_floor_divide(context, dim_multiply(context, size, dim_of((int64_t)multiple)),
                                    dim_of(divisor));
    }
    return dim_of((int64_t)((float)dim_required(context, size, "the size of its input") * scale));
}

// One for each spatial axis, or all zero if it is not resized by a scale.
static void read_scales(Import *import, int rank, float *scales) {
    Reals given = import_reals(import, "scale");
    if (import_optional(import, 3)) {
        const Tensor *tensor = import_constant(import, 3, "its scale");
        given = (Reals){(size_t)tensor_count(tensor),
                        tensor_array(import->context->arena, tensor, ELEMENT_FLOAT64)};
    }
    REQUIRE(import->context, given.count <= 1 || given.count == (size_t)rank,
            "its scale needs %d numbers", rank);
    for (int i = 0; i < rank; i++) {
        double scale = given.count ? given.items[given.count > 1 ? i : 0] : 0;
        scales[i] = scale > 0 ? (float)fmin(scale, INT32_MAX) : 0;
    }
}

static Attributes method_of(Import *import) {
    static const char *const methods[] = {"nearest",  "bicubic",   "linear",
                                          "bilinear", "trilinear", NULL};
    static const Interpolation interpolations[] = {INTERPOLATION_NEAREST, INTERPOLATION_CUBIC,
                                                   INTERPOLATION_LINEAR};
    int method = import_choice(import, "interp_method", methods, 2);
    Attributes resize = {.interpolation = interpolations[MINIMUM(method, 2)],
                         .cubic_coefficient = -0.75};
    bool is_centred = import_int(import, "align_mode", 1) == 0;
    if (import_flag(import, "align_corners", true)) {
        resize.coordinates = COORDINATES_ALIGN_CORNERS;
        resize.rounding = ROUNDING_HALF_UP;
    } else if (resize.interpolation == INTERPOLATION_CUBIC ||
               (resize.interpolation == INTERPOLATION_LINEAR && is_centred)) {
        resize.coordinates = COORDINATES_PYTORCH_HALF_PIXEL;
    }
    return resize;
}

// The sizes come from the first of these that it has: a list of tensors, one tensor, a scale, and
// attributes. The variant says whether a scale gives only the sizes, and not the coordinates too.
static Value *import_interpolation(Import *import) {
    static const char *const names[] = {"out_d", "out_h", "out_w"};
    Context *context = import->context;
    Value *x = paddle_ranked(import, 0, 3, 2 + MAX_SPATIAL_RANK);
    int rank = value_rank(x) - 2, first = paddle_is_channels_last(import, "data_format") ? 1 : 2;
    float scales[MAX_SPATIAL_RANK];
    read_scales(import, rank, scales);
    bool has_list = paddle_list(import, 2).count;
    DimList sizes = paddle_sizes(import, has_list ? 2 : 1, "", ANY_SIZE);
    REQUIRE(context, !sizes.count || sizes.count == rank, "its size needs %d numbers", rank);
    import_ignore(import, "out_d out_h out_w");
    Attributes resize = method_of(import);
    bool is_centred_cubic = resize.interpolation == INTERPOLATION_CUBIC &&
                            resize.coordinates != COORDINATES_ALIGN_CORNERS;
    resize.shape = *value_shape(x);
    resize.axes = axes_range(first, first + rank);
    for (int i = 0; i < rank; i++) {
        Dim *size = &resize.shape.dims[first + i];
        if (sizes.count)
            *size = sizes.items[i];
        else if (scales[i] != 0)
            *size = scaled_size(context, *size, scales[i]);
        else
            *size = dim_of(import_positive(import, names[MAX_SPATIAL_RANK - rank + i], 0));
        REQUIRE(context,
                !is_centred_cubic || !dim_is(*size, 1) || dim_is(value_dim(x, first + i), 1),
                "nnferry reads no bicubic resizing to a single pixel");
        resize.scales[first + i] = has_list || import->variant ? 0 : scales[i];
    }
    return BUILD_WITH(import->builder, OP_RESIZE, &resize, x);
}

static Value *import_grid_sample(Import *import) {
    static const char *const borders[] = {"zeros", "border", "reflection", NULL};
    static const PadMode modes[] = {PAD_CONSTANT, PAD_EDGE, PAD_REFLECT};
    bool is_linear =
        import_choice(import, "mode", (const char *[]){"nearest", "bilinear", NULL}, 1);
    Attributes sampling = {
        .interpolation = is_linear ? INTERPOLATION_LINEAR : INTERPOLATION_NEAREST,
        .coordinates = import_flag(import, "align_corners", true) ? COORDINATES_ALIGN_CORNERS
                                                                  : COORDINATES_HALF_PIXEL,
        .pad_mode = modes[import_choice(import, "padding_mode", borders, 0)]};
    return BUILD_WITH(import->builder, OP_GRID_SAMPLE, &sampling, import_input(import, 0),
                      import_input(import, 1));
}

static Value *import_affine_grid(Import *import) {
    Shape size = shape_of_list(import->context, paddle_sizes(import, 1, "output_shape", ANY_SIZE));
    REQUIRE(import->context, size.rank == 4 || size.rank == 5,
            "its 'output_shape' needs 4 or 5 numbers");
    Value *theta = paddle_ranked(import, 0, 3, 3);
    size.dims[0] = value_dim(theta, 0);
    return build_affine_grid(import->builder, theta, &size,
                             import_flag(import, "align_corners", true));
}

const ImportRow paddle_sampling_imports[] = {
    {"nearest_interp", import_interpolation},
    {"linear_interp", import_interpolation},
    {"bilinear_interp", import_interpolation},
    {"trilinear_interp", import_interpolation},
    {"bicubic_interp", import_interpolation},
    {"legacy_interp", import_interpolation, true},
    {"grid_sample", import_grid_sample},
    {"affine_grid", import_affine_grid},
    {0},
};
