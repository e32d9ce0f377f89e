// Softmax and the norms.
#include "build/formula.h"
#include "formats/ncnn/read/reader.h"

static Value *import_softmax(Import *import) {
    Value *x = import_input(import, 0);
    int axis = ncnn_int(import, 0, 0);
    REQUIRE(import->context, ncnn_int(import, 1, 0) || !axis,
            "it is from a time when ncnn counted its axis otherwise, and ncnn refuses it too");
    return BUILD_WITH(import->builder, OP_SOFTMAX,
                      ATTRIBUTES(.axes = AXIS(ncnn_axis(import, x, axis))), x);
}

static Value *import_batch_norm(Import *import) {
    Shape shape = SIZES(ncnn_positive(import, 0, 0));
    Value *scale = ncnn_floats(import, WEIGHT_FACTOR, shape);
    Value *mean = ncnn_floats(import, WEIGHT_OFFSET, shape);
    Value *variance = ncnn_floats(import, WEIGHT_FACTOR, shape);
    Value *bias = ncnn_floats(import, WEIGHT_OFFSET, shape);
    double epsilon = ncnn_real(import, 1, 0);
    if (epsilon == 0) // ncnn divides by 0.0001 in the place of 0
        variance = FORMULA(import->builder, "v: v == 0 ? 1e-8 : v", variance);
    return BUILD_WITH(import->builder, OP_BATCH_NORM, ATTRIBUTES(.axis = 1, .epsilon = epsilon),
                      import_input(import, 0), scale, bias, mean, variance);
}

// `key` has the epsilon, and the next one says whether there are weights.
static Value *build_norm(Import *import, Operator op, Attributes with, int key, Shape shape) {
    with.epsilon = ncnn_real(import, key, 0.001F);
    bool is_affine = ncnn_int(import, key + 1, 1);
    Value *operands[3] = {import_input(import, 0)};
    int count = !is_affine ? 1 : op == OP_RMS_NORM ? 2 : 3;
    for (int i = 1; i < count; i++)
        operands[i] = ncnn_floats(import, i == 1 ? WEIGHT_FACTOR : WEIGHT_OFFSET, shape);
    return build_node(import->builder, &(NodeSpec){op, operands, count, &with});
}

// Over as many last axes as make up its size, but never over the first of several.
static Value *import_layer_norm(Import *import) {
    Context *context = import->context;
    const Shape *whole = value_shape(import_input(import, 0));
    int size = ncnn_int(import, 0, 0), first = whole->rank - 1;
    while (first > 2 && !dim_is(shape_product(context, whole, first, whole->rank), size))
        first--;
    Shape shape = shape_without(whole, axes_range(0, first));
    REQUIRE(context, !ncnn_int(import, 2, 1) || dim_is(shape_count(context, &shape), size),
            "it has weights for %d numbers, which fit no last axes of %s", size,
            shape_text(context, whole));
    return build_norm(import, (Operator)import->variant,
                      (Attributes){.axes = axes_range(first, whole->rank)}, 1, shape);
}

// The variant is the key of the channels. InstanceNorm has no groups before that.
static Value *import_group_norm(Import *import) {
    Value *x = import_input(import, 0);
    int key = import->variant, rank = value_rank(x);
    int groups = key ? ncnn_positive(import, 0, 1) : checked_int(import->context, value_size(x, 1));
    REQUIRE(import->context, key || rank > 3, "its input must have three or four axes");
    import->inputs[0] = build_unsqueeze(import->builder, x, rank == 2 ? AXIS(2) : 0);
    Value *y = build_norm(import, OP_GROUP_NORM, (Attributes){.groups = groups}, key + 1,
                          SIZES(ncnn_int(import, key, 0)));
    return build_reshape(import->builder, y, *value_shape(x));
}

// The axes of a blob that aren't its channels; all of them if it has none.
static Axes spatial_axes(const Value *x) {
    return axes_range(ncnn_axis_called(x, 'c') + 1, value_rank(x));
}

