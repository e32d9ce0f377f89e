#include "build/shorthand.h"

#include <math.h>

Value *build_with_scalar(Builder *builder, Operator op, Value *x, double real) {
    return BUILD(builder, op, x, build_scalar_like(builder, x, real));
}

Value *build_scalar_with(Builder *builder, Operator op, double real, Value *x) {
    return BUILD(builder, op, build_scalar_like(builder, x, real), x);
}

Value *build_present(Builder *builder, Operator op, Value *a, Value *b) {
    return a && b ? BUILD(builder, op, a, b) : a ? a : b;
}

Value *build_affine(Builder *builder, Value *x, Value *scale, Value *bias) {
    if (scale)
        x = BUILD(builder, OP_MULTIPLY, x, scale);
    return bias ? BUILD(builder, OP_ADD, x, bias) : x;
}

Value *build_clip(Builder *builder, Value *x, double low, double high) {
    return BUILD_WITH(builder, OP_CLIP, ATTRIBUTES(.low = low, .high = high), x);
}

Value *build_relu(Builder *builder, Value *x) {
    return build_clip(builder, x, 0, INFINITY);
}

Value *build_truncated(Builder *builder, Value *x) {
    if (!element_is_float(x->type.element))
        return x;
    return BUILD(builder, OP_MULTIPLY, BUILD(builder, OP_SIGN, x),
                 BUILD(builder, OP_FLOOR, BUILD(builder, OP_ABS, x)));
}

Value *build_cast(Builder *builder, Value *x, Element element) {
    return BUILD_WITH(builder, OP_CAST, ATTRIBUTES(.element = element),
                      build_dequantize(builder, x));
}

Value *build_quantize(Builder *builder, Value *x, const Quantization *quantization) {
    if (!x->type.quantization)
        x = build_cast(builder, x, ELEMENT_FLOAT32);
    return build_node(builder,
                      &(NodeSpec){.op = OP_QUANTIZE, OPERANDS(x), .quantization = quantization});
}

Value *build_reinterpret(Builder *builder, Value *x, const Quantization *quantization) {
    return build_node(builder,
                      &(NodeSpec){.op = OP_REINTERPRET, OPERANDS(x), .quantization = quantization});
}

Value *build_dequantize(Builder *builder, Value *x) {
    return x && x->type.quantization ? BUILD(builder, OP_DEQUANTIZE, x) : x;
}

Value *build_converted(Builder *builder, Value *x, const Type *type) {
    return type->quantization ? build_quantize(builder, x, type->quantization)
                              : build_cast(builder, x, type->element);
}

Value *build_reduce(Builder *builder, Value *x, Reduction reduction, Axes axes, bool keep_dims) {
    return BUILD_WITH(builder, OP_REDUCE,
                      ATTRIBUTES(.reduction = reduction, .axes = axes, .keep_dims = keep_dims), x);
}

Value *build_reshape(Builder *builder, Value *x, Shape shape) {
    return BUILD_WITH(builder, OP_RESHAPE, ATTRIBUTES(.shape = shape), x);
}

Shape shape_of_list(Context *context, DimList dims) {
    Shape shape = {0};
    for (int i = 0; i < dims.count; i++)
        shape_append(context, &shape, dims.items[i]);
    return shape;
}

Value *build_reshape_inferring(Builder *builder, Value *x, DimList dims) {
    Context *context = builder->context;
    Shape shape = {rank_checked(context, dims.count)}, left = *value_shape(x);
    Dim divisor = dim_of(1);
    int inferred = -1;
    for (int i = 0; i < shape.rank; i++) {
        shape.dims[i] = dims.items[i];
        if (dim_is(dims.items[i], -1)) {
            REQUIRE(context, inferred < 0, "a new shape has more than one -1");
            inferred = i;
            continue;
        }
        // A size that both shapes have cancels without a division.
        int same = 0;
        while (same < left.rank && !dim_equal(left.dims[same], dims.items[i]))
            same++;
        if (same < left.rank)
            left.dims[same] = dim_of(1);
        else
            divisor = dim_multiply(context, divisor, dims.items[i]);
    }
    if (inferred >= 0) {
        Dim rest = shape_count(context, &left);
        shape.dims[inferred] = dim_floor_divide(context, rest, divisor);
        REQUIRE(context,
                !dim_is_known(rest) || !dim_is_known(divisor) ||
                    dim_is(dim_floor_modulo(context, rest, divisor), 0),
                "a tensor of shape %s can't be divided into parts of %s elements",
                shape_text(context, value_shape(x)), dim_text(context, divisor));
    }
    return build_reshape(builder, x, shape);
}

