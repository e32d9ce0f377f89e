// Operators that move or count elements.
#include "formats/onnx/write/writer.h"

#include "export/operands.h"
#include "ops/padding.h"

#include <float.h>
#include <math.h>

Edge *onnx_with_axis(Writer *writer, const Node *node, Edge *result) {
    return onnx_set_integer(writer, result, "axis", node->attributes->axis);
}

static void *write_along_axis(Writer *writer, const Node *node) {
    return onnx_with_axis(writer, node, onnx_emit_plainly(writer, node));
}

static void *write_transpose(Writer *writer, const Node *node) {
    return onnx_emit_transpose(writer, onnx_operand(writer, node, 0),
                               node->attributes->permutation);
}

static Axes sliced_axes(const Node *slice) {
    const Attributes *attributes = slice->attributes;
    Axes axes = 0;
    for (int axis = 0; axis < attributes->shape.rank; axis++)
        if (!dim_is(attributes->starts.dims[axis], 0) || !dim_is(attributes->steps.dims[axis], 1) ||
            !dim_equal(attributes->shape.dims[axis], value_dim(node_input(slice, 0), axis)))
            axes |= AXIS(axis);
    return axes;
}

// One axis of a Slice, in Python's terms.
typedef struct {
    Context *context;
    Dim size, count;
    Dim start, end;
    int64_t step;
} Bounds;

static Dim large_size(void *user, Dim symbol) {
    enum { LARGE = 1 << 20 };
    Interval range = dim_range(user, symbol);
    return dim_of(MAXIMUM(MINIMUM(LARGE, range.high), range.low));
}

// The number that a position would be if it counted from the nearer end of a long axis.
static Dim guess_position(const Bounds *bounds, Dim position) {
    Context *context = bounds->context;
    int64_t size = dim_value(dim_substitute(context, bounds->size, large_size, context));
    int64_t at = dim_value(dim_substitute(context, position, large_size, context));
    if (at < 0 || at >= size)
        return dim_of(at < 0 ? INT64_MIN : INT64_MAX);
    return dim_of(at <= size / 2 || dim_is_known(position) ? at : at - size);
}

// Replaces the bounds by plain numbers, if those provably select the same at every size.
static void simplify_bounds(void *argument) {
    Bounds *bounds = argument;
    Dim start = guess_position(bounds, bounds->start), end = guess_position(bounds, bounds->end);
    Attributes slice = slice_of_all(&SHAPE(bounds->size));
    slice_narrow(bounds->context, &slice, 0, start, end, bounds->step);
    if (dim_equal(slice.starts.dims[0], bounds->start) &&
        dim_equal(slice.shape.dims[0], bounds->count)) {
        bounds->start = start;
        bounds->end = end;
    }
}

static Bounds bounds_of(Context *context, const Node *slice, int axis) {
    const Attributes *attributes = slice->attributes;
    Bounds bounds = {context, value_dim(node_input(slice, 0), axis), attributes->shape.dims[axis],
                     attributes->starts.dims[axis],
                     .step = dim_value(attributes->steps.dims[axis])};
    bounds.end =
        dim_add(context, bounds.start, dim_multiply(context, bounds.count, dim_of(bounds.step)));
    Bounds plain = bounds;
    if (attempt(context, simplify_bounds, &plain) && !dim_equal(plain.end, bounds.end))
        return plain;
    // Going backwards, the end may lie before the axis, which only counting from its end can say.
    if (bounds.step < 0 && dim_range(context, bounds.end).low < 0)
        bounds.end = dim_subtract(context, bounds.end, bounds.size);
    bounds.start = plain.start;
    return bounds;
}

// The lists of one Slice.
typedef struct {
    Dim starts[MAX_RANK], ends[MAX_RANK], axes[MAX_RANK], steps[MAX_RANK];
    int count;
    bool has_steps;
} SliceLists;

static void add_bounds(SliceLists *lists, int axis, Dim start, Dim end, int64_t step) {
    lists->starts[lists->count] = start;
    lists->ends[lists->count] = end;
    lists->axes[lists->count] = dim_of(axis);
    lists->steps[lists->count++] = dim_of(step);
    lists->has_steps |= step != 1;
}

