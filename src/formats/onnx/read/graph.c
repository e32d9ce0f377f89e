// Describes ONNX's graphs and functions for the walk in import/source.h, and inlines them.
#include "formats/onnx/read/reader.h"

#include <inttypes.h>

// Calls within calls, and loops within loops, could make a small file grow without end.
enum { MOST_NESTED_BODIES = 64, MOST_INLINED_NODES = 1 << 20 };

static bool is_standard_domain(const char *domain) {
    return !*domain || string_equal(domain, "ai.onnx");
}

int onnx_standard_opset(Context *context, const OnnxOpset *opsets, size_t count, int fallback) {
    for (size_t i = 0; i < count; i++) {
        if (!is_standard_domain(opsets[i].domain))
            continue;
        int64_t version = opsets[i].version;
        REQUIRE(context, version >= 1, "there is no opset %" PRId64, version);
        REQUIRE(context, version <= ONNX_NEWEST_OPSET,
                "the model uses opset %" PRId64 ", but this release knows only those up to %d; "
                "export it with an older opset",
                version, ONNX_NEWEST_OPSET);
        return (int)version;
    }
    return fallback;
}

static const char *qualified_name(Arena *arena, const char *domain, const char *name,
                                  const char *overload) {
    if (!is_standard_domain(domain))
        name = string_format(arena, "%s.%s", domain, name);
    return *overload ? string_format(arena, "%s:%s", name, overload) : name;
}

static const char *operation_of(Arena *arena, const OnnxNode *node) {
    return qualified_name(arena, node->domain, node->op_type, node->overload);
}

void onnx_index_functions(OnnxFile *file) {
    FOR_EACH_ITEM (const OnnxFunction, function, file->model->functions) {
        const char *name = qualified_name(file->context->arena, function->domain, function->name,
                                          function->overload);
        REQUIRE(file->context, !map_get(&file->functions, name), "two functions are called '%s'",
                name);
        map_put(&file->functions, name, function);
    }
}

// Attributes

// Very old files give no type, and leave it to the field that is set.
static int64_t attribute_type(const OnnxAttribute *attribute) {
    if (attribute->type != ONNX_ATTRIBUTE_UNDEFINED)
        return attribute->type;
    const bool is_set[] = {
        [ONNX_ATTRIBUTE_FLOAT] = attribute->has.f,
        [ONNX_ATTRIBUTE_INT] = attribute->has.i,
        [ONNX_ATTRIBUTE_STRING] = attribute->has.s,
        [ONNX_ATTRIBUTE_FLOATS] = attribute->floats.count > 0,
        [ONNX_ATTRIBUTE_INTS] = attribute->ints.count > 0,
        [ONNX_ATTRIBUTE_STRINGS] = attribute->strings.count > 0,
    };
    for (size_t type = 0; type < COUNT_OF(is_set); type++)
        if (is_set[type])
            return (int64_t)type;
    return ONNX_ATTRIBUTE_UNDEFINED;
}

static SourceAttribute describe_reals(Arena *arena, const void *floats, size_t count) {
    double *reals = NEW_ARRAY(arena, double, count);
    element_convert(ELEMENT_FLOAT64, reals, ELEMENT_FLOAT32, floats, count);
    return (SourceAttribute){.kind = SOURCE_NUMBERS, .count = count, .reals = reals};
}

