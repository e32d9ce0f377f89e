// Attributes that a call changes are state.
//
// The first call is tried as the file has the module. If it changes nothing, that is the model.
// Otherwise later calls are tried, until a picture covers the attributes between any two of them.
// What varies in it is the state.
//
// A module often starts with None or an empty tensor, which the picture doesn't cover. Then it
// usually goes on with zeroes, so that the first call is like any other from state that is zero.
// Only if it isn't does the model get a branch for its first call.
#include "import/state.h"
#include "formats/pytorch/script/likeness.h"
#include "formats/pytorch/script/picture.h"

typedef struct {
    Run *run;
    Picture picture;
    Value *const *state; // for a call after the first; NULL for the first
    Cell *ends;          // holds the result and the inputs' contents after a call
} Calling;

static void call_model(void *argument) {
    const Calling *calling = argument;
    Run *run = calling->run;
    Machine *machine = run->machine;
    if (calling->state)
        picture_impose(&calling->picture, calling->state, NULL);
    machine->names = namer_create(machine->arena);
    machine->named = (Map){machine->arena};
    machine->reader.conditions.count = machine->unsupported.count = run->inputs.count = 0;
    machine->reading->source_node_count = 0;
    Objects arguments = script_make_arguments(machine, run->method, &run->inputs), ends = {0};
    FOR_EACH_ITEM (const Input, input, run->inputs)
        namer_take(&machine->names, input->name);
    Object *result =
        script_call_method(machine, machine->root, run->method->name, (Arguments){arguments});
    PUSH(machine->arena, ends, result);
    FOR_EACH_ITEM (const Input, input, run->inputs)
        PUSH(machine->arena, ends, input->memory->object);
    script_assign(machine, calling->ends, script_group(machine, OBJECT_TUPLE, ends));
}

// The changes that a call makes, of which that to `ends` is the last.
static Changes try_call(Calling *calling, Builder *builder, Value *const *state) {
    Machine *machine = calling->run->machine;
    Changes changes;
    calling->state = state;
    machine->whole_call = builder;
    if (!script_try(machine, builder, call_model, calling, &changes))
        fail_again(machine->context);
    return changes;
}

static Changes without_ends(Changes changes) {
    changes.count--;
    return changes;
}

// Never NULL, even if there are none.
static Value **values_for(Machine *machine, Outlines pieces) {
    return NEW_ARRAY(machine->arena, Value *, pieces.count + 1);
}

static void settle_picture(Calling *calling) {
    Machine *machine = calling->run->machine;
    Builder *outer = machine->builder;
    calling->picture.last_epoch = machine->epoch_count;
    for (bool has_widened = true; has_widened;) {
        Builder *trial = builder_open_subgraph(outer);
        Outlines pieces = picture_varying(&calling->picture);
        Value **state = values_for(machine, pieces);
        for (size_t i = 0; i < pieces.count; i++)
            state[i] = builder_add_carried(trial, &pieces.items[i]->value->type);
        Changes changes = without_ends(try_call(calling, trial, state));
        picture_add(&calling->picture, changes);
        script_toggle(changes);
        machine->builder = trial;
        has_widened = picture_widen(&calling->picture);
        has_widened |= picture_has_new_ties(&calling->picture);
        machine->builder = outer;
        script_toggle(changes);
    }
}

// A subgraph for one call, whose outputs are its results and the state after it. `ends` is a
// picture of the first call that is given. NULL if another call doesn't end like that one.
static Builder *subgraph_of_call(Calling *calling, Picture *ends, Value *const *state) {
    Machine *machine = calling->run->machine;
    Builder *outer = machine->builder, *trial = builder_open_subgraph(outer);
    Changes changes = try_call(calling, trial, state);
    script_toggle(changes);
    machine->builder = trial;
    if (picture_add(ends, (Changes){changes.items + changes.count - 1, 1}))
        picture_vary_computed(ends);
    bool ends_alike = picture_covers(ends) && picture_covers(&calling->picture);
    Values outputs = picture_gather(ends), after = picture_gather(&calling->picture);
    PUSH_ALL(machine->arena, outputs, after.items, after.count);
    builder_close_subgraph(trial, outputs.items, (int)outputs.count);
    machine->builder = outer;
    script_toggle(changes);
    return ends_alike && outputs.count > after.count ? trial : NULL;
}

