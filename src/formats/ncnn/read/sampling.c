// Resizing, and sampling on a grid.
#include "formats/ncnn/read/reader.h"
#include "ops/resize.h"

#include <math.h>

// A free size takes a whole number, a power of two, or a fraction that float32 applies exactly.
static Dim scaled_size(Context *context, Dim size, float scale) {
    REQUIRE(context, scale >= 0x1p-16F && scale <= 0x1p16F, "its scale of %g is out of range",
            scale);
    if (scale == floorf(scale))
        return dim_multiply(context, size, dim_of((int64_t)scale));
    if (frexpf(scale, &(int){0}) == 0.5F)
        return dim_floor_divide(context, size, dim_of((int64_t)(1 / scale)));
    if (!dim_is_known(size) && resize_scales_exactly(context, scale, size, &size))
        return size;
    return dim_of((int64_t)((float)dim_required(context, size, "a size that it scales") * scale));
}

// The height and the width that its settings ask for. They come from `scales` if those aren't 0.
static Shape interp_sizes(Import *import, const Value *x, float scales[2]) {
    Shape computed, sizes = SIZES(ncnn_int(import, 3, 0), ncnn_int(import, 4, 0));
    float given[] = {(float)ncnn_real(import, 1, 1), (float)ncnn_real(import, 2, 1)};
    bool follows_input = ncnn_int(import, 5, 0);
    if (ncnn_expression(import, 9, &computed))
        return SHAPE(computed.rank > 1 ? computed.dims[1] : ncnn_size(x, 'h'), computed.dims[0]);
    if (follows_input)
        return SHAPE(ncnn_size(import_input(import, 1), 'h'),
                     ncnn_size(import_input(import, 1), 'w'));
    if (!dim_is(sizes.dims[0], 0) && !dim_is(sizes.dims[1], 0))
        return sizes;
    for (int i = 0; i < 2; i++) {
        scales[i] = dim_is(sizes.dims[i], 0) ? given[i] : 0;
        sizes.dims[i] = scaled_size(import->context, ncnn_size(x, "hw"[i]), given[i]);
    }
    return sizes;
}

// Where a scale or the rounding of float32 makes nearest taps differ from those that the sizes
// give, they are gathered.
static Value *gather_odd_taps(Import *import, Value *x, int axis, Dim wanted, float scale) {
    enum { LONGEST_AXIS = 1 << 20 };
    if (!dim_is_known(value_dim(x, axis)) || !dim_is_known(wanted))
        return x;
    int64_t size = value_size(x, axis), count = dim_value(wanted);
    REQUIRE(import->context, count > 0 && count <= LONGEST_AXIS, "it resizes to %lld",
            (long long)count);
    float step = scale != 0 ? 1 / scale : (float)size / (float)count;
    Tensor taps = tensor_allocate(import->context, ELEMENT_INT64, 1, &count);
    bool is_odd = false;
    for (int64_t i = 0, *tap = tensor_memory(&taps); i < count; i++) {
        tap[i] = ncnn_nearest_tap(i, step, size);
        is_odd |= tap[i] != i * size / count;
    }
    if (is_odd && count != size)
        return BUILD_WITH(import->builder, OP_GATHER, ATTRIBUTES(.axis = axis), x,
                          build_constant(import->builder, &taps));
    buffer_discard(taps.buffer);
    return x;
}

// A vector becomes an image with a channel for each number. Of a matrix only the rows are resized.
static Value *import_interp(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    int kind = ncnn_choice(import, 0, 0, 4);
    REQUIRE(import->context, kind && value_rank(x) <= 4, "it needs a kind, and at most three axes");
    bool is_vector = value_rank(x) == 2;
    x = build_unsqueeze(builder, x, is_vector ? axes_range(2, 4) : 0);
    float scales[2] = {0};
    Shape sizes = interp_sizes(import, x, scales);
    Attributes with = {.shape = *value_shape(x),
                       .interpolation =
                           is_vector ? INTERPOLATION_NEAREST : (Interpolation)kind - 1};
    bool aligns = ncnn_int(import, 6, 0), is_nearest = with.interpolation == INTERPOLATION_NEAREST;
    if (!is_nearest)
        with.coordinates = aligns ? COORDINATES_ALIGN_CORNERS : COORDINATES_HALF_PIXEL;
    with.cubic_coefficient = with.interpolation == INTERPOLATION_CUBIC ? -0.75 : 0;
    for (int axis = 2; axis < with.shape.rank; axis++) {
        int i = axis + 2 - with.shape.rank;
        with.axes |= AXIS(axis);
        with.shape.dims[axis] = sizes.dims[i];
        if (is_nearest && dim_is_known(value_dim(x, axis)))
            x = gather_odd_taps(import, x, axis, sizes.dims[i], scales[i]);
        else if (is_nearest || !aligns)
            with.scales[axis] = scales[i];
    }
    return BUILD_WITH(builder, OP_RESIZE, &with, x);
}

static Value *import_grid_sample(Import *import) {
    static const Interpolation kinds[] = {INTERPOLATION_LINEAR, INTERPOLATION_NEAREST,
                                          INTERPOLATION_CUBIC};
    static const PadMode modes[] = {PAD_CONSTANT, PAD_EDGE, PAD_REFLECT};
    Value *grid = import_input(import, 1);
    int kind = MAXIMUM(ncnn_choice(import, 0, 1, 4), 1), mode = ncnn_choice(import, 1, 1, 4);
    Attributes with = {.interpolation = kinds[kind - 1],
                       .pad_mode = modes[MAXIMUM(mode, 1) - 1],
                       .coordinates = ncnn_int(import, 2, 0) ? COORDINATES_ALIGN_CORNERS
                                                             : COORDINATES_HALF_PIXEL};
    if (ncnn_int(import, 3, 0)) // the coordinates are the grid's channels
        grid = build_move_axis(import->builder, grid, 1, value_rank(grid) - 1);
    if (with.pad_mode == PAD_REFLECT) // ncnn reflects once, and then takes the edge
        grid = build_clip(import->builder, grid, -5, 3);
    return BUILD_WITH(import->builder, OP_GRID_SAMPLE, &with, import_input(import, 0), grid);
}

const ImportRow ncnn_sampling_imports[] = {
    {"GridSample", import_grid_sample},
    {"Interp", import_interp},
    {0},
};
