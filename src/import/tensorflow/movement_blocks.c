// Moving blocks of pixels to the channels or the batch, and back.
//
// A convolution between SpaceToBatch and BatchToSpace is how TensorFlow spells a dilated one.
#include "import/tensorflow/operators.h"

// The block's sizes, and the pads or crops, along the axes that follow the batch.
typedef struct {
    int count;
    Dim sizes[MAX_RANK], before[MAX_RANK], after[MAX_RANK];
    Dim volume;
} Blocks;

typedef struct {
    Value *x, *result;
    Blocks blocks;
} SpaceToBatch;

static Blocks blocks_of(Import *import) {
    Context *context = import->context;
    bool is_square = import->variant;
    int64_t square[] = {is_square ? import_integer(import, "block_size", 0) : 0, 0};
    square[1] = square[0];
    Integers sizes = is_square ? (Integers){2, square}
                               : import_constant_integers(import, 1, "the block's shape");
    int rank = value_rank(import_input(import, 0));
    REQUIRE(context, sizes.count < (size_t)rank && rank + (int)sizes.count <= MAX_RANK,
            "the block has too many axes");
    Blocks blocks = {.count = (int)sizes.count, .volume = dim_of(1)};
    DimList amounts = tensorflow_dims(import, is_square ? 1 : 2, 2 * blocks.count, ANY_SIZE);
    for (int i = 0, next = 0; i < blocks.count; i++) {
        REQUIRE(context, sizes.items[i] > 0, "the block's sizes must be positive");
        blocks.sizes[i] = dim_of(checked_int(context, sizes.items[i]));
        blocks.before[i] = amounts.items[next++];
        blocks.after[i] = amounts.items[next++];
        blocks.volume = dim_multiply(context, blocks.volume, blocks.sizes[i]);
    }
    return blocks;
}

// From [batch, rows, block height, columns, block width, ...]
// to [block height, block width, batch, rows, columns, ...].
static Permutation blocks_to_front(const Blocks *blocks, int rank) {
    Axes within = 0;
    for (int i = 0; i < blocks->count; i++)
        within |= AXIS(2 + 2 * i);
    return permutation_gathering(rank + blocks->count, within, 0);
}

static Value *padded(Builder *builder, Value *x, const Blocks *blocks, int64_t sign) {
    Shape before = shape_filled(value_rank(x), 0), after = before;
    for (int i = 0; i < blocks->count; i++) {
        before.dims[1 + i] = dim_multiply(builder->context, blocks->before[i], dim_of(sign));
        after.dims[1 + i] = dim_multiply(builder->context, blocks->after[i], dim_of(sign));
    }
    return build_pad(builder, x, before, after, PAD_CONSTANT, NULL);
}

static Value *behind_reshapes(Value *value) {
    while (value_made_by(value, OP_RESHAPE))
        value = node_input(value->producer, 0);
    return value;
}

static Value *import_space_to_batch(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Blocks blocks = blocks_of(import);
    Value *x = import_input(import, 0), *whole = padded(builder, x, &blocks, 1);
    Shape split = *value_shape(whole), result = split;
    for (int i = blocks.count - 1; i >= 0; i--) {
        result.dims[1 + i] = dim_floor_divide(context, result.dims[1 + i], blocks.sizes[i]);
        split.dims[1 + i] = blocks.sizes[i];
        split = shape_inserted(context, &split, 1 + i, result.dims[1 + i]);
    }
    result.dims[0] = dim_multiply(context, result.dims[0], blocks.volume);
    Value *moved = build_transpose(builder, build_reshape(builder, whole, split),
                                   blocks_to_front(&blocks, value_rank(x)));
    SpaceToBatch made = {x, build_reshape(builder, moved, result), blocks};
    Value *key = behind_reshapes(made.result);
    *map_slot(&((TensorflowImporter *)import->reader)->blocked, KEY_OF(key)) =
        COPY_ARRAY(context->arena, SpaceToBatch, &made, 1);
    return made.result;
}

// The axis of size 1 that `wide` has beyond `narrow`, as the operands of a convolution in one
// dimension do. MAX_RANK if they are equal, and -1 if they differ otherwise.
static int spare_axis(const Shape *wide, const Shape *narrow) {
    for (int axis = 1; axis < wide->rank; axis++) {
        Shape without = shape_without(wide, AXIS(axis));
        if (dim_is(wide->dims[axis], 1) && shape_equal(&without, narrow))
            return axis;
    }
    return shape_equal(wide, narrow) ? MAX_RANK : -1;
}

