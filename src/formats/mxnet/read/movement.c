// The operators that only move numbers.
#include "build/idioms.h"
#include "formats/mxnet/read/reader.h"

// What an entry of Reshape's `shape` does with the input's next sizes, unless it is a size itself.
enum { KEEP = 0, INFER = -1, KEEP_REST = -2, MERGE_TWO = -3, SPLIT_IN_TWO = -4 };

static Shape reversed(const Shape *shape) {
    Shape result = *shape;
    for (int i = 0; i < shape->rank; i++)
        result.dims[i] = shape->dims[shape->rank - 1 - i];
    return result;
}

static Dim size_at(Context *context, const Shape *shape, int axis) {
    REQUIRE(context, axis < shape->rank, "its shape asks for more axes than %s has",
            shape_text(context, shape));
    return shape->dims[axis];
}

// The result may hold one INFER.
static Shape decoded_shape(Context *context, const Shape *codes, const Shape *from) {
    Shape shape = {0};
    for (int i = 0, axis = 0; i < codes->rank; i++, axis++) {
        Dim code = codes->dims[i];
        if (dim_is(code, KEEP_REST)) {
            for (; axis < from->rank; axis++)
                shape_append(context, &shape, from->dims[axis]);
        } else if (dim_is(code, MERGE_TWO)) {
            Dim first = size_at(context, from, axis++);
            shape_append(context, &shape,
                         dim_multiply(context, first, size_at(context, from, axis)));
        } else if (dim_is(code, SPLIT_IN_TWO)) {
            REQUIRE(context, i + 2 < codes->rank, "a -4 in its shape needs two sizes after it");
            for (int part = 0; part < 2; part++) {
                Dim own = codes->dims[i + 1 + part], other = codes->dims[i + 2 - part];
                shape_append(context, &shape,
                             dim_is(own, INFER)
                                 ? dim_floor_divide(context, size_at(context, from, axis), other)
                                 : own);
            }
            i += 2;
        } else {
            shape_append(context, &shape, dim_is(code, KEEP) ? size_at(context, from, axis) : code);
        }
    }
    return shape;
}

static Shape shape_attribute(Import *import, const char *name) {
    Integers given = import_integers(import, name);
    return shape_checked(import->context, given.items, given.count);
}

// The older `target_shape` infers a 0, and may keep the first size.
static Value *import_reshape(Import *import) {
    Value *x = import_input(import, 0);
    Shape codes = shape_attribute(import, "shape"), older = shape_attribute(import, "target_shape");
    bool is_reversed = import_flag(import, "reverse", false);
    bool keeps_first = import_flag(import, "keep_highest", false);
    if (!codes.rank) {
        codes = older;
        for (int i = 0; i < codes.rank; i++)
            if (dim_is(codes.dims[i], 0) || (!i && keeps_first))
                codes.dims[i] = dim_of(!i && keeps_first ? KEEP : INFER);
    }
    Shape from = is_reversed ? reversed(value_shape(x)) : *value_shape(x);
    codes = is_reversed ? reversed(&codes) : codes;
    Shape shape = decoded_shape(import->context, &codes, &from);
    shape = is_reversed ? reversed(&shape) : shape;
    return build_reshape_inferring(import->builder, x, (DimList){shape.rank, shape.dims});
}

static Value *import_reshape_like(Import *import) {
    return build_reshape(import->builder, import_input(import, 0),
                         *value_shape(import_input(import, 1)));
}

static Value *import_flatten(Import *import) {
    Value *x = import_input(import, 0);
    return build_flatten(import->builder, x, MINIMUM(value_rank(x), 1));
}

static int new_axis(Import *import) {
    return axis_checked(import->context, import_integer(import, "axis", 0),
                        value_rank(import_input(import, 0)) + 1);
}

static Value *import_expand_dims(Import *import) {
    return build_unsqueeze(import->builder, import_input(import, 0), AXIS(new_axis(import)));
}

static Axes axes_of(Import *import, const char *name, Axes otherwise) {
    Integers given = import_integers(import, name);
    int rank = value_rank(import_input(import, 0));
    return given.count ? axes_checked(import->context, given.items, given.count, rank) : otherwise;
}

static Value *import_squeeze(Import *import) {
    Value *x = import_input(import, 0);
    x = build_squeeze(import->builder, x, axes_of(import, "axis", shape_unit_axes(value_shape(x))));
    return value_rank(x) ? x : build_unsqueeze(import->builder, x, AXIS(0));
}

static Value *import_transpose(Import *import) {
    Value *x = import_input(import, 0);
    Integers given = import_integers(import, "axes");
    Permutation order = permutation_identity(value_rank(x));
    for (int i = 0; i < order.rank; i++)
        order.axes[i] = (uint8_t)(order.rank - 1 - i);
    if (given.count)
        order = permutation_checked(import->context, given.items, given.count);
    return build_transpose(import->builder, x, order);
}

static Value *import_swap_axes(Import *import) {
    Value *x = import_input(import, 0);
    int first = mxnet_axis(import, "dim1", 0), second = mxnet_axis(import, "dim2", 0);
    Permutation order = permutation_identity(value_rank(x));
    order.axes[first] = (uint8_t)second;
    order.axes[second] = (uint8_t)first;
    return build_transpose(import->builder, x, order);
}

static Value *import_concat(Import *import) {
    import_ignore(import, "num_args");
    return build_concat(import->builder, import->inputs, import->input_count,
                        mxnet_axis(import, "dim", 1));
}

static Value *import_stack(Import *import) {
    import_ignore(import, "num_args");
    return build_stack(import->builder, import->inputs, import->input_count, new_axis(import));
}

