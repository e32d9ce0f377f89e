// MXNet: from the nodes of a symbol file, of any release, to source nodes.
#include "formats/format.h"
#include "formats/mxnet/read/reader.h"
#include "wire/json.h"

#include <string.h>

enum { MOST_OUTPUTS = 1 << 12 };

// The inputs of these, after the first, are weights. Those of the losses are labels.
static const char *const weighted[] = {"Convolution",
                                       "Convolution_v1",
                                       "Deconvolution",
                                       "FullyConnected",
                                       "BatchNorm",
                                       "BatchNorm_v1",
                                       "InstanceNorm",
                                       "LayerNorm",
                                       "LeakyReLU",
                                       "_contrib_SyncBatchNorm",
                                       NULL};
static const char *const losses[] = {"SoftmaxOutput",
                                     "Softmax",
                                     "LinearRegressionOutput",
                                     "MAERegressionOutput",
                                     "LogisticRegressionOutput",
                                     NULL};

typedef struct {
    Json json;
    const char *name;
    SourceNode *node; // NULL for a variable
} Entry;

typedef struct {
    Context *context;
    Entry *entries;
    size_t count;
    Map taken; // names
} Symbol;

int mxnet_axis(Import *import, const char *name, int fallback) {
    return axis_checked(import->context, import_integer(import, name, fallback),
                        value_rank(import_input(import, 0)));
}

// Up to release 0.8 they are `param`, and `attr` is the user's own; then `attr`; from 1.0 `attrs`.
static Json attributes_of(Json node) {
    Json found = json_find(node, "attrs");
    found = json_is_null(found) ? json_find(node, "param") : found;
    return json_is_null(found) ? json_find(node, "attr") : found;
}

// A value is what Python printed: `3`, `True`, `(3, 3)`, `[1L,2L]` or `None`, which gives no items.
static Strings items_of(Json value) {
    Arena *arena = value.context->arena;
    const char *text = json_is_null(value)               ? ""
                       : json_kind(value) == JSON_STRING ? json_string(value)
                                                         : json_text(value);
    Strings items = {0};
    for (const char *at = string_equal(text, "None") ? "" : text; *at;) {
        size_t length = strcspn(at, "()[], \t");
        bool is_long = length > 1 && at[length - 1] == 'L' && strchr("0123456789", at[length - 2]);
        if (length)
            PUSH(arena, items,
                 string_from_bytes(arena, (Bytes){(const uint8_t *)at, length - is_long}));
        at += MAXIMUM(length, 1);
    }
    return items;
}

static bool is_for_training(const char *key) {
    static const char *const keys[] = {"workspace", "ctx_group", "force_mirroring", "mirror_stage",
                                       NULL};
    return string_starts_with(key, "__") || string_starts_with(key, "cudnn_") ||
           string_ends_with(key, "lr_mult") || string_ends_with(key, "wd_mult") ||
           string_index(keys, key) >= 0;
}

static void add_attributes(Context *context, SourceNode *node, Json attributes) {
    Strings keys = json_keys(attributes);
    for (size_t i = 0; i < keys.count; i++) {
        Strings items = items_of(json_find(attributes, keys.items[i]));
        if (items.count && !is_for_training(keys.items[i]))
            PUSH(context->arena, node->attributes,
                 (SourceAttribute){keys.items[i], SOURCE_STRINGS, items.count,
                                   .strings = items.items});
    }
}

// From [node, output, version].
static const Entry *entry_at(const Symbol *symbol, Json link) {
    int64_t index = json_integer(json_at(link, 0));
    REQUIRE(symbol->context, index >= 0 && (uint64_t)index < symbol->count,
            "it refers to node %lld, but has only %zu", (long long)index, symbol->count);
    return &symbol->entries[index];
}

// A node's first output has the node's name, and the others MXNet's names for them.
static const char *operand_name(const Symbol *symbol, Json link) {
    Arena *arena = symbol->context->arena;
    const Entry *entry = entry_at(symbol, link);
    int64_t output = json_integer(json_at(link, 1));
    REQUIRE(symbol->context, output >= 0 && output < (entry->node ? MOST_OUTPUTS : 1),
            "it refers to output %lld of '%s', which has no such output", (long long)output,
            entry->name);
    if (!entry->node)
        return entry->name;
    Strings *outputs = &entry->node->outputs;
    while (outputs->count <= (size_t)output)
        PUSH(arena, *outputs, string_format(arena, "%s_output%zu", entry->name, outputs->count));
    return outputs->items[output];
}

