// Arithmetic, comparisons and activations.
#include "build/formula.h"
#include "formats/paddle/read/reader.h"

#include <float.h>
#include <math.h>

// Above this, softplus(x) is x in float32.
#define HARMLESS_THRESHOLD 15

static Element promoted(Element a, Element b) {
    if (element_is_float(a) != element_is_float(b))
        return element_is_float(a) ? a : b;
    return element_bits(a) >= element_bits(b) ? a : b;
}

// The protobuf generation aligns the operand of lower rank with the other from `axis` on.
static Value *aligned(Builder *builder, Value *x, int rank, int axis) {
    if (axis == -1 || value_rank(x) >= rank || value_rank(x) == 0)
        return x;
    Shape shape = *value_shape(x);
    int wanted = rank - axis_checked(builder->context, axis, rank);
    while (shape.rank > wanted && dim_is(shape.dims[shape.rank - 1], 1))
        shape.dims[--shape.rank] = dim_of(0);
    REQUIRE(builder->context, shape.rank <= wanted, "an operand doesn't fit from axis %d on", axis);
    while (shape.rank < wanted)
        shape_append(builder->context, &shape, dim_of(1));
    return build_reshape(builder, x, shape);
}

static Value *combined(Import *import, Element element) {
    Builder *builder = import->builder;
    Value *x = build_cast(builder, import_input(import, 0), element);
    Value *y = build_cast(builder, import_input(import, 1), element);
    int axis = import_int(import, "axis", -1), rank = MAXIMUM(value_rank(x), value_rank(y));
    return BUILD(builder, (Operator)import->variant, aligned(builder, x, rank, axis),
                 aligned(builder, y, rank, axis));
}

static Value *import_binary(Import *import) {
    return combined(import, promoted(import_input(import, 0)->type.element,
                                     import_input(import, 1)->type.element));
}

// Any number that isn't zero is true.
static Value *import_logical(Import *import) {
    return combined(import, ELEMENT_BOOL);
}

static Value *import_logical_not(Import *import) {
    return BUILD(import->builder, OP_NOT,
                 build_cast(import->builder, import_input(import, 0), ELEMENT_BOOL));
}

static Value *import_add_n(Import *import) {
    Values terms = paddle_list(import, 0);
    Value *sum = NULL;
    FOR_EACH (Value *, term, terms)
        sum = build_present(import->builder, OP_ADD, sum, term);
    REQUIRE(import->context, sum, "it has nothing to add");
    return sum;
}

// An operand that would change nothing is left out.
static Value *unless_uniform(Value *x, double neutral) {
    double real = 0;
    return value_is_uniform(x, &real) && real == neutral ? NULL : x;
}

static Value *import_scale(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Value *scale = unless_uniform(paddle_scalar(import, 1, "scale", x->type.element, 1), 1);
    Value *bias = unless_uniform(paddle_scalar(import, 2, "bias", x->type.element, 0), 0);
    if (import_flag(import, "bias_after_scale", true))
        return build_affine(builder, x, scale, bias);
    return build_affine(builder, build_affine(builder, x, NULL, bias), scale, NULL);
}

static Value *import_with_setting(Import *import) {
    Value *x = import_input(import, 0);
    bool is_power = import->variant == OP_POWER;
    Value *y = paddle_scalar(import, 1, is_power ? "y" : "value", x->type.element, 1);
    return FORMULA(import->builder, is_power ? "x y: x^y" : "x y: x + y", x, y);
}

// A side without a bound has the largest number of its type.
static Value *import_clip(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Value *low = paddle_scalar(import, 1, "min", ELEMENT_FLOAT64, -INFINITY);
    Value *high = paddle_scalar(import, 2, "max", ELEMENT_FLOAT64, INFINITY);
    double bounds[2], largest = element_is_float(x->type.element) ? FLT_MAX : (double)INT32_MAX;
    bool is_known[] = {value_is_uniform(low, &bounds[0]), value_is_uniform(high, &bounds[1])};
    for (int i = 0; i < 2; i++) {
        if (!is_known[i] || (i ? bounds[i] : -bounds[i]) >= largest)
            bounds[i] = i ? INFINITY : -INFINITY;
        else if (!element_is_float(x->type.element))
            bounds[i] = trunc(bounds[i]);
    }
    x = build_clip(builder, x, bounds[0], bounds[1]);
    for (int i = 0; i < 2; i++)
        if (!is_known[i])
            x = BUILD(builder, i ? OP_MINIMUM : OP_MAXIMUM, x,
                      paddle_scalar(import, 1 + i, "", x->type.element, 0));
    return x;
}

static Value *import_cast(Import *import) {
    return build_cast(import->builder, import_input(import, 0),
                      paddle_element(import, "dtype", ELEMENT_NONE));
}

