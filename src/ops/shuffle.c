// Operators that are a Transpose between two Reshapes.
#include "build/shorthand.h"
#include "ops/rule.h"
#include "ops/window.h"

static Dim divided(Inference *inference, Dim size, int64_t parts, const char *what) {
    Context *context = inference->context;
    REQUIRE(context, parts > 0 && (!dim_is_known(size) || dim_value(size) % parts == 0),
            "%s, %s, can't be divided by %lld", what, dim_text(context, size), (long long)parts);
    return dim_floor_divide(context, size, dim_of(parts));
}

static Value *build_shuffled(Builder *builder, const Node *node, Shape split,
                             Permutation permutation) {
    Value *x = build_reshape(builder, node_input(node, 0), split);
    return build_reshape(builder, build_transpose(builder, x, permutation),
                         *value_shape(node_output(node)));
}

static void infer_blocks(Inference *inference) {
    Context *context = inference->context;
    infer_require_rank(inference, 0, 4, 4, "the input");
    Shape shape = inference->inputs[0]->shape;
    int64_t size = inference->attributes.block_size;
    REQUIRE(context, size > 0, "the blocks have a size of %d", (int)size);
    int channels = channel_axis_of(&inference->attributes, 4);
    for (int i = 1; i < 4; i++) {
        int64_t factor = i == channels ? size * size : size;
        bool shrinks = (i == channels) == (inference->op == OP_DEPTH_TO_SPACE);
        shape.dims[i] = shrinks ? divided(inference, shape.dims[i], factor, "a size")
                                : dim_multiply(context, shape.dims[i], dim_of(factor));
    }
    infer_output(inference, inference->inputs[0]->element, shape);
}

// Both operators relate a deep tensor to a wide one, which split into the same six axes.
static Value *decompose_blocks(Builder *builder, const Node *node) {
    enum { BATCH, DEPTH, HEIGHT, WIDTH, ROW, COLUMN };
    static const Permutation deep_orders[2][2] = {
        {{6, {BATCH, ROW, COLUMN, DEPTH, HEIGHT, WIDTH}},
         {6, {BATCH, DEPTH, ROW, COLUMN, HEIGHT, WIDTH}}},
        {{6, {BATCH, HEIGHT, WIDTH, ROW, COLUMN, DEPTH}},
         {6, {BATCH, HEIGHT, WIDTH, DEPTH, ROW, COLUMN}}},
    };
    static const Permutation wide_orders[2] = {{6, {BATCH, DEPTH, HEIGHT, ROW, WIDTH, COLUMN}},
                                               {6, {BATCH, HEIGHT, ROW, WIDTH, COLUMN, DEPTH}}};
    bool widens = node->op == OP_DEPTH_TO_SPACE, is_last = node->attributes->channels_last;
    const Value *deep = widens ? node_input(node, 0) : node_output(node);
    const Value *wide = widens ? node_output(node) : node_input(node, 0);
    Dim size = dim_of(node->attributes->block_size);
    Shape sizes =
        SHAPE(value_dim(deep, 0), value_dim(wide, is_last ? 3 : 1),
              value_dim(deep, is_last ? 1 : 2), value_dim(deep, is_last ? 2 : 3), size, size);
    Permutation deep_order = deep_orders[is_last][node->attributes->depth_major];
    Permutation from = widens ? deep_order : wide_orders[is_last];
    Permutation to = widens ? wide_orders[is_last] : deep_order;
    return build_shuffled(builder, node, shape_permuted(&sizes, from),
                          permutation_then(permutation_inverse(from), to));
}

const OperatorRule depth_to_space_rule = {.infer = infer_blocks, .decompose = decompose_blocks};
const OperatorRule space_to_depth_rule = {.infer = infer_blocks, .decompose = decompose_blocks};

static void infer_channel_shuffle(Inference *inference) {
    const Type *x = inference->inputs[0];
    divided(inference, x->shape.dims[inference->attributes.axis], inference->attributes.groups,
            "the number of channels");
    infer_output(inference, x->element, x->shape);
}

static Value *decompose_channel_shuffle(Builder *builder, const Node *node) {
    int axis = node->attributes->axis;
    Dim groups = dim_of(node->attributes->groups);
    Shape split = shape_inserted(builder->context, value_shape(node_input(node, 0)), axis, groups);
    split.dims[axis + 1] = dim_floor_divide(builder->context, split.dims[axis + 1], groups);
    return build_shuffled(builder, node, split, permutation_moving(split.rank, axis, axis + 1));
}

const OperatorRule channel_shuffle_rule = {
    .infer = infer_channel_shuffle, .decompose = decompose_channel_shuffle, .axes = AXES_OF_FIRST};
