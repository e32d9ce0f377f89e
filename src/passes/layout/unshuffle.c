// Removing channel shuffles, each of which is a slow Transpose in LiteRT.
//
// A convolution takes its channels in any order if its weights do too. So one that reads from a web
// of shuffles, slices and concatenations can take its channels straight from where they were made.
// When all of a shuffle's users have done so, the shuffle is gone. Only the order of a sum's terms
// changes.
#include "ops/window.h"
#include "passes/layout/layout.h"
#include "passes/legalize/target.h"

#include <stdlib.h>

enum { MOST_VISITS = 256, MOST_STEPS = 128, MOST_CHANNELS = 1 << 14 };

static bool is_plain_conv(const Node *node) {
    return node && node->op == OP_CONV && !node_is_quantized(node) &&
           node_input(node, 1)->constant && (!node_input(node, 2) || node_input(node, 2)->constant);
}

static bool mixes_all_channels(const Node *node) {
    return is_plain_conv(node) && node->attributes->groups == 1;
}

// A depthwise convolution passes the order of its channels on to the one that follows.
static bool passes_order_on(const Node *node) {
    const Node *next = is_plain_conv(node) ? value_only_user(node_output(node)) : NULL;
    return mixes_all_channels(next) && node->attributes->groups > 1 &&
           layer_channel_axis(next) == layer_channel_axis(node) &&
           value_size(node_input(node, 1), 0) == node->attributes->groups &&
           value_size(node_input(node, 1), 1) == 1;
}

// Whether the node only selects and reorders along `axis`.
static bool moves_channels(const Node *node, int axis) {
    if (!node || node_is_quantized(node) || !operator_has(node->op, COPIES))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!node_input(node, i) || axis >= value_rank(node_input(node, i)) ||
            !dim_is_known(value_dim(node_input(node, i), axis)))
            return false;
    if (node->op != OP_SLICE)
        return (node->op == OP_CHANNEL_SHUFFLE || node->op == OP_CONCAT || node->op == OP_SPLIT) &&
               node->attributes->axis == axis &&
               attributes_are_known(node->attributes, operators[OP_SPLIT].attributes);
    const Attributes *slice = node->attributes;
    bool moves = dim_is_known(slice->starts.dims[axis]) && dim_is_known(slice->shape.dims[axis]);
    for (int i = 0; i < slice->shape.rank; i++)
        moves &= dim_is(slice->steps.dims[i], 1) &&
                 (i == axis || dim_equal(slice->shape.dims[i], value_dim(node_input(node, 0), i)));
    return moves;
}

// Whether only convolutions that take any order depend on the node's results.
static bool can_dissolve(const Node *node, int axis, int *visits) {
    FOR_EACH_RESULT (result, node) {
        FOR_EACH_USE (use, result) {
            const Node *user = use->node;
            bool absorbs = (mixes_all_channels(user) || passes_order_on(user)) &&
                           layer_channel_axis(user) == axis;
            if (++*visits > MOST_VISITS ||
                !(absorbs || (moves_channels(user, axis) && can_dissolve(user, axis, visits))))
                return false;
        }
    }
    return true;
}

// Where one of a convolution's input channels was made.
typedef struct {
    Value *source;
    int64_t channel;
    int64_t position; // in the convolution's input
} Strand;

// Follows the strand back through one node that moves channels.
static void step_back(Strand *strand, const Node *node, int axis) {
    int operand = 0;
    if (node->op == OP_CHANNEL_SHUFFLE) {
        int64_t groups = node->attributes->groups;
        strand->channel = strand->channel % groups * (value_size(strand->source, axis) / groups) +
                          strand->channel / groups;
    } else if (node->op == OP_SLICE) {
        strand->channel += dim_value(node->attributes->starts.dims[axis]);
    } else if (node->op == OP_SPLIT) {
        for (int i = 0; node->outputs[i] != strand->source; i++)
            strand->channel += value_size(node->outputs[i], axis);
    } else {
        while (strand->channel >= value_size(node_input(node, operand), axis))
            strand->channel -= value_size(node_input(node, operand++), axis);
    }
    strand->source = node_input(node, operand);
}

