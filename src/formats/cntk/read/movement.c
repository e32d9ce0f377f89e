// Operators that move elements among the static axes.
#include "formats/cntk/read/reader.h"

// A position between static axes, from 0 after the last to x.rank before the first.
static int read_boundary(Import *import, CntkOperand x, const char *name, int fallback) {
    int64_t stored = import_integer(import, name, fallback);
    int64_t position = stored == CNTK_END_AXIS ? x.rank : stored < 0 ? x.rank + stored : stored;
    REQUIRE(import->context, position >= 0 && position <= x.rank,
            "its '%s' is %lld, but its input has %d static axes", name, (long long)stored, x.rank);
    return value_rank(x.value) - (int)position;
}

// A negative size follows from the count.
static Value *import_reshape(Import *import) {
    Context *context = import->context;
    CntkOperand x = cntk_operand(import, 0);
    const Shape *from = value_shape(x.value);
    int end = read_boundary(import, x, "beginAxis", 0);
    int first = read_boundary(import, x, "endAxis", x.rank);
    REQUIRE(context, first <= end, "its 'beginAxis' lies after its 'endAxis'");
    Integers sizes = import_integers(import, "newShape");
    Shape shape = {0};
    shape_extend(context, &shape, from, 0, first);
    int inferred = -1;
    for (size_t i = sizes.count; i-- > 0;) {
        REQUIRE(context, sizes.items[i] > 0 || inferred < 0, "its shape leaves two sizes open");
        inferred = sizes.items[i] > 0 ? inferred : shape.rank;
        shape_append(context, &shape, dim_checked(context, MAXIMUM(sizes.items[i], 1)));
    }
    if (inferred >= 0)
        shape.dims[inferred] = dim_floor_divide(context, shape_product(context, from, first, end),
                                                shape_product(context, &shape, first, shape.rank));
    shape_extend(context, &shape, from, end, from->rank);
    return build_reshape(import->builder, x.value, shape);
}

static Value *import_squeeze(Import *import) {
    CntkOperand x = cntk_operand(import, 0);
    Integers listed = cntk_list(import, "axis", "axisVec");
    Axes axes =
        listed.count ? 0 : shape_unit_axes(value_shape(x.value)) & ~axes_range(0, x.dynamic);
    for (size_t i = 0; i < listed.count; i++)
        axes |= AXIS(cntk_axis(import->context, x, listed.items[i]));
    return build_squeeze(import->builder, x.value, axes);
}

// `x` with as many leading static axes of size 1 as it takes to have the axis `stored`.
static CntkOperand reaching(Builder *builder, CntkOperand x, int64_t stored) {
    int rank = stored < x.rank ? x.rank : rank_checked(builder->context, stored) + 1;
    return (CntkOperand){cntk_padded(builder, x, x.dynamic, rank), x.dynamic, rank};
}

static Value *import_transpose(Import *import) {
    Context *context = import->context;
    CntkOperand x = cntk_operand(import, 0);
    int64_t order[MAX_RANK];
    for (int axis = 0; axis < MAX_RANK; axis++)
        order[axis] = axis;
    Integers listed = import_integers(import, "axisVec");
    if (import_attribute(import, "axis1")) {
        int64_t a = import_integer(import, "axis1", 0), b = import_integer(import, "axis2", 0);
        x = reaching(import->builder, x, MAXIMUM(a, b));
        order[cntk_axis(context, x, a)] = cntk_axis(context, x, b);
        order[cntk_axis(context, x, b)] = cntk_axis(context, x, a);
    }
    for (size_t i = 0; i < listed.count; i++)
        order[cntk_axis(context, x, (int64_t)i)] = cntk_axis(context, x, listed.items[i]);
    return build_transpose(import->builder, x.value,
                           permutation_checked(context, order, (size_t)value_rank(x.value)));
}

static Value *sliced(Builder *builder, Value *x, int axis, int64_t start, int64_t end,
                     int64_t step) {
    Context *context = builder->context;
    Attributes slice = slice_of_all(value_shape(x));
    slice_narrow(context, &slice, axis, dim_checked(context, start), dim_checked(context, end),
                 step);
    return BUILD_WITH(builder, OP_SLICE, &slice, x);
}

