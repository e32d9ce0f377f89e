// Arithmetic, comparisons, activations and casts.
#include "formats/onnx/read/reader.h"

#include <float.h>
#include <math.h>

// Before opset 7, `axis` says where the second operand's axes lie among those of the first.
static Value *aligned_operand(Import *import, const Value *a, Value *b) {
    if (onnx_opset(import) >= 7)
        return b;
    import_ignore(import, "broadcast");
    if (!import_attribute(import, "axis"))
        return b;
    int end = import_axis(import, a, 0) + value_rank(b);
    return build_unsqueeze(import->builder, b,
                           axes_range(value_rank(b), value_rank(b) + value_rank(a) - end));
}

static Value *import_binary(Import *import) {
    REQUIRE(import->context, import->input_count == 2, "it takes 2 inputs, not %d",
            import->input_count);
    Value *a = import_input(import, 0);
    Value *b = aligned_operand(import, a, import_input(import, 1));
    return BUILD(import->builder, (Operator)import->variant, a, b);
}

static Value *import_mean(Import *import) {
    return build_with_scalar(import->builder, OP_DIVIDE, import_combined(import, OP_ADD),
                             import->input_count);
}

// The exponent may have any type. The result has that of the base.
static Value *import_power(Import *import) {
    Builder *builder = import->builder;
    Value *base = import_input(import, 0);
    Value *exponent = aligned_operand(import, base, import_input(import, 1));
    Element element = base->type.element;
    bool needs_reals = !element_is_float(element) && element_is_float(exponent->type.element);
    Element common = needs_reals ? ELEMENT_FLOAT64 : element;
    Value *power = BUILD(builder, OP_POWER, build_cast(builder, base, common),
                         build_cast(builder, exponent, common));
    return build_cast(builder, power, element);
}

static Value *import_modulo(Import *import) {
    return BUILD(import->builder,
                 import_flag(import, "fmod", false) ? OP_REMAINDER : OP_FLOOR_MODULO,
                 import_input(import, 0), import_input(import, 1));
}

static Value *import_shift(Import *import) {
    static const char *const directions[] = {"LEFT", "RIGHT", NULL};
    int direction = import_choice(import, "direction", directions, -1);
    REQUIRE(import->context, direction >= 0, "attribute 'direction' must be given");
    return BUILD(import->builder, direction == 0 ? OP_SHIFT_LEFT : OP_SHIFT_RIGHT,
                 import_input(import, 0), import_input(import, 1));
}

static Value *import_is_nan(Import *import) {
    Value *x = import_input(import, 0);
    return BUILD(import->builder, OP_NOT_EQUAL, x, x);
}

static Value *import_is_infinite(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    bool positive = import_flag(import, "detect_positive", true);
    bool negative = import_flag(import, "detect_negative", true);
    if (!positive && !negative)
        return build_filled(builder, ELEMENT_BOOL, value_shape(x), 0);
    return build_with_scalar(builder, OP_EQUAL,
                             positive && negative ? BUILD(builder, OP_ABS, x) : x,
                             positive ? INFINITY : -INFINITY);
}

// The options concern only 8-bit floats.
static Value *import_cast(Import *import) {
    import_ignore(import, "saturate round_mode");
    Element element = import->variant ? import_input(import, 1)->type.element
                                      : onnx_element_attribute(import, "to", ELEMENT_NONE);
    return build_cast(import->builder, import_input(import, 0), element);
}

// Between integers of one width, a Cast keeps the bits. The graph can't see those of a float.
static Value *import_bit_cast(Import *import) {
    Value *x = import_input(import, 0);
    Element from = x->type.element, to = onnx_element_attribute(import, "to", ELEMENT_NONE);
    REQUIRE(import->context,
            !element_is_float(from) && element_is_integer(to) &&
                element_size(from) == element_size(to),
            "the bits of %s can't be taken as %s", element_name(from), element_name(to));
    return build_cast(import->builder, x, to);
}

static Value *import_dropout(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    import_ignore(import, "seed is_test");
    bool trains = import_optional(import, 2) && import_constant_integer(import, 2, "training_mode");
    double rate = import_real(import, "ratio", 0.5);
    Value *ratio = import_optional(import, 1);
    if (ratio && (trains || value_is_foldable(ratio)))
        rate = import_constant_real(import, 1, "the ratio");
    REQUIRE(import->context, !trains || rate == 0,
            "it drops values at random; export the model in evaluation mode");
    Element mask = onnx_opset(import) < 10 ? x->type.element : ELEMENT_BOOL;
    return BUNDLE(import->context, BUILD_WITH(builder, OP_DROPOUT, ATTRIBUTES(.rate = rate), x),
                  onnx_wants(import, 1) ? build_filled(builder, mask, value_shape(x), 1) : NULL);
}

// Activations

