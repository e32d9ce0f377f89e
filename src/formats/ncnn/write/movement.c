// Layers that only move numbers.
#include "export/operands.h"
#include "formats/ncnn/write/writer.h"
#include "passes/layout/permute.h"

#include <math.h>
#include <stdlib.h>

static Shape framed_result(Frame frame, const Node *node, int index) {
    return ncnn_framed(frame, value_shape(node->outputs[index]));
}

static void *write_same_numbers(Writer *writer, const Node *node) {
    return ncnn_any_operand(writer, 0);
}

static bool moves_only_unit_axes(const Node *node) {
    Axes long_axes = ~shape_unit_axes(value_shape(node_input(node, 0)));
    Permutation order = node->attributes->permutation;
    return permutation_is_identity(
        permutation_restricted(order, long_axes & axes_range(0, order.rank)));
}

static Verdict check_transpose(const Target *target, const Node *node) {
    return moves_only_unit_axes(node) ? SUPPORTED : ncnn_check_frame(target, node);
}

static void *write_transpose(Writer *writer, const Node *node) {
    if (moves_only_unit_axes(node))
        return ncnn_any_operand(writer, 0);
    Frame frame = ncnn_frame(node);
    Blob *y = ADD_LAYER(writer, "Permute", framed_result(frame, node, 0),
                        ncnn_framed_operand(writer, frame, 0));
    ncnn_set(writer, 0,
             ncnn_order_number(permutation_restricted(node->attributes->permutation,
                                                      axes_range(frame.skipped, frame.rank))));
    return y;
}

static void *write_concat(Writer *writer, const Node *node) {
    Frame frame = ncnn_frame(node);
    Blob **parts = NEW_ARRAY(writer->arena, Blob *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        parts[i] = ncnn_framed_operand(writer, frame, i);
    Blob *y = ncnn_add(writer, "Concat", framed_result(frame, node, 0), parts, node->input_count);
    ncnn_set(writer, 0, node->attributes->axis - frame.skipped);
    return y;
}

static Verdict check_split(const Target *target, const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (!dim_is_known(node->attributes->dims.items[i]))
            return REFUSED(GAP_FREE_SIZE);
    return SUPPORTED;
}

// An axis along which `x` can be cut as it is, because it is the node's axis, or has merged that
// with those behind it; or -1.
static int axis_to_cut(Context *context, const Blob *x, const Shape *around) {
    for (int axis = 0; axis < x->shape.rank; axis++) {
        Shape own = ncnn_around(context, &x->shape, axis);
        if (dim_equal(own.dims[0], around->dims[0]) && dim_is_known(own.dims[1]) &&
            dim_is_known(around->dims[1]) &&
            dim_value(own.dims[1]) % dim_value(around->dims[1]) == 0)
            return axis;
    }
    return -1;
}

static void *write_split(Writer *writer, const Node *node) {
    const Attributes *with = node->attributes;
    Shape around = ncnn_around(writer->context, value_shape(node_input(node, 0)), with->axis);
    Blob *x = ncnn_any_operand(writer, 0);
    int axis = axis_to_cut(writer->context, x, &around);
    int64_t merged = axis < 0 ? 1 : dim_value(x->shape.dims[axis]) / dim_value(around.dims[1]);
    if (axis < 0) {
        Frame frame = ncnn_frame(node);
        bool fits = frame.rank - frame.skipped <= NCNN_MOST_AXES;
        x = fits ? ncnn_framed_operand(writer, frame, 0) : ncnn_reshaped(writer, x, around);
        axis = fits ? with->axis - frame.skipped : 1;
    }
    int64_t *sizes = NEW_ARRAY(writer->arena, int64_t, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        Shape shape = x->shape;
        sizes[i] = dim_value(with->dims.items[i]) * merged;
        shape.dims[axis] = dim_of(sizes[i]);
        ncnn_define(writer, node->outputs[i],
                    i ? ncnn_add_top(writer, shape) : ADD_LAYER(writer, "Slice", shape, x));
    }
    ncnn_set_integers(writer, 0, sizes, node->output_count);
    ncnn_set(writer, 1, axis);
    return NULL;
}

// A bound as Crop takes it: from the end of the axis, if only that distance is known.
static Dim crop_bound(Context *context, Dim bound, Dim size) {
    Dim back = dim_subtract(context, bound, size);
    if (dim_is_known(bound) || !dim_is_known(back) || dim_is(back, NCNN_UNSET))
        return bound;
    return dim_is(back, 0) ? dim_of(INT32_MAX) : back;
}

// A computed end of 0 would mean the whole axis. It becomes -size, which leaves nothing.
static Dim crop_end(Context *context, Dim start, Dim end, Dim size) {
    Dim bound = crop_bound(context, end, size);
    if (dim_is_known(bound) || !dim_is(start, 0) || dim_range(context, end).low > 0)
        return bound;
    Dim sign = dim_subtract(context, dim_minimum(context, end, dim_of(1)), dim_of(1));
    return dim_add(context, end, dim_multiply(context, sign, size));
}

// The part of `x` that begins at `starts` and has `shape`.
static Blob *add_crop(Writer *writer, Blob *x, const Shape *starts, Shape shape) {
    enum { KEY_LISTS = 9, KEY_EXPRESSIONS = 19 };
    Context *context = writer->context;
    Shape lists[3] = {{0}}; // starts, ends and axes
    for (int axis = 0; axis < shape.rank; axis++) {
        Dim start = starts->dims[axis], size = x->shape.dims[axis];
        if (dim_equal(shape.dims[axis], size))
            continue;
        Dim end = dim_add(context, start, shape.dims[axis]);
        shape_append(context, &lists[0], crop_bound(context, start, size));
        shape_append(context, &lists[1], crop_end(context, start, end, size));
        shape_append(context, &lists[2], dim_of(axis));
    }
    if (!lists[0].rank)
        return x;
    Blob *y = ADD_LAYER(writer, "Crop", shape, x);
    for (int i = 0; i < 3; i++) {
        int64_t integers[MAX_RANK];
        if (shape_is_known(&lists[0]) && shape_is_known(&lists[1])) {
            shape_required(context, &lists[i], integers, "a bound");
            ncnn_set_integers(writer, KEY_LISTS + i, integers, lists[i].rank);
        } else {
            ncnn_set_expression(writer, KEY_EXPRESSIONS + i, lists[i].dims, lists[i].rank);
        }
    }
    return y;
}

// Every `rows`th row and `columns`th column of an image: the maximum of a window of one pixel.
static Blob *add_steps(Writer *writer, Blob *image, Shape result, int64_t rows, int64_t columns) {
    Blob *y = ADD_LAYER(writer, "Pooling", result, image);
    ncnn_set(writer, ncnn_pooling_keys.kernel, 1);
    ncnn_set(writer, ncnn_pooling_keys.stride, columns);
    ncnn_set(writer, ncnn_pooling_keys.stride + NCNN_NEXT_AXIS, rows);
    ncnn_set(writer, 5, NCNN_POOL_FLOOR);
    return y;
}

// `x` has been cropped from the first to the last position that is taken.
static Blob *take_steps(Writer *writer, Blob *x, const Shape *result, const int64_t *steps) {
    Context *context = writer->context;
    Shape shape = x->shape;
    if (shape.rank == 3 && steps[0] == 1 && !shape_equal(&shape, result))
        return add_steps(writer, x, *result, steps[1], steps[2]);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (steps[axis] == 1)
            continue;
        x = ncnn_reshaped(writer, x, ncnn_around(context, &shape, axis));
        shape.dims[axis] = result->dims[axis];
        x = add_steps(writer, x, ncnn_around(context, &shape, axis), steps[axis], 1);
    }
    return x;
}

