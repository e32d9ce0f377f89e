// Anchors, the decoding of boxes, and regions of interest.
#include "build/formula.h"
#include "formats/paddle/read/reader.h"

#include <math.h>

static Value *real_of(Builder *builder, Dim size) {
    return build_cast(builder, build_size(builder, ELEMENT_INT32, size), ELEMENT_FLOAT32);
}

static Value *setting(Import *import, const char *name, double fallback) {
    return paddle_scalar(import, -1, name, ELEMENT_FLOAT32, fallback);
}

// float32 [2]: the width and the height of an image.
static Value *extent_of(Builder *builder, const Value *image) {
    return build_stack(
        builder,
        (Value *[]){real_of(builder, value_dim(image, 3)), real_of(builder, value_dim(image, 2))},
        2, 0);
}

// float32 [rows, columns, 2]: each pixel's column and row.
static Value *cells_of(Builder *builder, const Value *image) {
    Shape shape = SHAPE(value_dim(image, 2), value_dim(image, 3));
    Value *columns = build_iota(builder, ELEMENT_FLOAT32, shape.dims[1]);
    Value *rows =
        build_along_axis(builder, build_iota(builder, ELEMENT_FLOAT32, shape.dims[0]), 0, 2);
    return build_stack(
        builder,
        (Value *[]){build_expand(builder, columns, shape), build_expand(builder, rows, shape)}, 2,
        2);
}

Value *paddle_numbers(Builder *builder, Value *x, int first, int count) {
    return build_slice(builder, x, -1, dim_of(first), dim_of(count));
}

Value *paddle_box_of(Builder *builder, Value *pairs) {
    Value *first = value_item(pairs, 0);
    return CONCAT(builder, value_rank(first) - 1, first, value_item(pairs, 1));
}

// The input holds, for each anchor: a box, a confidence and the classes. If it is aware of
// overlaps, one channel for each anchor comes before all that.
static Value *import_yolo_box(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Value *x = import_image_input(import, 0);
    Reals given = import_reals(import, "anchors");
    Dim anchors = dim_of((int64_t)given.count / 2), images = value_dim(x, 0);
    Dim rows = value_dim(x, 2), columns = value_dim(x, 3);
    int classes = import_positive(import, "class_num", 1);
    Dim overlaps = import_flag(import, "iou_aware", false) ? anchors : dim_of(0);
    Value *weight = setting(import, "iou_aware_factor", 0.5);
    Value *fields =
        build_slice(builder, x, 1, overlaps, dim_subtract(context, value_dim(x, 1), overlaps));
    fields = build_move_axis(
        builder,
        build_reshape(builder, fields,
                      SHAPE(images, anchors, dim_of(INT64_C(5) + classes), rows, columns)),
        2, 4);
    Value *confidence = BUILD(builder, OP_SIGMOID, paddle_numbers(builder, fields, 4, 1));
    if (!dim_is(overlaps, 0))
        confidence = FORMULA(
            builder, "c overlap w: c^(1 - w) * Sigmoid(overlap)^w", confidence,
            build_unsqueeze(builder, build_slice(builder, x, 1, dim_of(0), overlaps), AXIS(4)),
            weight);
    Value *size = build_reverse(
        builder, build_cast(builder, paddle_ranked(import, 1, 2, 2), ELEMENT_FLOAT32), AXIS(1));
    Value *corners = FORMULA(
        builder,
        "shift growth cell cells anchor size ratio stretch clips:"
        "centre = (cell + Sigmoid(shift) * stretch - (stretch - 1) / 2) * (size / cells);"
        "half = Exp(growth) * (anchor / (2 * ratio * cells)) * size;"
        "low = centre - half; high = centre + half;"
        "clips ? Maximum(low, 0) : low, clips ? Minimum(high, size - 1) : high",
        paddle_numbers(builder, fields, 0, 2), paddle_numbers(builder, fields, 2, 2),
        cells_of(builder, x), extent_of(builder, x),
        build_reals(builder, ELEMENT_FLOAT32, &SHAPE(anchors, dim_of(1), dim_of(1), dim_of(2)),
                    given.items),
        build_unsqueeze(builder, size, axes_range(1, 4)), setting(import, "downsample_ratio", 32),
        setting(import, "scale_x_y", 1), setting(import, "clip_bbox", 1));
    Value *results = FORMULA(
        builder,
        "c least boxes classes: c < least ? 0 : boxes, (c < least ? 0 : c) * Sigmoid(classes)",
        confidence, setting(import, "conf_thresh", 0.01), paddle_box_of(builder, corners),
        paddle_numbers(builder, fields, 5, classes));
    Dim count = shape_product(context, value_shape(fields), 1, 4);
    return BUNDLE(
        context, build_reshape(builder, value_item(results, 0), SHAPE(images, count, dim_of(4))),
        build_reshape(builder, value_item(results, 1), SHAPE(images, count, dim_of(classes))));
}

