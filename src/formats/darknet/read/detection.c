// [yolo] and [region], decoded as OpenCV 4 does it.
//
// A row is a box's centre and size as fractions of the image, its objectness, and a score for each
// class: objectness times probability, or 0 if that is not above a threshold. The rows go by grid
// row, grid column and anchor.
#include "formats/darknet/read/reader.h"

enum { BOX_FIELDS = 5 };

typedef struct {
    Value *anchors; // [anchors, 2]: widths and heights
    Value *unit;    // [2]: the width and height of the image, in the anchors' unit
    int classes;
    double spread;    // how many cells wide the range of a centre is
    double threshold; // of scores
    double overlap;   // at which the lesser of two boxes loses its score; 0 for never
    bool is_squashed; // the previous layer has applied the logistic function
    bool uses_softmax, drops_unlikely;
} Head;

// float32 [width, height]
static Value *extent_of(Builder *builder, const Value *image) {
    Dim sizes[] = {value_dim(image, 3), value_dim(image, 2)};
    Value *extent = build_sizes(builder, ELEMENT_INT32, &SHAPE(dim_of(2)), sizes);
    return build_cast(builder, extent, ELEMENT_FLOAT32);
}

// `pairs`, broadcast to [height, width, anchors, 2], as [1, rows, 2].
static Value *for_each_row(Builder *builder, Value *pairs, const Shape *grid) {
    Dim rows = shape_product(builder->context, grid, 0, 3);
    return build_reshape(builder, build_expand(builder, pairs, *grid),
                         SHAPE(dim_of(1), rows, dim_of(2)));
}

// [height, width, 1, 2]: each cell's column and row.
static Value *cell_positions(Builder *builder, const Shape *grid) {
    Value *parts[2];
    for (int i = 0; i < 2; i++) {
        Value *line = build_iota(builder, ELEMENT_FLOAT32, grid->dims[1 - i]);
        parts[i] = build_expand(builder, build_along_axis(builder, line, 1 - i, 4),
                                SHAPE(grid->dims[0], grid->dims[1], dim_of(1), dim_of(1)));
    }
    return build_concat(builder, parts, 2, 3);
}

static Value *zero_unless(Builder *builder, Value *x, Operator comparison, double bound) {
    return BUILD(builder, OP_SELECT, build_with_scalar(builder, comparison, x, bound), x,
                 build_scalar_like(builder, x, 0));
}

// One image's `scores` [rows, classes], with 0 where a better box of the class overlaps.
static Value *suppressed(Builder *builder, const Head *head, Value *boxes, Value *scores) {
    Context *context = builder->context;
    int rows = checked_int(context, value_size(scores, 0));
    Value *overlap = build_scalar_like(builder, scores, head->overlap);
    Value *threshold = build_scalar_like(builder, scores, head->threshold);
    Value **chosen = NEW_ARRAY(context->arena, Value *, head->classes);
    Value **counts = NEW_ARRAY(context->arena, Value *, head->classes);
    for (int i = 0; i < head->classes; i++) {
        Value *choice =
            BUILD_WITH(builder, OP_NON_MAX_SUPPRESSION, ATTRIBUTES(.most_boxes = rows), boxes,
                       build_index(builder, scores, 1, dim_of(i)), overlap, threshold);
        chosen[i] = value_item(choice, 0);
        counts[i] = value_item(choice, 1);
    }
    // Each real choice adds a 1 at its place in the flattened scores, and the padding adds a 0.
    Value *ranks =
        build_along_axis(builder, build_iota(builder, ELEMENT_INT32, dim_of(rows)), 0, 2);
    Value *is_real = BUILD(builder, OP_LESS, ranks, build_stack(builder, counts, head->classes, 0));
    Value *places = build_affine(builder, build_stack(builder, chosen, head->classes, 1),
                                 build_scalar(builder, ELEMENT_INT32, head->classes),
                                 build_iota(builder, ELEMENT_INT32, dim_of(head->classes)));
    Shape flat = SHAPE(shape_count(context, value_shape(scores)));
    Value *is_kept =
        BUILD_WITH(builder, OP_SCATTER_ND, ATTRIBUTES(.reduction = REDUCTION_SUM),
                   build_filled(builder, ELEMENT_FLOAT32, &flat, 0),
                   build_reshape(builder, places, SHAPE(flat.dims[0], dim_of(1))),
                   build_reshape(builder, build_cast(builder, is_real, ELEMENT_FLOAT32), flat));
    return BUILD(builder, OP_MULTIPLY, scores,
                 build_reshape(builder, is_kept, *value_shape(scores)));
}

