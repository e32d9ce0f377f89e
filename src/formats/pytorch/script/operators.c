// Calls of operators. One of ATen's becomes a node as an exported program would have it: with a
// name for each argument, and an element for each result.
#include "formats/pytorch/script/builtins.h"
#include "formats/pytorch/script/schemas.h"

#include <string.h>

typedef struct {
    Machine *machine;
    Arguments arguments;
    Strings names; // of all the arguments
    const Schema *schema;
    bool is_in_place;
    Step step;
    Objects tensors; // among the arguments, in order
    Promotion promotion;
    bool has_complex;
    bool may_lack_parts; // the list that it gives
} Operation;

size_t script_positional_count(const Arguments *arguments) {
    return arguments->objects.count - arguments->keywords.count;
}

Object *script_keyword(Machine *machine, const Arguments *arguments, const char *keyword) {
    for (size_t i = 0; i < arguments->keywords.count; i++)
        if (string_equal(arguments->keywords.items[i], keyword))
            return arguments->objects.items[script_positional_count(arguments) + i];
    return script_object(machine, OBJECT_NONE);
}

// NULL if it is absent or None.
static Object *argument_named(const Operation *operation, const char *name) {
    for (size_t i = 0; i < operation->names.count; i++)
        if (string_equal(operation->names.items[i], name) &&
            operation->arguments.objects.items[i]->kind != OBJECT_NONE)
            return operation->arguments.objects.items[i];
    return NULL;
}

static bool is_set(const Operation *operation, const char *flag) {
    const Object *argument = argument_named(operation, flag);
    return argument && argument->integer;
}

// Arguments

// Indices are integers and masks are bools, which may be news about an input.
static void check_guess(const Operation *operation, const char *name, Value *tensor) {
    static const char *const masks[] = {"mask", "condition", NULL};
    const char *kind = operation->step.node.operation;
    if (tensor->handle || !element_is_float(tensor->type.element) ||
        !string_starts_with(kind, "aten."))
        return;
    if (string_index(masks, name) >= 0 || string_equal(kind, "aten.bitwise_not"))
        script_correct_guess(operation->machine, tensor, ELEMENT_BOOL);
    if (string_index((const char *[]){"index", "indices", "offsets", NULL}, name) >= 0 ||
        string_equal(kind, "aten.one_hot"))
        script_correct_guess(operation->machine, tensor, ELEMENT_INT64);
}

static Item item_of(Operation *operation, const char *name, Object *object) {
    static const char *const promoted[] = {
        "self", "other", "exponent", "min", "max",  "tensors", "tensor1", "tensor2",    "x", "y",
        "x1",   "x2",    "start",    "end", "step", "target",  "input",   "fill_value", NULL};
    static const Element literals[] = {[OBJECT_BOOL] = ELEMENT_BOOL,
                                       [OBJECT_INTEGER] = ELEMENT_INT64,
                                       [OBJECT_REAL] = ELEMENT_FLOAT64};
    Machine *machine = operation->machine;
    Step *step = &operation->step;
    bool is_tensor = object->kind == OBJECT_TENSOR, counts = string_index(promoted, name) >= 0;
    if (is_tensor || object->kind == OBJECT_UNKNOWN)
        PUSH(machine->arena, operation->tensors, object);
    Object *held = is_tensor ? script_read(machine, object) : object;
    if (held->kind > OBJECT_REAL && held->kind != OBJECT_CONTENTS && !step->unknown)
        step->unknown =
            held->kind == OBJECT_UNKNOWN
                ? held
                : script_unknown(machine,
                                 string_format(machine->arena,
                                               "nnferry can't read the argument '%s' of %s", name,
                                               step->node.operation));
    if (script_is_number(held) && counts)
        pytorch_promote(&operation->promotion,
                        held->kind == OBJECT_REAL ? ELEMENT_FLOAT32 : literals[held->kind], false,
                        0);
    if (!held->value && !is_tensor)
        return (Item){-1, script_is_number(held) ? literals[held->kind] : ELEMENT_NONE,
                      held->integer, held->real};
    if (is_tensor && held->value) {
        const Type *type = script_type_of(held->value);
        check_guess(operation, name, held->value);
        operation->has_complex |= held->value->is_complex;
        if (counts)
            pytorch_promote(&operation->promotion, type_real_element(type), true, type->shape.rank);
    }
    PUSH(machine->arena, step->inputs, held->value);
    return (Item){checked_int(machine->context, (int64_t)step->inputs.count - 1)};
}

