#include "passes/interface/metadata.h"

#include "base/map.h"
#include "ir/state.h"
#include "wire/json.h"
#include "wire/scanner.h"

#include <math.h>
#include <string.h>

static bool is_called(const Metadata *entry, const char *prefix, const char *name) {
    return string_starts_with(entry->name, prefix) &&
           string_equal(entry->name + strlen(prefix), name);
}

const Metadata *metadata_find(const Graph *graph, const char *prefix, const char *name) {
    FOR_EACH_ITEM (const Metadata, entry, graph->metadata)
        if (is_called(entry, prefix, name))
            return entry;
    return NULL;
}

const char *metadata_text(const Graph *graph, const char *prefix, const char *name) {
    const Metadata *entry = metadata_find(graph, prefix, name);
    return entry ? string_from_bytes(graph->context->arena, entry->data) : NULL;
}

void metadata_remove(Graph *graph, const char *prefix, const char *name) {
    size_t count = 0;
    FOR_EACH (Metadata, entry, graph->metadata)
        if (!is_called(&entry, prefix, name))
            graph->metadata.items[count++] = entry;
    graph->metadata.count = count;
}

void metadata_offer(Graph *graph, const char *key, const char *text) {
    if (text && *text && !metadata_find(graph, "", key))
        PUSH(graph->context->arena, graph->metadata, (Metadata){NULL, key, bytes_of_string(text)});
}

// JSON's quoting replaces whatever is not UTF-8.
static const char *as_valid_text(Context *context, Bytes bytes) {
    Text quoted = {.arena = context->arena};
    text_append_quoted(&quoted, string_from_bytes(context->arena, bytes));
    return json_string(json_parse(context, text_bytes(&quoted)));
}

bool bytes_are_plain_text(Context *context, Bytes bytes) {
    return bytes_are(bytes, as_valid_text(context, bytes));
}

MetadataList metadata_plain(const Graph *graph) {
    Context *context = graph->context;
    MetadataList list = {0};
    Map keys = {context->arena};
    FOR_EACH_ITEM (const Metadata, entry, graph->metadata) {
        const char *key = as_valid_text(context, bytes_of_string(entry->name));
        if (entry->format || map_get(&keys, key))
            continue;
        map_put(&keys, key, entry);
        PUSH(context->arena, list,
             (Metadata){NULL, key, bytes_of_string(as_valid_text(context, entry->data))});
    }
    return list;
}

// Each with what ONNX calls it.
static const char *const field_keys[FIELD_COUNT][2] = {{"description", METADATA_DOC_STRING},
                                                       {"author", "model_author"},
                                                       {"license", "model_license"},
                                                       {"version", "model_version"}};

const char *field_key(Field field) {
    return field_keys[field][0];
}

const Metadata *metadata_field(const Graph *graph, Field field) {
    for (size_t i = 0; i < COUNT_OF(field_keys[field]); i++) {
        const Metadata *entry = metadata_find(graph, "", field_keys[field][i]);
        if (!entry || entry->format || !entry->data.size)
            continue;
        Bytes text = bytes_of_string(as_valid_text(graph->context, entry->data));
        return COPY_ARRAY(graph->context->arena, Metadata, (&(Metadata){NULL, entry->name, text}),
                          1);
    }
    return NULL;
}

// Anyone may have used one of these keys for something else. So an entry that can't be parsed has
// no meaning, and is carried like any other text.
typedef struct {
    Context *context;
    Bytes text;
    Strings labels;
    PixelScaling scaling;
    MetadataList entries;
} Parsing;

static bool parses(const Graph *graph, const char *prefix, const char *name, void (*parse)(void *),
                   Parsing *parsing) {
    const Metadata *entry = metadata_find(graph, prefix, name);
    *parsing = (Parsing){graph->context, entry ? entry->data : (Bytes){0}};
    return entry && attempt(graph->context, parse, parsing);
}

static void parse_object(void *argument) {
    Parsing *parsing = argument;
    Json object = json_parse(parsing->context, parsing->text);
    Strings keys = json_keys(object);
    FOR_EACH (const char *, key, keys) {
        Json value = json_find(object, key);
        const char *text = json_kind(value) == JSON_STRING ? json_string(value) : json_text(value);
        PUSH(parsing->context->arena, parsing->entries,
             (Metadata){NULL, key, bytes_of_string(text)});
    }
}

bool metadata_add_object(Graph *graph, Bytes text) {
    Parsing parsing = {graph->context, text};
    if (!attempt(graph->context, parse_object, &parsing))
        return false;
    PUSH_ALL(graph->context->arena, graph->metadata, parsing.entries.items, parsing.entries.count);
    return true;
}

static void parse_list(void *argument) {
    Parsing *parsing = argument;
    Json list = json_parse(parsing->context, parsing->text);
    for (size_t i = 0; i < json_count(list); i++) {
        Json label = json_at(list, i);
        PUSH(parsing->context->arena, parsing->labels,
             json_kind(label) == JSON_STRING ? json_string(label) : json_text(label));
    }
}

// As in {0: 'person', 1: 'bicycle'}, or the same in JSON.
static void parse_numbered(void *argument) {
    Parsing *parsing = argument;
    Context *context = parsing->context;
    Scanner scanner = scanner_start(context->arena, parsing->text);
    scanner_expect(&scanner, '{');
    do {
        const char *number = string_format(context->arena, "%zu", parsing->labels.count);
        REQUIRE(context,
                string_equal(scanner_word(&scanner), number) ||
                    bytes_are(scanner.token.text, string_format(context->arena, "\"%s\"", number)),
                "the classes are out of order");
        scanner_advance(&scanner);
        scanner_expect(&scanner, ':');
        const char *label = as_valid_text(context, scanner_take_string(&scanner));
        PUSH(context->arena, parsing->labels, label);
    } while (scanner_accept(&scanner, ','));
    scanner_expect(&scanner, '}');
}

