// Operators that show a tensor in another shape or order, or a part of it, and the ways back.
#include "build/fourier.h"
#include "build/idioms.h"
#include "build/scaling.h"
#include "formats/pytorch/read/operators.h"
#include "formats/pytorch/read/pickled.h"

// The result gets its declared element afterwards, so this also serves every cast.
static Value *import_same(Import *import) {
    import_ignore(import, "copy other requires_grad");
    Value *x = pytorch_self(import);
    return x->type.element == ELEMENT_INT8 && pytorch_result_element(import) == ELEMENT_FLOAT32
               ? build_whole_levels(import->builder, x)
               : x;
}

static Value *import_dropout(Import *import) {
    double rate = pytorch_real(import, "p", 0.5);
    import_ignore(import, "train");
    if (rate != 0)
        pytorch_require_inference(import, "train");
    Value *x = pytorch_self(import);
    return rate > 0 && rate < 1
               ? BUILD_WITH(import->builder, OP_DROPOUT, ATTRIBUTES(.rate = rate), x)
               : x;
}

// The new shape, from an argument or from another tensor.
static Shape wanted_shape(Import *import) {
    const Value *other = pytorch_optional(import, "other");
    if (other)
        return *value_shape(other);
    return pytorch_shape(import, pytorch_argument(import, "shape") ? "shape" : "size");
}

static Value *import_reshape(Import *import) {
    REQUIRE(import->context, !pytorch_argument(import, "dtype"),
            "nnferry can't view the bits of one type as another");
    Shape shape = wanted_shape(import);
    return build_reshape_inferring(import->builder, pytorch_self(import),
                                   (DimList){shape.rank, shape.dims});
}

// x with the sizes `middle` in the place of its axes from `first` to `last`.
static Value *replace_axes(Builder *builder, Value *x, int first, int last, const Shape *middle) {
    Shape shape = shape_without(value_shape(x), axes_range(first, last + 1));
    for (int i = 0; i < middle->rank; i++)
        shape = shape_inserted(builder->context, &shape, first + i, middle->dims[i]);
    return build_reshape_inferring(builder, x, (DimList){shape.rank, shape.dims});
}

static Value *import_flatten(Import *import) {
    Value *x = pytorch_self(import);
    int first = pytorch_axis(import, "start_dim", x, 0),
        last = pytorch_axis(import, "end_dim", x, -1);
    if (!value_rank(x))
        return build_vector(import->builder, x);
    REQUIRE(import->context, first <= last, "its start_dim comes after its end_dim");
    return replace_axes(import->builder, x, first, last,
                        &SHAPE(shape_product(import->context, value_shape(x), first, last + 1)));
}

static Value *import_unflatten(Import *import) {
    Value *x = pytorch_self(import);
    int axis = pytorch_axis(import, "dim", x, 0);
    Shape sizes = pytorch_shape(import, "sizes");
    return replace_axes(import->builder, x, axis, axis, &sizes);
}

// An export took free sizes not to be 1, so what it declared decides, whatever --shape says.
static bool is_unit_axis(Import *import, const Value *x, int axis) {
    Context *context = import->context;
    Json operand = ((const Call *)import->node->data)->operand;
    if (!json_is_null(operand))
        return json_integer_or(
                   json_find(json_at(json_get(operand, "sizes"), (size_t)axis), "as_int"), 0) == 1;
    Dim size = value_dim(x, axis);
    return !dim_at_most(context, dim_of(2), size) &&
           dim_required(context, size, "a size that is dropped if it is 1") == 1;
}

static Value *import_squeeze(Import *import) {
    Value *x = pytorch_self(import);
    bool has_axes = !pytorch_argument(import, "dim") || import_integers(import, "dim").count;
    Axes axes = has_axes ? pytorch_axes(import, "dim", x) : 0;
    for (int i = 0; i < value_rank(x); i++)
        if (axes_have(axes, i) && !is_unit_axis(import, x, i))
            axes &= ~AXIS(i);
    return build_squeeze(import->builder, x, axes);
}

static Value *import_unsqueeze(Import *import) {
    Value *x = pytorch_self(import);
    int axis = axis_checked(import->context, import_integer(import, "dim", 0), value_rank(x) + 1);
    return build_unsqueeze(import->builder, x, AXIS(axis));
}

