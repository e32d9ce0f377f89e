// Layers that only move numbers.
#include "build/idioms.h"
#include "formats/ncnn/read/reader.h"

// Each input is the output in its place.
static Value *import_noop(Import *import) {
    return value_bundle(import->context, import->inputs, import->input_count);
}

// The packing of a blob in memory is not part of its meaning.
static Value *import_packing(Import *import) {
    ncnn_has(import, 0);
    return import_input(import, 0);
}

// How many axes a Reshape or a MemoryData gives sizes for.
static int given_rank(Import *import, int absent) {
    int rank = 0;
    for (int count = 1; count <= NCNN_MOST_AXES; count++)
        if (ncnn_int(import, ncnn_size_key(count == NCNN_MOST_AXES, count), absent) != absent)
            rank = count;
    return rank;
}

static Value *import_memory_data(Import *import) {
    Shape shape = shape_filled(given_rank(import, 0) + 1, 1);
    REQUIRE(import->context, shape.rank > 1, "it has no size");
    for (int axis = 1; axis < shape.rank; axis++)
        shape.dims[axis] =
            dim_of(ncnn_positive(import, ncnn_size_key(axis - 1, shape.rank - 1), 0));
    return (ncnn_choice(import, 21, 1, 2) ? ncnn_floats : ncnn_weights)(import, WEIGHT_FACTOR,
                                                                        shape);
}

// A size of 0 is the input's along the axis of that name, and -1 is inferred.
static Value *import_reshape(Import *import) {
    Value *x = import_input(import, 0);
    Shape computed;
    int rank = given_rank(import, NCNN_UNSET);
    rank = ncnn_expression(import, 6, &computed) ? computed.rank : rank;
    REQUIRE(import->context, rank > 0 && rank <= NCNN_MOST_AXES, "it needs one to four sizes");
    Dim dims[NCNN_MOST_AXES + 1] = {dim_of(1)};
    for (int axis = 0; axis < rank; axis++) {
        Dim size = computed.rank ? computed.dims[rank - 1 - axis]
                                 : dim_of(ncnn_int(import, ncnn_size_key(axis, rank), NCNN_UNSET));
        dims[axis + 1] = dim_is(size, 0) ? ncnn_size(x, ncnn_size_letter(axis, rank)) : size;
    }
    return build_reshape_inferring(import->builder, x, (DimList){rank + 1, dims});
}

static Value *import_flatten(Import *import) {
    return build_flatten(import->builder, import_input(import, 0), 1);
}

// An axis that isn't 1 stays, and so does the last one that is left.
static Value *import_squeeze(Import *import) {
    Value *x = import_input(import, 0);
    int rank = value_rank(x);
    Axes named = 0, listed = ncnn_axes(import, rank, 3);
    for (int axis = 0; axis < NCNN_MOST_AXES; axis++)
        if (ncnn_int(import, ncnn_size_key(axis, NCNN_MOST_AXES), 0))
            named |= AXIS(ncnn_axis_called(x, ncnn_size_letter(axis, NCNN_MOST_AXES)));
    Axes axes = (listed ? listed : named) & shape_unit_axes(value_shape(x)) & ~AXIS(0);
    return build_squeeze(import->builder, x, axes == axes_range(1, rank) ? axes & ~AXIS(1) : axes);
}

static Value *import_expand_dims(Import *import) {
    Value *x = import_input(import, 0);
    size_t rank = (size_t)value_rank(x) + ncnn_integers(import, 3).count;
    REQUIRE(import->context, rank <= NCNN_MOST_AXES + 1, "its result has more than four axes");
    return build_unsqueeze(import->builder, x, ncnn_axes(import, (int)rank, 3));
}

static Value *import_permute(Import *import) {
    Value *x = import_input(import, 0);
    int number = ncnn_int(import, 0, 0), rank = value_rank(x) - 1;
    Permutation order = ncnn_numbered_order(rank, rank > 1 ? number : 0);
    REQUIRE(import->context, permutation_is_valid(order), "%d axes have no order %d", rank, number);
    Permutation whole = {(uint8_t)(rank + 1)};
    for (int axis = 0; axis < rank; axis++)
        whole.axes[axis + 1] = order.axes[axis] + 1;
    return build_transpose(import->builder, x, whole);
}

