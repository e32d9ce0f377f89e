// Activations: as a layer's setting, as layers, and as operators.
#include "import/keras/call.h"

#include <math.h>
#include <string.h>

#define SELU_ALPHA 1.6732632423543772
#define SELU_SCALE 1.0507009873554805

double keras_hard_sigmoid_slope(const Import *import) {
    return keras_version(import) >= 3 ? 1.0 / 6 : 0.2;
}

// A parameter that only the activation's own layer or operator has.
static double parameter(Import *import, const char *names, double fallback) {
    return keras_real(import, BY_NAME, names, fallback);
}

// measure > limit ? x : otherwise
static Value *kept_if(Builder *builder, Value *x, Value *measure, double limit, Value *otherwise) {
    return BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_GREATER, measure, limit), x,
                 otherwise);
}

static Value *leaky(Builder *builder, Value *x, double slope) {
    return BUILD_WITH(builder, OP_LEAKY_RELU, ATTRIBUTES(.slope = slope), x);
}

static Value *apply_linear(Import *import, Value *x) {
    return x;
}

// Above the threshold it is x, up to a maximum; below, slope * (x - threshold).
static Value *apply_relu(Import *import, Value *x) {
    Builder *builder = import->builder;
    double high = parameter(import, "max_value", INFINITY);
    double slope = parameter(import, "negative_slope", 0);
    double threshold = parameter(import, "threshold", 0);
    if (threshold == 0)
        return slope == 0 ? build_clip(builder, x, 0, high)
                          : build_clip(builder, leaky(builder, x, slope), -INFINITY, high);
    Value *below = build_scalar_like(builder, x, 0);
    if (slope != 0)
        below = build_with_scalar(builder, OP_MULTIPLY,
                                  build_with_scalar(builder, OP_SUBTRACT, x, threshold), slope);
    return kept_if(builder, build_clip(builder, x, -INFINITY, high), x, threshold, below);
}

static Value *apply_leaky_relu(Import *import, Value *x) {
    return leaky(import->builder, x, parameter(import, "negative_slope alpha", 0.2));
}

static Value *apply_elu(Import *import, Value *x) {
    return BUILD_WITH(import->builder, OP_ELU, ATTRIBUTES(.slope = parameter(import, "alpha", 1)),
                      x);
}

static Value *apply_celu(Import *import, Value *x) {
    double alpha = parameter(import, "alpha", 1);
    return BUILD_WITH(import->builder, OP_ELU, ATTRIBUTES(.slope = 1, .scale = alpha),
                      build_with_scalar(import->builder, OP_DIVIDE, x, alpha));
}

static Value *apply_gelu(Import *import, Value *x) {
    Attributes gelu = {.approximate = parameter(import, "approximate", 0) != 0};
    return BUILD_WITH(import->builder, OP_GELU, &gelu, x);
}

static Value *apply_hard_sigmoid(Import *import, Value *x) {
    Attributes line = {.slope = keras_hard_sigmoid_slope(import), .intercept = 0.5};
    return BUILD_WITH(import->builder, OP_HARD_SIGMOID, &line, x);
}

static Axes softmax_axes(Import *import, const Value *x) {
    int rank = value_rank(x);
    return keras_axes(import, BY_NAME, "axis dim", rank,
                      AXIS(axis_checked(import->context, -1, rank)));
}

static Value *apply_softmax(Import *import, Value *x) {
    return BUILD_WITH(import->builder, OP_SOFTMAX, ATTRIBUTES(.axes = softmax_axes(import, x)), x);
}

static Value *apply_log_softmax(Import *import, Value *x) {
    return BUILD_WITH(import->builder, OP_LOG_SOFTMAX, ATTRIBUTES(.axes = softmax_axes(import, x)),
                      x);
}

static Value *apply_log_sigmoid(Import *import, Value *x) {
    Builder *builder = import->builder;
    return BUILD(builder, OP_NEGATE, BUILD(builder, OP_SOFTPLUS, BUILD(builder, OP_NEGATE, x)));
}

static Value *apply_glu(Import *import, Value *x) {
    Builder *builder = import->builder;
    Value *halves =
        build_split_evenly(builder, x, keras_axis(import, BY_NAME, "axis", value_rank(x), -1), 2);
    return BUILD(builder, OP_MULTIPLY, value_item(halves, 0),
                 BUILD(builder, OP_SIGMOID, value_item(halves, 1)));
}

