// Resize, one axis after another.
//
// Coordinates are computed in float32, in the order of operations that ONNX Runtime uses, because
// the last bit decides which pixel is the nearest.
#include "ops/resize.h"

#include "build/shorthand.h"
#include "ops/indices.h"
#include "ops/lanes.h"

#include <math.h>
#include <string.h>

// Bounds an explicit scale, and with it the width of an antialiasing filter.
#define LARGEST_SCALE 1048576.0F

// The whole number by which `large` exceeds `small` at all sizes, or 0.
static int64_t whole_factor(Context *context, Dim small, Dim large) {
    enum { LARGEST_FACTOR = 64 };
    for (int64_t factor = 1; factor <= LARGEST_FACTOR; factor++)
        if (dim_equal(dim_multiply(context, small, dim_of(factor)), large))
            return factor;
    return 0;
}

static bool scale_is_ratio(Context *context, float scale, Dim from, Dim to) {
    if (dim_is_known(from) && dim_is_known(to))
        return scale == (float)dim_value(to) / (float)dim_value(from);
    return scale == (float)whole_factor(context, from, to) ||
           scale == 1 / (float)whole_factor(context, to, from);
}

// Clears whatever can't change the result.
static void normalize_resize(Context *context, Attributes *attributes, const Shape *input) {
    bool shrinks = false;
    bool has_single_output = false;
    for (int axis = 0; axis < input->rank; axis++) {
        if (!axes_have(attributes->axes, axis))
            continue;
        Dim to = attributes->shape.dims[axis];
        float scale = attributes->scales[axis];
        shrinks |= scale != 0 ? scale < 1 : !dim_at_most(context, input->dims[axis], to);
        has_single_output |= dim_range(context, to).low <= 1;
    }
    bool is_nearest = attributes->interpolation == INTERPOLATION_NEAREST;
    bool is_cubic = attributes->interpolation == INTERPOLATION_CUBIC;
    attributes->antialias &= shrinks && !is_nearest;
    attributes->excludes_outside &= is_cubic || attributes->antialias;
    attributes->rounding = is_nearest ? attributes->rounding : ROUNDING_FLOOR;
    attributes->cubic_coefficient = is_cubic ? attributes->cubic_coefficient : 0;
    if (attributes->coordinates == COORDINATES_PYTORCH_HALF_PIXEL && !has_single_output)
        attributes->coordinates = COORDINATES_HALF_PIXEL;
    if (attributes->coordinates == COORDINATES_ALIGN_CORNERS && !attributes->antialias)
        memset(attributes->scales, 0, sizeof attributes->scales);
}

static void infer_resize(Inference *inference) {
    Context *context = inference->context;
    Attributes *attributes = &inference->attributes;
    const Type *x = inference->inputs[0];
    REQUIRE(context, attributes->shape.rank == x->shape.rank, "%s can't be resized to %s",
            shape_text(context, &x->shape), shape_text(context, &attributes->shape));
    REQUIRE(context,
            x->element != ELEMENT_BOOL || attributes->interpolation == INTERPOLATION_NEAREST,
            "bool can't be interpolated");
    if (shape_equal(&x->shape, &attributes->shape))
        attributes->axes = 0;
    for (int axis = 0; axis < MAX_RANK; axis++) {
        float *scale = &attributes->scales[axis];
        Dim from = x->shape.dims[axis];
        Dim *to = &attributes->shape.dims[axis];
        if (!axes_have(attributes->axes, axis)) {
            *to = infer_same(inference, from, *to, "the sizes of an axis that is not resized");
            *scale = 0;
            continue;
        }
        REQUIRE(context, *scale == 0 || (*scale >= 1 / LARGEST_SCALE && *scale <= LARGEST_SCALE),
                "%g is no usable scale", (double)*scale);
        REQUIRE(context, !dim_is(from, 0) || dim_range(context, *to).low <= 0,
                "an empty axis can't be enlarged");
        if (*scale != 0 && scale_is_ratio(context, *scale, from, *to))
            *scale = 0;
        if (*scale == 0 && dim_equal(from, *to))
            attributes->axes &= ~AXIS(axis);
    }
    normalize_resize(context, attributes, &x->shape);
    infer_output(inference, x->element, attributes->shape);
}

static Value *simplify_resize(Builder *builder, const NodeSpec *spec, const Type *results) {
    Value *x = spec->inputs[0];
    return spec->attributes->axes == 0 && type_equal(&x->type, results) ? x : NULL;
}

