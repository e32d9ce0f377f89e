// Delays, and the loops that cycles through them form.
//
// A loop becomes a scan over the steps. Where its body is a standard cell, raising later makes an
// Rnn, a Gru or an Lstm of it, however the model spelled that cell.
#include "build/iteration.h"
#include "formats/cntk/read/reader.h"

// A loop carries a tensor for each step that a delay reaches back.
enum { LONGEST_DELAY = 256 };

// What a delay gives before the sequence starts, as [batch or 1, `rank` static axes]. Of a sequence
// it is the step that would come next to the delayed one.
static Value *first_state(Builder *builder, CntkOperand initial, bool looks_ahead, int rank) {
    if (initial.dynamic == CNTK_SEQUENCES) {
        Dim last = dim_subtract(builder->context, value_dim(initial.value, 1), dim_of(1));
        initial.value = build_index(builder, initial.value, 1, looks_ahead ? dim_of(0) : last);
        initial.dynamic = CNTK_BATCH;
    }
    // A single number may have more axes than the state.
    if (initial.rank > rank) {
        Axes extra = axes_range(initial.dynamic, initial.dynamic + initial.rank - rank);
        initial =
            (CntkOperand){build_squeeze(builder, initial.value, extra), initial.dynamic, rank};
    }
    return cntk_padded(builder, initial, CNTK_BATCH, rank);
}

// Outside a cycle a delay shifts the sequence. Inside one it is imported only to learn its shape.
static Value *import_delay(Import *import) {
    Builder *builder = import->builder;
    bool looks_ahead = import->variant;
    Dim offset = dim_of(import_positive(import, "offset", 1));
    if (cntk_network_of(import)->is_in_step)
        return import_input(import, 0);
    CntkOperand x = cntk_sequences(import, 0), initial = cntk_operand(import, 1);
    REQUIRE(import->context, initial.dynamic < CNTK_SEQUENCES || dim_is(offset, 1),
            "nnferry takes a sequence as the initial state only for a delay of one step");
    Shape margin = *value_shape(x.value);
    margin.dims[1] = offset;
    Value *fill =
        build_unsqueeze(builder, first_state(builder, initial, looks_ahead, x.rank), AXIS(1));
    fill = build_expand(builder, fill, margin);
    Value *longer =
        looks_ahead ? CONCAT(builder, 1, x.value, fill) : CONCAT(builder, 1, fill, x.value);
    return build_slice(builder, longer, 1, looks_ahead ? offset : dim_of(0), value_dim(x.value, 1));
}

typedef struct {
    Import *import;
    const CntkLoop *loop;
    bool runs_backward;
    int *offsets; // of the delays
} Scan;

static Values import_step(const Scan *scan, Scope *scope, Strings wanted) {
    CntkNetwork *network = cntk_network_of(scan->import);
    int counted = network->reading->source_node_count;
    network->is_in_step = true;
    Values values = source_import(network->reading, &scan->loop->step, scope, wanted);
    network->is_in_step = false;
    network->reading->source_node_count = counted;
    for (size_t i = 0; i < values.count; i++)
        REQUIRE(scan->import->context, values.items[i]->graph && value_rank(values.items[i]),
                "'%s' must be a tensor with a batch", wanted.items[i]);
    return values;
}

static Strings delayed_names(Arena *arena, const CntkLoop *loop) {
    Strings names = {0};
    FOR_EACH (const CntkFunction *, delay, loop->delays)
        PUSH(arena, names, delay->inputs.items[0]->name);
    return names;
}

// A stand-in for each delayed tensor, to give its type. They come from a step that is thrown away,
// in which the tensors with a declared shape are given, and so break the cycles.
static Values probe_states(const Scan *scan, Values sequences) {
    Import *import = scan->import;
    Context *context = import->context;
    Builder *probe = builder_open_subgraph(import->builder);
    Scope *scope = scope_create(probe, import->scope);
    const Value *like = sequences.items[0];
    FOR_EACH (const CntkFunction *, member, scan->loop->members) {
        FOR_EACH (const CntkTensor *, result, member->outputs) {
            if (!result->declared)
                continue;
            Type type = {like->type.element, SHAPE(value_dim(like, 1))};
            for (size_t i = result->declared->sizes.count; i-- > 0;)
                shape_append(context, &type.shape,
                             dim_checked(context, result->declared->sizes.items[i]));
            scope_define(scope, result->name, builder_add_carried(probe, &type));
        }
    }
    for (size_t i = 0; i < sequences.count; i++) {
        Type type = sequences.items[i]->type;
        type.shape = shape_without(&type.shape, AXIS(0));
        scope_define(scope, scan->loop->sequences.items[i]->name,
                     builder_add_carried(probe, &type));
    }
    return import_step(scan, scope, delayed_names(context->arena, scan->loop));
}

