// Recurrent layers in a model whose activations are integers.
//
// An LSTM or a GRU that the target has whole becomes one integer node: 8 bits for x and h, a scale
// for each gate's weights, and 16 bits for an LSTM's cell.
#pragma once

#include "build/recurrence.h"
#include "quantize/plan.h"

bool recurrence_has_integer_form(const Node *node, const QuantizeRequest *request);
// Replaces the fused layers that have no such form by their steps, which can be quantized. Returns
// whether there were any.
bool graph_spell_out_recurrences(Graph *graph, const QuantizeRequest *request);
// Marks the nodes that only move a cell to or from its layer, for which 8 bits would be too few.
void mark_cell_moves(const Graph *graph, bool *marks);
// `spec` is that of the float node, but for its x and its quantization.
Value *build_integer_recurrence(const Plan *plan, Builder *builder, const Node *original,
                                NodeSpec spec);