static void add_argument(Operation *operation, const char *name, Object *object) {
    Machine *machine = operation->machine;
    SourceNode *node = &operation->step.node;
    if (object->kind == OBJECT_NONE || string_equal(name, "out"))
        return;
    if (object->kind == OBJECT_TEXT) {
        pytorch_add_text(machine->arena, node, name, object->text);
        return;
    }
    bool is_list = object->kind == OBJECT_LIST || object->kind == OBJECT_TUPLE;
    object = is_list && script_unknown_in(object) ? script_unknown_in(object) : object;
    Objects items =
        is_list && object->kind != OBJECT_UNKNOWN ? script_items(object) : (Objects){&object, 1};
    script_spend(machine, items.count);
    Argument *argument = NEW(machine->arena, Argument);
    *argument =
        (Argument){.count = items.count, .items = NEW_ARRAY(machine->arena, Item, items.count)};
    for (size_t i = 0; i < items.count; i++) {
        argument->items[i] = item_of(operation, name, items.items[i]);
        argument->holds_tensors |= items.items[i]->kind == OBJECT_TENSOR;
    }
    pytorch_add_items(machine->arena, node, name, argument);
}

// Results

static Value *value_held(const Operation *operation, Object *tensor) {
    return tensor && tensor->kind == OBJECT_TENSOR ? script_read(operation->machine, tensor)->value
                                                   : NULL;
}

static Value *first_value(const Operation *operation) {
    return value_held(operation, operation->tensors.count ? operation->tensors.items[0] : NULL);
}

static Element element_by_rule(const Operation *operation, char rule, bool *is_complex) {
    static const char fixed_rules[] = "bidw-";
    static const Element fixed[] = {ELEMENT_BOOL, ELEMENT_INT64, ELEMENT_FLOAT32, ELEMENT_FLOAT64,
                                    ELEMENT_NONE};
    *is_complex = false;
    if (strchr(fixed_rules, rule))
        return is_set(operation, "out_int32") ? ELEMENT_INT32
                                              : fixed[strchr(fixed_rules, rule) - fixed_rules];
    Element promoted = pytorch_promotion_result(&operation->promotion);
    Value *like = rule == 'o' ? value_held(operation, argument_named(operation, "other"))
                              : first_value(operation);
    if (strchr("pfn", rule) && promoted) {
        *is_complex = operation->has_complex;
        return rule == 'f' && !element_is_float(promoted) ? ELEMENT_FLOAT32 : promoted;
    }
    REQUIRE(operation->machine->context, like, "%s lacks a tensor", operation->step.node.operation);
    Element element = type_real_element(script_type_of(like));
    *is_complex = like->is_complex && rule != 'r';
    if (element_is_float(element))
        return element;
    return rule == 'a' ? ELEMENT_INT64 : rule == 'f' ? ELEMENT_FLOAT32 : element;
}

// Files before version 4 divide integers as C does, and those before 5 fill with floats.
static char first_rule(Operation *operation) {
    Machine *machine = operation->machine;
    const char *name = operation->step.node.operation;
    if (machine->version < 4 && string_equal(name, "aten.div") &&
        !argument_named(operation, "rounding_mode") &&
        !element_is_float(pytorch_promotion_result(&operation->promotion))) {
        pytorch_add_text(machine->arena, &operation->step.node, "rounding_mode", "trunc");
        return 'p';
    }
    if (machine->version < 5 && string_equal(name, "aten.full"))
        return 'd';
    return argument_named(operation, "rounding_mode") ? 'p' : operation->schema->results[0];
}

