// Reads an older network's convolutions, products, pools, norms and resizing.
#include "build/idioms.h"
#include "formats/coreml/read/network/operands.h"

static Value *read_convolution(Import *import) {
    const NetConvolution *conv = layer_of(import)->convolution;
    REQUIRE(import->context, import->input_count == 1, "computed weights are not supported");
    Attributes window = coreml_net_borders(import, conv->valid->borders, conv->same);
    int kernel[2];
    coreml_net_pair(import, conv->kernel, 3, kernel);
    coreml_net_pair(import, conv->strides, 1, window.strides);
    coreml_net_pair(import, conv->dilations, 1, window.dilations);
    window.groups = MAXIMUM(checked_int(import->context, conv->groups), 1);
    int64_t sizes[] = {conv->outputs, conv->kernel_channels, kernel[0], kernel[1]};
    if (conv->is_transposed) {
        sizes[0] = conv->kernel_channels;
        sizes[1] = conv->outputs / window.groups;
    }
    Value *weights = coreml_net_weights_along(import, conv->weights, 4, sizes, conv->is_transposed);
    if (conv->is_transposed)
        weights = build_swapped_channels(import->builder, weights, window.groups);
    Value *y =
        BUILD_WITH(import->builder, conv->is_transposed ? OP_CONV_TRANSPOSE : OP_CONV, &window,
                   coreml_net_batched(import), weights,
                   conv->has_bias ? coreml_net_vector(import, conv->bias, conv->outputs) : NULL);
    for (size_t i = 0; conv->is_transposed && i < MINIMUM(conv->output_shape.count, 2); i++)
        REQUIRE(import->context, dim_is(value_dim(y, 2 + (int)i), conv->output_shape.items[i]),
                "an output shape that changes the padding is not supported");
    return coreml_net_unbatched(import, y);
}

static Value *read_pooling(Import *import) {
    const NetPooling *pool = layer_of(import)->pooling;
    REQUIRE(import->context, pool->type == 0 || pool->type == 1, "L2 pooling is not supported");
    Reduction reduction = pool->type ? REDUCTION_MEAN : REDUCTION_MAXIMUM;
    if (pool->is_global)
        return coreml_net_unbatched(import,
                                    build_reduce(import->builder, coreml_net_batched(import),
                                                 reduction, AXIS(2) | AXIS(3), true));
    Attributes window = coreml_net_borders(import, pool->valid->borders, pool->same);
    coreml_net_pair(import, pool->kernel, 3, window.kernel);
    coreml_net_pair(import, pool->strides, 1, window.strides);
    if (pool->has.complete) {
        coreml_net_pair(import, pool->complete->amounts, 0, window.pads_before);
        coreml_net_pair(import, pool->complete->amounts, 0, window.pads_after);
    }
    window.ceil_mode = pool->has.complete;
    window.reduction = reduction;
    window.counts_padding = reduction == REDUCTION_MEAN && !pool->excludes_padding;
    return coreml_net_unbatched(
        import, BUILD_WITH(import->builder, OP_POOL, &window, coreml_net_batched(import)));
}

// From rank 4 on, the last three axes are the inputs together.
static Value *read_inner_product(Import *import) {
    Builder *builder = import->builder;
    const NetInnerProduct *layer = layer_of(import)->inner_product;
    coreml_net_require_understood(import, &layer->header);
    Value *weights =
        coreml_net_weights(import, layer->weights, 2, (int64_t[]){layer->outputs, layer->inputs});
    Value *bias = layer->has_bias ? coreml_net_vector(import, layer->bias, layer->outputs) : NULL;
    if (value_rank(import_input(import, 0)) < 4)
        return BUILD(builder, OP_DENSE, import_input(import, 0), weights, bias);
    Value *y = BUILD(builder, OP_DENSE, build_flatten(builder, coreml_net_batched(import), 1),
                     weights, bias);
    return coreml_net_unbatched(import, build_unsqueeze(builder, y, AXIS(2) | AXIS(3)));
}

static Value *read_matrix_product(Import *import) {
    const NetMatrixProduct *layer = layer_of(import)->matrix_product;
    coreml_net_require_understood(import, &layer->header);
    if (import->input_count == 2)
        return BUILD_WITH(
            import->builder, OP_MATMUL,
            ATTRIBUTES(.transpose_a = layer->transposes_a, .transpose_b = layer->transposes_b),
            import_input(import, 0), import_input(import, 1));
    return BUILD(
        import->builder, OP_DENSE, import_input(import, 0),
        coreml_net_weights(import, layer->weights, 2, (int64_t[]){layer->outputs, layer->inputs}),
        layer->has_bias ? coreml_net_vector(import, layer->bias, layer->outputs) : NULL);
}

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

