// Constants, sizes, and operators that only move elements.
#include "build/idioms.h"
#include "formats/onnx/read/reader.h"

// The tensor in an attribute, or NULL.
static Value *tensor_attribute(Import *import, const char *name) {
    const SourceAttribute *attribute = import_attribute(import, name);
    if (!attribute)
        return NULL;
    const OnnxAttribute *proto = attribute->other;
    OnnxFile *file = ((OnnxReader *)import->reader)->file;
    REQUIRE(import->context, proto && (proto->has.t || proto->has.sparse_tensor),
            "attribute '%s' must hold a tensor", name);
    Tensor tensor =
        proto->has.t ? onnx_tensor(file, proto->t) : onnx_sparse_tensor(file, proto->sparse_tensor);
    return build_constant(import->builder, &tensor);
}

static Value *import_constant_node(Import *import) {
    Builder *builder = import->builder;
    REQUIRE(import->context, import->node->attributes.count == 1, "it must have just one value");
    const char *name = import->node->attributes.items[0].name;
    bool is_list = string_ends_with(name, "s");
    if (string_starts_with(name, "value_int")) {
        Integers list = import_integers(import, name);
        Value *vector =
            build_integers(builder, ELEMENT_INT64, &SHAPE(dim_of((int64_t)list.count)), list.items);
        return is_list ? vector : build_reshape(builder, vector, (Shape){0});
    }
    if (string_starts_with(name, "value_float")) {
        Reals list = import_reals(import, name);
        float *floats = NEW_ARRAY(import->context->arena, float, list.count);
        element_convert(ELEMENT_FLOAT32, floats, ELEMENT_FLOAT64, list.items, list.count);
        Value *vector =
            build_floats(builder, ELEMENT_FLOAT32, &SHAPE(dim_of((int64_t)list.count)), floats);
        return is_list ? vector : build_reshape(builder, vector, (Shape){0});
    }
    REQUIRE(import->context, !string_starts_with(name, "value_string"),
            "tensors of strings are not supported");
    return tensor_attribute(import, name);
}

static Shape shape_operand(Import *import, int index) {
    return shape_of_list(import->context, onnx_dims(import, index, ANY_SIZE));
}

static Value *import_constant_of_shape(Import *import) {
    Builder *builder = import->builder;
    Value *value = tensor_attribute(import, "value");
    Value *scalar = value ? build_reshape(builder, value, (Shape){0})
                          : build_scalar(builder, ELEMENT_FLOAT32, 0);
    return build_expand(builder, scalar, shape_operand(import, 0));
}

static Value *import_eye_like(Import *import) {
    Builder *builder = import->builder;
    Value *x = onnx_ranked(import, 0, 2, 2);
    Dim offset = dim_checked(import->context, import_integer(import, "k", 0));
    Value *upper = build_triangle(builder, value_dim(x, 0), value_dim(x, 1), offset, true);
    Value *lower = build_triangle(builder, value_dim(x, 0), value_dim(x, 1), offset, false);
    return build_cast(builder, BUILD(builder, OP_AND, upper, lower),
                      onnx_element_attribute(import, "dtype", x->type.element));
}

static Value *import_range(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "stash_type");
    Element element = import_input(import, 0)->type.element;
    Element wide =
        element_is_float(element) && element_bits(element) < 32 ? ELEMENT_FLOAT32 : element;
    Value *operands[3];
    for (int i = 0; i < 3; i++)
        operands[i] =
            build_cast(builder, build_reshape(builder, import_input(import, i), (Shape){0}), wide);
    return build_cast(builder, build_range(builder, operands[0], operands[1], operands[2]),
                      element);
}

static int clamped_axis(int64_t axis, int rank) {
    return (int)(axis < 0 ? MAXIMUM(axis + rank, 0) : MINIMUM(axis, rank));
}

static Value *import_shape(Import *import) {
    const Shape *shape = value_shape(import_input(import, 0));
    int start = clamped_axis(import_integer(import, "start", 0), shape->rank);
    int end = clamped_axis(import_integer(import, "end", shape->rank), shape->rank);
    return build_sizes(import->builder, ELEMENT_INT64, &SHAPE(dim_of(MAXIMUM(end - start, 0))),
                       shape->dims + start);
}

