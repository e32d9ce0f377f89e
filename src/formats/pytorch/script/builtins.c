// Finding the builtin for a call, and the builtins on Python's numbers and on the run itself.
#include "formats/pytorch/script/builtins.h"

#include "build/formula.h"

#include <string.h>

static const Builtin *const tables[] = {script_number_builtins, script_rows_builtins,
                                        script_container_builtins, script_tensor_builtins};

static bool is_of_kind(const Object *object, char kind) {
    static const char *const letters[] = {
        [OBJECT_BOOL] = "ni",  [OBJECT_INTEGER] = "ni",   [OBJECT_REAL] = "n",
        [OBJECT_TEXT] = "s",   [OBJECT_TUPLE] = "l",      [OBJECT_LIST] = "l",
        [OBJECT_TENSOR] = "t", [OBJECT_DICTIONARY] = "d", [OBJECT_UNKNOWN] = NULL};
    if (kind == 'r' || kind == 'p')
        return object->kind == OBJECT_LIST &&
               object->cell->object->kind == (kind == 'r' ? OBJECT_ROWS : OBJECT_PARTS);
    return kind == '*' || (kind == 'v' && object->kind != OBJECT_UNKNOWN) ||
           (letters[object->kind] && strchr(letters[object->kind], kind));
}

// Whether the use's row takes its arguments. If so, `unknown` is the first that must be known and
// isn't.
static bool bind(BuiltinUse *use, Object **unknown) {
    size_t given = script_positional_count(use->arguments), count = 0;
    bool is_optional = false;
    *unknown = NULL;
    for (const char *kind = use->row->kinds; *kind; kind++) {
        is_optional |= *kind == '|';
        if (*kind == '.')
            return true;
        if (*kind == '|')
            continue;
        Object *operand = count < given ? use->arguments->objects.items[count]
                                        : script_object(use->machine, OBJECT_NONE);
        if (!(is_optional && operand->kind == OBJECT_NONE) &&
            (count >= given || !is_of_kind(operand, *kind)))
            return false;
        *unknown = *unknown || strchr("*rp", *kind) ? *unknown : script_unknown_in(operand);
        use->operands[count++] = operand;
    }
    return given <= count;
}

// A list that would have been changed is unknown from now on.
static Object *leave_undone(const BuiltinUse *use, Object *unknown) {
    static const char *const changes[] = {
        "aten.Delete", "aten._set_item", "aten.add_", "aten.append",  "aten.clear",
        "aten.extend", "aten.insert",    "aten.pop",  "aten.reverse", NULL};
    if (use->operands[0]->kind == OBJECT_LIST && string_index(changes, use->row->name) >= 0)
        script_assign(use->machine, use->operands[0]->cell, unknown);
    return unknown;
}

Object *script_call_builtin(Machine *machine, const char *name, const Arguments *arguments) {
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const Builtin *row = tables[i]; row->name; row++) {
            BuiltinUse use = {machine, row, .arguments = arguments};
            Object *unknown;
            if (strcmp(row->name, name) == 0 && bind(&use, &unknown))
                return unknown ? leave_undone(&use, unknown) : row->run(&use);
        }
    }
    return NULL;
}

bool script_has_builtin(const char *name) {
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const Builtin *row = tables[i]; row->name; row++)
            if (strcmp(row->name, name) == 0)
                return true;
    return false;
}

const Function *script_composite(Machine *machine, const char *name) {
    extern ImportTable SCRIPT_TABLES;
    static const ImportRow *const rows[] = {SCRIPT_TABLES, script_quantization_helpers,
                                            script_recurrent_helpers, NULL};
    const ImportRow *row = import_row_named(rows, name);
    return row ? script_own_function(&machine->library, row->name, row->formula) : NULL;
}

// Numbers. The builder folds those that are known, and follows those that come from sizes.

// The variant's operator on the operands as `element`.
static Value *apply(const BuiltinUse *use, Element element) {
    Builder *builder = use->machine->builder;
    Value *operands[2];
    int count = (int)strlen(use->row->kinds);
    for (int i = 0; i < count; i++)
        operands[i] =
            build_cast(builder, script_number_value(use->machine, use->operands[i]), element);
    return use->row->variant == OP_CAST
               ? operands[0]
               : build_node(builder, &(NodeSpec){(Operator)use->row->variant, operands, count});
}