static Edge *emit_slice(Writer *writer, Edge *x, const SliceLists *lists) {
    int count = lists->count;
    if (onnx_opset(writer->target) >= 10) {
        Edge *starts = export_sizes(writer, lists->starts, count);
        Edge *ends = export_sizes(writer, lists->ends, count);
        Edge *axes = export_sizes(writer, lists->axes, count);
        return EMIT(writer, "Slice", x, starts, ends, axes,
                    lists->has_steps ? export_sizes(writer, lists->steps, count) : NULL);
    }
    Edge *y = EMIT(writer, "Slice", x);
    onnx_set_sizes(writer, y, "starts", (DimList){count, lists->starts});
    onnx_set_sizes(writer, y, "ends", (DimList){count, lists->ends});
    return onnx_set_sizes(writer, y, "axes", (DimList){count, lists->axes});
}

Edge *onnx_emit_slice(Writer *writer, Edge *x, int axis, int64_t start, int64_t end) {
    SliceLists lists = {0};
    add_bounds(&lists, axis, dim_of(start), dim_of(end), 1);
    return emit_slice(writer, x, &lists);
}

static Edge *gather_slice_axis(Writer *writer, const Node *slice, Edge *x, int axis) {
    const Attributes *attributes = slice->attributes;
    Builder *builder = onnx_file(writer)->builder;
    Value *start = build_size(builder, ELEMENT_INT64, attributes->starts.dims[axis]);
    Value *step = build_size(builder, ELEMENT_INT64, attributes->steps.dims[axis]);
    Value *positions = BUILD_WITH(builder, OP_RANGE,
                                  ATTRIBUTES(.count = attributes->shape.dims[axis]), start, step);
    Edge *y = EMIT(writer, "Gather", x, onnx_edge(writer, positions));
    return onnx_set_integer(writer, y, "axis", axis);
}

// Opset 9 has neither steps nor computed bounds, so there an axis that needs them is gathered.
static void *write_slice(Writer *writer, const Node *node) {
    Axes axes = sliced_axes(node);
    Edge *x = onnx_operand(writer, node, 0);
    SliceLists lists = {0};
    for (int axis = 0; axis < node->attributes->shape.rank; axis++) {
        if (!axes_have(axes, axis))
            continue;
        Bounds bounds = bounds_of(writer->context, node, axis);
        if (onnx_opset(writer->target) >= 10 ||
            (bounds.step == 1 && dim_is_known(bounds.start) && dim_is_known(bounds.end)))
            add_bounds(&lists, axis, bounds.start, bounds.end, bounds.step);
        else
            x = gather_slice_axis(writer, node, x, axis);
    }
    return lists.count ? emit_slice(writer, x, &lists) : x;
}

// A Slice of one position, without that axis, is a Gather.
static Edge *write_as_index(Writer *writer, const Node *reshape) {
    const Node *slice = match_private(node_input(reshape, 0), OP_SLICE);
    Axes axes = slice ? sliced_axes(slice) : 0;
    if (axes_count(axes) != 1)
        return NULL;
    int axis = axes_first(axes);
    Shape rest = shape_without(&slice->attributes->shape, axes);
    if (!dim_is(slice->attributes->shape.dims[axis], 1) ||
        !shape_equal(&rest, &reshape->attributes->shape))
        return NULL;
    Dim index = slice->attributes->starts.dims[axis];
    Dim from_end = dim_subtract(writer->context, index, value_dim(node_input(slice, 0), axis));
    if (!dim_is_known(index) && dim_is_known(from_end) && onnx_opset(writer->target) >= 11)
        index = from_end;
    Edge *y =
        EMIT(writer, "Gather", onnx_operand(writer, slice, 0), onnx_size_scalar(writer, index));
    return onnx_set_integer(writer, y, "axis", axis);
}

static void *write_reshape(Writer *writer, const Node *node) {
    Edge *y = write_as_index(writer, node);
    return y ? y
             : onnx_emit_reshape(writer, onnx_operand(writer, node, 0),
                                 value_shape(node_input(node, 0)), &node->attributes->shape);
}

