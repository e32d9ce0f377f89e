// Choosing among overlapping boxes.
//
// Each image gives a fixed number of rows and a count, in a loop if the batch is large or free. In
// the end the real rows of all images are joined, so their number depends on the data.
#include "build/formula.h"
#include "build/iteration.h"
#include "formats/paddle/read/reader.h"
#include "import/detection.h"

#include <float.h>
#include <math.h>

// Matrix suppression compares all candidates of a class with each other. Beyond this many, only
// those above the threshold are taken, which is a size that depends on the data.
enum { MOST_FIXED_CANDIDATES = 1024 };

static Values values_of(Arena *arena, Value *const *items, size_t count) {
    return (Values){COPY_ARRAY(arena, Value *, items, count), count, count};
}

#define VALUES(builder, ...)                                                                       \
    values_of((builder)->context->arena, (Value *[]){__VA_ARGS__},                                 \
              COUNT_OF(((Value *[]){__VA_ARGS__})))

// `choose` maps a row of each of `images` to two tensors of rows, and their count. Gives the real
// rows of both, and the counts.
static Value *for_each_image(Import *import, Values images, IterationStep choose) {
    Builder *builder = import->builder;
    Values padded = build_scan(builder, (Values){0}, images, 3, choose, import);
    Value *counts = padded.items[2];
    Value *is_real = detection_is_real(builder, value_dim(padded.items[0], 1),
                                       build_unsqueeze(builder, counts, AXIS(1)));
    Value *places = BUILD(builder, OP_NON_ZERO, is_real);
    if (dim_is(value_dim(counts, 0), 1)) // so that later slices have the very size of the rows
        counts =
            build_sizes(builder, ELEMENT_INT32, value_shape(counts), value_shape(places)->dims);
    return BUNDLE(import->context, BUILD(builder, OP_GATHER_ND, padded.items[0], places),
                  BUILD(builder, OP_GATHER_ND, padded.items[1], places), counts);
}

static Value *threshold(Builder *builder, Import *import, const char *name, double fallback) {
    return build_scalar(builder, ELEMENT_FLOAT32, import_real(import, name, fallback));
}

// A negative limit is none, which is 0 here.
static int64_t limit_of(Import *import, const char *name) {
    int limit = import_int(import, name, -1);
    REQUIRE(import->context, limit != 0, "its '%s' of 0 leaves no box", name);
    return MAXIMUM(limit, 0);
}

static Dim at_most(Context *context, Dim size, int64_t limit) {
    return limit ? dim_minimum(context, size, dim_of(limit)) : size;
}

static int64_t upper_bound(Context *context, Dim boxes) {
    int64_t high = dim_range(context, boxes).high;
    return high < INT32_MAX ? high : dim_required(context, boxes, "the number of boxes");
}

static Value *best_along_last(Builder *builder, Value *x, Dim count) {
    return BUILD_WITH(
        builder, OP_TOP_K,
        ATTRIBUTES(.axis = value_rank(x) - 1, .count = count, .element = ELEMENT_INT32), x);
}

static void require_steady_overlap(Import *import, const char *overlap, const char *decay) {
    REQUIRE(import->context,
            import_real(import, decay, 1) >= 1 || import_real(import, overlap, 0) <= 0.5,
            "nnferry doesn't lower the threshold as '%s' asks", decay);
}

// Classes

// The int32 labels of all classes but the background.
static Value *foreground(Builder *builder, Import *import, int64_t classes) {
    int background = import_int(import, "background_label", 0);
    bool has_one = background >= 0 && background < classes;
    return FORMULA(builder, "i background: i + Number(i >= background)",
                   build_iota(builder, ELEMENT_INT32, dim_of(classes - has_one)),
                   build_scalar(builder, ELEMENT_INT32, has_one ? background : INT32_MAX));
}

static Value *of_classes(Builder *builder, Value *x, int axis, Value *labels) {
    return dim_equal(value_dim(x, axis), value_dim(labels, 0))
               ? x
               : BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = axis), x, labels);
}

