// From a model's JSON to its tree of layers.
#include "import/keras/model.h"

#include <ctype.h>
#include <string.h>

enum { MOST_OUTPUTS_OF_A_CALL = 4096, MOST_LAYERS = 1 << 19 };

Layer *keras_part(const Layer *layer, const char *role) {
    for (size_t i = 0; i < layer->parts.count; i++)
        if (string_equal(layer->parts.items[i]->role, role))
            return layer->parts.items[i];
    return NULL;
}

const char *keras_snake_case(Arena *arena, const char *class_name) {
    Text text = {.arena = arena};
    const unsigned char *name = (const unsigned char *)class_name;
    for (size_t i = 0; name[i]; i++) {
        if (i && isupper(name[i]) && (islower(name[i - 1]) || islower(name[i + 1])))
            text_append(&text, "_");
        text_format(&text, "%c", tolower(name[i]));
    }
    return text_string(&text);
}

const char *keras_renamed(const char *const (*table)[2], size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (string_equal(table[i][0], name))
            return table[i][1];
    return name;
}

// Whether the class or function is Keras's own. Older files don't say.
static bool is_built_in(Json description) {
    static const char *const packages[] = {"keras", "tf_keras", "keras_core", "tensorflow", NULL};
    const char *module = json_string_or(json_find(description, "module"), NULL);
    const char *registered = json_string_or(json_find(description, "registered_name"), NULL);
    if (!module || !*module)
        return !registered;
    return string_index(packages, string_split(description.context->arena, module, '.').items[0]) >=
           0;
}

static bool concerns_only_training(const char *key) {
    static const char *const keys[] = {"name", "trainable", "seed", "rng_type", "autocast", NULL};
    return string_index(keys, key) >= 0 || string_ends_with(key, "_initializer") ||
           string_ends_with(key, "_regularizer") || string_ends_with(key, "_constraint");
}

static void add_part(Keras *keras, Layer *layer, Json description, const char *role) {
    Layer *part = keras_parse_layer(keras, description);
    part->role = role;
    PUSH(keras->context->arena, layer->parts, part);
}

static void add_parts(Keras *keras, Layer *layer, Json descriptions) {
    for (size_t i = 0; i < json_count(descriptions); i++)
        add_part(keras, layer, json_at(descriptions, i), NULL);
}

// Reads an entry that is a layer or a function, and returns false for any other.
static bool parse_object_entry(Keras *keras, Layer *layer, const char *key, Json entry) {
    static const char *const roles[] = {"layer", "backward_layer", "cell", "activation", NULL};
    if (json_kind(entry) != JSON_OBJECT || json_is_null(json_find(entry, "class_name")))
        return false;
    Json config = json_find(entry, "config");
    if (json_kind(config) == JSON_STRING && is_built_in(entry)) {
        argument_set(keras->context->arena, &layer->config, key, argument_parse(config, false));
        return true;
    }
    if (json_kind(config) == JSON_STRING || string_index(roles, key) < 0)
        return false;
    add_part(keras, layer, entry, key);
    return true;
}

// Keras 1 stores byte code as it is, which is no text.
static bool holds_python(const Layer *layer, Json config, const char *key) {
    if (!string_equal(layer->class_name, "Lambda"))
        return false;
    const char *kind = json_string_or(json_find(config, "output_shape_type"), "raw");
    return string_equal(key, "function") || string_equal(key, "arguments") ||
           (string_equal(key, "output_shape") && !string_equal(kind, "raw"));
}

static void parse_config(Keras *keras, Layer *layer, Json config) {
    Strings keys = json_keys(config);
    FOR_EACH (const char *, key, keys) {
        Json entry = json_find(config, key);
        bool is_list_of_layers = json_kind(entry) == JSON_ARRAY && json_count(entry) &&
                                 json_kind(json_at(entry, 0)) == JSON_OBJECT &&
                                 (string_equal(key, "layers") || string_equal(key, "cells"));
        if (is_list_of_layers) {
            // TensorFlow.js repeats the settings of a layer's cell among the layer's own.
            if (json_is_null(json_find(config, "cell")))
                add_parts(keras, layer, entry);
        } else if (holds_python(layer, config, key)) {
            continue;
        } else if (!concerns_only_training(key) && !parse_object_entry(keras, layer, key, entry)) {
            Argument value = argument_parse(entry, false);
            value.key = key;
            PUSH(keras->context->arena, layer->config.items, value);
        }
    }
}

