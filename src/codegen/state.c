// Where a program keeps its state, and how a call updates that in place.
//
// Most pieces have a block of their own. A call's result is written straight into it if the old
// contents are no longer needed by then, and is copied there at the end otherwise.
//
// A piece that only gains new steps at one end and loses as many at the other is a *window*. It
// lies in a somewhat longer block, and moves along that: a call writes the new steps beside the old
// ones, and moves a cursor. Only on reaching the end is the whole window copied back.
#include "codegen/lowering.h"

// A window has this many times as much contents as room to move in. So over many calls it copies
// about that many times what it gains.
enum { CONTENTS_PER_SLACK = 4 };
enum { PIECE_ALIGNMENT = 16 };

// A value as a part of each of the `rows` equal rows of an earlier one.
typedef struct {
    const Value *whole;
    int64_t offset, length; // within a row
} Stretch;

static int64_t count_between(const Value *value, int first, int end) {
    return dim_value(shape_product(value->graph->context, value_shape(value), first, end));
}

static int64_t count_of(const Value *value) {
    return count_between(value, 0, value_rank(value));
}

// The one axis along which a Slice takes a run, or -1.
static int sliced_axis(const Node *slice) {
    int found = -1;
    for (int axis = 0; axis < slice->attributes->shape.rank; axis++) {
        if (!dim_is(slice->attributes->steps.dims[axis], 1))
            return -1;
        if (dim_equal(slice->attributes->shape.dims[axis], value_dim(node_input(slice, 0), axis)))
            continue;
        if (found >= 0)
            return -1;
        found = axis;
    }
    return found;
}

// Where the value starts along that axis of its producer's operand, if it is a run of that; or -1.
static int64_t run_start(const Value *value, int *axis) {
    const Node *node = value->producer;
    *axis = node->op == OP_SPLIT   ? node->attributes->axis
            : node->op == OP_SLICE ? sliced_axis(node)
                                   : -1;
    if (*axis < 0)
        return -1;
    int64_t start = node->op == OP_SLICE ? dim_value(node->attributes->starts.dims[*axis]) : 0;
    for (int i = 0; node->outputs[i] != value; i++)
        start += value_size(node->outputs[i], *axis);
    return start;
}

static bool only_renames(const Node *node) {
    return node->op == OP_RESHAPE || node->op == OP_IDENTITY || node->op == OP_REINTERPRET;
}

// Follows a value back through the nodes that keep its rows, or take one run of each.
static Stretch stretch_of(const Value *value, int64_t rows) {
    Stretch stretch = {value, 0, count_of(value) / rows};
    for (const Node *node; (node = stretch.whole->producer); stretch.whole = node_input(node, 0)) {
        if (only_renames(node))
            continue;
        int axis = 0;
        int64_t start = run_start(stretch.whole, &axis);
        if (start < 0 || count_between(stretch.whole, 0, axis) != rows)
            break;
        stretch.offset += start * count_between(stretch.whole, axis + 1, value_rank(stretch.whole));
    }
    return stretch;
}

// The Concat that a piece's next value is taken from, or NULL.
static const Node *joining_node(const Value *after) {
    int axis = 0;
    while (after->producer && (only_renames(after->producer) || run_start(after, &axis) >= 0))
        after = node_input(after->producer, 0);
    return value_made_by(after, OP_CONCAT);
}

// In elements of one row.
typedef struct {
    const Node *concat;
    int64_t rows, kept, step;
    bool is_reversed;      // the new steps come first
    int64_t concat_offset; // within the `kept + step` that a call sees
} Shift;

// The Concat is NULL unless the piece is a window.
static Shift find_shift(const Graph *graph, size_t piece) {
    const Node *concat = joining_node(state_after(graph, piece));
    int64_t count = count_of(state_before(graph, piece));
    if (!concat || !count)
        return (Shift){0};
    int64_t rows = count_between(node_output(concat), 0, concat->attributes->axis);
    int64_t joined = count_of(node_output(concat)) / rows, kept = count / rows;
    Stretch after = stretch_of(state_after(graph, piece), rows);
    for (int is_reversed = 0; is_reversed < 2 && after.whole == node_output(concat);
         is_reversed++) {
        Stretch old =
            stretch_of(node_input(concat, is_reversed ? concat->input_count - 1 : 0), rows);
        bool shifts = is_reversed
                          ? !old.offset && !after.offset
                          : old.offset + old.length == kept && after.offset + kept == joined;
        int64_t step = joined - old.length;
        if (shifts && old.whole == state_before(graph, piece) && step > 0 && step < kept &&
            (kept + step) * rows < INT32_MAX / 16) // a cursor counts bytes in 32 bits
            return (Shift){concat, rows, kept, step, is_reversed, is_reversed ? 0 : old.offset};
    }
    return (Shift){0};
}

