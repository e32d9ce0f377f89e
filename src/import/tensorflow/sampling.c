// Resizing images. A method that Resize can't match becomes a matrix product along each axis.
#include "import/tensorflow/operators.h"

#include <math.h>

// Bicubic resizing rounds each position to this fraction of a pixel.
enum { CUBIC_STEPS = 1024, LARGEST_MATRIX = 1 << 26 };

typedef struct {
    int64_t input, output;
    float scale, shift; // the output's pixel x lies at x * scale + shift in the input
    Coordinates coordinates;
    int kernel;
    bool antialias;
} Sampling;

// Adds the weight of each input pixel for one output pixel to a row of zeroes.
typedef void (*Weigh)(const Sampling *sampling, int64_t position, float *row);

static Value *resampled(Builder *builder, Value *x, int axis, const Sampling *sampling,
                        Weigh weigh) {
    int64_t sizes[] = {sampling->output, sampling->input};
    int64_t count = element_count_checked(builder->context, 2, sizes);
    REQUIRE(builder->context, count > 0 && count <= LARGEST_MATRIX,
            "the images are empty, or too large for this method");
    Tensor matrix = tensor_allocate(builder->context, ELEMENT_FLOAT32, 2, sizes);
    float *weights = tensor_memory(&matrix);
    for (int64_t i = 0; i < count; i++)
        weights[i] = 0;
    for (int64_t position = 0; position < sampling->output; position++)
        weigh(sampling, position, weights + position * sampling->input);
    Value *product = BUILD(builder, OP_DENSE, build_move_axis(builder, x, axis, 3),
                           build_constant(builder, &matrix));
    return build_move_axis(builder, product, 3, axis);
}

static void normalise(float *row, int64_t count) {
    float sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += row[i];
    for (int64_t i = 0; i < count; i++)
        row[i] = fabsf(sum) > 1e-30F ? row[i] / sum : 0;
}

static double cubic(double x, double alpha) {
    if (x >= 2)
        return 0;
    return x <= 1 ? ((alpha + 2) * x - (alpha + 3)) * x * x + 1
                  : alpha * (((x - 5) * x + 8) * x - 4);
}

static double cubic_alpha(Coordinates coordinates) {
    return coordinates == COORDINATES_HALF_PIXEL ? -0.5 : -0.75;
}

static int64_t clamped(int64_t position, int64_t size) {
    return MINIMUM(MAXIMUM(position, 0), size - 1);
}

static void weigh_bicubic(const Sampling *sampling, int64_t position, float *row) {
    bool is_centred = sampling->coordinates == COORDINATES_HALF_PIXEL;
    float at = is_centred ? ((float)position + 0.5F) * sampling->scale - 0.5F
                          : (float)position * sampling->scale;
    double fraction = rintf((at - floorf(at)) * CUBIC_STEPS) / (double)CUBIC_STEPS;
    for (int tap = -1; tap <= 2; tap++) {
        int64_t pixel = (int64_t)floorf(at) + tap, inside = clamped(pixel, sampling->input);
        if (pixel == inside || !is_centred)
            row[inside] += (float)cubic(fabs(tap - fraction), cubic_alpha(sampling->coordinates));
    }
    if (is_centred)
        normalise(row, sampling->input);
}

static void weigh_area(const Sampling *sampling, int64_t position, float *row) {
    float start = (float)position * sampling->scale, end = (float)(position + 1) * sampling->scale;
    for (int64_t pixel = (int64_t)start; (float)pixel < end; pixel++)
        row[clamped(pixel, sampling->input)] +=
            (fminf(end, (float)(pixel + 1)) - fmaxf(start, (float)pixel)) / sampling->scale;
}

static const char *const kernel_names[] = {"lanczos1",  "lanczos3",      "lanczos5",
                                           "gaussian",  "box",           "triangle",
                                           "keyscubic", "mitchellcubic", NULL};
enum { LANCZOS1, LANCZOS3, LANCZOS5, GAUSSIAN, BOX, TRIANGLE, KEYS_CUBIC, MITCHELL_CUBIC };

static double kernel_at(int kernel, double x) {
    double radius = 2 * kernel + 1;
    switch (kernel) {
    case GAUSSIAN:
        return x < 1.5 ? exp(-2 * x * x) : 0;
    case BOX:
        return x < 0.5 ? 1 : (x == 0.5) * 0.5;
    case TRIANGLE:
        return fmax(1 - x, 0);
    case KEYS_CUBIC:
        return cubic(x, -0.5);
    case MITCHELL_CUBIC:
        if (x >= 1)
            return x < 2 ? (((-7 * x + 36) * x - 60) * x + 32) / 18 : 0;
        return ((21 * x - 36) * x * x + 16) / 18;
    default:
        if (x <= 1e-3)
            return 1;
        return x > radius ? 0 : radius * sin(M_PI * x) * sin(M_PI * x / radius) / pow(M_PI * x, 2);
    }
}

static void weigh_by_kernel(const Sampling *sampling, int64_t position, float *row) {
    float at = ((float)position + 0.5F) * sampling->scale + sampling->shift;
    float sharpness = sampling->antialias ? 1 / fmaxf(sampling->scale, 1) : 1;
    if (!(at >= 0 && at <= (float)sampling->input))
        return;
    for (int64_t pixel = 0; pixel < sampling->input; pixel++)
        row[pixel] =
            (float)kernel_at(sampling->kernel, fabsf(((float)pixel + 0.5F - at) * sharpness));
    normalise(row, sampling->input);
}

