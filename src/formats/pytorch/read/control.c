// torch.cond and torch.while_loop. Their arguments are named by position.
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

const ImportRow pytorch_control_imports[] = {
    {"higher_order.cond", import_cond},
    {"higher_order.while_loop", import_while_loop},
    {NULL},
};
