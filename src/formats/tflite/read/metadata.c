// What a file says beside its graph: its entries, the description among them, and the appended zip.
// All is kept for the TFLite writer, and what has a meaning elsewhere also becomes plain entries.
#include "formats/tflite/description.h"
#include "formats/tflite/read/reader.h"
#include "passes/interface/image.h"
#include "wire/zip.h"

#include <math.h>
#include <string.h>

typedef struct {
    Context *context;
    Graph *graph;
    const TfliteModel *model;
    const char *labels_file; // in the zip, or NULL
    Strings own;             // what no other format can hold
} Extras;

static void keep(const Extras *extras, const char *prefix, const char *name, Bytes data) {
    Arena *arena = extras->context->arena;
    PUSH(arena, extras->graph->metadata,
         (Metadata){TFLITE_METADATA_FORMAT, string_format(arena, "%s%s", prefix, name), data});
}

static void keep_aliases(const Extras *extras, const char *prefix, TfliteAliases aliases) {
    FOR_EACH (TfliteAlias, alias, aliases)
        if (!string_equal(alias.name, alias.tensor->name))
            keep(extras, prefix, alias.tensor->name, bytes_of_string(alias.name));
}

static void keep_entries(Extras *extras) {
    // These speak of the file's own operators and tensors, by number.
    static const char *const outdated[] = {"min_runtime_version",
                                           "OfflineMemoryAllocation",
                                           "model_control_dependencies",
                                           "debug_metadata",
                                           "ONE_op_table",
                                           "ONE_source_table",
                                           "ONE_execution_plan_table",
                                           NULL};
    // And these to TFLite's own tools.
    static const char *const technical[] = {TFLITE_DESCRIPTION_ENTRY, "CONVERSION_METADATA",
                                            "keep_stablehlo_constant", "reduced_precision_support",
                                            NULL};
    Context *context = extras->context;
    FOR_EACH (Metadata, entry, extras->model->metadata) {
        REQUIRE(context, !string_equal(entry.name, "COMPRESSION_METADATA"),
                "its weights are compressed for TFLite Micro; convert the model as it was before");
        if (string_index(outdated, entry.name) >= 0 ||
            string_starts_with(entry.name, METADATA_KEPT))
            continue;
        if (string_index(technical, entry.name) < 0 && bytes_are_plain_text(context, entry.data))
            entry.format = NULL;
        else if (string_index(technical, entry.name) < 0)
            PUSH(context->arena, extras->own, entry.name);
        PUSH(context->arena, extras->graph->metadata, entry);
    }
}

static bool read_channels(Bytes array, double *numbers) {
    size_t count = array.size / sizeof(float);
    for (size_t i = 0; count && i < MOST_IMAGE_CHANNELS; i++)
        element_convert(ELEMENT_FLOAT64, &numbers[i], ELEMENT_FLOAT32,
                        array.data + i % count * sizeof(float), 1);
    return count && isfinite(numbers[0] + numbers[1] + numbers[2] + numbers[3]);
}

// The libraries give a uint8 input the pixels as they are, whatever normalization is described.
static void read_image(const Extras *extras, const Part *port, const TfliteTensor *tensor) {
    PixelScaling scaling = UNSCALED_PIXELS;
    const Quantization *stored = tensor->type.quantization;
    scaling.is_given = tensor->type.element == ELEMENT_UINT8;
    for (int i = 0; scaling.is_given && stored && i < MOST_IMAGE_CHANNELS; i++) {
        scaling.mean[i] = stored->zero_points[0];
        scaling.deviation[i] = 1 / (double)stored->scales[0];
    }
    FOR_EACH (const Part *, step, port->slots[PORT_STEPS].parts) {
        const Part *numbers = part_child(step, UNION_VALUE);
        if (!scaling.is_given && numbers && step->slots[UNION_KIND].number == STEP_NORMALIZATION)
            scaling.is_given =
                read_channels(numbers->slots[NORMALIZATION_MEAN].array, scaling.mean) &&
                read_channels(numbers->slots[NORMALIZATION_DEVIATION].array, scaling.deviation);
    }
    int channels = image_layout(&tensor->type.shape).channels;
    if (scaling.is_given && channels && !metadata_find(extras->graph, METADATA_IMAGE, tensor->name))
        metadata_set_scaling(extras->graph, tensor->name, &scaling, channels);
}

static void keep_records(const Extras *extras, const char *prefix, TfliteTensors tensors) {
    for (size_t i = 0; i < tensors.count; i++) {
        const TfliteTensor *tensor = tensors.items[i];
        Type type = tensor->type;
        type.shape = tflite_declared_shape(extras->context, tensor);
        keep(extras, prefix, tensor->name,
             bytes_of_string(port_record_create(extras->context, i, tensor->name, &type)));
    }
}

