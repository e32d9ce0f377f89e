// Builtins that run subgraphs.
#include "formats/tflite/read/reader.h"

static Value *as_condition(Builder *builder, Value *value) {
    REQUIRE(builder->context, value->type.element == ELEMENT_BOOL, "a condition must be bool");
    return build_reshape(builder, value, (Shape){0});
}

static Value *bundled(Import *import, Values values) {
    REQUIRE(import->context, values.count == (size_t)import->output_count,
            "it has %d outputs, but its subgraph has %zu", import->output_count, values.count);
    return value_bundle(import->context, values.items, import->output_count);
}

static Value *build_branch(Builder *branch, bool is_then, void *user) {
    Import *import = user;
    const BuiltinOptions *options = tflite_options(import);
    return bundled(import,
                   tflite_import_subgraph(import, branch,
                                          is_then ? options->then_subgraph_index
                                                  : options->else_subgraph_index,
                                          import->inputs + 1, (size_t)import->input_count - 1));
}

static Value *import_if(Import *import) {
    return build_if(import->builder, as_condition(import->builder, import_input(import, 0)),
                    build_branch, import);
}

// WHILE carries all its operands. Those that the body hands on untouched stay outside the loop, so
// that weights and sizes remain known.
typedef struct {
    Import *import;
    VECTOR(int) changing;
} WhileLoop;

static Value *build_test(Import *import, Builder *builder, Value *const *values) {
    Values results =
        tflite_import_subgraph(import, builder, tflite_options(import)->cond_subgraph_index, values,
                               (size_t)import->input_count);
    REQUIRE(import->context, results.count == 1, "its condition must have one output");
    return as_condition(builder, results.items[0]);
}

static Value **with_changes(const WhileLoop *loop, Value *const *changed) {
    const Import *import = loop->import;
    Value **values =
        COPY_ARRAY(import->context->arena, Value *, import->inputs, import->input_count);
    for (size_t i = 0; i < loop->changing.count; i++)
        values[loop->changing.items[i]] =
            tensorflow_list_wrapped(import->context, values[loop->changing.items[i]], changed[i]);
    return values;
}

static Values build_round(Import *import, Builder *body, Value *const *values) {
    return tflite_import_subgraph(import, body, tflite_options(import)->body_subgraph_index, values,
                                  (size_t)import->input_count);
}

static Value *build_body(Builder *body, Value *const *carried, void *user) {
    const WhileLoop *loop = user;
    Import *import = loop->import;
    Values next = build_round(import, body, with_changes(loop, carried));
    Value **results = NEW_ARRAY(import->context->arena, Value *, loop->changing.count + 1);
    results[0] = build_test(import, body, next.items);
    for (size_t i = 0; i < loop->changing.count; i++)
        results[1 + i] =
            tensorflow_carried_tensor(import->context, next.items[loop->changing.items[i]]);
    return value_bundle(import->context, results, (int)loop->changing.count + 1);
}

static Value *import_while(Import *import) {
    Arena *arena = import->context->arena;
    const TfliteSubgraph *body =
        tflite_subgraph(import, tflite_options(import)->body_subgraph_index);
    size_t count = (size_t)import->input_count;
    REQUIRE(import->context,
            body->inputs.count == count && body->outputs.count == count &&
                (size_t)import->output_count == count,
            "it and its body must have as many outputs as inputs");
    for (int i = 0; i < import->input_count; i++)
        REQUIRE(import->context, import->inputs[i], "input %d is missing", i);
    tensorflow_shape_lists(import, build_round);
    WhileLoop loop = {import};
    Values values = {0};
    for (int i = 0; i < import->input_count; i++) {
        if (body->outputs.items[i] != body->inputs.items[i]) {
            PUSH(arena, loop.changing, i);
            PUSH(arena, values, tensorflow_carried_tensor(import->context, import->inputs[i]));
        }
    }
    Value *first = build_test(import, import->builder, import->inputs);
    Value *last = values.count ? build_loop(import->builder, first, values.items, (int)values.count,
                                            build_body, &loop)
                               : NULL;
    for (size_t i = 0; i < values.count; i++)
        values.items[i] = value_item(last, (int)i);
    return value_bundle(import->context, with_changes(&loop, values.items), import->input_count);
}

// A composite means what its decomposition does.
static Value *import_composite(Import *import) {
    int64_t index = flat_integer(tflite_operation(import)->stablehlo_options,
                                 COMPOSITE_DECOMPOSITION_SUBGRAPH_INDEX, ELEMENT_INT32, 0);
    return bundled(import, tflite_import_subgraph(import, import->builder, (int)index,
                                                  import->inputs, (size_t)import->input_count));
}

const ImportRow tflite_control_imports[] = {
    {"IF", import_if, 0},
    {"WHILE", import_while, 0},
    {"STABLEHLO_COMPOSITE", import_composite, 0},
    {0},
};
