// Batch norms and response norms.
#include "import/tensorflow/operators.h"

// Normalises by the batch's own statistics, and returns them too, the variance being unbiased.
static Value *batch_norm_in_training(Import *import, Value *x, int axis, double epsilon) {
    Builder *builder = import->builder;
    Axes axes = axes_range(0, value_rank(x)) & ~AXIS(axis);
    Value *y = BUILD_WITH(builder, OP_LAYER_NORM, ATTRIBUTES(.axes = axes, .epsilon = epsilon), x,
                          tensorflow_channel_vector(import, 1, x, axis),
                          tensorflow_channel_vector(import, 2, x, axis));
    if (import->output_count == 1)
        return y;
    REQUIRE(import->context, import_real(import, "exponential_avg_factor", 1) == 1,
            "its running statistics are used, which is training");
    Value *mean = build_reduce(builder, x, REDUCTION_MEAN, axes, true);
    Value *squares = build_reduce(builder, BUILD(builder, OP_SQUARED_DIFFERENCE, x, mean),
                                  REDUCTION_SUM, axes, false);
    Shape others = shape_without(value_shape(x), AXIS(axis));
    Dim count = dim_maximum(import->context, shape_count(import->context, &others), dim_of(2));
    Value *divisor =
        build_size(builder, ELEMENT_INT32, dim_subtract(import->context, count, dim_of(1)));
    return BUNDLE(
        import->context, y, build_squeeze(builder, mean, axes),
        BUILD(builder, OP_DIVIDE, squares, build_cast(builder, divisor, x->type.element)));
}

// The statistics are float32 even where x is narrower.
static Value *import_fused_batch_norm(Import *import) {
    Builder *builder = import->builder;
    Value *given = import_input(import, 0), *scale = import_input(import, 1);
    Value *x = build_cast(builder, given, scale->type.element), *results;
    Attributes norm = {.axis = tensorflow_channel_axis(import, x),
                       .epsilon = import_real(import, "epsilon", 1e-4F)};
    import_ignore(import, "exponential_avg_factor");
    if (import_flag(import, "is_training", true)) {
        notice(import->context,
               "a batch norm is in training mode, and uses each batch's statistics");
        results = batch_norm_in_training(import, x, norm.axis, norm.epsilon);
    } else {
        Value *mean = import_input(import, 3), *variance = import_input(import, 4);
        Value *y = BUILD_WITH(builder, OP_BATCH_NORM, &norm, x, scale, import_input(import, 2),
                              mean, variance);
        results = BUNDLE(import->context, y, mean, variance);
    }
    return BUNDLE(import->context, build_cast(builder, value_item(results, 0), given->type.element),
                  value_item(results, 1), value_item(results, 2));
}

static Value *import_global_batch_norm(Import *import) {
    Value *x = import_input(import, 0), *scale = import_input(import, 4);
    if (!import_flag(import, "scale_after_normalization", true))
        scale = build_filled(import->builder, scale->type.element, value_shape(scale), 1);
    Attributes norm = {.axis = tensorflow_channel_axis(import, x),
                       .epsilon = import_real(import, "variance_epsilon", 0)};
    return BUILD_WITH(import->builder, OP_BATCH_NORM, &norm, x, scale, import_input(import, 3),
                      import_input(import, 1), import_input(import, 2));
}

// TensorFlow's alpha is not divided by the size.
static Value *import_local_response_norm(Import *import) {
    int size = checked_int(import->context, 2 * (int64_t)import_int(import, "depth_radius", 5) + 1);
    Attributes norm = {.neighbours = size,
                       .strength = import_real(import, "alpha", 1) * size,
                       .exponent = import_real(import, "beta", 0.5),
                       .epsilon = import_real(import, "bias", 1),
                       .channels_last = true};
    return BUILD_WITH(import->builder, OP_LOCAL_RESPONSE_NORM, &norm, import_input(import, 0));
}

const ImportRow tensorflow_shared_normalization_imports[] = {
    {"FusedBatchNorm", import_fused_batch_norm, 0},
    {"FusedBatchNormV2", import_fused_batch_norm, 0},
    {"FusedBatchNormV3", import_fused_batch_norm, 0},
    {"BatchNormWithGlobalNormalization", import_global_batch_norm, 0},
    {"LRN", import_local_response_norm, 0},
    {0},
};
