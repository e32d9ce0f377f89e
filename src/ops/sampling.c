// Operators that read an image at places given by data: GridSample, RoiAlign and RoiPool.
//
// Each result combines weighted taps, and the taps are the product of one list for each axis.
#include "build/shorthand.h"
#include "ops/indices.h"
#include "ops/lanes.h"
#include "ops/resize.h"

#include <float.h>
#include <math.h>

#define GRID_CUBIC_ALPHA (-0.75)
// No image is this large, so a coordinate may be clamped to it before it becomes an integer.
#define FARTHEST_COORDINATE 1e15

enum { MOST_BIN_SAMPLES = 1024, MOST_BINS = 1 << 16 };

typedef struct {
    int64_t position;
    double weight;
} Tap;

static int64_t whole_position(double position) {
    return (int64_t)fmin(fmax(position, -FARTHEST_COORDINATE), FARTHEST_COORDINATE);
}

// Taps in a graph: int32 positions and float32 weights of one shape, whose last axis lists them.
typedef struct {
    Value *positions, *weights;
} GraphTaps;

// op(a[..., i], b[..., j]) for all i and j, along one last axis.
static Value *build_all_pairs(Builder *builder, Operator op, Value *a, Value *b) {
    int rank = value_rank(a);
    a = build_unsqueeze(builder, a, AXIS(rank));
    Value *pairs = BUILD(builder, op, a, build_unsqueeze(builder, b, AXIS(rank - 1)));
    Shape shape = shape_without(value_shape(pairs), AXIS(rank));
    shape.dims[rank - 1] = shape_product(builder->context, value_shape(pairs), rank - 1, rank + 1);
    return build_reshape(builder, pairs, shape);
}

// Combines the taps so far with those along the next axis, of `size`. NULL weights are ones.
static GraphTaps build_next_axis(Builder *builder, GraphTaps taps, GraphTaps next, Dim size) {
    Value *starts = build_times_size(builder, taps.positions, size);
    return (GraphTaps){build_all_pairs(builder, OP_ADD, starts, next.positions),
                       taps.weights
                           ? build_all_pairs(builder, OP_MULTIPLY, taps.weights, next.weights)
                           : next.weights};
}

// The node's result, from taps that number the pixels of all its images. Whole pixels are gathered,
// which costs no Transpose where the channels are last.
static Value *build_sampled(Builder *builder, const Node *node, GraphTaps taps,
                            Reduction reduction) {
    Value *x = node_input(node, 0);
    int last = value_rank(x) - 1;
    int tap_axis = value_rank(taps.positions) - 1;
    Value *pixels = build_flatten(builder, build_move_axis(builder, x, 1, last), last);
    Value *weights = build_cast(builder, taps.weights, x->type.element);
    weights = build_unsqueeze(builder, weights, AXIS(tap_axis + 1));
    Value *terms =
        BUILD(builder, OP_MULTIPLY, build_gather(builder, pixels, taps.positions, 0), weights);
    Value *samples = build_reduce(builder, terms, reduction, AXIS(tap_axis), false);
    Shape shape =
        shape_permuted(value_shape(node_output(node)), permutation_moving(last + 1, 1, last));
    return build_move_axis(builder, build_reshape(builder, samples, shape), last, 1);
}

// GridSample

static void infer_grid_sample(Inference *inference) {
    Context *context = inference->context;
    const Attributes *attributes = &inference->attributes;
    const Shape *image = &inference->inputs[0]->shape;
    const Shape *grid = &inference->inputs[1]->shape;
    infer_require_float(inference, 0, "the input");
    infer_require_float(inference, 1, "the grid");
    infer_require_rank(inference, 0, 3, 2 + MAX_SPATIAL_RANK, "the input");
    infer_require_rank(inference, 1, image->rank, image->rank, "the grid");
    REQUIRE(context,
            attributes->coordinates == COORDINATES_HALF_PIXEL ||
                attributes->coordinates == COORDINATES_ALIGN_CORNERS,
            "a grid's coordinates must be half_pixel or align_corners");
    REQUIRE(context, attributes->pad_mode != PAD_SYMMETRIC && attributes->pad_mode != PAD_WRAP,
            "what lies outside must be constant, edge or reflect");
    infer_same(inference, grid->dims[grid->rank - 1], dim_of(image->rank - 2),
               "the grid's last size and the number of spatial axes");
    Shape result = SHAPE(infer_same(inference, image->dims[0], grid->dims[0],
                                    "the batch sizes of the input and the grid"),
                         image->dims[1]);
    for (int axis = 2; axis < image->rank; axis++) {
        REQUIRE(context, !dim_is(image->dims[axis], 0), "an empty image can't be sampled");
        shape_append(context, &result, grid->dims[axis - 1]);
    }
    infer_output(inference, inference->inputs[0]->element, result);
}