Value *build_flatten(Builder *builder, Value *x, int axis) {
    const Shape *shape = value_shape(x);
    return build_reshape(builder, x,
                         SHAPE(shape_product(builder->context, shape, 0, axis),
                               shape_product(builder->context, shape, axis, shape->rank)));
}

Value *build_vector(Builder *builder, Value *x) {
    return build_reshape(builder, x, SHAPE(shape_count(builder->context, value_shape(x))));
}

Value *build_squeeze(Builder *builder, Value *x, Axes axes) {
    return build_reshape(builder, x, shape_without(value_shape(x), axes));
}

Value *build_unsqueeze(Builder *builder, Value *x, Axes axes) {
    Shape shape = {rank_checked(builder->context, value_rank(x) + axes_count(axes))};
    REQUIRE(builder->context, axes < AXIS(shape.rank), "a new axis is out of range");
    for (int i = 0, own = 0; i < shape.rank; i++)
        shape.dims[i] = axes_have(axes, i) ? dim_of(1) : value_shape(x)->dims[own++];
    return build_reshape(builder, x, shape);
}

Value *build_along_axis(Builder *builder, Value *vector, int axis, int rank) {
    if (!vector)
        return NULL;
    Shape shape = shape_filled(rank - axis_checked(builder->context, axis, rank), 1);
    shape.dims[0] = shape_count(builder->context, value_shape(vector));
    return build_reshape(builder, vector, shape);
}

Value *build_transpose(Builder *builder, Value *x, Permutation permutation) {
    return BUILD_WITH(builder, OP_TRANSPOSE, ATTRIBUTES(.permutation = permutation), x);
}

Value *build_move_axis(Builder *builder, Value *x, int from, int to) {
    int rank = value_rank(x);
    return build_transpose(builder, x,
                           permutation_moving(rank, axis_checked(builder->context, from, rank),
                                              axis_checked(builder->context, to, rank)));
}

Value *build_expand(Builder *builder, Value *x, Shape shape) {
    shape = shape_broadcast(builder->context, value_shape(x), &shape);
    return BUILD_WITH(builder, OP_EXPAND, ATTRIBUTES(.shape = shape), x);
}

Value *build_concat(Builder *builder, Value *const *parts, int count, int axis) {
    return build_node(builder, &(NodeSpec){.op = OP_CONCAT,
                                           .inputs = (Value **)parts,
                                           .input_count = count,
                                           .attributes = ATTRIBUTES(.axis = axis)});
}

Value *build_stack(Builder *builder, Value *const *parts, int count, int axis) {
    Value **slices = NEW_ARRAY(builder->context->arena, Value *, count);
    for (int i = 0; i < count; i++)
        slices[i] = build_unsqueeze(builder, parts[i], AXIS(axis));
    return build_concat(builder, slices, count, axis);
}

Value *build_split_evenly(Builder *builder, Value *x, int axis, int count) {
    Context *context = builder->context;
    REQUIRE(context, count > 0 && count <= MANY, "an axis can't be split into %d parts", count);
    Dim *sizes = NEW_ARRAY(context->arena, Dim, count);
    for (int i = 0; i < count; i++)
        sizes[i] = dim_floor_divide(context, value_dim(x, axis), dim_of(count));
    return BUILD_WITH(builder, OP_SPLIT, ATTRIBUTES(.axis = axis, .dims = {count, sizes}), x);
}

