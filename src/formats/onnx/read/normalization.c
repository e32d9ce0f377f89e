// Softmax and the norms.
#include "formats/onnx/read/reader.h"

#include <float.h>

// Before opset 13 it works on all axes from `axis` on, as one.
Value *onnx_softmax(Import *import, Operator op, Value *x, int64_t opset) {
    Axes axes = opset < 13 ? axes_range(import_axis(import, x, 1), value_rank(x))
                           : AXIS(import_axis(import, x, -1));
    return BUILD_WITH(import->builder, op, ATTRIBUTES(.axes = axes), x);
}

static Value *import_softmax(Import *import) {
    return onnx_softmax(import, (Operator)import->variant, import_input(import, 0),
                        onnx_opset(import));
}

static double read_epsilon(Import *import) {
    return import_real(import, "epsilon", 1e-5F);
}

// An optional parameter, which ONNX allows to be of another float type than x.
static Value *parameter(Import *import, int index, const Value *x) {
    Value *value = import_optional(import, index);
    return value ? build_cast(import->builder, value, x->type.element) : NULL;
}

// Unless it is `spatial`, there are parameters for every element of a sample.
static Value *import_batch_norm(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *input = onnx_ranked(import, 0, 1, MAX_RANK);
    import_ignore(import, "momentum is_test");
    REQUIRE(context, !import_flag(import, "training_mode", false) && !onnx_wants(import, 1),
            "it uses the statistics of each batch; export the model in evaluation mode");
    bool is_spatial = import_flag(import, "spatial", true) && value_rank(input) > 1;
    bool has_channel_parameters = value_rank(import_input(import, 1)) == 1 && value_rank(input) > 1;
    Value *x = is_spatial || has_channel_parameters ? input : build_flatten(builder, input, 1);
    Value *vectors[4];
    for (int i = 0; i < 4; i++) {
        Dim count = shape_count(context, value_shape(import_input(import, i + 1)));
        vectors[i] = build_reshape(builder, parameter(import, i + 1, x), SHAPE(count));
    }
    Value *y =
        BUILD_WITH(builder, OP_BATCH_NORM, ATTRIBUTES(.axis = 1, .epsilon = read_epsilon(import)),
                   x, vectors[0], vectors[1], vectors[2], vectors[3]);
    return build_reshape(builder, y, *value_shape(input));
}

static Value *import_instance_norm(Import *import) {
    Value *x = onnx_ranked(import, 0, 3, MAX_RANK);
    Value *scale = onnx_ranked(import, 1, 1, 1);
    Attributes norm = {.groups = checked_int(import->context, value_size(scale, 0)),
                       .epsilon = read_epsilon(import)};
    return BUILD_WITH(import->builder, OP_GROUP_NORM, &norm, x, scale, import_input(import, 2));
}

// Opset 18 has parameters for each group, and later ones for each channel.
static Value *for_each_channel(Import *import, Value *vector, const Value *x, int groups) {
    Builder *builder = import->builder;
    if (onnx_opset(import) >= 21 || value_size(vector, 0) == value_size(x, 1))
        return vector;
    Value *column = build_reshape(builder, vector, SIZES(groups, 1));
    return build_reshape(builder,
                         build_expand(builder, column, SIZES(groups, value_size(x, 1) / groups)),
                         SHAPE(value_dim(x, 1)));
}

static Value *import_group_norm(Import *import) {
    Value *x = onnx_ranked(import, 0, 2, MAX_RANK);
    import_ignore(import, "stash_type");
    Attributes norm = {.groups = import_positive(import, "num_groups", 0),
                       .epsilon = read_epsilon(import)};
    return BUILD_WITH(import->builder, OP_GROUP_NORM, &norm, x,
                      for_each_channel(import, import_input(import, 1), x, norm.groups),
                      for_each_channel(import, import_input(import, 2), x, norm.groups));
}

static Attributes read_trailing_norm(Import *import, const Value *x) {
    return (Attributes){.axes = axes_range(import_axis(import, x, -1), value_rank(x)),
                        .epsilon = read_epsilon(import)};
}

static Value *mean_square(Builder *builder, Value *x, Axes axes) {
    return build_reduce(builder, BUILD(builder, OP_MULTIPLY, x, x), REDUCTION_MEAN, axes, true);
}

