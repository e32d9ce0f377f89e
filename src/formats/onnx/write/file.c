// Assembling an ONNX file from steps, and streaming its weights.
#include "formats/onnx/write/file.h"
#include "base/encoding.h"
#include "formats/onnx/write/writer.h"

#include <inttypes.h>

// Smaller tensors stay in the model, where shape inference can read them. The others are aligned so
// that a runtime can map them.
enum { SMALLEST_EXTERNAL_TENSOR = 1024, EXTERNAL_ALIGNMENT = 4096 };

// Up to this version of the file format, each initializer is also declared as an input.
enum { LAST_VERSION_OF_DECLARED_WEIGHTS = 3 };

// The oldest version of the file format that may hold an opset, so that most programs load it. The
// importers of opset 9's time, such as MXNet's, know a weight only by its declaration.
static int64_t format_version(int opset) {
    static const struct {
        int opset, version;
    } versions[] = {{28, 14},
                    {25, 13},
                    {24, 12},
                    {23, 11},
                    {21, 10},
                    {19, 9},
                    {15, 8},
                    {12, 7},
                    {11, 6},
                    {10, 5},
                    {0, LAST_VERSION_OF_DECLARED_WEIGHTS}};
    size_t i = 0;
    while (opset < versions[i].opset)
        i++;
    return versions[i].version;
}

static OnnxValueInfo declaration_of(const Writer *writer, const Edge *edge) {
    OnnxShape *shape = NEW(writer->arena, OnnxShape);
    shape->dim.count = (size_t)edge->type->shape.rank;
    shape->dim.items = NEW_ARRAY(writer->arena, OnnxDimension, shape->dim.count);
    for (size_t i = 0; i < shape->dim.count; i++) {
        Dim dim = edge->type->shape.dims[i];
        DimView view = dim_view(writer->context, dim);
        if (view.kind == DIM_INTEGER)
            PROTO_SET(&shape->dim.items[i], dim_value, dim_value(dim));
        else
            shape->dim.items[i].dim_param =
                view.kind == DIM_SYMBOL ? view.name : dim_text(writer->context, dim);
    }
    OnnxType *type = NEW(writer->arena, OnnxType);
    type->tensor_type = NEW(writer->arena, OnnxTensorType);
    type->tensor_type->elem_type = onnx_data_type(edge->type->element);
    type->tensor_type->shape = shape;
    return (OnnxValueInfo){.name = edge->name, .type = type};
}

static Strings names_of(Arena *arena, const Edges *edges) {
    Strings names = {NEW_ARRAY(arena, const char *, edges->count), edges->count, edges->count};
    for (size_t i = 0; i < edges->count; i++)
        names.items[i] = edges->items[i] ? edges->items[i]->name : "";
    return names;
}

static void import_domain(Arena *arena, OnnxModel *model, const char *domain) {
    for (size_t i = 0; i < model->opset_import.count; i++)
        if (string_equal(model->opset_import.items[i].domain, domain))
            return;
    PUSH(arena, model->opset_import, (OnnxOpset){.domain = domain, .version = 1});
}

static OnnxGraph *graph_of(Writer *writer, OnnxModel *model, const Scope *scope) {
    Arena *arena = writer->arena;
    OnnxGraph *graph = NEW(arena, OnnxGraph);
    graph->name = scope->name;
    for (size_t i = 0; i < scope->inputs.count; i++)
        PUSH(arena, graph->input, declaration_of(writer, scope->inputs.items[i]));
    for (size_t i = 0; i < scope->outputs.count; i++)
        PUSH(arena, graph->output, declaration_of(writer, scope->outputs.items[i]));
    graph->node.count = scope->steps.count;
    graph->node.items = NEW_ARRAY(arena, OnnxNode, scope->steps.count);
    for (size_t i = 0; i < scope->steps.count; i++) {
        Step *step = scope->steps.items[i];
        step->proto.input = names_of(arena, &step->inputs);
        step->proto.output = names_of(arena, &step->outputs);
        for (int j = 0; j < MAX_SUBGRAPHS && step->subgraphs[j]; j++) {
            OnnxGraph *subgraph = graph_of(writer, model, step->subgraphs[j]);
            onnx_add_attribute(writer, step->outputs.items[0], subgraph->name, ONNX_ATTRIBUTE_GRAPH)
                ->g = subgraph;
        }
        if (step->proto.domain)
            import_domain(arena, model, step->proto.domain);
        graph->node.items[i] = step->proto;
        for (size_t j = 0; j < step->outputs.count; j++) {
            const Edge *edge = step->outputs.items[j];
            if (edge->type && !edge->is_interface)
                PUSH(arena, graph->value_info, declaration_of(writer, edge));
        }
    }
    return graph;
}

