// Writing a prototxt and its caffemodel.
//
// No layer changes a blob in place, and each is named after its first top, so a name means the same
// to Caffe, which asks for blobs, as to OpenCV, which asks for layers.
#include "formats/caffe/write/writer.h"

#include "passes/legalize/names.h"

static const char *fresh_name(Writer *writer, const char *stem) {
    CaffeFile *file = caffe_file(writer);
    return namer_take_numbered(&file->names, stem, file->net.layer.count);
}

Top *caffe_add_top(Writer *writer, const Top *top, const Shape *shape) {
    CaffeLayer *layer = &caffe_file(writer)->net.layer.items[top->layer];
    const char *stem = writer->node ? node_output(writer->node)->name : "input";
    Top *added = NEW(writer->arena, Top);
    *added = (Top){fresh_name(writer, stem), *shape, top->layer, layer->top.count};
    PUSH(writer->arena, layer->top, added->name);
    layer->name = layer->top.items[0];
    return added;
}

Top *caffe_add(Writer *writer, const CaffeLayer *settings, Top *const *bottoms, int count,
               const Shape *shape) {
    CaffeLayer layer = *settings;
    for (int i = 0; i < count; i++)
        PUSH(writer->arena, layer.bottom, bottoms[i]->name);
    PUSH(writer->arena, caffe_file(writer)->net.layer, layer);
    return caffe_add_top(writer, &(Top){.layer = caffe_file(writer)->net.layer.count - 1},
                         shape ? shape : value_shape(node_output(writer->node)));
}

CaffeShape *caffe_shape_message(Writer *writer, const Shape *shape) {
    int64_t *sizes = NEW_ARRAY(writer->arena, int64_t, MAX_RANK);
    shape_required(writer->context, shape, sizes, "a size in a Caffe model");
    return SETTINGS(writer, CaffeShape, .dim = {sizes, (size_t)shape->rank});
}

void caffe_add_blob(Writer *writer, const Top *top, Tensor tensor) {
    Type type = type_of_tensor(&tensor);
    CaffeBlob blob = {.shape = caffe_shape_message(writer, &type.shape),
                      .data.tensor = COPY_ARRAY(writer->arena, Tensor, &tensor, 1)};
    PUSH(writer->arena, caffe_file(writer)->net.layer.items[top->layer].blobs, blob);
}

const char *caffe_forked(Writer *writer, const char *type) {
    for (size_t i = 0; i < caffe_file(writer)->forked.count; i++)
        if (string_equal(caffe_file(writer)->forked.items[i], type))
            return type;
    PUSH(writer->arena, caffe_file(writer)->forked, type);
    return type;
}

void caffe_define(Writer *writer, const Value *value, Top *top) {
    bool is_owned = map_get(&caffe_file(writer)->names.taken, top->name) != (void *)top->name;
    bool has_siblings = caffe_file(writer)->net.layer.items[top->layer].top.count > 1;
    if (is_owned || (has_siblings && value_is_output(value)))
        top = ADD_LAYER(writer, value_shape(value), top, .type = "Split");
    CaffeLayer *layer = &caffe_file(writer)->net.layer.items[top->layer];
    layer->top.items[top->top] = top->name = value->name;
    layer->name = layer->top.items[0];
    export_define(writer, value, top);
    if (!value->uses)
        PUSH(writer->arena, caffe_file(writer)->discarded, top->name);
}

Top *caffe_top_of(Writer *writer, const Value *value) {
    if (!export_handle(writer, value)) {
        CaffeLayer layer = {.type = "Parameter",
                            .parameter_param =
                                SETTINGS(writer, CaffeParameter,
                                         .shape = caffe_shape_message(writer, value_shape(value)))};
        Top *top = caffe_add(writer, &layer, NULL, 0, value_shape(value));
        caffe_add_blob(writer, top, *value->constant);
        caffe_define(writer, value, top);
    }
    return export_handle(writer, value);
}

Top *caffe_operand(Writer *writer, int index) {
    return caffe_top_of(writer, node_input(writer->node, index));
}

static void write_input(Writer *writer, const Value *input) {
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
static void pass_input_through(Writer *writer, const Value *input) {
    CaffeLayer *declaration =
        &caffe_file(writer)->net.layer.items[caffe_top_of(writer, input)->layer];
    CaffeLayer identity = {
        .name = input->name, .type = "Power", .bottom = declaration->top, .top = declaration->top};
    declaration->name = fresh_name(writer, node_output(writer->node)->name);
    PUSH(writer->arena, caffe_file(writer)->net.layer, identity);
}

// A value's name maps to the value, and a provisional one to itself.
static void reserve_names(Writer *writer, const Graph *graph) {
    FOR_EACH (Value *, input, graph->inputs)
        map_put(&caffe_file(writer)->names.taken, input->name, input);
    for (size_t i = 0; i < graph->constants.count; i++)
        map_put(&caffe_file(writer)->names.taken, graph->constants.items[i]->name,
                graph->constants.items[i]);
    FOR_EACH_NODE (node, graph)
        FOR_EACH_RESULT (result, node)
            map_put(&caffe_file(writer)->names.taken, result->name, result);
}

static void write_files(Writer *writer, const char *path) {
    Context *context = writer->context;
    const char *weights_path = path_with_ending(context, path, ".caffemodel");
    if (string_equal(path, weights_path))
        fail_usage(context, "name the output NAME.prototxt; NAME.caffemodel is written beside it");
    Output *topology = output_create(context, path);
    proto_write(output_create(context, weights_path), SCHEMA(CaffeNet), &caffe_file(writer)->net);
    for (size_t i = 0; i < caffe_file(writer)->net.layer.count; i++)
        caffe_file(writer)->net.layer.items[i].blobs.count = 0;
    Text text = {.arena = writer->arena};
    proto_print(&text, SCHEMA(CaffeNet), &caffe_file(writer)->net);
    output_write(topology, text.data, text.size);
}

static void write_node(Writer *writer, const Node *node) {
    if (output_is_namesake_input(node_output(node))) {
        pass_input_through(writer, node_input(node, 0));
        return;
    }
    Top *top = export_node(writer, node);
    if (top)
        caffe_define(writer, node_output(node), top);
}

void caffe_write(Writing *writing) {
    Context *context = writing->context;
    const Graph *graph = writing->graph;
    CaffeFile file = {.net.name = graph->name, .names = namer_create(context->arena)};
    file.names.separator = "/";
    Writer writer = writer_create(context->arena, writing->target, &file);
    REQUIRE(context, graph->inputs.count, "a Caffe model needs an input, and this one has none");
    reserve_names(&writer, graph);

    FOR_EACH (Value *, input, graph->inputs)
        write_input(&writer, input);
    export_nodes(&writer, graph, write_node);
    if (file.discarded.count) {
        CaffeLayer silence = {.name = fresh_name(&writer, node_output(graph->last)->name),
                              .type = "Silence",
                              .bottom = file.discarded};
        PUSH(writer.arena, file.net.layer, silence);
    }
    if (file.forked.count)
        notice(context, "it needs these layers from forks of Caffe: %s",
               string_join(writer.arena, file.forked.items, file.forked.count));
    writing->operator_count = (int)(file.net.layer.count - graph->inputs.count);
    write_files(&writer, writing->path);
}
