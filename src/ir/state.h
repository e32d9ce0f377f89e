// State: what a model remembers from one call to the next.
//
// A graph stays a pure function. Each piece of its state is one of its last inputs, which holds
// the piece before a call, and one of its last outputs, which holds it after. Both come in the
// order of graph->state, and have the same type, of known size. So most passes need not know of
// state, and one that changes an input's or an output's type must treat the two alike.
#pragma once

#include "ir/graph.h"

// How many inputs and outputs come before those of the state.
static inline size_t graph_own_input_count(const Graph *graph) {
    return graph->inputs.count - graph->state.count;
}

static inline int graph_own_output_count(const Graph *graph) {
    return graph_output_count(graph) - (int)graph->state.count;
}

// How many pieces the written model must hold itself: all, or none if they are explicit.
static inline size_t graph_kept_state_count(const Graph *graph) {
    return graph->exposes_state ? 0 : graph->state.count;
}

// How many inputs the caller of the written model gives, and how many outputs it gets.
static inline size_t graph_public_input_count(const Graph *graph) {
    return graph->inputs.count - graph_kept_state_count(graph);
}

static inline int graph_public_output_count(const Graph *graph) {
    return graph_output_count(graph) - (int)graph_kept_state_count(graph);
}

static inline Value *state_before(const Graph *graph, size_t piece) {
    return graph->inputs.items[graph_own_input_count(graph) + piece];
}

static inline Value *state_after(const Graph *graph, size_t piece) {
    return graph_output(graph, graph_own_output_count(graph) + (int)piece);
}

// The name of the output that holds a piece.
static inline const char *state_after_name(const Graph *graph, size_t piece) {
    return graph->output_names.items[(size_t)graph_own_output_count(graph) + piece];
}

// Whether anything but this graph sees the piece, so that its form must stay as it is.
static inline bool state_is_pinned(const Graph *graph, size_t piece) {
    return graph->exposes_state || graph->state.items[piece].is_shared;
}

enum { NO_PIECE = -1 };
// The piece that a use leaves for the next call, that an input holds, and that has a name.
int state_left_by(const Use *use);
int state_held_by(const Value *input);
int state_named(const Graph *graph, const char *name);

// Whether a call leaves the piece as it was.
bool state_is_unchanged(const Graph *graph, size_t piece);
// Whether the piece starts as real zeroes.
bool state_starts_at_zero(const Graph *graph, size_t piece);
// The stored numbers of a type's real zero, as a view that takes no memory.
Tensor state_zeroes(Context *context, const Type *type);

// A piece with its two values, for changing the list.
typedef struct {
    StatePiece piece;
    Value *before, *after;
    const char *after_name; // NULL for the piece's name with "_next"
} StateLink;
typedef VECTOR(StateLink) StateLinks;

StateLinks graph_state_links(const Graph *graph);
// Replaces the graph's state, with its inputs and outputs. Nothing is swept away.
void graph_set_state(Graph *graph, StateLinks links);
