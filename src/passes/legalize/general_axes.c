// The general substitutes that reshape or transpose around a node.
#include "passes/layout/permute.h"
#include "passes/legalize/general.h"

// New axes, each made of a run of the frame's. An empty run is a new axis of size 1.
typedef struct {
    int count;
    Axes runs[MAX_RANK];
} Grouping;

static bool touches(const Node *node, int axis) {
    const Attributes *with = node->attributes;
    bool has_axis = operator_takes(node->op, ATTRIBUTE_axis),
         has_axes = operator_takes(node->op, ATTRIBUTE_axes);
    if (has_axis || has_axes)
        return has_axis ? with->axis == axis : axes_have(with->axes, axis);
    if (node->op == OP_SLICE && !dim_is(with->steps.dims[axis], 1))
        return true;
    if (node->op == OP_DENSE)
        return axis == frame_rank(node) - 1;
    return (node->op == OP_SLICE || node->op == OP_PAD || node->op == OP_TILE) &&
           !dim_equal(value_dim(node_input(node, 0), axis), value_dim(node_output(node), axis));
}

// Two neighbouring axes can merge if they have one role: the same operands broadcast along them,
// and the node works along neither, or along both as one set.
static unsigned role_of(const Node *node, int axis) {
    enum { ALONE = 1U << 31 };
    bool is_touched = touches(node, axis);
    bool is_set = operator_takes(node->op, ATTRIBUTE_axes) && node->op != OP_RESIZE;
    unsigned role = is_touched && !is_set ? ALONE | (unsigned)axis << 8 : is_touched;
    const Value *whole = frame_of_results(node) == axes_range(0, frame_rank(node)) && !is_touched
                             ? node_output(node)
                             : node_input(node, 0);
    for (int i = 0; i < node->input_count && node->op != OP_CONCAT; i++) {
        if (!node_input(node, i) || (i > 0 && !frame_of_operand(node, i)))
            continue;
        Dim own = shape_padded(value_shape(node_input(node, i)), frame_rank(node)).dims[axis];
        if (dim_is(own, 1))
            role |= 2U << i;
        else if (!dim_equal(own, value_dim(whole, axis))) // it may or may not turn out to be 1
            role |= ALONE | (unsigned)axis << 8;
    }
    return role;
}

// Merges the axes in `mergeable` as far as their roles allow.
static Grouping merge_axes(const Node *node, Axes mergeable) {
    Grouping grouping = {0};
    int rank = frame_rank(node);
    const Value *whole =
        value_rank(node_output(node)) == rank ? node_output(node) : node_input(node, 0);
    unsigned last_role = 0;
    bool is_open = false, has_role = false;
    for (int axis = 0; axis < rank; axis++) {
        bool merges = axes_have(mergeable, axis);
        bool is_idle = node->op == OP_REDUCE
                           ? dim_is(value_dim(node_input(node, 0), axis), 1)
                           : !touches(node, axis) && dim_is(value_dim(whole, axis), 1);
        if (is_idle && merges)
            continue;
        unsigned role = role_of(node, axis);
        if (!(merges && is_open && has_role && role == last_role))
            grouping.count++;
        grouping.runs[grouping.count - 1] |= AXIS(axis);
        last_role = role;
        has_role = true;
        is_open = merges;
    }
    return grouping;
}

static Shape grouped_shape(Context *context, const Shape *shape, const Grouping *grouping) {
    Shape grouped = shape_filled(grouping->count, 1);
    for (int i = 0; i < grouping->count; i++)
        for (int axis = 0; axis < shape->rank; axis++)
            if (axes_have(grouping->runs[i], axis))
                grouped.dims[i] = dim_multiply(context, grouped.dims[i], shape->dims[axis]);
    return grouped;
}

