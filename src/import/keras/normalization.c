// The normalization layers, and Rescaling.
#include "import/keras/call.h"

static Axes read_axes(Import *import, const Value *x) {
    int rank = value_rank(x);
    return keras_axes(import, BY_NAME, "axis", rank, AXIS(axis_checked(import->context, -1, rank)));
}

// x's sizes along `axes`, and ones elsewhere, from the first of `axes` on.
static Shape broadcast_shape(const Value *x, Axes axes) {
    Shape shape = *value_shape(x);
    for (int axis = 0; axis < shape.rank; axis++)
        if (!axes_have(axes, axis))
            shape.dims[axis] = dim_of(1);
    return shape_without(&shape, axes_range(0, axes ? axes_first(axes) : shape.rank));
}

// A weight that has just x's `axes`, ready to broadcast; or NULL.
static Value *weight_along(Import *import, const char *name, const Value *x, Axes axes) {
    Value *weight = keras_weight(import, name, shape_without(value_shape(x), ~axes));
    return weight ? build_reshape(import->builder, weight, broadcast_shape(x, axes)) : NULL;
}

// A batch norm with statistics along several axes, which only Keras 2 has.
static Value *normalize_along_axes(Import *import, Value *x, Axes axes) {
    static const char *const names[] = {"gamma", "beta", "moving_mean", "moving_variance"};
    Builder *builder = import->builder;
    Shape shape = broadcast_shape(x, axes);
    Value *weights[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        weights[i] = keras_weight(import, names[i], shape_padded(&shape, value_rank(x)));
    Value *variance =
        build_with_scalar(builder, OP_ADD, weights[3], import_real(import, "epsilon", 1e-3));
    Value *scale = build_affine(builder, BUILD(builder, OP_RSQRT, variance), weights[0], NULL);
    return build_affine(builder, BUILD(builder, OP_SUBTRACT, x, weights[2]), scale, weights[1]);
}

// Early releases add epsilon to the standard deviation, and at first store that, not the variance.
static bool guards_deviation(const Import *import) {
    return keras_is_before(import, 1, 0, keras_is_on_theano(import) ? 8 : 6);
}

static Value *build_guarded_variance(Import *import, Value *stored, double epsilon) {
    Builder *builder = import->builder;
    Value *deviation = keras_is_before(import, 1, 0, 7) ? stored : BUILD(builder, OP_SQRT, stored);
    deviation = build_with_scalar(builder, OP_ADD, deviation, epsilon);
    return BUILD(builder, OP_MULTIPLY, deviation, deviation);
}

static Value *import_batch_norm(Import *import) {
    Builder *builder = import->builder;
    keras_require_inference(import);
    import_ignore(import, "center scale momentum synchronized renorm renorm_momentum fused");
    REQUIRE(import->context, !import_integer(import, "mode", 0), "only mode 0 is supported");
    Value *x = keras_real_input(import);
    Axes axes = read_axes(import, x);
    if (axes_count(axes) != 1)
        return keras_keep_mask(import, normalize_along_axes(import, x, axes));
    Attributes norm = {.axis = axes_first(axes), .epsilon = import_real(import, "epsilon", 1e-3)};
    Shape shape = SHAPE(value_dim(x, norm.axis));
    Value *scale = keras_weight(import, "gamma", shape);
    Value *bias = keras_weight(import, "beta", shape);
    Value *mean = keras_weight(import, "moving_mean", shape);
    Value *variance = keras_weight(import, "moving_variance", shape);
    if (guards_deviation(import)) {
        variance = build_guarded_variance(import, variance, norm.epsilon);
        norm.epsilon = 0;
    }
    scale = scale ? scale : build_filled(builder, x->type.element, &shape, 1);
    bias = bias ? bias : build_filled(builder, x->type.element, &shape, 0);
    return keras_keep_mask(
        import, BUILD_WITH(builder, OP_BATCH_NORM, &norm, x, scale, bias, mean, variance));
}

static Value *import_layer_norm(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "center scale");
    Value *x = keras_real_input(import);
    Attributes norm = {.axes = read_axes(import, x),
                       .epsilon = import_real(import, "epsilon", 1e-3)};
    Value *scale = weight_along(import, "gamma", x, norm.axes);
    if (!import_flag(import, "rms_scaling", false))
        return keras_keep_mask(import, BUILD_WITH(builder, OP_LAYER_NORM, &norm, x, scale,
                                                  weight_along(import, "beta", x, norm.axes)));
    // Despite its name, this divides by the standard deviation.
    Value *variance = keras_variance(builder, x, norm.axes, true);
    Value *inverse =
        BUILD(builder, OP_RSQRT, build_with_scalar(builder, OP_ADD, variance, norm.epsilon));
    return keras_keep_mask(
        import, build_affine(builder, BUILD(builder, OP_MULTIPLY, x, inverse), scale, NULL));
}