Value *build_pad(Builder *builder, Value *x, Shape before, Shape after, PadMode mode, Value *fill) {
    Context *context = builder->context;
    REQUIRE(context, before.rank == value_rank(x) && after.rank == value_rank(x),
            "a tensor of rank %d is padded along %d axes", value_rank(x), before.rank);
    Attributes crop = slice_of_all(value_shape(x));
    for (int i = 0; i < before.rank; i++) {
        Dim lost_before = dim_minimum(context, before.dims[i], dim_of(0));
        Dim lost_after = dim_minimum(context, after.dims[i], dim_of(0));
        crop.starts.dims[i] = dim_subtract(context, dim_of(0), lost_before);
        crop.shape.dims[i] =
            dim_add(context, crop.shape.dims[i], dim_add(context, lost_before, lost_after));
        before.dims[i] = dim_subtract(context, before.dims[i], lost_before);
        after.dims[i] = dim_subtract(context, after.dims[i], lost_after);
        // A crop may take more than the axis has, and then takes from the fill on the other side.
        Dim left = crop.shape.dims[i];
        bool crops_and_fills = !dim_equal(left, value_dim(x, i)) &&
                               !(dim_is(before.dims[i], 0) && dim_is(after.dims[i], 0));
        bool may_overshoot = dim_is_known(left) ? dim_value(left) < 0
                                                : crops_and_fills || !dim_is_known(lost_before) ||
                                                      !dim_is_known(lost_after);
        if (mode == PAD_CONSTANT && may_overshoot) {
            Dim total = dim_add(context, left, dim_add(context, before.dims[i], after.dims[i]));
            before.dims[i] = dim_minimum(context, before.dims[i], total);
            after.dims[i] = dim_minimum(context, after.dims[i], total);
            crop.starts.dims[i] = dim_minimum(context, crop.starts.dims[i], value_dim(x, i));
            crop.shape.dims[i] = dim_maximum(context, left, dim_of(0));
        }
    }
    return BUILD_WITH(builder, OP_PAD,
                      ATTRIBUTES(.before = before, .after = after, .pad_mode = mode),
                      BUILD_WITH(builder, OP_SLICE, &crop, x), fill);
}

Value *build_pad_axis(Builder *builder, Value *x, int axis, Dim before, Dim after, Value *fill) {
    Shape befores = {value_rank(x)}, afters = {value_rank(x)};
    axis = axis_checked(builder->context, axis, value_rank(x));
    befores.dims[axis] = before;
    afters.dims[axis] = after;
    return build_pad(builder, x, befores, afters, PAD_CONSTANT, fill);
}

Attributes slice_of_all(const Shape *shape) {
    return (Attributes){
        .shape = *shape, .starts = {shape->rank}, .steps = shape_filled(shape->rank, 1)};
}

Value *build_slice(Builder *builder, Value *x, int axis, Dim start, Dim size) {
    Attributes slice = slice_of_all(value_shape(x));
    axis = axis_checked(builder->context, axis, value_rank(x));
    slice.starts.dims[axis] = start;
    slice.shape.dims[axis] = size;
    return BUILD_WITH(builder, OP_SLICE, &slice, x);
}

Value *build_index(Builder *builder, Value *x, int axis, Dim index) {
    axis = axis_checked(builder->context, axis, value_rank(x));
    return build_squeeze(builder, build_slice(builder, x, axis, index, dim_of(1)), AXIS(axis));
}

Value *build_reverse(Builder *builder, Value *x, Axes axes) {
    Attributes slice = slice_of_all(value_shape(x));
    for (int i = 0; i < value_rank(x); i++) {
        if (axes_have(axes, i)) {
            slice.starts.dims[i] = dim_subtract(builder->context, value_dim(x, i), dim_of(1));
            slice.steps.dims[i] = dim_of(-1);
        }
    }
    return BUILD_WITH(builder, OP_SLICE, &slice, x);
}

// A bound of a slice as a position from `shift` to `length + shift`.
static Dim clamp_bound(Context *context, Dim bound, Dim length, int64_t shift) {
    Dim zero = dim_of(0), low = dim_of(shift), high = dim_add(context, length, low);
    if (dim_is_known(bound)) {
        // Formats write an open end as the largest int32 or int64.
        int64_t given = dim_value(bound), far = dim_is_known(length) ? MAX_ELEMENTS : INT32_MAX;
        if (given >= far || given <= -far)
            return given > 0 ? high : low;
    }
    if (dim_at_most(context, bound, dim_of(-1))) {
        bound = dim_add(context, bound, length);
    } else if (!dim_at_most(context, zero, bound)) {
        // -1 where the bound is negative and 0 elsewhere
        Dim sign = dim_maximum(context, dim_minimum(context, bound, zero), dim_of(-1));
        bound = dim_subtract(context, bound, dim_multiply(context, sign, length));
    }
    return dim_minimum(context, dim_maximum(context, bound, low), high);
}

