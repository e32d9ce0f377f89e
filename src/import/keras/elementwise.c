// The elementwise operators of keras.ops and functions of TensorFlow.
#include "import/keras/call.h"

#include <math.h>

static int precedence(Element element) {
    return (element_is_float(element) ? 128 : 0) + element_bits(element);
}

void keras_promote(Builder *builder, Value **a, Value **b) {
    Element first = (*a)->type.element;
    Element second = (*b)->type.element;
    Element element = precedence(first) >= precedence(second) ? first : second;
    if (element_is_integer(first) && element_is_integer(second) &&
        !(element_holds(element, first) && element_holds(element, second)))
        element = element_bits(element) == 8    ? ELEMENT_INT16
                  : element_bits(element) == 16 ? ELEMENT_INT32
                                                : ELEMENT_INT64;
    *a = build_cast(builder, *a, element);
    *b = build_cast(builder, *b, element);
}

void keras_read_pair(Import *import, int position, const char *first, const char *second,
                     Value **pair) {
    const char *names[] = {first, second};
    int leader = keras_argument(import, position, first)->kind != ARGUMENT_TENSOR;
    pair[leader] = keras_operand(import, position + leader, names[leader], ELEMENT_NONE);
    pair[!leader] =
        keras_operand(import, position + !leader, names[!leader], pair[leader]->type.element);
    keras_promote(import->builder, &pair[0], &pair[1]);
}

void keras_read_operands(Import *import, Value **pair) {
    // In atan2, x is the second.
    keras_read_pair(import, 0, "x1 x a value", "x2 y other b bias x", pair);
}

static Value *import_unary(Import *import) {
    return BUILD(import->builder, (Operator)import->variant, keras_input(import));
}

static Value *import_real_unary(Import *import) {
    return BUILD(import->builder, (Operator)import->variant, keras_real_input(import));
}

static Value *import_round(Import *import) {
    REQUIRE(import->context, !import_integer(import, "decimals", 0), "decimals are not supported");
    Value *x = keras_input(import);
    return element_is_float(x->type.element) ? BUILD(import->builder, OP_ROUND, x) : x;
}

static Value *import_log_to_base(Import *import) {
    Value *natural = BUILD(import->builder, OP_LOG, keras_real_input(import));
    return build_with_scalar(import->builder, OP_MULTIPLY, natural, 1 / log(import->variant));
}

static Value *import_square(Import *import) {
    Value *x = keras_input(import);
    return BUILD(import->builder, OP_MULTIPLY, x, x);
}

static Value *import_inverse(Import *import) {
    return build_scalar_with(import->builder, OP_DIVIDE, 1, keras_real_input(import));
}

static Value *import_binary(Import *import) {
    Value *pair[2];
    keras_read_operands(import, pair);
    return BUILD(import->builder, (Operator)import->variant, pair[0], pair[1]);
}

static Value *import_bias_add(Import *import) {
    Value *pair[2];
    keras_read_operands(import, pair);
    if (!keras_channels_last(import))
        pair[1] = build_along_axis(import->builder, pair[1], 1, value_rank(pair[0]));
    return BUILD(import->builder, OP_ADD, pair[0], pair[1]);
}

static Value *import_logical(Import *import) {
    Builder *builder = import->builder;
    Value *pair[2];
    keras_read_operands(import, pair);
    return BUILD(builder, (Operator)import->variant, build_cast(builder, pair[0], ELEMENT_BOOL),
                 build_cast(builder, pair[1], ELEMENT_BOOL));
}

static Value *import_logical_not(Import *import) {
    return BUILD(import->builder, OP_NOT,
                 build_cast(import->builder, keras_input(import), ELEMENT_BOOL));
}

// The variant is the element in which integers are divided.
static Value *import_divide(Import *import) {
    Value *pair[2];
    keras_read_operands(import, pair);
    for (int i = 0; i < 2; i++)
        if (!element_is_float(pair[i]->type.element))
            pair[i] = build_cast(import->builder, pair[i], (Element)import->variant);
    return BUILD(import->builder, OP_DIVIDE, pair[0], pair[1]);
}

static Value *import_divide_or_zero(Import *import) {
    Builder *builder = import->builder;
    Value *pair[2];
    keras_read_operands(import, pair);
    return BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_EQUAL, pair[1], 0),
                 build_scalar_like(builder, pair[1], 0),
                 BUILD(builder, OP_DIVIDE, pair[0], pair[1]));
}

