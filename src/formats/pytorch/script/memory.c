// Tensors that share memory, and writing to them.
//
// A memory holds the contents of the tensor that owns it. A write to a view goes back through the
// steps that made it, and any other view is taken again when it is next read. Where the strides
// would decide whether a result is a view, it gets a memory of its own that is *in doubt* with the
// operand's: a write to either makes the other unknown.
#include "formats/pytorch/script/machine.h"

typedef struct Alias {
    Object *parent;
    Step step;
    int part;
    // It holds `contents` while the memory holds `memory`. Only `builder` and those in it can see
    // them.
    Object *contents;
    const Object *memory;
    const Builder *builder;
} Alias;

Object *script_contents_of(Machine *machine, Value *value) {
    Object *contents = script_object(machine, OBJECT_CONTENTS);
    contents->value = value;
    return contents;
}

Object *script_tensor(Machine *machine, Object *contents) {
    Object *tensor = script_object(machine, OBJECT_TENSOR);
    tensor->cell = script_cell(machine, contents);
    return tensor;
}

static void remember(Machine *machine, Object *view, Object *contents, const Object *memory) {
    view->alias->contents = contents;
    view->alias->memory = memory;
    view->alias->builder = machine->builder;
}

Object *script_view(Machine *machine, Object *parent, Step step, int part, Object *contents) {
    Object *view = script_object(machine, OBJECT_TENSOR);
    view->cell = parent->cell;
    view->alias = COPY_ARRAY(machine->arena, Alias, &((Alias){parent, step, part}), 1);
    remember(machine, view, contents, view->cell->object);
    return view;
}

static bool is_current(const Machine *machine, const Object *tensor) {
    if (!tensor->alias)
        return true;
    const Builder *builder = machine->builder;
    while (builder && builder != tensor->alias->builder)
        builder = builder->outer;
    return builder && tensor->alias->memory == tensor->cell->object;
}

static Object *held_by(const Object *tensor) {
    return tensor->alias ? tensor->alias->contents : tensor->cell->object;
}

// The step that made a view, on what its parent holds now.
static Step step_on_parent(Machine *machine, const Object *view) {
    Step step = view->alias->step;
    step.inputs = (Values){0};
    PUSH_ALL(machine->arena, step.inputs, view->alias->step.inputs.items,
             view->alias->step.inputs.count);
    step.inputs.items[0] = held_by(view->alias->parent)->value;
    return step;
}

Object *script_read(Machine *machine, Object *tensor) {
    Object *unknown = script_unknown_in(tensor);
    if (unknown)
        return unknown;
    Objects stale = {0};
    for (Object *view = tensor; !is_current(machine, view); view = view->alias->parent)
        PUSH(machine->arena, stale, view);
    script_spend(machine, stale.count);
    while (stale.count) {
        Object *view = stale.items[--stale.count], *contents = held_by(view->alias->parent);
        if (contents->kind != OBJECT_UNKNOWN)
            contents =
                script_build(machine, step_on_parent(machine, view)).items[view->alias->part];
        remember(machine, view, contents, view->cell->object);
    }
    return held_by(tensor);
}

// What the parent of a view holds once the view holds `contents`.
static Object *put_through(Machine *machine, const Object *view, Object *contents) {
    Object *old = script_read(machine, view->alias->parent);
    if (contents->kind == OBJECT_UNKNOWN || old->kind == OBJECT_UNKNOWN)
        return old->kind == OBJECT_UNKNOWN ? old : contents;
    Step step = step_on_parent(machine, view);
    Call *call = COPY_ARRAY(machine->arena, Call, step.node.data, 1);
    call->put_through = pytorch_view(step.node.operation);
    call->part = view->alias->part;
    step.node.data = call;
    step.node.outputs.count = 1;
    PUSH(machine->arena, step.inputs, contents->value);
    return script_build(machine, step).items[0];
}

static Object *unknown_after_write(Machine *machine) {
    return script_unknown(
        machine,
        string_format(machine->arena,
                      "%s changes a tensor in place, and nnferry can't tell whether another that "
                      "is read later shares its memory. That depends on strides, which a .pt2 of "
                      "torch.export has, or on a branch or a loop, which --shape may settle",
                      script_place(machine)));
}

void script_write(Machine *machine, Object *tensor, Object *contents) {
    Cell *memory = tensor->cell;
    if (!memory)
        return;
    Object *whole = contents;
    for (const Object *view = tensor; view->alias; view = view->alias->parent) {
        script_spend(machine, 1);
        whole = put_through(machine, view, whole);
    }
    script_assign(machine, memory, whole);
    if (tensor->alias)
        remember(machine, tensor, contents, whole);
    Object *unknown = memory->next_in_doubt != memory ? unknown_after_write(machine) : NULL;
    for (Cell *other = memory->next_in_doubt; other != memory; other = other->next_in_doubt) {
        script_spend(machine, 1);
        if (other->object->kind != OBJECT_UNKNOWN)
            script_assign(machine, other, unknown);
    }
}
