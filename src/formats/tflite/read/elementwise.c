// Elementwise builtins, conversions and reductions.
#include "formats/tflite/read/reader.h"
#include "import/complex.h"

static Value *import_plain(Import *import) {
    if (import_has_complex_input(import) && !tflite_options(import)->fused_activation_function)
        return complex_import_operator(import, (Operator)import->variant);
    return tflite_activated(
        import, TFLITE_BUILD(import, (Operator)import->variant, NULL, ALL_OPERANDS(import)));
}

// The writer spells a failure as a division by a zero whose name is the message.
static Value *import_floor_divide(Import *import) {
    const Value *divisor = import_input(import, 1);
    double real = 1;
    REQUIRE(import->context,
            !value_is_uniform(divisor, &real) || real != 0 ||
                !element_is_integer(divisor->type.element),
            "it divides by zero: %s", import->node->inputs.items[1]);
    return import_plain(import);
}

static Value *import_square(Import *import) {
    Value *x = import_input(import, 0);
    return TFLITE_BUILD(import, OP_MULTIPLY, NULL, OPERANDS(x, x));
}

// The variant is a fused activation, or FUSED_NONE for RELU_0_TO_1.
static Value *import_clip(Import *import) {
    Attributes bounds = {.high = 1};
    tflite_fused_bounds(import->variant, &bounds.low, &bounds.high);
    return TFLITE_BUILD(import, OP_CLIP, &bounds, ALL_OPERANDS(import));
}

static Value *import_activation(Import *import) {
    const BuiltinOptions *options = tflite_options(import);
    Attributes attributes = {.slope = import->variant == OP_ELU ? 1 : options->alpha,
                             .approximate = options->approximate};
    return TFLITE_BUILD(import, (Operator)import->variant, &attributes, ALL_OPERANDS(import));
}

// Quantized operands are compared as the numbers that they stand for.
static Value *import_comparison(Import *import) {
    return BUILD(import->builder, (Operator)import->variant, import_input(import, 0),
                 import_input(import, 1));
}

// A vector of conditions chooses along the first axis in SELECT, and along the last in SELECT_V2.
static Value *import_select(Import *import) {
    Value *condition = import_input(import, 0), *a = import_input(import, 1);
    if (import->variant && value_rank(condition) == 1 && value_rank(a) > 1)
        condition = build_along_axis(import->builder, condition, 0, value_rank(a));
    return TFLITE_BUILD(import, OP_SELECT, NULL, OPERANDS(condition, a, import_input(import, 2)));
}

static Value *import_cast(Import *import) {
    if (tflite_result_tensor(import)->tensor_type == TENSOR_TYPE_COMPLEX64)
        return build_complex_cast(import->builder, complex_input(import, 0), ELEMENT_FLOAT32);
    Value *stored =
        tflite_reinterpreted(import->builder, complex_parts(complex_input(import, 0)).real, NULL);
    REQUIRE(import->context, tflite_declared(import, 0)->element,
            "nnferry can't cast to this type");
    return build_cast(import->builder, stored, tflite_declared(import, 0)->element);
}

static Value *import_quantize(Import *import) {
    const Quantization *quantization = tflite_declared(import, 0)->quantization;
    REQUIRE(import->context, quantization, "its output has no scale");
    return build_quantize(import->builder, import_input(import, 0), quantization);
}

static Value *import_dequantize(Import *import) {
    Value *x = import_input(import, 0);
    REQUIRE(import->context, element_is_float(type_real_element(&x->type)),
            "its input has no scale");
    return build_cast(import->builder, x, ELEMENT_FLOAT32);
}

static Value *import_reduce(Import *import) {
    Value *x = import_input(import, 0);
    Integers axes = import_constant_integers(import, 1, "the axes");
    Attributes attributes = {.reduction = (Reduction)import->variant,
                             .keep_dims = tflite_options(import)->keep_dims};
    // The kernels take an axis that is named twice, and any axes of a scalar.
    for (size_t i = 0; i < axes.count && value_rank(x); i++)
        attributes.axes |= AXIS(axis_checked(import->context, axes.items[i], value_rank(x)));
    return TFLITE_BUILD(import, OP_REDUCE, &attributes, OPERANDS(x));
}

