// Expressions, calls and plain statements.
#include "formats/pytorch/script/builtins.h"

#include <string.h>

Object *script_instance(Machine *machine, const Class *class) {
    Object *instance = script_object(machine, OBJECT_INSTANCE);
    instance->class = class;
    instance->cell = script_cell(machine, instance); // only for its ring
    instance->attributes = COPY_ARRAY(machine->arena, Map, &(Map){machine->arena}, 1);
    return instance;
}

void script_set_attribute(Machine *machine, Object *instance, const char *name, Object *value) {
    if (instance->kind == OBJECT_UNKNOWN)
        script_give_up(machine, instance);
    REQUIRE(machine->context, instance->attributes, "it sets '%s' of what is no object", name);
    REQUIRE(machine->context, instance->cell->next_in_doubt == instance->cell,
            "it sets '%s' of an object that a branch, a loop or an earlier call has chosen", name);
    script_spend(machine, 1 + strlen(name) / sizeof(Object));
    Cell *cell = map_get(instance->attributes, name);
    if (!cell) {
        cell = script_cell(machine, NULL);
        cell->epoch = instance->epoch;
        cell->name = instance->text && *instance->text
                         ? string_format(machine->arena, "%s.%s", instance->text, name)
                         : name;
        map_put(instance->attributes, name, cell);
    }
    script_assign(machine, cell, value);
}

static Object *attribute_of(Machine *machine, Object *owner, const char *name) {
    // A member of an enumeration is its own value.
    if (owner->kind == OBJECT_UNKNOWN || (!owner->class && string_equal(name, "value")))
        return owner;
    const Cell *cell = owner->attributes ? map_get(owner->attributes, name) : NULL;
    if (cell && cell->object)
        return cell->object;
    const Class *class = owner->class;
    for (size_t i = 0; class && i < MINIMUM(class->attributes.count, owner->items.count); i++)
        if (string_equal(class->attributes.items[i].name, name))
            return owner->items.items[i];
    const Syntax *constant = class ? map_get(&class->constants, name) : NULL;
    REQUIRE(machine->context, constant, "its code reads an attribute '%s' that isn't there", name);
    return script_evaluate(&(Frame){machine}, constant);
}

static Object *evaluate_global(Machine *machine, const char *name) {
    static const char constant[] = "CONSTANTS.c";
    int64_t index;
    if (string_equal(name, "None"))
        return script_object(machine, OBJECT_NONE);
    if (string_equal(name, "True") || string_equal(name, "False"))
        return script_bool(machine, *name == 'T');
    if (string_starts_with(name, constant) && string_to_integer(name + strlen(constant), &index)) {
        REQUIRE(machine->context, (uint64_t)index < machine->constants.count,
                "its code reads %s, which the archive lacks", name);
        return machine->constants.items[index];
    }
    const char *dot = strrchr(name, '.');
    script_spend(machine, strlen(name) / sizeof(Object));
    const Class *owner =
        string_starts_with(name, "__torch__.")
            ? script_find_class(&machine->library,
                                string_format(machine->arena, "%.*s", (int)(dot - name), name))
            : NULL;
    if (owner && map_get(&owner->constants, dot + 1))
        return script_evaluate(&(Frame){machine}, map_get(&owner->constants, dot + 1));
    Object *object = script_object(machine, OBJECT_NAME);
    object->text = name;
    object->class = owner;
    return object;
}

// Calls

static Object *argument_for(Machine *machine, const Function *function, const Arguments *arguments,
                            size_t position) {
    const Declaration *parameter = &function->parameters.items[position];
    size_t positional = script_positional_count(arguments);
    if (position < positional)
        return arguments->objects.items[position];
    for (size_t i = 0; i < arguments->keywords.count; i++)
        if (string_equal(arguments->keywords.items[i], parameter->name))
            return arguments->objects.items[positional + i];
    REQUIRE(machine->context, parameter->value, "%s() lacks its argument '%s'", function->name,
            parameter->name);
    return script_evaluate(&(Frame){machine}, parameter->value);
}