static SourceAttribute describe_strings(Arena *arena, const ProtoBytes *items, size_t count) {
    const char **strings = NEW_ARRAY(arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        strings[i] = string_from_bytes(arena, items[i].bytes);
    return (SourceAttribute){.kind = SOURCE_STRINGS, .count = count, .strings = strings};
}

// Tensors and graphs stay OnnxAttributes, so that those of unused nodes cost nothing.
static SourceAttribute describe_value(Arena *arena, const OnnxAttribute *attribute) {
    switch (attribute_type(attribute)) {
    case ONNX_ATTRIBUTE_INT:
        return (SourceAttribute){.kind = SOURCE_NUMBERS, .count = 1, .integers = &attribute->i};
    case ONNX_ATTRIBUTE_INTS:
        return (SourceAttribute){.kind = SOURCE_NUMBERS,
                                 .count = attribute->ints.count,
                                 .integers = attribute->ints.items};
    case ONNX_ATTRIBUTE_FLOAT:
        return describe_reals(arena, &attribute->f, 1);
    case ONNX_ATTRIBUTE_FLOATS:
        return describe_reals(arena, attribute->floats.items, attribute->floats.count);
    case ONNX_ATTRIBUTE_STRING:
        return describe_strings(arena, &attribute->s, 1);
    case ONNX_ATTRIBUTE_STRINGS:
        return describe_strings(arena, attribute->strings.items, attribute->strings.count);
    default:
        return (SourceAttribute){.kind = SOURCE_OTHER, .other = attribute};
    }
}

// Inside a function, an attribute may stand for one of the call or for its default. NULL if there
// is neither.
static const SourceAttribute *referenced_attribute(const OnnxReader *reader, const char *name) {
    Context *context = reader->file->context;
    REQUIRE(context, reader->call, "an attribute refers to '%s' outside any function", name);
    for (size_t i = 0; i < reader->call->attributes.count; i++)
        if (string_equal(reader->call->attributes.items[i].name, name))
            return &reader->call->attributes.items[i];
    FOR_EACH_ITEM (const OnnxAttribute, attribute, reader->function->attribute_proto) {
        if (string_equal(attribute->name, name)) {
            SourceAttribute *initial = NEW(context->arena, SourceAttribute);
            *initial = describe_value(context->arena, attribute);
            return initial;
        }
    }
    return NULL;
}

// Names

// Adds to `names` the tensors that `graph` takes from the graphs around it.
static void collect_outer_names(Arena *arena, const OnnxGraph *graph, Strings *names) {
    Map known = {.arena = arena};
    Strings used = {0};
    map_put(&known, "", graph);
    for (size_t i = 0; i < graph->input.count; i++)
        map_put(&known, graph->input.items[i].name, graph);
    for (size_t i = 0; i < graph->initializer.count; i++)
        map_put(&known, graph->initializer.items[i].name, graph);
    for (size_t i = 0; i < graph->sparse_initializer.count; i++)
        map_put(&known, graph->sparse_initializer.items[i].values->name, graph);
    for (size_t i = 0; i < graph->output.count; i++)
        PUSH(arena, used, graph->output.items[i].name);
    FOR_EACH_ITEM (const OnnxNode, node, graph->node) {
        for (size_t j = 0; j < node->output.count; j++)
            map_put(&known, node->output.items[j], graph);
        for (size_t j = 0; j < node->input.count; j++)
            PUSH(arena, used, node->input.items[j]);
        for (size_t j = 0; j < node->attribute.count; j++)
            if (node->attribute.items[j].has.g)
                collect_outer_names(arena, node->attribute.items[j].g, &used);
    }
    for (size_t i = 0; i < used.count; i++) {
        if (!map_get(&known, used.items[i])) {
            map_put(&known, used.items[i], graph);
            PUSH(arena, *names, used.items[i]);
        }
    }
}

static void require_new_name(const OnnxReader *reader, const Scope *scope, const char *name) {
    bool is_taken = map_get(&reader->initializers, name) ||
                    map_get(&reader->sparse_initializers, name) || scope_find(scope, name);
    REQUIRE(reader->file->context, !is_taken, "two tensors are called '%s'", name);
}

static Value *find_initializer(void *user, Scope *scope, const char *name) {
    OnnxReader *reader = user;
    const OnnxTensor *dense = map_get(&reader->initializers, name);
    const OnnxSparseTensor *sparse = dense ? NULL : map_get(&reader->sparse_initializers, name);
    if (!dense && !sparse)
        return NULL;
    Context *context = reader->file->context;
    Location location = context->location;
    context->location.node = name;
    context->location.operation = "initializer";
    Tensor tensor =
        dense ? onnx_tensor(reader->file, dense) : onnx_sparse_tensor(reader->file, sparse);
    context->location = location;
    return build_constant(scope->builder, &tensor);
}

static Element declared_element(void *user, const char *name) {
    const OnnxGraph *graph = ((const OnnxReader *)user)->graph;
    for (size_t i = 0; graph && i < graph->value_info.count; i++)
        if (string_equal(graph->value_info.items[i].name, name))
            return onnx_element(graph->value_info.items[i].type->tensor_type->elem_type);
    return ELEMENT_NONE;
}

// Nodes

static void describe_attributes(const OnnxReader *reader, const OnnxNode *proto, SourceNode *node) {
    Arena *arena = reader->file->context->arena;
    if (proto->attribute.count == 0)
        return;
    node->attributes.items = NEW_ARRAY(arena, SourceAttribute, proto->attribute.count);
    node->attributes.capacity = proto->attribute.count;
    FOR_EACH_ITEM (const OnnxAttribute, attribute, proto->attribute) {
        SourceAttribute described = describe_value(arena, attribute);
        if (*attribute->ref_attr_name) {
            const SourceAttribute *given = referenced_attribute(reader, attribute->ref_attr_name);
            if (!given)
                continue;
            described = *given;
        }
        described.name = attribute->name;
        // The first opsets had a hint for working in place.
        described.was_read = string_equal(attribute->name, "consumed_inputs");
        PUSH(arena, node->attributes, described);
        if (attribute->has.g)
            collect_outer_names(arena, attribute->g, &node->also_needs);
    }
}

static void expose_tensors(Import *import) {
    const OnnxReader *reader = import->reader;
    FOR_EACH_ITEM (SourceAttribute, attribute, import->node->attributes) {
        const OnnxAttribute *proto = attribute->other;
        if (proto && proto->has.t) {
            Tensor tensor = onnx_tensor(reader->file, proto->t);
            attribute->value = build_constant(import->builder, &tensor);
        }
    }
}

static const ImportRow *row_for_call(void *user, const SourceNode *node);
static void look_inside(void *user, const SourceNode *node);

static SourceGraph describe_nodes(OnnxReader *reader, const Scope *scope, const OnnxNode *protos,
                                  size_t count) {
    Context *context = reader->file->context;
    SourceNode *nodes = NEW_ARRAY(context->arena, SourceNode, count);
    for (size_t i = 0; i < count; i++) {
        const OnnxNode *proto = &protos[i];
        REQUIRE(context, reader->opset > 0 || !is_standard_domain(proto->domain),
                "the model uses %s but names no version of the standard operator set",
                proto->op_type);
        nodes[i] = (SourceNode){.name = *proto->name ? proto->name : NULL,
                                .operation = operation_of(context->arena, proto),
                                .inputs = proto->input,
                                .outputs = proto->output,
                                .data = proto};
        describe_attributes(reader, proto, &nodes[i]);
        for (size_t j = 0; j < proto->output.count; j++)
            require_new_name(reader, scope, proto->output.items[j]);
    }
    return (SourceGraph){.nodes = nodes,
                         .node_count = count,
                         .reader = reader,
                         .find = find_initializer,
                         .element_of = declared_element,
                         .fallback = row_for_call,
                         .look_inside = look_inside,
                         .expose = expose_tensors};
}

SourceGraph onnx_describe_graph(OnnxReader *reader, const Scope *scope) {
    const OnnxGraph *graph = reader->graph;
    Context *context = reader->file->context;
    reader->initializers = reader->sparse_initializers = (Map){.arena = context->arena};
    for (size_t i = 0; i < graph->initializer.count; i++) {
        const OnnxTensor *tensor = &graph->initializer.items[i];
        REQUIRE(context, *tensor->name, "initializer %zu has no name", i);
        require_new_name(reader, scope, tensor->name);
        map_put(&reader->initializers, tensor->name, tensor);
    }
    FOR_EACH_ITEM (const OnnxSparseTensor, tensor, graph->sparse_initializer) {
        require_new_name(reader, scope, tensor->values->name);
        map_put(&reader->sparse_initializers, tensor->values->name, tensor);
    }
    return describe_nodes(reader, scope, graph->node.items, graph->node.count);
}

// Subgraphs and functions

void onnx_count_inlined(OnnxFile *file, size_t node_count) {
    file->inlined_nodes += node_count + 1;
    if (file->inlined_nodes > MOST_INLINED_NODES)
        fail_firmly(file->context, "functions and loops expand to more than %d nodes",
                    MOST_INLINED_NODES);
}

static OnnxReader inner_reader(Import *import, size_t node_count) {
    const OnnxReader *outer = import->reader;
    onnx_count_inlined(outer->file, node_count);
    if (outer->depth >= MOST_NESTED_BODIES)
        fail_firmly(import->context,
                    "functions and subgraphs are nested more than %d deep, or call themselves",
                    MOST_NESTED_BODIES);
    Map none = {.arena = import->context->arena};
    OnnxReader inner = *outer;
    inner.depth++;
    inner.graph = NULL;
    inner.initializers = inner.sparse_initializers = none;
    return inner;
}

// It sees no outer tensor until it is given one, so its own names may repeat outer ones.
static Scope *inner_scope(Builder *builder) {
    return scope_create(builder, scope_create(builder, NULL));
}

const OnnxGraph *onnx_subgraph(Import *import, const char *name) {
    reading_refuse_unsupported(import->reading);
    const SourceAttribute *attribute = import_attribute(import, name);
    const OnnxAttribute *proto = attribute ? attribute->other : NULL;
    REQUIRE(import->context, proto && proto->has.g, "attribute '%s' must hold a graph", name);
    return proto->g;
}

Values onnx_inline(Import *import, Builder *builder, const OnnxGraph *graph, Values arguments) {
    Context *context = import->context;
    REQUIRE(context, graph->input.count == arguments.count,
            "the subgraph has %zu inputs, but it is given %zu", graph->input.count,
            arguments.count);
    OnnxReader reader = inner_reader(import, graph->node.count);
    reader.graph = graph;
    Scope *scope = inner_scope(builder);
    Strings outer_names = {0};
    collect_outer_names(context->arena, graph, &outer_names);
    for (size_t i = 0; i < outer_names.count; i++) {
        Value *value = scope_find(import->scope, outer_names.items[i]);
        if (value)
            scope_define(scope, outer_names.items[i], value);
    }
    for (size_t i = 0; i < arguments.count; i++)
        scope_define(scope, graph->input.items[i].name, arguments.items[i]);
    Strings outputs = {0};
    for (size_t i = 0; i < graph->output.count; i++)
        PUSH(context->arena, outputs, graph->output.items[i].name);
    SourceGraph described = onnx_describe_graph(&reader, scope);
    return onnx_import_graph(&reader, &described, scope, outputs);
}

// Inputs that a call leaves out are absent wherever the function's nodes use them.
static void drop_absent_inputs(Arena *arena, SourceGraph *graph, const Map *absent) {
    for (size_t i = 0; absent->count > 0 && i < graph->node_count; i++) {
        Strings *inputs = &graph->nodes[i].inputs;
        inputs->items = COPY_ARRAY(arena, const char *, inputs->items, inputs->count);
        for (size_t j = 0; j < inputs->count; j++)
            if (map_get(absent, inputs->items[j]))
                inputs->items[j] = "";
    }
}

static Value *import_call(Import *import) {
    Context *context = import->context;
    const OnnxFile *file = ((const OnnxReader *)import->reader)->file;
    const OnnxFunction *function = map_get(&file->functions, import->node->operation);
    reading_refuse_unsupported(import->reading);
    REQUIRE(context, (size_t)import->input_count <= function->input.count,
            "the function takes %zu inputs, not %d", function->input.count, import->input_count);
    OnnxReader reader = inner_reader(import, function->node.count);
    reader.function = function;
    reader.call = import->node;
    reader.opset = onnx_standard_opset(context, function->opset_import.items,
                                       function->opset_import.count, reader.opset);
    for (size_t i = 0; i < import->node->attributes.count; i++)
        import->node->attributes.items[i].was_read = true;

    Scope *scope = inner_scope(import->builder);
    Map absent = {.arena = context->arena};
    for (size_t i = 0; i < function->input.count; i++) {
        if (i < (size_t)import->input_count && import->inputs[i])
            scope_define(scope, function->input.items[i], import->inputs[i]);
        else
            map_put(&absent, function->input.items[i], function);
    }
    SourceGraph body = describe_nodes(&reader, scope, function->node.items, function->node.count);
    drop_absent_inputs(context->arena, &body, &absent);
    Values results = onnx_import_graph(&reader, &body, scope, function->output);
    REQUIRE(context, results.count > 0, "the function has no outputs");
    return value_bundle(context, results.items, (int)results.count);
}

static void note_unsupported_in(OnnxFile *file, const OnnxNode *nodes, size_t count, int depth);

static void note_unsupported_below(OnnxFile *file, const OnnxNode *node, int depth) {
    for (size_t i = 0; i < node->attribute.count; i++) {
        const OnnxGraph *graph = node->attribute.items[i].g;
        note_unsupported_in(file, graph->node.items, graph->node.count, depth + 1);
    }
    const char *operation = operation_of(file->context->arena, node);
    const OnnxFunction *function = map_get(&file->functions, operation);
    if (function && !map_get(&file->checked, operation) &&
        !source_row(file->reading, operation, node->name)) {
        map_put(&file->checked, operation, function);
        note_unsupported_in(file, function->node.items, function->node.count, depth + 1);
    }
}

static void note_unsupported_in(OnnxFile *file, const OnnxNode *nodes, size_t count, int depth) {
    for (size_t i = 0; i < count && depth <= MOST_NESTED_BODIES; i++) {
        const OnnxNode *node = &nodes[i];
        const char *operation = operation_of(file->context->arena, node);
        const char *name = !*node->name && node->output.count ? node->output.items[0] : node->name;
        if (!source_row(file->reading, operation, name) && !map_get(&file->functions, operation))
            reading_note_unsupported(file->reading, operation, name);
        note_unsupported_below(file, node, depth);
    }
}

static void look_inside(void *user, const SourceNode *node) {
    const OnnxReader *reader = user;
    if (reader->depth == 0)
        note_unsupported_below(reader->file, node->data, 0);
}

static const ImportRow *row_for_call(void *user, const SourceNode *node) {
    static const ImportRow call = {"function", import_call};
    const OnnxReader *reader = user;
    return map_get(&reader->file->functions, node->operation) ? &call : NULL;
}