static Value *apply_tanh_shrink(Import *import, Value *x) {
    return BUILD(import->builder, OP_SUBTRACT, x, BUILD(import->builder, OP_TANH, x));
}

static Value *apply_soft_shrink(Import *import, Value *x) {
    double limit = parameter(import, "threshold", 0.5);
    return BUILD(import->builder, OP_SUBTRACT, x, build_clip(import->builder, x, -limit, limit));
}

static Value *apply_hard_shrink(Import *import, Value *x) {
    Builder *builder = import->builder;
    return kept_if(builder, x, BUILD(builder, OP_ABS, x), parameter(import, "threshold", 0.5),
                   build_scalar_like(builder, x, 0));
}

// (x + sqrt(x * x + b)) / 2
static Value *apply_squareplus(Import *import, Value *x) {
    Builder *builder = import->builder;
    Value *sum = build_with_scalar(builder, OP_ADD, BUILD(builder, OP_MULTIPLY, x, x),
                                   parameter(import, "b", 4));
    return build_with_scalar(builder, OP_MULTIPLY,
                             BUILD(builder, OP_ADD, x, BUILD(builder, OP_SQRT, sum)), 0.5);
}

// x above 1, and (max(x, -1) + 1)^2 / 4 below.
static Value *apply_sparse_plus(Import *import, Value *x) {
    Builder *builder = import->builder;
    Value *half =
        BUILD_WITH(builder, OP_HARD_SIGMOID, ATTRIBUTES(.slope = 0.5, .intercept = 0.5), x);
    return kept_if(builder, x, x, 1, BUILD(builder, OP_MULTIPLY, half, half));
}

// Either a function, or an operator with its attributes.
static const struct {
    const char *name;
    Value *(*apply)(Import *, Value *);
    Operator op;
    double slope, intercept, scale, low, high;
} activations[] = {
    {"linear", apply_linear},
    {"relu", apply_relu},
    {"leaky_relu", apply_leaky_relu},
    {"elu", apply_elu},
    {"celu", apply_celu},
    {"gelu", apply_gelu},
    {"hard_sigmoid", apply_hard_sigmoid},
    {"softmax", apply_softmax},
    {"softmax_v2", apply_softmax},
    {"log_softmax", apply_log_softmax},
    {"log_softmax_v2", apply_log_softmax},
    {"log_sigmoid", apply_log_sigmoid},
    {"glu", apply_glu},
    {"tanh_shrink", apply_tanh_shrink},
    {"soft_shrink", apply_soft_shrink},
    {"hard_shrink", apply_hard_shrink},
    {"squareplus", apply_squareplus},
    {"sparse_plus", apply_sparse_plus},
    {"sigmoid", .op = OP_SIGMOID},
    {"tanh", .op = OP_TANH},
    {"exponential", .op = OP_EXP},
    {"softplus", .op = OP_SOFTPLUS},
    {"softsign", .op = OP_SOFTSIGN},
    {"silu", .op = OP_SILU},
    {"swish", .op = OP_SILU},
    {"mish", .op = OP_MISH},
    {"hard_silu", .op = OP_HARD_SWISH},
    {"hard_swish", .op = OP_HARD_SWISH},
    {"relu6", .op = OP_CLIP, .high = 6},
    {"hard_tanh", .op = OP_CLIP, .low = -1, .high = 1},
    {"selu", .op = OP_ELU, .slope = SELU_ALPHA, .scale = SELU_SCALE},
    {"sparse_sigmoid", .op = OP_HARD_SIGMOID, .slope = 0.5, .intercept = 0.5},
};

static Value *apply(Import *import, const char *name, Value *x) {
    for (size_t i = 0; i < COUNT_OF(activations); i++) {
        if (!string_equal(activations[i].name, name))
            continue;
        Attributes attributes = {.slope = activations[i].slope,
                                 .intercept = activations[i].intercept,
                                 .scale = activations[i].scale,
                                 .low = activations[i].low,
                                 .high = activations[i].high};
        return activations[i].apply
                   ? activations[i].apply(import, x)
                   : BUILD_WITH(import->builder, activations[i].op, &attributes, x);
    }
    fail(import->context,
         "the activation %s is not one that is built in. If it is Python, which is never run, "
         "--define the layer, or export a SavedModel with model.export() and convert that",
         name);
}

