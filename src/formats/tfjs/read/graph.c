// A graph model is a frozen GraphDef, whose constants have lost their numbers to the manifest.
#include "formats/tfjs/read/model.h"
#include "import/graphdef/interface.h"
#include "wire/proto_json.h"

#include <string.h>

#define INITIALIZER_PREFIX "initializer/"

typedef struct {
    Context *context;
    size_t file_size;
    Map weights; // Tensor, by name
    GraphDef *graph;
    Map nodes; // of `graph`, by name
} GraphModel;

static void *read_message(const GraphModel *model, const ProtoSchema *schema, Json json) {
    return proto_from_json(model->context->arena, schema, json, model->file_size);
}

// A weight is called as its node is.
static void fill_constants(const GraphModel *model, const NodeDef *nodes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const AttrValue *value = tensorflow_attribute(&nodes[i], "value");
        if (!string_equal(nodes[i].op, "Const") || !value || !value->has.tensor)
            continue;
        TensorProto *tensor = value->tensor;
        tensor->tensor_content.tensor = map_get(&model->weights, nodes[i].name);
        REQUIRE(model->context, tensor->tensor_content.tensor || tensor->dtype == DT_STRING,
                "the manifest of weights lacks '%s'", nodes[i].name);
    }
}

static NodeDef *node_of(const GraphModel *model, const char *tensor) {
    return map_find(&model->nodes, (Bytes){(const uint8_t *)tensor, strcspn(tensor, ":")});
}

static const char *in_initializer(Arena *arena, const char *name) {
    bool is_control = *name == '^';
    return string_format(arena, "%s" INITIALIZER_PREFIX "%s", is_control ? "^" : "",
                         name + is_control);
}

// Makes a node of the model, if there is one, stand for a tensor of the initializer.
static void redirect(Arena *arena, NodeDef *node, const char *tensor) {
    if (!node)
        return;
    *node = (NodeDef){.name = node->name, .op = "Identity"};
    PUSH(arena, node->input, in_initializer(arena, tensor));
}

// Calls the tensors of a signature's list by their "resourceId", if they have one.
static Map resources_of(Arena *arena, Json list) {
    Map tensors = {.arena = arena};
    Strings keys = json_keys(list);
    FOR_EACH (const char *, key, keys) {
        Json entry = json_find(list, key), id = json_find(entry, "resourceId");
        if (!json_is_null(id))
            map_put(&tensors, json_text(id), json_string(json_get(entry, "name")));
    }
    return tensors;
}

// A second graph, which runs once, fills the hash tables. It becomes a part of the first. A table
// has the same name in both, or else the same number in their signatures.
static void join_initializer(GraphModel *model, Json file, Json inputs) {
    Arena *arena = model->context->arena;
    GraphDef *initializer =
        read_message(model, SCHEMA(GraphDef), json_find(file, "modelInitializer"));
    fill_constants(model, initializer->node.items, initializer->node.count);
    Map tables = resources_of(arena, json_find(json_find(file, "initializerSignature"), "outputs"));
    Strings keys = json_keys(inputs);
    FOR_EACH (const char *, key, keys) {
        Json input = json_find(inputs, key);
        const char *table = map_get(&tables, json_text(json_find(input, "resourceId")));
        if (table)
            redirect(arena, node_of(model, json_string(json_get(input, "name"))), table);
    }
    FOR_EACH_ITEM (NodeDef, node, initializer->node) {
        NodeDef *namesake = node_of(model, node->name);
        if (namesake && string_equal(node->op, "HashTableV2") &&
            string_equal(namesake->op, node->op))
            redirect(arena, namesake, node->name);
        node->name = in_initializer(arena, node->name);
        for (size_t i = 0; i < node->input.count; i++)
            node->input.items[i] = in_initializer(arena, node->input.items[i]);
    }
    PUSH_ALL(arena, model->graph->node, initializer->node.items, initializer->node.count);
}

// Converters leave what they have frozen or removed among the inputs, and not all give types.
static Endpoints read_endpoints(const GraphModel *model, Json list, bool are_inputs) {
    Arena *arena = model->context->arena;
    Endpoints endpoints = {0};
    Strings keys = json_keys(list);
    FOR_EACH (const char *, key, keys) {
        const TensorInfo *info = read_message(model, SCHEMA(TensorInfo), json_find(list, key));
        const NodeDef *node = node_of(model, info->name);
        Endpoint endpoint = {tensorflow_plain_name(arena, key),
                             tensorflow_plain_name(arena, info->name), info->dtype,
                             info->tensor_shape};
        if (are_inputs && (!node || !string_starts_with(node->op, "Placeholder")))
            continue;
        const AttrValue *shape = are_inputs ? tensorflow_attribute(node, "shape") : NULL;
        if (shape && shape->has.shape && !endpoint.shape->dim.count)
            endpoint.shape = shape->shape;
        PUSH(arena, endpoints, endpoint);
    }
    return endpoints;
}

void tfjs_import_graph(Reading *reading, Json file, NamedTensors weights) {
    Context *context = reading->context;
    Arena *arena = context->arena;
    GraphModel model = {context, reading->content.size, .weights.arena = arena,
                        .nodes.arena = arena};
    FOR_EACH_ITEM (const NamedTensor, weight, weights)
        map_put(&model.weights, weight->name, &weight->tensor);
    model.graph = json_is_null(file)
                      ? proto_decode(arena, SCHEMA(GraphDef), reading->content)
                      : read_message(&model, SCHEMA(GraphDef), json_get(file, "modelTopology"));
    fill_constants(&model, model.graph->node.items, model.graph->node.count);
    FOR_EACH_ITEM (const FunctionDef, function, model.graph->library->function)
        fill_constants(&model, function->node_def.items, function->node_def.count);
    FOR_EACH_ITEM (const NodeDef, node, model.graph->node)
        map_put(&model.nodes, node->name, node);

    Json stored = json_find(json_find(file, "userDefinedMetadata"), "signature");
    if (json_kind(stored) != JSON_OBJECT)
        stored = json_find(file, "signature");
    join_initializer(&model, file, json_find(stored, "inputs"));
    StoredSignature signature = {read_endpoints(&model, json_find(stored, "inputs"), true),
                                 read_endpoints(&model, json_find(stored, "outputs"), false)};
    MetaGraphDef *meta = proto_defaults(arena, SCHEMA(MetaGraphDef));
    meta->graph_def = model.graph;
    tensorflow_build_model(tensorflow_reader_create(reading, meta, NULL), &signature);
}
