// Choosing the inputs on which a model is checked, when the user gives none.
#pragma once

#include "interpret/interpreter.h"
#include "verify/sample.h"

// One input, and what the source makes of it.
typedef struct {
    const Tensor *inputs, *outputs;
    bool is_generated;
    bool has_empty_tensors;
    bool needs_layers; // the outputs prove little, so every layer must agree as well
    bool is_heavy;     // it takes long, so no other follows unless this one passes outright
} Trial;

typedef struct {
    const Graph *source;
    bool keeps_integers_small; // the result was not made for numbers beyond 32 bits
    // Gets each trial, whose tensors last only for the call. Returning false ends the trials.
    bool (*take)(void *user, const Trial *trial);
    void *user;
    // The result was quantized for a range of inputs, so extreme ones would only saturate it.
    bool is_calibrated;
} Trials;

// Both return NULL, or else why agreeing on the trials would prove little.
const char *trials_generate(const Trials *trials);
const char *trials_on_data(const Trials *trials, const Tensor *inputs);