// Rows of a label, a score and a box; a column of `places`; and the count.
static Values rows_of(Builder *builder, const Detections *found, Value *labels, Value *places) {
    labels =
        BUILD(builder, OP_GATHER, build_cast(builder, labels, ELEMENT_FLOAT32), found->classes);
    Value *rows = CONCAT(builder, 1, build_unsqueeze(builder, labels, AXIS(1)),
                         build_unsqueeze(builder, found->scores, AXIS(1)), found->boxes);
    return VALUES(builder, rows, build_unsqueeze(builder, places, AXIS(1)), found->count);
}

static Value *place_in_batch(Builder *builder, Value *place, Value *image, Dim boxes) {
    return FORMULA(builder, "place image boxes: place + image * boxes", place, image,
                   build_size(builder, ELEMENT_INT32, boxes));
}

// Greedy suppression

// Rows with equal keys keep their order.
static void sort_by(Builder *builder, Detections *found, Value *keys) {
    Value *order = detection_order(builder, build_cast(builder, keys, ELEMENT_FLOAT32),
                                   detection_is_real(builder, value_dim(keys, 0), found->count));
    Value **columns[] = {&found->boxes, &found->scores, &found->classes, &found->places};
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        *columns[i] = BUILD(builder, OP_GATHER, *columns[i], order);
}

// `scores` is [boxes, classes].
static Detections suppress(Builder *builder, Import *import, Value *boxes, Value *scores,
                           Value *labels) {
    require_steady_overlap(import, "nms_threshold", "nms_eta");
    Suppression suppression = {value_rank(boxes) == 3 ? of_classes(builder, boxes, 1, labels)
                                                      : boxes,
                               of_classes(builder, scores, 1, labels),
                               threshold(builder, import, "nms_threshold", 0.3),
                               threshold(builder, import, "score_threshold", 0),
                               .candidates = limit_of(import, "nms_top_k"),
                               .most = limit_of(import, "keep_top_k"),
                               .ignores_inverted = true,
                               .counts_pixels = !import_flag(import, "normalized", true)};
    return detection_suppress(builder, &suppression);
}

// Takes the image's number, its boxes and its scores [classes, boxes]. The rows are in the order
// of their classes, and then of their scores.
static Values suppress_image(Builder *builder, Values image, void *import) {
    Value *boxes = image.items[1], *scores = build_move_axis(builder, image.items[2], 0, 1);
    Value *labels = foreground(builder, import, value_size(scores, 1));
    Detections found = suppress(builder, import, boxes, scores, labels);
    sort_by(builder, &found, found.classes);
    return rows_of(builder, &found, labels,
                   place_in_batch(builder, found.places, image.items[0], value_dim(boxes, 0)));
}

// Takes the image's number. The node has the regions of all images, with a box for each class. The
// rows are in the order of their classes, and then of their regions.
static Values suppress_regions(Builder *builder, Values image, void *user) {
    Import *import = user;
    Value *scores = import_input(import, 1), *counts = import_optional(import, 2);
    Dim images = counts ? shape_count(import->context, value_shape(counts)) : dim_of(1);
    if (!dim_is(images, 1)) {
        Value *owners = paddle_images_of_regions(builder, value_dim(scores, 0), counts, images);
        scores = FORMULA(builder, "scores owner image: owner == image ? scores : -inf", scores,
                         build_unsqueeze(builder, owners, AXIS(1)), image.items[0]);
    }
    Value *labels = foreground(builder, import, value_size(scores, 1));
    Detections found = suppress(builder, import, import_input(import, 0), scores, labels);
    sort_by(builder, &found, found.places);
    sort_by(builder, &found, found.classes);
    return rows_of(builder, &found, labels,
                   place_in_batch(builder, BUILD(builder, OP_GATHER, labels, found.classes),
                                  found.places, value_dim(scores, 1)));
}

static Values boxes_and_scores(Import *import) {
    Builder *builder = import->builder;
    Value *boxes = paddle_ranked(import, 0, 3, 3), *scores = paddle_ranked(import, 1, 3, 3);
    return VALUES(builder, build_iota(builder, ELEMENT_INT32, value_dim(scores, 0)), boxes, scores);
}

