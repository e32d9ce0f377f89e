// Operators that rearrange elements in a way that doesn't depend on data.
#include "build/idioms.h"
#include "build/update.h"
#include "import/tensorflow/operators.h"

#include <inttypes.h>

static Value *import_reshape(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    return build_reshape_inferring(builder, x,
                                   build_contents(builder, import_input(import, 1), ANY_SIZE));
}

static Value *import_squeeze(Import *import) {
    Value *x = import_input(import, 0);
    Integers listed = import_integers(import, "squeeze_dims");
    Axes axes = axes_checked(import->context, listed.items, listed.count, value_rank(x));
    if (!listed.count) {
        int64_t sizes[MAX_RANK];
        shape_required(import->context, value_shape(x), sizes,
                       "the input of a Squeeze that names no axes");
        axes = shape_unit_axes(value_shape(x));
    }
    return build_squeeze(import->builder, x, axes);
}

static Value *import_expand_dims(Import *import) {
    Value *x = import_input(import, 0);
    return build_unsqueeze(import->builder, x, AXIS(tensorflow_axis(import, 1, value_rank(x) + 1)));
}

static Value *import_transpose(Import *import) {
    Integers axes = import_constant_integers(import, 1, "the permutation");
    return build_transpose(import->builder, import_input(import, 0),
                           permutation_checked(import->context, axes.items, axes.count));
}

static Value *import_broadcast(Import *import) {
    return BUILD_WITH(import->builder, OP_EXPAND, ATTRIBUTES(.shape = tensorflow_shape(import, 1)),
                      import_input(import, 0));
}

static Value *import_tile(Import *import) {
    Value *x = import_input(import, 0);
    DimList multiples = tensorflow_dims(import, 1, value_rank(x), ANY_SIZE);
    return build_tile(import->builder, x, shape_of_list(import->context, multiples));
}

// The axis is the first input of Concat and the last of ConcatV2.
static Value *import_concat(Import *import) {
    int first = import->variant, count = import->input_count - 1;
    int rank = value_rank(import_input(import, first));
    for (int i = 1; i < count; i++)
        import_input(import, first + i);
    int axis = tensorflow_axis(import, first ? 0 : count, rank);
    return build_concat(import->builder, import->inputs + first, count, axis);
}

static Value *import_pack(Import *import) {
    int rank = value_rank(import_input(import, 0));
    for (int i = 1; i < import->input_count; i++)
        import_input(import, i);
    int axis = axis_checked(import->context, import_integer(import, "axis", 0), rank + 1);
    return build_stack(import->builder, import->inputs, import->input_count, axis);
}

static int part_count(Import *import, const char *attribute) {
    int count = import_int(import, attribute, 0);
    REQUIRE(import->context, count > 0 && count < TENSORFLOW_MOST_OUTPUTS, "%s can't be %d",
            attribute, count);
    tensorflow_spend(import->reader, (size_t)count);
    return count;
}

static Value *import_unpack(Import *import) {
    Value *x = import_input(import, 0);
    int axis = axis_checked(import->context, import_integer(import, "axis", 0), value_rank(x));
    int count = part_count(import, "num");
    REQUIRE(import->context, !dim_is_known(value_dim(x, axis)) || dim_is(value_dim(x, axis), count),
            "it unpacks %d parts from %s", count, shape_text(import->context, value_shape(x)));
    Value **parts = NEW_ARRAY(import->context->arena, Value *, count);
    for (int i = 0; i < count; i++)
        parts[i] = build_index(import->builder, x, axis, dim_of(i));
    return value_bundle(import->context, parts, count);
}

static Value *import_split(Import *import) {
    Value *x = import_input(import, 1);
    return build_split_evenly(import->builder, x, tensorflow_axis(import, 0, value_rank(x)),
                              part_count(import, "num_split"));
}

// One of the sizes may be -1, for the rest.
static Value *import_split_sizes(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    int axis = tensorflow_axis(import, 2, value_rank(x)), count = part_count(import, "num_split");
    DimList given = tensorflow_dims(import, 1, count, (Interval){-1, INT64_MAX});
    Dim *sizes = COPY_ARRAY(context->arena, Dim, given.items, count), *open = NULL;
    Dim rest = value_dim(x, axis);
    for (int i = 0; i < count; i++) {
        if (dim_is(sizes[i], -1) && !open)
            open = &sizes[i];
        else
            rest = dim_subtract(context, rest, sizes[i]);
    }
    if (open)
        *open = rest;
    return BUILD_WITH(import->builder, OP_SPLIT, ATTRIBUTES(.axis = axis, .dims = {count, sizes}),
                      x);
}

