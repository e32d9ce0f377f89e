// Views, operands and the steps that only move data.
#include "codegen/lowering.h"

_Static_assert((int)NN_AXES >= (int)MAX_RANK, "the kernels must walk any tensor");

// Weights are told apart by their size and so many bytes, before they are compared in full.
enum { SAMPLED_BYTES = 512 };
// A copy prefers a longer innermost axis to one that is shorter than this.
enum { SHORT_RUN = 8 };

View view_of(const Lowering *lowering, const Value *value) {
    if (!value)
        return (View){0};
    View *view = &lowering->views[value->id];
    if (value->constant && !view->tensor.element)
        *view = (View){tensor_decoded(lowering->context, value->constant)};
    return *view;
}

void view_forget(const Lowering *lowering, const Value *constant) {
    View *view = &lowering->views[constant->id];
    if (constant->constant && constant->constant->encoded) {
        buffer_discard(view->tensor.buffer);
        *view = (View){0};
    }
}

View view_of_input(const Lowering *lowering, int index) {
    return view_of(lowering, node_input(lowering->node, index));
}

void view_bind(Lowering *lowering, const Value *value, View view) {
    lowering->views[value->id] = view;
    PUSH(lowering->arena, lowering->bound, value);
}

static Tensor row_major(Element element, int rank, const int64_t *sizes) {
    Tensor tensor = {element, rank};
    for (int64_t axis = rank - 1, stride = 1; axis >= 0;
         stride *= MAXIMUM(sizes[axis], 1), axis--) {
        tensor.sizes[axis] = sizes[axis];
        tensor.strides[axis] = stride;
    }
    return tensor;
}

View view_create(Lowering *lowering, Element element, int rank, const int64_t *sizes) {
    element_count_checked(lowering->context, rank, sizes);
    View view = {row_major(element, rank, sizes), NEW(lowering->arena, Block)};
    view.block->size = (int64_t)tensor_bytes(&view.tensor);
    return view;
}

View view_like(Lowering *lowering, const Value *value) {
    int64_t sizes[MAX_RANK];
    shape_required(lowering->context, value_shape(value), sizes, "a size");
    return view_create(lowering, value->type.element, value_rank(value), sizes);
}

View view_of_scalar(Lowering *lowering, Element element, double real) {
    void *data = NEW(lowering->arena, double);
    element_convert(element, data, ELEMENT_FLOAT64, &real, 1);
    return (View){{.element = element, .data = data}};
}

View view_transposed(View view, Permutation permutation) {
    view.tensor = tensor_transposed(&view.tensor, permutation);
    return view;
}

View view_sliced(View view, int axis, int64_t start, int64_t size, int64_t step) {
    view.offset += size ? start * view.tensor.strides[axis] : 0;
    view.tensor.sizes[axis] = size;
    view.tensor.strides[axis] *= size > 1 ? step : 1;
    return view;
}

View view_indexed(View view, int axis, int64_t index) {
    view = view_transposed(view_sliced(view, axis, index, 1, 1),
                           permutation_moving(view.tensor.rank, axis, view.tensor.rank - 1));
    view.tensor.rank--;
    return view;
}

View view_broadcast(View view, int rank, const int64_t *sizes) {
    view.tensor = tensor_broadcast(&view.tensor, rank, sizes);
    return view;
}

const void *view_data(View view) {
    if (view.block || !view.tensor.data)
        return NULL;
    return (const char *)view.tensor.data +
           view.offset * (int64_t)element_size(view.tensor.element);
}

// Deals the new axes out of the old ones, innermost first, joining those that are adjacent.
static bool restride(const Tensor *old, Tensor *shaped) {
    int64_t available = 1, stride = 1;
    for (int axis = shaped->rank - 1, source = old->rank - 1; axis >= 0; axis--) {
        for (; available % shaped->sizes[axis] != 0; available *= old->sizes[source--]) {
            if (available == 1)
                stride = old->strides[source];
            else if (old->sizes[source] > 1 && old->strides[source] != stride * available)
                return false;
        }
        shaped->strides[axis] = stride;
        stride *= shaped->sizes[axis];
        available /= shaped->sizes[axis];
    }
    return true;
}

View view_reshaped(Lowering *lowering, View view, int rank, const int64_t *sizes) {
    Tensor shaped = row_major(view.tensor.element, rank, sizes);
    if (tensor_count(&shaped) > 0 && !restride(&view.tensor, &shaped)) {
        view = view_dense(lowering, view);
        restride(&view.tensor, &shaped);
    }
    shaped.data = view.tensor.data;
    view.tensor = shaped;
    return view;
}