static void add_inputs(const Symbol *symbol, const Entry *entry) {
    Arena *arena = symbol->context->arena;
    SourceNode *node = entry->node;
    Json links = json_find(entry->json, "inputs");
    Json sampling = json_find(attributes_of(entry->json), "sample_type");
    bool has_weights = string_index(weighted, node->operation) >= 0 ||
                       string_equal(json_string_or(sampling, NULL), "bilinear");
    size_t count = json_count(links);
    count = string_index(losses, node->operation) >= 0 ? MINIMUM(count, 1) : count;
    Strings *weights = NEW(arena, Strings);
    for (size_t i = 0; i < count; i++) {
        const Entry *input = entry_at(symbol, json_at(links, i));
        bool is_weight = has_weights && i && !input->node;
        PUSH(arena, *weights, is_weight ? input->name : NULL);
        PUSH(arena, node->inputs, is_weight ? NULL : operand_name(symbol, json_at(links, i)));
    }
    // Before release 0.9 the running statistics were not in the graph.
    if (strstr(node->operation, "BatchNorm") && count == 3) {
        const char *name = json_string(json_get(entry->json, "name"));
        PUSH(arena, *weights, string_format(arena, "%s_moving_mean", name));
        PUSH(arena, *weights, string_format(arena, "%s_moving_var", name));
    }
    node->data = weights;
}

// Nodes may share a name. Variables that do are one; of operators the last, which is nearest to
// the outputs, keeps it.
static void name_entries(Symbol *symbol, MxnetModel *model) {
    for (Entry *entry = symbol->entries; entry < symbol->entries + symbol->count; entry++)
        if (!entry->node)
            map_put(&model->variables, entry->name, entry);
    for (size_t i = symbol->count; i-- > 0;) {
        Entry *entry = &symbol->entries[i];
        if (!entry->node)
            continue;
        while (!*entry->name || map_get(&symbol->taken, entry->name) ||
               map_get(&model->variables, entry->name))
            entry->name = string_format(symbol->context->arena, "%s_%zu", entry->name, i);
        map_put(&symbol->taken, entry->name, entry);
        entry->node->name = entry->name;
        PUSH(symbol->context->arena, entry->node->outputs, entry->name);
    }
}

static Symbol describe(MxnetModel *model, Json nodes, SourceGraph *graph) {
    Context *context = nodes.context;
    size_t count = json_count(nodes);
    Symbol symbol = {context, NEW_ARRAY(context->arena, Entry, count), count, {context->arena}};
    graph->nodes = NEW_ARRAY(context->arena, SourceNode, count);
    for (size_t i = 0; i < count; i++) {
        Entry *entry = &symbol.entries[i];
        entry->json = json_at(nodes, i);
        entry->name = json_string(json_get(entry->json, "name"));
        const char *operation = json_string(json_get(entry->json, "op"));
        if (string_equal(operation, "null"))
            continue;
        entry->node = &graph->nodes[graph->node_count++];
        entry->node->operation = operation;
        add_attributes(context, entry->node, attributes_of(entry->json));
    }
    name_entries(&symbol, model);
    for (size_t i = 0; i < count; i++)
        if (symbol.entries[i].node)
            add_inputs(&symbol, &symbol.entries[i]);
    return symbol;
}

// One of the hints that a variable may carry, such as "__shape__".
static Json hint_of(const Entry *variable, const char *key) {
    Json hint = json_find(json_find(variable->json, "attr"), key);
    return json_is_null(hint) ? json_find(attributes_of(variable->json), key) : hint;
}

// Its rank is 0 if there is none. A size below 1 is free.
static Shape declared_shape(Context *context, const Entry *variable) {
    Strings sizes = items_of(hint_of(variable, "__shape__"));
    Shape shape = {0};
    for (size_t i = 0; i < sizes.count; i++) {
        int64_t size;
        REQUIRE(context, string_to_integer(sizes.items[i], &size),
                "the shape of '%s' has the size '%s'", variable->name, sizes.items[i]);
        const char *symbol =
            i ? string_format(context->arena, "%s_%zu", variable->name, i) : "batch";
        shape_append(context, &shape,
                     size > 0 ? dim_checked(context, size) : dim_symbol(context, symbol));
    }
    return shape;
}

static bool has_requested_shape(const Reading *reading, const char *name) {
    for (size_t i = 0; i < reading->shapes.count; i++)
        if (string_equal(reading->shapes.items[i].name, name))
            return true;
    return false;
}

// The file doesn't tell its inputs from its parameters, other than by how those are trained.
static bool is_input(const MxnetModel *model, const Entry *variable) {
    if (string_equal(variable->name, "data") || has_requested_shape(model->reading, variable->name))
        return true;
    return !map_get(&model->parameters.tensors, variable->name) &&
           json_is_null(hint_of(variable, "__init__")) &&
           json_is_null(hint_of(variable, "__lr_mult__")) &&
           json_is_null(hint_of(variable, "__wd_mult__"));
}

static Value *declare_input(Reading *reading, const Entry *variable) {
    Context *context = reading->context;
    Shape shape = declared_shape(context, variable);
    REQUIRE(context, shape.rank || reading->shapes.count || reading->fixed.count,
            "the file gives no shape for the input '%s'; give one, as in --shape %s=1,3,224,224",
            variable->name, variable->name);
    int64_t flag = 0;
    string_to_integer(json_string_or(hint_of(variable, "__dtype__"), "0"), &flag);
    return reading_input(reading, variable->name, mxnet_element(context, MAXIMUM(flag, 0)),
                         shape.rank ? &shape : NULL, NULL);
}