// The arguments are each delay's earlier values, the oldest first, and then the sequences' items.
static Values build_step(Builder *builder, Values arguments, void *user) {
    const Scan *scan = user;
    const CntkLoop *loop = scan->loop;
    Arena *arena = builder->context->arena;
    Scope *scope = scope_create(builder, scan->import->scope);
    Value **next = arguments.items;
    for (size_t i = 0; i < loop->delays.count; next += scan->offsets[i++])
        scope_define(scope, loop->delays.items[i]->outputs.items[0]->name, *next);
    FOR_EACH (const CntkTensor *, sequence, loop->sequences)
        scope_define(scope, sequence->name, *next++);
    Strings wanted = delayed_names(arena, loop);
    FOR_EACH (const CntkTensor *, output, loop->outputs)
        PUSH(arena, wanted, output->name);
    Values made = import_step(scan, scope, wanted), results = {0};
    next = arguments.items;
    for (size_t i = 0; i < loop->delays.count; next += scan->offsets[i++]) {
        PUSH_ALL(arena, results, next + 1, (size_t)scan->offsets[i] - 1);
        PUSH(arena, results, made.items[i]);
    }
    PUSH_ALL(arena, results, made.items + loop->delays.count, loop->outputs.count);
    return results;
}

static CntkOperand outer_operand(Import *import, const CntkTensor *tensor) {
    Value *value = scope_find(import->scope, tensor->name);
    REQUIRE(import->context, value && value->graph && value_rank(value) >= tensor->dynamic_rank,
            "'%s' must be a tensor with its dynamic axes, from outside the recurrence",
            tensor->name);
    return (CntkOperand){value, tensor->dynamic_rank, value_rank(value) - tensor->dynamic_rank};
}

static void read_delays(Scan *scan) {
    Context *context = scan->import->context;
    const CntkFunctions *delays = &scan->loop->delays;
    scan->runs_backward = cntk_is(delays->items[0], "FutureValue");
    scan->offsets = NEW_ARRAY(context->arena, int, delays->count);
    for (size_t i = 0; i < delays->count; i++) {
        CntkFunction *delay = delays->items[i];
        REQUIRE(context, cntk_is(delay, "FutureValue") == scan->runs_backward,
                "a recurrence can't look both back and ahead");
        REQUIRE(context, delay->inputs.count == 2, "a delay must have an initial state");
        int64_t offset = cntk_offset(delay);
        REQUIRE(context, offset >= 1 && offset <= LONGEST_DELAY,
                "a recurrence may reach back 1 to %d steps, not %lld", LONGEST_DELAY,
                (long long)offset);
        REQUIRE(context, offset == 1 || delay->inputs.items[1]->dynamic_rank < CNTK_SEQUENCES,
                "nnferry takes a sequence as the initial state only for a delay of one step");
        scan->offsets[i] = (int)offset;
    }
}

static Values first_states(const Scan *scan, Values sequences) {
    Builder *builder = scan->import->builder;
    Values probed = probe_states(scan, sequences), states = {0};
    for (size_t i = 0; i < probed.count; i++) {
        const Type *type = &probed.items[i]->type;
        CntkOperand given =
            outer_operand(scan->import, scan->loop->delays.items[i]->inputs.items[1]);
        given.value = build_cast(builder, given.value, type->element);
        Value *state = first_state(builder, given, scan->runs_backward, type->shape.rank - 1);
        state = build_expand(builder, state, type->shape);
        for (int copy = 0; copy < scan->offsets[i]; copy++)
            PUSH(builder->context->arena, states, state);
    }
    return states;
}

static Value *in_running_order(const Scan *scan, Value *x) {
    return scan->runs_backward ? build_reverse(scan->import->builder, x, AXIS(0)) : x;
}

static Value *import_loop(Import *import) {
    Builder *builder = import->builder;
    Arena *arena = import->context->arena;
    Scan scan = {import, import->node->data};
    read_delays(&scan);
    Values sequences = {0};
    FOR_EACH (const CntkTensor *, tensor, scan.loop->sequences) {
        Value *x = build_move_axis(builder, outer_operand(import, tensor).value, 1, 0);
        PUSH(arena, sequences, in_running_order(&scan, x));
    }
    REQUIRE(import->context, sequences.count,
            "it has no sequence to go through; an input's --shape must include the steps");
    Iteration loop = {builder,
                      build_step,
                      &scan,
                      .is_scan = true,
                      .stays_rolled = scan.loop->has_product,
                      .state = first_states(&scan, sequences),
                      .scanned = sequences,
                      .limit = build_size(builder, ELEMENT_INT64, value_dim(sequences.items[0], 0)),
                      .row_count = scan.loop->outputs.count};
    Value **rows = build_iteration(&loop).items + loop.state.count;
    for (size_t i = 0; i < loop.row_count; i++)
        rows[i] = build_move_axis(builder, in_running_order(&scan, rows[i]), 0, 1);
    import->reading->source_node_count += (int)scan.loop->members.count - 1;
    return value_bundle(import->context, rows, (int)loop.row_count);
}

void cntk_look_inside(void *reader, const SourceNode *node) {
    Reading *reading = ((CntkNetwork *)reader)->reading;
    if (!string_equal(node->operation, CNTK_LOOP))
        return;
    FOR_EACH (const CntkFunction *, member, ((const CntkLoop *)node->data)->members)
        if (!source_row(reading, member->node.operation, member->outputs.items[0]->name))
            reading_note_unsupported(reading, member->node.operation,
                                     member->outputs.items[0]->name);
}

const ImportRow cntk_recurrent_imports[] = {
    {"PastValue", import_delay, false},
    {"FutureValue", import_delay, true},
    {CNTK_LOOP, import_loop},
    {0},
};
