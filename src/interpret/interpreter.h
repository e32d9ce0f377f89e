// The interpreter: runs a graph node by node, by each operator's own rule. It is the reference that
// conversions are checked against.
#pragma once

#include "base/map.h"
#include "interpret/jitter.h"

// Sees each input and each result of the outermost graph as soon as it exists. It may put another
// tensor of the same type in its place, which must last as long as the run or have a buffer.
typedef struct {
    void (*observe)(void *user, const Value *value, Tensor *tensor);
    void *user;
} Observer;

// Limits and observations for a run on made-up inputs, on which a loop may well be endless or a
// size absurd.
typedef struct {
    // The numbers that loops may compute. The run fails once they are spent, and also once a tensor
    // of free size is huge.
    int64_t allowance;
    // What the run came upon.
    double work; // roughly in nanoseconds, but the same on every machine
    bool met_empty_tensor;
    bool met_unspecified; // see interpret/unspecified.h
} Probe;

// Packed weights, which one run of a graph leaves for the next. It starts as zeroes.
typedef struct {
    Map slots;
    VECTOR(Buffer **) all;
    size_t bytes;
} Preparations;

void preparations_release(Preparations *preparations);

// Each part may be NULL.
typedef struct {
    const Observer *observer;
    Probe *probe;
    Jitter *jitter;
    Preparations *preparations;
    int *draws; // counts Random nodes over several runs. Without it, each run has the same noise
} RunSettings;

// Takes a tensor for each input, as stored, and gives one for each output, retained once.
Tensor *graph_run_with(const Graph *graph, const Tensor *inputs, RunSettings settings);
// The same with at most an observer.
Tensor *graph_run(const Graph *graph, const Tensor *inputs, const Observer *observer);
void tensors_release(const Tensor *tensors, size_t count);
// Lets go of what a run of `graph` has given.
void graph_release_outputs(const Graph *graph, const Tensor *outputs);
