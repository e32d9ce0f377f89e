// Layers that reduce an axis.
#include "formats/caffe/read/reader.h"

#include <float.h>

static Value *import_reduction(Import *import) {
    Builder *builder = import->builder;
    const CaffeReduction *given = caffe_layer(import)->reduction_param;
    Value *x = caffe_bottom(import);
    Axes axes = axes_range(caffe_axis(import, x, given->axis), value_rank(x));
    REQUIRE(import->context, proto_enum_name(SCHEMA(CaffeReductionOperation), given->operation),
            "it has an unknown operation");
    if (given->operation == CAFFE_REDUCTION_ASUM)
        x = BUILD(builder, OP_ABS, x);
    if (given->operation == CAFFE_REDUCTION_SUMSQ)
        x = BUILD(builder, OP_MULTIPLY, x, x);
    Reduction reduction = given->operation == CAFFE_REDUCTION_MEAN ? REDUCTION_MEAN : REDUCTION_SUM;
    return caffe_scale_and_shift(builder, build_reduce(builder, x, reduction, axes, false),
                                 given->coeff, 0);
}

// (values, positions as floats). Of equal values Caffe puts the later first.
static Value *largest(Builder *builder, Value *x, int axis, int count) {
    Value *best =
        BUILD_WITH(builder, OP_TOP_K,
                   ATTRIBUTES(.axis = axis, .count = dim_of(count), .element = ELEMENT_INT32),
                   build_reverse(builder, x, AXIS(axis)));
    Value *values = value_item(best, 0), *positions;
    if (count == 1) {
        values = build_reduce(builder, x, REDUCTION_MAXIMUM, AXIS(axis), true);
        positions =
            BUILD_WITH(builder, OP_ARG_REDUCE,
                       ATTRIBUTES(.axis = axis, .reduction = REDUCTION_MAXIMUM, .keep_dims = true,
                                  .picks_last = true, .element = ELEMENT_INT32),
                       x);
    } else {
        Dim last = dim_subtract(builder->context, value_dim(x, axis), dim_of(1));
        positions = BUILD(builder, OP_SUBTRACT, build_size(builder, ELEMENT_INT32, last),
                          value_item(best, 1));
    }
    return BUNDLE(builder->context, values, build_cast(builder, positions, ELEMENT_FLOAT32));
}

static Value *import_argmax(Import *import) {
    Builder *builder = import->builder;
    const CaffeArgMax *given = caffe_layer(import)->argmax_param;
    Value *x = caffe_bottom(import);
    int count = caffe_positive(import, given->top_k, "top_k");
    if (given->has.axis)
        return value_item(largest(builder, x, caffe_axis(import, x, given->axis), count),
                          given->out_max_val ? 0 : 1);
    Value *best = largest(builder, build_flatten(builder, x, caffe_axis(import, x, 1)), 1, count);
    Value *rows = value_item(best, 1);
    if (given->out_max_val)
        rows = CONCAT(builder, 1, rows, value_item(best, 0));
    Shape shape = shape_filled(MAXIMUM(value_rank(x), 3), 1);
    shape.dims[0] = value_dim(x, 0);
    shape.dims[1] = dim_of(given->out_max_val ? 2 : 1);
    shape.dims[2] = dim_of(count);
    return build_reshape(builder, rows, shape);
}

const ImportRow caffe_reduction_imports[] = {
    {"Reduction", import_reduction, 0},
    {"ArgMax", import_argmax, 0},
    {0},
};
