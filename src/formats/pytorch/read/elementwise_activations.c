// Activations and softmax.
#include "formats/pytorch/read/operators.h"

#include <math.h>

// The variant is the upper bound, or 0 for none.
static Value *import_rectifier(Import *import) {
    double high = import->variant ? (double)import->variant : HUGE_VAL;
    return build_clip(import->builder, pytorch_self(import), 0, high);
}

static Value *import_hard_tanh(Import *import) {
    return build_clip(import->builder, pytorch_self(import), pytorch_real(import, "min_val", -1),
                      pytorch_real(import, "max_val", 1));
}

static Value *import_hard_sigmoid(Import *import) {
    return BUILD_WITH(import->builder, OP_HARD_SIGMOID,
                      ATTRIBUTES(.slope = 1.0 / 6, .intercept = 0.5), pytorch_self(import));
}

static Value *import_leaky_relu(Import *import) {
    return BUILD_WITH(import->builder, OP_LEAKY_RELU,
                      ATTRIBUTES(.slope = pytorch_real(import, "negative_slope", 0.01)),
                      pytorch_self(import));
}

static Value *import_random_relu(Import *import) {
    pytorch_require_inference(import, "training");
    import_ignore(import, "noise");
    double slope =
        (pytorch_real(import, "lower", 0.125) + pytorch_real(import, "upper", 1.0 / 3)) / 2;
    return BUILD_WITH(import->builder, OP_LEAKY_RELU, ATTRIBUTES(.slope = slope),
                      pytorch_self(import));
}

static Value *import_prelu(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import), *slopes = pytorch_value(import, "weight");
    slopes = value_rank(x) < 2 ? build_reshape(builder, slopes, (Shape){0})
                               : build_along_axis(builder, slopes, 1, value_rank(x));
    return BUILD(builder, OP_PRELU, x, slopes);
}

enum { ELU, SELU, CELU };

// scale * (x > 0 ? x : alpha * (exp(x * input_scale) - 1))
static Value *import_elu(Import *import) {
    Builder *builder = import->builder;
    bool is_selu = import->variant == SELU;
    double alpha = pytorch_real(import, "alpha", is_selu ? 1.6732632423543772 : 1);
    double scale = pytorch_real(import, "scale", is_selu ? 1.0507009873554805 : 1);
    double input_scale =
        pytorch_real(import, "input_scale", import->variant == CELU ? 1 / alpha : 1);
    REQUIRE(import->context, scale != 0 && input_scale > 0,
            "nnferry needs its scales to be positive");
    Value *x = pytorch_self(import);
    if (input_scale != 1)
        x = build_with_scalar(builder, OP_MULTIPLY, x, input_scale);
    return BUILD_WITH(builder, OP_ELU,
                      ATTRIBUTES(.slope = alpha * input_scale, .scale = scale / input_scale), x);
}

static Value *import_gelu(Import *import) {
    static const char *const kinds[] = {"none", "tanh", NULL};
    return BUILD_WITH(import->builder, OP_GELU,
                      ATTRIBUTES(.approximate = import_choice(import, "approximate", kinds, 0)),
                      pytorch_self(import));
}

static Value *import_softplus(Import *import) {
    enum { UNNOTICED_THRESHOLD = 17 }; // above which softplus(x) is x in float32
    Builder *builder = import->builder;
    double beta = pytorch_real(import, "beta", 1),
           threshold = pytorch_real(import, "threshold", 20);
    Value *x = pytorch_self(import);
    x = beta == 1 ? x : build_with_scalar(builder, OP_MULTIPLY, x, beta);
    Value *y = BUILD(builder, OP_SOFTPLUS, x);
    if (threshold < UNNOTICED_THRESHOLD)
        y = BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_GREATER, x, threshold), x, y);
    return beta == 1 ? y : build_with_scalar(builder, OP_DIVIDE, y, beta);
}

static Value *import_log_sigmoid(Import *import) {
    Builder *builder = import->builder;
    return BUILD(builder, OP_NEGATE,
                 BUILD(builder, OP_SOFTPLUS, BUILD(builder, OP_NEGATE, pytorch_self(import))));
}