static Value *build_grouped(Builder *builder, const Node *node, const Grouping *grouping) {
    Context *context = builder->context;
    const Attributes *old = node->attributes;
    Attributes with = *old;
    with.axes = 0;
    with.shape = grouped_shape(context, &old->shape, grouping);
    with.steps = grouped_shape(context, &old->steps, grouping);
    with.starts = with.before = with.after = (Shape){grouping->count};
    for (int i = 0; i < grouping->count; i++) {
        Axes run = grouping->runs[i];
        with.axes |= run & old->axes ? AXIS(i) : 0;
        with.axis = axes_have(run, old->axis) ? i : with.axis;
        with.scales[i] = run ? old->scales[axes_first(run)] : 0;
        if (run) {
            with.starts.dims[i] = old->starts.dims[axes_first(run)];
            with.before.dims[i] = old->before.dims[axes_first(run)];
            with.after.dims[i] = old->after.dims[axes_first(run)];
        }
    }
    NodeSpec spec = node_spec(node);
    spec.attributes = &with;
    Value **operands = spec.inputs;
    for (int i = 0; i < node->input_count; i++) {
        if (!operands[i] || (i > 0 && !frame_of_operand(node, i)))
            continue;
        Shape padded = shape_padded(value_shape(operands[i]), frame_rank(node));
        operands[i] =
            build_reshape(builder, operands[i], grouped_shape(context, &padded, grouping));
    }
    Value *results = build_node(builder, &spec);
    Value **restored = NEW_ARRAY(context->arena, Value *, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        restored[i] =
            build_reshape(builder, value_item(results, i), *value_shape(node->outputs[i]));
    return value_bundle(context, restored, node->output_count);
}

// A node that works along several axes independently, as one node for the first and one for the
// rest.
static Value *split_by_axis(Builder *builder, const Node *node) {
    Value *x = node_input(node, 0);
    int rank = frame_rank(node), axis = 0;
    if (node->op == OP_EXPAND)
        x = build_reshape(builder, x, shape_padded(value_shape(x), rank));
    while (axis < rank && !touches(node, axis) &&
           dim_equal(value_dim(x, axis), value_dim(node_output(node), axis)))
        axis++;
    Attributes first = slice_of_all(value_shape(x)), rest = *node->attributes;
    if (axis == rank)
        return NULL;
    if (node->op == OP_REDUCE) {
        first = (Attributes){.axes = AXIS(axis), .reduction = rest.reduction, .keep_dims = true};
        return rest.axes == first.axes
                   ? NULL
                   : build_like(builder, node, NULL, build_like(builder, node, &first, x));
    }
    first.pad_mode = rest.pad_mode;
    first.before = first.after = (Shape){rank};
    first.shape.dims[axis] = value_dim(node_output(node), axis);
    first.starts.dims[axis] = rest.starts.dims[axis];
    first.steps.dims[axis] = rest.steps.dims[axis];
    first.before.dims[axis] = rest.before.dims[axis];
    first.after.dims[axis] = rest.after.dims[axis];
    rest.starts.dims[axis] = rest.before.dims[axis] = rest.after.dims[axis] = dim_of(0);
    rest.steps.dims[axis] = dim_of(1);
    // The first is lowered at once, or the builder would merge the two again.
    Value *part = build_like(builder, node, &first, x);
    Node *made = part->producer;
    if (!made || made->op != node->op)
        return NULL;
    Grouping grouping = merge_axes(made, axes_range(0, rank));
    if (grouping.count == rank)
        return NULL;
    part = build_grouped(builder, made, &grouping);
    node_erase(made);
    return build_like(builder, node, &rest, part);
}

// Drops axes of size 1 and merges those that stay neighbours.
static Permutation compact(Context *context, const Shape *shape, Permutation permutation,
                           Shape *merged) {
    Axes kept = axes_range(0, shape->rank) & ~shape_unit_axes(shape), heads = 0;
    Shape squeezed = shape_without(shape, ~kept);
    permutation = permutation_restricted(permutation, kept);
    for (int i = 0; i < permutation.rank; i++)
        if (i == 0 || permutation.axes[i] != permutation.axes[i - 1] + 1)
            heads |= AXIS(permutation.axes[i]);
    *merged = (Shape){0};
    for (int axis = 0; axis < squeezed.rank; axis++) {
        if (axes_have(heads, axis))
            shape_append(context, merged, dim_of(1));
        Dim *last = &merged->dims[merged->rank - 1];
        *last = dim_multiply(context, *last, squeezed.dims[axis]);
    }
    return permutation_restricted(permutation, heads);
}

static Value *build_compact_transpose(Builder *builder, Value *x, Permutation permutation) {
    Shape merged, result = shape_permuted(value_shape(x), permutation);
    permutation = compact(builder->context, value_shape(x), permutation, &merged);
    return build_reshape(
        builder, build_transpose(builder, build_reshape(builder, x, merged), permutation), result);
}

// Each step puts as many more leading axes in their places as `rank` allows, and at least one.
static Value *build_transposes_at_rank(Builder *builder, const Node *node, int rank) {
    Value *x = node_input(node, 0);
    Permutation rest = node->attributes->permutation;
    Shape merged;
    if (rest.rank <= rank ||
        (rank < 4 && compact(builder->context, value_shape(x), rest, &merged).rank > rank))
        return NULL;
    while (!permutation_is_identity(rest)) {
        Permutation step = permutation_identity(rest.rank), trial = step;
        for (int i = 0; i < rest.rank; i++) {
            trial = permutation_then(
                trial, permutation_moving(rest.rank, permuted_axis(trial, rest.axes[i]), i));
            if (compact(builder->context, value_shape(x), trial, &merged).rank <= rank)
                step = trial;
        }
        x = build_compact_transpose(builder, x, step);
        rest = permutation_then(permutation_inverse(step), rest);
    }
    return x;
}

// One batch axis.
static Value *build_with_one_batch_axis(Builder *builder, const Node *node) {
    const Shape *shape = value_shape(node_output(node));
    NodeSpec spec = node_spec(node);
    for (int i = 0; i < 2; i++) {
        Value *operand = node_input(node, i);
        Shape own = *shape;
        own.dims[own.rank - 2] = value_dim(operand, -2);
        own.dims[own.rank - 1] = value_dim(operand, -1);
        Dim batch =
            shape_product(builder->context, value_shape(operand), 0, value_rank(operand) - 2);
        if (!dim_is(batch, 1)) {
            operand = build_expand(builder, operand, own);
            batch = shape_product(builder->context, shape, 0, shape->rank - 2);
        }
        spec.inputs[i] = build_reshape(
            builder, operand, SHAPE(batch, value_dim(operand, -2), value_dim(operand, -1)));
    }
    return build_reshape(builder, build_node(builder, &spec), *shape);
}

// With a vector of indices, so that the result has the operand's rank.
static Value *build_with_index_vector(Builder *builder, const Node *node) {
    NodeSpec spec = node_spec(node);
    Value **indices = (Value **)&spec.inputs[1];
    *indices = build_reshape(builder, *indices,
                             SHAPE(shape_count(builder->context, value_shape(*indices))));
    return build_reshape(builder, build_node(builder, &spec), *value_shape(node_output(node)));
}

static bool has_scales_along_axis(const Node *node) {
    const Quantization *given = node->input_count ? node_input(node, 0)->type.quantization : NULL;
    const Quantization *made = node_output(node)->type.quantization;
    return (given && given->axis >= 0) || (made && made->axis >= 0);
}

Value *substitute_rank(Builder *builder, Node *node, const Verdict *verdict) {
    if (operator_has(node->op, SPATIAL))
        return build_at_spatial_rank(builder, node, verdict->rank);
    if (node->op == OP_RESIZE)
        return build_resize_as_spatial(builder, node, verdict->target->channels_last);
    if (node->op == OP_TRANSPOSE)
        return build_transposes_at_rank(builder, node, verdict->rank);
    if (node->op == OP_MATMUL)
        return value_rank(node_output(node)) != 3 ? build_with_one_batch_axis(builder, node) : NULL;
    if (node->op == OP_GATHER && !node->attributes->batch_dims &&
        value_rank(node_input(node, 1)) > 1)
        return build_with_index_vector(builder, node);
    if (!node_can_permute(node) || has_scales_along_axis(node) || frame_rank(node) == verdict->rank)
        return NULL;

    bool grows = frame_rank(node) < verdict->rank;
    Grouping grouping = merge_axes(node, grows ? 0 : axes_range(0, MAX_RANK));
    if (grouping.count > verdict->rank) {
        bool splits = node->op == OP_SLICE || node->op == OP_PAD || node->op == OP_EXPAND ||
                      node->op == OP_REDUCE;
        return splits ? split_by_axis(builder, node)
                      : substitute_expanded_operands(builder, node, verdict);
    }
    // Leading axes of size 1 make up the rank, for a target that wants exactly that many.
    Grouping padded = {verdict->rank};
    for (int i = 0; i < grouping.count; i++)
        padded.runs[verdict->rank - grouping.count + i] = grouping.runs[i];
    return build_grouped(builder, node, &padded);
}

Value *substitute_layout(Builder *builder, Node *node, const Verdict *verdict) {
    if (operator_has(node->op, SPATIAL))
        return node->attributes->channels_last != verdict->target->channels_last
                   ? build_in_other_layout(builder, node)
                   : NULL;
    if (node->op == OP_RESIZE)
        return build_resize_as_spatial(builder, node, verdict->target->channels_last);
    bool has_axis = operator_takes(node->op, ATTRIBUTE_axis),
         has_axes = operator_takes(node->op, ATTRIBUTE_axes);
    if (!node_can_permute(node) || !(has_axis || has_axes))
        return NULL;
    int rank = frame_rank(node);
    Axes axes = has_axis ? AXIS(node->attributes->axis) : node->attributes->axes;
    int first = rank - axes_count(axes);
    if (axes != axes_range(first, rank))
        return build_permuted(builder, node, permutation_gathering(rank, axes, first));
    Grouping grouping = merge_axes(node, axes);
    return grouping.count == first + 1 && grouping.count < rank
               ? build_grouped(builder, node, &grouping)
               : NULL;
}
