// Operators that move elements about, by position or by index.
#include "export/operands.h"
#include "formats/tflite/write/writer.h"
#include "ops/padding.h"
#include "ops/ranges.h"

static void *write_reshape(Writer *writer, const Node *node) {
    return tflite_emit_reshape(writer, tflite_operand(writer, node, 0),
                               tflite_result(writer, node));
}

// RESHAPE copies bytes, whatever they mean.
static Verdict check_reshape(const Target *target, const Node *node) {
    if (node_is_quantized(node))
        return tflite_check_quantized(export_row(target, node->op), node);
    return element_bits(node_output(node)->type.element) == 4
               ? verdict_on_element(node_output(node), MOVABLE)
               : SUPPORTED;
}

static void *write_transpose(Writer *writer, const Node *node) {
    Permutation permutation = node->attributes->permutation;
    int64_t axes[MAX_RANK];
    for (int i = 0; i < permutation.rank; i++)
        axes[i] = permutation.axes[i];
    TfliteTensor *order = tflite_vector(writer, axes, permutation.rank);
    return tflite_emit(writer, tflite_builtin_for(writer, node), NULL,
                       TENSORS(tflite_operand(writer, node, 0), order),
                       tflite_result(writer, node));
}

// A position on an axis of `size` as Python would give it: a number wherever one has that meaning,
// because it counts from the end or is clamped.
static Dim slice_bound(Context *context, Dim position, Dim size) {
    if (dim_is_known(position))
        return position;
    Dim from_end = dim_subtract(context, position, size);
    if (dim_is_known(from_end) && dim_value(from_end) < 0)
        return from_end;
    DimView view = dim_view(context, position);
    if (view.kind == DIM_MINIMUM && (dim_equal(view.left, size) || dim_equal(view.right, size))) {
        Dim limit = dim_equal(view.left, size) ? view.right : view.left;
        if (dim_is_known(limit) && dim_value(limit) >= 0)
            return limit;
    }
    return position;
}

typedef struct {
    Dim begin, end;
    bool is_open; // it runs to the end of the axis, in its direction
} SliceAxis;

static SliceAxis slice_axis(Context *context, const Node *node, int axis) {
    const Attributes *slice = node->attributes;
    Dim size = value_dim(node_input(node, 0), axis), start = slice->starts.dims[axis];
    Dim count = slice->shape.dims[axis];
    int64_t step = dim_value(slice->steps.dims[axis]);
    Dim room = step > 0 ? dim_subtract(context, size, start) : dim_add(context, start, dim_of(1));
    SliceAxis bounds = {slice_bound(context, start, size)};
    bounds.is_open =
        dim_equal(count, dim_ceil_divide(context, room, dim_of(step > 0 ? step : -step)));
    if (bounds.is_open)
        return bounds;
    Dim end = dim_add(context, start, dim_multiply(context, count, dim_of(step)));
    // Going backwards, an end before the first element must not wrap around.
    bounds.end = step > 0 ? slice_bound(context, end, size)
                          : dim_minimum(context, dim_subtract(context, end, size), dim_of(-1));
    return bounds;
}

static TfliteTensor *write_strided_slice(Writer *writer, const Node *node) {
    int rank = value_rank(node_output(node));
    Dim begin[MAX_RANK], end[MAX_RANK], strides[MAX_RANK];
    BuiltinOptions options = {0};
    for (int axis = 0; axis < rank; axis++) {
        SliceAxis bounds = slice_axis(writer->context, node, axis);
        begin[axis] = bounds.begin;
        end[axis] = bounds.end;
        options.end_mask |= bounds.is_open << axis;
        // XNNPACK takes an end of 0 for the end of the axis, but it leaves other strides alone.
        bool is_empty = !bounds.is_open && dim_is(bounds.end, 0);
        strides[axis] = is_empty ? dim_of(2) : node->attributes->steps.dims[axis];
    }
    TfliteTensor *x = tflite_operand(writer, node, 0);
    TfliteTensor *begins = export_sizes(writer, begin, rank),
                 *ends = export_sizes(writer, end, rank);
    TfliteTensor *steps = export_sizes(writer, strides, rank);
    return tflite_emit(writer, BUILTIN_STRIDED_SLICE, &options, TENSORS(x, begins, ends, steps),
                       tflite_result(writer, node));
}

static void *write_slice(Writer *writer, const Node *node) {
    const Attributes *slice = node->attributes;
    Shape ones = shape_filled(slice->steps.rank, 1);
    if (!node_is_static(node) || !shape_equal(&slice->steps, &ones)) {
        return write_strided_slice(writer, node);
    }
    TfliteTensor *starts = export_sizes(writer, slice->starts.dims, slice->starts.rank);
    TfliteTensor *sizes = export_sizes(writer, slice->shape.dims, slice->shape.rank);
    return tflite_emit(writer, tflite_builtin_for(writer, node), NULL,
                       TENSORS(tflite_operand(writer, node, 0), starts, sizes),
                       tflite_result(writer, node));
}

