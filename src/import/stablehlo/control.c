// Loops, branches, and the calls that are not inlined.
#include "import/stablehlo/operators.h"

#include "build/formula.h"
#include "passes/pattern.h"

#include <string.h>

enum { CONDITION, BODY };
enum { MOST_UNROLLED_ROUNDS = 256 };

// A while carries everything that its body uses, weights included. The graph's Loop carries only
// what changes.
typedef struct {
    Import *import;
    Values initial;
    VECTOR(size_t) changing; // positions among the operands
    bool is_counted;         // it goes on while `counter`, which rises by one, is within `rounds`
    size_t counter;          // a position among the changing values
    Bounds rounds;
} Loop;

// All the operands, with `carried` for those that change.
static Values arguments_of(const Loop *loop, Value *const *carried) {
    Values arguments = {0};
    PUSH_ALL(loop->import->context->arena, arguments, loop->initial.items, loop->initial.count);
    for (size_t i = 0; i < loop->changing.count; i++)
        arguments.items[loop->changing.items[i]] = carried[i];
    return arguments;
}

static Values changing_among(const Loop *loop, Values all) {
    Values values = {0};
    FOR_EACH (size_t, position, loop->changing)
        PUSH(loop->import->context->arena, values, all.items[position]);
    return values;
}

static Value *condition_on(const Loop *loop, Builder *builder, Values arguments) {
    return stablehlo_build_region(loop->import, CONDITION, builder, arguments).items[0];
}

// Builds the condition, and the step of what that compares, in a graph that is thrown away.
static void find_counter(Loop *loop) {
    Import *import = loop->import;
    Builder *scratch = builder_open_subgraph(import->builder);
    Values carried = changing_among(loop, loop->initial);
    for (size_t i = 0; i < carried.count; i++)
        carried.items[i] = builder_add_carried(scratch, &carried.items[i]->type);
    Values arguments = arguments_of(loop, carried.items);
    PatternMatch match = {0};
    Dim end;
    if (!pattern_matches(condition_on(loop, scratch, arguments), "Less(i, n)", &match) ||
        !is_one_size(BOUND(match, 'n'), &end))
        return;
    while (loop->counter < carried.count && carried.items[loop->counter] != BOUND(match, 'i'))
        loop->counter++;
    if (loop->counter == carried.count)
        return;
    size_t position = loop->changing.items[loop->counter];
    const Region *body = stablehlo_region(import, BODY);
    Strings wanted = {&body->results.items[position], 1};
    Value *next = stablehlo_build_part(import, body, scratch, arguments, wanted).items[0];
    loop->rounds.high = dim_subtract(import->context, end, dim_of(1));
    loop->is_counted = pattern_matches(next, "Add(i, 1)", &match) &&
                       is_one_size(loop->initial.items[position], &loop->rounds.low);
}

// Whether the body takes its matrices from a constant stack, as in a scan over a model's layers.
static bool scans_weights(const Loop *loop) {
    const Region *body = stablehlo_region(loop->import, BODY);
    Map stacks = {loop->import->context->arena};
    for (size_t i = 0; i < loop->initial.count; i++)
        if (value_is_foldable(loop->initial.items[i]) && value_rank(loop->initial.items[i]) >= 3 &&
            body->results.items[i] == body->parameters.items[i])
            map_put(&stacks, body->parameters.items[i], loop);
    FOR_EACH_ITEM (const SourceNode, node, body->nodes)
        if (string_ends_with(node->operation, "dynamic_slice") && node->inputs.count &&
            map_get(&stacks, node->inputs.items[0]))
            return true;
    return false;
}

// Unrolled, a scan over layers has constant weights, and a loop over constants is folded away.
static bool is_better_unrolled(const Loop *loop) {
    Context *context = loop->import->context;
    if (!loop->is_counted || !dim_is_known(loop->rounds.low) || !dim_is_known(loop->rounds.high) ||
        dim_value(dim_subtract(context, loop->rounds.high, loop->rounds.low)) >=
            MOST_UNROLLED_ROUNDS)
        return false;
    bool is_constant = true;
    FOR_EACH (const Value *, operand, loop->initial)
        is_constant &= operand->constant != NULL;
    FOR_EACH (const char *, name, loop->import->node->also_needs) {
        const Value *captured = scope_find(loop->import->scope, name);
        is_constant &= captured && captured->constant;
    }
    return is_constant || scans_weights(loop);
}

