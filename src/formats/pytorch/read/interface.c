// The inputs and outputs of an exported program.
#include "formats/pytorch/read/interface.h"

#include "import/state.h"

static Json module_of(const Reader *reader) {
    return json_get(reader->archive.model, "graph_module");
}

const char *pytorch_expression_of(Json size) {
    return json_string_or(json_find(json_find(size, "as_expr"), "expr_str"), NULL);
}

const char *pytorch_symbol_of(Json size) {
    const char *expression = pytorch_expression_of(size);
    if (!expression || !string_starts_with(expression, "Symbol('"))
        return NULL;
    return string_split(size.context->arena, expression, '\'').items[1];
}

// The export takes a free size to be at least 2, yet PyTorch runs the program with 0 and 1 too.
Interval pytorch_range_of(const Interface *interface, const char *symbol) {
    Json range = json_find(json_find(interface->model, "range_constraints"), symbol);
    int64_t low = json_integer_or(json_find(range, "min_val"), 0);
    int64_t high = json_integer_or(json_find(range, "max_val"), INT64_MAX);
    REQUIRE(range.context, low <= high && high > 0, "the size %s has an empty range", symbol);
    return (Interval){low > 2 ? low : 0, high < MAX_ELEMENTS ? high : INT64_MAX};
}

// Gives the input's symbols that have no value yet the sizes in `shape`, or else leaves them free.
static void bind_symbols(Interface *interface, const char *input, const Shape *shape) {
    Context *context = interface->reading->context;
    Json sizes = json_find(json_find(interface->descriptions, input), "sizes");
    for (size_t i = 0; i < json_count(sizes) && (!shape || (int)i < shape->rank); i++) {
        const char *symbol = pytorch_symbol_of(json_at(sizes, i));
        if (!symbol || map_get(&interface->symbols, symbol))
            continue;
        Dim size = shape ? shape->dims[i]
                         : dim_fresh(context, symbol, pytorch_range_of(interface, symbol));
        map_put(&interface->symbols, symbol, COPY_ARRAY(context->arena, Dim, &size, 1));
    }
}

static Shape declared_shape(Interface *interface, Json description) {
    Context *context = interface->reading->context;
    Json sizes = json_find(description, "sizes");
    Shape shape = {rank_checked(context, (int64_t)json_count(sizes))};
    for (int i = 0; i < shape.rank; i++) {
        Json size = json_at(sizes, (size_t)i);
        Dim *dim = &shape.dims[i];
        if (!pytorch_expression_of(size))
            *dim = dim_checked(context, json_integer(json_get(size, "as_int")));
        else if (!pytorch_evaluate(context, pytorch_expression_of(size), &interface->symbols, NULL,
                                   dim) ||
                 !(pytorch_symbol_of(size) || dim_is_known(*dim)))
            *dim = dim_fresh(context, "size", ANY_SIZE);
    }
    return shape;
}

// A trace has its fixed sizes baked in, wherever Python computed with them.
static void check_shape(Interface *interface, const char *name, const Shape *declared,
                        const Shape *given) {
    Context *context = interface->reading->context;
    Json sizes = json_find(json_find(interface->descriptions, name), "sizes");
    REQUIRE(context, given->rank == declared->rank, "the input '%s' has %d axes", name,
            declared->rank);
    for (int i = 0; i < given->rank; i++) {
        Dim size = given->dims[i];
        REQUIRE(
            context, !dim_is_known(declared->dims[i]) || dim_equal(declared->dims[i], size),
            "the input '%s' can't have the shape %s, as the export fixed it to %s; " EXPORT_AGAIN,
            name, shape_text(context, given), shape_text(context, declared));
        const char *symbol = pytorch_symbol_of(json_at(sizes, (size_t)i));
        Interval range = symbol ? pytorch_range_of(interface, symbol) : ANY_SIZE;
        REQUIRE(context,
                !dim_is_known(size) ||
                    (dim_value(size) >= range.low && dim_value(size) <= range.high),
                "the input '%s' can't have the size %s on axis %d, which is outside the range of "
                "the export; " EXPORT_AGAIN,
                name, dim_text(context, size), i);
    }
}

