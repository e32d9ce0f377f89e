// Reads an older network's resizing.
#include "formats/coreml/read/network/operands.h"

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

const ImportRow coreml_network_sampling_imports[] = {
    {"upsample layer", read_upsample},
    {"resize_bilinear layer", read_resize},
    {0},
};