static int64_t integer_named(const Operation *operation, const char *name) {
    const Object *argument = argument_named(operation, name);
    return argument ? script_known_integer(operation->machine, argument, "the number of parts") : 0;
}

// Whether chunk surely gives as many parts as it is asked for. It rounds their size up, so 4 items
// make only two of three. That can't happen beyond (chunks - 1)^2 items.
static bool fills_all_chunks(Context *context, Dim length, Dim chunks) {
    Dim fewer = dim_subtract(context, chunks, dim_of(1));
    return dim_value(chunks) <= 1 || dim_is(dim_floor_modulo(context, length, chunks), 0) ||
           dim_range(context, length).low > dim_value(dim_multiply(context, fewer, fewer));
}

// How many tensors an operator that gives a list has in it, at most.
static int64_t list_length(Operation *operation) {
    Context *context = operation->machine->context;
    static const char *const lists[] = {"tensors", "split_sizes", "indices"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const Object *list = argument_named(operation, lists[i]);
        if (list && (list->kind == OBJECT_LIST || list->kind == OBJECT_TUPLE))
            return (int64_t)script_items(list).count + string_equal(lists[i], "indices");
    }
    REQUIRE(context, first_value(operation), "%s lacks a tensor", operation->step.node.operation);
    const Shape *shape = &script_type_of(first_value(operation))->shape;
    if (operation->schema->results[0] == 'i')
        return MAXIMUM(shape->rank, 1);
    if (argument_named(operation, "sections"))
        return integer_named(operation, "sections");
    Dim length = shape->dims[axis_checked(context, integer_named(operation, "dim"), shape->rank)];
    Dim part = dim_of(1);
    if (argument_named(operation, "chunks")) {
        Dim chunks = dim_checked(context, integer_named(operation, "chunks"));
        // PyTorch fails unless the list has as many parts as it is unpacked into.
        operation->may_lack_parts =
            !dim_is_known(length) &&
            operation->arguments.result_count != (size_t)dim_value(chunks) &&
            !fills_all_chunks(context, length, chunks);
        if (!dim_is_known(length) || dim_is(length, 0) || dim_value(chunks) < 1)
            return dim_value(chunks);
        part = dim_ceil_divide(context, length, chunks);
    } else if (argument_named(operation, "split_size")) {
        Value *size =
            script_number_value(operation->machine, argument_named(operation, "split_size"));
        part = *build_contents(operation->machine->builder, size, ANY_SIZE).items;
        length = dim_maximum(context, length, dim_of(1));
    }
    return dim_required(context, dim_ceil_divide(context, length, part), "the number of parts");
}

static bool gives_list(const Operation *operation) {
    return operation->schema && operation->schema->results[1] == '*';
}

static void declare_results(void *argument) {
    Operation *operation = argument;
    Machine *machine = operation->machine;
    const Schema *schema = operation->schema;
    const Object *split_size = argument_named(operation, "split_size");
    REQUIRE(machine->context, !split_size || script_is_number(split_size), "its size is no number");
    int64_t count = gives_list(operation) ? list_length(operation)
                                          : (int64_t)operation->step.node.outputs.count;
    REQUIRE(machine->context, count >= 0, "it has a negative number of parts");
    script_spend(machine, (size_t)count);
    Json *descriptions = NEW_ARRAY(machine->arena, Json, count + 1);
    Element *elements = NEW_ARRAY(machine->arena, Element, count + 1);
    Call *call = NEW(machine->arena, Call);
    *call = (Call){
        {machine->context}, descriptions, (int)count, operation->is_in_place, .elements = elements};
    const Object *first = operation->tensors.count ? operation->tensors.items[0] : NULL;
    call->may_lack_parts = operation->may_lack_parts;
    call->has_plain_memory = first && first->is_contiguous && !first->alias;
    for (int64_t i = 0; i < count; i++)
        descriptions[i].context = machine->context;
    char rule = schema ? first_rule(operation) : '-';
    rule = schema && operation->is_in_place && rule != 'b' ? 's' : rule;
    elements[0] = element_by_rule(operation, rule, &call->is_complex);
    if (schema && argument_named(operation, "dtype"))
        elements[0] =
            script_element_numbered(machine, integer_named(operation, "dtype"), &call->is_complex);
    for (int64_t i = 1; schema && i < count; i++)
        elements[i] = gives_list(operation)
                          ? elements[0]
                          : element_by_rule(operation, schema->results[i], &(bool){false});
    operation->step.node.data = call;
    operation->step.node.outputs.count = (size_t)count;
}