static Block *add_block(Lowering *lowering, int64_t size) {
    Program *program = lowering->program;
    Block *block = NEW(lowering->arena, Block);
    *block = (Block){SPACE_STATE, .size = size, .offset = program->state_bytes};
    program->state_bytes += (size + PIECE_ALIGNMENT - 1) / PIECE_ALIGNMENT * PIECE_ALIGNMENT;
    return block;
}

// As many elements of each of the rows, from `offset` on, as make up `value`; and in its shape.
static View part_of_rows(Lowering *lowering, View rows, int64_t offset, const Value *value) {
    Tensor shaped = view_like(lowering, value).tensor;
    View part = view_sliced(rows, 1, offset, tensor_count(&shaped) / rows.tensor.sizes[0], 1);
    return view_reshaped(lowering, part, shaped.rank, shaped.sizes);
}

// Returns the piece as a call finds it.
static View open_window(Lowering *lowering, HeldPiece *held, const Value *before, Shift shift,
                        Operand cursor) {
    int64_t size = (int64_t)element_size(before->type.element);
    int64_t slack = shift.kept / CONTENTS_PER_SLACK / shift.step * shift.step;
    int64_t pitch = shift.kept + shift.step + slack;
    held->whole = add_block(lowering, shift.rows * pitch * size);
    NnSlide slide = {shift.rows,        pitch * size, shift.kept * size,
                     shift.step * size, slack * size, shift.is_reversed};
    EMIT(lowering, KERNEL_SLIDE, &slide, 0, cursor, (Operand){held->whole, 0, ELEMENT_UINT8});

    Block *moving = COPY_ARRAY(lowering->arena, Block, held->whole, 1);
    moving->space = SPACE_WINDOW;
    moving->index = (int)(cursor.offset / (int64_t)sizeof(int32_t));
    View rows = {{before->type.element, 2, {shift.rows, shift.kept + shift.step}, {pitch, 1}},
                 moving};
    const Value *joined = node_output(shift.concat);
    View *place = NEW(lowering->arena, View);
    *place = part_of_rows(lowering, rows, shift.concat_offset, joined);
    *map_slot(&lowering->windows, KEY_OF(joined)) = place;
    View rest = view_sliced(rows, 1, shift.is_reversed ? 0 : shift.step, shift.kept, 1);
    held->place = operand_of(rest);
    held->layout = rest.tensor;
    return part_of_rows(lowering, rows, shift.is_reversed ? shift.step : 0, before);
}

// A piece that is one number all over needs no more than that number.
static Bytes initial_pattern(Lowering *lowering, const HeldPiece *held, const Tensor *initial) {
    Context *context = lowering->context;
    Tensor distinct = *initial, first = {initial->element, .data = initial->data};
    for (int axis = 0; axis < distinct.rank; axis++)
        distinct.sizes[axis] = distinct.strides[axis] ? distinct.sizes[axis] : 1;
    first = tensor_broadcast(&first, distinct.rank, distinct.sizes);
    if (!held->whole->size || tensor_equal(&first, &distinct))
        return (Bytes){initial->data, held->whole->size ? element_size(initial->element) : 0};
    uint8_t *image = NEW_ARRAY(lowering->arena, uint8_t, held->whole->size);
    Tensor target = held->layout;
    target.data = image + held->place.offset;
    Tensor source = tensor_reshaped(context, initial, target.rank, target.sizes);
    tensor_assign(&target, &source);
    return (Bytes){image, (size_t)held->whole->size};
}

static bool is_all_zero(Bytes bytes) {
    for (size_t i = 0; i < bytes.size; i++)
        if (bytes.data[i])
            return false;
    return true;
}

