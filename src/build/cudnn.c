#include "build/cudnn.h"

#include "build/shorthand.h"

CudnnStack cudnn_stack_open(Builder *builder, CudnnMode mode, bool is_bidirectional, int64_t layers,
                            int64_t units, Value *parameters) {
    Operator op = mode == CUDNN_LSTM ? OP_LSTM : mode == CUDNN_GRU ? OP_GRU : OP_RNN;
    CudnnStack stack = {builder,
                        op,
                        {.direction = is_bidirectional ? DIRECTION_BOTH : DIRECTION_FORWARD,
                         .activation = mode == CUDNN_RELU ? ACTIVATION_RELU : ACTIVATION_TANH,
                         .gate_activation = ACTIVATION_SIGMOID,
                         .reset_after = op == OP_GRU},
                        units,
                        build_vector(builder, parameters)};
    int64_t total = value_size(stack.vector, 0);
    int64_t bias_count = element_count_checked(
        builder->context, 5,
        (int64_t[]){layers, 1 + is_bidirectional, 2, recurrence_gate_count(op), units});
    REQUIRE(builder->context, bias_count > 0 && bias_count < total,
            "its parameters don't fit its state");
    stack.first_bias = stack.next_bias = total - bias_count;
    return stack;
}

static Value *take(CudnnStack *stack, int64_t *next, Shape shape) {
    Builder *builder = stack->builder;
    Dim count = shape_count(builder->context, &shape);
    Value *part = build_slice(builder, stack->vector, 0, dim_of(*next), count);
    *next += dim_value(count);
    return build_reshape(builder, part, shape);
}

Value *build_cudnn_layer(CudnnStack *stack, Value *operands[RNN_OPERAND_COUNT]) {
    Builder *builder = stack->builder;
    int directions = recurrence_direction_count(&stack->attributes);
    int64_t rows = recurrence_gate_count(stack->op) * stack->units;
    Value *parts[RNN_OPERAND_COUNT][2];
    for (int i = 0; i < directions; i++) {
        parts[RNN_WEIGHTS][i] =
            take(stack, &stack->next_matrix, SIZES(rows, value_size(operands[RNN_X], 2)));
        parts[RNN_RECURRENT_WEIGHTS][i] =
            take(stack, &stack->next_matrix, SIZES(rows, stack->units));
        parts[RNN_BIAS][i] = take(stack, &stack->next_bias, SIZES(rows));
        parts[RNN_RECURRENT_BIAS][i] = take(stack, &stack->next_bias, SIZES(rows));
    }
    REQUIRE(builder->context,
            stack->next_bias < value_size(stack->vector, 0) ||
                stack->next_matrix == stack->first_bias,
            "its parameters don't fit its input and its state");
    for (int operand = RNN_WEIGHTS; operand <= RNN_RECURRENT_BIAS; operand++) {
        operands[operand] = build_stack(builder, parts[operand], directions, 0);
        if (stack->op == OP_GRU)
            operands[operand] = build_gates_reordered(builder, operands[operand], 1, "rzn", "zrn");
    }
    return build_recurrence(builder, stack->op, &stack->attributes, operands);
}
