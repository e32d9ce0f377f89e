// Branches and loops. Where the condition is known, they just run, so a loop is unrolled. Otherwise
// they become an If or a Loop over all that they change.
#include "build/branches.h"
#include "formats/pytorch/script/picture.h"

typedef struct {
    void (*work)(void *user, bool truth);
    void *user;
    bool truth;
    Builder *builder;
    Changes changes;
} Branch;

static void run_branch(void *argument) {
    const Branch *branch = argument;
    branch->work(branch->user, branch->truth);
}

// Shows the cells as a branch left them, or takes that back. Either way `builder` takes over.
static void toggle(Machine *machine, const Branch *branch, Builder *builder) {
    script_toggle(branch->changes);
    machine->builder = builder;
}

static void close_branch(const Picture *picture, const Branch *branch) {
    Builder *outer = picture->machine->builder;
    toggle(picture->machine, branch, branch->builder);
    Values results = picture_gather(picture);
    toggle(picture->machine, branch, outer);
    builder_close_subgraph(branch->builder, results.items, (int)results.count);
}

// Detectors skip a reshape when they have found nothing, which leaves another number of axes. If
// the condition only asks whether a size is zero, this gives the truth for one that isn't, and
// makes the model fail on one that is. Otherwise it gives -1.
static int assume_not_empty(Machine *machine, const Object *condition) {
    const Node *test = condition->value ? condition->value->producer : NULL;
    DimList sizes[2];
    if (!test || machine->builder != machine->whole_call ||
        (test->op != OP_GREATER && test->op != OP_NOT_EQUAL && test->op != OP_EQUAL) ||
        !value_contents(node_input(test, 0), &sizes[0]) ||
        !value_contents(node_input(test, 1), &sizes[1]) || !dim_is(*sizes[1].items, 0) ||
        !dim_at_most(machine->context, dim_of(0), *sizes[0].items))
        return -1;
    const char *path =
        machine->module && *machine->module->text ? machine->module->text : "forward";
    const char *text = string_format(machine->arena, "'%s' has something to work on", path);
    PUSH(machine->arena, machine->reader.conditions,
         (SizeCondition){*sizes[0].items, {1, INT64_MAX}, text});
    return test->op != OP_EQUAL;
}

static void join_branches(Machine *machine, Object *condition, const Branch branches[2]) {
    Builder *outer = machine->builder;
    Picture picture = picture_create(machine, false);
    toggle(machine, &branches[0], branches[0].builder);
    for (int i = 0; i < 2; i++)
        picture_add(&picture, branches[i].changes);
    toggle(machine, &branches[0], outer);
    toggle(machine, &branches[1], branches[1].builder);
    picture_widen(&picture);
    toggle(machine, &branches[1], outer);

    int truth = picture.ranks_differ ? assume_not_empty(machine, condition) : -1;
    if (truth >= 0) {
        branches->work(branches->user, truth);
        return;
    }
    int count = checked_int(machine->context, (int64_t)picture_varying(&picture).count);
    if (!count || condition->kind == OBJECT_UNKNOWN) {
        picture_impose(&picture, NULL, condition);
        return;
    }
    for (int i = 0; i < 2; i++)
        close_branch(&picture, &branches[i]);
    Value *results = build_if_of(outer, builder_capture(outer, condition->value),
                                 (Builder *[]){branches[0].builder, branches[1].builder});
    picture_impose(&picture, count > 1 ? results->items : &results, NULL);
}

static bool is_known(Machine *machine, const Object *condition) {
    REQUIRE(machine->context, condition->kind == OBJECT_BOOL || condition->kind == OBJECT_UNKNOWN,
            "its code has a condition that is no bool");
    return condition->kind == OBJECT_BOOL && !condition->value;
}

// A branch that raises an exception is a check on the inputs, and they are trusted to pass it.
void script_branch(Machine *machine, Object *condition, void (*work)(void *user, bool truth),
                   void *user) {
    enum { STEPS_OF_A_SUBGRAPH = 30 };
    if (is_known(machine, condition)) {
        work(user, condition->integer);
        return;
    }
    Branch branches[2];
    for (int i = 0; i < 2; i++) {
        Branch *branch = &branches[i];
        script_spend(machine, STEPS_OF_A_SUBGRAPH);
        *branch = (Branch){work, user, i == 0, builder_open_subgraph(machine->builder)};
        if (!script_try(machine, branch->builder, run_branch, branch, &branch->changes)) {
            work(user, !branch->truth);
            return;
        }
    }
    join_branches(machine, condition, branches);
}

typedef struct {
    Frame *frame;
    const Syntax *statement;
    bool is_decided;
} Choice;

static void run_block(void *user, bool truth) {
    const Choice *choice = user;
    script_execute(choice->frame, choice->statement->parts.items[truth ? 1 : 2]);
    REQUIRE(choice->frame->machine->context, choice->is_decided || !choice->frame->result,
            "its code returns from a branch that is chosen as the model runs");
}

static bool raises(const Syntax *block) {
    FOR_EACH (const Syntax *, statement, block->parts)
        if (statement->kind == SYNTAX_CALL &&
            string_equal(statement->parts.items[0]->text, "ops.prim.RaiseException"))
            return true;
    return false;
}

