// Writing a prototxt and its caffemodel.
//
// No layer changes a blob in place, and each is named after its first top, so a name means the same
// to Caffe, which asks for blobs, as to OpenCV, which asks for layers.
#include "formats/caffe/write/writer.h"

#include "export/names.h"

static const char *fresh_name(CaffeWriter *writer) {
    const char *stem = writer->node ? node_output(writer->node)->name : "input";
    for (size_t number = writer->net.layer.count;; number++) {
        const char *name = string_format(writer->arena, "%s/%zu", stem, number);
        if (!map_get(&writer->names, name)) {
            map_put(&writer->names, name, name);
            return name;
        }
    }
}

Top *caffe_add_top(CaffeWriter *writer, const Top *top, const Shape *shape) {
    CaffeLayer *layer = &writer->net.layer.items[top->layer];
    Top *added = NEW(writer->arena, Top);
    *added = (Top){fresh_name(writer), *shape, top->layer, layer->top.count};
    PUSH(writer->arena, layer->top, added->name);
    layer->name = layer->top.items[0];
    return added;
}

Top *caffe_add(CaffeWriter *writer, const CaffeLayer *settings, Top *const *bottoms, int count,
               const Shape *shape) {
    CaffeLayer layer = *settings;
    for (int i = 0; i < count; i++)
        PUSH(writer->arena, layer.bottom, bottoms[i]->name);
    PUSH(writer->arena, writer->net.layer, layer);
    return caffe_add_top(writer, &(Top){.layer = writer->net.layer.count - 1},
                         shape ? shape : value_shape(node_output(writer->node)));
}

CaffeShape *caffe_shape_message(CaffeWriter *writer, const Shape *shape) {
    int64_t *sizes = NEW_ARRAY(writer->arena, int64_t, MAX_RANK);
    shape_required(writer->context, shape, sizes, "a size in a Caffe model");
    return SETTINGS(writer, CaffeShape, .dim = {sizes, (size_t)shape->rank});
}

void caffe_add_blob(CaffeWriter *writer, const Top *top, Tensor tensor) {
    Type type = type_of_tensor(&tensor);
    CaffeBlob blob = {.shape = caffe_shape_message(writer, &type.shape),
                      .data.tensor = COPY_ARRAY(writer->arena, Tensor, &tensor, 1)};
    PUSH(writer->arena, writer->net.layer.items[top->layer].blobs, blob);
}

const char *caffe_forked(CaffeWriter *writer, const char *type) {
    for (size_t i = 0; i < writer->forked.count; i++)
        if (string_equal(writer->forked.items[i], type))
            return type;
    PUSH(writer->arena, writer->forked, type);
    return type;
}

void caffe_define(CaffeWriter *writer, const Value *value, Top *top) {
    bool is_owned = map_get(&writer->names, top->name) != (void *)top->name;
    bool has_siblings = writer->net.layer.items[top->layer].top.count > 1;
    if (is_owned || (has_siblings && value_is_output(value)))
        top = ADD_LAYER(writer, value_shape(value), top, .type = "Split");
    CaffeLayer *layer = &writer->net.layer.items[top->layer];
    layer->top.items[top->top] = top->name = value->name;
    layer->name = layer->top.items[0];
    writer->tops[value->id] = top;
    if (!value->uses)
        PUSH(writer->arena, writer->discarded, top->name);
}

Top *caffe_top_of(CaffeWriter *writer, const Value *value) {
    if (!writer->tops[value->id]) {
        CaffeLayer layer = {.type = "Parameter",
                            .parameter_param =
                                SETTINGS(writer, CaffeParameter,
                                         .shape = caffe_shape_message(writer, value_shape(value)))};
        Top *top = caffe_add(writer, &layer, NULL, 0, value_shape(value));
        caffe_add_blob(writer, top, *value->constant);
        caffe_define(writer, value, top);
    }
    return writer->tops[value->id];
}

Top *caffe_operand(CaffeWriter *writer, int index) {
    return caffe_top_of(writer, node_input(writer->node, index));
}

