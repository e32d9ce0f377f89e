// The model's inputs. A file has their names and Python's types. Only a trace has shapes and
// elements, in its example inputs.
#include "formats/pytorch/script/machine.h"

#include <string.h>

typedef struct {
    Machine *machine;
    Inputs *inputs;
    Strings flagged;   // the names in --shape and --set
    Strings shapeless; // the inputs that nothing gives a shape
    bool has_nameless_shape;
} Declaring;

static Element asked_element(Machine *machine, const char *name) {
    Strings pairs = option_texts(machine->context, machine->reading->options, "dtype");
    Element element = ELEMENT_NONE;
    FOR_EACH (const char *, pair, pairs) {
        const char *equals = strrchr(pair, '=');
        if (!equals || !element_named(equals + 1))
            fail_usage(machine->context, "--dtype takes NAME=TYPE, as in tokens=int64, not '%s'",
                       pair);
        if (bytes_are((Bytes){(const uint8_t *)pair, (size_t)(equals - pair)}, name))
            element = element_named(equals + 1);
    }
    return element;
}

static Element guessed_element(Machine *machine, const char *name) {
    if (!map_get(&machine->guesses, name)) {
        Element usual = machine->weights_element ? machine->weights_element : ELEMENT_FLOAT32;
        map_put(&machine->guesses, name, COPY_ARRAY(machine->arena, Element, &usual, 1));
    }
    return *(Element *)map_get(&machine->guesses, name);
}

void script_correct_guess(Machine *machine, Value *operand, Element element) {
    while (operand && operand->producer) {
        const Node *node = operand->producer;
        script_spend(machine, 1);
        operand = NULL;
        FOR_EACH_OPERAND (earlier, node)
            if (!operand && element_is_float(earlier->type.element) && !value_is_foldable(earlier))
                operand = earlier;
    }
    Element *guess = operand && operand->name && !operand->constant
                         ? map_get(&machine->guesses, operand->name)
                         : NULL;
    if (!guess || !element_is_float(*guess))
        return;
    *guess = element;
    machine->has_changed_guess = true;
    fail(machine->context, "the input '%s' must be %s", operand->name, element_name(element));
}

// A call after the first finds the inputs of the first.
static Value *declare(Machine *machine, const char *name, Element element, const Shape *shape) {
    Value *value = map_get(&machine->reading->cuts, name);
    return value ? value : reading_input(machine->reading, name, element, shape, NULL);
}

static Object *tensor_input(Declaring *declaring, const char *name, const Pickle *example) {
    Machine *machine = declaring->machine;
    Context *context = machine->context;
    PickledTensor traced;
    bool is_traced = pytorch_describe_pickled(context, example, &traced);
    REQUIRE(context, !is_traced || !(traced.is_complex || traced.quantizer),
            "the input '%s' is complex or quantized, and nnferry takes only plain numbers", name);
    bool is_given = strings_have(declaring->flagged, name);
    if (!is_traced && !is_given && !declaring->has_nameless_shape) {
        PUSH(machine->arena, declaring->shapeless, name);
        return script_unknown(
            machine,
            string_format(machine->arena, "give the input '%s' a shape with --shape", name));
    }
    declaring->has_nameless_shape &= is_given;
    Element element = asked_element(machine, name);
    element = element ? element : is_traced ? traced.element : guessed_element(machine, name);
    Shape shape =
        is_traced ? shape_checked(context, traced.placement.sizes, (size_t)traced.placement.rank)
                  : (Shape){0};
    Value *value = declare(machine, name, element, is_traced ? &shape : NULL);
    Object *tensor = script_tensor(machine, script_contents_of(machine, value));
    tensor->is_contiguous = true;
    PUSH(machine->arena, *declaring->inputs, (Input){name, value, tensor->cell});
    return tensor;
}

// What follows "name_" in the flags' names, in their order.
static Strings flagged_within(const Declaring *declaring, const char *name) {
    Arena *arena = declaring->machine->arena;
    const char *start = string_format(arena, "%s_", name);
    Strings rests = {0};
    FOR_EACH (const char *, flagged, declaring->flagged)
        if (string_starts_with(flagged, start) && !strings_have(rests, flagged + strlen(start)))
            PUSH(arena, rests, flagged + strlen(start));
    return rests;
}

static const char *type_name(const Syntax *type) {
    const char *name =
        !type ? "Tensor" : (type->kind == SYNTAX_INDEX ? type->parts.items[0] : type)->text;
    return name ? name : "";
}

static const Syntax *type_part(const Syntax *type, size_t index) {
    return type->kind == SYNTAX_INDEX && index + 1 < type->parts.count
               ? type->parts.items[index + 1]
               : NULL;
}

static bool is_flagged(const Declaring *declaring, const char *name, const Syntax *type) {
    static const char *const single[] = {"Tensor", "bool", "int", "float", NULL};
    type = string_equal(type_name(type), "Optional") ? type_part(type, 0) : type;
    return string_index(single, type_name(type)) >= 0 ? strings_have(declaring->flagged, name)
                                                      : flagged_within(declaring, name).count > 0;
}

static Object *make_input(Declaring *declaring, const char *name, const Syntax *type,
                          const Pickle *example);

static Object *make_item(Declaring *declaring, const char *name, const char *key,
                         const Syntax *type, const Pickle *example) {
    return make_input(declaring,
                      string_format(declaring->machine->arena, "%.400s_%.400s", name, key), type,
                      example);
}

