// A whole writer, for a made-up format with seven operators. CONTRIBUTING.md walks through it.
//
// A listing has a line for each tensor, as in "t2 = add t0 t1".
#include "export/substitutes.h"
#include "formats/format.h"

#include <math.h>

// The writer's own state.
typedef struct {
    Text text;
    int tensor_count;
} Listing;

// Adds a line, and returns the new tensor's handle, which in this format is its name.
static void *add_line(Writer *writer, const char *definition) {
    Listing *listing = writer->file;
    const char *name = string_format(writer->arena, "t%d", listing->tensor_count++);
    text_format(&listing->text, "%s = %s\n", name, definition);
    return (void *)name;
}

// A constant is written when it is first used.
static const char *name_of(Writer *writer, const Value *value) {
    if (!export_handle(writer, value)) {
        Text line = {.arena = writer->arena};
        text_format(&line, "constant %s", shape_text(writer->context, value_shape(value)));
        for (int64_t i = 0; i < tensor_count(value->constant); i++)
            text_format(&line, " %.9g", tensor_real(value->constant, i));
        export_define(writer, value, add_line(writer, text_string(&line)));
    }
    return export_handle(writer, value);
}

static void *write_plainly(Writer *writer, const Node *node) {
    Text line = {.arena = writer->arena};
    text_append(&line, export_name(writer, node));
    for (int i = 0; i < node->input_count; i++)
        text_format(&line, " %s", name_of(writer, node_input(node, i)));
    return add_line(writer, text_string(&line));
}

static void *write_reshape(Writer *writer, const Node *node) {
    const char *x = name_of(writer, node_input(node, 0));
    const char *shape = shape_text(writer->context, &node->attributes->shape);
    return add_line(writer, string_format(writer->arena, "reshape %s %s", x, shape));
}

static Verdict check_relu(const Target *target, const Node *node) {
    const Attributes *bounds = node->attributes;
    return supported_if(bounds->low == 0 && isinf(bounds->high), GAP_OPERATOR);
}

#define FLOATS ELEMENT_BIT(ELEMENT_FLOAT32)

static const ExportRow rows[] = {
    {OP_IDENTITY, "copy", FLOATS},
    {OP_ADD, "add", FLOATS},
    {OP_SUBTRACT, "subtract", FLOATS},
    {OP_MULTIPLY, "multiply", FLOATS},
    {OP_SIGMOID, "sigmoid", FLOATS},
    {OP_CLIP, "relu", FLOATS, .check = check_relu},
    {OP_RESHAPE, "reshape", FLOATS, write_reshape},
    {0},
};

static const Target *listing_target(Context *context, const Options *options) {
    static const ExportRow *const tables[] = {rows, NULL};
    static const SubstituteRow substitutes[] = {{OP_PRELU, substitute_prelu_by_relu}, {0}};
    static const Target target = {.name = "a listing",
                                  .needs_fixed_sizes = true,
                                  .substitutes = substitutes,
                                  .quantized_form = QUANTIZED_NEVER};
    return export_target(context, &target, &(Dialect){tables, write_plainly});
}

static void write_node(Writer *writer, const Node *node) {
    export_define(writer, node_output(node), export_node(writer, node));
}

static void write_listing(Writing *writing) {
    Context *context = writing->context;
    const Graph *graph = writing->graph;
    Listing listing = {{.arena = context->arena}};
    Writer writer = writer_create(context->arena, writing->target, &listing);
    for (size_t i = 0; i < graph->inputs.count; i++)
        export_define(&writer, graph->inputs.items[i], add_line(&writer, "input"));
    export_nodes(&writer, graph, write_node);
    for (int i = 0; i < graph_output_count(graph); i++)
        text_format(&listing.text, "output %s\n", name_of(&writer, graph_output(graph, i)));
    output_write(output_create(context, writing->path), listing.text.data, listing.text.size);
}

const Format listing_format = {.name = "listing",
                               .title = "Listing",
                               .endings = ".listing",
                               .target = listing_target,
                               .write = write_listing};