// An end of 0 is the axis's own. A negative step goes through the same range from its other end.
static Value *import_slice(Import *import) {
    CntkOperand x = cntk_operand(import, 0);
    Integers axes = cntk_list(import, "axis", "axisVec");
    Integers starts = cntk_list(import, "beginIndex", "beginIndexVec");
    Integers ends = cntk_list(import, "endIndex", "endIndexVec");
    Integers steps = cntk_list(import, "sliceStrides", "sliceStridesVec");
    REQUIRE(import->context,
            starts.count == axes.count && ends.count == axes.count &&
                (!steps.count || steps.count == axes.count),
            "its lists of axes, bounds and strides differ in length");
    Value *y = x.value;
    for (size_t i = 0; i < axes.count; i++) {
        int axis = cntk_axis(import->context, x, axes.items[i]);
        int step = steps.count ? checked_int(import->context, steps.items[i]) : 1;
        REQUIRE(import->context, step != 0, "a stride can't be 0");
        y = sliced(import->builder, y, axis, starts.items[i],
                   ends.items[i] ? ends.items[i] : INT64_MAX, MAXIMUM(step, 1));
        if (step < 0)
            y = sliced(import->builder, y, axis, -1, INT64_MIN, step);
    }
    return y;
}

// The parts are broadcast along the other axes.
static Value *import_splice(Import *import) {
    Builder *builder = import->builder;
    int64_t stored = import_integer(import, "axis", 0);
    CntkOperand joined = reaching(builder, cntk_operand(import, 0), stored);
    for (int i = 1; i < import->input_count; i++) {
        joined.dynamic = MAXIMUM(joined.dynamic, cntk_operand(import, i).dynamic);
        joined.rank = MAXIMUM(joined.rank, cntk_operand(import, i).rank);
    }
    int axis = cntk_axis(import->context, joined, stored);
    Value **parts = NEW_ARRAY(import->context->arena, Value *, import->input_count);
    Shape common = {0};
    for (int i = 0; i < import->input_count; i++) {
        parts[i] = cntk_padded(builder, cntk_operand(import, i), joined.dynamic, joined.rank);
        Shape others = *value_shape(parts[i]);
        others.dims[axis] = dim_of(1);
        common = shape_broadcast(import->context, &common, &others);
    }
    for (int i = 0; i < import->input_count; i++)
        parts[i] = build_expand(builder, parts[i], common);
    return build_concat(builder, parts, import->input_count, axis);
}

static Shape read_margins(Import *import, CntkOperand x, const char *name) {
    Integers amounts = import_integers(import, name);
    Shape margins = {value_rank(x.value)};
    for (size_t i = 0; i < amounts.count; i++)
        margins.dims[cntk_axis(import->context, x, (int64_t)i)] =
            dim_of(checked_int(import->context, amounts.items[i]));
    return margins;
}

static Value *import_pad(Import *import) {
    static const PadMode modes[] = {PAD_CONSTANT, PAD_REFLECT, PAD_SYMMETRIC};
    CntkOperand x = cntk_operand(import, 0);
    int mode = import_int(import, "paddingMode", 0);
    REQUIRE(import->context, (size_t)mode < COUNT_OF(modes), "it has the unknown mode %d", mode);
    double fill = import_real(import, "paddingConstantValue", 0);
    return build_pad(import->builder, x.value, read_margins(import, x, "paddingHead"),
                     read_margins(import, x, "paddingFoot"), modes[mode],
                     mode || fill == 0 ? NULL : build_scalar_like(import->builder, x.value, fill));
}

// To the width and height of the second input.
static Value *import_crop(Import *import) {
    CntkOperand x = cntk_operand(import, 0), like = cntk_operand(import, 1);
    Integers offsets = import_integers(import, "offset");
    REQUIRE(import->context, offsets.count == 2,
            "nnferry reads crop_manual, but can't work out the offsets of crop_automatic");
    Value *y = x.value;
    for (int i = 0; i < 2; i++)
        y = build_slice(import->builder, y, cntk_axis(import->context, x, i),
                        dim_checked(import->context, offsets.items[i]),
                        value_dim(like.value, cntk_axis(import->context, like, i)));
    return y;
}

static Value *import_blocks(Import *import) {
    CntkOperand x = cntk_operand(import, 0);
    Shape image = cntk_static_shape(x);
    Value *y = BUILD_WITH(import->builder, (Operator)import->variant,
                          ATTRIBUTES(.block_size = import_positive(import, "blockSize", 0)),
                          cntk_samples(import->builder, x, &image));
    image = shape_without(value_shape(y), AXIS(0));
    return build_reshape(import->builder, y, cntk_shape_with(import->context, x, &image));
}

const ImportRow cntk_movement_imports[] = {
    {"Reshape", import_reshape},
    {"Squeeze", import_squeeze},
    {"TransposeAxes", import_transpose},
    {"Slice", import_slice},
    {"Splice", import_splice},
    {"Pad", import_pad},
    {"Crop", import_crop},
    {"DepthToSpace", import_blocks, OP_DEPTH_TO_SPACE},
    {"SpaceToDepth", import_blocks, OP_SPACE_TO_DEPTH},
    {0},
};
