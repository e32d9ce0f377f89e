// From the layers of a .param file to the graph: the inputs, and the order of the weights.
#include "formats/ncnn/read/reader.h"

#include <string.h>

static bool is_among(const char *type, const char *list) {
    const char *found = strstr(list, type);
    size_t length = strlen(type);
    while (found && (found[-1] != ' ' || found[length] != ' '))
        found = strstr(found + 1, type);
    return found != NULL;
}

// A layer that isn't known may have some, so none of the weights behind it can be found without it.
static bool may_have_weights(const Reading *reading, const SourceNode *node) {
    const char *type = node->operation;
    if (source_added_row(reading, type, node->name) || strstr(type, "onvolution"))
        return true;
    if (import_row_named(reading->operators, type))
        return is_among(type,
                        " BatchNorm Bias Embed Gemm GroupNorm GRU InnerProduct InstanceNorm "
                        "LayerNorm LSTM MemoryData MultiHeadAttention Normalize Padding PReLU "
                        "RMSNorm RNN Scale ");
    return !is_among(type, " ArgMax Cast Diag Fold InverseSpectrogram Proposal PSROIPooling "
                           "ROIAlign ROIPooling Spectrogram SPP Unfold ");
}

static int64_t integer_setting(const SourceNode *node, int key, int64_t fallback) {
    FOR_EACH_ITEM (const SourceAttribute, attribute, node->attributes) {
        int64_t own = -1;
        if (string_to_integer(attribute->name, &own) && own == key && attribute->integers &&
            attribute->count == 1)
            return attribute->integers[0];
    }
    return fallback;
}

// The first layer that reads a blob or a copy of it, or NULL.
static const SourceNode *first_reader(const Map *readers, const char *blob) {
    enum { MOST_COPIES = 4 };
    const SourceNode *node = map_get(readers, blob);
    for (int i = 0;
         i < MOST_COPIES && node && node->outputs.count && string_equal(node->operation, "Split");
         i++)
        node = map_get(readers, node->outputs.items[0]);
    return node;
}

// The channels that the weights of a convolution are for, or 0.
static int64_t channels_taken(const SourceNode *node) {
    if (!node || !is_among(node->operation, " Convolution ConvolutionDepthWise "))
        return 0;
    int64_t width = integer_setting(node, 1, 0);
    const int64_t divisors[] = {integer_setting(node, 0, 0), width,
                                integer_setting(node, 11, width)};
    int64_t channels = integer_setting(node, 6, 0) * integer_setting(node, 7, 1);
    for (size_t i = 0; i < COUNT_OF(divisors); i++)
        channels = divisors[i] > 0 ? channels / divisors[i] : 0;
    return MAXIMUM(channels, 0);
}

// An Input's sizes are only hints, and most files have none. What a convolution reads is an image.
static Shape hinted_shape(Context *context, const SourceNode *input, const SourceNode *reader,
                          const char *prefix) {
    static const char *const names[] = {"width", "height", "channels", [11] = "depth"};
    int64_t channels = channels_taken(reader);
    int rank = channels ? 3 : 0;
    for (int count = 1; count <= NCNN_MOST_AXES; count++)
        if (integer_setting(input, ncnn_size_key(count == NCNN_MOST_AXES, count), 0) > 0)
            rank = MAXIMUM(rank, count);
    Shape shape = shape_filled(rank ? rank + 1 : 0, 1);
    for (int axis = 0; axis < rank; axis++) {
        int key = ncnn_size_key(axis, rank);
        int64_t size = integer_setting(input, key, 0);
        size = size <= 0 && axis == 0 ? channels : size;
        shape.dims[axis + 1] =
            size > 0
                ? dim_checked(context, size)
                : dim_symbol(context, string_format(context->arena, "%s%s", prefix, names[key]));
    }
    return shape;
}

static bool has_requested_shape(const Reading *reading, const char *name) {
    FOR_EACH_ITEM (const ShapeRequest, request, reading->shapes)
        if (!request->name || string_equal(request->name, name))
            return true;
    return reading->shape_of_input != NULL;
}

