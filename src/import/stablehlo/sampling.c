// Recognising jax.image.resize, which leaves only constant indices or weights for each axis.
#include "import/stablehlo/operators.h"

#include <math.h>

// A Resize of the same kind along another axis takes this axis in.
static Value *build_resize(Builder *builder, Value *x, int axis, int64_t size, Attributes resize) {
    resize.shape = *value_shape(x);
    resize.shape.dims[axis] = dim_of(size);
    resize.axes = AXIS(axis);
    const Node *earlier = value_made_by(x, OP_RESIZE);
    const Attributes *with = earlier ? earlier->attributes : NULL;
    if (with && !(with->axes & resize.axes) && with->interpolation == resize.interpolation &&
        with->coordinates == resize.coordinates) {
        Attributes both = *with;
        both.shape = resize.shape;
        both.axes |= resize.axes;
        return build_like(builder, earlier, &both, node_input(earlier, 0));
    }
    return BUILD_WITH(builder, OP_RESIZE, &resize, x);
}

static bool is_image(const Value *x) {
    return value_rank(x) >= 3 && element_is_float(x->type.element);
}

Value *stablehlo_resized_by_indices(Builder *builder, Value *x, int axis, const Value *indices) {
    enum { LONGEST_AXIS = 1 << 16 };
    if (!is_image(x) || !indices->constant || value_rank(indices) != 1 ||
        !dim_is_known(value_dim(x, axis)))
        return NULL;
    int64_t from = value_size(x, axis), to = value_size(indices, 0);
    if (to <= from || to > LONGEST_AXIS)
        return NULL;
    // Where a centre falls on a pixel's edge, the last bit decides, and runtimes differ.
    for (int64_t i = 0; i < to; i++)
        if (tensor_integer(indices->constant, i) != (2 * i + 1) * from / (2 * to) ||
            (2 * i + 1) * from % (2 * to) == 0)
            return NULL;
    return build_resize(builder, x, axis, to,
                        (Attributes){.coordinates = COORDINATES_PIXEL_CENTRE});
}

Value *stablehlo_resized_by_weights(Builder *builder, Value *x, int axis, const Value *weights) {
    if (!is_image(x) || !weights->constant || !dim_equal(value_dim(x, axis), value_dim(weights, 0)))
        return NULL;
    int64_t from = value_size(weights, 0), to = value_size(weights, 1);
    if (to == from || to < 2)
        return NULL;
    // JAX computes its coordinates in float32, as runtimes do.
    double tolerance = (double)from * 0x1p-22;
    for (int64_t i = 0; i < from * to; i++) {
        int64_t row = i / to, column = i % to;
        double centre = ((double)column + 0.5) * (double)from / (double)to - 0.5;
        double distance = fabs(fmin(fmax(centre, 0), (double)from - 1) - (double)row);
        double wanted = fmax(1 - distance, 0), given = tensor_real(weights->constant, i);
        if (!(fabs(given - wanted) <= (distance < 1.5 ? tolerance : 0)))
            return NULL;
    }
    return build_resize(
        builder, x, axis, to,
        (Attributes){.interpolation = INTERPOLATION_LINEAR, .coordinates = COORDINATES_HALF_PIXEL});
}
