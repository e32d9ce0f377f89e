// Reads a program's softmax and norms.
#include "formats/coreml/read/reader.h"

static Value *read_softmax(Import *import) {
    Value *x = coreml_argument(import, "x");
    return BUILD_WITH(import->builder, OP_SOFTMAX,
                      ATTRIBUTES(.axes = AXIS(import_axis(import, x, -1))), x);
}

static Value *read_layer_norm(Import *import) {
    Value *x = coreml_argument(import, "x");
    Axes axes = coreml_argument_axes(import, value_rank(x));
    Value *factors[] = {coreml_optional(import, "gamma"), coreml_optional(import, "beta")};
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        Shape shape = *value_shape(x);
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = axes_have(axes, axis) ? shape.dims[axis] : dim_of(1);
        factors[i] = factors[i] ? build_reshape(import->builder, factors[i], shape) : NULL;
    }
    return BUILD_WITH(import->builder, OP_LAYER_NORM,
                      ATTRIBUTES(.axes = axes, .epsilon = import_real(import, "epsilon", 1e-5)), x,
                      factors[0], factors[1]);
}

static Value *read_instance_norm(Import *import) {
    Value *x = coreml_argument(import, "x");
    return BUILD_WITH(import->builder, OP_GROUP_NORM,
                      ATTRIBUTES(.groups = checked_int(import->context, value_size(x, 1)),
                                 .epsilon = import_real(import, "epsilon", 1e-5)),
                      x, coreml_optional(import, "gamma"), coreml_optional(import, "beta"));
}

static Value *read_batch_norm(Import *import) {
    Builder *builder = import->builder;
    Value *mean = coreml_argument(import, "mean");
    Value *scale = coreml_optional(import, "gamma"), *bias = coreml_optional(import, "beta");
    return BUILD_WITH(builder, OP_BATCH_NORM,
                      ATTRIBUTES(.axis = 1, .epsilon = import_real(import, "epsilon", 1e-5)),
                      coreml_argument(import, "x"),
                      scale ? scale : build_filled(builder, ELEMENT_FLOAT32, value_shape(mean), 1),
                      bias ? bias : build_filled(builder, ELEMENT_FLOAT32, value_shape(mean), 0),
                      mean, coreml_argument(import, "variance"));
}

// Over the last three axes.
static Value *read_l2_norm(Import *import) {
    Builder *builder = import->builder;
    Value *x = coreml_argument(import, "x");
    Axes axes = axes_range(axis_checked(import->context, -3, value_rank(x)), value_rank(x));
    Value *sum =
        build_reduce(builder, BUILD(builder, OP_MULTIPLY, x, x), REDUCTION_SUM, axes, true);
    double epsilon = import_real(import, "epsilon", 1e-6);
    return BUILD(builder, OP_MULTIPLY, x,
                 BUILD(builder, OP_RSQRT, build_with_scalar(builder, OP_ADD, sum, epsilon)));
}

static Value *read_local_response_norm(Import *import) {
    Attributes norm = {.neighbours = import_int(import, "size", 0),
                       .strength = import_real(import, "alpha", 1e-4),
                       .exponent = import_real(import, "beta", 0.75),
                       .epsilon = import_real(import, "k", 1)};
    REQUIRE(import->context, norm.neighbours % 2, "an even size is not supported");
    return BUILD_WITH(import->builder, OP_LOCAL_RESPONSE_NORM, &norm, coreml_argument(import, "x"));
}

const ImportRow coreml_normalization_imports[] = {
    {"softmax", read_softmax},
    {"layer_norm", read_layer_norm},
    {"instance_norm", read_instance_norm},
    {"batch_norm", read_batch_norm},
    {"l2_norm", read_l2_norm},
    {"local_response_norm", read_local_response_norm},
    {0},
};
