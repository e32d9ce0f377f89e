// Stacks of recurrent layers.
#include "build/recurrence.h"
#include "formats/paddle/read/reader.h"

typedef struct {
    Builder *builder;
    Operator op;
    int directions, layers;
    // First two matrices for each layer and direction, the input's and the state's. Then two
    // biases for each in the same way, if there are any.
    Values weights;
} Stack;

// The weights at `offset` of a layer's pairs, with an axis for the directions.
static Value *weights_of(const Stack *stack, int layer, size_t offset) {
    Value *parts[2];
    for (int i = 0; i < stack->directions; i++)
        parts[i] = stack->weights.items[offset + 2 * (size_t)(layer * stack->directions + i)];
    Value *joined = build_stack(stack->builder, parts, stack->directions, 0);
    return stack->op == OP_GRU ? build_gates_reordered(stack->builder, joined, 1, "rzn", "zrn")
                               : joined;
}

// Gives y, nothing for the state of its dropout, and the list of the last states.
static Value *import_rnn(Import *import) {
    static const char *const modes[] = {"LSTM", "GRU", "RNN_TANH", "RNN_RELU", NULL};
    static const Operator kinds[] = {OP_LSTM, OP_GRU, OP_RNN, OP_RNN};
    enum { WITH_RELU = 3 };
    Context *context = import->context;
    Builder *builder = import->builder;
    import_ignore(import, "input_size hidden_size seed dropout_prob is_test");
    int mode = import_choice(import, "mode", modes, 2);
    Stack stack = {builder, kinds[mode], 1 + import_flag(import, "is_bidirec", false),
                   import_positive(import, "num_layers", 1), paddle_list(import, 2)};
    Values first = paddle_list(import, 1), last[2] = {{0}}, states = {0};
    size_t matrices = 2 * (size_t)stack.layers * (size_t)stack.directions;
    REQUIRE(context, stack.weights.count == matrices || stack.weights.count == 2 * matrices,
            "%zu weights don't suit its layers and directions", stack.weights.count);
    REQUIRE(context, first.count == (size_t)recurrence_state_count(stack.op),
            "it has %zu initial states", first.count);
    REQUIRE(
        context,
        stack.layers == 1 || import_flag(import, "is_test", true) ||
            import_real(import, "dropout_prob", 0) == 0,
        "it drops numbers at random, as in training; call the model's eval() before exporting it");
    Attributes cell = {.direction = stack.directions == 2 ? DIRECTION_BOTH : DIRECTION_FORWARD,
                       .activation = mode == WITH_RELU ? ACTIVATION_RELU : ACTIVATION_TANH,
                       .gate_activation = ACTIVATION_SIGMOID,
                       .reset_after = true};
    Value *x = import_input(import, 0);
    for (int layer = 0; layer < stack.layers; layer++) {
        Value *operands[RNN_OPERAND_COUNT] = {
            [RNN_X] = x, [RNN_LENGTHS] = import_optional(import, 3)};
        for (size_t i = 0; i < 2 * stack.weights.count / matrices; i++)
            operands[RNN_WEIGHTS + i] = weights_of(&stack, layer, i / 2 * matrices + i % 2);
        for (size_t i = 0; i < first.count; i++) {
            double real = 0;
            if (!value_is_uniform(first.items[i], &real) || real != 0)
                operands[RNN_FIRST_H + i] = build_slice(builder, first.items[i], 0,
                                                        dim_of((int64_t)layer * stack.directions),
                                                        dim_of(stack.directions));
        }
        Value *results = build_recurrence(builder, stack.op, &cell, operands);
        x = value_item(results, 0);
        for (size_t i = 0; i < first.count; i++)
            PUSH(context->arena, last[i], value_item(results, 1 + (int)i));
    }
    for (size_t i = 0; i < first.count; i++)
        PUSH(context->arena, states, build_concat(builder, last[i].items, stack.layers, 0));
    return BUNDLE(context, x, NULL, paddle_list_of(context, states));
}

const ImportRow paddle_recurrent_imports[] = {
    {"rnn", import_rnn},
    {0},
};
