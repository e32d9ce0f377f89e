// Norms, PReLU and dropout.
#include "formats/python/write/script.h"

static Verdict call_layer(Script *script, const Node *node, const char *layer) {
    return python_assign(script, node, FORMAT_TEXT(script, "self.%s($0)", layer));
}

// Saves operands 1 and up as `fields`, each reshaped to `shape`.
static void store_operands(Script *script, const Node *node, const char *layer,
                           const char *const *fields, const Shape *shape) {
    if (script->is_trial)
        return;
    int64_t sizes[MAX_RANK];
    shape_required(script->context, shape, sizes, "the size of a layer's weights");
    for (int i = 1; i < node->input_count; i++)
        if (node_input(node, i))
            python_store(script, layer, fields[i - 1],
                         tensor_reshaped(script->context, node_input(node, i)->constant,
                                         shape->rank, sizes));
}

static const char *const *norm_fields(const Script *script) {
    static const char *const pytorch[] = {"weight", "bias", "running_mean", "running_var"};
    static const char *const others[] = {"gamma", "beta", "moving_mean", "moving_variance"};
    return script->framework == PYTORCH ? pytorch : others;
}

// Keras's arguments for a norm that lacks a scale or a bias.
static const char *absent_operands(Script *script, const Node *node) {
    return FORMAT_TEXT(script, "%s%s", node_input(node, 1) ? "" : ", scale=False",
                       node_input(node, 2) ? "" : ", center=False");
}

Verdict python_batch_norm(Script *script, const Node *node) {
    const Shape *shape = value_shape(node_input(node, 0));
    int axis = node->attributes->axis;
    if (!python_has_constants(node, 4) || shape->rank < 2 || shape->rank > 5 ||
        !dim_is_known(shape->dims[axis]))
        return REFUSED(GAP_OTHER);
    const char *channels = python_size(script, shape->dims[axis]);
    const char *constructor =
        PICK(script,
             FORMAT_TEXT(script, "nn.BatchNorm%dd(%s, eps={epsilon})", MAXIMUM(shape->rank - 2, 1),
                         channels),
             "layers.BatchNormalization(axis={axis}, epsilon={epsilon})",
             FORMAT_TEXT(script, "BatchNorm(%s, axis={axis}, epsilon={epsilon})", channels));
    const char *layer = python_layer(script, node, constructor, shape);
    store_operands(script, node, layer, norm_fields(script), &SHAPE(shape->dims[axis]));
    if (script->framework == TENSORFLOW)
        return python_assign(script, node, FORMAT_TEXT(script, "self.%s($0, training)", layer));
    if (script->framework == KERAS || axis == 1)
        return call_layer(script, node, layer);
    return python_assign(
        script, node,
        FORMAT_TEXT(script, "self.%s($0.movedim({axis}, 1)).movedim(1, {axis})", layer));
}

// Whether an operand is absent, or varies along exactly the last axes of x, which are `tail`.
static bool spans_tail(const Value *value, const Shape *tail, int rank) {
    if (!value)
        return true;
    Shape own = shape_padded(value_shape(value), rank);
    Shape wanted = shape_padded(tail, rank);
    return shape_equal(&own, &wanted);
}

Verdict python_layer_norm(Script *script, const Node *node) {
    const Shape *shape = value_shape(node_input(node, 0));
    int first = shape->rank - axes_count(node->attributes->axes);
    Shape tail = shape_without(shape, axes_range(0, first));
    if (script->framework == TENSORFLOW)
        return python_assign(script, node, "layer_normalization($0, $1, $2, {axes}, {epsilon})");
    if (node->attributes->axes != axes_range(first, shape->rank) || !shape_is_known(&tail) ||
        !tail.rank || !python_has_constants(node, 2) ||
        !spans_tail(node_input(node, 1), &tail, shape->rank) ||
        !spans_tail(node_input(node, 2), &tail, shape->rank) ||
        (script->framework == PYTORCH && node_input(node, 2) && !node_input(node, 1)))
        return REFUSED(GAP_OTHER);
    const char *parts = node_input(node, 1) ? ", bias=False" : ", elementwise_affine=False";
    const char *constructor =
        script->framework == PYTORCH
            ? FORMAT_TEXT(script, "nn.LayerNorm(%s, eps={epsilon}%s)", python_shape(script, &tail),
                          node_input(node, 2) ? "" : parts)
            : FORMAT_TEXT(script, "layers.LayerNormalization(axis={axes}, epsilon={epsilon}%s)",
                          absent_operands(script, node));
    const char *layer = python_layer(script, node, constructor, shape);
    store_operands(script, node, layer, norm_fields(script), &tail);
    return call_layer(script, node, layer);
}

