// Reads the layers of an older network that make, move and cut tensors.
#include "formats/coreml/read/network/operands.h"

static bool has_exact_ranks(const Import *import) {
    return ((const CoremlReader *)import->reader)->network->exact_arrays;
}

static Shape shape_from(Import *import, ProtoIntegers sizes) {
    return shape_checked(import->context, sizes.items, sizes.count);
}

static Value *read_padding(Import *import) {
    const NetPadding *pad = layer_of(import)->padding;
    Value *x = import_input(import, 0);
    Attributes window = coreml_net_borders(import, pad->borders, NULL);
    Shape before = shape_filled(value_rank(x), 0), after = before;
    for (int i = 0; i < 2; i++) {
        int axis = axis_checked(import->context, i - 2, value_rank(x));
        before.dims[axis] = dim_of(window.pads_before[i]);
        after.dims[axis] = dim_of(window.pads_after[i]);
    }
    PadMode mode = pad->has.reflection    ? PAD_REFLECT
                   : pad->has.replication ? PAD_EDGE
                                          : PAD_CONSTANT;
    return build_pad(
        import->builder, x, before, after, mode,
        mode == PAD_CONSTANT ? build_scalar_like(import->builder, x, pad->constant->alpha) : NULL);
}

static Value *read_flatten(Import *import) {
    Builder *builder = import->builder;
    Value *x = coreml_net_batched(import);
    x = layer_of(import)->flatten->mode ? build_move_axis(builder, x, 1, 3) : x;
    return coreml_net_unbatched(
        import, build_unsqueeze(builder, build_flatten(builder, x, 1), AXIS(2) | AXIS(3)));
}

static Value *read_concat(Import *import) {
    const NetLayer *layer = layer_of(import);
    REQUIRE(import->context, !layer->concat_nd->interleave, "interleaving is not supported");
    int64_t axis = layer->concat->along_sequence ? 0
                   : layer->has.concat           ? -3
                                                 : layer->concat_nd->axis;
    return build_concat(import->builder, import->inputs, import->input_count,
                        axis_checked(import->context, axis, value_rank(import_input(import, 0))));
}

static Value *read_split(Import *import) {
    Value *x = import_input(import, 0);
    return build_split_evenly(import->builder, x, coreml_net_channel_axis(import, x),
                              import->output_count);
}

static Value *read_transpose(Import *import) {
    ProtoIntegers axes = layer_of(import)->transpose->values;
    return build_transpose(import->builder, import_input(import, 0),
                           permutation_checked(import->context, axes.items, axes.count));
}

// Its axes are the sequence, the channels, the height and the width. A batch stays where it is.
static Value *read_permute(Import *import) {
    Builder *builder = import->builder;
    ProtoIntegers axes = layer_of(import)->permute->values;
    Value *x = import_input(import, 0);
    if (!axes.count)
        return x;
    Permutation order = permutation_checked(import->context, axes.items, axes.count);
    if (value_rank(x) != 5 || order.rank != 4)
        return build_transpose(builder, x, order);
    order =
        PERMUTATION(0, order.axes[0] + 1, order.axes[1] + 1, order.axes[2] + 1, order.axes[3] + 1);
    return build_move_axis(
        builder, build_transpose(builder, build_move_axis(builder, x, 1, 0), order), 0, 1);
}

// The variant is 1 for the constant that has a sequence and a batch axis before its own.
static Value *read_constant(Import *import) {
    const NetConstant *layer = coreml_net_settings(layer_of(import));
    Value *y = coreml_net_weights(import, layer->data,
                                  rank_checked(import->context, (int64_t)layer->shape.count),
                                  layer->shape.items);
    return build_unsqueeze(import->builder, y,
                           import->variant ? axes_range(0, 1 + has_exact_ranks(import)) : 0);
}

// To [channels, height, width], with a new length of the sequence if it gives four sizes.
static Value *read_reshape(Import *import) {
    Builder *builder = import->builder;
    const NetReshape *layer = layer_of(import)->reshape;
    Value *x = import_input(import, 0);
    Shape given = shape_from(import, layer->shape), shape = *value_shape(x);
    int rank = shape.rank, channels = coreml_net_channel_axis(import, x);
    REQUIRE(import->context, given.rank == 3 || (given.rank == 4 && rank > 3), "it gives %d sizes",
            given.rank);
    if (given.rank == 4)
        shape.dims[0] = given.dims[0];
    for (int i = 0; i < 3; i++)
        shape.dims[channels + i] =
            given.dims[given.rank - 3 + (i + (layer->channels_last != 0)) % 3];
    int last = layer->channels_last ? rank - 1 : channels;
    x = build_reshape_inferring(builder, build_move_axis(builder, x, channels, last),
                                (DimList){rank, shape.dims});
    return build_move_axis(builder, x, last, channels);
}

// A zero keeps the size of its axis.
static Value *read_reshape_static(Import *import) {
    const NetIntegers *sizes = coreml_net_settings(layer_of(import));
    Value *x = import_input(import, 0);
    Shape shape = shape_from(import, sizes->values);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = dim_is(shape.dims[axis], 0) ? value_dim(x, axis) : shape.dims[axis];
    return build_reshape_inferring(import->builder, x, (DimList){shape.rank, shape.dims});
}

static Value *read_reshape_like(Import *import) {
    return build_reshape(import->builder, import_input(import, 0),
                         *value_shape(import_input(import, 1)));
}

