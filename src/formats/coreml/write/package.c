// Writes a package: its manifest, its interface, and the program and weights inside it.
#include "formats/coreml/write/writer.h"

#include <string.h>

// Core ML wants a default for every free size. Any two may have to be equal, so all but a batch get
// the same.
enum { DEFAULT_BATCH = 1, DEFAULT_FREE_SIZE = 64 };

// For iOS 16 and macOS 13, and for iOS 17 and macOS 14.
static const struct {
    int version;
    const char *opset;
} releases[] = {{7, "CoreML6"}, {8, "CoreML7"}};

#define MODEL_ID "6E6E6665-7272-4900-8000-000000000001"
#define WEIGHTS_ID "6E6E6665-7272-4900-8000-000000000002"
#define MANIFEST_ITEM(id, name, description)                                                       \
    "    \"" id "\": {\"author\": \"com.apple.CoreML\", \"description\": \"" description           \
    "\", \"name\": \"" name "\", \"path\": \"com.apple.CoreML/" name "\"}"

static void write_manifest(Writing *writing) {
    const char *text = string_format(
        writing->context->arena,
        "{\n  \"fileFormatVersion\": \"1.0.0\",\n  \"itemInfoEntries\": {\n%s,\n%s\n  },\n"
        "  \"rootModelIdentifier\": \"%s\"\n}\n",
        MANIFEST_ITEM(MODEL_ID, "model.mlmodel", "CoreML Model Specification"),
        MANIFEST_ITEM(WEIGHTS_ID, "weights", "CoreML Model Weights"), MODEL_ID);
    output_write(output_create_in_package(writing->context, writing->path, "Manifest.json"), text,
                 strlen(text));
}

static Type feature_type(Context *context, const Type *type) {
    return (Type){type->element == ELEMENT_BOOL ? ELEMENT_INT32 : coreml_carrier(type->element),
                  coreml_feature_shape(context, &type->shape)};
}

static Operand *converted(Writer *writer, Operand *x, Element element, Shape shape) {
    return coreml_reshape(writer, coreml_cast(writer, x, element), shape);
}

// Adds a member to the JSON object from which the reader restores the interface.
static void record_original(Text *record, const char *feature, const char *name, const Type *type,
                            const ImageInput *image) {
    Context *context = arena_context(record->arena);
    text_format(record, "%s\"%s\": {\"name\": ", record->size ? ", " : "{", feature);
    text_append_quoted(record, name);
    text_format(record, ", \"element\": \"%s\", \"shape\": [", element_name(type->element));
    for (int axis = 0; axis < type->shape.rank; axis++) {
        DimView view = dim_view(context, type->shape.dims[axis]);
        text_append(record, axis ? ", " : "");
        if (view.kind == DIM_INTEGER)
            text_format(record, "%lld", (long long)dim_value(type->shape.dims[axis]));
        else if (view.kind == DIM_SYMBOL)
            text_append_quoted(record, view.name);
        else
            text_append(record, "null");
    }
    text_append(record, "]");
    if (image)
        text_format(
            record,
            ", \"image\": {\"channels_last\": %s, \"scale\": %.9g, \"bias\": [%.9g, %.9g, %.9g]}",
            image->channels_last ? "true" : "false", (double)image->scale, (double)image->biases[0],
            (double)image->biases[1], (double)image->biases[2]);
    if (type->quantization) {
        REQUIRE(context, type->quantization->count == 1,
                "'%s' has more than one scale, which a Core ML feature can't keep", name);
        text_format(record, ", \"scale\": %.9g, \"zero_point\": %d",
                    (double)type->quantization->scales[0], type->quantization->zero_points[0]);
    }
    text_append(record, "}");
}

// The free size that every input with free sizes has as its first, and as no other; or else 0.
static Dim shared_batch(const Graph *graph) {
    Dim batch = dim_of(0);
    FOR_EACH (Value *, input, graph->inputs) {
        const Shape *shape = value_shape(input);
        if (shape_is_known(shape))
            continue;
        batch = dim_is(batch, 0) ? shape->dims[0] : batch;
        for (int axis = 0; axis < shape->rank; axis++)
            if (dim_is_known(batch) || dim_equal(shape->dims[axis], batch) != (axis == 0))
                return dim_of(0);
    }
    return batch;
}

