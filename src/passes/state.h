// Passes over a graph's state (ir/state.h).
#pragma once

#include "ir/state.h"
#include "passes/legalize/target.h"

// For all signatures of one model, in which a name stands for one piece. It marks the pieces that
// are shared, drops those that no output ever depends on, and makes constants of those that never
// change. A graph may be replaced by a new one.
void graphs_settle_state(Graph **graphs, size_t count);

// From now on the piece is held transposed by `order`, and then reshaped and converted to `type`.
// The nodes get it in the old form still, from new nodes that later passes are meant to cancel.
void state_change_form(Graph *graph, size_t piece, Permutation order, const Type *type);

// Holds 64-bit integers of state in 32 bits, if --narrow allows that.
void graph_hold_state_in_32_bits(Graph *graph, const Target *target);
