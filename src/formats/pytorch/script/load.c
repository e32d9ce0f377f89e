// Makes the machine's objects from an archive's pickles. Only the names in this file and in
// read/pickled.c mean anything, and only the archive's own code is evaluated.
#include "build/complex.h"
#include "formats/pytorch/script/builtins.h"

#include <string.h>

typedef struct {
    Machine *machine;
    Storages *storages;
    Map objects;  // by their Pickle
    Map memories; // a Cell for each storage
} Loader;

const Pickle *script_read_pickle(Machine *machine, const char *entry) {
    const Library *library = &machine->library;
    const char *name = string_format(machine->arena, "%s%s", library->folder, entry);
    return zip_find(library->zip, name)
               ? pickle_parse(machine->context, zip_get(library->zip, name))
               : NEW(machine->arena, Pickle);
}

const Pickle *script_untagged(const Pickle *pickle) {
    static const char *const wrappers[] = {
        "torch.jit._pickle.restore_type_tag", "torch.jit._pickle.build_intlist",
        "torch.jit._pickle.build_doublelist", "torch.jit._pickle.build_boollist",
        "torch.jit._pickle.build_tensorlist"};
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        if (pickle_call_of(pickle, wrappers[i]))
            return pickle_at(pickle_at(pickle, 1), 0);
    return pickle;
}

static bool is_contiguous(const Placement *placement) {
    uint64_t stride = 1;
    for (int i = placement->rank; i-- > 0; stride *= (uint64_t)placement->sizes[i])
        if (placement->sizes[i] > 1 && (uint64_t)placement->strides[i] != stride)
            return false;
    return true;
}

static Object *load_tensor(Loader *loader, const PickledTensor *pickled, const char *path) {
    Machine *machine = loader->machine;
    script_spend(machine, 10);
    Value *value = pytorch_build_pickled(machine->builder, loader->storages, pickled);
    value->name = path;
    if (!machine->weights_element && element_is_float(value->type.element) && value_rank(value) > 1)
        machine->weights_element = value->type.element;
    Object *tensor = script_tensor(
        machine,
        script_contents_of(machine, pickled->is_complex ? build_from_pairs(machine->builder, value)
                                                        : value));
    tensor->is_contiguous = !pickled->first && is_contiguous(&pickled->placement);
    tensor->cell->name = path;
    Cell *sharer = map_get(&loader->memories, pickled->key);
    if (sharer)
        script_put_in_doubt(machine, sharer, tensor->cell);
    map_put(&loader->memories, pickled->key, tensor->cell);
    return tensor;
}

static const char *path_of(Machine *machine, const char *owner, const char *name) {
    enum { LONGEST_PATH = 400 };
    return string_format(machine->arena, "%.*s%s%.*s", LONGEST_PATH, owner, *owner ? "." : "",
                         LONGEST_PATH, name);
}

static Object *load(Loader *loader, const Pickle *pickle, const char *path);

// A tuple is loaded as a list, which can do all that a tuple can.
static Object *load_group(Loader *loader, const Pickle *pickle, const char *path) {
    Machine *machine = loader->machine;
    bool has_keys = pickle->kind == PICKLE_DICTIONARY;
    Objects items = {0};
    for (size_t i = 0; i < pickle->items.count + (has_keys && pickle->items.count % 2); i++) {
        const char *key = has_keys ? pickle_at(pickle, i - i % 2)->text : NULL;
        Object *item =
            load(loader, pickle_at(pickle, i),
                 path_of(machine, path,
                         key ? key : string_format(machine->arena, "%zu", i >> has_keys)));
        PUSH(machine->arena, items, item);
    }
    Object *group = script_group(machine, has_keys ? OBJECT_DICTIONARY : OBJECT_LIST, items);
    group->cell->name = path;
    return group;
}

// The converted model is for inference, as a module is after eval().
static void leave_training_mode(Machine *machine, const Object *instance) {
    Cell *training = map_get(instance->attributes, "training");
    if (!training || training->object->kind != OBJECT_BOOL || !training->object->integer ||
        !string_equal(instance->class->base, "Module"))
        return;
    training->object = script_bool(machine, false);
    if (!*instance->text && machine->traced_inputs->kind == PICKLE_NONE)
        notice(machine->context, "it was saved in training mode, and is read as after eval()");
}

