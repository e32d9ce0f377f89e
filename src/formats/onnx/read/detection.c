// The operators of object detectors.
#include "import/detection.h"
#include "formats/onnx/read/reader.h"

#include <math.h>

// Each class of each image is a node of its own.
enum { MOST_SUPPRESSIONS = 4096 };

static Value *import_roi_align(Import *import) {
    static const char *const modes[] = {"avg", "max", NULL};
    static const char *const coordinates[] = {"output_half_pixel", "half_pixel", NULL};
    bool is_centred = import_choice(import, "coordinate_transformation_mode", coordinates,
                                    onnx_opset(import) >= 16) == 1;
    Attributes bins = {
        .bins = {import_int(import, "output_height", 1), import_int(import, "output_width", 1)},
        .scale = import_real(import, "spatial_scale", 1),
        .bin_samples = import_int(import, "sampling_ratio", 0),
        .reduction = import_choice(import, "mode", modes, 0) ? REDUCTION_MAXIMUM : REDUCTION_MEAN,
        .coordinates = is_centred ? COORDINATES_HALF_PIXEL : COORDINATES_ASYMMETRIC};
    return BUILD_WITH(import->builder, OP_ROI_ALIGN, &bins, import_input(import, 0),
                      import_input(import, 1), import_input(import, 2));
}

// Each region begins with the index of its image.
static Value *import_roi_pool(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *regions = onnx_ranked(import, 1, 2, 2);
    Integers sizes = import_integers(import, "pooled_shape");
    REQUIRE(context, sizes.count == 2, "attribute 'pooled_shape' needs 2 numbers");
    Attributes bins = {
        .bins = {checked_int(context, sizes.items[0]), checked_int(context, sizes.items[1])},
        .scale = import_real(import, "spatial_scale", 1)};
    return BUILD_WITH(
        builder, OP_ROI_POOL, &bins, import_input(import, 0),
        build_slice(builder, regions, 1, dim_of(1), dim_of(4)),
        build_cast(builder, build_index(builder, regions, 1, dim_of(0)), ELEMENT_INT64));
}

static Value *corners_of_centres(Builder *builder, Value *boxes) {
    Value *centres = build_slice(builder, boxes, 2, dim_of(0), dim_of(2));
    Value *halves = build_with_scalar(builder, OP_MULTIPLY,
                                      build_slice(builder, boxes, 2, dim_of(2), dim_of(2)), 0.5);
    return CONCAT(builder, 2, BUILD(builder, OP_SUBTRACT, centres, halves),
                  BUILD(builder, OP_ADD, centres, halves));
}

static Value *threshold(Import *import, int index, double fallback) {
    Value *given = onnx_import_scalar(import, index);
    return given ? given : build_scalar(import->builder, ELEMENT_FLOAT32, fallback);
}

// Rows of (image, class, box), from the padded choices [images, classes, size] and their lengths.
static Value *chosen_rows(Builder *builder, Value *choices, Value *lengths) {
    Value *places = build_iota(builder, ELEMENT_INT32, value_dim(choices, 2));
    Value *positions = BUILD(builder, OP_NON_ZERO, BUILD(builder, OP_LESS, places, lengths));
    Value *boxes =
        build_cast(builder, BUILD(builder, OP_GATHER_ND, choices, positions), ELEMENT_INT64);
    return CONCAT(builder, 1, build_slice(builder, positions, 1, dim_of(0), dim_of(2)),
                  build_unsqueeze(builder, boxes, AXIS(1)));
}

static Value *import_non_max_suppression(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *boxes = onnx_ranked(import, 0, 3, 3);
    Value *scores = onnx_ranked(import, 1, 3, 3);
    if (import_flag(import, "center_point_box", false))
        boxes = corners_of_centres(builder, boxes);
    int64_t images = value_size(scores, 0);
    int64_t classes = value_size(scores, 1);
    REQUIRE(context, images * classes <= MOST_SUPPRESSIONS,
            "the images times the classes may be at most %d", MOST_SUPPRESSIONS);
    int64_t size =
        import_optional(import, 2) ? import_constant_integer(import, 2, "the most boxes") : 0;
    size = MINIMUM(size, dim_range(context, value_dim(boxes, 1)).high);
    if (size >= INT32_MAX)
        size = dim_required(context, value_dim(boxes, 1), "the number of boxes");
    if (size <= 0 || images * classes == 0)
        return build_filled(builder, ELEMENT_INT64, &SHAPE(dim_of(0), dim_of(3)), 0);
    Value *overlap = threshold(import, 3, 0);
    Value *lowest = threshold(import, 4, -INFINITY);
    Values choices = {0};
    Values lengths = {0};
    for (int64_t image = 0; image < images; image++) {
        Value *image_boxes = build_index(builder, boxes, 0, dim_of(image));
        Value *image_scores = build_index(builder, scores, 0, dim_of(image));
        for (int64_t label = 0; label < classes; label++) {
            Value *chosen = BUILD_WITH(
                builder, OP_NON_MAX_SUPPRESSION, ATTRIBUTES(.most_boxes = (int)size), image_boxes,
                build_index(builder, image_scores, 0, dim_of(label)), overlap, lowest);
            PUSH(context->arena, choices, value_item(chosen, 0));
            PUSH(context->arena, lengths, value_item(chosen, 1));
        }
    }
    if (choices.count == 1) {
        Value *rows = detection_trimmed(builder, choices.items[0], lengths.items[0]);
        rows = build_unsqueeze(builder, build_cast(builder, rows, ELEMENT_INT64), AXIS(1));
        return build_pad_axis(builder, rows, 1, dim_of(2), dim_of(0), NULL);
    }
    int count = (int)choices.count;
    return chosen_rows(builder,
                       build_reshape(builder, build_concat(builder, choices.items, count, 0),
                                     SIZES(images, classes, size)),
                       build_reshape(builder, build_stack(builder, lengths.items, count, 0),
                                     SIZES(images, classes, 1)));
}

const ImportRow onnx_detection_imports[] = {
    {"MaxRoiPool", import_roi_pool},
    {"NonMaxSuppression", import_non_max_suppression},
    {"RoiAlign", import_roi_align},
    {0},
};
