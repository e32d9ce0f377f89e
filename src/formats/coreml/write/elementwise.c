// Writes elementwise operators.
#include "formats/coreml/write/writer.h"

#include <math.h>

static Operand *write_plain(CoremlWriter *writer, const Node *node, const char *name) {
    return EMIT_FOR(writer, name, node, {"y", coreml_input(writer, node, 1)});
}

// These add an epsilon to their operand unless told otherwise.
static Operand *write_exact(CoremlWriter *writer, const Node *node, const char *name) {
    return EMIT_FOR(writer, name, node, {"epsilon", coreml_real(writer, 0)});
}

static Operand *write_with_alpha(CoremlWriter *writer, const Node *node, const char *name) {
    const Attributes *attributes = node->attributes;
    return EMIT_FOR(
        writer, name, node, {"alpha", coreml_real(writer, attributes->alpha)},
        {"beta", node->op == OP_HARD_SIGMOID ? coreml_real(writer, attributes->beta) : NULL});
}

static Verdict check_elu(const Node *node) {
    return supported_if(node->attributes->scale == 1, GAP_OPERATOR);
}

static Operand *write_gelu(CoremlWriter *writer, const Node *node, const char *name) {
    const char *mode = node->attributes->approximate ? "TANH_APPROXIMATION" : "EXACT";
    return EMIT_FOR(writer, name, node, {"mode", coreml_string(writer, mode)});
}

Verdict coreml_check_real(const Node *node) {
    return supported_if(element_is_float(node_input(node, 0)->type.element), GAP_OPERATOR);
}

static Verdict check_logical(const Node *node) {
    return supported_if(node_input(node, 0)->type.element == ELEMENT_BOOL, GAP_OPERATOR);
}

static Verdict check_clip(const Node *node) {
    // Its bounds are finite, and an open side must let an infinity through.
    double low = node->attributes->low, high = node->attributes->high;
    bool is_closed = isfinite(low) && (isfinite(high) || low == 0);
    return low < high && is_closed ? coreml_check_real(node) : (Verdict){GAP_OPERATOR};
}

static Operand *write_clip(CoremlWriter *writer, const Node *node, const char *name) {
    double low = node->attributes->low, high = node->attributes->high;
    if (low == 0 && (high == 6 || isinf(high)))
        return write_plain(writer, node, high == 6 ? "relu6" : "relu");
    return EMIT_FOR(writer, name, node, {"alpha", coreml_real(writer, low)},
                    {"beta", coreml_real(writer, high)});
}

// One constant slope for each channel of an image.
static Verdict check_prelu(const Node *node) {
    const Value *x = node_input(node, 0), *slopes = node_input(node, 1);
    if (value_rank(x) != 4 || value_rank(slopes) > 4 || !slopes->constant)
        return (Verdict){GAP_OPERATOR};
    Shape shape = shape_padded(value_shape(slopes), 4);
    Shape wanted = SHAPE(dim_of(1), value_dim(x, 1), dim_of(1), dim_of(1));
    return supported_if(shape_equal(&shape, &wanted), GAP_OPERATOR);
}

static Operand *write_prelu(CoremlWriter *writer, const Node *node, const char *name) {
    const Tensor *slopes = node_input(node, 1)->constant;
    Tensor vector = tensor_reshaped(writer->context, slopes, 1, (int64_t[]){tensor_count(slopes)});
    return EMIT_FOR(writer, name, node, {"alpha", coreml_tensor(writer, &vector)});
}

// coremltools takes the result's shape from the two choices alone.
static Verdict check_select(const Node *node) {
    Shape choices =
        shape_broadcast(node_output(node)->graph->context, value_shape(node_input(node, 1)),
                        value_shape(node_input(node, 2)));
    if (!shape_equal(&choices, value_shape(node_output(node))))
        return (Verdict){GAP_BROADCAST};
    return verdict_on_element(node_input(node, 1), NUMBERS | TRUTHS);
}

static Operand *write_select(CoremlWriter *writer, const Node *node, const char *name) {
    return EMIT(writer, name, coreml_result_type(node), {"cond", coreml_input(writer, node, 0)},
                {"a", coreml_input(writer, node, 1)}, {"b", coreml_input(writer, node, 2)});
}

const WriterRow coreml_elementwise_exports[] = {
    {OP_ABS, "abs", NUMBERS, write_plain},
    {OP_SIGN, "sign", NUMBERS, write_plain},
    {OP_FLOOR, "floor", REALS, write_plain},
    {OP_CEIL, "ceil", REALS, write_plain},
    {OP_ROUND, "round", REALS, write_plain},
    {OP_SQRT, "sqrt", REALS, write_plain},
    {OP_RSQRT, "rsqrt", REALS, write_exact},
    {OP_EXP, "exp", REALS, write_plain},
    {OP_LOG, "log", REALS, write_exact},
    {OP_SIN, "sin", REALS, write_plain},
    {OP_COS, "cos", REALS, write_plain},
    {OP_TAN, "tan", REALS, write_plain},
    {OP_ASIN, "asin", REALS, write_plain},
    {OP_ACOS, "acos", REALS, write_plain},
    {OP_ATAN, "atan", REALS, write_plain},
    {OP_SINH, "sinh", REALS, write_plain},
    {OP_COSH, "cosh", REALS, write_plain},
    {OP_TANH, "tanh", REALS, write_plain},
    {OP_ERF, "erf", REALS, write_plain},
    {OP_SIGMOID, "sigmoid", REALS, write_plain},
    {OP_NOT, "logical_not", TRUTHS, write_plain, check_logical},
    {OP_CLIP, "clip", REALS, write_clip, check_clip},
    {OP_LEAKY_RELU, "leaky_relu", REALS, write_with_alpha},
    {OP_ELU, "elu", REALS, write_with_alpha, check_elu},
    {OP_HARD_SIGMOID, "sigmoid_hard", REALS, write_with_alpha},
    {OP_SILU, "silu", REALS, write_plain},
    {OP_SOFTPLUS, "softplus", REALS, write_plain},
    {OP_SOFTSIGN, "softsign", REALS, write_plain},
    {OP_GELU, "gelu", REALS, write_gelu},
    {OP_ADD, "add", NUMBERS, write_plain},
    {OP_SUBTRACT, "sub", NUMBERS, write_plain},
    {OP_MULTIPLY, "mul", NUMBERS, write_plain},
    {OP_DIVIDE, "real_div", REALS, write_plain, coreml_check_real},
    {OP_FLOOR_DIVIDE, "floor_div", NUMBERS, write_plain},
    {OP_POWER, "pow", NUMBERS, write_plain},
    {OP_MINIMUM, "minimum", NUMBERS, write_plain},
    {OP_MAXIMUM, "maximum", NUMBERS, write_plain},
    {OP_PRELU, "prelu", REALS, write_prelu, check_prelu},
    {OP_AND, "logical_and", TRUTHS, write_plain, check_logical},
    {OP_OR, "logical_or", TRUTHS, write_plain, check_logical},
    {OP_XOR, "logical_xor", TRUTHS, write_plain, check_logical},
    {OP_EQUAL, "equal", NUMBERS, write_plain},
    {OP_NOT_EQUAL, "not_equal", NUMBERS, write_plain},
    {OP_LESS, "less", NUMBERS, write_plain},
    {OP_LESS_EQUAL, "less_equal", NUMBERS, write_plain},
    {OP_GREATER, "greater", NUMBERS, write_plain},
    {OP_GREATER_EQUAL, "greater_equal", NUMBERS, write_plain},
    {OP_SELECT, "select", 0, write_select, check_select},
    {0},
};