// Priors

typedef VECTOR(double) Numbers;

// 1, and then each ratio that is new, with its inverse if the node flips.
static Numbers aspect_ratios(Import *import) {
    enum { MOST_RATIOS = 256 };
    Reals given = import_reals(import, "aspect_ratios");
    REQUIRE(import->context, given.count <= MOST_RATIOS, "it has over %d ratios", MOST_RATIOS);
    bool flips = import_flag(import, "flip", true);
    Numbers ratios = {0};
    PUSH(import->context->arena, ratios, 1);
    FOR_EACH (double, ratio, given) {
        bool is_new = true;
        FOR_EACH (double, known, ratios)
            is_new &= fabs(ratio - known) >= 1e-6;
        for (int i = 0; is_new && i <= flips; i++)
            PUSH(import->context->arena, ratios, i ? 1 / ratio : ratio);
    }
    return ratios;
}

// [priors, 2]: half the width and height of each. For each least size there is a box of each
// ratio, and a larger square, which comes second or last.
static Value *prior_halves(Import *import) {
    Arena *arena = import->context->arena;
    Reals least = import_reals(import, "min_sizes"), most = import_reals(import, "max_sizes");
    REQUIRE(import->context, !most.count || most.count == least.count,
            "it must have as many 'max_sizes' as 'min_sizes'");
    Numbers ratios = aspect_ratios(import), halves = {0};
    size_t before_square =
        import_flag(import, "min_max_aspect_ratios_order", false) ? 0 : ratios.count - 1;
    for (size_t i = 0; i < least.count; i++) {
        for (size_t j = 0; j < ratios.count; j++) {
            PUSH(arena, halves, least.items[i] * sqrt(ratios.items[j]) / 2);
            PUSH(arena, halves, least.items[i] / sqrt(ratios.items[j]) / 2);
            for (int side = 0; most.count && j == before_square && side < 2; side++)
                PUSH(arena, halves, sqrt(least.items[i] * most.items[i]) / 2);
        }
    }
    return build_reals(import->builder, ELEMENT_FLOAT32,
                       &SHAPE(dim_of((int64_t)halves.count / 2), dim_of(2)), halves.items);
}

static Value *four_numbers(Import *import, const char *name) {
    Reals numbers = import_reals(import, name);
    REQUIRE(import->context, numbers.count == 0 || numbers.count == 4, "its '%s' needs 4 numbers",
            name);
    return numbers.count
               ? build_reals(import->builder, ELEMENT_FLOAT32, &SHAPE(dim_of(4)), numbers.items)
               : build_filled(import->builder, ELEMENT_FLOAT32, &SHAPE(dim_of(4)), 1);
}

