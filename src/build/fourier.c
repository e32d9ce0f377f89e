#include "build/fourier.h"

#include "build/formula.h"
#include "build/idioms.h"
#include "build/shorthand.h"

// Each frame that covers a sample costs a few nodes.
enum { MOST_OVERLAPPING_FRAMES = 1024 };

// Cuts or pads an axis, which counts from the end.
static Value *resized(Builder *builder, Value *x, int axis, Dim size) {
    return build_pad_axis(builder, x, axis, dim_of(0),
                          dim_subtract(builder->context, size, value_dim(x, axis)), NULL);
}

// The other side of a real signal's spectrum is the mirrored conjugate.
static Value *with_both_sides(Builder *builder, Value *half, Dim length) {
    static const float conjugate[] = {1, -1};
    int axis = value_rank(half) - 2;
    Dim missing = dim_subtract(builder->context, length, value_dim(half, axis));
    Value *mirror =
        build_reverse(builder, build_slice(builder, half, axis, dim_of(1), missing), AXIS(axis));
    mirror = BUILD(builder, OP_MULTIPLY, mirror,
                   build_floats(builder, half->type.element, &SHAPE(dim_of(2)), conjugate));
    return CONCAT(builder, axis, half, mirror);
}

// A real signal's first and middle bins are real. Rounding noise there would flip their angle
// between pi and -pi.
static Value *with_real_ends(Builder *builder, Value *spectrum, Dim length) {
    Value *bins = build_iota(builder, ELEMENT_INT32, value_dim(spectrum, -2));
    Value *is_kept = FORMULA(builder, "k part n: part == 0 | k != 0 & 2 * k != n",
                             build_unsqueeze(builder, bins, AXIS(1)),
                             build_iota(builder, ELEMENT_INT32, dim_of(2)),
                             build_size(builder, ELEMENT_INT32, length));
    return BUILD(builder, OP_SELECT, is_kept, spectrum, build_scalar_like(builder, spectrum, 0));
}

Value *build_fourier(Builder *builder, Value *signal, Fourier transform) {
    Context *context = builder->context;
    int64_t parts = value_size(signal, -1);
    REQUIRE(context, parts == 1 || parts == 2, "the last axis must hold real or complex numbers");
    Dim length = transform.length;
    REQUIRE(context, !dim_at_most(context, length, dim_of(0)),
            "a transform's length must be positive");
    Dim half = dim_add(context, dim_floor_divide(context, length, dim_of(2)), dim_of(1));
    bool gives_reals = transform.is_one_sided && transform.is_inverse;
    Value *x = build_move_axis(builder, signal, transform.axis, -2);
    x = resized(builder, resized(builder, x, -2, gives_reals ? half : length), -1, dim_of(2));
    if (!dim_is(length, 1))
        x = BUILD_WITH(builder, OP_DFT, ATTRIBUTES(.inverse = transform.is_inverse),
                       gives_reals ? with_both_sides(builder, x, length) : x);
    if (transform.is_one_sided)
        x = gives_reals ? resized(builder, x, -1, dim_of(1)) : resized(builder, x, -2, half);
    if (parts == 1 && !gives_reals)
        x = with_real_ends(builder, x, length);
    return build_move_axis(builder, x, -2, transform.axis);
}

Value *build_frames(Builder *builder, Value *x, int axis, Dim size, Dim step) {
    Context *context = builder->context;
    Dim room = dim_subtract(context, value_dim(x, axis), size);
    Dim count = dim_add(context, dim_floor_divide(context, room, step), dim_of(1));
    Value *positions =
        build_strided_positions(builder, &SHAPE(count, size), &SHAPE(step, dim_of(1)), dim_of(0));
    Value *frames = BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = axis), x, positions);
    return build_move_axis(builder, frames, axis + 1, -1);
}

// Frames are cut into pieces of one step. Piece i of every frame lands i steps later.
Value *build_overlap_add(Builder *builder, Value *frames, int64_t step) {
    Context *context = builder->context;
    int64_t size = value_size(frames, -1);
    REQUIRE(context, step > 0 && size > 0 && size / step < MOST_OVERLAPPING_FRAMES,
            "its frames must have a positive step, and fewer than %d may overlap",
            MOST_OVERLAPPING_FRAMES);
    int64_t pieces = (size - 1) / step + 1;
    frames = resized(builder, frames, -1, dim_of(pieces * step));
    Value *sum = NULL;
    for (int64_t i = 0; i < pieces; i++) {
        Value *piece = build_slice(builder, frames, -1, dim_of(i * step), dim_of(step));
        sum = build_present(
            builder, OP_ADD, sum,
            build_pad_axis(builder, piece, -2, dim_of(i), dim_of(pieces - 1 - i), NULL));
    }
    int last = value_rank(sum) - 2;
    Shape shape = shape_without(value_shape(sum), AXIS(last + 1));
    shape.dims[last] = shape_product(context, value_shape(sum), last, last + 2);
    return build_pad_axis(builder, build_reshape(builder, sum, shape), -1, dim_of(0),
                          dim_of(size - pieces * step), NULL);
}
