// The steps that compute free sizes, and Reshapes that need as few of them as can be.
#include "formats/onnx/write/writer.h"

static void *write_constant(Writer *writer, const int64_t *sizes, int count) {
    return onnx_integers(writer, sizes, count);
}

static void *read_sizes(Writer *writer, const SizeHolder *holder, int first, int count) {
    int end = first + count;
    Edge *all = holder->is_contents ? holder->handle : EMIT(writer, "Shape", holder->handle);
    if (count == holder->dims.count)
        return all;
    if (holder->is_contents || onnx_opset(writer->target) < 15)
        return onnx_emit_slice(writer, all, 0, first, end);
    return onnx_set_integer(writer, onnx_set_integer(writer, all, "start", first), "end", end);
}

// Div truncates, and so is one too high where the remainder and the divisor differ in sign.
static Edge *emit_floor_quotient(Writer *writer, Edge *a, Edge *b) {
    if (onnx_opset(writer->target) >= 10)
        return onnx_emit_quotient(writer, EMIT(writer, "Sub", a, EMIT(writer, "Mod", a, b)), b);
    Edge *rest = onnx_emit_remainder(writer, a, b);
    Edge *signs = EMIT(writer, "Mul", rest, EMIT(writer, "Sign", b));
    Edge *is_high = EMIT(writer, "Less", signs, INTEGER_LIST(writer, 0));
    Edge *excess = onnx_emit_cast(writer, is_high, ELEMENT_BOOL, ELEMENT_INT64);
    return EMIT(writer, "Sub", onnx_emit_quotient(writer, a, b), excess);
}

static void *combine_sizes(Writer *writer, DimView view, void *left, void *right) {
    static const char *const operations[] = {
        [DIM_ADD] = "Add", [DIM_MULTIPLY] = "Mul", [DIM_MINIMUM] = "Min", [DIM_MAXIMUM] = "Max"};
    Context *context = writer->context;
    if ((view.kind == DIM_MINIMUM || view.kind == DIM_MAXIMUM) && onnx_opset(writer->target) < 12)
        return EMIT(writer, "Where",
                    EMIT(writer, view.kind == DIM_MINIMUM ? "Less" : "Greater", left, right), left,
                    right);
    if (view.kind != DIM_FLOOR_DIVIDE)
        return EMIT(writer, operations[view.kind], left, right);
    if (dim_range(context, view.left).low < 0 || dim_range(context, view.right).low < 0)
        return emit_floor_quotient(writer, left, right);
    return onnx_emit_quotient(writer, left, right);
}

static void *join_sizes(Writer *writer, void *const *parts, int part_count, int count) {
    Edges edges = {0};
    PUSH_ALL(writer->arena, edges, parts, part_count);
    return onnx_set_integer(writer, onnx_emit(writer, "Concat", edges.items, edges.count), "axis",
                            0);
}

const SizeSteps onnx_size_steps = {write_constant, read_sizes, combine_sizes, join_sizes};

Edge *onnx_size_scalar(Writer *writer, Dim dim) {
    if (dim_is_known(dim))
        return onnx_edge(writer, build_size(onnx_file(writer)->builder, ELEMENT_INT64, dim));
    return onnx_emit_with_axes(writer, "Squeeze", export_sizes(writer, &dim, 1), AXIS(0));
}

// The axes of size 1 that `longer` has beyond `shorter`; none if they differ in more than that.
static Axes extra_unit_axes(const Shape *longer, const Shape *shorter) {
    Axes extra = 0;
    int matched = 0;
    for (int axis = 0; axis < longer->rank; axis++) {
        if (matched < shorter->rank && dim_equal(longer->dims[axis], shorter->dims[matched]))
            matched++;
        else if (dim_is(longer->dims[axis], 1))
            extra |= AXIS(axis);
        else
            return 0;
    }
    return matched == shorter->rank ? extra : 0;
}