// Older kernels split int64 only by sizes.
static bool splits_evenly(const Node *node) {
    DimList parts = node->attributes->dims;
    bool is_even = node_output(node)->type.element != ELEMENT_INT64;
    for (int i = 1; i < parts.count; i++)
        is_even &= dim_equal(parts.items[i], parts.items[0]);
    return is_even;
}

// onert's SPLIT_V gives wrong numbers. XNNPACK has none, and a few slices cost less than leaving
// it.
static Verdict check_split(const Target *target, const Node *node) {
    enum { MOST_SLICES = 4 };
    bool is_delegated = type_real_element(&node_output(node)->type) == ELEMENT_FLOAT32 &&
                        node_is_static(node) && node->output_count <= MOST_SLICES;
    bool prefers_slices = is_delegated || tflite_target_is_circle(target);
    return prefers_slices && !splits_evenly(node) ? REFUSED(GAP_OPERATOR) : SUPPORTED;
}

static void *write_split(Writer *writer, const Node *node) {
    DimList parts = node->attributes->dims;
    TfliteTensor *x = tflite_operand(writer, node, 0),
                 *axis = tflite_integer(writer, node->attributes->axis);
    BuiltinOptions options = {.num_splits = parts.count};
    Dim *sizes = COPY_ARRAY(writer->arena, Dim, parts.items, parts.count);
    int rest = parts.count - 1;
    while (rest >= 0 && dim_is_known(sizes[rest]))
        rest--;
    if (rest >= 0)
        sizes[rest] = dim_of(-1);
    if (splits_evenly(node))
        tflite_emit_many(writer, tflite_builtin_for(writer, node), &options, TENSORS(axis, x),
                         tflite_results(writer, node));
    else
        tflite_emit_many(writer, BUILTIN_SPLIT_V, &options,
                         TENSORS(x, export_sizes(writer, sizes, parts.count), axis),
                         tflite_results(writer, node));
    return NULL;
}

// The kernel fuses no activation, whatever the schema says.
static void *write_concat(Writer *writer, const Node *node) {
    return tflite_emit(writer, tflite_builtin_for(writer, node),
                       OPTIONS_OF(.axis = node->attributes->axis), tflite_operands(writer, node),
                       tflite_result(writer, node));
}

static void *write_tile(Writer *writer, const Node *node) {
    Shape repeats = repeats_of(node);
    Shape own = shape_padded(value_shape(node_input(node, 0)), repeats.rank);
    TfliteTensor *counts = export_sizes(writer, repeats.dims, repeats.rank);
    TfliteTensor *x = tflite_as_shape(writer, tflite_operand(writer, node, 0), own);
    return tflite_emit(writer, BUILTIN_TILE, NULL, TENSORS(x, counts), tflite_result(writer, node));
}

static void *write_expand(Writer *writer, const Node *node) {
    if (!tflite_has_builtin(writer->target, tflite_builtin_for(writer, node))) {
        return write_tile(writer, node);
    }
    const Shape *shape = value_shape(node_output(node));
    TfliteTensor *x = tflite_operand(writer, node, 0), *result = tflite_result(writer, node);
    TfliteTensor *sizes = export_sizes(writer, shape->dims, shape->rank);
    if (x->data && tensor_count(x->data) == 1 && x->type.element != ELEMENT_UINT8 &&
        !x->type.quantization)
        tflite_emit(writer, BUILTIN_FILL, NULL,
                    TENSORS(sizes, tflite_as_shape(writer, x, (Shape){0})), result);
    else
        tflite_emit(writer, tflite_builtin_for(writer, node), NULL, TENSORS(x, sizes), result);
    return NULL;
}

// Repeating the edge once is mirroring it. No mirror shows more than there is.
static bool is_mirror(const Node *node) {
    const Attributes *pad = node->attributes;
    if (pad->pad_mode != PAD_EDGE)
        return pad->pad_mode != PAD_WRAP && !pad_may_go_around(node);
    Context *context = node_input(node, 0)->graph->context;
    for (int axis = 0; axis < pad->before.rank; axis++)
        if (!dim_at_most(context, pad->before.dims[axis], dim_of(1)) ||
            !dim_at_most(context, pad->after.dims[axis], dim_of(1)))
            return false;
    return true;
}

static Verdict check_pad(const Target *target, const Node *node) {
    return node->attributes->pad_mode == PAD_CONSTANT || is_mirror(node) ? SUPPORTED
                                                                         : REFUSED(GAP_OPERATOR);
}

