// What object detectors do with boxes.
#include "import/detection.h"
#include "import/tensorflow/operators.h"

#include <float.h>

// The variant is the operator's version.
static Value *import_suppression(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    int version = import->variant;
    Value *scores = import_input(import, 1);
    Value *overlap = version >= 2 ? tensorflow_scalar(import, 3)
                                  : build_scalar_like(builder, scores,
                                                      import_real(import, "iou_threshold", 0.5));
    Value *lowest =
        version >= 3 ? tensorflow_scalar(import, 4) : build_scalar_like(builder, scores, -FLT_MAX);
    double sigma = version < 5 ? 0 : import_constant_real(import, 5, "soft_nms_sigma");
    REQUIRE(context, sigma >= 0, "soft_nms_sigma can't be negative");
    Dim most = tensorflow_dim(import, 2, ANY_SIZE);
    int64_t room = dim_range(context, most).high;
    if (room > INT32_MAX)
        room = value_size(scores, 0);
    // Unlike TFLite's, TensorFlow's soft suppression takes no notice of the threshold.
    if (sigma > 0 && !import_flag(import, "soft_and_hard", false))
        overlap = build_scalar_like(builder, scores, 1);
    Suppression all = {import_input(import, 0), scores, overlap, lowest, .most = room};
    Value *choice =
        sigma > 0 ? detection_suppress_softly(builder, &all, sigma)
                  : BUILD_WITH(builder, OP_NON_MAX_SUPPRESSION, ATTRIBUTES(.most_boxes = (int)room),
                               all.boxes, scores, overlap, lowest);
    Value *indices = value_item(choice, 0), *count = value_item(choice, 1);
    if (!dim_is_known(most))
        count = BUILD(builder, OP_MINIMUM, count, build_size(builder, ELEMENT_INT32, most));

    bool is_padded = import_flag(import, "pad_to_max_output_size", false);
    if (is_padded)
        dim_required(context, most, "the size that the result is padded to");
    else
        indices = build_slice(builder, indices, 0, dim_of(0),
                              build_contents(builder, count, (Interval){0, room}).items[0]);
    if (version < 5)
        return BUNDLE(context, indices, count);
    Value *chosen =
        sigma > 0 ? build_slice(builder, value_item(choice, 2), 0, dim_of(0), value_dim(indices, 0))
                  : BUILD(builder, OP_GATHER, scores, indices);
    if (is_padded)
        chosen = BUILD(builder, OP_SELECT,
                       BUILD(builder, OP_LESS, build_iota(builder, ELEMENT_INT32, most), count),
                       chosen, build_scalar_like(builder, chosen, 0));
    return BUNDLE(context, indices, chosen, count);
}

// The boxes, scores, classes and count of one image's detections, padded with zeroes.
static Value *best_of_all_classes(Builder *builder, const Suppression *all) {
    Detections found = detection_suppress(builder, all);
    Value *results[] = {found.boxes, found.scores,
                        build_cast(builder, found.classes, ELEMENT_FLOAT32), found.count};
    for (int i = 0; i < 3; i++)
        results[i] = detection_padded(builder, results[i], found.count, all->most, 0);
    return value_bundle(builder->context, results, (int)COUNT_OF(results));
}

static Value *import_combined_suppression(Import *import) {
    enum { RESULT_COUNT = 4, NODES_PER_CLASS = 8 };
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *boxes = import_input(import, 0), *scores = import_input(import, 1);
    REQUIRE(context, value_rank(boxes) == 4 && value_rank(scores) == 3,
            "the boxes must have 4 axes and the scores 3");
    int64_t batch = value_size(scores, 0);
    int64_t classes = value_size(scores, 2);
    Suppression all = {
        .overlap = tensorflow_scalar(import, 4),
        .lowest = tensorflow_scalar(import, 5),
        .per_class =
            checked_int(context, import_constant_integer(import, 2, "the size of a class")),
        .most = checked_int(context, import_constant_integer(import, 3, "max_total_size"))};
    REQUIRE(context, batch && classes && all.per_class > 0 && all.most > 0, "its result is empty");
    tensorflow_spend(import->reader,
                     (size_t)checked_multiply(context, batch, classes * NODES_PER_CLASS));
    if (import_flag(import, "pad_per_class", false))
        all.most = MINIMUM(all.most, all.per_class * classes);
    Value **images = NEW_ARRAY(context->arena, Value *, batch), *results[RESULT_COUNT];
    Value **parts = NEW_ARRAY(context->arena, Value *, batch);
    for (int64_t image = 0; image < batch; image++) {
        all.boxes = build_index(builder, boxes, 0, dim_of(image));
        if (dim_is(value_dim(all.boxes, 1), 1))
            all.boxes = build_squeeze(builder, all.boxes, AXIS(1));
        all.scores = build_index(builder, scores, 0, dim_of(image));
        images[image] = best_of_all_classes(builder, &all);
    }
    for (int i = 0; i < RESULT_COUNT; i++) {
        for (int64_t image = 0; image < batch; image++)
            parts[image] = value_item(images[image], i);
        results[i] = build_stack(builder, parts, (int)batch, 0);
    }
    if (import_flag(import, "clip_boxes", true))
        results[0] = build_clip(builder, results[0], 0, 1);
    return value_bundle(context, results, RESULT_COUNT);
}