// A tensor is indexed in 32 bits, and can't be empty.
static CoremlRange range_of_size(Context *context, const Shape *shape, int axis) {
    Interval range = dim_range(context, shape->dims[axis]);
    int64_t most = INT32_MAX;
    for (int i = 0; i < shape->rank; i++)
        most /= dim_is_known(shape->dims[i]) ? MAXIMUM(dim_value(shape->dims[i]), 1) : 1;
    if (dim_is_known(shape->dims[axis]))
        return (CoremlRange){.low = range.low, .high = range.low};
    int64_t low = MAXIMUM(range.low, 1);
    return (CoremlRange){.low = low, .high = MAXIMUM(MINIMUM(range.high, most), low)};
}

static CoremlArray *describe_array(const Graph *graph, const Type *type, bool is_input) {
    Context *context = graph->context;
    Arena *arena = context->arena;
    CoremlArray *array = NEW(arena, CoremlArray);
    array->data_type = type->element == ELEMENT_FLOAT32   ? ARRAY_FLOAT32
                       : type->element == ELEMENT_FLOAT16 ? ARRAY_FLOAT16
                                                          : ARRAY_INT32;
    if (!shape_is_known(&type->shape)) {
        if (!is_input)
            return array;
        array->ranges = NEW(arena, CoremlRanges);
    }
    for (int axis = 0; axis < type->shape.rank; axis++) {
        CoremlRange range = range_of_size(context, &type->shape, axis);
        bool is_batch =
            !axis && array->ranges && dim_equal(type->shape.dims[0], shared_batch(graph));
        int64_t size = is_batch ? DEFAULT_BATCH : DEFAULT_FREE_SIZE;
        PUSH(arena, array->shape, MINIMUM(MAXIMUM(size, range.low), range.high));
        if (array->ranges)
            PUSH(arena, array->ranges->ranges, range);
    }
    return array;
}

static CoremlFeature describe(Writer *writer, Text *record, const char *name, const Value *value,
                              bool is_input) {
    Context *context = writer->context;
    Type type = feature_type(writer->context, &value->type);
    REQUIRE(context, value_rank(value) <= COREML_MAX_RANK || shape_is_known(&type.shape),
            "'%s' has more than %d axes, so its free sizes must be fixed with --shape", name,
            COREML_MAX_RANK);
    CoremlFeature feature = {.name = coreml_unique_name(writer, name),
                             .type = NEW(writer->arena, CoremlFeatureType)};
    const ImageInput *image = is_input ? coreml_image_input(writer, value) : NULL;
    if (image)
        feature.type->image = image->feature;
    else
        feature.type->array = describe_array(value->graph, &type, is_input);
    if (!string_equal(feature.name, name))
        notice(context, "'%s' is called '%s' in Core ML", name, feature.name);
    if (!type_equal(&type, &value->type))
        notice(context, "'%s' is %s in Core ML, in place of %s", name, type_text(context, &type),
               type_text(context, &value->type));
    record_original(record, feature.name, name, &value->type, image);
    return feature;
}

static CoremlDescription describe_model(Writer *writer, const Graph *graph) {
    Arena *arena = writer->arena;
    CoremlDescription description = {.metadata = NEW(arena, CoremlMetadata)};
    Text record = {.arena = arena};
    FOR_EACH (Value *, input, graph->inputs)
        PUSH(arena, description.inputs, describe(writer, &record, input->name, input, true));
    for (int i = 0; i < graph_output_count(graph); i++)
        PUSH(
            arena, description.outputs,
            describe(writer, &record, graph->output_names.items[i], graph_output(graph, i), false));
    text_append(&record, "}");
    PUSH(arena, description.metadata->entries,
         (CoremlEntry){.key = COREML_INTERFACE_KEY, .value = text_string(&record)});
    FOR_EACH_ITEM (const Metadata, item, graph->metadata) {
        if (!item->format && !string_equal(item->name, COREML_INTERFACE_KEY))
            PUSH(arena, description.metadata->entries,
                 (CoremlEntry){.key = item->name, .value = string_from_bytes(arena, item->data)});
    }
    return description;
}

// Only the results of the last operation can be renamed, since nothing refers to them yet.
static Operand *named(Writer *writer, Operand *operand, const char *name, size_t first_new) {
    const MilOperation *last = coreml_file(writer)->scope->block.operations.count > first_new
                                   ? coreml_last_operation(writer)
                                   : NULL;
    bool is_new = false;
    for (size_t i = 0; last && last->inputs.count && i < last->outputs.count; i++)
        is_new |= operand->variable == &last->outputs.items[i];
    if (!is_new)
        operand = EMIT(writer, "identity", operand->type, {"x", operand});
    operand->variable->name = name;
    return operand;
}

