// The file's entries, its description for MediaPipe and the Task Library, and its appended labels.
//
// The description starts as the source's, if that was a TFLite file, and each input and output
// keeps what still holds of it. A plain entry that the description says exactly is not repeated.
#include "formats/tflite/description.h"
#include "formats/tflite/write/writer.h"

#include <string.h>

typedef struct {
    Context *context;
    const Graph *graph;
    const InterfaceRequest *request;
    TfliteModel *model;
    Part *about, *interface;
    bool is_changed; // from the source's description, or from none
    Map described;   // the keys of the plain entries that it says
} Describing;

static void describe_fields(Describing *describing) {
    for (Field field = 0; field < FIELD_COUNT; field++) {
        const Metadata *entry = metadata_field(describing->graph, field);
        int slot = about_field_slots[field];
        if (!entry)
            continue;
        map_put(&describing->described, entry->name, entry);
        describing->is_changed |=
            !string_equal(part_text(describing->about, slot), (const char *)entry->data.data);
        part_set_text(describing->context->arena, describing->about, slot,
                      (const char *)entry->data.data);
    }
}

static Bytes floats_of(Arena *arena, const double *numbers, int count) {
    float *floats = NEW_ARRAY(arena, float, count);
    element_convert(ELEMENT_FLOAT32, floats, ELEMENT_FLOAT64, numbers, (size_t)count);
    return (Bytes){(const uint8_t *)floats, (size_t)count * sizeof *floats};
}

static Part *add_union(Arena *arena, Part *owner, int slot, int kind) {
    Part *holder = part_add(arena, owner, slot);
    holder->slots[UNION_KIND].number = kind;
    return part_add(arena, holder, UNION_VALUE);
}

// The libraries know only RGB and grey with the channels last, and scale no pixels for uint8.
static bool libraries_feed_rightly(const Type *type, const PixelScaling *scaling) {
    ImageLayout layout = image_layout(&type->shape);
    if (layout.channel_axis != type->shape.rank - 1 || layout.channels > 3 ||
        (scaling->is_bgr && layout.channels > 1) || scaling->mean_file)
        return false;
    return type->element != ELEMENT_UINT8 || type_stores_pixels(type, scaling);
}

static void describe_image(Describing *describing, Part *port, const Value *input) {
    Arena *arena = describing->context->arena;
    PixelScaling scaling = metadata_scaling(describing->graph, input->name);
    if (scaling.is_given || port_is_image(port))
        port->slots[PORT_CONTENT].parts.count = port->slots[PORT_STEPS].parts.count = 0;
    if (!scaling.is_given || !libraries_feed_rightly(&input->type, &scaling))
        return;
    int channels = image_layout(value_shape(input)).channels, count = 1;
    double bounds[2][MOST_IMAGE_CHANNELS];
    for (int i = 0; i < channels; i++) {
        if (scaling.mean[i] != scaling.mean[0] || scaling.deviation[i] != scaling.deviation[0])
            count = channels;
        for (int side = 0; side < 2; side++) {
            double pixel = side == BOUNDS_HIGHEST ? UINT8_MAX : 0;
            bounds[side][i] = element_is_float(input->type.element)
                                  ? (pixel - scaling.mean[i]) / scaling.deviation[i]
                                  : pixel + (double)element_lowest(input->type.element);
        }
    }
    add_union(arena, port, PORT_CONTENT, CONTENT_IMAGE)->slots[IMAGE_COLORS].number =
        channels == 1 ? COLORS_GREY : COLORS_RGB;
    Part *normalization = add_union(arena, port, PORT_STEPS, STEP_NORMALIZATION);
    normalization->slots[NORMALIZATION_MEAN].array = floats_of(arena, scaling.mean, count);
    normalization->slots[NORMALIZATION_DEVIATION].array =
        floats_of(arena, scaling.deviation, count);
    port->slots[PORT_BOUNDS].parts.count = 0;
    Part *range = part_add(arena, port, PORT_BOUNDS);
    for (int side = 0; side < 2; side++)
        range->slots[side].array = floats_of(arena, bounds[side], count);
    describing->is_changed = true;
}

// False for a tensor that the source didn't describe. A text form of the first release has no
// records, and has a description only if the interface had stayed as it was.
static bool find_record(const Describing *describing, bool is_input, size_t place,
                        const Value *value, const char *name, PortRecord *record) {
    const Graph *graph = describing->graph;
    const char *text =
        metadata_text(graph, is_input ? METADATA_INPUT_RECORD : METADATA_OUTPUT_RECORD, name);
    *record = (PortRecord){place, true, true, true};
    return !metadata_find(graph, TFLITE_KEPT_RECORDS, "") ||
           (text && port_record_parse(describing->context, text, name, &value->type, record));
}

