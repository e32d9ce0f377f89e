// Recognising one step of an RNN, a GRU or an LSTM in a loop's body.
//
// Frameworks join and split the gates' products in every possible way. So each gate is traced back
// through slices, sums and concatenations to the blocks of weights that it really uses.
#pragma once

#include "passes/rewrite.h"

enum { MOST_GATES = 4, MOST_TERMS = 4 };

// Some of the last axis of a value, from `offset` on. The width is the cell's number of units.
typedef struct {
    Value *value;
    int64_t offset;
} Columns;

// source * weights, with the block of the weights that starts at these two offsets.
typedef struct {
    Value *source, *weights;
    bool outputs_first; // as Dense has them
    int64_t input, output;
    bool is_hoisted; // the source is the product already; see Projection
} Term;

// A sum of terms and biases.
typedef struct {
    Term terms[MOST_TERMS];
    Columns biases[MOST_TERMS];
    int term_count, bias_count;
    Node *product; // one further Multiply, as a GRU has
} Affine;

typedef struct {
    Term input, recurrent;
    Affine sum, recurrent_sum; // for their biases; the second is inside a GRU's reset
    // An LSTM's gate may also add peephole * peephole_scale * c, with a fixed vector.
    Value *peephole;
    double peephole_scale;
} Gate;

typedef struct {
    Operator op;
    Attributes attributes;
    int gate_count;
    Gate gates[MOST_GATES]; // in the operator's order
    Value *x, *h, *c, *next_h, *next_c;
} Cell;

// Keras multiplies the whole sequence by the input weights before the loop, which takes a row.
typedef struct {
    Value *sequence, *weights, *bias; // outside the loop. The bias may be NULL
    bool is_swapped;                  // the first two axes are, after the product
} Projection;

bool match_projection(const Node *loop, const Value *row, Projection *projection);
// Whether a value of the body is the same in every round.
bool loop_value_is_fixed(const Node *loop, const Value *value);
// What a value is, behind the operators that return their operand.
Value *value_behind_identities(Value *value);

// Both take states that the loop carries and what they become, and fill in `cell` if they match.
bool match_plain_cell(const Node *loop, Value *h, Value *next_h, Cell *cell);
bool match_lstm_cell(const Node *loop, Value *h, Value *next_h, Value *c, Value *next_c,
                     Cell *cell);