static Value *import_at_least(Import *import) {
    Values all = pytorch_values(import, pytorch_argument(import, "tensors") ? "tensors" : "self");
    FOR_EACH_ITEM (Value *, x, all) {
        REQUIRE(import->context, *x, "one of its tensors is None");
        Shape shape =
            shape_padded(value_shape(*x), MAXIMUM(value_rank(*x), MINIMUM(import->variant, 2)));
        if (shape.rank < import->variant)
            shape_append(import->context, &shape, dim_of(1));
        *x = build_reshape(import->builder, *x, shape);
    }
    return value_bundle(import->context, all.items, (int)all.count);
}

static Value *import_expand(Import *import) {
    import_ignore(import, "implicit");
    Shape shape = wanted_shape(import);
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = dim_is(shape.dims[i], -1) ? dim_of(1) : shape.dims[i];
    return build_expand(import->builder, pytorch_self(import), shape);
}

// Orders of axes

enum { LISTED, SWAPPED, LAST_TWO, REVERSED, MOVED };

static Permutation moved_axes(Import *import, int rank) {
    Context *context = import->context;
    Integers from = import_integers(import, "source"), to = import_integers(import, "destination");
    REQUIRE(context, from.count == to.count, "its source and destination differ in length");
    Axes taken = axes_checked(context, from.items, from.count, rank);
    Axes filled = axes_checked(context, to.items, to.count, rank);
    int64_t order[MAX_RANK] = {0};
    for (size_t i = 0; i < from.count; i++)
        order[axis_checked(context, to.items[i], rank)] =
            axis_checked(context, from.items[i], rank);
    for (int i = 0, next = 0; i < rank; i++) {
        while (axes_have(taken, next))
            next++;
        if (!axes_have(filled, i))
            order[i] = next++;
    }
    return permutation_checked(context, order, (size_t)rank);
}

static Permutation order_of(Import *import) {
    const Value *x = pytorch_self(import);
    int rank = value_rank(x);
    if (import->variant == MOVED)
        return moved_axes(import, rank);
    if (import->variant == LISTED) {
        Integers axes = import_integers(import, "dims");
        return permutation_checked(import->context, axes.items, axes.count);
    }
    Permutation order = permutation_identity(rank);
    if (import->variant == REVERSED) {
        for (int i = 0; i < rank; i++)
            order.axes[i] = (uint8_t)(rank - 1 - i);
        return order;
    }
    int first = MAXIMUM(rank - 2, 0), second = MAXIMUM(rank - 1, 0);
    if (import->variant == SWAPPED) {
        first = pytorch_axis(import, "dim0", x, import_int(import, "axis0", 0));
        second = pytorch_axis(import, "dim1", x, import_int(import, "axis1", 0));
    }
    order.axes[first] = (uint8_t)second;
    order.axes[second] = (uint8_t)first;
    return order;
}

static Value *import_permute(Import *import) {
    return build_transpose(import->builder, pytorch_self(import), order_of(import));
}

Value *pytorch_put_permuted(Import *import, Value *update, int part) {
    return build_transpose(import->builder, update, permutation_inverse(order_of(import)));
}

// Parts of one axis

enum { SLICE, NARROW, SELECT };

// A position that counts from the end if it is negative.
static Dim from_start(Context *context, Dim position, Dim length) {
    Dim sign = dim_maximum(context, dim_minimum(context, position, dim_of(0)), dim_of(-1));
    return dim_subtract(context, position, dim_multiply(context, sign, length));
}

// The Slice that the node takes, with its axis in `axis`.
static Attributes region_of(Import *import) {
    Context *context = import->context;
    const Value *x = pytorch_self(import);
    Attributes slice = slice_of_all(value_shape(x));
    int axis = slice.axis = axis_checked(context, import_integer(import, "dim", 0), value_rank(x));
    Dim start = pytorch_dim(import, import->variant == SELECT ? "index" : "start", dim_of(0));
    if (import->variant == SLICE) {
        int64_t step = pytorch_integer(import, "step", 1);
        REQUIRE(context, step > 0, "its step must be positive");
        slice_narrow(context, &slice, axis, start, pytorch_dim(import, "end", dim_of(INT64_MAX)),
                     step);
        return slice;
    }
    slice.starts.dims[axis] = from_start(context, start, value_dim(x, axis));
    slice.shape.dims[axis] = pytorch_dim(import, "length", dim_of(1));
    return slice;
}

