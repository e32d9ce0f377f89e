#include "formats/pytorch/script/picture.h"

static bool is_group(const Object *object) {
    return object->kind >= OBJECT_TUPLE && object->kind <= OBJECT_DICTIONARY;
}

static bool has_value(const Object *object) {
    return script_is_number(object) || object->kind == OBJECT_TENSOR ||
           object->kind == OBJECT_CONTENTS;
}

// An object whose cell holds something unknown counts as unknown itself.
static Object *resolved(Machine *machine, Object *object) {
    Object *held = !object                         ? NULL
                   : object->kind == OBJECT_TENSOR ? script_read(machine, object)
                                                   : script_unknown_in(object);
    return held && held->kind == OBJECT_UNKNOWN ? held : object;
}

static Value *value_of(Machine *machine, Object *object) {
    if (script_is_number(object))
        return object->value ? object->value : script_number_value(machine, object);
    return (object->kind == OBJECT_TENSOR ? script_read(machine, object) : object)->value;
}

static Outline outline_of(Machine *machine, Object *object, const char *name) {
    script_descend(machine);
    Outline outline = {resolved(machine, object), .name = name};
    object = outline.object;
    if (object && has_value(object) && (object->value || object->kind == OBJECT_TENSOR))
        outline.value = value_of(machine, object);
    for (size_t i = 0; object && is_group(object) && i < script_items(object).count; i++) {
        Outline item =
            outline_of(machine, script_items(object).items[i],
                       name ? string_format(machine->arena, "%.400s.%zu", name, i) : NULL);
        PUSH(machine->arena, outline.items, item);
    }
    script_ascend(machine);
    return outline;
}

Picture picture_create(Machine *machine, bool keeps_shapes) {
    return (Picture){machine, keeps_shapes, .has_cell = {machine->arena}};
}

bool picture_add(Picture *picture, Changes changes) {
    Machine *machine = picture->machine;
    size_t old_count = picture->cells.count;
    FOR_EACH_ITEM (const Change, change, changes) {
        Cell *cell = change->cell;
        if (map_find(&picture->has_cell, KEY_OF(cell)))
            continue;
        *map_slot(&picture->has_cell, KEY_OF(cell)) = cell;
        Outline outline = outline_of(machine, cell->object, cell->name);
        PUSH(machine->arena, picture->cells, cell);
        PUSH(machine->arena, picture->outlines, COPY_ARRAY(machine->arena, Outline, &outline, 1));
    }
    return picture->cells.count > old_count;
}

static bool become_unknown(Machine *machine, Outline *outline, const char *how) {
    const char *cause =
        string_format(machine->arena, "%s%s%s %s", outline->name ? "the attribute '" : "a variable",
                      outline->name ? outline->name : "", outline->name ? "'" : "", how);
    *outline = (Outline){script_unknown(machine, cause), .name = outline->name};
    return true;
}

// Whether the outline's value can stand for `value` in a place that varies.
static bool fits(const Picture *picture, const Outline *outline, const Value *value) {
    const Type *a = &outline->value->type, *b = &value->type;
    if (outline->value->handle || value->handle)
        return false;
    if (picture->keeps_shapes)
        return type_equal(a, b) && shape_is_known(&a->shape);
    return a->element == b->element && a->shape.rank == b->shape.rank &&
           quantization_equal(a->quantization, b->quantization);
}

static bool vary_with(const Picture *picture, Outline *outline, const Value *value) {
    Machine *machine = picture->machine;
    bool is_news = !outline->varies;
    outline->value = outline->value ? outline->value : value_of(machine, outline->object);
    outline->varies = true;
    if (fits(picture, outline, value))
        return is_news;
    return become_unknown(
        machine, outline,
        string_format(machine->arena,
                      picture->keeps_shapes
                          ? "is %s after one call and %s after the next, but state must keep one "
                            "known shape; give the sizes with --shape"
                          : "is %s or %s, as a branch or a loop decides when the model runs",
                      type_text(machine->context, &outline->value->type),
                      type_text(machine->context, &value->type)));
}

