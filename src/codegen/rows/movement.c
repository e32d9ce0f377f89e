// Operators that move data. Most only change the view.
#include "codegen/lowering.h"

static View shaped_like(Lowering *lowering, View view, const Value *value) {
    int64_t sizes[MAX_RANK];
    shape_required(lowering->context, value_shape(value), sizes, "a size");
    return view_reshaped(lowering, view, value_rank(value), sizes);
}

void lower_reshape(Lowering *lowering, const Node *node) {
    view_bind(lowering, node_output(node),
              shaped_like(lowering, view_of_input(lowering, 0), node_output(node)));
}

void lower_transpose(Lowering *lowering, const Node *node) {
    view_bind(lowering, node_output(node),
              view_transposed(view_of_input(lowering, 0), node->attributes->permutation));
}

void lower_slice(Lowering *lowering, const Node *node) {
    const Attributes *slice = node->attributes;
    View view = view_of_input(lowering, 0);
    for (int axis = 0; axis < view.tensor.rank; axis++)
        view = view_sliced(view, axis, dim_value(slice->starts.dims[axis]),
                           dim_value(slice->shape.dims[axis]), dim_value(slice->steps.dims[axis]));
    view_bind(lowering, node_output(node), view);
}

void lower_split(Lowering *lowering, const Node *node) {
    int axis = node->attributes->axis;
    int64_t start = 0;
    FOR_EACH_RESULT (result, node) {
        int64_t size = value_size(result, axis);
        view_bind(lowering, result, view_sliced(view_of_input(lowering, 0), axis, start, size, 1));
        start += size;
    }
}

void lower_expand(Lowering *lowering, const Node *node) {
    Tensor y = view_like(lowering, node_output(node)).tensor;
    view_bind(lowering, node_output(node),
              view_broadcast(view_of_input(lowering, 0), y.rank, y.sizes));
}

// The ChannelShuffle that only interleaves the equal parts of `concat`, or NULL.
static const Node *interleaving_shuffle(const Node *concat) {
    const Node *shuffle = value_only_user(node_output(concat));
    int axis = concat->attributes->axis;
    if (!shuffle || shuffle->op != OP_CHANNEL_SHUFFLE || shuffle->attributes->axis != axis ||
        shuffle->attributes->groups != concat->input_count)
        return NULL;
    for (int i = 1; i < concat->input_count; i++)
        if (value_size(node_input(concat, i), axis) != value_size(node_input(concat, 0), axis))
            return NULL;
    return shuffle;
}

// Whether a Concat's parts can be written straight into their place, by kernels that take any
// pitch.
static bool takes_pitched_parts(const Lowering *lowering, const Node *concat) {
    return concat->op == OP_CONCAT &&
           concat->attributes->axis == value_rank(node_output(concat)) - 1 &&
           !interleaving_shuffle(concat) &&
           !map_find(&lowering->windows, KEY_OF(concat->outputs[0]));
}

// Whether the results of a Split come back together, from a Concat's operand `first` on.
static bool rejoins(const Node *split, const Node *concat, int first) {
    for (int i = 0; i < split->output_count; i++)
        if (node_input(concat, first + i) != split->outputs[i])
            return false;
    return true;
}

// The use of a value in the widest Concat that it could lie in, or NULL. Any narrower one is then
// likely to be a part of that. But the whole Concat lives as long as any part, which may cost
// space.
static const Use *use_in_concat(const Lowering *lowering, const Value *value) {
    enum { MOST_USES = 64, MOST_PARTS = 1024 };
    const Node *split = value_only_user(value);
    if (split && (split->op != OP_SPLIT || split->attributes->axis != value_rank(value) - 1))
        split = NULL;
    const Use *widest = NULL, *use = (split ? node_output(split) : value)->uses;
    if (lowering->options->saves_space && (split || !value_only_user(value)))
        return NULL;
    for (int seen = 0; use && seen < MOST_USES; use = use->next, seen++) {
        const Node *concat = use->node;
        if (concat->input_count <= MOST_PARTS && takes_pitched_parts(lowering, concat) &&
            (!split || rejoins(split, concat, (int)(use - concat->inputs))) &&
            (!widest ||
             value_size(node_output(concat), -1) > value_size(node_output(widest->node), -1)))
            widest = use;
    }
    return widest;
}

static View pitched_result(Lowering *lowering, const Value *value, int depth);

// A Concat's result exists from the moment that the first part is written into it.
static View concat_result(Lowering *lowering, const Node *concat, int depth) {
    const Value *y = node_output(concat);
    const View *window = map_find(&lowering->windows, KEY_OF(y));
    if (!view_of(lowering, y).block)
        view_bind(lowering, y,
                  window                                  ? *window
                  : takes_pitched_parts(lowering, concat) ? pitched_result(lowering, y, depth + 1)
                                                          : view_like(lowering, y));
    return view_of(lowering, y);
}