// Whether a bound is absent, or is a constant that a double holds exactly.
static bool read_bound(Import *import, int index, double *bound) {
    Value *value = import_optional(import, index);
    if (!value)
        return true;
    if (!value_is_foldable(value))
        return false;
    *bound = import_constant_real(import, index, "the bound");
    return element_is_float(value->type.element) ? !isnan(*bound) : fabs(*bound) < 0x1p53;
}

static Value *import_clip(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    double low = import_real(import, "min", -INFINITY);
    double high = import_real(import, "max", INFINITY);
    if (read_bound(import, 1, &low) && read_bound(import, 2, &high))
        return build_clip(builder, x, MINIMUM(low, high), high);
    if (import_optional(import, 1))
        x = BUILD(builder, OP_MAXIMUM, x, onnx_import_scalar(import, 1));
    return import_optional(import, 2) ? BUILD(builder, OP_MINIMUM, x, onnx_import_scalar(import, 2))
                                      : x;
}

static Value *import_leaky_relu(Import *import) {
    return BUILD_WITH(import->builder, OP_LEAKY_RELU,
                      ATTRIBUTES(.slope = import_real(import, "alpha", 0.01F)),
                      import_input(import, 0));
}

// Before opset 7, a vector of slopes runs along the channels.
static Value *import_prelu(Import *import) {
    Value *x = import_input(import, 0);
    Value *slope = import_input(import, 1);
    if (onnx_opset(import) < 7 && value_rank(slope) == 1 && value_rank(x) > 2)
        slope = build_along_axis(import->builder, slope, 1, value_rank(x));
    return BUILD(import->builder, OP_PRELU, x, slope);
}

static Value *import_elu(Import *import) {
    return BUILD_WITH(import->builder, OP_ELU, ATTRIBUTES(.slope = import_real(import, "alpha", 1)),
                      import_input(import, 0));
}

static Value *import_selu(Import *import) {
    Attributes selu = {.slope = import_real(import, "alpha", 1.67326319217681884765625),
                       .scale = import_real(import, "gamma", 1.05070102214813232421875)};
    REQUIRE(import->context, selu.scale != 0, "a gamma of 0 is not supported");
    return BUILD_WITH(import->builder, OP_ELU, &selu, import_input(import, 0));
}

// alpha * elu(x / alpha)
static Value *import_celu(Import *import) {
    double alpha = import_real(import, "alpha", 1);
    REQUIRE(import->context, alpha > 0, "alpha must be positive");
    return BUILD_WITH(
        import->builder, OP_ELU, ATTRIBUTES(.slope = 1, .scale = alpha),
        build_with_scalar(import->builder, OP_DIVIDE, import_input(import, 0), alpha));
}

static Value *import_hard_sigmoid(Import *import) {
    Attributes line = {.slope = import_real(import, "alpha", 0.2F),
                       .intercept = import_real(import, "beta", 0.5)};
    return BUILD_WITH(import->builder, OP_HARD_SIGMOID, &line, import_input(import, 0));
}

static Value *import_thresholded_relu(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Value *is_above = build_with_scalar(builder, OP_GREATER, x, import_real(import, "alpha", 1));
    return BUILD(builder, OP_SELECT, is_above, x, build_scalar_like(builder, x, 0));
}

static Value *import_shrink(Import *import) {
    Builder *builder = import->builder;
    Element element = import_input(import, 0)->type.element;
    Value *x = build_cast(builder, import_input(import, 0),
                          element_is_float(element) ? element : ELEMENT_FLOAT64);
    double bias = import_real(import, "bias", 0);
    double limit = import_real(import, "lambd", 0.5);
    Value *y =
        BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_GREATER, x, limit),
              build_with_scalar(builder, OP_SUBTRACT, x, bias), build_scalar_like(builder, x, 0));
    y = BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_LESS, x, -limit),
              build_with_scalar(builder, OP_ADD, x, bias), y);
    return build_cast(builder, y, element);
}

static Value *swish(Builder *builder, Value *x, double alpha) {
    if (alpha == 1)
        return BUILD(builder, OP_SILU, x);
    return BUILD(builder, OP_MULTIPLY, x,
                 BUILD(builder, OP_SIGMOID, build_with_scalar(builder, OP_MULTIPLY, x, alpha)));
}

// The gated activations multiply by a second input.
enum { PLAIN, GATED };

static Value *gated(Import *import, Value *y) {
    return import->variant == GATED
               ? BUILD(import->builder, OP_MULTIPLY, y, import_input(import, 1))
               : y;
}

static Value *import_swish(Import *import) {
    return gated(import,
                 swish(import->builder, import_input(import, 0), import_real(import, "alpha", 1)));
}