Strings metadata_labels(const Graph *graph) {
    Parsing parsing;
    return parses(graph, "", METADATA_LABELS, parse_list, &parsing) ||
                   parses(graph, "", "names", parse_numbered, &parsing)
               ? parsing.labels
               : (Strings){0};
}

static void replace(Graph *graph, const char *prefix, const char *name, const Text *text) {
    metadata_remove(graph, prefix, name);
    metadata_offer(graph, string_format(text->arena, "%s%s", prefix, name), text_string(text));
}

void metadata_set_labels(Graph *graph, Strings labels) {
    Text list = {.arena = graph->context->arena};
    text_append(&list, "[");
    for (size_t i = 0; i < labels.count; i++) {
        text_append(&list, i ? ", " : "");
        text_append_quoted(&list, labels.items[i]);
    }
    text_append(&list, "]");
    replace(graph, "", METADATA_LABELS, &list);
}

Strings labels_of_file(Context *context, Bytes file) {
    Arena *arena = context->arena;
    const char *text = string_from_bytes(arena, text_of_file(context, file));
    Strings lines = string_split(arena, text, strchr(text, '\n') ? '\n' : '\r');
    FOR_EACH_ITEM (const char *, line, lines) {
        size_t size = strlen(*line);
        while (size && strchr(" \t\r", (*line)[size - 1]))
            size--;
        *line = string_from_bytes(arena, (Bytes){(const uint8_t *)*line, size});
    }
    while (lines.count && !*lines.items[lines.count - 1])
        lines.count--;
    return lines;
}

int output_of_classes(const Graph *graph, size_t count) {
    for (int i = 0; i < graph_own_output_count(graph); i++) {
        const Value *output = graph_output(graph, i);
        int rank = value_rank(output);
        if (rank && value_is_real(output) &&
            (dim_is(value_dim(output, -1), (int64_t)count) ||
             dim_is(value_dim(output, rank > 1), (int64_t)count)))
            return i;
    }
    return -1;
}

static void parse_channels(Json list, double *numbers) {
    size_t count = json_count(list);
    REQUIRE(list.context, count && count <= MOST_IMAGE_CHANNELS, "these are no channels");
    for (size_t i = 0; i < (count > 1 ? count : MOST_IMAGE_CHANNELS); i++) {
        numbers[i] = json_real(json_at(list, i % count));
        REQUIRE(list.context, isfinite((float)numbers[i]), "a number is not finite");
    }
}

static void parse_scaling(void *argument) {
    Parsing *parsing = argument;
    Json json = json_parse(parsing->context, parsing->text);
    PixelScaling *scaling = &parsing->scaling;
    *scaling = UNSCALED_PIXELS;
    parse_channels(json_get(json, "mean"), scaling->mean);
    parse_channels(json_get(json, "std"), scaling->deviation);
    for (int i = 0; i < MOST_IMAGE_CHANNELS; i++)
        REQUIRE(parsing->context, isnormal((float)scaling->deviation[i]), "a deviation is zero");
    scaling->is_bgr = json_boolean_or(json_find(json, "bgr"), false);
    scaling->mean_file = json_string_or(json_find(json, "mean_file"), NULL);
    scaling->is_given = true;
}

PixelScaling metadata_scaling(const Graph *graph, const char *input) {
    Parsing parsing;
    return parses(graph, METADATA_IMAGE, input, parse_scaling, &parsing) ? parsing.scaling
                                                                         : UNSCALED_PIXELS;
}

// One number if all channels have the same.
static const char *channels_text(Arena *arena, const double *numbers, int channels, bool is_exact) {
    Text text = {.arena = arena};
    bool differ = false;
    for (int i = 1; i < channels; i++)
        differ |= numbers[i] != numbers[0];
    for (int i = 0; i < (differ ? channels : 1); i++) {
        text_append(&text, i ? ", " : "");
        if (is_exact && numbers[i] != (float)numbers[i])
            text_append_double(&text, numbers[i]);
        else
            text_append_float(&text, (float)numbers[i] + 0.0F);
    }
    return text_string(&text);
}

void metadata_set_scaling(Graph *graph, const char *input, const PixelScaling *scaling,
                          int channels) {
    Text json = {.arena = graph->context->arena};
    text_format(&json, "{\"mean\": [%s], \"std\": [%s], \"bgr\": %s",
                channels_text(json.arena, scaling->mean, channels, true),
                channels_text(json.arena, scaling->deviation, channels, true),
                scaling->is_bgr ? "true" : "false");
    if (scaling->mean_file) {
        text_append(&json, ", \"mean_file\": ");
        text_append_quoted(&json, scaling->mean_file);
    }
    text_append(&json, "}");
    replace(graph, METADATA_IMAGE, input, &json);
}

const char *scaling_text(Context *context, const PixelScaling *scaling, int channels) {
    Text text = {.arena = context->arena};
    bool shifts = false, scales = false;
    for (int i = 0; i < channels; i++) {
        shifts |= scaling->mean[i] != 0;
        scales |= scaling->deviation[i] != 1;
    }
    text_format(&text, "%s pixels", channels == 1 ? "grey" : scaling->is_bgr ? "BGR" : "RGB");
    if (scaling->mean_file)
        text_format(&text, ", less the mean in %s", scaling->mean_file);
    if (shifts)
        text_format(&text, ", less %s", channels_text(text.arena, scaling->mean, channels, false));
    if (scales)
        text_format(&text, ", divided by %s",
                    channels_text(text.arena, scaling->deviation, channels, false));
    return text_string(&text);
}
