// The heads of MXNet's and GluonCV's SSD. Their results have fixed sizes, with -1 for "nothing".
#include "import/detection.h"
#include "formats/mxnet/read/reader.h"

#include <math.h>

enum { MOST_IMAGES = 1 << 10 };

static Reals reals_or(Import *import, const char *name, size_t count, const double *otherwise) {
    Reals given = import_reals(import, name);
    REQUIRE(import->context, !given.count || count == 1 || given.count == count,
            "its attribute '%s' must have %zu numbers", name, count);
    return given.count ? given : (Reals){count, otherwise};
}

// For each cell, every size at the first ratio, and then the first size at every other ratio.
static Value *import_priors(Import *import) {
    Value *x = import_input(import, 0);
    int64_t height = value_size(x, 2), width = value_size(x, 3);
    const double one[] = {1}, unset[] = {-1, -1}, middle[] = {0.5, 0.5};
    Reals sizes = reals_or(import, "sizes", 1, one), ratios = reals_or(import, "ratios", 1, one);
    const double *steps = reals_or(import, "steps", 2, unset).items;
    const double *offsets = reals_or(import, "offsets", 2, middle).items;
    bool has_steps = steps[0] > 0 && steps[1] > 0;
    double step_y = has_steps ? steps[0] : 1 / (double)height;
    double step_x = has_steps ? steps[1] : 1 / (double)width;
    size_t count = sizes.count + ratios.count - 1;
    int64_t rows = checked_multiply(import->context, height * width, (int64_t)count);
    Tensor priors = tensor_allocate(import->context, ELEMENT_FLOAT32, 3, (int64_t[]){1, rows, 4});
    float *corner = tensor_memory(&priors);
    for (int64_t cell = 0; cell < height * width; cell++) {
        int64_t row = cell / width, column = cell % width;
        double centre[] = {((double)column + offsets[1]) * step_x,
                           ((double)row + offsets[0]) * step_y};
        for (size_t i = 0; i < count; i++) {
            double size = sizes.items[i < sizes.count ? i : 0];
            double root = sqrt(ratios.items[i < sizes.count ? 0 : i - sizes.count + 1]);
            double half[] = {size * (double)height / (double)width * root / 2, size / root / 2};
            for (int side = 0; side < 4; side++)
                *corner++ = (float)(centre[side % 2] + (side < 2 ? -1 : 1) * half[side % 2]);
        }
    }
    Value *boxes = build_constant(import->builder, &priors);
    return import_flag(import, "clip", false) ? build_clip(import->builder, boxes, 0, 1) : boxes;
}

static Value *columns(Builder *builder, Value *rows, int first, int count) {
    return build_slice(builder, rows, value_rank(rows) - 1, dim_of(first), dim_of(count));
}

static Value *unless(Builder *builder, Value *is_real, Value *x) {
    return BUILD(builder, OP_SELECT, is_real, x, build_scalar_like(builder, x, -1));
}

// The rows where `is_real` [n, 1], by rising `keys` [n, 1], and then rows of -1: `count` in all.
static Value *ordered(Builder *builder, Value *rows, Value *keys, Value *is_real, Dim count) {
    Value *order = detection_order(builder, build_squeeze(builder, keys, AXIS(1)),
                                   build_squeeze(builder, is_real, AXIS(1)));
    return BUILD(builder, OP_GATHER, unless(builder, is_real, rows),
                 build_slice(builder, order, 0, dim_of(0), count));
}

// The greedy choice among `boxes`, in their order: (positions, count). `is_real` and `classes` are
// [n, 1]. Boxes of different classes are moved apart, so that one pass serves them all.
static Value *chosen_boxes(Builder *builder, Value *boxes, Value *is_real, Value *classes,
                           double overlap) {
    int count = checked_int(builder->context, value_size(boxes, 0));
    Value *low = columns(builder, boxes, 0, 2);
    boxes = CONCAT(builder, 1, low, BUILD(builder, OP_MAXIMUM, low, columns(builder, boxes, 2, 2)));
    if (classes) {
        Value *reach = build_reduce(builder, BUILD(builder, OP_ABS, boxes), REDUCTION_MAXIMUM,
                                    AXIS(0) | AXIS(1), true);
        boxes = build_affine(builder, classes, build_with_scalar(builder, OP_MULTIPLY, reach, 2),
                             boxes);
    }
    Value *merits = build_scalar_with(builder, OP_SUBTRACT, count,
                                      build_iota(builder, boxes->type.element, dim_of(count)));
    merits = unless(builder, build_squeeze(builder, is_real, AXIS(1)), merits);
    return BUILD_WITH(builder, OP_NON_MAX_SUPPRESSION, ATTRIBUTES(.most_boxes = count), boxes,
                      merits, build_scalar_like(builder, boxes, overlap),
                      build_scalar_like(builder, boxes, 0));
}

