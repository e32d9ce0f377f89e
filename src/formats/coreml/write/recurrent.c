// Writes recurrent layers. Those that Core ML's own can't express are built from simpler nodes.
#include "build/recurrence.h"
#include "export/operands.h"
#include "formats/coreml/write/writer.h"

// Core ML's GRU resets the state before the recurrent product, and so is not PyTorch's.
static Verdict check_recurrent(const Target *target, const Node *node) {
    const Attributes *layer = node->attributes;
    bool fits = (layer->activation == ACTIVATION_TANH ||
                 (node->op == OP_RNN && layer->activation == ACTIVATION_RELU)) &&
                (node->op == OP_RNN || layer->gate_activation == ACTIVATION_SIGMOID) &&
                !layer->reset_after && layer->limit == 0 && layer->cell_limit == 0 &&
                !node_input(node, RNN_LENGTHS) && !node_input(node, RNN_PEEPHOLES);
    for (int i = RNN_WEIGHTS; i <= RNN_RECURRENT_BIAS; i++)
        fits &= !node_input(node, i) || node_input(node, i)->constant;
    return supported_if(fits, GAP_OPERATOR);
}

// One direction of the sum of the operands `first` to `last`; NULL if there is no such direction.
static Operand *gate_constant(Writer *writer, const Node *node, int first, int last,
                              int direction) {
    if (direction >= recurrence_direction_count(node->attributes))
        return NULL;
    Tensor sum = recurrence_constant(node, first, last, direction, coreml_gate_order(node->op));
    return coreml_tensor(writer, &sum);
}

static Operand *swapped(Writer *writer, Operand *x) {
    return coreml_transpose(writer, x, PERMUTATION(1, 0, 2));
}

static Operand *reversed(Writer *writer, Operand *x) {
    return EMIT(writer, "reverse", x->type, {"x", x}, {"axes", coreml_axes(writer, AXIS(0))});
}

// Some adjacent directions of a layer, which one operation computes.
typedef struct {
    int first, count;
} Directions;

// Core ML's states are [batch, directions * units].
static Operand *first_state(Writer *writer, const Node *node, int index, Directions ways,
                            Type type) {
    Operand *state = coreml_input(writer, node, index);
    if (!state)
        return EMIT(writer, "fill", type, {"shape", export_sizes(writer, type.shape.dims, 2)},
                    {"value", coreml_real(writer, 0)});
    if (!dim_is(state->type.shape.dims[0], ways.count))
        state = coreml_slice(writer, state, 0, ways.first, ways.count);
    return coreml_reshape(writer, ways.count > 1 ? swapped(writer, state) : state, type.shape);
}

// Gives y and the last states, in the node's own layouts but with time first.
static Operand *emit_layer(Writer *writer, const Node *node, Operand *x, Directions ways) {
    bool is_lstm = node->op == OP_LSTM, is_both = ways.count == 2;
    bool is_backward = ways.first == 1 || node->attributes->direction == DIRECTION_BACKWARD;
    Dim time = x->type.shape.dims[0], batch = x->type.shape.dims[1];
    int64_t units = value_size(node_input(node, RNN_RECURRENT_WEIGHTS), 2);
    Type state = {ELEMENT_FLOAT32, SHAPE(batch, dim_of(ways.count * units))};
    Type types[] = {{ELEMENT_FLOAT32, SHAPE(time, batch, state.shape.dims[1])}, state, state};
    Operand *activation =
        coreml_string(writer, node->attributes->activation == ACTIVATION_RELU ? "relu" : "tanh");
    int count = is_lstm ? 3 : 2, back = is_both ? 1 : 2;
    Operand *made = coreml_emit(
        writer, export_name(writer, node), types, count,
        ARGUMENTS(
            {"x", is_backward ? reversed(writer, x) : x},
            {"initial_h", first_state(writer, node, RNN_FIRST_H, ways, state)},
            {"initial_c", is_lstm ? first_state(writer, node, RNN_FIRST_C, ways, state) : NULL},
            {"weight_ih", gate_constant(writer, node, RNN_WEIGHTS, RNN_WEIGHTS, ways.first)},
            {"weight_hh",
             gate_constant(writer, node, RNN_RECURRENT_WEIGHTS, RNN_RECURRENT_WEIGHTS, ways.first)},
            {"bias", gate_constant(writer, node, RNN_BIAS, RNN_RECURRENT_BIAS, ways.first)},
            {"weight_ih_back", gate_constant(writer, node, RNN_WEIGHTS, RNN_WEIGHTS, back)},
            {"weight_hh_back",
             gate_constant(writer, node, RNN_RECURRENT_WEIGHTS, RNN_RECURRENT_WEIGHTS, back)},
            {"bias_back", gate_constant(writer, node, RNN_BIAS, RNN_RECURRENT_BIAS, back)},
            {"direction", coreml_string(writer, is_both ? "bidirectional" : "forward")},
            {"output_sequence", coreml_flag(writer, true)},
            {"recurrent_activation", node->op == OP_RNN ? NULL : coreml_string(writer, "sigmoid")},
            {"reset_after", node->op == OP_GRU && coreml_file(writer)->release >= IOS_18
                                ? coreml_flag(writer, false)
                                : NULL},
            {"cell_activation", is_lstm ? activation : NULL}, {"activation", activation}));
    Operand *results = COPY_ARRAY(writer->arena, Operand, made, count);
    results[0] = is_backward ? *reversed(writer, made) : *made;
    for (int i = 1; i < count; i++)
        results[i] =
            is_both ? *swapped(writer, coreml_reshape(writer, &made[i],
                                                      SHAPE(batch, dim_of(2), dim_of(units))))
                    : *coreml_reshape(writer, &made[i], SHAPE(dim_of(1), batch, dim_of(units)));
    return results;
}

// Only an LSTM can go both ways in one operation.
static void *write_recurrent(Writer *writer, const Node *node) {
    bool is_batch_first = node->attributes->batch_first;
    int count = recurrence_direction_count(node->attributes);
    int together = node->op == OP_LSTM ? count : 1;
    Operand *x = coreml_input(writer, node, RNN_X);
    x = is_batch_first ? swapped(writer, x) : x;
    Operand *results = emit_layer(writer, node, x, (Directions){0, together});
    Operand *back = together < count ? emit_layer(writer, node, x, (Directions){1, 1}) : NULL;
    for (int i = 0; back && i < node->output_count; i++) {
        int axis = i ? 0 : 2;
        Type type = results[i].type;
        type.shape.dims[axis] = value_dim(node->outputs[i], axis);
        results[i] = *coreml_concat(writer, (Operand *[]){&results[i], &back[i]}, 2, axis, type);
    }
    results[0] = is_batch_first ? *swapped(writer, results) : *results;
    return results;
}

const ExportRow coreml_recurrent_exports[] = {
    {OP_RNN, "rnn", SINGLES, write_recurrent, check_recurrent},
    {OP_GRU, "gru", SINGLES, write_recurrent, check_recurrent},
    {OP_LSTM, "lstm", SINGLES, write_recurrent, check_recurrent},
    {0},
};
