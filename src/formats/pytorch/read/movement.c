// Operators that join, repeat, pad or reorder tensors.
#include "build/idioms.h"
#include "build/ordering.h"
#include "formats/pytorch/read/operators.h"

enum { CONCATENATE, STACK, HORIZONTAL, VERTICAL };

static Value *import_join(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Values given = pytorch_values(import, "tensors"), parts = {0};
    int rank = import->variant == VERTICAL ? 2 : import->variant == HORIZONTAL;
    for (size_t i = 0; i < given.count; i++) {
        REQUIRE(context, given.items[i], "one of its tensors is None");
        rank = MAXIMUM(rank, value_rank(given.items[i]));
    }
    for (size_t i = 0; i < given.count; i++) {
        Value *part = build_cast(builder, given.items[i], pytorch_result_element(import));
        // An empty vector may stand among tensors of any shape.
        if (rank == 1 || !shape_equal(value_shape(part), &SHAPE(dim_of(0))))
            PUSH(context->arena, parts,
                 build_reshape(builder, part, shape_padded(value_shape(part), rank)));
    }
    REQUIRE(context, parts.count, "it has no tensors to join");
    int64_t axis = import_integer(import, "dim", import->variant == HORIZONTAL && rank > 1);
    if (import->variant == STACK)
        return build_stack(builder, parts.items, (int)parts.count,
                           axis_checked(context, axis, rank + 1));
    return build_concat(builder, parts.items, (int)parts.count, axis_checked(context, axis, rank));
}

static Value *import_repeat(Import *import) {
    Value *x = pytorch_self(import);
    Shape times = pytorch_shape(import, pytorch_argument(import, "dims") ? "dims" : "repeats");
    return build_tile(import->builder, x, times);
}

// Position i, counts[i] times. Place j of that is the number of runs that end at j or before.
static Value *repeated_positions(Import *import, Value *counts) {
    Builder *builder = import->builder;
    counts = build_cast(builder, counts, ELEMENT_INT32);
    Value *sum = build_reduce(builder, counts, REDUCTION_SUM, AXIS(0), false);
    Dim total = pytorch_argument(import, "output_size")
                    ? pytorch_dim(import, "output_size", dim_of(0))
                    : *build_contents(builder, sum, ANY_SIZE).items;
    Value *places = build_unsqueeze(builder, build_iota(builder, ELEMENT_INT32, total), AXIS(1));
    Value *is_past =
        BUILD(builder, OP_GREATER_EQUAL, places, BUILD(builder, OP_CUMULATIVE_SUM, counts));
    return build_reduce(builder, build_cast(builder, is_past, ELEMENT_INT32), REDUCTION_SUM,
                        AXIS(1), false);
}

static Value *import_repeat_interleave(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Value *counts = pytorch_value(import, "repeats"), *x = pytorch_optional(import, "self");
    if (!x)
        return repeated_positions(import, counts);
    if (!pytorch_argument(import, "dim") || !value_rank(x))
        x = build_vector(builder, x);
    int axis = pytorch_axis(import, "dim", x, 0);
    if (!dim_is(shape_count(context, value_shape(counts)), 1))
        return BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = axis), x,
                          repeated_positions(import, counts));
    import_ignore(import, "output_size");
    return build_repeat(builder, x, axis, *build_contents(builder, counts, ANY_SIZE).items);
}

// The amounts come in pairs, from the last axis backwards.
static Value *import_pad(Import *import) {
    static const char *const names[] = {"constant", "reflect", "replicate", "circular", NULL};
    static const PadMode modes[] = {PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP};
    Builder *builder = import->builder;
    int named = import_choice(import, "mode", names, -1);
    PadMode mode = named < 0 ? (PadMode)import->variant : modes[named];
    Value *x = pytorch_self(import);
    DimList amounts = pytorch_dims(import, pytorch_argument(import, "pad") ? "pad" : "padding");
    int rank = value_rank(x);
    REQUIRE(import->context, amounts.count % 2 == 0 && amounts.count / 2 <= rank,
            "it has %d amounts for %d axes", amounts.count, rank);
    Shape added[2] = {{rank}, {rank}}, cropped[2] = {{rank}, {rank}};
    for (int i = 0; i < amounts.count; i++) {
        // A reflection sees what a negative amount on the other side cuts off.
        Dim amount = amounts.items[i];
        bool crops_last = (mode == PAD_REFLECT || mode == PAD_EDGE) && dim_is_known(amount) &&
                          dim_value(amount) < 0;
        (crops_last ? cropped : added)[i % 2].dims[rank - 1 - i / 2] = amount;
    }
    bool has_fill = pytorch_argument(import, "value") && mode == PAD_CONSTANT;
    x = build_pad(builder, x, added[0], added[1], mode,
                  has_fill ? pytorch_as_result(import, "value") : NULL);
    return build_pad(builder, x, cropped[0], cropped[1], PAD_CONSTANT, NULL);
}

