// Rounding a model's dense layers in their order, each on what the rounded ones before it give.
#pragma once

#include "quantize/compensation.h"

// What is to become of one matrix of weights.
typedef struct {
    WeightFormat format;
    StoredMatrix stored; // without a quantization until it has been rounded
} Matrix;

// Runs `graph`, which is static and has one input, on all `samples` at once, node by node: as it
// is, and with its weights rounded. `matrices` has a Matrix by the name of each constant that is to
// be rounded. Tables must be rounded already. The layers' are rounded as they are reached, and that
// of the last layer anew if it is a table too.
void round_in_lockstep(const Graph *graph, const Tensor *samples, size_t count,
                       const Map *matrices);

// The Matrix for a node's weights or table, or NULL.
Matrix *matrix_of(const Map *matrices, const Node *node);