// Memory

// Whether the result is surely contiguous. Most operators lay it out like their operands.
static bool gives_contiguous(const Operation *operation) {
    extern ImportTable pytorch_elementwise_imports, pytorch_elementwise_activations_imports,
        pytorch_elementwise_functions_imports, pytorch_movement_creation_imports,
        pytorch_normalization_imports, pytorch_window_imports;
    static const ImportRow *const plain_tables[] = {pytorch_elementwise_imports,
                                                    pytorch_elementwise_activations_imports,
                                                    pytorch_elementwise_functions_imports,
                                                    pytorch_movement_creation_imports,
                                                    pytorch_normalization_imports,
                                                    pytorch_window_imports,
                                                    NULL};
    static const char *const plain[] = {"aten.addmm",     "aten.cat",    "aten.clone",
                                        "aten.embedding", "aten.linear", "aten.repeat",
                                        "aten.stack",     NULL};
    const char *name = operation->step.node.operation;
    const View *view = pytorch_view(name);
    if (argument_named(operation, "memory_format") && is_set(operation, "memory_format"))
        return false;
    if (string_equal(name, "aten.contiguous"))
        return true;
    FOR_EACH (const Object *, tensor, operation->tensors)
        if (!tensor->is_contiguous)
            return false;
    return view ? view->put == pytorch_view("aten.view")->put
                : string_index(plain, name) >= 0 || import_row_named(plain_tables, name);
}

typedef enum { COPY, VIEW, IN_DOUBT } Relation;

static Relation relation_to_operand(const Operation *operation, const Object *contents) {
    const char *name = operation->step.node.operation;
    const View *view = pytorch_view(name);
    if (!view || !operation->tensors.count)
        return COPY;
    const Object *operand = operation->tensors.items[0];
    if (!view->put || !contents->value || operation->step.unknown ||
        operation->step.inputs.items[0] != first_value(operation))
        return string_equal(name, "aten.einsum") && operation->tensors.count > 1 ? COPY : IN_DOUBT;
    if (view->sharing == SHARES)
        return VIEW;
    bool asks_for_layout = is_set(operation, "memory_format");
    if (view->sharing == SHARES_IF_STRIDES_ALLOW || string_equal(name, "aten.contiguous"))
        return operand->is_contiguous && !asks_for_layout ? VIEW : IN_DOUBT;
    // A trace keeps its constants on the processor, and copies them to any other device.
    const Object *device = argument_named(operation, "device");
    bool is_moved = device && !string_equal(device->text, "cpu") && operand->cell->name &&
                    string_starts_with(operand->cell->name, "constant_");
    bool is_cast =
        contents->value->is_complex != first_value(operation)->is_complex ||
        script_type_of(contents->value)->element != script_type_of(first_value(operation))->element;
    return is_cast || is_moved || is_set(operation, "copy") ? COPY
           : asks_for_layout                                ? IN_DOUBT
                                                            : VIEW;
}

// Whether a view is its operand itself, and not only of the same memory.
static bool is_operand_itself(const Operation *operation, const Object *contents) {
    static const char *const always[] = {
        "aten.contiguous",  "aten.lift_fresh", "aten.positive", "aten.resolve_conj",
        "aten.resolve_neg", "aten.to",         "aten.type_as",  NULL};
    Machine *machine = operation->machine;
    const char *name = operation->step.node.operation;
    Value *operand = first_value(operation);
    if (contents->value != operand && map_get(&machine->named, machine->last_name))
        return false; // a flag has put another tensor in its place
    if (string_equal(name, "aten.flatten") || string_starts_with(name, "aten.atleast_"))
        return script_type_of(contents->value)->shape.rank == script_type_of(operand)->shape.rank;
    return string_index(always, name) >= 0 || string_ends_with(name, "dropout");
}

