// The builtins on lists, tuples, dictionaries and texts.
#include "formats/pytorch/script/builtins.h"

#include <string.h>

static Object *call_on_two(Machine *machine, const char *space, const char *name, Object *a,
                           Object *b) {
    return script_call_operator(machine, space, name, (Arguments){{(Object *[]){a, b}, 2, 2}});
}

static bool is_known_bool(const Object *object, bool truth) {
    return object->kind == OBJECT_BOOL && !object->value && object->integer == truth;
}

// `a or b`; or if not `is_any`, `a and b`.
static Object *combine_truths(Machine *machine, Object *a, Object *b, bool is_any) {
    if (is_known_bool(a, is_any) || is_known_bool(b, !is_any))
        return a;
    if (is_known_bool(b, is_any) || is_known_bool(a, !is_any))
        return b;
    return call_on_two(machine, "aten", is_any ? "__or__" : "__and__", a, b);
}

static bool is_sequence(const Object *object) {
    return object->kind == OBJECT_TUPLE || object->kind == OBJECT_LIST;
}

static Object *equality(Machine *machine, Object *a, Object *b) {
    Object *result = script_unknown_in(a) ? script_unknown_in(a) : script_unknown_in(b);
    if (result)
        return result;
    script_descend(machine);
    if (script_is_number(a) && script_is_number(b)) {
        result = a->value || b->value ? call_on_two(machine, "aten", "eq", a, b)
                                      : script_bool(machine, a->real == b->real);
    } else if (is_sequence(a) && is_sequence(b)) {
        Objects left = script_items(a), right = script_items(b);
        result = script_bool(machine, left.count == right.count);
        for (size_t i = 0; i < left.count && !is_known_bool(result, false); i++)
            result = combine_truths(machine, result,
                                    equality(machine, left.items[i], right.items[i]), false);
    } else {
        REQUIRE(machine->context, a->kind <= OBJECT_TEXT || b->kind <= OBJECT_TEXT,
                "nnferry compares only numbers, texts and lists of those");
        script_spend(machine, a->kind == OBJECT_TEXT ? strlen(a->text) / 1000 : 0);
        result = script_bool(machine, a->kind == b->kind && string_equal(a->text, b->text));
    }
    script_ascend(machine);
    return result;
}

// The variant says whether it asks for equality.
static Object *compare(const BuiltinUse *use) {
    Object *is_equal = equality(use->machine, use->operands[0], use->operands[1]);
    return use->row->variant ? is_equal
                             : script_call_operator(use->machine, "aten", "__not__",
                                                    (Arguments){{&is_equal, 1, 1}});
}

// Lists

static size_t stride_of(const Object *group) {
    return group->kind == OBJECT_DICTIONARY ? 2 : 1;
}

static Object *length(const BuiltinUse *use) {
    const Object *group = use->operands[0];
    script_spend(use->machine, group->kind == OBJECT_TEXT ? strlen(group->text) / 1000 : 0);
    return script_integer(use->machine,
                          (int64_t)(group->kind == OBJECT_TEXT
                                        ? strlen(group->text)
                                        : script_items(group).count / stride_of(group)));
}

static Object *contains(const BuiltinUse *use) {
    Objects items = script_items(use->operands[0]);
    Object *found = script_bool(use->machine, false);
    for (size_t i = 0; i < items.count; i += stride_of(use->operands[0]))
        found = combine_truths(use->machine, found,
                               equality(use->machine, items.items[i], use->operands[1]), true);
    return found;
}

// An index that counts from the end if it is negative. `fallback` stands for None.
static int64_t index_in(const BuiltinUse *use, int operand, int64_t fallback) {
    const Object *index = use->operands[operand];
    if (!index || index->kind == OBJECT_NONE)
        return fallback;
    int64_t given = script_known_integer(use->machine, index, "an index into a list");
    return given < 0 ? given + (int64_t)script_items(use->operands[0]).count : given;
}

// The place of the item that the second operand names, or the count if a dictionary lacks it.
static size_t place_in(const BuiltinUse *use) {
    Machine *machine = use->machine;
    Objects items = script_items(use->operands[0]);
    if (use->operands[0]->kind != OBJECT_DICTIONARY) {
        int64_t index = index_in(use, 1, (int64_t)items.count - 1);
        REQUIRE(machine->context, (uint64_t)index < items.count,
                "its code reads past the end of a list; do the inputs have the right shapes?");
        return (size_t)index;
    }
    size_t place = 0;
    while (place < items.count &&
           !script_known_integer(machine, equality(machine, items.items[place], use->operands[1]),
                                 "a key of a dictionary"))
        place += 2;
    return MINIMUM(place + 1, items.count);
}