static Value *import_size(Import *import) {
    return build_size(import->builder, ELEMENT_INT64,
                      shape_count(import->context, value_shape(import_input(import, 0))));
}

// Where a new shape is data, what its 0 and -1 stand for must be worked out as the model runs.
static Value *resolved_sizes(Builder *builder, const Value *x, Value *sizes, bool copies_zero) {
    Context *context = builder->context;
    if (copies_zero) {
        Shape old = *value_shape(x);
        old.rank = rank_checked(context, value_size(sizes, 0));
        sizes = BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_EQUAL, sizes, 0),
                      build_sizes(builder, ELEMENT_INT64, value_shape(sizes), old.dims), sizes);
    }
    Value *given =
        build_reduce(builder, BUILD(builder, OP_ABS, sizes), REDUCTION_PRODUCT, AXIS(0), false);
    Value *count = build_size(builder, ELEMENT_INT64, shape_count(context, value_shape(x)));
    // The upper bound changes no result, but shows that the division needs no more bits than a
    // size.
    given = BUILD(builder, OP_MINIMUM, build_with_scalar(builder, OP_MAXIMUM, given, 1),
                  build_with_scalar(builder, OP_ADD, count, 1));
    Value *rest = BUILD(builder, OP_DIVIDE, count, given);
    return BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_LESS, sizes, 0), rest, sizes);
}

static Value *import_reshape(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Value *x = import_input(import, 0);
    Value *sizes = onnx_ranked(import, 1, 1, 1);
    bool copies_zero = !import_flag(import, "allowzero", false);
    DimList dims;
    if (!value_is_foldable(sizes) && !value_contents(sizes, &dims)) {
        dims = build_contents(builder, resolved_sizes(builder, x, sizes, copies_zero), ANY_SIZE);
        return build_reshape(builder, x, shape_of_list(context, dims));
    }
    Shape shape = shape_operand(import, 1);
    for (int axis = 0; axis < shape.rank; axis++)
        if (copies_zero && dim_is(shape.dims[axis], 0))
            shape.dims[axis] = value_dim(x, axis);
    return build_reshape_inferring(builder, x, (DimList){shape.rank, shape.dims});
}

static Value *import_flatten(Import *import) {
    Value *x = import_input(import, 0);
    bool is_past_end = import_integer(import, "axis", 1) == value_rank(x);
    return build_flatten(import->builder, x,
                         is_past_end ? value_rank(x) : import_axis(import, x, 1));
}

static Value *import_squeeze(Import *import) {
    Value *x = import_input(import, 0);
    Integers axes = onnx_list(import, "axes", 1);
    if (axes.count > 0)
        return build_squeeze(import->builder, x,
                             axes_checked(import->context, axes.items, axes.count, value_rank(x)));
    for (int axis = 0; axis < value_rank(x); axis++)
        if (!dim_at_most(import->context, dim_of(2), value_dim(x, axis)))
            dim_required(import->context, value_dim(x, axis), "a size that may be squeezed");
    return build_squeeze(import->builder, x, shape_unit_axes(value_shape(x)));
}

static Value *import_unsqueeze(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    Integers list = onnx_list(import, "axes", 1);
    int rank = rank_checked(context, value_rank(x) + (int64_t)list.count);
    Axes axes = axes_checked(context, list.items, list.count, rank);
    REQUIRE(context, (size_t)axes_count(axes) == list.count, "an axis is named twice");
    return build_unsqueeze(import->builder, x, axes);
}

static Value *import_transpose(Import *import) {
    Value *x = import_input(import, 0);
    Integers order = import_integers(import, "perm");
    Permutation permutation = {.rank = (uint8_t)value_rank(x)};
    for (int axis = 0; axis < permutation.rank; axis++)
        permutation.axes[axis] = (uint8_t)(permutation.rank - 1 - axis);
    if (order.count > 0)
        permutation = permutation_checked(import->context, order.items, order.count);
    return build_transpose(import->builder, x, permutation);
}

