#include "import/detection.h"

#include <float.h>

// Each class costs a few nodes, and float32 must count the rows exactly.
enum { MOST_CLASSES = 1 << 14, MOST_ROWS = 1 << 24 };

int detection_limit(Context *context, const Options *options) {
    return (int)option_integer(context, options, "max-detections", 0, 1, MOST_ROWS);
}

// The first or the second two of a box's numbers.
static Value *pair_of(Builder *builder, Value *boxes, int which) {
    return build_slice(builder, boxes, value_rank(boxes) - 1, dim_of(which ? 2 : 0), dim_of(2));
}

static Value *box_of(Builder *builder, Value *low, Value *high) {
    return CONCAT(builder, value_rank(low) - 1, low, high);
}

Value *detection_decode_centres(Builder *builder, Value *offsets, Value *centres, Value *sizes) {
    centres = build_affine(builder, pair_of(builder, offsets, 0), sizes, centres);
    Value *halves =
        BUILD(builder, OP_MULTIPLY, BUILD(builder, OP_EXP, pair_of(builder, offsets, 1)),
              build_with_scalar(builder, OP_MULTIPLY, sizes, 0.5));
    Value *low = BUILD(builder, OP_SUBTRACT, centres, halves);
    return box_of(builder, low, BUILD(builder, OP_ADD, centres, halves));
}

Value *detection_decode(Builder *builder, Value *offsets, Value *anchors, BoxCoding coding) {
    if (coding == BOX_CORNERS)
        return BUILD(builder, OP_ADD, offsets, anchors);
    Value *low = pair_of(builder, anchors, 0), *high = pair_of(builder, anchors, 1);
    Value *sizes = BUILD(builder, OP_SUBTRACT, high, low);
    if (coding == BOX_CORNERS_BY_SIZE)
        return build_affine(builder, offsets, box_of(builder, sizes, sizes), anchors);
    Value *centres =
        build_with_scalar(builder, OP_MULTIPLY, BUILD(builder, OP_ADD, low, high), 0.5);
    return detection_decode_centres(builder, offsets, centres, sizes);
}

static Value *best_of(Builder *builder, Value *x, Dim count) {
    return BUILD_WITH(builder, OP_TOP_K, ATTRIBUTES(.count = count, .element = ELEMENT_INT32), x);
}

Value *detection_is_real(Builder *builder, Dim rows, Value *count) {
    return BUILD(builder, OP_LESS, build_iota(builder, ELEMENT_INT32, rows), count);
}

Value *detection_order(Builder *builder, Value *keys, Value *is_real) {
    Value *merits = BUILD(builder, OP_SELECT, is_real, BUILD(builder, OP_NEGATE, keys),
                          build_scalar_like(builder, keys, -FLT_MAX));
    return value_item(best_of(builder, merits, value_dim(keys, 0)), 1);
}

Value *detection_padded(Builder *builder, Value *x, Value *count, int64_t rows, double filler) {
    Value *fill = build_scalar_like(builder, x, filler);
    Value *is_real = detection_is_real(builder, value_dim(x, 0), count);
    x = BUILD(builder, OP_SELECT, build_along_axis(builder, is_real, 0, value_rank(x)), x, fill);
    return build_pad_axis(builder, x, 0, dim_of(0),
                          dim_subtract(builder->context, dim_of(rows), value_dim(x, 0)), fill);
}

Value *detection_trimmed(Builder *builder, Value *x, Value *count) {
    Interval range = {0, dim_range(builder->context, value_dim(x, 0)).high};
    return build_slice(builder, x, 0, dim_of(0), build_contents(builder, count, range).items[0]);
}