// Taps

// One axis at known sizes.
typedef struct {
    int64_t from, to;
    float scale;
    Coordinates coordinates;
    Rounding rounding;
    bool multiplies; // by the inverse ratio, as most other runtimes do, instead of dividing
} Stretch;

static Stretch stretch_of(const Attributes *attributes, int axis, int64_t from, int64_t to) {
    float scale = attributes->scales[axis];
    return (Stretch){from, to, scale != 0 ? scale : (float)to / (float)from,
                     attributes->coordinates, attributes->rounding};
}

static float source_coordinate(const Stretch *stretch, int64_t position) {
    float from = (float)stretch->from;
    float to = (float)stretch->to;
    float x = (float)position;
    Coordinates coordinates = stretch->coordinates;
    if (stretch->to == 1 &&
        (coordinates == COORDINATES_ALIGN_CORNERS || coordinates == COORDINATES_PYTORCH_HALF_PIXEL))
        return 0;
    if (coordinates == COORDINATES_ALIGN_CORNERS)
        return stretch->multiplies ? x * ((from - 1) / (to - 1)) : x * (from - 1) / (to - 1);
    if (coordinates != COORDINATES_ASYMMETRIC)
        x += 0.5F;
    x = stretch->multiplies ? x * (from / to) : x / stretch->scale;
    if (coordinates == COORDINATES_HALF_PIXEL_SYMMETRIC)
        x += from / 2 * (1 - to / (stretch->scale * from));
    bool is_shifted =
        coordinates != COORDINATES_ASYMMETRIC && coordinates != COORDINATES_PIXEL_CENTRE;
    return is_shifted ? x - 0.5F : x;
}

static double clamped(double position, int64_t size) {
    return fmin(fmax(position, 0), (double)(size - 1));
}

// A coordinate this close to a half is a tie that float32 has missed, as ONNX Runtime has it.
#define TIE_SLACK 1e-6F

// Each rounding is a floor or a ceiling, after a shift of the coordinate's fraction.
static const struct {
    float shift;
    bool is_upward;
} roundings[] = {[ROUNDING_FLOOR] = {0, false},
                 [ROUNDING_CEIL] = {0, true},
                 [ROUNDING_HALF_DOWN] = {-0.5F - TIE_SLACK, true},
                 [ROUNDING_HALF_UP] = {0.5F + TIE_SLACK, false}};

static int64_t nearest_tap(const Stretch *stretch, int64_t position) {
    float x = source_coordinate(stretch, position), whole = floorf(x);
    float rest = x - whole + roundings[stretch->rounding].shift;
    whole += roundings[stretch->rounding].is_upward ? ceilf(rest) : floorf(rest);
    return (int64_t)clamped(whole, stretch->from);
}

double interpolation_weight(Interpolation interpolation, double alpha, double distance) {
    double d = fabs(distance);
    if (interpolation == INTERPOLATION_LINEAR)
        return fmax(1 - d, 0);
    if (d <= 1)
        return ((alpha + 2) * d - (alpha + 3)) * d * d + 1;
    return d < 2 ? alpha * (d - 1) * (d - 2) * (d - 2) : 0;
}

static bool stretches_agree(const Attributes *attributes, Stretch own, Stretch other) {
    for (int64_t i = 0; i < own.to; i++) {
        if (attributes->interpolation == INTERPOLATION_NEAREST) {
            Stretch multiplying = other;
            multiplying.multiplies = true;
            int64_t tap = nearest_tap(&own, i);
            if (tap != nearest_tap(&other, i) || tap != nearest_tap(&multiplying, i))
                return false;
            continue;
        }
        double a = source_coordinate(&own, i);
        double b = source_coordinate(&other, i);
        if (attributes->interpolation == INTERPOLATION_LINEAR && !attributes->antialias) {
            a = clamped(a, own.from);
            b = clamped(b, own.from);
        }
        if (fabs(a - b) > 0x1p-22 * (1 + fabs(a))) // more than the rounding of a float
            return false;
    }
    return !attributes->antialias || own.scale == other.scale;
}

static bool axis_agrees(const Attributes *own, const Attributes *other, int axis, int64_t from,
                        int64_t to) {
    enum { LONGEST_COMPARED = 1 << 20 };
    return to <= LONGEST_COMPARED &&
           stretches_agree(own, stretch_of(own, axis, from, to), stretch_of(other, axis, from, to));
}

