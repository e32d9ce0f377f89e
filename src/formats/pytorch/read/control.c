// torch.cond, while_loop, scan, map and vmap. Their arguments are named by position.
#include "build/batching.h"
#include "build/iteration.h"
#include "formats/pytorch/read/operators.h"

// Builds the subgraph that is the argument `name`, on `operands`.
static Values call(Import *import, Builder *builder, const char *name, Values operands) {
    const Argument *argument = pytorch_argument(import, name);
    const Program *program = argument ? argument->program : NULL;
    REQUIRE(import->context, program && program->inputs.count == operands.count,
            "its argument %s is no subgraph for its %zu operands", name, operands.count);
    Scope *scope = scope_create(builder, import->scope);
    for (size_t i = 0; i < operands.count; i++) {
        REQUIRE(import->context, operands.items[i] || !program->inputs.items[i],
                "one of its operands is None");
        if (program->inputs.items[i])
            scope_define(scope, program->inputs.items[i], operands.items[i]);
    }
    return pytorch_import(import->reading, import->reader, program, scope, program->outputs);
}

static Value *build_branch(Builder *branch, bool is_then, void *user) {
    Import *import = user;
    Values results = call(import, branch, is_then ? "1" : "2", pytorch_values(import, "3"));
    return value_bundle(import->context, results.items, (int)results.count);
}

static Value *import_cond(Import *import) {
    import_ignore(import, "1 2");
    return build_if(import->builder, pytorch_value(import, "0"), build_branch, import);
}

// The carried values, and then those that stay the same.
static Values loop_operands(Import *import, Value *const *carried) {
    Values operands = pytorch_values(import, "2"), fixed = pytorch_values(import, "3");
    for (size_t i = 0; i < operands.count; i++)
        operands.items[i] = carried[i];
    PUSH_ALL(import->context->arena, operands, fixed.items, fixed.count);
    return operands;
}

static Value *goes_on(Import *import, Builder *builder, Value *const *carried) {
    Values results = call(import, builder, "0", loop_operands(import, carried));
    REQUIRE(import->context, results.count == 1, "its condition has %zu results", results.count);
    return results.items[0];
}

static Value *build_round(Builder *body, Value *const *carried, void *user) {
    Import *import = user;
    Values next = call(import, body, "1", loop_operands(import, carried)), state = {0};
    REQUIRE(import->context, next.count == pytorch_values(import, "2").count,
            "its body has not one result for each carried value");
    PUSH(import->context->arena, state, goes_on(import, body, next.items));
    PUSH_ALL(import->context->arena, state, next.items, next.count);
    return value_bundle(import->context, state.items, (int)state.count);
}

static Value *import_while_loop(Import *import) {
    import_ignore(import, "1");
    Values first = pytorch_values(import, "2");
    return build_loop(import->builder, goes_on(import, import->builder, first.items), first.items,
                      (int)first.count, build_round, import);
}

// The variant is the position of the tensors that every round gets as they are.
static Values run_step(Builder *builder, Values arguments, void *user) {
    Import *import = user;
    Values fixed =
        pytorch_values(import, string_format(import->context->arena, "%d", import->variant));
    PUSH_ALL(import->context->arena, arguments, fixed.items, fixed.count);
    return call(import, builder, "0", arguments);
}

static Values tensors_of(Import *import, const char *name) {
    Values tensors = pytorch_values(import, name);
    FOR_EACH (const Value *, tensor, tensors)
        REQUIRE(import->context, tensor, "one of its operands is None");
    return tensors;
}

// A map is a scan without state.
static Value *import_scan(Import *import) {
    bool has_state = import->variant == 3;
    Values state = has_state ? tensors_of(import, "1") : (Values){0};
    size_t count = (size_t)((const Call *)import->node->data)->result_count;
    REQUIRE(import->context, count >= state.count, "it has fewer results than it carries");
    Values results = build_scan(import->builder, state, tensors_of(import, has_state ? "2" : "1"),
                                count - state.count, run_step, import);
    return value_bundle(import->context, results.items, (int)results.count);
}

// Each vmap within another has the next level.
static Batching *batching_at(Import *import, const char *argument) {
    int64_t key[] = {pytorch_integer(import, argument, 0), (intptr_t)import->builder->graph};
    void **slot = map_slot(&((Reader *)import->reader)->batchings, KEY_OF(key));
    if (!*slot)
        *slot =
            COPY_ARRAY(import->context->arena, Batching, &(Batching){{import->context->arena}}, 1);
    return *slot;
}

// (tensor, axis, level)
static Value *import_batch_start(Import *import) {
    Value *x = builder_capture(import->builder, pytorch_self(import));
    return batching_item(
        import->builder, batching_at(import, "2"),
        build_move_axis(import->builder, x, pytorch_axis(import, "other", x, 0), 0));
}

// (tensor, level, size, axis)
static Value *import_batch_end(Import *import) {
    Value *item = builder_capture(import->builder, pytorch_self(import));
    Value *whole = batching_whole(import->builder, batching_at(import, "other"), item,
                                  pytorch_dim(import, "2", dim_of(0)));
    return build_move_axis(import->builder, whole, 0, pytorch_axis(import, "3", whole, 0));
}

const ImportRow pytorch_control_imports[] = {
    {"higher_order.cond", import_cond},
    {"higher_order.map_impl", import_scan, 2},
    {"higher_order.scan", import_scan, 3},
    {"higher_order.while_loop", import_while_loop},
    {"torch._functorch.predispatch._add_batch_dim", import_batch_start},
    {"torch._functorch.predispatch._remove_batch_dim", import_batch_end},
    {NULL},
};