static Value *import_concat(Import *import) {
    int axis = ncnn_axis(import, import_input(import, 0), ncnn_int(import, 0, 0));
    return build_concat(import->builder, import->inputs, import->input_count, axis);
}

// It has the sizes of the parts, where UNSET shares out the rest, or the places between them.
static Value *import_slice(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    int axis = ncnn_axis(import, x, ncnn_int(import, 1, 0)), count = import->output_count;
    Integers sizes = ncnn_integers(import, 0), places = ncnn_integers(import, 2);
    REQUIRE(context, (places.count ? places.count + 1 : sizes.count) >= (size_t)count,
            "it needs a size for each output");
    Dim *dims = NEW_ARRAY(context->arena, Dim, count + 1);
    Dim whole = value_dim(x, axis), left = whole;
    for (int i = 0; i < count; i++) {
        if (places.count && i < count - 1) {
            Dim place = dim_of(places.items[i]);
            Dim behind = dim_subtract(context, places.items[i] < 0 ? dim_of(0) : whole, place);
            dims[i] = dim_subtract(context, left, behind);
        } else {
            dims[i] = places.count || sizes.items[i] == NCNN_UNSET
                          ? dim_floor_divide(context, left, dim_of(count - i))
                          : dim_of(sizes.items[i]);
        }
        left = dim_subtract(context, left, dims[i]);
    }
    dims[count] = left;
    return BUILD_WITH(import->builder, OP_SPLIT,
                      ATTRIBUTES(.axis = axis, .dims = {count + !dim_is(left, 0), dims}), x);
}

// Crop's keys for an axis, of which CopyTo has the first.
static const struct {
    char letter;
    int start, size, margin;
} crop_keys[] = {{'w', 0, 3, 6}, {'h', 1, 4, 7}, {'d', 13, 14, 15}, {'c', 2, 5, 8}};

// Crop's starts, ends or axes, from an array or an expression.
static Shape crop_list(Import *import, int which) {
    Shape list;
    Integers integers = ncnn_integers(import, 9 + which);
    if (!ncnn_expression(import, 19 + which, &list))
        for (size_t i = 0; i < integers.count; i++)
            shape_append(import->context, &list, dim_of(integers.items[i]));
    return list;
}

static int listed_axis(Import *import, const Shape *axes, int index) {
    return ncnn_axis(import, import_input(import, 0),
                     axes->rank ? dim_required(import->context, axes->dims[index], "an axis")
                                : index);
}

// The size that the older settings give an axis: at most `size`, or that of a second input.
static Dim cropped_size(Import *import, size_t row, Dim rest) {
    Context *context = import->context;
    int size = ncnn_int(import, crop_keys[row].size, 0);
    int margin = ncnn_int(import, crop_keys[row].margin, 0);
    const Value *x = import_input(import, 0), *like = import_optional(import, 1);
    char letter = crop_keys[row].letter;
    if (like)
        return letter == 'c' && value_rank(like) != value_rank(x) ? ncnn_size(x, letter)
                                                                  : ncnn_size(like, letter);
    rest = dim_subtract(context, rest, dim_of(margin));
    return size == NCNN_UNSET ? rest : dim_minimum(context, rest, dim_of(size));
}