// Takes one axis of the blocks into the convolution, unless that is not plain enough.
static bool dilate_axis(Context *context, Attributes *window, int spatial, const Blocks *entering,
                        const Blocks *leaving, int i) {
    Dim before = dim_subtract(context, entering->before[i], leaving->before[i]);
    Dim after = dim_subtract(context, entering->after[i], leaving->after[i]);
    if (!dim_equal(entering->sizes[i], leaving->sizes[i]) || !dim_is_known(before) ||
        !dim_is_known(after) || dim_value(before) < 0 || dim_value(after) < 0)
        return false;
    if (spatial < 0)
        return dim_is(leaving->sizes[i], 1) && dim_is(entering->before[i], 0) &&
               dim_is(entering->after[i], 0);
    if (window->strides[spatial] != 1 || window->dilations[spatial] != 1 ||
        window->pads_before[spatial] || window->pads_after[spatial])
        return false;
    window->dilations[spatial] = (int)dim_value(leaving->sizes[i]);
    window->pads_before[spatial] = checked_int(context, dim_value(before));
    window->pads_after[spatial] = checked_int(context, dim_value(after));
    return true;
}

static Value *as_dilated_conv(Import *import, Value *y, const Blocks *leaving) {
    Builder *builder = import->builder;
    Node *conv = value_made_by(behind_reshapes(y), OP_CONV);
    if (!conv || conv->attributes->padding != PADDING_EXPLICIT)
        return NULL;
    Value *input = node_input(conv, 0), *key = behind_reshapes(input);
    const SpaceToBatch *made =
        map_find(&((TensorflowImporter *)import->reader)->blocked, KEY_OF(key));
    if (!made || made->blocks.count != leaving->count)
        return NULL;
    int spare = spare_axis(value_shape(input), value_shape(made->result));
    if (spare < 0 || spare != spare_axis(value_shape(node_output(conv)), value_shape(y)))
        return NULL;
    Attributes window = *conv->attributes;
    for (int i = 0; i < leaving->count; i++) {
        int axis = 1 + i + (1 + i >= spare), spatial = axis - (window.channels_last ? 1 : 2);
        if (!dilate_axis(import->context, &window, spatial < value_rank(input) - 2 ? spatial : -1,
                         &made->blocks, leaving, i))
            return NULL;
    }
    Axes added = spare < MAX_RANK ? AXIS(spare) : 0;
    builder->provenance = provenance_join(import->context, conv->provenance, builder->provenance);
    Value *dilated = build_like(builder, conv, &window, build_unsqueeze(builder, made->x, added));
    return build_squeeze(builder, dilated, added);
}

static Value *import_batch_to_space(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    Blocks blocks = blocks_of(import);
    Value *x = import_input(import, 0), *dilated = as_dilated_conv(import, x, &blocks);
    if (dilated)
        return dilated;
    Shape result = *value_shape(x);
    result.dims[0] = dim_floor_divide(context, result.dims[0], blocks.volume);
    Shape split = result;
    for (int i = blocks.count - 1; i >= 0; i--) {
        split = shape_inserted(context, &split, 0, blocks.sizes[i]);
        result.dims[1 + i] = dim_multiply(context, result.dims[1 + i], blocks.sizes[i]);
    }
    Value *moved = build_transpose(builder, build_reshape(builder, x, split),
                                   permutation_inverse(blocks_to_front(&blocks, value_rank(x))));
    return padded(builder, build_reshape(builder, moved, result), &blocks, -1);
}

static Value *import_depth_and_space(Import *import) {
    Attributes attributes = {.block_size = import_int(import, "block_size", 0),
                             .channels_last = tensorflow_is_channels_last(import)};
    return BUILD_WITH(import->builder, (Operator)import->variant, &attributes,
                      import_input(import, 0));
}

const ImportRow tensorflow_shared_movement_blocks_imports[] = {
    {"SpaceToBatchND", import_space_to_batch, false},
    {"SpaceToBatch", import_space_to_batch, true},
    {"BatchToSpaceND", import_batch_to_space, false},
    {"BatchToSpace", import_batch_to_space, true},
    {"DepthToSpace", import_depth_and_space, OP_DEPTH_TO_SPACE},
    {"SpaceToDepth", import_depth_and_space, OP_SPACE_TO_DEPTH},
    {0},
};
