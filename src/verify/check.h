// Checking a model against its source.
#pragma once

#include "commands/command.h"
#include "verify/compare.h"

typedef struct {
    LayerErrors layers;
    double tolerance;
} Measurements;

typedef struct Check Check;
struct Check {
    const Graph *source;
    // What is checked. It has the source's interface, after `orders`.
    const Graph *fitted;
    bool has_origins;          // in `fitted`; otherwise layers are found by name
    const Permutation *orders; // for each input and then each output; NULL if none is transposed
    // The graph to run on these inputs, if that is not `fitted` itself.
    const Graph *(*read_back)(const Check *check, const Tensor *inputs);
    // What computes the outputs, if not the interpreter.
    Runner run;
    void *user;
    const Tensor *inputs;       // of the source, in the place of --data; or NULL
    const char *unverifiable;   // why nothing can be checked, or NULL
    const char *caveat;         // what the check leaves out, or NULL
    Measurements *measurements; // where to leave every layer's error, or NULL
    bool is_narrowed;           // --narrow has let it compute in 32 bits what may need 64
    bool takes_small_integers;  // its inputs hold no integers beyond 32 bits
};

// Runs both on --data or on generated input and reports the outcome. If the numbers differ, it sets
// command->mismatch.
void check_and_report(Command *command, const Check *check);
