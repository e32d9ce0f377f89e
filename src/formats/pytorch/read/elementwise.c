// Elementwise operators of several operands, and Python's own arithmetic on sizes.
#include "build/formula.h"
#include "formats/pytorch/read/operators.h"

#include <math.h>

static Value *scaled(Import *import, Value *x, const char *factor_name) {
    if (!pytorch_argument(import, factor_name))
        return x;
    return BUILD(import->builder, OP_MULTIPLY, x, pytorch_as_result(import, factor_name));
}

static Value *combine(Builder *builder, Operator op, Value *a, Value *b) {
    static const Operator on_bool[OP_COUNT] = {
        [OP_ADD] = OP_OR, [OP_MAXIMUM] = OP_OR, [OP_MULTIPLY] = OP_AND, [OP_MINIMUM] = OP_AND};
    return BUILD(builder, a->type.element == ELEMENT_BOOL && on_bool[op] ? on_bool[op] : op, a, b);
}

Value *pytorch_import_binary(Import *import) {
    Value *other =
        pytorch_as_result(import, pytorch_argument(import, "other") ? "other" : "exponent");
    return combine(import->builder, (Operator)import->variant, pytorch_operand(import),
                   scaled(import, other, "alpha"));
}

static Element formula_element(Import *import) {
    Element element = pytorch_result_element(import);
    if (element != ELEMENT_BOOL)
        return element;
    element = pytorch_argument(import, "other") ? pytorch_promoted(import, "self", "other")
                                                : pytorch_self(import)->type.element;
    return element_is_float(element) ? element : ELEMENT_FLOAT64;
}

Value *pytorch_find_argument(void *user, const char *name) {
    Import *import = user;
    if (string_equal(name, "self") && pytorch_argument(import, "input"))
        name = "input";
    Value *value = pytorch_optional(import, name);
    return value ? build_cast(import->builder, value, formula_element(import)) : NULL;
}

Value *pytorch_import_formula(Import *import) {
    FormulaScope scope = {import->builder, formula_element(import), pytorch_find_argument, import};
    return build_formula_in(&scope, import->row->formula);
}

static Value *import_reversed_subtraction(Import *import) {
    return BUILD(import->builder, OP_SUBTRACT, pytorch_as_result(import, "other"),
                 scaled(import, pytorch_operand(import), "alpha"));
}

static Value *import_divide(Import *import) {
    enum { EXACT = -1, TRUNCATED, FLOORED };
    static const char *const modes[] = {"trunc", "floor", NULL};
    int mode = import_choice(import, "rounding_mode", modes, EXACT);
    Value *quotient = BUILD(import->builder, mode == FLOORED ? OP_FLOOR_DIVIDE : OP_DIVIDE,
                            pytorch_operand(import), pytorch_as_result(import, "other"));
    return mode == TRUNCATED ? build_truncated(import->builder, quotient) : quotient;
}

static Value *import_comparison(Import *import) {
    Builder *builder = import->builder;
    Element element = pytorch_promoted(import, "self", "other");
    element = element == ELEMENT_BOOL ? ELEMENT_INT32 : element;
    return BUILD(builder, (Operator)import->variant,
                 build_cast(builder, pytorch_self(import), element),
                 build_cast(builder, pytorch_value(import, "other"), element));
}

static Value *truth(Import *import, const char *name) {
    return build_cast(import->builder, pytorch_value(import, name), ELEMENT_BOOL);
}

static Value *import_logical(Import *import) {
    if (import->variant == OP_NOT)
        return BUILD(import->builder, OP_NOT, truth(import, "self"));
    return BUILD(import->builder, (Operator)import->variant, truth(import, "self"),
                 truth(import, "other"));
}

static Value *import_where(Import *import) {
    if (!pytorch_argument(import, "self"))
        return pytorch_nonzero_columns(import->builder, pytorch_value(import, "condition"));
    return BUILD(import->builder, OP_SELECT, truth(import, "condition"), pytorch_operand(import),
                 pytorch_as_result(import, "other"));
}

static Value *import_masked_fill(Import *import) {
    return BUILD(import->builder, OP_SELECT, truth(import, "mask"),
                 pytorch_as_result(import, "value"), pytorch_operand(import));
}

static Value *import_clamp(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_operand(import);
    Value *low = pytorch_optional(import, "min"), *high = pytorch_optional(import, "max");
    double lowest = -INFINITY, highest = INFINITY;
    if ((!low || (!value_rank(low) && value_is_uniform(low, &lowest))) &&
        (!high || (!value_rank(high) && value_is_uniform(high, &highest))))
        return build_clip(builder, x, lowest, highest);
    if (low)
        x = BUILD(builder, OP_MAXIMUM, x, pytorch_as_result(import, "min"));
    return high ? BUILD(builder, OP_MINIMUM, x, pytorch_as_result(import, "max")) : x;
}

static Value *import_add_product(Import *import) {
    Value *term = BUILD(import->builder, (Operator)import->variant,
                        pytorch_as_result(import, "tensor1"), pytorch_as_result(import, "tensor2"));
    return BUILD(import->builder, OP_ADD, pytorch_operand(import), scaled(import, term, "value"));
}