static Value *import_sum_of_list(Import *import) {
    const Argument *list = keras_argument(import, 0, "inputs");
    REQUIRE(import->context, list->items.count, "it takes a list of tensors");
    Value *sum = NULL;
    for (size_t i = 0; i < list->items.count; i++)
        sum = build_affine(import->builder, keras_required(import, argument_at(list, i), sum), NULL,
                           sum);
    return sum;
}

static Value *import_where(Import *import) {
    Value *pair[2];
    keras_read_pair(import, 1, "x1 x", "x2 y", pair);
    Value *condition = keras_operand(import, 0, "condition", ELEMENT_NONE);
    return BUILD(import->builder, OP_SELECT, build_cast(import->builder, condition, ELEMENT_BOOL),
                 pair[0], pair[1]);
}

static Value *import_clip(Import *import) {
    Builder *builder = import->builder;
    Value *x = keras_input(import);
    const Argument *low = keras_argument(import, 1, "x_min clip_value_min");
    const Argument *high = keras_argument(import, 2, "x_max clip_value_max");
    if (argument_is_number(low) && argument_is_number(high) && element_is_float(x->type.element))
        return build_clip(builder, x, low->real, high->real);
    x = BUILD(builder, OP_MINIMUM, x, keras_required(import, high, x));
    return BUILD(builder, OP_MAXIMUM, x, keras_required(import, low, x));
}

static Value *import_cast(Import *import) {
    Value *x = keras_input(import);
    return build_cast(import->builder, x, keras_element(import, "dtype", x->type.element));
}

static Value *import_stop_gradient(Import *import) {
    return BUILD(import->builder, OP_STOP_GRADIENT,
                 keras_operand(import, 0, "variable input", ELEMENT_NONE));
}

Value *keras_variance(Builder *builder, Value *x, Axes axes, bool keep_dims) {
    Value *mean = build_reduce(builder, x, REDUCTION_MEAN, axes, true);
    return build_reduce(builder, BUILD(builder, OP_SQUARED_DIFFERENCE, x, mean), REDUCTION_MEAN,
                        axes, keep_dims);
}

