// The layers of SSD and Fast R-CNN.
#include "import/detection.h"
#include "formats/caffe/read/reader.h"

#include <float.h>
#include <math.h>

enum { ROW_LENGTH = 7, MOST_PRIOR_SETTINGS = 256, MOST_HEADS = 1 << 14 };

typedef struct {
    float width, height;
} Extent;
typedef VECTOR(Extent) Extents;

// The boxes around one position: for each min_size a square, a larger one, and the other ratios.
static Extents prior_extents(Import *import, const CaffePriorBox *given) {
    Context *context = import->context;
    REQUIRE(context, given->min_size.count, "it needs a min_size");
    REQUIRE(context, !given->max_size.count || given->max_size.count == given->min_size.count,
            "it needs as many max_size as min_size");
    REQUIRE(context,
            MAXIMUM(given->min_size.count, given->aspect_ratio.count) <= MOST_PRIOR_SETTINGS,
            "it has over %d sizes or ratios", MOST_PRIOR_SETTINGS);
    VECTOR(float) ratios = {0};
    FOR_EACH (float, ratio, given->aspect_ratio) {
        REQUIRE(context, ratio > 0, "its aspect ratios must be positive");
        bool is_new = fabsf(ratio - 1) >= 1e-6F;
        for (size_t j = 0; j < ratios.count; j++)
            is_new &= fabsf(ratio - ratios.items[j]) >= 1e-6F;
        if (is_new)
            PUSH(context->arena, ratios, ratio);
        if (is_new && given->flip)
            PUSH(context->arena, ratios, 1 / ratio);
    }
    Extents extents = {0};
    for (size_t i = 0; i < given->min_size.count; i++) {
        float side = given->min_size.items[i];
        PUSH(context->arena, extents, (Extent){side, side});
        float larger = given->max_size.count ? sqrtf(side * given->max_size.items[i]) : 0;
        if (given->max_size.count)
            PUSH(context->arena, extents, (Extent){larger, larger});
        for (size_t j = 0; j < ratios.count; j++)
            PUSH(context->arena, extents,
                 (Extent){side * sqrtf(ratios.items[j]), side / sqrtf(ratios.items[j])});
    }
    return extents;
}

static Extent image_extent(Import *import, const CaffePriorBox *given) {
    if (given->img_w && given->img_h)
        return (Extent){(float)given->img_w, (float)given->img_h};
    if (given->img_size)
        return (Extent){(float)given->img_size, (float)given->img_size};
    Value *image = import_image_input(import, 1);
    return (Extent){(float)value_size(image, 3), (float)value_size(image, 2)};
}

// A constant [1, 2, boxes * 4]: the corners, and then their variances.
static Value *import_prior_box(Import *import) {
    Context *context = import->context;
    const CaffePriorBox *given = caffe_layer(import)->prior_box_param;
    caffe_require_settings(import, &given->header);
    caffe_require_bottoms(import, 1, 2);
    size_t variances = given->variance.count;
    REQUIRE(context, variances <= 1 || variances == 4, "it needs one variance or four");
    Extents extents = prior_extents(import, given);
    int64_t rows = value_size(import_image_input(import, 0), 2);
    int64_t columns = value_size(import_image_input(import, 0), 3), each = (int64_t)extents.count;
    Extent image = image_extent(import, given);
    Extent step = {image.width / (float)columns, image.height / (float)rows};
    if (given->step_w > 0 && given->step_h > 0)
        step = (Extent){given->step_w, given->step_h};
    else if (given->step > 0)
        step = (Extent){given->step, given->step};

    int64_t count = element_count_checked(context, 4, (int64_t[]){rows, columns, each, 4});
    Tensor priors = tensor_allocate(context, ELEMENT_FLOAT32, 3, (int64_t[]){1, 2, count});
    float *numbers = tensor_memory(&priors);
    for (int64_t i = 0; i < count; i++) {
        int64_t box = i / 4, column = box / each % columns, row = box / each / columns;
        Extent extent = extents.items[box % each];
        float side = i % 4 < 2 ? -0.5F : 0.5F;
        float corner =
            i % 2
                ? (((float)row + given->offset) * step.height + side * extent.height) / image.height
                : (((float)column + given->offset) * step.width + side * extent.width) /
                      image.width;
        numbers[i] = given->clip ? fminf(fmaxf(corner, 0), 1) : corner;
        numbers[count + i] = variances ? given->variance.items[variances > 1 ? i % 4 : 0] : 0.1F;
    }
    return build_constant(import->builder, &priors);
}