// The survivors of one class, as `room` rows whose scores past the count are the lowest there is.
static Detections suppress_class(Builder *builder, const Suppression *all, int index, int room) {
    Value *scores = build_index(builder, all->scores, 1, dim_of(index));
    Value *boxes = all->boxes;
    if (value_rank(boxes) == 3)
        boxes = build_index(builder, boxes, 1, dim_of(index));
    Dim total = value_dim(scores, 0);
    Value *places = NULL;
    if (all->candidates && !dim_at_most(builder->context, total, dim_of(all->candidates))) {
        Value *best =
            best_of(builder, scores, dim_minimum(builder->context, total, dim_of(all->candidates)));
        scores = value_item(best, 0);
        places = value_item(best, 1);
        boxes = BUILD(builder, OP_GATHER, boxes, places);
    }
    Value *rivals = boxes;
    if (all->ignores_inverted || all->counts_pixels) {
        Value *low = pair_of(builder, boxes, 0), *high = pair_of(builder, boxes, 1);
        high = all->counts_pixels ? build_with_scalar(builder, OP_ADD, high, 1) : high;
        rivals = box_of(builder, low,
                        all->ignores_inverted ? BUILD(builder, OP_MAXIMUM, low, high) : high);
    }
    Value *choice = BUILD_WITH(builder, OP_NON_MAX_SUPPRESSION, ATTRIBUTES(.most_boxes = room),
                               rivals, scores, all->overlap, all->lowest);
    Detections found = {.count = value_item(choice, 1), .places = value_item(choice, 0)};
    if (places)
        found.places = BUILD(builder, OP_GATHER, places, found.places);
    found.boxes = BUILD(builder, OP_GATHER, boxes, value_item(choice, 0));
    scores = BUILD(builder, OP_GATHER, scores, value_item(choice, 0));
    found.scores = detection_padded(builder, scores, found.count, room, -FLT_MAX);
    return found;
}

// How many boxes of one class can reach the result.
static int64_t room_of_class(const Suppression *all) {
    Dim total = value_dim(all->scores, 0);
    int64_t room = dim_is_known(total) ? dim_value(total) : INT64_MAX;
    const int64_t limits[] = {all->candidates, all->per_class, all->most};
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        room = limits[i] > 0 ? MINIMUM(room, limits[i]) : room;
    return room == INT64_MAX ? value_size(all->scores, 0) : room;
}

Detections detection_suppress(Builder *builder, const Suppression *suppression) {
    Context *context = builder->context;
    int classes = checked_int(context, value_size(suppression->scores, 1));
    int64_t room = room_of_class(suppression), rows = checked_multiply(context, room, classes);
    REQUIRE(context, rows > 0, "it has no boxes or no classes to choose from");
    REQUIRE(context, classes <= MOST_CLASSES && rows <= MOST_ROWS,
            "%d classes with up to %lld boxes each are too many", classes, (long long)room);
    Value **boxes = NEW_ARRAY(context->arena, Value *, classes);
    Value **scores = NEW_ARRAY(context->arena, Value *, classes);
    Value **sources = NEW_ARRAY(context->arena, Value *, classes);
    Detections all = {0};
    for (int i = 0; i < classes; i++) {
        Detections own = suppress_class(builder, suppression, i, (int)room);
        boxes[i] = own.boxes;
        scores[i] = own.scores;
        sources[i] = own.places;
        all.count = build_affine(builder, own.count, NULL, all.count);
    }
    all.boxes = build_concat(builder, boxes, classes, 0);
    all.scores = build_concat(builder, scores, classes, 0);
    all.places = build_concat(builder, sources, classes, 0);
    if (classes == 1) {
        all.classes = build_filled(builder, ELEMENT_INT32, value_shape(all.scores), 0);
        return all;
    }

    rows = suppression->most > 0 ? MINIMUM(rows, suppression->most) : rows;
    all.count = build_with_scalar(builder, OP_MINIMUM, all.count, (double)rows);
    Value *places = value_item(best_of(builder, all.scores, dim_of(rows)), 1);
    all.boxes = BUILD(builder, OP_GATHER, all.boxes, places);
    all.scores = BUILD(builder, OP_GATHER, all.scores, places);
    all.places = BUILD(builder, OP_GATHER, all.places, places);
    all.classes = build_with_scalar(builder, OP_DIVIDE, places, (double)room);
    return all;
}