static Value *import_split(Import *import) {
    enum { MOST_PARTS = 1 << 12 };
    int axis = mxnet_axis(import, "axis", 1), count = import_positive(import, "num_outputs", 0);
    REQUIRE(import->context, count <= MOST_PARTS, "it has too many outputs");
    Value *parts = build_split_evenly(import->builder, import_input(import, 0), axis, count);
    if (!import_flag(import, "squeeze_axis", false))
        return parts;
    Value **squeezed = NEW_ARRAY(import->context->arena, Value *, count);
    for (int i = 0; i < count; i++)
        squeezed[i] = build_squeeze(import->builder, value_item(parts, i), AXIS(axis));
    return value_bundle(import->context, squeezed, count);
}

// An item of a tuple that may be None, or too short.
static int64_t bound_at(Import *import, const char *name, size_t index, int64_t otherwise) {
    const SourceAttribute *given = import_attribute(import, name);
    if (!given || index >= given->count || string_equal(given->strings[index], "None"))
        return otherwise;
    int64_t bound;
    REQUIRE(import->context, string_to_integer(given->strings[index], &bound),
            "its attribute '%s' must hold whole numbers", name);
    return checked_int(import->context, bound);
}

static void narrow(Import *import, Attributes *slice, int axis, size_t index) {
    int64_t step = bound_at(import, "step", index, 1);
    REQUIRE(import->context, step, "it has a step of 0");
    slice_narrow(import->context, slice, axis,
                 dim_of(bound_at(import, "begin", index, step > 0 ? 0 : INT64_MAX)),
                 dim_of(bound_at(import, "end", index, step > 0 ? INT64_MAX : INT64_MIN)), step);
}

static Value *import_slice(Import *import) {
    Value *x = import_input(import, 0);
    Attributes slice = slice_of_all(value_shape(x));
    for (int axis = 0; axis < value_rank(x); axis++)
        narrow(import, &slice, axis, (size_t)axis);
    return BUILD_WITH(import->builder, OP_SLICE, &slice, x);
}

static Value *import_slice_axis(Import *import) {
    Value *x = import_input(import, 0);
    Attributes slice = slice_of_all(value_shape(x));
    narrow(import, &slice, mxnet_axis(import, "axis", 0), 0);
    return BUILD_WITH(import->builder, OP_SLICE, &slice, x);
}

static Value *import_slice_like(Import *import) {
    Value *x = import_input(import, 0);
    Axes axes = axes_of(import, "axes", axes_range(0, value_rank(x)));
    Attributes slice = slice_of_all(value_shape(x));
    for (int axis = 0; axis < value_rank(x); axis++)
        if (axes_have(axes, axis))
            slice.shape.dims[axis] = value_dim(import_input(import, 1), axis);
    return BUILD_WITH(import->builder, OP_SLICE, &slice, x);
}

static Value *import_pad(Import *import) {
    static const char *const names[] = {"constant", "edge", "reflect", NULL};
    static const PadMode modes[] = {PAD_CONSTANT, PAD_EDGE, PAD_REFLECT};
    Value *x = import_input(import, 0);
    Integers widths = import_integers(import, "pad_width");
    REQUIRE(import->context, widths.count == 2 * (size_t)value_rank(x),
            "its pad_width must have two numbers for each axis");
    Shape sides[] = {*value_shape(x), *value_shape(x)};
    for (size_t i = 0; i < widths.count; i++)
        sides[i % 2].dims[i / 2] = dim_of(checked_int(import->context, widths.items[i]));
    PadMode mode = modes[import_choice(import, "mode", names, 0)];
    double fill = import_real(import, "constant_value", 0);
    return build_pad(import->builder, x, sides[0], sides[1], mode,
                     mode == PAD_CONSTANT ? build_scalar_like(import->builder, x, fill) : NULL);
}

static Value *import_tile(Import *import) {
    return build_tile(import->builder, import_input(import, 0), shape_attribute(import, "reps"));
}

static Value *import_repeat(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0);
    if (!import_attribute(import, "axis"))
        x = build_reshape(builder, x, SHAPE(shape_count(import->context, value_shape(x))));
    int axis = mxnet_axis(import, "axis", 0);
    return build_repeat(builder, x, axis, dim_of(import_positive(import, "repeats", 0)));
}

// A 0 keeps the size.
static Value *import_broadcast_to(Import *import) {
    Shape shape = shape_attribute(import, "shape");
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = dim_is(shape.dims[axis], 0) ? dim_of(1) : shape.dims[axis];
    return build_expand(import->builder, import_input(import, 0), shape);
}

static Value *import_broadcast_like(Import *import) {
    return build_expand(import->builder, import_input(import, 0),
                        *value_shape(import_input(import, 1)));
}

const ImportRow mxnet_movement_imports[] = {
    {"Reshape", import_reshape},
    {"reshape_like", import_reshape_like},
    {"Flatten", import_flatten},
    {"expand_dims", import_expand_dims},
    {"squeeze", import_squeeze},
    {"transpose", import_transpose},
    {"SwapAxis", import_swap_axes},
    {"Concat", import_concat},
    {"stack", import_stack},
    {"SliceChannel", import_split},
    {"slice", import_slice},
    {"slice_axis", import_slice_axis},
    {"slice_like", import_slice_like},
    {"Pad", import_pad},
    {"tile", import_tile},
    {"repeat", import_repeat},
    {"broadcast_to", import_broadcast_to},
    {"broadcast_like", import_broadcast_like},
    {0},
};
