#include "formats/pytorch/script/picture.h"

// An instance counts if the code made it. One from the file is only ever itself.
static bool is_group(const Object *object) {
    return (object->kind >= OBJECT_TUPLE && object->kind <= OBJECT_DICTIONARY) ||
           (object->kind == OBJECT_INSTANCE && !object->text);
}

static size_t part_count(const Object *group) {
    return group->attributes ? group->class->attributes.count : script_items(group).count;
}

// NULL for an attribute that hasn't been set.
static Object *part_of(const Object *group, size_t index) {
    if (!group->attributes)
        return script_items(group).items[index];
    const Cell *cell = map_get(group->attributes, group->class->attributes.items[index].name);
    return cell ? cell->object : NULL;
}

static bool has_value(const Object *object) {
    return script_is_number(object) || object->kind == OBJECT_TENSOR ||
           object->kind == OBJECT_CONTENTS || object->kind == OBJECT_ROWS;
}

// An object whose cell holds something unknown counts as unknown itself.
static Object *resolved(Machine *machine, Object *object) {
    Object *held = !object || object->kind == OBJECT_ROWS ? NULL
                   : object->kind == OBJECT_TENSOR        ? script_read(machine, object)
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
    for (size_t i = 0; object && is_group(object) && i < part_count(object); i++) {
        Outline item =
            outline_of(machine, part_of(object, i),
                       name ? string_format(machine->arena, "%.400s.%zu", name, i) : NULL);
        PUSH(machine->arena, outline.items, item);
    }
    script_ascend(machine);
    return outline;
}

Picture picture_create(Machine *machine, bool keeps_shapes) {
    return (Picture){machine, keeps_shapes, .last_epoch = machine->epoch_count,
                     .has_cell = {machine->arena}};
}

bool picture_add(Picture *picture, Changes changes) {
    Machine *machine = picture->machine;
    size_t old_count = picture->cells.count;
    FOR_EACH_ITEM (const Change, change, changes) {
        Cell *cell = change->cell;
        if (map_find(&picture->has_cell, KEY_OF(cell)))
            continue;
        // Each trial leaves new memories in doubt with what is carried, and the next one's write
        // spoils them. They stay spoiled, or else the picture would grow for ever.
        if (change->epoch > picture->last_epoch && change->other &&
            change->other->kind == OBJECT_UNKNOWN) {
            cell->object = change->other;
            continue;
        }
        *map_slot(&picture->has_cell, KEY_OF(cell)) = cell;
        Outline outline = outline_of(machine, cell->object, cell->name);
        PUSH(machine->arena, picture->cells, cell);
        PUSH(machine->arena, picture->outlines, COPY_ARRAY(machine->arena, Outline, &outline, 1));
    }
    return picture->cells.count > old_count;
}

