// From a list of layers that overwrite named blobs to a graph in which each tensor is made once.
#include "formats/caffe/read/reader.h"
#include "import/message_attributes.h"

#include <limits.h>

void caffe_require_bottoms(Import *import, int fewest, int most) {
    int count = import->input_count;
    REQUIRE(import->context, count >= fewest, "it has %d bottoms, but needs %d", count, fewest);
    REQUIRE(import->context, count <= most, "it has %d bottoms, but takes only %d", count, most);
}

Value *caffe_bottom(Import *import) {
    caffe_require_bottoms(import, 1, 1);
    return import_input(import, 0);
}

void caffe_require_settings(Import *import, const ProtoHeader *settings) {
    const CaffeReader *reader = import->reader;
    REQUIRE(import->context, !reader->is_binary || !settings->is_absent,
            "forks of Caffe store this layer's settings in different ways; convert the prototxt, "
            "and give this file as --weights");
}

int caffe_positive(Import *import, int64_t number, const char *name) {
    REQUIRE(import->context, number >= 1 && number <= INT_MAX, "%s must be positive, but is %lld",
            name, (long long)number);
    return (int)number;
}

int caffe_axis(Import *import, const Value *x, int64_t axis) {
    return axis_checked(import->context, axis, value_rank(x));
}

Shape caffe_sizes(const Value *x, int first, int end) {
    return shape_without(value_shape(x), axes_range(0, first) | axes_range(end, value_rank(x)));
}

Value *caffe_scale_and_shift(Builder *builder, Value *x, double scale, double shift) {
    if (scale != 1)
        x = build_with_scalar(builder, OP_MULTIPLY, x, scale);
    return shift != 0 ? build_with_scalar(builder, OP_ADD, x, shift) : x;
}

// One content of a blob.
typedef struct {
    const char *name;
    bool is_input;  // then it keeps the blob's name, whatever overwrites it
    bool is_used;   // by a layer that computes
    bool is_scored; // as the prediction that a loss or an accuracy judges
    bool is_seen;   // by any layer
} Version;

typedef struct {
    CaffeReader *reader;
    Context *context;
    Map current;      // each blob's Version
    Map last_writers; // each blob's layer
    Map by_layer;     // the name of each layer's first top
    Map taken;        // the names of tensors
    VECTOR(Version *) versions;
    VECTOR(SourceNode) nodes;
    bool drops_losses;
} Wiring;

// Whether the layer only judges, stores or discards what the network has computed.
static bool is_sink(const CaffeLayer *layer) {
    static const char *const types[] = {"Accuracy", "Silence", "HDF5Output", "DetectionEvaluate",
                                        NULL};
    return string_ends_with(layer->type, "Loss") || string_index(types, layer->type) >= 0;
}

static Version *add_version(Wiring *wiring, const char *blob, const char *name) {
    Version *version = NEW(wiring->context->arena, Version);
    version->name = name;
    map_put(&wiring->current, blob, version);
    map_put(&wiring->taken, name, version);
    PUSH(wiring->context->arena, wiring->versions, version);
    return version;
}

// The last content of a blob has the blob's name, as in Caffe. An earlier one has its layer's
// name, or, where that is taken, both.
static const char *name_top(Wiring *wiring, const CaffeLayer *layer, const char *blob) {
    if (map_get(&wiring->last_writers, blob) == layer && !map_get(&wiring->taken, blob))
        return blob;
    Arena *arena = wiring->context->arena;
    const char *name = layer->name;
    if (!*name || map_get(&wiring->last_writers, name) || map_get(&wiring->taken, name))
        name = string_format(arena, "%s@%s", blob, layer->name);
    while (map_get(&wiring->last_writers, name) || map_get(&wiring->taken, name))
        name = string_format(arena, "%s_%zu", name, wiring->versions.count);
    return name;
}

static Version *read_bottom(Wiring *wiring, const CaffeLayer *layer, const char *blob) {
    Version *version = map_get(&wiring->current, blob);
    Reading *reading = wiring->reader->reading;
    if (!version && !map_get(&wiring->reader->feeds, blob) && !is_sink(layer)) {
        wiring->context->location.node = layer->name;
        wiring->context->location.operation = layer->type;
        fail(reading->context, "it reads the blob '%s', which no input or earlier layer makes",
             blob);
    }
    if (!version) {
        version = add_version(wiring, blob, blob);
        version->is_input = true;
    }
    version->is_seen = true;
    return version;
}

static void wire_sink(Wiring *wiring, const CaffeLayer *layer) {
    bool scores = !string_equal(layer->type, "Silence");
    for (size_t i = 0; i < layer->bottom.count; i++) {
        Version *version = read_bottom(wiring, layer, layer->bottom.items[i]);
        version->is_scored |= scores && i == 0 && !version->is_input;
    }
    wiring->drops_losses |= scores;
}

static void wire_layer(Wiring *wiring, const CaffeLayer *layer) {
    Arena *arena = wiring->context->arena;
    SourceNode node = {.name = layer->name, .operation = layer->type, .data = layer};
    for (size_t i = 0; i < layer->bottom.count; i++) {
        Version *version = read_bottom(wiring, layer, layer->bottom.items[i]);
        version->is_used = true;
        PUSH(arena, node.inputs, version->name);
    }
    FOR_EACH (const char *, blob, layer->top) {
        const char *name = add_version(wiring, blob, name_top(wiring, layer, blob))->name;
        PUSH(arena, node.outputs, name);
    }
    if (node.outputs.count)
        map_put(&wiring->by_layer, layer->name, node.outputs.items[0]);
    PUSH(arena, wiring->nodes, node);
}

