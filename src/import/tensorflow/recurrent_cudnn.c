// cuDNN's stacks of recurrent layers, which Keras calls when it is exported beside a GPU.
#include "import/tensorflow/operators.h"

#include "build/recurrence.h"
#include "build/shorthand.h"

enum { INPUT_X, INPUT_H, INPUT_C, INPUT_PARAMETERS, INPUT_LENGTHS };

// One vector holds all matrices and then all biases, each by layer and then by direction.
typedef struct {
    Builder *builder;
    Value *vector;
    int64_t next_matrix, next_bias;
} Parameters;

static Value *take(Parameters *parameters, int64_t *next, Shape shape) {
    Builder *builder = parameters->builder;
    Dim count = shape_count(builder->context, &shape);
    Value *part = build_slice(builder, parameters->vector, 0, dim_of(*next), count);
    *next += dim_value(count);
    return build_reshape(builder, part, shape);
}

// Sets the operands from RNN_WEIGHTS to RNN_RECURRENT_BIAS.
static void take_layer(Parameters *parameters, Operator op, int directions, int64_t units,
                       Value **operands) {
    Builder *builder = parameters->builder;
    int64_t rows = recurrence_gate_count(op) * units, inputs = value_size(operands[RNN_X], 2);
    Value *parts[RNN_OPERAND_COUNT][2];
    for (int i = 0; i < directions; i++) {
        parts[RNN_WEIGHTS][i] = take(parameters, &parameters->next_matrix, SIZES(rows, inputs));
        parts[RNN_RECURRENT_WEIGHTS][i] =
            take(parameters, &parameters->next_matrix, SIZES(rows, units));
        parts[RNN_BIAS][i] = take(parameters, &parameters->next_bias, SIZES(rows));
        parts[RNN_RECURRENT_BIAS][i] = take(parameters, &parameters->next_bias, SIZES(rows));
    }
    for (int operand = RNN_WEIGHTS; operand <= RNN_RECURRENT_BIAS; operand++) {
        operands[operand] = build_stack(builder, parts[operand], directions, 0);
        if (op == OP_GRU)
            operands[operand] = build_gates_reordered(builder, operands[operand], 1, "rzn", "zrn");
    }
}

// NULL if there are none, or if each is the whole sequence's.
static Value *lengths_of(Import *import, Dim steps) {
    Value *lengths = import_optional(import, INPUT_LENGTHS), *each = lengths;
    while (each && value_made_by(each, OP_EXPAND))
        each = node_input(each->producer, 0);
    DimList contents = {0};
    if (!each || !value_contents(each, &contents))
        return lengths;
    for (int i = 0; i < contents.count; i++)
        if (!dim_equal(contents.items[i], steps))
            return lengths;
    return NULL;
}

static Value *import_stack(Import *import) {
    enum { RELU, TANH, LSTM, GRU };
    static const char *const modes[] = {"rnn_relu", "rnn_tanh", "lstm", "gru", NULL};
    Builder *builder = import->builder;
    Context *context = import->context;
    import_ignore(import, "seed seed2");
    import_choice(import, "input_mode", (const char *[]){"linear_input", NULL}, 0);
    bool is_training = import_flag(import, "is_training", true);
    REQUIRE(context, import_real(import, "dropout", 0) == 0 || !is_training,
            "it drops values at random; export the model for inference");
    REQUIRE(context, !import_integer(import, "num_proj", 0), "a projection is not supported");
    int mode = import_choice(import, "rnn_mode", modes, LSTM);
    int directions =
        1 + import_choice(import, "direction",
                          (const char *[]){"unidirectional", "bidirectional", NULL}, 0);
    Operator op = mode == LSTM ? OP_LSTM : mode == GRU ? OP_GRU : OP_RNN;
    Attributes attributes = {.direction = directions == 2 ? DIRECTION_BOTH : DIRECTION_FORWARD,
                             .batch_first = !import_flag(import, "time_major", true),
                             .activation = mode == RELU ? ACTIVATION_RELU : ACTIVATION_TANH,
                             .gate_activation = ACTIVATION_SIGMOID,
                             .reset_after = op == OP_GRU};
    // The states have the batch where the sequence has it.
    int layer_axis = attributes.batch_first, state_count = recurrence_state_count(op);
    Value *x = import_input(import, INPUT_X), *h = import_input(import, INPUT_H);
    REQUIRE(context, value_rank(x) == 3 && value_rank(h) == 3,
            "its input and its state need 3 axes");
    int64_t layers = value_size(h, layer_axis) / directions, units = value_size(h, 2);
    Parameters parameters = {builder,
                             build_vector(builder, import_input(import, INPUT_PARAMETERS))};
    int64_t total = value_size(parameters.vector, 0);
    int64_t bias_count = element_count_checked(
        context, 5, (int64_t[]){layers, directions, 2, recurrence_gate_count(op), units});
    REQUIRE(context, bias_count > 0 && bias_count < total, "its parameters don't fit its state");
    parameters.next_bias = total - bias_count;
    Value *lengths = lengths_of(import, value_dim(x, layer_axis));
    Values last[2] = {0};
    for (int64_t layer = 0; layer < layers; layer++) {
        tensorflow_spend(import->reader, RNN_OPERAND_COUNT);
        Value *operands[RNN_OPERAND_COUNT] = {x, [RNN_LENGTHS] = lengths};
        take_layer(&parameters, op, directions, units, operands);
        for (int i = 0; i < state_count; i++)
            operands[RNN_FIRST_H + i] = build_slice(
                builder, build_move_axis(builder, import_input(import, INPUT_H + i), layer_axis, 0),
                0, dim_of(layer * directions), dim_of(directions));
        Value *results = build_recurrence(builder, op, &attributes, operands);
        x = value_item(results, 0);
        for (int i = 0; i < state_count; i++)
            PUSH(context->arena, last[i],
                 build_move_axis(builder, value_item(results, 1 + i), 0, layer_axis));
    }
    REQUIRE(context, parameters.next_matrix == total - bias_count,
            "its parameters don't fit its input and its state");
    Value *results[] = {x, NULL, build_scalar_like(builder, x, 0)};
    for (int i = 0; i < state_count; i++)
        results[1 + i] = build_concat(builder, last[i].items, (int)layers, layer_axis);
    return value_bundle(context, results, (int)COUNT_OF(results));
}

const ImportRow tensorflow_shared_recurrent_cudnn_imports[] = {
    {"CudnnRNN", import_stack},
    {"CudnnRNNV2", import_stack},
    {"CudnnRNNV3", import_stack},
    {0},
};
