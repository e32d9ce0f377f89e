// Elementwise operators.
#include "formats/onnx/write/writer.h"

#include "export/substitutes.h"

#include <math.h>

static Element element_of(const Node *node) {
    return node_input(node, 0)->type.element;
}

static void *write_clip(Writer *writer, const Node *node) {
    Element element = element_of(node);
    double low = node->attributes->low, high = node->attributes->high;
    Edge *x = onnx_operand(writer, node, 0);
    if (element_is_float(element) && low == 0 && high == INFINITY)
        return EMIT(writer, "Relu", x);
    if (onnx_opset(writer->target) < 11)
        return onnx_set_real(writer, onnx_set_real(writer, EMIT(writer, "Clip", x), "min", low),
                             "max", high);
    double lowest = element_is_float(element) ? -INFINITY : (double)element_lowest(element);
    double highest = element_is_float(element) ? INFINITY : (double)element_highest(element);
    return EMIT(writer, "Clip", x,
                low > lowest ? onnx_scalar(writer, element, fmin(low, highest)) : NULL,
                high < highest ? onnx_scalar(writer, element, fmax(high, lowest)) : NULL);
}

static Verdict check_clip(const Target *target, const Node *node) {
    return supported_if(onnx_opset(target) >= 12 || (ELEMENT_BIT(element_of(node)) & FLOATS),
                        GAP_OPERATOR);
}

static Verdict check_round(const Target *target, const Node *node) {
    return onnx_opset(target) >= 11 ? SUPPORTED
                                    : REFUSED(GAP_OPERATOR, .substitute = onnx_round_by_floor);
}

static void *write_leaky_relu(Writer *writer, const Node *node) {
    return onnx_set_real(writer, onnx_emit_plainly(writer, node), "alpha", node->attributes->slope);
}

static void *write_elu(Writer *writer, const Node *node) {
    double scale = node->attributes->scale;
    Edge *y = EMIT(writer, scale == 1 ? "Elu" : "Selu", onnx_operand(writer, node, 0));
    onnx_set_real(writer, y, "alpha", node->attributes->slope);
    return scale == 1 ? y : onnx_set_real(writer, y, "gamma", scale);
}

static void *write_hard_sigmoid(Writer *writer, const Node *node) {
    return onnx_set_real(writer, write_leaky_relu(writer, node), "beta",
                         node->attributes->intercept);
}

static void *write_gelu(Writer *writer, const Node *node) {
    Edge *y = onnx_emit_plainly(writer, node);
    return node->attributes->approximate ? onnx_set_text(writer, y, "approximate", "tanh") : y;
}

static void *write_rsqrt(Writer *writer, const Node *node) {
    return EMIT(writer, "Reciprocal", onnx_emit_plainly(writer, node));
}

// ONNX Runtime rewrites (1 / b) * c as c / b, even for integers, unless the quotient has several
// uses. It is -1, 0 or 1, and so equals its cube.
Edge *onnx_emit_quotient(Writer *writer, Edge *a, Edge *b) {
    Edge *quotient = EMIT(writer, "Div", a, b);
    bool is_at_risk = a->constant && element_is_integer(a->constant->element) &&
                      tensor_count(a->constant) == 1 && tensor_integer(a->constant, 0) == 1;
    return is_at_risk ? EMIT(writer, "Mul", EMIT(writer, "Mul", quotient, quotient), quotient)
                      : quotient;
}

static void *write_divide(Writer *writer, const Node *node) {
    double dividend = 0;
    if (element_is_float(element_of(node)) && value_is_uniform(node_input(node, 0), &dividend) &&
        dividend == 1 && type_equal(&node_input(node, 1)->type, &node_output(node)->type))
        return EMIT(writer, "Reciprocal", onnx_operand(writer, node, 1));
    Edge *a = onnx_operand(writer, node, 0);
    return onnx_emit_quotient(writer, a, onnx_operand(writer, node, 1));
}

// Mod with `fmod` would do, but ONNX Runtime takes its integers through doubles.
Edge *onnx_emit_remainder(Writer *writer, Edge *a, Edge *b) {
    return EMIT(writer, "Sub", a, EMIT(writer, "Mul", onnx_emit_quotient(writer, a, b), b));
}

static void *write_remainder(Writer *writer, const Node *node) {
    if (element_is_float(element_of(node)))
        return onnx_set_integer(writer, onnx_emit_plainly(writer, node), "fmod", 1);
    Edge *a = onnx_operand(writer, node, 0);
    return onnx_emit_remainder(writer, a, onnx_operand(writer, node, 1));
}