static Value *build_round(Builder *body, Value *const *carried, void *user) {
    Loop *loop = user;
    Import *import = loop->import;
    Arena *arena = import->context->arena;
    if (loop->is_counted)
        *map_slot(&((Program *)import->reader)->counters, KEY_OF(carried[loop->counter])) =
            COPY_ARRAY(arena, Bounds, &loop->rounds, 1);
    Values next = stablehlo_build_region(import, BODY, body, arguments_of(loop, carried));
    // The Loop is built with the condition as it stands, which bounds on the counter might settle.
    if (loop->is_counted)
        *map_slot(&((Program *)import->reader)->counters, KEY_OF(carried[loop->counter])) = NULL;
    Values results = {0}, changed = changing_among(loop, next);
    PUSH(arena, results, condition_on(loop, body, next));
    PUSH_ALL(arena, results, changed.items, changed.count);
    return value_bundle(import->context, results.items, (int)results.count);
}

static Value *import_while(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Loop loop = {import, stablehlo_operands(import, 0, import->input_count)};
    const Region *body = stablehlo_region(import, BODY);
    REQUIRE(context,
            body->parameters.count == loop.initial.count &&
                body->results.count == loop.initial.count,
            "its body doesn't take and give its operands");
    for (size_t i = 0; i < loop.initial.count; i++)
        if (body->results.items[i] != body->parameters.items[i])
            PUSH(context->arena, loop.changing, i);
    REQUIRE(context, loop.changing.count, "its body changes nothing");
    find_counter(&loop);
    Values last = loop.initial;
    if (is_better_unrolled(&loop)) {
        for (int64_t i = dim_value(loop.rounds.low); i <= dim_value(loop.rounds.high); i++)
            last = stablehlo_build_region(import, BODY, builder, last);
    } else {
        Values carried = changing_among(&loop, loop.initial);
        Value *results = build_loop(builder, condition_on(&loop, builder, loop.initial),
                                    carried.items, (int)carried.count, build_round, &loop);
        last = arguments_of(&loop, carried.count == 1 ? &results : results->items);
    }
    return value_bundle(context, last.items, (int)last.count);
}

// The branches from `first` up to, but without, `end`. They are halved, so that Ifs nest least.
typedef struct {
    Import *import;
    Value *index;
    size_t first, end;
} Choice;

static Value *build_choice(Builder *builder, Choice choice);

static Value *build_half(Builder *builder, bool is_upper, void *user) {
    Choice half = *(Choice *)user;
    *(is_upper ? &half.first : &half.end) = (half.first + half.end) / 2;
    return build_choice(builder, half);
}

static Value *build_choice(Builder *builder, Choice choice) {
    if (choice.end - choice.first > 1) {
        size_t middle = (choice.first + choice.end) / 2;
        bool is_truth = choice.index->type.element == ELEMENT_BOOL;
        return build_if(
            builder,
            is_truth ? choice.index
                     : build_with_scalar(builder, OP_GREATER_EQUAL, choice.index, (double)middle),
            build_half, &choice);
    }
    Values results = stablehlo_build_region(choice.import, choice.first, builder, (Values){0});
    return value_bundle(builder->context, results.items, (int)results.count);
}

// An index that is out of range takes the last branch. lax.cond makes its index of a truth.
static Value *import_case(Import *import) {
    Builder *builder = import->builder;
    size_t count = ((const Operation *)import->node->data)->regions.count;
    Value *index = import_input(import, 0);
    const Node *cast = value_made_by(index, OP_CAST);
    Indexer indexer = stablehlo_indexer(import);
    REQUIRE(import->context, index->type.element == ELEMENT_INT32, "its index must be int32");
    if (count == 2 && cast && node_input(cast, 0)->type.element == ELEMENT_BOOL)
        index = node_input(cast, 0);
    else if (!dim_at_most(import->context, dim_of(0), bounds_of(&indexer, index).low))
        index = FORMULA(builder, "index count: index < 0 ? count : index", index,
                        build_scalar_like(builder, index, (double)count));
    return build_choice(builder, (Choice){import, index, 0, count});
}

