// Substitutes that give a layer another form.
#include "build/recurrence.h"
#include "export/substitutes.h"
#include "ops/window.h"
#include "passes/legalize/target.h"

Value *substitute_dense_by_conv(Builder *builder, Node *node, const Verdict *verdict) {
    Value *x = node_input(node, 0);
    Dim rows = shape_product(builder->context, value_shape(x), 0, value_rank(x) - 1);
    NodeSpec spec = node_spec(node);
    spec.op = OP_CONV;
    spec.attributes = ATTRIBUTES(.channels_last = true);
    spec.inputs[0] = build_reshape(builder, x, SHAPE(dim_of(1), dim_of(1), rows, value_dim(x, -1)));
    spec.inputs[1] = build_unsqueeze(builder, spec.inputs[1], AXIS(2) | AXIS(3));
    return build_as_result(builder, node, build_node(builder, &spec));
}

Value *substitute_multiplier_by_repeating(Builder *builder, Node *node, const Verdict *verdict) {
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

Value *substitute_stride_by_slice(Builder *builder, Node *node, const Verdict *verdict) {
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

static Value *build_swapped(Builder *builder, Value *x) {
    return build_move_axis(builder, x, value_rank(x) - 1, value_rank(x) - 2);
}

Value *substitute_explicit_swaps(Builder *builder, Node *node, const Verdict *verdict) {
    NodeSpec spec = node_spec(node);
    Value **operands = spec.inputs;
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
Value *substitute_product_by_layer(Builder *builder, Node *node, const Verdict *verdict) {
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

Value *substitute_time_first(Builder *builder, Node *node, const Verdict *verdict) {
    if (!node->attributes->batch_first || node_is_quantized(node))
        return NULL;
    Attributes attributes = *node->attributes;
    attributes.batch_first = false;
    Value *x = build_move_axis(builder, node_input(node, 0), 0, 1);
    Value *results = build_like(builder, node, &attributes, x);
    Value *items[3] = {build_move_axis(builder, value_item(results, 0), 0, 1),
                       value_item(results, 1), value_item(results, 2)};
    return value_bundle(builder->context, items, node->output_count);
}

// A group norm is an instance norm of [batch, groups, rest].
Value *substitute_groups_as_instances(Builder *builder, Node *node, const Verdict *verdict) {
    Context *context = builder->context;
    Value *x = node_input(node, 0);
    int rank = value_rank(x);
    Dim groups = dim_of(node->attributes->groups);
    if (node->attributes->channels_last || node_is_quantized(node) ||
        dim_equal(value_dim(x, 1), groups))
        return NULL;
    Dim rest = dim_floor_divide(context, shape_product(context, value_shape(x), 1, rank), groups);
    Value *y = BUILD_WITH(builder, OP_GROUP_NORM, node->attributes,
                          build_reshape(builder, x, SHAPE(value_dim(x, 0), groups, rest)));
    return build_affine(builder, build_reshape(builder, y, *value_shape(x)),
                        build_along_axis(builder, node_input(node, 1), 1, rank),
                        build_along_axis(builder, node_input(node, 2), 1, rank));
}

// A loop's own operators outweigh a step or two.
Value *substitute_recurrence_by_loop(Builder *builder, Node *node, const Verdict *verdict) {
    enum { MOST_UNROLLED = 2 };
    return node_is_quantized(node) ? NULL : build_recurrence_in_steps(builder, node, MOST_UNROLLED);
}
