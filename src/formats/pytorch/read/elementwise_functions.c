// Mathematical functions of one operand.
#include "formats/pytorch/read/operators.h"

#include <float.h>
#include <math.h>

Value *pytorch_import_unary(Import *import) {
    return BUILD(import->builder, (Operator)import->variant, pytorch_operand(import));
}

static Value *import_angle_unit(Import *import) {
    return build_with_scalar(import->builder, (Operator)import->variant, pytorch_operand(import),
                             M_PI / 180);
}

static Value *import_logit(Import *import) {
    Builder *builder = import->builder;
    double margin = pytorch_real(import, "eps", -INFINITY);
    Value *x = build_clip(builder, pytorch_operand(import), margin, 1 - margin);
    return BUILD(builder, OP_LOG,
                 BUILD(builder, OP_DIVIDE, x, build_scalar_with(builder, OP_SUBTRACT, 1, x)));
}

static Value *import_round(Import *import) {
    Builder *builder = import->builder;
    int decimals = import_int(import, "decimals", 0);
    if (!decimals)
        return BUILD(builder, OP_ROUND, pytorch_operand(import));
    double unit = pow(10, fabs((double)decimals));
    Value *x = build_with_scalar(builder, decimals > 0 ? OP_MULTIPLY : OP_DIVIDE,
                                 pytorch_operand(import), unit);
    return build_with_scalar(builder, decimals > 0 ? OP_DIVIDE : OP_MULTIPLY,
                             BUILD(builder, OP_ROUND, x), unit);
}

static Value *import_truncate(Import *import) {
    return build_truncated(import->builder, pytorch_operand(import));
}

static Value *import_fraction(Import *import) {
    return BUILD(import->builder, OP_SUBTRACT, pytorch_operand(import), import_truncate(import));
}

enum { IS_NAN, IS_ABOVE_ALL, IS_BELOW_ALL, IS_INFINITE, IS_FINITE };

static Value *classify(Builder *builder, Value *x, int kind) {
    if (!element_is_float(x->type.element))
        return build_filled(builder, ELEMENT_BOOL, value_shape(x), kind == IS_FINITE);
    if (kind == IS_NAN)
        return BUILD(builder, OP_NOT, BUILD(builder, OP_EQUAL, x, x));
    if (kind >= IS_INFINITE)
        x = BUILD(builder, OP_ABS, x);
    return build_with_scalar(builder, kind == IS_FINITE ? OP_LESS : OP_EQUAL, x,
                             kind == IS_BELOW_ALL ? -INFINITY : INFINITY);
}

static Value *import_classify(Import *import) {
    return classify(import->builder, pytorch_self(import), import->variant);
}

static Value *import_nan_to_number(Import *import) {
    static const double largest[ELEMENT_COUNT] = {[ELEMENT_FLOAT16] = 65504,
                                                  [ELEMENT_BFLOAT16] = 0x1.FEp127,
                                                  [ELEMENT_FLOAT32] = FLT_MAX,
                                                  [ELEMENT_FLOAT64] = DBL_MAX};
    Builder *builder = import->builder;
    Value *x = pytorch_self(import), *y = x;
    double substitutes[] = {[IS_NAN] = pytorch_real(import, "nan", 0),
                            pytorch_real(import, "posinf", largest[x->type.element]),
                            pytorch_real(import, "neginf", -largest[x->type.element])};
    for (int kind = IS_NAN; kind <= IS_BELOW_ALL; kind++)
        y = BUILD(builder, OP_SELECT, classify(builder, x, kind),
                  build_scalar_like(builder, x, substitutes[kind]), y);
    return y;
}