static Value *import_prior_box(Import *import) {
    Builder *builder = import->builder;
    const Value *features = import_image_input(import, 0);
    Value *size = extent_of(builder, import_image_input(import, 1));
    double steps[] = {import_real(import, "step_w", 0), import_real(import, "step_h", 0)};
    Value *step = steps[0] != 0 && steps[1] != 0
                      ? build_reals(builder, ELEMENT_FLOAT32, &SHAPE(dim_of(2)), steps)
                      : BUILD(builder, OP_DIVIDE, size, extent_of(builder, features));
    Value *boxes = paddle_box_of(
        builder, FORMULA(builder,
                         "cell offset step half size: c = (cell + offset) * step; (c - half) / "
                         "size, (c + half) / size",
                         build_unsqueeze(builder, cells_of(builder, features), AXIS(2)),
                         setting(import, "offset", 0.5), step, prior_halves(import), size));
    if (import_flag(import, "clip", true))
        boxes = build_clip(builder, boxes, 0, 1);
    return BUNDLE(import->context, boxes,
                  build_expand(builder, four_numbers(import, "variances"), *value_shape(boxes)));
}

// Coding

Value *paddle_decoded_boxes(Builder *builder, Value *offsets, Value *anchors, bool counts_pixels) {
    return FORMULA(builder,
                   "shift growth low high pixel: size = high - low + pixel;"
                   "centre = shift * size + (low + size / 2); half = Exp(growth) * (size / 2);"
                   "centre - half, centre + half - pixel",
                   paddle_numbers(builder, offsets, 0, 2), paddle_numbers(builder, offsets, 2, 2),
                   paddle_numbers(builder, anchors, 0, 2), paddle_numbers(builder, anchors, 2, 2),
                   build_scalar_like(builder, offsets, counts_pixels));
}

// The priors lie along axis 1 of the offsets, or along axis 0 if its "axis" is 1.
static Value *import_box_coder(Import *import) {
    Builder *builder = import->builder;
    REQUIRE(import->context,
            string_equal(import_string(import, "code_type", ""), "decode_center_size"),
            "it encodes boxes, as only training does");
    Value *priors = paddle_ranked(import, 0, 2, 2), *variances = four_numbers(import, "variance");
    if (import_optional(import, 1))
        variances = paddle_ranked(import, 1, 2, 2);
    if (import_int(import, "axis", 0) == 1) {
        priors = build_unsqueeze(builder, priors, AXIS(1));
        variances = build_unsqueeze(builder, variances, AXIS(value_rank(variances) - 1));
    }
    Value *offsets = BUILD(builder, OP_MULTIPLY, paddle_ranked(import, 2, 3, 3), variances);
    return paddle_box_of(builder,
                         paddle_decoded_boxes(builder, offsets, priors,
                                              !import_flag(import, "box_normalized", true)));
}

// Regions

Value *paddle_images_of_regions(Builder *builder, Dim regions, Value *counts, Dim images) {
    if (dim_is(images, 1))
        return build_filled(builder, ELEMENT_INT32, &SHAPE(regions), 0);
    REQUIRE(builder->context, counts,
            "it has no count of regions for each image, so fix the batch at 1 with --shape");
    Value *ends = BUILD(builder, OP_CUMULATIVE_SUM,
                        build_cast(builder, build_vector(builder, counts), ELEMENT_INT32));
    Value *places = build_unsqueeze(builder, build_iota(builder, ELEMENT_INT32, regions), AXIS(1));
    return FORMULA(builder, "place end: Sum(Number(place >= end))", places, ends);
}

static Value *import_roi(Import *import) {
    Value *x = import_image_input(import, 0), *boxes = paddle_ranked(import, 1, 2, 2);
    int samples = import_int(import, "sampling_ratio", -1);
    Attributes bins = {.bins = {import_positive(import, "pooled_height", 1),
                                import_positive(import, "pooled_width", 1)},
                       .scale = import_real(import, "spatial_scale", 1),
                       .bin_samples = MAXIMUM(samples, 0),
                       .reduction = REDUCTION_MEAN,
                       .coordinates = import_flag(import, "aligned", false)
                                          ? COORDINATES_HALF_PIXEL
                                          : COORDINATES_ASYMMETRIC};
    return BUILD_WITH(import->builder, (Operator)import->variant, &bins, x, boxes,
                      paddle_images_of_regions(import->builder, value_dim(boxes, 0),
                                               import_optional(import, 2), value_dim(x, 0)));
}

