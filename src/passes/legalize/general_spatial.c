// The general substitutes for convolutions, pools and resizing.
#include "ops/window.h"
#include "passes/layout/permute.h"
#include "passes/legalize/general.h"

#include <math.h>

static bool has_window(const Node *node) {
    return operator_takes(node->op, ATTRIBUTE_strides);
}

// A window over one more axis, of size 1, before the others.
static Value *add_window_axis(Builder *builder, const Node *node, int first_axis) {
    Attributes with = *node->attributes;
    int *const lists[] = {with.kernel, with.strides, with.dilations, with.pads_before,
                          with.pads_after};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (int axis = MAX_SPATIAL_RANK - 1; axis > 0; axis--)
            lists[i][axis] = lists[i][axis - 1];
        lists[i][0] = lists[i] != with.pads_before && lists[i] != with.pads_after;
    }
    NodeSpec spec = node_spec(node);
    Value **operands = spec.inputs;
    spec.attributes = &with;
    operands[0] = build_unsqueeze(builder, operands[0], AXIS(first_axis));
    if (operator_has(node->op, WEIGHTED))
        operands[1] = build_unsqueeze(builder, operands[1], AXIS(2));
    return build_reshape(builder, build_node(builder, &spec), *value_shape(node_output(node)));
}

Value *build_at_spatial_rank(Builder *builder, const Node *node, int rank) {
    Value *x = node_input(node, 0);
    bool is_last = node->attributes->channels_last;
    int own = value_rank(x), first_axis = is_last ? 1 : 2;
    if (has_window(node))
        return own < rank && own < MAX_SPATIAL_RANK + 2 ? add_window_axis(builder, node, first_axis)
                                                        : NULL;
    if (own == rank || rank < 3 ||
        (node->op != OP_GROUP_NORM && node->op != OP_LOCAL_RESPONSE_NORM))
        return NULL;
    Shape shape = shape_filled(rank, 1); // the norms see the spatial axes as one
    shape.dims[0] = value_dim(x, 0);
    shape.dims[is_last ? rank - 1 : 1] = value_dim(x, is_last ? own - 1 : 1);
    shape.dims[first_axis] =
        shape_product(builder->context, value_shape(x), first_axis, first_axis + own - 2);
    Value *y = build_like(builder, node, NULL, build_reshape(builder, x, shape));
    return build_reshape(builder, y, *value_shape(x));
}

// Interpolation is separable, so the first axis can go ahead of the others.
static Value *resize_first_axis_apart(Builder *builder, const Node *node) {
    Attributes first = *node->attributes, rest = first;
    int axis = axes_first(first.axes);
    first.axes = AXIS(axis);
    first.shape = *value_shape(node_input(node, 0));
    first.shape.dims[axis] = rest.shape.dims[axis];
    rest.axes &= ~AXIS(axis);
    for (int i = 0; i < MAX_RANK; i++)
        (i == axis ? rest.scales : first.scales)[i] = 0;
    return build_like(builder, node, &rest, build_like(builder, node, &first, node_input(node, 0)));
}

// As [batch, height, width, channels], where the resized axes are neighbours.
static Value *resize_as_image(Builder *builder, const Node *node) {
    Context *context = builder->context;
    const Attributes *old = node->attributes;
    int first = axes_first(old->axes), count = axes_count(old->axes), end = first + count;
    Attributes with = *old;
    const Shape *shapes[] = {value_shape(node_input(node, 0)), &old->shape};
    Shape images[2];
    for (int i = 0; i < 2; i++)
        images[i] = SHAPE(shape_product(context, shapes[i], 0, first),
                          count == 2 ? shapes[i]->dims[first] : dim_of(1), shapes[i]->dims[end - 1],
                          shape_product(context, shapes[i], end, shapes[i]->rank));
    with.shape = images[1];
    with.axes = axes_range(3 - count, 3);
    for (int i = 0; i < MAX_RANK; i++)
        with.scales[i] = axes_have(with.axes, i) ? old->scales[end - 3 + i] : 0;
    Value *y =
        build_like(builder, node, &with, build_reshape(builder, node_input(node, 0), images[0]));
    return build_reshape(builder, y, old->shape);
}

Value *build_resize_as_spatial(Builder *builder, const Node *node, bool channels_last) {
    Axes axes = node->attributes->axes,
         spatial = channels_last ? axes_range(1, 3) : axes_range(2, 4);
    int rank = frame_rank(node), count = axes_count(axes);
    if (count == 0 || count > 2)
        return count ? resize_first_axis_apart(builder, node) : NULL;
    if (rank == 4) {
        // A lone axis brings along the neighbour that an image in the other layout would have.
        Axes pair = count == 2 ? axes : axes | (axes == AXIS(2) ? AXIS(1) : AXIS(2));
        return axes & ~spatial
                   ? build_permuted(builder, node,
                                    permutation_gathering(rank, pair, axes_first(spatial)))
                   : NULL;
    }
    // Past the batch, the axes that aren't resized become the channels.
    int first = MINIMUM(axes_first(axes), 1);
    if (axes != axes_range(first, first + count))
        return build_permuted(builder, node, permutation_gathering(rank, axes, first));
    return resize_as_image(builder, node);
}

static Attributes without_padding(const Node *node) {
    Attributes with = *node->attributes;
    with.padding = PADDING_EXPLICIT;
    with.ceil_mode = with.counts_padding = false;
    for (int i = 0; i < MAX_SPATIAL_RANK; i++)
        with.pads_before[i] = with.pads_after[i] = 0;
    return with;
}

