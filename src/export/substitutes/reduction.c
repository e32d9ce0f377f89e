// Substitutes for reductions and rankings.
#include "export/substitutes.h"
#include "passes/legalize/target.h"

static Value *build_halved(Builder *builder, Operator op, Value *x, int axis) {
    int64_t size = value_size(x, axis), half = size / 2;
    if (size == 1)
        return x;
    Value *first = build_slice(builder, x, axis, dim_of(0), dim_of(half));
    Value *pairs =
        BUILD(builder, op, first, build_slice(builder, x, axis, dim_of(half), dim_of(half)));
    Value *reduced = build_halved(builder, op, pairs, axis);
    if (size % 2 == 0)
        return reduced;
    return BUILD(builder, op, reduced, build_slice(builder, x, axis, dim_of(size - 1), dim_of(1)));
}

Value *substitute_reduce_by_halving(Builder *builder, Node *node, const Verdict *verdict) {
    Reduction reduction = node->attributes->reduction;
    Operator op = reduction == REDUCTION_SUM       ? OP_ADD
                  : reduction == REDUCTION_PRODUCT ? OP_MULTIPLY
                  : reduction == REDUCTION_MAXIMUM ? OP_MAXIMUM
                  : reduction == REDUCTION_MINIMUM ? OP_MINIMUM
                                                   : OP_COUNT;
    Value *x = node_input(node, 0);
    if (op == OP_COUNT || node_is_quantized(node) ||
        dim_is(shape_count(builder->context, value_shape(x)), 0))
        return NULL;
    for (int axis = 0; axis < value_rank(x); axis++)
        if (axes_have(node->attributes->axes, axis))
            x = build_halved(builder, op, x, axis);
    return build_reshape(builder, x, *value_shape(node_output(node)));
}

// The least of the positions that hold the extreme.
Value *substitute_arg_reduce_by_reduce(Builder *builder, Node *node, const Verdict *verdict) {
    const Attributes *with = node->attributes;
    Value *x = node_input(node, 0);
    Dim size = value_dim(x, with->axis);
    if (type_real_element(&x->type) != ELEMENT_FLOAT32 || with->picks_last ||
        dim_value(size) > LARGEST_EXACT_POSITION)
        return NULL;
    x = build_dequantize(builder, x);
    Value *extreme = build_reduce(builder, x, with->reduction, AXIS(with->axis), true);
    Value *misses = build_cast(builder, BUILD(builder, OP_NOT_EQUAL, x, extreme), ELEMENT_FLOAT32);
    Value *positions = build_along_axis(builder, build_iota(builder, ELEMENT_FLOAT32, size),
                                        with->axis, value_rank(x));
    positions = BUILD(builder, OP_MAXIMUM,
                      build_with_scalar(builder, OP_MULTIPLY, misses, (double)dim_value(size) - 1),
                      positions);
    Value *first = build_reduce(builder, positions, REDUCTION_MINIMUM, AXIS(with->axis), true);
    first = build_reshape(builder, first, *value_shape(node_output(node)));
    return build_cast(builder, build_cast(builder, first, ELEMENT_INT32), with->element);
}

Value *substitute_least_by_greatest(Builder *builder, Node *node, const Verdict *verdict) {
    Attributes with = *node->attributes;
    if (with.reduction != REDUCTION_MINIMUM || !element_is_float(node_output(node)->type.element))
        return NULL;
    with.reduction = REDUCTION_MAXIMUM;
    return BUILD(builder, OP_NEGATE,
                 build_like(builder, node, &with, BUILD(builder, OP_NEGATE, node_input(node, 0))));
}

Value *substitute_kept_axes(Builder *builder, Node *node, const Verdict *verdict) {
    Attributes with = *node->attributes;
    if (with.keep_dims)
        return NULL;
    with.keep_dims = true;
    return build_as_result(builder, node, build_like(builder, node, &with, node_input(node, 0)));
}

Value *substitute_reduce_along_width(Builder *builder, Node *node, const Verdict *verdict) {
    Context *context = builder->context;
    Value *x = node_input(node, 0);
    Attributes with = *node->attributes;
    int first = axes_first(with.axes), end = first + axes_count(with.axes);
    if (with.axes != axes_range(first, end))
        x = build_transpose(builder, x, permutation_gathering(value_rank(x), with.axes, first));
    const Shape *shape = value_shape(x);
    Shape image = SHAPE(dim_of(1), shape_product(context, shape, 0, first),
                        shape_product(context, shape, first, end),
                        shape_product(context, shape, end, shape->rank));
    with.axes = AXIS(2);
    with.keep_dims = true;
    return build_as_result(builder, node,
                           build_like(builder, node, &with, build_reshape(builder, x, image)));
}

// For a count that is free: sorts the whole axis, and takes the start of that.
Value *substitute_top_k_by_sorting(Builder *builder, Node *node, const Verdict *verdict) {
    Attributes all = *node->attributes;
    all.count = value_dim(node_input(node, 0), all.axis);
    if (dim_is_known(node->attributes->count) || dim_equal(all.count, node->attributes->count) ||
        node_is_quantized(node))
        return NULL;
    Value *sorted = build_like(builder, node, &all, node_input(node, 0)), *results[2];
    for (int i = 0; i < 2; i++)
        results[i] = build_slice(builder, value_item(sorted, i), all.axis, dim_of(0),
                                 node->attributes->count);
    return value_bundle(builder->context, results, 2);
}
