// Arithmetic, activations and reductions. A comparison gives 0 or 1 in its operands' type.
#include "formats/mxnet/read/reader.h"

#include <math.h>

static Value *like_first(Import *import, Value *x) {
    return build_cast(import->builder, x, import_input(import, 0)->type.element);
}

static Value *import_comparison(Import *import) {
    return like_first(import, import_directly(import));
}

static double scalar_of(Import *import) {
    import_ignore(import, "is_int");
    return import_real(import, "scalar", 1);
}

static Value *import_with_scalar(Import *import) {
    return like_first(import, build_with_scalar(import->builder, (Operator)import->variant,
                                                import_input(import, 0), scalar_of(import)));
}

static Value *import_scalar_with(Import *import) {
    return build_scalar_with(import->builder, (Operator)import->variant, scalar_of(import),
                             import_input(import, 0));
}

static Value *import_sum_of_all(Import *import) {
    import_ignore(import, "num_args");
    return import_combined(import, OP_ADD);
}

static Value *import_clip(Import *import) {
    return build_clip(import->builder, import_input(import, 0),
                      import_real(import, "a_min", -INFINITY),
                      import_real(import, "a_max", INFINITY));
}

static Value *import_hard_sigmoid(Import *import) {
    Attributes line = {.slope = import_real(import, "alpha", 0.2),
                       .intercept = import_real(import, "beta", 0.5)};
    return BUILD_WITH(import->builder, OP_HARD_SIGMOID, &line, import_input(import, 0));
}

static Element element_of(Import *import) {
    const char *name = import_string(import, "dtype", "float32");
    REQUIRE(import->context, element_named(name), "it has the unknown dtype '%s'", name);
    return element_named(name);
}

static Value *import_cast(Import *import) {
    return build_cast(import->builder, import_input(import, 0), element_of(import));
}

// A vector of conditions goes along the first axis.
static Value *import_where(Import *import) {
    Builder *builder = import->builder;
    Value *condition = build_with_scalar(builder, OP_NOT_EQUAL, import_input(import, 0), 0);
    Value *x = import_input(import, 1);
    if (value_rank(condition) == 1 && value_rank(x) > 1)
        condition = build_along_axis(builder, condition, 0, value_rank(x));
    return BUILD(builder, OP_SELECT, condition, x, import_input(import, 2));
}

static Value *import_range(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "ctx");
    REQUIRE(import->context,
            import_integer(import, "repeat", 1) == 1 && !import_flag(import, "infer_range", false),
            "nnferry reads it only without repeat and infer_range");
    Element element = element_of(import);
    bool has_stop = import_attribute(import, "stop");
    double start = import_real(import, "start", 0);
    return build_range(builder, build_scalar(builder, element, has_stop ? start : 0),
                       build_scalar(builder, element, import_real(import, "stop", start)),
                       build_scalar(builder, element, import_real(import, "step", 1)));
}

// MXNet has no scalars: reducing every axis gives a vector of one.
static Value *import_reduce(Import *import) {
    Value *x = import_input(import, 0);
    Integers given = import_integers(import, "axis");
    Axes all = axes_range(0, value_rank(x));
    Axes axes = axes_checked(import->context, given.items, given.count, value_rank(x));
    bool excludes = import_flag(import, "exclude", false);
    axes = !given.count ? all : excludes ? all & ~axes : axes;
    x = build_reduce(import->builder, x, (Reduction)import->variant, axes,
                     import_flag(import, "keepdims", false));
    return value_rank(x) ? x : build_unsqueeze(import->builder, x, AXIS(0));
}

static Value *import_activation(Import *import) {
    static const char *const kinds[] = {"relu", "sigmoid", "tanh", "softrelu", "softsign", NULL};
    static const Operator meanings[] = {OP_CLIP, OP_SIGMOID, OP_TANH, OP_SOFTPLUS, OP_SOFTSIGN};
    int kind = import_choice(import, "act_type", kinds, -1);
    REQUIRE(import->context, kind >= 0, "it lacks the attribute 'act_type'");
    Value *x = import_input(import, 0);
    return kind ? BUILD(import->builder, meanings[kind], x) : build_relu(import->builder, x);
}

// A vector of slopes goes along the channels, and may be a single one.
static Value *slopes_of(Import *import, const Value *x) {
    int axis = value_rank(x) > 1;
    Shape shape = SHAPE(value_dim(x, axis)), stored = mxnet_stored_shape(import, 1, shape);
    if (stored.rank != 1 || dim_is(stored.dims[0], 1))
        return mxnet_weight(import, 1, WEIGHT_SLOPE, stored);
    return build_along_axis(import->builder, mxnet_weight(import, 1, WEIGHT_SLOPE, shape), axis,
                            value_rank(x));
}

static Value *import_leaky_relu(Import *import) {
    enum { LEAKY, RANDOMIZED, ELU, SELU, GELU, PARAMETRIC };
    static const char *const kinds[] = {"leaky", "rrelu", "elu", "selu", "gelu", "prelu", NULL};
    double slope = import_real(import, "slope", 0.25);
    double bounds =
        import_real(import, "lower_bound", 0.125) + import_real(import, "upper_bound", 0.334);
    const struct {
        Operator op;
        Attributes attributes;
    } meanings[] = {[LEAKY] = {OP_LEAKY_RELU, {.slope = slope}},
                    [RANDOMIZED] = {OP_LEAKY_RELU, {.slope = bounds / 2}},
                    [ELU] = {OP_ELU, {.slope = slope}},
                    [SELU] = {OP_ELU, {.slope = 1.6732632423543772, .scale = 1.0507009873554805}},
                    [GELU] = {OP_GELU}};
    int kind = import_choice(import, "act_type", kinds, LEAKY);
    Value *x = import_input(import, 0);
    if (kind == PARAMETRIC)
        return BUILD(import->builder, OP_PRELU, x, slopes_of(import, x));
    return BUILD_WITH(import->builder, meanings[kind].op, &meanings[kind].attributes, x);
}

