// Weights that are stored as bare numbers, one tensor after another, as Darknet and NNTrainer do.
//
// Where a layer's tensors lie follows only from the sizes of all that come before. So the nodes
// that may have weights are chained: whatever the user cuts, the walk imports them in the file's
// order and skips none before the last one that it needs.
#pragma once

#include "import/random_weights.h"
#include "import/source.h"

typedef struct {
    Context *context;
    const char *ending;
    const char *name; // of the file; NULL if there is none, or if the weights are random
    Bytes content;
    size_t offset;   // of the next tensor
    Element element; // of the next tensor
    bool is_random;
    int tensor_count; // taken so far
    SourceNode *last; // of the chain
} WeightStream;

// Reads `path`; or, if that is NULL, the file that reading_weights_path finds by `ending`.
WeightStream weight_stream_open(Reading *reading, const char *ending, const char *path);
// Adds a node to the chain, once it has its outputs and its final address.
void weight_stream_chain(WeightStream *stream, SourceNode *node);
// What the import of any node must return for `results`, so that the chain goes on.
Value *weight_stream_results(Import *import, Value *results);
// For SourceGraph's `expose`: hides the chain from an importer that a plugin has added.
void weight_stream_expose(Import *import);
// For SourceGraph's `weight`: the next tensor, for such an importer.
Value *weight_stream_take_added(WeightStream *stream, Import *import, const Shape *shape);

// The next tensor, as float32. A kernel has its outputs along axis 0.
Value *weight_stream_take(WeightStream *stream, Import *import, WeightRole role, Shape shape);
// The same as it is stored, in the stream's `element`.
Tensor weight_stream_take_stored(WeightStream *stream, Import *import, WeightRole role,
                                 Shape shape);
// As float32, a matrix that is stored as [inputs, outputs]. The result is [outputs, inputs].
Value *weight_stream_take_transposed(WeightStream *stream, Import *import, Dim outputs, Dim inputs);
// As float32, variances. None is negative, so they tell early that a file doesn't fit.
Value *weight_stream_take_variances(WeightStream *stream, Import *import, Dim count);

// What follows the weights, once the last node of the chain has been imported; before that,
// nothing.
Bytes weight_stream_tail(const WeightStream *stream, const Import *import);
// The failure for a tail that the format doesn't explain.
_Noreturn void weight_stream_refuse_tail(const WeightStream *stream);
