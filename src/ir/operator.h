// The operators' names, arities and traits. What they mean is in operators.def.
#pragma once

#include "ir/attributes.h"

typedef enum {
#define OPERATOR(constant, ...) OP_##constant,
#include "ir/operators.def"
#undef OPERATOR
    OP_COUNT
} Operator;

typedef enum {
    ELEMENTWISE = 1 << 0, // each result depends on the same place of the broadcast operands
    COMMUTES = 1 << 1,
    COMPARES = 1 << 2,           // the result is bool
    KEEPS_QUANTIZATION = 1 << 3, // unless told otherwise, results are quantized like operand 0
    COPIES = 1 << 4,             // results are elements of the operands, with no arithmetic
    MOVES = COPIES | KEEPS_QUANTIZATION,
    SPATIAL = 1 << 5,         // has `channels_last`
    WEIGHTED = 1 << 6,        // (x, weights, bias?), linear in x
    DEFINES_SYMBOLS = 1 << 7, // running it gives values to symbols
    OPAQUE = 1 << 8,          // never folded or merged, and its results have declared types
    // The rest tell the analyses how an operator treats numbers.
    SINGULAR = 1 << 9, // modest finite operands can give an infinity or a NaN
    JUMPS = 1 << 10,   // it isn't continuous, so an operand's last bit can decide the result
    BOUNDED = 1 << 11, // its results lie in a range that no operand can widen
    PICKS = 1 << 12,   // its results are among its operands' numbers, or are positions or signs
    ORDERS = 1 << 13,  // it compares numbers, and so runtimes differ on what a NaN gives
    DRAWS = 1 << 14,   // its results are random, so it is never folded or merged
} Trait;

enum { MANY = 1 << 20, MOST_OPERATOR_ATTRIBUTES = 15 };

typedef struct {
    const char *name;
    int fewest_inputs, most_inputs;
    unsigned traits;
    Attribute attributes[MOST_OPERATOR_ATTRIBUTES + 1]; // ended by NO_ATTRIBUTE
} OperatorInfo;

extern const OperatorInfo operators[OP_COUNT];

static inline bool operator_has(Operator op, unsigned traits) {
    return (operators[op].traits & traits) == traits;
}

// Whether it takes (x, indices, updates).
static inline bool operator_scatters(Operator op) {
    return op == OP_SCATTER || op == OP_SCATTER_ND || op == OP_SCATTER_ELEMENTS;
}

bool operator_takes(Operator op, Attribute attribute);
// OP_COUNT for an unknown name.
Operator operator_named(const char *name);