static Value *import_loss(Import *import) {
    import_ignore(import, "grad_scale valid_thresh normalization");
    return import_directly(import);
}

static Value *import_dropout(Import *import) {
    import_ignore(import, "axes");
    import_choice(import, "mode", (const char *[]){"training", NULL}, 0);
    return BUILD_WITH(import->builder, OP_DROPOUT,
                      ATTRIBUTES(.rate = import_real(import, "p", 0.5)), import_input(import, 0));
}

// Names with a capital after the underscore are those of the releases before 0.9.
const ImportRow mxnet_elementwise_imports[] = {
    {"abs", import_directly, OP_ABS},
    {"exp", import_directly, OP_EXP},
    {"log", import_directly, OP_LOG},
    {"negative", import_directly, OP_NEGATE},
    {"rsqrt", import_directly, OP_RSQRT},
    {"sigmoid", import_directly, OP_SIGMOID},
    {"sqrt", import_directly, OP_SQRT},
    {"tanh", import_directly, OP_TANH},
    {"square", import_squared_input},
    {"relu", import_relu},
    {"clip", import_clip},
    {"hard_sigmoid", import_hard_sigmoid},
    {"Cast", import_cast},
    {"where", import_where},
    {"zeros_like", import_filled_like_input, 0},
    {"ones_like", import_filled_like_input, 1},
    {"_arange", import_range},

    {"elemwise_add", import_directly, OP_ADD},
    {"elemwise_sub", import_directly, OP_SUBTRACT},
    {"elemwise_mul", import_directly, OP_MULTIPLY},
    {"elemwise_div", import_directly, OP_DIVIDE},
    {"_maximum", import_directly, OP_MAXIMUM},
    {"_minimum", import_directly, OP_MINIMUM},
    {"_plus", import_directly, OP_ADD},
    {"_minus", import_directly, OP_SUBTRACT},
    {"_sub", import_directly, OP_SUBTRACT},
    {"_mul", import_directly, OP_MULTIPLY},
    {"_div", import_directly, OP_DIVIDE},
    {"_Plus", import_directly, OP_ADD},
    {"_Minus", import_directly, OP_SUBTRACT},
    {"_Mul", import_directly, OP_MULTIPLY},
    {"_Div", import_directly, OP_DIVIDE},
    {"broadcast_add", import_directly, OP_ADD},
    {"broadcast_plus", import_directly, OP_ADD},
    {"broadcast_sub", import_directly, OP_SUBTRACT},
    {"broadcast_minus", import_directly, OP_SUBTRACT},
    {"broadcast_mul", import_directly, OP_MULTIPLY},
    {"broadcast_div", import_directly, OP_DIVIDE},
    {"broadcast_power", import_directly, OP_POWER},
    {"broadcast_maximum", import_directly, OP_MAXIMUM},
    {"broadcast_minimum", import_directly, OP_MINIMUM},
    {"broadcast_equal", import_comparison, OP_EQUAL},
    {"broadcast_greater", import_comparison, OP_GREATER},
    {"broadcast_lesser", import_comparison, OP_LESS},
    {"add_n", import_sum_of_all},
    {"ElementWiseSum", import_sum_of_all},

    {"_plus_scalar", import_with_scalar, OP_ADD},
    {"_minus_scalar", import_with_scalar, OP_SUBTRACT},
    {"_mul_scalar", import_with_scalar, OP_MULTIPLY},
    {"_div_scalar", import_with_scalar, OP_DIVIDE},
    {"_power_scalar", import_with_scalar, OP_POWER},
    {"_maximum_scalar", import_with_scalar, OP_MAXIMUM},
    {"_minimum_scalar", import_with_scalar, OP_MINIMUM},
    {"_equal_scalar", import_with_scalar, OP_EQUAL},
    {"_greater_scalar", import_with_scalar, OP_GREATER},
    {"_greater_equal_scalar", import_with_scalar, OP_GREATER_EQUAL},
    {"_lesser_scalar", import_with_scalar, OP_LESS},
    {"_lesser_equal_scalar", import_with_scalar, OP_LESS_EQUAL},
    {"_rminus_scalar", import_scalar_with, OP_SUBTRACT},
    {"_rdiv_scalar", import_scalar_with, OP_DIVIDE},
    {"_PlusScalar", import_with_scalar, OP_ADD},
    {"_MinusScalar", import_with_scalar, OP_SUBTRACT},
    {"_MulScalar", import_with_scalar, OP_MULTIPLY},
    {"_DivScalar", import_with_scalar, OP_DIVIDE},

    {"sum", import_reduce, REDUCTION_SUM},
    {"mean", import_reduce, REDUCTION_MEAN},
    {"max", import_reduce, REDUCTION_MAXIMUM},
    {"min", import_reduce, REDUCTION_MINIMUM},
    {"Activation", import_activation},
    {"LeakyReLU", import_leaky_relu},
    {"LinearRegressionOutput", import_loss, OP_IDENTITY},
    {"MAERegressionOutput", import_loss, OP_IDENTITY},
    {"LogisticRegressionOutput", import_loss, OP_SIGMOID},
    {"MakeLoss", import_loss, OP_IDENTITY},
    {"Dropout", import_dropout},
    {"BlockGrad", import_directly, OP_STOP_GRADIENT},
    {"_copy", import_identity},
    {"identity", import_identity},
    {0},
};
