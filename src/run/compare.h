// Comparing what two graphs compute.
#pragma once

#include "run/interpreter.h"

// A tensor, with what its stored numbers mean.
typedef struct {
    Tensor tensor;
    const Quantization *quantization;
} Numbers;

// A dense copy, or the tensor itself, retained once.
Tensor numbers_as_reals(Context *context, Numbers reals, Element element);
// max|a - b| / max|a| over the real numbers in row-major order, where a difference up to `slack`
// counts as none. Equal infinities and two NaNs agree; any other such pair, or a different count,
// is an infinite error. Plain integers beside quantized ones of their element are taken as stored.
double numbers_error(Context *context, Numbers wanted, Numbers got, double slack);
// The same numbers as a tensor of `type` stores them. The result may have a new buffer.
Tensor numbers_stored_as(Context *context, Numbers reals, const Type *type);

// How one value of a graph differs from the source's.
typedef struct {
    const Value *source; // its producer names the layer
    const Node *fitted;  // the node that it has become, which knows the layers fused into it
    const Value *other;
    double error;
} LayerError;
typedef VECTOR(LayerError) LayerErrors;

// Computes a graph as graph_run does, but by other means.
typedef Tensor *(*Runner)(void *user, const Tensor *inputs, const Observer *observer);

typedef struct {
    const Graph *source, *other;
    const Tensor *source_inputs, *other_inputs;
    // The graph that `other` was written from, whose values have origins and the same names.
    // Without one, `other`'s values are found in the source by name, in whichever order of axes
    // fits best.
    const Graph *fitted;
    const Permutation *output_orders; // that make each of `other`'s outputs of the source's
    Runner run;                       // of `other`, or NULL for the interpreter
    void *user;
} LayerComparison;

// Runs `other`, putting the source's own numbers in the place of every value that both have. So
// each error is that of one group of nodes alone, and rounding can't build up. One step of a
// quantized value counts as no error. The errors are in the order of `other`.
LayerErrors compare_layers(const LayerComparison *comparison);
