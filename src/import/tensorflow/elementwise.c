// Operators that work on each element by itself.
#include "import/complex.h"
#include "import/tensorflow/operators.h"

#include <math.h>

static Value *import_leaky_relu(Import *import) {
    return BUILD_WITH(import->builder, OP_LEAKY_RELU,
                      ATTRIBUTES(.slope = import_real(import, "alpha", 0.2F)),
                      import_input(import, 0));
}

static Value *import_elu(Import *import) {
    static const Attributes plain = {.slope = 1},
                            scaled = {.slope = 1.6732632423543772, .scale = 1.0507009873554805};
    return BUILD_WITH(import->builder, OP_ELU, import->variant ? &scaled : &plain,
                      import_input(import, 0));
}

static Value *import_erfc(Import *import) {
    Builder *builder = import->builder;
    return build_scalar_with(builder, OP_SUBTRACT, 1,
                             BUILD(builder, OP_ERF, import_input(import, 0)));
}

static Value *import_is_nan(Import *import) {
    return BUILD(import->builder, OP_NOT_EQUAL, import_input(import, 0), import_input(import, 0));
}

static Value *import_compared_to_infinity(Import *import) {
    Value *magnitude = BUILD(import->builder, OP_ABS, import_input(import, 0));
    return build_with_scalar(import->builder, (Operator)import->variant, magnitude, INFINITY);
}

static Value *zero_where_zero(Builder *builder, Value *tested, Value *result) {
    return BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_EQUAL, tested, 0),
                 build_scalar_like(builder, result, 0), result);
}

static Value *import_no_nan(Import *import) {
    return zero_where_zero(import->builder, import_input(import, 1), import_directly(import));
}

static Value *import_x_divided_by_y(Import *import) {
    return zero_where_zero(import->builder, import_input(import, 0), import_directly(import));
}

static Value *import_x_log_y(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *y = import_input(import, 1);
    Value *log = BUILD(builder, import->variant ? OP_LOG1P : OP_LOG, y);
    return zero_where_zero(builder, x, BUILD(builder, OP_MULTIPLY, x, log));
}

static Value *import_truncating_divide(Import *import) {
    return build_truncated(import->builder, import_directly(import));
}

static Value *import_approximately_equal(Import *import) {
    Value *distance = BUILD(import->builder, OP_ABS, import_directly(import));
    return build_with_scalar(import->builder, OP_LESS, distance,
                             import_real(import, "tolerance", 1e-5F));
}

static Value *import_sum_of_all(Import *import) {
    import_ignore(import, "shape");
    return import_combined(import, OP_ADD);
}

// The first version matches a vector of conditions with the first axis.
static Value *import_select(Import *import) {
    Value *condition = import_input(import, 0), *x = import_input(import, 1);
    if (value_rank(condition) == 1 && value_rank(x) > 1)
        condition = build_along_axis(import->builder, condition, 0, value_rank(x));
    return BUILD(import->builder, OP_SELECT, condition, x, import_input(import, 2));
}

static Value *import_clip(Import *import) {
    Builder *builder = import->builder;
    Value *below = BUILD(builder, OP_MINIMUM, import_input(import, 0), import_input(import, 2));
    return BUILD(builder, OP_MAXIMUM, below, import_input(import, 1));
}

static Value *import_cast(Import *import) {
    Value *x = complex_input(import, 0);
    Element part = tensorflow_part_element(import_integer(import, "DstT", 0));
    if (part) {
        import_ignore(import, "Truncate");
        return build_complex_cast(import->builder, x, part);
    }
    x = complex_parts(x).real;
    Element element = tensorflow_element_attribute(import, "DstT", ELEMENT_NONE);
    REQUIRE(import->context,
            !import_flag(import, "Truncate", false) || !element_is_float(element) ||
                element_holds(element, x->type.element),
            "a cast that truncates instead of rounding is not supported");
    return build_cast(import->builder, x, element);
}

// The number of boundaries that x has reached.
static Value *import_bucketize(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Reals reals = import_reals(import, "boundaries");
    Element element = element_is_float(x->type.element) ? x->type.element : ELEMENT_FLOAT32;
    Axes last = AXIS(value_rank(x));
    Value *reached = BUILD(
        builder, OP_GREATER_EQUAL, build_unsqueeze(builder, build_cast(builder, x, element), last),
        build_reals(builder, element, &SHAPE(dim_of((int64_t)reals.count)), reals.items));
    return build_reduce(builder, build_cast(builder, reached, ELEMENT_INT32), REDUCTION_SUM, last,
                        false);
}