// Without position `index` of an axis, if there is such a one.
static Value *without(Builder *builder, Value *x, int axis, int64_t index) {
    int64_t size = value_size(x, axis);
    if (index < 0 || index >= size)
        return x;
    Value *after = build_slice(builder, x, axis, dim_of(index + 1), dim_of(size - index - 1));
    if (index == 0)
        return after;
    return CONCAT(builder, axis, build_slice(builder, x, axis, dim_of(0), dim_of(index)), after);
}

// A bottom as [batch, priors, sizes...].
static Value *by_prior(Import *import, int index, Shape shape, const char *what) {
    Context *context = import->context;
    Value *x = import_input(import, index);
    Dim has = shape_product(context, value_shape(x), 1, value_rank(x));
    Dim needs = shape_count(context, &shape);
    REQUIRE(context, dim_equal(has, needs), "it has %s %s, but its %s priors need %s",
            dim_text(context, has), what, dim_text(context, shape.dims[0]),
            dim_text(context, needs));
    return build_reshape(import->builder, x, shape_inserted(context, &shape, 0, value_dim(x, 0)));
}

// [batch, priors, 4], or [batch, priors, classes without the background, 4].
static Value *decoded_boxes(Import *import, const CaffeDetectionOutput *given) {
    static const BoxCoding codings[] = {[CAFFE_CODE_CORNER] = BOX_CORNERS,
                                        [CAFFE_CODE_CENTER_SIZE] = BOX_CENTRE_AND_SIZE,
                                        [CAFFE_CODE_CORNER_SIZE] = BOX_CORNERS_BY_SIZE};
    Builder *builder = import->builder;
    REQUIRE(import->context, proto_enum_name(SCHEMA(CaffeCodeType), given->code_type),
            "it has an unknown code_type");
    Value *priors = import_input(import, 2);
    REQUIRE(import->context, value_rank(priors) >= 3, "its third bottom must come from PriorBox");
    priors = build_index(builder, priors, 0, dim_of(0));
    Dim sizes[] = {value_dim(priors, 0), dim_of(-1), dim_of(4)};
    priors = build_reshape_inferring(builder, priors, (DimList){3, sizes});
    Shape shape = caffe_sizes(priors, 1, 3);
    if (!given->share_location) {
        shape = shape_inserted(import->context, &shape, 1, dim_of(given->num_classes));
        priors = build_unsqueeze(builder, priors, AXIS(2));
    }
    Value *offsets = by_prior(import, 0, shape, "locations");
    if (!given->share_location)
        offsets = without(builder, offsets, 2, given->background_label_id);
    if (!given->variance_encoded_in_target)
        offsets = BUILD(builder, OP_MULTIPLY, offsets, build_index(builder, priors, 0, dim_of(1)));
    Value *boxes = detection_decode(builder, offsets, build_index(builder, priors, 0, dim_of(0)),
                                    codings[given->code_type]);
    return given->clip ? build_clip(builder, boxes, 0, 1) : boxes;
}

// Rows of image, label, score and box.
static Value *rows_of(Builder *builder, const Detections *found, int64_t image,
                      int64_t background) {
    Value *labels = build_cast(builder, found->classes, ELEMENT_FLOAT32);
    if (background == 0)
        labels = build_with_scalar(builder, OP_ADD, labels, 1);
    else if (background > 0)
        labels = BUILD(
            builder, OP_ADD, labels,
            build_clip(builder, build_with_scalar(builder, OP_ADD, labels, 1 - (double)background),
                       0, 1));
    labels = build_unsqueeze(builder, labels, AXIS(1));
    return CONCAT(builder, 1,
                  build_filled(builder, ELEMENT_FLOAT32, value_shape(labels), (double)image),
                  labels, build_unsqueeze(builder, found->scores, AXIS(1)), found->boxes);
}

