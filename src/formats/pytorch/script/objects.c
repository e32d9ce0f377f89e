// The machine's objects and cells, and trials.
#include "formats/pytorch/script/machine.h"

#include "import/definition.h"

#include <string.h>

// A step makes about one object. An operator takes some tens of them.
enum { MOST_STEPS = 4 << 20, DEEPEST_RECURSION = 1000 };

void script_spend(Machine *machine, size_t steps) {
    machine->steps += MINIMUM(steps, (size_t)MOST_STEPS + 1);
    if (machine->steps > MOST_STEPS)
        fail_firmly(machine->context,
                    "its code runs for too long; a loop of a known length is unrolled, so give "
                    "smaller sizes");
}

void script_descend(Machine *machine) {
    script_spend(machine, 1);
    if (++machine->depth > DEEPEST_RECURSION)
        fail_firmly(machine->context, "its calls or its objects are nested too deeply");
}

void script_ascend(Machine *machine) {
    machine->depth--;
}

const char *script_place(Machine *machine) {
    const Function *function = machine->place.function;
    const char *path = machine->module ? machine->module->text : "";
    if (!function)
        return "its code";
    const char *place =
        string_format(machine->arena, "line %d of %.200s (%.100s%s%.200s%s)", machine->place.line,
                      function->file, function->name, *path ? " in '" : "", path, *path ? "'" : "");
    script_spend(machine, strlen(place) / sizeof(Object));
    return place;
}

Object *script_object(Machine *machine, ObjectKind kind) {
    Object *object = NEW(machine->arena, Object);
    object->kind = kind;
    object->epoch = machine->epoch;
    return object;
}

Object *script_integer(Machine *machine, int64_t integer) {
    Object *object = script_object(machine, OBJECT_INTEGER);
    object->integer = integer;
    object->real = (double)integer;
    return object;
}

Object *script_bool(Machine *machine, bool truth) {
    Object *object = script_integer(machine, truth);
    object->kind = OBJECT_BOOL;
    return object;
}

Object *script_real(Machine *machine, double real) {
    Object *object = script_object(machine, OBJECT_REAL);
    object->real = real;
    return object;
}

Object *script_text(Machine *machine, const char *text) {
    Object *object = script_object(machine, OBJECT_TEXT);
    object->text = text;
    return object;
}

Object *script_size(Machine *machine, Dim size) {
    return dim_is_known(size)
               ? script_integer(machine, dim_value(size))
               : script_number(machine, build_size(machine->builder, ELEMENT_INT64, size));
}

static const Element number_elements[] = {[OBJECT_BOOL] = ELEMENT_BOOL,
                                          [OBJECT_INTEGER] = ELEMENT_INT64,
                                          [OBJECT_REAL] = ELEMENT_FLOAT64};

Object *script_number(Machine *machine, Value *value) {
    enum { STEPS_OF_A_NODE = 10 };
    Builder *builder = machine->builder;
    script_spend(machine, STEPS_OF_A_NODE);
    REQUIRE(machine->context, !value->handle, "nnferry has no complex numbers outside tensors");
    ObjectKind kind = value_is_real(value)                  ? OBJECT_REAL
                      : value->type.element == ELEMENT_BOOL ? OBJECT_BOOL
                                                            : OBJECT_INTEGER;
    if (value_rank(value) || value->type.element != number_elements[kind])
        value =
            build_cast(builder, build_reshape(builder, value, (Shape){0}), number_elements[kind]);
    Object *number = script_object(machine, kind);
    const Value *folded = value->constant ? value : build_folded(builder, value);
    if (!folded) {
        number->value = value;
        return number;
    }
    number->integer = kind == OBJECT_REAL ? 0 : tensor_integer(folded->constant, 0);
    number->real = tensor_real(folded->constant, 0);
    return number;
}

Value *script_number_value(Machine *machine, const Object *number) {
    if (number->value)
        return builder_capture(machine->builder, number->value);
    return number->kind == OBJECT_REAL
               ? build_scalar(machine->builder, ELEMENT_FLOAT64, number->real)
               : build_integers(machine->builder, number_elements[number->kind], &(Shape){0},
                                &number->integer);
}

bool script_is_number(const Object *object) {
    return object->kind >= OBJECT_BOOL && object->kind <= OBJECT_REAL;
}

int64_t script_known_integer(Machine *machine, const Object *number, const char *what) {
    if (number->kind == OBJECT_UNKNOWN)
        script_give_up(machine, number);
    REQUIRE(machine->context, number->kind == OBJECT_INTEGER || number->kind == OBJECT_BOOL,
            "%s is no integer", what);
    if (!number->value)
        return number->integer;
    Dim size = *build_contents(machine->builder, number->value, ANY_INTEGER).items;
    return dim_required(machine->context, size, what);
}

Object *script_group(Machine *machine, ObjectKind kind, Objects items) {
    script_spend(machine, items.count);
    Object *tuple = script_object(machine, OBJECT_TUPLE);
    PUSH_ALL(machine->arena, tuple->items, items.items, items.count);
    if (kind == OBJECT_TUPLE)
        return tuple;
    Object *group = script_object(machine, kind);
    group->cell = script_cell(machine, tuple);
    group->cell->is_list = kind == OBJECT_LIST;
    return group;
}