static void write_input(CaffeWriter *writer, const Value *input) {
    Context *context = writer->context;
    REQUIRE(context, input->type.element == ELEMENT_FLOAT32 && shape_is_known(value_shape(input)),
            "Caffe's inputs are float32 of fixed size, but '%s' is %s%s", input->name,
            type_text(context, &input->type),
            shape_is_known(value_shape(input)) ? "" : "; fix its size with --shape");
    CaffeLayer layer = {
        .type = "Input",
        .input_param = SETTINGS(writer, CaffeInput,
                                .shape = {caffe_shape_message(writer, value_shape(input)), 1})};
    caffe_define(writer, input, caffe_add(writer, &layer, NULL, 0, value_shape(input)));
}

// OpenCV gives only what a layer other than Input makes, so one that changes nothing takes the
// name.
static void pass_input_through(CaffeWriter *writer, const Value *input) {
    CaffeLayer *declaration = &writer->net.layer.items[writer->tops[input->id]->layer];
    CaffeLayer identity = {
        .name = input->name, .type = "Power", .bottom = declaration->top, .top = declaration->top};
    declaration->name = fresh_name(writer);
    PUSH(writer->arena, writer->net.layer, identity);
}

// A value's name maps to the value, and a provisional one to itself.
static void reserve_names(CaffeWriter *writer, const Graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        map_put(&writer->names, graph->inputs.items[i]->name, graph->inputs.items[i]);
    for (size_t i = 0; i < graph->constants.count; i++)
        map_put(&writer->names, graph->constants.items[i]->name, graph->constants.items[i]);
    FOR_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            map_put(&writer->names, node->outputs[i]->name, node->outputs[i]);
}

static void write_files(CaffeWriter *writer, const char *path) {
    Context *context = writer->context;
    const char *weights_path = path_with_ending(context, path, ".caffemodel");
    if (string_equal(path, weights_path))
        fail_usage(context, "name the output NAME.prototxt; NAME.caffemodel is written beside it");
    Output *topology = output_create(context, path);
    proto_write(output_create(context, weights_path), SCHEMA(CaffeNet), &writer->net);
    for (size_t i = 0; i < writer->net.layer.count; i++)
        writer->net.layer.items[i].blobs.count = 0;
    Text text = {.arena = writer->arena};
    proto_print(&text, SCHEMA(CaffeNet), &writer->net);
    output_write(topology, text.data, text.size);
}

void caffe_write(Writing *writing) {
    Context *context = writing->context;
    const Graph *graph = writing->graph;
    CaffeWriter writer = {context, context->arena, .net.name = graph->name,
                          .tops = NEW_ARRAY(context->arena, Top *, graph->value_count),
                          .names.arena = context->arena};
    REQUIRE(context, graph->inputs.count, "a Caffe model needs an input, and this one has none");
    reserve_names(&writer, graph);

    for (size_t i = 0; i < graph->inputs.count; i++)
        write_input(&writer, graph->inputs.items[i]);
    Location location = context->location;
    FOR_EACH_NODE (node, graph) {
        if (writer.tops[node_output(node)->id]) // an earlier node's layer has done its work too
            continue;
        node_locate(context, node);
        writer.node = node;
        if (output_is_namesake_input(node_output(node))) {
            pass_input_through(&writer, node_input(node, 0));
            continue;
        }
        Top *top = caffe_writer_row(node->op)->write(&writer, node);
        if (top)
            caffe_define(&writer, node_output(node), top);
    }
    context->location = location;
    if (writer.discarded.count) {
        CaffeLayer silence = {
            .name = fresh_name(&writer), .type = "Silence", .bottom = writer.discarded};
        PUSH(writer.arena, writer.net.layer, silence);
    }
    if (writer.forked.count)
        notice(context, "it needs these layers from forks of Caffe: %s",
               string_join(writer.arena, writer.forked.items, writer.forked.count));
    writing->operator_count = (int)(writer.net.layer.count - graph->inputs.count);
    write_files(&writer, writing->path);
}