// Returns whether all the source's are still there, in their order.
static bool describe_ports(Describing *describing, bool is_input) {
    Arena *arena = describing->context->arena;
    const Graph *graph = describing->graph;
    Part *interface = describing->interface;
    int slot = is_input ? INTERFACE_INPUTS : INTERFACE_OUTPUTS;
    size_t count =
        is_input ? graph_public_input_count(graph) : (size_t)graph_public_output_count(graph);
    Parts old = interface->slots[slot].parts, ports = {0};
    bool are_same = old.count == count;
    for (size_t i = 0; i < count; i++) {
        const Value *value = is_input ? graph->inputs.items[i] : graph_output(graph, (int)i);
        const char *name = is_input ? value->name : graph->output_names.items[i];
        PortRecord record = {0};
        bool is_known = old.count && find_record(describing, is_input, i, value, name, &record);
        Part *port = is_known && record.place < old.count ? old.items[record.place] : NULL;
        are_same &= port && record.place == i;
        bool is_new = !port,
             is_as_before = port && record.has_same_numbers && record.has_same_shape;
        port = port ? COPY_ARRAY(arena, Part, port, 1) : NEW(arena, Part);
        if (is_new) {
            part_set_text(arena, port, PORT_NAME, name);
            add_union(arena, port, PORT_CONTENT, CONTENT_FEATURE);
        }
        // Any other name is a role, such as "location", by which the libraries find the tensor.
        if (!is_new && !record.has_same_name &&
            string_equal(part_text(port, PORT_NAME),
                         interface_source_name(describing->request, name)) &&
            !interface->slots[is_input ? INTERFACE_INPUT_GROUPS : INTERFACE_OUTPUT_GROUPS]
                 .parts.count) {
            part_set_text(arena, port, PORT_NAME, name);
            describing->is_changed = true;
        }
        if (!record.has_same_numbers)
            port->slots[PORT_BOUNDS].parts.count = 0;
        if (!record.has_same_shape)
            port->slots[PORT_AXIS_NAMES].texts.count = 0;
        if (is_input && (!is_as_before || describing->request->images.scaling.is_given))
            describe_image(describing, port, value);
        if (is_input && port_is_image(port))
            map_put(&describing->described, string_format(arena, METADATA_IMAGE "%s", name), port);
        describing->is_changed |= old.count && !is_as_before;
        PUSH(arena, ports, port);
    }
    interface->slots[slot].parts = ports;
    describing->is_changed |= old.count && !are_same;
    return are_same;
}

static void forget(Describing *describing, int slot, const char *what) {
    if (describing->interface->slots[slot].parts.count)
        notice(describing->context,
               "the metadata's %s no longer fit the interface, and were left out", what);
    describing->interface->slots[slot].parts.count = 0;
}

// The description of the file that the labels go to, which is made if need be.
static const Part *labels_file(Describing *describing, size_t count, const char *kept_name) {
    Arena *arena = describing->context->arena;
    Parts outputs = describing->interface->slots[INTERFACE_OUTPUTS].parts;
    FOR_EACH (const Part *, output, outputs)
        if (labels_among(output->slots[PORT_FILES].parts))
            return labels_among(output->slots[PORT_FILES].parts);
    int index = output_of_classes(describing->graph, count);
    if (index < 0 && labels_among(describing->about->slots[ABOUT_FILES].parts))
        return labels_among(describing->about->slots[ABOUT_FILES].parts);
    Part *file = index < 0 ? part_add(arena, describing->about, ABOUT_FILES)
                           : part_add(arena, outputs.items[index], PORT_FILES);
    part_set_text(arena, file, FILE_NAME, kept_name ? kept_name : "labels.txt");
    file->slots[FILE_KIND].number = index < 0 ? FILE_OF_VALUE_LABELS : FILE_OF_AXIS_LABELS;
    describing->is_changed = true;
    return file;
}