Value *tensorflow_padded(Import *import, Value *x, int amounts, bool mirrors, Value *fill) {
    static const char *const modes[] = {"REFLECT", "SYMMETRIC", NULL};
    int rank = value_rank(x);
    DimList pairs = tensorflow_dims(import, amounts, 2 * rank, ANY_SIZE);
    Shape before = {.rank = rank}, after = {.rank = rank};
    for (int axis = 0, i = 0; axis < rank; axis++) {
        before.dims[axis] = pairs.items[i++];
        after.dims[axis] = pairs.items[i++];
    }
    PadMode mode = PAD_CONSTANT;
    if (mirrors)
        mode = import_choice(import, "mode", modes, 0) ? PAD_SYMMETRIC : PAD_REFLECT;
    return build_pad(import->builder, x, before, after, mode, fill);
}

static Value *import_pad(Import *import) {
    Value *fill = import->input_count > 2 ? tensorflow_scalar(import, 2) : NULL;
    return tensorflow_padded(import, import_input(import, 0), 1, import->variant, fill);
}

static Value *import_reverse(Import *import) {
    Value *x = import_input(import, 0);
    return build_reverse(import->builder, x, tensorflow_axes(import, 1, value_rank(x)));
}

static Value *import_reverse_by_flags(Import *import) {
    Value *x = import_input(import, 0);
    const Tensor *flags = import_constant(import, 1, "the axes");
    REQUIRE(import->context, tensor_count(flags) == value_rank(x), "it needs a flag for each axis");
    Axes axes = 0;
    for (int axis = 0; axis < value_rank(x); axis++)
        axes |= tensor_integer(flags, axis) ? AXIS(axis) : 0;
    return build_reverse(import->builder, x, axes);
}

static Value *import_roll(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = import_input(import, 0);
    Integers axes = import_constant_integers(import, 2, "the axes");
    DimList shifts =
        tensorflow_dims(import, 1, checked_int(context, (int64_t)axes.count), ANY_INTEGER);
    for (size_t i = 0; i < axes.count; i++)
        x = build_roll(builder, x, axis_checked(context, axes.items[i], value_rank(x)),
                       shifts.items[i]);
    return x;
}

// A size of -1 takes the rest, also if it comes from data.
static Dim size_or_rest(Context *context, Dim size, Dim rest) {
    if (dim_is_known(size))
        return dim_is(size, -1) ? rest : size;
    if (dim_view(context, size).kind != DIM_SYMBOL)
        return size;
    Dim minus_one_if_open = dim_minimum(context, size, dim_of(0));
    return dim_subtract(
        context, size, dim_multiply(context, minus_one_if_open, dim_add(context, rest, dim_of(1))));
}

static Value *import_slice(Import *import) {
    Value *x = import_input(import, 0);
    DimList starts = tensorflow_dims(import, 1, value_rank(x), ANY_SIZE);
    DimList sizes = tensorflow_dims(import, 2, value_rank(x), (Interval){-1, INT64_MAX});
    Attributes slice = slice_of_all(value_shape(x));
    for (int axis = 0; axis < value_rank(x); axis++) {
        Dim rest = dim_subtract(import->context, value_dim(x, axis), starts.items[axis]);
        slice.starts.dims[axis] = starts.items[axis];
        slice.shape.dims[axis] = size_or_rest(import->context, sizes.items[axis], rest);
    }
    return BUILD_WITH(import->builder, OP_SLICE, &slice, x);
}

// One entry of a vector of bounds, so that an entry which depends on data leaves the others known.
static Value *bound_at(Import *import, int input, int entry) {
    Value *bounds = import_input(import, input);
    REQUIRE(import->context, value_rank(bounds) == 1, "input %d must be a vector", input);
    Node *packed = value_made_by(bounds, OP_CONCAT);
    if (packed && dim_is(value_dim(bounds, 0), packed->input_count) &&
        entry < packed->input_count && dim_is(value_dim(node_input(packed, entry), 0), 1))
        return build_reshape(import->builder, node_input(packed, entry), (Shape){0});
    return build_index(import->builder, bounds, 0, dim_of(entry));
}

static Dim bound_of(Import *import, int input, int entry, bool is_open, bool is_highest) {
    if (is_open)
        return dim_of(is_highest ? INT64_MAX : INT64_MIN);
    return build_contents(import->builder, bound_at(import, input, entry), ANY_INTEGER).items[0];
}

// Narrows an axis to one position. Returns the index instead if it is no known number.
static Value *narrow_to_index(Import *import, Attributes *slice, int axis, int entry) {
    Context *context = import->context;
    Value *index = bound_at(import, 1, entry);
    if (!index->constant)
        return index;
    int64_t position = tensor_integer(index->constant, 0);
    Dim size = slice->shape.dims[axis];
    REQUIRE(context,
            !dim_is_known(size) || (position >= -dim_value(size) && position < dim_value(size)),
            "the index %" PRId64 " is outside an axis of size %s", position,
            dim_text(context, size));
    slice->starts.dims[axis] =
        dim_add(context, dim_checked(context, position), position < 0 ? size : dim_of(0));
    slice->shape.dims[axis] = dim_of(1);
    return NULL;
}

// A slice, then single positions that are computed, and then a new shape.
typedef struct {
    Attributes slice;
    Value *indices[MAX_RANK];
    Shape result;
} Selection;