static Value *find_variable(void *reader, Scope *scope, const char *name) {
    MxnetModel *model = reader;
    Context *context = model->reading->context;
    const Entry *variable = map_get(&model->variables, name);
    if (!variable)
        return NULL;
    if (is_input(model, variable))
        return declare_input(model->reading, variable);
    if (!model->parameters.is_random)
        return build_constant(scope->builder, mxnet_parameter(context, &model->parameters, name));
    Shape shape = declared_shape(context, variable);
    REQUIRE(context, shape.rank && shape_is_known(&shape),
            "the file gives no shape for '%s', so it can't be filled at random", name);
    int64_t sizes[MAX_RANK];
    shape_required(context, &shape, sizes, name);
    Tensor tensor = random_weights(context, name, 0, WEIGHT_FACTOR, shape.rank, sizes);
    return build_constant(scope->builder, &tensor);
}

// An added row gets the weights of a layer as inputs, where the file has them.
static void expose_weights(Import *import) {
    const MxnetModel *model = import->reader;
    const Strings *weights = import->node->data;
    for (int i = 0; i < import->input_count; i++)
        if (weights->items[i])
            import->inputs[i] =
                build_constant(import->builder, mxnet_parameter(import->context, &model->parameters,
                                                                weights->items[i]));
}

// MXNet's own name for a first output, `fc1_output`, stands for `fc1`.
static void shorten_name(const Symbol *symbol, const char **name) {
    if (!*name || map_get(&symbol->taken, *name) ||
        !(string_ends_with(*name, "_output") || string_ends_with(*name, "_output0")))
        return;
    Bytes stem = {(const uint8_t *)*name, (size_t)(strrchr(*name, '_') - *name)};
    const Entry *entry = map_find(&symbol->taken, stem);
    *name = entry ? entry->name : *name;
}

// Inputs are declared when they are first used, so that a part of a model asks only for its own.
// This puts them in the file's order.
static void order_inputs(const Symbol *symbol, Graph *graph) {
    Map waiting = {.arena = symbol->context->arena};
    FOR_EACH (Value *, input, graph->inputs)
        map_put(&waiting, input->name, input);
    for (size_t i = 0, placed = 0; i < symbol->count; i++) {
        Value *input = map_get(&waiting, symbol->entries[i].name);
        if (!input)
            continue;
        graph->inputs.items[placed++] = input;
        map_put(&waiting, input->name, NULL);
    }
}

static void read_symbol(Reading *reading) {
    Context *context = reading->context;
    REQUIRE(context, !string_ends_with(reading->path, ".params"),
            "this holds only weights; give the model's -symbol.json file, and this with --weights");
    Json root = json_parse(context, reading->content);
    MxnetModel model = {reading, mxnet_parameters_open(reading), {context->arena}};
    SourceGraph graph = {.reader = &model, .find = find_variable, .expose = expose_weights};
    Symbol symbol = describe(&model, json_get(root, "nodes"), &graph);
    Json heads = json_get(root, "heads");
    Strings outputs = {0};
    for (size_t i = 0; i < json_count(heads); i++)
        PUSH(context->arena, outputs, operand_name(&symbol, json_at(heads, i)));
    for (size_t i = 0; i < reading->outputs.count; i++)
        shorten_name(&symbol, &reading->outputs.items[i]);
    for (size_t i = 0; i < reading->inputs.count; i++)
        shorten_name(&symbol, &reading->inputs.items[i]);
    for (size_t i = 0; i < reading->shapes.count; i++)
        shorten_name(&symbol, &reading->shapes.items[i].name);

    source_import_model(reading, &graph, scope_create(reading->builder, NULL), outputs);
    if (!reading->inputs.count)
        order_inputs(&symbol, reading->builder->graph);
}

static bool has_word(Bytes text, const char *word) {
    size_t length = strlen(word);
    for (size_t i = 0; i + length <= text.size; i++)
        if (memcmp(text.data + i, word, length) == 0)
            return true;
    return false;
}

static Likeness detect(Context *context, const char *path, Bytes content) {
    enum { SEARCHED = 1 << 16 };
    Bytes start = {content.data, MINIMUM(content.size, SEARCHED)};
    bool is_text = start.size && !memchr(start.data, 0, start.size);
    if (is_text && (has_word(start, "\"arg_nodes\"") ||
                    (has_word(start, "\"nodes\"") && has_word(start, "\"op\"") &&
                     has_word(start, "\"null\""))))
        return SURELY_THIS_FORMAT;
    bool has_ending = string_ends_with(path, "-symbol.json") || string_ends_with(path, ".params");
    return has_ending ? MAYBE_THIS_FORMAT : NOT_THIS_FORMAT;
}

static const Setting settings[] = {RANDOM_WEIGHTS_SETTING, {0}};

IMPORT_TABLES(mxnet_imports, mxnet_detection_imports, mxnet_elementwise_imports,
              mxnet_movement_imports, mxnet_normalization_imports, mxnet_window_imports);

const Format mxnet_format = {.name = "mxnet",
                             .title = "MXNet",
                             .endings = ".json",
                             .read_settings = settings,
                             .detect = detect,
                             .read = read_symbol,
                             .operators = mxnet_imports};