static Verdict check_arithmetic(const Target *target, const Node *node) {
    return verdict_on_element(node_input(node, 0),
                              onnx_opset(target) >= 14 ? NUMBERS : REALS | INDICES | WIDE_UNSIGNED);
}

static Verdict check_remainder(const Target *target, const Node *node) {
    if (onnx_opset(target) < 10 && element_is_float(element_of(node)))
        return REFUSED(GAP_OPERATOR);
    return check_arithmetic(target, node);
}

static Verdict check_floor_modulo(const Target *target, const Node *node) {
    if (element_is_integer(element_of(node)))
        return SUPPORTED;
    return REFUSED(GAP_OPERATOR, .substitute = substitute_modulo_by_remainder);
}

static Verdict check_power(const Target *target, const Node *node) {
    return verdict_on_element(node_input(node, 0),
                              onnx_opset(target) >= 12 ? REALS | INDICES : REALS);
}

static Verdict check_extreme(const Target *target, const Node *node) {
    if (onnx_opset(target) >= 12 || !element_is_integer(element_of(node)))
        return SUPPORTED;
    if (element_of(node) == ELEMENT_UINT64) // which Where lacks too
        return verdict_on_element(node_input(node, 0), INDICES);
    return REFUSED(GAP_OPERATOR, .substitute = onnx_extreme_by_select);
}

static bool tests_for_nan(const Node *node) {
    return node->op == OP_NOT_EQUAL && node_input(node, 0) == node_input(node, 1) &&
           element_is_float(element_of(node));
}

static Verdict check_equality(const Target *target, const Node *node) {
    if (onnx_opset(target) >= 11 || tests_for_nan(node) ||
        (ELEMENT_BIT(element_of(node)) & (INDICES | BOOLS)))
        return SUPPORTED;
    return REFUSED(GAP_OPERATOR, .substitute = onnx_compare_by_order);
}

static Verdict check_prelu(const Target *target, const Node *node) {
    return supported_if(
        shape_equal(value_shape(node_input(node, 0)), value_shape(node_output(node))),
        GAP_BROADCAST);
}

static void *write_logic(Writer *writer, const Node *node) {
    Edge *y = onnx_emit_plainly(writer, node);
    OnnxNode *proto = &y->step->proto;
    if (element_of(node) != ELEMENT_BOOL)
        proto->op_type = string_format(writer->arena, "Bitwise%s", proto->op_type);
    return y;
}

static Verdict check_logic(const Target *target, const Node *node) {
    return supported_if(element_of(node) == ELEMENT_BOOL || onnx_opset(target) >= 18, GAP_OPERATOR);
}

static void *write_shift(Writer *writer, const Node *node) {
    return onnx_set_text(writer, onnx_emit_plainly(writer, node), "direction",
                         node->op == OP_SHIFT_LEFT ? "LEFT" : "RIGHT");
}

static Verdict check_shift(const Target *target, const Node *node) {
    return supported_if(onnx_opset(target) >= 28 || element_kind(element_of(node)) == KIND_UNSIGNED,
                        GAP_OPERATOR);
}

static void *write_not_equal(Writer *writer, const Node *node) {
    if (tests_for_nan(node))
        return EMIT(writer, "IsNaN", onnx_operand(writer, node, 0));
    return EMIT(writer, "Not", onnx_emit_plainly(writer, node));
}

static Verdict check_select(const Target *target, const Node *node) {
    return verdict_on_element(node_input(node, 1), REALS | INDICES | ELEMENT_BIT(ELEMENT_UINT8));
}

static void *write_cast(Writer *writer, const Node *node) {
    return onnx_emit_cast(writer, onnx_operand(writer, node, 0), element_of(node),
                          node_output(node)->type.element);
}

static Verdict check_cast(const Target *target, const Node *node) {
    bool has_4_bits =
        element_bits(element_of(node)) == 4 || element_bits(node->attributes->element) == 4;
    return supported_if(!has_4_bits || onnx_opset(target) >= 21, GAP_OTHER);
}

static void *write_nothing(Writer *writer, const Node *node) {
    return onnx_operand(writer, node, 0);
}

enum {
    SIGNED = REALS | INDICES | ELEMENT_BIT(ELEMENT_INT8) | ELEMENT_BIT(ELEMENT_INT16),
    ORDERED = NUMBERS & ~SHORTS,
};

