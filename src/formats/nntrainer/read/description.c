// From INI text to connected layers.
#include "formats/nntrainer/read/reader.h"
#include "wire/ini.h"

#include <string.h>

enum { MOST_BACKBONES = 256 };

typedef VECTOR(NntrainerSection *) Sections;

typedef struct {
    Context *context;
    const char *folder;
    NntrainerDescription description;
    Map by_name;
    int backbone_count;
} Loader;

const char *nntrainer_lower_case(Arena *arena, const char *string) {
    char *copy = COPY_ARRAY(arena, char, string, strlen(string) + 1);
    for (char *letter = copy; *letter; letter++)
        if (*letter >= 'A' && *letter <= 'Z')
            *letter += 'a' - 'A';
    return copy;
}

const char *nntrainer_value(const NntrainerSection *section, const char *key) {
    return map_get(&section->values, key);
}

Strings nntrainer_items(Context *context, const NntrainerSection *section, const char *key) {
    Text text = {.arena = context->arena};
    for (const char *at = nntrainer_value(section, key); at && *at; at++)
        if (*at != '[' && *at != ']')
            text_append_bytes(&text, at, 1);
    const char *bare = string_from_bytes(context->arena, text_bytes(&text));
    return ini_items(context->arena, nntrainer_lower_case(context->arena, bare));
}

Shape nntrainer_shape(Context *context, const char *text) {
    Strings parts = string_split(context->arena, text, ':');
    int64_t sizes[] = {1, 1, 1, 1};
    bool is_valid = parts.count >= 1 && parts.count <= 4;
    for (size_t i = 0; is_valid && i < parts.count; i++) {
        int64_t *size = &sizes[4 - parts.count + i];
        is_valid = string_to_integer(parts.items[i], size) && *size > 0;
    }
    REQUIRE(context, is_valid, "'%s' is no shape; write channels:height:width, as in 3:32:32",
            text);
    element_count_checked(context, 4, sizes);
    return shape_of_sizes(4, sizes);
}

// A repeated section continues the first.
static Sections parse_sections(Context *context, Bytes text, const char *file) {
    Arena *arena = context->arena;
    IniSections parsed = ini_parse(context, text);
    Sections sections = {0};
    Map by_name = {.arena = arena};
    for (size_t i = 0; i < parsed.count; i++) {
        const char *name = nntrainer_lower_case(arena, parsed.items[i].name);
        NntrainerSection *section = map_get(&by_name, name);
        if (!section) {
            section = NEW(arena, NntrainerSection);
            *section = (NntrainerSection){name, file, parsed.items[i].line, .values = {arena}};
            map_put(&by_name, name, section);
            PUSH(arena, sections, section);
        }
        for (size_t j = 0; j < parsed.items[i].entries.count; j++) {
            const IniEntry *entry = &parsed.items[i].entries.items[j];
            const char *key = nntrainer_lower_case(arena, entry->key);
            REQUIRE(context, *entry->value, "line %d: '%s' has no value", entry->line, entry->key);
            if (!nntrainer_value(section, key))
                PUSH(arena, section->keys, key);
            map_put(&section->values, key, entry->value);
        }
    }
    return sections;
}

_Noreturn static void fail_in(Context *context, const NntrainerSection *section,
                              const char *cause) {
    context->location.file = section->file ? section->file : context->location.file;
    fail(context, "line %d: [%s] %s", section->line, section->name, cause);
}

static void add_layer(Loader *loader, NntrainerSection *section) {
    Context *context = loader->context;
    Strings type = nntrainer_items(context, section, "type");
    bool is_opaque = nntrainer_value(section, "backbone");
    if (!is_opaque && type.count != 1)
        fail_in(context, section, "needs one 'type'");
    if (map_get(&loader->by_name, section->name))
        fail_in(context, section, "is the second layer of that name");
    NntrainerLayer *layer = NEW(context->arena, NntrainerLayer);
    *layer = (NntrainerLayer){section, is_opaque ? "backbone_tflite" : type.items[0]};
    map_put(&loader->by_name, section->name, layer);
    PUSH(context->arena, loader->description.layers, layer);
}