static Value *suppressed_in_each_image(Builder *builder, const Head *head, Value *centres,
                                       Value *sizes, Value *scores) {
    enum { MOST_SUPPRESSIONS = 1 << 16 };
    int64_t batch = value_size(scores, 0);
    REQUIRE(builder->context, batch * head->classes <= MOST_SUPPRESSIONS,
            "it has too many classes to suppress boxes; add nms_threshold=0 to its section");
    Value *halves = build_with_scalar(builder, OP_MULTIPLY, sizes, 0.5);
    Value *boxes = CONCAT(builder, 2, BUILD(builder, OP_SUBTRACT, centres, halves),
                          BUILD(builder, OP_ADD, centres, halves));
    Value **images = NEW_ARRAY(builder->context->arena, Value *, batch);
    for (int i = 0; i < batch; i++)
        images[i] = suppressed(builder, head, build_index(builder, boxes, 0, dim_of(i)),
                               build_index(builder, scores, 0, dim_of(i)));
    return build_stack(builder, images, (int)batch, 0);
}

static Value *squashed(Builder *builder, const Head *head, Value *x) {
    return head->is_squashed ? x : BUILD(builder, OP_SIGMOID, x);
}

// centre = (cell + 0.5 + (logistic(t) - 0.5) * spread) / cells
static Value *decoded_centres(Builder *builder, const Head *head, Value *t, const Shape *grid,
                              Value *cells) {
    Value *lowest =
        build_with_scalar(builder, OP_ADD, cell_positions(builder, grid), 0.5 - head->spread / 2);
    return build_affine(builder, squashed(builder, head, t),
                        build_scalar_with(builder, OP_DIVIDE, head->spread, cells),
                        for_each_row(builder, BUILD(builder, OP_DIVIDE, lowest, cells), grid));
}

// size = anchor * exp(t), or anchor * (2 t)^2 if t is squashed
static Value *decoded_sizes(Builder *builder, const Head *head, Value *t, const Shape *grid) {
    Value *anchors = BUILD(builder, OP_DIVIDE, head->anchors, head->unit);
    if (head->is_squashed)
        anchors = build_with_scalar(builder, OP_MULTIPLY, anchors, 4);
    t = head->is_squashed ? BUILD(builder, OP_MULTIPLY, t, t) : BUILD(builder, OP_EXP, t);
    return BUILD(builder, OP_MULTIPLY, t, for_each_row(builder, anchors, grid));
}

// [rows, 5 + classes] for one image, and [batch, rows, 5 + classes] for any other number.
static Value *decoded(Builder *builder, const Head *head, Value *x) {
    Context *context = builder->context;
    int64_t anchors = value_size(head->anchors, 0), fields = BOX_FIELDS + (int64_t)head->classes;
    REQUIRE(context, value_size(x, 1) == anchors * fields,
            "with %lld anchors and %d classes it needs filters=%lld in the layer before it, which "
            "has %lld",
            (long long)anchors, head->classes, (long long)(anchors * fields),
            (long long)value_size(x, 1));
    Shape grid = SHAPE(value_dim(x, 2), value_dim(x, 3), dim_of(anchors), dim_of(2));
    Value *rows =
        build_reshape(builder, build_move_axis(builder, x, 1, 3),
                      SHAPE(value_dim(x, 0), shape_product(context, &grid, 0, 3), dim_of(fields)));
    Dim widths[] = {dim_of(2), dim_of(2), dim_of(1), dim_of(head->classes)};
    Value *parts = BUILD_WITH(builder, OP_SPLIT, ATTRIBUTES(.axis = 2, .dims = {4, widths}), rows);

    Value *centres =
        decoded_centres(builder, head, value_item(parts, 0), &grid, extent_of(builder, x));
    Value *sizes = decoded_sizes(builder, head, value_item(parts, 1), &grid);
    Value *objectness = squashed(builder, head, value_item(parts, 2));
    Value *scores = value_item(parts, 3);
    scores = head->uses_softmax
                 ? BUILD_WITH(builder, OP_SOFTMAX, ATTRIBUTES(.axes = AXIS(2)), scores)
                 : squashed(builder, head, scores);
    scores = BUILD(builder, OP_MULTIPLY, scores,
                   head->drops_unlikely ? zero_unless(builder, objectness, OP_GREATER_EQUAL, 0.5)
                                        : objectness);
    if (head->threshold > 0)
        scores = zero_unless(builder, scores, OP_GREATER, head->threshold);
    if (head->overlap > 0)
        scores = suppressed_in_each_image(builder, head, centres, sizes, scores);
    rows = CONCAT(builder, 2, centres, sizes, objectness, scores);
    return dim_is(value_dim(x, 0), 1) ? build_squeeze(builder, rows, AXIS(0)) : rows;
}

