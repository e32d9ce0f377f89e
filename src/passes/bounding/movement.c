// The operators that move rows along an axis that varies. Nearly all become Gathers.
#include "passes/bounding/padded.h"

#include "ops/indices.h"

static const Shape *result_shape(const Step *step) {
    return value_shape(node_output(step->node));
}

// Whether a twin's real elements come first in memory.
static bool is_dense(const Shape *shape) {
    bool has_outer = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (has_outer && !dim_is_known(shape->dims[axis]))
            return false;
        has_outer |= !dim_is(shape->dims[axis], 1);
    }
    return true;
}

// By way of a vector whose real elements come first.
Value *padded_reshape(Step *step) {
    Builder *builder = step->builder;
    Context *context = builder->context;
    const Shape *from = value_shape(node_input(step->node, 0)), *to = result_shape(step);
    Shape capacities = capacities_of(step->bounds, to);
    Value *x = step->operands[0], *flat = build_vector(builder, x);
    if (!is_dense(from)) {
        Value *mask = build_expand(builder, padded_mask(step, from, ~(Axes)0), *value_shape(x));
        Value *places = padded_compaction(step, build_vector(builder, mask), value_dim(flat, 0));
        flat = build_gather(builder, flat, places, 0);
    }
    if (is_dense(to))
        return build_reshape(builder,
                             padded_resized(step, flat, &SHAPE(shape_count(context, &capacities))),
                             capacities);
    Value *places = NULL;
    for (int axis = 0; axis < to->rank; axis++) {
        Value *own =
            build_along_axis(builder, padded_positions(step, to->dims[axis]), axis, to->rank);
        places = axis ? build_affine(builder, places, padded_size(step, to->dims[axis]), own) : own;
    }
    return padded_taken(step, flat, 0, places);
}

Value *padded_slice(Step *step) {
    Builder *builder = step->builder;
    const Attributes *slice = step->node->attributes;
    Value *x = step->operands[0];
    for (int axis = 0; axis < value_rank(x); axis++) {
        Dim start = slice->starts.dims[axis], size = slice->shape.dims[axis];
        if (row_axis(step->node, 0, axis) != MIXES_ROWS) {
            Shape shape = *value_shape(x);
            shape.dims[axis] = capacity_of(step->bounds, size);
            x = padded_resized(step, x, &shape);
        } else if (dim_is_known(start) && dim_is_known(size) &&
                   dim_is_known(value_dim(node_input(step->node, 0), axis))) {
            Attributes along = slice_of_all(value_shape(x));
            along.starts.dims[axis] = start;
            along.shape.dims[axis] = size;
            along.steps.dims[axis] = slice->steps.dims[axis];
            x = BUILD_WITH(builder, OP_SLICE, &along, x);
        } else {
            Value *stride = padded_size(step, slice->steps.dims[axis]);
            Value *offsets = BUILD(builder, OP_MULTIPLY, padded_positions(step, size), stride);
            x = padded_taken(step, x, axis,
                             BUILD(builder, OP_ADD, offsets, padded_size(step, start)));
        }
    }
    return x;
}

// The parts are joined with their gaps, which are then closed.
Value *padded_concat(Step *step) {
    Builder *builder = step->builder;
    const Node *node = step->node;
    int axis = node->attributes->axis, count = node->input_count;
    Shape capacities = capacities_of(step->bounds, result_shape(step));
    Value **masks = NEW_ARRAY(builder->context->arena, Value *, count);
    bool has_gaps = false;
    for (int i = 0; i < count; i++) {
        Shape shape = capacities, length = SHAPE(value_dim(node_input(node, i), axis));
        shape.dims[axis] = value_dim(step->operands[i], axis);
        step->operands[i] = padded_resized(step, step->operands[i], &shape);
        masks[i] = padded_mask(step, &length, AXIS(0));
        has_gaps |= masks[i] && i + 1 < count;
        masks[i] = masks[i] ? masks[i] : build_filled(builder, ELEMENT_BOOL, &length, 1);
    }
    NodeSpec spec = node_spec(node);
    spec.inputs = step->operands;
    Value *joined = build_node(builder, &spec);
    if (!has_gaps)
        return joined;
    Value *mask = build_concat(builder, masks, count, 0);
    return build_gather(builder, joined, padded_compaction(step, mask, capacities.dims[axis]),
                        axis);
}

