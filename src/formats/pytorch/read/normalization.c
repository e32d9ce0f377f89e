// Normalization.
#include "formats/pytorch/read/operators.h"

#include <float.h>

static Value *parameter(Import *import, const char *name) {
    return pytorch_argument(import, name) ? pytorch_as_result(import, name) : NULL;
}

// The native forms of the layer and group norms also give the mean and 1 / deviation of each row.
static Value *with_statistics(Import *import, Value *y, Value *rows, Axes axes, bool keeps) {
    Builder *builder = import->builder;
    if (import->output_count == 1)
        return y;
    Value *deviations = BUILD(builder, OP_SQUARED_DIFFERENCE, rows,
                              build_reduce(builder, rows, REDUCTION_MEAN, axes, true));
    Value *variance = build_with_scalar(
        builder, OP_ADD, build_reduce(builder, deviations, REDUCTION_MEAN, axes, keeps),
        pytorch_real(import, "eps", 1e-5));
    return BUNDLE(import->context, y, build_reduce(builder, rows, REDUCTION_MEAN, axes, keeps),
                  BUILD(builder, OP_RSQRT, variance));
}

static Value *group_norm(Import *import, int64_t groups) {
    Attributes norm = {.groups = checked_int(import->context, groups),
                       .epsilon = pytorch_real(import, "eps", 1e-5)};
    Value *x = pytorch_self(import);
    Value *planes = value_rank(x) == 2 ? build_unsqueeze(import->builder, x, AXIS(2)) : x;
    Value *y = BUILD_WITH(import->builder, OP_GROUP_NORM, &norm, planes,
                          parameter(import, "weight"), parameter(import, "bias"));
    return build_reshape(import->builder, y, *value_shape(x));
}

static Value *import_group_norm(Import *import) {
    import_ignore(import, "cudnn_enabled N C HxW");
    int64_t groups = pytorch_integer(import, "num_groups", pytorch_integer(import, "group", 1));
    Value *y = group_norm(import, groups), *x = pytorch_self(import);
    Dim length = dim_floor_divide(import->context,
                                  shape_product(import->context, value_shape(x), 1, value_rank(x)),
                                  dim_of(groups));
    return with_statistics(
        import, y,
        build_reshape(import->builder, x, SHAPE(value_dim(x, 0), dim_of(groups), length)), AXIS(2),
        false);
}

static Value *by_running_statistics(Import *import) {
    Builder *builder = import->builder;
    Value *mean = pytorch_as_result(import, "running_mean");
    Value *scale = parameter(import, "weight"), *bias = parameter(import, "bias");
    return BUILD_WITH(
        builder, OP_BATCH_NORM, ATTRIBUTES(.axis = 1, .epsilon = pytorch_real(import, "eps", 1e-5)),
        pytorch_self(import),
        scale ? scale : build_filled(builder, mean->type.element, value_shape(mean), 1),
        bias ? bias : build_filled(builder, mean->type.element, value_shape(mean), 0), mean,
        pytorch_as_result(import, "running_var"));
}

// A layer that keeps no statistics uses those of its input, even in eval mode.
static Value *import_batch_norm(Import *import) {
    Builder *builder = import->builder;
    bool is_instance_norm = import->variant;
    import_ignore(import, "momentum cudnn_enabled training use_input_stats");
    if (pytorch_argument(import, "running_mean")) {
        pytorch_require_inference(import, is_instance_norm ? "use_input_stats" : "training");
        return by_running_statistics(import);
    }
    Value *x = pytorch_self(import);
    if ((is_instance_norm || dim_is(value_dim(x, 0), 1)) && dim_is_known(value_dim(x, 1)))
        return group_norm(import, value_size(x, 1));
    int rank = value_rank(x);
    Attributes norm = {.axes = axes_range(is_instance_norm, rank) & ~AXIS(1),
                       .epsilon = pytorch_real(import, "eps", 1e-5)};
    return BUILD_WITH(builder, OP_LAYER_NORM, &norm, x,
                      build_along_axis(builder, parameter(import, "weight"), 1, rank),
                      build_along_axis(builder, parameter(import, "bias"), 1, rank));
}

static Attributes over_last_axes(Import *import, double epsilon) {
    int rank = value_rank(pytorch_self(import));
    int count = pytorch_shape(import, "normalized_shape").rank;
    REQUIRE(import->context, count <= rank, "it normalizes %d of %d axes", count, rank);
    return (Attributes){.axes = axes_range(rank - count, rank),
                        .epsilon = pytorch_real(import, "eps", epsilon)};
}

static Value *import_layer_norm(Import *import) {
    import_ignore(import, "cudnn_enable");
    Attributes norm = over_last_axes(import, 1e-5);
    Value *x = pytorch_self(import);
    Value *y = BUILD_WITH(import->builder, OP_LAYER_NORM, &norm, x, parameter(import, "weight"),
                          parameter(import, "bias"));
    return with_statistics(import, y, x, norm.axes, true);
}

static Value *import_rms_norm(Import *import) {
    bool is_double = pytorch_result_element(import) == ELEMENT_FLOAT64;
    Attributes norm = over_last_axes(import, is_double ? DBL_EPSILON : FLT_EPSILON);
    return BUILD_WITH(import->builder, OP_RMS_NORM, &norm, pytorch_operand(import),
                      parameter(import, "weight"));
}

// v * g / |v|, with the norm over all axes but `dim`, or over all if that is -1.
static Value *import_weight_norm(Import *import) {
    Builder *builder = import->builder;
    Value *v = pytorch_value(import, "v");
    Axes axes = axes_range(0, value_rank(v));
    if (import_integer(import, "dim", 0) != -1)
        axes &= ~AXIS(pytorch_axis(import, "dim", v, 0));
    return BUILD(builder, OP_MULTIPLY, v,
                 BUILD(builder, OP_DIVIDE, pytorch_value(import, "g"),
                       build_reduce(builder, v, REDUCTION_L2, axes, true)));
}

const ImportRow pytorch_normalization_imports[] = {
    {"aten._batch_norm_no_update", import_batch_norm},
    {"aten._fused_rms_norm", import_rms_norm},
    {"aten._native_batch_norm_legit", import_batch_norm},
    {"aten._native_batch_norm_legit_functional", import_batch_norm},
    {"aten._native_batch_norm_legit_no_training", import_batch_norm},
    {"aten._weight_norm", import_weight_norm},
    {"aten._weight_norm_interface", import_weight_norm},
    {"aten.batch_norm", import_batch_norm},
    {"aten.group_norm", import_group_norm},
    {"aten.instance_norm", import_batch_norm, true},
    {"aten.layer_norm", import_layer_norm},
    {"aten.native_batch_norm", import_batch_norm},
    {"aten.native_group_norm", import_group_norm},
    {"aten.native_layer_norm", import_layer_norm},
    {"aten.rms_norm", import_rms_norm},
    {NULL},
};