void script_execute_if(Frame *frame, const Syntax *statement) {
    Machine *machine = frame->machine;
    Object *condition = script_evaluate(frame, statement->parts.items[0]);
    // Trying the other branch first would only mean running it twice.
    if (!is_known(machine, condition) && raises(statement->parts.items[2]))
        condition = script_bool(machine, true);
    script_branch(machine, condition, run_block,
                  &(Choice){frame, statement, is_known(machine, condition)});
}

typedef struct {
    Frame *frame;
    const Syntax *statement;
    Object *limit;   // of a `for`
    Object *counter; // of its rounds
    // Once it is a Loop:
    Picture picture;
    Value *const *carried; // the counter, and what varies
    Object *goes_on;
    bool has_widened;
} Loop;

static Object *condition_of(Loop *loop) {
    Machine *machine = loop->frame->machine;
    if (!loop->limit)
        return script_evaluate(loop->frame, loop->statement->parts.items[0]);
    if (loop->limit->kind == OBJECT_INTEGER && !loop->limit->value)
        return script_bool(machine, loop->counter->integer < loop->limit->integer);
    return script_call_operator(machine, "aten", "lt",
                                (Arguments){{(Object *[]){loop->counter, loop->limit}, 2, 2}});
}

static void run_body(const Loop *loop) {
    Frame *frame = loop->frame;
    const Syntax *statement = loop->statement;
    if (loop->limit)
        script_assign(frame->machine, &frame->variables[statement->parts.items[2]->integer],
                      loop->counter);
    script_execute(frame, statement->parts.items[1]);
    script_spend(frame->machine, (size_t)(statement->end_own - statement->first_own) / 8);
    for (int i = statement->first_own; i < statement->end_own; i++)
        script_assign(frame->machine, &frame->variables[i], NULL);
}

static Value *next_count(const Loop *loop) {
    return build_with_scalar(loop->frame->machine->builder, OP_ADD, loop->carried[0], 1);
}

static void run_round(void *argument) {
    Loop *loop = argument;
    Machine *machine = loop->frame->machine;
    picture_impose(&loop->picture, loop->carried + 1, NULL);
    loop->counter = script_number(machine, loop->carried[0]);
    run_body(loop);
    REQUIRE(machine->context, !loop->frame->result,
            "its code returns from a loop whose length isn't known");
    loop->counter = script_number(machine, next_count(loop));
    loop->goes_on = condition_of(loop);
}

// If the round changes more than the picture allows for, the Loop is of no use, and ends at once.
static Value *build_round(Builder *body, Value *const *carried, void *user) {
    Loop *loop = user;
    Machine *machine = loop->frame->machine;
    Builder *outer = machine->builder;
    size_t count = 1 + picture_varying(&loop->picture).count;
    Branch round = {.builder = body};
    loop->carried = carried;
    script_spend(machine, 30);
    if (!script_try(machine, body, run_round, loop, &round.changes))
        fail_again(machine->context);
    picture_add(&loop->picture, round.changes);
    toggle(machine, &round, body);
    loop->has_widened |= picture_widen(&loop->picture);
    loop->has_widened |= picture_has_new_ties(&loop->picture);
    if (!loop->has_widened && loop->goes_on->kind == OBJECT_UNKNOWN)
        script_give_up(machine, loop->goes_on);
    Values next = {0};
    if (loop->has_widened) {
        PUSH(machine->arena, next, build_scalar(body, ELEMENT_BOOL, 0));
        PUSH_ALL(machine->arena, next, carried, count);
    } else {
        is_known(machine, loop->goes_on);
        Values varying = picture_gather(&loop->picture);
        PUSH(machine->arena, next, script_number_value(machine, loop->goes_on));
        PUSH(machine->arena, next, loop->limit ? next_count(loop) : carried[0]);
        PUSH_ALL(machine->arena, next, varying.items, varying.count);
    }
    toggle(machine, &round, outer);
    return value_bundle(machine->context, next.items, (int)next.count);
}

static void build_rest_of_loop(Loop *loop, Object *condition) {
    Machine *machine = loop->frame->machine;
    if (condition->kind == OBJECT_UNKNOWN)
        script_give_up(machine, condition);
    loop->picture = picture_create(machine, false);
    double rounds_done = loop->counter->real;
    Value *results;
    do {
        Values first = {0}, varying = picture_gather(&loop->picture);
        PUSH(machine->arena, first, build_scalar(machine->builder, ELEMENT_INT32, rounds_done));
        PUSH_ALL(machine->arena, first, varying.items, varying.count);
        loop->has_widened = false;
        results =
            build_loop(machine->builder, condition->value, first.items,
                       checked_int(machine->context, (int64_t)first.count), build_round, loop);
    } while (loop->has_widened);
    picture_impose(&loop->picture, results->items ? results->items + 1 : NULL, NULL);
}

void script_execute_loop(Frame *frame, const Syntax *statement) {
    Machine *machine = frame->machine;
    Loop loop = {frame, statement, .counter = script_integer(machine, 0)};
    if (statement->kind == SYNTAX_FOR)
        loop.limit = script_evaluate(frame, statement->parts.items[0]);
    while (!frame->result) {
        Object *condition = condition_of(&loop);
        if (!is_known(machine, condition)) {
            build_rest_of_loop(&loop, condition);
            return;
        }
        if (!condition->integer)
            return;
        run_body(&loop);
        loop.counter = script_integer(machine, loop.counter->integer + 1);
    }
}