static bool vary_computed(const Picture *picture, Outline *outline) {
    bool has_changed = outline->value && !value_is_foldable(outline->value) &&
                       vary_with(picture, outline, outline->value);
    FOR_EACH_ITEM (Outline, item, outline->items)
        has_changed |= vary_computed(picture, item);
    return has_changed;
}

void picture_vary_computed(Picture *picture) {
    FOR_EACH (Outline *, outline, picture->outlines)
        vary_computed(picture, outline);
}

// Whether an outline that has no items, and doesn't vary, stands for the object.
static bool is_same(Machine *machine, const Outline *outline, Object *object) {
    const Object *own = outline->object;
    if (script_is_number(own))
        return own->value == object->value && own->integer == object->integer &&
               (own->real == object->real || own == object);
    if (!has_value(own))
        return own == object ||
               (own->kind != OBJECT_INSTANCE && string_equal(own->text, object->text));
    const Value *a = outline->value, *b = value_of(machine, object);
    return a == b || (a->constant && b->constant && type_equal(&a->type, &b->type) &&
                      tensor_equal(a->constant, b->constant));
}

// Whether the two may be covered by one outline, as far as their outermost parts go.
static bool is_alike(const Outline *outline, const Object *object) {
    const Object *own = outline->object;
    if (!is_group(own) || !is_group(object))
        return own->kind == object->kind;
    return (own->kind == OBJECT_DICTIONARY) == (object->kind == OBJECT_DICTIONARY) &&
           outline->items.count == script_items(object).count;
}

// A variable that one moment lacks is not used afterwards.
static bool widen(const Picture *picture, Outline *outline, Object *object) {
    Machine *machine = picture->machine;
    Object *own = outline->object;
    script_spend(machine, 1);
    if (!own || own->kind == OBJECT_UNKNOWN || (own == object && !outline->varies))
        return false;
    if (object && object->kind == OBJECT_UNSET)
        return vary_computed(picture, outline);
    object = resolved(machine, object);
    if (!object || object->kind == OBJECT_UNKNOWN) {
        *outline = (Outline){object, .name = outline->name};
        return true;
    }
    if (own->kind == OBJECT_UNSET) {
        *outline = outline_of(machine, object, outline->name);
        vary_computed(picture, outline);
        return true;
    }
    if (!is_alike(outline, object) ||
        (!has_value(own) && !is_group(own) && !is_same(machine, outline, object)))
        return become_unknown(
            machine, outline,
            is_group(own) && is_group(object)
                ? "is a list whose length isn't known until the model runs; if sizes decide "
                  "that, fix them with --shape"
                : "changes its type or its text in a way that isn't known until the model runs");
    if (own->cell && object->cell) {
        script_put_in_doubt(machine, own->cell, object->cell);
        outline->is_rebuilt = true;
    }
    bool has_changed = false;
    for (size_t i = 0; i < outline->items.count; i++)
        has_changed |= widen(picture, &outline->items.items[i], script_items(object).items[i]);
    if (has_value(own) && (outline->varies || !is_same(machine, outline, object)))
        has_changed |= vary_with(picture, outline, value_of(machine, object));
    outline->is_rebuilt |= has_changed;
    return has_changed;
}

bool picture_widen(Picture *picture) {
    bool has_changed = false;
    for (size_t i = 0; i < picture->cells.count; i++)
        has_changed |= widen(picture, picture->outlines.items[i], picture->cells.items[i]->object);
    return has_changed;
}

static bool covers(const Picture *picture, const Outline *outline, Object *object) {
    Machine *machine = picture->machine;
    if (!outline->object || outline->object->kind == OBJECT_UNKNOWN)
        return true;
    object = resolved(machine, object);
    if (!object || !is_alike(outline, object))
        return false;
    for (size_t i = 0; i < outline->items.count; i++)
        if (!covers(picture, &outline->items.items[i], script_items(object).items[i]))
            return false;
    return is_group(object) || (outline->varies ? fits(picture, outline, value_of(machine, object))
                                                : is_same(machine, outline, object));
}