void open_state(Lowering *lowering, View *befores) {
    Program *program = lowering->program;
    const Graph *graph = program->graph;
    size_t count = graph_kept_state_count(graph);
    Shift *shifts = NEW_ARRAY(lowering->arena, Shift, count);
    int64_t cursor_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        shifts[i] = find_shift(graph, i);
        cursor_bytes += shifts[i].concat ? (int64_t)sizeof(int32_t) : 0;
    }
    Operand cursor = {add_block(lowering, cursor_bytes), 0, ELEMENT_INT32}; // the first block
    for (size_t i = 0; i < count; i++) {
        const Value *before = state_before(graph, i);
        const Value *joined = shifts[i].concat ? node_output(shifts[i].concat) : NULL;
        HeldPiece held = {0};
        if (joined && !map_find(&lowering->windows, KEY_OF(joined))) {
            befores[i] = open_window(lowering, &held, before, shifts[i], cursor);
            cursor.offset += (int64_t)sizeof(int32_t);
        } else {
            befores[i] = view_like(lowering, before);
            befores[i].block = held.whole = add_block(lowering, befores[i].block->size);
            held.place = operand_of(befores[i]);
            held.layout = befores[i].tensor;
        }
        Bytes pattern = initial_pattern(lowering, &held, &graph->state.items[i].initial);
        held.pattern = is_all_zero(pattern) ? (Bytes){0} : pattern;
        PUSH(lowering->arena, program->pieces, held);
    }
    if (count) // so that a caller can declare an array of that size
        program->state_bytes = MAXIMUM(program->state_bytes, PIECE_ALIGNMENT);
}

bool state_may_be_overwritten(const Lowering *lowering, const Value *value) {
    const Block *block = view_of(lowering, value).block;
    if (!block || block->space != SPACE_STATE || value->graph != lowering->program->graph)
        return false;
    for (; !value->uses->next; value = node_input(value->producer, 0)) {
        const Node *node = value->producer;
        if (!node)
            return true;
        if (!only_renames(node) && node->op != OP_TRANSPOSE && node->op != OP_SCATTER)
            break;
    }
    return false;
}

// The first and the last step that touch a block, or any part of it.
typedef struct {
    size_t first, last;
} Span;

static Map find_spans(Arena *arena, const Program *program) {
    Map spans = {.arena = arena};
    for (size_t i = 0; i < program->steps.count; i++) {
        for (int j = 0; j < MOST_KERNEL_OPERANDS; j++) {
            const Block *block = program->steps.items[i].operands[j].block;
            for (; block; block = block->parent) {
                Span **span = (Span **)map_slot(&spans, KEY_OF(block));
                *span = *span ? *span : COPY_ARRAY(arena, Span, &(Span){i}, 1);
                (*span)->last = i;
            }
        }
    }
    return spans;
}

// Whether the steps that fill `fresh` could as well write into `old`.
static bool may_take_place(const Program *program, const Map *spans, const Block *fresh,
                           const Block *old) {
    const Span *made = map_find(spans, KEY_OF(fresh)), *read = map_find(spans, KEY_OF(old));
    if (!made || !read || read->last != made->first)
        return made && (!read || read->last < made->first);
    const Step *step = &program->steps.items[made->first];
    return step->overwritable && step_may_overwrite(step, old, fresh);
}

void close_state(Lowering *lowering, const View *befores, View *afters) {
    Program *program = lowering->program;
    size_t count = program->pieces.count;
    bool *is_done = NEW_ARRAY(lowering->arena, bool, count);
    for (size_t i = 0; i < count; i++) {
        is_done[i] = program->pieces.items[i].place.block->space == SPACE_WINDOW ||
                     view_is_same(afters[i], befores[i]);
        if (!is_done[i] && afters[i].block && afters[i].block->space == SPACE_STATE)
            afters[i] = view_cloned(lowering, afters[i]); // it is about to be overwritten
    }
    Arena *arena = arena_create(lowering->context);
    Map spans = count ? find_spans(arena, program) : (Map){0};
    for (size_t i = 0; i < count; i++)
        if (!is_done[i] && may_take_place(program, &spans, afters[i].block, befores[i].block))
            is_done[i] = view_move_into(afters[i], befores[i]);
    arena_destroy(arena);
    for (size_t i = 0; i < count; i++)
        if (!is_done[i])
            emit_copy(lowering, afters[i], befores[i]);
}
