// The last node of a module is called by the module's path, as in "encoder.fc", and its others have
// their operator behind that, as in "encoder.add". Nodes outside any module keep their names.
#include "formats/pytorch/read/names.h"

#include <string.h>

typedef struct {
    const char *key, *path; // the key tells the calls of one module apart
} ModuleCall;
typedef VECTOR(ModuleCall) ModuleCalls; // from the outermost on

bool pytorch_flags_name_tensor(const Reading *reading, const char *name) {
    FOR_EACH_ITEM (const NamedTensor, constant, reading->fixed)
        if (string_equal(constant->name, name))
            return true;
    return strings_have(reading->inputs, name) || strings_have(reading->outputs, name);
}

const char *pytorch_kept_module(const Reading *reading, const char *path) {
    for (size_t i = 0; reading->options && i < reading->options->count; i++) {
        const Option *option = &reading->options->items[i];
        if (string_equal(option->name, "keep-float") && string_starts_with(path, option->value) &&
            strchr(".", path[strlen(option->value)]))
            return option->value;
    }
    return NULL;
}

// The record is "key,path,class;key,path,class". A path that has those signs itself is passed over.
static ModuleCalls calls_in(Arena *arena, const char *module_stack) {
    ModuleCalls calls = {0};
    Strings entries = string_split(arena, module_stack, ';');
    FOR_EACH (const char *, entry, entries) {
        Strings fields = string_split(arena, entry, ',');
        if (fields.count == 3 && *fields.items[1] && !string_starts_with(entry, "_empty_nn_module"))
            PUSH(arena, calls, (ModuleCall){fields.items[0], fields.items[1]});
    }
    return calls;
}

typedef struct {
    const Reading *reading;
    Program *program;
    Namer *names;
    Map new_names;
} Naming;

static void rename_tensor(Naming *naming, const char *old, const char *name) {
    if (!old || pytorch_flags_name_tensor(naming->reading, old))
        return;
    map_put(&naming->new_names, old, name);
    map_put(&naming->program->old_names, name, old);
}

// The node is the last of its calls from the one numbered `first_ended` on.
static void name_node(Naming *naming, SourceNode *node, ModuleCalls calls, size_t first_ended) {
    const Reading *reading = naming->reading;
    Arena *arena = reading->context->arena;
    const char *path = calls.items[calls.count - 1].path, *dot = strrchr(node->operation, '.');
    const char *name = first_ended < calls.count
                           ? path
                           : string_format(arena, "%s.%s", path, dot ? dot + 1 : node->operation);
    name = string_equal(name, node->name) ? name : namer_take(naming->names, name);
    const char *result = name;
    for (size_t i = first_ended; i + 1 < calls.count; i++)
        if (pytorch_flags_name_tensor(reading, calls.items[i].path) &&
            namer_is_free(naming->names, calls.items[i].path))
            result = namer_take(naming->names, calls.items[i].path);
    for (size_t i = 0; i < node->outputs.count; i++)
        rename_tensor(naming, node->outputs.items[i],
                      i ? namer_take(naming->names, string_format(arena, "%s.%zu", name, i))
                        : result);
    const char *kept = pytorch_kept_module(reading, name);
    if (!pytorch_kept_module(reading, node->name) && !source_added_row(reading, NULL, node->name))
        node->name = kept ? kept : name;
}

static void apply_names(const Naming *naming, Strings names) {
    FOR_EACH_ITEM (const char *, name, names)
        if (*name && map_get(&naming->new_names, *name))
            *name = map_get(&naming->new_names, *name);
}

void pytorch_name_by_modules(const Reading *reading, Program *program, NodePlaces places,
                             Namer *names) {
    Arena *arena = reading->context->arena;
    Naming naming = {reading, program, names, {arena}};
    names->separator = "_";
    ModuleCalls *calls = NEW_ARRAY(arena, ModuleCalls, places.count);
    Map last_places = {arena};
    for (size_t i = 0; i < places.count; i++) {
        calls[i] = calls_in(arena, places.items[i].module_stack);
        FOR_EACH_ITEM (const ModuleCall, call, calls[i])
            map_put(&last_places, call->key, &places.items[i]);
    }
    for (size_t i = 0; i < places.count; i++) {
        size_t first_ended = calls[i].count;
        while (first_ended &&
               map_get(&last_places, calls[i].items[first_ended - 1].key) == &places.items[i])
            first_ended--;
        if (calls[i].count)
            name_node(&naming, &program->nodes[places.items[i].node], calls[i], first_ended);
    }
    for (size_t i = 0; i < program->node_count; i++) {
        apply_names(&naming, program->nodes[i].inputs);
        apply_names(&naming, program->nodes[i].outputs);
    }
    apply_names(&naming, program->outputs);
    apply_names(&naming, program->last_inputs);
}