static Value *import_multiclass_nms(Import *import) {
    Builder *builder = import->builder;
    REQUIRE(import->context, value_size(paddle_ranked(import, 0, 3, 3), 2) == 4,
            "nnferry suppresses boxes, but not polygons");
    if (value_rank(paddle_ranked(import, 1, 2, 3)) == 3)
        return for_each_image(import, boxes_and_scores(import), suppress_image);
    Value *counts = import_optional(import, 2);
    Dim images = counts ? shape_count(import->context, value_shape(counts)) : dim_of(1);
    return for_each_image(import, VALUES(builder, build_iota(builder, ELEMENT_INT32, images)),
                          suppress_regions);
}

// Its boxes come best first.
static Value *import_nms(Import *import) {
    Builder *builder = import->builder;
    Value *boxes = paddle_ranked(import, 0, 2, 2);
    int count = checked_int(import->context, upper_bound(import->context, value_dim(boxes, 0)));
    Value *choice = BUILD_WITH(
        builder, OP_NON_MAX_SUPPRESSION, ATTRIBUTES(.most_boxes = count), boxes,
        BUILD(builder, OP_NEGATE, build_iota(builder, ELEMENT_FLOAT32, value_dim(boxes, 0))),
        threshold(builder, import, "threshold", 1),
        build_scalar(builder, ELEMENT_FLOAT32, -FLT_MAX));
    return build_cast(builder,
                      detection_trimmed(builder, value_item(choice, 0), value_item(choice, 1)),
                      ELEMENT_INT64);
}

// Matrix suppression

// [classes, n, n], from boxes [classes, n, 4]: how much box i overlaps each better box j, at (i,
// j).
static Value *overlaps_with_better(Builder *builder, Import *import, Value *boxes) {
    Value *pixel = build_scalar_like(builder, boxes, !import_flag(import, "normalized", true));
    Value *sides[2], *shared[2];
    for (int i = 0; i < 2; i++) {
        Value *low = paddle_numbers(builder, boxes, i, 1),
              *high = paddle_numbers(builder, boxes, 2 + i, 1);
        sides[i] = BUILD(builder, OP_SUBTRACT, high, low);
        shared[i] = FORMULA(
            builder, "a b c d pixel: a > d | b < c ? 0 : Minimum(b, d) - Maximum(a, c) + pixel",
            low, high, build_move_axis(builder, low, 1, 2), build_move_axis(builder, high, 1, 2),
            pixel);
    }
    Value *areas = FORMULA(builder, "w h pixel: w < 0 | h < 0 ? 0 : (w + pixel) * (h + pixel)",
                           sides[0], sides[1], pixel);
    Dim count = value_dim(boxes, 1);
    return FORMULA(builder,
                   "w h a b is_better: s = w * h; u = a + b - s; is_better & u != 0 ? s / (u == 0 "
                   "? 1 : u) : 0",
                   shared[0], shared[1], areas, build_move_axis(builder, areas, 1, 2),
                   build_triangle(builder, count, count, dim_of(-1), false));
}

typedef struct {
    Import *import;
    Value *boxes;
    int64_t kept; // of each class
} Decaying;

