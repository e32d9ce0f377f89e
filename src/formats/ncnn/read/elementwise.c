// Activations and arithmetic.
#include "build/formula.h"
#include "formats/ncnn/read/reader.h"

#include <float.h>
#include <math.h>

// In a row's formula, x is the input, and `key0` is the setting with the key 0.
static Value *find_setting(void *user, const char *name) {
    Import *import = user;
    int64_t key = 0;
    if (string_equal(name, "x"))
        return import_input(import, 0);
    bool is_set = string_starts_with(name, "key") && string_to_integer(name + 3, &key) &&
                  ncnn_has(import, (int)key);
    return is_set ? build_scalar(import->builder, ELEMENT_FLOAT32, ncnn_real(import, (int)key, 0))
                  : NULL;
}

static Value *import_by_formula(Import *import) {
    return build_formula_in(&(FormulaScope){import->builder, ELEMENT_FLOAT32, find_setting, import},
                            import->row->formula);
}

static Value *build_leaky(Builder *builder, Value *x, double slope) {
    return slope == 0 ? build_relu(builder, x)
                      : BUILD_WITH(builder, OP_LEAKY_RELU, ATTRIBUTES(.slope = slope), x);
}

// The largest float stands for no bound, also when it was printed with seven digits.
static Value *build_bounded(Builder *builder, Value *x, double low, double high) {
    const double largest = 3.402823e38;
    return build_clip(builder, x, low <= -largest ? -INFINITY : low,
                      high >= largest ? INFINITY : high);
}

// Files have 1 / 6 with six or seven digits.
static Value *build_hard(Import *import, Value *x, double slope, double intercept, bool is_swish) {
    Builder *builder = import->builder;
    REQUIRE(import->context, slope > 0, "its slope must be positive");
    slope = fabs(slope - 1.0 / 6) < 4e-7 ? 1.0 / 6 : slope;
    if (is_swish && slope == 1.0 / 6 && intercept == 0.5)
        return BUILD(builder, OP_HARD_SWISH, x);
    Value *gate =
        BUILD_WITH(builder, OP_HARD_SIGMOID, ATTRIBUTES(.slope = slope, .intercept = intercept), x);
    return is_swish ? BUILD(builder, OP_MULTIPLY, x, gate) : gate;
}

Value *ncnn_activated(Import *import, Value *x) {
    static const size_t counts[] = {
        [NCNN_FUSED_LEAKY] = 1, [NCNN_FUSED_CLIP] = 2, [NCNN_FUSED_HARD_SWISH] = 2};
    Builder *builder = import->builder;
    int kind = ncnn_choice(import, NCNN_KEY_ACTIVATION, 0, COUNT_OF(counts));
    Reals numbers = ncnn_reals(import, NCNN_KEY_ACTIVATION_NUMBERS);
    REQUIRE(import->context, numbers.count >= counts[kind],
            "its activation needs %zu numbers in the setting %d", counts[kind],
            NCNN_KEY_ACTIVATION_NUMBERS);
    switch (kind) {
    case NCNN_FUSED_NONE:
        return x;
    case NCNN_FUSED_CLIP:
        return build_bounded(builder, x, numbers.items[0], numbers.items[1]);
    case NCNN_FUSED_SIGMOID:
    case NCNN_FUSED_MISH:
        return BUILD(builder, kind == NCNN_FUSED_MISH ? OP_MISH : OP_SIGMOID, x);
    case NCNN_FUSED_HARD_SWISH:
        return build_hard(import, x, numbers.items[0], numbers.items[1], true);
    default:
        return build_leaky(builder, x, kind == NCNN_FUSED_LEAKY ? numbers.items[0] : 0);
    }
}

static Value *import_leaky(Import *import) {
    return build_leaky(import->builder, import_input(import, 0), ncnn_real(import, 0, 0));
}

static Value *import_clip(Import *import) {
    return build_bounded(import->builder, import_input(import, 0), ncnn_real(import, 0, -FLT_MAX),
                         ncnn_real(import, 1, FLT_MAX));
}

static Value *import_hard(Import *import) {
    return build_hard(import, import_input(import, 0), ncnn_real(import, 0, 0.2F),
                      ncnn_real(import, 1, 0.5), import->variant);
}

