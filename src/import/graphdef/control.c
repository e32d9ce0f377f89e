// Builds the conditionals and loops that regions.c has described.
#include "import/graphdef/operators.h"
#include "import/graphdef/regions.h"

// Builds a region on its arguments, with the node's own scope around it.
static Values build_region(Import *import, size_t index, Builder *builder,
                           Value *const *arguments) {
    const Region *region = &((const Construct *)import->node->data)->regions[index];
    Scope *scope = scope_create(builder, import->scope);
    for (size_t i = 0; i < region->parameters.count; i++)
        scope_define(scope, region->parameters.items[i], arguments[i]);
    Location location = import->context->location;
    Values results = tensorflow_import_region(region, scope, region->results);
    import->context->location = location;
    return results;
}

// Any scalar but zero is true, and any other tensor that isn't empty.
static Value *as_condition(Builder *builder, Value *value) {
    Context *context = builder->context;
    value = tensorflow_carried_tensor(context, value);
    if (value_rank(value))
        value = build_size(builder, ELEMENT_INT64, shape_count(context, value_shape(value)));
    return value->type.element == ELEMENT_BOOL ? value
                                               : build_with_scalar(builder, OP_NOT_EQUAL, value, 0);
}

typedef struct {
    Import *import;
    size_t first;    // of the cases that are left
    Values *results; // of the branch that was built last, which show what is a list
} Choice;

static Value *build_chosen(Builder *builder, const Choice *choice, size_t index) {
    Values results = *choice->results = build_region(choice->import, index, builder, NULL);
    Value **tensors = NEW_ARRAY(builder->context->arena, Value *, results.count);
    for (size_t i = 0; i < results.count; i++)
        tensors[i] = tensorflow_carried_tensor(builder->context, results.items[i]);
    return value_bundle(builder->context, tensors, (int)results.count);
}

static Value *build_side(Builder *builder, bool is_then, void *choice) {
    return build_chosen(builder, choice, is_then);
}

// An index that is out of range takes the last case.
static Value *build_case(Builder *builder, bool is_then, void *user) {
    Choice choice = *(Choice *)user;
    const Construct *construct = choice.import->node->data;
    if (is_then)
        return build_chosen(builder, &choice, choice.first - 1);
    if (choice.first == construct->region_count - 1)
        return build_chosen(builder, &choice, choice.first);
    REQUIRE(builder->context, choice.first < MAX_GRAPH_DEPTH, "it has too many branches");
    Value *is_this = build_with_scalar(builder, OP_EQUAL, import_input(choice.import, 0),
                                       (double)choice.first++);
    return build_if(builder, is_this, build_case, &choice);
}

static Value *wrapped(Context *context, Value *const *like, Value *tensors, size_t count) {
    Value **values = NEW_ARRAY(context->arena, Value *, count);
    for (size_t i = 0; i < count; i++)
        values[i] = tensorflow_list_wrapped(context, like[i], value_item(tensors, (int)i));
    return value_bundle(context, values, (int)count);
}

static Value *import_conditional(Import *import) {
    Builder *builder = import->builder;
    const Construct *construct = import->node->data;
    Values like = {0};
    Choice choice = {.import = import, .results = &like};
    Value *selector = import_input(import, 0), *tensors;
    bool is_case = import->variant;
    if (!is_case && (selector = as_condition(builder, selector))->constant) {
        // Nothing has to pass through an If, so lists without items can be results.
        like =
            build_region(import, (size_t)tensor_integer(selector->constant, 0) != 0, builder, NULL);
        return value_bundle(import->context, like.items, (int)like.count);
    }
    tensors = is_case ? build_case(builder, false, &choice)
                      : build_if(builder, selector, build_side, &choice);
    return wrapped(import->context, like.items, tensors, construct->regions->results.count);
}

// One that no Merge closes. In a conditional it has lost its predicate.
static Value *import_switch(Import *import) {
    REQUIRE(import->context, import->input_count, "input 0 is missing");
    if (import->input_count == 1)
        return import->inputs[0];
    bool is_true = import_constant_integer(import, 1, "the predicate of a Switch without a Merge");
    const Strings *used = &import->node->outputs;
    REQUIRE(import->context, used->count <= (size_t)!is_true || !used->items[!is_true],
            "its predicate is %s, so its output %d is never computed", is_true ? "true" : "false",
            !is_true);
    return BUNDLE(import->context, import->inputs[0], import->inputs[0]);
}

static Value *condition_on(Import *import, Builder *builder, Value *const *carried) {
    return as_condition(builder, build_region(import, LOOP_CONDITION, builder, carried).items[0]);
}

static Value *build_round(Builder *body, Value *const *tensors, void *user) {
    Import *import = user;
    Context *context = import->context;
    int count = import->input_count;
    Value **carried = NEW_ARRAY(context->arena, Value *, count);
    for (int i = 0; i < count; i++)
        carried[i] = tensorflow_list_wrapped(context, import->inputs[i], tensors[i]);
    Values next = build_region(import, LOOP_BODY, body, carried);
    Value **results = NEW_ARRAY(context->arena, Value *, count + 1);
    results[0] = condition_on(import, body, next.items);
    for (int i = 0; i < count; i++)
        results[i + 1] = tensorflow_carried_tensor(context, next.items[i]);
    return value_bundle(context, results, count + 1);
}

static Values build_loop_body(Import *import, Builder *builder, Value *const *carried) {
    return build_region(import, LOOP_BODY, builder, carried);
}

static Value *import_loop(Import *import) {
    Context *context = import->context;
    int count = import->input_count;
    tensorflow_shape_lists(import, build_loop_body);
    Value **initial = NEW_ARRAY(context->arena, Value *, count);
    for (int i = 0; i < count; i++)
        initial[i] = tensorflow_carried_tensor(context, import->inputs[i]);
    Value *condition = condition_on(import, import->builder, import->inputs);
    Value *last = build_loop(import->builder, condition, initial, count, build_round, import);
    return wrapped(context, import->inputs, last, (size_t)count);
}

const ImportRow tensorflow_control_imports[] = {
    {"If", import_conditional, false},    {"StatelessIf", import_conditional, false},
    {"Case", import_conditional, true},   {"StatelessCase", import_conditional, true},
    {"Merge", import_conditional, false}, {"Switch", import_switch, 0},
    {"RefSwitch", import_switch, 0},      {"While", import_loop, 0},
    {"StatelessWhile", import_loop, 0},   {0},
};
