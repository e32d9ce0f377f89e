// Activations, and arithmetic between blobs.
#include "formats/caffe/read/reader.h"

#include <limits.h>
#include <math.h>

static Value *import_unary(Import *import) {
    return BUILD(import->builder, (Operator)import->variant, caffe_bottom(import));
}

// The variant is the ceiling, or 0 for none.
static Value *import_rectifier(Import *import) {
    Builder *builder = import->builder;
    const CaffeLayer *layer = caffe_layer(import);
    const CaffeRelu *given =
        import->variant && layer->has.relu6_param ? layer->relu6_param : layer->relu_param;
    double high = import->variant ? (double)import->variant : INFINITY;
    if (given->negative_slope == 0)
        return build_clip(builder, caffe_bottom(import), 0, high);
    Value *y = BUILD_WITH(builder, OP_LEAKY_RELU, ATTRIBUTES(.slope = given->negative_slope),
                          caffe_bottom(import));
    return import->variant ? build_clip(builder, y, -INFINITY, high) : y;
}

static Value *import_prelu(Import *import) {
    const CaffePrelu *given = caffe_layer(import)->prelu_param;
    Value *x = caffe_bottom(import);
    int axis = caffe_axis(import, x, 1);
    Shape shape = given->channel_shared ? SIZES(1) : SHAPE(value_dim(x, axis));
    Value *slopes = caffe_blob(import, WEIGHT_SLOPE, shape, given->filler);
    return BUILD(import->builder, OP_PRELU, x,
                 build_along_axis(import->builder, slopes, axis, value_rank(x)));
}

static Value *import_elu(Import *import) {
    return BUILD_WITH(import->builder, OP_ELU,
                      ATTRIBUTES(.slope = caffe_layer(import)->elu_param->alpha),
                      caffe_bottom(import));
}

static Value *import_clip(Import *import) {
    const CaffeClip *given = caffe_layer(import)->clip_param;
    REQUIRE(import->context, given->has.min && given->has.max, "it needs min and max");
    return build_clip(import->builder, caffe_bottom(import), given->min, given->max);
}

static Value *import_swish(Import *import) {
    Builder *builder = import->builder;
    Value *x = caffe_bottom(import);
    float beta = caffe_layer(import)->swish_param->beta;
    if (beta == 1)
        return BUILD(builder, OP_SILU, x);
    return BUILD(builder, OP_MULTIPLY, x,
                 BUILD(builder, OP_SIGMOID, caffe_scale_and_shift(builder, x, beta, 0)));
}

static Value *import_threshold(Import *import) {
    Value *is_above = build_with_scalar(import->builder, OP_GREATER, caffe_bottom(import),
                                        caffe_layer(import)->threshold_param->threshold);
    return build_cast(import->builder, is_above, ELEMENT_FLOAT32);
}

static Value *import_power(Import *import) {
    const CaffePower *given = caffe_layer(import)->power_param;
    Value *x =
        caffe_scale_and_shift(import->builder, caffe_bottom(import), given->scale, given->shift);
    return given->power == 1 ? x : build_with_scalar(import->builder, OP_POWER, x, given->power);
}

// A base of -1 stands for e.
static double log_of_base(Import *import, float base) {
    REQUIRE(import->context, base == -1 || base > 0, "its base must be positive");
    return base == -1 ? 1 : log((double)base);
}

static Value *import_exp(Import *import) {
    const CaffeExp *given = caffe_layer(import)->exp_param;
    double factor = log_of_base(import, given->base);
    return BUILD(import->builder, OP_EXP,
                 caffe_scale_and_shift(import->builder, caffe_bottom(import), given->scale * factor,
                                       given->shift * factor));
}

static Value *import_log(Import *import) {
    Builder *builder = import->builder;
    const CaffeExp *given = caffe_layer(import)->log_param;
    REQUIRE(import->context, given->base != 1, "its base must not be 1");
    Value *x = caffe_scale_and_shift(builder, caffe_bottom(import), given->scale, given->shift);
    return caffe_scale_and_shift(builder, BUILD(builder, OP_LOG, x),
                                 1 / log_of_base(import, given->base), 0);
}

// Fast R-CNN's fork can leave the scaling to test time.
static Value *import_dropout(Import *import) {
    const CaffeDropout *given = caffe_layer(import)->dropout_param;
    Value *y = BUILD_WITH(import->builder, OP_DROPOUT, ATTRIBUTES(.rate = given->dropout_ratio),
                          caffe_bottom(import));
    return caffe_scale_and_shift(import->builder, y,
                                 given->scale_train ? 1 : 1 - given->dropout_ratio, 0);
}

