// Elementwise operators. CNTK has only floats, so a truth is 0 or 1.
#include "build/formula.h"
#include "formats/cntk/read/reader.h"
#include "ops/ranges.h"
#include "passes/rewrite.h"

#include <math.h>

static Value *import_broadcast(Import *import) {
    cntk_align_inputs(import);
    return import_directly(import);
}

static Value *import_comparison(Import *import) {
    Value *truths = import_broadcast(import);
    return build_cast(import->builder, truths, import_input(import, 0)->type.element);
}

static Value *at_least(Builder *builder, Value *x, double low) {
    return value_range(x).low >= low ? x : build_clip(builder, x, low, INFINITY);
}

// CNTK keeps these three finite: the logarithm stops at -85.1, and the others give 0.
static Value *import_log(Import *import) {
    return BUILD(import->builder, OP_LOG,
                 at_least(import->builder, import_input(import, 0), exp(-85.1)));
}

static Value *import_sqrt(Import *import) {
    return BUILD(import->builder, OP_SQRT, at_least(import->builder, import_input(import, 0), 0));
}

static Value *import_guarded_reciprocal(Import *import) {
    RealRange range = value_range(import_input(import, 0));
    if (range.low > 0 || range.high < 0)
        return import_reciprocal(import);
    return FORMULA(import->builder, "x: x == 0 ? 0 : 1 / x", import_input(import, 0));
}

static Value *import_power(Import *import) {
    Value *x = cntk_align_inputs(import), *y = import_input(import, 1);
    if (value_range(y).low >= 0 || value_range(x).low > 0)
        return BUILD(import->builder, OP_POWER, x, y);
    return FORMULA(import->builder, "x y: x == 0 & y < 0 ? 0 : x^y", x, y);
}

static bool is_zero(const Value *value) {
    double real = 0;
    return value_rank(value) == 0 && value_is_uniform(value, &real) && real == 0;
}

static Value *import_log_plus(Import *import) {
    Value *x = cntk_align_inputs(import), *y = import_input(import, 1);
    if (is_zero(x) || is_zero(y))
        return BUILD(import->builder, OP_SOFTPLUS, is_zero(y) ? x : y);
    return FORMULA(import->builder, "x y: LogAddExp(x, y)", x, y);
}

static Value *import_elu(Import *import) {
    Attributes elu = {.slope = import_real(import, "alpha", 1),
                      .scale = import_real(import, "gamma", 1)};
    Value *x = import_input(import, 0);
    return elu.scale == 0 ? build_with_scalar(import->builder, OP_MULTIPLY, x, 0)
                          : BUILD_WITH(import->builder, OP_ELU, &elu, x);
}

static Value *import_hard_sigmoid(Import *import) {
    return BUILD_WITH(import->builder, OP_HARD_SIGMOID,
                      ATTRIBUTES(.slope = import_real(import, "alpha", 0),
                                 .intercept = import_real(import, "beta", 0)),
                      import_input(import, 0));
}

static Value *import_clip(Import *import) {
    Value *x = cntk_align_inputs(import);
    Value *low = import_input(import, 1), *high = import_input(import, 2);
    double bounds[2] = {0};
    if (!value_rank(low) && !value_rank(high) && value_is_uniform(low, &bounds[0]) &&
        value_is_uniform(high, &bounds[1]) && bounds[0] <= bounds[1])
        return build_clip(import->builder, x, bounds[0], bounds[1]);
    return FORMULA(import->builder, "x low high: x < low ? low : Minimum(x, high)", x, low, high);
}

// The library spells the lesser or greater of two, and every leaky ReLU, as a Select on a test.
static Value *raise_select(Builder *builder, const Node *test, Value *taken, Value *other) {
    if (!test || (test->op != OP_LESS && test->op != OP_GREATER))
        return NULL;
    Value *a = node_input(test, 0), *b = node_input(test, 1);
    if (a == taken && b == other)
        return BUILD(builder, test->op == OP_LESS ? OP_MINIMUM : OP_MAXIMUM, a, b);
    const Node *product = value_made_by(taken, OP_MULTIPLY);
    if (test->op != OP_LESS || !is_zero(b) || a != other || !product)
        return NULL;
    double slope = 0;
    if (match_scalar(product, &slope) == a)
        return BUILD_WITH(builder, OP_LEAKY_RELU, ATTRIBUTES(.slope = slope), a);
    Value *slopes = match_other(product, a);
    return slopes ? BUILD(builder, OP_PRELU, a, slopes) : NULL;
}