// For scores [classes, boxes]: the best `kept` of each class after the decay, and their places. A
// box loses by its overlap with a better one, unless that one has lost as much.
static Values decayed(Builder *builder, const Decaying *work, Value *scores, Dim candidates) {
    Import *import = work->import;
    Value *best = best_along_last(builder, scores, candidates), *places = value_item(best, 1);
    Value *overlaps =
        overlaps_with_better(builder, import, BUILD(builder, OP_GATHER, work->boxes, places));
    Value *worst = build_move_axis(
        builder, build_reduce(builder, overlaps, REDUCTION_MAXIMUM, AXIS(2), true), 1, 2);
    Value *decays = FORMULA(builder,
                            import_flag(import, "use_gaussian", false)
                                ? "o w sigma: Exp((w^2 - o^2) * sigma)"
                                : "o w sigma: o > w ? (1 - o) / (o > w ? 1 - w : 1) : 1",
                            overlaps, worst, threshold(builder, import, "gaussian_sigma", 2));
    Value *none = build_scalar_like(builder, scores, -FLT_MAX);
    scores = FORMULA(
        builder,
        "s decay first last none: d = s * Minimum(decay, 1); s > first & d > last ? d : none",
        value_item(best, 0), build_reduce(builder, decays, REDUCTION_MINIMUM, AXIS(2), false),
        threshold(builder, import, "score_threshold", 0),
        threshold(builder, import, "post_threshold", 0), none);
    Dim lacking =
        dim_maximum(builder->context,
                    dim_subtract(builder->context, dim_of(work->kept), candidates), dim_of(0));
    best = best_along_last(builder, build_pad_axis(builder, scores, 1, dim_of(0), lacking, none),
                           dim_of(work->kept));
    return VALUES(builder, value_item(best, 0),
                  BUILD_WITH(builder, OP_GATHER_ELEMENTS, ATTRIBUTES(.axis = 1),
                             build_pad_axis(builder, places, 1, dim_of(0), lacking, NULL),
                             value_item(best, 1)));
}

// Takes the scores [1, boxes] of one class.
static Values decay_class(Builder *builder, Values arguments, void *user) {
    const Decaying *work = user;
    Context *context = builder->context;
    Value *scores = arguments.items[0];
    Value *is_candidate =
        BUILD(builder, OP_GREATER, scores, threshold(builder, work->import, "score_threshold", 0));
    Value *count = build_reduce(builder, build_cast(builder, is_candidate, ELEMENT_INT32),
                                REDUCTION_SUM, axes_range(0, 2), false);
    Dim candidates =
        build_contents(builder, count, (Interval){0, dim_range(context, value_dim(scores, 1)).high})
            .items[0];
    return decayed(builder, work, scores,
                   at_most(context, dim_maximum(context, candidates, dim_of(1)),
                           limit_of(work->import, "nms_top_k")));
}

// Takes what suppress_image does. The rows are in the order of their scores.
static Values decay_image(Builder *builder, Values image, void *import) {
    Context *context = builder->context;
    Value *labels = foreground(builder, import, value_size(image.items[2], 0));
    Value *scores = of_classes(builder, image.items[2], 0, labels);
    Dim candidates = at_most(context, value_dim(scores, 1), limit_of(import, "nms_top_k"));
    int64_t most = limit_of(import, "keep_top_k");
    Decaying work = {import, image.items[1],
                     upper_bound(context, at_most(context, candidates, most))};
    Values kept = dim_at_most(context, candidates, dim_of(MOST_FIXED_CANDIDATES))
                      ? decayed(builder, &work, scores, candidates)
                      : build_scan(builder, (Values){0},
                                   VALUES(builder, build_unsqueeze(builder, scores, AXIS(1))), 2,
                                   decay_class, &work);
    scores = build_vector(builder, kept.items[0]);
    Value *best = best_along_last(builder, scores, at_most(context, value_dim(scores, 0), most));
    Value *places =
        BUILD(builder, OP_GATHER, build_vector(builder, kept.items[1]), value_item(best, 1));
    Value *is_real = build_with_scalar(builder, OP_GREATER, value_item(best, 0), -FLT_MAX);
    Detections found = {
        BUILD(builder, OP_GATHER, work.boxes, places), value_item(best, 0),
        build_with_scalar(builder, OP_DIVIDE, value_item(best, 1), (double)work.kept),
        build_reduce(builder, build_cast(builder, is_real, ELEMENT_INT32), REDUCTION_SUM, AXIS(0),
                     false)};
    return rows_of(builder, &found, labels,
                   place_in_batch(builder, places, image.items[0], value_dim(work.boxes, 0)));
}

static Value *import_matrix_nms(Import *import) {
    return for_each_image(import, boxes_and_scores(import), decay_image);
}

// Proposals

static Value *as_rows(Builder *builder, Value *x, int64_t width) {
    return build_reshape_inferring(builder, x, (DimList){2, (Dim[]){dim_of(-1), dim_of(width)}});
}