// The mirrors stand on the outer pixels' centres if the corners are aligned, else on their edges.
static int64_t reflected(int64_t position, int64_t size, bool is_aligned) {
    int64_t period = MAXIMUM(2 * (size - is_aligned), 1);
    int64_t phase = (position % period + period) % period;
    return phase < size ? phase : period - phase - !is_aligned;
}

static int grid_taps(const Attributes *attributes, float coordinate, int64_t size, Tap *taps) {
    bool is_aligned = attributes->coordinates == COORDINATES_ALIGN_CORNERS;
    bool is_nearest = attributes->interpolation == INTERPOLATION_NEAREST;
    float centre = is_aligned ? (coordinate + 1) / 2 * (float)(size - 1)
                              : ((coordinate + 1) * (float)size - 1) / 2;
    int reach = interpolation_reach(attributes->interpolation);
    int count = is_nearest ? 1 : 2 * reach;
    for (int k = 0; k < count; k++) {
        double tap = is_nearest ? nearbyintf(centre) : (double)floorf(centre) + (k + 1 - reach);
        int64_t position = whole_position(tap);
        taps[k].weight = is_nearest ? 1
                                    : interpolation_weight(attributes->interpolation,
                                                           GRID_CUBIC_ALPHA, tap - centre);
        taps[k].position = attributes->pad_mode == PAD_REFLECT
                               ? reflected(position, size, is_aligned)
                               : MINIMUM(MAXIMUM(position, 0), size - 1);
        if (attributes->pad_mode == PAD_CONSTANT && taps[k].position != position)
            taps[k].weight = 0;
    }
    return count;
}

static void evaluate_grid_sample(Evaluation *evaluation) {
    enum { MOST_TAPS = 4 * 4 * 4 };
    const Tensor *image = evaluation->inputs[0];
    const double *x = evaluation_input(evaluation, 0, ELEMENT_FLOAT64);
    const float *grid = evaluation_input(evaluation, 1, ELEMENT_FLOAT32);
    double *y = evaluation_output(evaluation, 0, ELEMENT_FLOAT64);
    int64_t pixels = lanes_between(image, 1, 2).inner;
    Lanes lanes = lanes_between(&evaluation->outputs[0], 1, 2);
    for (int64_t place = 0; place < lanes.outer * lanes.inner; place++, grid += image->rank - 2) {
        Tap taps[MOST_TAPS] = {{0, 1}};
        int count = 1;
        for (int axis = 2; axis < image->rank; axis++) {
            Tap next[4];
            int64_t size = image->sizes[axis];
            int width = grid_taps(evaluation->attributes, grid[image->rank - 1 - axis], size, next);
            count *= width;
            for (int i = count - 1; i >= 0; i--)
                taps[i] = (Tap){taps[i / width].position * size + next[i % width].position,
                                taps[i / width].weight * next[i % width].weight};
        }
        for (int64_t channel = 0; channel < lanes.length; channel++) {
            int64_t plane = place / lanes.inner * lanes.length + channel;
            double sum = 0;
            for (int i = 0; i < count; i++)
                sum += taps[i].weight * x[plane * pixels + taps[i].position];
            y[plane * lanes.inner + place % lanes.inner] = sum;
        }
    }
}

static Value *build_reflected(Builder *builder, Value *positions, Dim size, bool is_aligned) {
    Context *context = builder->context;
    Dim span = dim_subtract(context, size, dim_of(is_aligned));
    Dim period = dim_maximum(context, dim_add(context, span, span), dim_of(1));
    Value *phase = BUILD(builder, OP_FLOOR_MODULO, positions, build_real_size(builder, period));
    Value *turn = build_real_size(builder, dim_subtract(context, period, dim_of(!is_aligned)));
    return BUILD(builder, OP_MINIMUM, phase, BUILD(builder, OP_SUBTRACT, turn, phase));
}

