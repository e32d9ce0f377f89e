#include "commands/interface.h"

#include "commands/load.h"
#include "import/detection.h"
#include "wire/image.h"

#include <math.h>
#include <string.h>

static void option_channel_numbers(Context *context, const Options *options, const char *name,
                                   double *numbers) {
    const char *text = option_text(options, name);
    if (!text)
        return;
    Strings words = split_list(context, text);
    bool is_valid = words.count == 1 || words.count == 3 || words.count == MOST_IMAGE_CHANNELS;
    for (size_t i = 0; is_valid && i < (words.count > 1 ? words.count : MOST_IMAGE_CHANNELS); i++)
        is_valid = string_to_real(words.items[i % words.count], &numbers[i]) &&
                   isfinite((float)numbers[i]);
    if (!is_valid)
        fail_usage(context, "--%s takes one number, or one for each channel, not '%s'", name, text);
}

// Core ML's way to say it: pixel * scale + bias.
static PixelScaling parse_scale_and_bias(Context *context, const Options *options) {
    if (option_text(options, "mean") || option_text(options, "std"))
        fail_usage(context,
                   "--image-scale and --image-bias say what --mean and --std do; give one pair");
    double scale = option_real(context, options, "image-scale", 1);
    if (!isnormal((float)scale) || !isnormal((float)(1 / scale)))
        fail_usage(context, "--image-scale must be a finite number other than 0");
    PixelScaling scaling = {.is_bgr =
                                option_text(options, "image-bgr") || option_text(options, "bgr"),
                            .is_given = true};
    option_channel_numbers(context, options, "image-bias", scaling.mean);
    for (int i = 0; i < MOST_IMAGE_CHANNELS; i++) {
        scaling.mean[i] /= -scale;
        scaling.deviation[i] = 1 / scale;
    }
    return scaling;
}

static PixelScaling parse_scaling(Context *context, const Options *options) {
    bool has_scale_or_bias =
        option_text(options, "image-scale") || option_text(options, "image-bias");
    if ((has_scale_or_bias || option_text(options, "image-bgr")) && !option_text(options, "image"))
        fail_usage(context, "say with --image which input is an image");
    if (has_scale_or_bias)
        return parse_scale_and_bias(context, options);
    PixelScaling scaling = UNSCALED_PIXELS;
    scaling.is_bgr = option_text(options, "bgr") || option_text(options, "image-bgr");
    option_channel_numbers(context, options, "mean", scaling.mean);
    option_channel_numbers(context, options, "std", scaling.deviation);
    for (int i = 0; i < MOST_IMAGE_CHANNELS; i++)
        if (!(scaling.deviation[i] > 0) || !isnormal((float)scaling.deviation[i]))
            fail_usage(context, "--std must be positive");
    if (scaling.deviation[0] < 1)
        notice(context, "--mean and --std apply to pixels from 0 to 255; if yours are meant for "
                        "pixels from 0 to 1, multiply both by 255");
    scaling.is_given =
        option_text(options, "mean") || option_text(options, "std") || scaling.is_bgr;
    const char *data = option_text(options, "data"), *samples = option_text(options, "calibrate");
    if (scaling.is_given && !option_text(options, "image") && !(data && path_names_image(data)) &&
        !(samples && folder_exists(context, samples)))
        fail_usage(context, "--mean, --std and --bgr are for images; arrays are taken as they are. "
                            "To make them part of a converted model, name its input with --image");
    return scaling;
}

// Each is split at its last '=', since only a name from a model is likely to hold another.
static InterfaceChanges parse_changes(Context *context, const Options *options, const char *flag,
                                      const char *form) {
    InterfaceChanges changes = {0};
    Strings pairs = option_texts(context, options, flag);
    FOR_EACH (const char *, pair, pairs) {
        InterfaceChange change = {0};
        change.name = split_name(context, pair, &change.new_name);
        if (!change.name || !*change.name || !*change.new_name ||
            !bytes_are_plain_text(context, bytes_of_string(change.new_name)))
            fail_usage(context, "--%s takes %s, not '%s'", flag, form, pair);
        FOR_EACH (InterfaceChange, earlier, changes)
            if (string_equal(earlier.name, change.name))
                fail_usage(context, "--%s names '%s' twice", flag, change.name);
        PUSH(context->arena, changes, change);
    }
    return changes;
}