// A backward layer that the file leaves out is like the forward one.
static void complete_bidirectional(Keras *keras, Layer *layer, Json config) {
    Arena *arena = keras->context->arena;
    Layer *forward = keras_part(layer, "layer");
    REQUIRE(keras->context, forward, "layer '%s' wraps no layer", layer->name);
    forward->role = "forward_layer";
    Layer *backward = keras_part(layer, "backward_layer");
    if (!backward) {
        // Its cell is no second mention of the forward layer's cell, whatever the file's ids say.
        Map shared = keras->shared_layers;
        keras->shared_layers = (Map){.arena = arena};
        backward = keras_parse_layer(keras, json_get(config, "layer"));
        keras->shared_layers = shared;
        backward->role = "backward_layer";
        bool is_reversed = argument_is_true(argument_find(&forward->config, "go_backwards"), false);
        argument_set(arena, &backward->config, "go_backwards", argument_of_integer(!is_reversed));
    }
    layer->parts = (Layers){0};
    PUSH(arena, layer->parts, forward);
    PUSH(arena, layer->parts, backward);
}

// `dtype` is a name, or a policy that has one.
static void parse_precision(Keras *keras, Layer *layer) {
    const Argument *policy = argument_find(&layer->config, "dtype");
    const Argument *inside = argument_find(policy, "config");
    const char *name = argument_string(inside->kind ? argument_find(inside, "name") : policy);
    if (!name)
        name = argument_string(argument_find(inside, "mode"));
    Element element =
        name && !argument_find(inside, "mode")->kind ? element_named(name) : ELEMENT_NONE;
    layer->element = element && element_is_float(element) ? element : ELEMENT_FLOAT32;
    if (name && string_starts_with(name, "mixed_"))
        layer->mixed = element_named(name + strlen("mixed_"));
    else if (policy->kind && !element && !(name && keras_parse_storage(keras, layer, name)))
        layer->problem = string_format(
            keras->context->arena,
            "its dtype policy (%s) is not supported. If Keras quantized the model, convert the "
            "float one, with --quantize",
            name ? name : "quantized");
}

// Keras 1 and 2 list a call's tensors, and put its keywords behind each of them.
static Json old_keywords(Json node) {
    while (json_kind(node) == JSON_ARRAY && json_count(node)) {
        if (json_kind(json_at(node, 0)) == JSON_STRING)
            return json_count(node) == 4 ? json_at(node, 3) : (Json){node.context};
        node = json_at(node, 0);
    }
    Strings keys = json_kind(node) == JSON_OBJECT ? json_keys(node) : (Strings){0};
    return keys.count ? old_keywords(json_find(node, keys.items[0])) : (Json){node.context};
}

static Invocation parse_invocation(Keras *keras, const Layer *layer, Json node) {
    if (json_kind(node) == JSON_OBJECT && !json_is_null(json_find(node, "args")))
        return (Invocation){argument_parse(json_get(node, "args"), false),
                            argument_parse(json_find(node, "kwargs"), false)};
    Invocation invocation = {{ARGUMENT_LIST}, argument_parse(old_keywords(node), true)};
    Argument first = argument_parse(node, true);
    if (string_equal(layer->class_name, "TensorFlowOpLayer"))
        return (Invocation){keras_graph_operands(keras, layer, &first)};
    // A lone tensor is put in a list, except for the TensorFlow functions.
    if (layer->kind != LAYER_OPERATOR && first.kind == ARGUMENT_LIST && first.items.count == 1)
        first = first.items.items[0];
    PUSH(keras->context->arena, invocation.positional.items, first);
    return invocation;
}

