// Carrying a graph's state (ir/state.h) from one run to the next.
#pragma once

#include "ir/state.h"

// `inputs` has a tensor for each input of the graph. These set those of the state, retained once,
// and release what was there: to the initial values, and to what a run has given as `outputs`.
void inputs_start_state(const Graph *graph, Tensor *inputs);
void inputs_carry_state(const Graph *graph, Tensor *inputs, const Tensor *outputs);
// The same from another list of inputs.
void inputs_copy_state(const Graph *graph, Tensor *inputs, const Tensor *others);