Value *keras_activate(Import *import, const char *key, const char *fallback, Value *x) {
    const Argument *setting = keras_argument(import, BY_NAME, key);
    const char *name = setting->kind ? argument_string(setting) : fallback;
    const char *custom = argument_string(argument_find(setting, "config"));
    if (!name)
        name = string_format(import->context->arena, "'%s'", custom ? custom : "function");
    x = apply(import, name, keras_rounded(import, "pre_activation", x));
    return keras_rounded(import, "post_activation", x);
}

static Value *import_activation(Import *import) {
    return keras_keep_mask(import,
                           keras_activate(import, "activation", "linear", keras_input(import)));
}

// A layer or an operator that is named after its activation.
static Value *import_named(Import *import) {
    static const char *const layers[][2] = {
        {"ReLU", "relu"}, {"LeakyReLU", "leaky_relu"}, {"ELU", "elu"}};
    const char *name = import->row->name;
    if (strchr(name, '.'))
        name = keras_snake_case(import->context->arena, strchr(name, '.') + 1);
    name = keras_renamed(layers, COUNT_OF(layers), name);
    return keras_keep_mask(import, apply(import, name, keras_real_input(import)));
}

static Value *import_threshold(Import *import) {
    Value *x = keras_input(import);
    Value *otherwise = build_scalar_like(import->builder, x, parameter(import, "default_value", 0));
    return keras_keep_mask(
        import, kept_if(import->builder, x, x, parameter(import, "theta threshold", 1), otherwise));
}

static Value *import_prelu(Import *import) {
    Value *x = keras_input(import);
    Shape shape = *value_shape(x);
    Axes shared = keras_axes(import, BY_NAME, "shared_axes", shape.rank, 0);
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes_have(shared, axis))
            shape.dims[axis] = dim_of(1);
    Value *slope = keras_weight(import, "alpha", shape_without(&shape, AXIS(0)));
    return keras_keep_mask(import, BUILD(import->builder, OP_PRELU, x, slope));
}

static Value *import_softmax_layer(Import *import) {
    Builder *builder = import->builder;
    Value *x = keras_input(import);
    Value *mask = keras_value(import, keras_argument(import, 1, "mask"), ELEMENT_NONE);
    mask = mask ? build_cast(builder, mask, ELEMENT_BOOL) : keras_input_mask(import, 0);
    import_ignore(import, "robust_masking");
    Value *y = apply_softmax(import, mask ? keras_mask_scores(builder, x, mask) : x);
    if (mask && keras_has(import, KERAS_SOFTMAX_CLEARS_MASKED))
        y = BUILD(builder, OP_SELECT, mask, y, build_scalar_like(builder, y, 0));
    return keras_keep_mask(import, y);
}

const ImportRow keras_elementwise_activations_imports[] = {
    {"Activation", import_activation},
    {"PReLU", import_prelu},
    {"Softmax", import_softmax_layer},
    {"ThresholdedReLU", import_threshold},
    {"ops.Threshold", import_threshold},
    {"ReLU", import_named},
    {"LeakyReLU", import_named},
    {"ELU", import_named},
    {"ops.Relu", import_named},
    {"ops.Relu6", import_named},
    {"ops.Sigmoid", import_named},
    {"ops.SparseSigmoid", import_named},
    {"ops.Softplus", import_named},
    {"ops.Softsign", import_named},
    {"ops.SoftShrink", import_named},
    {"ops.SparsePlus", import_named},
    {"ops.Silu", import_named},
    {"ops.Squareplus", import_named},
    {"ops.LogSigmoid", import_named},
    {"ops.LeakyRelu", import_named},
    {"ops.HardSigmoid", import_named},
    {"ops.HardSilu", import_named},
    {"ops.Elu", import_named},
    {"ops.Selu", import_named},
    {"ops.Gelu", import_named},
    {"ops.Celu", import_named},
    {"ops.Glu", import_named},
    {"ops.TanhShrink", import_named},
    {"ops.HardTanh", import_named},
    {"ops.HardShrink", import_named},
    {"ops.Softmax", import_named},
    {"ops.LogSoftmax", import_named},
    {"tf.relu", import_named},
    {"tf.relu6", import_named},
    {"tf.sigmoid", import_named},
    {"tf.softplus", import_named},
    {"tf.softsign", import_named},
    {"tf.silu", import_named},
    {"tf.log_sigmoid", import_named},
    {"tf.leaky_relu", import_named},
    {"tf.elu", import_named},
    {"tf.selu", import_named},
    {"tf.gelu", import_named},
    {"tf.softmax", import_named},
    {"tf.log_softmax", import_named},
    {0},
};