// float32 [regions]: the level of each, which grows with the logarithm of its side.
static Value *levels_of(Import *import, Value *boxes, int lowest, int highest) {
    Builder *builder = import->builder;
    Value *sides = BUILD(builder, OP_SUBTRACT, paddle_numbers(builder, boxes, 2, 2),
                         paddle_numbers(builder, boxes, 0, 2));
    Value *levels =
        FORMULA(builder,
                "w h pixel scale level: area = w < 0 | h < 0 ? 0 : (w + pixel) * (h + pixel);"
                "Floor(Log(Sqrt(area) / scale + 1e-6) / Log(2) + level)",
                build_index(builder, sides, 1, dim_of(0)),
                build_index(builder, sides, 1, dim_of(1)), setting(import, "pixel_offset", 1),
                setting(import, "refer_scale", 1), setting(import, "refer_level", 0));
    return build_clip(builder, levels, lowest, highest);
}

// Gives the regions of each level, how many of those each image has, and where each region went.
static Value *import_distribute_fpn_proposals(Import *import) {
    enum { MOST_LEVELS = 64 };
    Context *context = import->context;
    Builder *builder = import->builder;
    Value *boxes = paddle_ranked(import, 0, 2, 2), *counts = import_optional(import, 1);
    int lowest = import_int(import, "min_level", 0), highest = import_int(import, "max_level", 0);
    REQUIRE(context, lowest >= 0 && lowest <= highest && highest < MOST_LEVELS,
            "it has the levels from %d to %d", lowest, highest);
    Dim images = counts ? shape_count(context, value_shape(counts)) : dim_of(1), before = dim_of(0);
    Value *is_of_image = BUILD(
        builder, OP_EQUAL, paddle_images_of_regions(builder, value_dim(boxes, 0), counts, images),
        build_unsqueeze(builder, build_iota(builder, ELEMENT_INT32, images), AXIS(1)));
    Value *levels = levels_of(import, boxes, lowest, highest), *places = NULL;
    Values regions = {0}, numbers = {0};
    for (int level = lowest; level <= highest; level++) {
        Value *is_here = build_with_scalar(builder, OP_EQUAL, levels, level);
        Value *here = BUILD(builder, OP_GATHER_ND, boxes, BUILD(builder, OP_NON_ZERO, is_here));
        Value *ones = build_cast(builder, is_here, ELEMENT_INT32);
        PUSH(context->arena, regions, here);
        PUSH(context->arena, numbers,
             dim_is(images, 1)
                 ? build_sizes(builder, ELEMENT_INT32, &SHAPE(images), value_shape(here)->dims)
                 : FORMULA(builder, "one own: Sum(one * Number(own))", ones, is_of_image));
        Value *own = FORMULA(builder, "one rank before: one * (rank + before - 1)", ones,
                             BUILD(builder, OP_CUMULATIVE_SUM, ones),
                             build_size(builder, ELEMENT_INT32, before));
        places = build_present(builder, OP_ADD, places, own);
        before = dim_add(context, before, value_dim(here, 0));
    }
    return BUNDLE(context, paddle_list_of(context, regions), paddle_list_of(context, numbers),
                  build_unsqueeze(builder, places, AXIS(1)));
}

const ImportRow paddle_detection_imports[] = {
    {"yolo_box", import_yolo_box},
    {"prior_box", import_prior_box},
    {"box_coder", import_box_coder},
    {"roi_align", import_roi, OP_ROI_ALIGN},
    {"roi_pool", import_roi, OP_ROI_POOL},
    {"distribute_fpn_proposals", import_distribute_fpn_proposals},
    {0},
};