void slice_narrow(Context *context, Attributes *slice, int axis, Dim start, Dim end, int64_t step) {
    REQUIRE(context, step != 0, "a slice has a step of 0");
    step = MAXIMUM(MINIMUM(step, MAX_ELEMENTS), -MAX_ELEMENTS);
    Dim length = slice->shape.dims[axis];
    start = clamp_bound(context, start, length, step < 0 ? -1 : 0);
    end = clamp_bound(context, end, length, step < 0 ? -1 : 0);
    Dim span = step < 0 ? dim_subtract(context, start, end) : dim_subtract(context, end, start);
    span = dim_maximum(context, span, dim_of(0));
    Dim stride = slice->steps.dims[axis];
    slice->shape.dims[axis] = dim_ceil_divide(context, span, dim_of(step < 0 ? -step : step));
    slice->starts.dims[axis] =
        dim_add(context, slice->starts.dims[axis], dim_multiply(context, start, stride));
    slice->steps.dims[axis] = dim_multiply(context, stride, dim_of(step));
}

Value *build_iota(Builder *builder, Element element, Dim count) {
    return BUILD_WITH(builder, OP_RANGE, ATTRIBUTES(.count = count),
                      build_scalar(builder, element, 0), build_scalar(builder, element, 1));
}

// How many steps a range takes, which may be negative.
static Dim count_steps(Builder *builder, Value *start, Value *end, Value *step) {
    Context *context = builder->context;
    DimList from, to, by;
    if (value_contents(start, &from) && value_contents(end, &to) && value_contents(step, &by))
        return dim_subtract(
            context, dim_of(0),
            dim_floor_divide(context, dim_subtract(context, *from.items, *to.items), *by.items));
    Value *steps = BUILD(builder, OP_FLOOR_DIVIDE, BUILD(builder, OP_SUBTRACT, start, end), step);
    steps = BUILD(builder, OP_NEGATE, build_cast(builder, steps, ELEMENT_INT32));
    return *build_contents(builder, steps, ANY_INTEGER).items;
}

Value *build_range(Builder *builder, Value *start, Value *end, Value *step) {
    start = build_reshape(builder, start, (Shape){0});
    step = build_reshape(builder, step, (Shape){0});
    Dim steps = count_steps(builder, start, build_reshape(builder, end, (Shape){0}), step);
    return BUILD_WITH(builder, OP_RANGE,
                      ATTRIBUTES(.count = dim_maximum(builder->context, steps, dim_of(0))), start,
                      step);
}

Value *build_matmul(Builder *builder, Value *a, Value *b) {
    bool is_row = value_rank(a) == 1, is_column = value_rank(b) == 1;
    Value *product = BUILD(builder, OP_MATMUL, is_row ? build_unsqueeze(builder, a, AXIS(0)) : a,
                           is_column ? build_unsqueeze(builder, b, AXIS(1)) : b);
    int rank = value_rank(product);
    return build_squeeze(builder, product,
                         (is_row ? AXIS(rank - 2) : 0) | (is_column ? AXIS(rank - 1) : 0));
}

Value *build_triangle(Builder *builder, Dim rows, Dim columns, Dim offset, bool is_upper) {
    Value *row = build_unsqueeze(builder, build_iota(builder, ELEMENT_INT32, rows), AXIS(1));
    if (!dim_is(offset, 0))
        row = BUILD(builder, OP_ADD, row, build_size(builder, ELEMENT_INT32, offset));
    return BUILD(builder, is_upper ? OP_GREATER_EQUAL : OP_LESS_EQUAL,
                 build_iota(builder, ELEMENT_INT32, columns), row);
}

Value *build_as_result(Builder *builder, const Node *node, Value *x) {
    const Type *type = &node_output(node)->type;
    return x ? build_converted(builder, build_reshape(builder, x, type->shape), type) : NULL;
}
