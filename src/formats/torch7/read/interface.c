// A model's inputs and outputs, of which the file says next to nothing.
#include "formats/torch7/read/model.h"

#include <string.h>

// However small the file, its modules may unfold to this many nodes and fields.
enum { LEAST_BUDGET = 1 << 20, BYTES_PER_FURTHER_NODE = 8, MOST_INPUTS = 4096 };

typedef struct {
    Torch7 model; // first, so that this serves as the reader
    Strings inputs;
    Flattened flat;
    Scope *scope;
} Interface;

// The module that is first to do something with the input.
static const Object *first_module(const Object *module) {
    for (int depth = 0; depth < TORCH7_MOST_DEPTH; depth++) {
        const ImportRow *row = torch7_container_row(module);
        if (!row || row->variant == CONTAINER_EACH || row->variant == CONTAINER_GRAPH)
            break;
        module = torch7_wrapped_module(module, row);
    }
    return module;
}

// The names that a graph gives its inputs, or NULL for each that has none. Several inputs are split
// off the first node.
static Strings graph_inputs(Arena *arena, const Object *graph) {
    const Object *children = torch7_field(torch7_field(graph, "innode"), "children");
    const Object *split = torch7_item(children, 0);
    if (torch7_field(torch7_field(split, "data"), "nSplitOutputs"))
        children = torch7_field(split, "children");
    size_t count = torch7_item_count(children);
    Strings names = {NEW_ARRAY(arena, const char *, count), count, count};
    for (size_t i = 0; i < count; i++) {
        const Object *node = torch7_item(children, i);
        const Object *place = torch7_field(torch7_field(node, "data"), "selectindex");
        if (place)
            node = torch7_item(torch7_field(node, "children"), 0);
        bool is_placed = place && place->number >= 1 && place->number <= (double)count;
        names.items[is_placed ? (size_t)place->number - 1 : i] =
            torch7_annotated_name(torch7_field(node, "data"));
    }
    return names;
}

// The input is a table if the first module shows that, or if the user gives shapes to its items.
static Strings input_names(Torch7 *model, const Object *module) {
    Arena *arena = model->context->arena;
    const Object *first = first_module(module);
    const ImportRow *row = torch7_container_row(first);
    Strings names = graph_inputs(arena, first);
    size_t count = row && row->variant == CONTAINER_EACH
                       ? torch7_item_count(torch7_field(first, "modules"))
                       : names.count;
    bool is_unknown = !count;
    FOR_EACH_ITEM (const ShapeRequest, request, model->reading->shapes) {
        int64_t index;
        if (is_unknown && request->name && string_starts_with(request->name, "input_") &&
            string_to_integer(request->name + strlen("input_"), &index) && index >= 0 &&
            index < MOST_INPUTS)
            count = MAXIMUM(count, (size_t)index + 1);
    }
    while (names.count < MAXIMUM(count, 1))
        PUSH(arena, names, NULL);
    for (size_t i = 0; i < names.count; i++)
        names.items[i] = namer_take(
            &model->names, names.items[i] ? names.items[i] : string_format(arena, "input_%zu", i));
    return names;
}

static Value *declare_input(void *reader, Scope *scope, const char *name) {
    Interface *interface = reader;
    Reading *reading = interface->model.reading;
    if (!strings_have(interface->inputs, name))
        return NULL;
    bool has_shape = reading->fixed.count || reading->shape_of_input;
    FOR_EACH_ITEM (const ShapeRequest, request, reading->shapes)
        has_shape |= request->name ? string_equal(request->name, name) : !request->was_used;
    REQUIRE(reading->context, has_shape,
            "the file gives no shape for the input '%s'; give one, as in --shape %s=1,3,224,224",
            name, name);
    Element element = map_get(&interface->flat.indices, name) ? ELEMENT_INT32 : ELEMENT_FLOAT32;
    return reading_input(reading, name, element, NULL, NULL);
}

typedef struct {
    Values values;
    Strings names;
} Outputs;

// The tensors of a table get numbers behind the name.
static void add_outputs(Interface *interface, Outputs *outputs, const char *tensor,
                        const char *name) {
    Torch7 *model = &interface->model;
    Arena *arena = model->context->arena;
    Value *value = source_import(model->reading, &interface->flat.graph, interface->scope,
                                 (Strings){&tensor, 1, 1})
                       .items[0];
    Values leaves = torch7_leaves(model, value);
    REQUIRE(model->context, leaves.count, "'%s' is an empty table", name);
    for (size_t i = 0; i < leaves.count; i++) {
        PUSH(arena, outputs->values, leaves.items[i]);
        PUSH(arena, outputs->names,
             leaves.count > 1 ? string_format(arena, "%s_%zu", name, i) : name);
    }
}

static Outputs own_outputs(Interface *interface, const Object *module) {
    Outputs outputs = {0};
    add_outputs(interface, &outputs, interface->flat.output, "output");
    const Object *ends =
        torch7_field(torch7_field(torch7_field(module, "outnode"), "data"), "mapindex");
    Namer names = namer_create(interface->model.context->arena);
    FOR_EACH (const char *, input, interface->inputs)
        namer_take(&names, input);
    for (size_t i = 0; i < outputs.names.count; i++) {
        const char *stored = torch7_annotated_name(torch7_item(ends, i));
        bool is_named = stored && torch7_item_count(ends) == outputs.names.count;
        outputs.names.items[i] = namer_take(&names, is_named ? stored : outputs.names.items[i]);
    }
    return outputs;
}

// A name is that of a module, or else one of the model's own outputs.
static Outputs requested_outputs(Interface *interface, const Object *module) {
    Torch7 *model = &interface->model;
    Outputs outputs = {0}, own = {0};
    FOR_EACH (const char *, name, model->reading->outputs) {
        if (!own.names.count && namer_is_free(&model->names, name) &&
            string_starts_with(name, "output"))
            own = own_outputs(interface, module);
        size_t place = 0;
        while (place < own.names.count && !string_equal(own.names.items[place], name))
            place++;
        if (place == own.names.count) {
            add_outputs(interface, &outputs, name, name);
            continue;
        }
        PUSH(model->context->arena, outputs.values, own.values.items[place]);
        PUSH(model->context->arena, outputs.names, name);
    }
    return outputs;
}

void torch7_import_model(Reading *reading, const Object *module) {
    Arena *arena = reading->context->arena;
    Interface interface = {{reading,
                            reading->context,
                            namer_create(arena),
                            {arena},
                            torch7_memory_create(arena, true),
                            LEAST_BUDGET + (int64_t)reading->content.size / BYTES_PER_FURTHER_NODE},
                           .scope = scope_create(reading->builder, NULL)};
    interface.inputs = input_names(&interface.model, module);
    interface.flat = torch7_flatten(&interface.model, module, "", interface.inputs);
    interface.flat.graph.find = declare_input;
    // A part of the model has only the inputs that it needs.
    for (size_t i = 0; !reading->inputs.count && i < interface.inputs.count; i++)
        scope_define(interface.scope, interface.inputs.items[i],
                     declare_input(&interface, interface.scope, interface.inputs.items[i]));
    Outputs outputs =
        (reading->outputs.count ? requested_outputs : own_outputs)(&interface, module);
    reading_finish(reading, outputs.values.items, outputs.names.items, outputs.names.count);
}