static Value *import_gelu(Import *import) {
    static const char *const forms[] = {"none", "tanh", NULL};
    Attributes form = {.approximate = import_choice(import, "approximate", forms, 0) == 1};
    return gated(import, BUILD_WITH(import->builder, OP_GELU, &form, import_input(import, 0)));
}

static Value *import_quick_gelu(Import *import) {
    return swish(import->builder, import_input(import, 0), import_real(import, "alpha", 1.702F));
}

// The variant says whether it is the form with tanh.
static Value *import_biased_gelu(Import *import) {
    Value *x =
        build_affine(import->builder, import_input(import, 0), NULL, import_optional(import, 1));
    return BUILD_WITH(import->builder, OP_GELU, ATTRIBUTES(.approximate = import->variant), x);
}

const ImportRow onnx_elementwise_imports[] = {
    {"Abs", import_directly, OP_ABS},
    {"Acos", import_directly, OP_ACOS},
    {"Acosh", import_directly, OP_ACOSH},
    {"Add", import_binary, OP_ADD},
    {"And", import_binary, OP_AND},
    {"Asin", import_directly, OP_ASIN},
    {"Asinh", import_directly, OP_ASINH},
    {"Atan", import_directly, OP_ATAN},
    {"Atanh", import_directly, OP_ATANH},
    {"BitCast", import_bit_cast},
    {"BitShift", import_shift},
    {"BitwiseAnd", import_binary, OP_AND},
    {"BitwiseNot", import_directly, OP_NOT},
    {"BitwiseOr", import_binary, OP_OR},
    {"BitwiseXor", import_binary, OP_XOR},
    {"Cast", import_cast, false},
    {"CastLike", import_cast, true},
    {"Ceil", import_directly, OP_CEIL},
    {"Celu", import_celu},
    {"Clip", import_clip},
    {"Cos", import_directly, OP_COS},
    {"Cosh", import_directly, OP_COSH},
    {"Div", import_binary, OP_DIVIDE},
    {"Dropout", import_dropout},
    {"Elu", import_elu},
    {"Equal", import_binary, OP_EQUAL},
    {"Erf", import_directly, OP_ERF},
    {"Exp", import_directly, OP_EXP},
    {"Expm1", import_directly, OP_EXPM1},
    {"Floor", import_directly, OP_FLOOR},
    {"GeGLU", import_gelu, GATED},
    {"Gelu", import_gelu, PLAIN},
    {"Greater", import_binary, OP_GREATER},
    {"GreaterOrEqual", import_binary, OP_GREATER_EQUAL},
    {"HardSigmoid", import_hard_sigmoid},
    {"HardSwish", import_directly, OP_HARD_SWISH},
    {"IsInf", import_is_infinite},
    {"IsNaN", import_is_nan},
    {"LeakyRelu", import_leaky_relu},
    {"Less", import_binary, OP_LESS},
    {"LessOrEqual", import_binary, OP_LESS_EQUAL},
    {"Log", import_directly, OP_LOG},
    {"Log1p", import_directly, OP_LOG1P},
    {"Max", import_variadic, OP_MAXIMUM},
    {"Mean", import_mean, OP_ADD},
    {"Min", import_variadic, OP_MINIMUM},
    {"Mish", import_directly, OP_MISH},
    {"Mod", import_modulo},
    {"Mul", import_binary, OP_MULTIPLY},
    {"Neg", import_directly, OP_NEGATE},
    {"Not", import_directly, OP_NOT},
    {"Or", import_binary, OP_OR},
    {"PRelu", import_prelu},
    {"Pow", import_power},
    {"Reciprocal", import_reciprocal},
    {"Relu", import_relu},
    {"Round", import_directly, OP_ROUND},
    {"Selu", import_selu},
    {"Shrink", import_shrink},
    {"Sigmoid", import_directly, OP_SIGMOID},
    {"Sign", import_directly, OP_SIGN},
    {"Sin", import_directly, OP_SIN},
    {"Sinh", import_directly, OP_SINH},
    {"Softplus", import_directly, OP_SOFTPLUS},
    {"Softsign", import_directly, OP_SOFTSIGN},
    {"Sqrt", import_directly, OP_SQRT},
    {"Sub", import_binary, OP_SUBTRACT},
    {"Sum", import_variadic, OP_ADD},
    {"SwiGLU", import_swish, GATED},
    {"Swish", import_swish, PLAIN},
    {"Tan", import_directly, OP_TAN},
    {"Tanh", import_directly, OP_TANH},
    {"ThresholdedRelu", import_thresholded_relu},
    {"Where", import_directly, OP_SELECT},
    {"Xor", import_binary, OP_XOR},
    {"com.microsoft.BiasGelu", import_biased_gelu, false},
    {"com.microsoft.FastGelu", import_biased_gelu, true},
    {"com.microsoft.Gelu", import_directly, OP_GELU},
    {"com.microsoft.QuickGelu", import_quick_gelu},
    {NULL},
};