// The variant is the axes of an operator that has no argument for them.
static Value *import_flip(Import *import) {
    Value *x = pytorch_self(import);
    Axes axes = import_integers(import, "dims").count ? pytorch_axes(import, "dims", x)
                                                      : (Axes)import->variant;
    return build_reverse(import->builder, x, axes);
}

static Value *import_quarter_turns(Import *import) {
    Value *x = pytorch_self(import);
    Integers listed = import_integers(import, "dims");
    int axes[2];
    Permutation swap = permutation_identity(value_rank(x));
    for (size_t i = 0; i < 2; i++)
        axes[i] = axis_checked(import->context, listed.count == 2 ? listed.items[i] : (int64_t)i,
                               swap.rank);
    swap.axes[axes[0]] = (uint8_t)axes[1];
    swap.axes[axes[1]] = (uint8_t)axes[0];
    for (int64_t turns = (import_integer(import, "k", 1) % 4 + 4) % 4; turns > 0; turns--)
        x = build_transpose(import->builder, build_reverse(import->builder, x, AXIS(axes[1])),
                            swap);
    return x;
}

static Value *import_roll(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    DimList shifts = pytorch_dims(import, "shifts");
    Integers axes = import_integers(import, "dims");
    REQUIRE(import->context, (size_t)shifts.count == MAXIMUM(axes.count, 1),
            "it needs a shift for each axis");
    Value *y = axes.count ? x : build_vector(builder, x);
    for (int i = 0; i < shifts.count; i++) {
        int axis = axis_checked(import->context, axes.count ? axes.items[i] : 0, value_rank(y));
        y = build_roll(builder, y, axis, shifts.items[i]);
    }
    return build_reshape(builder, y, *value_shape(x));
}

static Value *import_triangle(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    Value *kept = build_triangle(builder, value_dim(x, -2), value_dim(x, -1),
                                 pytorch_dim(import, "diagonal", dim_of(0)), import->variant);
    return BUILD(builder, OP_SELECT, kept, x, build_scalar_like(builder, x, 0));
}

// All axes before the last three act as the batch.
static Value *import_pixel_shuffle(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    int rank = value_rank(x);
    REQUIRE(import->context, rank >= 3, "its input needs at least 3 axes");
    Shape shape = *value_shape(x);
    x = build_reshape(builder, x,
                      SHAPE(shape_product(import->context, &shape, 0, rank - 3), value_dim(x, -3),
                            value_dim(x, -2), value_dim(x, -1)));
    int size = import_int(import, "upscale_factor", import_int(import, "downscale_factor", 0));
    Value *y = BUILD_WITH(builder, (Operator)import->variant,
                          ATTRIBUTES(.block_size = size, .depth_major = true), x);
    for (int i = 1; i <= 3; i++)
        shape.dims[rank - i] = value_dim(y, -i);
    return build_reshape(builder, y, shape);
}

static Value *import_channel_shuffle(Import *import) {
    return BUILD_WITH(import->builder, OP_CHANNEL_SHUFFLE,
                      ATTRIBUTES(.axis = 1, .groups = import_int(import, "groups", 1)),
                      pytorch_self(import));
}

// The variant says whether each tensor first gets an axis of its own, as for a grid.
static Value *import_broadcast_all(Import *import) {
    static const char *const orders[] = {"ij", "xy", NULL};
    Builder *builder = import->builder;
    Values parts = pytorch_values(import, "tensors");
    bool swaps = import_choice(import, "indexing", orders, 0) && parts.count > 1;
    Shape shape = {0};
    for (int i = 0; i < (int)parts.count; i++) {
        REQUIRE(import->context, parts.items[i], "one of its tensors is None");
        if (import->variant)
            parts.items[i] = build_along_axis(builder, parts.items[i], swaps && i < 2 ? 1 - i : i,
                                              rank_checked(import->context, (int64_t)parts.count));
        shape = shape_broadcast(import->context, &shape, value_shape(parts.items[i]));
    }
    for (size_t i = 0; i < parts.count; i++)
        parts.items[i] = build_expand(builder, parts.items[i], shape);
    return value_bundle(import->context, parts.items, (int)parts.count);
}

