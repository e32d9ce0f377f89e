// Reads an ONNX model: its interface here, and its nodes in graph.c.
#include "formats/onnx/read/reader.h"
#include "passes/interface/metadata.h"

// What exporters write for a size that they can't name. Two such sizes need not be equal.
static const char *const placeholder_names[] = {"", "?", "*", "-1", "None", "unk", NULL};

static bool names_a_size(const OnnxGraph *graph, const char *name) {
    for (size_t i = 0; i < graph->input.count; i++) {
        const OnnxShape *shape = graph->input.items[i].type->tensor_type->shape;
        for (size_t axis = 0; axis < shape->dim.count; axis++)
            if (string_equal(shape->dim.items[axis].dim_param, name))
                return true;
    }
    return false;
}

// A name such as "past + length" is the sum of two other sizes, which lets verification choose
// sizes that fit together. "past + 1" is just a name: exporters write it for any length.
static Dim named_size(Reading *reading, const OnnxGraph *graph, const char *name) {
    Context *context = reading->context;
    Strings words = string_split(context->arena, name, ' ');
    if (reading->shapes.count > 0 || words.count != 3 || !string_equal(words.items[1], "+") ||
        !names_a_size(graph, words.items[0]) || !names_a_size(graph, words.items[2]))
        return dim_symbol(context, name);
    return dim_add(context, dim_symbol(context, words.items[0]),
                   dim_symbol(context, words.items[2]));
}

static Dim read_dimension(Reading *reading, const OnnxGraph *graph, const OnnxDimension *dimension,
                          const char *input, int axis) {
    Context *context = reading->context;
    if (dimension->has.dim_value && dimension->dim_value >= 0)
        return dim_checked(context, dimension->dim_value);
    if (string_index(placeholder_names, dimension->dim_param) < 0)
        return named_size(reading, graph, dimension->dim_param);
    return dim_fresh(context, string_format(context->arena, "%s_%d", input, axis), ANY_SIZE);
}

static Value *read_input(Reading *reading, const OnnxGraph *graph, const OnnxValueInfo *input) {
    Context *context = reading->context;
    const OnnxTensorType *type = input->type->tensor_type;
    REQUIRE(context, input->type->has.tensor_type,
            "input '%s' is not a tensor; sequences, maps and optional values can't be inputs",
            input->name);
    Location location = context->location;
    context->location.node = input->name;
    context->location.operation = "input";
    Element element = onnx_element_checked(context, type->elem_type);
    Shape shape = {.rank = rank_checked(context, (int64_t)type->shape->dim.count)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] =
            read_dimension(reading, graph, &type->shape->dim.items[axis], input->name, axis);
    context->location = location;
    return reading_input(reading, input->name, element, type->has.shape ? &shape : NULL, NULL);
}

// Old files list their weights among the inputs. Those are left to be found as constants.
static void read_inputs(Reading *reading, const OnnxGraph *graph, Scope *scope) {
    Context *context = reading->context;
    Map weights = {.arena = context->arena};
    for (size_t i = 0; i < graph->initializer.count; i++)
        map_put(&weights, graph->initializer.items[i].name, graph);
    for (size_t i = 0; i < graph->sparse_initializer.count; i++)
        map_put(&weights, graph->sparse_initializer.items[i].values->name, graph);
    for (size_t i = 0; i < graph->input.count; i++) {
        const OnnxValueInfo *input = &graph->input.items[i];
        if (map_get(&weights, input->name))
            continue;
        REQUIRE(context, *input->name, "input %zu has no name", i);
        REQUIRE(context, !scope_find(scope, input->name), "two inputs are called '%s'",
                input->name);
        scope_define(scope, input->name, read_input(reading, graph, input));
    }
}

static Strings read_output_names(Context *context, const OnnxGraph *graph) {
    Strings names = {0};
    for (size_t i = 0; i < graph->output.count; i++)
        PUSH(context->arena, names, graph->output.items[i].name);
    return names;
}

static void read_metadata(Graph *graph, const OnnxModel *model) {
    if (*model->graph->name)
        graph->name = model->graph->name;
    FOR_EACH_ITEM (const OnnxEntry, entry, model->metadata_props) {
        PUSH(graph->context->arena, graph->metadata,
             (Metadata){.name = entry->key, .data = bytes_of_string(entry->value)});
    }
    if (!string_equal(metadata_text(graph, "", field_key(FIELD_DESCRIPTION)), model->doc_string))
        metadata_offer(graph, METADATA_DOC_STRING, model->doc_string);
    if (model->model_version && !metadata_field(graph, FIELD_VERSION))
        metadata_offer(
            graph, "model_version",
            string_format(graph->context->arena, "%lld", (long long)model->model_version));
}

void onnx_read(Reading *reading) {
    Context *context = reading->context;
    Arena *arena = context->arena;
    const OnnxModel *model = proto_decode(arena, SCHEMA(OnnxModel), reading->content);
    REQUIRE(context, model->has.graph,
            "the file holds no graph: it is cut short, or no ONNX model");
    // Before version 3 of the file format there was only the first operator set.
    bool names_opsets = model->ir_version >= 3;
    REQUIRE(context, model->opset_import.count > 0 || !names_opsets,
            "the file names no operator set, so it is probably cut short");

    OnnxFile file = {.reading = reading,
                     .context = context,
                     .model = model,
                     .functions = {.arena = arena},
                     .checked = {.arena = arena},
                     .side_files = {.arena = arena}};
    onnx_index_functions(&file);
    OnnxReader reader = {.file = &file, .graph = model->graph};
    reader.opset = onnx_standard_opset(context, model->opset_import.items,
                                       model->opset_import.count, names_opsets ? 0 : 1);

    Scope *scope = scope_create(reading->builder, NULL);
    read_inputs(reading, model->graph, scope);
    read_metadata(reading->builder->graph, model);
    SourceGraph graph = onnx_describe_graph(&reader, scope);
    Strings names =
        reading->outputs.count ? reading->outputs : read_output_names(context, model->graph);
    Values outputs = onnx_import_graph(&reader, &graph, scope, names);
    reading_finish(reading, outputs.items, names.items, names.count);
}
