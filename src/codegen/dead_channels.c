// A channel is dead if the layer that reads it has only zero weights for it, or if it holds the
// zero point whatever the input. Either way it adds nothing to any sum, so no rounding changes.
// Floats are left alone, since zero times an infinity is not nothing.
#include "codegen/dead_channels.h"

#include "codegen/byte_arithmetic.h"
#include "codegen/program.h"

// Kernels take channels in such steps, so fewer would save nothing.
enum { CHANNEL_STEP = 8, LONGEST_PATH = 8 };

// From the layer that makes the channels, through nodes that treat each by itself, up to but
// without the layer that reads them.
typedef struct {
    Node *nodes[LONGEST_PATH];
    int first;
} Path;

typedef VECTOR(int64_t) Channels;

static bool is_integer_layer(const Node *node) {
    return (node->op == OP_DENSE || (node->op == OP_CONV && node->attributes->channels_last)) &&
           program_runs_integer_layer(node);
}

static bool mixes_channels(const Node *node) {
    return is_integer_layer(node) && (node->op == OP_DENSE || node->attributes->groups == 1);
}

static bool keeps_channels_apart(const Node *node) {
    const Value *x = node_input(node, 0), *y = node_output(node);
    if (node->op == OP_CLIP)
        return type_equal(&x->type, &y->type);
    return node->op == OP_CONV && is_integer_layer(node) &&
           node->attributes->groups == value_size(x, -1) && value_size(y, -1) == value_size(x, -1);
}

static bool find_path(const Node *reader, Path *path) {
    const Value *x = node_input(reader, 0);
    for (path->first = LONGEST_PATH - 1; path->first >= 0; path->first--) {
        Node *node = path->nodes[path->first] = x->producer;
        if (!node || !match_private(x, node->op))
            return false;
        if (!keeps_channels_apart(node))
            return mixes_channels(node);
        x = node_input(node, 0);
    }
    return false;
}

// For each channel, the stored numbers that it can hold at the end of the path.
static const NnBytes *channel_ranges(Arena *arena, const Path *path, int64_t channels) {
    NnBytes *ranges = NEW_ARRAY(arena, NnBytes, channels);
    for (int i = path->first; i < LONGEST_PATH; i++) {
        const Node *node = path->nodes[i];
        IntegerLayer layer =
            node->op == OP_CLIP ? (IntegerLayer){0} : integer_layer_of(arena, node);
        Bounds bounds = {(float)node->attributes->low, (float)node->attributes->high};
        NnBytes clip =
            bytes_within(node_output(node), bounds, node_output(node)->graph->rounds_once);
        for (int64_t c = 0; c < channels; c++) {
            NnBytes x = i == path->first ? bytes_of_type(layer.x) : ranges[c];
            ranges[c] = node->op == OP_CLIP
                            ? (NnBytes){x.zero, nn_within(x.low, clip.low, clip.high),
                                        nn_within(x.high, clip.low, clip.high)}
                            : integer_channel_range(&layer, c, x);
        }
    }
    return ranges;
}

static bool has_weight_for(Arena *arena, const Value *weights, int64_t channel) {
    Tensor part = tensor_sliced(weights->constant, 1, channel, 1, 1);
    const int32_t *numbers = tensor_array(arena, &part, ELEMENT_INT32);
    for (int64_t i = 0, count = tensor_count(&part); i < count; i++)
        if (numbers[i] != weights->type.quantization->zero_points[0])
            return true;
    return false;
}

// The live channels, and as many dead ones as fill them up to a whole step.
static Channels kept_channels(Arena *arena, const Path *path, const Node *reader) {
    int64_t channels = value_size(node_input(reader, 0), -1), live = 0;
    const NnBytes *ranges = channel_ranges(arena, path, channels);
    bool *is_live = NEW_ARRAY(arena, bool, channels);
    for (int64_t c = 0; c < channels; c++)
        live += is_live[c] =
            (ranges[c].low != ranges[c].zero || ranges[c].high != ranges[c].zero) &&
            has_weight_for(arena, node_input(reader, 1), c);
    int64_t spare = nn_blocks(MAXIMUM(live, 1), CHANNEL_STEP) * CHANNEL_STEP - live;
    Channels kept = {0};
    for (int64_t c = 0; c < channels; c++)
        if (is_live[c] || spare-- > 0)
            PUSH(arena, kept, c);
    return kept;
}

// Of a constant, which may be absent.
static Value *kept_part(Builder *builder, const Value *value, int axis, const Channels *kept) {
    if (!value)
        return NULL;
    Builder eager = *builder;
    eager.folds_everything = true;
    Value *part = BUILD_WITH(
        &eager, OP_GATHER, ATTRIBUTES(.axis = axis), build_constant(&eager, value->constant),
        build_integers(&eager, ELEMENT_INT64, &SHAPE(dim_of((int64_t)kept->count)), kept->items));
    if (!value->type.quantization)
        return part;
    Quantization quantization = *value->type.quantization;
    if (quantization.axis == axis) {
        float *scales = NEW_ARRAY(builder->context->arena, float, kept->count);
        for (size_t i = 0; i < kept->count; i++)
            scales[i] = quantization.scales[kept->items[i]];
        quantization.scales = scales;
        quantization.count = kept->count; // the zero points are all the same
    }
    return build_quantized_constant(builder, part->constant,
                                    quantization_create(builder->context, &quantization));
}

// A node of the path, for the kept channels of `x`.
static Value *build_narrower(Builder builder, const Node *node, Value *x, const Channels *kept) {
    builder.provenance = node->provenance;
    if (node->op == OP_CLIP)
        return build_like(&builder, node, NULL, x);
    Attributes attributes = *node->attributes;
    attributes.groups = keeps_channels_apart(node) ? (int)kept->count : attributes.groups;
    Value *weights = kept_part(&builder, node_input(node, 1), 0, kept);
    return build_node(
        &builder,
        &(NodeSpec){node->op,
                    OPERANDS(x, weights, kept_part(&builder, node_input(node, 2), 0, kept)),
                    &attributes, node_output(node)->type.quantization});
}

static Value *drop_dead_channels(Builder *builder, Node *reader) {
    Path path;
    if (!mixes_channels(reader) || !find_path(reader, &path))
        return NULL;
    Arena *arena = arena_create(builder->context);
    Channels kept = kept_channels(arena, &path, reader);
    Value *result = NULL;
    if ((int64_t)kept.count < value_size(node_input(reader, 0), -1)) {
        Value *x = node_input(path.nodes[path.first], 0);
        for (int i = path.first; i < LONGEST_PATH; i++)
            x = build_narrower(*builder, path.nodes[i], x, &kept);
        Value *weights = kept_part(builder, node_input(reader, 1), 1, &kept);
        result = build_node(
            builder, &(NodeSpec){reader->op, OPERANDS(x, weights, node_input(reader, 2)),
                                 reader->attributes, node_output(reader)->type.quantization});
    }
    arena_destroy(arena);
    return result;
}

const RewriteRule dead_channel_rules[] = {
    {OP_CONV, drop_dead_channels}, {OP_DENSE, drop_dead_channels}, {0}};
