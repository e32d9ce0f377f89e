// Batch norm and layer norm.
#include "formats/nntrainer/read/reader.h"

static Value *import_batch_norm(Import *import) {
    import_ignore(import, "momentum");
    Value *x = import_input(import, 0);
    Attributes norm = {.axis = nntrainer_axis(import, dim_is(value_dim(x, 1), 1) ? 3 : 1),
                       .epsilon = import_real(import, "epsilon", 0.001)};
    Shape vector = SHAPE(value_dim(x, norm.axis));
    Value *mean = nntrainer_take(import, WEIGHT_OFFSET, vector);
    Value *variance =
        weight_stream_take_variances(nntrainer_weights(import), import, vector.dims[0]);
    Value *gamma = nntrainer_take(import, WEIGHT_FACTOR, vector);
    Value *beta = nntrainer_take(import, WEIGHT_OFFSET, vector);
    return BUILD_WITH(import->builder, OP_BATCH_NORM, &norm, x, gamma, beta, mean, variance);
}

static Value *import_layer_norm(Import *import) {
    Value *x = import_input(import, 0);
    Integers axes = import_integers(import, "axis");
    Attributes norm = {.axes = axes_checked(import->context, axes.items, axes.count, 4),
                       .epsilon = import_real(import, "epsilon", 0.001)};
    REQUIRE(import->context, norm.axes && !axes_have(norm.axes, 0),
            "it needs 'axis' as a list of 1, 2 or 3");
    Shape shape = {0};
    for (int axis = axes_first(norm.axes); axis < 4; axis++)
        shape_append(import->context, &shape,
                     axes_have(norm.axes, axis) ? value_dim(x, axis) : dim_of(1));
    Value *gamma = nntrainer_take(import, WEIGHT_FACTOR, shape);
    Value *beta = nntrainer_take(import, WEIGHT_OFFSET, shape);
    return BUILD_WITH(import->builder, OP_LAYER_NORM, &norm, x, gamma, beta);
}

const ImportRow nntrainer_normalization_imports[] = {
    {"batch_normalization", import_batch_norm},
    {"layer_normalization", import_layer_norm},
    {0},
};