Object *script_call_function(Machine *machine, const Function *function, Arguments arguments) {
    REQUIRE(machine->context, arguments.objects.count <= function->parameters.count,
            "%s() is given too many arguments", function->name);
    script_spend(machine, (size_t)function->variable_count / 2 +
                              function->parameters.count * arguments.keywords.count);
    Frame frame = {machine, NEW_ARRAY(machine->arena, Cell, function->variable_count),
                   .function = function};
    for (int i = 0; i < function->variable_count; i++)
        frame.variables[i].epoch = machine->epoch;
    for (size_t i = 0; i < function->parameters.count; i++)
        frame.variables[i].object = argument_for(machine, function, &arguments, i);
    script_execute(&frame, function->body);
    return frame.result ? frame.result : script_object(machine, OBJECT_NONE);
}

static Arguments with_first(Machine *machine, Object *first, Arguments arguments) {
    Objects all = {0};
    PUSH(machine->arena, all, first);
    PUSH_ALL(machine->arena, all, arguments.objects.items, arguments.objects.count);
    arguments.objects = all;
    return arguments;
}

Object *script_call_method(Machine *machine, Object *instance, const char *name,
                           Arguments arguments) {
    if (instance->kind == OBJECT_UNKNOWN)
        script_give_up(machine, instance);
    arguments = with_first(machine, instance, arguments);
    if (instance->kind != OBJECT_INSTANCE)
        return script_call_operator(machine, "aten", name, arguments);
    const Function *method = script_find_method(&machine->library, instance->class, name);
    REQUIRE(machine->context, method, "its class %s has no method '%s'", instance->class->name,
            name);
    const Object *caller = machine->module;
    const char *place = machine->context->location.node;
    if (instance == caller || !instance->text)
        return script_call_function(machine, method, arguments);
    machine->module = instance;
    machine->context->location.node = *instance->text ? instance->text : NULL;
    Object *result = script_call_function(machine, method, arguments);
    machine->module = caller;
    machine->context->location.node = place;
    return *instance->text ? script_name_result(machine, instance, result) : result;
}

static Object *call_own(Machine *machine, const Object *callee, Arguments arguments) {
    if (callee->class && string_ends_with(callee->text, ".__new__"))
        return script_instance(machine, callee->class);
    const Function *function =
        callee->class ? script_find_method(&machine->library, callee->class,
                                           strrchr(callee->text, '.') + 1)
                      : script_find_function(&machine->library, callee->text);
    if (function)
        return script_call_function(machine, function, arguments);
    const Class *class = script_find_class(&machine->library, callee->text);
    REQUIRE(machine->context, class && string_equal(class->base, "NamedTuple"),
            "its code calls '%s', which the archive lacks", callee->text);
    Object *tuple = script_group(machine, OBJECT_TUPLE, arguments.objects);
    tuple->class = class;
    return tuple;
}

// `torch.add` and Python's `int` are in the space "aten", and `ops.prim.dtype` is in "prim".
static Object *call_named(Machine *machine, const Object *callee, Arguments arguments) {
    REQUIRE(machine->context, callee->kind == OBJECT_NAME, "its code calls what is no function");
    const char *name = callee->text;
    if (string_starts_with(name, "__torch__."))
        return call_own(machine, callee, arguments);
    script_spend(machine, strlen(name) / sizeof(Object));
    Strings parts = string_split(machine->arena, name, '.');
    if (parts.count == 3 && string_equal(parts.items[0], "ops"))
        return script_call_operator(machine, parts.items[1], parts.items[2], arguments);
    name += string_starts_with(name, "torch.") ? strlen("torch.") : 0;
    return script_call_operator(machine, "aten", name, arguments);
}

// Whether the object is of a type, as far as its outermost kind tells.
static bool is_of_type(const Object *object, const Syntax *type) {
    static const char *const names[] = {
        [OBJECT_NONE] = "NoneType", [OBJECT_BOOL] = "bool",       [OBJECT_INTEGER] = "int",
        [OBJECT_REAL] = "float",    [OBJECT_TEXT] = "str",        [OBJECT_TUPLE] = "Tuple",
        [OBJECT_LIST] = "List",     [OBJECT_DICTIONARY] = "Dict", [OBJECT_TENSOR] = "Tensor",
        [OBJECT_UNKNOWN] = NULL};
    const char *name = (type->kind == SYNTAX_INDEX ? type->parts.items[0] : type)->text;
    bool is_choice =
        type->kind == SYNTAX_TUPLE || string_equal(name, "Optional") || string_equal(name, "Union");
    for (size_t i = type->kind == SYNTAX_INDEX; is_choice && i < type->parts.count; i++)
        if (is_of_type(object, type->parts.items[i]))
            return true;
    if (string_equal(name, "List") && object->kind == OBJECT_LIST && type->parts.count == 2 &&
        script_items(object).count)
        return is_of_type(script_items(object).items[0], type->parts.items[1]);
    return name && (string_equal(name, names[object->kind]) || string_equal(name, "Any") ||
                    (object->class && string_equal(name, object->class->name)) ||
                    (object->kind == OBJECT_NONE && string_equal(name, "Optional")));
}

