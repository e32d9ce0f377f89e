#include "import/keras/argument.h"

#include <stdlib.h>
#include <string.h>

static const Argument none;

Argument argument_of_integer(int64_t integer) {
    return (Argument){ARGUMENT_INTEGER, .integer = integer, .real = (double)integer};
}

Argument argument_of_string(const char *string) {
    return (Argument){ARGUMENT_STRING, .text = string};
}

Argument argument_of_tensor(const char *name) {
    return (Argument){ARGUMENT_TENSOR, .text = name};
}

// A fourth item holds the keywords of the call.
static bool is_reference(Json list) {
    size_t count = json_count(list);
    return (count == 3 || (count == 4 && json_kind(json_at(list, 3)) == JSON_OBJECT)) &&
           json_kind(json_at(list, 0)) == JSON_STRING &&
           json_kind(json_at(list, 1)) == JSON_INTEGER;
}

static Argument parse_reference(Json list) {
    const char *layer = json_string(json_at(list, 0));
    if (string_equal(layer, "_CONSTANT_VALUE"))
        return argument_parse(json_at(list, 2), false);
    return (Argument){ARGUMENT_TENSOR, .text = layer, .integer = json_integer(json_at(list, 1)),
                      .output = json_integer(json_at(list, 2))};
}

static Argument parse_list(Json list, bool bare_tensors) {
    if (bare_tensors && is_reference(list))
        return parse_reference(list);
    size_t count = json_count(list);
    Argument *items = NEW_ARRAY(list.context->arena, Argument, count);
    for (size_t i = 0; i < count; i++)
        items[i] = argument_parse(json_at(list, i), bare_tensors);
    return (Argument){ARGUMENT_LIST, .items = {items, count, count}};
}

static Argument parse_dictionary(Json object, bool bare_tensors) {
    Strings keys = json_keys(object);
    Argument *items = NEW_ARRAY(object.context->arena, Argument, keys.count);
    for (size_t i = 0; i < keys.count; i++) {
        items[i] = argument_parse(json_find(object, keys.items[i]), bare_tensors);
        items[i].key = keys.items[i];
    }
    Argument dictionary = {ARGUMENT_DICTIONARY, .items = {items, keys.count, keys.count}};
    if (keys.count == 3 && argument_find(&dictionary, "start") != &none &&
        argument_find(&dictionary, "step") != &none)
        dictionary.kind = ARGUMENT_SLICE;
    return dictionary;
}

static Argument parse_object(Json object, bool bare_tensors) {
    Json tag = json_find(object, "class_name");
    const char *kind = json_kind(tag) == JSON_STRING ? json_string(tag) : "";
    Json config = json_find(object, "config");
    if (string_equal(kind, "__keras_tensor__"))
        return parse_reference(json_get(config, "keras_history"));
    if (string_equal(kind, "__ellipsis__"))
        return (Argument){ARGUMENT_ELLIPSIS};
    if (string_equal(kind, "__slice__"))
        return parse_dictionary(config, bare_tensors);
    if (string_equal(kind, "TensorShape") || string_equal(kind, "__tuple__")) {
        Json items = json_find(object, "items");
        if (json_is_null(items))
            items = json_kind(config) == JSON_OBJECT ? json_get(config, "value") : config;
        return parse_list(items, bare_tensors);
    }
    if (string_equal(kind, "__numpy__") || string_equal(kind, "__tensor__")) {
        Argument array = argument_parse(json_get(config, "value"), false);
        array.element = element_named(json_string(json_get(config, "dtype")));
        return array;
    }
    Json type = json_find(object, "type");
    if (json_kind(type) == JSON_STRING && string_equal(json_string(type), "ndarray"))
        return argument_parse(json_get(object, "value"), false);
    return parse_dictionary(object, bare_tensors);
}

Argument argument_parse(Json json, bool bare_tensors) {
    switch (json_kind(json)) {
    case JSON_BOOL:
        return (Argument){ARGUMENT_BOOL, .integer = json_boolean(json), .real = json_boolean(json)};
    case JSON_INTEGER:
        return argument_of_integer(json_integer(json));
    case JSON_REAL:
        return (Argument){ARGUMENT_REAL, .real = json_real(json)};
    case JSON_STRING:
        return argument_of_string(json_string(json));
    case JSON_ARRAY:
        return parse_list(json, bare_tensors);
    case JSON_OBJECT:
        return parse_object(json, bare_tensors);
    default:
        return none;
    }
}

Argument argument_copy(Arena *arena, const Argument *argument) {
    Argument copy = *argument;
    copy.items.capacity = copy.items.count;
    copy.items.items = copy.items.count ? NEW_ARRAY(arena, Argument, copy.items.count) : NULL;
    for (size_t i = 0; i < copy.items.count; i++)
        copy.items.items[i] = argument_copy(arena, &argument->items.items[i]);
    return copy;
}

const Argument *argument_find(const Argument *dictionary, const char *key) {
    for (size_t i = 0; i < dictionary->items.count; i++)
        if (string_equal(dictionary->items.items[i].key, key))
            return &dictionary->items.items[i];
    return &none;
}

const Argument *argument_at(const Argument *list, size_t index) {
    return index < list->items.count ? &list->items.items[index] : &none;
}

void argument_set(Arena *arena, Argument *dictionary, const char *key, Argument value) {
    const Argument *old = argument_find(dictionary, key);
    value.key = key;
    dictionary->kind = ARGUMENT_DICTIONARY;
    if (old == &none)
        PUSH(arena, dictionary->items, value);
    else
        *(Argument *)old = value;
}

bool argument_is_number(const Argument *argument) {
    return argument->kind >= ARGUMENT_BOOL && argument->kind <= ARGUMENT_REAL;
}

bool argument_is_true(const Argument *argument, bool otherwise) {
    return argument->kind ? argument->real != 0 || !argument_is_number(argument) : otherwise;
}

const char *argument_string(const Argument *argument) {
    return argument->kind == ARGUMENT_STRING ? argument->text : NULL;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp((*(Argument *const *)a)->key, (*(Argument *const *)b)->key);
}

static void gather(Arena *arena, const Argument *argument, bool only_tensors, Arguments *found) {
    bool is_container = argument->kind == ARGUMENT_LIST || argument->kind == ARGUMENT_DICTIONARY ||
                        (only_tensors && argument->kind == ARGUMENT_SLICE);
    if (!is_container) {
        if (!only_tensors || argument->kind == ARGUMENT_TENSOR)
            PUSH(arena, *found, (Argument *)argument);
        return;
    }
    size_t count = argument->items.count;
    Argument **items = NEW_ARRAY(arena, Argument *, count);
    for (size_t i = 0; i < count; i++)
        items[i] = &argument->items.items[i];
    if (argument->kind == ARGUMENT_DICTIONARY)
        qsort((void *)items, count, sizeof(Argument *), compare_keys);
    for (size_t i = 0; i < count; i++)
        gather(arena, items[i], only_tensors, found);
}

Arguments argument_leaves(Arena *arena, const Argument *argument) {
    Arguments leaves = {0};
    gather(arena, argument, false, &leaves);
    return leaves;
}

Arguments argument_tensors(Arena *arena, const Argument *argument) {
    Arguments tensors = {0};
    gather(arena, argument, true, &tensors);
    return tensors;
}
