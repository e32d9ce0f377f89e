// Layers that only move numbers.
#include "formats/caffe/write/writer.h"

Top *caffe_reshaped(Writer *writer, Top *x, const Shape *shape) {
    if (shape_equal(&x->shape, shape))
        return x;
    bool keeps_batch = shape->rank && x->shape.rank && dim_equal(shape->dims[0], x->shape.dims[0]);
    if (keeps_batch && shape->rank == 2 && x->shape.rank > 2)
        return ADD_LAYER(writer, shape, x, .type = "Flatten");
    // A zero copies the batch, so that the user can still change it in the Input layer.
    CaffeShape *sizes = caffe_shape_message(writer, shape);
    if (keeps_batch)
        sizes->dim.items[0] = 0;
    return ADD_LAYER(writer, shape, x, .type = "Reshape",
                     .reshape_param = SETTINGS(writer, CaffeReshape, .shape = sizes));
}

// One Slice layer with a top for each of the sizes, which must be positive.
static Top **sliced(Writer *writer, Top *x, int axis, const Dim *sizes, int count) {
    CaffeSlice *settings = SETTINGS(writer, CaffeSlice, .axis = axis, .has.axis = true);
    Top **tops = NEW_ARRAY(writer->arena, Top *, count);
    Shape shape = x->shape;
    for (int64_t i = 0, start = 0; i < count; start += dim_value(sizes[i++])) {
        shape.dims[axis] = sizes[i];
        if (i)
            PUSH(writer->arena, settings->slice_point, start);
        tops[i] = i ? caffe_add_top(writer, tops[0], &shape)
                    : ADD_LAYER(writer, &shape, x, .type = "Slice", .slice_param = settings);
    }
    return tops;
}

Top *caffe_trimmed(Writer *writer, Top *x, const Shape *starts, const Shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t before = dim_value(starts->dims[axis]), size = dim_value(shape->dims[axis]);
        int64_t after = dim_value(x->shape.dims[axis]) - before - size;
        const Dim sizes[] = {dim_of(before), dim_of(size), dim_of(after)};
        int kept = before > 0, count = kept + 1 + (after > 0);
        if (count == 1)
            continue;
        Top **parts = sliced(writer, x, axis, sizes + !kept, count);
        for (int i = 0; i < count; i++)
            if (i != kept)
                PUSH(writer->arena, caffe_file(writer)->discarded, parts[i]->name);
        x = parts[kept];
    }
    return x;
}

static void *write_identity(Writer *writer, const Node *node) {
    return caffe_operand(writer, 0);
}

static void *write_reshape(Writer *writer, const Node *node) {
    if (caffe_is_flattened_for_dense(node))
        return NULL;
    return caffe_reshaped(writer, caffe_operand(writer, 0), value_shape(node_output(node)));
}

static Verdict check_not_empty(const Target *target, const Node *node) {
    FOR_EACH_RESULT (result, node)
        for (int axis = 0; axis < value_rank(result); axis++)
            if (dim_is(value_dim(result, axis), 0))
                return REFUSED(GAP_OTHER, "not with an empty result");
    return SUPPORTED;
}

static Verdict check_slice(const Target *target, const Node *node) {
    for (int axis = 0; axis < value_rank(node_output(node)); axis++)
        if (!dim_is(node->attributes->steps.dims[axis], 1) &&
            !dim_is(value_dim(node_output(node), axis), 1))
            return REFUSED(GAP_OTHER, "not with such steps");
    return check_not_empty(target, node);
}

static void *write_slice(Writer *writer, const Node *node) {
    return caffe_trimmed(writer, caffe_operand(writer, 0), &node->attributes->starts,
                         &node->attributes->shape);
}

static void *write_split(Writer *writer, const Node *node) {
    const Attributes *given = node->attributes;
    Top **tops =
        sliced(writer, caffe_operand(writer, 0), given->axis, given->dims.items, given->dims.count);
    for (int i = 0; i < node->output_count; i++)
        caffe_define(writer, node->outputs[i], tops[i]);
    return NULL;
}

static Top *joined(Writer *writer, Top *const *parts, int count, int axis, const Shape *shape) {
    CaffeLayer layer = {.type = "Concat",
                        .concat_param =
                            SETTINGS(writer, CaffeConcat, .axis = axis, .has.axis = true)};
    return caffe_add(writer, &layer, parts, count, shape);
}

static void *write_concat(Writer *writer, const Node *node) {
    Top **parts = NEW_ARRAY(writer->arena, Top *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        parts[i] = caffe_operand(writer, i);
    return joined(writer, parts, node->input_count, node->attributes->axis, NULL);
}

// For Expand too. More toolchains have Concat than Tile, so a few copies are joined.
static void *write_tile(Writer *writer, const Node *node) {
    enum { MOST_JOINED = 64 };
    const Shape *wanted = value_shape(node_output(node));
    Shape shape = shape_padded(value_shape(node_input(node, 0)), wanted->rank);
    Top *x = caffe_reshaped(writer, caffe_operand(writer, 0), &shape);
    for (int axis = wanted->rank - 1; axis >= 0; axis--) {
        int64_t count = dim_value(wanted->dims[axis]) / dim_value(shape.dims[axis]);
        shape.dims[axis] = wanted->dims[axis];
        Top *copies[MOST_JOINED];
        for (int i = 0; i < MOST_JOINED; i++)
            copies[i] = x;
        if (count > MOST_JOINED)
            x = ADD_LAYER(writer, &shape, x, .type = "Tile",
                          .tile_param = SETTINGS(writer, CaffeTile, .axis = axis, .has.axis = true,
                                                 .tiles = count));
        else if (count > 1)
            x = joined(writer, copies, (int)count, axis, &shape);
    }
    return x;
}

static void *write_transpose(Writer *writer, const Node *node) {
    CaffePermute *settings = NEW(writer->arena, CaffePermute);
    Permutation permutation = node->attributes->permutation;
    PUSH_ALL(writer->arena, settings->order, permutation.axes, permutation.rank);
    return ADD_LAYER(writer, NULL, caffe_operand(writer, 0),
                     .type = caffe_forked(writer, "Permute"), .permute_param = settings);
}

static Verdict check_shuffle(const Target *target, const Node *node) {
    return node->attributes->axis == 1 && value_rank(node_output(node)) == 4 ? SUPPORTED
                                                                             : REFUSED(GAP_OTHER);
}

static void *write_shuffle(Writer *writer, const Node *node) {
    return ADD_LAYER(writer, NULL, caffe_operand(writer, 0),
                     .type = caffe_forked(writer, "ShuffleChannel"),
                     .shuffle_channel_param =
                         SETTINGS(writer, CaffeShuffleChannel, .group = node->attributes->groups));
}

const ExportRow caffe_movement_exports[] = {
    {OP_IDENTITY, .write = write_identity},
    {OP_RESHAPE, .write = write_reshape, check_not_empty},
    {OP_SLICE, .write = write_slice, check_slice},
    {OP_SPLIT, .write = write_split, check_not_empty},
    {OP_CONCAT, .write = write_concat},
    {OP_TILE, .write = write_tile, check_not_empty},
    {OP_EXPAND, .write = write_tile, check_not_empty},
    {OP_TRANSPOSE, .write = write_transpose},
    {OP_CHANNEL_SHUFFLE, .write = write_shuffle, check_shuffle},
    {0},
};
