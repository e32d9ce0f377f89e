// cuDNN's stacks of recurrent layers, whose parameters are one vector. It holds all matrices and
// then all biases, each by layer and then by direction.
#pragma once

#include "build/recurrence.h"

typedef enum { CUDNN_RELU, CUDNN_TANH, CUDNN_LSTM, CUDNN_GRU } CudnnMode;

typedef struct {
    Builder *builder;
    Operator op;
    Attributes attributes; // of each layer; the caller may set `batch_first`
    int64_t units;
    Value *vector;
    int64_t next_matrix, next_bias, first_bias;
} CudnnStack;

CudnnStack cudnn_stack_open(Builder *builder, CudnnMode mode, bool is_bidirectional, int64_t layers,
                            int64_t units, Value *parameters);
// The results of the next layer. It fills in the weights and biases among the operands. After the
// last layer, it fails if parameters are left over.
Value *build_cudnn_layer(CudnnStack *stack, Value *operands[RNN_OPERAND_COUNT]);
