// The inputs that a model is calibrated and measured on. They are loaded one at a time.
#pragma once

#include "interpret/interpreter.h"
#include "verify/images.h"

typedef struct Samples Samples;
struct Samples {
    const Graph *graph; // whose inputs they fit, before `orders`
    size_t count;
    bool is_generated;
    const Permutation *orders; // to transpose each input by, or NULL
    // One input of one sample, not retained.
    Tensor (*load)(const Samples *samples, size_t index, size_t input);
    const void *source;
    // For a model with state, the samples are successive calls. After so many of them, if it is not
    // 0, the state starts anew.
    size_t calls;
    struct Progress *progress; // where the latest graphs have got to
};

// An .npy or .npz with the samples along the first axis, or a folder of images.
Samples samples_open(const Graph *graph, const char *path, const Images *images);
// One sample, whose tensors are retained.
Samples samples_of_inputs(const Graph *graph, const Tensor *inputs);
// A few seeded ones; none if the model fails on all that are tried.
Samples samples_generated(const Graph *graph);

// A tensor for each input, retained once. Those of the state are left empty.
Tensor *samples_load(const Samples *samples, size_t index);
// Runs `graph` on one sample, without progress reports of its own. `observer` may be NULL. The
// outputs of the state are left empty. With state, it is quick only on one sample after another.
Tensor *samples_run(const Samples *samples, size_t index, const Graph *graph,
                    const Observer *observer);