const ImportRow tensorflow_shared_elementwise_imports[] = {
    {"Abs", import_directly, OP_ABS},
    {"Neg", import_directly, OP_NEGATE},
    {"Sign", import_directly, OP_SIGN},
    {"Floor", import_directly, OP_FLOOR},
    {"Ceil", import_directly, OP_CEIL},
    {"Round", import_directly, OP_ROUND},
    {"Rint", import_directly, OP_ROUND},
    {"Sqrt", import_directly, OP_SQRT},
    {"Rsqrt", import_directly, OP_RSQRT},
    {"Exp", import_directly, OP_EXP},
    {"Log", import_directly, OP_LOG},
    {"Sin", import_directly, OP_SIN},
    {"Cos", import_directly, OP_COS},
    {"Tan", import_directly, OP_TAN},
    {"Asin", import_directly, OP_ASIN},
    {"Acos", import_directly, OP_ACOS},
    {"Atan", import_directly, OP_ATAN},
    {"Sinh", import_directly, OP_SINH},
    {"Cosh", import_directly, OP_COSH},
    {"Tanh", import_directly, OP_TANH},
    {"Asinh", import_directly, OP_ASINH},
    {"Acosh", import_directly, OP_ACOSH},
    {"Atanh", import_directly, OP_ATANH},
    {"Erf", import_directly, OP_ERF},
    {"Sigmoid", import_directly, OP_SIGMOID},
    {"Softplus", import_directly, OP_SOFTPLUS},
    {"Softsign", import_directly, OP_SOFTSIGN},
    {"LogicalNot", import_directly, OP_NOT},
    {"Invert", import_directly, OP_NOT},
    {"Relu", import_relu, 0},
    {"Relu6", import_relu, 6},
    {"LeakyRelu", import_leaky_relu, 0},
    {"Elu", import_elu, false},
    {"Selu", import_elu, true},
    {"Square", import_squared_input, 0},
    {"Reciprocal", import_reciprocal, 0},
    {"Inv", import_reciprocal, 0},
    {"Log1p", import_directly, OP_LOG1P},
    {"Expm1", import_directly, OP_EXPM1},
    {"Erfc", import_erfc, 0},
    {"IsNan", import_is_nan, 0},
    {"IsInf", import_compared_to_infinity, OP_EQUAL},
    {"IsFinite", import_compared_to_infinity, OP_LESS},

    {"Add", import_directly, OP_ADD},
    {"AddV2", import_directly, OP_ADD},
    {"Sub", import_directly, OP_SUBTRACT},
    {"Mul", import_directly, OP_MULTIPLY},
    {"Div", import_directly, OP_DIVIDE},
    {"RealDiv", import_directly, OP_DIVIDE},
    {"TruncateDiv", import_truncating_divide, OP_DIVIDE},
    {"Mod", import_directly, OP_REMAINDER},
    {"TruncateMod", import_directly, OP_REMAINDER},
    {"FloorDiv", import_directly, OP_FLOOR_DIVIDE},
    {"FloorMod", import_directly, OP_FLOOR_MODULO},
    {"Pow", import_directly, OP_POWER},
    {"Minimum", import_directly, OP_MINIMUM},
    {"Maximum", import_directly, OP_MAXIMUM},
    {"Atan2", import_directly, OP_ATAN2},
    {"SquaredDifference", import_directly, OP_SQUARED_DIFFERENCE},
    {"LogicalAnd", import_directly, OP_AND},
    {"LogicalOr", import_directly, OP_OR},
    {"BitwiseAnd", import_directly, OP_AND},
    {"BitwiseOr", import_directly, OP_OR},
    {"BitwiseXor", import_directly, OP_XOR},
    {"LeftShift", import_directly, OP_SHIFT_LEFT},
    {"RightShift", import_directly, OP_SHIFT_RIGHT},
    {"Equal", import_directly, OP_EQUAL},
    {"NotEqual", import_directly, OP_NOT_EQUAL},
    {"Less", import_directly, OP_LESS},
    {"LessEqual", import_directly, OP_LESS_EQUAL},
    {"Greater", import_directly, OP_GREATER},
    {"GreaterEqual", import_directly, OP_GREATER_EQUAL},
    {"ApproximateEqual", import_approximately_equal, OP_SUBTRACT},
    {"DivNoNan", import_no_nan, OP_DIVIDE},
    {"MulNoNan", import_no_nan, OP_MULTIPLY},
    {"Xdivy", import_x_divided_by_y, OP_DIVIDE},
    {"Xlogy", import_x_log_y, false},
    {"Xlog1py", import_x_log_y, true},

    {"AddN", import_sum_of_all, 0},
    {"AccumulateNV2", import_sum_of_all, 0},
    {"Select", import_select, 0},
    {"SelectV2", import_directly, OP_SELECT},
    {"ClipByValue", import_clip, 0},
    {"Cast", import_cast, 0},
    {"Bucketize", import_bucketize, 0},
    {"Lgamma", import_formula, .formula = "LogGamma(x)"},
    {"Digamma", import_formula, .formula = "Digamma(x)"},
    {"Erfinv", import_formula, .formula = "InverseErf(x)"},
    {0},
};
