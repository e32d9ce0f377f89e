// Substitutes that move data in other steps.
#include "export/substitutes.h"
#include "passes/legalize/target.h"

// More slices than this would cost more than a target gains by them.
enum { MOST_SLICES = 4096 };

// `shape` as [1, before `axis`, `axis`, after it].
static Shape around_axis(Context *context, const Shape *shape, int axis) {
    return SHAPE(dim_of(1), shape_product(context, shape, 0, axis), shape->dims[axis],
                 shape_product(context, shape, axis + 1, shape->rank));
}

// How many of the positions, from the first on, rise evenly by steps of at most `longest_step`.
static int64_t run_length(const int64_t *positions, int64_t count, int64_t longest_step) {
    int64_t step = count > 1 ? positions[1] - positions[0] : 0, length = 1;
    while (length < count && step > 0 && step <= longest_step &&
           positions[length] - positions[length - 1] == step)
        length++;
    // Two that are far apart are no pattern, and the second may begin one.
    return length == 2 && step > 1 ? 1 : length;
}

// The given places of an axis, or NULL if that takes too many slices.
static Value *build_picked(Builder *builder, Value *x, int axis, const int64_t *positions,
                           int64_t count, int64_t longest_step) {
    int slices = 0;
    for (int64_t at = 0; at < count && slices <= MOST_SLICES; slices++)
        at += run_length(positions + at, count - at, longest_step);
    if (!slices || slices > MOST_SLICES)
        return NULL;
    Value **parts = NEW_ARRAY(builder->context->arena, Value *, slices);
    for (int i = 0; i < slices; i++) {
        int64_t length = run_length(positions, count, longest_step);
        Attributes slice = slice_of_all(value_shape(x));
        slice.starts.dims[axis] = dim_of(positions[0]);
        slice.shape.dims[axis] = dim_of(length);
        slice.steps.dims[axis] = dim_of(length > 1 ? positions[1] - positions[0] : 1);
        parts[i] = BUILD_WITH(builder, OP_SLICE, &slice, x);
        positions += length;
        count -= length;
    }
    return build_concat(builder, parts, slices, axis);
}

static Value *build_gather_as_slices(Builder *builder, const Node *node, int64_t longest_step) {
    Value *x = node_input(node, 0);
    const Tensor *indices = node_input(node, 1)->constant;
    int axis = node->attributes->axis;
    if (!indices || node->attributes->batch_dims || !dim_is_known(value_dim(x, axis)))
        return NULL;
    int64_t size = value_size(x, axis), count = tensor_count(indices);
    int64_t *positions = NEW_ARRAY(builder->context->arena, int64_t, count);
    for (int64_t i = 0; i < count; i++) {
        positions[i] = tensor_integer(indices, i);
        positions[i] += positions[i] < 0 && node->attributes->wraps ? size : 0;
        if (positions[i] < 0 || positions[i] >= size)
            return NULL;
    }
    return build_as_result(builder, node,
                           build_picked(builder, x, axis, positions, count, longest_step));
}

Value *substitute_gather_by_slices(Builder *builder, Node *node, const Verdict *verdict) {
    return build_gather_as_slices(builder, node, INT64_MAX);
}

Value *substitute_gather_by_runs(Builder *builder, Node *node, const Verdict *verdict) {
    return build_gather_as_slices(builder, node, 1);
}

Value *substitute_gather_along_width(Builder *builder, Node *node, const Verdict *verdict) {
    Context *context = builder->context;
    Value *x = node_input(node, 0), *indices = node_input(node, 1);
    Attributes with = *node->attributes;
    Shape image = around_axis(context, value_shape(x), with.axis);
    bool is_done =
        with.axis == 2 && value_rank(indices) == 1 && shape_equal(&image, value_shape(x));
    if (with.batch_dims || is_done)
        return NULL;
    with.axis = 2;
    NodeSpec spec = node_spec(node);
    spec.attributes = &with;
    spec.inputs[0] = build_reshape(builder, x, image);
    spec.inputs[1] =
        build_reshape(builder, indices, SHAPE(shape_count(context, value_shape(indices))));
    return build_as_result(builder, node, build_node(builder, &spec));
}

// The Slice without what it does along `axis`, applied to `x`, in which that is done.
static Value *build_rest_of_slice(Builder *builder, const Node *node, Value *x, int axis) {
    Attributes rest = *node->attributes;
    rest.starts.dims[axis] = dim_of(0);
    rest.steps.dims[axis] = dim_of(1);
    return build_like(builder, node, &rest, x);
}

Value *substitute_reversal_by_slices(Builder *builder, Node *node, const Verdict *verdict) {
    const Attributes *slice = node->attributes;
    for (int axis = 0; axis < slice->steps.rank; axis++) {
        int64_t step = dim_value(slice->steps.dims[axis]);
        int64_t count = dim_value(slice->shape.dims[axis]);
        if (step > 0 || count > MOST_SLICES)
            continue;
        int64_t *positions = NEW_ARRAY(builder->context->arena, int64_t, count);
        for (int64_t i = 0; i < count; i++)
            positions[i] = dim_value(slice->starts.dims[axis]) + i * step;
        Value *picked = build_picked(builder, node_input(node, 0), axis, positions, count, 1);
        return picked ? build_rest_of_slice(builder, node, picked, axis) : NULL;
    }
    return NULL;
}

