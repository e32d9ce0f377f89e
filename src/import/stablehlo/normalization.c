// Batch normalization. JAX spells it out, but exporters for PyTorch and TensorFlow keep it whole.
#include "import/stablehlo/operators.h"

#include "build/formula.h"

// In training, which the variant marks, the statistics are x's own, and are further results.
static Value *import_batch_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    int axis = stablehlo_axis(import, "feature_index", value_rank(x));
    Attributes norm = {.axis = axis, .epsilon = import_real(import, "epsilon", 0)};
    if (!import->variant)
        return build_node(
            builder, &(NodeSpec){OP_BATCH_NORM, stablehlo_operands(import, 0, 5).items, 5, &norm});
    norm.axes = axes_range(0, value_rank(x)) & ~AXIS(axis);
    Value *mean = build_reduce(builder, x, REDUCTION_MEAN, norm.axes, true);
    Value *variance = build_reduce(builder, FORMULA(builder, "x mean: (x - mean)^2", x, mean),
                                   REDUCTION_MEAN, norm.axes, false);
    Value *y =
        build_affine(builder, BUILD_WITH(builder, OP_LAYER_NORM, &norm, x),
                     build_along_axis(builder, import_input(import, 1), axis, value_rank(x)),
                     build_along_axis(builder, import_input(import, 2), axis, value_rank(x)));
    return BUNDLE(import->context, y, build_vector(builder, mean), variance);
}

const ImportRow stablehlo_normalization_imports[] = {
    {"batch_norm_inference", import_batch_norm, false},
    {"batch_norm_training", import_batch_norm, true},
    {0},
};
