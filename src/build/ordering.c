#include "build/ordering.h"

#include "build/formula.h"
#include "build/idioms.h"
#include "build/shorthand.h"
#include "ops/indices.h"

#include <math.h>

// Slices are sorted once for each of their elements.
enum { LARGEST_SORTED_SLICE = 1024 };

// Each round doubles the run of elements that a place has taken in.
Value *build_running(Builder *builder, Value *x, Reduction reduction, const Attributes *running) {
    static const struct {
        const char *formula;
        double neutral;
    } kinds[] = {[REDUCTION_PRODUCT] = {"a b: a * b", 1},
                 [REDUCTION_MAXIMUM] = {"a b: Maximum(a, b)", -INFINITY},
                 [REDUCTION_MINIMUM] = {"a b: Minimum(a, b)", INFINITY},
                 [REDUCTION_LOG_SUM_EXP] = {"a b: LogAddExp(a, b)", -INFINITY}};
    int axis = running->axis;
    int64_t size = value_size(x, axis);
    x = build_reverse(builder, x, running->reverse ? AXIS(axis) : 0);
    if (running->exclusive && size)
        x = build_pad_axis(builder, x, axis, dim_of(1), dim_of(-1),
                           build_scalar_like(builder, x, kinds[reduction].neutral));
    for (int64_t run = 1; run < size; run *= 2) {
        Value *earlier = build_slice(builder, x, axis, dim_of(0), dim_of(size - run));
        Value *later = FORMULA(builder, kinds[reduction].formula, earlier,
                               build_slice(builder, x, axis, dim_of(run), dim_of(size - run)));
        x = CONCAT(builder, axis, build_slice(builder, x, axis, dim_of(0), dim_of(run)), later);
    }
    return build_reverse(builder, x, running->reverse ? AXIS(axis) : 0);
}

Value *build_sorted(Builder *builder, Value *x, int axis) {
    Attributes all = {
        .axis = axis, .count = value_dim(x, axis), .smallest = true, .element = ELEMENT_INT32};
    return BUILD_WITH(builder, OP_TOP_K, &all,
                      x->type.element == ELEMENT_BOOL ? build_cast(builder, x, ELEMENT_INT32) : x);
}

// Also the inverse of a permutation.
static Value *sorting_order(Builder *builder, Value *vector) {
    return value_item(build_sorted(builder, vector, 0), 1);
}

// The order of a dictionary, by sorting on each column from the last to the first.
static Value *order_of_rows(Builder *builder, Value *rows) {
    int64_t width = value_size(rows, 1);
    if (width > LARGEST_SORTED_SLICE)
        fail_at_limit(builder->context, "its slices have more than the limit of %d elements",
                      LARGEST_SORTED_SLICE);
    Value *order = build_iota(builder, ELEMENT_INT32, value_dim(rows, 0));
    while (width-- > 0) {
        Value *keys = build_gather(builder, build_index(builder, rows, 1, dim_of(width)), order, 0);
        order = build_gather(builder, order, sorting_order(builder, keys), 0);
    }
    return order;
}

Unique build_unique(Builder *builder, Value *x, int axis, UniqueOrder kind) {
    Value *rows = build_flatten(builder, build_move_axis(builder, x, axis, 0), 1);
    Dim count = value_dim(rows, 0);
    Value *places = build_iota(builder, ELEMENT_INT32, count);
    Value *order = kind == UNIQUE_IN_RUNS ? places : order_of_rows(builder, rows);
    rows = build_gather(builder, rows, order, 0);
    Value *differs = BUILD(builder, OP_NOT_EQUAL, rows, build_roll(builder, rows, 0, dim_of(1)));
    Value *is_first = FORMULA(builder, "i differs: i == 0 | differs", places,
                              build_reduce(builder, differs, REDUCTION_MAXIMUM, AXIS(1), false));
    Value *starts = build_cast(
        builder, build_vector(builder, BUILD(builder, OP_NON_ZERO, is_first)), ELEMENT_INT32);
    Value *bounds = build_pad_axis(builder, starts, 0, dim_of(0), dim_of(1),
                                   build_size(builder, ELEMENT_INT32, count));
    Value *groups =
        FORMULA(builder, "n: n - 1",
                BUILD(builder, OP_CUMULATIVE_SUM, build_cast(builder, is_first, ELEMENT_INT32)));
    Unique unique = {
        .firsts = build_gather(builder, order, starts, 0),
        .inverse = build_gather(builder, groups, sorting_order(builder, order), 0),
        .counts = BUILD(builder, OP_SUBTRACT,
                        build_slice(builder, bounds, 0, dim_of(1), value_dim(starts, 0)), starts)};
    if (kind == UNIQUE_AS_MET) {
        order = sorting_order(builder, unique.firsts);
        unique.firsts = build_gather(builder, unique.firsts, order, 0);
        unique.counts = build_gather(builder, unique.counts, order, 0);
        unique.inverse = build_gather(builder, sorting_order(builder, order), unique.inverse, 0);
    }
    unique.items = build_gather(builder, x, unique.firsts, axis);
    return unique;
}

// A binary search for the last key that is not above each number.
Value *build_lookup(Builder *builder, Value *keys, Value *values, Value *wanted, Value *otherwise) {
    int64_t count = value_size(keys, 0);
    if (!count)
        return build_expand(builder, otherwise, *value_shape(wanted));
    Value *sorted = build_sorted(builder, keys, 0);
    keys = value_item(sorted, 0);
    values = BUILD(builder, OP_GATHER, values, value_item(sorted, 1));
    Value *place = build_filled(builder, ELEMENT_INT32, value_shape(wanted), 0);
    for (int64_t half; (half = count / 2) > 0; count -= half) {
        Value *further = build_with_scalar(builder, OP_ADD, place, (double)half);
        place = FORMULA(builder, "key wanted further place: key <= wanted ? further : place",
                        BUILD(builder, OP_GATHER, keys, further), wanted, further, place);
    }
    return FORMULA(builder, "key wanted value otherwise: key == wanted ? value : otherwise",
                   BUILD(builder, OP_GATHER, keys, place), wanted,
                   BUILD(builder, OP_GATHER, values, place), otherwise);
}