static bool starts_like_any_call(Calling *calling, Value *const *initial) {
    Picture ends = picture_create(calling->run->machine, false);
    const Builder *first = subgraph_of_call(calling, &ends, NULL);
    const Builder *later = first ? subgraph_of_call(calling, &ends, initial) : NULL;
    return later && subgraphs_are_alike(first, later);
}

// An attribute has the first claim to its name, since the memory that it began with may be left.
static const char **name_pieces(Machine *machine, Namer *names, Outlines pieces) {
    const char **taken = NEW_ARRAY(machine->arena, const char *, pieces.count);
    for (int of_memory = 0; of_memory < 2; of_memory++)
        for (size_t i = 0; i < pieces.count; i++)
            if ((pieces.items[i]->object->kind == OBJECT_CONTENTS) == of_memory)
                taken[i] =
                    namer_take(names, pieces.items[i]->name ? pieces.items[i]->name : "state");
    return taken;
}

static Value *declare_piece(Machine *machine, const char *name, Value *initial) {
    Value *stored = initial->constant ? initial : build_folded(machine->builder, initial);
    REQUIRE(machine->context, stored && type_equal(&stored->type, &initial->type),
            "nnferry can't work out what the state '%s' starts as", name);
    return reading_state(machine->reading, name, &stored->type, stored->constant, NULL);
}

static void call_first_or_later(void *user, bool has_started) {
    Calling calling = *(const Calling *)user;
    calling.state = has_started ? calling.state : NULL;
    call_model(&calling);
    // Both branches must leave the attributes in one form.
    picture_impose(&calling.picture, picture_gather(&calling.picture).items, NULL);
}

static void run_with_state(Calling *calling) {
    Machine *machine = calling->run->machine;
    Reading *reading = machine->reading;
    settle_picture(calling);
    Outlines pieces = picture_varying(&calling->picture);
    Values initial = picture_gather(&calling->picture);
    Value **state = values_for(machine, pieces);
    for (size_t i = 0; i < pieces.count; i++)
        state[i] = initial.items[i];
    bool is_plain = picture_covers(&calling->picture) || starts_like_any_call(calling, state);

    Namer names = namer_create(machine->arena);
    FOR_EACH_ITEM (const Input, input, calling->run->inputs)
        namer_take(&names, input->name);
    const char **piece_names = name_pieces(machine, &names, pieces);
    for (size_t i = 0; i < pieces.count; i++)
        state[i] = declare_piece(machine, piece_names[i], initial.items[i]);
    calling->state = state;
    machine->whole_call = machine->builder;
    if (is_plain) {
        call_model(calling);
    } else {
        Value *calls = declare_piece(machine, namer_take(&names, "has_started"),
                                     build_scalar(machine->builder, ELEMENT_INT32, 0));
        reading_update_state(reading, calls->name, build_scalar_like(machine->builder, calls, 1));
        script_branch(
            machine,
            script_number(machine, build_with_scalar(machine->builder, OP_GREATER, calls, 0)),
            call_first_or_later, calling);
    }
    Picture *picture = &calling->picture;
    REQUIRE(machine->context, !is_plain || picture_covers(picture),
            "nnferry can't follow how the model changes its attributes");
    Values after = picture_gather(picture);
    for (size_t i = 0; i < pieces.count; i++)
        reading_update_state(reading, state[i]->name, after.items[i]);
}

void script_run_model(Run *run) {
    Machine *machine = run->machine;
    Calling calling = {run, picture_create(machine, true), .ends = script_cell(machine, NULL)};
    Changes changes = try_call(&calling, machine->builder, NULL);
    script_toggle(changes);
    if (changes.count > 1 && machine->reading->state_mode != STATE_RESET) {
        picture_add(&calling.picture, without_ends(changes));
        picture_vary_computed(&calling.picture);
        script_toggle(changes);
        machine->epoch = ++machine->epoch_count;
        run_with_state(&calling);
    }
    Object *ends = calling.ends->object;
    if (ends->kind == OBJECT_UNKNOWN)
        script_give_up(machine, ends);
    run->result = ends->items.items[0];
    for (size_t i = 0; i < run->inputs.count; i++)
        run->inputs.items[i].after = ends->items.items[i + 1];
}
