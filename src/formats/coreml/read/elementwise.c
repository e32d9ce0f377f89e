// Reads a program's elementwise operations and conversions.
#include "formats/coreml/read/reader.h"

#include <float.h>
#include <math.h>

static Value *read_unary(Import *import) {
    return BUILD(import->builder, (Operator)import->variant, coreml_argument(import, "x"));
}

static Value *read_binary(Import *import) {
    Value *x = coreml_argument(import, "x");
    return BUILD(import->builder, (Operator)import->variant, x, coreml_argument(import, "y"));
}

static Value *read_divide(Import *import) {
    Builder *builder = import->builder;
    Value *x = coreml_argument(import, "x");
    Element element = element_is_float(x->type.element) ? x->type.element : ELEMENT_FLOAT32;
    x = build_cast(builder, x, element);
    return BUILD(builder, OP_DIVIDE, x, build_cast(builder, coreml_argument(import, "y"), element));
}

static Value *read_square(Import *import) {
    Value *x = coreml_argument(import, "x");
    return BUILD(import->builder, OP_MULTIPLY, x, x);
}

static Value *read_with_epsilon(Import *import) {
    Builder *builder = import->builder;
    Value *x = coreml_argument(import, "x");
    double usual = import->variant == OP_LOG ? 1e-45 : import->variant == OP_RSQRT ? 1e-12 : 1e-4;
    double epsilon = import_real(import, "epsilon", usual);
    x = epsilon == 0 ? x : build_with_scalar(builder, OP_ADD, x, epsilon);
    return import->variant == OP_DIVIDE ? build_scalar_with(builder, OP_DIVIDE, 1, x)
                                        : BUILD(builder, (Operator)import->variant, x);
}

static Value *read_relu(Import *import) {
    return build_clip(import->builder, coreml_argument(import, "x"), 0,
                      import->variant ? (double)import->variant : (double)INFINITY);
}

static Value *read_clip(Import *import) {
    return build_clip(import->builder, coreml_argument(import, "x"),
                      import_real(import, "alpha", -(double)INFINITY),
                      import_real(import, "beta", INFINITY));
}

static Value *read_with_alpha(Import *import) {
    Attributes attributes = {.slope = import_real(import, "alpha",
                                                  import->variant == OP_HARD_SIGMOID ? 0.2
                                                  : import->variant == OP_ELU        ? 1
                                                                                     : 0.01)};
    if (import->variant == OP_HARD_SIGMOID)
        attributes.intercept = import_real(import, "beta", 0.5);
    return BUILD_WITH(import->builder, (Operator)import->variant, &attributes,
                      coreml_argument(import, "x"));
}

static Value *read_gelu(Import *import) {
    enum { EXACT, WITH_TANH, WITH_SIGMOID };
    static const char *const modes[] = {"EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION",
                                        NULL};
    Builder *builder = import->builder;
    Value *x = coreml_argument(import, "x");
    int mode = import_choice(import, "mode", modes, EXACT);
    if (mode == WITH_SIGMOID)
        return BUILD(builder, OP_MULTIPLY, x,
                     BUILD(builder, OP_SIGMOID, build_with_scalar(builder, OP_MULTIPLY, x, 1.702)));
    return BUILD_WITH(builder, OP_GELU, ATTRIBUTES(.approximate = mode == WITH_TANH), x);
}

static Value *read_exp2(Import *import) {
    return build_scalar_with(import->builder, OP_POWER, 2, coreml_argument(import, "x"));
}

static Value *read_threshold(Import *import) {
    return build_clip(import->builder, coreml_argument(import, "x"),
                      import_real(import, "alpha", 0), INFINITY);
}

static Value *read_thresholded_relu(Import *import) {
    Builder *builder = import->builder;
    Value *x = coreml_argument(import, "x");
    Value *stays = build_with_scalar(builder, OP_GREATER_EQUAL, x, import_real(import, "alpha", 1));
    return BUILD(builder, OP_SELECT, stays, x, build_scalar_like(builder, x, 0));
}

// min(x < 0 ? alpha * x : x, beta)
static Value *read_clamped_relu(Import *import) {
    Value *y = BUILD_WITH(import->builder, OP_LEAKY_RELU,
                          ATTRIBUTES(.slope = import_real(import, "alpha", 0)),
                          coreml_argument(import, "x"));
    return build_clip(import->builder, y, -(double)INFINITY, import_real(import, "beta", 0));
}

static Value *read_linear_activation(Import *import) {
    Value *y = build_with_scalar(import->builder, OP_MULTIPLY, coreml_argument(import, "x"),
                                 import_real(import, "alpha", 1));
    return build_with_scalar(import->builder, OP_ADD, y, import_real(import, "beta", 0));
}