static Value *import_elu(Import *import) {
    bool is_scaled = import->variant;
    Attributes with = {.slope = ncnn_real(import, 0, is_scaled ? 1.67326324F : 0.1F),
                       .scale = is_scaled ? ncnn_real(import, 1, 1.050700987F) : 1};
    return BUILD_WITH(import->builder, OP_ELU, &with, import_input(import, 0));
}

static Value *import_celu(Import *import) {
    Builder *builder = import->builder;
    double scale = ncnn_real(import, 0, 1);
    REQUIRE(import->context, scale > 0, "its setting 0 must be positive");
    return BUILD_WITH(builder, OP_ELU, ATTRIBUTES(.slope = 1, .scale = scale),
                      build_with_scalar(builder, OP_DIVIDE, import_input(import, 0), scale));
}

static Value *import_gelu(Import *import) {
    return BUILD_WITH(import->builder, OP_GELU, ATTRIBUTES(.approximate = ncnn_int(import, 0, 0)),
                      import_input(import, 0));
}

// Exp, Log and Power apply to x * scale + shift. A base of -1 is e.
static Value *import_of_affine(Import *import) {
    Builder *builder = import->builder;
    Operator op = (Operator)import->variant;
    double first = ncnn_real(import, 0, op == OP_POWER ? 1 : -1);
    double scale = ncnn_real(import, 1, 1), shift = ncnn_real(import, 2, 0);
    Value *x = import_input(import, 0);
    x = scale == 1 ? x : build_with_scalar(builder, OP_MULTIPLY, x, scale);
    x = shift == 0 ? x : build_with_scalar(builder, OP_ADD, x, shift);
    if (op == OP_POWER)
        return first == 1 ? x : build_with_scalar(builder, op, x, first);
    if (first == -1)
        return BUILD(builder, op, x);
    return op == OP_EXP ? build_scalar_with(builder, OP_POWER, first, x)
                        : build_with_scalar(builder, OP_DIVIDE, BUILD(builder, op, x), log(first));
}

static Value *import_unary(Import *import) {
    static const char *const formulas[] = {
        "Abs(x)",   "-x",       "Floor(x)",         "Ceil(x)",  "x * x",
        "Sqrt(x)",  "Rsqrt(x)", "Exp(x)",           "Log(x)",   "Sin(x)",
        "Cos(x)",   "Tan(x)",   "Asin(x)",          "Acos(x)",  "Atan(x)",
        "1 / x",    "Tanh(x)",  "Log(x) / Log(10)", "Round(x)", "Sign(x) * Floor(Abs(x))",
        "Sign(x)",  "Expm1(x)", "Sinh(x)",          "Asinh(x)", "Cosh(x)",
        "Acosh(x)", "Atanh(x)", "Log1p(x)"};
    return build_formula_in(&(FormulaScope){import->builder, ELEMENT_FLOAT32, find_setting, import},
                            formulas[ncnn_choice(import, 0, 0, COUNT_OF(formulas))]);
}

// Unlike NumPy, ncnn aligns the outer axes. Only a vector that doesn't fit there goes to the last.
static Value *aligned(Import *import, Value *x, const Value *other) {
    int rank = value_rank(other), own = value_rank(x);
    if (own >= rank)
        return x;
    bool is_first = own > 2 || dim_equal(value_dim(x, 1), value_dim(other, 1));
    return build_unsqueeze(import->builder, x,
                           is_first ? axes_range(own, rank) : axes_range(1, rank - 1));
}

static Value *import_binary(Import *import) {
    static const char *const formulas[] = {"a b: a + b",
                                           "a b: a - b",
                                           "a b: a * b",
                                           "a b: a / b",
                                           "a b: Maximum(a, b)",
                                           "a b: Minimum(a, b)",
                                           "a b: Power(a, b)",
                                           "a b: b - a",
                                           "a b: b / a",
                                           "a b: Power(b, a)",
                                           "a b: Atan2(a, b)",
                                           "a b: Atan2(b, a)",
                                           "a b: Remainder(a, b)",
                                           "a b: Remainder(b, a)",
                                           "a b: Maximum(a, b) + Softplus(-Abs(a - b))",
                                           "a b: Floor(a / b)",
                                           "a b: Floor(b / a)",
                                           "a b: a - Round(a / b) * b",
                                           "a b: b - Round(b / a) * a"};
    const char *formula = formulas[ncnn_choice(import, 0, 0, COUNT_OF(formulas))];
    Value *a = import_input(import, 0);
    Value *number = build_scalar_like(import->builder, a, ncnn_real(import, 2, 0));
    if (ncnn_int(import, 1, 0))
        return FORMULA(import->builder, formula, a, number);
    Value *b = import_input(import, 1);
    return FORMULA(import->builder, formula, aligned(import, a, b), aligned(import, b, a));
}