// Release 2 takes a tie away from zero, and release 3 to the even number.
static Value *import_round(Import *import) {
    Value *x = import_input(import, 0);
    REQUIRE(import->context, !import_integer(import, "decimals", 0),
            "nnferry rounds only to whole numbers");
    if (!element_is_float(x->type.element))
        return x;
    return FORMULA(import->builder,
                   paddle_is_protobuf(import)
                       ? "x: r = Round(x); Abs(x - r) == 0.5 ? x + Sign(x) * 0.5 : r"
                       : "x: Round(x)",
                   x);
}

static Value *import_dropout(Import *import) {
    static const char *const modes[] = {"downgrade_in_infer", "upscale_in_train", NULL};
    Value *x = import_input(import, 0);
    import_ignore(import, "seed fix_seed");
    double rate = 0;
    REQUIRE(import->context,
            value_is_uniform(paddle_scalar(import, 2, "p", ELEMENT_FLOAT64, 0.5), &rate),
            "its rate must be constant");
    REQUIRE(
        import->context, import_flag(import, "is_test", true) || rate == 0,
        "it drops numbers at random, as in training; call the model's eval() before exporting it");
    if (import_choice(import, "mode", modes, 0) == 0)
        return build_with_scalar(import->builder, OP_MULTIPLY, x, 1 - rate);
    return BUILD_WITH(import->builder, OP_DROPOUT, ATTRIBUTES(.rate = rate), x);
}

// Activations

static Value *activated(Import *import, Operator op, const Attributes *attributes) {
    return BUILD_WITH(import->builder, op, attributes, import_input(import, 0));
}

static Value *import_relu6(Import *import) {
    return activated(import, OP_CLIP, ATTRIBUTES(.high = import_real(import, "threshold", 6)));
}

static Value *import_hardtanh(Import *import) {
    return activated(import, OP_CLIP,
                     ATTRIBUTES(.low = import_real(import, "t_min", 0),
                                .high = import_real(import, "t_max", 24)));
}

static Value *import_leaky_relu(Import *import) {
    return activated(import, OP_LEAKY_RELU,
                     ATTRIBUTES(.slope = import_real(import, "negative_slope", 0.02)));
}

static Value *import_elu(Import *import) {
    return activated(import, OP_ELU,
                     ATTRIBUTES(.slope = import_real(import, "alpha", 1),
                                .scale = import_real(import, "scale", 1)));
}

static Value *import_gelu(Import *import) {
    return activated(import, OP_GELU,
                     ATTRIBUTES(.approximate = import_flag(import, "approximate", false)));
}

static Value *import_hardsigmoid(Import *import) {
    return activated(import, OP_HARD_SIGMOID,
                     ATTRIBUTES(.slope = import_real(import, "slope", 0.2),
                                .intercept = import_real(import, "offset", 0.5)));
}

// These are the row's operator at their usual settings, and else its formula.
static Value *usual_or_formula(Import *import, bool is_usual) {
    return is_usual ? activated(import, (Operator)import->variant, NULL) : import_formula(import);
}

static Value *import_hardswish(Import *import) {
    return usual_or_formula(import, import_real(import, "threshold", 6) == 6 &&
                                        import_real(import, "scale", 6) == 6 &&
                                        import_real(import, "offset", 3) == 3);
}

static Value *import_swish(Import *import) {
    return usual_or_formula(import, import_real(import, "beta", 1) == 1);
}

static Value *import_softplus(Import *import) {
    return usual_or_formula(import, import_real(import, "beta", 1) == 1 &&
                                        import_real(import, "threshold", 20) >= HARMLESS_THRESHOLD);
}

static Value *import_mish(Import *import) {
    return usual_or_formula(import, import_real(import, "lambda", 20) >= HARMLESS_THRESHOLD);
}

static Value *import_prelu(Import *import) {
    enum { ALL, CHANNEL, EACH };
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *slopes = import_input(import, 1);
    int axis = paddle_is_channels_last(import, "data_format") ? -1 : 1;
    int mode =
        import_choice(import, "mode", (const char *[]){"all", "channel", "element", NULL}, ALL);
    if (mode == CHANNEL)
        slopes = build_along_axis(builder, slopes, axis, value_rank(x));
    else
        slopes = build_reshape(builder, slopes,
                               mode == EACH ? shape_without(value_shape(x), AXIS(0)) : (Shape){0});
    return BUILD(builder, OP_PRELU, x, slopes);
}

static Value *import_masked_fill(Import *import) {
    Value *x = import_input(import, 0);
    return BUILD(import->builder, OP_SELECT, import_input(import, 1),
                 build_cast(import->builder, import_input(import, 2), x->type.element), x);
}

