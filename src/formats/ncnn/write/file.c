// Writing a .param file and its .bin.
//
// The weights stream out as the layers are added. The text comes last, because a blob may have only
// one reader: where it has more, a Split makes a copy for each. An output counts as a reader, since
// ncnn frees or overwrites a blob once a layer has read it.
#include "formats/ncnn/write/writer.h"

#include <string.h>

enum { LONGEST_NAME = 255, LONGEST_STEM = 200 };

typedef struct {
    Arena *arena;
    Namer names;
    Text lines;
    size_t layer_count, blob_count;
    Strings unread;
} Printer;

static bool is_blank(char character) {
    return (uint8_t)character <= ' ';
}

static bool is_legal(const char *name) {
    size_t length = 0;
    while (!is_blank(name[length]))
        length++;
    return length && length <= LONGEST_NAME && !name[length];
}

static const char *fresh_name(Printer *printer, const char *stem) {
    size_t length = stem ? MINIMUM(strlen(stem), LONGEST_STEM) : 0;
    char *legal = NEW_ARRAY(printer->arena, char, length + 1);
    bool is_cut = length == LONGEST_STEM; // perhaps within a character
    for (size_t i = 0; i < length; i++)
        legal[i] = (char)(is_blank(stem[i]) || (is_cut && stem[i] & 0x80) ? '_' : stem[i]);
    return namer_take_numbered(&printer->names, length ? legal : "blob", printer->blob_count);
}

// Verification finds a value by its name, so no other blob may have that.
static void reserve_names(Namer *names, const Graph *graph) {
    FOR_EACH (Value *, input, graph->inputs)
        map_put(&names->taken, input->name, input);
    FOR_EACH_NODE (node, graph)
        FOR_EACH_RESULT (result, node)
            map_put(&names->taken, result->name, result);
}

static bool is_input(const Blob *blob) {
    return blob->value && value_is_input(blob->value);
}

// Whether its readers get copies of it. An input needs one to be an output under another name.
static bool is_split(const Blob *blob) {
    return blob->readers.count > 1 ||
           (blob->readers.count && blob->readers.items[0] && is_input(blob));
}

static const char *blob_name(Printer *printer, const Layer *layer, const Blob *blob) {
    const Value *value = blob->value;
    if (blob->readers.count && !is_split(blob) && blob->readers.items[0])
        return blob->readers.items[0];
    if (value && !value_is_output(value) && is_legal(value->name))
        return value->name;
    return fresh_name(printer, value ? value->name : layer->stem);
}

// A layer is named after its first top.
static void print_line(Printer *printer, const char *type, Strings bottoms, Strings tops,
                       const char *settings) {
    const char *name = tops.count ? tops.items[0] : fresh_name(printer, "unused");
    text_format(&printer->lines, "%-24s %-24s %zu %zu", type, name, bottoms.count, tops.count);
    FOR_EACH (const char *, bottom, bottoms)
        text_format(&printer->lines, " %s", bottom);
    FOR_EACH (const char *, top, tops)
        text_format(&printer->lines, " %s", top);
    text_format(&printer->lines, "%s\n", settings);
    printer->layer_count++;
    printer->blob_count += tops.count;
}

// Fills in the name under which each reader gets the blob.
static void serve_readers(Printer *printer, Blob *blob) {
    bool splits = is_split(blob);
    FOR_EACH_ITEM (const char *, reader, blob->readers)
        if (!*reader)
            *reader = splits ? fresh_name(printer, blob->name) : blob->name;
    if (splits)
        print_line(printer, "Split", (Strings){&blob->name, 1}, blob->readers, "");
    if (!blob->readers.count)
        PUSH(printer->arena, printer->unread, blob->name);
}

static void print_layer(Printer *printer, const Layer *layer) {
    Strings bottoms = {0}, tops = {0};
    FOR_EACH (Bottom, bottom, layer->bottoms)
        PUSH(printer->arena, bottoms, bottom.blob->readers.items[bottom.reader]);
    FOR_EACH (Blob *, top, layer->tops) {
        top->name = blob_name(printer, layer, top);
        PUSH(printer->arena, tops, top->name);
    }
    print_line(printer, layer->type, bottoms, tops, text_string(&layer->settings));
    FOR_EACH (Blob *, top, layer->tops)
        serve_readers(printer, top);
}

