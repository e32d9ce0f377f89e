// Nodes that --custom-ops declares. They keep their attributes, as a FlexBuffers map.
#include "import/graphdef/operators.h"
#include "wire/flex.h"

void tensorflow_load_custom_operators(TensorflowReader *reader, const char *path) {
    Context *context = reader->context;
    Bytes text = file_map(context, path);
    Location outer = context->location;
    context->location = (Location){.file = path};
    const CustomOps *file = proto_parse(reader->arena, SCHEMA(CustomOps), text);
    tensorflow_refuse_unknown(context, &file->header);
    REQUIRE(context, file->custom_op.count, "it has no custom_op block");
    Map operations = {.arena = reader->arena};
    const GraphDef *graph = reader->meta->graph_def;
    FOR_EACH_ITEM (const FunctionDef, function, graph->library->function)
        for (size_t j = 0; j < function->node_def.count; j++)
            map_put(&operations, function->node_def.items[j].name, function->node_def.items[j].op);
    for (size_t i = 0; i < graph->node.count; i++)
        map_put(&operations, graph->node.items[i].name, graph->node.items[i].op);

    FOR_EACH_ITEM (const NodeDef, declared, file->custom_op) {
        const char *name = tensorflow_plain_name(reader->arena, declared->name);
        const char *operation = map_get(&operations, name);
        int line = declared->header.line;
        tensorflow_refuse_unknown(context, &declared->header);
        REQUIRE(context, operation, "line %d: the model has no node '%s'", line, name);
        REQUIRE(context, string_equal(operation, declared->op),
                "line %d: the op of '%s' is '%s', not '%s'", line, name, operation, declared->op);
        REQUIRE(context, !map_get(&reader->custom_nodes, name), "line %d: '%s' is declared twice",
                line, name);
        map_put(&reader->custom_nodes, name, declared);
    }
    context->location = outer;
}

static Flex flex_of_shape(Arena *arena, const TensorShapeProto *shape) {
    Flex sizes = {.kind = FLEX_VECTOR, .is_typed = true};
    for (size_t i = 0; i < shape->dim.count; i++)
        PUSH(arena, sizes.members,
             (Flex){.kind = FLEX_INTEGER, .integer = shape->dim.items[i].size});
    return sizes;
}

static Flex flex_of_type(int64_t type) {
    return (Flex){.kind = FLEX_STRING, .bytes = bytes_of_string(tensorflow_type_name(type))};
}

static Flex flex_of_list(Arena *arena, const ListValue *list) {
    Flex vector = {.kind = FLEX_VECTOR, .is_typed = list->i.count || list->f.count};
    for (size_t i = 0; i < list->i.count; i++)
        PUSH(arena, vector.members, (Flex){.kind = FLEX_INTEGER, .integer = list->i.items[i]});
    for (size_t i = 0; i < list->f.count && !list->i.count; i++)
        PUSH(arena, vector.members, (Flex){.kind = FLEX_REAL, .real = list->f.items[i]});
    if (vector.is_typed)
        return vector;
    for (size_t i = 0; i < list->b.count; i++)
        PUSH(arena, vector.members, (Flex){.kind = FLEX_BOOL, .integer = list->b.items[i]});
    for (size_t i = 0; i < list->s.count; i++)
        PUSH(arena, vector.members, (Flex){.kind = FLEX_STRING, .bytes = list->s.items[i].bytes});
    for (size_t i = 0; i < list->type.count; i++)
        PUSH(arena, vector.members, flex_of_type(list->type.items[i]));
    for (size_t i = 0; i < list->shape.count; i++)
        PUSH(arena, vector.members, flex_of_shape(arena, &list->shape.items[i]));
    return vector;
}

static Flex flex_of(Context *context, const char *name, const AttrValue *value) {
    if (value->has.i || value->has.b)
        return (Flex){.kind = value->has.i ? FLEX_INTEGER : FLEX_BOOL,
                      .integer = value->has.i ? value->i : value->b};
    if (value->has.f)
        return (Flex){.kind = FLEX_REAL, .real = value->f};
    if (value->has.s)
        return (Flex){.kind = FLEX_STRING, .bytes = value->s.bytes};
    if (value->has.type)
        return flex_of_type(value->type);
    if (value->has.shape)
        return flex_of_shape(context->arena, value->shape);
    REQUIRE(context, value->has.list && !value->list->func.count && !value->list->has.tensor,
            "its attribute '%s' holds what the options of a custom operator can't", name);
    return flex_of_list(context->arena, value->list);
}

static Bytes options_of(Context *context, const Vertex *vertex) {
    Flex options = {.kind = FLEX_MAP};
    for (size_t i = 0; i < vertex->node->attr.count; i++) {
        const char *name = vertex->node->attr.items[i].key;
        if (*name == '_')
            continue;
        Flex option = flex_of(context, name, tensorflow_vertex_attribute(vertex, name));
        option.key = name;
        PUSH(context->arena, options.members, option);
    }
    return flex_encode(context->arena, &options);
}

// Several outputs are declared with a list of types and a list of shapes.
static Value *import_custom(Import *import) {
    Context *context = import->context;
    TensorflowReader *reader = import->reader;
    const Vertex *vertex = tensorflow_vertex(import);
    const NodeDef *declared = map_get(&reader->custom_nodes, vertex->node->name);
    const AttrValue *type = tensorflow_attribute(declared, "dtype");
    const AttrValue *shape = tensorflow_attribute(declared, "output_shape");
    REQUIRE(context, type && shape,
            "--custom-ops must give it the attributes dtype and output_shape");
    size_t count = type->has.type ? 1 : type->list->type.count;
    REQUIRE(context, count && count == (shape->has.shape ? 1 : shape->list->shape.count),
            "--custom-ops must give it a type and a shape for each output");
    Type *types = NEW_ARRAY(context->arena, Type, count);
    for (size_t i = 0; i < count; i++) {
        int64_t sizes[MAX_RANK];
        int rank = tensorflow_sizes(
            context, shape->has.shape ? shape->shape : &shape->list->shape.items[i], sizes);
        types[i].shape = shape_of_sizes(rank, sizes);
        types[i].element =
            tensorflow_element(context, type->has.type ? type->type : type->list->type.items[i]);
    }
    for (int i = 0; i < import->input_count; i++)
        import_input(import, i);
    import->reading->unverifiable = "it has custom operators, whose meaning only the target knows";
    Attributes attributes = {.custom_name = vertex->node->op,
                             .custom_options = options_of(context, vertex)};
    return build_node(import->builder, &(NodeSpec){.op = OP_CUSTOM,
                                                   .inputs = import->inputs,
                                                   .input_count = import->input_count,
                                                   .attributes = &attributes,
                                                   .types = types,
                                                   .type_count = (int)count});
}

const ImportRow *tensorflow_custom_row(void *reader, const SourceNode *node) {
    static const ImportRow row = {"custom", import_custom, 0};
    const Vertex *vertex = node->data;
    return map_get(&((TensorflowReader *)reader)->custom_nodes, vertex->node->name) ? &row : NULL;
}
