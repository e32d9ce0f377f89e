// Branches and loops; and lists and arrays of tensors, which exist only while reading.
#include "build/iteration.h"
#include "formats/paddle/read/reader.h"

// A loop whose rounds are known is unrolled if they are few, or if it changes a list.
enum { MOST_UNROLLED_ROUNDS = 16, MOST_INNER_NODES = 1 << 18 };

static const PaddleBody *body_of(const Import *import, int index) {
    const PaddleBody *body = &((const PaddleNodeData *)import->node->data)->bodies[index];
    REQUIRE(import->context, body->results.count, "it lacks its block");
    return body;
}

static Values run_block(Import *import, Builder *builder, int index, Value *const *arguments) {
    PaddleModel *model = import->reader;
    const PaddleBody *body = body_of(import, index);
    model->inner_nodes += 1 + body->nodes.count + body->arguments.count;
    if (model->inner_nodes > MOST_INNER_NODES)
        fail_firmly(import->context, "its loops and branches expand to more than %d operators",
                    MOST_INNER_NODES);
    Scope *scope = scope_create(builder, import->scope);
    for (size_t i = 0; i < body->arguments.count; i++)
        scope_define(scope, body->arguments.items[i], arguments[i]);
    return paddle_import_body(model, body, scope);
}

// Paddle lets a single number have an axis in one branch or round, and none in another.
static Value *shaped_like(Builder *builder, Value *x, const Value *other) {
    bool are_single = dim_is(shape_count(builder->context, value_shape(x)), 1) &&
                      dim_is(shape_count(builder->context, value_shape(other)), 1);
    return are_single ? build_reshape(builder, x, *value_shape(other)) : x;
}

// Branches

typedef struct {
    Import *import;
    Values choices; // of a select_input, which has no blocks
    Values first;   // the results of the branch that was built first
} Branches;

static Value *build_branch(Builder *builder, bool is_then, void *user) {
    Branches *branches = user;
    Import *import = branches->import;
    Values results = branches->choices.count
                         ? (Values){COPY_ARRAY(import->context->arena, Value *,
                                               branches->choices.items + is_then, 1),
                                    1}
                         : run_block(import, builder, !is_then, NULL);
    if (builder != import->builder && values_have_handle(results))
        fail_firmly(import->context, "a branch that depends on data can't change a list, nor leave "
                                     "a variable without a value");
    for (size_t i = 0; i < branches->first.count; i++)
        results.items[i] = shaped_like(builder, results.items[i], branches->first.items[i]);
    branches->first = results;
    return value_bundle(import->context, results.items, (int)results.count);
}

static Value *import_if(Import *import) {
    return build_if(import->builder, import_input(import, 0), build_branch, &(Branches){import});
}

static Value *import_select_input(Import *import) {
    Branches branches = {import, paddle_list(import, 1)};
    REQUIRE(import->context, branches.choices.count == 2,
            "nnferry reads a choice between two only");
    return build_if(import->builder, import_input(import, 0), build_branch, &branches);
}

// Loops. Their state is the condition, and then the variables.

typedef struct {
    Import *import;
    Values initial;
    bool *is_carried; // for each of the state; the others stay as they are
} Loop;

static Values run_round(Import *import, Builder *builder, Values state) {
    Values next = run_block(import, builder, 0, state.items + 1);
    REQUIRE(import->context, next.items[0]->graph, "its condition is not a tensor");
    return next;
}

// Gives false if the number of rounds isn't known, or is too large.
static bool unroll(Import *import, Values *state) {
    const PaddleModel *model = import->reader;
    bool has_list = false;
    FOR_EACH (const Value *, value, *state)
        has_list |= value->handle && value != model->no_value;
    int64_t goes_on = 0;
    for (int round = 0; scalar_is_known(state->items[0], &goes_on); round++) {
        if (!goes_on || (round == MOST_UNROLLED_ROUNDS && !has_list))
            return !goes_on;
        *state = run_round(import, import->builder, *state);
    }
    return false;
}

// Builds a round that is thrown away, to learn which variables change. One that the body sets
// without reading it may hold anything before the loop, and starts as zeroes of its later type.
static void probe(Loop *loop) {
    Import *import = loop->import;
    Context *context = import->context;
    Builder *body = builder_open_subgraph(import->builder);
    Values before = {0};
    FOR_EACH (Value *, value, loop->initial)
        PUSH(context->arena, before,
             value->graph ? builder_add_carried(body, &value->type) : value);
    Values after = run_round(import, body, before);
    for (size_t i = 1; i < before.count; i++) {
        const Value *old = before.items[i];
        Type type = after.items[i]->type;
        loop->is_carried[i] = after.items[i] != old;
        REQUIRE(context, !loop->is_carried[i] || after.items[i]->graph,
                "a loop that changes a list must run a known number of times; if that follows from "
                "an input's size, fix it with --shape");
        bool is_alike = old->type.element == type.element && value_rank(old) == type.shape.rank;
        if (!loop->is_carried[i] || is_alike || old->uses)
            continue;
        for (int axis = 0; axis < type.shape.rank; axis++)
            if (dim_depends_on_data(context, type.shape.dims[axis]))
                type.shape.dims[axis] = dim_of(1);
        loop->initial.items[i] = build_filled(import->builder, type.element, &type.shape, 0);
    }
}