// alpha * f(beta * x), with a scalar or a number for each channel.
static Value *read_scaled(Import *import) {
    Builder *builder = import->builder;
    Value *x = coreml_argument(import, "x");
    Value *factors[] = {coreml_argument(import, "beta"), coreml_argument(import, "alpha")};
    for (int i = 0; i < 2; i++)
        if (value_rank(factors[i]))
            factors[i] =
                build_along_axis(builder, factors[i],
                                 axis_checked(import->context, 1, value_rank(x)), value_rank(x));
    x = BUILD(builder, (Operator)import->variant, BUILD(builder, OP_MULTIPLY, x, factors[0]));
    return BUILD(builder, OP_MULTIPLY, x, factors[1]);
}

static Value *read_prelu(Import *import) {
    Value *x = coreml_argument(import, "x");
    int axis = axis_checked(import->context, 1, value_rank(x));
    return BUILD(
        import->builder, OP_PRELU, x,
        build_along_axis(import->builder, coreml_argument(import, "alpha"), axis, value_rank(x)));
}

static Value *read_select(Import *import) {
    return BUILD(import->builder, OP_SELECT, coreml_argument(import, "cond"),
                 coreml_argument(import, "a"), coreml_argument(import, "b"));
}

static Value *read_cast(Import *import) {
    static const char *const names[] = {"fp16",  "fp32",  "int32",  "bool", "int8",
                                        "uint8", "int16", "uint16", NULL};
    const Element elements[] = {coreml_half(import->reader),
                                ELEMENT_FLOAT32,
                                ELEMENT_INT32,
                                ELEMENT_BOOL,
                                ELEMENT_INT8,
                                ELEMENT_UINT8,
                                ELEMENT_INT16,
                                ELEMENT_UINT16};
    return build_cast(import->builder, coreml_argument(import, "x"),
                      elements[import_choice(import, "dtype", names, 1)]);
}

static Value *read_identity(Import *import) {
    return coreml_argument(import, "x");
}

const ImportRow coreml_elementwise_imports[] = {
    {"abs", read_unary, OP_ABS},
    {"sign", read_unary, OP_SIGN},
    {"floor", read_unary, OP_FLOOR},
    {"ceil", read_unary, OP_CEIL},
    {"round", read_unary, OP_ROUND},
    {"sqrt", read_unary, OP_SQRT},
    {"exp", read_unary, OP_EXP},
    {"sin", read_unary, OP_SIN},
    {"cos", read_unary, OP_COS},
    {"tan", read_unary, OP_TAN},
    {"asin", read_unary, OP_ASIN},
    {"acos", read_unary, OP_ACOS},
    {"atan", read_unary, OP_ATAN},
    {"sinh", read_unary, OP_SINH},
    {"cosh", read_unary, OP_COSH},
    {"tanh", read_unary, OP_TANH},
    {"atanh", read_unary, OP_ATANH},
    {"erf", read_unary, OP_ERF},
    {"sigmoid", read_unary, OP_SIGMOID},
    {"logical_not", read_unary, OP_NOT},
    {"silu", read_unary, OP_SILU},
    {"softplus", read_unary, OP_SOFTPLUS},
    {"softsign", read_unary, OP_SOFTSIGN},
    {"add", read_binary, OP_ADD},
    {"sub", read_binary, OP_SUBTRACT},
    {"mul", read_binary, OP_MULTIPLY},
    {"floor_div", read_binary, OP_FLOOR_DIVIDE},
    {"pow", read_binary, OP_POWER},
    {"minimum", read_binary, OP_MINIMUM},
    {"maximum", read_binary, OP_MAXIMUM},
    {"logical_and", read_binary, OP_AND},
    {"logical_or", read_binary, OP_OR},
    {"logical_xor", read_binary, OP_XOR},
    {"equal", read_binary, OP_EQUAL},
    {"not_equal", read_binary, OP_NOT_EQUAL},
    {"less", read_binary, OP_LESS},
    {"less_equal", read_binary, OP_LESS_EQUAL},
    {"greater", read_binary, OP_GREATER},
    {"greater_equal", read_binary, OP_GREATER_EQUAL},
    {"real_div", read_divide},
    {"square", read_square},
    {"log", read_with_epsilon, OP_LOG},
    {"rsqrt", read_with_epsilon, OP_RSQRT},
    {"inverse", read_with_epsilon, OP_DIVIDE},
    {"relu", read_relu},
    {"relu6", read_relu, 6},
    {"clip", read_clip},
    {"leaky_relu", read_with_alpha, OP_LEAKY_RELU},
    {"elu", read_with_alpha, OP_ELU},
    {"sigmoid_hard", read_with_alpha, OP_HARD_SIGMOID},
    {"gelu", read_gelu},
    {"exp2", read_exp2},
    {"threshold", read_threshold},
    {"thresholded_relu", read_thresholded_relu},
    {"clamped_relu", read_clamped_relu},
    {"linear_activation", read_linear_activation},
    {"scaled_tanh", read_scaled, OP_TANH},
    {"softplus_parametric", read_scaled, OP_SOFTPLUS},
    {"prelu", read_prelu},
    {"select", read_select},
    {"cast", read_cast},
    {"identity", read_identity},
    {0},
};
