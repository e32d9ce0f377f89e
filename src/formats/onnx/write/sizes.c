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
        return EMIT(writer, "Slice", all, INTEGER_LIST(writer, first), INTEGER_LIST(writer, end));
    return onnx_set_integer(writer, onnx_set_integer(writer, all, "start", first), "end", end);
}

static void *combine_sizes(Writer *writer, DimView view, void *left, void *right) {
    static const char *const operations[] = {
        [DIM_ADD] = "Add", [DIM_MULTIPLY] = "Mul", [DIM_MINIMUM] = "Min", [DIM_MAXIMUM] = "Max"};
    Context *context = writer->context;
    if (view.kind != DIM_FLOOR_DIVIDE)
        return EMIT(writer, operations[view.kind], left, right);
    // Div truncates, whereas Mod goes with rounding down.
    if (dim_range(context, view.left).low < 0 || dim_range(context, view.right).low < 0)
        left = EMIT(writer, "Sub", left, EMIT(writer, "Mod", left, right));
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

static Edge *emit_reshape(Writer *writer, Edge *x, const Shape *from, const Shape *to) {
    if (!shape_is_known(to) && extra_unit_axes(from, to))
        return onnx_emit_with_axes(writer, "Squeeze", x, extra_unit_axes(from, to));
    if (!shape_is_known(to) && extra_unit_axes(to, from))
        return onnx_emit_with_axes(writer, "Unsqueeze", x, extra_unit_axes(to, from));
    int64_t spelling[MAX_RANK] = {0};
    if (spell_without_sizes(writer->context, from, to, spelling))
        return EMIT(writer, "Reshape", x, onnx_integers(writer, spelling, to->rank));
    Edge *y = EMIT(writer, "Reshape", x, export_sizes(writer, to->dims, to->rank));
    if (onnx_opset(writer->target) >= 14)
        return onnx_set_integer(writer, y, "allowzero", 1);
    for (int axis = 0; axis < to->rank; axis++)
        REQUIRE(writer->context,
                !dim_is(to->dims[axis], 0) || (axis < from->rank && dim_is(from->dims[axis], 0)),
                "reshaping to an empty axis needs --opset 14 or higher");
    return y;
}

Edge *onnx_emit_reshape(Writer *writer, Edge *x, const Shape *from, const Shape *to) {
    if (x->step && x->step->reshaped_from && !shape_equal(from, to)) {
        from = x->step->reshaped_from;
        x = x->step->inputs.items[0];
    }
    if (shape_equal(from, to))
        return x;
    Edge *y = emit_reshape(writer, x, from, to);
    y->step->reshaped_from = COPY_ARRAY(writer->arena, Shape, from, 1);
    return y;
}
