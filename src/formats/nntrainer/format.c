// NNTrainer: the model's interface, the keys that all layers have, and the end of the weights file.
#include "formats/format.h"
#include "formats/nntrainer/read/reader.h"
#include "wire/ini.h"

#include <string.h>

enum { MOST_COUNTER_BYTES = 16 };

// A model's input has the name of the layer that reads it, so that layer's result needs another.
static const char *result_name(Arena *arena, const NntrainerLayer *layer, int output) {
    const char *name = layer->section->name;
    name = layer->is_entry ? string_format(arena, "%s/output", name) : name;
    return output ? string_format(arena, "%s(%d)", name, output) : name;
}

static Strings input_names(Context *context, const NntrainerLayer *layer) {
    Strings names = {0};
    FOR_EACH_ITEM (const NntrainerLink, link, layer->producers)
        PUSH(context->arena, names, result_name(context->arena, link->layer, link->output));
    if (!layer->is_entry)
        return names;
    PUSH(context->arena, names, layer->section->name);
    size_t count = nntrainer_items(context, layer->section, "input_shape").count;
    for (size_t i = 1; i < count; i++)
        PUSH(context->arena, names, string_format(context->arena, "%s(%zu)", names.items[0], i));
    return names;
}

static int64_t integer_of(Context *context, const NntrainerSection *section, const char *key,
                          int64_t highest) {
    const char *text = nntrainer_value(section, key);
    int64_t integer = 1;
    REQUIRE(context,
            !text || (string_to_integer(text, &integer) && integer > 0 && integer <= highest),
            "line %d: the %s of [%s] must be a number from 1 to %lld, but is '%s'", section->line,
            key, section->name, (long long)highest, text);
    return integer;
}

static int output_count_of(Context *context, const NntrainerLayer *layer) {
    int count = string_equal(layer->type, "lstmcell") ? 2 : 1;
    if (string_equal(layer->type, "split")) {
        REQUIRE(context, layer->consumers.count || nntrainer_value(layer->section, "split_number"),
                "line %d: [%s] gives outputs of the model, so nnferry needs its split_number",
                layer->section->line, layer->section->name);
        count = (int)integer_of(context, layer->section, "split_number", NNTRAINER_MOST_OUTPUTS);
    }
    for (size_t i = 0; i < layer->consumers.count; i++)
        count = MAXIMUM(count, layer->consumers.items[i].output + 1);
    return count;
}

static Strings result_names(Context *context, const NntrainerLayer *layer) {
    Strings names = {0};
    for (int i = 0, count = output_count_of(context, layer); i < count; i++)
        PUSH(context->arena, names, result_name(context->arena, layer, i));
    return names;
}

static SourceNode node_of(Context *context, const NntrainerLayer *layer) {
    const NntrainerSection *section = layer->section;
    SourceNode node = {section->name, layer->type, input_names(context, layer),
                       result_names(context, layer), .data = layer};
    FOR_EACH (const char *, key, section->keys) {
        Strings items = nntrainer_items(context, section, key);
        PUSH(context->arena, node.attributes,
             (SourceAttribute){key, SOURCE_STRINGS, items.count, .strings = items.items,
                               .was_read = string_ends_with(key, "_initializer")});
    }
    return node;
}

static void declare_inputs(Reading *reading, const NntrainerDescription *description,
                           Scope *scope) {
    Context *context = reading->context;
    Dim batch = dim_of(integer_of(context, description->model, "batch_size", INT32_MAX));
    Location location = context->location;
    FOR_EACH (const NntrainerLayer *, layer, description->entries) {
        context->location = (Location){location.file, layer->section->name, layer->type};
        Strings names = input_names(context, layer);
        Strings shapes = nntrainer_items(context, layer->section, "input_shape");
        for (size_t j = 0; j < names.count; j++) {
            Shape shape = nntrainer_shape(context, shapes.count ? shapes.items[j] : "1");
            shape.dims[0] = batch;
            scope_define(scope, names.items[j],
                         reading_input(reading, names.items[j], ELEMENT_FLOAT32,
                                       shapes.count ? &shape : NULL, NULL));
        }
    }
    context->location = location;
}

static Element element_spelled(Context *context, const char *word) {
    REQUIRE(context, string_equal(word, "fp32") || string_equal(word, "fp16"),
            "nnferry reads the tensor types FP32 and FP16, but not '%s'", word);
    return string_equal(word, "fp16") ? ELEMENT_FLOAT16 : ELEMENT_FLOAT32;
}

// `save_path` names the weights, unless it leads elsewhere, as one from another machine does.
static const char *saved_weights(Reading *reading, const NntrainerSection *model) {
    Context *context = reading->context;
    const char *saved = nntrainer_value(model, "save_path");
    if (reading->weights || !saved)
        return NULL;
    const char *folder = path_folder(context, reading->path);
    saved = *saved == '/' || strstr(saved, "..") ? path_name(saved) : saved;
    return file_exists(context, path_join(context, folder, saved))
               ? path_inside(context, folder, saved)
               : NULL;
}

static NntrainerNetwork network_of(Reading *reading, const NntrainerSection *model) {
    Context *context = reading->context;
    Strings given = nntrainer_items(context, model, "model_tensor_type");
    Strings types = string_split(context->arena, given.count ? given.items[0] : "fp32-fp32", '-');
    REQUIRE(context, types.count == 2, "model_tensor_type must be two types, as in FP32-FP32");
    return (NntrainerNetwork){weight_stream_open(reading, ".bin", saved_weights(reading, model)),
                              element_spelled(context, types.items[0]),
                              element_spelled(context, types.items[1])};
}