static Value *import_rms_norm(Import *import) {
    Value *x = keras_real_input(import);
    Attributes norm = {.axes = read_axes(import, x),
                       .epsilon = import_real(import, "epsilon", 1e-6)};
    return BUILD_WITH(import->builder, OP_RMS_NORM, &norm, x,
                      weight_along(import, "scale", x, norm.axes));
}

static Value *import_group_norm(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "center scale");
    Value *x = keras_real_input(import);
    REQUIRE(import->context, keras_version(import) >= 3 || !keras_input_mask(import, 0),
            "statistics under a mask are not supported");
    int last = value_rank(x) - 1;
    int axis = keras_axis(import, BY_NAME, "axis", last + 1, -1);
    int64_t channels = value_size(x, axis);
    int64_t groups = import_integer(import, "groups", -1);
    Attributes norm = {.groups = checked_int(import->context, groups < 0 ? channels : groups),
                       .epsilon = import_real(import, "epsilon", 1e-3),
                       .channels_last = axis != 1};
    int place = axis == 1 ? 1 : last;
    Value *y = build_move_axis(builder, x, axis, place);
    y = last == 1 ? build_unsqueeze(builder, y, AXIS(2)) : y;
    y = BUILD_WITH(builder, OP_GROUP_NORM, &norm, y, keras_weight(import, "gamma", SIZES(channels)),
                   keras_weight(import, "beta", SIZES(channels)));
    y = last == 1 ? build_squeeze(builder, y, AXIS(2)) : y;
    return keras_keep_mask(import, build_move_axis(builder, y, place, axis));
}

enum { LIMITS_SQUARE, LIMITS_NORM };

// The variant says what the epsilon is the least value of.
static Value *import_unit_norm(Import *import) {
    Value *x = keras_real_input(import);
    bool is_layer = keras_call_of(import->node)->layer->kind != LAYER_OPERATOR;
    bool limits_norm = import->variant == LIMITS_NORM && keras_version(import) >= 3;
    REQUIRE(import->context, import_integer(import, "order", 2) == 2, "only order 2 is supported");
    double epsilon =
        import_real(import, "epsilon", limits_norm && !is_layer ? KERAS_EPSILON : 1e-12);
    int rank = value_rank(x);
    Attributes norm = {.axes = keras_axes(import, BY_NAME, "axis dim", rank, axes_range(0, rank)),
                       .epsilon = limits_norm ? epsilon * epsilon : epsilon};
    return keras_keep_mask(import, BUILD_WITH(import->builder, OP_L2_NORMALIZE, &norm, x));
}

// A statistic of Normalization: learnt, or given as a setting.
static Value *statistic(Import *import, const char *name, const Value *x, Axes axes) {
    if (keras_has_weight(import, name))
        return weight_along(import, name, x, axes);
    Value *given = keras_operand(import, BY_NAME, name, x->type.element);
    bool is_one = dim_is(shape_count(import->context, value_shape(given)), 1);
    return build_reshape(import->builder, given, is_one ? (Shape){0} : broadcast_shape(x, axes));
}

static Value *import_standardization(Import *import) {
    Builder *builder = import->builder;
    Value *x = keras_real_input(import);
    Axes axes = keras_axes(import, BY_NAME, "axis", value_rank(x), 0);
    Value *mean = statistic(import, "mean", x, axes);
    Value *deviation = BUILD(builder, OP_SQRT, statistic(import, "variance", x, axes));
    deviation = build_with_scalar(builder, OP_MAXIMUM, deviation, KERAS_EPSILON);
    Value *y = import_flag(import, "invert", false)
                   ? build_affine(builder, x, deviation, mean)
                   : BUILD(builder, OP_DIVIDE, BUILD(builder, OP_SUBTRACT, x, mean), deviation);
    return keras_version(import) >= 3 ? keras_keep_mask(import, y) : y;
}

static Value *import_rescaling(Import *import) {
    Value *x = keras_real_input(import);
    Value *scale = keras_operand(import, BY_NAME, "scale", x->type.element);
    Value *offset = keras_value(import, keras_argument(import, BY_NAME, "offset"), x->type.element);
    // Keras lines a list of scales up with the channels by a setting of the process, which no file
    // records. If it can't be the last axis, it is the one after the batch.
    if (value_rank(scale) == 1 && value_rank(x) == 4 &&
        !dim_equal(value_dim(scale, 0), value_dim(x, -1)))
        scale = build_along_axis(import->builder, scale, 1, 4);
    Value *y = build_affine(import->builder, x, scale, offset);
    return keras_version(import) >= 3 ? keras_keep_mask(import, y) : y;
}

const ImportRow keras_normalization_imports[] = {
    {"BatchNormalization", import_batch_norm},
    {"LayerNormalization", import_layer_norm},
    {"RMSNormalization", import_rms_norm},
    {"GroupNormalization", import_group_norm},
    {"UnitNormalization", import_unit_norm, LIMITS_NORM},
    {"ops.Normalize", import_unit_norm, LIMITS_NORM},
    {"tf.l2_normalize", import_unit_norm, LIMITS_SQUARE},
    {"Normalization", import_standardization},
    {"Rescaling", import_rescaling},
    {0},
};