static bool become_unknown(const Picture *picture, Outline *outline, const char *how) {
    Machine *machine = picture->machine;
    const char *variable = picture->widening ? picture->widening->variable : NULL;
    const char *cause =
        outline->name ? string_format(machine->arena, "the attribute '%s' %s", outline->name, how)
        : variable
            ? string_format(machine->arena, "after %s, the variable '%.100s' %s",
                            script_place(machine), variable, how)
            : string_format(machine->arena, "after %s, a value %s", script_place(machine), how);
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

static bool vary_with(Picture *picture, Outline *outline, const Value *value) {
    Machine *machine = picture->machine;
    bool is_news = !outline->varies;
    outline->value = outline->value ? outline->value : value_of(machine, outline->object);
    outline->varies = true;
    if (fits(picture, outline, value))
        return is_news;
    picture->ranks_differ |= value_rank(value) != value_rank(outline->value);
    return become_unknown(
        picture, outline,
        string_format(machine->arena,
                      picture->keeps_shapes
                          ? "is %s after one call and %s after the next, but state must keep one "
                            "known shape; give the sizes with --shape"
                          : "is %s or %s, as a branch or a loop decides when the model runs",
                      type_text(machine->context, &outline->value->type),
                      type_text(machine->context, &value->type)));
}

static bool vary_computed(Picture *picture, Outline *outline) {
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
    if (own->attributes || object->attributes)
        return own->kind == object->kind && own->class == object->class;
    return (own->kind == OBJECT_DICTIONARY) == (object->kind == OBJECT_DICTIONARY) &&
           outline->items.count == part_count(object);
}

// The items of a list as rows, or NULL unless all are tensors of the type `row`.
static Object *as_rows(Machine *machine, Object *items, const Type *row) {
    Builder *builder = machine->builder;
    if (items->kind != OBJECT_TUPLE)
        return items->kind == OBJECT_ROWS ? items : NULL;
    Shape none = shape_inserted(machine->context, &row->shape, 0, dim_of(0));
    Values parts = {0};
    FOR_EACH (Object *, item, items->items) {
        Value *part = item->kind == OBJECT_TENSOR ? script_read(machine, item)->value : NULL;
        if (!part || !type_equal(&part->type, row))
            return NULL;
        script_spend(machine, 10);
        PUSH(machine->arena, parts, part);
    }
    return script_rows(machine, parts.count ? build_stack(builder, parts.items, (int)parts.count, 0)
                                            : build_filled(builder, row->element, &none, 0));
}

static Type row_type(const Value *rows) {
    return (Type){rows->type.element, shape_without(value_shape(rows), AXIS(0))};
}

// What a cell holds now. A list's items are given as rows if the outline has rows.
static Object *held_now(const Picture *picture, size_t index) {
    const Outline *outline = picture->outlines.items[index];
    Object *now = picture->cells.items[index]->object;
    if (!outline->object || outline->object->kind != OBJECT_ROWS)
        return now;
    Type row = row_type(outline->value);
    Object *rows = as_rows(picture->machine, now, &row);
    return rows ? rows : now;
}

// The one type of a list's tensors, in the outline and now. NONE if there is none that could be a
// row.
static Type common_type(Machine *machine, const Outline *outline, Object *now) {
    Object *item = now->kind == OBJECT_TUPLE && now->items.count ? now->items.items[0] : NULL;
    const Value *sample = item && item->kind == OBJECT_TENSOR ? script_read(machine, item)->value
                          : outline->items.count              ? outline->items.items[0].value
                                                              : NULL;
    Type type = now->kind == OBJECT_ROWS ? row_type(now->value) : sample ? sample->type : (Type){0};
    bool is_usable = !type.quantization && type.shape.rank < MAX_RANK;
    for (int i = 0; i < type.shape.rank; i++)
        is_usable &= !dim_depends_on_data(machine->context, type.shape.dims[i]);
    FOR_EACH_ITEM (const Outline, own, outline->items)
        is_usable &= own->object && own->object->kind == OBJECT_TENSOR &&
                     type_equal(&own->value->type, &type);
    return is_usable ? type : (Type){0};
}

// Gives rows to the outline of a list whose tensors have changed in number.
static bool turn_into_rows(const Picture *picture, Outline *outline, Cell *cell) {
    Machine *machine = picture->machine;
    const Object *own = outline->object;
    if (picture->keeps_shapes || !cell->is_list || own->kind != OBJECT_TUPLE ||
        is_alike(outline, cell->object))
        return false;
    Type row = common_type(machine, outline, cell->object);
    Object *rows = row.element ? as_rows(machine, cell->object, &row) : NULL;
    if (!rows)
        return false;
    for (int i = 0; i < 2; i++)
        FOR_EACH (const Object *, item, (i ? own : cell->object)->items)
            if (item->cell)
                script_put_in_doubt(machine, cell, item->cell);
    *outline = (Outline){rows, rows->value, outline->name, .varies = true};
    return true;
}

// A variable that one moment lacks is not used afterwards.
static bool widen(Picture *picture, Outline *outline, Object *object) {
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
            picture, outline,
            own->kind == OBJECT_ROWS || is_group(own)
                ? "is a list whose length isn't known until the model runs; if sizes decide "
                  "that, fix them with --shape"
            : own->kind == OBJECT_NONE || object->kind == OBJECT_NONE
                ? "may be None or not, as a branch or a loop decides when the model runs; if sizes "
                  "decide that, fix them with --shape"
                : "changes its type or its text in a way that isn't known until the model runs");
    if (own->cell && object->cell) {
        script_put_in_doubt(machine, own->cell, object->cell);
        outline->is_rebuilt = true;
    }
    bool has_changed = false;
    for (size_t i = 0; i < outline->items.count; i++)
        has_changed |= widen(picture, &outline->items.items[i], part_of(object, i));
    if (has_value(own) && (outline->varies || !is_same(machine, outline, object)))
        has_changed |= vary_with(picture, outline, value_of(machine, object));
    outline->is_rebuilt |= has_changed;
    return has_changed;
}