Operand operand_of(View view) {
    return (Operand){view.block, view.offset * (int64_t)element_size(view.tensor.element),
                     view.tensor.element};
}

Operand operand_of_weights(Lowering *lowering, Element element, const void *data, size_t size) {
    size_t sampled = MINIMUM(size, SAMPLED_BYTES);
    uint64_t hash = hash_bytes((Bytes){data, sampled}, size);
    hash = hash_bytes((Bytes){(const uint8_t *)data + (size - sampled) / 2, sampled}, hash);
    Block **slot = (Block **)map_slot(&lowering->weights, KEY_OF(hash));
    if (!*slot || (*slot)->size != (int64_t)size || memcmp((*slot)->data, data, size) != 0) {
        *slot = NEW(lowering->arena, Block);
        **slot = (Block){.space = SPACE_WEIGHTS, .size = (int64_t)size, .data = data};
    }
    return (Operand){*slot, 0, element};
}

Operand operand_of_buffer(Lowering *lowering, Element element, Buffer *buffer) {
    Operand operand = operand_of_weights(lowering, element, buffer->data, buffer->size);
    if (operand.block->data != buffer->data)
        buffer_discard(buffer);
    return operand;
}

Operand operand_of_zeros(Lowering *lowering, int64_t count) {
    return operand_of_weights(lowering, ELEMENT_FLOAT32, NEW_ARRAY(lowering->arena, float, count),
                              (size_t)count * sizeof(float));
}

Operand operand_of_scratch(Lowering *lowering, int64_t bytes) {
    View scratch = view_create(lowering, ELEMENT_INT32, 1, (int64_t[]){nn_blocks(bytes, 4)});
    scratch.block->is_scratch = true;
    return operand_of(scratch);
}

Operand operand_of_status(Lowering *lowering) {
    Program *program = lowering->program;
    if (!program->status.block)
        program->status = operand_of(view_create(lowering, ELEMENT_INT32, 0, NULL));
    return program->status;
}

// An axis that only repeats is stored once.
static View place_constant(Lowering *lowering, View view, Element element) {
    Tensor distinct = view.tensor;
    distinct.data = view_data(view);
    distinct.buffer = NULL;
    for (int axis = 0; axis < distinct.rank; axis++)
        if (distinct.strides[axis] == 0)
            distinct.sizes[axis] = MINIMUM(distinct.sizes[axis], 1);
    if (tensor_count(&distinct) == 0)
        return view_create(lowering, element, view.tensor.rank, view.tensor.sizes);
    Tensor dense = tensor_converted(lowering->context, &distinct, element);
    Operand stored = dense.buffer
                         ? operand_of_buffer(lowering, element, dense.buffer)
                         : operand_of_weights(lowering, element, dense.data, tensor_bytes(&dense));
    View placed = {row_major(element, distinct.rank, distinct.sizes), stored.block};
    return view_broadcast(placed, view.tensor.rank, view.tensor.sizes);
}

View view_placed(Lowering *lowering, View view) {
    return view.block || !view.tensor.element ? view
                                              : place_constant(lowering, view, view.tensor.element);
}

View view_cloned(Lowering *lowering, View view) {
    View clone = view_create(lowering, view.tensor.element, view.tensor.rank, view.tensor.sizes);
    emit_copy(lowering, view, clone);
    return clone;
}

View view_dense(Lowering *lowering, View view) {
    view = view_placed(lowering, view);
    return !view.block || tensor_is_contiguous(&view.tensor) ? view : view_cloned(lowering, view);
}

View view_with_rows(Lowering *lowering, View view) {
    view = view_placed(lowering, view);
    int last = view.tensor.rank - 1;
    bool has_rows = last < 0 || view.tensor.sizes[last] == 1 || view.tensor.strides[last] == 1;
    for (int axis = 0; axis < last; axis++)
        has_rows &= view.tensor.strides[axis] >= 0;
    return has_rows ? view : view_cloned(lowering, view);
}

View view_as_matrix(Lowering *lowering, View view) {
    int last = view.tensor.rank - 1;
    int64_t sizes[] = {tensor_count_between(&view.tensor, 0, MAXIMUM(last, 0)),
                       last < 0 ? 1 : view.tensor.sizes[last]};
    return view_with_rows(lowering, view_reshaped(lowering, view_placed(lowering, view), 2, sizes));
}

