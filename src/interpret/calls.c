#include "interpret/calls.h"

static void set_piece(const Graph *graph, Tensor *inputs, size_t piece, const Tensor *tensor) {
    Tensor *input = &inputs[graph_own_input_count(graph) + piece];
    buffer_retain(tensor->buffer);
    buffer_release(input->buffer);
    *input = *tensor;
}

void inputs_start_state(const Graph *graph, Tensor *inputs) {
    for (size_t i = 0; i < graph->state.count; i++)
        set_piece(graph, inputs, i, &graph->state.items[i].initial);
}

void inputs_carry_state(const Graph *graph, Tensor *inputs, const Tensor *outputs) {
    for (size_t i = 0; i < graph->state.count; i++)
        set_piece(graph, inputs, i, &outputs[(size_t)graph_own_output_count(graph) + i]);
}

void inputs_copy_state(const Graph *graph, Tensor *inputs, const Tensor *others) {
    for (size_t i = 0; i < graph->state.count; i++)
        set_piece(graph, inputs, i, &others[graph_own_input_count(graph) + i]);
}
