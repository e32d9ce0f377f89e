// Running a graph.
#pragma once

#include "ir/graph.h"

// Sees each input and each result of the outermost graph as soon as it exists. It may put another
// tensor of the same type in its place, which must last as long as the run or have a buffer.
typedef struct {
    void (*observe)(void *user, const Value *value, Tensor *tensor);
    void *user;
} Observer;

// Takes a tensor for each input, as stored, and gives one for each output, retained once.
// `observer` may be NULL.
Tensor *graph_run(const Graph *graph, const Tensor *inputs, const Observer *observer);
// The same for made-up inputs, on which a loop may well be endless. The numbers that subgraphs of
// loops compute are taken from `*allowance`, and the run fails once that is negative.
// It also fails once a tensor of free size is huge.
Tensor *graph_run_within(const Graph *graph, const Tensor *inputs, int64_t *allowance);
