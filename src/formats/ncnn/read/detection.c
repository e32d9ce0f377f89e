// The heads of SSD and YOLO. Each gives a row for each box, best first: the class, counted from 1,
// the score, and two corners.
#include "import/detection.h"
#include "build/formula.h"
#include "formats/ncnn/read/reader.h"

#include <math.h>

enum { MOST_ANCHORS = 256 };

static Value *build_pairs(Import *import, const double *numbers, size_t count) {
    Shape shape = SIZES((int64_t)count, 2);
    return build_reals(import->builder, ELEMENT_FLOAT32, &shape, numbers);
}

static Value *build_pair(Import *import, double across, double down) {
    return build_pairs(import, (double[]){across, down}, 1);
}

// [pixels, 1, 2]: the column and the row of each pixel of `x`.
static Value *build_places(Import *import, const Value *x) {
    Builder *builder = import->builder;
    Shape grid = SHAPE(value_dim(x, 2), value_dim(x, 3));
    Value *parts[2];
    for (int i = 0; i < 2; i++) {
        Value *steps = build_iota(builder, ELEMENT_FLOAT32, grid.dims[1 - i]);
        parts[i] = build_expand(builder, build_along_axis(builder, steps, 1 - i, 2), grid);
    }
    return build_reshape(builder, build_stack(builder, parts, 2, 2),
                         SHAPE(shape_count(import->context, &grid), dim_of(1), dim_of(2)));
}

// The widths and heights around one place: for each size a square, a larger one, and the ratios.
static Value *prior_sizes(Import *import) {
    Context *context = import->context;
    Reals sides = ncnn_reals(import, 0), largest = ncnn_reals(import, 1);
    Reals ratios = ncnn_reals(import, 2);
    bool flips = ncnn_int(import, 7, 1);
    REQUIRE(context,
            sides.count && MAXIMUM(sides.count, ratios.count) <= MOST_ANCHORS &&
                (!largest.count || largest.count == sides.count),
            "it needs from 1 to %d sizes, and as many largest ones or none", MOST_ANCHORS);
    VECTOR(double) sizes = {0};
    for (size_t i = 0; i < sides.count; i++) {
        double side = sides.items[i];
        for (int j = 0; j < (largest.count ? 4 : 2); j++)
            PUSH(context->arena, sizes, j < 2 ? side : sqrt(side * largest.items[i]));
        for (size_t ratio = 0; ratio < ratios.count; ratio++)
            for (int j = 0; j < (flips ? 4 : 2); j++)
                PUSH(context->arena, sizes, side * pow(ratios.items[ratio], j % 3 ? -0.5 : 0.5));
    }
    return build_pairs(import, sizes.items, sizes.count / 2);
}

// Converters have written an unset step both as a float and as an integer.
static double prior_step(Import *import, int key, double usual) {
    double step = import_real(import, key == 11 ? "11" : "12", NCNN_UNSET);
    return step != NCNN_UNSET        ? ncnn_real(import, key, 0)
           : ncnn_int(import, 14, 0) ? ceil(usual)
                                     : usual;
}