static Value *import_slice(Import *import) {
    Attributes slice = region_of(import);
    int axis = slice.axis;
    slice.axis = 0;
    Value *part = BUILD_WITH(import->builder, OP_SLICE, &slice, pytorch_self(import));
    return import->variant == SELECT ? build_squeeze(import->builder, part, AXIS(axis)) : part;
}

Value *pytorch_put_sliced(Import *import, Value *update, int part) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Value *x = pytorch_self(import);
    Attributes slice = region_of(import);
    int axis = slice.axis;
    if (import->variant == SELECT)
        update = build_unsqueeze(builder, update, AXIS(axis));
    update = build_expand(builder, build_cast(builder, update, x->type.element), slice.shape);
    Dim start = slice.starts.dims[axis], size = slice.shape.dims[axis];
    if (!dim_is(slice.steps.dims[axis], 1)) {
        Value *positions = BUILD_WITH(builder, OP_RANGE, ATTRIBUTES(.count = size),
                                      build_size(builder, ELEMENT_INT32, start),
                                      build_size(builder, ELEMENT_INT32, slice.steps.dims[axis]));
        return pytorch_scatter_along(builder, x, axis, positions, update, REDUCTION_NONE);
    }
    Dim end = dim_add(context, start, size);
    return CONCAT(
        builder, axis, build_slice(builder, x, axis, dim_of(0), start), update,
        build_slice(builder, x, axis, end, dim_subtract(context, value_dim(x, axis), end)));
}

static Value *import_slice_scatter(Import *import) {
    return pytorch_put_sliced(import, pytorch_value(import, "src"), 0);
}

enum { BY_SIZE, CHUNKS, SECTIONS, UNBIND };

// Where part `index` ends, of a split that doesn't list its sizes.
static Dim end_of_part(Import *import, Dim length, int index) {
    Context *context = import->context;
    Dim parts = dim_of(index + 1);
    if (import->variant == UNBIND)
        return parts;
    if (import->variant == SECTIONS && pytorch_argument(import, "indices")) {
        DimList ends = pytorch_dims(import, "indices");
        Dim end = index < ends.count ? from_start(context, ends.items[index], length) : length;
        return dim_minimum(context, dim_maximum(context, end, dim_of(0)), length);
    }
    if (import->variant == SECTIONS) {
        Dim count = pytorch_dim(import, "sections", dim_of(1));
        return dim_add(context,
                       dim_multiply(context, parts, dim_floor_divide(context, length, count)),
                       dim_minimum(context, parts, dim_floor_modulo(context, length, count)));
    }
    Dim size = import->variant == CHUNKS
                   ? dim_ceil_divide(context, length, pytorch_dim(import, "chunks", dim_of(1)))
                   : pytorch_dim(import, "split_size", dim_of(1));
    Dim end = dim_multiply(context, parts, size);
    return ((const Call *)import->node->data)->may_lack_parts ? dim_minimum(context, end, length)
                                                              : end;
}

static Value *split_parts(Import *import, int axis) {
    Context *context = import->context;
    Value *x = pytorch_self(import);
    int count = ((const Call *)import->node->data)->result_count;
    DimList sizes = pytorch_dims(import, "split_sizes");
    if (!sizes.count)
        sizes = pytorch_dims(import, "split_size");
    if (sizes.count != count || count == 1) {
        Dim *computed = NEW_ARRAY(context->arena, Dim, count), start = dim_of(0);
        for (int i = 0; i < count; i++) {
            Dim end = end_of_part(import, value_dim(x, axis), i);
            end = i + 1 < count ? end : value_dim(x, axis);
            computed[i] = dim_subtract(context, end, start);
            start = end;
        }
        sizes = (DimList){count, computed};
    }
    return BUILD_WITH(import->builder, OP_SPLIT, ATTRIBUTES(.axis = axis, .dims = sizes), x);
}

static Value *import_split(Import *import) {
    int axis = pytorch_axis(import, "dim", pytorch_self(import), 0);
    Value *parts = split_parts(import, axis);
    if (import->variant != UNBIND)
        return parts;
    Values slices = {0};
    for (int i = 0; value_item(parts, i); i++)
        PUSH(import->context->arena, slices,
             build_squeeze(import->builder, value_item(parts, i), AXIS(axis)));
    return value_bundle(import->context, slices.items, (int)slices.count);
}