// One without a description is a Python integer that was left free.
static Value *declare_input(Interface *interface, const char *name) {
    Reading *reading = interface->reading;
    Json description = json_find(interface->descriptions, name);
    REQUIRE(reading->context, !pytorch_is_complex(description),
            "the input '%s' is complex; pass the model its view_as_real()", name);
    Shape declared = declared_shape(interface, description);
    Element element = json_is_null(description) ? ELEMENT_INT64 : pytorch_element(description);
    Value *input = reading_input(reading, name, element, &declared, NULL);
    check_shape(interface, name, &declared, value_shape(input));
    map_put(&interface->inputs, name, input);
    return input;
}

// The module's name for an input that the archive holds, or NULL.
static const char *stored_name(Json specification) {
    static const char *const kinds[][2] = {{"parameter", "parameter_name"},
                                           {"buffer", "buffer_name"},
                                           {"tensor_constant", "tensor_constant_name"},
                                           {"custom_obj", "custom_obj_name"}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (!json_is_null(json_find(specification, kinds[i][0])))
            return json_string(json_get(json_get(specification, kinds[i][0]), kinds[i][1]));
    return NULL;
}

void pytorch_note_changed_input(const Reading *reading, const char *name) {
    if (!reading_carry(reading, name))
        notice(reading->context,
               "PyTorch changes the input '%s' in place, and the converted model does not; return "
               "it to get its new contents, or make it state with --carry %s",
               name, name);
}

// `name` is the module's, or that of a user's input.
static void note_change(Reader *reader, const char *name, bool is_stored, const char *after) {
    Context *context = reader->reading->context;
    REQUIRE(context, after, "the new contents of '%s' are no tensor", name);
    map_put(is_stored ? &reader->changed : &reader->changed_inputs, name, after);
    if (is_stored && pytorch_memory_of(&reader->archive, name))
        map_put(&reader->changed_memory, pytorch_memory_of(&reader->archive, name), name);
    if (!is_stored)
        pytorch_note_changed_input(reader->reading, name);
}

void pytorch_read_inputs(Reading *reading, Reader *reader, const Program *program, Scope *scope) {
    Context *context = reading->context;
    Interface interface = {reading,
                           reader,
                           reader->archive.model,
                           json_get(json_get(module_of(reader), "graph"), "tensor_values"),
                           {context->arena},
                           {context->arena}};
    Json specifications = json_get(json_get(module_of(reader), "signature"), "input_specs");
    REQUIRE(context, json_count(specifications) == program->inputs.count,
            "its signature and its graph differ in the number of inputs");
    Strings names = {0};
    for (size_t i = 0; i < program->inputs.count; i++) {
        Json specification = json_at(specifications, i);
        const char *name = program->inputs.items[i], *stored = stored_name(specification);
        if (!name)
            continue;
        if (stored)
            map_put(&reader->stored, name, stored);
        else if (!json_is_null(json_find(specification, "user_input")))
            PUSH(context->arena, names, name);
        if (!string_equal(name, program->last_inputs.items[i]))
            note_change(reader, stored ? stored : name, stored, program->last_inputs.items[i]);
    }
    // A size that --shape gives to one input goes to all that share it.
    for (size_t i = 0; i < names.count; i++)
        if (reading_requested_shape(reading, names.items[i]))
            bind_symbols(&interface, names.items[i],
                         reading_requested_shape(reading, names.items[i]));
    for (size_t i = 0; i < names.count; i++) {
        bind_symbols(&interface, names.items[i], NULL);
        scope_define(scope, names.items[i], declare_input(&interface, names.items[i]));
    }
    pytorch_find_conditions(&interface, names);
}

// The keys of a dictionary, named tuple or data class among the results; null for a sequence.
static Json keys_of(const Reader *reader, Json tree) {
    Context *context = tree.context;
    Json keys = json_find(tree, "context");
    if (json_kind(keys) == JSON_STRING) {
        const char *text = json_string(keys);
        keys = *text == '['
                   ? json_parse(context, bytes_of_string(text))
                   : json_find(json_find(json_find(module_of(reader), "treespec_namedtuple_fields"),
                                         text),
                               "field_names");
    }
    if (json_kind(keys) != JSON_ARRAY)
        return (Json){context};
    return json_count(keys) && json_kind(json_at(keys, 0)) == JSON_ARRAY ? json_at(keys, 0) : keys;
}

// Names each leaf of the results by the way to it, as in "logits", "cache_0" and "output_1".
static void name_leaves(const Reader *reader, Json tree, const char *path, Strings *names) {
    Arena *arena = tree.context->arena;
    if (json_is_null(json_find(tree, "type"))) {
        PUSH(arena, *names, path ? path : "output");
        return;
    }
    Json children = json_find(tree, "children_spec"), keys = keys_of(reader, tree);
    for (size_t i = 0; i < json_count(children); i++) {
        const char *name = string_format(arena, "%s_%zu", path ? path : "output", i);
        if (i < json_count(keys) && json_kind(json_at(keys, i)) == JSON_STRING) {
            const char *key = json_string(json_at(keys, i));
            name = path ? string_format(arena, "%s_%s", path, key) : key;
        }
        name_leaves(reader, json_at(children, i), name, names);
    }
}

static Strings result_names(const Reader *reader) {
    Json calls = json_find(module_of(reader), "module_call_graph");
    Json signature =
        json_count(calls) ? json_find(json_at(calls, 0), "signature") : (Json){calls.context};
    const char *tree = json_string_or(json_find(signature, "out_spec"), "");
    Strings names = {0};
    if (*tree)
        name_leaves(reader, json_at(json_parse(calls.context, bytes_of_string(tree)), 1), NULL,
                    &names);
    return names;
}

// A program without in-place operators returns the new contents of what it changes.
static void note_returned_change(Reader *reader, Json specification, const char *tensor) {
    static const char *const kinds[][2] = {{"user_input_mutation", "user_input_name"},
                                           {"buffer_mutation", "buffer_name"},
                                           {"parameter_mutation", "parameter_name"}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        Json name = json_find(json_find(specification, kinds[i][0]), kinds[i][1]);
        if (!json_is_null(name))
            note_change(reader, json_string(name), i > 0, tensor);
    }
}

// The names of the results that are tensors or computed numbers, with their tensors in `tensors`.
static Strings user_outputs(Reading *reading, Reader *reader, const Program *program,
                            Map *tensors) {
    Arena *arena = reading->context->arena;
    Json specifications = json_get(json_get(module_of(reader), "signature"), "output_specs");
    REQUIRE(reading->context, json_count(specifications) == program->outputs.count,
            "its signature and its graph differ in the number of outputs");
    Strings leaves = result_names(reader), names = {0};
    for (size_t i = 0, leaf = 0; i < program->outputs.count; i++) {
        note_returned_change(reader, json_at(specifications, i), program->outputs.items[i]);
        if (json_is_null(json_find(json_at(specifications, i), "user_output")))
            continue;
        const char *tensor = program->outputs.items[i];
        const char *name = leaf < leaves.count ? leaves.items[leaf++] : tensor;
        if (!tensor)
            continue;
        while (map_get(tensors, name) || map_get(&reading->cuts, name))
            name = string_format(arena, "%s_%zu", name, i);
        map_put(tensors, name, tensor);
        PUSH(arena, names, name);
    }
    return names;
}

static void read_state(Reading *reading, Reader *reader, const Program *program, Scope *scope) {
    FOR_EACH_ITEM (const Carry, carry, reading->carries) {
        const char *after = map_get(&reader->changed_inputs, carry->input);
        if (after && !carry->output)
            reading_update_state(
                reading, carry->input,
                pytorch_import(reading, reader, program, scope, (Strings){&after, 1, 1}).items[0]);
    }
    for (Strings pending; (pending = reading_pending_state(reading)).count;)
        reading_complete_state(reading, pytorch_import(reading, reader, program, scope, pending));
}

void pytorch_read_outputs(Reading *reading, Reader *reader, const Program *program, Scope *scope) {
    Context *context = reading->context;
    Map tensors = {context->arena};
    Strings names = user_outputs(reading, reader, program, &tensors), wanted = {0};
    if (reading->outputs.count)
        names = reading->outputs;
    for (size_t i = 0; i < names.count; i++) {
        const char *tensor = map_get(&tensors, names.items[i]);
        PUSH(context->arena, wanted, tensor ? tensor : names.items[i]);
    }
    Values values = pytorch_import(reading, reader, program, scope, wanted);
    for (size_t i = 0; i < values.count; i++)
        REQUIRE(context, !values.items[i]->handle,
                "the output '%s' is complex; return its view_as_real()", names.items[i]);
    read_state(reading, reader, program, scope);
    if (!reading->inputs.count) // or else the sizes that they speak of may be gone
        pytorch_test_conditions(reading->builder, reader, values);
    reading_finish(reading, values.items, names.items, names.count);
}