// The calls that take a type or a name, or NULL for any other.
static Object *call_special(Frame *frame, const Syntax *call) {
    Machine *machine = frame->machine;
    const Syntax *const *parts = call->parts.items;
    const char *name = parts[0]->kind == SYNTAX_GLOBAL ? parts[0]->text : "";
    if (string_equal(name, "uninitialized"))
        return script_object(machine, OBJECT_UNSET);
    if (call->parts.count != 3)
        return NULL;
    if (string_equal(name, "unchecked_cast"))
        return script_evaluate(frame, parts[2]);
    if (string_equal(name, "getattr") && parts[2]->kind == SYNTAX_TEXT)
        return attribute_of(machine, script_evaluate(frame, parts[1]), parts[2]->text);
    if (string_equal(name, "isinstance")) {
        Object *object = script_evaluate(frame, parts[1]);
        return object->kind == OBJECT_UNKNOWN ? object
                                              : script_bool(machine, is_of_type(object, parts[2]));
    }
    if (!string_equal(name, "annotate"))
        return NULL;
    // This is also how a tensor is spelled where an operator takes it as a number.
    Object *object = script_evaluate(frame, parts[2]);
    int number = string_index((const char *[]){"int", "float", "number", NULL},
                              parts[1]->text ? parts[1]->text : "");
    return number >= 0 && object->kind == OBJECT_TENSOR
               ? script_call_operator(machine, "aten", number == 2 ? "item" : parts[1]->text,
                                      (Arguments){{&object, 1, 1}})
               : object;
}

static Object *evaluate_call(Frame *frame, const Syntax *call, size_t result_count) {
    Machine *machine = frame->machine;
    Object *special = call_special(frame, call);
    if (special)
        return special;
    const Syntax *called = call->parts.items[0];
    bool is_method = called->kind == SYNTAX_ATTRIBUTE;
    Object *callee = script_evaluate(frame, is_method ? called->parts.items[0] : called);
    Arguments arguments = {.result_count = result_count};
    for (size_t i = 1; i < call->parts.count; i++) {
        const Syntax *part = call->parts.items[i];
        bool has_keyword = part->kind == SYNTAX_KEYWORD;
        REQUIRE(machine->context, has_keyword || !arguments.keywords.count,
                "its code has an argument without a name after one with a name");
        Object *argument = script_evaluate(frame, has_keyword ? part->parts.items[0] : part);
        PUSH(machine->arena, arguments.objects, argument);
        if (has_keyword)
            PUSH(machine->arena, arguments.keywords, part->text);
    }
    return is_method ? script_call_method(machine, callee, called->text, arguments)
                     : call_named(machine, callee, arguments);
}

static Objects evaluate_parts(Frame *frame, const Syntax *syntax) {
    Objects objects = {0};
    FOR_EACH (const Syntax *, part, syntax->parts) {
        Object *object = script_evaluate(frame, part);
        PUSH(frame->machine->arena, objects, object);
    }
    return objects;
}

static Object *evaluate(Frame *frame, const Syntax *syntax, size_t result_count) {
    Machine *machine = frame->machine;
    switch (syntax->kind) {
    case SYNTAX_INTEGER:
        return script_integer(machine, syntax->integer);
    case SYNTAX_REAL:
        return script_real(machine, syntax->real);
    case SYNTAX_TEXT:
        return script_text(machine, syntax->text);
    case SYNTAX_GLOBAL:
        return evaluate_global(machine, syntax->text);
    case SYNTAX_VARIABLE:
        REQUIRE(machine->context, frame->variables[syntax->integer].object,
                "its code reads '%s' before it has a value", syntax->text);
        return frame->variables[syntax->integer].object;
    case SYNTAX_ATTRIBUTE:
        return attribute_of(machine, script_evaluate(frame, syntax->parts.items[0]), syntax->text);
    case SYNTAX_INDEX:
        return script_call_operator(machine, "aten", "__getitem__",
                                    (Arguments){evaluate_parts(frame, syntax)});
    case SYNTAX_CALL:
        return evaluate_call(frame, syntax, result_count);
    default:
        return script_group(machine,
                            syntax->kind == SYNTAX_LIST         ? OBJECT_LIST
                            : syntax->kind == SYNTAX_DICTIONARY ? OBJECT_DICTIONARY
                                                                : OBJECT_TUPLE,
                            evaluate_parts(frame, syntax));
    }
}

