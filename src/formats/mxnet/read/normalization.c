// Softmax and the norms.
#include "formats/mxnet/read/reader.h"

static Value *vector_along(Import *import, int index, WeightRole role, int axis) {
    return mxnet_weight(import, index, role, SHAPE(value_dim(import_input(import, 0), axis)));
}

// Under `fix_gamma`, the default, the stored scale is not used.
static Value *import_batch_norm(Import *import) {
    import_ignore(import, "momentum use_global_stats output_mean_var key ndev");
    Value *x = import_input(import, 0);
    Attributes norm = {.axis = mxnet_axis(import, "axis", 1),
                       .epsilon = import_real(import, "eps", 1e-3)};
    Value *scale =
        import_flag(import, "fix_gamma", true)
            ? build_filled(import->builder, x->type.element, &SHAPE(value_dim(x, norm.axis)), 1)
            : vector_along(import, 1, WEIGHT_FACTOR, norm.axis);
    Value *bias = vector_along(import, 2, WEIGHT_OFFSET, norm.axis);
    Value *mean = vector_along(import, 3, WEIGHT_OFFSET, norm.axis);
    Value *variance = vector_along(import, 4, WEIGHT_FACTOR, norm.axis);
    return BUILD_WITH(import->builder, OP_BATCH_NORM, &norm, x, scale, bias, mean, variance);
}

static Value *import_instance_norm(Import *import) {
    Value *x = import_input(import, 0);
    Attributes norm = {.groups = checked_int(import->context, value_size(x, 1)),
                       .epsilon = import_real(import, "eps", 1e-3)};
    Value *scale = vector_along(import, 1, WEIGHT_FACTOR, 1);
    return BUILD_WITH(import->builder, OP_GROUP_NORM, &norm, x, scale,
                      vector_along(import, 2, WEIGHT_OFFSET, 1));
}

static Value *import_layer_norm(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "output_mean_var");
    Value *x = import_input(import, 0);
    int axis = mxnet_axis(import, "axis", -1), rank = value_rank(x) - axis;
    Value *scale = build_along_axis(builder, vector_along(import, 1, WEIGHT_FACTOR, axis), 0, rank);
    Value *bias = build_along_axis(builder, vector_along(import, 2, WEIGHT_OFFSET, axis), 0, rank);
    Attributes norm = {.axes = AXIS(axis), .epsilon = import_real(import, "eps", 1e-5)};
    return BUILD_WITH(builder, OP_LAYER_NORM, &norm, x, scale, bias);
}

// x / sqrt(sum(x * x) + eps). L2Normalize has its epsilon as a floor instead.
static Value *import_l2_normalization(Import *import) {
    static const char *const modes[] = {"instance", "channel", "spatial", NULL};
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Axes axes[] = {axes_range(1, value_rank(x)), AXIS(1), axes_range(2, value_rank(x))};
    Value *sum = build_reduce(builder, BUILD(builder, OP_MULTIPLY, x, x), REDUCTION_SUM,
                              axes[import_choice(import, "mode", modes, 0)], true);
    sum = build_with_scalar(builder, OP_ADD, sum, import_real(import, "eps", 1e-10));
    return BUILD(builder, OP_DIVIDE, x, BUILD(builder, OP_SQRT, sum));
}

static Value *import_response_norm(Import *import) {
    Attributes norm = {.neighbours = import_positive(import, "nsize", 0),
                       .strength = import_real(import, "alpha", 1e-4),
                       .exponent = import_real(import, "beta", 0.75),
                       .epsilon = import_real(import, "knorm", 2)};
    return BUILD_WITH(import->builder, OP_LOCAL_RESPONSE_NORM, &norm, import_input(import, 0));
}

static Value *import_softmax(Import *import) {
    REQUIRE(import->context, !import_flag(import, "use_length", false),
            "nnferry reads it only without use_length");
    Value *x = import_input(import, 0);
    double temperature = import_real(import, "temperature", 1);
    if (temperature != 1)
        x = build_with_scalar(import->builder, OP_DIVIDE, x, temperature);
    return BUILD_WITH(import->builder, (Operator)import->variant,
                      ATTRIBUTES(.axes = AXIS(mxnet_axis(import, "axis", -1))), x);
}

// `instance` is over the last axis, as MXNet computes it on a CPU.
static Value *import_softmax_activation(Import *import) {
    static const char *const modes[] = {"instance", "channel", NULL};
    Value *x = import_input(import, 0);
    int axis = axis_checked(import->context, import_choice(import, "mode", modes, 0) ? 1 : -1,
                            value_rank(x));
    return BUILD_WITH(import->builder, OP_SOFTMAX, ATTRIBUTES(.axes = AXIS(axis)), x);
}

static Value *import_softmax_output(Import *import) {
    import_ignore(import, "grad_scale ignore_label use_ignore normalization out_grad smooth_alpha");
    Value *x = import_input(import, 0);
    Axes axes = axes_range(1, value_rank(x));
    if (import_flag(import, "preserve_shape", false))
        axes = AXIS(axis_checked(import->context, -1, value_rank(x)));
    if (import_flag(import, "multi_output", false))
        axes = AXIS(1);
    return BUILD_WITH(import->builder, OP_SOFTMAX, ATTRIBUTES(.axes = axes), x);
}

const ImportRow mxnet_normalization_imports[] = {
    {"BatchNorm", import_batch_norm},
    {"BatchNorm_v1", import_batch_norm},
    {"_contrib_SyncBatchNorm", import_batch_norm},
    {"InstanceNorm", import_instance_norm},
    {"LayerNorm", import_layer_norm},
    {"L2Normalization", import_l2_normalization},
    {"LRN", import_response_norm},
    {"softmax", import_softmax, OP_SOFTMAX},
    {"log_softmax", import_softmax, OP_LOG_SOFTMAX},
    {"SoftmaxActivation", import_softmax_activation},
    {"SoftmaxOutput", import_softmax_output},
    {"Softmax", import_softmax_output},
    {0},
};