// After the weights may come Adam's state and two counters. Early releases wrote that state, two
// numbers for each weight, without its name, and other counters.
static void check_tail(const WeightStream *weights, Bytes tail) {
    if (!tail.size || tail.size == 2 * sizeof(uint32_t) || bytes_start_with(tail, "adam"))
        return;
    size_t state = tail.size >= 2 * weights->offset ? 2 * weights->offset : 0;
    if (tail.size - state > MOST_COUNTER_BYTES)
        weight_stream_refuse_tail(weights);
    notice(weights->context, "the last %zu bytes of %s were taken for the state of training",
           tail.size, weights->name);
}

static void read_common_keys(Import *import) {
    static const char *const stepwise[] = {"fully_connected", "activation", "dropout", "identity",
                                           NULL};
    Context *context = import->context;
    NntrainerNetwork *network = import->reader;
    import_ignore(import, "type input_layers input_shape trainable engine loss_scale inplace "
                          "inplace_direction clip_grad_by_norm weight_regularizer weight_decay "
                          "weight_regularizer_constant bias_decay print");
    REQUIRE(
        context,
        !import_attribute(import, "shared_from") || !nntrainer_may_have_weights(import->node->data),
        "where shared weights lie in the file depends on the mode that saved it, which the file "
        "doesn't tell; save the model without shared_from");
    // These act on each time step by themselves.
    REQUIRE(context,
            !import_flag(import, "distribute", false) ||
                (string_index(stepwise, import->row->name) >= 0 &&
                 !import_flag(import, "flatten", false)),
            "nnferry can't distribute this layer over time");
    const char *type = import_string(import, "weight_dtype", NULL);
    Element usual =
        import_flag(import, "packed", true) ? network->weight_element : network->activation_element;
    network->weights.element = type ? element_spelled(context, type) : usual;
    for (int i = 0; i < import->input_count; i++)
        REQUIRE(context, value_rank(import_input(import, i)) == 4,
                "its input must have 4 axes, as in --shape 1,3,32,32");
}

static Value *import_layer(Import *import) {
    Context *context = import->context;
    const NntrainerSection *section = ((const NntrainerLayer *)import->node->data)->section;
    const char *file = context->location.file;
    context->location.file = section->file ? section->file : file;
    context->location.operation =
        string_format(context->arena, "%s, line %d", import->node->operation, section->line);
    read_common_keys(import);
    Value *result = import->row->import(import);
    if (!result->item_count) {
        result = nntrainer_activated(import, result);
        if (import_flag(import, "flatten", false))
            result = nntrainer_flattened(import->builder, result, 1, 3);
    }
    check_tail(nntrainer_weights(import), weight_stream_tail(nntrainer_weights(import), import));
    context->location.file = file;
    return weight_stream_results(import, result);
}

static Value *added_weight(Import *import, int index, const Shape *shape) {
    return weight_stream_take_added(nntrainer_weights(import), import, shape);
}

static Strings outputs_of(Context *context, const NntrainerLayers *layers) {
    Strings outputs = {0};
    for (size_t i = 0; i < layers->count; i++) {
        if (layers->items[i]->consumers.count)
            continue;
        Strings names = result_names(context, layers->items[i]);
        PUSH_ALL(context->arena, outputs, names.items, names.count);
    }
    return outputs;
}

static void read_model(Reading *reading) {
    Context *context = reading->context;
    reading_respell_requests(reading, nntrainer_lower_case);
    NntrainerDescription description = nntrainer_describe(reading);
    NntrainerNetwork network = network_of(reading, description.model);
    SourceGraph graph = {NEW_ARRAY(context->arena, SourceNode, description.stored.count),
                         description.stored.count,
                         .reader = &network,
                         .around = import_layer,
                         .expose = weight_stream_expose,
                         .weight = added_weight};
    for (size_t i = 0; i < graph.node_count; i++) {
        graph.nodes[i] = node_of(context, description.stored.items[i]);
        if (nntrainer_may_have_weights(description.stored.items[i]))
            weight_stream_chain(&network.weights, &graph.nodes[i]);
    }
    Scope *scope = scope_create(reading->builder, NULL);
    declare_inputs(reading, &description, scope);
    source_import_model(reading, &graph, scope, outputs_of(context, &description.layers));
}

static Likeness detect(Context *context, const char *path, Bytes content) {
    if (ini_has_section(content, "model"))
        return SURELY_THIS_FORMAT;
    return string_ends_with(path, ".ini") ? MAYBE_THIS_FORMAT : NOT_THIS_FORMAT;
}

static const Setting settings[] = {RANDOM_WEIGHTS_SETTING, {0}};

IMPORT_TABLES(nntrainer_imports, nntrainer_elementwise_imports, nntrainer_matrix_imports,
              nntrainer_movement_imports, nntrainer_normalization_imports,
              nntrainer_recurrent_imports, nntrainer_sampling_imports, nntrainer_window_imports);

const Format nntrainer_format = {.name = "nntrainer",
                                 .title = "NNTrainer",
                                 .endings = ".ini",
                                 .read_settings = settings,
                                 .detect = detect,
                                 .read = read_model,
                                 .operators = nntrainer_imports};
