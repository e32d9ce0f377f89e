// Layers that normalise.
#include "formats/caffe/read/reader.h"

#include <math.h>

static Value *import_softmax(Import *import) {
    Value *x = caffe_bottom(import);
    int axis = caffe_axis(import, x, caffe_layer(import)->softmax_param->axis);
    return BUILD_WITH(import->builder, OP_SOFTMAX, ATTRIBUTES(.axes = AXIS(axis)), x);
}

// The blobs are sums of means and of variances, and the weight of those sums.
static Value *import_batch_norm(Import *import) {
    Builder *builder = import->builder;
    const CaffeBatchNorm *given = caffe_layer(import)->batch_norm_param;
    Value *x = caffe_bottom(import);
    int axis = caffe_axis(import, x, 1);
    Shape channels = SHAPE(value_dim(x, axis));
    Value *mean = caffe_blob(import, WEIGHT_OFFSET, channels, NULL);
    Value *variance = caffe_blob(import, WEIGHT_FACTOR, channels, NULL);
    float weight =
        (float)tensor_real(caffe_blob(import, WEIGHT_FACTOR, SIZES(1), NULL)->constant, 0);
    if (given->has.use_global_stats && !given->use_global_stats) {
        notice(import->context, "BatchNorm with 'use_global_stats: false' normalises by each "
                                "batch's own statistics; remove that line to use the stored ones");
        Axes axes = axes_range(0, value_rank(x)) & ~AXIS(axis);
        return BUILD_WITH(builder, OP_LAYER_NORM, ATTRIBUTES(.axes = axes, .epsilon = given->eps),
                          x);
    }
    float factor = weight == 0 ? 0 : 1 / weight;
    return BUILD_WITH(builder, OP_BATCH_NORM, ATTRIBUTES(.axis = axis, .epsilon = given->eps), x,
                      build_folded(builder, build_filled(builder, ELEMENT_FLOAT32, &channels, 1)),
                      build_folded(builder, build_filled(builder, ELEMENT_FLOAT32, &channels, 0)),
                      caffe_scale_and_shift(builder, mean, factor, 0),
                      caffe_scale_and_shift(builder, variance, factor, 0));
}

static Value *import_lrn(Import *import) {
    Builder *builder = import->builder;
    const CaffeLrn *given = caffe_layer(import)->lrn_param;
    caffe_require_bottoms(import, 1, 1);
    Value *x = import_image_input(import, 0);
    int size = caffe_positive(import, given->local_size, "local_size"), pad = size / 2;
    REQUIRE(import->context, size % 2, "its local_size must be odd");
    if (given->norm_region == CAFFE_REGION_ACROSS_CHANNELS)
        return BUILD_WITH(builder, OP_LOCAL_RESPONSE_NORM,
                          ATTRIBUTES(.neighbours = size, .strength = given->alpha,
                                     .exponent = given->beta, .epsilon = given->k),
                          x);
    // Within a channel Caffe adds 1, whatever k is.
    Value *mean = BUILD_WITH(builder, OP_POOL,
                             ATTRIBUTES(.kernel = {size, size}, .pads_before = {pad, pad},
                                        .pads_after = {pad, pad}, .reduction = REDUCTION_MEAN,
                                        .counts_padding = true),
                             BUILD(builder, OP_MULTIPLY, x, x));
    Value *base = caffe_scale_and_shift(builder, mean, given->alpha, 1);
    return BUILD(builder, OP_MULTIPLY, x, build_with_scalar(builder, OP_POWER, base, -given->beta));
}

// Unlike in a layer norm, epsilon is added after the root.
static Value *import_mvn(Import *import) {
    Builder *builder = import->builder;
    const CaffeMvn *given = caffe_layer(import)->mvn_param;
    Value *x = caffe_bottom(import);
    Axes axes = axes_range(caffe_axis(import, x, given->across_channels ? 1 : 2), value_rank(x));
    x = BUILD(builder, OP_SUBTRACT, x, build_reduce(builder, x, REDUCTION_MEAN, axes, true));
    if (!given->normalize_variance)
        return x;
    Value *variance =
        build_reduce(builder, BUILD(builder, OP_MULTIPLY, x, x), REDUCTION_MEAN, axes, true);
    return BUILD(builder, OP_DIVIDE, x,
                 build_with_scalar(builder, OP_ADD, BUILD(builder, OP_SQRT, variance), given->eps));
}

// SSD's x / sqrt(sum(x * x) + eps) * scale, which is a norm by the mean square with other
// constants.
static Value *import_normalize(Import *import) {
    Builder *builder = import->builder;
    const CaffeNormalize *given = caffe_layer(import)->norm_param;
    caffe_require_settings(import, &given->header);
    Value *x = caffe_bottom(import);
    int axis = caffe_axis(import, x, 1), end = given->across_spatial ? value_rank(x) : axis + 1;
    Value *scale = caffe_blob(import, WEIGHT_FACTOR,
                              given->channel_shared ? SIZES(1) : SHAPE(value_dim(x, axis)),
                              given->scale_filler);
    double count = (double)dim_required(import->context,
                                        shape_product(import->context, value_shape(x), axis, end),
                                        "the size of what it normalises");
    scale = caffe_scale_and_shift(builder, scale, 1 / sqrt(count), 0);
    return BUILD_WITH(builder, OP_RMS_NORM,
                      ATTRIBUTES(.axes = axes_range(axis, end), .epsilon = given->eps / count), x,
                      build_along_axis(builder, scale, axis, value_rank(x)));
}

const ImportRow caffe_normalization_imports[] = {
    {"Softmax", import_softmax, 0}, {"BatchNorm", import_batch_norm, 0}, {"LRN", import_lrn, 0},
    {"MVN", import_mvn, 0},         {"Normalize", import_normalize, 0},  {0},
};