// It describes the first subgraph.
static void read_description(Extras *extras, const Part *about, bool is_first) {
    for (Field field = 0; field < FIELD_COUNT; field++)
        if (!metadata_field(extras->graph, field))
            metadata_offer(extras->graph, field_key(field),
                           part_text(about, about_field_slots[field]));
    const Part *interface = part_child(about, ABOUT_SUBGRAPHS);
    const Part *labels = NULL;
    if (!interface || !is_first)
        return;
    const TfliteSubgraph *main = extras->model->subgraphs.items[0];
    Parts inputs = interface->slots[INTERFACE_INPUTS].parts;
    for (size_t i = 0; i < MINIMUM(inputs.count, MINIMUM(main->inputs.count, MOST_TRACKED_SIZES));
         i++)
        if (port_is_image(inputs.items[i]))
            read_image(extras, inputs.items[i], main->inputs.items[i]);
    FOR_EACH (const Part *, output, interface->slots[INTERFACE_OUTPUTS].parts)
        labels = labels ? labels : labels_among(output->slots[PORT_FILES].parts);
    labels = labels ? labels : labels_among(about->slots[ABOUT_FILES].parts);
    extras->labels_file = part_text(labels, FILE_NAME);
    if (interface->slots[INTERFACE_INPUT_STEPS].parts.count)
        PUSH(extras->context->arena, extras->own, "the description of the tokenizer");
    if (interface->slots[INTERFACE_CUSTOM].parts.count)
        PUSH(extras->context->arena, extras->own, "MediaPipe's settings for the task");
}

typedef struct {
    Extras *extras;
    const Zip *zip;
    const ZipEntry *file;
} Appendix;

static void open_archive(void *argument) {
    Appendix *appendix = argument;
    appendix->zip = zip_open(appendix->extras->context, appendix->extras->model->archive);
}

static void read_labels(void *argument) {
    const Appendix *appendix = argument;
    Extras *extras = appendix->extras;
    Strings labels = labels_of_file(extras->context, zip_contents(appendix->zip, appendix->file));
    if (!metadata_labels(extras->graph).count)
        metadata_set_labels(extras->graph, labels);
    keep(extras, TFLITE_KEPT_LABELS, "", bytes_of_string(appendix->file->name));
}

// Ultralytics appends its keys as one JSON object.
static void read_keys(void *argument) {
    const Appendix *appendix = argument;
    REQUIRE(
        appendix->extras->context,
        metadata_add_object(appendix->extras->graph, zip_contents(appendix->zip, appendix->file)),
        "it is no JSON object");
}

// A file that can't be understood only passes on to TFLite.
static void read_archive(Extras *extras) {
    Context *context = extras->context;
    Appendix appendix = {extras};
    keep(extras, TFLITE_KEPT_ARCHIVE, "", extras->model->archive);
    if (!attempt(context, open_archive, &appendix)) {
        PUSH(context->arena, extras->own, "the appended zip");
        return;
    }
    FOR_EACH_ITEM (const ZipEntry, file, appendix.zip->entries) {
        if (!extras->labels_file && strstr(file->name, "label") &&
            string_ends_with(file->name, ".txt"))
            extras->labels_file = file->name;
        void (*read)(void *) = string_equal(file->name, extras->labels_file) ? read_labels
                               : string_equal(file->name, "metadata.json")   ? read_keys
                                                                             : NULL;
        appendix.file = file;
        if (!read || zip_find(appendix.zip, file->name) != file ||
            !attempt(context, read, &appendix))
            PUSH(context->arena, extras->own,
                 string_format(context->arena, "the appended file %s", file->name));
    }
}

void tflite_read_metadata(Graph *graph, const TfliteModel *model,
                          const TfliteSignature *signature) {
    Context *context = graph->context;
    Extras extras = {context, graph, model};
    keep_entries(&extras);
    const Metadata *entry = metadata_find(graph, "", TFLITE_DESCRIPTION_ENTRY);
    const Part *about = entry ? description_parse(context, entry->data) : NULL;
    bool is_first = !signature || !signature->subgraph;
    if (entry)
        keep(&extras, TFLITE_KEPT_RECORDS, "", bytes_of_string(""));
    if (entry && is_first) {
        keep_records(&extras, METADATA_INPUT_RECORD, model->subgraphs.items[0]->inputs);
        keep_records(&extras, METADATA_OUTPUT_RECORD, model->subgraphs.items[0]->outputs);
    }
    if (about)
        read_description(&extras, about, is_first);
    else if (entry)
        PUSH(context->arena, extras.own, TFLITE_DESCRIPTION_ENTRY);
    if (model->archive.size)
        read_archive(&extras);
    if (extras.own.count)
        keep(&extras, METADATA_SUMMARY, "",
             bytes_of_string(string_join(context->arena, extras.own.items, extras.own.count)));
    if (!signature)
        return;
    if (!string_equal(signature->key, TFLITE_DEFAULT_SIGNATURE))
        keep(&extras, TFLITE_KEPT_SIGNATURE, "", bytes_of_string(signature->key));
    keep_aliases(&extras, METADATA_INPUT_ALIAS, signature->inputs);
    keep_aliases(&extras, METADATA_OUTPUT_ALIAS, signature->outputs);
}