static void declare_input(Reading *reading, Scope *scope, const SourceNode *node,
                          const Map *readers) {
    Context *context = reading->context;
    REQUIRE(context, node->outputs.count == 1, "line %d: an Input has one output",
            *(const int *)node->data);
    const char *name = node->outputs.items[0];
    const SourceNode *reader = first_reader(readers, name);
    const char *prefix = scope->values.count ? string_format(context->arena, "%s_", name) : "";
    Shape shape = hinted_shape(context, node, reader, prefix);
    bool is_requested = has_requested_shape(reading, name);
    bool is_fixed = false;
    FOR_EACH_ITEM (const NamedTensor, constant, reading->fixed)
        is_fixed |= string_equal(constant->name, name);
    REQUIRE(context, shape.rank || is_requested || is_fixed,
            "the file gives no shape for the input '%s'; give one with a batch of 1 in front, as "
            "in --shape %s=1,3,224,224",
            name, name);
    bool has_tokens = reader && string_equal(reader->operation, "Embed");
    scope_define(scope, name,
                 reading_input(reading, name, has_tokens ? ELEMENT_INT32 : ELEMENT_FLOAT32,
                               is_requested || !shape.rank ? NULL : &shape, NULL));
}

// Declares the Input layers, and takes them out of the graph.
static void declare_inputs(Reading *reading, Scope *scope, SourceGraph *graph) {
    Map readers = {.arena = reading->context->arena};
    for (size_t i = graph->node_count; i-- > 0;)
        FOR_EACH (const char *, blob, graph->nodes[i].inputs)
            map_put(&readers, blob, &graph->nodes[i]);
    for (size_t i = 0; i < graph->node_count; i++)
        if (string_equal(graph->nodes[i].operation, "Input"))
            declare_input(reading, scope, &graph->nodes[i], &readers);
    size_t kept = 0;
    for (size_t i = 0; i < graph->node_count; i++)
        if (!string_equal(graph->nodes[i].operation, "Input"))
            graph->nodes[kept++] = graph->nodes[i];
    graph->node_count = kept;
}

static Value *import_layer(Import *import) {
    Context *context = import->context;
    context->location.operation = string_format(
        context->arena, "%s, line %d", import->node->operation, *(const int *)import->node->data);
    for (int i = 0; i < import->input_count; i++) {
        const Shape *shape = value_shape(import_input(import, i));
        REQUIRE(context,
                shape->rank > 1 && shape->rank <= NCNN_MOST_AXES + 1 && dim_is(shape->dims[0], 1),
                "it reads '%s' as %s, but a blob's shape is a batch of 1 and then one to four "
                "sizes, as in 1,3,224,224",
                import->node->inputs.items[i], shape_text(context, shape));
    }
    Value *result = import->row->import(import);
    if (weight_stream_tail(import->reader, import).size)
        weight_stream_refuse_tail(import->reader);
    return weight_stream_results(import, result);
}

// A custom layer's weights may have a tag or not. Only bare ones can be asked for.
static Value *added_weight(Import *import, int index, const Shape *shape) {
    return weight_stream_take_added(import->reader, import, shape);
}

void ncnn_read(Reading *reading) {
    Context *context = reading->context;
    SourceGraph graph = ncnn_parse(context, reading->content);
    WeightStream weights = weight_stream_open(reading, ".bin", NULL);
    graph.reader = &weights;
    graph.around = import_layer;
    graph.expose = weight_stream_expose;
    graph.weight = added_weight;
    Scope *scope = scope_create(reading->builder, NULL);
    declare_inputs(reading, scope, &graph);
    for (size_t i = 0; i < graph.node_count; i++) {
        SourceNode *node = &graph.nodes[i];
        if (!may_have_weights(reading, node))
            continue;
        REQUIRE(context, node->outputs.count, "line %d: the layer has no output",
                *(const int *)node->data);
        weight_stream_chain(&weights, node);
    }
    source_import_model(reading, &graph, scope, source_loose_ends(context, &graph));
}
