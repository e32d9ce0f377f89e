// Comparing what two graphs compute, layer by layer.
#pragma once

#include "interpret/interpreter.h"
#include "verify/difference.h"

// How one value of a graph differs from the source's.
typedef struct {
    const Value *source; // its producer names the layer
    const Node *fitted;  // the node that it has become, which knows the layers fused into it
    const Value *other;
    double error, local_error; // as in a Difference
    double rounding; // the error that rounding can cause in these layers, if that was measured
} LayerError;

typedef VECTOR(LayerError) LayerErrors;

// Computes a graph as graph_run does, but by other means.
typedef Tensor *(*Runner)(void *user, const Tensor *inputs, const Observer *observer);

typedef struct {
    const Graph *source, *other;
    const Tensor *source_inputs, *other_inputs;
    // The graph that `other` was written from, whose values have origins and the same names.
    // Without one, `other`'s values are found in the source by name, in whichever order of axes
    // fits best, and if only `other` is quantized with whichever factor for each channel does.
    const Graph *fitted;
    const Permutation *output_orders; // that make each of `other`'s outputs of the source's
    Runner run;                       // of `other`, or NULL for the interpreter
    void *user;
    bool ignores_nan; // of the source
    // If not NULL, `rounding` is measured until it accounts for every layer that this rejects.
    bool (*accepts)(const void *judge, const LayerError *layer);
    const void *judge;
} LayerComparison;

// Runs `other`, putting the source's own numbers in the place of every value that both have. So
// each error is that of one group of nodes alone, and rounding can't build up. One step of a
// quantized value counts as no error. The errors are in the order of `other`.
LayerErrors compare_layers(const LayerComparison *comparison);
// Whether `other` rounds its activations to integers and `source` doesn't.
bool graph_is_quantized_from(const Graph *other, const Graph *source);