Value *substitute_stride_along_width(Builder *builder, Node *node, const Verdict *verdict) {
    const Attributes *whole = node->attributes;
    Value *x = node_input(node, 0);
    int axis = dim_is(whole->steps.dims[0], 1) ? 3 : 0;
    if (value_rank(x) != 4 || dim_is(whole->steps.dims[axis], 1))
        return NULL;
    Shape image = around_axis(builder->context, value_shape(x), axis), shape = *value_shape(x);
    Attributes slice = slice_of_all(&image);
    slice.starts.dims[2] = whole->starts.dims[axis];
    slice.steps.dims[2] = whole->steps.dims[axis];
    slice.shape.dims[2] = shape.dims[axis] = whole->shape.dims[axis];
    x = BUILD_WITH(builder, OP_SLICE, &slice, build_reshape(builder, x, image));
    return build_rest_of_slice(builder, node, build_reshape(builder, x, shape), axis);
}

Value *substitute_concat_in_halves(Builder *builder, Node *node, const Verdict *verdict) {
    if (node->input_count < 3)
        return NULL;
    NodeSpec whole = node_spec(node), first = whole, second = whole;
    first.input_count = whole.input_count / 2;
    second.input_count -= first.input_count;
    second.inputs += first.input_count;
    Value *halves[2] = {build_node(builder, &first)};
    halves[1] = build_node(builder, &second);
    whole.inputs = halves;
    whole.input_count = 2;
    return build_node(builder, &whole);
}

Value *substitute_batch_by_slices(Builder *builder, Node *node, const Verdict *verdict) {
    Value *x = node_input(node, 0);
    int64_t count = value_size(x, 0);
    Attributes one = *node->attributes;
    if (count > MOST_SLICES || axes_have(one.axes, 0))
        return NULL;
    one.shape.dims[0] = dim_of(1);
    Value **images = NEW_ARRAY(builder->context->arena, Value *, count);
    for (int64_t i = 0; i < count; i++)
        images[i] =
            build_like(builder, node, &one, build_slice(builder, x, 0, dim_of(i), dim_of(1)));
    return build_concat(builder, images, (int)count, 0);
}

// One slice for each position of the padding.
Value *substitute_pad_by_slices(Builder *builder, Node *node, const Verdict *verdict) {
    enum { WIDEST = 64 };
    const Attributes *given = node->attributes;
    Value *x = node_input(node, 0);
    if ((given->pad_mode != PAD_EDGE && given->pad_mode != PAD_REFLECT) || !node_is_static(node))
        return NULL;
    for (int axis = 0; axis < value_rank(x); axis++) {
        int64_t widest =
            MAXIMUM(dim_value(given->before.dims[axis]), dim_value(given->after.dims[axis]));
        if (widest > WIDEST || (given->pad_mode == PAD_REFLECT && widest >= value_size(x, axis)))
            return NULL;
    }
    int step = given->pad_mode == PAD_REFLECT;
    for (int axis = 0; axis < value_rank(x); axis++) {
        int64_t last = value_size(x, axis) - 1;
        Value *parts[2 * WIDEST + 1];
        int count = 0;
        for (int64_t i = dim_value(given->before.dims[axis]); i > 0; i--)
            parts[count++] = build_slice(builder, x, axis, dim_of(i * step), dim_of(1));
        parts[count++] = x;
        for (int64_t i = 1; i <= dim_value(given->after.dims[axis]); i++)
            parts[count++] = build_slice(builder, x, axis, dim_of(last - i * step), dim_of(1));
        x = build_concat(builder, parts, count, axis);
    }
    return x;
}

// In order, so that of two slices with one index the later stays.
Value *substitute_scatter_by_slices(Builder *builder, Node *node, const Verdict *verdict) {
    enum { MOST_SCATTERS = 8 };
    Dim count = value_dim(node_input(node, 1), 0);
    if (!dim_is_known(count) || dim_value(count) < 2 || dim_value(count) > MOST_SCATTERS)
        return NULL;
    NodeSpec spec = node_spec(node);
    for (int64_t i = 0; i < dim_value(count); i++) {
        spec.inputs[1] = build_slice(builder, node_input(node, 1), 0, dim_of(i), dim_of(1));
        spec.inputs[2] =
            build_slice(builder, node_input(node, 2), node->attributes->axis, dim_of(i), dim_of(1));
        spec.inputs[0] = build_node(builder, &spec);
    }
    return spec.inputs[0];
}

// Every element of a slice gets that slice's index.
Value *substitute_scatter_by_elements(Builder *builder, Node *node, const Verdict *verdict) {
    Value *updates = node_input(node, 2);
    int axis = node->attributes->axis;
    if (!axis || node_is_quantized(node) || node_input(node, 1)->constant)
        return NULL;
    Value *indices = build_along_axis(builder, node_input(node, 1), axis, value_rank(updates));
    return BUILD_WITH(builder, OP_SCATTER_ELEMENTS, node->attributes, node_input(node, 0),
                      build_expand(builder, indices, *value_shape(updates)), updates);
}
