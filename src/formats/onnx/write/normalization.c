// Softmax and the norms.
#include "ops/normalization.h"
#include "formats/onnx/write/writer.h"

#include <float.h>

// The last axis is written as -1 where that is allowed, since the runtimes' patterns look for it.
static Edge *with_first_axis(Writer *writer, const Node *node, Edge *y) {
    int axis = axes_first(node->attributes->axes);
    bool is_last = axis == value_rank(node_input(node, 0)) - 1;
    return onnx_set_integer(writer, y, "axis",
                            is_last && onnx_opset(writer->target) >= 11 ? -1 : axis);
}

static void *write_along_one_axis(Writer *writer, const Node *node) {
    return with_first_axis(writer, node, onnx_emit_plainly(writer, node));
}

// Before opset 13, Softmax also covers all the axes after its own.
static Verdict check_softmax(const Target *target, const Node *node) {
    Axes axes = node->attributes->axes;
    if (!axes)
        return REFUSED(GAP_OPERATOR);
    bool is_last = axes_first(axes) == value_rank(node_input(node, 0)) - 1;
    return supported_if(is_last || (axes_count(axes) == 1 && onnx_opset(target) >= 13), GAP_LAYOUT);
}

static Verdict check_l2_normalize(const Target *target, const Node *node) {
    return supported_if(axes_count(node->attributes->axes) == 1 &&
                            node->attributes->epsilon <= FLT_MIN,
                        GAP_OPERATOR);
}

static Edge *with_epsilon(Writer *writer, const Node *node, Edge *y) {
    return onnx_set_real(writer, y, "epsilon", node->attributes->epsilon);
}

static void *write_batch_norm(Writer *writer, const Node *node) {
    return with_epsilon(writer, node, onnx_emit_plainly(writer, node));
}

static Verdict check_batch_norm(const Target *target, const Node *node) {
    return supported_if(node->attributes->axis == 1, GAP_OPERATOR);
}

// A scale or bias with exactly `shape`, which holds `neutral` if the node has none.
static Edge *write_parameter(Writer *writer, const Node *node, int index, const Shape *shape,
                             double neutral) {
    Builder *builder = onnx_file(writer)->builder;
    Value *given = node_input(node, index);
    if (!given)
        given = build_scalar(builder, node_output(node)->type.element, neutral);
    if (value_rank(given) > shape->rank)
        given = build_squeeze(builder, given, axes_range(0, value_rank(given) - shape->rank));
    if (shape_equal(value_shape(given), shape))
        return onnx_edge(writer, given);
    given = build_expand(builder, given, *shape);
    Value *folded = build_folded(builder, given);
    return onnx_edge(writer, folded ? folded : given);
}

static void *write_layer_norm(Writer *writer, const Node *node) {
    Shape shape = shape_without(value_shape(node_output(node)),
                                axes_range(0, axes_first(node->attributes->axes)));
    Edge *y = EMIT(writer, export_name(writer, node), onnx_operand(writer, node, 0),
                   write_parameter(writer, node, 1, &shape, 1),
                   node_input(node, 2) ? write_parameter(writer, node, 2, &shape, 0) : NULL);
    return with_epsilon(writer, node, with_first_axis(writer, node, y));
}

static Verdict check_layer_norm(const Target *target, const Node *node) {
    Axes axes = node->attributes->axes;
    const Value *x = node_input(node, 0);
    if (!axes || x->type.element == ELEMENT_FLOAT64 || !norm_scales_own_axes(node))
        return REFUSED(GAP_OPERATOR);
    return supported_if(axes == axes_range(axes_first(axes), value_rank(x)), GAP_LAYOUT);
}

static bool is_instance_norm(const Node *node) {
    return dim_is(value_dim(node_input(node, 0), node->attributes->channels_last ? -1 : 1),
                  node->attributes->groups);
}

static void *write_group_norm(Writer *writer, const Node *node) {
    Shape channels = SHAPE(value_dim(node_input(node, 0), 1));
    Edge *y = EMIT(writer, is_instance_norm(node) ? "InstanceNormalization" : "GroupNormalization",
                   onnx_operand(writer, node, 0), write_parameter(writer, node, 1, &channels, 1),
                   write_parameter(writer, node, 2, &channels, 0));
    if (!is_instance_norm(node))
        onnx_set_integer(writer, y, "num_groups", node->attributes->groups);
    return with_epsilon(writer, node, y);
}

static Verdict check_group_norm(const Target *target, const Node *node) {
    return supported_if(value_rank(node_input(node, 0)) >= 3 &&
                            (is_instance_norm(node) || onnx_opset(target) >= 21),
                        GAP_OPERATOR);
}

static void *write_local_response_norm(Writer *writer, const Node *node) {
    Edge *y = onnx_emit_plainly(writer, node);
    onnx_set_integer(writer, y, "size", node->attributes->neighbours);
    onnx_set_real(writer, y, "alpha", node->attributes->strength);
    onnx_set_real(writer, y, "beta", node->attributes->exponent);
    return onnx_set_real(writer, y, "bias", node->attributes->epsilon);
}

static Verdict check_local_response_norm(const Target *target, const Node *node) {
    const Attributes *attributes = node->attributes;
    return supported_if(value_rank(node_input(node, 0)) == 4 && attributes->neighbours % 2 &&
                            attributes->strength > 0 && attributes->exponent > 0,
                        GAP_OPERATOR);
}

const ExportRow onnx_normalization_exports[] = {
    {OP_SOFTMAX, "Softmax", REALS, write_along_one_axis, check_softmax},
    {OP_LOG_SOFTMAX, "LogSoftmax", REALS, write_along_one_axis, check_softmax},
    {OP_L2_NORMALIZE, "LpNormalization", REALS, write_along_one_axis, check_l2_normalize},
    {OP_BATCH_NORM, "BatchNormalization", REALS, write_batch_norm, check_batch_norm},
    {OP_LAYER_NORM, "LayerNormalization", REALS, write_layer_norm, check_layer_norm, 17},
    {OP_RMS_NORM, "RMSNormalization", REALS, write_layer_norm, check_layer_norm, 23},
    {OP_GROUP_NORM, "GroupNormalization", FLOATS, write_group_norm, check_group_norm},
    {OP_LOCAL_RESPONSE_NORM, "LRN", FLOATS, write_local_response_norm, check_local_response_norm},
    {0},
};