// The state in which the carried variables have the values of `carried`.
static Values state_with(const Loop *loop, Value *const *carried) {
    Values state = {0};
    for (size_t i = 0; i < loop->initial.count; i++)
        PUSH(loop->import->context->arena, state,
             loop->is_carried[i] ? *carried++ : loop->initial.items[i]);
    return state;
}

// The condition and the carried variables.
static Values carried_part(const Loop *loop, Values state) {
    Values part = {0};
    for (size_t i = 0; i < state.count; i++)
        if (i == 0 || loop->is_carried[i])
            PUSH(loop->import->context->arena, part, state.items[i]);
    return part;
}

static Value *build_body(Builder *body, Value *const *carried, void *user) {
    const Loop *loop = user;
    Values next = carried_part(loop, run_round(loop->import, body, state_with(loop, carried)));
    for (size_t i = 1; i < next.count; i++)
        next.items[i] = shaped_like(body, next.items[i], carried[i - 1]);
    return value_bundle(body->context, next.items, (int)next.count);
}

static Values build_rolled(Loop *loop) {
    probe(loop);
    Values first = carried_part(loop, loop->initial);
    int count = (int)first.count - 1;
    if (!count)
        return loop->initial;
    Value *last =
        build_loop(loop->import->builder, first.items[0], first.items + 1, count, build_body, loop);
    return state_with(loop, count > 1 ? last->items : &last);
}

static Value *import_while(Import *import) {
    Context *context = import->context;
    import_input(import, 0);
    size_t count = body_of(import, 0)->results.count;
    Loop loop = {import, {import->inputs, count}, NEW_ARRAY(context->arena, bool, count)};
    Values state = loop.initial;
    if (!unroll(import, &state))
        state = build_rolled(&loop);
    return value_bundle(context, state.items + 1, (int)count - 1);
}

// Lists

static Value *import_combine(Import *import) {
    Values items = {0};
    for (int i = 0; i < import->input_count; i++) {
        REQUIRE(import->context, import->inputs[i], "it lacks its input %d", i);
        PUSH(import->context->arena, items, import->inputs[i]);
    }
    return paddle_list_of(import->context, items);
}

static Value *import_items(Import *import) {
    Values items = paddle_list(import, 0);
    REQUIRE(import->context, items.count == (size_t)import->output_count,
            "it names %d tensors, but has %zu", import->output_count, items.count);
    return value_bundle(import->context, items.items, (int)items.count);
}

// A negative position counts from the end.
static Value *item_at(Import *import, int64_t position) {
    Values items = paddle_list(import, 0);
    int64_t count = (int64_t)items.count;
    REQUIRE(import->context, position >= -count && position < count,
            "a list of %zu has no position %lld", items.count, (long long)position);
    return items.items[position < 0 ? position + count : position];
}

Value *paddle_import_item(Import *import, const char *name) {
    return item_at(import, dim_required(import->context, paddle_size(import, 1, name, 0),
                                        "the position in a list"));
}

static Value *import_item(Import *import) {
    return paddle_import_item(import, "index");
}

static Value *import_create_array(Import *import) {
    import_ignore(import, "dtype");
    return paddle_list_of(import->context, (Values){0});
}

static Value *import_array_length(Import *import) {
    return build_size(import->builder, ELEMENT_INT64,
                      dim_of((int64_t)paddle_list(import, 0).count));
}

static Value *import_array_write(Import *import) {
    enum { ITEMS_WORTH_A_NODE = 64 };
    Values old = paddle_list(import, 0), items = {0};
    ((PaddleModel *)import->reader)->inner_nodes += old.count / ITEMS_WORTH_A_NODE; // for the copy
    int64_t position = 0;
    if (!scalar_is_known(import_input(import, 2), &position))
        fail_firmly(import->context,
                    "the position in a list must be known; if that follows from an input's size, "
                    "fix it with --shape");
    REQUIRE(import->context, position >= 0 && (size_t)position <= old.count,
            "a list of %zu has no position %lld", old.count, (long long)position);
    for (size_t i = 0; i < MAXIMUM(old.count, (size_t)position + 1); i++)
        PUSH(import->context->arena, items,
             i == (size_t)position ? import_input(import, 1) : old.items[i]);
    return paddle_list_of(import->context, items);
}

static Value *import_assign(Import *import) {
    import_ignore(import, "dst_place_type");
    return import_identity(import);
}

const ImportRow paddle_control_imports[] = {
    {"if", import_if},
    {"select_input", import_select_input},
    {"while", import_while},
    {"builtin.combine", import_combine},
    {"builtin.split", import_items},
    {"builtin.slice", import_item},
    {"create_array", import_create_array},
    {"array_length", import_array_length},
    {"array_read", import_item},
    {"array_write", import_array_write},
    {"slice_array_dense", import_item},
    {"assign", import_assign},
    {"assign_out", import_assign},
    {"memcpy", import_assign},
    {"share_data", import_assign},
    {0},
};