static Value *import_normalize(Import *import) {
    enum { ADDS_EPSILON, BOUNDS_ROOT, BOUNDS_SUM };
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    int channel_axis = ncnn_axis_called(x, 'c'), mode = ncnn_choice(import, 9, 0, BOUNDS_SUM + 1);
    Axes axes = (ncnn_int(import, 0, 0) ? spatial_axes(x) : 0) |
                (ncnn_int(import, 4, 1) ? AXIS(channel_axis) : 0);
    double epsilon = ncnn_real(import, 2, 0.0001F);
    Value *scales = ncnn_floats(import, WEIGHT_FACTOR, SIZES(ncnn_positive(import, 3, 0)));
    if (ncnn_int(import, 1, 0) || !channel_axis)
        scales = build_slice(builder, scales, 0, dim_of(0), dim_of(1));
    if (!axes)
        return x;
    Value *y = NULL;
    if (mode == ADDS_EPSILON) {
        Value *sums =
            build_reduce(builder, BUILD(builder, OP_MULTIPLY, x, x), REDUCTION_SUM, axes, true);
        y = FORMULA(builder, "x sums epsilon: x * Rsqrt(sums + epsilon)", x, sums,
                    build_scalar_like(builder, x, epsilon));
    } else {
        epsilon *= mode == BOUNDS_ROOT ? epsilon : 1;
        y = BUILD_WITH(builder, OP_L2_NORMALIZE, ATTRIBUTES(.axes = axes, .epsilon = epsilon), x);
    }
    return BUILD(builder, OP_MULTIPLY, y, build_along_axis(builder, scales, 1, value_rank(x)));
}

static Value *import_local_response_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = ncnn_input(import, 0, 3);
    int size = ncnn_positive(import, 1, 5);
    double strength = ncnn_real(import, 2, 1);
    Attributes with = {.neighbours = size,
                       .strength = strength,
                       .exponent = ncnn_real(import, 3, 0.75),
                       .epsilon = ncnn_real(import, 4, 1)};
    bool is_across = !ncnn_choice(import, 0, 0, 2);
    REQUIRE(import->context, size % 2 || !is_across,
            "ncnn's releases differ on what an even size means");
    if (is_across)
        return BUILD_WITH(builder, OP_LOCAL_RESPONSE_NORM, &with, x);
    Attributes pool = {.kernel = {size, size},
                       .pads_before = {size / 2, size / 2},
                       .pads_after = {(size - 1) / 2, (size - 1) / 2},
                       .reduction = REDUCTION_MEAN,
                       .counts_padding = true};
    Value *means = BUILD_WITH(builder, OP_POOL, &pool, BUILD(builder, OP_MULTIPLY, x, x));
    means = build_with_scalar(
        builder, OP_ADD, build_with_scalar(builder, OP_MULTIPLY, means, strength), with.epsilon);
    return BUILD(builder, OP_MULTIPLY, x,
                 build_with_scalar(builder, OP_POWER, means, -with.exponent));
}

static Value *import_mean_variance_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    REQUIRE(import->context, value_rank(x) > 3, "its input must have three or four axes");
    Axes axes = spatial_axes(x) | (ncnn_int(import, 1, 0) ? AXIS(1) : 0);
    Value *epsilon = build_scalar_like(builder, x, ncnn_real(import, 2, 0.0001F));
    x = BUILD(builder, OP_SUBTRACT, x, build_reduce(builder, x, REDUCTION_MEAN, axes, true));
    if (!ncnn_int(import, 0, 0))
        return x;
    Value *variance =
        build_reduce(builder, BUILD(builder, OP_MULTIPLY, x, x), REDUCTION_MEAN, axes, true);
    return FORMULA(builder, "x variance epsilon: x / (Sqrt(variance) + epsilon)", x, variance,
                   epsilon);
}

const ImportRow ncnn_normalization_imports[] = {
    {"BatchNorm", import_batch_norm},
    {"GroupNorm", import_group_norm, 1},
    {"InstanceNorm", import_group_norm, 0},
    {"LayerNorm", import_layer_norm, OP_LAYER_NORM},
    {"LRN", import_local_response_norm},
    {"MVN", import_mean_variance_norm},
    {"Normalize", import_normalize},
    {"RMSNorm", import_layer_norm, OP_RMS_NORM},
    {"Softmax", import_softmax},
    {0},
};