static View pitched_result(Lowering *lowering, const Value *value, int depth) {
    enum { DEEPEST_NESTING = 64 };
    const Use *use = depth < DEEPEST_NESTING ? use_in_concat(lowering, value) : NULL;
    if (!use)
        return view_like(lowering, value);
    int64_t start = 0;
    for (const Use *part = use->node->inputs; part < use; part++)
        start += value_size(part->value, -1);
    return view_sliced(concat_result(lowering, use->node, depth), value_rank(value) - 1, start,
                       value_size(value, -1), 1);
}

View lowering_pitched_result(Lowering *lowering, const Value *value) {
    return pitched_result(lowering, value, 0);
}

View lowering_result_beside(Lowering *lowering, const Value *value, View *other) {
    View y = lowering_pitched_result(lowering, value);
    if (!other->tensor.element || view_is_same((View){y.tensor}, (View){other->tensor})) {
        *other = view_placed(lowering, *other);
        return y;
    }
    *other = view_dense(lowering, *other);
    return view_like(lowering, value);
}

// The Concat as a view, if its parts lie side by side already; else an absent one.
static View parts_as_one(const Lowering *lowering, const Node *concat) {
    int axis = concat->attributes->axis;
    View whole = view_of_input(lowering, 0);
    whole.tensor.sizes[axis] = value_size(node_output(concat), axis);
    for (int64_t i = 0, start = 0; i < concat->input_count; i++) {
        View part = view_of_input(lowering, (int)i);
        if (!part.block ||
            !view_is_same(part, view_sliced(whole, axis, start, part.tensor.sizes[axis], 1)))
            return (View){0};
        start += part.tensor.sizes[axis];
    }
    return whole;
}

// Two parts of floats, along the last axis. Returns whether it could.
static bool emit_interleaving(Lowering *lowering, const Node *concat, View y) {
    View parts[] = {view_of_input(lowering, 0), view_of_input(lowering, 1)};
    if (concat->input_count != 2 || y.tensor.element != ELEMENT_FLOAT32 ||
        concat->attributes->axis != y.tensor.rank - 1 ||
        y.tensor.sizes[y.tensor.rank - 1] / 2 < NN_PANEL || !tensor_is_contiguous(&y.tensor))
        return false;
    for (int i = 0; i < 2; i++)
        parts[i] = view_as_matrix(lowering, parts[i]);
    NnInterleave rows = {parts[0].tensor.sizes[0], parts[0].tensor.sizes[1],
                         parts[0].tensor.strides[0], parts[1].tensor.strides[0]};
    EMIT(lowering, KERNEL_INTERLEAVE, &rows, 4 * tensor_count(&y.tensor), operand_of(parts[0]),
         operand_of(parts[1]), operand_of(y));
    return true;
}

void lower_concat(Lowering *lowering, const Node *node) {
    int axis = node->attributes->axis;
    const Node *shuffle = interleaving_shuffle(node);
    View y = shuffle || view_of(lowering, node_output(node)).block ||
                     map_find(&lowering->windows, KEY_OF(node->outputs[0]))
                 ? (View){0}
                 : parts_as_one(lowering, node);
    if (y.block) {
        view_bind(lowering, node_output(node), y);
        return;
    }
    y = concat_result(lowering, node, 0);
    if (shuffle)
        view_bind(lowering, lowering_fuse(lowering, shuffle), y);
    if (shuffle && emit_interleaving(lowering, node, y))
        return;
    int64_t start = 0;
    for (int i = 0; i < node->input_count; i++) {
        View part = view_of_input(lowering, i);
        int64_t size = part.tensor.sizes[axis];
        View target = shuffle ? view_sliced(y, axis, i, size, node->input_count)
                              : view_sliced(y, axis, start, size, 1);
        if (!view_is_same(part, target) && !view_move_into(part, target))
            emit_copy(lowering, part, target);
        start += size;
    }
}

void lower_channel_shuffle(Lowering *lowering, const Node *node) {
    View x = view_of_input(lowering, 0);
    int axis = node->attributes->axis, groups = node->attributes->groups;
    int64_t sizes[] = {tensor_count_between(&x.tensor, 0, axis), groups,
                       x.tensor.sizes[axis] / groups,
                       tensor_count_between(&x.tensor, axis + 1, x.tensor.rank)};
    x = view_transposed(view_reshaped(lowering, x, 4, sizes), PERMUTATION(0, 2, 1, 3));
    view_bind(lowering, node_output(node), shaped_like(lowering, x, node_output(node)));
}