// Checks every reference to a tensor, and counts the outputs of each call.
//
// Some versions count a nested model's own definition as its first call, and some do so only in
// the list of outputs. Each call is used, so where they do, the last one's number is one too high.
static void link_references(Keras *keras, const Layer *model, Arguments references) {
    Context *context = keras->context;
    Map layers = {.arena = context->arena};
    Map shifted = {.arena = context->arena};
    FOR_EACH (const Layer *, part, model->parts) {
        REQUIRE(context, !map_get(&layers, part->name), "two layers are called '%s'", part->name);
        map_put(&layers, part->name, part);
    }
    FOR_EACH (const Argument *, tensor, references) {
        const Layer *layer = map_get(&layers, tensor->text);
        REQUIRE(context, layer, "model '%s' uses a layer '%s' that it doesn't have", model->name,
                tensor->text);
        if (layer->kind >= LAYER_SEQUENTIAL && tensor->integer == (int64_t)layer->invocations.count)
            map_put(&shifted, layer->name, layer);
    }
    FOR_EACH (Argument *, tensor, references) {
        const Layer *layer = map_get(&layers, tensor->text);
        if (map_get(&shifted, layer->name) && tensor->integer > 0)
            tensor->integer--;
        bool is_input = !layer->invocations.count && !tensor->integer && !tensor->output;
        REQUIRE(context,
                is_input || ((uint64_t)tensor->integer < layer->invocations.count &&
                             (uint64_t)tensor->output < MOST_OUTPUTS_OF_A_CALL),
                "model '%s' uses a result that layer '%s' doesn't give", model->name, layer->name);
        if (!is_input) {
            int64_t *count = &layer->invocations.items[tensor->integer].output_count;
            *count = MAXIMUM(*count, tensor->output + 1);
        }
    }
}

static void append_tensors(Arena *arena, Arguments *references, const Argument *argument) {
    Arguments tensors = argument_tensors(arena, argument);
    PUSH_ALL(arena, *references, tensors.items, tensors.count);
}

// Keras 3 counts the definition of a functional model only in the list of outputs.
static void unshift_outputs(Keras *keras, Layer *model) {
    Arguments outputs = argument_tensors(keras->context->arena, &model->outputs);
    Map nested = {.arena = keras->context->arena};
    for (size_t i = 0; i < model->parts.count; i++)
        if (model->parts.items[i]->kind == LAYER_FUNCTIONAL)
            map_put(&nested, model->parts.items[i]->name, model->parts.items[i]);
    for (size_t i = 0; i < outputs.count; i++)
        if (outputs.items[i]->integer > 0 && map_get(&nested, outputs.items[i]->text))
            outputs.items[i]->integer--;
}

// Keras 3.2 saves every operand as the result of its layer's first call, whichever it was.
static void refuse_lost_calls(Keras *keras, const Layer *model, Arguments operands) {
    Map shared = {.arena = keras->context->arena};
    for (size_t i = 0; i < model->parts.count; i++)
        if (model->parts.items[i]->invocations.count > 1)
            map_put(&shared, model->parts.items[i]->name, model);
    for (size_t i = 0; i < operands.count; i++)
        REQUIRE(keras->context, !map_get(&shared, operands.items[i]->text),
                "Keras 3.2 didn't save which call of the shared layer '%s' each layer uses; build "
                "the model in another release, load these weights, and save it again",
                operands.items[i]->text);
}

static void parse_connections(Keras *keras, Layer *model, Json config) {
    Arena *arena = keras->context->arena;
    Json descriptions = json_get(config, "layers");
    Arguments references = {0};
    REQUIRE(keras->context, json_count(descriptions) == model->parts.count,
            "model '%s' has a malformed list of layers", model->name);
    for (size_t i = 0; i < model->parts.count; i++) {
        Layer *part = model->parts.items[i];
        Json nodes = json_find(json_at(descriptions, i), "inbound_nodes");
        for (size_t j = 0; j < json_count(nodes); j++) {
            Invocation invocation = parse_invocation(keras, part, json_at(nodes, j));
            REQUIRE(keras->context,
                    invocation.positional.kind == ARGUMENT_LIST &&
                        invocation.keywords.kind != ARGUMENT_TENSOR,
                    "a call of layer '%s' is malformed", part->name);
            append_tensors(arena, &references, &invocation.positional);
            append_tensors(arena, &references, &invocation.keywords);
            PUSH(arena, part->invocations, invocation);
        }
    }
    if (keras->version == 3 && keras->minor_version == 2)
        refuse_lost_calls(keras, model, references);
    model->inputs = argument_parse(json_get(config, "input_layers"), true);
    model->outputs = argument_parse(json_get(config, "output_layers"), true);
    if (keras->version >= 3)
        unshift_outputs(keras, model);
    append_tensors(arena, &references, &model->inputs);
    append_tensors(arena, &references, &model->outputs);
    link_references(keras, model, references);
}

// Whether it is of keras.ops, where some classes have the names of layers. An .h5 file doesn't say,
// but an operator can't be trained. A few layers don't say that they can either.
static bool is_operator(const Keras *keras, const char *class_name, Json description) {
    const char *module = json_string_or(json_find(description, "module"), NULL);
    if (module)
        return strstr(module, ".ops") != NULL;
    const char *operation = string_format(keras->context->arena, "ops.%s", class_name);
    return keras->version >= 3 &&
           json_is_null(json_find(json_get(description, "config"), "trainable")) &&
           (import_row_named(keras->reading->operators, operation) ||
            !import_row_named(keras->reading->operators, class_name));
}