// Whether a node would mean the same with the constant Pad before it as its own padding. A
// convolution and an Add pad with zero, a maximum with minus infinity, and a mean with nothing.
static bool may_merge(const Node *pad, const Node *user) {
    double fill = 0;
    bool is_known = !node_input(pad, 1) || value_is_uniform(node_input(pad, 1), &fill);
    if (user->op != OP_POOL && user->op != OP_CONV && user->op != OP_ADD)
        return true;
    if (!value_only_user(node_output(pad))) // the others would lose it
        return false;
    if (user->op != OP_POOL)
        return is_known && fill == 0;
    for (int axis = 1; axis <= 2; axis++) {
        Dim most = dim_of(user->attributes->kernel[axis - 1] - 1);
        if (!dim_at_most(pad->graph->context, pad->attributes->before.dims[axis], most) ||
            !dim_at_most(pad->graph->context, pad->attributes->after.dims[axis], most))
            return false;
    }
    return user->attributes->reduction == REDUCTION_MAXIMUM && is_known &&
           fill <= value_range(node_input(pad, 0)).low;
}

static bool must_stay_apart(const Writer *writer, const Node *pad) {
    if (!tflite_is_for_gpu(writer->target) || pad->attributes->pad_mode != PAD_CONSTANT ||
        !pad->graph)
        return false;
    FOR_EACH_USE (use, node_output(pad))
        if (!may_merge(pad, use->node))
            return true;
    return false;
}

static void *write_pad(Writer *writer, const Node *node) {
    const Attributes *pad = node->attributes;
    Dim amounts[MAX_RANK][2];
    for (int axis = 0; axis < pad->before.rank; axis++) {
        amounts[axis][0] = pad->before.dims[axis];
        amounts[axis][1] = pad->after.dims[axis];
    }
    TfliteTensor *x = tflite_operand(writer, node, 0), *result = tflite_result(writer, node);
    TfliteTensor *table =
        tflite_shaped_sizes(writer, (const Dim *)amounts, SIZES(pad->before.rank, 2));
    const Value *fill = node_input(node, 1);
    double real = 0;
    if (must_stay_apart(writer, node))
        result = tflite_temporary(writer, result->type);
    if (pad->pad_mode != PAD_CONSTANT)
        tflite_emit(
            writer, BUILTIN_MIRROR_PAD,
            OPTIONS_OF(.mode = pad->pad_mode == PAD_REFLECT ? MIRROR_REFLECT : MIRROR_SYMMETRIC),
            TENSORS(x, table), result);
    else if (!fill || (value_is_uniform(fill, &real) && real == 0))
        tflite_emit(writer, tflite_builtin_for(writer, node), NULL, TENSORS(x, table), result);
    else
        tflite_emit(writer, BUILTIN_PADV2, NULL, TENSORS(x, table, tflite_tensor(writer, fill)),
                    result);
    if (result != tflite_result(writer, node))
        tflite_emit_copy(writer, result, tflite_result(writer, node));
    return NULL;
}

static Verdict check_blocks(const Target *target, const Node *node) {
    return node->attributes->depth_major || value_rank(node_output(node)) != 4
               ? REFUSED(GAP_OPERATOR)
               : SUPPORTED;
}

static void *write_blocks(Writer *writer, const Node *node) {
    return tflite_emit(writer, tflite_builtin_for(writer, node),
                       OPTIONS_OF(.block_size = node->attributes->block_size),
                       tflite_operands(writer, node), tflite_result(writer, node));
}

const ExportRow tflite_movement_exports[] = {
    {OP_IDENTITY, BUILTIN(RESHAPE), .write = write_reshape, check_reshape, .quantized = NARROW,
     .shares_scales = true},
    {OP_RESHAPE, BUILTIN(RESHAPE), .write = write_reshape, check_reshape, .quantized = NARROW,
     .shares_scales = true},
    {OP_TRANSPOSE, BUILTIN(TRANSPOSE), MOVABLE, write_transpose, .quantized = NARROW,
     .most_rank = 6, .shares_scales = true},
    {OP_SLICE, BUILTIN(SLICE), MOVABLE, write_slice, .quantized = NARROW, .most_rank = 5,
     .shares_scales = true},
    {OP_SPLIT, BUILTIN(SPLIT), NUMBERS, write_split, check_split, .quantized = NARROW,
     .most_rank = 6, .shares_scales = true},
    {OP_CONCAT, BUILTIN(CONCATENATION), MOVABLE, write_concat, .quantized = NARROW, .most_rank = 6,
     .shares_scales = true},
    {OP_EXPAND, BUILTIN(BROADCAST_TO), MOVABLE, write_expand, .quantized = NARROW, .most_rank = 8,
     .shares_scales = true},
    {OP_PAD, BUILTIN(PAD), NUMBERS, write_pad, check_pad, .quantized = NARROW, .most_rank = 5,
     .shares_scales = true},
    {OP_TILE, BUILTIN(TILE), WIDE | BYTES | BOOLS, write_tile, .quantized = BYTES,
     .shares_scales = true},
    {OP_DEPTH_TO_SPACE, BUILTIN(DEPTH_TO_SPACE), WIDE | BYTES, write_blocks, check_blocks,
     .quantized = BYTES, .shares_scales = true},
    {OP_SPACE_TO_DEPTH, BUILTIN(SPACE_TO_DEPTH), WIDE | BYTES, write_blocks, check_blocks,
     .quantized = BYTES, .shares_scales = true},
    {0},
};