// Two rows: the corners of all boxes, and their variances.
static Value *import_prior_box(Import *import) {
    Builder *builder = import->builder;
    Value *x = ncnn_input(import, 0, 3);
    double image[2], steps[2], variances[4];
    ncnn_has(import, 14);
    for (int i = 0; i < 2; i++) {
        image[i] = ncnn_int(import, 9 + i, 0);
        if (image[i] == NCNN_UNSET)
            image[i] = (double)value_size(ncnn_input(import, 1, 3), 3 - i);
        steps[i] = prior_step(import, 11 + i, image[i] / (double)value_size(x, 3 - i));
    }
    for (int i = 0; i < 4; i++)
        variances[i] = ncnn_real(import, 3 + i, i < 2 ? 0.1F : 0.2F);
    double offset = ncnn_real(import, 13, 0), less = ncnn_int(import, 15, 0) != 0;
    Value *corners =
        FORMULA(builder,
                "places steps first sizes image: centres = places * steps + first;"
                "(centres - sizes / 2) / image, (centres + sizes / 2) / image",
                build_places(import, x), build_pair(import, steps[0], steps[1]),
                build_pair(import, offset * (steps[0] - less), offset * (steps[1] - less)),
                prior_sizes(import), build_pair(import, image[0], image[1]));
    Value *rows[2] = {build_concat(builder, corners->items, 2, 2)};
    rows[0] = ncnn_int(import, 8, 0) ? build_clip(builder, rows[0], 0, 1) : rows[0];
    Shape four = SIZES(4);
    rows[1] = build_expand(builder, build_reals(builder, ELEMENT_FLOAT32, &four, variances),
                           *value_shape(rows[0]));
    return build_unsqueeze(builder, build_flatten(builder, build_stack(builder, rows, 2, 0), 1),
                           AXIS(0));
}

static Value *as_rows(Builder *builder, Value *x, int64_t width) {
    return build_reshape_inferring(builder, x, (DimList){2, (Dim[]){dim_of(-1), dim_of(width)}});
}

static Value *found_rows(Builder *builder, const Detections *found) {
    Value *labels =
        build_with_scalar(builder, OP_ADD, build_cast(builder, found->classes, ELEMENT_FLOAT32), 1);
    Value *rows = CONCAT(builder, 1, build_unsqueeze(builder, labels, AXIS(1)),
                         build_unsqueeze(builder, found->scores, AXIS(1)), found->boxes);
    return build_unsqueeze(builder, detection_trimmed(builder, rows, found->count), AXIS(0));
}

static Value *import_detection_output(Import *import) {
    Builder *builder = import->builder;
    int classes = ncnn_positive(import, 0, 0);
    import_ignore(import, "5 6 7 8"); // variances, for priors that have none
    Value *priors = ncnn_input(import, 2, 2);
    Value *offsets = BUILD(builder, OP_MULTIPLY, as_rows(builder, import_input(import, 0), 4),
                           as_rows(builder, build_index(builder, priors, 1, dim_of(1)), 4));
    Value *anchors = as_rows(builder, build_index(builder, priors, 1, dim_of(0)), 4);
    Value *scores = as_rows(builder, import_input(import, 1), classes);
    Suppression suppression = {detection_decode(builder, offsets, anchors, BOX_CENTRE_AND_SIZE),
                               build_slice(builder, scores, 1, dim_of(1), dim_of(classes - 1)),
                               build_scalar_like(builder, scores, ncnn_real(import, 1, 0.05F)),
                               build_scalar_like(builder, scores, ncnn_real(import, 4, 0.5)),
                               .candidates = ncnn_positive(import, 2, 300),
                               .most = ncnn_positive(import, 3, 100)};
    Detections found = detection_suppress(builder, &suppression);
    return found_rows(builder, &found);
}

// The anchors of one input of a YOLO head, as shares of the image.
static Value *yolo_anchors(Import *import, int index, int count) {
    const Value *x = import_input(import, index);
    bool is_third = import->variant;
    Reals sizes = ncnn_reals(import, 4), mask = is_third ? ncnn_reals(import, 5) : (Reals){0};
    Reals strides = is_third ? ncnn_reals(import, 6) : (Reals){0};
    REQUIRE(import->context,
            count <= MOST_ANCHORS &&
                (!is_third || (strides.count > (size_t)index &&
                               mask.count >= (size_t)(index + 1) * (size_t)count)),
            "it needs a stride and a mask for each input, and at most %d anchors", MOST_ANCHORS);
    double shares[2 * MOST_ANCHORS], stride = is_third ? strides.items[index] : 1;
    for (int i = 0; i < 2 * count; i++) {
        int own = i / 2;
        double anchor = is_third ? mask.items[index * count + own] : own;
        REQUIRE(import->context, anchor >= 0 && 2 * anchor + 2 <= (double)sizes.count,
                "it has no anchor %g", anchor);
        shares[i] =
            sizes.items[2 * (int)anchor + i % 2] / floor(stride * (double)value_size(x, 3 - i % 2));
    }
    return build_pairs(import, shares, (size_t)count);
}

