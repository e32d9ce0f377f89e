// Computing free sizes in the file, from the tensors that have them.
#include "formats/onnx/write/writer.h"

// Where a size can be read: at `position` of an edge's shape, or of its contents.
typedef struct {
    Edge *edge;
    DimList dims;
    int position;
    bool is_contents;
} SizeSource;

static const SizeSource *find_source(const OnnxWriter *writer, Dim dim) {
    for (const Scope *scope = writer->scope; scope; scope = scope->outer) {
        const SizeSource *source = map_find(&scope->size_sources, KEY_OF(dim));
        if (source)
            return source;
    }
    return NULL;
}

static void note_sources(OnnxWriter *writer, Edge *edge, DimList dims, bool is_contents) {
    for (int i = 0; i < dims.count; i++) {
        if (dim_is_known(dims.items[i]) || find_source(writer, dims.items[i]))
            continue;
        SizeSource *source = NEW(writer->arena, SizeSource);
        *source = (SizeSource){edge, dims, i, is_contents};
        *map_slot(&writer->scope->size_sources, KEY_OF(dims.items[i])) = source;
    }
}

void onnx_note_shape(OnnxWriter *writer, Edge *edge, const Shape *shape) {
    note_sources(writer, edge, (DimList){shape->rank, shape->dims}, false);
}

void onnx_note_contents(OnnxWriter *writer, Edge *edge, DimList dims) {
    note_sources(writer, edge, dims, true);
}

bool onnx_can_compute_size(OnnxWriter *writer, Dim dim) {
    if (dim_is_known(dim) || find_source(writer, dim))
        return true;
    DimView view = dim_view(writer->context, dim);
    return view.kind != DIM_SYMBOL && onnx_can_compute_size(writer, view.left) &&
           onnx_can_compute_size(writer, view.right);
}

static Edge *read_sizes(OnnxWriter *writer, const SizeSource *source, int count) {
    int start = source->position, end = start + count;
    Edge *all = source->is_contents ? source->edge : EMIT(writer, "Shape", source->edge);
    if (count == source->dims.count)
        return all;
    if (source->is_contents || writer->opset < 15)
        return EMIT(writer, "Slice", all, INTEGER_LIST(writer, start), INTEGER_LIST(writer, end));
    return onnx_set_integer(writer, onnx_set_integer(writer, all, "start", start), "end", end);
}

static Edge *compute_size(OnnxWriter *writer, Dim dim) {
    static const char *const operations[] = {[DIM_ADD] = "Add",
                                             [DIM_MULTIPLY] = "Mul",
                                             [DIM_FLOOR_DIVIDE] = "Div",
                                             [DIM_MINIMUM] = "Min",
                                             [DIM_MAXIMUM] = "Max"};
    Context *context = writer->context;
    DimView view = dim_view(context, dim);
    REQUIRE(context, view.kind != DIM_SYMBOL,
            "no tensor has the free size '%s' by itself; fix it with --shape", view.name);
    Edge *left = onnx_sizes(writer, &view.left, 1), *right = onnx_sizes(writer, &view.right, 1);
    // Div truncates, whereas Mod goes with rounding down.
    if (view.kind == DIM_FLOOR_DIVIDE &&
        (dim_range(context, view.left).low < 0 || dim_range(context, view.right).low < 0))
        left = EMIT(writer, "Sub", left, EMIT(writer, "Mod", left, right));
    return EMIT(writer, operations[view.kind], left, right);
}

// How many of the first sizes can be had in one piece.
static int run_length(const OnnxWriter *writer, const Dim *dims, int count) {
    const SizeSource *source = find_source(writer, dims[0]);
    int length = 1;
    if (dim_is_known(dims[0]))
        while (length < count && dim_is_known(dims[length]))
            length++;
    else if (source)
        while (length < count && source->position + length < source->dims.count &&
               dim_equal(dims[length], source->dims.items[source->position + length]))
            length++;
    return length;
}

static Edge *make_sizes(OnnxWriter *writer, const Dim *dims, int count) {
    if (count && run_length(writer, dims, count) < count) {
        Edges pieces = {0};
        for (int i = 0, length = 0; i < count; i += length) {
            length = run_length(writer, dims + i, count - i);
            Edge *piece = onnx_sizes(writer, dims + i, length);
            PUSH(writer->arena, pieces, piece);
        }
        return onnx_set_integer(writer, onnx_emit(writer, "Concat", pieces.items, pieces.count),
                                "axis", 0);
    }
    if (count && !dim_is_known(dims[0])) {
        const SizeSource *source = find_source(writer, dims[0]);
        return source ? read_sizes(writer, source, count) : compute_size(writer, dims[0]);
    }
    int64_t *integers = NEW_ARRAY(writer->arena, int64_t, count);
    for (int i = 0; i < count; i++)
        integers[i] = dim_value(dims[i]);
    return onnx_integers(writer, integers, count);
}

Edge *onnx_sizes(OnnxWriter *writer, const Dim *dims, int count) {
    Bytes key = {(const uint8_t *)dims, (size_t)count * sizeof *dims};
    for (const Scope *scope = writer->scope; scope; scope = scope->outer) {
        Edge *known = map_find(&scope->size_vectors, key);
        if (known)
            return known;
    }
    Edge *edge = make_sizes(writer, dims, count);
    *map_slot(&writer->scope->size_vectors, key) = edge;
    return edge;
}

Edge *onnx_size_scalar(OnnxWriter *writer, Dim dim) {
    if (dim_is_known(dim))
        return onnx_edge(writer, build_size(writer->builder, ELEMENT_INT64, dim));
    return onnx_emit_with_axes(writer, "Squeeze", onnx_sizes(writer, &dim, 1), AXIS(0));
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

static Edge *emit_reshape(OnnxWriter *writer, Edge *x, const Shape *from, const Shape *to) {
    if (!shape_is_known(to) && extra_unit_axes(from, to))
        return onnx_emit_with_axes(writer, "Squeeze", x, extra_unit_axes(from, to));
    if (!shape_is_known(to) && extra_unit_axes(to, from))
        return onnx_emit_with_axes(writer, "Unsqueeze", x, extra_unit_axes(to, from));
    int64_t spelling[MAX_RANK] = {0};
    if (spell_without_sizes(writer->context, from, to, spelling))
        return EMIT(writer, "Reshape", x, onnx_integers(writer, spelling, to->rank));
    Edge *y = EMIT(writer, "Reshape", x, onnx_sizes(writer, to->dims, to->rank));
    if (writer->opset >= 14)
        return onnx_set_integer(writer, y, "allowzero", 1);
    for (int axis = 0; axis < to->rank; axis++)
        REQUIRE(writer->context,
                !dim_is(to->dims[axis], 0) || (axis < from->rank && dim_is(from->dims[axis], 0)),
                "reshaping to an empty axis needs --opset 14 or higher");
    return y;
}

Edge *onnx_emit_reshape(OnnxWriter *writer, Edge *x, const Shape *from, const Shape *to) {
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
