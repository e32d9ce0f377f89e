// Reads a program's operations that move and repeat elements.
#include "build/idioms.h"
#include "build/noise.h"
#include "build/update.h"
#include "formats/coreml/read/reader.h"

static Value *read_shape(Import *import) {
    return build_shape_of(import->builder, coreml_argument(import, "x"), ELEMENT_INT32);
}

// A zero copies the size of the operand's axis, counting from the back.
static Value *read_reshape(Import *import) {
    Value *x = coreml_argument(import, "x");
    DimList dims = coreml_argument_dims(import, "shape", -1);
    Dim *sizes = COPY_ARRAY(import->context->arena, Dim, dims.items, dims.count);
    for (int i = 0; i < dims.count; i++)
        if (dim_is(sizes[i], 0))
            sizes[i] = value_dim(x, i - dims.count);
    return build_reshape_inferring(import->builder, x, (DimList){dims.count, sizes});
}

// Axes that are not 1 stay.
static Value *read_squeeze(Import *import) {
    Value *x = coreml_argument(import, "x");
    Axes axes = coreml_argument_axes(import, value_rank(x));
    for (int axis = 0; axis < value_rank(x); axis++) {
        Dim size = value_dim(x, axis);
        if (!dim_is(size, 1) && (dim_is_known(size) || !import_attribute(import, "axes")))
            axes &= ~AXIS(axis);
    }
    return build_squeeze(import->builder, x, axes);
}

static Value *read_expand_dims(Import *import) {
    Value *x = coreml_argument(import, "x");
    Integers axes = import_integers(import, "axes");
    int rank = rank_checked(import->context, value_rank(x) + (int64_t)axes.count);
    return build_unsqueeze(import->builder, x,
                           axes_checked(import->context, axes.items, axes.count, rank));
}

static Value *read_transpose(Import *import) {
    Integers axes = import_integers(import, "perm");
    return build_transpose(import->builder, coreml_argument(import, "x"),
                           permutation_checked(import->context, axes.items, axes.count));
}

static int64_t item_or(Integers list, int index, int64_t fallback) {
    return (size_t)index < list.count ? list.items[index] : fallback;
}

static Value *read_slice_by_index(Import *import) {
    Context *context = import->context;
    Value *x = coreml_argument(import, "x");
    int rank = value_rank(x);
    DimList begin = coreml_argument_dims(import, "begin", rank),
            end = coreml_argument_dims(import, "end", rank);
    Integers strides = import_integers(import, "stride"),
             open_begin = import_integers(import, "begin_mask");
    Integers open_end = import_integers(import, "end_mask"),
             drops = import_integers(import, "squeeze_mask");
    Attributes slice = slice_of_all(value_shape(x));
    Axes dropped = 0;
    for (int axis = 0; axis < rank; axis++) {
        int64_t step = item_or(strides, axis, 1);
        Dim first = item_or(open_begin, axis, 0) ? dim_of(step > 0 ? 0 : -1) : begin.items[axis];
        Dim last =
            item_or(open_end, axis, 0) ? dim_of(step > 0 ? INT64_MAX : INT64_MIN) : end.items[axis];
        if (item_or(drops, axis, 0)) {
            dropped |= AXIS(axis);
            slice_narrow(context, &slice, axis, first, dim_of(INT64_MAX), 1);
            slice.shape.dims[axis] = dim_of(1);
        } else {
            REQUIRE(context, step != 0, "a stride is zero");
            slice_narrow(context, &slice, axis, first, last, step);
        }
    }
    return build_squeeze(import->builder, BUILD_WITH(import->builder, OP_SLICE, &slice, x),
                         dropped);
}

