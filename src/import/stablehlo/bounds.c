#include "import/stablehlo/bounds.h"

#include "ops/indices.h"
#include "ops/ranges.h"

#include <math.h>

enum { DEEPEST_SEARCH = 5 };
// A bound this far out is none. The product of two nearer ones fits 64 bits.
#define FAR 0x1p31

bool is_one_size(const Value *value, Dim *size) {
    DimList contents;
    if (!dim_is(shape_count(value->graph->context, value_shape(value)), 1) ||
        !value_contents(value, &contents))
        return false;
    *size = contents.items[0];
    return true;
}

static bool is_near(Context *context, Bounds bounds) {
    return dim_range(context, bounds.low).high > (int64_t)-FAR &&
           dim_range(context, bounds.high).low < (int64_t)FAR - 1;
}

static Bounds scaled(Context *context, Bounds bounds, int64_t factor) {
    Dim low = dim_multiply(context, bounds.low, dim_of(factor));
    Dim high = dim_multiply(context, bounds.high, dim_of(factor));
    return factor < 0 ? (Bounds){high, low} : (Bounds){low, high};
}

static Bounds search(const Indexer *indexer, const Value *value, int depth);

// False if the node is no sum or multiple of operands that have bounds.
static bool bounds_of_arithmetic(const Indexer *indexer, const Node *node, int depth,
                                 Bounds *result) {
    Context *context = indexer->builder->context;
    if (node->op != OP_ADD && node->op != OP_SUBTRACT && node->op != OP_MULTIPLY &&
        node->op != OP_RANGE)
        return false;
    Bounds a = search(indexer, node_input(node, 0), depth);
    Bounds b = search(indexer, node_input(node, 1), depth);
    if (!is_near(context, a) || !is_near(context, b))
        return false;
    if (node->op == OP_MULTIPLY || node->op == OP_RANGE) {
        if (node->op == OP_MULTIPLY && dim_equal(a.low, a.high) && dim_is_known(a.low)) {
            Bounds factor = a;
            a = b;
            b = factor;
        }
        if (!dim_equal(b.low, b.high) || !dim_is_known(b.low))
            return false;
        Bounds steps = {dim_of(0), dim_subtract(context, node->attributes->count, dim_of(1))};
        b = scaled(context, node->op == OP_RANGE ? steps : a, dim_value(b.low));
        a = node->op == OP_RANGE ? a : (Bounds){0};
    }
    b = scaled(context, b, node->op == OP_SUBTRACT ? -1 : 1);
    *result = (Bounds){dim_add(context, a.low, b.low), dim_add(context, a.high, b.high)};
    return is_near(context, *result);
}

static Bounds search(const Indexer *indexer, const Value *value, int depth) {
    const Bounds *counted = indexer->counters ? map_find(indexer->counters, KEY_OF(value)) : NULL;
    Bounds bounds;
    if (counted)
        return *counted;
    if (value_made_by(value, OP_SIZES) && is_one_size(value, &bounds.low))
        return (Bounds){bounds.low, bounds.low};
    // Narrower and unsigned integers wrap around sooner.
    Element element = value->type.element;
    const Node *node =
        depth && (element == ELEMENT_INT32 || element == ELEMENT_INT64) ? value->producer : NULL;
    if (node && (node->op == OP_RESHAPE || node->op == OP_EXPAND || node->op == OP_TRANSPOSE))
        return search(indexer, node_input(node, 0), depth - 1);
    if (node && bounds_of_arithmetic(indexer, node, depth - 1, &bounds))
        return bounds;
    RealRange range = value_range(value);
    // No size reaches these, so they prove nothing.
    const int64_t endless = INT64_C(1) << 60;
    return (Bounds){dim_of(fabs(range.low) < FAR ? (int64_t)range.low : -endless),
                    dim_of(fabs(range.high) < FAR ? (int64_t)range.high : endless)};
}

Bounds bounds_of(const Indexer *indexer, const Value *integers) {
    return search(indexer, integers, DEEPEST_SEARCH);
}

Value *build_clamped(const Indexer *indexer, Value *indices, Dim highest) {
    Builder *builder = indexer->builder;
    Context *context = builder->context;
    REQUIRE(context, element_is_integer(indices->type.element), "its indices are no integers");
    REQUIRE(context, dim_range(context, highest).high >= 0, "its window is longer than its axis");
    indices = build_plain_indices(builder, indices, dim_of(0), false);
    Element element = indices->type.element;
    if (dim_is(highest, 0))
        return build_filled(builder, element, value_shape(indices), 0);
    Bounds bounds = bounds_of(indexer, indices);
    bool may_be_below = !dim_at_most(context, dim_of(0), bounds.low);
    bool may_be_above = !dim_at_most(context, bounds.high, highest);
    if (dim_is_known(highest) && !value_made_by(indices, OP_SIZES))
        return build_clip(builder, indices, may_be_below ? 0 : -INFINITY,
                          may_be_above ? (double)dim_value(highest) : INFINITY);
    if (may_be_below)
        indices = build_with_scalar(builder, OP_MAXIMUM, indices, 0);
    return may_be_above ? BUILD(builder, OP_MINIMUM, indices, build_size(builder, element, highest))
                        : indices;
}