bool picture_widen(Picture *picture) {
    bool has_changed = false;
    for (size_t i = 0; i < picture->cells.count; i++) {
        picture->widening = picture->cells.items[i];
        has_changed |= turn_into_rows(picture, picture->outlines.items[i], picture->cells.items[i]);
        has_changed |= widen(picture, picture->outlines.items[i], held_now(picture, i));
    }
    return has_changed;
}

static size_t count_ties(const Picture *picture, const Outline *outline) {
    size_t count = 0;
    const Cell *own = outline->is_rebuilt && outline->object ? outline->object->cell : NULL;
    for (const Cell *cell = own; cell && (cell = cell->next_in_doubt) != own;) {
        script_spend(picture->machine, 1);
        count += cell->epoch <= picture->last_epoch;
    }
    FOR_EACH_ITEM (const Outline, item, outline->items)
        count += count_ties(picture, item);
    return count;
}

bool picture_has_new_ties(Picture *picture) {
    size_t before = picture->ties;
    picture->ties = 0;
    FOR_EACH (const Outline *, outline, picture->outlines)
        picture->ties += count_ties(picture, outline);
    return picture->ties != before;
}

static bool covers(const Picture *picture, const Outline *outline, Object *object) {
    Machine *machine = picture->machine;
    if (!outline->object || outline->object->kind == OBJECT_UNKNOWN)
        return true;
    object = resolved(machine, object);
    if (!object || !is_alike(outline, object))
        return false;
    for (size_t i = 0; i < outline->items.count; i++)
        if (!covers(picture, &outline->items.items[i], part_of(object, i)))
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
        gather(picture, &outline->items.items[i], object ? part_of(object, i) : NULL, values);
    if (!outline->varies)
        return;
    Value *value = object ? value_of(machine, object) : NULL;
    REQUIRE(machine->context, value || outline->object->kind != OBJECT_ROWS, UNKNOWN_LENGTH);
    if (!value || !fits(picture, outline, value))
        value = zeroes_like(machine->builder, outline->value->type);
    PUSH(machine->arena, *values, value);
}

Values picture_gather(const Picture *picture) {
    Values values = {0};
    for (size_t i = 0; i < picture->cells.count; i++)
        gather(picture, picture->outlines.items[i], held_now(picture, i), &values);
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
    if (outline->object->kind == OBJECT_ROWS)
        return script_rows(machine, value);
    Object *contents = script_contents_of(machine, value);
    return outline->object->kind == OBJECT_TENSOR ? script_tensor(machine, contents) : contents;
}

static Object *rebuild_group(Machine *machine, const Object *own, Objects parts) {
    if (!own->attributes)
        return script_group(machine, own->kind, parts);
    Object *instance = script_instance(machine, own->class);
    for (size_t i = 0; i < parts.count; i++)
        script_set_attribute(machine, instance, own->class->attributes.items[i].name,
                             parts.items[i]);
    return instance;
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
    made = is_group(own) ? rebuild_group(machine, own, items) : rebuild_leaf(rebuilding, outline);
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
