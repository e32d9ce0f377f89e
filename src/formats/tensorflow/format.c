// TensorFlow's three containers: a GraphDef, a checkpoint's MetaGraphDef, and a SavedModel.
#include "formats/format.h"
#include "import/graphdef/interface.h"
#include "import/graphdef/operators.h"

#include <ctype.h>
#include <string.h>

typedef enum { NO_CONTAINER, GRAPH_DEF, META_GRAPH, SAVED_MODEL } Container;

// The first field of that number, if it is a message or a string. It may be cut short.
static Bytes field_of(Bytes message, uint32_t number) {
    ProtoRecord record;
    while (proto_take_record(&message, &record))
        if (record.number == number)
            return record.wire == WIRE_DELIMITED ? record.bytes : (Bytes){0};
    uint64_t tag, size;
    if (proto_take_varint(&message, &tag) && tag == (number << 3 | WIRE_DELIMITED) &&
        proto_take_varint(&message, &size))
        return message;
    return (Bytes){0};
}

static bool is_name(Bytes text, const char *punctuation) {
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum(text.data[i]) && (!text.data[i] || !strchr(punctuation, text.data[i])))
            return false;
    return text.size;
}

static bool is_graph(Bytes message) {
    Bytes node = field_of(message, 1);
    return is_name(field_of(node, 1), "_./->") && is_name(field_of(node, 2), "_>");
}

static Container binary_container(Bytes content) {
    if (is_graph(field_of(content, 2)))
        return META_GRAPH;
    if (is_graph(field_of(field_of(content, 2), 2)))
        return SAVED_MODEL;
    return is_graph(content) ? GRAPH_DEF : NO_CONTAINER;
}

// Goes by the first word that is not in a comment.
static Container text_container(Bytes content) {
    static const char *const first_fields[] = {[GRAPH_DEF] = "node library versions version",
                                               [META_GRAPH] = "meta_info_def graph_def",
                                               [SAVED_MODEL] =
                                                   "saved_model_schema_version meta_graphs"};
    content = without_byte_order_mark(content);
    size_t at = 0, size = 0;
    for (bool in_comment = false; at < content.size; at++) {
        uint8_t byte = content.data[at];
        in_comment = byte == '#' || (in_comment && byte != '\n' && byte != '\r');
        if (!in_comment && !isspace(byte))
            break;
    }
    char word[32] = "";
    while (at < content.size && size < sizeof word - 1 &&
           is_name((Bytes){content.data + at, 1}, "_"))
        word[size++] = (char)content.data[at++];
    while (at < content.size && isspace(content.data[at]))
        at++;
    if (at == content.size || !content.data[at] || !strchr("{:<", content.data[at]))
        return NO_CONTAINER;
    for (Container container = GRAPH_DEF; container <= SAVED_MODEL; container++)
        if (tensorflow_is_among(word, first_fields[container]))
            return container;
    return NO_CONTAINER;
}

// The file in a folder that ends so, if there is just one.
static const char *only_file(Context *context, const char *folder, const char *ending) {
    Strings names = folder_list(context, folder);
    const char *found = NULL;
    for (size_t i = 0; i < names.count; i++) {
        if (!string_ends_with(names.items[i], ending))
            continue;
        if (found)
            return NULL;
        found = path_join(context, folder, names.items[i]);
    }
    return found;
}