Value *pytorch_put_part(Import *import, Value *update, int part) {
    int axis = pytorch_axis(import, "dim", pytorch_self(import), 0);
    Value *old = split_parts(import, axis);
    Values parts = {0};
    for (int i = 0; value_item(old, i); i++)
        PUSH(import->context->arena, parts,
             i == part ? build_reshape(import->builder, update, *value_shape(value_item(old, i)))
                       : value_item(old, i));
    return build_concat(import->builder, parts.items, (int)parts.count, axis);
}

// Views by strides

static Value *import_unfold(Import *import) {
    Value *x = pytorch_self(import);
    return build_frames(import->builder, x, pytorch_axis(import, "dimension", x, 0),
                        pytorch_dim(import, "size", dim_of(1)),
                        pytorch_dim(import, "step", dim_of(1)));
}

// The elements of the operand in the order of its memory, of which it must be the whole start.
static Value *memory_of(Import *import) {
    Context *context = import->context;
    const Call *call = import->node->data;
    Json description = call->operand;
    Value *x = pytorch_self(import);
    if (call->has_plain_memory)
        return build_vector(import->builder, x);
    Placement placement;
    bool is_dense =
        pytorch_placement(description, &placement) && placement.rank == value_rank(x) &&
        !json_integer_or(json_find(json_get(description, "storage_offset"), "as_int"), 1);
    Permutation order = permutation_identity(value_rank(x));
    int64_t stride = 1;
    for (int place = order.rank; is_dense && place-- > 0;) {
        int found = place;
        while (found >= 0 && placement.sizes[order.axes[found]] != 1 &&
               placement.strides[order.axes[found]] != stride)
            found--;
        is_dense = found >= 0;
        if (is_dense) {
            order = permutation_then(order, permutation_moving(order.rank, found, place));
            stride = checked_multiply(context, stride, placement.sizes[order.axes[place]]);
        }
    }
    REQUIRE(context, is_dense,
            "its input is a part of a larger tensor, whose memory it would read; clone() it first");
    return build_vector(import->builder, build_transpose(import->builder, x, order));
}

static Value *import_as_strided(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    Value *memory = memory_of(import);
    Shape sizes = pytorch_shape(import, "size"), strides = pytorch_shape(import, "stride");
    REQUIRE(context, sizes.rank == strides.rank, "its sizes and strides differ in number");
    Dim first = pytorch_dim(import, "storage_offset", dim_of(0)), count = dim_of(1);
    bool is_run = true;
    for (int i = sizes.rank; i-- > 0;) {
        is_run &= dim_is(sizes.dims[i], 1) || dim_equal(strides.dims[i], count);
        count = dim_multiply(context, count, sizes.dims[i]);
    }
    if (is_run)
        return build_reshape(builder, build_slice(builder, memory, 0, first, count), sizes);
    return BUILD(builder, OP_GATHER, memory,
                 build_strided_positions(builder, &sizes, &strides, first));
}

// Growing would show memory that nothing wrote, and fails as a slice past the end.
static Value *import_resize(Import *import) {
    Shape shape = pytorch_argument(import, "size")
                      ? pytorch_shape(import, "size")
                      : *value_shape(pytorch_value(import, "the_template"));
    Value *kept = build_slice(import->builder, memory_of(import), 0, dim_of(0),
                              shape_count(import->context, &shape));
    return build_reshape(import->builder, kept, shape);
}

// hsplit, vsplit and dsplit, whose axis is the variant. Of a vector, hsplit takes the only one.
static Value *import_split_named_axis(Import *import) {
    int axis = MINIMUM(import->variant, value_rank(pytorch_self(import)) - 1);
    import->variant = SECTIONS;
    return split_parts(import, axis);
}

static Value *import_inner_tensor(Import *import) {
    import_ignore(import, "src_subclass_tensor");
    REQUIRE(import->context, import->input_count == 1, "it takes one tensor");
    return pytorch_inner_tensor(import->builder, import->inputs[0],
                                import_string(import, "attr", ""));
}