// Whether the channels of `value` can be followed back further. `verdicts` remembers the answers.
static bool can_follow(Map *verdicts, const Value *value, int axis) {
    static const bool answers[] = {false, true};
    const Node *node = value->producer;
    void **verdict = map_slot(verdicts, KEY_OF(node));
    if (!*verdict)
        *verdict =
            (void *)&answers[moves_channels(node, axis) && can_dissolve(node, axis, &(int){0})];
    return *(const bool *)*verdict;
}

// Returns whether any strand passes a shuffle.
static bool trace(Arena *arena, Value *x, int axis, Strand *strands, int64_t count) {
    Map verdicts = {.arena = arena};
    bool is_shuffled = false;
    for (int64_t i = 0; i < count; i++) {
        strands[i] = (Strand){x, i, i};
        for (int step = 0; step < MOST_STEPS && can_follow(&verdicts, strands[i].source, axis);
             step++) {
            is_shuffled |= strands[i].source->producer->op == OP_CHANNEL_SHUFFLE;
            step_back(&strands[i], strands[i].source->producer, axis);
        }
    }
    return is_shuffled;
}

static int compare_strands(const void *first, const void *second) {
    const Strand *a = first, *b = second;
    if (a->source != b->source)
        return a->source->id - b->source->id;
    return (int)(a->channel != b->channel ? a->channel - b->channel : a->position - b->position);
}

// The sorted strands side by side, as few slices as possible.
static Value *build_strands(Builder *builder, Arena *arena, const Strand *strands, int64_t count,
                            int axis) {
    Values runs = {0};
    for (int64_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && strands[end].source == strands[first].source &&
               strands[end].channel == strands[end - 1].channel + 1)
            end++;
        PUSH(arena, runs,
             build_slice(builder, strands[first].source, axis, dim_of(strands[first].channel),
                         dim_of(end - first)));
    }
    return build_concat(builder, runs.items, (int)runs.count, axis);
}

// The convolution on `x`, with `axis` of its weights, and of its bias if that is 0, put in `order`.
static Value *build_reordered(Builder *builder, const Node *conv, Value *x, Value *order,
                              int axis) {
    NodeSpec spec = node_spec(conv);
    Value **operands = spec.inputs;
    operands[0] = x;
    for (int i = 1; i < (axis == 0 && operands[2] ? 3 : 2); i++)
        operands[i] = BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = axis), operands[i], order);
    return build_node(builder, &spec);
}

static Value *read_unshuffled(Builder *builder, Node *node) {
    if (!mixes_all_channels(node) || !builder->graph->operator_counts[OP_CHANNEL_SHUFFLE])
        return NULL;
    const Node *depthwise =
        passes_order_on(node_input(node, 0)->producer) ? node_input(node, 0)->producer : NULL;
    Value *x = node_input(depthwise ? depthwise : node, 0), *result = NULL;
    int axis = layer_channel_axis(node);
    int64_t count = value_size(node_input(node, 1), 1);
    if (count > MOST_CHANNELS || !moves_channels(x->producer, axis) ||
        !dim_is(value_dim(x, axis), count))
        return NULL;
    Arena *arena = arena_create(builder->context);
    Strand *strands = NEW_ARRAY(arena, Strand, count);
    if (trace(arena, x, axis, strands, count)) {
        qsort(strands, (size_t)count, sizeof *strands, compare_strands);
        int64_t *positions = NEW_ARRAY(arena, int64_t, count);
        for (int64_t i = 0; i < count; i++)
            positions[i] = strands[i].position;
        Value *order = build_integers(builder, ELEMENT_INT32, &SHAPE(dim_of(count)), positions);
        x = build_strands(builder, arena, strands, count, axis);
        result = build_reordered(builder, node,
                                 depthwise ? build_reordered(builder, depthwise, x, order, 0) : x,
                                 order, 1);
    }
    arena_destroy(arena);
    return result;
}

const RewriteRule unshuffle_rules[] = {{OP_CONV, read_unshuffled}, {0}};
