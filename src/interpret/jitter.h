// Moving a run's numbers by about as much as another runtime's rounding might.
//
// How far the outputs then move shows how sensitive the model is to rounding. Only results that are
// rounded move: copies, selections and whole numbers are the same in any runtime.
#pragma once

#include "ir/graph.h"

typedef struct {
    uint64_t state;    // of the random numbers
    double steps;      // how many units of the last place a number may move; negative mirrors it
    bool moves_inputs; // the model's inputs move too
} Jitter;

enum { JITTER_RUNS = 12 };

// The jitter for each of JITTER_RUNS runs, the gentlest first. Each is followed by its mirror
// image, so a tie that one of the two moves away from is crossed by the other.
Jitter jitter_for_run(int run, bool moves_inputs);

// Each of these returns the tensor itself, or a moved copy in a new buffer.
// For an input of the model.
Tensor jitter_input(Jitter *jitter, const Value *input, const Tensor *tensor);
// For operand 0 of a node that adds up many terms. Moving the terms and not only their sum shows
// what is lost where they cancel.
Tensor jitter_terms(Jitter *jitter, const Node *node, const Tensor *tensor);
// For a result of a node.
Tensor jitter_result(Jitter *jitter, const Value *result, const Tensor *tensor);