static Value *import_concat(Import *import) {
    Values parts = onnx_tensors(import);
    return build_concat(import->builder, parts.items, (int)parts.count,
                        import_axis(import, parts.items[0], 1));
}

static DimList dims_of_integers(Context *context, Integers integers) {
    Dim *dims = NEW_ARRAY(context->arena, Dim, integers.count);
    for (size_t i = 0; i < integers.count; i++)
        dims[i] = dim_checked(context, integers.items[i]);
    return (DimList){checked_int(context, (int64_t)integers.count), dims};
}

// Like onnx_list, for numbers that may follow from free sizes or from data.
static DimList dim_list(Import *import, const char *name, int index, Interval range) {
    return import_optional(import, index)
               ? onnx_dims(import, index, range)
               : dims_of_integers(import->context, import_integers(import, name));
}

Value *onnx_split(Builder *builder, Value *x, int axis, DimList sizes) {
    return BUILD_WITH(builder, OP_SPLIT, ATTRIBUTES(.axis = axis, .dims = sizes), x);
}

// Without sizes the parts are equal, except that since opset 18 the last may be smaller.
static Value *import_split(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    int axis = import_axis(import, x, 0);
    int count = import->output_count;
    REQUIRE(context, import_integer(import, "num_outputs", count) == count,
            "attribute 'num_outputs' is not the number of outputs, %d", count);
    DimList sizes = dim_list(import, "split", 1, ANY_SIZE);
    if (sizes.count > 0) {
        REQUIRE(context, sizes.count == count, "it has %d outputs but %d sizes", count,
                sizes.count);
        return onnx_split(import->builder, x, axis, sizes);
    }
    if (onnx_opset(import) < 18)
        return build_split_evenly(import->builder, x, axis, count);
    Dim rest = value_dim(x, axis);
    Dim part = dim_ceil_divide(context, rest, dim_of(count));
    Dim *parts = NEW_ARRAY(context->arena, Dim, count);
    for (int i = 0; i < count; i++) {
        parts[i] = i + 1 < count ? part : rest;
        rest = dim_subtract(context, rest, part);
    }
    return onnx_split(import->builder, x, axis, (DimList){count, parts});
}

static Value *import_slice(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    DimList starts = dim_list(import, "starts", 1, ANY_INTEGER);
    DimList ends = dim_list(import, "ends", 2, ANY_INTEGER);
    Permutation axes =
        onnx_axis_list(import, onnx_list(import, "axes", 3), value_rank(x), starts.count);
    Integers steps = onnx_list(import, "steps", 4);
    REQUIRE(context,
            ends.count == starts.count && axes.rank == starts.count &&
                (steps.count == 0 || steps.count == axes.rank),
            "starts, ends, axes and steps must be equally many");
    Attributes slice = slice_of_all(value_shape(x));
    for (int i = 0; i < axes.rank; i++) {
        int64_t step = steps.count ? steps.items[i] : 1;
        REQUIRE(context, step != 0, "a step is 0");
        // Going backwards, ONNX clamps a start before the axis to its first element.
        Dim start = starts.items[i];
        if (step < 0 && !dim_at_most(context, dim_of(-1), start))
            start = dim_maximum(context, start,
                                dim_subtract(context, dim_of(0), value_dim(x, axes.axes[i])));
        slice_narrow(context, &slice, axes.axes[i], start, ends.items[i], step);
    }
    return BUILD_WITH(import->builder, OP_SLICE, &slice, x);
}

static Value *import_expand(Import *import) {
    return build_expand(import->builder, import_input(import, 0), shape_operand(import, 1));
}

static Value *import_tile(Import *import) {
    Value *x = import_input(import, 0);
    Shape shape = shape_operand(import, 1);
    onnx_refuse_input(import, 2, "axis");
    REQUIRE(import->context, shape.rank == value_rank(x), "it needs one repeat for each axis");
    return build_tile(import->builder, x, shape);
}