const ImportRow pytorch_elementwise_functions_imports[] = {
    {"aten.abs", pytorch_import_unary, OP_ABS},
    {"aten.absolute", pytorch_import_unary, OP_ABS},
    {"aten.acos", pytorch_import_unary, OP_ACOS},
    {"aten.acosh", pytorch_import_unary, OP_ACOSH},
    {"aten.arccos", pytorch_import_unary, OP_ACOS},
    {"aten.arccosh", pytorch_import_unary, OP_ACOSH},
    {"aten.arcsin", pytorch_import_unary, OP_ASIN},
    {"aten.arcsinh", pytorch_import_unary, OP_ASINH},
    {"aten.arctan", pytorch_import_unary, OP_ATAN},
    {"aten.arctanh", pytorch_import_unary, OP_ATANH},
    {"aten.asin", pytorch_import_unary, OP_ASIN},
    {"aten.asinh", pytorch_import_unary, OP_ASINH},
    {"aten.atan", pytorch_import_unary, OP_ATAN},
    {"aten.atanh", pytorch_import_unary, OP_ATANH},
    {"aten.bitwise_not", pytorch_import_unary, OP_NOT},
    {"aten.ceil", pytorch_import_unary, OP_CEIL},
    {"aten.cos", pytorch_import_unary, OP_COS},
    {"aten.cosh", pytorch_import_unary, OP_COSH},
    {"aten.deg2rad", import_angle_unit, OP_MULTIPLY},
    {"aten.erf", pytorch_import_unary, OP_ERF},
    {"aten.erfc", pytorch_import_formula, .formula = "Erfc(self)"},
    {"aten.exp", pytorch_import_unary, OP_EXP},
    {"aten.exp2", pytorch_import_formula, .formula = "2^self"},
    {"aten.expm1", pytorch_import_unary, OP_EXPM1},
    {"aten.fix", import_truncate},
    {"aten.floor", pytorch_import_unary, OP_FLOOR},
    {"aten.frac", import_fraction},
    {"aten.isfinite", import_classify, IS_FINITE},
    {"aten.isinf", import_classify, IS_INFINITE},
    {"aten.isnan", import_classify, IS_NAN},
    {"aten.isneginf", import_classify, IS_BELOW_ALL},
    {"aten.isposinf", import_classify, IS_ABOVE_ALL},
    {"aten.isreal", import_filled_like_input, 1},
    {"aten.log", pytorch_import_unary, OP_LOG},
    {"aten.log10", pytorch_import_formula, .formula = "Log(self) / Log(10)"},
    {"aten.log1p", pytorch_import_unary, OP_LOG1P},
    {"aten.log2", pytorch_import_formula, .formula = "Log(self) / Log(2)"},
    {"aten.logit", import_logit},
    {"aten.nan_to_num", import_nan_to_number},
    {"aten.neg", pytorch_import_unary, OP_NEGATE},
    {"aten.negative", pytorch_import_unary, OP_NEGATE},
    {"aten.rad2deg", import_angle_unit, OP_DIVIDE},
    {"aten.reciprocal", pytorch_import_formula, .formula = "1 / self"},
    {"aten.round", import_round},
    {"aten.rsqrt", pytorch_import_unary, OP_RSQRT},
    {"aten.sgn", pytorch_import_unary, OP_SIGN},
    {"aten.sign", pytorch_import_unary, OP_SIGN},
    {"aten.sin", pytorch_import_unary, OP_SIN},
    {"aten.sinc", pytorch_import_formula, .formula = "t = pi * self; t == 0 ? 1 : Sin(t) / t"},
    {"aten.sinh", pytorch_import_unary, OP_SINH},
    {"aten.special_erf", pytorch_import_unary, OP_ERF},
    {"aten.special_erfc", pytorch_import_formula, .formula = "Erfc(self)"},
    {"aten.special_exp2", pytorch_import_formula, .formula = "2^self"},
    {"aten.special_expm1", pytorch_import_unary, OP_EXPM1},
    {"aten.special_log1p", pytorch_import_unary, OP_LOG1P},
    {"aten.special_logit", import_logit},
    {"aten.special_sinc", pytorch_import_formula,
     .formula = "t = pi * self; t == 0 ? 1 : Sin(t) / t"},
    {"aten.sqrt", pytorch_import_unary, OP_SQRT},
    {"aten.square", pytorch_import_formula, .formula = "self^2"},
    {"aten.tan", pytorch_import_unary, OP_TAN},
    {"aten.tanh", pytorch_import_unary, OP_TANH},
    {"aten.trunc", import_truncate},
    {NULL},
};
