// Convolutions and pools.
#include "ops/window.h"
#include "formats/onnx/write/writer.h"

static int kernel_size(const Node *node, int index) {
    return operator_has(node->op, WEIGHTED) ? (int)value_size(node_input(node, 1), 2 + index)
                                            : node->attributes->kernel[index];
}

static Edge *with_window(Writer *writer, const Node *node, Edge *y) {
    const Attributes *attributes = node->attributes;
    int rank = node_spatial_rank(node), kernel[MAX_SPATIAL_RANK] = {0},
        pads[2 * MAX_SPATIAL_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        kernel[i] = kernel_size(node, i);
        pads[i] = attributes->pads_before[i];
        pads[rank + i] = MAXIMUM(attributes->pads_after[i], 0);
    }
    onnx_set_integers(writer, y, "kernel_shape", kernel, rank);
    onnx_set_integers(writer, y, "strides", attributes->strides, rank);
    if (window_is_dilated(node->attributes))
        onnx_set_integers(writer, y, "dilations", attributes->dilations, rank);
    if (attributes->groups > 1)
        onnx_set_integer(writer, y, "group", attributes->groups);
    if (attributes->ceil_mode)
        onnx_set_integer(writer, y, "ceil_mode", 1);
    if (attributes->padding == PADDING_EXPLICIT)
        return onnx_set_integers(writer, y, "pads", pads, 2 * rank);
    return onnx_set_text(writer, y, "auto_pad",
                         attributes->padding == PADDING_SAME_UPPER ? "SAME_UPPER" : "SAME_LOWER");
}

// ONNX Runtime's SAME knows no dilation, and lets the padding become negative.
static Verdict check_window(const Target *target, const Node *node) {
    const Attributes *attributes = node->attributes;
    if (operator_has(node->op, WEIGHTED)) {
        // A model may compute its own filters, and any number of them.
        Axes any = node->op == OP_CONV && attributes->groups == 1 ? AXIS(0) : 0;
        Shape filter = shape_without(value_shape(node_input(node, 1)), any);
        if (!shape_is_known(&filter))
            return REFUSED(GAP_FREE_SIZE);
    }
    for (int i = 0; attributes->padding != PADDING_EXPLICIT && i < node_spatial_rank(node); i++)
        if (window_is_dilated(node->attributes) || kernel_size(node, i) < attributes->strides[i])
            return REFUSED(GAP_PADDING);
    return SUPPORTED;
}

static void *write_conv(Writer *writer, const Node *node) {
    return with_window(writer, node, onnx_emit_plainly(writer, node));
}

// From [outputs, inputs / groups, kernel...] to [inputs, outputs / groups, kernel...].
static Value *swap_channels(Writer *writer, Value *weights, int groups) {
    Shape shape = *value_shape(weights);
    int64_t outputs = value_size(weights, 0) / groups, inputs = value_size(weights, 1);
    if (outputs == 1 && inputs == 1)
        return weights;
    if (groups == 1)
        return onnx_move_weights(writer, weights, OP_TRANSPOSE,
                                 ATTRIBUTES(.permutation = permutation_moving(shape.rank, 0, 1)),
                                 NULL);
    Dim taps = shape_product(writer->context, &shape, 2, shape.rank);
    Shape grouped = SHAPE(dim_of(groups), dim_of(outputs), dim_of(inputs), taps);
    weights = onnx_move_weights(writer, weights, OP_RESHAPE, ATTRIBUTES(.shape = grouped), NULL);
    weights = onnx_move_weights(writer, weights, OP_TRANSPOSE,
                                ATTRIBUTES(.permutation = PERMUTATION(0, 2, 1, 3)), NULL);
    shape.dims[0] = dim_of(inputs * groups);
    shape.dims[1] = dim_of(outputs);
    return onnx_move_weights(writer, weights, OP_RESHAPE, ATTRIBUTES(.shape = shape), NULL);
}