static const char *model_in_folder(Context *context, const char *folder) {
    static const char *const names[] = {"saved_model.pb", "saved_model.pbtxt"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (file_exists(context, path_join(context, folder, names[i])))
            return path_join(context, folder, names[i]);
    return only_file(context, folder, ".meta");
}

static Likeness detect(Context *context, const char *path, Bytes content) {
    if (folder_exists(context, path))
        return model_in_folder(context, path) ? SURELY_THIS_FORMAT : NOT_THIS_FORMAT;
    if (binary_container(content))
        return SURELY_THIS_FORMAT;
    return text_container(content) ? MAYBE_THIS_FORMAT : NOT_THIS_FORMAT;
}

static bool has_tags(Context *context, const MetaGraphDef *meta, const char *wanted) {
    Strings tags = string_split(context->arena, wanted, ',');
    const Strings *own = &meta->meta_info_def->tags;
    size_t found = 0;
    for (size_t i = 0; i < tags.count; i++)
        for (size_t j = 0; j < own->count; j++)
            found += string_equal(tags.items[i], own->items[j]);
    return found == tags.count && found == own->count;
}

static const MetaGraphDef *tagged_graph(Reading *reading, const SavedModel *model) {
    Context *context = reading->context;
    const char *asked = option_text(reading->options, "tags");
    if (!asked && model->meta_graphs.count == 1)
        return model->meta_graphs.items;
    Strings choices = {0};
    FOR_EACH_ITEM (const MetaGraphDef, meta, model->meta_graphs) {
        if (has_tags(context, meta, asked ? asked : "serve"))
            return meta;
        Text tags = {.arena = context->arena};
        for (size_t j = 0; j < meta->meta_info_def->tags.count; j++)
            text_format(&tags, "%s%s", j ? "," : "", meta->meta_info_def->tags.items[j]);
        PUSH(context->arena, choices, text_string(&tags));
    }
    fail(context, "no graph has the tags '%s'. Choose with --tags from: %s",
         asked ? asked : "serve", string_join(context->arena, choices.items, choices.count));
}

// --weights may name the checkpoint's prefix, one of its files, or its folder.
static const char *prefix_of(Context *context, const char *weights) {
    if (folder_exists(context, weights)) {
        const char *index = only_file(context, weights, ".index");
        REQUIRE(context, index, "%s must hold one checkpoint; else give --weights its prefix",
                weights);
        return path_with_ending(context, index, "");
    }
    const char *ending = path_ending(weights);
    if (tensorflow_is_among(ending, ".index .meta .data-*"))
        return path_with_ending(context, weights, "");
    REQUIRE(context,
            !file_exists(context, weights) ||
                file_exists(context, string_format(context->arena, "%s.index", weights)),
            "%s has no .index beside it. If it is a checkpoint of the first format, from before "
            "TensorFlow 0.12, restore and save it again",
            weights);
    return weights;
}

static const char *checkpoint_of(Reading *reading, const char *path, Container container) {
    Context *context = reading->context;
    if (reading->weights)
        return prefix_of(context, reading->weights);
    const char *folder = path_folder(context, path);
    if (container == SAVED_MODEL)
        return path_join(context, folder, "variables/variables");
    const char *own = path_with_ending(context, path, ".index");
    const char *index = file_exists(context, own) ? own : only_file(context, folder, ".index");
    return index ? path_with_ending(context, index, "") : NULL;
}

static void read_tensorflow(Reading *reading) {
    Context *context = reading->context;
    Arena *arena = context->arena;
    const char *path = reading->path;
    Bytes content = reading->content;
    if (folder_exists(context, path)) {
        path = model_in_folder(context, path);
        REQUIRE(context, path, "the folder holds neither saved_model.pb nor a single .meta file");
        content = file_map(context, path);
    }
    Container container = binary_container(content);
    bool is_text = !container && (text_container(content) || string_ends_with(path, "txt"));
    container = is_text ? text_container(content) : container;
    const ProtoSchema *schema = container == SAVED_MODEL  ? SCHEMA(SavedModel)
                                : container == META_GRAPH ? SCHEMA(MetaGraphDef)
                                                          : SCHEMA(GraphDef);
    void *message = (is_text ? proto_parse : proto_decode)(arena, schema, content);
    const MetaGraphDef *meta = container == SAVED_MODEL ? tagged_graph(reading, message) : message;
    if (container <= GRAPH_DEF) {
        MetaGraphDef *around =
            COPY_ARRAY(arena, MetaGraphDef, proto_defaults(arena, SCHEMA(MetaGraphDef)), 1);
        around->graph_def = message;
        meta = around;
    }

    TensorflowReader *reader =
        tensorflow_reader_create(reading, meta, checkpoint_of(reading, path, container));
    const char *custom = option_text(reading->options, "custom-ops");
    if (custom)
        tensorflow_load_custom_operators(reader, custom);
    const char *info = option_text(reading->options, "info");
    StoredSignature signature =
        info ? tensorflow_read_info(context, info) : tensorflow_stored_signature(reader);
    tensorflow_build_model(reader, &signature);
}

IMPORT_TABLES(tensorflow_imports, TENSORFLOW_GRAPH_ROWS);

const Format tensorflow_format = {
    .name = "tensorflow",
    .title = "TensorFlow",
    .endings = ".pb .pbtxt .meta",
    .read_settings =
        (const Setting[]){
            {"info", "FILE", "take the inputs and outputs from an .info signature"},
            {"custom-ops", "FILE", "declare the types and shapes of custom nodes"},
            {"signature", "NAME", "take only this one, of a SavedModel that has several"},
            {"tags", "TAG,...", "which of a SavedModel's graphs to read (default serve)"},
            {0},
        },
    .detect = detect,
    .read = read_tensorflow,
    .operators = tensorflow_imports,
};