static Value *import_eltwise(Import *import) {
    static const Operator operations[] = {[CAFFE_ELTWISE_PROD] = OP_MULTIPLY,
                                          [CAFFE_ELTWISE_SUM] = OP_ADD,
                                          [CAFFE_ELTWISE_MAX] = OP_MAXIMUM};
    Context *context = import->context;
    const CaffeEltwise *given = caffe_layer(import)->eltwise_param;
    caffe_require_bottoms(import, 2, INT_MAX);
    REQUIRE(context, proto_enum_name(SCHEMA(CaffeEltwiseOperation), given->operation),
            "it has an unknown operation");
    size_t count = given->coeff.count;
    REQUIRE(context, !count || count == (size_t)import->input_count,
            "it has %zu coefficients for %d bottoms", count, import->input_count);
    REQUIRE(context, !count || given->operation != CAFFE_ELTWISE_PROD,
            "a product takes no coefficients");
    Value *result = NULL;
    for (int i = 0; i < import->input_count; i++) {
        Value *x = import_input(import, i);
        REQUIRE(context, !result || value_rank(x) == value_rank(result),
                "its bottoms have the shapes %s and %s", shape_text(context, value_shape(result)),
                shape_text(context, value_shape(x)));
        // Caffe's MAX ignores them.
        double factor = count && given->operation == CAFFE_ELTWISE_SUM ? given->coeff.items[i] : 1;
        bool subtracts = result && factor == -1;
        x = subtracts ? x : caffe_scale_and_shift(import->builder, x, factor, 0);
        Operator op = subtracts ? OP_SUBTRACT : operations[given->operation];
        result = result ? BUILD(import->builder, op, result, x) : x;
    }
    return result;
}

// `operand` with its first axis at `axis` of x. Caffe ignores the axis of a scalar.
static Value *aligned(Import *import, Value *operand, const Value *x, int64_t given_axis) {
    Context *context = import->context;
    if (value_rank(operand) == 0)
        return operand;
    int axis = caffe_axis(import, x, given_axis);
    bool fits = axis + value_rank(operand) <= value_rank(x);
    for (int i = 0; fits && i < value_rank(operand); i++) {
        Dim size = value_dim(operand, i), wanted = value_dim(x, axis + i);
        fits = dim_is(size, 1) || dim_equal(size, wanted) || !dim_is_known(size) ||
               !dim_is_known(wanted);
    }
    REQUIRE(context, fits, "%s doesn't fit its bottom %s from axis %d on",
            shape_text(context, value_shape(operand)), shape_text(context, value_shape(x)), axis);
    Shape shape = *value_shape(operand);
    while (shape.rank < value_rank(x) - axis)
        shape_append(context, &shape, dim_of(1));
    return build_reshape(import->builder, operand, shape_padded(&shape, value_rank(x)));
}

// What Scale multiplies by or Bias adds: the second bottom, or a blob that spans `count` axes.
static Value *second_operand(Import *import, WeightRole role, int64_t axis, int64_t count,
                             const CaffeFiller *filler) {
    caffe_require_bottoms(import, 1, 2);
    if (import->input_count == 2)
        return import_input(import, 1);
    Value *x = import_input(import, 0);
    int first = count ? caffe_axis(import, x, axis) : 0;
    REQUIRE(import->context, count >= -1 && first + count <= value_rank(x),
            "its bottom has no %lld axes from axis %d on", (long long)count, first);
    int end = count == -1 ? value_rank(x) : first + (int)count;
    return caffe_blob(import, role, caffe_sizes(x, first, end), filler);
}

static Value *import_scale(Import *import) {
    const CaffeScale *given = caffe_layer(import)->scale_param;
    Value *x = import_input(import, 0), *bias = NULL;
    Value *scale =
        second_operand(import, WEIGHT_FACTOR, given->axis, given->num_axes, given->filler);
    if (given->bias_term)
        bias = aligned(import,
                       caffe_blob(import, WEIGHT_OFFSET, *value_shape(scale), given->bias_filler),
                       x, given->axis);
    return build_affine(import->builder, x, aligned(import, scale, x, given->axis), bias);
}

static Value *import_bias(Import *import) {
    const CaffeBias *given = caffe_layer(import)->bias_param;
    Value *x = import_input(import, 0);
    Value *bias =
        second_operand(import, WEIGHT_OFFSET, given->axis, given->num_axes, given->filler);
    return BUILD(import->builder, OP_ADD, x, aligned(import, bias, x, given->axis));
}

// SENet's a * x + y, with an `a` for each image and channel.
static Value *import_axpy(Import *import) {
    caffe_require_bottoms(import, 3, 3);
    Value *x = import_input(import, 1);
    return build_affine(import->builder, x, aligned(import, import_input(import, 0), x, 0),
                        import_input(import, 2));
}

const ImportRow caffe_elementwise_imports[] = {
    {"AbsVal", import_unary, OP_ABS},
    {"BNLL", import_unary, OP_SOFTPLUS},
    {"Mish", import_unary, OP_MISH},
    {"Sigmoid", import_unary, OP_SIGMOID},
    {"TanH", import_unary, OP_TANH},
    {"ReLU", import_rectifier, 0},
    {"ReLU6", import_rectifier, 6},
    {"PReLU", import_prelu, 0},
    {"ELU", import_elu, 0},
    {"Clip", import_clip, 0},
    {"Swish", import_swish, 0},
    {"Threshold", import_threshold, 0},
    {"Power", import_power, 0},
    {"Exp", import_exp, 0},
    {"Log", import_log, 0},
    {"Dropout", import_dropout, 0},
    {"Eltwise", import_eltwise, 0},
    {"Scale", import_scale, 0},
    {"Bias", import_bias, 0},
    {"Axpy", import_axpy, 0},
    {0},
};