// A data layer of another phase still says what a blob is where no active one does: a snapshot
// holds only the layers of training.
static void survey_layer(Wiring *wiring, const CaffeLayer *layer) {
    CaffeReader *reader = wiring->reader;
    bool is_active = caffe_layer_is_active(reader->net, layer);
    FOR_EACH (const char *, blob, layer->top) {
        if (!caffe_is_data_layer(layer)) {
            if (is_active && !is_sink(layer))
                map_put(&wiring->last_writers, blob, layer);
        } else if (string_equal(layer->type, "Input") && is_active) {
            add_version(wiring, blob, blob);
        } else if (is_active || !map_get(&reader->feeds, blob)) {
            map_put(&reader->feeds, blob, layer);
        }
    }
}

static void wire(Wiring *wiring) {
    const CaffeNet *net = wiring->reader->net;
    for (size_t i = 0; i < net->input.count; i++)
        add_version(wiring, net->input.items[i], net->input.items[i]);
    for (size_t i = 0; i < net->layer.count; i++)
        survey_layer(wiring, &net->layer.items[i]);
    FOR_EACH_ITEM (const CaffeLayer, layer, net->layer)
        if (caffe_layer_is_active(net, layer) && !caffe_is_data_layer(layer))
            (is_sink(layer) ? wire_sink : wire_layer)(wiring, layer);
}

// What no layer reads, and what only the losses do. A declared input that nothing reads is an
// output only of a network that computes nothing.
static Strings natural_outputs(const Wiring *wiring, const Scope *scope) {
    Strings names = {0};
    FOR_EACH (const Version *, version, wiring->versions) {
        bool is_idle_input = wiring->nodes.count && scope_find(scope, version->name);
        if (!version->is_used && (version->is_scored || !version->is_seen) && !is_idle_input)
            PUSH(wiring->context->arena, names, version->name);
    }
    if (wiring->drops_losses)
        notice(wiring->context, "loss and accuracy layers are left out; the outputs are: %s",
               string_join(wiring->context->arena, names.items, names.count));
    return names;
}

static Value *import_layer(Import *import) {
    CaffeReader *reader = import->reader;
    if (!import->is_added)
        caffe_refuse_unknown_fields(import->context, caffe_layer(import));
    reader->blobs_taken = 0;
    Value *results = import->row->import(import);
    caffe_check_blobs_taken(import);
    REQUIRE(import->context, value_item(results, import->output_count - 1),
            "it has %d tops, which is too many", import->output_count);
    return results;
}

// All fields but those that any layer has.
static void expose_settings(Import *import) {
    const CaffeReader *reader = import->reader;
    Bytes source = caffe_layer(import)->header.source;
    if (!reader->is_binary)
        attributes_from_text(import, source,
                             "name type bottom top loss_weight param blobs include exclude phase "
                             "propagate_down blobs_lr weight_decay blob_share_mode");
    else if (reader->net->layers.count)
        attributes_from_binary(import, source, "2 3 4 5 6 7 8 32 33 35 1001 1002");
    else
        attributes_from_binary(import, source, "1 2 3 4 5 6 7 8 9 10 11");
}

// --output takes a layer's name too, as OpenCV does. Each count follows its detections.
static void import_outputs(Wiring *wiring, Scope *scope, Strings names) {
    CaffeReader *reader = wiring->reader;
    Arena *arena = wiring->context->arena;
    Strings tensors = {0}, all_names = {0};
    for (size_t i = 0; i < names.count; i++) {
        const char *top = map_get(&wiring->by_layer, names.items[i]);
        PUSH(arena, tensors,
             top && !map_get(&wiring->taken, names.items[i]) ? top : names.items[i]);
    }
    SourceGraph graph = {wiring->nodes.items,       wiring->nodes.count,
                         .reader = reader,          .find = caffe_find_feed,
                         .around = import_layer,    .expose = expose_settings,
                         .weight = caffe_added_blob};
    Values values = source_import(reader->reading, &graph, scope, tensors), all = {0};
    caffe_check_weights_whole(reader);
    for (size_t i = 0; i < names.count; i++) {
        PUSH(arena, all, values.items[i]);
        PUSH(arena, all_names, names.items[i]);
        Value *count = map_get(&reader->counts, tensors.items[i]);
        if (count) {
            PUSH(arena, all, count);
            PUSH(arena, all_names, string_format(arena, "%s_count", names.items[i]));
        }
    }
    reading_finish(reader->reading, all.items, all_names.items, all.count);
}

static bool has_topology(const CaffeNet *net) {
    for (size_t i = 0; i < net->layer.count; i++)
        if (net->layer.items[i].top.count)
            return true;
    return net->input.count;
}

void caffe_read(Reading *reading) {
    Context *context = reading->context;
    Map empty = {.arena = context->arena};
    CaffeReader reader = {reading, caffe_load_net(reading), !caffe_is_text(reading->content),
                          .feeds = empty, .counts = empty};
    REQUIRE(context, has_topology(reader.net), "%s",
            reader.is_binary ? "it holds no topology; convert the prototxt, and give this file as "
                               "--weights"
                             : "it has no layers");
    reading->builder->graph->name = *reader.net->name ? reader.net->name : NULL;
    caffe_open_weights(&reader);
    Wiring wiring = {&reader, context, empty, empty, empty, empty};
    wire(&wiring);
    Scope *scope = scope_create(reading->builder, NULL);
    caffe_declare_inputs(&reader, scope);
    import_outputs(&wiring, scope,
                   reading->outputs.count ? reading->outputs : natural_outputs(&wiring, scope));
}