bool picture_covers(const Picture *picture) {
    for (size_t i = 0; i < picture->cells.count; i++)
        if (!covers(picture, picture->outlines.items[i], picture->cells.items[i]->object))
            return false;
    return true;
}

static void find_varying(Machine *machine, Outline *outline, Outlines *found) {
    script_spend(machine, 1);
    if (outline->varies)
        PUSH(machine->arena, *found, outline);
    FOR_EACH_ITEM (Outline, item, outline->items)
        find_varying(machine, item, found);
}

Outlines picture_varying(const Picture *picture) {
    Outlines found = {0};
    FOR_EACH (Outline *, outline, picture->outlines)
        find_varying(picture->machine, outline, &found);
    return found;
}

static Value *zeroes_like(Builder *builder, Type type) {
    for (int i = 0; i < type.shape.rank; i++)
        type.shape.dims[i] = dim_is_known(type.shape.dims[i]) ? type.shape.dims[i] : dim_of(1);
    return build_converted(builder, build_filled(builder, type_real_element(&type), &type.shape, 0),
                           &type);
}

static void gather(const Picture *picture, const Outline *outline, Object *object, Values *values) {
    Machine *machine = picture->machine;
    script_spend(machine, 1);
    object = outline->object ? resolved(machine, object) : NULL;
    object = object && is_alike(outline, object) ? object : NULL;
    for (size_t i = 0; i < outline->items.count; i++)
        gather(picture, &outline->items.items[i], object ? script_items(object).items[i] : NULL,
               values);
    if (!outline->varies)
        return;
    Value *value = object ? value_of(machine, object) : NULL;
    if (!value || !fits(picture, outline, value))
        value = zeroes_like(machine->builder, outline->value->type);
    PUSH(machine->arena, *values, value);
}

Values picture_gather(const Picture *picture) {
    Values values = {0};
    for (size_t i = 0; i < picture->cells.count; i++)
        gather(picture, picture->outlines.items[i], picture->cells.items[i]->object, &values);
    return values;
}

typedef struct {
    Machine *machine;
    Value *const *next;
    Object *unknown;
} Rebuilding;

static Object *rebuild_leaf(Rebuilding *rebuilding, const Outline *outline) {
    Machine *machine = rebuilding->machine;
    if (outline->varies && !rebuilding->next)
        return rebuilding->unknown;
    Value *value = outline->varies ? *rebuilding->next++ : outline->value;
    if (script_is_number(outline->object))
        return script_number(machine, value);
    Object *contents = script_contents_of(machine, value);
    return outline->object->kind == OBJECT_TENSOR ? script_tensor(machine, contents) : contents;
}

static Object *rebuild(Rebuilding *rebuilding, const Outline *outline) {
    Machine *machine = rebuilding->machine;
    Object *own = outline->object, *made;
    script_spend(machine, 1);
    Objects items = {0};
    bool is_new = outline->varies || outline->is_rebuilt;
    FOR_EACH_ITEM (const Outline, item, outline->items) {
        Object *rebuilt = rebuild(rebuilding, item);
        is_new |= rebuilt != item->object;
        PUSH(machine->arena, items, rebuilt);
    }
    if (!is_new || own->kind == OBJECT_UNKNOWN)
        return own;
    made =
        is_group(own) ? script_group(machine, own->kind, items) : rebuild_leaf(rebuilding, outline);
    if (made->kind == OBJECT_TUPLE)
        made->class = own->class;
    if (made->cell && own->cell)
        script_put_in_doubt(machine, own->cell, made->cell);
    return made;
}

void picture_impose(const Picture *picture, Value *const *values, Object *unknown) {
    Rebuilding rebuilding = {picture->machine, values, unknown};
    for (size_t i = 0; i < picture->cells.count; i++)
        script_assign(picture->machine, picture->cells.items[i],
                      rebuild(&rebuilding, picture->outlines.items[i]));
}