static Value *import_pad(Import *import) {
    static const char *const names[] = {"constant", "reflect", "edge", "wrap", NULL};
    static const PadMode modes[] = {PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP};
    Value *x = import_input(import, 0);
    int rank = value_rank(x);
    PadMode mode = modes[import_choice(import, "mode", names, 0)];
    DimList pads = dim_list(import, "pads", 1, ANY_INTEGER);
    Permutation axes = onnx_axis_list(import, onnx_list(import, "axes", 3), rank, rank);
    REQUIRE(import->context, pads.count == 2 * axes.rank, "it has %d pads for %d axes", pads.count,
            axes.rank);
    Shape before = shape_filled(rank, 0);
    Shape after = before;
    for (int i = 0; i < axes.rank; i++) {
        before.dims[axes.axes[i]] = pads.items[i];
        after.dims[axes.axes[i]] = pads.items[axes.rank + i];
    }
    double value = import_real(import, "value", 0);
    Value *fill = value != 0 ? build_scalar_like(import->builder, x, value) : NULL;
    if (mode == PAD_CONSTANT && import_optional(import, 2))
        fill = onnx_import_scalar(import, 2);
    return build_pad(import->builder, x, before, after, mode, mode == PAD_CONSTANT ? fill : NULL);
}

// The odd element is cropped from the end, or padded there.
static Value *import_center_crop_pad(Import *import) {
    Context *context = import->context;
    Value *x = import_input(import, 0);
    int rank = value_rank(x);
    Integers sizes = import_constant_integers(import, 1, "the shape");
    Permutation axes = onnx_axis_list(import, import_integers(import, "axes"), rank, rank);
    REQUIRE(context, sizes.count == axes.rank, "it has %zu sizes for %d axes", sizes.count,
            axes.rank);
    Shape before = shape_filled(rank, 0);
    Shape after = before;
    for (int i = 0; i < axes.rank; i++) {
        int64_t growth = checked_add(context, checked_int(context, sizes.items[i]),
                                     -value_size(x, axes.axes[i]));
        before.dims[axes.axes[i]] = dim_of(growth / 2);
        after.dims[axes.axes[i]] = dim_of(growth - growth / 2);
    }
    return build_pad(import->builder, x, before, after, PAD_CONSTANT, NULL);
}

static Value *import_blocks(Import *import) {
    static const char *const modes[] = {"DCR", "CRD", NULL};
    Attributes blocks = {.block_size = import_positive(import, "blocksize", 0),
                         .depth_major = import_choice(import, "mode", modes, 0) == 1};
    return BUILD_WITH(import->builder, (Operator)import->variant, &blocks, import_input(import, 0));
}

static Value *import_triangle(Import *import) {
    Builder *builder = import->builder;
    Value *x = onnx_ranked(import, 0, 2, MAX_RANK);
    Dim offset = import_optional(import, 1) ? onnx_dim(import, 1, ANY_INTEGER) : dim_of(0);
    Value *kept = build_triangle(builder, value_dim(x, -2), value_dim(x, -1), offset,
                                 import_flag(import, "upper", true));
    return BUILD(builder, OP_SELECT, kept, x, build_scalar_like(builder, x, 0));
}

const ImportRow onnx_movement_imports[] = {
    {"CenterCropPad", import_center_crop_pad},
    {"Concat", import_concat},
    {"Constant", import_constant_node},
    {"ConstantOfShape", import_constant_of_shape},
    {"DepthToSpace", import_blocks, OP_DEPTH_TO_SPACE},
    {"Expand", import_expand},
    {"EyeLike", import_eye_like},
    {"Flatten", import_flatten},
    {"Pad", import_pad},
    {"Range", import_range},
    {"Reshape", import_reshape},
    {"Shape", import_shape},
    {"Size", import_size},
    {"Slice", import_slice},
    {"SpaceToDepth", import_blocks, OP_SPACE_TO_DEPTH},
    {"Split", import_split},
    {"Squeeze", import_squeeze},
    {"Tile", import_tile},
    {"Transpose", import_transpose},
    {"Trilu", import_triangle},
    {"Unsqueeze", import_unsqueeze},
    {NULL},
};