static bool has_kind(const BuiltinUse *use, ObjectKind kind) {
    return use->operands[0]->kind == kind || (use->operands[1] && use->operands[1]->kind == kind);
}

static Object *compute(const BuiltinUse *use) {
    Element element = has_kind(use, OBJECT_REAL) ? ELEMENT_FLOAT64 : ELEMENT_INT64;
    return script_number(use->machine, apply(use, element));
}

static Object *compute_real(const BuiltinUse *use) {
    return script_number(use->machine, apply(use, ELEMENT_FLOAT64));
}

static Object *compute_bits(const BuiltinUse *use) {
    Element element = has_kind(use, OBJECT_INTEGER) ? ELEMENT_INT64 : ELEMENT_BOOL;
    return script_number(use->machine, apply(use, element));
}

static Object *compute_truth(const BuiltinUse *use) {
    return script_number(use->machine, apply(use, ELEMENT_BOOL));
}

// The quotient of an integer by a known positive one keeps both as its items. Rounding it then
// takes only integers, in which the builder can follow sizes.
static Object *divide(const BuiltinUse *use) {
    Object *quotient = compute_real(use);
    const Object *divisor = use->operands[1];
    if (quotient->value && use->operands[0]->kind == OBJECT_INTEGER &&
        divisor->kind == OBJECT_INTEGER && !divisor->value && divisor->integer > 0)
        PUSH_ALL(use->machine->arena, quotient->items, use->operands, 2);
    return quotient;
}

static Object *compute_integer(const BuiltinUse *use) {
    Machine *machine = use->machine;
    Objects fraction = use->operands[0]->items;
    DimList dividend;
    if (use->operands[0]->kind == OBJECT_INTEGER)
        return use->operands[0];
    if (fraction.count && value_contents(fraction.items[0]->value, &dividend) &&
        dim_range(machine->context, *dividend.items).low >= 0)
        return script_size(
            machine, (use->row->variant == OP_CEIL ? dim_ceil_divide : dim_floor_divide)(
                         machine->context, *dividend.items, dim_of(fraction.items[1]->integer)));
    return script_number(use->machine, build_cast(use->machine->builder,
                                                  apply(use, ELEMENT_FLOAT64), ELEMENT_INT64));
}

static Object *compute_with(const BuiltinUse *use, const char *formula) {
    Value *operands[3];
    for (int i = 0; i < 3; i++)
        operands[i] = script_number_value(use->machine, use->operands[i]);
    return script_number(use->machine, build_formula(use->machine->builder, formula, operands));
}

static Object *range_length(const BuiltinUse *use) {
    return compute_with(use, "start end step: Maximum(-FloorDivide(start - end, step), 0)");
}

static Object *range_item(const BuiltinUse *use) {
    return compute_with(use, "index start step: start + index * step");
}

// The run itself

static Object *give_none(const BuiltinUse *use) {
    return script_object(use->machine, OBJECT_NONE);
}

static Object *give_first(const BuiltinUse *use) {
    return use->operands[0];
}

static Object *give_truth(const BuiltinUse *use) {
    return script_bool(use->machine, use->row->variant);
}

// The variant says whether it asks for sameness.
static Object *compare_identities(const BuiltinUse *use) {
    Object *a = use->operands[0], *b = use->operands[1];
    if (a->kind == OBJECT_UNKNOWN || b->kind == OBJECT_UNKNOWN)
        return a->kind == OBJECT_UNKNOWN ? a : b;
    bool is_same = a == b || (a->kind == b->kind && a->kind == OBJECT_NONE);
    if (!is_same && a->kind == OBJECT_BOOL && b->kind == OBJECT_BOOL)
        return script_call_operator(use->machine, "aten", use->row->variant ? "eq" : "ne",
                                    *use->arguments);
    if (!is_same && a->kind == b->kind && a->cell && a->cell->next_in_doubt != a->cell &&
        b->cell->next_in_doubt != b->cell)
        return script_unknown(
            use->machine,
            string_format(use->machine->arena,
                          "%s asks whether two objects are one, which nnferry can't tell",
                          script_place(use->machine)));
    return script_bool(use->machine, is_same == use->row->variant);
}

