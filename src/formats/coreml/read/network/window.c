// Reads an older network's convolutions and pools.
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

const ImportRow coreml_network_window_imports[] = {
    {"convolution layer", read_convolution},
    {"pooling layer", read_pooling},
    {0},
};