// The taps around `centres`, whose last axis has size 1, with their positions still as floats.
static GraphTaps build_taps_around(Builder *builder, Interpolation interpolation, Value *centres) {
    static const float offsets[] = {-1, 0, 1, 2};
    if (interpolation == INTERPOLATION_NEAREST)
        return (GraphTaps){BUILD(builder, OP_ROUND, centres),
                           build_filled(builder, ELEMENT_FLOAT32, value_shape(centres), 1)};
    int64_t reach = interpolation_reach(interpolation);
    Value *around =
        build_floats(builder, ELEMENT_FLOAT32, &SHAPE(dim_of(2 * reach)), offsets + 2 - reach);
    Value *taps = BUILD(builder, OP_ADD, BUILD(builder, OP_FLOOR, centres), around);
    return (GraphTaps){taps,
                       build_interpolation_weights(builder, interpolation, GRID_CUBIC_ALPHA,
                                                   BUILD(builder, OP_SUBTRACT, taps, centres))};
}

static Value *build_masked(Builder *builder, Value *weights, Value *is_kept) {
    return BUILD(builder, OP_MULTIPLY, weights, build_cast(builder, is_kept, ELEMENT_FLOAT32));
}

static GraphTaps build_grid_taps(Builder *builder, const Attributes *attributes, Value *coordinates,
                                 Dim size) {
    bool is_aligned = attributes->coordinates == COORDINATES_ALIGN_CORNERS;
    Value *span =
        build_real_size(builder, dim_subtract(builder->context, size, dim_of(is_aligned)));
    Value *half = build_with_scalar(builder, OP_MULTIPLY, span, 0.5);
    Value *centres =
        BUILD(builder, OP_MULTIPLY, build_with_scalar(builder, OP_ADD, coordinates, 1), half);
    if (!is_aligned)
        centres = build_with_scalar(builder, OP_SUBTRACT, centres, 0.5);
    GraphTaps taps = build_taps_around(builder, attributes->interpolation, centres);
    Value *inside = attributes->pad_mode == PAD_REFLECT
                        ? build_reflected(builder, taps.positions, size, is_aligned)
                        : build_clamped_positions(builder, taps.positions, size);
    if (attributes->pad_mode == PAD_CONSTANT)
        taps.weights =
            build_masked(builder, taps.weights, BUILD(builder, OP_EQUAL, inside, taps.positions));
    return (GraphTaps){build_cast(builder, inside, ELEMENT_INT32), taps.weights};
}

static Value *decompose_grid_sample(Builder *builder, const Node *node) {
    const Shape *image = value_shape(node_input(node, 0));
    Value *grid = build_cast(builder, node_input(node, 1), ELEMENT_FLOAT32);
    Dim places = shape_product(builder->context, value_shape(grid), 1, image->rank - 1);
    grid = build_reshape(builder, grid, SHAPE(value_dim(grid, 0), places, value_dim(grid, -1)));
    GraphTaps taps = {
        build_along_axis(builder, build_iota(builder, ELEMENT_INT32, image->dims[0]), 0, 3)};
    for (int axis = 2; axis < image->rank; axis++) {
        Dim size = image->dims[axis];
        Value *along = build_slice(builder, grid, 2, dim_of(image->rank - 1 - axis), dim_of(1));
        taps = build_next_axis(builder, taps,
                               build_grid_taps(builder, node->attributes, along, size), size);
    }
    return build_sampled(builder, node, taps, REDUCTION_SUM);
}

const OperatorRule grid_sample_rule = {.infer = infer_grid_sample,
                                       .evaluate = evaluate_grid_sample,
                                       .decompose = decompose_grid_sample};

// RoiAlign and RoiPool

static void infer_regions(Inference *inference) {
    Context *context = inference->context;
    const Shape *image = &inference->inputs[0]->shape;
    const Shape *boxes = &inference->inputs[1]->shape;
    int *bins = inference->attributes.bins;
    infer_require_float(inference, 0, "the input");
    infer_require_float(inference, 1, "the boxes");
    infer_require_integer(inference, 2, "the batch indices");
    infer_require_rank(inference, 0, 4, 4, "the input");
    infer_require_rank(inference, 1, 2, 2, "the boxes");
    infer_require_rank(inference, 2, 1, 1, "the batch indices");
    infer_same(inference, boxes->dims[1], dim_of(4), "the numbers in a box and 4");
    REQUIRE(context, bins[0] > 0 && bins[1] > 0 && bins[0] <= MOST_BINS && bins[1] <= MOST_BINS,
            "a region can't have %d by %d bins", bins[0], bins[1]);
    REQUIRE(context, !dim_is(image->dims[2], 0) && !dim_is(image->dims[3], 0),
            "an empty image can't be sampled");
    bins[2] = 0;
    Dim count = infer_same(inference, boxes->dims[0], inference->inputs[2]->shape.dims[0],
                           "the numbers of boxes and of batch indices");
    infer_output(inference, inference->inputs[0]->element,
                 SHAPE(count, image->dims[1], dim_of(bins[0]), dim_of(bins[1])));
}