// Python's x[...], with one entry of the three vectors and one bit of each mask for every index.
static Selection read_selection(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    Integers steps = import_constant_integers(import, 3, "the strides");
    REQUIRE(context, steps.count <= 2 * (size_t)MAX_RANK, "it has too many indices");
    int count = (int)steps.count, rank = value_rank(x);
    Axes entries = axes_range(0, count);
    Axes open_begin = (Axes)import_integer(import, "begin_mask", 0);
    Axes open_end = (Axes)import_integer(import, "end_mask", 0);
    Axes ellipsis = (Axes)import_integer(import, "ellipsis_mask", 0) & entries;
    Axes inserted = (Axes)import_integer(import, "new_axis_mask", 0) & entries & ~ellipsis;
    Axes dropped = (Axes)import_integer(import, "shrink_axis_mask", 0);
    int skipped = rank - (count - axes_count(ellipsis | inserted));
    REQUIRE(context, axes_count(ellipsis) <= 1, "it has more than one ellipsis");
    REQUIRE(context, skipped >= 0, "it has too many indices for %s",
            shape_text(context, value_shape(x)));

    Selection made = {slice_of_all(value_shape(x))};
    int axis = 0;
    for (int entry = 0; entry < count; entry++) {
        int64_t step = steps.items[entry];
        if (axes_have(ellipsis, entry)) {
            for (int end = axis + skipped; axis < end; axis++)
                shape_append(context, &made.result, value_dim(x, axis));
        } else if (axes_have(inserted, entry)) {
            shape_append(context, &made.result, dim_of(1));
        } else if (axes_have(dropped, entry)) {
            made.indices[axis] = narrow_to_index(import, &made.slice, axis, entry);
            axis++;
        } else {
            REQUIRE(context, step, "a stride is zero");
            Dim begin = bound_of(import, 1, entry, axes_have(open_begin, entry), step < 0);
            Dim end = bound_of(import, 2, entry, axes_have(open_end, entry), step > 0);
            slice_narrow(context, &made.slice, axis, begin, end, step);
            shape_append(context, &made.result, made.slice.shape.dims[axis++]);
        }
    }
    for (; axis < rank; axis++)
        shape_append(context, &made.result, value_dim(x, axis));
    return made;
}

static Value *import_strided_slice(Import *import) {
    Builder *builder = import->builder;
    Selection selection = read_selection(import);
    Value *x = BUILD_WITH(builder, OP_SLICE, &selection.slice, import_input(import, 0));
    for (int axis = selection.slice.shape.rank; axis-- > 0;)
        if (selection.indices[axis])
            x = BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = axis, .wraps = true), x,
                           selection.indices[axis]);
    return build_reshape(builder, x, selection.result);
}

static Value *import_strided_update(Import *import) {
    Builder *builder = import->builder;
    Selection selection = read_selection(import);
    const Attributes *slice = &selection.slice;
    Value *x = import_input(import, 0), *places[MAX_RANK] = {NULL};
    Shape block = slice->shape;
    for (int axis = 0; axis < block.rank; axis++) {
        if (selection.indices[axis]) {
            places[axis] = build_vector(builder, selection.indices[axis]);
            block.dims[axis] = dim_of(1);
        } else if (!dim_equal(block.dims[axis], value_dim(x, axis)) ||
                   !dim_is(slice->steps.dims[axis], 1)) {
            places[axis] = BUILD_WITH(builder, OP_RANGE, ATTRIBUTES(.count = block.dims[axis]),
                                      build_size(builder, ELEMENT_INT32, slice->starts.dims[axis]),
                                      build_size(builder, ELEMENT_INT32, slice->steps.dims[axis]));
        }
    }
    Value *update = build_expand(builder, import_input(import, 4), selection.result);
    return build_update(builder, x, build_reshape(builder, update, block), places);
}

const ImportRow tensorflow_shared_movement_imports[] = {
    {"Reshape", import_reshape, 0},
    {"Squeeze", import_squeeze, 0},
    {"ExpandDims", import_expand_dims, 0},
    {"Transpose", import_transpose, 0},
    {"BroadcastTo", import_broadcast, 0},
    {"Tile", import_tile, 0},
    {"Concat", import_concat, 1},
    {"ConcatV2", import_concat, 0},
    {"Pack", import_pack, 0},
    {"Unpack", import_unpack, 0},
    {"Split", import_split, 0},
    {"SplitV", import_split_sizes, 0},
    {"Pad", import_pad, false},
    {"PadV2", import_pad, false},
    {"MirrorPad", import_pad, true},
    {"Reverse", import_reverse_by_flags, 0},
    {"ReverseV2", import_reverse, 0},
    {"Roll", import_roll, 0},
    {"Slice", import_slice, 0},
    {"StridedSlice", import_strided_slice, 0},
    {"TensorStridedSliceUpdate", import_strided_update, 0},
    {"ResourceStridedSliceAssign", import_strided_update, 0},
    {0},
};