static void *write_slice(Writer *writer, const Node *node) {
    Context *context = writer->context;
    Frame frame = ncnn_frame(node);
    Shape result = framed_result(frame, node, 0), spans = result;
    Shape starts = ncnn_framed(frame, &node->attributes->starts);
    int64_t steps[NCNN_MOST_AXES] = {0}, flipped[NCNN_MOST_AXES];
    int flip_count = 0;
    for (int axis = 0; axis < result.rank; axis++) {
        int64_t step = dim_value(node->attributes->steps.dims[frame.skipped + axis]);
        step = dim_is(result.dims[axis], 1) ? 1 : step;
        steps[axis] = llabs(step);
        Dim reach = dim_multiply(context, dim_subtract(context, result.dims[axis], dim_of(1)),
                                 dim_of(steps[axis]));
        spans.dims[axis] = dim_add(context, reach, dim_of(1));
        if (step < 0) {
            starts.dims[axis] = dim_subtract(context, starts.dims[axis], reach);
            flipped[flip_count++] = axis;
        }
    }
    Blob *x = add_crop(writer, ncnn_framed_operand(writer, frame, 0), &starts, spans);
    if (flip_count) {
        x = ncnn_apply(writer, "Flip", x);
        ncnn_set_integers(writer, 0, flipped, flip_count);
    }
    return take_steps(writer, x, &result, steps);
}

static Verdict check_tile(const Target *target, const Node *node) {
    Shape repeats = repeats_of(node);
    return shape_is_known(&repeats) ? ncnn_check_frame(target, node) : REFUSED(GAP_FREE_SIZE);
}

// For Expand too.
static void *write_tile(Writer *writer, const Node *node) {
    Frame frame = ncnn_frame(node);
    Shape all = repeats_of(node), framed = ncnn_framed(frame, &all);
    int64_t repeats[MAX_RANK];
    shape_required(writer->context, &framed, repeats, "how often it repeats");
    Blob *y = ADD_LAYER(writer, "Tile", framed_result(frame, node, 0),
                        ncnn_framed_operand(writer, frame, 0));
    ncnn_set_integers(writer, 2, repeats, framed.rank);
    return y;
}

// Padding's types, counted from 1.
static const int pad_types[PAD_WRAP + 1] = {[PAD_CONSTANT] = 1, [PAD_EDGE] = 2, [PAD_REFLECT] = 3};

