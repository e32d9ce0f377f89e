#include "build/idioms.h"

#include "build/shorthand.h"

#include <math.h>

Value *build_roll(Builder *builder, Value *x, int axis, Dim shift) {
    Context *context = builder->context;
    Dim size = value_dim(x, axis);
    shift = dim_floor_modulo(context, shift, dim_maximum(context, size, dim_of(1)));
    Dim rest = dim_subtract(context, size, shift);
    return CONCAT(builder, axis, build_slice(builder, x, axis, rest, shift),
                  build_slice(builder, x, axis, dim_of(0), rest));
}

Value *build_repeat(Builder *builder, Value *x, int axis, Dim times) {
    Shape shape = *value_shape(x);
    x = build_expand(builder, build_unsqueeze(builder, x, AXIS(axis + 1)),
                     shape_inserted(builder->context, &shape, axis + 1, times));
    shape.dims[axis] = dim_multiply(builder->context, shape.dims[axis], times);
    return build_reshape(builder, x, shape);
}

Value *build_tile(Builder *builder, Value *x, Shape times) {
    Shape shape = shape_padded(value_shape(x), MAXIMUM(value_rank(x), times.rank));
    times = shape_padded(&times, shape.rank);
    x = build_reshape(builder, x, shape);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = dim_multiply(builder->context, shape.dims[axis], times.dims[axis]);
    return BUILD_WITH(builder, OP_TILE, ATTRIBUTES(.shape = shape), x);
}

Value *build_strided_positions(Builder *builder, const Shape *sizes, const Shape *strides,
                               Dim first) {
    Value *positions = build_size(builder, ELEMENT_INT32, first);
    for (int i = 0; i < sizes->rank; i++) {
        Value *steps = BUILD_WITH(builder, OP_RANGE, ATTRIBUTES(.count = sizes->dims[i]),
                                  build_scalar(builder, ELEMENT_INT32, 0),
                                  build_size(builder, ELEMENT_INT32, strides->dims[i]));
        positions =
            BUILD(builder, OP_ADD, positions, build_along_axis(builder, steps, i, sizes->rank));
    }
    return positions;
}

Value *build_swapped_channels(Builder *builder, Value *weights, int groups) {
    if (groups == 1)
        return build_move_axis(builder, weights, 0, 1);
    Context *context = builder->context;
    Shape shape = *value_shape(weights);
    int64_t first = value_size(weights, 0);
    REQUIRE(context, groups > 0 && first % groups == 0, "the channels can't form %d groups",
            groups);
    shape.dims[0] = dim_of(first / groups);
    Value *grouped =
        build_reshape(builder, weights, shape_inserted(context, &shape, 0, dim_of(groups)));
    shape.dims[0] = dim_multiply(context, shape.dims[1], dim_of(groups));
    shape.dims[1] = dim_of(first / groups);
    return build_reshape(builder, build_move_axis(builder, grouped, 1, 2), shape);
}

// The centres of `size` cells between -1 and 1; or as many points from -1 to 1.
static Value *grid_line(Builder *builder, Element element, Dim size, bool aligns) {
    Value *count = build_cast(builder, build_size(builder, ELEMENT_INT64, size), element);
    Value *steps = build_with_scalar(builder, OP_MULTIPLY, build_iota(builder, element, size), 2);
    if (aligns)
        count = build_clip(builder, build_with_scalar(builder, OP_SUBTRACT, count, 1), 1, INFINITY);
    else
        steps = build_with_scalar(builder, OP_ADD, steps, 1);
    return build_with_scalar(builder, OP_SUBTRACT, BUILD(builder, OP_DIVIDE, steps, count), 1);
}

Value *build_affine_grid(Builder *builder, Value *theta, const Shape *size, bool aligns_corners) {
    Context *context = builder->context;
    Element element = theta->type.element;
    REQUIRE(context, size->rank == 4 || size->rank == 5, "the size must have 4 or 5 numbers");
    Shape grid = shape_without(size, AXIS(0) | AXIS(1));
    Value *coordinates[MAX_SPATIAL_RANK + 1];
    for (int axis = 0; axis < grid.rank; axis++) {
        Value *line = grid_line(builder, element, grid.dims[axis], aligns_corners);
        coordinates[grid.rank - 1 - axis] =
            build_expand(builder, build_along_axis(builder, line, axis, grid.rank), grid);
    }
    coordinates[grid.rank] = build_filled(builder, element, &grid, 1);
    Value *points = build_flatten(
        builder, build_stack(builder, coordinates, grid.rank + 1, grid.rank), grid.rank);
    Value *moved = BUILD_WITH(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true), points, theta);
    Shape shape = shape_inserted(context, &grid, 0, value_dim(theta, 0));
    shape_append(context, &shape, dim_of(grid.rank));
    return build_reshape(builder, moved, shape);
}
