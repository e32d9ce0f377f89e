// Norms and softmax.
#include "formats/torch7/read/model.h"

#include <math.h>

// The variant is the number of spatial axes. Early releases keep 1 / sqrt(variance + eps).
static Value *import_batch_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *mean = torch7_weight(import, "running_mean");
    Value *variance = torch7_optional_weight(import, "running_var");
    Value *scale = torch7_optional_weight(import, "weight"),
          *bias = torch7_optional_weight(import, "bias");
    Attributes norm = {.axis = axis_checked(import->context, -1 - import->variant, value_rank(x)),
                       .epsilon = variance ? import_real(import, "eps", 1e-5) : 0};
    if (!variance)
        variance = FORMULA(builder, "s: 1 / (s * s)", torch7_weight(import, "running_std"));
    if (import_flag(import, "train", false))
        notice(import->context, "batch norms were saved in training mode, and are converted as "
                                "evaluate() leaves them");
    const Shape *shape = value_shape(mean);
    return BUILD_WITH(builder, OP_BATCH_NORM, &norm, x,
                      scale ? scale : build_filled(builder, ELEMENT_FLOAT32, shape, 1),
                      bias ? bias : build_filled(builder, ELEMENT_FLOAT32, shape, 0), mean,
                      variance);
}

static Value *import_instance_norm(Import *import) {
    Value *x = import_image_input(import, 0);
    Attributes norm = {.groups = checked_int(import->context, value_size(x, 1)),
                       .epsilon = import_real(import, "eps", 1e-5)};
    return BUILD_WITH(import->builder, OP_GROUP_NORM, &norm, x,
                      torch7_optional_weight(import, "weight"),
                      torch7_optional_weight(import, "bias"));
}

static Value *import_local_response_norm(Import *import) {
    Attributes norm = {.neighbours = import_positive(import, "size", 0),
                       .strength = import_real(import, "alpha", 1e-4),
                       .exponent = import_real(import, "beta", 0.75),
                       .epsilon = import_real(import, "k", 1)};
    REQUIRE(import->context, norm.neighbours % 2, "its size must be odd");
    return torch7_as_input(import, BUILD_WITH(import->builder, OP_LOCAL_RESPONSE_NORM, &norm,
                                              torch7_batched_input(import, 4)));
}

Value *torch7_norms(Builder *builder, Value *x, double power, double epsilon) {
    Axes last = AXIS(axis_checked(builder->context, -1, value_rank(x)));
    Value *terms = power == 2 ? BUILD(builder, OP_MULTIPLY, x, x) : BUILD(builder, OP_ABS, x);
    bool is_plain = power == 1 || isinf(power);
    if (!is_plain && power != 2)
        terms = build_with_scalar(builder, OP_POWER, terms, power);
    Value *total =
        build_reduce(builder, terms, isinf(power) ? REDUCTION_MAXIMUM : REDUCTION_SUM, last, true);
    total = build_with_scalar(builder, OP_ADD, total, epsilon);
    return is_plain     ? total
           : power == 2 ? BUILD(builder, OP_SQRT, total)
                        : build_with_scalar(builder, OP_POWER, total, 1 / power);
}

static Value *import_normalize(Import *import) {
    Value *x = import_input(import, 0);
    return BUILD(import->builder, OP_DIVIDE, x,
                 torch7_norms(import->builder, x, import_real(import, "p", 2),
                              import_real(import, "eps", 1e-10)));
}

// What one of the module's own chains makes of x, in the shape of x.
static Value *estimate(Import *import, const char *key, Value *x) {
    Value *result =
        torch7_tensor(import->context, torch7_apply(import, torch7_own(import, key), x));
    return build_reshape(import->builder, result, *value_shape(x));
}

// The row's formula names the estimate. Dividing by the mean of ones makes up for the padding.
static Value *import_local_contrast(Import *import) {
    Builder *builder = import->builder;
    Value *x = torch7_batched_input(import, 4);
    Shape one = *value_shape(x);
    one.dims[0] = dim_of(1);
    Value *cover =
        estimate(import, "meanestimator", build_filled(builder, ELEMENT_FLOAT32, &one, 1));
    Value *local = BUILD(builder, OP_DIVIDE, estimate(import, import->row->formula, x), cover);
    if (import->variant == OP_DIVIDE)
        local = estimate(import, "thresholder", local);
    return torch7_as_input(import, BUILD(builder, (Operator)import->variant, x, local));
}

// Over the channels. One or three axes are taken to lack the batch.
static Value *softmax(Import *import, Value *x, bool spans_sample) {
    int rank = value_rank(x), axis = rank % 2 == 0;
    REQUIRE(import->context, rank >= 1 && rank <= 4, "its input must have 1 to 4 axes");
    return BUILD_WITH(import->builder, (Operator)import->variant,
                      ATTRIBUTES(.axes = axes_range(axis, spans_sample ? rank : axis + 1)), x);
}

static Value *import_softmax(Import *import) {
    return softmax(import, import_input(import, 0), false);
}

static Value *import_sample_softmax(Import *import) {
    return softmax(import, import_input(import, 0), true);
}

static Value *import_softmin(Import *import) {
    return softmax(import, BUILD(import->builder, OP_NEGATE, import_input(import, 0)), false);
}

const ImportRow torch7_normalization_imports[] = {
    {"nn.BatchNormalization", import_batch_norm, 0},
    {"nn.SpatialBatchNormalization", import_batch_norm, 2},
    {"nn.VolumetricBatchNormalization", import_batch_norm, 3},
    {"cudnn.BatchNormalization", import_batch_norm, 0},
    {"cudnn.SpatialBatchNormalization", import_batch_norm, 2},
    {"cudnn.VolumetricBatchNormalization", import_batch_norm, 3},
    {"nn.InstanceNormalization", import_instance_norm},
    {"nn.Normalize", import_normalize},
    {"nn.SpatialCrossMapLRN", import_local_response_norm},
    {"cudnn.SpatialCrossMapLRN", import_local_response_norm},
    {"nn.SpatialDivisiveNormalization", import_local_contrast, OP_DIVIDE, "stdestimator"},
    {"nn.SpatialSubtractiveNormalization", import_local_contrast, OP_SUBTRACT, "meanestimator"},
    {"nn.LogSoftMax", import_softmax, OP_LOG_SOFTMAX},
    {"nn.SoftMax", import_softmax, OP_SOFTMAX},
    {"nn.SoftMin", import_softmin, OP_SOFTMAX},
    {"nn.SpatialLogSoftMax", import_softmax, OP_LOG_SOFTMAX},
    {"nn.SpatialSoftMax", import_softmax, OP_SOFTMAX},
    {"cudnn.LogSoftMax", import_sample_softmax, OP_LOG_SOFTMAX},
    {"cudnn.SoftMax", import_sample_softmax, OP_SOFTMAX},
    {"cudnn.SpatialLogSoftMax", import_softmax, OP_LOG_SOFTMAX},
    {"cudnn.SpatialSoftMax", import_softmax, OP_SOFTMAX},
    {0},
};