static Value *build_side(Builder *builder, bool is_then, void *import) {
    return build_choice(builder, (Choice){import, NULL, !is_then, !is_then + 1U});
}

static Value *import_if(Import *import) {
    return build_if(import->builder, import_input(import, 0), build_side, import);
}

static Value *floor_quotient(Builder *builder, Value *const *pair) {
    Context *context = builder->context;
    Dim a, b, zero = dim_of(0);
    if (!is_one_size(pair[0], &a) || !is_one_size(pair[1], &b) || dim_is_known(a) ||
        value_rank(pair[0]) || value_rank(pair[1]) || !dim_at_most(context, a, zero) ||
        !dim_at_most(context, dim_of(1), b))
        return BUILD(builder, OP_FLOOR_DIVIDE, pair[0], pair[1]);
    // JAX rounds up as -(-n // b). This is the same size in the form that the graph's windows give.
    Dim rounded_up = dim_ceil_divide(context, dim_subtract(context, zero, a), b);
    return build_size(builder, pair[0]->type.element, dim_subtract(context, zero, rounded_up));
}

// jnp.floor_divide and jnp.remainder of integers, which are their last two arguments. Step by step
// the builder would lose track of a free size that passes through them.
static Value *import_call(Import *import) {
    static const char quotient[] =
        "Select(And(NotEqual(Sign(a), Sign(b)), NotEqual(Remainder(a, b), 0)), "
        "Subtract(q=Divide(a, b), 1), q)";
    static const char modulo[] =
        "Select(And(NotEqual(Less(r=Remainder(a, c=Select(Equal(b, 0), 1, b)), 0), Less(c, 0)), "
        "NotEqual(r, 0)), Add(r, c), r)";
    Builder *builder = import->builder;
    int count = import->input_count;
    Values arguments = stablehlo_operands(import, 0, count);
    Value *const *pair = count >= 2 ? import->inputs + count - 2 : NULL;
    if (pair && element_is_integer(pair[0]->type.element) && import->output_count == 1) {
        Builder *scratch = builder_open_subgraph(builder);
        Values stand_ins = stablehlo_operands(import, 0, count);
        PatternMatch match = {0};
        for (int i = 0; i < 2; i++)
            stand_ins.items[count - 2 + i] = match.values[i] =
                builder_add_carried(scratch, &pair[i]->type);
        Value *result = stablehlo_build_region(import, 0, scratch, stand_ins).items[0];
        if (pattern_matches(result, quotient, &match))
            return floor_quotient(builder, pair);
        if (pattern_matches(result, modulo, &match))
            return build_formula(builder, "a b: FloorModulo(a, b == 0 ? 1 : b)", pair);
    }
    Values results = stablehlo_build_region(import, 0, builder, arguments);
    return value_bundle(import->context, results.items, (int)results.count);
}

// JAX checks its arguments' free sizes so. What depends on the sizes that the model will be run
// with is left to the operators, which check their own operands.
static Value *import_assertion(Import *import) {
    Value *holds = import_input(import, 0);
    const char *message = import_string(import, "error_message", "");
    double truth = 1;
    if (!value_is_uniform(holds, &truth) || truth != 0)
        return holds;
    // The message has {0}, {1}... for the further operands, and ends by pointing to JAX's manual.
    Text text = {.arena = import->context->arena};
    for (const char *at = message; *at && !string_starts_with(at, " Please see"); at++) {
        const Value *number =
            at[0] == '{' && at[1] && at[2] == '}' ? import_optional(import, 1 + at[1] - '0') : NULL;
        Dim size;
        if (number && is_one_size(number, &size)) {
            dim_print(&text, size);
            at += strlen("0}");
        } else {
            text_append_bytes(&text, at, 1);
        }
    }
    fail(import->context, "the model refuses these sizes: %s", text_string(&text));
}

const ImportRow stablehlo_control_imports[] = {
    {"call", import_call},
    {"case", import_case},
    {"if", import_if},
    {"while", import_while},
    {"@shape_assertion", import_assertion},
    {0},
};