static Value *import_crop(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    Attributes slice = slice_of_all(value_shape(x));
    Shape starts = crop_list(import, 0), ends = crop_list(import, 1), axes = crop_list(import, 2);
    for (size_t row = 0; row < COUNT_OF(crop_keys); row++) {
        int axis = ncnn_axis_called(x, crop_keys[row].letter);
        Dim start = dim_of(ncnn_int(import, crop_keys[row].start, 0));
        Dim size = cropped_size(import, row, dim_subtract(context, value_dim(x, axis), start));
        if (axis && !starts.rank) {
            slice.starts.dims[axis] = start;
            slice.shape.dims[axis] = size;
        }
    }
    int count = !starts.rank ? 0 : axes.rank ? axes.rank : value_rank(x) - 1;
    REQUIRE(context, MINIMUM(starts.rank, ends.rank) >= count,
            "it needs a start and an end for each axis");
    for (int i = 0; i < count; i++) {
        Dim end = ends.dims[i];
        bool is_open = dim_is(end, NCNN_UNSET) || dim_is(end, 0) || dim_is(end, INT32_MAX);
        slice_narrow(context, &slice, listed_axis(import, &axes, i),
                     dim_is(starts.dims[i], NCNN_UNSET) ? dim_of(0) : starts.dims[i],
                     is_open ? dim_of(INT64_MAX) : end, 1);
    }
    return BUILD_WITH(import->builder, OP_SLICE, &slice, x);
}

// The first input, with the second in the place of a part.
static Value *import_copy_to(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = import_input(import, 0), *part = ncnn_input(import, 1, value_rank(x) - 1);
    Shape before = {value_rank(x)}, after = before;
    Shape starts = crop_list(import, 0), axes = crop_list(import, 2);
    for (size_t row = 0; row < COUNT_OF(crop_keys); row++) {
        int start = ncnn_int(import, crop_keys[row].start, 0);
        before.dims[ncnn_axis_called(x, crop_keys[row].letter)] = dim_of(starts.rank ? 0 : start);
    }
    before.dims[0] = dim_of(0);
    for (int i = 0; i < starts.rank; i++) {
        int axis = listed_axis(import, &axes, i);
        int64_t start = dim_required(context, starts.dims[i], "a start");
        before.dims[axis] =
            dim_add(context, dim_of(start == NCNN_UNSET ? 0 : start),
                    start < 0 && start != NCNN_UNSET ? value_dim(x, axis) : dim_of(0));
    }
    for (int axis = 0; axis < after.rank; axis++)
        after.dims[axis] = dim_subtract(context, value_dim(x, axis),
                                        dim_add(context, before.dims[axis], value_dim(part, axis)));
    Value *inside = build_filled(builder, ELEMENT_BOOL, value_shape(part), 1);
    return BUILD(builder, OP_SELECT, build_pad(builder, inside, before, after, PAD_CONSTANT, NULL),
                 build_pad(builder, part, before, after, PAD_CONSTANT, NULL), x);
}

// With a number for each channel, the border is zeroes plus that number.
static Value *import_padding(Import *import) {
    static const int keys[] = {2, 0, 7}; // before the last axis and so on; the next key is after it
    static const PadMode modes[] = {PAD_CONSTANT, PAD_EDGE, PAD_REFLECT};
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    int rank = value_rank(x);
    Shape before = {rank}, after = {rank};
    for (int i = 0; i < 3; i++) {
        int first = ncnn_choice(import, keys[i], 0, INT32_MAX);
        int last = ncnn_choice(import, keys[i] + 1, 0, INT32_MAX);
        if (i < rank - 1) {
            before.dims[rank - 1 - i] = dim_of(first);
            after.dims[rank - 1 - i] = dim_of(last);
        }
    }
    PadMode mode = modes[ncnn_choice(import, 4, 0, COUNT_OF(modes))];
    double fill = ncnn_real(import, 5, 0);
    int count = ncnn_int(import, 6, 0);
    Value *fills = count ? ncnn_floats(import, WEIGHT_OFFSET, SIZES(count)) : NULL;
    if (!fills || mode != PAD_CONSTANT || rank < 4)
        return build_pad(builder, x, before, after, mode,
                         mode == PAD_CONSTANT && fill != 0 ? build_scalar_like(builder, x, fill)
                                                           : NULL);
    Value *border = build_pad(builder, build_filled(builder, ELEMENT_FLOAT32, value_shape(x), 0),
                              before, after, mode, build_scalar_like(builder, x, 1));
    return build_affine(builder, border, build_along_axis(builder, fills, 1, rank),
                        build_pad(builder, x, before, after, mode, NULL));
}