static void infer_roi_align(Inference *inference) {
    Context *context = inference->context;
    const Attributes *attributes = &inference->attributes;
    REQUIRE(context, attributes->bin_samples >= 0 && attributes->bin_samples <= MOST_BIN_SAMPLES,
            "a bin can't have %d samples a side", attributes->bin_samples);
    REQUIRE(context,
            attributes->reduction == REDUCTION_MEAN || attributes->reduction == REDUCTION_MAXIMUM,
            "a bin's samples must be reduced to their mean or maximum");
    REQUIRE(context,
            attributes->coordinates == COORDINATES_HALF_PIXEL ||
                attributes->coordinates == COORDINATES_ASYMMETRIC,
            "a box's coordinates must be half_pixel or asymmetric");
    infer_regions(inference);
}

// The taps of bin `bin` of a box that goes from `start` to `end` along image axis 2 + `side`.
static int64_t aligned_bin_taps(const Evaluation *evaluation, int side, float start, float end,
                                int bin, Tap *taps) {
    const Attributes *attributes = evaluation->attributes;
    int64_t size = evaluation->inputs[0]->sizes[2 + side];
    float shift = attributes->coordinates == COORDINATES_HALF_PIXEL ? 0.5F : 0;
    float extent = (end - shift) - (start - shift);
    float bin_size = (shift == 0 ? fmaxf(extent, 1) : extent) / (float)attributes->bins[side];
    int64_t samples =
        attributes->bin_samples ? attributes->bin_samples : whole_position(ceilf(bin_size));
    REQUIRE(evaluation->context, samples <= MOST_BIN_SAMPLES, "a box is too large: %g pixels",
            (double)extent);
    for (int64_t i = 0; i < samples; i++) {
        float centre =
            start - shift + (float)bin * bin_size + ((float)i + 0.5F) * bin_size / (float)samples;
        double share = attributes->reduction == REDUCTION_MEAN ? 1 / (double)samples : 1;
        share = centre >= -1 && centre <= (float)size ? share : 0;
        double inside = fmin(fmax(centre, 0), (double)(size - 1));
        int64_t low = (int64_t)inside;
        taps[2 * i] = (Tap){low, (1 - (inside - (double)low)) * share};
        taps[2 * i + 1] = (Tap){MINIMUM(low + 1, size - 1), (inside - (double)low) * share};
    }
    return 2 * MAXIMUM(samples, 0);
}

static int64_t pooled_bin_taps(const Evaluation *evaluation, int side, float start, float end,
                               int bin, Tap *taps) {
    int64_t size = evaluation->inputs[0]->sizes[2 + side];
    float origin = roundf(start);
    float bin_size = fmaxf(roundf(end) - origin + 1, 1) / (float)evaluation->attributes->bins[side];
    int64_t first = whole_position(origin + floorf((float)bin * bin_size));
    int64_t last = whole_position(origin + ceilf((float)(bin + 1) * bin_size));
    int64_t count = 0;
    for (int64_t position = MAXIMUM(first, 0); position < MINIMUM(last, size); position++)
        taps[count++] = (Tap){position, 1};
    return count;
}

// Zero if there are no taps.
static double reduce_bin(const double *plane, int64_t width, Tap *const taps[2],
                         const int64_t counts[2], bool takes_maximum) {
    double total = takes_maximum && counts[0] > 0 && counts[1] > 0 ? -INFINITY : 0;
    for (const Tap *row = taps[0]; row < taps[0] + counts[0]; row++) {
        for (const Tap *column = taps[1]; column < taps[1] + counts[1]; column++) {
            double term =
                row->weight * column->weight * plane[row->position * width + column->position];
            total = takes_maximum ? MAXIMUM(term, total) : total + term;
        }
    }
    return total;
}

