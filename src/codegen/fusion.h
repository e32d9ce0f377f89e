// Fusion: which elementwise nodes after a value become a list of steps, or one table.
//
// Finding changes nothing, so that a row can look before it chooses its kernel. Taking marks the
// nodes as done.
#pragma once

#include "codegen/lowering.h"

enum { MOST_FUSED_NODES = 16 };

typedef struct {
    const Node *items[MOST_FUSED_NODES];
    int count;
} FusedNodes;

// What a kernel can do beyond clamping its floats.
enum {
    FUSES_SUM = 1 << 0,     // add another tensor before that
    FUSES_STEPS = 1 << 1,   // run a chain afterwards
    FUSES_OPERANDS = 1 << 2 // whose steps take a number for each channel, or another tensor
};

typedef struct {
    const Value *result; // of the last node
    FusedNodes nodes;
    NnEpilogue epilogue;
    const Value *other;                   // as large as the result, or NULL
    const Value *rows[2 * NN_MOST_STEPS]; // the constants that have a number for each channel
    int row_count;
} Fusion;

// What follows a layer's float32 result.
Fusion fusion_after(const Lowering *lowering, const Value *result, unsigned abilities);
// A chain that begins with a node of which `x` is an operand. It has no steps if that can't be one.
Fusion fusion_from(const Lowering *lowering, const Node *node, const Value *x, unsigned abilities);
// Returns the chain's constants.
Operand fusion_take(Lowering *lowering, const Fusion *fusion);
// Whether a float32 node of one operand is a step.
bool fusion_has_step(Operator op);

// Nodes that together are a function from one quantized byte to another, in byte_tables.c.
typedef struct {
    const Value *result; // NULL if there are none
    FusedNodes nodes;
    const uint8_t *bytes; // 256, by the bits of the operand
} ByteTable;

// The longest that starts from `x`. It begins with `first` if that isn't NULL, and otherwise has
// all of x's users.
ByteTable table_from(const Lowering *lowering, const Value *x, const Node *first);
void fusion_take_nodes(Lowering *lowering, const FusedNodes *nodes);
