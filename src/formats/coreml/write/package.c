// Writes a package: its manifest, and the model and weights inside it.
#include "formats/coreml/write/writer.h"

#include <string.h>

enum { VERSION_FOR_IOS_16 = 7 }; // of the specification; each release adds one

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

static Release choose_release(const Writing *writing) {
    Context *context = writing->context;
    if (writing->signatures.count > 1) {
        notice(context,
               "several functions need iOS 18 or macOS 15; with one --signature, less will do");
        return IOS_18;
    }
    if (graph_kept_state_count(writing->graph)) {
        notice(context, "states need iOS 18 or macOS 15; with --state explicit, less will do");
        return IOS_18;
    }
    if (coreml_needs_ios18(writing->graph)) {
        notice(context,
               "weights in blocks need iOS 18 or macOS 15; with --block-size 0, less will do");
        return IOS_18;
    }
    if (!coreml_needs_ios17(writing->graph))
        return IOS_16;
    notice(context,
           "quantized activations need iOS 17 or macOS 14; with --dequantize, iOS 16 will do");
    return IOS_17;
}

static void name_functions(Writer *writer, Signatures *signatures) {
    FOR_EACH_ITEM (Signature, signature, *signatures) {
        const char *wanted = signature->name;
        signature->name = wanted ? coreml_unique_name(writer, wanted) : NULL;
        if (wanted && !string_equal(signature->name, wanted))
            notice(writer->context, "the signature '%s' is called '%s' in Core ML", wanted,
                   signature->name);
    }
}

// Each function has names of its own, beside those of the states.
static void start_names(Writer *writer, const Graph *graph) {
    CoremlFile *file = coreml_file(writer);
    file->names = namer_create(writer->arena);
    for (size_t i = 0; graph && i < graph_kept_state_count(graph); i++)
        namer_take(&file->names, state_before(graph, i)->name);
}

static void add_function(Writer *writer, Signature signature, CoremlModel *model) {
    Arena *arena = writer->arena;
    CoremlDescription *description = model->description;
    CoremlFunction function = {.name = signature.name};
    start_names(writer, signature.graph);
    PUSH(arena, description->metadata->entries,
         (CoremlEntry){.key = coreml_interface_key(arena, signature.name),
                       .value = coreml_describe(writer, signature.graph, &function)});
    MilFunction *body =
        coreml_write_function(writer, signature.graph, &function, !model->program->functions.count);
    PUSH(arena, model->program->functions,
         (MilFunctionEntry){.key = signature.name ? signature.name : "main", .value = body});
    if (signature.name) {
        PUSH(arena, description->functions, function);
        description->usual_function = description->functions.items[0].name;
        return;
    }
    PUSH_ALL(arena, description->inputs, function.inputs.items, function.inputs.count);
    PUSH_ALL(arena, description->outputs, function.outputs.items, function.outputs.count);
    PUSH_ALL(arena, description->states, function.states.items, function.states.count);
    description->class_name = function.class_name;
    description->probabilities_name = function.probabilities_name;
}

static void add_metadata(Arena *arena, const Graph *graph, CoremlMetadata *metadata) {
    const char **fields[FIELD_COUNT] = {&metadata->description, &metadata->author,
                                        &metadata->license, &metadata->version};
    for (Field field = 0; field < FIELD_COUNT; field++)
        if (metadata_field(graph, field))
            *fields[field] = (const char *)metadata_field(graph, field)->data.data;
    MetadataList entries = metadata_plain(graph);
    FOR_EACH (Metadata, entry, entries)
        if (!string_starts_with(entry.name, COREML_INTERFACE_KEY))
            PUSH(arena, metadata->entries,
                 (CoremlEntry){.key = entry.name, .value = (const char *)entry.data.data});
}

void coreml_write(Writing *writing) {
    Context *context = writing->context;
    Arena *arena = context->arena;
    if (string_equal(path_ending(writing->path), ".mlmodel"))
        fail_usage(context, "an ML Program is a package: end the name with .mlpackage");
    write_manifest(writing);
    CoremlFile file = {writing->interface,
                       choose_release(writing),
                       .weights = output_create_in_package(
                           context, writing->path, "Data/com.apple.CoreML/weights/weight.bin"),
                       .blobs = &(Map){arena},
                       .real = ELEMENT_FLOAT32,
                       .state_names = {arena},
                       .names = namer_create(arena),
                       .features = {arena}};
    Writer writer = writer_create(arena, writing->target, &file);
    name_functions(&writer, &writing->signatures);
    start_names(&writer, NULL);
    coreml_name_states(&writer, &writing->signatures);

    uint32_t header[BLOB_ALIGNMENT / sizeof(uint32_t)] = {0, BLOB_FILE_VERSION};
    output_write(file.weights, header, sizeof header);
    CoremlDescription description = {.metadata = NEW(arena, CoremlMetadata)};
    CoremlModel model = {.version = VERSION_FOR_IOS_16 + file.release,
                         .description = &description,
                         .program = &(MilProgram){.version = 1}};
    FOR_EACH (Signature, signature, writing->signatures)
        add_function(&writer, signature, &model);
    add_metadata(arena, writing->graph, description.metadata);
    output_patch(file.weights, 0, &file.blob_count, sizeof file.blob_count);
    proto_write(
        output_create_in_package(context, writing->path, "Data/com.apple.CoreML/model.mlmodel"),
        SCHEMA(CoremlModel), &model);
    writing->operator_count = file.operator_count;
}