static Object *raise_exception(const BuiltinUse *use) {
    const char *message = use->operands[0]->text ? use->operands[0]->text : "";
    use->machine->has_raised = true;
    fail(use->machine->context, "for such inputs, the model raises an exception%s%s",
         *message ? ": " : "", message);
}

const Builtin script_number_builtins[] = {
    {"aten.__and__", "ii", compute_bits, OP_AND},
    {"aten.__derive_index", "iii", range_item},
    {"aten.__is__", "**", compare_identities, true},
    {"aten.__isnot__", "**", compare_identities, false},
    {"aten.__lshift__", "ii", compute, OP_SHIFT_LEFT},
    {"aten.__not__", "i", compute_truth, OP_NOT},
    {"aten.__or__", "ii", compute_bits, OP_OR},
    {"aten.__range_length", "iii", range_length},
    {"aten.__rshift__", "ii", compute, OP_SHIFT_RIGHT},
    {"aten.__xor__", "ii", compute_bits, OP_XOR},
    {"aten.add", "nn", compute, OP_ADD},
    {"aten.atan", "n", compute_real, OP_ATAN},
    {"aten.atan2", "nn", compute_real, OP_ATAN2},
    {"aten.bool", "n", compute_truth, OP_CAST},
    {"aten.ceil", "n", compute_integer, OP_CEIL},
    {"aten.cos", "n", compute_real, OP_COS},
    {"aten.div", "nn", divide, OP_DIVIDE},
    {"aten.eq", "nn", compute, OP_EQUAL},
    {"aten.erf", "n", compute_real, OP_ERF},
    {"aten.exp", "n", compute_real, OP_EXP},
    {"aten.float", "n", compute_real, OP_CAST},
    {"aten.floor", "n", compute_integer, OP_FLOOR},
    {"aten.floordiv", "nn", compute, OP_FLOOR_DIVIDE},
    {"aten.fmod", "nn", compute_real, OP_REMAINDER},
    {"aten.ge", "nn", compute, OP_GREATER_EQUAL},
    {"aten.gt", "nn", compute, OP_GREATER},
    {"aten.int", "n", compute_integer, OP_CAST},
    {"aten.le", "nn", compute, OP_LESS_EQUAL},
    {"aten.log", "n", compute_real, OP_LOG},
    {"aten.log1p", "n", compute_real, OP_LOG1P},
    {"aten.lt", "nn", compute, OP_LESS},
    {"aten.mul", "nn", compute, OP_MULTIPLY},
    {"aten.ne", "nn", compute, OP_NOT_EQUAL},
    {"aten.neg", "n", compute, OP_NEGATE},
    {"aten.pow", "nn", compute_real, OP_POWER},
    {"aten.remainder", "nn", compute, OP_FLOOR_MODULO},
    {"aten.round", "n", compute_real, OP_ROUND},
    {"aten.sin", "n", compute_real, OP_SIN},
    {"aten.sqrt", "n", compute_real, OP_SQRT},
    {"aten.sub", "nn", compute, OP_SUBTRACT},
    {"aten.tan", "n", compute_real, OP_TAN},
    {"aten.tanh", "n", compute_real, OP_TANH},
    {"prim.abs", "n", compute, OP_ABS},
    {"prim.max", "nn", compute, OP_MAXIMUM},
    {"prim.min", "nn", compute, OP_MINIMUM},

    {"aten.is_autocast_cpu_enabled", ".", give_truth, false},
    {"aten.is_autocast_enabled", ".", give_truth, false},
    // As by default. With it, torch.nn takes its plain paths, and not the fused ones.
    {"aten.is_grad_enabled", "", give_truth, true},
    {"aten.is_scripting", "", give_truth, true},
    {"aten.print", ".", give_none},
    {"aten.set_grad_enabled", ".", give_none},
    {"aten.warn", ".", give_none},
    {"prim.RaiseException", "*.", raise_exception},
    {"prim.is_cpu", "*", give_truth, true},
    {"prim.is_cuda", "*", give_truth, false},
    {"prim.is_mkldnn", "*", give_truth, false},
    {"prim.is_nested", "*", give_truth, false},
    {"prim.is_sparse", "*", give_truth, false},
    {"prim.unchecked_unwrap_optional", "*", give_first},
    {"aten._unwrap_optional", "*", give_first},
    {NULL},
};