const ImportRow pytorch_movement_views_imports[] = {
    {"aten._to_copy", import_same},
    {"aten._unsafe_view", import_reshape},
    {"aten.adjoint", import_permute, LAST_TWO},
    {"aten.alias", import_same},
    {"aten.alias_copy", import_same},
    {"aten.alpha_dropout", import_dropout},
    {"aten.as_strided", import_as_strided},
    {"aten.as_strided_copy", import_as_strided},
    {"aten.atleast_1d", import_at_least, 1},
    {"aten.atleast_2d", import_at_least, 2},
    {"aten.atleast_3d", import_at_least, 3},
    {"aten.broadcast_to", import_expand},
    {"aten.chunk", import_split, CHUNKS},
    {"aten.clone", import_same},
    {"aten.contiguous", import_same},
    {"aten.detach", import_same},
    {"aten.detach_copy", import_same},
    {"aten.dropout", import_dropout},
    {"aten.dsplit", import_split_named_axis, 2},
    {"aten.expand", import_expand},
    {"aten.expand_as", import_expand},
    {"aten.expand_copy", import_expand},
    {"aten.feature_alpha_dropout", import_dropout},
    {"aten.feature_dropout", import_dropout},
    {"aten.flatten", import_flatten},
    {"aten.hsplit", import_split_named_axis, 1},
    {"aten.lift_fresh", import_same},
    {"aten.lift_fresh_copy", import_same},
    {"aten.mH", import_permute, LAST_TWO},
    {"aten.mT", import_permute, LAST_TWO},
    {"aten.matrix_H", import_permute, LAST_TWO},
    {"aten.moveaxis", import_permute, MOVED},
    {"aten.movedim", import_permute, MOVED},
    {"aten.narrow", import_slice, NARROW},
    {"aten.narrow_copy", import_slice, NARROW},
    {"aten.native_dropout", import_dropout},
    {"aten.numpy_T", import_permute, REVERSED},
    {"aten.permute", import_permute, LISTED},
    {"aten.permute_copy", import_permute, LISTED},
    {"aten.positive", import_same},
    {"aten.ravel", import_flatten},
    {"aten.requires_grad", import_same},
    {"aten.reshape", import_reshape},
    {"aten.reshape_as", import_reshape},
    {"aten.resize", import_resize},
    {"aten.resize_as", import_resize},
    {"aten.resolve_conj", import_same},
    {"aten.resolve_neg", import_same},
    {"aten.select", import_slice, SELECT},
    {"aten.select_copy", import_slice, SELECT},
    {"aten.select_scatter", import_slice_scatter, SELECT},
    {"aten.slice", import_slice, SLICE},
    {"aten.slice_copy", import_slice, SLICE},
    {"aten.slice_scatter", import_slice_scatter, SLICE},
    {"aten.split", import_split, BY_SIZE},
    {"aten.split_with_sizes", import_split, BY_SIZE},
    {"aten.split_with_sizes_copy", import_split, BY_SIZE},
    {"aten.squeeze", import_squeeze},
    {"aten.squeeze_copy", import_squeeze},
    {"aten.swapaxes", import_permute, SWAPPED},
    {"aten.swapdims", import_permute, SWAPPED},
    {"aten.t", import_permute, LAST_TWO},
    {"aten.t_copy", import_permute, LAST_TWO},
    {"aten.tensor_split", import_split, SECTIONS},
    {"aten.to", import_same},
    {"aten.transpose", import_permute, SWAPPED},
    {"aten.transpose_copy", import_permute, SWAPPED},
    {"aten.type_as", import_same},
    {"aten.unbind", import_split, UNBIND},
    {"aten.unbind_copy", import_split, UNBIND},
    {"aten.unflatten", import_unflatten},
    {"aten.unfold", import_unfold},
    {"aten.unfold_copy", import_unfold},
    {"aten.unsafe_chunk", import_split, CHUNKS},
    {"aten.unsafe_split", import_split, BY_SIZE},
    {"aten.unsqueeze", import_unsqueeze},
    {"aten.unsqueeze_copy", import_unsqueeze},
    {"aten.view", import_reshape},
    {"aten.view_as", import_reshape},
    {"aten.view_copy", import_reshape},
    {"aten.vsplit", import_split_named_axis, 0},
    {"export.access_subclass_inner_tensor", import_inner_tensor},
    {NULL},
};