static void add_file(Loader *loader, Bytes text, const char *file) {
    static const char *const settings[] = {"model",    "optimizer", "learningratescheduler",
                                           "dataset",  "train_set", "valid_set",
                                           "test_set", NULL};
    Context *context = loader->context;
    Location outer = context->location;
    context->location.file = file ? file : outer.file;
    Sections sections = parse_sections(context, text, file);
    FOR_EACH (NntrainerSection *, section, sections) {
        const char *backbone = nntrainer_value(section, "backbone");
        if (string_index(settings, section->name) >= 0) {
            if (!file && string_equal(section->name, "model"))
                loader->description.model = section;
        } else if (backbone && !string_ends_with(backbone, ".tflite")) {
            if (++loader->backbone_count > MOST_BACKBONES)
                fail_in(context, section, "is a backbone that includes itself");
            const char *path = path_inside(context, loader->folder, backbone);
            add_file(loader, file_map(context, path), path);
        } else {
            add_layer(loader, section);
        }
    }
    context->location = outer;
}

// From `name` or `name(output)`.
static NntrainerLink link_named(const Loader *loader, const NntrainerSection *user,
                                const char *text) {
    Context *context = loader->context;
    const char *open = strchr(text, '(');
    size_t length = open ? (size_t)(open - text) : strlen(text);
    NntrainerLayer *layer = map_find(&loader->by_name, (Bytes){(const uint8_t *)text, length});
    int64_t output = 0;
    if (open && string_ends_with(open, ")")) {
        Bytes digits = {(const uint8_t *)open + 1, strlen(open) - 2};
        if (!string_to_integer(string_from_bytes(context->arena, digits), &output))
            output = -1;
    } else if (open) {
        output = -1;
    }
    if (!layer || output < 0 || output >= NNTRAINER_MOST_OUTPUTS)
        fail_in(context, user,
                string_format(context->arena, "has '%s' in input_layers, which is no layer", text));
    return (NntrainerLink){layer, (int)output};
}

static void connect(Arena *arena, NntrainerLink producer, NntrainerLayer *consumer) {
    PUSH(arena, consumer->producers, producer);
    PUSH(arena, producer.layer->consumers, (NntrainerLink){consumer, producer.output});
}

static void connect_layers(const Loader *loader) {
    Context *context = loader->context;
    const NntrainerLayers *layers = &loader->description.layers;
    for (size_t i = 0; i < layers->count; i++) {
        NntrainerLayer *layer = layers->items[i];
        Strings names = nntrainer_items(context, layer->section, "input_layers");
        for (size_t j = 0; j < names.count; j++)
            connect(context->arena, link_named(loader, layer->section, names.items[j]), layer);
        if (names.count && layer->is_entry)
            fail_in(context, layer->section, "is an input of the model, but has input_layers");
        if (names.count || string_equal(layer->type, "weight"))
            continue;
        layer->is_entry |= !i || nntrainer_value(layer->section, "input_shape");
        if (!layer->is_entry)
            connect(context->arena, (NntrainerLink){layers->items[i - 1]}, layer);
    }
}

NntrainerDescription nntrainer_describe(Reading *reading) {
    Context *context = reading->context;
    Arena *arena = context->arena;
    Loader loader = {context, path_folder(context, reading->path), .by_name = {arena}};
    NntrainerDescription *description = &loader.description;
    add_file(&loader, reading->content, NULL);
    REQUIRE(context, description->model, "it has no [model] section");
    REQUIRE(context, description->layers.count, "it has no layers");

    Strings listed = nntrainer_items(context, description->model, "input_layers");
    Map is_listed = {.arena = arena};
    for (size_t i = 0; i < listed.count; i++) {
        NntrainerLayer *layer = link_named(&loader, description->model, listed.items[i]).layer;
        layer->is_entry = true;
        map_put(&is_listed, layer->section->name, layer);
        PUSH(arena, description->entries, layer);
    }
    connect_layers(&loader);
    description->stored = nntrainer_storage_order(context, &description->layers);
    FOR_EACH (NntrainerLayer *, layer, description->stored)
        if (layer->is_entry && !map_get(&is_listed, layer->section->name))
            PUSH(arena, description->entries, layer);
    return *description;
}