const ImportRow paddle_elementwise_imports[] = {
    {"abs", import_directly, OP_ABS},
    {"acos", import_directly, OP_ACOS},
    {"acosh", import_directly, OP_ACOSH},
    {"asin", import_directly, OP_ASIN},
    {"asinh", import_directly, OP_ASINH},
    {"atan", import_directly, OP_ATAN},
    {"atanh", import_directly, OP_ATANH},
    {"bitwise_not", import_directly, OP_NOT},
    {"ceil", import_directly, OP_CEIL},
    {"cos", import_directly, OP_COS},
    {"cosh", import_directly, OP_COSH},
    {"erf", import_directly, OP_ERF},
    {"exp", import_directly, OP_EXP},
    {"expm1", import_directly, OP_EXPM1},
    {"floor", import_directly, OP_FLOOR},
    {"log", import_directly, OP_LOG},
    {"log1p", import_directly, OP_LOG1P},
    {"rsqrt", import_directly, OP_RSQRT},
    {"sigmoid", import_directly, OP_SIGMOID},
    {"sign", import_directly, OP_SIGN},
    {"silu", import_directly, OP_SILU},
    {"sin", import_directly, OP_SIN},
    {"sinh", import_directly, OP_SINH},
    {"softsign", import_directly, OP_SOFTSIGN},
    {"sqrt", import_directly, OP_SQRT},
    {"tan", import_directly, OP_TAN},
    {"tanh", import_directly, OP_TANH},
    {"where", import_directly, OP_SELECT},
    {"reciprocal", import_reciprocal},
    {"square", import_squared_input},
    {"round", import_round},
    {"logical_not", import_logical_not},
    {"trunc", import_formula, .formula = "Sign(x) * Floor(Abs(x))"},
    {"isnan", import_formula, .formula = "IsNan(x)"},
    {"isinf", import_formula, .formula = "Abs(x) == inf"},
    {"isfinite", import_formula, .formula = "Abs(x) < inf"},
    {"log2", import_formula, .formula = "Log(x) / Log(2)"},
    {"log10", import_formula, .formula = "Log(x) / Log(10)"},

    {"add", import_binary, OP_ADD},
    {"subtract", import_binary, OP_SUBTRACT},
    {"multiply", import_binary, OP_MULTIPLY},
    {"divide", import_binary, OP_DIVIDE},
    {"floor_divide", import_binary, OP_FLOOR_DIVIDE},
    {"remainder", import_binary, OP_FLOOR_MODULO},
    {"elementwise_pow", import_binary, OP_POWER},
    {"minimum", import_binary, OP_MINIMUM},
    {"maximum", import_binary, OP_MAXIMUM},
    {"atan2", import_binary, OP_ATAN2},
    {"equal", import_binary, OP_EQUAL},
    {"not_equal", import_binary, OP_NOT_EQUAL},
    {"less_than", import_binary, OP_LESS},
    {"less_equal", import_binary, OP_LESS_EQUAL},
    {"greater_than", import_binary, OP_GREATER},
    {"greater_equal", import_binary, OP_GREATER_EQUAL},
    {"bitwise_and", import_binary, OP_AND},
    {"bitwise_or", import_binary, OP_OR},
    {"bitwise_xor", import_binary, OP_XOR},
    {"logical_and", import_logical, OP_AND},
    {"logical_or", import_logical, OP_OR},
    {"logical_xor", import_logical, OP_XOR},
    {"add_n", import_add_n},
    {"lerp", import_formula, .formula = "x + z * (y - x)"},
    {"masked_fill", import_masked_fill},

    {"scale", import_scale},
    {"pow", import_with_setting, OP_POWER},
    {"increment", import_with_setting, OP_ADD},
    {"clip", import_clip},
    {"cast", import_cast},
    {"dropout", import_dropout},

    {"relu", import_relu},
    {"relu6", import_relu6},
    {"hardtanh", import_hardtanh},
    {"leaky_relu", import_leaky_relu},
    {"prelu", import_prelu},
    {"elu", import_elu},
    {"selu", import_elu},
    {"gelu", import_gelu},
    {"hardsigmoid", import_hardsigmoid},
    {"hardswish", import_hardswish, OP_HARD_SWISH,
     "x * Minimum(Maximum(x + offset, 0), threshold) / scale"},
    {"swish", import_swish, OP_SILU, "x * Sigmoid(beta * x)"},
    {"softplus", import_softplus, OP_SOFTPLUS,
     "beta ?= 1; threshold ?= 20; x * beta > threshold ? x : Softplus(x * beta) / beta"},
    {"mish", import_mish, OP_MISH, "x * Tanh(x > lambda ? x : Softplus(x))"},
    {"celu", import_formula, .formula = "x > 0 ? x : alpha * Expm1(Minimum(x, 0) / alpha)"},
    {"hardshrink", import_formula, .formula = "Abs(x) > threshold ? x : 0"},
    {"softshrink", import_formula, .formula = "x - Minimum(Maximum(x, -threshold), threshold)"},
    {"tanh_shrink", import_formula, .formula = "x - Tanh(x)"},
    {"thresholded_relu", import_formula, .formula = "value ?= 0; x > threshold ? x : value"},
    {"logsigmoid", import_formula, .formula = "-Softplus(-x)"},
    {"logit", import_formula,
     .formula = "p = eps > 0 ? Minimum(Maximum(x, eps), 1 - eps) : x; Log(p / (1 - p))"},
    {"stanh", import_formula, .formula = "scale_b * Tanh(scale_a * x)"},
    {0},
};