// Returns how many layers there are.
static size_t print_layers(const Writer *writer, const Graph *graph, Output *output) {
    Printer printer = {writer->arena, namer_create(writer->arena), {writer->arena}};
    reserve_names(&printer.names, graph);
    FOR_EACH_ITEM (const Layer, layer, ((const NcnnFile *)writer->file)->layers)
        print_layer(&printer, layer);
    if (printer.unread.count) // or ncnn would list them as outputs
        print_line(&printer, "Noop", printer.unread, (Strings){0}, "");
    const char *header = string_format(writer->arena, NCNN_MAGIC "\n%zu %zu\n", printer.layer_count,
                                       printer.blob_count);
    output_write(output, header, strlen(header));
    output_write(output, printer.lines.data, printer.lines.size);
    return printer.layer_count;
}

// Only Embed takes integers, and any other layer may round them as if they were floats.
static bool holds_tokens(const Value *input) {
    const Node *user = value_only_user(input);
    return input->type.element == ELEMENT_INT32 && user && user->op == OP_GATHER &&
           ncnn_natural_shape(value_shape(input)).rank == 1;
}

static Shape interface_shape(Context *context, const Value *value, const char *side) {
    Shape shape = ncnn_natural_shape(value_shape(value));
    const char *type = type_text(context, &value->type);
    REQUIRE(context, is_legal(value->name),
            "ncnn's names have no spaces and at most %d bytes, but an %s is called '%s'; give it "
            "another with --rename",
            LONGEST_NAME, side, value->name);
    REQUIRE(context, value->type.element == ELEMENT_FLOAT32 || holds_tokens(value),
            "ncnn takes and gives float32, or takes a row of int32 for one embedding, but the %s "
            "'%s' is %s",
            side, value->name, type);
    REQUIRE(context, shape.rank <= NCNN_MOST_AXES && !dim_is(shape_count(context, &shape), 0),
            "ncnn's tensors are not empty, and have at most four axes beside a batch of 1, but the "
            "%s '%s' is %s",
            side, value->name, type);
    return shape;
}

static void add_input(Writer *writer, const Value *input) {
    Shape shape = interface_shape(writer->context, input, "input");
    ncnn_define(writer, input, ncnn_add(writer, "Input", shape, NULL, 0));
    ncnn_set_sizes(writer, &shape);
}

// ncnn lists the outputs in the order of their layers, so one that comes too early is copied.
static void add_outputs(Writer *writer, const Graph *graph) {
    size_t earliest = 0;
    for (int i = 0; i < graph_output_count(graph); i++) {
        const Value *output = graph_output(graph, i);
        Blob *blob = ncnn_blob(writer, output, interface_shape(writer->context, output, "output"));
        if (blob->layer < earliest)
            blob = ncnn_apply(writer, "Split", blob);
        earliest = blob->layer + 1;
        PUSH(writer->arena, blob->readers, output->name);
    }
}

static void write_node(Writer *writer, const Node *node) {
    Blob *result = export_node(writer, node);
    if (result)
        ncnn_define(writer, node_output(node), result);
}

void ncnn_write(Writing *writing) {
    Context *context = writing->context;
    const Graph *graph = writing->graph;
    const char *weights_path = path_with_ending(context, writing->path, ".bin");
    if (string_equal(writing->path, weights_path))
        fail_usage(context, "name the output NAME.param; NAME.bin is written beside it");
    Output *topology = output_create(context, writing->path);
    NcnnFile file = {.weights = output_create(context, weights_path),
                     .views = {context->arena},
                     .holders = {context->arena}};
    Writer writer = writer_create(context->arena, writing->target, &file);
    FOR_EACH (Value *, input, graph->inputs)
        add_input(&writer, input);
    export_nodes(&writer, graph, write_node);
    add_outputs(&writer, graph);

    writing->operator_count = (int)(print_layers(&writer, graph, topology) - graph->inputs.count);
    writing->weight_bytes = (int64_t)output_size(file.weights);
    writing->transpose_count = 0;
    FOR_EACH_ITEM (const Layer, layer, file.layers)
        writing->transpose_count += string_equal(layer->type, "Permute");
}