static void *write_split(Writer *writer, const Node *node) {
    Edge *first = onnx_emit_with_sizes(writer, "Split", onnx_operand(writer, node, 0), "split",
                                       node->attributes->dims, 13);
    for (int i = 1; i < node->output_count; i++)
        onnx_define(writer, node->outputs[i], onnx_add_result(writer, first));
    return onnx_with_axis(writer, node, first);
}

static Verdict check_split(const Target *target, const Node *node) {
    DimList sizes = node->attributes->dims;
    for (int i = 0; onnx_opset(target) < 13 && i < sizes.count; i++)
        if (!dim_is_known(sizes.items[i]))
            return REFUSED(GAP_FREE_SIZE);
    return SUPPORTED;
}

// A size of 1 leaves an axis as it is, so only the others need computing.
static void *write_expand(Writer *writer, const Node *node) {
    Shape sizes = node->attributes->shape;
    Shape from = shape_padded(value_shape(node_input(node, 0)), sizes.rank);
    for (int axis = 0; axis < sizes.rank; axis++)
        if (dim_equal(sizes.dims[axis], from.dims[axis]))
            sizes.dims[axis] = dim_of(1);
    return EMIT(writer, "Expand", onnx_operand(writer, node, 0),
                export_sizes(writer, sizes.dims, sizes.rank));
}

static void *write_tile(Writer *writer, const Node *node) {
    Shape repeats = repeats_of(node);
    return EMIT(writer, "Tile", onnx_operand(writer, node, 0),
                export_sizes(writer, repeats.dims, repeats.rank));
}

// Whether the number that a Pad fills in is one that an attribute holds.
static bool has_plain_fill(const Node *pad, double *fill) {
    *fill = 0;
    return !node_input(pad, 1) ||
           (value_is_uniform(node_input(pad, 1), fill) &&
            (isinf(*fill) || (fabs(*fill) <= FLT_MAX && (float)*fill == *fill)));
}

static void *write_pad(Writer *writer, const Node *node) {
    static const char *const modes[] = {[PAD_CONSTANT] = "constant",
                                        [PAD_REFLECT] = "reflect",
                                        [PAD_EDGE] = "edge",
                                        [PAD_WRAP] = "wrap"};
    const Attributes *attributes = node->attributes;
    int rank = value_rank(node_input(node, 0));
    Dim pads[2 * MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        pads[axis] = attributes->before.dims[axis];
        pads[rank + axis] = attributes->after.dims[axis];
    }
    Edge *x = onnx_operand(writer, node, 0), *y = NULL;
    double fill = 0;
    if (onnx_opset(writer->target) >= 11) {
        y = EMIT(writer, "Pad", x, export_sizes(writer, pads, 2 * rank),
                 onnx_operand(writer, node, 1));
    } else {
        y = onnx_set_sizes(writer, EMIT(writer, "Pad", x), "pads", (DimList){2 * rank, pads});
        if (has_plain_fill(node, &fill) && fill != 0)
            onnx_set_real(writer, y, "value", fill);
    }
    return onnx_set_text(writer, y, "mode", modes[attributes->pad_mode]);
}

static Verdict check_pad(const Target *target, const Node *node) {
    const Attributes *attributes = node->attributes;
    PadMode mode = attributes->pad_mode;
    Element element = node_output(node)->type.element;
    double fill = 0;
    if (onnx_opset(target) < 11 &&
        !(element_is_float(element) && shape_is_known(&attributes->before) &&
          shape_is_known(&attributes->after) && has_plain_fill(node, &fill)))
        return REFUSED(GAP_OPERATOR);
    if (onnx_opset(target) < 13 && element == ELEMENT_BOOL)
        return verdict_on_element(node_input(node, 0), BYTES);
    if (mode == PAD_REFLECT && pad_may_go_around(node))
        return REFUSED(GAP_OPERATOR);
    return supported_if(mode != PAD_SYMMETRIC && (mode != PAD_WRAP || onnx_opset(target) >= 19),
                        GAP_OPERATOR);
}

static void *write_blocks(Writer *writer, const Node *node) {
    Edge *y = onnx_emit_plainly(writer, node);
    onnx_set_integer(writer, y, "blocksize", node->attributes->block_size);
    return node->attributes->depth_major ? onnx_set_text(writer, y, "mode", "CRD") : y;
}