// With a third operand, that is the result if the item is missing.
static Object *get_item(const BuiltinUse *use) {
    Objects items = script_items(use->operands[0]);
    size_t place = place_in(use);
    REQUIRE(use->machine->context, place < items.count || use->operands[2],
            "its code reads a key that a dictionary lacks");
    return place < items.count ? items.items[place] : use->operands[2];
}

static Object *set_item(const BuiltinUse *use) {
    size_t place = place_in(use);
    Objects *items = script_edit(use->machine, use->operands[0]);
    if (place < items->count)
        items->items[place] = use->operands[2];
    else
        PUSH_ALL(use->machine->arena, *items, use->operands + 1, 2);
    return use->operands[0];
}

static Object *remove_item(const BuiltinUse *use) {
    Object *item = get_item(use);
    size_t end = place_in(use) + 1, stride = stride_of(use->operands[0]);
    Objects *items = script_edit(use->machine, use->operands[0]);
    script_spend(use->machine, items->count / 100);
    if (end <= items->count) {
        memmove(items->items + end - stride, items->items + end,
                (items->count - end) * sizeof(Object *));
        items->count -= stride;
    }
    return item;
}

static Object *append(const BuiltinUse *use) {
    Objects *items = script_edit(use->machine, use->operands[0]);
    PUSH(use->machine->arena, *items, use->operands[1]);
    return use->operands[0];
}

static Object *insert(const BuiltinUse *use) {
    Objects *items = script_edit(use->machine, use->operands[0]);
    size_t index = (size_t)MAXIMUM(index_in(use, 1, 0), 0);
    PUSH(use->machine->arena, *items, use->operands[2]);
    script_spend(use->machine, items->count / 100);
    for (size_t i = items->count - 1; i > index; i--) {
        items->items[i] = items->items[i - 1];
        items->items[i - 1] = use->operands[2];
    }
    return use->operands[0];
}

static Object *copy_group(const BuiltinUse *use) {
    const Object *group = use->operands[0];
    return script_group(use->machine,
                        group->kind == OBJECT_DICTIONARY ? OBJECT_DICTIONARY : OBJECT_LIST,
                        script_items(group));
}

// The variant says whether the first list is changed. So it takes a second that is unknown.
static Object *join(const BuiltinUse *use) {
    Machine *machine = use->machine;
    Object *list = use->row->variant ? use->operands[0] : copy_group(use);
    Object *unknown = script_unknown_in(use->operands[1]);
    if (unknown && list->cell) {
        script_assign(machine, list->cell, unknown);
        return list;
    }
    REQUIRE(machine->context, is_sequence(use->operands[1]), "its code extends a list by no list");
    Objects more = script_items(use->operands[1]), *items = script_edit(machine, list);
    script_spend(machine, more.count);
    PUSH_ALL(machine->arena, *items, more.items, more.count);
    return list;
}

static Object *repeat(const BuiltinUse *use) {
    Machine *machine = use->machine;
    int list = !is_sequence(use->operands[0]);
    Objects once = script_items(use->operands[list]), items = {0};
    for (int64_t i = script_known_integer(machine, use->operands[!list], "the length of a list");
         i > 0; i--) {
        script_spend(machine, 1 + once.count);
        PUSH_ALL(machine->arena, items, once.items, once.count);
    }
    return script_group(machine, OBJECT_LIST, items);
}

static Object *slice(const BuiltinUse *use) {
    Machine *machine = use->machine;
    Objects all = script_items(use->operands[0]), items = {0};
    int64_t step = use->operands[3]->kind == OBJECT_NONE
                       ? 1
                       : script_known_integer(machine, use->operands[3], "a slice's step");
    REQUIRE(machine->context, step && step > -MAX_ELEMENTS && step < MAX_ELEMENTS,
            "a slice can't have the step %lld", (long long)step);
    int64_t lowest = -(step < 0), highest = (int64_t)all.count + lowest;
    int64_t start = index_in(use, 1, step < 0 ? highest : lowest);
    int64_t end = index_in(use, 2, step < 0 ? lowest : highest);
    end = end == INT64_MAX && step < 0 ? lowest : MINIMUM(MAXIMUM(end, lowest), highest);
    for (int64_t i = MINIMUM(MAXIMUM(start, lowest), highest); step < 0 ? i > end : i < end;
         i += step)
        PUSH(machine->arena, items, all.items[i]);
    return script_group(machine, OBJECT_LIST, items);
}