const ImportRow tflite_elementwise_imports[] = {
    {"ABS", import_plain, OP_ABS},
    {"NEG", import_plain, OP_NEGATE},
    {"SIGN", import_plain, OP_SIGN},
    {"FLOOR", import_plain, OP_FLOOR},
    {"CEIL", import_plain, OP_CEIL},
    {"ROUND", import_plain, OP_ROUND},
    {"SQRT", import_plain, OP_SQRT},
    {"RSQRT", import_plain, OP_RSQRT},
    {"EXP", import_plain, OP_EXP},
    {"LOG", import_plain, OP_LOG},
    {"SIN", import_plain, OP_SIN},
    {"COS", import_plain, OP_COS},
    {"TANH", import_plain, OP_TANH},
    {"LOGISTIC", import_plain, OP_SIGMOID},
    {"HARD_SWISH", import_plain, OP_HARD_SWISH},
    {"LOGICAL_NOT", import_plain, OP_NOT},
    {"SQUARE", import_square, 0},
    {"RELU", import_clip, FUSED_RELU},
    {"RELU6", import_clip, FUSED_RELU6},
    {"RELU_N1_TO_1", import_clip, FUSED_RELU_N1_TO_1},
    {"RELU_0_TO_1", import_clip, FUSED_NONE},
    {"LEAKY_RELU", import_activation, OP_LEAKY_RELU},
    {"ELU", import_activation, OP_ELU},
    {"GELU", import_activation, OP_GELU},
    {"ADD", import_plain, OP_ADD},
    {"SUB", import_plain, OP_SUBTRACT},
    {"MUL", import_plain, OP_MULTIPLY},
    {"DIV", import_plain, OP_DIVIDE},
    {"FLOOR_DIV", import_floor_divide, OP_FLOOR_DIVIDE},
    {"FLOOR_MOD", import_plain, OP_FLOOR_MODULO},
    {"POW", import_plain, OP_POWER},
    {"MINIMUM", import_plain, OP_MINIMUM},
    {"MAXIMUM", import_plain, OP_MAXIMUM},
    {"ATAN2", import_plain, OP_ATAN2},
    {"SQUARED_DIFFERENCE", import_plain, OP_SQUARED_DIFFERENCE},
    {"PRELU", import_plain, OP_PRELU},
    {"LOGICAL_AND", import_plain, OP_AND},
    {"LOGICAL_OR", import_plain, OP_OR},
    {"BITWISE_XOR", import_plain, OP_XOR},
    {"RIGHT_SHIFT", import_plain, OP_SHIFT_RIGHT},
    {"EQUAL", import_comparison, OP_EQUAL},
    {"NOT_EQUAL", import_comparison, OP_NOT_EQUAL},
    {"LESS", import_comparison, OP_LESS},
    {"LESS_EQUAL", import_comparison, OP_LESS_EQUAL},
    {"GREATER", import_comparison, OP_GREATER},
    {"GREATER_EQUAL", import_comparison, OP_GREATER_EQUAL},
    {"SELECT", import_select, true},
    {"SELECT_V2", import_select, false},
    {"CAST", import_cast, 0},
    {"QUANTIZE", import_quantize, 0},
    {"DEQUANTIZE", import_dequantize, 0},
    {"DENSIFY", import_identity, 0},
    {"SUM", import_reduce, REDUCTION_SUM},
    {"MEAN", import_reduce, REDUCTION_MEAN},
    {"REDUCE_PROD", import_reduce, REDUCTION_PRODUCT},
    {"REDUCE_MAX", import_reduce, REDUCTION_MAXIMUM},
    {"REDUCE_MIN", import_reduce, REDUCTION_MINIMUM},
    {"REDUCE_ANY", import_reduce, REDUCTION_MAXIMUM},
    {"REDUCE_ALL", import_reduce, REDUCTION_MINIMUM},
    {"STABLEHLO_ABS", import_plain, OP_ABS},
    {"STABLEHLO_ADD", import_plain, OP_ADD},
    {"STABLEHLO_AND", import_plain, OP_AND},
    {"STABLEHLO_COSINE", import_plain, OP_COS},
    {"STABLEHLO_DIVIDE", import_plain, OP_DIVIDE},
    {"STABLEHLO_EXPONENTIAL", import_plain, OP_EXP},
    {"STABLEHLO_FLOOR", import_plain, OP_FLOOR},
    {"STABLEHLO_LOG", import_plain, OP_LOG},
    {"STABLEHLO_LOGISTIC", import_plain, OP_SIGMOID},
    {"STABLEHLO_MAXIMUM", import_plain, OP_MAXIMUM},
    {"STABLEHLO_MINIMUM", import_plain, OP_MINIMUM},
    {"STABLEHLO_MULTIPLY", import_plain, OP_MULTIPLY},
    {"STABLEHLO_NEGATE", import_plain, OP_NEGATE},
    {"STABLEHLO_OR", import_plain, OP_OR},
    {"STABLEHLO_POWER", import_plain, OP_POWER},
    {"STABLEHLO_REMAINDER", import_plain, OP_REMAINDER},
    {"STABLEHLO_RSQRT", import_plain, OP_RSQRT},
    {"STABLEHLO_SELECT", import_plain, OP_SELECT},
    {"STABLEHLO_SHIFT_LEFT", import_plain, OP_SHIFT_LEFT},
    {"STABLEHLO_SUBTRACT", import_plain, OP_SUBTRACT},
    {"STABLEHLO_TANH", import_plain, OP_TANH},
    {"STABLEHLO_CONVERT", import_cast, 0},
    {"STABLEHLO_CLAMP", import_formula, .formula = "Minimum(Maximum(y, x), z)"},
    {0},
};