// Classes of widely used packages that compute what a row does, and have its settings.
static const char *const well_known[][2] = {
    {"FixedDropout", "Dropout"},                      // efficientnet
    {"QuantizeLayer", "QuantizeLayer"},               // Model Optimization Toolkit
    {"SyncBatchNormalization", "BatchNormalization"}, // tf.keras.layers.experimental
    {"TpuBatchNormalization", "BatchNormalization"},  // TensorFlow's own models
};

// Sets the layer's kind and the name of its row.
static void classify(Keras *keras, Layer *layer, Json description) {
    static const char *const functional[] = {"Functional", "Model", NULL};
    Arena *arena = keras->context->arena;
    // As some releases save them.
    static const char *const other_names[][2] = {{"BatchNormalizationV1", "BatchNormalization"},
                                                 {"GroupQueryAttention", "GroupedQueryAttention"}};
    layer->operation = keras_renamed(other_names, COUNT_OF(other_names), layer->class_name);
    layer->may_be_python = !is_built_in(description) ||
                           json_is_null(json_find(description, "module")) ||
                           string_equal(layer->class_name, "Lambda");
    const char *known = keras_renamed(well_known, COUNT_OF(well_known), layer->class_name);
    if (known != layer->class_name) {
        layer->operation = known;
    } else if (!is_built_in(description)) {
        if (import_row_named(keras->reading->operators, layer->operation))
            layer->operation = string_format(arena, "%s (custom)", layer->class_name);
    } else if (string_equal(layer->class_name, "Sequential")) {
        layer->kind = LAYER_SEQUENTIAL;
    } else if (string_index(functional, layer->class_name) >= 0) {
        layer->kind = LAYER_FUNCTIONAL;
        layer->operation = "Functional";
    } else if (is_operator(keras, layer->class_name, description)) {
        layer->kind = LAYER_OPERATOR;
        layer->operation = string_format(arena, "ops.%s", layer->class_name);
    }
}

static void share(Keras *keras, Layer *layer, Json description) {
    Json id = json_find(description, "shared_object_id");
    layer->original = layer;
    if (json_is_null(id))
        return;
    void **slot = map_slot(&keras->shared_layers, bytes_of_string(json_text(id)));
    Layer *first = *slot;
    if (first && string_equal(first->operation, layer->operation) &&
        string_equal(first->name, layer->name)) {
        *layer = *first;
        memset(&layer->invocations, 0, sizeof layer->invocations);
    } else {
        *slot = layer;
    }
}

Layer *keras_parse_layer(Keras *keras, Json description) {
    REQUIRE(keras->context, keras->layer_count++ < MOST_LAYERS, "the model has too many layers");
    Layer *layer = NEW(keras->context->arena, Layer);
    Json config = json_get(description, "config");
    layer->class_name = json_string(json_get(description, "class_name"));
    layer->name = json_string_or(json_find(description, "name"), NULL);
    layer->config.kind = ARGUMENT_DICTIONARY;
    classify(keras, layer, description);
    if (layer->kind == LAYER_SEQUENTIAL && json_kind(config) == JSON_ARRAY) {
        add_parts(keras, layer, config);
        config = (Json){keras->context};
    }
    if (!layer->name)
        layer->name = json_string_or(json_find(config, "name"), layer->class_name);
    layer->is_trainable = json_boolean_or(json_find(config, "trainable"), true);
    parse_config(keras, layer, config);
    if (keras->version == 1)
        keras_upgrade_layer(keras, layer);
    layer->element = ELEMENT_FLOAT32;
    if (layer->kind == LAYER_PLAIN)
        parse_precision(keras, layer);
    keras_unwrap_operator(keras, layer);
    if (string_equal(layer->operation, "Bidirectional"))
        complete_bidirectional(keras, layer, config);
    if (layer->kind == LAYER_FUNCTIONAL) {
        REQUIRE(keras->context, !json_is_null(json_find(config, "layers")),
                "model '%s' is a Python subclass, and Python is never run. Export a SavedModel "
                "with model.export() and convert that",
                layer->name);
        parse_connections(keras, layer, config);
    }
    keras_list_weights(keras, layer);
    keras_list_quantizers(keras, layer);
    share(keras, layer, description);
    return layer;
}