static bool free_axis_agrees(Context *context, const Attributes *own, const Attributes *other,
                             int axis, Dim from) {
    if (own->scales[axis] != 0)
        return false;
    if (own->interpolation != INTERPOLATION_NEAREST && own->coordinates == other->coordinates)
        return true;
    if (own->coordinates == COORDINATES_ALIGN_CORNERS ||
        other->coordinates == COORDINATES_ALIGN_CORNERS)
        return false;
    // Under a whole factor the taps repeat with it, so a few sizes stand for all.
    static const int64_t units[] = {1, 2, 3, 64};
    int64_t up = whole_factor(context, from, own->shape.dims[axis]);
    int64_t down = whole_factor(context, own->shape.dims[axis], from);
    bool agrees = up != 0 || down != 0;
    for (size_t i = 0; agrees && i < COUNT_OF(units); i++)
        agrees =
            axis_agrees(own, other, axis, units[i] * MAXIMUM(down, 1), units[i] * MAXIMUM(up, 1));
    return agrees;
}

// A reciprocal that was rounded down would miss the pixel on whose edge a position lies.
bool resize_scales_exactly(Context *context, double scale, Dim from, Dim *to) {
    enum { DENOMINATOR = 32, MOST = 8 };
    double numerator = scale * DENOMINATOR;
    if (!(scale > 0 && scale <= MOST) || numerator != floor(numerator) ||
        (double)(float)(1 / scale) * scale < 1)
        return false;
    *to = dim_floor_divide(context, dim_multiply(context, from, dim_of((int64_t)numerator)),
                           dim_of(DENOMINATOR));
    return true;
}

bool resize_agrees_with(const Node *node, Coordinates coordinates, Rounding rounding) {
    const Attributes *own = node->attributes;
    Attributes other = {.coordinates = coordinates, .rounding = rounding};
    bool agrees = true;
    for (int axis = 0; agrees && axis < own->shape.rank; axis++) {
        Dim from = value_dim(node_input(node, 0), axis);
        Dim to = own->shape.dims[axis];
        if (axes_have(own->axes, axis))
            agrees = dim_is_known(from) && dim_is_known(to)
                         ? axis_agrees(own, &other, axis, dim_value(from), dim_value(to))
                         : free_axis_agrees(node->graph->context, own, &other, axis, from);
    }
    return agrees;
}

// Evaluation

static void pick_along(const Stretch *stretch, int64_t outer, size_t size, const char *source,
                       char *target, int64_t *taps) {
    for (int64_t i = 0; i < stretch->to; i++)
        taps[i] = nearest_tap(stretch, i);
    for (int64_t lane = 0; lane < outer; lane++)
        for (int64_t i = 0; i < stretch->to; i++, target += size)
            memcpy(target, source + (size_t)(lane * stretch->from + taps[i]) * size, size);
}

// `width` taps for each output position.
typedef struct {
    int64_t width;
    int64_t *positions;
    double *weights;
} Filter;

static Filter filter_of(Evaluation *evaluation, const Stretch *stretch) {
    const Attributes *attributes = evaluation->attributes;
    double squeeze = attributes->antialias ? fmin(stretch->scale, 1) : 1;
    int64_t reach = (int64_t)ceil(interpolation_reach(attributes->interpolation) / squeeze);
    size_t count = (size_t)checked_multiply(evaluation->context, 2 * reach, stretch->to);
    Filter filter = {2 * reach, evaluation_scratch(evaluation, count, sizeof(int64_t)),
                     evaluation_scratch(evaluation, count, sizeof(double))};
    for (int64_t i = 0; i < stretch->to; i++) {
        double centre = source_coordinate(stretch, i);
        double *weights = filter.weights + i * filter.width;
        double sum = 0;
        for (int64_t k = 0; k < filter.width; k++) {
            double tap = floor(centre) + (double)(k + 1 - reach);
            double inside = clamped(tap, stretch->from);
            filter.positions[i * filter.width + k] = (int64_t)inside;
            weights[k] =
                attributes->excludes_outside && inside != tap
                    ? 0
                    : interpolation_weight(attributes->interpolation, attributes->cubic_coefficient,
                                           (tap - centre) * squeeze);
            sum += weights[k];
        }
        for (int64_t k = 0; k < filter.width; k++)
            weights[k] /= sum;
    }
    return filter;
}

