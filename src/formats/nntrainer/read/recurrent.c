// Recurrent layers and multi-head attention, over sequences of the shape 1:time:features.
#include "build/recurrence.h"
#include "formats/nntrainer/read/reader.h"

#include <math.h>

// [batch, time, features]
static Value *sequence(Import *import, int index) {
    Value *x = import_input(import, index);
    REQUIRE(import->context, dim_is(value_dim(x, 1), 1), "its input must have 1 channel, but is %s",
            shape_text(import->context, value_shape(x)));
    return build_squeeze(import->builder, x, AXIS(1));
}

static Activation activation_of(Import *import, const char *key, int fallback) {
    static const char *const names[] = {"tanh", "sigmoid", "relu", "none", NULL};
    static const Activation meanings[] = {ACTIVATION_TANH, ACTIVATION_SIGMOID, ACTIVATION_RELU,
                                          ACTIVATION_IDENTITY};
    return meanings[import_choice(import, key, names, fallback)];
}

// Fills the operands after x. The reverse pass has a whole set of its own after the forward one.
static void take_recurrent_weights(Import *import, Value **operands, int directions) {
    WeightStream *weights = nntrainer_weights(import);
    int64_t gates = recurrence_gate_count((Operator)import->variant);
    int units = import_positive(import, "unit", 0);
    bool has_one_bias = import_flag(import, "integrate_bias", false);
    Dim rows = dim_of(gates * units);
    Value *tensors[RNN_OPERAND_COUNT][2] = {0};
    for (int i = 0; i < directions; i++) {
        tensors[RNN_WEIGHTS][i] =
            weight_stream_take_transposed(weights, import, rows, value_dim(operands[0], 2));
        tensors[RNN_RECURRENT_WEIGHTS][i] =
            weight_stream_take_transposed(weights, import, rows, dim_of(units));
        tensors[RNN_BIAS][i] = nntrainer_bias(import, rows);
        tensors[RNN_RECURRENT_BIAS][i] = has_one_bias ? NULL : nntrainer_bias(import, rows);
    }
    for (int kind = RNN_WEIGHTS; kind <= RNN_RECURRENT_BIAS; kind++)
        if (tensors[kind][0])
            operands[kind] = build_stack(import->builder, tensors[kind], directions, 0);
}

// The operator's results, for operands that hold x and any first states.
static Value *recurrence(Import *import, Value **operands, bool is_bidirectional) {
    Operator op = (Operator)import->variant;
    import_ignore(import, "dropout_rate max_timestep timestep");
    Attributes attributes = {.direction = is_bidirectional ? DIRECTION_BOTH : DIRECTION_FORWARD,
                             .batch_first = true,
                             .activation = activation_of(import, "hidden_state_activation", 0)};
    if (op != OP_RNN)
        attributes.gate_activation = activation_of(import, "recurrent_activation", 1);
    if (op == OP_GRU)
        attributes.reset_after = import_flag(import, "reset_after", true);
    take_recurrent_weights(import, operands, is_bidirectional ? 2 : 1);
    return build_recurrence(import->builder, op, &attributes, operands);
}

// Without `return_sequences`, even the reverse pass gives its result at the last position.
static Value *import_recurrent(Import *import) {
    Builder *builder = import->builder;
    REQUIRE(import->context, import->input_count == 1, "it takes one input");
    Value *operands[RNN_OPERAND_COUNT] = {sequence(import, 0)};
    bool is_bidirectional =
        import->variant == OP_LSTM && import_flag(import, "bidirectional", false);
    Value *y = value_item(recurrence(import, operands, is_bidirectional), 0);
    if (!import_flag(import, "return_sequences", false))
        y = build_slice(builder, y, 1, dim_subtract(import->context, value_dim(y, 1), dim_of(1)),
                        dim_of(1));
    return build_unsqueeze(builder, y, AXIS(1));
}

// One step: from x and the states to the new states.
static Value *import_cell(Import *import) {
    Builder *builder = import->builder;
    int state_count = import->variant == OP_LSTM ? 2 : 1;
    Value *operands[RNN_OPERAND_COUNT] = {sequence(import, 0)}, *states[2];
    REQUIRE(import->context, dim_is(value_dim(operands[0], 1), 1), "its input must be one step");
    for (int i = 0; i < state_count; i++)
        operands[RNN_FIRST_H + i] = build_move_axis(builder, sequence(import, 1 + i), 1, 0);
    Value *results = recurrence(import, operands, false);
    for (int i = 0; i < state_count; i++)
        states[i] = build_reshape(builder, value_item(results, 1 + i),
                                  *value_shape(import_input(import, 1 + i)));
    return value_bundle(import->context, states, state_count);
}

// The input projected, as [batch, heads, time, size].
static Value *projected_heads(Import *import, int index, int heads, int size) {
    Value *x = nntrainer_dense(import, sequence(import, index), dim_of((int64_t)heads * size));
    x = build_reshape(import->builder, x,
                      SHAPE(value_dim(x, 0), value_dim(x, 1), dim_of(heads), dim_of(size)));
    return build_move_axis(import->builder, x, 2, 1);
}

static Value *import_multi_head_attention(Import *import) {
    Context *context = import->context;
    import_ignore(import, "dropout_rate average_attention_weight");
    import_choice(import, "return_attention_weight", (const char *[]){"none", NULL}, 0);
    int width = checked_int(context, value_size(import_input(import, 0), 3));
    int heads = import_positive(import, "num_heads", 1);
    int key_width = import_positive(import, "projected_key_dim", width % heads ? 0 : width / heads);
    int value_width = import_positive(import, "projected_value_dim", key_width);
    Value *queries = projected_heads(import, 0, heads, key_width);
    Value *keys = projected_heads(import, 1, heads, key_width);
    Value *values = projected_heads(import, 2, heads, value_width);
    Value *y = BUILD_WITH(import->builder, OP_ATTENTION, ATTRIBUTES(.scale = 1 / sqrt(key_width)),
                          queries, keys, values, import_optional(import, 3));
    y = build_reshape(
        import->builder, build_move_axis(import->builder, y, 1, 2),
        SHAPE(value_dim(y, 0), value_dim(y, 2), dim_of((int64_t)heads * value_width)));
    y = nntrainer_dense(import, y, dim_of(import_positive(import, "output_shape", width)));
    return build_unsqueeze(import->builder, y, AXIS(1));
}

const ImportRow nntrainer_recurrent_imports[] = {
    {"gru", import_recurrent, OP_GRU},
    {"grucell", import_cell, OP_GRU},
    {"lstm", import_recurrent, OP_LSTM},
    {"lstmcell", import_cell, OP_LSTM},
    {"multi_head_attention", import_multi_head_attention},
    {"rnn", import_recurrent, OP_RNN},
    {"rnncell", import_cell, OP_RNN},
    {0},
};