// Where the crops sample one axis of the images, each as [boxes, height, 1] or [boxes, 1, width].
typedef struct {
    Value *pixels[2], *fraction, *is_inside;
} Samples;

static Samples samples_along(Import *import, int axis, int64_t count, bool is_nearest) {
    Builder *builder = import->builder;
    Value *boxes = import_input(import, 1);
    Dim last_pixel =
        dim_subtract(import->context, value_dim(import_input(import, 0), axis), dim_of(1));
    Value *last =
        build_cast(builder, build_size(builder, ELEMENT_INT32, last_pixel), ELEMENT_FLOAT32);
    Value *start = build_slice(builder, boxes, 1, dim_of(axis - 1), dim_of(1));
    Value *end = build_slice(builder, boxes, 1, dim_of(axis + 1), dim_of(1)), *at;
    if (count > 1) {
        Value *span = BUILD(builder, OP_MULTIPLY, BUILD(builder, OP_SUBTRACT, end, start), last);
        at = build_affine(builder, build_iota(builder, ELEMENT_FLOAT32, dim_of(count)),
                          build_with_scalar(builder, OP_DIVIDE, span, (double)count - 1),
                          BUILD(builder, OP_MULTIPLY, start, last));
    } else {
        Value *middle =
            build_with_scalar(builder, OP_MULTIPLY, BUILD(builder, OP_ADD, start, end), 0.5);
        at = BUILD(builder, OP_MULTIPLY, middle, last);
    }
    at = build_unsqueeze(builder, at, AXIS(3 - axis));
    Value *inside = BUILD(builder, OP_MINIMUM, build_relu(builder, at), last);
    Value *low = BUILD(builder, OP_FLOOR,
                       is_nearest ? build_with_scalar(builder, OP_ADD, inside, 0.5) : inside);
    return (Samples){
        .pixels = {build_cast(builder, low, ELEMENT_INT32),
                   build_cast(builder, BUILD(builder, OP_CEIL, inside), ELEMENT_INT32)},
        .fraction = build_unsqueeze(builder, BUILD(builder, OP_SUBTRACT, inside, low), AXIS(3)),
        .is_inside = BUILD(builder, OP_EQUAL, inside, at)};
}

static Value *blended(Builder *builder, Value *a, Value *b, Value *fraction) {
    return build_affine(builder, BUILD(builder, OP_SUBTRACT, b, a), fraction, a);
}

// Gathers the corners of each sample from the images seen as one list of pixels.
static Value *import_crop_and_resize(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *images = build_cast(builder, import_input(import, 0), ELEMENT_FLOAT32);
    Integers size = import_constant_integers(import, 3, "crop_size");
    REQUIRE(context, value_rank(images) == 4 && value_rank(import_input(import, 1)) == 2,
            "it needs a batch of images and a matrix of boxes");
    REQUIRE(context, size.count == 2 && size.items[0] > 0 && size.items[1] > 0,
            "crop_size must be two positive numbers");
    bool is_nearest =
        import_choice(import, "method", (const char *[]){"bilinear", "nearest", NULL}, 0);
    Samples rows = samples_along(import, 1, size.items[0], is_nearest);
    Samples columns = samples_along(import, 2, size.items[1], is_nearest);
    Value *pixels = build_flatten(builder, images, 3), *lines[2];
    Value *image = build_along_axis(builder, import_input(import, 2), 0, 3);
    Value *height = build_size(builder, ELEMENT_INT32, value_dim(images, 1));
    Value *width = build_size(builder, ELEMENT_INT32, value_dim(images, 2));
    int sides = is_nearest ? 1 : 2;
    for (int y = 0; y < sides; y++) {
        Value *row = build_affine(builder, image, height, rows.pixels[y]), *corners[2];
        for (int x = 0; x < sides; x++)
            corners[x] = BUILD(builder, OP_GATHER, pixels,
                               build_affine(builder, row, width, columns.pixels[x]));
        lines[y] =
            is_nearest ? corners[0] : blended(builder, corners[0], corners[1], columns.fraction);
    }
    Value *crops = is_nearest ? lines[0] : blended(builder, lines[0], lines[1], rows.fraction);
    Value *is_inside = BUILD(builder, OP_AND, rows.is_inside, columns.is_inside);
    return BUILD(builder, OP_SELECT, build_unsqueeze(builder, is_inside, AXIS(3)), crops,
                 build_scalar_like(builder, crops, import_real(import, "extrapolation_value", 0)));
}

const ImportRow tensorflow_shared_detection_imports[] = {
    {"NonMaxSuppression", import_suppression, 1},
    {"NonMaxSuppressionV2", import_suppression, 2},
    {"NonMaxSuppressionV3", import_suppression, 3},
    {"NonMaxSuppressionV4", import_suppression, 4},
    {"NonMaxSuppressionV5", import_suppression, 5},
    {"CombinedNonMaxSuppression", import_combined_suppression, 0},
    {"CropAndResize", import_crop_and_resize, 0},
    {0},
};