// A row gives all of a node's results, side by side.
static void write_node(Writer *writer, const Node *node) {
    CoremlFile *file = coreml_file(writer);
    size_t first_new = file->scope->block.operations.count;
    file->real =
        node_output(node)->type.element == ELEMENT_FLOAT16 ? ELEMENT_FLOAT16 : ELEMENT_FLOAT32;
    Operand *results = export_node(writer, node);
    bool is_passed_on = file->scope->block.operations.count == first_new;
    for (int i = 0; i < node->output_count; i++) {
        Value *value = node->outputs[i];
        Operand *result = &results[i];
        const char *feature = map_find(&file->features, KEY_OF(value));
        if (feature) {
            Type type = feature_type(writer->context, &value->type);
            named(writer, converted(writer, result, type.element, type.shape), feature, first_new);
        } else if (is_passed_on || coreml_is_weight(value)) {
            value->name = NULL;
        } else {
            const char *name = coreml_unique_name(writer, value->name);
            result = named(writer, result, name, first_new);
            // Bare stored integers don't compare with the real numbers of a quantized value.
            value->name = value->type.quantization && node->op != OP_QUANTIZE ? NULL : name;
        }
        export_define(writer, value, result);
        sizes_note_shape(writer, result, &result->type.shape);
    }
}

void coreml_write_nodes(Writer *writer, const Graph *graph) {
    export_nodes(writer, graph, write_node);
}

static MilFunction write_function(Writer *writer, const Graph *graph,
                                  CoremlDescription *description) {
    Arena *arena = writer->arena;
    MilFunction function = {.opset = releases[coreml_file(writer)->is_for_ios17].opset};
    coreml_open_block(writer);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Value *value = graph->inputs.items[i];
        const ImageInput *image = coreml_image_input(writer, value);
        Operand *input =
            coreml_declare(writer, description->inputs.items[i].name,
                           image ? image->pixels : feature_type(writer->context, &value->type));
        PUSH(arena, function.inputs, *input->variable);
        sizes_note_shape(writer, input, &input->type.shape);
        export_define(writer, value,
                      image ? coreml_preprocess(writer, image, input)
                            : converted(writer, input, coreml_carrier(value->type.element),
                                        value->type.shape));
    }
    for (int i = 0; i < graph_output_count(graph); i++) {
        const Value *output = graph_output(graph, i);
        *map_slot(&coreml_file(writer)->features, KEY_OF(output)) =
            (void *)description->outputs.items[i].name;
        PUSH(arena, coreml_file(writer)->scope->block.outputs, description->outputs.items[i].name);
    }
    coreml_write_nodes(writer, graph);
    coreml_add_classifier(writer, graph, description);
    MilBlock *block = NEW(arena, MilBlock);
    *block = coreml_close_block(writer);
    PUSH(arena, function.blocks, (MilBlockEntry){.key = function.opset, .value = block});
    return function;
}

void coreml_write(Writing *writing) {
    Context *context = writing->context;
    Arena *arena = context->arena;
    if (string_equal(path_ending(writing->path), ".mlmodel"))
        fail_usage(context, "an ML Program is a package: end the name with .mlpackage");
    write_manifest(writing);
    CoremlFile file = {writing->options,
                       .weights = output_create_in_package(
                           context, writing->path, "Data/com.apple.CoreML/weights/weight.bin"),
                       .is_for_ios17 = coreml_needs_ios17(writing->graph),
                       .real = ELEMENT_FLOAT32,
                       .names = namer_create(arena),
                       .features = {arena}};
    Writer writer = writer_create(arena, writing->target, &file);
    if (file.is_for_ios17)
        notice(context,
               "quantized activations need iOS 17 or macOS 14; with --dequantize, iOS 16 will do");
    coreml_check_image_flags(&writer, writing->graph);
    uint32_t header[BLOB_ALIGNMENT / sizeof(uint32_t)] = {0, BLOB_FILE_VERSION};
    output_write(file.weights, header, sizeof header);

    CoremlDescription description = describe_model(&writer, writing->graph);
    MilFunction function = write_function(&writer, writing->graph, &description);
    output_patch(file.weights, 0, &file.blob_count, sizeof file.blob_count);
    MilProgram program = {.version = 1};
    PUSH(arena, program.functions, (MilFunctionEntry){.key = "main", .value = &function});
    CoremlModel model = {.version = releases[file.is_for_ios17].version,
                         .description = &description,
                         .program = &program};
    proto_write(
        output_create_in_package(context, writing->path, "Data/com.apple.CoreML/model.mlmodel"),
        SCHEMA(CoremlModel), &model);
    writing->operator_count = file.operator_count;
}
