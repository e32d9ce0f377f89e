// Reads an older network's softmax and norms.
#include "formats/coreml/read/network/operands.h"

static Value *read_batch_norm(Import *import) {
    const NetBatchNorm *norm = layer_of(import)->batch_norm;
    Value *scale = coreml_net_vector(import, norm->gamma, norm->channels),
          *bias = coreml_net_vector(import, norm->beta, norm->channels);
    Attributes attributes = {.epsilon = norm->epsilon == 0 ? 1e-5 : norm->epsilon};
    Value *x = coreml_net_batched(import);
    if (norm->computes_statistics) {
        REQUIRE(import->context, norm->is_instance_norm,
                "statistics of the batch are not supported");
        attributes.groups = checked_int(import->context, norm->channels);
        return coreml_net_unbatched(
            import, BUILD_WITH(import->builder, OP_GROUP_NORM, &attributes, x, scale, bias));
    }
    attributes.axis = 1;
    return coreml_net_unbatched(
        import, BUILD_WITH(import->builder, OP_BATCH_NORM, &attributes, x, scale, bias,
                           coreml_net_vector(import, norm->mean, norm->channels),
                           coreml_net_vector(import, norm->variance, norm->channels)));
}

static Value *read_softmax(Import *import) {
    const NetLayer *layer = layer_of(import);
    Value *x = import_input(import, 0);
    int axis = axis_checked(import->context, layer->has.softmax ? -3 : layer->softmax_nd->axis,
                            value_rank(x));
    return BUILD_WITH(import->builder, OP_SOFTMAX, ATTRIBUTES(.axes = AXIS(axis)), x);
}

static Value *read_mean_norm(Import *import) {
    Builder *builder = import->builder;
    const NetMeanNorm *layer = layer_of(import)->mean_norm;
    Value *x = import_input(import, 0);
    Axes axes =
        axes_range(coreml_net_channel_axis(import, x) + !layer->across_channels, value_rank(x));
    if (!layer->divides)
        return BUILD(builder, OP_SUBTRACT, x, build_reduce(builder, x, REDUCTION_MEAN, axes, true));
    return BUILD_WITH(
        builder, OP_LAYER_NORM,
        ATTRIBUTES(.axes = axes, .epsilon = layer->epsilon == 0 ? 1e-6 : layer->epsilon), x);
}

static Value *read_layer_norm(Import *import) {
    const NetLayerNorm *layer = layer_of(import)->layer_norm;
    Value *x = import_input(import, 0);
    int rank = rank_checked(import->context, (int64_t)layer->shape.count);
    Axes axes = axes_range(axis_checked(import->context, -rank, value_rank(x)), value_rank(x));
    return BUILD_WITH(import->builder, OP_LAYER_NORM,
                      ATTRIBUTES(.axes = axes, .epsilon = layer->epsilon), x,
                      coreml_net_weights(import, layer->gamma, rank, layer->shape.items),
                      coreml_net_weights(import, layer->beta, rank, layer->shape.items));
}

static Value *read_l2_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    double epsilon = layer_of(import)->l2_norm->alpha;
    Value *sum = build_reduce(builder, BUILD(builder, OP_MULTIPLY, x, x), REDUCTION_SUM,
                              axes_range(coreml_net_channel_axis(import, x), value_rank(x)), true);
    sum = build_with_scalar(builder, OP_ADD, sum, epsilon == 0 ? 1e-6 : epsilon);
    return BUILD(builder, OP_MULTIPLY, x, BUILD(builder, OP_RSQRT, sum));
}

static Value *read_response_norm(Import *import) {
    const NetResponseNorm *layer = layer_of(import)->local_response_norm;
    REQUIRE(import->context, layer->size % 2, "an even size is not supported");
    Attributes norm = {.neighbours = checked_int(import->context, layer->size),
                       .strength = layer->alpha,
                       .exponent = layer->beta,
                       .epsilon = layer->k == 0 ? 1 : layer->k};
    return coreml_net_unbatched(import, BUILD_WITH(import->builder, OP_LOCAL_RESPONSE_NORM, &norm,
                                                   coreml_net_batched(import)));
}

const ImportRow coreml_network_normalization_imports[] = {
    {"batch_norm layer", read_batch_norm},
    {"softmax layer", read_softmax},
    {"softmax_nd layer", read_softmax},
    {"mean_norm layer", read_mean_norm},
    {"layer_norm layer", read_layer_norm},
    {"l2_norm layer", read_l2_norm},
    {"local_response_norm layer", read_response_norm},
    {0},
};