const ImportRow keras_elementwise_imports[] = {
    {"ops.Absolute", import_unary, OP_ABS},
    {"tf.abs", import_unary, OP_ABS},
    {"ops.Negative", import_unary, OP_NEGATE},
    {"tf.negative", import_unary, OP_NEGATE},
    {"ops.Sign", import_unary, OP_SIGN},
    {"tf.sign", import_unary, OP_SIGN},
    {"ops.Floor", import_real_unary, OP_FLOOR},
    {"tf.floor", import_real_unary, OP_FLOOR},
    {"ops.Ceil", import_real_unary, OP_CEIL},
    {"tf.ceil", import_real_unary, OP_CEIL},
    {"ops.Sqrt", import_real_unary, OP_SQRT},
    {"tf.sqrt", import_real_unary, OP_SQRT},
    {"ops.Rsqrt", import_real_unary, OP_RSQRT},
    {"tf.rsqrt", import_real_unary, OP_RSQRT},
    {"ops.Exp", import_real_unary, OP_EXP},
    {"tf.exp", import_real_unary, OP_EXP},
    {"ops.Log", import_real_unary, OP_LOG},
    {"tf.log", import_real_unary, OP_LOG},
    {"ops.Sin", import_real_unary, OP_SIN},
    {"tf.sin", import_real_unary, OP_SIN},
    {"ops.Cos", import_real_unary, OP_COS},
    {"tf.cos", import_real_unary, OP_COS},
    {"ops.Tan", import_real_unary, OP_TAN},
    {"tf.tan", import_real_unary, OP_TAN},
    {"ops.Arctan", import_real_unary, OP_ATAN},
    {"tf.atan", import_real_unary, OP_ATAN},
    {"ops.Tanh", import_real_unary, OP_TANH},
    {"tf.tanh", import_real_unary, OP_TANH},
    {"ops.Erf", import_real_unary, OP_ERF},
    {"tf.erf", import_real_unary, OP_ERF},
    {"ops.Arcsin", import_real_unary, OP_ASIN},
    {"tf.asin", import_real_unary, OP_ASIN},
    {"ops.Arccos", import_real_unary, OP_ACOS},
    {"tf.acos", import_real_unary, OP_ACOS},
    {"ops.Sinh", import_real_unary, OP_SINH},
    {"tf.sinh", import_real_unary, OP_SINH},
    {"ops.Cosh", import_real_unary, OP_COSH},
    {"tf.cosh", import_real_unary, OP_COSH},
    {"ops.Log1p", import_real_unary, OP_LOG1P},
    {"tf.log1p", import_real_unary, OP_LOG1P},
    {"ops.Log2", import_log_to_base, 2},
    {"ops.Log10", import_log_to_base, 10},
    {"ops.Round", import_round},
    {"tf.round", import_round},
    {"ops.Square", import_square},
    {"tf.square", import_square},
    {"ops.Reciprocal", import_inverse},
    {"tf.reciprocal", import_inverse},
    {"ops.Add", import_binary, OP_ADD},
    {"tf.add", import_binary, OP_ADD},
    {"ops.Subtract", import_binary, OP_SUBTRACT},
    {"tf.subtract", import_binary, OP_SUBTRACT},
    {"ops.Multiply", import_binary, OP_MULTIPLY},
    {"tf.multiply", import_binary, OP_MULTIPLY},
    {"ops.FloorDivide", import_binary, OP_FLOOR_DIVIDE},
    {"tf.floor_div", import_binary, OP_FLOOR_DIVIDE},
    {"ops.Mod", import_binary, OP_FLOOR_MODULO},
    {"tf.floormod", import_binary, OP_FLOOR_MODULO},
    {"ops.Power", import_binary, OP_POWER},
    {"tf.pow", import_binary, OP_POWER},
    {"ops.Minimum", import_binary, OP_MINIMUM},
    {"tf.minimum", import_binary, OP_MINIMUM},
    {"ops.Maximum", import_binary, OP_MAXIMUM},
    {"tf.maximum", import_binary, OP_MAXIMUM},
    {"ops.Arctan2", import_binary, OP_ATAN2},
    {"tf.atan2", import_binary, OP_ATAN2},
    {"tf.squared_difference", import_binary, OP_SQUARED_DIFFERENCE},
    {"ops.Equal", import_binary, OP_EQUAL},
    {"tf.equal", import_binary, OP_EQUAL},
    {"ops.NotEqual", import_binary, OP_NOT_EQUAL},
    {"tf.not_equal", import_binary, OP_NOT_EQUAL},
    {"ops.Less", import_binary, OP_LESS},
    {"tf.less", import_binary, OP_LESS},
    {"ops.LessEqual", import_binary, OP_LESS_EQUAL},
    {"tf.less_equal", import_binary, OP_LESS_EQUAL},
    {"ops.Greater", import_binary, OP_GREATER},
    {"tf.greater", import_binary, OP_GREATER},
    {"ops.GreaterEqual", import_binary, OP_GREATER_EQUAL},
    {"tf.greater_equal", import_binary, OP_GREATER_EQUAL},
    {"tf.bias_add", import_bias_add},
    {"ops.LogicalAnd", import_logical, OP_AND},
    {"tf.logical_and", import_logical, OP_AND},
    {"ops.LogicalOr", import_logical, OP_OR},
    {"tf.logical_or", import_logical, OP_OR},
    {"ops.LogicalXor", import_logical, OP_XOR},
    {"ops.LogicalNot", import_logical_not},
    {"tf.logical_not", import_logical_not},
    {"ops.Divide", import_divide, ELEMENT_FLOAT32},
    {"ops.TrueDivide", import_divide, ELEMENT_FLOAT32},
    {"tf.truediv", import_divide, ELEMENT_FLOAT64},
    {"ops.DivideNoNan", import_divide_or_zero},
    {"tf.divide_no_nan", import_divide_or_zero},
    {"tf.add_n", import_sum_of_list},
    {"ops.Where", import_where},
    {"tf.where", import_where},
    {"ops.Clip", import_clip},
    {"tf.clip_by_value", import_clip},
    {"ops.Cast", import_cast},
    {"ops.ConvertToTensor", import_cast},
    {"tf.cast", import_cast},
    {"tf.identity", import_cast},
    {"tf.convert_to_tensor", import_cast},
    {"ops.StopGradient", import_stop_gradient},
    {"tf.stop_gradient", import_stop_gradient},
    {0},
};
