// Narrow weights for a model that predicts tokens.
//
// Its signatures must share every matrix, and it may be larger than the memory. So its weights are
// rounded once, by name, and without samples only their scales are ever held.
#pragma once

#include "quantize/quantize.h"

typedef struct {
    const QuantizeRequest *request;
    // A graph of the model from int32 [1, length] to the logits after each token, as it was read.
    Graph *scoring;
    Strings sensitive; // the names of the matrices that most deserve 8 bits, in that order
    Tensor passages;   // int32 [count, length], retained; without an element if none were given
    bool is_measured;

    Map matrices; // see quantize/lockstep.h
    double float_bytes, stored_bytes;
    size_t matrix_count, byte_matrix_count; // all that are stored narrow, and those with 8 bits
    int64_t calibrating_tokens, measuring_tokens;
    double divergence; // of its predictions from the float model's, in nats for each token
    OutputCost cost;
} DecoderWeights;

// The length of the passages that are made up if there are none.
enum { MADE_UP_PASSAGE = 32 };

// Fills in the second part from the first.
void decoder_round(DecoderWeights *weights);
// Gives a graph of the model, as it was read, the rounded weights in the form that suits the
// target.
void decoder_apply(const DecoderWeights *weights, Graph *graph);