static Object *as_tensor(const Operation *operation, Object *contents, size_t part) {
    Machine *machine = operation->machine;
    Relation relation = relation_to_operand(operation, contents);
    if (relation == VIEW && is_operand_itself(operation, contents))
        return operation->tensors.items[0];
    Object *tensor = relation == VIEW ? script_view(machine, operation->tensors.items[0],
                                                    operation->step, (int)part, contents)
                                      : script_tensor(machine, contents);
    if (relation == IN_DOUBT) {
        const Objects *operands = &operation->tensors;
        const Object *sharer =
            operands->items[gives_list(operation) && part < operands->count ? part : 0];
        if (sharer->cell)
            script_put_in_doubt(machine, sharer->cell, tensor->cell);
    }
    tensor->is_contiguous = !part && gives_contiguous(operation);
    return tensor;
}

// An operator such as unsqueeze_ makes the tensor itself a view of what it was.
static Object *change_view(const Operation *operation, Object *contents) {
    Machine *machine = operation->machine;
    Object *tensor = operation->tensors.items[0];
    if (tensor->kind == OBJECT_UNKNOWN || contents->value == first_value(operation) ||
        strstr(operation->step.node.operation, "dropout"))
        return tensor;
    REQUIRE(machine->context, tensor->epoch >= machine->epoch,
            "nnferry can't change the shape of an attribute in place, nor that of a tensor from "
            "outside a branch or a loop");
    operation->tensors.items[0] = COPY_ARRAY(machine->arena, Object, tensor, 1);
    *tensor = *as_tensor(operation, contents, 0);
    return tensor;
}

static Object *write_result(const Operation *operation, Object *tensor, Object *contents) {
    Machine *machine = operation->machine;
    Value *old = value_held(operation, tensor), *value = contents->value;
    if (old && value && !old->handle && !value->handle) {
        REQUIRE(machine->context,
                !operation->is_in_place || shape_may_equal(value_shape(old), value_shape(value)),
                "%s would change the shape of a tensor in place", operation->step.node.operation);
        if (!old->type.quantization && old->type.element != value->type.element)
            contents =
                script_contents_of(machine, build_cast(machine->builder, value, old->type.element));
    }
    if (tensor->kind == OBJECT_TENSOR || contents->kind == OBJECT_UNKNOWN)
        script_write(machine, tensor, contents);
    return tensor;
}

// What an operator that couldn't be built may have changed is unknown from now on. Only its schema,
// which the file lacks, says what one from another library changes.
static Object *spoil_operands(const Operation *operation, Object *unknown) {
    Machine *machine = operation->machine;
    const char *name = operation->step.node.operation;
    bool is_own = string_starts_with(name, "aten.") || string_starts_with(name, "prim.");
    bool changes_all = operation->step.is_foreign && (!is_own || operation->is_in_place);
    for (size_t i = script_positional_count(&operation->arguments);
         i < operation->arguments.objects.count; i++) // such as values= and indices=
        changes_all |= operation->step.is_foreign &&
                       operation->arguments.objects.items[i]->kind == OBJECT_TENSOR;
    for (size_t i = 0; i < operation->tensors.count; i++)
        if (changes_all || (operation->is_in_place && !i))
            script_write(machine, operation->tensors.items[i], unknown);
    Object *first =
        operation->arguments.objects.count ? operation->arguments.objects.items[0] : NULL;
    if (first && !operation->schema &&
        (first->kind == OBJECT_LIST || first->kind == OBJECT_DICTIONARY))
        script_assign(machine, first->cell, unknown);
    Object *result = script_unknown(machine, unknown->text);
    result->cell =
        operation->tensors.count && pytorch_view(name) ? operation->tensors.items[0]->cell : NULL;
    return result;
}