// column_stack and dstack, the variant being the axis. A tensor of lower rank gets that axis last.
static Value *import_join_as_last(Import *import) {
    Values parts = pytorch_values(import, "tensors");
    FOR_EACH_ITEM (Value *, part, parts) {
        REQUIRE(import->context, *part, "one of its tensors is None");
        Shape shape = shape_padded(value_shape(*part), MAXIMUM(value_rank(*part), import->variant));
        if (shape.rank == import->variant)
            shape_append(import->context, &shape, dim_of(1));
        *part = build_reshape(import->builder,
                              build_cast(import->builder, *part, pytorch_result_element(import)),
                              shape);
    }
    return build_concat(import->builder, parts.items, (int)parts.count, import->variant);
}

static Value *import_cartesian_product(Import *import) {
    Value *grids = import_broadcast_all(import);
    if (!grids->items)
        return grids;
    int count = grids->item_count;
    return build_flatten(import->builder, build_stack(import->builder, grids->items, count, count),
                         count);
}

// Between a spectrum's own order and the one with zero in the middle. The variant says which way.
static Value *import_spectrum_shift(Import *import) {
    Value *x = pytorch_self(import);
    Axes axes = pytorch_axes(import, "dim", x);
    for (int axis = 0; axis < value_rank(x); axis++) {
        Dim size = dim_add(import->context, value_dim(x, axis), dim_of(import->variant));
        if (axes_have(axes, axis))
            x = build_roll(import->builder, x, axis,
                           dim_floor_divide(import->context, size, dim_of(2)));
    }
    return x;
}

// Rising powers, along a new last axis.
static Value *import_vandermonde(Import *import) {
    Builder *builder = import->builder;
    Value *x = pytorch_as_result(import, "x");
    Dim count = pytorch_dim(import, "N", value_dim(x, -1));
    int last = value_rank(x);
    x = build_expand(builder, build_unsqueeze(builder, x, AXIS(last)), SHAPE(count));
    return build_running(builder, x, REDUCTION_PRODUCT,
                         ATTRIBUTES(.axis = last, .exclusive = true));
}

const ImportRow pytorch_movement_imports[] = {
    {"aten.broadcast_tensors", import_broadcast_all, false},
    {"aten.cartesian_prod", import_cartesian_product, true},
    {"aten.cat", import_join, CONCATENATE},
    {"aten.channel_shuffle", import_channel_shuffle},
    {"aten.column_stack", import_join_as_last, 1},
    {"aten.concat", import_join, CONCATENATE},
    {"aten.concatenate", import_join, CONCATENATE},
    {"aten.constant_pad_nd", import_pad, PAD_CONSTANT},
    {"aten.dstack", import_join_as_last, 2},
    {"aten.fft_fftshift", import_spectrum_shift, 0},
    {"aten.fft_ifftshift", import_spectrum_shift, 1},
    {"aten.flip", import_flip},
    {"aten.fliplr", import_flip, AXIS(1)},
    {"aten.flipud", import_flip, AXIS(0)},
    {"aten.hstack", import_join, HORIZONTAL},
    {"aten.linalg_vander", import_vandermonde},
    {"aten.meshgrid", import_broadcast_all, true},
    {"aten.pad", import_pad, PAD_CONSTANT},
    {"aten.pixel_shuffle", import_pixel_shuffle, OP_DEPTH_TO_SPACE},
    {"aten.pixel_unshuffle", import_pixel_shuffle, OP_SPACE_TO_DEPTH},
    {"aten.reflection_pad1d", import_pad, PAD_REFLECT},
    {"aten.reflection_pad2d", import_pad, PAD_REFLECT},
    {"aten.reflection_pad3d", import_pad, PAD_REFLECT},
    {"aten.repeat", import_repeat},
    {"aten.repeat_interleave", import_repeat_interleave},
    {"aten.replication_pad1d", import_pad, PAD_EDGE},
    {"aten.replication_pad2d", import_pad, PAD_EDGE},
    {"aten.replication_pad3d", import_pad, PAD_EDGE},
    {"aten.roll", import_roll},
    {"aten.rot90", import_quarter_turns},
    {"aten.row_stack", import_join, VERTICAL},
    {"aten.stack", import_join, STACK},
    {"aten.tile", import_repeat},
    {"aten.tril", import_triangle, false},
    {"aten.triu", import_triangle, true},
    {"aten.vstack", import_join, VERTICAL},
    {NULL},
};