// The boxes of the anchors at `places`, within the image, and whether each is large enough.
static Value *proposed_boxes(Builder *builder, Import *import, Values image, Value *places) {
    static const double most_growth[] = {INFINITY, INFINITY, 4.135166556742356,
                                         4.135166556742356}; // log(1000 / 16)
    bool counts_pixels = import_flag(import, "pixel_offset", true);
    Value *offsets =
        FORMULA(builder, "offsets variances most: Minimum(offsets * variances, most)",
                BUILD(builder, OP_GATHER,
                      as_rows(builder, build_move_axis(builder, image.items[1], 0, 2), 4), places),
                BUILD(builder, OP_GATHER, as_rows(builder, import_input(import, 4), 4), places),
                build_reals(builder, ELEMENT_FLOAT32, &SHAPE(dim_of(4)), most_growth));
    Value *anchors =
        BUILD(builder, OP_GATHER, as_rows(builder, import_input(import, 3), 4), places);
    Value *corners = paddle_decoded_boxes(builder, offsets, anchors, counts_pixels);
    Value *results =
        FORMULA(builder,
                "a b size pixel least: low = Maximum(Minimum(a, size - pixel), 0);"
                "high = Maximum(Minimum(b, size - pixel), 0);"
                "low, high, Sum(Number(high - low + pixel >= Maximum(least, 1))) == 2",
                value_item(corners, 0), value_item(corners, 1),
                build_reverse(builder, paddle_numbers(builder, image.items[2], 0, 2), AXIS(0)),
                build_scalar(builder, ELEMENT_FLOAT32, counts_pixels),
                threshold(builder, import, "min_size", 0));
    return BUNDLE(builder->context, paddle_box_of(builder, results), value_item(results, 2));
}

// Takes the image's scores, offsets and size. With nothing to propose it gives one empty box.
static Values propose(Builder *builder, Values image, void *import) {
    Context *context = builder->context;
    require_steady_overlap(import, "nms_thresh", "eta");
    REQUIRE(context, import_real(import, "nms_thresh", 0) > 0, "its 'nms_thresh' must be positive");
    Value *scores = build_vector(builder, build_move_axis(builder, image.items[0], 0, 2));
    int first = import_int(import, "pre_nms_top_n", 0),
        last = import_int(import, "post_nms_top_n", 0);
    Value *best =
        best_along_last(builder, scores, at_most(context, value_dim(scores, 0), MAXIMUM(first, 0)));
    Value *boxes = proposed_boxes(builder, import, image, value_item(best, 1));
    Value *none = build_scalar_like(builder, scores, -FLT_MAX);
    scores = BUILD(builder, OP_SELECT, value_item(boxes, 1), value_item(best, 0), none);
    Suppression suppression = {value_item(boxes, 0),
                               build_unsqueeze(builder, scores, AXIS(1)),
                               threshold(builder, import, "nms_thresh", 0),
                               none,
                               .most = last > 0 ? last : MAXIMUM(first, 0),
                               .counts_pixels = import_flag(import, "pixel_offset", true)};
    Detections found = detection_suppress(builder, &suppression);
    int64_t rows = value_size(found.scores, 0);
    return VALUES(builder, detection_padded(builder, found.boxes, found.count, rows, 0),
                  detection_padded(builder, build_unsqueeze(builder, found.scores, AXIS(1)),
                                   found.count, rows, 0),
                  build_with_scalar(builder, OP_MAXIMUM, found.count, 1));
}

static Value *import_generate_proposals(Import *import) {
    return for_each_image(import,
                          VALUES(import->builder, import_image_input(import, 0),
                                 import_image_input(import, 1), paddle_ranked(import, 2, 2, 2)),
                          propose);
}

const ImportRow paddle_detection_suppression_imports[] = {
    {"multiclass_nms3", import_multiclass_nms},
    {"matrix_nms", import_matrix_nms},
    {"nms", import_nms},
    {"generate_proposals", import_generate_proposals},
    {0},
};