static Value *import_threshold(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    return BUILD(builder, OP_SELECT,
                 BUILD(builder, OP_LESS_EQUAL, x, pytorch_as_result(import, "threshold")),
                 pytorch_as_result(import, "value"), x);
}

static Value *import_hard_shrink(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    Value *is_small = build_with_scalar(builder, OP_LESS_EQUAL, BUILD(builder, OP_ABS, x),
                                        pytorch_real(import, "lambd", 0.5));
    return BUILD(builder, OP_SELECT, is_small, build_scalar_like(builder, x, 0), x);
}

static Value *import_soft_shrink(Import *import) {
    Value *x = pytorch_self(import);
    double bound = pytorch_real(import, "lambd", 0.5);
    return BUILD(import->builder, OP_SUBTRACT, x, build_clip(import->builder, x, -bound, bound));
}

static Value *import_gated_unit(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    Value *halves = build_split_evenly(builder, x, pytorch_axis(import, "dim", x, -1), 2);
    return BUILD(builder, OP_MULTIPLY, value_item(halves, 0),
                 BUILD(builder, OP_SIGMOID, value_item(halves, 1)));
}

static Value *import_softmax(Import *import) {
    import_ignore(import, "half_to_float");
    Value *x = pytorch_operand(import);
    Value *rows = value_rank(x) ? x : build_vector(import->builder, x);
    Value *y = BUILD_WITH(import->builder, (Operator)import->variant,
                          ATTRIBUTES(.axes = AXIS(pytorch_axis(import, "dim", x, -1))), rows);
    return build_reshape(import->builder, y, *value_shape(x));
}

// A row of nothing but minus infinity gives zeroes.
static Value *import_safe_softmax(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_operand(import);
    Value *peak = build_reduce(builder, x, REDUCTION_MAXIMUM, pytorch_axes(import, "dim", x), true);
    return BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_EQUAL, peak, -INFINITY),
                 build_scalar_like(builder, x, 0), import_softmax(import));
}

const ImportRow pytorch_elementwise_activations_imports[] = {
    {"aten._log_softmax", import_softmax, OP_LOG_SOFTMAX},
    {"aten._safe_softmax", import_safe_softmax, OP_SOFTMAX},
    {"aten._softmax", import_softmax, OP_SOFTMAX},
    {"aten.celu", import_elu, CELU},
    {"aten.elu", import_elu, ELU},
    {"aten.gelu", import_gelu},
    {"aten.glu", import_gated_unit},
    {"aten.hardshrink", import_hard_shrink},
    {"aten.hardsigmoid", import_hard_sigmoid},
    {"aten.hardswish", pytorch_import_unary, OP_HARD_SWISH},
    {"aten.hardtanh", import_hard_tanh},
    {"aten.leaky_relu", import_leaky_relu},
    {"aten.log_sigmoid", import_log_sigmoid},
    {"aten.log_sigmoid_forward", import_log_sigmoid},
    {"aten.log_softmax", import_softmax, OP_LOG_SOFTMAX},
    {"aten.mish", pytorch_import_unary, OP_MISH},
    {"aten.prelu", import_prelu},
    {"aten.relu", import_rectifier},
    {"aten.relu6", import_rectifier, 6},
    {"aten.rrelu", import_random_relu},
    {"aten.rrelu_with_noise", import_random_relu},
    {"aten.rrelu_with_noise_functional", import_random_relu},
    {"aten.selu", import_elu, SELU},
    {"aten.sigmoid", pytorch_import_unary, OP_SIGMOID},
    {"aten.silu", pytorch_import_unary, OP_SILU},
    {"aten.softmax", import_softmax, OP_SOFTMAX},
    {"aten.softplus", import_softplus},
    {"aten.softshrink", import_soft_shrink},
    {"aten.special_expit", pytorch_import_unary, OP_SIGMOID},
    {"aten.special_log_softmax", import_softmax, OP_LOG_SOFTMAX},
    {"aten.special_softmax", import_softmax, OP_SOFTMAX},
    {"aten.threshold", import_threshold},
    {NULL},
};