// Python's numbers are scalars of bool, int64 or float64.

static Value *import_number_arithmetic(Import *import) {
    Builder *builder = import->builder;
    Operator op = (Operator)import->variant;
    Element element = op == OP_DIVIDE ? ELEMENT_FLOAT64 : pytorch_promoted(import, "self", "other");
    if (element == ELEMENT_BOOL && op != OP_AND && op != OP_OR)
        element = ELEMENT_INT64;
    return BUILD(builder, op, build_cast(builder, pytorch_self(import), element),
                 build_cast(builder, pytorch_value(import, "other"), element));
}

// A whole power as products, which sizes can express.
static Value *import_number_power(Import *import) {
    enum { HIGHEST_EXPANDED = 8 };
    Value *x = pytorch_self(import), *exponent = pytorch_value(import, "other"), *power = x;
    double times;
    if (exponent->type.element != ELEMENT_INT64 || !value_is_uniform(exponent, &times) ||
        times < 1 || times > HIGHEST_EXPANDED)
        return BUILD(import->builder, OP_POWER, build_cast(import->builder, x, ELEMENT_FLOAT64),
                     build_cast(import->builder, exponent, ELEMENT_FLOAT64));
    for (int i = 1; i < (int)times; i++)
        power = BUILD(import->builder, OP_MULTIPLY, power, x);
    return power;
}

static Value *import_number_function(Import *import) {
    Value *x = pytorch_self(import);
    if (import->variant == OP_SQRT || import->variant == OP_CAST)
        x = build_cast(import->builder, x, ELEMENT_FLOAT64);
    return import->variant == OP_CAST ? x : BUILD(import->builder, (Operator)import->variant, x);
}

static Value *import_number_to_integer(Import *import) {
    return build_cast(import->builder, pytorch_self(import), ELEMENT_INT64);
}

static Value *import_number_choice(Import *import) {
    return BUILD(import->builder, OP_SELECT, truth(import, "self"), pytorch_value(import, "other"),
                 pytorch_value(import, "2"));
}

static Value *import_item(Import *import) {
    Value *x = build_reshape(import->builder, pytorch_self(import), (Shape){0});
    Element element = x->type.element;
    return build_cast(import->builder, x,
                      element_is_integer(element) ? ELEMENT_INT64
                      : element_is_float(element) ? ELEMENT_FLOAT64
                                                  : element);
}

static Value *import_size(Import *import) {
    const Value *x = pytorch_self(import);
    Dim size = pytorch_argument(import, "dim") ? value_dim(x, import_int(import, "dim", 0))
                                               : shape_count(import->context, value_shape(x));
    return build_size(import->builder, ELEMENT_INT64, size);
}