static void describe_labels(Describing *describing) {
    Context *context = describing->context;
    const Graph *graph = describing->graph;
    Strings labels = metadata_labels(graph);
    if (!labels.count)
        return;
    const char *kept_name = metadata_text(graph, TFLITE_KEPT_LABELS, "");
    const char *name = part_text(labels_file(describing, labels.count, kept_name), FILE_NAME);
    Text lines = {.arena = context->arena};
    FOR_EACH (const char *, label, labels) {
        for (; *label; label++)
            text_append_bytes(&lines, strchr("\r\n", *label) ? " " : label, 1);
        text_append(&lines, "\n");
    }
    Graph read_back = {context};
    metadata_set_labels(&read_back, labels_of_file(context, text_bytes(&lines)));
    if (string_equal(metadata_text(&read_back, "", METADATA_LABELS),
                     metadata_text(graph, "", METADATA_LABELS)))
        map_put(&describing->described, METADATA_LABELS, graph);
    if (!string_equal(name, kept_name) || describing->request->labels_path)
        describing->model->labels = (Metadata){NULL, name, text_bytes(&lines)};
}

// Whether all that a description says must still be true, whatever that is.
static bool is_as_read(const Describing *describing) {
    const Graph *graph = describing->graph;
    size_t inputs = graph_public_input_count(graph), records = 0;
    size_t count = inputs + (size_t)graph_public_output_count(graph);
    bool is_same = !describing->request->labels_path;
    for (size_t i = 0; is_same && i < count; i++) {
        size_t place = i < inputs ? i : i - inputs;
        const Value *value = i < inputs ? graph->inputs.items[i] : graph_output(graph, (int)place);
        PortRecord record;
        is_same =
            find_record(describing, i < inputs, place, value,
                        i < inputs ? value->name : graph->output_names.items[place], &record) &&
            record.place == place && record.has_same_numbers && record.has_same_shape;
    }
    FOR_EACH (Metadata, entry, graph->metadata)
        records += string_starts_with(entry.name, METADATA_INPUT_RECORD) ||
                   string_starts_with(entry.name, METADATA_OUTPUT_RECORD);
    return is_same && records <= count;
}

static Bytes describe(Describing *describing) {
    Context *context = describing->context;
    const Metadata *source = metadata_find(describing->graph, "", TFLITE_DESCRIPTION_ENTRY);
    Part *about = source ? description_parse(context, source->data) : NULL;
    if (source && !about && is_as_read(describing)) {
        if (metadata_find(describing->graph, TFLITE_KEPT_LABELS, ""))
            map_put(&describing->described, METADATA_LABELS, source);
        return source->data;
    }
    if (source && !about)
        notice(context,
               "nnferry can't read this " TFLITE_DESCRIPTION_ENTRY ", and so can't keep it "
               "true for the new interface; it was replaced");
    describing->is_changed = source && !about;
    about = describing->about = about ? about : NEW(context->arena, Part);
    describing->interface = part_child(about, ABOUT_SUBGRAPHS);
    if (!describing->interface)
        describing->interface = part_add(context->arena, about, ABOUT_SUBGRAPHS);
    describe_fields(describing);
    if (!describe_ports(describing, true)) {
        forget(describing, INTERFACE_INPUT_STEPS, "steps for the inputs");
        forget(describing, INTERFACE_INPUT_GROUPS, "groups of inputs");
    }
    if (!describe_ports(describing, false)) {
        forget(describing, INTERFACE_OUTPUT_STEPS, "steps for the outputs");
        forget(describing, INTERFACE_OUTPUT_GROUPS, "groups of outputs");
        forget(describing, INTERFACE_CUSTOM, "settings for MediaPipe");
    }
    describe_labels(describing);
    if (!describing->is_changed)
        return source ? source->data : (Bytes){0};
    if (!part_text(about, ABOUT_PARSER_VERSION))
        part_set_text(context->arena, about, ABOUT_PARSER_VERSION, "1.0.0");
    return description_serialize(context, about);
}

void tflite_write_metadata(TfliteModel *model, const Writing *writing) {
    const Graph *graph = writing->graph;
    Context *context = graph->context;
    Describing describing = {context, graph, writing->interface, model,
                             .described = {context->arena}};
    Bytes description = describe(&describing);
    if (description.size)
        PUSH(context->arena, model->metadata,
             (Metadata){NULL, TFLITE_DESCRIPTION_ENTRY, description});
    map_put(&describing.described, TFLITE_DESCRIPTION_ENTRY, graph);
    MetadataList entries = metadata_plain(graph);
    FOR_EACH (Metadata, entry, graph->metadata)
        if (string_equal(entry.format, TFLITE_METADATA_FORMAT))
            PUSH(context->arena, entries, entry);
    FOR_EACH (Metadata, entry, entries) {
        if (entry.format && string_equal(entry.name, TFLITE_KEPT_ARCHIVE))
            model->archive = entry.data;
        else if (!string_starts_with(entry.name, METADATA_KEPT) &&
                 !map_get(&describing.described, entry.name))
            PUSH(context->arena, model->metadata, entry);
    }
}