static void evaluate_regions(Evaluation *evaluation) {
    const Attributes *attributes = evaluation->attributes;
    const int64_t *sizes = evaluation->inputs[0]->sizes;
    const double *x = evaluation_input(evaluation, 0, ELEMENT_FLOAT64);
    const float *box = evaluation_input(evaluation, 1, ELEMENT_FLOAT32);
    const int64_t *images = evaluation_input(evaluation, 2, ELEMENT_INT64);
    double *y = evaluation_output(evaluation, 0, ELEMENT_FLOAT64);
    Lanes lanes = lanes_between(&evaluation->outputs[0], 1, 2);
    bool is_pool = evaluation->op == OP_ROI_POOL;
    float scale = (float)attributes->scale;
    Tap *taps[2];
    for (int side = 0; side < 2; side++)
        taps[side] = evaluation_scratch(
            evaluation, (size_t)sizes[2 + side] + (size_t)2 * MOST_BIN_SAMPLES, sizeof(Tap));
    for (int64_t region = 0; region < lanes.outer; region++, box += 4) {
        int64_t image = index_checked(evaluation, images[region], sizes[0]);
        for (int64_t bin = 0; bin < lanes.inner; bin++) {
            int place[2] = {(int)(bin / attributes->bins[1]), (int)(bin % attributes->bins[1])};
            int64_t counts[2];
            for (int side = 0; side < 2; side++)
                counts[side] = (is_pool ? pooled_bin_taps : aligned_bin_taps)(
                    evaluation, side, box[1 - side] * scale, box[3 - side] * scale, place[side],
                    taps[side]);
            for (int64_t channel = 0; channel < lanes.length; channel++)
                y[(region * lanes.length + channel) * lanes.inner + bin] =
                    reduce_bin(x + (image * lanes.length + channel) * sizes[2] * sizes[3], sizes[3],
                               taps, counts, is_pool || attributes->reduction == REDUCTION_MAXIMUM);
        }
    }
}

// aligned_bin_taps for all boxes and bins: [boxes, rows or 1, 1 or columns, taps].
static GraphTaps build_bin_taps(Builder *builder, const Attributes *attributes, Value *boxes,
                                int side, Dim size) {
    int64_t bins = attributes->bins[side];
    int64_t samples = attributes->bin_samples;
    Value *start = build_slice(builder, boxes, 1, dim_of(1 - side), dim_of(1));
    Value *extent = BUILD(builder, OP_SUBTRACT,
                          build_slice(builder, boxes, 1, dim_of(3 - side), dim_of(1)), start);
    if (attributes->coordinates == COORDINATES_HALF_PIXEL)
        start = build_with_scalar(builder, OP_SUBTRACT, start, 0.5);
    else
        extent = build_clip(builder, extent, 1, INFINITY);
    Value *steps = build_iota(builder, ELEMENT_FLOAT32, dim_of(bins * samples));
    steps = build_with_scalar(builder, OP_DIVIDE, build_with_scalar(builder, OP_ADD, steps, 0.5),
                              (double)(bins * samples));
    Value *centres = build_unsqueeze(builder, build_affine(builder, steps, extent, start), AXIS(2));
    GraphTaps taps = build_taps_around(builder, INTERPOLATION_LINEAR,
                                       build_clamped_positions(builder, centres, size));
    Value *is_near = BUILD(builder, OP_LESS_EQUAL, centres, build_real_size(builder, size));
    is_near =
        BUILD(builder, OP_AND, is_near, build_with_scalar(builder, OP_GREATER_EQUAL, centres, -1));
    Value *weights = build_masked(builder, taps.weights, is_near);
    if (attributes->reduction == REDUCTION_MEAN)
        weights = build_with_scalar(builder, OP_MULTIPLY, weights, 1 / (double)samples);
    Value *positions =
        build_cast(builder, build_clamped_positions(builder, taps.positions, size), ELEMENT_INT32);
    Shape shape = SHAPE(value_dim(boxes, 0), dim_of(1), dim_of(1), dim_of(2 * samples));
    shape.dims[1 + side] = dim_of(bins);
    return (GraphTaps){build_reshape(builder, positions, shape),
                       build_reshape(builder, weights, shape)};
}

