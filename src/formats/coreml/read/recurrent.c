// Reads a program's recurrent layers.
#include "build/recurrence.h"
#include "formats/coreml/read/reader.h"

// [directions, ...] with the gates in our order; or NULL if it is absent.
static Value *read_weights(Import *import, const char *name, int directions) {
    Builder *builder = import->builder;
    Operator op = (Operator)import->variant;
    Value *parts[2] = {NULL};
    for (int i = 0; i < directions; i++) {
        const char *key = i ? string_format(import->context->arena, "%s_back", name) : name;
        Value *all = i ? coreml_argument(import, key) : coreml_optional(import, key);
        if (!all)
            return NULL;
        Value *plain = build_folded(builder, all);
        parts[i] = build_gates_reordered(builder, plain ? plain : all, 0, coreml_gate_order(op),
                                         recurrence_gates(op));
    }
    return build_stack(builder, parts, directions, 0);
}

static Value *read_state(Import *import, const char *name, int directions) {
    Value *state = coreml_argument(import, name);
    Shape shape =
        SHAPE(value_dim(state, 0), dim_of(directions), dim_of(value_size(state, 1) / directions));
    return build_move_axis(import->builder, build_reshape(import->builder, state, shape), 1, 0);
}

static Activation read_activation(Import *import, const char *name, Activation fallback) {
    static const char *const names[] = {
        [ACTIVATION_TANH] = "tanh",       [ACTIVATION_SIGMOID] = "sigmoid",
        [ACTIVATION_RELU] = "relu",       [ACTIVATION_HARD_SIGMOID] = "sigmoid_hard",
        [ACTIVATION_IDENTITY] = "linear", NULL};
    return (Activation)import_choice(import, name, names, (int)fallback);
}

// In reverse, a layer takes its input from the end, and leaves its output in that order.
static Value *read_recurrent(Import *import) {
    enum { FORWARD, REVERSE, BOTH };
    static const char *const ways[] = {"forward", "reverse", "bidirectional", NULL};
    Builder *builder = import->builder;
    bool is_lstm = import->variant == OP_LSTM;
    int way = import_choice(import, "direction", ways, FORWARD), directions = way == BOTH ? 2 : 1;
    Attributes layer = {.direction = way == BOTH ? DIRECTION_BOTH : DIRECTION_FORWARD,
                        .activation = read_activation(import, "activation", ACTIVATION_TANH)};
    if (import->variant != OP_RNN)
        layer.gate_activation = read_activation(import, "recurrent_activation", ACTIVATION_SIGMOID);
    if (layer.activation == ACTIVATION_HARD_SIGMOID ||
        layer.gate_activation == ACTIVATION_HARD_SIGMOID)
        layer.slope = 0.2;
    REQUIRE(import->context,
            !is_lstm ||
                read_activation(import, "cell_activation", ACTIVATION_TANH) == layer.activation,
            "the cell and the output must have the same activation");
    REQUIRE(import->context, !import_flag(import, "reset_after", false),
            "nnferry can't read a GRU with reset_after");
    Value *x = coreml_argument(import, "x");
    REQUIRE(import->context, value_rank(x) == 3, "the input has %d axes instead of 3",
            value_rank(x));
    Value *operands[RNN_OPERAND_COUNT] = {
        [RNN_X] = way == REVERSE ? build_reverse(builder, x, AXIS(0)) : x,
        [RNN_WEIGHTS] = read_weights(import, "weight_ih", directions),
        [RNN_RECURRENT_WEIGHTS] = read_weights(import, "weight_hh", directions),
        [RNN_BIAS] = read_weights(import, "bias", directions),
        [RNN_FIRST_H] = read_state(import, "initial_h", directions),
        [RNN_FIRST_C] = is_lstm ? read_state(import, "initial_c", directions) : NULL};
    Value *made = build_recurrence(builder, (Operator)import->variant, &layer, operands);
    Value *results[3] = {value_item(made, 0)};
    for (int i = 1; i < (is_lstm ? 3 : 2); i++)
        results[i] = build_flatten(builder, build_move_axis(builder, value_item(made, i), 1, 0), 1);
    if (!import_flag(import, "output_sequence", false))
        results[0] = build_unsqueeze(builder, results[1], AXIS(0));
    return value_bundle(import->context, results, 3);
}

const ImportRow coreml_recurrent_imports[] = {
    {"rnn", read_recurrent, OP_RNN},
    {"gru", read_recurrent, OP_GRU},
    {"lstm", read_recurrent, OP_LSTM},
    {0},
};