static Dim best_count(Import *import, const char *name, const Value *rows) {
    int64_t all = value_size(rows, 0), most = import_integer(import, name, -1);
    return dim_of(most > 0 ? MINIMUM(most, all) : all);
}

// Maps each [rows, columns] matrix of `x`.
static Value *for_each_image(Import *import, Value *x, Value *(*map)(Import *, Value *)) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Shape shape = *value_shape(x);
    Dim rows = value_dim(x, -2), width = value_dim(x, -1);
    int64_t count =
        dim_required(context, shape_product(context, &shape, 0, shape.rank - 2), "the batch");
    REQUIRE(context, count > 0 && count <= MOST_IMAGES, "it needs a batch of 1 to %d", MOST_IMAGES);
    x = build_reshape(builder, x, SHAPE(dim_of(count), rows, width));
    Value **images = NEW_ARRAY(context->arena, Value *, count);
    for (int i = 0; i < count; i++)
        images[i] = map(import, build_index(builder, x, 0, dim_of(i)));
    return build_reshape(builder, build_concat(builder, images, (int)count, 0), shape);
}

// Rows are (class, score, box). Those above the threshold come first, the best `nms_topk` of them
// sorted. A row that is suppressed, or past those, stays in place with the class -1.
static Value *detections_of_image(Import *import, Value *rows) {
    Builder *builder = import->builder;
    double overlap = import_real(import, "nms_threshold", 0.5);
    bool joins_classes = import_flag(import, "force_suppress", false);
    Dim all = value_dim(rows, 0), best = best_count(import, "nms_topk", rows);
    Value *scores = columns(builder, rows, 1, 1);
    Value *is_real = build_with_scalar(builder, OP_GREATER_EQUAL, scores,
                                       import_real(import, "threshold", 0.01));
    Value *places = build_along_axis(builder, build_iota(builder, rows->type.element, all), 0, 2);
    Value *unsorted = ordered(builder, rows, places, is_real, all);
    if (overlap <= 0 || overlap > 1)
        return unsorted;

    rows = ordered(builder, rows, BUILD(builder, OP_NEGATE, scores), is_real, best);
    Value *classes = columns(builder, rows, 0, 1);
    // MXNet suppresses at the threshold too.
    Value *choice = chosen_boxes(builder, columns(builder, rows, 2, 4),
                                 build_with_scalar(builder, OP_GREATER_EQUAL, classes, 0),
                                 joins_classes ? NULL : classes, nextafterf((float)overlap, 0));
    Value *votes =
        BUILD_WITH(builder, OP_SCATTER_ND, ATTRIBUTES(.reduction = REDUCTION_SUM),
                   build_filled(builder, ELEMENT_FLOAT32, &SHAPE(best), 0),
                   build_unsqueeze(builder, value_item(choice, 0), AXIS(1)),
                   build_cast(builder, detection_is_real(builder, best, value_item(choice, 1)),
                              ELEMENT_FLOAT32));
    Value *is_kept =
        build_with_scalar(builder, OP_GREATER, build_unsqueeze(builder, votes, AXIS(1)), 0);
    Dim rest = dim_subtract(import->context, all, best);
    classes = build_pad_axis(builder, unless(builder, is_kept, classes), 0, dim_of(0), rest,
                             build_scalar_like(builder, classes, -1));
    if (!dim_is(rest, 0))
        rows = CONCAT(builder, 0, rows, build_slice(builder, unsorted, 0, best, rest));
    return CONCAT(builder, 1, classes, columns(builder, rows, 1, 5));
}

static Value *times_four(Builder *builder, Value *x, const double *factors) {
    float numbers[] = {(float)factors[0], (float)factors[1], (float)factors[2], (float)factors[3]};
    return BUILD(builder, OP_MULTIPLY, x,
                 build_floats(builder, x->type.element, &SHAPE(dim_of(4)), numbers));
}

