// Writes convolutions and pools.
#include "formats/coreml/write/writer.h"

bool coreml_has_stored_bias(const Node *node) {
    return !node_input(node, 2) || coreml_is_weight(node_input(node, 2));
}

static Operand *window_pads(Writer *writer, const Node *node) {
    int pads[2 * MAX_SPATIAL_RANK], count = 0;
    for (int axis = 0; axis < node_spatial_rank(node); axis++) {
        pads[count++] = node->attributes->pads_before[axis];
        pads[count++] = node->attributes->pads_after[axis];
    }
    return coreml_integers(writer, pads, count);
}

static Operand *pad_type(Writer *writer, const Node *node) {
    return coreml_string(writer, node->attributes->padding == PADDING_EXPLICIT ? "custom" : "same");
}

static Verdict check_conv(const Target *target, const Node *node) {
    const Attributes *attributes = node->attributes;
    bool is_transposed = node->op == OP_CONV_TRANSPOSE, is_dilated = false;
    if (attributes->padding == PADDING_SAME_LOWER ||
        (is_transposed && attributes->padding != PADDING_EXPLICIT))
        return REFUSED(GAP_PADDING);
    for (int axis = 0; axis < node_spatial_rank(node); axis++) {
        if (attributes->pads_before[axis] < 0 || attributes->pads_after[axis] < 0)
            return REFUSED(GAP_PADDING);
        is_dilated |= attributes->dilations[axis] > 1;
    }
    const Value *weights = node_input(node, 1);
    if (is_transposed ? !weights->constant
                      : !coreml_is_weight(weights) && (is_dilated || node_spatial_rank(node) == 3))
        return REFUSED(GAP_OPERATOR, "not with computed weights");
    return supported_if(coreml_has_stored_bias(node), GAP_BIAS);
}

static void *write_conv(Writer *writer, const Node *node) {
    const Attributes *attributes = node->attributes;
    int rank = node_spatial_rank(node);
    Tensor swapped;
    if (node->op == OP_CONV_TRANSPOSE)
        swapped = weights_with_inputs_first(writer->context, node_input(node, 1)->constant,
                                            attributes->groups);
    Operand *weights = node->op == OP_CONV_TRANSPOSE ? coreml_tensor(writer, &swapped)
                                                     : coreml_input(writer, node, 1);
    return EMIT_FOR(writer, export_name(writer, node), node, {"weight", weights},
                    {"bias", coreml_input(writer, node, 2)},
                    {"strides", coreml_integers(writer, attributes->strides, rank)},
                    {"dilations", coreml_integers(writer, attributes->dilations, rank)},
                    {"groups", coreml_integer(writer, attributes->groups)},
                    {"pad_type", pad_type(writer, node)}, {"pad", window_pads(writer, node)});
}

static Verdict check_pool(const Target *target, const Node *node) {
    const Attributes *pool = node->attributes;
    bool fits = pool->padding != PADDING_SAME_LOWER;
    for (int axis = 0; axis < node_spatial_rank(node); axis++) {
        if (pool->dilations[axis] > 1)
            return REFUSED(GAP_OPERATOR);
        fits &= MAXIMUM(pool->pads_before[axis], pool->pads_after[axis]) < pool->kernel[axis];
        // Core ML rounds up only with even padding, and not in three dimensions.
        fits &= !pool->ceil_mode ||
                (pool->pads_before[axis] == pool->pads_after[axis] && node_spatial_rank(node) < 3 &&
                 pool->padding == PADDING_EXPLICIT && pool->reduction == REDUCTION_MAXIMUM &&
                 pool->strides[axis] <= pool->kernel[axis]);
    }
    return supported_if(fits, GAP_PADDING);
}

static void *write_pool(Writer *writer, const Node *node) {
    const Attributes *pool = node->attributes;
    bool is_mean = pool->reduction == REDUCTION_MEAN;
    int rank = node_spatial_rank(node);
    return EMIT_FOR(writer, is_mean ? "avg_pool" : export_name(writer, node), node,
                    {"kernel_sizes", coreml_integers(writer, pool->kernel, rank)},
                    {"strides", coreml_integers(writer, pool->strides, rank)},
                    {"pad_type", pad_type(writer, node)}, {"pad", window_pads(writer, node)},
                    {"ceil_mode", coreml_flag(writer, pool->ceil_mode)},
                    {"exclude_padding_from_average",
                     is_mean ? coreml_flag(writer, !pool->counts_padding) : NULL});
}

const ExportRow coreml_window_exports[] = {
    {OP_CONV, "conv", REALS, write_conv, check_conv},
    {OP_CONV_TRANSPOSE, "conv_transpose", REALS, write_conv, check_conv},
    {OP_POOL, "max_pool", REALS, write_pool, check_pool},
    {0},
};