static void *write_conv_transpose(Writer *writer, const Node *node) {
    Value *weights = swap_channels(writer, node_input(node, 1), node->attributes->groups);
    Edge *y = EMIT(writer, "ConvTranspose", onnx_operand(writer, node, 0),
                   onnx_edge(writer, weights), onnx_operand(writer, node, 2));
    int extension[MAX_SPATIAL_RANK] = {0};
    bool is_extended = false;
    for (int i = 0; i < node_spatial_rank(node); i++) {
        extension[i] = MAXIMUM(-node->attributes->pads_after[i], 0);
        is_extended |= extension[i] > 0;
    }
    if (is_extended)
        onnx_set_integers(writer, y, "output_padding", extension, node_spatial_rank(node));
    return with_window(writer, node, y);
}

static Verdict check_conv_transpose(const Target *target, const Node *node) {
    const Attributes *attributes = node->attributes;
    // Opset 11 changed the side to which SAME gives an odd pixel.
    if (attributes->padding != PADDING_EXPLICIT && onnx_opset(target) < 11)
        return REFUSED(GAP_PADDING);
    for (int i = 0; i < node_spatial_rank(node); i++)
        if (attributes->pads_before[i] < 0 || -attributes->pads_after[i] >= attributes->strides[i])
            return REFUSED(GAP_PADDING);
    return check_window(target, node);
}

static void *write_pool(Writer *writer, const Node *node) {
    bool is_mean = node->attributes->reduction == REDUCTION_MEAN;
    Edge *y = EMIT(writer, is_mean ? "AveragePool" : "MaxPool", onnx_operand(writer, node, 0));
    if (is_mean && node->attributes->counts_padding)
        onnx_set_integer(writer, y, "count_include_pad", 1);
    return with_window(writer, node, y);
}

// Before opset 22, ONNX's own shape rule keeps a last window that starts past the input.
static bool drops_last_window(const Node *node, int index) {
    const Attributes *attributes = node->attributes;
    Dim size = value_dim(node_input(node, 0), 2 + index);
    if (!dim_is_known(size))
        return false;
    int64_t span = (int64_t)(attributes->kernel[index] - 1) * attributes->dilations[index] + 1;
    int64_t covered = (value_size(node_output(node), 2 + index) - 1) * attributes->strides[index];
    return covered + span <
           dim_value(size) + attributes->pads_before[index] + attributes->pads_after[index];
}

static Verdict check_pool(const Target *target, const Node *node) {
    int opset = onnx_opset(target);
    const Attributes *attributes = node->attributes;
    bool is_mean = attributes->reduction == REDUCTION_MEAN;
    unsigned ordered = opset >= 12 ? REALS | BYTES : REALS;
    Verdict verdict = verdict_on_element(node_input(node, 0), is_mean ? FLOATS : ordered);
    if (verdict.gap != GAP_NONE)
        return verdict;
    if (window_is_dilated(node->attributes) && opset < (is_mean ? 19 : 10))
        return REFUSED(GAP_OPERATOR);
    if (attributes->ceil_mode && opset < 10)
        return REFUSED(GAP_PADDING, .substitute = onnx_overhang_as_padding);
    if (attributes->ceil_mode && is_mean && attributes->counts_padding && opset < 19)
        return REFUSED(GAP_PADDING);
    for (int i = 0; i < node_spatial_rank(node); i++)
        if (MAXIMUM(attributes->pads_before[i], attributes->pads_after[i]) >=
                attributes->kernel[i] ||
            (attributes->ceil_mode && opset < 22 && drops_last_window(node, i)))
            return REFUSED(GAP_PADDING);
    return check_window(target, node);
}

// ONNX counts positions through all channels.
static void *write_arg_max_pool(Writer *writer, const Node *node) {
    const Shape *shape = value_shape(node_input(node, 0));
    Edge *positions = onnx_add_result(writer, write_pool(writer, node));
    Dim plane = shape_product(writer->context, shape, 2, shape->rank);
    Edge *size = export_sizes(writer, &plane, 1);
    return onnx_opset(writer->target) >= 10 ? EMIT(writer, "Mod", positions, size)
                                            : onnx_emit_remainder(writer, positions, size);
}

const ExportRow onnx_window_exports[] = {
    {OP_CONV, "Conv", FLOATS, write_conv, check_window},
    {OP_CONV_TRANSPOSE, "ConvTranspose", FLOATS, write_conv_transpose, check_conv_transpose},
    {OP_POOL, "MaxPool", 0, write_pool, check_pool},
    {OP_ARG_MAX_POOL, "MaxPool", 0, write_arg_max_pool, check_pool},
    {0},
};
