// The parts of RNNs, GRUs and LSTMs that readers, writers and the decomposition share.
//
// An order of gates is written as letters. The graph's LSTM has "ifgo": the input and forget gates,
// the candidate, and the output gate. Its peepholes are "ifo". Its GRU has "zrn": the update and
// reset gates, and the candidate.
#pragma once

#include "build/builder.h"

// The operands of Rnn, Gru and Lstm. operators.def gives their shapes.
typedef enum {
    RNN_X,
    RNN_WEIGHTS,
    RNN_RECURRENT_WEIGHTS,
    RNN_BIAS,
    RNN_RECURRENT_BIAS,
    RNN_LENGTHS,
    RNN_FIRST_H,
    RNN_FIRST_C, // this and the next are for an Lstm alone
    RNN_PEEPHOLES,
    RNN_OPERAND_COUNT
} RecurrenceOperand;

typedef enum {
    SVDF_X,
    SVDF_FEATURE_WEIGHTS,
    SVDF_TIME_WEIGHTS,
    SVDF_MEMORY,
    SVDF_BIAS
} SvdfOperand;

typedef enum { GATE_INPUT, GATE_FORGET, GATE_CANDIDATE, GATE_OUTPUT, LSTM_GATES } LstmGate;

static inline bool node_is_recurrent(const Node *node) {
    return node->op == OP_RNN || node->op == OP_GRU || node->op == OP_LSTM;
}

// The graph's order of the operator's gates. An Rnn has only its candidate.
const char *recurrence_gates(Operator op);
int recurrence_gate_count(Operator op);
// 2 for an Lstm, which has h and c, and otherwise 1.
int recurrence_state_count(Operator op);
int recurrence_direction_count(const Attributes *attributes);
// The node, whose results are y, the last h and, of an Lstm, the last c.
Value *build_recurrence(Builder *builder, Operator op, const Attributes *attributes,
                        Value *const operands[RNN_OPERAND_COUNT]);

// The results of such a node from simpler ones: in a loop if it has more steps than
// `most_unrolled`.
Value *build_recurrence_in_steps(Builder *builder, const Node *node, int most_unrolled);

// Of `count` numbers that are divided evenly among gates in the order `from`, the one that belongs
// at `position` in the order `to`.
int64_t gate_source(const char *from, const char *to, int64_t position, int64_t count);
// Takes the equal parts of `axis` from one order of gates to another. NULL stays NULL.
Value *build_gates_reordered(Builder *builder, Value *x, int axis, const char *from,
                             const char *to);

// A cell that has to be spelled out as nodes, because it does more than the operators can, or
// because a target lacks them.
typedef struct RecurrentCell {
    Builder *builder;
    Operator op;
    const Attributes *attributes; // the activations, the limits and `reset_after`
    int axis;                     // along which the gates lie side by side
    const char *gate_order;       // of an LSTM's sums; NULL for the graph's
    Value *peepholes[LSTM_GATES]; // each may be NULL
    // h times the recurrent weights of the gates from `first` up to `end`, plus any recurrent bias.
    // Only a GRU without `reset_after` asks for less than all gates.
    Value *(*recur)(const struct RecurrentCell *cell, Value *h, int first, int end);
    // Optional: applied to an LSTM gate's sum after its peephole, as for a norm.
    Value *(*finish_sum)(const struct RecurrentCell *cell, LstmGate gate, Value *sum);
    // Optional: in the place of the attributes' activations.
    Value *(*activate)(const struct RecurrentCell *cell, Value *x, bool is_gate);
    const void *user;
} RecurrentCell;

typedef struct {
    Value *h, *c;
    Value *gates[LSTM_GATES], *activated_c; // of an LSTM, for a format that gives them too
} CellStep;

// One step. `from_x` is the input's share of all the gates' sums. A state that is NULL is zero,
// except in a GRU.
CellStep build_cell_step(const RecurrentCell *cell, Value *from_x, Value *h, Value *c);
// The second half of an LSTM's step, for a format that has its own way to the gates' sums. Without
// a sum for the input gate, that gate is 1 - the forget gate.
CellStep build_lstm_step(const RecurrentCell *cell, Value *const sums[LSTM_GATES], Value *c);
// x within -limit and limit; or x itself if the limit isn't positive.
Value *build_limited(Builder *builder, Value *x, double limit);
