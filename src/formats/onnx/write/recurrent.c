// RNN, GRU and LSTM.
#include "build/recurrence.h"
#include "formats/onnx/write/writer.h"

// An operand with its gates in ONNX's order.
static Value *in_gate_order(Writer *writer, const Node *node, int index) {
    Value *weights = node_input(node, index);
    if (node->op != OP_LSTM || !weights)
        return weights;
    int64_t count = value_size(weights, 1), *rows = NEW_ARRAY(writer->arena, int64_t, count);
    Shape shape = SIZES(count);
    for (int64_t i = 0; i < count; i++)
        rows[i] = index == RNN_PEEPHOLES ? gate_source("ifo", ONNX_PEEPHOLES, i, count)
                                         : gate_source("ifgo", ONNX_LSTM_GATES, i, count);
    return onnx_move_weights(
        writer, weights, OP_GATHER, ATTRIBUTES(.axis = 1),
        build_integers(onnx_file(writer)->builder, ELEMENT_INT64, &shape, rows));
}

static Edge *write_biases(Writer *writer, const Node *node) {
    Builder *builder = onnx_file(writer)->builder;
    Value *halves[] = {in_gate_order(writer, node, RNN_BIAS),
                       in_gate_order(writer, node, RNN_RECURRENT_BIAS)};
    const Value *given = halves[0] ? halves[0] : halves[1];
    if (!given)
        return NULL;
    for (int i = 0; i < 2; i++) {
        if (!halves[i])
            halves[i] = build_filled(builder, given->type.element, value_shape(given), 0);
        if (value_is_foldable(halves[i]))
            halves[i] = build_folded(builder, halves[i]);
    }
    return onnx_edge(writer, build_concat(builder, halves, 2, 1));
}

static void set_activations(Writer *writer, const Node *node, Edge *y) {
    static const char *const names[] = {"Tanh", "Sigmoid", "Relu", "HardSigmoid", "Affine"};
    const Attributes *attributes = node->attributes;
    bool has_gates = node->op != OP_RNN;
    if (attributes->activation == ACTIVATION_TANH &&
        (!has_gates || attributes->gate_activation == ACTIVATION_SIGMOID))
        return;
    int each_way = node->op == OP_LSTM ? 3 : 1 + has_gates;
    ProtoBytesList list = {0};
    ProtoFloats alphas = {0}, betas = {0}; // only for the activations that take them
    for (int i = 0; i < each_way * recurrence_direction_count(attributes); i++) {
        Activation activation =
            has_gates && i % each_way == 0 ? attributes->gate_activation : attributes->activation;
        PUSH(writer->arena, list, (ProtoBytes){bytes_of_string(names[activation])});
        bool is_hard = activation == ACTIVATION_HARD_SIGMOID;
        if (is_hard || activation == ACTIVATION_IDENTITY) {
            PUSH(writer->arena, alphas, is_hard ? (float)attributes->slope : 1);
            PUSH(writer->arena, betas, is_hard ? 0.5F : 0);
        }
    }
    onnx_add_attribute(writer, y, "activations", ONNX_ATTRIBUTE_STRINGS)->strings = list;
    if (alphas.count) {
        onnx_add_attribute(writer, y, "activation_alpha", ONNX_ATTRIBUTE_FLOATS)->floats = alphas;
        onnx_add_attribute(writer, y, "activation_beta", ONNX_ATTRIBUTE_FLOATS)->floats = betas;
    }
}

static void *write_recurrent(Writer *writer, const Node *node) {
    static const char *const directions[] = {"forward", "reverse", "bidirectional"};
    const Attributes *attributes = node->attributes;
    Edge *y =
        EMIT(writer, export_name(writer, node), onnx_operand(writer, node, RNN_X),
             onnx_edge(writer, in_gate_order(writer, node, RNN_WEIGHTS)),
             onnx_edge(writer, in_gate_order(writer, node, RNN_RECURRENT_WEIGHTS)),
             write_biases(writer, node), onnx_operand_as(writer, node, RNN_LENGTHS, ELEMENT_INT32),
             onnx_operand(writer, node, RNN_FIRST_H), onnx_operand(writer, node, RNN_FIRST_C),
             onnx_edge(writer, in_gate_order(writer, node, RNN_PEEPHOLES)));
    int64_t units = value_size(node_input(node, RNN_RECURRENT_WEIGHTS), 2);
    onnx_set_integer(writer, y, "hidden_size", units);
    onnx_set_text(writer, y, "direction", directions[attributes->direction]);
    if (attributes->limit != 0)
        onnx_set_real(writer, y, "clip", attributes->limit);
    if (attributes->reset_after)
        onnx_set_integer(writer, y, "linear_before_reset", 1);
    set_activations(writer, node, y);
    for (int i = 1; i < node->output_count; i++)
        onnx_define(writer, node->outputs[i], onnx_add_result(writer, y));

    // ONNX gives [time, directions, batch, units].
    const Shape *joined = value_shape(node_output(node));
    bool is_both_ways = attributes->direction == DIRECTION_BOTH;
    Shape shape =
        SHAPE(joined->dims[0], dim_of(is_both_ways ? 2 : 1), joined->dims[1], dim_of(units));
    if (is_both_ways) {
        y = onnx_emit_transpose(writer, y, PERMUTATION(0, 2, 1, 3));
        shape = shape_permuted(&shape, PERMUTATION(0, 2, 1, 3));
    }
    return onnx_emit_reshape(writer, y, &shape, joined);
}

static Verdict check_recurrent(const Target *target, const Node *node) {
    // ONNX Runtime lacks the batch-first layout, and ONNX limits nothing but a gate's whole sum.
    const Attributes *layer = node->attributes;
    return supported_if(!layer->batch_first && layer->cell_limit == 0 && !layer->limits_share,
                        GAP_OPERATOR);
}

const ExportRow onnx_recurrent_exports[] = {
    {OP_RNN, "RNN", FLOATS, write_recurrent, check_recurrent},
    {OP_GRU, "GRU", FLOATS, write_recurrent, check_recurrent},
    {OP_LSTM, "LSTM", FLOATS, write_recurrent, check_recurrent},
    {0},
};