// Padding reaches the last three axes.
static Verdict check_pad(const Target *target, const Node *node) {
    const Attributes *with = node->attributes;
    const Value *fill = node_input(node, 1);
    if (!shape_is_known(&with->before) || !shape_is_known(&with->after))
        return REFUSED(GAP_FREE_SIZE);
    if (!pad_types[with->pad_mode] ||
        (fill && (!fill->constant || !isfinite(tensor_real(fill->constant, 0)))))
        return REFUSED(GAP_OTHER);
    for (int axis = 0; axis < with->before.rank; axis++) {
        Dim size = value_dim(node_input(node, 0), axis);
        int64_t widest =
            MAXIMUM(dim_value(with->before.dims[axis]), dim_value(with->after.dims[axis]));
        if (widest && axis < with->before.rank - 3)
            return REFUSED(GAP_RANK, .rank = 3);
        if (with->pad_mode == PAD_REFLECT && dim_is_known(size) && widest >= dim_value(size))
            return REFUSED(GAP_OTHER);
    }
    return ncnn_check_frame(target, node);
}

static void *write_pad(Writer *writer, const Node *node) {
    static const int keys[] = {2, 0, 7}; // before the last axis and so on; the next key is after it
    const Attributes *with = node->attributes;
    Frame frame = ncnn_frame(node);
    Blob *y = ADD_LAYER(writer, "Padding", framed_result(frame, node, 0),
                        ncnn_framed_operand(writer, frame, 0));
    for (int i = 0; i < MINIMUM(y->shape.rank, 3); i++) {
        ncnn_set(writer, keys[i], dim_value(with->before.dims[frame.rank - 1 - i]));
        ncnn_set(writer, keys[i] + 1, dim_value(with->after.dims[frame.rank - 1 - i]));
    }
    ncnn_set(writer, 4, pad_types[with->pad_mode] - 1);
    if (node_input(node, 1))
        ncnn_set_real(writer, 5, tensor_real(node_input(node, 1)->constant, 0));
    return y;
}

static Verdict check_one_image(const Target *target, const Node *node) {
    Frame frame = ncnn_frame(node);
    bool has_axis = node->op != OP_CHANNEL_SHUFFLE || node->attributes->axis == 1;
    return supported_if(frame.rank == 4 && frame.skipped && has_axis, GAP_OTHER);
}

static void *write_shuffle(Writer *writer, const Node *node) {
    const Attributes *with = node->attributes;
    Frame frame = ncnn_frame(node);
    Blob *y = ADD_LAYER(writer, export_name(writer, node), framed_result(frame, node, 0),
                        ncnn_framed_operand(writer, frame, 0));
    bool has_blocks = node->op != OP_CHANNEL_SHUFFLE;
    ncnn_set(writer, 0, has_blocks ? with->block_size : with->groups);
    ncnn_set(writer, 1, has_blocks && !with->depth_major);
    return y;
}

// Embed takes a negative index for 0. file.c makes sure that nothing else reads its input.
static Verdict check_gather(const Target *target, const Node *node) {
    const Value *table = node_input(node, 0), *indices = node_input(node, 1);
    if (!ncnn_constant(table) || table->type.element != ELEMENT_FLOAT32 ||
        node->attributes->axis != 0 || indices->producer || indices->constant)
        return REFUSED(GAP_OTHER, "only as an embedding of an input, or with constant indices");
    return node->attributes->wraps ? REFUSED(GAP_FINAL, "not with indices that may be negative")
                                   : SUPPORTED;
}

static void *write_gather(Writer *writer, const Node *node) {
    const Tensor *table = ncnn_constant(node_input(node, 0));
    int64_t width = tensor_count_between(table, 1, table->rank);
    Blob *tokens = ncnn_any_operand(writer, 1);
    Blob *y = ADD_LAYER(writer, "Embed", SHAPE(tokens->shape.dims[0], dim_of(width)), tokens);
    ncnn_set(writer, 0, width);
    ncnn_set(writer, 1, table->sizes[0]);
    ncnn_set(writer, 3, tensor_count(table));
    ncnn_add_weights(writer, table);
    return y;
}

const ExportRow ncnn_movement_exports[] = {
    {OP_IDENTITY, .write = write_same_numbers},
    {OP_RESHAPE, .write = write_same_numbers},
    {OP_TRANSPOSE, .write = write_transpose, check_transpose},
    {OP_CONCAT, .write = write_concat, ncnn_check_frame},
    {OP_SPLIT, .write = write_split, check_split},
    {OP_SLICE, .write = write_slice, ncnn_check_frame},
    {OP_TILE, .write = write_tile, check_tile},
    {OP_EXPAND, .write = write_tile, check_tile},
    {OP_PAD, .write = write_pad, check_pad},
    {OP_CHANNEL_SHUFFLE, "ShuffleChannel", .write = write_shuffle, check_one_image},
    {OP_DEPTH_TO_SPACE, "PixelShuffle", .write = write_shuffle, check_one_image},
    {OP_SPACE_TO_DEPTH, "Reorg", .write = write_shuffle, check_one_image},
    {OP_GATHER, .write = write_gather, check_gather},
    {0},
};