static Object *reverse(const BuiltinUse *use) {
    Objects *items = script_edit(use->machine, use->operands[0]);
    script_spend(use->machine, items->count / 100);
    for (size_t i = 0; i < items->count / 2; i++) {
        Object *held = items->items[i];
        items->items[i] = items->items[items->count - 1 - i];
        items->items[items->count - 1 - i] = held;
    }
    return use->operands[0];
}

static Object *clear(const BuiltinUse *use) {
    script_edit(use->machine, use->operands[0])->count = 0;
    return use->operands[0];
}

// The variant says whether one item is enough.
static Object *any_or_all(const BuiltinUse *use) {
    Objects items = script_items(use->operands[0]);
    Object *result = script_bool(use->machine, !use->row->variant);
    FOR_EACH (Object *, item, items)
        result = combine_truths(
            use->machine, result,
            script_call_operator(use->machine, "aten", "bool", (Arguments){{&item, 1, 1}}),
            use->row->variant);
    return result;
}

enum { SUM, LEAST, GREATEST };

static Object *fold(const BuiltinUse *use) {
    static const char *const operations[][2] = {{"aten", "add"}, {"prim", "min"}, {"prim", "max"}};
    const char *const *operation = operations[use->row->variant];
    Objects items = script_items(use->operands[0]);
    Object *result = items.count ? items.items[0] : script_integer(use->machine, 0);
    for (size_t i = 1; i < items.count; i++)
        result = call_on_two(use->machine, operation[0], operation[1], result, items.items[i]);
    return result;
}

// Dictionaries

enum { KEYS, VALUES, PAIRS };

static Object *list_entries(const BuiltinUse *use) {
    Objects all = script_items(use->operands[0]), items = {0};
    for (size_t i = 0; i < all.count; i += 2) {
        Object *item = use->row->variant == PAIRS
                           ? script_group(use->machine, OBJECT_TUPLE, (Objects){all.items + i, 2})
                           : all.items[i + (size_t)use->row->variant];
        PUSH(use->machine->arena, items, item);
    }
    return script_group(use->machine, OBJECT_LIST, items);
}

// From another dictionary, or from a list of pairs.
static Object *update(Machine *machine, Object *dictionary, const Object *source) {
    Objects items = source->kind == OBJECT_NONE ? (Objects){0} : script_items(source);
    for (size_t i = 0; i < items.count; i += stride_of(source)) {
        Objects pair = source->kind == OBJECT_DICTIONARY ? (Objects){items.items + i, 2}
                                                         : items.items[i]->items;
        REQUIRE(machine->context, pair.count == 2, "its code makes a dictionary of no pairs");
        set_item(&(BuiltinUse){machine, .operands = {dictionary, pair.items[0], pair.items[1]}});
    }
    return dictionary;
}

static Object *make_dictionary(const BuiltinUse *use) {
    return update(use->machine, script_group(use->machine, OBJECT_DICTIONARY, (Objects){0}),
                  use->operands[0]);
}

static Object *update_dictionary(const BuiltinUse *use) {
    Object *unknown = script_unknown_in(use->operands[1]);
    if (unknown)
        script_give_up(use->machine, unknown);
    REQUIRE(use->machine->context, use->operands[1]->kind == OBJECT_DICTIONARY,
            "its code updates a dictionary from no dictionary");
    return update(use->machine, use->operands[0], use->operands[1]);
}

// Texts

typedef struct {
    Machine *machine;
    Text text;
    bool has_gap; // a question mark stands for what isn't known until the model runs
} Printer;

static void print(Printer *printer, Object *object) {
    Text *text = &printer->text;
    script_descend(printer->machine);
    if (object->kind == OBJECT_TEXT) {
        script_spend(printer->machine, strlen(object->text) / 32);
        text_append(text, object->text);
    } else if (is_sequence(object) && !script_unknown_in(object)) {
        Objects items = script_items(object);
        text_append(text, "[");
        for (size_t i = 0; i < items.count; i++) {
            text_append(text, i ? ", " : "");
            print(printer, items.items[i]);
        }
        text_append(text, "]");
    } else if (!script_is_number(object) || object->value) {
        printer->has_gap |= object->kind != OBJECT_NONE;
        text_append(text, object->kind == OBJECT_NONE ? "None" : "?");
    } else if (object->kind == OBJECT_BOOL) {
        text_append(text, object->integer ? "True" : "False");
    } else if (object->kind == OBJECT_INTEGER) {
        text_format(text, "%lld", (long long)object->integer);
    } else {
        text_append_double(text, object->real);
    }
    script_ascend(printer->machine);
}