static Value *read_upsample(Import *import) {
    static const Coordinates modes[] = {COORDINATES_ASYMMETRIC, COORDINATES_ALIGN_CORNERS,
                                        COORDINATES_HALF_PIXEL};
    const NetUpsample *layer = layer_of(import)->upsample;
    const ProtoFloats *fractions = &layer->fractional_factors;
    REQUIRE(import->context,
            (fractions->count == 0 || fractions->count == 2) &&
                (uint64_t)layer->linear_mode < COUNT_OF(modes),
            "its factors or its mode are invalid");
    Value *x = coreml_net_batched(import);
    Attributes resize = {.shape = *value_shape(x),
                         .axes = AXIS(2) | AXIS(3),
                         .interpolation =
                             layer->mode ? INTERPOLATION_LINEAR : INTERPOLATION_NEAREST,
                         .coordinates = modes[layer->mode ? layer->linear_mode : 0]};
    int factors[2];
    coreml_net_pair(import, layer->factors, 1, factors);
    for (int i = 0; i < 2; i++)
        resize.shape.dims[2 + i] =
            coreml_scaled_size(import->context, value_dim(x, 2 + i),
                               fractions->count ? (double)fractions->items[i] : factors[i]);
    return coreml_net_unbatched(import, BUILD_WITH(import->builder, OP_RESIZE, &resize, x));
}

static Value *read_resize(Import *import) {
    enum { STRICT_CORNERS, CORNERS, UPSAMPLE };
    const NetResize *layer = layer_of(import)->resize_bilinear;
    int64_t mode = layer->sampling->mode;
    int sizes[2];
    coreml_net_pair(import, layer->sizes, 1, sizes);
    REQUIRE(import->context,
            mode == STRICT_CORNERS || mode == UPSAMPLE ||
                (mode == CORNERS && sizes[0] > 1 && sizes[1] > 1),
            "this way of sampling is not supported");
    Value *x = coreml_net_batched(import);
    Attributes resize = {
        .shape = SHAPE(value_dim(x, 0), value_dim(x, 1), dim_of(sizes[0]), dim_of(sizes[1])),
        .axes = AXIS(2) | AXIS(3),
        .interpolation = INTERPOLATION_LINEAR,
        .coordinates = mode == UPSAMPLE ? COORDINATES_ASYMMETRIC : COORDINATES_ALIGN_CORNERS};
    return coreml_net_unbatched(import, BUILD_WITH(import->builder, OP_RESIZE, &resize, x));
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
    Attributes norm = {.size = checked_int(import->context, layer->size),
                       .alpha = layer->alpha,
                       .beta = layer->beta,
                       .epsilon = layer->k == 0 ? 1 : layer->k};
    return coreml_net_unbatched(import, BUILD_WITH(import->builder, OP_LOCAL_RESPONSE_NORM, &norm,
                                                   coreml_net_batched(import)));
}

// The table is stored with a column for each index. The variant is 1 for the layer whose input
// ends in [1, 1, 1] rather than [1].
static Value *read_embedding(Import *import) {
    Builder *builder = import->builder;
    const NetEmbedding *layer = coreml_net_settings(layer_of(import));
    Value *x = import_input(import, 0);
    int first = axis_checked(import->context, import->variant ? -3 : -1, value_rank(x));
    x = build_cast(builder, build_squeeze(builder, x, axes_range(first, value_rank(x))),
                   ELEMENT_INT32);
    Value *table =
        coreml_net_weights(import, layer->weights, 2, (int64_t[]){layer->width, layer->count});
    Value *y = BUILD(builder, OP_GATHER, build_move_axis(builder, table, 1, 0), x);
    if (layer->has_bias || layer->has_old_bias)
        y = BUILD(builder, OP_ADD, y, coreml_net_vector(import, layer->bias, layer->width));
    return import->variant ? build_unsqueeze(builder, y, axes_range(first + 1, first + 3)) : y;
}

const ImportRow coreml_network_layer_readers[] = {
    {"convolution layer", read_convolution},
    {"pooling layer", read_pooling},
    {"inner_product layer", read_inner_product},
    {"matrix_product layer", read_matrix_product},
    {"batch_norm layer", read_batch_norm},
    {"softmax layer", read_softmax},
    {"softmax_nd layer", read_softmax},
    {"upsample layer", read_upsample},
    {"resize_bilinear layer", read_resize},
    {"mean_norm layer", read_mean_norm},
    {"layer_norm layer", read_layer_norm},
    {"l2_norm layer", read_l2_norm},
    {"local_response_norm layer", read_response_norm},
    {"embedding layer", read_embedding, 1},
    {"embedding_nd layer", read_embedding},
    {0},
};