static void filter_along(Filter filter, Lanes lanes, int64_t to, const double *source,
                         double *target) {
    for (int64_t outer = 0; outer < lanes.outer; outer++, source += lanes.length * lanes.inner) {
        for (int64_t i = 0; i < to; i++) {
            const int64_t *positions = filter.positions + i * filter.width;
            const double *weights = filter.weights + i * filter.width;
            for (int64_t inner = 0; inner < lanes.inner; inner++) {
                double sum = 0;
                for (int64_t k = 0; k < filter.width; k++)
                    sum += weights[k] * source[positions[k] * lanes.inner + inner];
                *target++ = sum;
            }
        }
    }
}

static void evaluate_resize(Evaluation *evaluation) {
    const Attributes *attributes = evaluation->attributes;
    bool is_nearest = attributes->interpolation == INTERPOLATION_NEAREST || attributes->axes == 0;
    Element real = evaluation_element(evaluation, 0);
    Element element = is_nearest ? real : ELEMENT_FLOAT64;
    Tensor sizes = *evaluation->inputs[0];
    const void *source = evaluation_input(evaluation, 0, element);
    void *result = evaluation_output(evaluation, 0, element);
    if (attributes->axes == 0)
        memcpy(result, source, (size_t)tensor_count(&sizes) * element_size(element));
    // Innermost first: that pass is the slowest, and most resizes enlarge.
    for (int axis = sizes.rank - 1; axis >= 0; axis--) {
        if (!axes_have(attributes->axes, axis))
            continue;
        Lanes lanes = lanes_between(&sizes, axis, axis + 1);
        int64_t to = sizes.sizes[axis] = evaluation->outputs[0].sizes[axis];
        Stretch stretch = stretch_of(attributes, axis, lanes.length, to);
        size_t count = (size_t)element_count_checked(evaluation->context, sizes.rank, sizes.sizes);
        void *target = axis == axes_first(attributes->axes)
                           ? result
                           : evaluation_scratch(evaluation, count, element_size(element));
        if (is_nearest)
            pick_along(&stretch, lanes.outer, (size_t)lanes.inner * element_size(element), source,
                       target, evaluation_scratch(evaluation, (size_t)to, sizeof(int64_t)));
        else
            filter_along(filter_of(evaluation, &stretch), lanes, to, source, target);
        source = target;
    }
    if (is_nearest || element_is_float(real))
        return;
    double *reals = result;
    for (int64_t i = tensor_count(&sizes) - 1; i >= 0; i--)
        reals[i] = fmin(fmax(nearbyint(reals[i]), (double)element_lowest(real)),
                        (double)element_highest(real));
}

// Decomposition. The taps are computed in the graph, and fold to constants where sizes are known.

Value *build_real_size(Builder *builder, Dim size) {
    return build_cast(builder, build_size(builder, ELEMENT_INT32, size), ELEMENT_FLOAT32);
}

static Value *build_last_position(Builder *builder, Dim size) {
    return build_real_size(builder, dim_subtract(builder->context, size, dim_of(1)));
}

Value *build_clamped_positions(Builder *builder, Value *positions, Dim size) {
    if (dim_is_known(size))
        return build_clip(builder, positions, 0, (double)MAXIMUM(dim_value(size) - 1, 0));
    return BUILD(builder, OP_MINIMUM, build_relu(builder, positions),
                 build_last_position(builder, size));
}

// With n = min(d, 1) and f = clip(d, 1, 2), each piece of the cubic is zero outside its own range.
Value *build_interpolation_weights(Builder *builder, Interpolation interpolation, double alpha,
                                   Value *distances) {
    Value *d = BUILD(builder, OP_ABS, distances);
    if (interpolation == INTERPOLATION_LINEAR)
        return build_relu(builder, build_scalar_with(builder, OP_SUBTRACT, 1, d));
    Value *n = build_clip(builder, d, 0, 1);
    Value *near = build_with_scalar(builder, OP_MULTIPLY, n, alpha + 2);
    near = build_with_scalar(builder, OP_SUBTRACT, near, alpha + 3);
    near = BUILD(builder, OP_MULTIPLY, near, BUILD(builder, OP_MULTIPLY, n, n));
    Value *f = build_clip(builder, d, 1, 2);
    Value *rest = build_with_scalar(builder, OP_SUBTRACT, f, 2);
    Value *far = build_with_scalar(builder, OP_SUBTRACT, f, 1);
    far = BUILD(builder, OP_MULTIPLY, far, BUILD(builder, OP_MULTIPLY, rest, rest));
    return BUILD(builder, OP_ADD, build_with_scalar(builder, OP_ADD, near, 1),
                 build_with_scalar(builder, OP_MULTIPLY, far, alpha));
}

