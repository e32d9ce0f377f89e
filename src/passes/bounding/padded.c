// The few things that are done to twins.
#include "passes/bounding/padded.h"

#include "ops/indices.h"

Value *padded_size(const Step *step, Dim dim) {
    static const Operator operators_of[] = {[DIM_ADD] = OP_ADD,
                                            [DIM_MULTIPLY] = OP_MULTIPLY,
                                            [DIM_FLOOR_DIVIDE] = OP_FLOOR_DIVIDE,
                                            [DIM_MINIMUM] = OP_MINIMUM,
                                            [DIM_MAXIMUM] = OP_MAXIMUM};
    Builder *builder = step->builder;
    DimView view = dim_view(builder->context, dim);
    if (view.kind == DIM_INTEGER) // an open end of a slice may be any large number
        return build_scalar(builder, ELEMENT_INT32,
                            (double)MAXIMUM(MINIMUM(dim_value(dim), INT32_MAX), -INT32_MAX));
    if (view.kind == DIM_SYMBOL) {
        Value *size = bounds_size(step->bounds, bounds_size(step->bounds, dim)->same)->size;
        REQUIRE(builder->context, size, "one of its sizes changes in the rounds of a loop");
        return size;
    }
    Value *left = padded_size(step, view.left);
    return BUILD(builder, operators_of[view.kind], left, padded_size(step, view.right));
}

// As int32 it rises from 0, and as float32 it falls to 1.
static Value *ramp(const Step *step, Element element, Dim length) {
    const int64_t key[] = {element, dim_value(length)};
    Value *known = map_find(&step->bounds->ramps, KEY_OF(key));
    if (known)
        return known;
    Value *made = build_iota(step->builder, element, length);
    if (element == ELEMENT_FLOAT32)
        made = build_scalar_with(step->builder, OP_SUBTRACT, (double)dim_value(length), made);
    if (made->constant)
        *map_slot(&step->bounds->ramps, KEY_OF(key)) = made;
    return made;
}

Value *padded_positions(const Step *step, Dim dim) {
    return ramp(step, ELEMENT_INT32, capacity_of(step->bounds, dim));
}

Value *padded_resized(const Step *step, Value *x, const Shape *shape) {
    Builder *builder = step->builder;
    if (shape_equal(value_shape(x), shape))
        return x;
    if (dim_is(shape_count(builder->context, value_shape(x)), 0))
        return build_converted(
            builder, build_filled(builder, type_real_element(&x->type), shape, 0), &x->type);
    Shape after = *shape;
    for (int axis = 0; axis < shape->rank; axis++)
        after.dims[axis] = dim_subtract(builder->context, shape->dims[axis], value_dim(x, axis));
    return build_pad(builder, x, shape_filled(shape->rank, 0), after, PAD_CONSTANT, NULL);
}

Value *padded_mask(const Step *step, const Shape *shape, Axes axes) {
    Builder *builder = step->builder;
    Value *mask = NULL;
    for (int axis = 0; axis < shape->rank; axis++) {
        Dim dim = shape->dims[axis];
        if (!axes_have(axes, axis) || dim_is_known(dim))
            continue;
        Value *positions =
            build_along_axis(builder, padded_positions(step, dim), axis, shape->rank);
        mask = build_present(builder, OP_AND, mask,
                             BUILD(builder, OP_LESS, positions, padded_size(step, dim)));
    }
    return mask;
}

Value *padded_filled(const Step *step, Value *x, Value *mask, double filler) {
    Builder *builder = step->builder;
    if (!mask)
        return x;
    Value *real = build_dequantize(builder, x);
    real = BUILD(builder, OP_SELECT, mask, real, build_scalar_like(builder, real, filler));
    return build_converted(builder, real, &x->type);
}

Value *padded_taken(const Step *step, Value *x, int axis, Value *positions) {
    Builder *builder = step->builder;
    positions = build_with_scalar(builder, OP_MAXIMUM, positions, 0);
    positions = build_with_scalar(builder, OP_MINIMUM, positions, (double)value_size(x, axis) - 1);
    return build_gather(builder, x, positions, axis);
}

// The keys fall strictly, so it doesn't matter how a runtime orders ties.
Value *padded_compaction(const Step *step, Value *mask, Dim count) {
    Builder *builder = step->builder;
    Dim total = value_dim(mask, 0);
    REQUIRE(builder->context, dim_value(total) <= LARGEST_CAPACITY,
            "it chooses among more than %d elements", LARGEST_CAPACITY);
    Value *keys = ramp(step, ELEMENT_FLOAT32, total);
    Attributes first = {.count = dim_minimum(builder->context, count, total),
                        .element = ELEMENT_INT32};
    Value *best = BUILD_WITH(builder, OP_TOP_K, &first, padded_filled(step, keys, mask, 0));
    return padded_resized(step, value_item(best, 1), &SHAPE(count));
}