static void add_initializers(const Writer *writer, OnnxGraph *graph) {
    for (size_t i = 0; i < onnx_file(writer)->initializers.count; i++) {
        const Edge *edge = onnx_file(writer)->initializers.items[i];
        if (!edge->is_used)
            continue;
        const Tensor *tensor = edge->constant;
        OnnxTensor proto = {.name = edge->name, .data_type = onnx_data_type(tensor->element)};
        proto.dims.items = COPY_ARRAY(writer->arena, int64_t, tensor->sizes, tensor->rank);
        proto.dims.count = (size_t)tensor->rank;
        if (format_version(onnx_opset(writer->target)) <= LAST_VERSION_OF_DECLARED_WEIGHTS) {
            Type type = type_of_tensor(tensor);
            PUSH(writer->arena, graph->input,
                 declaration_of(writer, &(Edge){.type = &type, .name = edge->name}));
        }
        if (element_bits(tensor->element) == 4) {
            Tensor packed = tensor_to_nibbles(writer->context, tensor, 0);
            tensor = COPY_ARRAY(writer->arena, Tensor, &packed, 1);
        }
        PROTO_SET(&proto, raw_data, (ProtoBytes){.tensor = tensor});
        PUSH(writer->arena, graph->initializer, proto);
    }
}

static void write_external_data(const Writer *writer, OnnxGraph *graph, const char *path,
                                uint64_t expected_size) {
    Arena *arena = writer->arena;
    Output *output = NULL;
    FOR_EACH_ITEM (OnnxTensor, proto, graph->initializer) {
        const Tensor *tensor = proto->raw_data.tensor;
        if (tensor_bytes(tensor) < SMALLEST_EXTERNAL_TENSOR)
            continue;
        if (!output) {
            output = output_create(writer->context, path);
            output_expect(output, expected_size);
        }
        output_align(output, EXTERNAL_ALIGNMENT);
        const OnnxEntry entries[] = {
            {.key = "location", .value = path_name(path)},
            {.key = "offset", .value = string_format(arena, "%" PRIu64, output_size(output))},
            {.key = "length", .value = string_format(arena, "%zu", tensor_bytes(tensor))},
        };
        PUSH_ALL(arena, proto->external_data, entries, COUNT_OF(entries));
        tensor_write(tensor, output);
        proto->data_location = ONNX_LOCATION_EXTERNAL;
        proto->raw_data = (ProtoBytes){0};
        proto->has.raw_data = false;
    }
    if (output)
        notice(writer->context, "the weights are in %s, which must stay beside the model",
               path_name(path));
}

static void add_metadata(Arena *arena, OnnxModel *model, const Graph *graph) {
    const Metadata *description = metadata_field(graph, FIELD_DESCRIPTION);
    model->doc_string = description ? (const char *)description->data.data : NULL;
    MetadataList entries = metadata_plain(graph);
    FOR_EACH (Metadata, entry, entries) {
        const char *text = (const char *)entry.data.data;
        int64_t number;
        if (string_equal(entry.name, METADATA_DOC_STRING))
            model->doc_string = text;
        else if (string_equal(entry.name, "model_version") && string_to_integer(text, &number) &&
                 number)
            model->model_version = number;
        else
            PUSH(arena, model->metadata_props, (OnnxEntry){.key = entry.name, .value = text});
    }
}

static Scope *write_main_graph(Writer *writer, const Graph *graph) {
    Scope *main = onnx_open_scope(writer, graph->name && *graph->name ? graph->name : "main", NULL);
    FOR_EACH (Value *, input, graph->inputs)
        onnx_define(writer, input, onnx_add_input(writer, input->name, &input->type));
    onnx_write_nodes(writer, graph);
    onnx_close_scope(writer, graph);
    return main;
}

void onnx_write(Writing *writing) {
    Context *context = writing->context;
    Arena *arena = context->arena; // the values keep their names
    Writer writer = writer_create(arena, writing->target, &(OnnxFile){.constants = {arena}});
    Scope *main = write_main_graph(&writer, writing->graph);
    onnx_settle_names(&writer, main, writing);

    OnnxModel model = {.ir_version = format_version(onnx_opset(writing->target)),
                       .producer_name = "nnferry",
                       .producer_version = NNFERRY_VERSION};
    PUSH(arena, model.opset_import, (OnnxOpset){.version = onnx_opset(writing->target)});
    model.graph = graph_of(&writer, &model, main);
    add_initializers(&writer, model.graph);
    add_metadata(arena, &model, writing->graph);

    Output *output = output_create(context, writing->path);
    uint64_t size = proto_size(context, SCHEMA(OnnxModel), &model);
    if (size > PROTO_MAX_SIZE || option_text(writing->options, "external-data"))
        write_external_data(&writer, model.graph, string_format(arena, "%s.data", writing->path),
                            size);
    proto_write(output, SCHEMA(OnnxModel), &model);
}