// (boxes, scores, classes) of one input. The third version's score is ncnn's own, and not
// Darknet's.
static Value *yolo_candidates(Import *import, int index) {
    Builder *builder = import->builder;
    Value *x = ncnn_input(import, index, 3);
    int64_t classes = ncnn_positive(import, 0, 20), anchors = ncnn_positive(import, 1, 5);
    Value *places = build_places(import, x), *shares = yolo_anchors(import, index, (int)anchors);
    Value *grid = build_pair(import, (double)value_size(x, 3), (double)value_size(x, 2));
    x = build_reshape(builder, build_move_axis(builder, x, 1, 3),
                      SHAPE(value_dim(places, 0), dim_of(anchors), dim_of(classes + 5)));
    Dim widths[] = {dim_of(2), dim_of(2), dim_of(1), dim_of(classes)};
    Value **parts =
        BUILD_WITH(builder, OP_SPLIT, ATTRIBUTES(.axis = 2, .dims = {4, widths}), x)->items;
    Value *corners = FORMULA(builder,
                             "shifts growths places grid shares: half = Exp(growths) * shares / 2;"
                             "centres = (places + Sigmoid(shifts)) / grid;"
                             "centres - half, centres + half",
                             parts[0], parts[1], places, grid, shares);
    Value *all = import->variant
                     ? parts[3]
                     : BUILD_WITH(builder, OP_SOFTMAX, ATTRIBUTES(.axes = AXIS(2)), parts[3]);
    Value *scores = FORMULA(builder,
                            import->variant ? "box best: 1 / (1 + Exp(-box) * (1 + Exp(-best)))"
                                            : "box best: Sigmoid(box) * best",
                            parts[2], build_reduce(builder, all, REDUCTION_MAXIMUM, AXIS(2), true));
    Attributes best = {.axis = 2, .reduction = REDUCTION_MAXIMUM, .element = ELEMENT_INT32};
    return BUNDLE(import->context, as_rows(builder, build_concat(builder, corners->items, 2, 2), 4),
                  build_vector(builder, scores),
                  build_vector(builder, BUILD_WITH(builder, OP_ARG_REDUCE, &best, parts[3])));
}

// Boxes suppress each other whatever their classes.
static Value *import_yolo(Import *import) {
    Builder *builder = import->builder;
    Value *all[3] = {0};
    import_input(import, 0);
    for (int index = 0; index < import->input_count; index++) {
        Value *own = yolo_candidates(import, index);
        for (int i = 0; i < 3; i++)
            all[i] = index ? CONCAT(builder, 0, all[i], own->items[i]) : own->items[i];
    }
    float lowest = nextafterf((float)ncnn_real(import, 2, 0.01F), -INFINITY);
    Attributes with = {.most_boxes = checked_int(import->context, value_size(all[0], 0))};
    Value *chosen = BUILD_WITH(builder, OP_NON_MAX_SUPPRESSION, &with, all[0], all[1],
                               build_scalar_like(builder, all[1], ncnn_real(import, 3, 0.45F)),
                               build_scalar_like(builder, all[1], lowest));
    for (int i = 0; i < 3; i++)
        all[i] = BUILD(builder, OP_GATHER, all[i], value_item(chosen, 0));
    return found_rows(builder, &(Detections){all[0], all[1], all[2], value_item(chosen, 1)});
}

const ImportRow ncnn_detection_imports[] = {
    {"DetectionOutput", import_detection_output},
    {"PriorBox", import_prior_box},
    {"YoloDetectionOutput", import_yolo, false},
    {"Yolov3DetectionOutput", import_yolo, true},
    {0},
};