// A list is as long as its example; or else as far as flags name its items, and at least one.
static Object *sequence_input(Declaring *declaring, const char *name, const Syntax *type,
                              const Pickle *example, const Class *named_tuple) {
    Machine *machine = declaring->machine;
    bool is_list = string_equal(type_name(type), "List"),
         has_example = example->kind == PICKLE_LIST;
    size_t count = named_tuple ? named_tuple->attributes.count
                   : !is_list  ? type->parts.count - (type->kind == SYNTAX_INDEX)
                               : example->items.count;
    Objects items = {0};
    for (size_t i = 0; i < count || (is_list && !has_example); i++) {
        const char *key = named_tuple ? named_tuple->attributes.items[i].name
                                      : string_format(machine->arena, "%zu", i);
        const Syntax *item_type =
            named_tuple ? named_tuple->attributes.items[i].type : type_part(type, is_list ? 0 : i);
        if (i && i >= count &&
            !is_flagged(declaring, string_format(machine->arena, "%s_%s", name, key), item_type))
            break;
        Object *item = make_item(declaring, name, key, item_type, pickle_at(example, i));
        PUSH(machine->arena, items, item);
    }
    Object *sequence = script_group(machine, is_list ? OBJECT_LIST : OBJECT_TUPLE, items);
    sequence->class = named_tuple;
    return sequence;
}

static Object *dictionary_input(Declaring *declaring, const char *name, const Syntax *type,
                                const Pickle *example) {
    Machine *machine = declaring->machine;
    Strings keys = example->items.count ? (Strings){0} : flagged_within(declaring, name);
    for (size_t i = 0; i < example->items.count; i += 2)
        PUSH(machine->arena, keys, pickle_at(example, i)->text);
    if (!keys.count)
        PUSH(machine->arena, keys, "KEY");
    Objects items = {0};
    for (size_t i = 0; i < keys.count; i++) {
        REQUIRE(machine->context,
                keys.items[i] && string_equal(type_name(type_part(type, 0)), "str"),
                "the input '%s' has keys that are no texts", name);
        Object *pair[] = {script_text(machine, keys.items[i]),
                          make_item(declaring, name, keys.items[i], type_part(type, 1),
                                    pickle_at(example, 2 * i + 1))};
        PUSH_ALL(machine->arena, items, pair, 2);
    }
    return script_group(machine, OBJECT_DICTIONARY, items);
}

static Object *make_input_of_kind(Declaring *declaring, const char *name, const Syntax *type,
                                  const Pickle *example) {
    static const char *const numbers[] = {"bool", "int", "float", NULL};
    static const Element elements[] = {ELEMENT_BOOL, ELEMENT_INT64, ELEMENT_FLOAT64};
    Machine *machine = declaring->machine;
    const char *kind = type_name(type);
    if (string_equal(kind, "Tensor") || string_equal(kind, "Any"))
        return tensor_input(declaring, name, example);
    int number = string_index(numbers, kind);
    if (number >= 0) {
        Element asked = asked_element(machine, name);
        return script_number(machine,
                             declare(machine, name, asked ? asked : elements[number], &(Shape){0}));
    }
    if (string_equal(kind, "Optional") &&
        (example->kind != PICKLE_NONE || is_flagged(declaring, name, type)))
        return make_input(declaring, name, type_part(type, 0), example);
    if (string_equal(kind, "Optional") || string_equal(kind, "NoneType"))
        return script_object(machine, OBJECT_NONE);
    if (string_equal(kind, "Dict"))
        return dictionary_input(declaring, name, type, example);
    const Class *class = script_find_class(&machine->library, kind);
    class = class && string_equal(class->base, "NamedTuple") ? class : NULL;
    if (class || string_equal(kind, "List") || string_equal(kind, "Tuple"))
        return sequence_input(declaring, name, type, example, class);
    return script_unknown(
        machine,
        string_format(machine->arena, "the input '%s' is a %s, which a converted model can't take",
                      name, kind));
}

static Object *make_input(Declaring *declaring, const char *name, const Syntax *type,
                          const Pickle *example) {
    script_descend(declaring->machine);
    script_spend(declaring->machine, 20);
    Object *input = make_input_of_kind(declaring, name, type, script_untagged(example));
    script_ascend(declaring->machine);
    return input;
}

// A parameter that has a default keeps it, unless a flag names it.
Objects script_make_arguments(Machine *machine, const Function *method, Inputs *inputs) {
    Reading *reading = machine->reading;
    Declaring declaring = {machine, inputs};
    FOR_EACH_ITEM (const ShapeRequest, request, reading->shapes) {
        declaring.has_nameless_shape |= !request->name;
        if (request->name)
            PUSH(machine->arena, declaring.flagged, request->name);
    }
    FOR_EACH_ITEM (const NamedTensor, constant, reading->fixed)
        PUSH(machine->arena, declaring.flagged, constant->name);
    const Pickle *examples =
        script_untagged(pickle_find(script_untagged(machine->traced_inputs), method->name));
    Objects arguments = {0};
    for (size_t i = 1; i < method->parameters.count; i++) {
        const Declaration *parameter = &method->parameters.items[i];
        Object *argument =
            parameter->value && !is_flagged(&declaring, parameter->name, parameter->type)
                ? script_evaluate(&(Frame){machine}, parameter->value)
                : make_input(&declaring, parameter->name, parameter->type,
                             pickle_at(examples, i - 1));
        PUSH(machine->arena, arguments, argument);
    }
    Strings lacking = declaring.shapeless;
    REQUIRE(machine->context, !lacking.count || reading->inputs.count || reading->outputs.count,
            "the file gives no shape for %s; give one to each, as in --shape %s=1,3,224,224",
            string_join(machine->arena, lacking.items, lacking.count), lacking.items[0]);
    return arguments;
}