static Value *import_tile(Import *import) {
    Value *x = import_input(import, 0);
    Integers repeats = ncnn_integers(import, 2);
    int axis = ncnn_int(import, 0, 0), tiles = ncnn_positive(import, 1, 1);
    REQUIRE(import->context,
            repeats.count <= NCNN_MOST_AXES &&
                (repeats.count < NCNN_MOST_AXES || value_rank(x) != 4),
            "nnferry doesn't repeat along more axes than three that it has, or than four");
    Shape times = shape_checked(import->context, repeats.items, repeats.count);
    times = shape_padded(&times, MAXIMUM(times.rank + 1, value_rank(x)));
    if (!repeats.count)
        times.dims[ncnn_axis(import, x, value_rank(x) > 2 ? axis : 0)] = dim_of(tiles);
    return build_tile(import->builder, x, times);
}

static Value *import_flip(Import *import) {
    Value *x = import_input(import, 0);
    return build_reverse(import->builder, x, ncnn_axes(import, value_rank(x), 0));
}

static Value *import_shuffle_channel(Import *import) {
    Value *x = import_input(import, 0);
    REQUIRE(import->context, value_rank(x) > 3, "its input must have three or four axes");
    int groups = ncnn_positive(import, 0, 1);
    if (ncnn_int(import, 1, 0) && value_size(x, 1) % groups == 0)
        groups = checked_int(import->context, value_size(x, 1) / groups);
    return BUILD_WITH(import->builder, OP_CHANNEL_SHUFFLE, ATTRIBUTES(.axis = 1, .groups = groups),
                      x);
}

static Value *import_blocks(Import *import) {
    Attributes with = {.block_size = ncnn_positive(import, 0, 1),
                       .depth_major = !ncnn_choice(import, 1, 0, 2)};
    Value *x = ncnn_input(import, 0, 3);
    // Reorg drops the rows and columns that don't fill a block.
    for (int axis = 2; import->variant == OP_SPACE_TO_DEPTH && axis < 4; axis++) {
        Dim block = dim_of(with.block_size);
        Dim count = dim_floor_divide(import->context, value_dim(x, axis), block);
        x = build_slice(import->builder, x, axis, dim_of(0),
                        dim_multiply(import->context, count, block));
    }
    return BUILD_WITH(import->builder, (Operator)import->variant, &with, x);
}

static Value *import_embed(Import *import) {
    Builder *builder = import->builder;
    Value *tokens = ncnn_input(import, 0, 1);
    REQUIRE(import->context, tokens->type.element == ELEMENT_INT32,
            "it takes integers, which must come straight from an Input");
    int width = ncnn_positive(import, 0, 0), rows = ncnn_positive(import, 1, 0);
    REQUIRE(import->context, ncnn_remaining_size(import, 3, width) == rows,
            "its count of weights doesn't fit its sizes");
    Value *table = ncnn_weights(import, WEIGHT_KERNEL, SIZES(rows, width));
    Value *bias = ncnn_int(import, 2, 0) ? ncnn_floats(import, WEIGHT_OFFSET, SIZES(width)) : NULL;
    Value *found = BUILD(builder, OP_GATHER, table, build_clip(builder, tokens, 0, rows - 1));
    return build_affine(builder, found, NULL, bias);
}

const ImportRow ncnn_movement_imports[] = {
    {"Concat", import_concat},
    {"CopyTo", import_copy_to},
    {"Crop", import_crop},
    {"DeepCopy", import_identity},
    {"Embed", import_embed},
    {"ExpandDims", import_expand_dims},
    {"Flatten", import_flatten},
    {"Flip", import_flip},
    {"MemoryData", import_memory_data},
    {"Noop", import_noop},
    {"Packing", import_packing},
    {"Padding", import_padding},
    {"Permute", import_permute},
    {"PixelShuffle", import_blocks, OP_DEPTH_TO_SPACE},
    {"Reorg", import_blocks, OP_SPACE_TO_DEPTH},
    {"Reshape", import_reshape},
    {"ShuffleChannel", import_shuffle_channel},
    {"Slice", import_slice},
    {"Split", import_copies},
    {"Squeeze", import_squeeze},
    {"Tile", import_tile},
    {0},
};
