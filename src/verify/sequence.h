// Checking models whose pieces of state don't correspond one to one.
//
// Two files may hold the same memory in other orders, shapes and types. So several calls of each
// are spelled out as one graph without state, and those are checked like any others.
#pragma once

#include "verify/check.h"

// As check_run, for graphs without origins. Their own inputs and outputs must correspond. Pieces
// that have one name and one size in both are compared too, in whatever order they hold their
// numbers.
Findings check_run_in_sequence(const Check *check);

// Makes the state of `written`, which was read from a file, correspond piece for piece to that of
// the graph that the file was written from. Fails if it can't.
void graph_align_state(Graph *written, const Graph *fitted);
