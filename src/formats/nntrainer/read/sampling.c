// Pools and upsampling.
#include "formats/nntrainer/read/reader.h"

#include <float.h>

static Value *import_pooling(Import *import) {
    static const char *const kinds[] = {"max", "average", "global_max", "global_average", NULL};
    int kind = import_choice(import, "pooling", kinds, -1);
    REQUIRE(import->context, kind >= 0, "it lacks the key 'pooling'");
    Value *x = import_input(import, 0);
    Attributes window = {.reduction = kind % 2 ? REDUCTION_MEAN : REDUCTION_MAXIMUM,
                         .dilations = {1, 1}};
    if (string_starts_with(kinds[kind], "global")) {
        import_ignore(import, "pool_size stride padding");
        return build_reduce(import->builder, x, window.reduction, AXIS(2) | AXIS(3), true);
    }
    nntrainer_pair(import, "pool_size", 0, window.kernel);
    nntrainer_pair(import, "stride", 1, window.strides);
    nntrainer_pad(import, &window, window.kernel);
    return BUILD_WITH(import->builder, OP_POOL, &window, x);
}

static Value *import_upsample(Import *import) {
    Value *x = import_input(import, 0);
    int factors[2];
    nntrainer_pair(import, "kernel_size", 0, factors);
    Attributes resize = {.shape = *value_shape(x), .axes = AXIS(2) | AXIS(3)};
    if (import_choice(import, "upsample", (const char *[]){"nearest", "bilinear", NULL}, 0)) {
        resize.interpolation = INTERPOLATION_LINEAR;
        resize.coordinates = COORDINATES_HALF_PIXEL;
    }
    for (int i = 0; i < 2; i++)
        resize.shape.dims[2 + i] =
            dim_multiply(import->context, value_dim(x, 2 + i), dim_of(factors[i]));
    return BUILD_WITH(import->builder, OP_RESIZE, &resize, x);
}

const ImportRow nntrainer_sampling_imports[] = {
    {"pooling2d", import_pooling},
    {"upsample2d", import_upsample},
    {0},
};
