// Substitutes that move data or change the form of a layer.
#include "export/substitutes.h"
#include "ops/window.h"
#include "passes/legalize/target.h"

// More slices than this would cost more than the hardware gains.
enum { MOST_SLICES = 1024 };

Value *substitute_widened_weights(Builder *builder, Node *node) {
    NodeSpec spec = node_spec(node);
    Value **operands = (Value **)spec.inputs;
    bool has_changed = false;
    for (int i = 0; i < node->input_count; i++) {
        if (!operands[i] || !operands[i]->producer || operands[i]->type.quantization ||
            !value_is_foldable(operands[i]))
            continue;
        operands[i] = build_folded(builder, operands[i]);
        has_changed = true;
    }
    return has_changed ? build_node(builder, &spec) : NULL;
}

Value *substitute_byte_weights(Builder *builder, Node *node) {
    NodeSpec spec = node_spec(node);
    Value **weights = (Value **)&spec.inputs[1];
    if ((*weights)->type.element != ELEMENT_INT4 || !(*weights)->type.quantization)
        return NULL;
    Quantization wider = *(*weights)->type.quantization;
    wider.storage = ELEMENT_INT8;
    *weights = build_folded(
        builder, build_quantize(builder, *weights, quantization_create(builder->context, &wider)));
    return build_node(builder, &spec);
}

Value *substitute_aligned_ranks(Builder *builder, Node *node) {
    NodeSpec spec = node_spec(node);
    Value **operands = (Value **)spec.inputs;
    int rank = value_rank(node_output(node));
    bool has_changed = false;
    for (int i = 0; i < node->input_count; i++) {
        has_changed |= value_rank(operands[i]) != rank;
        operands[i] =
            build_reshape(builder, operands[i], shape_padded(value_shape(operands[i]), rank));
    }
    return has_changed ? build_node(builder, &spec) : NULL;
}

Value *substitute_select_in_full(Builder *builder, Node *node) {
    NodeSpec spec = node_spec(node);
    Value **operands = (Value **)spec.inputs;
    bool has_changed = false;
    for (int i = 0; i < node->input_count; i++) {
        bool is_single = i > 0 && operands[i]->constant && tensor_count(operands[i]->constant) == 1;
        operands[i] = is_single
                          ? build_reshape(builder, operands[i], (Shape){0})
                          : build_expand(builder, operands[i], *value_shape(node_output(node)));
        has_changed |= operands[i] != node_input(node, i);
    }
    return has_changed ? build_node(builder, &spec) : NULL;
}

Value *substitute_constant(Builder *builder, Node *node) {
    if ((node->op != OP_EXPAND && node->op != OP_TILE) || !node_input(node, 0)->constant)
        return NULL;
    builder->folds_everything = true;
    return build_like(builder, node, NULL, node_input(node, 0));
}

// `shape` as [1, before `axis`, `axis`, after it].
static Shape around_axis(Context *context, const Shape *shape, int axis) {
    return SHAPE(dim_of(1), shape_product(context, shape, 0, axis), shape->dims[axis],
                 shape_product(context, shape, axis + 1, shape->rank));
}

// How many of the positions, from the first on, are evenly spaced and rising.
static int64_t run_length(const int64_t *positions, int64_t count) {
    int64_t length = 1;
    while (length < count && positions[1] > positions[0] &&
           positions[length] - positions[length - 1] == positions[1] - positions[0])
        length++;
    // Two that are far apart are no pattern, and the second may begin one.
    return length == 2 && positions[1] - positions[0] > 1 ? 1 : length;
}