static Object *list_of_parts(const Operation *operation, Objects parts) {
    Machine *machine = operation->machine;
    Object *list = script_group(machine, OBJECT_LIST, parts), *held = list->cell->object;
    if (!operation->may_lack_parts)
        return list;
    const char *cause = string_format(
        machine->arena,
        "the chunk at %s gives fewer than %zu parts for some sizes of a free axis, and the code "
        "needs their number; fix that size with --shape",
        script_place(machine), parts.count);
    held->kind = OBJECT_PARTS;
    held->cell = script_cell(machine, script_unknown(machine, cause));
    return list;
}

static Object *build_operation(Operation *operation) {
    Machine *machine = operation->machine;
    Step *step = &operation->step;
    if (!step->unknown && !attempt(machine->context, declare_results, operation))
        step->unknown = script_caught(machine);
    if (!step->node.outputs.count)
        return script_group(machine, OBJECT_LIST, (Objects){0});
    // An operand that is unknown may as well be a number, and then so is the result.
    bool gives_tensors = operation->schema && !step->unknown;
    FOR_EACH (const Object *, operand, operation->tensors)
        gives_tensors |=
            operation->schema && !gives_list(operation) && operand->kind == OBJECT_TENSOR;
    Objects results = script_build(machine, *step);
    Object *out = argument_named(operation, "out");
    if (out)
        return write_result(operation, out, results.items[0]);
    if (!gives_tensors && results.items[0]->kind == OBJECT_UNKNOWN)
        return spoil_operands(operation, results.items[0]);
    if (operation->is_in_place && operation->tensors.count)
        return pytorch_view(step->node.operation) && results.items[0]->value
                   ? change_view(operation, results.items[0])
                   : write_result(operation, operation->tensors.items[0], results.items[0]);
    for (size_t i = 0; i < results.count; i++)
        results.items[i] = as_tensor(operation, results.items[i], i);
    return gives_list(operation) ? list_of_parts(operation, results)
           : results.count > 1   ? script_group(machine, OBJECT_TUPLE, results)
                                 : results.items[0];
}

// An operator from another library names its arguments by their positions.
static Object *call_importer(Operation *operation, bool is_builtin) {
    Machine *machine = operation->machine;
    const Arguments *arguments = &operation->arguments;
    Step *step = &operation->step;

    for (size_t i = operation->names.count; i < script_positional_count(arguments); i++)
        PUSH(machine->arena, operation->names, string_format(machine->arena, "%zu", i));
    PUSH_ALL(machine->arena, operation->names, arguments->keywords.items,
             arguments->keywords.count);
    for (size_t i = 0; i < arguments->objects.count; i++)
        add_argument(operation, operation->names.items[i], arguments->objects.items[i]);
    step->is_foreign = !operation->schema;
    // A builtin comes here with an operand that is unknown, and makes no node.
    if (is_builtin && step->unknown && step->is_foreign)
        return spoil_operands(operation, step->unknown);
    step->node.outputs.count = !operation->schema      ? MAXIMUM(arguments->result_count, 1)
                               : gives_list(operation) ? 1
                                                       : strlen(operation->schema->results);
    return build_operation(operation);
}

Object *script_call_operator(Machine *machine, const char *space, const char *name,
                             Arguments arguments) {
    const char *full_name = string_format(machine->arena, "%.200s.%.200s", space, name);
    script_spend(machine, 1);
    Object *result = script_call_builtin(machine, full_name, &arguments);
    if (result)
        return result;
    Operation operation = {machine, arguments};
    const char *plain_name = operation.step.node.operation =
        pytorch_operation(machine->arena, space, name, &operation.is_in_place);
    operation.schema = script_find_schema(machine, plain_name, &arguments, &operation.names);
    const Function *function = operation.schema ? NULL : script_composite(machine, full_name);
    if (function && !source_added_row(machine->reading, plain_name, NULL))
        return script_call_function(machine, function, arguments);
    return call_importer(&operation, script_has_builtin(full_name));
}
