#include "build/deformable.h"

#include "build/shorthand.h"

// Where each tap of each window lies along a spatial axis, in a shape that broadcasts to
// [taps down, taps across, windows down, windows across].
static Value *tap_positions(Builder *builder, const Attributes *window, int axis,
                            const Value *weights, const Value *offsets) {
    Element element = offsets->type.element;
    Value *taps = build_with_scalar(builder, OP_MULTIPLY,
                                    build_iota(builder, element, value_dim(weights, 2 + axis)),
                                    window->dilations[axis]);
    Value *starts = build_with_scalar(builder, OP_MULTIPLY,
                                      build_iota(builder, element, value_dim(offsets, 2 + axis)),
                                      window->strides[axis]);
    starts = build_with_scalar(builder, OP_SUBTRACT, starts, window->pads_before[axis]);
    return BUILD(builder, OP_ADD, build_along_axis(builder, taps, axis, 4),
                 build_along_axis(builder, starts, 2 + axis, 4));
}

// Samples the input at every displaced tap, and applies the weights as a 1 x 1 convolution.
Value *build_deformable_conv(Builder *builder, const DeformableConv *layer, Attributes window) {
    Context *context = builder->context;
    Value *x = layer->x, *weights = layer->weights, *offsets = layer->offsets;
    REQUIRE(context, value_rank(x) == 4 && value_rank(weights) == 4 && value_rank(offsets) == 4,
            "its input, weights and offsets must have 4 axes");
    Dim groups = dim_of(layer->offset_groups);
    Dim images = dim_multiply(context, value_dim(x, 0), groups);
    Dim taps = shape_product(context, value_shape(weights), 2, 4);
    Dim rows = value_dim(offsets, 2);
    Dim columns = value_dim(offsets, 3);
    Dim windows = dim_multiply(context, rows, columns);
    Value *shifts = build_reshape(
        builder, offsets,
        SHAPE(images, value_dim(weights, 2), value_dim(weights, 3), dim_of(2), rows, columns));
    Value *coordinates[2];
    for (int axis = 0; axis < 2; axis++) {
        Value *position = BUILD(builder, OP_ADD, build_index(builder, shifts, 3, dim_of(axis)),
                                tap_positions(builder, &window, axis, weights, offsets));
        Value *size = build_cast(
            builder, build_size(builder, ELEMENT_INT64, value_dim(x, 2 + axis)), x->type.element);
        position = BUILD(builder, OP_DIVIDE, build_with_scalar(builder, OP_ADD, position, 0.5),
                         build_with_scalar(builder, OP_DIVIDE, size, 2));
        coordinates[1 - axis] =
            build_reshape(builder, build_with_scalar(builder, OP_SUBTRACT, position, 1),
                          SHAPE(images, taps, windows));
    }
    Shape grouped = SHAPE(images, dim_floor_divide(context, value_dim(x, 1), groups),
                          value_dim(x, 2), value_dim(x, 3));
    Value *samples = BUILD_WITH(
        builder, OP_GRID_SAMPLE,
        ATTRIBUTES(.interpolation = INTERPOLATION_LINEAR, .coordinates = COORDINATES_HALF_PIXEL),
        build_reshape(builder, x, grouped), build_stack(builder, coordinates, 2, 3));
    if (layer->mask)
        samples =
            BUILD(builder, OP_MULTIPLY, samples,
                  build_reshape(builder, layer->mask, SHAPE(images, dim_of(1), taps, windows)));
    samples = build_reshape(
        builder, samples,
        SHAPE(value_dim(x, 0), dim_multiply(context, value_dim(x, 1), taps), rows, columns));
    return BUILD_WITH(
        builder, OP_CONV, ATTRIBUTES(.groups = window.groups), samples,
        build_unsqueeze(builder, build_flatten(builder, weights, 1), AXIS(2) | AXIS(3)),
        layer->bias);
}