// With an adaptive number of samples, no tensor of fixed size lists the taps.
static Value *decompose_roi_align(Builder *builder, const Node *node) {
    const Attributes *attributes = node->attributes;
    if (attributes->bin_samples == 0)
        return NULL;
    Value *boxes = build_cast(builder, node_input(node, 1), ELEMENT_FLOAT32);
    boxes = build_with_scalar(builder, OP_MULTIPLY, boxes, attributes->scale);
    GraphTaps taps = {
        build_along_axis(builder, build_cast(builder, node_input(node, 2), ELEMENT_INT32), 0, 4)};
    for (int side = 0; side < 2; side++) {
        Dim size = value_dim(node_input(node, 0), 2 + side);
        taps = build_next_axis(builder, taps,
                               build_bin_taps(builder, attributes, boxes, side, size), size);
    }
    return build_sampled(builder, node, taps,
                         attributes->reduction == REDUCTION_MEAN ? REDUCTION_SUM
                                                                 : REDUCTION_MAXIMUM);
}

// Halves go away from zero.
static Value *build_nearest_pixel(Builder *builder, Value *x) {
    Value *size = BUILD(builder, OP_FLOOR,
                        build_with_scalar(builder, OP_ADD, BUILD(builder, OP_ABS, x), 0.5));
    return BUILD(builder, OP_MULTIPLY, BUILD(builder, OP_SIGN, x), size);
}

// The maximum of each bin along one side of x [boxes, channels, height, width]; the lowest float
// for a bin without pixels. A bin is a mask over the whole side, since its size depends on the
// data.
static Value *build_bin_maxima(Builder *builder, Value *x, Value *boxes, int side, int bins) {
    Value *ends[2];
    for (int i = 0; i < 2; i++)
        ends[i] = build_nearest_pixel(
            builder, build_along_axis(
                         builder, build_index(builder, boxes, 1, dim_of(1 - side + 2 * i)), 0, 4));
    Value *extent =
        build_with_scalar(builder, OP_ADD, BUILD(builder, OP_SUBTRACT, ends[1], ends[0]), 1);
    extent = build_clip(builder, extent, 1, INFINITY);
    Value *pixels = build_iota(builder, ELEMENT_FLOAT32, value_dim(x, 2 + side));
    pixels = BUILD(builder, OP_SUBTRACT, build_along_axis(builder, pixels, 2 + side, 4), ends[0]);
    Value *size = build_with_scalar(builder, OP_DIVIDE, extent, bins);
    Value **maxima = NEW_ARRAY(builder->context->arena, Value *, bins);
    for (int bin = 0; bin < bins; bin++) {
        Value *first = BUILD(builder, OP_FLOOR, build_with_scalar(builder, OP_MULTIPLY, size, bin));
        Value *end =
            BUILD(builder, OP_CEIL, build_with_scalar(builder, OP_MULTIPLY, size, bin + 1));
        Value *is_inside = BUILD(builder, OP_AND, BUILD(builder, OP_GREATER_EQUAL, pixels, first),
                                 BUILD(builder, OP_LESS, pixels, end));
        Value *inside =
            BUILD(builder, OP_SELECT, is_inside, x, build_scalar_like(builder, x, -FLT_MAX));
        maxima[bin] = build_reduce(builder, inside, REDUCTION_MAXIMUM, AXIS(2 + side), true);
    }
    return build_concat(builder, maxima, bins, 2 + side);
}

static Value *decompose_roi_pool(Builder *builder, const Node *node) {
    Value *boxes = build_cast(builder, node_input(node, 1), ELEMENT_FLOAT32);
    boxes = build_with_scalar(builder, OP_MULTIPLY, boxes, node->attributes->scale);
    Value *x = build_cast(builder, node_input(node, 0), ELEMENT_FLOAT32);
    x = BUILD(builder, OP_GATHER, x, node_input(node, 2));
    for (int side = 0; side < 2; side++)
        x = build_bin_maxima(builder, x, boxes, side, node->attributes->bins[side]);
    x = BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_GREATER, x, -FLT_MAX), x,
              build_scalar_like(builder, x, 0));
    return build_cast(builder, x, node_output(node)->type.element);
}

const OperatorRule roi_align_rule = {
    .infer = infer_roi_align, .evaluate = evaluate_regions, .decompose = decompose_roi_align};
const OperatorRule roi_pool_rule = {
    .infer = infer_regions, .evaluate = evaluate_regions, .decompose = decompose_roi_pool};
