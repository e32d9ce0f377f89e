// Writes elementwise operators.
#include "formats/coreml/write/writer.h"

#include <math.h>

void *coreml_write_plainly(Writer *writer, const Node *node) {
    return EMIT_FOR(writer, export_name(writer, node), node, {"y", coreml_input(writer, node, 1)});
}

// These add an epsilon to their operand unless told otherwise.
static void *write_exact(Writer *writer, const Node *node) {
    return EMIT_FOR(writer, export_name(writer, node), node, {"epsilon", coreml_real(writer, 0)});
}

static void *write_with_alpha(Writer *writer, const Node *node) {
    const Attributes *attributes = node->attributes;
    return EMIT_FOR(
        writer, export_name(writer, node), node, {"alpha", coreml_real(writer, attributes->slope)},
        {"beta", node->op == OP_HARD_SIGMOID ? coreml_real(writer, attributes->intercept) : NULL});
}

static Verdict check_elu(const Target *target, const Node *node) {
    return supported_if(node->attributes->scale == 1, GAP_OPERATOR);
}

static void *write_gelu(Writer *writer, const Node *node) {
    const char *mode = node->attributes->approximate ? "TANH_APPROXIMATION" : "EXACT";
    return EMIT_FOR(writer, export_name(writer, node), node, {"mode", coreml_string(writer, mode)});
}

Verdict coreml_check_real(const Target *target, const Node *node) {
    return supported_if(element_is_float(node_input(node, 0)->type.element), GAP_OPERATOR);
}

static Verdict check_logical(const Target *target, const Node *node) {
    return supported_if(node_input(node, 0)->type.element == ELEMENT_BOOL, GAP_OPERATOR);
}

static Verdict check_clip(const Target *target, const Node *node) {
    // Its bounds are finite, and an open side must let an infinity through.
    double low = node->attributes->low, high = node->attributes->high;
    bool is_closed = isfinite(low) && (isfinite(high) || low == 0);
    return low < high && is_closed ? coreml_check_real(target, node) : REFUSED(GAP_OPERATOR);
}

static void *write_clip(Writer *writer, const Node *node) {
    double low = node->attributes->low, high = node->attributes->high;
    if (low == 0 && (high == 6 || isinf(high)))
        return EMIT(writer, high == 6 ? "relu6" : "relu", coreml_result_type(node),
                    {"x", coreml_input(writer, node, 0)});
    return EMIT_FOR(writer, export_name(writer, node), node, {"alpha", coreml_real(writer, low)},
                    {"beta", coreml_real(writer, high)});
}

// One constant slope for each channel of an image.
static Verdict check_prelu(const Target *target, const Node *node) {
    const Value *x = node_input(node, 0), *slopes = node_input(node, 1);
    if (value_rank(x) != 4 || value_rank(slopes) > 4 || !slopes->constant)
        return REFUSED(GAP_OPERATOR);
    Shape shape = shape_padded(value_shape(slopes), 4);
    Shape wanted = SHAPE(dim_of(1), value_dim(x, 1), dim_of(1), dim_of(1));
    return supported_if(shape_equal(&shape, &wanted), GAP_OPERATOR);
}

static void *write_prelu(Writer *writer, const Node *node) {
    const Tensor *slopes = node_input(node, 1)->constant;
    Tensor vector = tensor_reshaped(writer->context, slopes, 1, (int64_t[]){tensor_count(slopes)});
    return EMIT_FOR(writer, export_name(writer, node), node,
                    {"alpha", coreml_tensor(writer, &vector)});
}

// coremltools takes the result's shape from the two choices alone.
static Verdict check_select(const Target *target, const Node *node) {
    Shape choices =
        shape_broadcast(node_output(node)->graph->context, value_shape(node_input(node, 1)),
                        value_shape(node_input(node, 2)));
    if (!shape_equal(&choices, value_shape(node_output(node))))
        return REFUSED(GAP_BROADCAST);
    return verdict_on_element(node_input(node, 1), NUMBERS | TRUTHS);
}

static void *write_select(Writer *writer, const Node *node) {
    return EMIT(writer, export_name(writer, node), coreml_result_type(node),
                {"cond", coreml_input(writer, node, 0)}, {"a", coreml_input(writer, node, 1)},
                {"b", coreml_input(writer, node, 2)});
}

const ExportRow coreml_elementwise_exports[] = {
    {OP_ABS, "abs", NUMBERS},
    {OP_SIGN, "sign", NUMBERS},
    {OP_FLOOR, "floor", REALS},
    {OP_CEIL, "ceil", REALS},
    {OP_ROUND, "round", REALS},
    {OP_SQRT, "sqrt", REALS},
    {OP_RSQRT, "rsqrt", REALS, write_exact},
    {OP_EXP, "exp", REALS},
    {OP_LOG, "log", REALS, write_exact},
    {OP_SIN, "sin", REALS},
    {OP_COS, "cos", REALS},
    {OP_TAN, "tan", REALS},
    {OP_ASIN, "asin", REALS},
    {OP_ACOS, "acos", REALS},
    {OP_ATAN, "atan", REALS},
    {OP_SINH, "sinh", REALS},
    {OP_COSH, "cosh", REALS},
    {OP_TANH, "tanh", REALS},
    {OP_ERF, "erf", REALS},
    {OP_SIGMOID, "sigmoid", REALS},
    {OP_NOT, "logical_not", TRUTHS, .check = check_logical},
    {OP_CLIP, "clip", REALS, write_clip, check_clip},
    {OP_LEAKY_RELU, "leaky_relu", REALS, write_with_alpha},
    {OP_ELU, "elu", REALS, write_with_alpha, check_elu},
    {OP_HARD_SIGMOID, "sigmoid_hard", REALS, write_with_alpha},
    {OP_SILU, "silu", REALS},
    {OP_SOFTPLUS, "softplus", REALS},
    {OP_SOFTSIGN, "softsign", REALS},
    {OP_GELU, "gelu", REALS, write_gelu},
    {OP_ADD, "add", NUMBERS},
    {OP_SUBTRACT, "sub", NUMBERS},
    {OP_MULTIPLY, "mul", NUMBERS},
    {OP_DIVIDE, "real_div", REALS, .check = coreml_check_real},
    {OP_FLOOR_DIVIDE, "floor_div", NUMBERS},
    {OP_POWER, "pow", NUMBERS},
    {OP_MINIMUM, "minimum", NUMBERS},
    {OP_MAXIMUM, "maximum", NUMBERS},
    {OP_PRELU, "prelu", REALS, write_prelu, check_prelu},
    {OP_AND, "logical_and", TRUTHS, .check = check_logical},
    {OP_OR, "logical_or", TRUTHS, .check = check_logical},
    {OP_XOR, "logical_xor", TRUTHS, .check = check_logical},
    {OP_EQUAL, "equal", NUMBERS},
    {OP_NOT_EQUAL, "not_equal", NUMBERS},
    {OP_LESS, "less", NUMBERS},
    {OP_LESS_EQUAL, "less_equal", NUMBERS},
    {OP_GREATER, "greater", NUMBERS},
    {OP_GREATER_EQUAL, "greater_equal", NUMBERS},
    {OP_SELECT, "select", 0, write_select, check_select},
    {0},
};
