// Checking a model against its source.
#pragma once

#include "verify/compare.h"

// In rising order of how bad it is.
typedef enum { OUTCOME_PASSED, OUTCOME_ROUNDING, OUTCOME_UNCHECKED, OUTCOME_MISMATCH } Outcome;

typedef struct {
    Outcome outcome;
    const char *reason; // NULL if it has passed
    const char *layer;  // the first that differs, or NULL
    double tolerance;
    double *errors; // the worst of each output
    LayerErrors layers;
    int trial_count;
} Findings;

typedef struct Check Check;
struct Check {
    const Graph *source;
    // What is checked. It has the source's interface, after `orders`, and the source's state, piece
    // for piece. verify/sequence.h is for graphs whose pieces don't correspond.
    const Graph *fitted;
    bool has_origins;          // in `fitted`; otherwise layers are found by name
    const Permutation *orders; // for each input and then each output; NULL if none is transposed
    // The graph to run on these inputs, if that is not `fitted` itself.
    const Graph *(*read_back)(const Check *check, const Tensor *inputs);
    // What computes the outputs, if not the interpreter.
    Runner run;
    void *user;
    const Tensor *inputs; // of the source, or NULL to generate some
    // Stored outputs for those, to compare in the place of a result; or NULL. One without an
    // element is not compared.
    const Tensor *expected;
    const double *tolerance;   // the user's own, or NULL
    bool wants_layers;         // every layer's error, even if the outputs agree
    const char *unverifiable;  // why nothing can be checked, or NULL
    bool is_narrowed;          // --narrow has let it compute in 32 bits what may need 64
    bool takes_small_integers; // its inputs hold no integers beyond 32 bits
    bool encodes_state;        // as float16 digits, which is no reason for a coarser tolerance
};

// With state, each trial is a call that both make from the source's state, and what they leave for
// the next call is compared like an output. So if they start alike, they stay alike.
Findings check_run(const Check *check);
// The source's layers that a value stands for, as in `'conv1' (Conv), 'bn1' (BatchNormalization)`.
const char *layer_text(Context *context, const LayerError *layer);