// Fills the margins, axis after axis, of an ever smaller box, and then copies into what is left.
void lower_pad(Lowering *lowering, const Node *node) {
    const Type *type = &node_output(node)->type;
    View x = view_of_input(lowering, 0), box = view_like(lowering, node_output(node));
    View fill = node_input(node, 1)
                    ? view_of_input(lowering, 1)
                    : view_of_scalar(lowering, type->element,
                                     type->quantization ? type->quantization->zero_points[0] : 0);
    view_bind(lowering, node_output(node), box);
    for (int axis = 0; axis < x.tensor.rank; axis++) {
        int64_t before = dim_value(node->attributes->before.dims[axis]),
                size = x.tensor.sizes[axis];
        int64_t after = dim_value(node->attributes->after.dims[axis]);
        emit_copy(lowering, fill, view_sliced(box, axis, 0, before, 1));
        emit_copy(lowering, fill, view_sliced(box, axis, before + size, after, 1));
        box = view_sliced(box, axis, before, size, 1);
    }
    emit_copy(lowering, x, box);
}

static bool is_in_range(const Value *indices, int64_t length, bool wraps) {
    for (int64_t i = 0; indices->constant && i < tensor_count(indices->constant); i++)
        if (nn_position(tensor_integer(indices->constant, i), length, wraps) < 0)
            return false;
    return indices->constant != NULL;
}

static View index_operand(Lowering *lowering) {
    return view_dense(lowering,
                      view_converted(lowering, view_of_input(lowering, 1), ELEMENT_INT64));
}

void lower_gather(Lowering *lowering, const Node *node) {
    View x = view_dense(lowering, view_of_input(lowering, 0)), indices = index_operand(lowering);
    View y = view_like(lowering, node_output(node));
    int axis = node->attributes->axis;
    NnGather gather = {.outer = tensor_count_between(&x.tensor, 0, axis),
                       .length = x.tensor.sizes[axis],
                       .count = tensor_count(&indices.tensor),
                       .bytes = tensor_count_between(&x.tensor, axis + 1, x.tensor.rank) *
                                (int64_t)element_size(x.tensor.element),
                       .wraps = node->attributes->wraps};
    bool is_safe = is_in_range(node_input(node, 1), gather.length, gather.wraps);
    Operand status = is_safe ? (Operand){0} : operand_of_status(lowering);
    EMIT(lowering, KERNEL_GATHER, &gather, 4 * tensor_count(&y.tensor), operand_of(x),
         operand_of(indices), operand_of(y), status);
    view_bind(lowering, node_output(node), y);
}

void lower_slice_scatter(Lowering *lowering, const Node *node) {
    int axis = node->attributes->axis;
    View indices = index_operand(lowering),
         updates = view_placed(lowering, view_of_input(lowering, 2));
    View y = view_of_input(lowering, 0);
    if (!state_may_be_overwritten(lowering, node_input(node, 0)))
        y = view_cloned(lowering, y);
    View from = view_indexed(updates, axis, 0), to = view_indexed(y, axis, 0);
    int64_t size = (int64_t)element_size(y.tensor.element);
    NnPut put = {
        {walk_of(&to, &from, 1), size},          .count = indices.tensor.sizes[0],
        .length = y.tensor.sizes[axis],          .x_step = updates.tensor.strides[axis] * size,
        .y_step = y.tensor.strides[axis] * size, .wraps = node->attributes->wraps};
    if (put.count)
        EMIT(lowering, KERNEL_PUT, &put, 4 * tensor_count(&updates.tensor), operand_of(indices),
             operand_of(updates), operand_of(y), operand_of_status(lowering));
    view_bind(lowering, node_output(node), y);
}

void lower_scatter(Lowering *lowering, const Node *node) {
    Element stored = node_output(node)->type.element, element = stored;
    NnScatter scatter = {.wraps = node->attributes->wraps,
                         .combination = combination_of(node->attributes->reduction)};
    if (scatter.combination != NN_REPLACE && stored != ELEMENT_FLOAT32)
        element = ELEMENT_INT64;
    View indices = index_operand(lowering);
    View updates =
        view_dense(lowering, view_converted(lowering, view_of_input(lowering, 2), element));
    View y = view_cloned(lowering, view_converted(lowering, view_of_input(lowering, 0), element));
    scatter.depth = indices.tensor.sizes[indices.tensor.rank - 1];
    scatter.count = tensor_count_between(&indices.tensor, 0, indices.tensor.rank - 1);
    scatter.length = tensor_count_between(&y.tensor, (int)scatter.depth, y.tensor.rank);
    scatter.bytes = (NnSize)element_size(element);
    for (int axis = 0; axis < scatter.depth; axis++)
        scatter.sizes[axis] = y.tensor.sizes[axis];
    EMIT(lowering, KERNEL_SCATTER, &scatter, 0, operand_of(indices), operand_of(updates),
         operand_of(y), operand_of_status(lowering));
    view_bind(lowering, node_output(node), view_converted(lowering, y, stored));
}