static Attributes resize_of(Import *import) {
    Value *x = import_input(import, 0);
    REQUIRE(import->context, value_rank(x) == 4, "its input must have 4 axes, but is %s",
            shape_text(import->context, value_shape(x)));
    bool aligns = import_flag(import, "align_corners", false) ||
                  import_flag(import, "resize_align_corners", false);
    bool is_centred = import_flag(import, "half_pixel_centers", false);
    REQUIRE(import->context, !aligns || !is_centred,
            "align_corners and half_pixel_centers exclude each other");
    DimList size = tensorflow_dims(import, 1, 2, (Interval){1, INT64_MAX});
    return (Attributes){.shape =
                            SHAPE(value_dim(x, 0), size.items[0], size.items[1], value_dim(x, 3)),
                        .axes = AXIS(1) | AXIS(2),
                        .coordinates = aligns       ? COORDINATES_ALIGN_CORNERS
                                       : is_centred ? COORDINATES_HALF_PIXEL
                                                    : COORDINATES_ASYMMETRIC};
}

static Value *float_images(Import *import) {
    return build_cast(import->builder, import_input(import, 0), ELEMENT_FLOAT32);
}

static Sampling sampling_of(Import *import, const Attributes *resize, int axis) {
    int64_t input = value_size(import_input(import, 0), axis);
    int64_t output =
        dim_required(import->context, resize->shape.dims[axis], "the images' new size");
    int64_t corner = resize->coordinates == COORDINATES_ALIGN_CORNERS && output > 1;
    return (Sampling){.input = input,
                      .output = output,
                      .scale = (float)(input - corner) / (float)(output - corner),
                      .coordinates = resize->coordinates};
}

static Value *resampled_images(Import *import, const Attributes *resize, Weigh weigh) {
    Value *x = float_images(import);
    for (int axis = 1; axis <= 2; axis++) {
        Sampling sampling = sampling_of(import, resize, axis);
        x = resampled(import->builder, x, axis, &sampling, weigh);
    }
    return x;
}

static Value *import_nearest(Import *import) {
    Attributes resize = resize_of(import);
    if (resize.coordinates == COORDINATES_ALIGN_CORNERS)
        resize.rounding = ROUNDING_HALF_UP;
    if (resize.coordinates == COORDINATES_HALF_PIXEL)
        resize.coordinates = COORDINATES_PIXEL_CENTRE;
    return BUILD_WITH(import->builder, OP_RESIZE, &resize, import_input(import, 0));
}

Value *tensorflow_import_bilinear(Import *import) {
    Attributes resize = resize_of(import);
    resize.interpolation = INTERPOLATION_LINEAR;
    return BUILD_WITH(import->builder, OP_RESIZE, &resize, float_images(import));
}

// Whether TensorFlow's rounding moves no position: the scale is a short binary fraction.
static bool is_on_cubic_steps(Import *import, const Attributes *resize, int axis) {
    Context *context = import->context;
    Dim corner = dim_of(resize->coordinates == COORDINATES_ALIGN_CORNERS);
    Dim input = dim_subtract(context, value_dim(import_input(import, 0), axis), corner);
    Dim output = dim_subtract(context, resize->shape.dims[axis], corner);
    Dim steps = dim_multiply(context, input, dim_of(CUBIC_STEPS / 2));
    for (int64_t factor = 1; factor <= CUBIC_STEPS / 2; factor *= 2)
        if (dim_equal(output, dim_multiply(context, input, dim_of(factor))))
            return true;
    return dim_is_known(steps) && dim_is_known(output) &&
           (dim_is(output, 0) || dim_value(steps) % dim_value(output) == 0);
}

static Value *import_bicubic(Import *import) {
    Attributes resize = resize_of(import);
    if (!is_on_cubic_steps(import, &resize, 1) || !is_on_cubic_steps(import, &resize, 2))
        return resampled_images(import, &resize, weigh_bicubic);
    resize.interpolation = INTERPOLATION_CUBIC;
    resize.cubic_coefficient = cubic_alpha(resize.coordinates);
    resize.excludes_outside = resize.coordinates == COORDINATES_HALF_PIXEL;
    return BUILD_WITH(import->builder, OP_RESIZE, &resize, float_images(import));
}

static Value *import_area(Import *import) {
    Attributes resize = resize_of(import);
    return resampled_images(import, &resize, weigh_area);
}

static Value *import_scale_and_translate(Import *import) {
    Attributes resize = resize_of(import);
    const Tensor *scales = import_constant(import, 2, "the scale");
    const Tensor *shifts = import_constant(import, 3, "the translation");
    REQUIRE(import->context, tensor_count(scales) == 2 && tensor_count(shifts) == 2,
            "the scale and the translation must have two numbers each");
    Value *x = float_images(import);
    for (int axis = 1; axis <= 2; axis++) {
        Sampling sampling = sampling_of(import, &resize, axis);
        REQUIRE(import->context, tensor_real(scales, axis - 1) > 0, "the scale must be positive");
        sampling.scale = (float)(1 / tensor_real(scales, axis - 1));
        sampling.shift = -sampling.scale * (float)tensor_real(shifts, axis - 1);
        sampling.kernel = import_choice(import, "kernel_type", kernel_names, LANCZOS3);
        sampling.antialias = import_flag(import, "antialias", true);
        x = resampled(import->builder, x, axis, &sampling, weigh_by_kernel);
    }
    return x;
}

const ImportRow tensorflow_shared_sampling_imports[] = {
    {"ResizeNearestNeighbor", import_nearest, 0},
    {"ResizeBilinear", tensorflow_import_bilinear, 0},
    {"ResizeBicubic", import_bicubic, 0},
    {"ResizeArea", import_area, 0},
    {"ScaleAndTranslate", import_scale_and_translate, 0},
    {0},
};