// With a gap, it is good only as the message of an exception.
static Object *printed(const Printer *printer) {
    return (printer->has_gap ? script_unknown : script_text)(printer->machine,
                                                             text_string(&printer->text));
}

// Each argument as text, one after the other.
static Object *to_text(const BuiltinUse *use) {
    Printer printer = {use->machine, {use->machine->arena}};
    FOR_EACH (Object *, object, use->arguments->objects)
        print(&printer, object);
    return printed(&printer);
}

static Object *format(const BuiltinUse *use) {
    Printer printer = {use->machine, {use->machine->arena}};
    const char *rest = use->operands[0]->text;
    script_spend(use->machine, strlen(rest) / 32);
    for (size_t i = 1; i < use->arguments->objects.count && strstr(rest, "{}"); i++) {
        const char *gap = strstr(rest, "{}");
        text_append_bytes(&printer.text, rest, (size_t)(gap - rest));
        print(&printer, use->arguments->objects.items[i]);
        rest = gap + strlen("{}");
    }
    text_append(&printer.text, rest);
    return printed(&printer);
}

// The variant says whether it is at the start, or else at the end.
static Object *has_part(const BuiltinUse *use) {
    const char *text = use->operands[0]->text, *part = use->operands[1]->text;
    script_spend(use->machine, strlen(text) / 1000);
    return script_bool(use->machine,
                       (use->row->variant ? string_starts_with : string_ends_with)(text, part));
}

static Object *find_part(const BuiltinUse *use) {
    const char *text = use->operands[0]->text, *part = use->operands[1]->text;
    int64_t end = script_known_integer(use->machine, use->operands[3], "the end of a search");
    REQUIRE(use->machine->context,
            !script_known_integer(use->machine, use->operands[2], "the start of a search") &&
                (end == -1 || end >= (int64_t)strlen(text)),
            "nnferry searches only the whole of a text");
    script_spend(use->machine, strlen(text) / 1000);
    return script_integer(use->machine, strstr(text, part) ? strstr(text, part) - text : -1);
}

const Builtin script_container_builtins[] = {
    {"aten.Delete", "dv", remove_item},
    {"aten.Delete", "li", remove_item},
    {"aten.__contains__", "dv", contains},
    {"aten.__contains__", "lv", contains},
    {"aten.__getitem__", "dv", get_item},
    {"aten.__getitem__", "li", get_item},
    {"aten._set_item", "dv*", set_item},
    {"aten._set_item", "li*", set_item},
    {"aten.add", "ll", join, false},
    {"aten.add", "ss", to_text},
    {"aten.add_", "l*", join, true},
    {"aten.all", "l", any_or_all, false},
    {"aten.any", "l", any_or_all, true},
    {"aten.append", "l*", append},
    {"aten.clear", "d", clear},
    {"aten.clear", "l", clear},
    {"aten.copy", "d", copy_group},
    {"aten.copy", "l", copy_group},
    {"aten.dict", "d", copy_group},
    {"aten.dict", "|l", make_dictionary},
    {"aten.endswith", "ss", has_part, false},
    {"aten.eq", "ll", compare, true},
    {"aten.eq", "ss", compare, true},
    {"aten.extend", "l*", join, true},
    {"aten.find", "ssii", find_part},
    {"aten.format", "s.", format},
    {"aten.get", "dv|*", get_item},
    {"aten.insert", "li*", insert},
    {"aten.items", "d", list_entries, PAIRS},
    {"aten.keys", "d", list_entries, KEYS},
    {"aten.len", "d", length},
    {"aten.len", "l", length},
    {"aten.len", "s", length},
    {"aten.list", "l", copy_group},
    {"aten.mul", "il", repeat},
    {"aten.mul", "li", repeat},
    {"aten.ne", "ll", compare, false},
    {"aten.ne", "ss", compare, false},
    {"aten.pop", "dv", remove_item},
    {"aten.pop", "dv*", remove_item},
    {"aten.pop", "l|i", remove_item},
    {"aten.reverse", "l", reverse},
    {"aten.select", "li", get_item},
    {"aten.slice", "l|iii", slice},
    {"aten.startswith", "ss", has_part, true},
    {"aten.str", "*", to_text},
    {"aten.sum", "l", fold, SUM},
    {"aten.update", "d*", update_dictionary},
    {"aten.values", "d", list_entries, VALUES},
    {"prim.max", "l", fold, GREATEST},
    {"prim.min", "l", fold, LEAST},
    {NULL},
};