NnSize cast_kind(Element element) {
    static const NnSize kinds[] = {[KIND_FLOAT] = NN_FLOAT,
                                   [KIND_SIGNED] = NN_SIGNED,
                                   [KIND_UNSIGNED] = NN_UNSIGNED,
                                   [KIND_BOOL] = NN_BOOL};
    return element == ELEMENT_BFLOAT16 ? NN_BRAIN_FLOAT : kinds[element_kind(element)];
}

View view_converted(Lowering *lowering, View view, Element element) {
    Element from = view.tensor.element;
    if (!from || from == element)
        return view;
    if (!view.block)
        return place_constant(lowering, view, element);
    view = view_dense(lowering, view);
    View y = view_create(lowering, element, view.tensor.rank, view.tensor.sizes);
    NnCast cast = {tensor_count(&y.tensor), cast_kind(from), (NnSize)element_size(from),
                   cast_kind(element), (NnSize)element_size(element)};
    EMIT(lowering, KERNEL_CAST, &cast, 32 * cast.count, operand_of(view), operand_of(y));
    return y;
}

bool view_is_same(View a, View b) {
    bool is_same = a.block == b.block && a.offset == b.offset;
    for (int axis = 0; axis < a.tensor.rank; axis++)
        is_same &= a.tensor.sizes[axis] == 1 || a.tensor.strides[axis] == b.tensor.strides[axis];
    return is_same;
}

bool view_move_into(View view, View target) {
    Block *block = view.block;
    if (!block || block->space != SPACE_WORKSPACE || block->parent || block->is_mutable ||
        block->size != (int64_t)tensor_bytes(&view.tensor) || !tensor_is_contiguous(&view.tensor) ||
        !tensor_is_contiguous(&target.tensor))
        return false;
    block->parent = target.block;
    block->offset = operand_of(target).offset;
    return true;
}

NnWalk walk_of(const View *y, const View *operands, int count) {
    NnWalk walk = {0};
    NnSize *strides[] = {walk.y, walk.a, walk.b, walk.c};
    for (int axis = y->tensor.rank - 1; axis >= 0; axis--) {
        if (y->tensor.sizes[axis] == 1)
            continue;
        NnSize last = walk.rank - 1;
        bool joins = last >= 0;
        for (int i = 0; i <= count; i++) {
            strides[i][walk.rank] = (i ? &operands[i - 1] : y)->tensor.strides[axis];
            joins = joins && strides[i][walk.rank] == strides[i][last] * walk.sizes[last];
        }
        for (int i = 0; joins && i <= count; i++)
            strides[i][walk.rank] = 0;
        if (joins)
            walk.sizes[last] *= y->tensor.sizes[axis];
        else
            walk.sizes[walk.rank++] = y->tensor.sizes[axis];
    }
    if (walk.rank == 0)
        walk.sizes[walk.rank++] = 1;
    return walk;
}

Step *emit_call(Lowering *lowering, Kernel kernel, const void *parameters, double work,
                const Operand *operands) {
    Step step = {.kernel = kernel,
                 .parameters = arena_copy(lowering->arena, parameters, 1,
                                          kernel_infos[kernel].parameter_size),
                 .work = work,
                 .node = lowering->node,
                 .provenance = lowering->provenance};
    memcpy(step.operands, operands, sizeof step.operands);
    PUSH(lowering->arena, lowering->program->steps, step);
    return &lowering->program->steps.items[lowering->program->steps.count - 1];
}

void emit_copy(Lowering *lowering, View from, View to) {
    int64_t count = tensor_count(&to.tensor);
    if (count == 0)
        return;
    from = view_broadcast(view_placed(lowering, from), to.tensor.rank, to.tensor.sizes);
    NnMove move = {walk_of(&to, &from, 1), (NnSize)element_size(to.tensor.element)};
    NnSize *columns[] = {move.walk.sizes, move.walk.y, move.walk.a};
    for (NnSize axis = 1; axis < move.walk.rank && move.walk.sizes[0] < SHORT_RUN; axis++) {
        bool is_longer = move.walk.sizes[axis] > move.walk.sizes[0];
        for (size_t i = 0; is_longer && i < COUNT_OF(columns); i++) {
            NnSize innermost = columns[i][0];
            columns[i][0] = columns[i][axis];
            columns[i][axis] = innermost;
        }
    }
    EMIT(lowering, KERNEL_COPY, &move, 4 * count, operand_of(from), operand_of(to));
}