// The update's own shape says where the slice ends.
static Value *read_slice_update(Import *import) {
    Builder *builder = import->builder;
    Value *x = coreml_argument(import, "x"), *begin = coreml_argument(import, "begin");
    Integers strides = import_integers(import, "stride"),
             open = import_integers(import, "begin_mask");
    Integers drops = import_integers(import, "squeeze_mask");
    import_ignore(import, "end");
    import_ignore(import, "end_mask");
    Axes dropped = 0;
    for (int axis = 0; axis < value_rank(x); axis++)
        dropped |= item_or(drops, axis, 0) ? AXIS(axis) : 0;
    Value *update = build_unsqueeze(builder, coreml_argument(import, "update"), dropped);
    REQUIRE(import->context, value_rank(update) == value_rank(x),
            "the update has %d axes instead of %d", value_rank(update), value_rank(x));
    Value *places[MAX_RANK] = {NULL};
    for (int axis = 0; axis < value_rank(x); axis++) {
        int64_t step = item_or(strides, axis, 1);
        if (step > 0 && dim_equal(value_dim(update, axis), value_dim(x, axis)))
            continue;
        Value *first = item_or(open, axis, 0) ? build_scalar_like(builder, begin, step > 0 ? 0 : -1)
                                              : build_index(builder, begin, 0, dim_of(axis));
        Value *counts = build_iota(builder, begin->type.element, value_dim(update, axis));
        places[axis] = BUILD(builder, OP_ADD, first,
                             build_with_scalar(builder, OP_MULTIPLY, counts, (double)step));
    }
    return build_update(builder, x, update, places);
}

static Value *read_slice_by_size(Import *import) {
    Value *x = coreml_argument(import, "x");
    DimList begin = coreml_argument_dims(import, "begin", value_rank(x));
    DimList sizes = coreml_argument_dims(import, "size", value_rank(x));
    Attributes slice = slice_of_all(value_shape(x));
    for (int axis = 0; axis < begin.count; axis++) {
        slice_narrow(import->context, &slice, axis, begin.items[axis], dim_of(INT64_MAX), 1);
        if (!dim_is(sizes.items[axis], -1))
            slice.shape.dims[axis] = sizes.items[axis];
    }
    return BUILD_WITH(import->builder, OP_SLICE, &slice, x);
}

static Value *read_reverse(Import *import) {
    Value *x = coreml_argument(import, "x");
    return build_reverse(import->builder, x, coreml_argument_axes(import, value_rank(x)));
}

// The variant is 1 for a stack. Scalars are joined as if they were vectors.
static Value *read_join(Import *import) {
    Values parts = coreml_argument_list(import, "values");
    REQUIRE(import->context, parts.count, "there is nothing to join");
    REQUIRE(import->context, !import_flag(import, "interleave", false),
            "interleaving is not supported");
    for (size_t i = 0; i < parts.count && !import->variant; i++)
        if (value_rank(parts.items[i]) == 0)
            parts.items[i] = build_reshape(import->builder, parts.items[i], SIZES(1));
    int axis = axis_checked(import->context, import_integer(import, "axis", 0),
                            value_rank(parts.items[0]) + import->variant);
    return (import->variant ? build_stack : build_concat)(import->builder, parts.items,
                                                          (int)parts.count, axis);
}

static Value *read_split(Import *import) {
    Value *x = coreml_argument(import, "x");
    int axis = import_axis(import, x, 0);
    import_ignore(import, "num_splits");
    if (!import_attribute(import, "split_sizes"))
        return build_split_evenly(import->builder, x, axis, import->output_count);
    return BUILD_WITH(
        import->builder, OP_SPLIT,
        ATTRIBUTES(.axis = axis, .dims = coreml_argument_dims(import, "split_sizes", -1)), x);
}

static Value *read_tile(Import *import) {
    Value *x = coreml_argument(import, "x");
    DimList repeats = coreml_argument_dims(import, "reps", value_rank(x));
    return build_tile(import->builder, x, shape_of_list(import->context, repeats));
}

// The variant is 1 if another tensor gives the shape.
static Value *read_fill(Import *import) {
    Shape shape = import->variant ? *value_shape(coreml_argument(import, "ref_tensor"))
                                  : coreml_argument_shape(import, "shape");
    return build_expand(import->builder, coreml_argument(import, "value"), shape);
}

// The variant says whether the noise is normal.
static Value *read_random(Import *import) {
    import_ignore(import, "seed");
    bool is_normal = import->variant;
    double shift = import_real(import, is_normal ? "mean" : "low", 0);
    double scale =
        is_normal ? import_real(import, "stddev", 1) : import_real(import, "high", 1) - shift;
    return build_spread_noise(import->builder, coreml_argument_shape(import, "shape"), is_normal,
                              scale, shift);
}