Objects script_items(const Object *group) {
    return group->kind == OBJECT_TUPLE ? group->items : group->cell->object->items;
}

Objects *script_edit(Machine *machine, Object *group) {
    Cell *cell = group->cell;
    REQUIRE(machine->context, cell, "it changes a tuple");
    REQUIRE(machine->context, cell->next_in_doubt == cell,
            "it changes a list that a branch or a loop has chosen as the model runs");
    if (cell->object->epoch < machine->epoch)
        script_assign(machine, cell, script_group(machine, OBJECT_TUPLE, cell->object->items));
    return &cell->object->items;
}

Object *script_unknown(Machine *machine, const char *cause) {
    Object *unknown = script_object(machine, OBJECT_UNKNOWN);
    unknown->text = cause;
    return unknown;
}

Object *script_caught(Machine *machine) {
    const char *message = machine->context->message, *file = machine->context->location.file;
    script_spend(machine, strlen(message) / sizeof(Object));
    const char *start = string_format(machine->arena, "%s: ", file ? file : "");
    message += string_starts_with(message, start) ? strlen(start) : 0;
    return script_unknown(machine, string_copy(machine->arena, message));
}

Object *script_unknown_in(Object *object) {
    static const Object of_unknown_length = {OBJECT_UNKNOWN, .text = UNKNOWN_LENGTH};
    if (object->kind != OBJECT_UNKNOWN && object->cell)
        object = object->cell->object;
    if (object->kind == OBJECT_PARTS)
        return object->cell->object;
    if (object->kind == OBJECT_ROWS)
        return (Object *)&of_unknown_length; // nothing writes to an unknown object
    return object->kind == OBJECT_UNKNOWN ? object : NULL;
}

_Noreturn void script_give_up(Machine *machine, const Object *unknown) {
    Context *context = machine->context;
    Reading *reading = machine->reading;
    context->location = (Location){context->location.file};
    for (size_t i = 0; !unknown->text && i < machine->unsupported.count; i++) {
        const SourceNode *node = &machine->unsupported.items[i];
        REQUIRE(context, !string_equal(node->operation, "aten._nested_tensor_from_mask"),
                "node '%s' makes a nested tensor, as TransformerEncoder does with a padding mask "
                "under no_grad; trace it with gradients on, or make it with "
                "enable_nested_tensor=False",
                node->name);
        reading_note_unsupported(reading, node->operation, node->name);
        reading->stub = i ? reading->stub : definition_stub(context, node, node->name);
    }
    reading_refuse_unsupported(reading);
    fail(context, "%s", unknown->text ? unknown->text : "it has an operator that nnferry lacks");
}

Cell *script_cell(Machine *machine, Object *object) {
    Cell *cell = NEW(machine->arena, Cell);
    *cell = (Cell){object, machine->epoch, .next_in_doubt = cell};
    return cell;
}

void script_assign(Machine *machine, Cell *cell, Object *object) {
    if (cell->object == object)
        return;
    if (cell->epoch < machine->epoch) {
        PUSH(machine->arena, machine->changes, (Change){cell, cell->object, cell->epoch});
        cell->epoch = machine->epoch;
    }
    cell->object = object;
}

void script_put_in_doubt(Machine *machine, Cell *a, Cell *b) {
    // Walking both rings at once takes only as long as the shorter.
    const Cell *from_a = a, *from_b = b;
    do {
        script_spend(machine, 1);
        if (from_a == b || from_b == a)
            return;
        from_a = from_a->next_in_doubt;
        from_b = from_b->next_in_doubt;
    } while (from_a != a && from_b != b);
    Cell *after_a = a->next_in_doubt;
    a->next_in_doubt = b->next_in_doubt;
    b->next_in_doubt = after_a;
}

void script_toggle(Changes changes) {
    FOR_EACH_ITEM (Change, change, changes) {
        Object *held = change->cell->object;
        change->cell->object = change->other;
        change->other = held;
    }
}

bool script_try(Machine *machine, Builder *builder, void (*work)(void *), void *argument,
                Changes *changes) {
    Context *context = machine->context;
    Builder *outer_builder = machine->builder;
    const Object *module = machine->module;
    size_t epoch = machine->epoch, depth = machine->depth;
    Changes outer_changes = machine->changes;
    Location location = context->location;
    Place place = machine->place;
    machine->builder = builder;
    machine->epoch = ++machine->epoch_count;
    machine->changes = (Changes){0};
    bool has_ended = attempt(context, work, argument);

    *changes = machine->changes;
    script_toggle(*changes);
    FOR_EACH_ITEM (const Change, change, *changes)
        change->cell->epoch = change->epoch;
    machine->builder = outer_builder;
    machine->module = module;
    machine->place = place;
    machine->epoch = epoch;
    machine->depth = depth;
    machine->changes = outer_changes;
    context->location = location;
    if (!has_ended && !machine->has_raised)
        fail_again(context);
    machine->has_raised = false;
    return has_ended;
}