// Spells `to` with 0 for a size that stays and -1 for one that follows from the count.
static bool spell_without_sizes(Context *context, const Shape *from, const Shape *to,
                                int64_t *spelling) {
    int inferred = 0;
    // Beside an empty axis, -1 could be anything.
    bool keeps_empty_axis = false;
    for (int axis = 0; axis < to->rank; axis++) {
        Dim dim = to->dims[axis];
        if (dim_is(dim, 0))
            return false;
        if (dim_is_known(dim)) {
            spelling[axis] = dim_value(dim);
        } else if (axis < from->rank && dim_equal(dim, from->dims[axis])) {
            spelling[axis] = 0;
            keeps_empty_axis |= dim_range(context, dim).low < 1;
        } else {
            spelling[axis] = -1;
            inferred++;
        }
    }
    return inferred == 0 || (inferred == 1 && !keeps_empty_axis);
}

// Before opset 14, a size of 0 always stands for the operand's size along that axis.
static bool zero_may_be_misread(Context *context, const Shape *from, const Shape *to) {
    for (int axis = 0; axis < to->rank; axis++) {
        Dim dim = to->dims[axis];
        bool may_be_zero = dim_is(dim, 0) ||
                           (dim_depends_on_data(context, dim) && dim_range(context, dim).low < 1);
        if (may_be_zero && (axis >= from->rank || !dim_equal(dim, from->dims[axis])))
            return true;
    }
    return false;
}

// The elements of `x` at the rank of `shape`. If there are none, every axis has the size 0.
static Edge *emit_emptied(Writer *writer, Edge *x, const Shape *shape) {
    Context *context = writer->context;
    Shape row = shape_filled(shape->rank, 1), copies = row;
    Dim one_if_any = dim_of(1);
    for (int axis = 0; axis < shape->rank; axis++)
        one_if_any = dim_minimum(context, one_if_any, shape->dims[axis]);
    for (int axis = 0; axis < shape->rank - 1; axis++)
        copies.dims[axis] = one_if_any;
    row.dims[shape->rank - 1] = dim_of(-1);
    x = EMIT(writer, "Reshape", x, export_sizes(writer, row.dims, row.rank));
    return EMIT(writer, "Expand", x, export_sizes(writer, copies.dims, copies.rank));
}

static Edge *emit_reshape(Writer *writer, Edge *x, const Shape *from, const Shape *to) {
    if (!shape_is_known(to) && extra_unit_axes(from, to))
        return onnx_emit_with_axes(writer, "Squeeze", x, extra_unit_axes(from, to));
    if (!shape_is_known(to) && extra_unit_axes(to, from))
        return onnx_emit_with_axes(writer, "Unsqueeze", x, extra_unit_axes(to, from));
    int64_t spelling[MAX_RANK] = {0};
    if (spell_without_sizes(writer->context, from, to, spelling))
        return EMIT(writer, "Reshape", x, onnx_integers(writer, spelling, to->rank));
    Edge *sizes = export_sizes(writer, to->dims, to->rank);
    if (onnx_opset(writer->target) >= 14)
        return onnx_set_integer(writer, EMIT(writer, "Reshape", x, sizes), "allowzero", 1);
    return EMIT(writer, "Reshape",
                zero_may_be_misread(writer->context, from, to) ? emit_emptied(writer, x, to) : x,
                sizes);
}

Edge *onnx_emit_reshape(Writer *writer, Edge *x, const Shape *from, const Shape *to) {
    if (x->step && x->step->reshaped_from && !shape_equal(from, to)) {
        from = x->step->reshaped_from;
        x = x->step->inputs.items[0];
    }
    if (shape_equal(from, to))
        return x;
    Edge *y = emit_reshape(writer, x, from, to);
    if (y->step->inputs.items[0] == x)
        y->step->reshaped_from = COPY_ARRAY(writer->arena, Shape, from, 1);
    return y;
}