static Object *evaluate_to_unpack(Frame *frame, const Syntax *expression, size_t result_count) {
    script_descend(frame->machine);
    Object *result = evaluate(frame, expression, result_count);
    script_ascend(frame->machine);
    return result;
}

Object *script_evaluate(Frame *frame, const Syntax *expression) {
    return evaluate_to_unpack(frame, expression, 0);
}

// Statements

static void assign(Frame *frame, const Syntax *target, Object *value) {
    Machine *machine = frame->machine;
    script_spend(machine, 1);
    if (target->kind == SYNTAX_VARIABLE) {
        frame->variables[target->integer].variable = target->text;
        script_assign(machine, &frame->variables[target->integer], value);
        return;
    }
    if (target->kind == SYNTAX_ATTRIBUTE) {
        script_set_attribute(machine, script_evaluate(frame, target->parts.items[0]), target->text,
                             value);
        return;
    }
    // PyTorch fails unless the list has as many parts as there are names.
    if (value->kind == OBJECT_LIST && value->cell->object->kind == OBJECT_PARTS)
        value = script_group(machine, OBJECT_TUPLE,
                             (Objects){script_items(value).items,
                                       MINIMUM(script_items(value).count, target->parts.count)});
    Object *each = value->kind == OBJECT_UNSET ? value : script_unknown_in(value);
    bool is_sequence = value->kind == OBJECT_TUPLE || value->kind == OBJECT_LIST;
    REQUIRE(machine->context, each || is_sequence, "its code unpacks what is no list or tuple");
    REQUIRE(machine->context, each || script_items(value).count == target->parts.count,
            "its code unpacks %zu items into %zu names; do the inputs have the right shapes?",
            script_items(value).count, target->parts.count);
    for (size_t i = 0; i < target->parts.count; i++)
        assign(frame, target->parts.items[i], each ? each : script_items(value).items[i]);
}

static void execute_with(Frame *frame, const Syntax *statement) {
    Machine *machine = frame->machine;
    Object *manager = script_evaluate(frame, statement->parts.items[0]);
    Object *entered = script_call_method(machine, manager, "__enter__", (Arguments){0});
    if (statement->parts.count > 2)
        assign(frame, statement->parts.items[2], entered);
    script_execute(frame, statement->parts.items[1]);
    Object *none = script_object(machine, OBJECT_NONE);
    script_call_method(machine, manager, "__exit__",
                       (Arguments){{(Object *[]){none, none, none}, 3, 3}});
}

void script_execute(Frame *frame, const Syntax *statement) {
    const Syntax *const *parts = statement->parts.items;
    Place outer = frame->machine->place;
    if (!frame->function->is_own)
        frame->machine->place = (Place){frame->function, statement->line};
    script_descend(frame->machine);
    switch (statement->kind) {
    case SYNTAX_BLOCK:
        for (size_t i = 0; i < statement->parts.count && !frame->result; i++)
            script_execute(frame, parts[i]);
        break;
    case SYNTAX_ASSIGN:
        assign(frame, parts[0],
               evaluate_to_unpack(frame, parts[1],
                                  parts[0]->kind == SYNTAX_TUPLE ? parts[0]->parts.count : 0));
        break;
    case SYNTAX_RETURN:
        frame->result = script_evaluate(frame, parts[0]);
        break;
    case SYNTAX_IF:
        script_execute_if(frame, statement);
        break;
    case SYNTAX_WHILE:
    case SYNTAX_FOR:
        script_execute_loop(frame, statement);
        break;
    case SYNTAX_WITH:
        execute_with(frame, statement);
        break;
    default:
        script_evaluate(frame, statement);
    }
    frame->machine->place = outer;
    script_ascend(frame->machine);
}
