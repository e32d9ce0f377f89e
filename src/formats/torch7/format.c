// Torch7: a module, or a checkpoint that holds one, as torch.save writes it.
#include "formats/format.h"
#include "formats/torch7/read/model.h"

#include <string.h>

enum { CHECKPOINT_DEPTH = 3 };

typedef struct {
    Arena *arena;
    Map seen;
    Strings keys; // as in "protos.rnn"
    VECTOR(const Object *) modules;
} Search;

// A loss may be saved beside it. A module of any package has a gradient for its input.
static bool is_module(const Object *object) {
    const char *name = torch7_class(object);
    return name && !strstr(name, "Criterion") &&
           (strstr(name, "nn.") || torch7_field(object, "gradInput"));
}

static void find_modules(Search *search, const Object *object, const char *key, int depth) {
    uintptr_t address = (uintptr_t)object;
    void **seen = map_slot(&search->seen, KEY_OF(address));
    if (*seen)
        return;
    *seen = search;
    if (is_module(object)) {
        PUSH(search->arena, search->keys, key);
        PUSH(search->arena, search->modules, object);
    }
    if (torch7_class(object) || depth == CHECKPOINT_DEPTH)
        return;
    const char *dot = depth ? "." : "";
    FOR_EACH (const char *, inner, object->keys)
        find_modules(search, torch7_field(object, inner),
                     string_format(search->arena, "%.200s%s%.200s", key, dot, inner), depth + 1);
    for (size_t i = 0; i < object->items.count; i++)
        find_modules(search, object->items.items[i],
                     string_format(search->arena, "%.200s%s%zu", key, dot, i + 1), depth + 1);
}

static const Object *chosen_module(Reading *reading, const Object *root) {
    Context *context = reading->context;
    Search search = {context->arena, {context->arena}};
    if (root)
        find_modules(&search, root, "", 0);
    REQUIRE(context, search.modules.count,
            "the file holds data, but no module. If those are weights, load them into their model "
            "in Torch, and save that");
    const char *asked = option_text(reading->options, "module");
    for (size_t i = 0; i < search.keys.count; i++)
        if (asked ? string_equal(search.keys.items[i], asked) : search.keys.count == 1)
            return search.modules.items[i];
    REQUIRE(context, !is_module(root), "the file is one module, so --module doesn't apply");
    strings_sort(search.keys);
    fail(context, "choose one of the file's modules with --module: %s",
         string_join(context->arena, search.keys.items, search.keys.count));
}

static void read_torch7(Reading *reading) {
    Context *context = reading->context;
    REQUIRE(context, !reading->weights, "the file has its own weights, so --weights doesn't apply");
    torch7_import_model(reading, chosen_module(reading, torch7_parse(context, reading->content)));
}

static Likeness detect(Context *context, const char *path, Bytes content) {
    return torch7_has_signature(content) ? SURELY_THIS_FORMAT : NOT_THIS_FORMAT;
}

IMPORT_TABLES(torch7_imports, torch7_control_imports, torch7_control_tables_imports,
              torch7_elementwise_imports, torch7_matrix_imports, torch7_movement_imports,
              torch7_normalization_imports, torch7_recurrent_imports, torch7_reduction_imports,
              torch7_window_imports);

const Format torch7_format = {
    .name = "torch7",
    .title = "Torch7",
    .endings = ".t7 .net",
    .read_settings =
        (const Setting[]){{"module", "KEY", "which of a checkpoint's modules to read"}, {0}},
    .detect = detect,
    .read = read_torch7,
    .operators = torch7_imports,
};