Verdict python_group_norm(Script *script, const Node *node) {
    const Value *x = node_input(node, 0);
    Dim channels = value_dim(x, node->attributes->channels_last ? -1 : 1);
    // PyTorch's layer and its twin in `F` raise an error if each group holds just one number.
    Dim groups = dim_of(node->attributes->groups);
    Dim places = shape_product(script->context, value_shape(x), 2, value_rank(x));
    if (script->framework == PYTORCH && dim_at_most(script->context, channels, groups) &&
        dim_range(script->context, places).low <= 1)
        return python_assign(script, node, "torch.group_norm($0, {groups}, $1, $2, {epsilon})");
    if (!dim_is_known(channels) || !python_owns_weights(node) || !node_input(node, 2))
        return script->framework == PYTORCH
                   ? python_assign(script, node, "F.group_norm($0, {groups}, $1, $2, {epsilon})")
                   : REFUSED(GAP_OTHER);
    const char *constructor = script->framework == PYTORCH
                                  ? FORMAT_TEXT(script, "nn.GroupNorm({groups}, %s, eps={epsilon})",
                                                python_size(script, channels))
                                  : "layers.GroupNormalization({groups}, epsilon={epsilon})";
    const char *layer = python_layer(script, node, constructor, value_shape(x));
    store_operands(script, node, layer, norm_fields(script), &SHAPE(channels));
    return call_layer(script, node, layer);
}

// A layer if there is one slope a channel.
Verdict python_prelu(Script *script, const Node *node) {
    const Shape *shape = value_shape(node_input(node, 0));
    if (script->framework == TENSORFLOW || shape->rank < 2 || shape->rank > 4 ||
        !python_owns_weights(node) || !shape_equal(shape, value_shape(node_output(node))) ||
        !element_is_float(node_output(node)->type.element))
        return python_from_template(script, node);
    int axis = script->framework == PYTORCH ? 1 : shape->rank - 1;
    Shape slopes = shape_filled(shape->rank, 1);
    slopes.dims[axis] = shape->dims[axis];
    if (!spans_tail(node_input(node, 1), &slopes, shape->rank))
        return python_from_template(script, node);
    static const char *const shared_axes[] = {"", "shared_axes=[1]", "shared_axes=[1, 2]"};
    const char *constructor =
        script->framework == PYTORCH
            ? FORMAT_TEXT(script, "nn.PReLU(%s)", python_size(script, slopes.dims[axis]))
            : FORMAT_TEXT(script, "layers.PReLU(%s)", shared_axes[shape->rank - 2]);
    const char *layer = python_layer(script, node, constructor, shape);
    const char *field = PICK(script, "weight", "alpha", "");
    Shape stored = shape_without(&slopes, script->framework == PYTORCH ? ~AXIS(1) : AXIS(0));
    store_operands(script, node, layer, &field, &stored);
    return call_layer(script, node, layer);
}

Verdict python_dropout(Script *script, const Node *node) {
    double rate = node->attributes->rate;
    if (!(rate >= 0 && rate < 1) || !element_is_float(node_output(node)->type.element))
        return REFUSED(GAP_OTHER);
    if (script->framework == TENSORFLOW)
        return python_assign(script, node, "tf.nn.dropout($0, {rate}) if training else $0");
    const char *constructor = PICK(script, "nn.Dropout({rate})", "layers.Dropout({rate})", "");
    return call_layer(script, node, python_layer(script, node, constructor, NULL));
}
