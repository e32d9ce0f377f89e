// The builtins on a list of tensors whose length isn't known until the model runs, as when a loop
// appends to it. Its cell holds them as the rows of one tensor. An item's memory is in doubt with
// that cell, so a write to it makes the list unknown.
#include "formats/pytorch/script/builtins.h"

static Value *rows_of(const BuiltinUse *use) {
    return use->operands[0]->cell->object->value;
}

Object *script_rows(Machine *machine, Value *rows) {
    Object *object = script_object(machine, OBJECT_ROWS);
    object->value = rows;
    return object;
}

static int axis_given(const BuiltinUse *use, int rank) {
    const Object *axis = use->operands[1];
    return axis_checked(
        use->machine->context,
        axis->kind == OBJECT_NONE ? 0 : script_known_integer(use->machine, axis, "an axis"), rank);
}

static Object *result_of(const BuiltinUse *use, Value *value) {
    script_spend(use->machine, 20);
    return script_tensor(use->machine, script_contents_of(use->machine, value));
}

// Leaves a known length to the importer.
static Object *unbind(const BuiltinUse *use) {
    Machine *machine = use->machine;
    Value *x = script_read(machine, use->operands[0])->value;
    if (!x || x->handle || dim_is_known(value_dim(x, axis_given(use, value_rank(x)))))
        return NULL;
    Object *list = script_object(machine, OBJECT_LIST);
    list->cell = script_cell(
        machine, script_rows(machine, build_move_axis(machine->builder, x,
                                                      axis_given(use, value_rank(x)), 0)));
    script_put_in_doubt(machine, list->cell, use->operands[0]->cell);
    return list;
}

// The variant says whether the second operand is a list, or else one item.
static Object *extend(const BuiltinUse *use) {
    Machine *machine = use->machine;
    Object *list = use->operands[0], *more = use->operands[1];
    Object *unknown = script_unknown_in(more);
    REQUIRE(machine->context, unknown || !use->row->variant || more->kind == OBJECT_LIST,
            "its code extends a list by no list");
    Objects items = !unknown && use->row->variant ? script_items(more) : (Objects){&more, 1};
    Value *rows = rows_of(use);
    for (size_t i = 0; i < items.count && !unknown; i++) {
        Object *item = items.items[i];
        const Object *contents = item->kind == OBJECT_TENSOR ? script_read(machine, item) : item;
        if (contents->kind != OBJECT_CONTENTS || contents->value->handle ||
            contents->value->type.element != rows->type.element) {
            unknown = script_unknown_in(list);
            break;
        }
        script_spend(machine, 20);
        rows = CONCAT(machine->builder, 0, rows,
                      build_unsqueeze(machine->builder, contents->value, AXIS(0)));
        script_put_in_doubt(machine, list->cell, item->cell);
    }
    script_assign(machine, list->cell, unknown ? unknown : script_rows(machine, rows));
    return list;
}

static Object *length(const BuiltinUse *use) {
    return script_size(use->machine, value_dim(rows_of(use), 0));
}

static Object *get_item(const BuiltinUse *use) {
    Machine *machine = use->machine;
    Object *item =
        result_of(use, BUILD_WITH(machine->builder, OP_GATHER, ATTRIBUTES(.wraps = true),
                                  rows_of(use), script_number_value(machine, use->operands[1])));
    script_put_in_doubt(machine, use->operands[0]->cell, item->cell);
    return item;
}

static Object *stack(const BuiltinUse *use) {
    Value *rows = rows_of(use);
    return result_of(
        use, build_move_axis(use->machine->builder, rows, 0, axis_given(use, value_rank(rows))));
}

static Object *concatenate(const BuiltinUse *use) {
    Builder *builder = use->machine->builder;
    Value *rows = rows_of(use);
    int axis = axis_given(use, value_rank(rows) - 1);
    Shape shape = shape_without(value_shape(rows), AXIS(0));
    shape.dims[axis] = dim_multiply(builder->context, value_dim(rows, 0), shape.dims[axis]);
    return result_of(use, build_reshape(builder, build_move_axis(builder, rows, 0, axis), shape));
}

// Of a list that holds parts. PyTorch fails if the part is missing, so only an index from the end
// needs the length.
static Object *get_part(const BuiltinUse *use) {
    Objects parts = script_items(use->operands[0]);
    const Object *index = use->operands[1];
    return !index->value && (uint64_t)index->integer < parts.count
               ? parts.items[index->integer]
               : script_unknown_in(use->operands[0]);
}

const Builtin script_rows_builtins[] = {
    {"aten.__getitem__", "pi", get_part},
    {"aten.__getitem__", "ri", get_item},
    {"aten.add_", "r*", extend, true},
    {"aten.append", "r*", extend, false},
    {"aten.cat", "r|i", concatenate},
    {"aten.extend", "r*", extend, true},
    {"aten.len", "r", length},
    {"aten.stack", "r|i", stack},
    {"aten.unbind", "t|i", unbind},
    {NULL},
};