// Each anchor proposes only its likeliest class. Class 0 is the background.
static Value *import_detection(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    REQUIRE(context, import_integer(import, "background_id", 0) == 0,
            "nnferry reads it only with background_id 0");
    Value *scores = import_input(import, 0);
    REQUIRE(context, value_rank(scores) == 3 && value_size(scores, 1) > 1,
            "its scores must be [batch, classes, anchors]");
    Dim anchors = value_dim(scores, 2);
    Value *offsets = build_reshape(builder, import_input(import, 1),
                                   SHAPE(value_dim(scores, 0), anchors, dim_of(4)));
    const double usual[] = {0.1, 0.1, 0.2, 0.2};
    offsets = times_four(builder, offsets, reals_or(import, "variances", 4, usual).items);
    Value *priors =
        build_reshape(builder, import_input(import, 2), SHAPE(dim_of(1), anchors, dim_of(4)));
    Value *boxes = detection_decode(builder, offsets, priors, BOX_CENTRE_AND_SIZE);
    if (import_flag(import, "clip", true))
        boxes = build_clip(builder, boxes, 0, 1);
    scores = columns(builder, build_move_axis(builder, scores, 1, 2), 1,
                     checked_int(context, value_size(scores, 1) - 1));
    Attributes likeliest = {
        .axis = 2, .reduction = REDUCTION_MAXIMUM, .keep_dims = true, .element = ELEMENT_INT32};
    Value *classes = BUILD_WITH(builder, OP_ARG_REDUCE, &likeliest, scores);
    Value *rows = CONCAT(builder, 2, build_cast(builder, classes, scores->type.element),
                         build_reduce(builder, scores, REDUCTION_MAXIMUM, AXIS(2), true), boxes);
    return for_each_image(import, rows, detections_of_image);
}

// The surviving rows, best first, and then rows of -1.
static Value *survivors_of_image(Import *import, Value *rows) {
    Builder *builder = import->builder;
    int class_column = import_int(import, "id_index", -1);
    int background = import_int(import, "background_id", -1);
    bool joins_classes = import_flag(import, "force_suppress", false) || class_column < 0;
    Dim all = value_dim(rows, 0), best = best_count(import, "topk", rows);
    Value *scores = columns(builder, rows, import_int(import, "score_index", 1), 1);
    Value *is_real =
        build_with_scalar(builder, OP_GREATER, scores, import_real(import, "valid_thresh", 0));
    if (class_column >= 0)
        is_real = BUILD(builder, OP_AND, is_real,
                        build_with_scalar(builder, OP_NOT_EQUAL,
                                          columns(builder, rows, class_column, 1), background));
    // A first column of ones goes along, and becomes -1 in the rows that are not real.
    rows =
        build_pad_axis(builder, rows, 1, dim_of(1), dim_of(0), build_scalar_like(builder, rows, 1));
    rows = ordered(builder, rows, BUILD(builder, OP_NEGATE, scores), is_real, best);
    is_real = build_with_scalar(builder, OP_GREATER, columns(builder, rows, 0, 1), 0);
    rows = columns(builder, rows, 1, checked_int(import->context, value_size(rows, 1) - 1));
    Value *choice =
        chosen_boxes(builder, columns(builder, rows, import_int(import, "coord_start", 2), 4),
                     is_real, joins_classes ? NULL : columns(builder, rows, class_column, 1),
                     import_real(import, "overlap_thresh", 0.5));
    return detection_padded(builder, BUILD(builder, OP_GATHER, rows, value_item(choice, 0)),
                            value_item(choice, 1), dim_value(all), -1);
}

static Value *import_box_suppression(Import *import) {
    static const char *const formats[] = {"corner", NULL};
    import_choice(import, "in_format", formats, 0);
    import_choice(import, "out_format", formats, 0);
    return for_each_image(import, import_input(import, 0), survivors_of_image);
}

static Value *import_box_decode(Import *import) {
    Builder *builder = import->builder;
    const double deviations[] = {import_real(import, "std0", 1), import_real(import, "std1", 1),
                                 import_real(import, "std2", 1), import_real(import, "std3", 1)};
    Value *offsets = times_four(builder, import_input(import, 0), deviations);
    Value *anchors = import_input(import, 1);
    REQUIRE(import->context, value_rank(offsets) == 3 && value_rank(anchors) == 3,
            "its inputs must be [batch, boxes, 4]");
    double limit = import_real(import, "clip", -1);
    if (limit > 0)
        offsets = CONCAT(builder, 2, columns(builder, offsets, 0, 2),
                         build_clip(builder, columns(builder, offsets, 2, 2), -INFINITY, limit));
    if (import_choice(import, "format", (const char *[]){"center", "corner", NULL}, 0))
        return detection_decode(builder, offsets, anchors, BOX_CENTRE_AND_SIZE);
    return detection_decode_centres(builder, offsets, columns(builder, anchors, 0, 2),
                                    columns(builder, anchors, 2, 2));
}

const ImportRow mxnet_detection_imports[] = {
    {"_contrib_MultiBoxPrior", import_priors},
    {"_contrib_MultiBoxDetection", import_detection},
    {"_contrib_box_nms", import_box_suppression},
    {"_contrib_box_decode", import_box_decode},
    {0},
};