static Value *import_layer_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Attributes norm = read_trailing_norm(import, x);
    Element statistics = onnx_element_attribute(import, "stash_type", ELEMENT_FLOAT32);
    Value *y = BUILD_WITH(builder, OP_LAYER_NORM, &norm, x, parameter(import, 1, x),
                          parameter(import, 2, x));
    if (!onnx_wants(import, 1) && !onnx_wants(import, 2))
        return y;
    x = build_cast(builder, x, statistics);
    Value *mean = build_reduce(builder, x, REDUCTION_MEAN, norm.axes, true);
    Value *variance = mean_square(builder, BUILD(builder, OP_SUBTRACT, x, mean), norm.axes);
    return BUNDLE(
        import->context, y, mean,
        BUILD(builder, OP_RSQRT, build_with_scalar(builder, OP_ADD, variance, norm.epsilon)));
}

// The result has the scale's type.
static Value *import_rms_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Value *scale = import_input(import, 1);
    Element element = scale->type.element;
    Attributes norm = read_trailing_norm(import, x);
    import_ignore(import, "stash_type");
    if (x->type.element == element)
        return BUILD_WITH(builder, OP_RMS_NORM, &norm, x, scale);
    Value *y = build_cast(builder, BUILD_WITH(builder, OP_RMS_NORM, &norm, x), element);
    return BUILD(builder, OP_MULTIPLY, y, scale);
}

// A vector of zeroes stays as it is.
static Value *import_lp_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    Axes axes = AXIS(import_axis(import, x, -1));
    int64_t order = import_integer(import, "p", 2);
    REQUIRE(import->context, order == 1 || order == 2, "attribute 'p' must be 1 or 2");
    if (order == 2)
        return BUILD_WITH(builder, OP_L2_NORMALIZE, ATTRIBUTES(.axes = axes, .epsilon = FLT_MIN),
                          x);
    Value *norm = build_reduce(builder, BUILD(builder, OP_ABS, x), REDUCTION_SUM, axes, true);
    norm = BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_EQUAL, norm, 0),
                 build_scalar_like(builder, x, 1), norm);
    return BUILD(builder, OP_DIVIDE, x, norm);
}

static Value *import_mean_variance_norm(Import *import) {
    static const int64_t all_but_channels[] = {0, 2, 3};
    Builder *builder = import->builder;
    Element element = import_input(import, 0)->type.element;
    Value *x = build_cast(builder, import_input(import, 0),
                          element_bits(element) < 32 ? ELEMENT_FLOAT32 : element);
    Integers list = import_attribute(import, "axes") ? import_integers(import, "axes")
                                                     : (Integers){3, all_but_channels};
    Axes axes = list.count ? axes_checked(import->context, list.items, list.count, value_rank(x))
                           : axes_range(0, value_rank(x));
    x = BUILD(builder, OP_SUBTRACT, x, build_reduce(builder, x, REDUCTION_MEAN, axes, true));
    Value *deviation =
        build_with_scalar(builder, OP_ADD, BUILD(builder, OP_SQRT, mean_square(builder, x, axes)),
                          import_real(import, "epsilon", 1e-9F));
    return build_cast(builder, BUILD(builder, OP_DIVIDE, x, deviation), element);
}

static Value *import_local_response_norm(Import *import) {
    Attributes norm = {.neighbours = import_positive(import, "size", 0),
                       .strength = import_real(import, "alpha", 1e-4F),
                       .exponent = import_real(import, "beta", 0.75),
                       .epsilon = import_real(import, "bias", 1)};
    return BUILD_WITH(import->builder, OP_LOCAL_RESPONSE_NORM, &norm, import_input(import, 0));
}

const ImportRow onnx_normalization_imports[] = {
    {"BatchNormalization", import_batch_norm},
    {"GroupNormalization", import_group_norm},
    {"InstanceNormalization", import_instance_norm},
    {"LRN", import_local_response_norm},
    {"LayerNormalization", import_layer_norm},
    {"LogSoftmax", import_softmax, OP_LOG_SOFTMAX},
    {"LpNormalization", import_lp_norm},
    {"MeanVarianceNormalization", import_mean_variance_norm},
    {"RMSNormalization", import_rms_norm},
    // ONNX Runtime's earlier name for it, in the standard domain.
    {"SimplifiedLayerNormalization", import_rms_norm},
    {"Softmax", import_softmax, OP_SOFTMAX},
    {NULL},
};
