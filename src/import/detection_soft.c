// Soft suppression, as a loop that looks at the best box that is left in each round.
//
// TensorFlow lowers a score only once its box is the best. For a positive score that is the same as
// lowering it at once. A negative one grows instead, so its factor waits for the box's turn.
#include "import/detection.h"

#include "build/formula.h"
#include "build/shorthand.h"

enum { SCORES, WAITING_FACTORS, COUNT, CHOSEN, CHOSEN_SCORES, CARRIED_COUNT };

typedef struct {
    const Suppression *suppression;
    Value *sigma, *low, *high; // the boxes' corners, each [n, 2]
} Soft;

static Value *area_of(Builder *builder, Value *low, Value *high) {
    return build_reduce(builder, FORMULA(builder, "low high: Maximum(high - low, 0)", low, high),
                        REDUCTION_PRODUCT, AXIS(value_rank(low) - 1), false);
}

// What choosing one box does to the score of each.
static Value *factors_for(Builder *builder, const Soft *soft, Value *box) {
    Value *low = BUILD(builder, OP_GATHER, soft->low, box),
          *high = BUILD(builder, OP_GATHER, soft->high, box);
    Value *shared = area_of(builder, BUILD(builder, OP_MAXIMUM, soft->low, low),
                            BUILD(builder, OP_MINIMUM, soft->high, high));
    return FORMULA(builder,
                   "shared a b most sigma: overlap = shared > 0 ? shared / (a + b - shared) : 0;"
                   "Exp(-0.5 / sigma * overlap^2), overlap > most & most < 1",
                   shared, area_of(builder, soft->low, soft->high), area_of(builder, low, high),
                   soft->suppression->overlap, soft->sigma);
}

static Value *goes_on(Builder *builder, const Suppression *suppression, Value *const *carried) {
    Value *best = build_reduce(builder, carried[SCORES], REDUCTION_MAXIMUM, AXIS(0), false);
    return BUILD(builder, OP_AND, BUILD(builder, OP_GREATER, best, suppression->lowest),
                 build_with_scalar(builder, OP_LESS, carried[COUNT], (double)suppression->most));
}

static Value *build_round(Builder *body, Value *const *carried, void *user) {
    const Soft *soft = user;
    Value *scores = carried[SCORES], *waiting = carried[WAITING_FACTORS];
    Value *best =
        BUILD_WITH(body, OP_ARG_REDUCE,
                   ATTRIBUTES(.reduction = REDUCTION_MAXIMUM, .element = ELEMENT_INT32), scores);
    Value *is_best =
        BUILD(body, OP_EQUAL, build_iota(body, ELEMENT_INT32, value_dim(scores, 0)), best);
    Value *is_chosen = build_with_scalar(body, OP_EQUAL, BUILD(body, OP_GATHER, waiting, best), 1);
    Value *factors = factors_for(body, soft, best);
    Value *after = FORMULA(
        body,
        "score waiting factor goes is_best is_chosen:"
        "is_chosen ? (is_best | goes ? -inf : score > 0 ? score * factor : score) : (is_best ? "
        "score * waiting : score),"
        "is_chosen ? (score < 0 ? waiting * factor : 1) : (is_best ? 1 : waiting)",
        scores, waiting, value_item(factors, 0), value_item(factors, 1), is_best, is_chosen);
    Value *is_place = BUILD(body, OP_AND, is_chosen,
                            BUILD(body, OP_EQUAL,
                                  build_iota(body, ELEMENT_INT32, dim_of(soft->suppression->most)),
                                  carried[COUNT]));
    Value *results[1 + CARRIED_COUNT], **next = results + 1;
    next[SCORES] = value_item(after, 0);
    next[WAITING_FACTORS] = value_item(after, 1);
    next[COUNT] = BUILD(body, OP_ADD, carried[COUNT], build_cast(body, is_chosen, ELEMENT_INT32));
    next[CHOSEN] = BUILD(body, OP_SELECT, is_place, best, carried[CHOSEN]);
    next[CHOSEN_SCORES] = BUILD(body, OP_SELECT, is_place, BUILD(body, OP_GATHER, scores, best),
                                carried[CHOSEN_SCORES]);
    results[0] = goes_on(body, soft->suppression, next);
    return value_bundle(body->context, results, (int)COUNT_OF(results));
}

Value *detection_suppress_softly(Builder *builder, const Suppression *suppression, double sigma) {
    REQUIRE(builder->context,
            value_rank(suppression->boxes) == 2 && value_rank(suppression->scores) == 1,
            "it needs a matrix of boxes and a vector of scores");
    Element element = suppression->scores->type.element;
    Value *corners = build_split_evenly(builder, suppression->boxes, 1, 2);
    Soft soft = {suppression, build_scalar(builder, element, sigma),
                 BUILD(builder, OP_MINIMUM, value_item(corners, 0), value_item(corners, 1)),
                 BUILD(builder, OP_MAXIMUM, value_item(corners, 0), value_item(corners, 1))};
    Value *first[CARRIED_COUNT] = {
        [SCORES] = FORMULA(builder, "score lowest: score > lowest ? score : -inf",
                           suppression->scores, suppression->lowest),
        [WAITING_FACTORS] = build_filled(builder, element, value_shape(suppression->scores), 1),
        [COUNT] = build_scalar(builder, ELEMENT_INT32, 0),
        [CHOSEN] = build_filled(builder, ELEMENT_INT32, &SHAPE(dim_of(suppression->most)), 0),
        [CHOSEN_SCORES] = build_filled(builder, element, &SHAPE(dim_of(suppression->most)), 0)};
    Value *last = build_loop(builder, goes_on(builder, suppression, first), first, CARRIED_COUNT,
                             build_round, &soft);
    return BUNDLE(builder->context, value_item(last, CHOSEN), value_item(last, COUNT),
                  value_item(last, CHOSEN_SCORES));
}