static Value *read_range(Import *import) {
    return build_range(import->builder, coreml_argument(import, "start"),
                       coreml_argument(import, "end"), coreml_argument(import, "step"));
}

// The amounts are pairs for the last axes.
static Value *read_pad(Import *import) {
    static const char *const names[] = {"constant", "reflect", "replicate", NULL};
    static const PadMode modes[] = {PAD_CONSTANT, PAD_REFLECT, PAD_EDGE};
    Value *x = coreml_argument(import, "x"), *fill = coreml_optional(import, "constant_val");
    DimList amounts = coreml_argument_dims(import, "pad", -1);
    int rank = value_rank(x), first = rank - amounts.count / 2;
    REQUIRE(import->context, first >= 0 && amounts.count % 2 == 0,
            "the amounts don't fit the axes");
    Shape before = shape_filled(rank, 0), after = before;
    for (int i = 0; i < amounts.count; i++)
        (i % 2 ? &after : &before)->dims[first + i / 2] = amounts.items[i];
    PadMode mode = modes[import_choice(import, "mode", names, 0)];
    return build_pad(import->builder, x, before, after, mode, mode == PAD_CONSTANT ? fill : NULL);
}

static Value *read_blocks(Import *import) {
    return BUILD_WITH(import->builder, (Operator)import->variant,
                      ATTRIBUTES(.block_size = import_int(import, "block_size", 0)),
                      coreml_argument(import, "x"));
}

static Value *read_pixel_shuffle(Import *import) {
    const char *factor =
        import->variant == OP_DEPTH_TO_SPACE ? "upscale_factor" : "downscale_factor";
    return BUILD_WITH(import->builder, (Operator)import->variant,
                      ATTRIBUTES(.block_size = import_int(import, factor, 0), .depth_major = true),
                      coreml_argument(import, "x"));
}

static Value *read_flatten(Import *import) {
    Value *x = coreml_argument(import, "x");
    return build_flatten(import->builder, x, import_axis(import, x, 1));
}

// Keeps `lower` diagonals below the main one and `upper` above it. A negative number keeps all.
static Value *read_band(Import *import) {
    Builder *builder = import->builder;
    Value *x = coreml_argument(import, "x");
    for (int is_upper = 0; is_upper < 2; is_upper++) {
        int count = import_int(import, is_upper ? "upper" : "lower", -1);
        if (count < 0)
            continue;
        Value *stays = build_triangle(builder, value_dim(x, -2), value_dim(x, -1),
                                      dim_of(is_upper ? count : -count), !is_upper);
        x = BUILD(builder, OP_SELECT, stays, x, build_scalar_like(builder, x, 0));
    }
    return x;
}

const ImportRow coreml_movement_imports[] = {
    {"shape", read_shape},
    {"reshape", read_reshape},
    {"squeeze", read_squeeze},
    {"expand_dims", read_expand_dims},
    {"transpose", read_transpose},
    {"slice_by_index", read_slice_by_index},
    {"slice_update", read_slice_update},
    {"slice_by_size", read_slice_by_size},
    {"reverse", read_reverse},
    {"concat", read_join},
    {"stack", read_join, 1},
    {"split", read_split},
    {"tile", read_tile},
    {"fill", read_fill},
    {"range_1d", read_range},
    {"random_normal", read_random, true},
    {"random_uniform", read_random, false},
    {"pad", read_pad},
    {"depth_to_space", read_blocks, OP_DEPTH_TO_SPACE},
    {"space_to_depth", read_blocks, OP_SPACE_TO_DEPTH},
    {"pixel_shuffle", read_pixel_shuffle, OP_DEPTH_TO_SPACE},
    {"pixel_unshuffle", read_pixel_shuffle, OP_SPACE_TO_DEPTH},
    {"fill_like", read_fill, 1},
    {"flatten2d", read_flatten},
    {"band_part", read_band},
    {0},
};
