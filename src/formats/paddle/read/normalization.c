// Norms and softmax.
#include "build/formula.h"
#include "formats/paddle/read/reader.h"

static int channel_axis(Import *import, const Value *x, const char *layout) {
    return paddle_is_channels_last(import, layout) || value_rank(x) == 1 ? value_rank(x) - 1 : 1;
}

static double epsilon_of(Import *import) {
    return import_real(import, "epsilon", 1e-5);
}

// An optional operand with a number for each channel, in x's element.
static Value *per_channel(Import *import, int index, const Value *x) {
    Value *given = import_optional(import, index);
    return given ? build_cast(import->builder, given, x->type.element) : NULL;
}

// Unless it is told to use the stored statistics, it takes those of the batch.
static Value *import_batch_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = paddle_ranked(import, 0, 1, MAX_RANK);
    int rank = value_rank(x), axis = channel_axis(import, x, "data_format");
    Value *scale = per_channel(import, 3, x), *bias = per_channel(import, 4, x);
    import_ignore(import, "momentum is_test trainable_statistics");
    bool is_stored = import_flag(import, "use_global_stats", false) ||
                     (import_flag(import, "is_test", true) &&
                      !import_flag(import, "trainable_statistics", false));
    Attributes norm = {
        .axis = axis, .axes = axes_range(0, rank) & ~AXIS(axis), .epsilon = epsilon_of(import)};
    if (!is_stored)
        return BUILD_WITH(builder, OP_LAYER_NORM, &norm, x,
                          build_along_axis(builder, scale, axis, rank),
                          build_along_axis(builder, bias, axis, rank));
    const Shape *channels = &SHAPE(value_dim(x, axis));
    return BUILD_WITH(builder, OP_BATCH_NORM, &norm, x,
                      scale ? scale : build_filled(builder, x->type.element, channels, 1),
                      bias ? bias : build_filled(builder, x->type.element, channels, 0),
                      per_channel(import, 1, x), per_channel(import, 2, x));
}

static Value *import_affine_channel(Import *import) {
    Builder *builder = import->builder;
    Value *x = paddle_ranked(import, 0, 1, MAX_RANK);
    int rank = value_rank(x), axis = channel_axis(import, x, "data_layout");
    return build_affine(builder, x, build_along_axis(builder, import_input(import, 1), axis, rank),
                        build_along_axis(builder, import_input(import, 2), axis, rank));
}

// Its scale and bias are stored flat.
static Value *import_layer_norm(Import *import) {
    Value *x = import_input(import, 0), *weights[2];
    int first = paddle_axis(import, -1, "begin_norm_axis", 1, value_rank(x));
    for (int i = 0; i < 2; i++) {
        weights[i] = per_channel(import, 1 + i, x);
        if (weights[i])
            weights[i] = build_reshape(import->builder, weights[i],
                                       shape_without(value_shape(x), axes_range(0, first)));
    }
    return BUILD_WITH(
        import->builder, OP_LAYER_NORM,
        ATTRIBUTES(.axes = axes_range(first, value_rank(x)), .epsilon = epsilon_of(import)), x,
        weights[0], weights[1]);
}

// The variant says whether each channel is a group.
static Value *import_group_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = paddle_ranked(import, 0, 2, MAX_RANK);
    Attributes norm = {.groups = import->variant ? checked_int(import->context, value_size(x, 1))
                                                 : import_positive(import, "groups", 0),
                       .epsilon = epsilon_of(import),
                       .channels_last = paddle_is_channels_last(import, "data_format")};
    Value *image =
        value_rank(x) == 2 ? build_unsqueeze(builder, x, AXIS(2 - norm.channels_last)) : x;
    return build_reshape(builder,
                         BUILD_WITH(builder, OP_GROUP_NORM, &norm, image, per_channel(import, 1, x),
                                    per_channel(import, 2, x)),
                         *value_shape(x));
}

// Its `alpha` is not divided by the number of channels.
static Value *import_lrn(Import *import) {
    int count = import_positive(import, "n", 5);
    return BUILD_WITH(import->builder, OP_LOCAL_RESPONSE_NORM,
                      ATTRIBUTES(.neighbours = count,
                                 .strength = import_real(import, "alpha", 1e-4) * count,
                                 .exponent = import_real(import, "beta", 0.75),
                                 .epsilon = import_real(import, "k", 2),
                                 .channels_last = paddle_is_channels_last(import, "data_format")),
                      import_input(import, 0));
}

static Value *import_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    import_ignore(import, "is_test");
    Value *sum = build_reduce(builder, BUILD(builder, OP_MULTIPLY, x, x), REDUCTION_SUM,
                              AXIS(import_axis(import, x, -1)), true);
    return FORMULA(builder, "x sum epsilon: x / Sqrt(sum + epsilon)", x, sum,
                   paddle_scalar(import, -1, "epsilon", x->type.element, 1e-10));
}

static Value *import_softmax(Import *import) {
    Value *x = import_input(import, 0);
    return BUILD_WITH(import->builder, (Operator)import->variant,
                      ATTRIBUTES(.axes = AXIS(import_axis(import, x, -1))), x);
}

const ImportRow paddle_normalization_imports[] = {
    {"batch_norm", import_batch_norm},
    {"sync_batch_norm", import_batch_norm},
    {"affine_channel", import_affine_channel},
    {"layer_norm", import_layer_norm},
    {"group_norm", import_group_norm},
    {"instance_norm", import_group_norm, true},
    {"lrn", import_lrn},
    {"norm", import_norm},
    {"softmax", import_softmax, OP_SOFTMAX},
    {"log_softmax", import_softmax, OP_LOG_SOFTMAX},
    {0},
};