// The window's padding, as amounts for every axis of its operand.
static void padding_amounts(Context *context, const Window *window, Shape *before, Shape *after) {
    *before = *after = (Shape){window->rank + 2};
    for (int i = 0; i < window->rank; i++) {
        before->dims[window->first_axis + i] = window->before[i];
        after->dims[window->first_axis + i] =
            dim_add(context, window->after[i], window->overhang[i]);
    }
}

// The whole output is computed, and then cropped or extended. The bias must reach the extension.
static Value *crop_transposed(Builder *builder, Node *node, const Window *window,
                              const Verdict *verdict) {
    Context *context = builder->context;
    Shape before, after;
    padding_amounts(context, window, &before, &after);
    bool extends = false;
    for (int i = 0; i < before.rank; i++) {
        before.dims[i] = dim_subtract(context, dim_of(0), before.dims[i]);
        after.dims[i] = dim_subtract(context, dim_of(0), after.dims[i]);
        extends |= !dim_at_most(context, before.dims[i], dim_of(0)) ||
                   !dim_at_most(context, after.dims[i], dim_of(0));
    }
    if (extends && node_input(node, 2))
        return substitute_separate_bias(builder, node, verdict);
    Attributes with = without_padding(node);
    return build_pad(builder, build_like(builder, node, &with, node_input(node, 0)), before, after,
                     PAD_CONSTANT, NULL);
}

// The share of each window's taps that its mean counts, laid out to broadcast over the output.
static Value *build_counted_share(Builder *builder, const Node *node, const Window *window,
                                  Shape before, Shape after) {
    Shape shape = shape_filled(window->rank + 2, 1);
    for (int i = 0; i < window->rank; i++) {
        int axis = window->first_axis + i;
        shape.dims[axis] = window->input[i];
        if (node->attributes->counts_padding) {
            shape.dims[axis] =
                dim_add(builder->context, shape.dims[axis],
                        dim_add(builder->context, window->before[i], window->after[i]));
            before.dims[axis] = dim_of(0);
            after.dims[axis] = window->overhang[i];
        }
    }
    Shape none = {shape.rank};
    if (shape_equal(&before, &none) && shape_equal(&after, &none))
        return NULL;
    Attributes with = without_padding(node);
    Value *ones = build_filled(builder, node_output(node)->type.element, &shape, 1);
    return BUILD_WITH(builder, OP_POOL, &with,
                      build_pad(builder, ones, before, after, PAD_CONSTANT, NULL));
}

Value *substitute_separate_padding(Builder *builder, Node *node, const Verdict *verdict) {
    if (!has_window(node) || node->op == OP_ARG_MAX_POOL)
        return NULL;
    Window window = window_of(node);
    Shape before, after, none = {window.rank + 2};
    padding_amounts(builder->context, &window, &before, &after);
    if (shape_equal(&before, &none) && shape_equal(&after, &none))
        return NULL;
    if (node->op == OP_CONV_TRANSPOSE)
        return crop_transposed(builder, node, &window, verdict);

    Value *x = node_input(node, 0), *fill = NULL, *share = NULL;
    const Quantization *quantization = x->type.quantization;
    if (node->op == OP_POOL && node->attributes->reduction == REDUCTION_MAXIMUM) {
        // After a ReLU, zero is as good as minus infinity, and targets pad with it faster.
        const Node *clip = value_made_by(x, OP_CLIP);
        fill = clip && clip->attributes->low >= 0 ? NULL : build_scalar_like(builder, x, -INFINITY);
        if (fill && !element_is_float(type_real_element(&x->type)))
            fill = build_scalar_like(builder, x, (double)element_lowest(x->type.element));
        if (fill && quantization)
            fill = build_quantize(builder, fill, quantization);
    } else if (node->op == OP_POOL) {
        if (quantization && (!node->attributes->counts_padding || node->attributes->ceil_mode))
            return substitute_floats(builder, node, verdict);
        share = build_counted_share(builder, node, &window, before, after);
    }
    Attributes with = without_padding(node);
    Value *y =
        build_like(builder, node, &with, build_pad(builder, x, before, after, PAD_CONSTANT, fill));
    return share ? BUILD(builder, OP_MULTIPLY, y, build_scalar_with(builder, OP_DIVIDE, 1, share))
                 : y;
}

Value *substitute_separate_groups(Builder *builder, Node *node, const Verdict *verdict) {
    Attributes with = *node->attributes;
    int groups = with.groups, axis = layer_channel_axis(node);
    if (!operator_has(node->op, WEIGHTED) || groups <= 1)
        return NULL;
    with.groups = 1;
    Value *inputs = build_split_evenly(builder, node_input(node, 0), axis, groups);
    Value **parts = NEW_ARRAY(builder->context->arena, Value *, groups);
    int64_t share = value_size(node_input(node, 1), 0) / groups;
    for (int i = 0; i < groups; i++) {
        NodeSpec spec = node_spec(node);
        Value **operands = spec.inputs;
        spec.attributes = &with;
        operands[0] = value_item(inputs, i);
        for (int j = 1; j <= 2 && operands[j]; j++)
            operands[j] = build_slice(builder, operands[j], 0, dim_of(i * share), dim_of(share));
        parts[i] = build_node(builder, &spec);
    }
    return build_concat(builder, parts, groups, axis);
}