static Value *build_real_iota(Builder *builder, Dim count) {
    return build_cast(builder, build_iota(builder, ELEMENT_INT32, count), ELEMENT_FLOAT32);
}

// One axis at any sizes.
typedef struct {
    const Attributes *attributes;
    int axis;
    Dim from, to;
    Value *scale;
} GraphStretch;

// source_coordinate for every position.
static Value *build_coordinates(Builder *builder, const GraphStretch *stretch) {
    Context *context = builder->context;
    Coordinates coordinates = stretch->attributes->coordinates;
    Value *from = build_real_size(builder, stretch->from);
    Value *to = build_real_size(builder, stretch->to);
    Value *positions = build_real_iota(builder, stretch->to);
    if (coordinates == COORDINATES_ALIGN_CORNERS) {
        Value *span = build_last_position(builder, dim_maximum(context, stretch->to, dim_of(2)));
        Value *last = build_last_position(builder, stretch->from);
        return BUILD(builder, OP_DIVIDE, BUILD(builder, OP_MULTIPLY, positions, last), span);
    }
    if (coordinates == COORDINATES_ASYMMETRIC)
        return BUILD(builder, OP_DIVIDE, positions, stretch->scale);
    Value *x = build_with_scalar(builder, OP_ADD, positions, 0.5);
    x = BUILD(builder, OP_DIVIDE, x, stretch->scale);
    if (coordinates == COORDINATES_PIXEL_CENTRE) // an axis that keeps its size is not resampled
        return BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_EQUAL, stretch->scale, 1),
                     positions, x);
    if (coordinates == COORDINATES_HALF_PIXEL_SYMMETRIC) {
        Value *exact = BUILD(builder, OP_MULTIPLY, stretch->scale, from);
        Value *lost =
            build_scalar_with(builder, OP_SUBTRACT, 1, BUILD(builder, OP_DIVIDE, to, exact));
        Value *half = build_with_scalar(builder, OP_MULTIPLY, from, 0.5);
        x = BUILD(builder, OP_ADD, x, BUILD(builder, OP_MULTIPLY, half, lost));
    }
    x = build_with_scalar(builder, OP_SUBTRACT, x, 0.5);
    if (coordinates != COORDINATES_PYTORCH_HALF_PIXEL)
        return x;
    return BUILD(builder, OP_MULTIPLY, x,
                 build_last_position(builder, dim_minimum(context, stretch->to, dim_of(2))));
}

static Value *build_nearest_taps(Builder *builder, const GraphStretch *stretch) {
    Rounding rounding = stretch->attributes->rounding;
    Value *x = build_coordinates(builder, stretch);
    Value *whole = roundings[rounding].shift != 0 ? BUILD(builder, OP_FLOOR, x) : NULL;
    if (whole)
        x = build_with_scalar(builder, OP_ADD, BUILD(builder, OP_SUBTRACT, x, whole),
                              roundings[rounding].shift);
    x = BUILD(builder, roundings[rounding].is_upward ? OP_CEIL : OP_FLOOR, x);
    x = build_affine(builder, x, NULL, whole);
    return build_cast(builder, build_clamped_positions(builder, x, stretch->from), ELEMENT_INT32);
}

static Dim filter_reach(Context *context, const GraphStretch *stretch) {
    int reach = interpolation_reach(stretch->attributes->interpolation);
    double scale = stretch->attributes->scales[stretch->axis];
    if (!stretch->attributes->antialias)
        return dim_of(reach);
    if (scale != 0)
        return dim_of((int64_t)ceil(reach / fmin(scale, 1)));
    Dim widened = dim_ceil_divide(context, dim_multiply(context, stretch->from, dim_of(reach)),
                                  dim_maximum(context, stretch->to, dim_of(1)));
    return dim_maximum(context, widened, dim_of(reach));
}