static Value *import_select(Import *import) {
    Builder *builder = import->builder;
    Value *condition = cntk_align_inputs(import);
    Value *taken = import_input(import, 1), *other = import_input(import, 2);
    const Node *cast = value_made_by(condition, OP_CAST);
    condition = cast && node_input(cast, 0)->type.element == ELEMENT_BOOL
                    ? node_input(cast, 0)
                    : build_with_scalar(builder, OP_NOT_EQUAL, condition, 0);
    Value *raised = raise_select(builder, condition->producer, taken, other);
    return raised ? raised : BUILD(builder, OP_SELECT, condition, taken, other);
}

static Value *import_dropout(Import *import) {
    import_ignore(import, "rngSeed rngOffset");
    return BUILD_WITH(import->builder, OP_DROPOUT,
                      ATTRIBUTES(.rate = import_real(import, "dropoutRate", 0)),
                      import_input(import, 0));
}

static Value *import_stop_gradient(Import *import) {
    Value *x = import_identity(import);
    return x->handle ? x : BUILD(import->builder, OP_STOP_GRADIENT, x);
}

static Value *import_cast(Import *import) {
    return build_cast(import->builder, import_input(import, 0),
                      cntk_element(import->context, import_integer(import, "newDataType", 0)));
}

static Value *import_filled(Import *import) {
    const Value *x = import_input(import, 0);
    return build_filled(import->builder, x->type.element, value_shape(x),
                        import_real(import, "fillValue", 0));
}

const ImportRow cntk_elementwise_imports[] = {
    {"Abs", import_directly, OP_ABS},
    {"Acos", import_directly, OP_ACOS},
    {"Asin", import_directly, OP_ASIN},
    {"Asinh", import_directly, OP_ASINH},
    {"Atan", import_directly, OP_ATAN},
    {"Atanh", import_directly, OP_ATANH},
    {"Cos", import_directly, OP_COS},
    {"Cosh", import_directly, OP_COSH},
    {"Exp", import_directly, OP_EXP},
    {"Floor", import_directly, OP_FLOOR},
    {"Negate", import_directly, OP_NEGATE},
    {"Sigmoid", import_directly, OP_SIGMOID},
    {"Sin", import_directly, OP_SIN},
    {"Sinh", import_directly, OP_SINH},
    {"StableSigmoid", import_directly, OP_SIGMOID},
    {"Tan", import_directly, OP_TAN},
    {"Tanh", import_directly, OP_TANH},
    {"Log", import_log},
    {"Sqrt", import_sqrt},
    {"Reciprocal", import_guarded_reciprocal},
    {"ReLU", import_relu},
    {"ELU", import_elu},
    {"SELU", import_elu},
    {"HardSigmoid", import_hard_sigmoid},
    {"Plus", import_broadcast, OP_ADD},
    {"Minus", import_broadcast, OP_SUBTRACT},
    {"ElementTimes", import_broadcast, OP_MULTIPLY},
    {"Pow", import_power},
    {"LogPlus", import_log_plus},
    {"Equal", import_comparison, OP_EQUAL},
    {"NotEqual", import_comparison, OP_NOT_EQUAL},
    {"Less", import_comparison, OP_LESS},
    {"LessEqual", import_comparison, OP_LESS_EQUAL},
    {"Greater", import_comparison, OP_GREATER},
    {"GreaterEqual", import_comparison, OP_GREATER_EQUAL},
    {"Clip", import_clip},
    {"Select", import_select},
    {"Dropout", import_dropout},
    {"StopGradient", import_stop_gradient},
    {"NoOp", import_identity},
    {"Pass", import_identity},
    {"Cast", import_cast},
    {"ConstantOp", import_filled},
    {0},
};