static Object *load_instance(Loader *loader, const Class *class, const Pickle *state,
                             const char *path) {
    Machine *machine = loader->machine;
    Object *instance = script_instance(machine, class);
    instance->text = path;
    if (map_get(&class->methods, "__setstate__")) {
        Object *given = load(loader, state, path);
        script_call_method(machine, instance, "__setstate__", (Arguments){{&given, 1, 1}});
    } else {
        for (size_t i = 0; i < state->items.count; i += 2) {
            const char *name = pickle_at(state, i)->text;
            REQUIRE(machine->context, name, "an attribute of '%s' has no name", path);
            script_set_attribute(
                machine, instance, name,
                load(loader, pickle_at(state, i + 1), path_of(machine, path, name)));
        }
    }
    leave_training_mode(machine, instance);
    return instance;
}

// The state of one of PyTorch's own classes, such as packed weights, stands for the object.
static Object *load_native(Loader *loader, const char *name, const Pickle *state,
                           const char *path) {
    Object *loaded = load(loader, state, path);
    const Function *restore = script_composite(loader->machine, name);
    return restore ? script_call_function(loader->machine, restore, (Arguments){{&loaded, 1, 1}})
                   : loaded;
}

static Object *load_call(Loader *loader, const Pickle *pickle, const char *path) {
    static const char native[] = "__torch__.torch.classes.";
    Machine *machine = loader->machine;
    PickledTensor tensor;
    if (pytorch_describe_pickled(machine->context, pickle, &tensor))
        return load_tensor(loader, &tensor, path);
    if (script_untagged(pickle) != pickle)
        return load(loader, script_untagged(pickle), path);
    const char *name = pickle_at(pickle, 0)->text ? pickle_at(pickle, 0)->text : "";
    if (string_equal(name, "torch.device"))
        return script_text(machine, "cpu");
    if (string_starts_with(name, native))
        return load_native(loader, name + strlen(native), pickle_at(pickle, 2), path);
    const Class *class =
        string_starts_with(name, "__torch__.") ? script_find_class(&machine->library, name) : NULL;
    REQUIRE(machine->context, class, "its pickle names '%s', which is no class of its own code",
            name);
    return string_equal(class->base, "Enum")
               ? load(loader, pickle_at(pickle, 1), path)
               : load_instance(loader, class, pickle_at(pickle, 2), path);
}

static Object *load_anew(Loader *loader, const Pickle *pickle, const char *path) {
    Machine *machine = loader->machine;
    switch (pickle->kind) {
    case PICKLE_NONE:
        return script_object(machine, OBJECT_NONE);
    case PICKLE_TRUTH:
        return script_bool(machine, pickle->integer);
    case PICKLE_INTEGER:
        return script_integer(machine, pickle->integer);
    case PICKLE_REAL:
        return script_real(machine, pickle->real);
    case PICKLE_TEXT:
        return script_text(machine, pickle->text);
    case PICKLE_LIST:
    case PICKLE_DICTIONARY:
        return load_group(loader, pickle, path);
    case PICKLE_CALL:
        return load_call(loader, pickle, path);
    default:
        fail(machine->context, "its pickle has a name or a reference where '%s' should be", path);
    }
}

// An object that is among its own items is nested without end.
static Object *load(Loader *loader, const Pickle *pickle, const char *path) {
    Object *object = map_find(&loader->objects, KEY_OF(pickle));
    script_descend(loader->machine);
    script_spend(loader->machine, strlen(path) / sizeof(Object));
    if (!object) {
        object = load_anew(loader, pickle, path);
        *map_slot(&loader->objects, KEY_OF(pickle)) = object;
    }
    script_ascend(loader->machine);
    return object;
}

void script_load(Machine *machine) {
    Arena *arena = machine->arena;
    Loader constants = {machine, &machine->storages[1], {arena}, {arena}};
    const Pickle *listed = script_read_pickle(machine, "constants.pkl");
    machine->constants = (Objects){0};
    for (size_t i = 0; i < listed->items.count; i++) {
        Object *constant =
            load(&constants, pickle_at(listed, i), string_format(arena, "constant_%zu", i));
        PUSH(arena, machine->constants, constant);
    }
    Loader attributes = {machine, &machine->storages[0], {arena}, {arena}};
    machine->root = load(&attributes, script_read_pickle(machine, "data.pkl"), "");
    REQUIRE(machine->context, machine->root->kind == OBJECT_INSTANCE, "its pickle holds no module");
}