static Value *pad_varying_axis(Step *step, Value *x, int axis, Value *fill) {
    Builder *builder = step->builder;
    const Attributes *pad = step->node->attributes;
    REQUIRE(builder->context, pad->pad_mode == PAD_CONSTANT,
            "it pads an axis whose size depends on the data with something else than a constant");
    Dim length = result_shape(step)->dims[axis], before = pad->before.dims[axis];
    Value *places =
        BUILD(builder, OP_SUBTRACT, padded_positions(step, length), padded_size(step, before));
    Value *is_inside = BUILD(builder, OP_LESS, places,
                             padded_size(step, value_dim(node_input(step->node, 0), axis)));
    if (dim_is(before, 0)) {
        Shape shape = *value_shape(x);
        shape.dims[axis] = value_dim(places, 0);
        x = padded_resized(step, x, &shape);
    } else {
        is_inside = BUILD(builder, OP_AND, is_inside,
                          build_with_scalar(builder, OP_GREATER_EQUAL, places, 0));
        x = padded_taken(step, x, axis, places);
    }
    Value *real = build_dequantize(builder, x);
    real =
        BUILD(builder, OP_SELECT, build_along_axis(builder, is_inside, axis, value_rank(x)), real,
              fill ? build_dequantize(builder, fill) : build_scalar_like(builder, real, 0));
    return build_converted(builder, real, &x->type);
}

Value *padded_pad(Step *step) {
    Attributes fixed = *step->node->attributes;
    Value *x = step->operands[0], *fill = step->operands[1];
    for (int axis = 0; axis < value_rank(x); axis++) {
        if (row_axis(step->node, 0, axis) != MIXES_ROWS ||
            (dim_is_known(fixed.before.dims[axis]) && dim_is_known(fixed.after.dims[axis]) &&
             dim_is_known(result_shape(step)->dims[axis])))
            continue;
        x = pad_varying_axis(step, x, axis, fill);
        fixed.before.dims[axis] = fixed.after.dims[axis] = dim_of(0);
    }
    return build_pad(step->builder, x, fixed.before, fixed.after, fixed.pad_mode, fill);
}

Value *padded_tile(Step *step) {
    Builder *builder = step->builder;
    Value *x = step->operands[0];
    for (int axis = 0; axis < value_rank(x); axis++) {
        if (row_axis(step->node, 0, axis) != MIXES_ROWS)
            continue;
        Value *period = padded_size(step, value_dim(node_input(step->node, 0), axis));
        period = build_with_scalar(builder, OP_MAXIMUM, period, 1);
        Value *places = padded_positions(step, result_shape(step)->dims[axis]);
        x = build_gather(builder, x, BUILD(builder, OP_FLOOR_MODULO, places, period), axis);
    }
    return x;
}

// The updates that are not real go to a spare row, which the caller cuts off again.
Value *padded_scatter(Step *step) {
    Builder *builder = step->builder;
    Context *context = builder->context;
    const Node *node = step->node;
    Value *x = step->operands[0], *indices = step->operands[1];
    int axis = node->op == OP_SCATTER_ND ? 0 : node->attributes->axis;
    Shape updates = *value_shape(indices), roomy = *value_shape(x);
    Value *spare = build_scalar_like(builder, indices, (double)value_size(x, axis));
    if (node->op == OP_SCATTER) {
        updates = roomy;
        updates.dims[axis] = value_dim(indices, 0);
    } else if (node->op == OP_SCATTER_ND) {
        int64_t depth = value_size(indices, -1);
        updates = shape_without(&updates, AXIS(updates.rank - 1));
        shape_extend(context, &updates, &roomy, (int)depth, roomy.rank);
        spare = padded_resized(step, build_vector(builder, spare), &SHAPE(dim_of(depth)));
    }
    Value *mask = padded_mask(step, value_shape(node_input(node, 1)), ~(Axes)0);
    roomy.dims[axis] = dim_add(context, roomy.dims[axis], dim_of(mask != NULL));
    NodeSpec spec = node_spec(node);
    spec.inputs[0] = padded_resized(step, x, &roomy);
    spec.inputs[1] = mask ? BUILD(builder, OP_SELECT, mask, indices, spare) : indices;
    spec.inputs[2] = padded_resized(step, step->operands[2], &updates);
    return build_node(builder, &spec);
}