// A bundle of int32 positions and float32 weights, both [width, outputs].
static Value *build_filter(Builder *builder, const GraphStretch *stretch) {
    Context *context = builder->context;
    const Attributes *attributes = stretch->attributes;
    Dim reach = filter_reach(context, stretch);
    Value *offsets = build_real_iota(builder, dim_add(context, reach, reach));
    offsets = BUILD(builder, OP_SUBTRACT, offsets, build_last_position(builder, reach));
    Value *centres = build_coordinates(builder, stretch);
    Value *taps = BUILD(builder, OP_FLOOR, centres);
    taps = BUILD(builder, OP_ADD, taps, build_along_axis(builder, offsets, 0, 2));
    Value *distances = BUILD(builder, OP_SUBTRACT, taps, centres);
    if (attributes->antialias)
        distances =
            BUILD(builder, OP_MULTIPLY, distances, build_clip(builder, stretch->scale, 0, 1));
    Value *weights = build_interpolation_weights(builder, attributes->interpolation,
                                                 attributes->cubic_coefficient, distances);
    Value *inside = build_clamped_positions(builder, taps, stretch->from);
    if (attributes->excludes_outside) {
        Value *is_inside = BUILD(builder, OP_EQUAL, inside, taps);
        weights =
            BUILD(builder, OP_MULTIPLY, weights, build_cast(builder, is_inside, ELEMENT_FLOAT32));
    }
    if (attributes->excludes_outside || attributes->antialias)
        weights = BUILD(builder, OP_DIVIDE, weights,
                        build_reduce(builder, weights, REDUCTION_SUM, AXIS(0), true));
    return BUNDLE(context, build_cast(builder, inside, ELEMENT_INT32), weights);
}

// A narrow filter is a sum of weighted Gathers; a wide one gathers all its taps at once.
static Value *build_filtered(Builder *builder, Value *x, int axis, Value *filter) {
    enum { WIDEST_UNROLLED = 4 };
    Value *positions = value_item(filter, 0);
    Value *weights = build_cast(builder, value_item(filter, 1), x->type.element);
    weights = build_unsqueeze(builder, weights, axes_range(2, value_rank(x) - axis + 1));
    Dim width = value_dim(positions, 0);
    if (!dim_is_known(width) || dim_value(width) > WIDEST_UNROLLED) {
        Value *terms =
            BUILD(builder, OP_MULTIPLY, build_gather(builder, x, positions, axis), weights);
        return build_reduce(builder, terms, REDUCTION_SUM, AXIS(axis), false);
    }
    Value *sum = NULL;
    for (int64_t k = 0; k < dim_value(width); k++) {
        Value *term = build_gather(builder, x, build_index(builder, positions, 0, dim_of(k)), axis);
        term = BUILD(builder, OP_MULTIPLY, term, build_index(builder, weights, 0, dim_of(k)));
        sum = sum ? BUILD(builder, OP_ADD, sum, term) : term;
    }
    return sum;
}

Value *decompose_resize(Builder *builder, const Node *node) {
    const Attributes *attributes = node->attributes;
    Value *x = node_input(node, 0);
    Element element = x->type.element;
    bool is_nearest = attributes->interpolation == INTERPOLATION_NEAREST;
    if (!is_nearest && !element_is_float(element)) {
        x = build_like(builder, node, NULL, build_cast(builder, x, ELEMENT_FLOAT32));
        x = build_clip(builder, BUILD(builder, OP_ROUND, x), (double)element_lowest(element),
                       (double)element_highest(element));
        return build_cast(builder, x, element);
    }
    for (int axis = value_rank(x) - 1; axis >= 0; axis--) {
        if (!axes_have(attributes->axes, axis))
            continue;
        GraphStretch stretch = {attributes, axis, value_dim(x, axis), attributes->shape.dims[axis]};
        bool folded_everything = builder->folds_everything;
        builder->folds_everything = true;
        Value *from = build_real_size(builder, stretch.from);
        stretch.scale = attributes->scales[axis] != 0
                            ? build_scalar(builder, ELEMENT_FLOAT32, attributes->scales[axis])
                            : BUILD(builder, OP_DIVIDE, build_real_size(builder, stretch.to), from);
        Value *taps =
            is_nearest ? build_nearest_taps(builder, &stretch) : build_filter(builder, &stretch);
        builder->folds_everything = folded_everything;
        x = is_nearest ? build_gather(builder, x, taps, axis)
                       : build_filtered(builder, x, axis, taps);
    }
    return build_reshape(builder, x, attributes->shape);
}

const OperatorRule resize_rule = {.infer = infer_resize,
                                  .evaluate = evaluate_resize,
                                  .decompose = decompose_resize,
                                  .simplify = simplify_resize,
                                  .axes = AXES_OF_FIRST};