static Verdict check_blocks(const Target *target, const Node *node) {
    const Value *x = node_input(node, 0);
    bool has_mode = onnx_opset(target) >= (node->op == OP_DEPTH_TO_SPACE ? 11 : 28);
    unsigned elements = onnx_opset(target) >= 11 ? REALS | BYTES : REALS;
    return supported_if(value_rank(x) == 4 && (ELEMENT_BIT(x->type.element) & elements) &&
                            (has_mode || !node->attributes->depth_major),
                        GAP_OPERATOR);
}

static void *write_sizes(Writer *writer, const Node *node) {
    const Attributes *attributes = node->attributes;
    Edge *vector = export_sizes(writer, attributes->dims.items, attributes->dims.count);
    Shape flat = SIZES(attributes->dims.count);
    return onnx_emit_cast(writer, onnx_emit_reshape(writer, vector, &flat, &attributes->shape),
                          ELEMENT_INT64, attributes->element);
}

static void *write_read_sizes(Writer *writer, const Node *node) {
    Shape flat = SIZES(node->attributes->dims.count);
    Edge *contents = onnx_emit_reshape(writer, onnx_operand_as(writer, node, 0, ELEMENT_INT64),
                                       value_shape(node_input(node, 0)), &flat);
    sizes_note_contents(writer, contents, node->attributes->dims);
    return onnx_operand(writer, node, 0);
}

// 0, 1, ... count - 1. An opset without Range finds them as the places of that many ones.
static Edge *emit_iota(Writer *writer, Dim count) {
    Edge *one = onnx_scalar(writer, ELEMENT_INT64, 1);
    if (onnx_opset(writer->target) >= 11)
        return EMIT(writer, "Range", onnx_scalar(writer, ELEMENT_INT64, 0),
                    onnx_size_scalar(writer, count), one);
    Edge *ones = EMIT(writer, "Expand", one, export_sizes(writer, &count, 1));
    return onnx_emit_with_axes(writer, "Squeeze", EMIT(writer, "NonZero", ones), AXIS(0));
}

// ONNX derives the count from an end, which rounding could move. So only whole steps are left to
// it.
static void *write_range(Writer *writer, const Node *node) {
    Edge *y = emit_iota(writer, node->attributes->count);
    y = onnx_emit_cast(writer, y, ELEMENT_INT64, node_output(node)->type.element);
    double real = 0;
    if (!value_is_uniform(node_input(node, 1), &real) || real != 1)
        y = EMIT(writer, "Mul", y, onnx_operand(writer, node, 1));
    if (!value_is_uniform(node_input(node, 0), &real) || real != 0)
        y = EMIT(writer, "Add", y, onnx_operand(writer, node, 0));
    return y;
}

// Only the kinds that take after a tensor can have free sizes.
static void *write_random(Writer *writer, const Node *node) {
    const Shape *shape = &node->attributes->shape;
    Edge *like = EMIT(writer, "ConstantOfShape", export_sizes(writer, shape->dims, shape->rank));
    return EMIT(writer, node->attributes->normal ? "RandomNormalLike" : "RandomUniformLike", like);
}

const ExportRow onnx_movement_exports[] = {
    {OP_RESHAPE, "Reshape", STORABLE, write_reshape},
    {OP_TRANSPOSE, "Transpose", STORABLE, write_transpose},
    {OP_SLICE, "Slice", STORABLE, write_slice},
    {OP_SPLIT, "Split", STORABLE, write_split, check_split},
    {OP_CONCAT, "Concat", STORABLE, write_along_axis},
    {OP_EXPAND, "Expand", NUMBERS | BOOLS, write_expand},
    {OP_TILE, "Tile", NUMBERS | BOOLS, write_tile},
    {OP_PAD, "Pad", (NUMBERS & ~SHORTS) | BOOLS, write_pad, check_pad},
    {OP_DEPTH_TO_SPACE, "DepthToSpace", 0, write_blocks, check_blocks},
    {OP_SPACE_TO_DEPTH, "SpaceToDepth", 0, write_blocks, check_blocks},
    {OP_SIZES, "Shape", 0, write_sizes},
    {OP_READ_SIZES, .write = write_read_sizes},
    {OP_RANGE, "Range", REALS | INDICES, write_range},
    {OP_RANDOM, .write = write_random},
    {0},
};