// A flag may use a tensor's new name too, unless the source has one of that name to rename.
static const char *as_in_source(const InterfaceRequest *request, const char *name) {
    FOR_EACH (InterfaceChange, change, request->renames)
        if (string_equal(change.name, name))
            return name;
    return interface_source_name(request, name);
}

static Strings read_labels(Context *context, const char *path) {
    Location location = context->location;
    Bytes content = file_map(context, path);
    context->location = (Location){path};
    Strings labels = labels_of_file(context, content);
    REQUIRE(context, labels.count, "the file has no labels");
    context->location = location;
    return labels;
}

InterfaceRequest interface_request_parse(Context *context, const Options *options) {
    InterfaceRequest request = {
        {option_texts(context, options, "image"), parse_scaling(context, options)},
        .labels_path = option_text(options, "labels"),
        .most_detections = detection_limit(context, options),
        .retypes = parse_changes(context, options, "retype", "NAME=TYPE, as in tokens=int32"),
        .renames = parse_changes(context, options, "rename", "OLD=NEW")};
    request.images.has_numbers = option_text(options, "mean") || option_text(options, "std") ||
                                 option_text(options, "image-scale") ||
                                 option_text(options, "image-bias");
    FOR_EACH_ITEM (const char *, name, request.images.names)
        *name = as_in_source(&request, *name);
    FOR_EACH_ITEM (InterfaceChange, change, request.retypes) {
        change->name = as_in_source(&request, change->name);
        change->element = element_named(change->new_name);
        if (!change->element || element_bits(change->element) == 4)
            fail_usage(context,
                       "--retype takes a type such as int32, uint8, float32 or bool, not '%s'",
                       change->new_name);
        if (strings_have(request.images.names, change->name))
            fail_usage(context, "'%s' can't have both --image and --retype", change->name);
    }
    if (request.labels_path)
        request.labels = read_labels(context, request.labels_path);
    return request;
}

// What the plain entries are, in a word or two each.
static Strings plain_subjects(const Graph *graph) {
    Arena *arena = graph->context->arena;
    MetadataList entries = metadata_plain(graph);
    Strings subjects = {0};
    FOR_EACH (Metadata, entry, entries) {
        size_t labels =
            string_equal(entry.name, METADATA_LABELS) ? metadata_labels(graph).count : 0;
        PUSH(arena, subjects, labels ? string_format(arena, "%zu labels", labels) : entry.name);
    }
    return subjects;
}

void report_metadata(Report *report, const Graph *graph) {
    Arena *arena = graph->context->arena;
    MetadataList entries = metadata_plain(graph);
    Strings all = plain_subjects(graph), subjects = {0};
    report_open(report, "metadata", '{');
    for (size_t i = 0; i < entries.count; i++) {
        report_string(report, entries.items[i].name, (const char *)entries.items[i].data.data);
        if (!string_starts_with(all.items[i], METADATA_IMAGE)) // that shows beside its input
            PUSH(arena, subjects, all.items[i]);
    }
    report_close(report, '}');
    if (subjects.count)
        report_line(report, "metadata", "%s", string_join(arena, subjects.items, subjects.count));
}

void note_lost_metadata(const Graph *graph, const Format *writer) {
    Context *context = graph->context;
    Strings lost = writer->holds_metadata ? (Strings){0} : plain_subjects(graph);
    const Metadata *own = metadata_find(graph, "", METADATA_SUMMARY);
    if (own && own->format && writer->target && !string_equal(own->format, writer->own_metadata))
        PUSH(context->arena, lost, string_from_bytes(context->arena, own->data));
    if (lost.count)
        notice(context, "%s has no place for this metadata, which was left out: %s", writer->title,
               string_join(context->arena, lost.items, lost.count));
}