static Value *read_reshape_dynamic(Import *import) {
    Builder *builder = import->builder;
    Value *sizes = build_cast(builder, import_input(import, 1), ELEMENT_INT32);
    return build_reshape_inferring(builder, import_input(import, 0),
                                   build_contents(builder, sizes, ANY_INTEGER));
}

static Value *read_broadcast(Import *import) {
    const NetLayer *layer = layer_of(import);
    Shape shape = layer->has.broadcast_like ? *value_shape(import_input(import, 1))
                                            : shape_from(import, layer->broadcast_static->values);
    if (layer->has.broadcast_dynamic) {
        Value *sizes = build_cast(import->builder, import_input(import, 1), ELEMENT_INT32);
        DimList dims = build_contents(import->builder, sizes, ANY_SIZE);
        for (int i = 0; i < dims.count; i++)
            shape_append(import->context, &shape, dims.items[i]);
    }
    return build_expand(import->builder, import_input(import, 0), shape);
}

static Value *read_fill(Import *import) {
    const NetFill *layer = layer_of(import)->fill_static;
    Shape shape = shape_from(import, layer->shape);
    return build_filled(import->builder, ELEMENT_FLOAT32, &shape, layer->value);
}

// Inputs take the place of the end, the start and the step, in that order.
static Value *read_range(Import *import) {
    Builder *builder = import->builder;
    const NetRange *layer = coreml_net_settings(layer_of(import));
    const float own[] = {layer->end, layer->start, layer->step};
    Value *scalars[3];
    for (int i = 0; i < 3; i++)
        scalars[i] = i < import->input_count
                         ? build_reshape(builder, import_input(import, i), (Shape){0})
                         : build_scalar(builder, ELEMENT_FLOAT32, own[i]);
    return build_range(builder, scalars[1], scalars[0], scalars[2]);
}

// By its borders, or to the size of a second input.
static Value *read_crop(Import *import) {
    Context *context = import->context;
    const NetCrop *layer = layer_of(import)->crop;
    Value *x = import_input(import, 0), *like = import_optional(import, 1);
    Attributes window = coreml_net_borders(import, layer->borders, NULL);
    if (like)
        coreml_net_pair(import, layer->offsets, 0, window.pads_before);
    for (int i = 0; i < 2; i++) {
        int axis = axis_checked(context, i - 2, value_rank(x));
        Dim lost = dim_of((int64_t)window.pads_before[i] + window.pads_after[i]);
        x = build_slice(import->builder, x, axis, dim_of(window.pads_before[i]),
                        like ? value_dim(like, i - 2)
                             : dim_subtract(context, value_dim(x, axis), lost));
    }
    return x;
}

static Value *read_slice(Import *import) {
    Context *context = import->context;
    const NetSlice *layer = layer_of(import)->slice;
    Value *x = import_input(import, 0);
    REQUIRE(context, layer->step > 0 && (uint64_t)layer->axis < 3,
            "its step or its axis is invalid");
    Attributes slice = slice_of_all(value_shape(x));
    slice_narrow(context, &slice, axis_checked(context, layer->axis - 3, value_rank(x)),
                 dim_checked(context, layer->start), dim_checked(context, layer->end), layer->step);
    return BUILD_WITH(import->builder, OP_SLICE, &slice, x);
}

static Value *read_reverse(Import *import) {
    ProtoBools flags = layer_of(import)->reverse->values;
    Value *x = import_input(import, 0);
    REQUIRE(import->context, flags.count == (size_t)value_rank(x), "it has a flag for %zu axes",
            flags.count);
    Axes axes = 0;
    for (int axis = 0; axis < value_rank(x); axis++)
        axes |= flags.items[axis] ? AXIS(axis) : 0;
    return build_reverse(import->builder, x, axes);
}

static Value *read_reorganize(Import *import) {
    enum { TO_DEPTH, TO_SPACE, PIXEL_SHUFFLE };
    const NetReorganize *layer = layer_of(import)->reorganize;
    REQUIRE(import->context, (uint64_t)layer->mode <= PIXEL_SHUFFLE, "the mode is unknown");
    Attributes blocks = {.block_size = checked_int(import->context, layer->size),
                         .depth_major = layer->mode == PIXEL_SHUFFLE};
    return coreml_net_unbatched(
        import,
        BUILD_WITH(import->builder, layer->mode == TO_DEPTH ? OP_SPACE_TO_DEPTH : OP_DEPTH_TO_SPACE,
                   &blocks, coreml_net_batched(import)));
}

const ImportRow coreml_network_movement_imports[] = {
    {"padding layer", read_padding},
    {"flatten layer", read_flatten},
    {"concat layer", read_concat},
    {"concat_nd layer", read_concat},
    {"split_channels layer", read_split},
    {"transpose layer", read_transpose},
    {"permute layer", read_permute},
    {"constant layer", read_constant, 1},
    {"constant_nd layer", read_constant},
    {"reshape layer", read_reshape},
    {"reshape_static layer", read_reshape_static},
    {"reshape_in_rank layer", read_reshape_static},
    {"reshape_like layer", read_reshape_like},
    {"reshape_dynamic layer", read_reshape_dynamic},
    {"broadcast_like layer", read_broadcast},
    {"broadcast_static layer", read_broadcast},
    {"fill_static layer", read_fill},
    {"range layer", read_range},
    {"range_dynamic layer", read_range},
    {"broadcast_dynamic layer", read_broadcast},
    {"crop layer", read_crop},
    {"slice layer", read_slice},
    {"reverse layer", read_reverse},
    {"reorganize layer", read_reorganize},
    {0},
};
