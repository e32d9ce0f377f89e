// Recurrent layers and their cells.
#include "build/recurrence.h"
#include "formats/pytorch/read/operators.h"

enum { TANH_RNN, RELU_RNN, GRU, LSTM };
// How many parameters a direction has. Their order is that of the graph's operands.
enum { WITHOUT_BIASES = 2, WITH_BIASES = 4 };

// A state of zeroes is the default, which more targets can take.
static Value *first_state(Value *state) {
    double everywhere;
    return state && value_is_uniform(state, &everywhere) && everywhere == 0 ? NULL : state;
}

// One layer, with `kinds` parameters for each direction. Only script/recurrent.c gives lengths.
static Value *build_layer(Import *import, Attributes layer, Value *x, Value *const *parameters,
                          int kinds, Value *const states[2]) {
    static const Operator kinds_of_layer[] = {OP_RNN, OP_RNN, OP_GRU, OP_LSTM};
    Operator op = kinds_of_layer[import->variant];
    const char *own = recurrence_gates(op), *given = op == OP_GRU ? "rzn" : own;
    int directions = recurrence_direction_count(&layer);
    Value *operands[RNN_OPERAND_COUNT] = {[RNN_X] = x,
                                          [RNN_LENGTHS] = pytorch_optional(import, "lengths"),
                                          [RNN_FIRST_H] = first_state(states[0]),
                                          [RNN_FIRST_C] = first_state(states[1])};
    for (int kind = 0; kind < kinds; kind++) {
        Value *each[2];
        int count = 0;
        for (; count < directions && parameters[count * kinds + kind]; count++)
            each[count] = build_gates_reordered(import->builder, parameters[count * kinds + kind],
                                                0, given, own);
        operands[RNN_WEIGHTS + kind] = count ? build_stack(import->builder, each, count, 0) : NULL;
    }
    layer.activation = import->variant == RELU_RNN ? ACTIVATION_RELU : ACTIVATION_TANH;
    layer.gate_activation = import->variant >= GRU ? ACTIVATION_SIGMOID : ACTIVATION_TANH;
    layer.reset_after = import->variant == GRU;
    return build_recurrence(import->builder, op, &layer, operands);
}

static Values states_of(Import *import) {
    Values states = pytorch_values(import, "hx");
    size_t count = import->variant == LSTM ? 2 : 1;
    REQUIRE(import->context, states.count == count && states.items[0] && states.items[count - 1],
            "it needs %zu first states", count);
    return states;
}

static Value *import_layers(Import *import) {
    Context *context = import->context;
    Builder *builder = import->builder;
    REQUIRE(context, !pytorch_argument(import, "batch_sizes"),
            "nnferry can't read packed sequences; pad them");
    import_ignore(import, "train");
    if (pytorch_real(import, "dropout", 0) != 0)
        pytorch_require_inference(import, "train");
    int layers = import_int(import, "num_layers", 1),
        directions = 1 + import_flag(import, "bidirectional", false);
    int kinds = import_flag(import, "has_biases", true) ? WITH_BIASES : WITHOUT_BIASES;
    Values parameters = pytorch_values(import, "params"), states = states_of(import),
           last[2] = {{0}};
    REQUIRE(context,
            layers > 0 && parameters.count == (size_t)layers * (size_t)(directions * kinds),
            "nnferry can't read a layer with proj_size, or any other with extra parameters");
    Attributes layer = {.direction = directions == 2 ? DIRECTION_BOTH : DIRECTION_FORWARD,
                        .batch_first = import_flag(import, "batch_first", false)};
    Value *results[3] = {pytorch_self(import)};
    for (int64_t i = 0; i < layers; i++) {
        Value *first[2] = {NULL};
        for (size_t j = 0; j < states.count; j++)
            first[j] = build_slice(builder, states.items[j], 0, dim_of(i * directions),
                                   dim_of(directions));
        Value *made = build_layer(import, layer, results[0],
                                  parameters.items + i * directions * kinds, kinds, first);
        results[0] = value_item(made, 0);
        for (size_t j = 0; j < states.count; j++)
            PUSH(context->arena, last[j], value_item(made, (int)j + 1));
    }
    for (size_t j = 0; j < states.count; j++)
        results[j + 1] = build_concat(builder, last[j].items, layers, 0);
    return value_bundle(context, results, (int)states.count + 1);
}

// A layer over a single step.
static Value *import_cell(Import *import) {
    Builder *builder = import->builder;
    Value *parameters[] = {pytorch_value(import, "w_ih"), pytorch_value(import, "w_hh"),
                           pytorch_optional(import, "b_ih"), pytorch_optional(import, "b_hh")};
    Values given = states_of(import);
    Value *states[2] = {NULL};
    for (size_t i = 0; i < given.count; i++)
        states[i] = build_unsqueeze(builder, given.items[i], AXIS(0));
    Value *made = build_layer(import, (Attributes){0},
                              build_unsqueeze(builder, pytorch_self(import), AXIS(0)), parameters,
                              WITH_BIASES, states);
    for (size_t i = 0; i < given.count; i++)
        states[i] = build_squeeze(builder, value_item(made, (int)i + 1), AXIS(0));
    return value_bundle(import->context, states, (int)given.count);
}

const ImportRow pytorch_recurrent_imports[] = {
    {"aten.gru", import_layers, GRU},
    {"aten.gru_cell", import_cell, GRU},
    {"aten.lstm", import_layers, LSTM},
    {"aten.lstm_cell", import_cell, LSTM},
    {"aten.rnn_relu", import_layers, RELU_RNN},
    {"aten.rnn_relu_cell", import_cell, RELU_RNN},
    {"aten.rnn_tanh", import_layers, TANH_RNN},
    {"aten.rnn_tanh_cell", import_cell, TANH_RNN},
    {NULL},
};
