// Faster R-CNN's Proposal, as OpenCV 4 computes it. A box holds the pixels at both its corners.
#include "build/formula.h"
#include "formats/caffe/read/reader.h"
#include "import/detection.h"

#include <float.h>
#include <math.h>

enum { MOST_ANCHOR_SETTINGS = 256 };

// [anchors, 2]: the width and height of each ratio at each scale.
static Value *anchor_sizes(Import *import, const CaffeProposal *given) {
    Context *context = import->context;
    REQUIRE(context,
            given->ratio.count && given->scale.count &&
                MAXIMUM(given->ratio.count, given->scale.count) <= MOST_ANCHOR_SETTINGS,
            "it needs from 1 to %d of both 'ratio' and 'scale'", MOST_ANCHOR_SETTINGS);
    VECTOR(float) sizes = {0};
    FOR_EACH (float, ratio, given->ratio) {
        REQUIRE(context, ratio > 0, "its ratios must be positive");
        float width = roundf((float)given->base_size / sqrtf(ratio));
        FOR_EACH (float, scale, given->scale) {
            PUSH(context->arena, sizes, width * scale);
            PUSH(context->arena, sizes, roundf(width * ratio) * scale);
        }
    }
    return build_floats(import->builder, ELEMENT_FLOAT32,
                        &SHAPE(dim_of((int64_t)sizes.count / 2), dim_of(2)), sizes.items);
}

// [rows, columns, 1, 2]: the x and y of each position's anchors.
static Value *anchor_centres(Builder *builder, const CaffeProposal *given, const Value *map) {
    Shape grid = SHAPE(value_dim(map, 2), value_dim(map, 3), dim_of(1), dim_of(1));
    Value *parts[2];
    for (int i = 0; i < 2; i++)
        parts[i] = build_expand(
            builder,
            build_along_axis(builder, build_iota(builder, ELEMENT_FLOAT32, grid.dims[1 - i]), 1 - i,
                             4),
            grid);
    return caffe_scale_and_shift(builder, build_concat(builder, parts, 2, 3),
                                 (double)given->feat_stride, (double)given->base_size / 2);
}

// [rows, columns, channels] of the only image.
static Value *by_position(Import *import, int index, int64_t channels) {
    Value *x = import_image_input(import, index);
    REQUIRE(import->context, dim_is(value_dim(x, 0), 1) && dim_is(value_dim(x, 1), channels),
            "its bottom %d is %s, but must be one image with %lld channels", index + 1,
            shape_text(import->context, value_shape(x)), (long long)channels);
    return build_move_axis(import->builder, build_squeeze(import->builder, x, AXIS(0)), 0, 2);
}

// [boxes, 4], within the image whose height and width the third bottom begins with.
static Value *proposed_boxes(Import *import, const CaffeProposal *given, Value *sizes) {
    Builder *builder = import->builder;
    Value *offsets = by_position(import, 1, 4 * value_size(sizes, 0));
    offsets = build_reshape(
        builder, offsets,
        SHAPE(value_dim(offsets, 0), value_dim(offsets, 1), value_dim(sizes, 0), dim_of(4)));
    Value *boxes = detection_decode_centres(
        builder, offsets, anchor_centres(builder, given, import_input(import, 1)), sizes);
    Value *extent =
        BUILD(builder, OP_GATHER, build_vector(builder, import_input(import, 2)),
              build_integers(builder, ELEMENT_INT32, &SHAPE(dim_of(4)), (int64_t[]){1, 0, 1, 0}));
    return FORMULA(builder, "box extent: Maximum(Minimum(box, Floor(extent) - 1), 0)",
                   build_flatten(builder, boxes, 3), extent);
}

// Gives rows of the image's number and a box, and their scores. Rows that are left over are zero.
static Value *import_proposal(Import *import) {
    Builder *builder = import->builder;
    const CaffeProposal *given = caffe_layer(import)->proposal_param;
    caffe_require_settings(import, &given->header);
    caffe_require_bottoms(import, 3, 3);
    Value *sizes = anchor_sizes(import, given);
    int64_t anchors = value_size(sizes, 0);
    Value *scores = build_slice(builder, by_position(import, 0, 2 * anchors), 2, dim_of(anchors),
                                dim_of(anchors));
    Value *last_pixel =
        build_floats(builder, ELEMENT_FLOAT32, &SHAPE(dim_of(4)), (float[]){0, 0, 1, 1});
    Suppression suppression = {
        .boxes = BUILD(builder, OP_ADD, proposed_boxes(import, given, sizes), last_pixel),
        .scores = build_flatten(builder, scores, 3),
        .overlap = build_scalar_like(builder, scores, given->nms_thresh),
        .lowest = build_scalar_like(builder, scores, -FLT_MAX),
        .candidates = caffe_positive(import, given->pre_nms_topn, "pre_nms_topn"),
        .most = caffe_positive(import, given->post_nms_topn, "post_nms_topn")};
    Detections found = detection_suppress(builder, &suppression);
    Value *rows = build_pad_axis(builder, BUILD(builder, OP_SUBTRACT, found.boxes, last_pixel), 1,
                                 dim_of(1), dim_of(0), NULL);
    return BUNDLE(import->context,
                  detection_padded(builder, rows, found.count, suppression.most, 0),
                  detection_padded(builder, build_unsqueeze(builder, found.scores, AXIS(1)),
                                   found.count, suppression.most, 0));
}

const ImportRow caffe_detection_proposals_imports[] = {
    {"Proposal", import_proposal},
    {0},
};