static Value *import_eltwise(Import *import) {
    static const Operator kinds[] = {OP_MULTIPLY, OP_ADD, OP_MAXIMUM};
    Operator op = kinds[ncnn_choice(import, 0, 0, COUNT_OF(kinds))];
    Reals factors = ncnn_reals(import, 1);
    REQUIRE(import->context, !factors.count || factors.count >= (size_t)import->input_count,
            "it needs a coefficient for each input");
    for (int i = 0; i < import->input_count; i++) {
        Value *x = import_input(import, i);
        REQUIRE(import->context, shape_may_equal(value_shape(x), value_shape(import->inputs[0])),
                "its inputs must have one shape, but are %s and %s",
                shape_text(import->context, value_shape(import->inputs[0])),
                shape_text(import->context, value_shape(x)));
        if (op == OP_ADD && factors.count && factors.items[i] != 1)
            import->inputs[i] =
                build_with_scalar(import->builder, OP_MULTIPLY, x, factors.items[i]);
    }
    return import_combined(import, op);
}

// The next bare weights, one for each place along the blob's first axis.
static Value *channel_floats(Import *import, WeightRole role) {
    return build_along_axis(import->builder,
                            ncnn_floats(import, role, SIZES(ncnn_positive(import, 0, 0))), 1,
                            value_rank(import_input(import, 0)));
}

static Value *import_by_channel(Import *import) {
    Operator op = (Operator)import->variant;
    return BUILD(import->builder, op, import_input(import, 0),
                 channel_floats(import, op == OP_PRELU ? WEIGHT_SLOPE : WEIGHT_OFFSET));
}

static Value *import_scale(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    if (ncnn_int(import, 0, 0) == NCNN_UNSET)
        return BUILD(builder, OP_MULTIPLY, x,
                     build_along_axis(builder, build_vector(builder, import_input(import, 1)), 1,
                                      value_rank(x)));
    Value *factors = channel_floats(import, WEIGHT_FACTOR);
    return build_affine(builder, x, factors,
                        ncnn_int(import, 1, 0) ? channel_floats(import, WEIGHT_OFFSET) : NULL);
}

static Value *import_glu(Import *import) {
    Value *x = import_input(import, 0);
    Value *halves =
        build_split_evenly(import->builder, x, ncnn_axis(import, x, ncnn_int(import, 0, 0)), 2);
    return FORMULA(import->builder, "a b: a * Sigmoid(b)", value_item(halves, 0),
                   value_item(halves, 1));
}

const ImportRow ncnn_elementwise_imports[] = {
    {"AbsVal", import_directly, OP_ABS},
    {"Bias", import_by_channel, OP_ADD},
    {"BinaryOp", import_binary},
    {"BNLL", import_directly, OP_SOFTPLUS},
    {"CELU", import_celu},
    {"Clip", import_clip},
    {"Dropout", import_by_formula, .formula = "key0 ?= 1; x * key0"},
    {"Eltwise", import_eltwise},
    {"ELU", import_elu, false},
    {"Erf", import_directly, OP_ERF},
    {"Exp", import_of_affine, OP_EXP},
    {"GELU", import_gelu},
    {"GLU", import_glu},
    {"HardSigmoid", import_hard, false},
    {"HardSwish", import_hard, true},
    {"Log", import_of_affine, OP_LOG},
    {"Mish", import_directly, OP_MISH},
    {"Power", import_of_affine, OP_POWER},
    {"PReLU", import_by_channel, OP_PRELU},
    {"ReLU", import_leaky},
    {"Scale", import_scale},
    {"SELU", import_elu, true},
    {"Shrink", import_by_formula,
     .formula = "key0 ?= 0; key1 ?= 0.5; x < -key1 ? x + key0 : x > key1 ? x - key0 : 0"},
    {"Sigmoid", import_directly, OP_SIGMOID},
    {"Softplus", import_directly, OP_SOFTPLUS},
    {"Swish", import_directly, OP_SILU},
    {"TanH", import_directly, OP_TANH},
    {"Threshold", import_by_formula, .formula = "key0 ?= 0; Number(x > key0)"},
    {"UnaryOp", import_unary},
    {0},
};