const ExportRow onnx_elementwise_exports[] = {
    {OP_ABS, "Abs", NUMBERS},
    {OP_NEGATE, "Neg", SIGNED},
    {OP_SIGN, "Sign", NUMBERS},
    {OP_FLOOR, "Floor", REALS},
    {OP_CEIL, "Ceil", REALS},
    {OP_ROUND, "Round", REALS, .check = check_round},
    {OP_SQRT, "Sqrt", REALS},
    {OP_RSQRT, "Sqrt", REALS, write_rsqrt},
    {OP_EXP, "Exp", REALS},
    {OP_LOG, "Log", REALS},
    {OP_SIN, "Sin", REALS},
    {OP_COS, "Cos", REALS},
    {OP_TAN, "Tan", FLOATS},
    {OP_ASIN, "Asin", FLOATS},
    {OP_ACOS, "Acos", FLOATS},
    {OP_ATAN, "Atan", FLOATS},
    {OP_SINH, "Sinh", FLOATS},
    {OP_COSH, "Cosh", FLOATS},
    {OP_TANH, "Tanh", REALS},
    {OP_ASINH, "Asinh", FLOATS},
    {OP_ACOSH, "Acosh", FLOATS},
    {OP_ATANH, "Atanh", FLOATS},
    {OP_ERF, "Erf", FLOATS},
    {OP_SIGMOID, "Sigmoid", REALS},
    {OP_NOT, "Not", INTEGERS | BOOLS, write_logic, check_logic},
    {OP_CLIP, "Clip", ORDERED, write_clip, check_clip},
    {OP_LEAKY_RELU, "LeakyRelu", FLOATS, write_leaky_relu},
    {OP_ELU, "Elu", FLOATS, write_elu},
    {OP_HARD_SIGMOID, "HardSigmoid", FLOATS, write_hard_sigmoid},
    {OP_HARD_SWISH, "HardSwish", FLOATS, .since = 14},
    {OP_MISH, "Mish", FLOATS, .since = 18},
    {OP_SOFTPLUS, "Softplus", FLOATS},
    {OP_SOFTSIGN, "Softsign", FLOATS},
    {OP_GELU, "Gelu", FLOATS, write_gelu, .since = 20},
    {OP_ADD, "Add", .check = check_arithmetic},
    {OP_SUBTRACT, "Sub", .check = check_arithmetic},
    {OP_MULTIPLY, "Mul", .check = check_arithmetic},
    {OP_DIVIDE, "Div", 0, write_divide, check_arithmetic},
    {OP_REMAINDER, "Mod", 0, write_remainder, check_remainder},
    {OP_FLOOR_MODULO, "Mod", NUMBERS, .check = check_floor_modulo, .since = 10},
    {OP_POWER, "Pow", .check = check_power},
    {OP_MINIMUM, "Min", ORDERED, .check = check_extreme},
    {OP_MAXIMUM, "Max", ORDERED, .check = check_extreme},
    {OP_PRELU, "PRelu", FLOATS, .check = check_prelu},
    {OP_AND, "And", INTEGERS | BOOLS, write_logic, check_logic},
    {OP_OR, "Or", INTEGERS | BOOLS, write_logic, check_logic},
    {OP_XOR, "Xor", INTEGERS | BOOLS, write_logic, check_logic},
    {OP_SHIFT_LEFT, "BitShift", INTEGERS, write_shift, check_shift, 11},
    {OP_SHIFT_RIGHT, "BitShift", INTEGERS, write_shift, check_shift, 11},
    {OP_EQUAL, "Equal", NUMBERS | BOOLS, .check = check_equality},
    {OP_NOT_EQUAL, "Equal", NUMBERS | BOOLS, write_not_equal, check_equality},
    {OP_LESS, "Less", NUMBERS},
    {OP_LESS_EQUAL, "LessOrEqual", NUMBERS, .since = 12},
    {OP_GREATER, "Greater", NUMBERS},
    {OP_GREATER_EQUAL, "GreaterOrEqual", NUMBERS, .since = 12},
    {OP_SELECT, "Where", .check = check_select},
    {OP_CAST, "Cast", 0, write_cast, check_cast},
    {OP_REINTERPRET, .write = write_nothing},
    {OP_IDENTITY, .write = write_nothing},
    {OP_DROPOUT, .write = write_nothing},
    {OP_STOP_GRADIENT, .write = write_nothing},
    {0},
};