// Those of the `num` anchors that `mask` picks, or all.
static Value *anchors_of(Import *import, Integers mask) {
    Context *context = import->context;
    int total = import_positive(import, "num", 1);
    Reals numbers = import_reals(import, "anchors");
    size_t count = mask.count ? mask.count : (size_t)total;
    REQUIRE(context, mask.count || count <= numbers.count / 2,
            "with num=%d it needs %d pairs in 'anchors', but has %zu numbers", total, total,
            numbers.count);
    float *picked = NEW_ARRAY(context->arena, float, 2 * count);
    for (size_t i = 0; i < count; i++) {
        int64_t index = mask.count ? mask.items[i] : (int64_t)i;
        REQUIRE(context, index >= 0 && index < total && (size_t)index < numbers.count / 2,
                "its mask picks anchor %lld, but it has num=%d and %zu numbers in 'anchors'",
                (long long)index, total, numbers.count);
        picked[2 * i] = (float)numbers.items[2 * index];
        picked[2 * i + 1] = (float)numbers.items[2 * index + 1];
    }
    return build_floats(import->builder, ELEMENT_FLOAT32, &SHAPE(dim_of((int64_t)count), dim_of(2)),
                        picked);
}

static Value *import_yolo(Import *import) {
    import_ignore(import,
                  "max jitter resize random ignore_thresh truth_thresh iou_thresh iou_thresh_kind "
                  "iou_loss iou_normalizer obj_normalizer cls_normalizer delta_normalizer "
                  "uc_normalizer objectness_smooth max_delta label_smooth_eps focal_loss "
                  "counters_per_class nms_kind beta_nms beta1 show_details map embedding_layer "
                  "track_history_size sim_thresh dets_for_track dets_for_show track_ciou_norm");
    Head head = {.anchors = anchors_of(import, import_integers(import, "mask")),
                 .unit = extent_of(import->builder, ((DarknetNetwork *)import->reader)->image),
                 .classes = import_positive(import, "classes", 20),
                 .spread = import_real(import, "scale_x_y", 1),
                 .threshold = import_real(import, "thresh", 0.2),
                 .overlap = import_real(import, "nms_threshold", 0),
                 .is_squashed = import_integer(import, "new_coords", 0)};
    return decoded(import->builder, &head, darknet_image(import, 0));
}

static Value *import_region(Import *import) {
    import_ignore(import,
                  "max jitter resize random rescore bias_match absolute focal_loss log sqrt "
                  "object_scale noobject_scale class_scale coord_scale mask_scale map");
    REQUIRE(import->context, import_integer(import, "coords", 4) == 4, "its 'coords' must be 4");
    REQUIRE(import->context,
            import_integer(import, "softmax", 0) && !import_attribute(import, "tree"),
            "nnferry decodes it only with softmax=1 and no tree; cut it off with --output");
    Value *x = darknet_image(import, 0);
    Head head = {.anchors = anchors_of(import, (Integers){0}),
                 .unit = extent_of(import->builder, x),
                 .classes = import_positive(import, "classes", 20),
                 .spread = 1,
                 .threshold = import_real(import, "thresh", 0.001),
                 .overlap = import_real(import, "nms_threshold", 0.4),
                 .uses_softmax = true,
                 .drops_unlikely = import_integer(import, "classfix", 0) == -1};
    return decoded(import->builder, &head, x);
}

const ImportRow darknet_detection_imports[] = {
    {"region", import_region},
    {"yolo", import_yolo},
    {0},
};