// The given places of an axis, or NULL if that takes too many slices.
static Value *build_picked(Builder *builder, Value *x, int axis, const int64_t *positions,
                           int64_t count) {
    int slices = 0;
    for (int64_t at = 0; at < count && slices <= MOST_SLICES; slices++)
        at += run_length(positions + at, count - at);
    if (!slices || slices > MOST_SLICES)
        return NULL;
    Value **parts = NEW_ARRAY(builder->context->arena, Value *, slices);
    for (int i = 0; i < slices; i++) {
        int64_t length = run_length(positions, count);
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

static Value *build_as_result(Builder *builder, const Node *node, Value *x) {
    const Type *type = &node_output(node)->type;
    return x ? build_converted(builder, build_reshape(builder, x, type->shape), type) : NULL;
}

Value *substitute_gather_by_slices(Builder *builder, Node *node) {
    Value *x = node_input(node, 0);
    const Tensor *indices = node_input(node, 1)->constant;
    int axis = node->attributes->axis;
    if (!indices || node->attributes->batch_dims)
        return NULL;
    const int64_t *positions = tensor_array(builder->context->arena, indices, ELEMENT_INT64);
    for (int64_t i = 0; i < tensor_count(indices); i++)
        if (positions[i] < 0 || positions[i] >= value_size(x, axis))
            return NULL;
    return build_as_result(builder, node,
                           build_picked(builder, x, axis, positions, tensor_count(indices)));
}

Value *substitute_gather_along_width(Builder *builder, Node *node) {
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
    Value **operands = (Value **)spec.inputs;
    spec.attributes = &with;
    operands[0] = build_reshape(builder, x, image);
    operands[1] =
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

Value *substitute_reversal_by_slices(Builder *builder, Node *node) {
    const Attributes *slice = node->attributes;
    for (int axis = 0; axis < slice->steps.rank; axis++) {
        int64_t step = dim_value(slice->steps.dims[axis]);
        int64_t count = dim_value(slice->shape.dims[axis]);
        if (step > 0 || count > MOST_SLICES)
            continue;
        int64_t *positions = NEW_ARRAY(builder->context->arena, int64_t, count);
        for (int64_t i = 0; i < count; i++)
            positions[i] = dim_value(slice->starts.dims[axis]) + i * step;
        Value *picked = build_picked(builder, node_input(node, 0), axis, positions, count);
        return picked ? build_rest_of_slice(builder, node, picked, axis) : NULL;
    }
    return NULL;
}

Value *substitute_stride_along_width(Builder *builder, Node *node) {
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

Value *substitute_concat_in_halves(Builder *builder, Node *node) {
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

Value *substitute_dense_by_conv(Builder *builder, Node *node) {
    Value *x = node_input(node, 0);
    Dim rows = shape_product(builder->context, value_shape(x), 0, value_rank(x) - 1);
    NodeSpec spec = node_spec(node);
    Value **operands = (Value **)spec.inputs;
    spec.op = OP_CONV;
    spec.attributes = ATTRIBUTES(.channels_last = true);
    operands[0] = build_reshape(builder, x, SHAPE(dim_of(1), dim_of(1), rows, value_dim(x, -1)));
    operands[1] = build_unsqueeze(builder, operands[1], AXIS(2) | AXIS(3));
    return build_as_result(builder, node, build_node(builder, &spec));
}

Value *substitute_multiplier_by_repeating(Builder *builder, Node *node) {
    Value *x = node_input(node, 0);
    Attributes with = *node->attributes;
    Shape shape = *value_shape(x);
    Dim outputs = value_dim(node_output(node), -1);
    Dim rows = shape_product(builder->context, &shape, 0, shape.rank - 1), one = dim_of(1);
    Shape column = SHAPE(one, rows, shape.dims[shape.rank - 1], one), repeated = column;
    repeated.dims[3] = dim_of(dim_value(outputs) / with.groups);
    shape.dims[shape.rank - 1] = outputs;
    with.groups = (int)dim_value(outputs);
    x = build_expand(builder, build_reshape(builder, x, column), repeated);
    return build_like(builder, node, &with, build_reshape(builder, x, shape));
}

Value *substitute_stride_by_slice(Builder *builder, Node *node) {
    Window window = window_of(node);
    Attributes dense = *node->attributes, slice = slice_of_all(value_shape(node_output(node)));
    if (dense.ceil_mode || dense.padding != PADDING_EXPLICIT)
        return NULL;
    for (int i = 0; i < window.rank; i++) {
        slice.steps.dims[window.first_axis + i] = dim_of(dense.strides[i]);
        dense.strides[i] = 1;
    }
    return BUILD_WITH(builder, OP_SLICE, &slice,
                      build_like(builder, node, &dense, node_input(node, 0)));
}

Value *substitute_batch_by_slices(Builder *builder, Node *node) {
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

static Value *build_swapped(Builder *builder, Value *x) {
    return build_move_axis(builder, x, value_rank(x) - 1, value_rank(x) - 2);
}

Value *substitute_explicit_swaps(Builder *builder, Node *node) {
    NodeSpec spec = node_spec(node);
    Value **operands = (Value **)spec.inputs;
    spec.attributes = NULL;
    if (node->attributes->transpose_a)
        operands[0] = build_swapped(builder, operands[0]);
    if (node->attributes->transpose_b)
        operands[1] = build_swapped(builder, operands[1]);
    return build_node(builder, &spec);
}

// x [..., rows, inputs] times weights [..., outputs, inputs], with a group for each matrix.
static Value *build_grouped_product(Builder *builder, Value *x, Value *weights, Shape result) {
    int last = result.rank - 1;
    Dim batch = shape_product(builder->context, &result, 0, last - 1), one = dim_of(1);
    Dim rows = value_dim(x, -2), inputs = value_dim(x, -1), outputs = value_dim(weights, -2);
    result.dims[last - 1] = result.dims[last] = one;
    x = build_reshape(builder, build_expand(builder, x, result), SHAPE(batch, rows, inputs));
    x = build_reshape(builder, build_move_axis(builder, x, 0, 1),
                      SHAPE(one, one, rows, dim_multiply(builder->context, batch, inputs)));
    builder->folds_everything = true;
    weights =
        build_reshape(builder, build_expand(builder, weights, result),
                      SHAPE(dim_multiply(builder->context, batch, outputs), inputs, one, one));
    Value *y =
        BUILD_WITH(builder, OP_CONV,
                   ATTRIBUTES(.groups = (int)dim_value(batch), .channels_last = true), x, weights);
    return build_move_axis(builder, build_reshape(builder, y, SHAPE(rows, batch, outputs)), 0, 1);
}

// w x = (x' w')'
Value *substitute_product_by_layer(Builder *builder, Node *node) {
    bool is_left = node_input(node, 0)->constant != NULL;
    Value *weights = node_input(node, !is_left), *x = node_input(node, is_left);
    const Attributes *swaps = node->attributes;
    if (!weights->constant || node_is_quantized(node))
        return NULL;
    if (is_left ? swaps->transpose_a : !swaps->transpose_b)
        weights = build_swapped(builder, weights);
    if (is_left ? !swaps->transpose_b : swaps->transpose_a)
        x = build_swapped(builder, x);
    Shape matrix = SHAPE(value_dim(weights, -2), value_dim(weights, -1));
    Dim batch = shape_product(builder->context, value_shape(weights), 0, value_rank(weights) - 2);
    Value *y = dim_is(batch, 1)
                   ? BUILD(builder, OP_DENSE, x, build_reshape(builder, weights, matrix))
                   : build_grouped_product(builder, x, weights, *value_shape(node_output(node)));
    return build_as_result(builder, node, is_left ? build_swapped(builder, y) : y);
}

Value *substitute_kept_axes(Builder *builder, Node *node) {
    Attributes with = *node->attributes;
    if (with.keep_dims)
        return NULL;
    with.keep_dims = true;
    return build_as_result(builder, node, build_like(builder, node, &with, node_input(node, 0)));
}

Value *substitute_reduce_along_width(Builder *builder, Node *node) {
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