// (rows, count), with the real rows of all images first.
static Value *detect_in_batch(Import *import, const CaffeDetectionOutput *given, int64_t most) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *boxes = decoded_boxes(import, given), *count = NULL;
    Shape shape = SHAPE(value_dim(boxes, 1), dim_of(given->num_classes));
    Value *scores =
        without(builder, by_prior(import, 1, shape, "scores"), 2, given->background_label_id);
    int batch = caffe_positive(import, value_size(boxes, 0), "the batch");
    REQUIRE(context, batch * given->num_classes <= MOST_HEADS,
            "%d images of %lld classes are too many; lower the batch with --shape", batch,
            (long long)given->num_classes);
    Suppression suppression = {
        .overlap = build_scalar_like(builder, scores, given->nms_param->nms_threshold),
        .lowest = build_scalar_like(builder, scores,
                                    given->has.confidence_threshold ? given->confidence_threshold
                                                                    : -FLT_MAX),
        .candidates = MAXIMUM(given->nms_param->top_k, 0),
        .most = most,
        .ignores_inverted = given->code_type != CAFFE_CODE_CENTER_SIZE};
    Value **rows = NEW_ARRAY(context->arena, Value *, batch);
    Value **are_real = NEW_ARRAY(context->arena, Value *, batch);
    for (int image = 0; image < batch; image++) {
        suppression.boxes = build_index(builder, boxes, 0, dim_of(image));
        suppression.scores = build_index(builder, scores, 0, dim_of(image));
        Detections found = detection_suppress(builder, &suppression);
        rows[image] = rows_of(builder, &found, image, given->background_label_id);
        are_real[image] = detection_is_real(builder, value_dim(rows[image], 0), found.count);
        count = build_affine(builder, found.count, NULL, count);
    }
    if (batch == 1)
        return BUNDLE(context, rows[0], count);
    Value *all = build_concat(builder, rows, batch, 0);
    Value *order = detection_order(builder, build_iota(builder, ELEMENT_FLOAT32, value_dim(all, 0)),
                                   build_concat(builder, are_real, batch, 0));
    return BUNDLE(context, BUILD(builder, OP_GATHER, all, order), count);
}

// When nothing is found at all, SSD gives a row for each image, with -1 behind the image's number.
static Value *exact_rows(Builder *builder, Value *rows, Value *count, int64_t batch) {
    Dim total = value_dim(rows, 0);
    Value *numbers = build_unsqueeze(builder, build_iota(builder, ELEMENT_FLOAT32, total), AXIS(1));
    Value *blanks = build_pad_axis(builder, numbers, 1, dim_of(0), dim_of(ROW_LENGTH - 1),
                                   build_scalar_like(builder, rows, -1));
    Value *is_empty = build_with_scalar(builder, OP_EQUAL, count, 0);
    rows = BUILD(builder, OP_SELECT, is_empty, blanks, rows);
    count = BUILD(builder, OP_SELECT, is_empty, build_scalar_like(builder, count, (double)batch),
                  count);
    return detection_trimmed(builder, rows, count);
}

static Value *import_detection_output(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    CaffeReader *reader = import->reader;
    const CaffeDetectionOutput *given = caffe_layer(import)->detection_output_param;
    caffe_require_settings(import, &given->header);
    caffe_require_bottoms(import, 3, 4); // the fourth is the image, for drawing on
    caffe_positive(import, given->num_classes, "num_classes");
    REQUIRE(context, given->nms_param->eta == 1 || given->nms_param->nms_threshold <= 0.5F,
            "suppression with an eta below 1 is not supported; cut before it with --output");
    REQUIRE(context, given->normalized_bbox, "boxes in pixels are not supported");
    REQUIRE(context, given->keep_top_k && given->nms_param->top_k, "it keeps no boxes");
    int64_t limit = detection_limit(context, import->reading->options),
            most = MAXIMUM(given->keep_top_k, 0);
    Value *found = detect_in_batch(import, given, limit && (!most || limit < most) ? limit : most);
    Value *rows = value_item(found, 0), *count = value_item(found, 1);
    int64_t batch = value_size(import_input(import, 0), 0);
    if (limit)
        map_put(&reader->counts, import->node->outputs.items[0],
                build_reshape(builder, count, SIZES(1)));
    rows = limit ? detection_padded(builder, rows, count, batch * limit, -1)
                 : exact_rows(builder, rows, count, batch);
    return build_unsqueeze(builder, rows, AXIS(0) | AXIS(1));
}

// Each region is an image's number and two corners.
static Value *import_roi_pooling(Import *import) {
    Builder *builder = import->builder;
    const CaffeRoiPooling *given = caffe_layer(import)->roi_pooling_param;
    caffe_require_settings(import, &given->header);
    caffe_require_bottoms(import, 2, 2);
    Value *regions = import_input(import, 1);
    regions =
        build_reshape_inferring(builder, regions, (DimList){2, (Dim[]){dim_of(-1), dim_of(5)}});
    Attributes pool = {.bins = {caffe_positive(import, given->pooled_h, "pooled_h"),
                                caffe_positive(import, given->pooled_w, "pooled_w")},
                       .scale = given->spatial_scale};
    return BUILD_WITH(
        builder, OP_ROI_POOL, &pool, import_image_input(import, 0),
        build_slice(builder, regions, 1, dim_of(1), dim_of(4)),
        build_cast(builder, build_index(builder, regions, 1, dim_of(0)), ELEMENT_INT32));
}

const ImportRow caffe_detection_imports[] = {
    {"PriorBox", import_prior_box, 0},
    {"DetectionOutput", import_detection_output, 0},
    {"ROIPooling", import_roi_pooling, 0},
    {0},
};