const ImportRow pytorch_elementwise_imports[] = {
    {"_operator.add", import_number_arithmetic, OP_ADD},
    {"_operator.and_", import_number_arithmetic, OP_AND},
    {"_operator.eq", import_comparison, OP_EQUAL},
    {"_operator.floordiv", import_number_arithmetic, OP_FLOOR_DIVIDE},
    {"_operator.ge", import_comparison, OP_GREATER_EQUAL},
    {"_operator.gt", import_comparison, OP_GREATER},
    {"_operator.le", import_comparison, OP_LESS_EQUAL},
    {"_operator.lt", import_comparison, OP_LESS},
    {"_operator.mod", import_number_arithmetic, OP_FLOOR_MODULO},
    {"_operator.mul", import_number_arithmetic, OP_MULTIPLY},
    {"_operator.ne", import_comparison, OP_NOT_EQUAL},
    {"_operator.neg", import_number_function, OP_NEGATE},
    {"_operator.or_", import_number_arithmetic, OP_OR},
    {"_operator.pos", import_number_function, OP_IDENTITY},
    {"_operator.pow", import_number_power},
    {"_operator.sub", import_number_arithmetic, OP_SUBTRACT},
    {"_operator.truediv", import_number_arithmetic, OP_DIVIDE},
    {"aten.__and__", pytorch_import_binary, OP_AND},
    {"aten.__lshift__", pytorch_import_binary, OP_SHIFT_LEFT},
    {"aten.__or__", pytorch_import_binary, OP_OR},
    {"aten.__rshift__", pytorch_import_binary, OP_SHIFT_RIGHT},
    {"aten.__xor__", pytorch_import_binary, OP_XOR},
    {"aten._local_scalar_dense", import_item},
    {"aten.add", pytorch_import_binary, OP_ADD},
    {"aten.addcdiv", import_add_product, OP_DIVIDE},
    {"aten.addcmul", import_add_product, OP_MULTIPLY},
    {"aten.arctan2", pytorch_import_binary, OP_ATAN2},
    {"aten.atan2", pytorch_import_binary, OP_ATAN2},
    {"aten.bitwise_and", pytorch_import_binary, OP_AND},
    {"aten.bitwise_left_shift", pytorch_import_binary, OP_SHIFT_LEFT},
    {"aten.bitwise_or", pytorch_import_binary, OP_OR},
    {"aten.bitwise_right_shift", pytorch_import_binary, OP_SHIFT_RIGHT},
    {"aten.bitwise_xor", pytorch_import_binary, OP_XOR},
    {"aten.clamp", import_clamp},
    {"aten.clamp_max", import_clamp},
    {"aten.clamp_min", import_clamp},
    {"aten.clip", import_clamp},
    {"aten.copysign", pytorch_import_formula, .formula = "SignBit(other) ? -Abs(self) : Abs(self)"},
    {"aten.div", import_divide},
    {"aten.divide", import_divide},
    {"aten.eq", import_comparison, OP_EQUAL},
    {"aten.float_power", pytorch_import_binary, OP_POWER},
    {"aten.floor_divide", pytorch_import_binary, OP_FLOOR_DIVIDE},
    {"aten.fmax", pytorch_import_formula, .formula = "IsNan(self) | other > self ? other : self"},
    {"aten.fmin", pytorch_import_formula, .formula = "IsNan(self) | other < self ? other : self"},
    {"aten.fmod", pytorch_import_binary, OP_REMAINDER},
    {"aten.ge", import_comparison, OP_GREATER_EQUAL},
    {"aten.greater", import_comparison, OP_GREATER},
    {"aten.greater_equal", import_comparison, OP_GREATER_EQUAL},
    {"aten.gt", import_comparison, OP_GREATER},
    {"aten.heaviside", pytorch_import_formula, .formula = "self == 0 ? values : Number(self > 0)"},
    {"aten.hypot", pytorch_import_formula, .formula = "Hypot(self, other)"},
    {"aten.isclose", pytorch_import_formula,
     .formula =
         "rtol ?= 1e-5; atol ?= 1e-8; equal_nan ?= 0; d = Abs(self - other); self == other | "
         "d < inf & d <= atol + rtol * Abs(other) | equal_nan != 0 & IsNan(self) & "
         "IsNan(other)"},
    {"aten.item", import_item},
    {"aten.ldexp", pytorch_import_formula, .formula = "self * 2^other"},
    {"aten.le", import_comparison, OP_LESS_EQUAL},
    {"aten.lerp", pytorch_import_formula, .formula = "self + (end - self) * weight"},
    {"aten.less", import_comparison, OP_LESS},
    {"aten.less_equal", import_comparison, OP_LESS_EQUAL},
    {"aten.logaddexp", pytorch_import_formula, .formula = "LogAddExp(self, other)"},
    {"aten.logaddexp2", pytorch_import_formula,
     .formula = "LogAddExp(self * Log(2), other * Log(2)) / Log(2)"},
    {"aten.logical_and", import_logical, OP_AND},
    {"aten.logical_not", import_logical, OP_NOT},
    {"aten.logical_or", import_logical, OP_OR},
    {"aten.logical_xor", import_logical, OP_XOR},
    {"aten.lt", import_comparison, OP_LESS},
    {"aten.masked_fill", import_masked_fill},
    {"aten.maximum", pytorch_import_binary, OP_MAXIMUM},
    {"aten.minimum", pytorch_import_binary, OP_MINIMUM},
    {"aten.mul", pytorch_import_binary, OP_MULTIPLY},
    {"aten.multiply", pytorch_import_binary, OP_MULTIPLY},
    {"aten.ne", import_comparison, OP_NOT_EQUAL},
    {"aten.not_equal", import_comparison, OP_NOT_EQUAL},
    {"aten.pow", pytorch_import_binary, OP_POWER},
    {"aten.remainder", pytorch_import_binary, OP_FLOOR_MODULO},
    {"aten.rsub", import_reversed_subtraction},
    {"aten.signbit", pytorch_import_formula, .formula = "SignBit(self)"},
    {"aten.special_xlog1py", pytorch_import_formula,
     .formula = "self == 0 & other == other ? 0 : self * Log1p(other)"},
    {"aten.special_xlogy", pytorch_import_formula, .formula = "XLogY(self, other)"},
    {"aten.sub", pytorch_import_binary, OP_SUBTRACT},
    {"aten.subtract", pytorch_import_binary, OP_SUBTRACT},
    {"aten.sym_numel", import_size},
    {"aten.sym_size", import_size},
    {"aten.true_divide", pytorch_import_binary, OP_DIVIDE},
    {"aten.where", import_where},
    {"aten.xlogy", pytorch_import_formula, .formula = "XLogY(self, other)"},
    {"math.trunc", import_number_to_integer},
    {"torch._sym_sqrt", import_number_function, OP_SQRT},
    {"torch.sym_float", import_number_function, OP_CAST},
    {"torch.sym_int", import_number_to_integer},
    {"torch.sym_ite", import_number_choice},
    {"torch.sym_max", import_number_arithmetic, OP_MAXIMUM},
    {"torch.sym_min", import_number_arithmetic, OP_MINIMUM},
    {"torch.sym_not", import_logical, OP_NOT},
    {"torch.sym_sqrt", import_number_function, OP_SQRT},
    {NULL},
};
