// The parts of attention that ONNX's operators share with ONNX Runtime's.
#pragma once

#include "formats/onnx/read/reader.h"

// What a query is allowed to see. Positions count keys from the start of the cache.
typedef struct {
    Value *first_query; // its position: an int64 scalar, or [batch, 1, 1, 1]
    int64_t behind;     // how many keys before its own position, or -1 for all
    int64_t ahead;      // how many after it, or -1 for all. With 0 it is causal
    Value *key_count;   // how many keys are not padding: int64 [batch, 1, 1, 1], or NULL for all
} AttentionReach;

// The stages at which the scores can be an output, in ONNX's order.
typedef enum {
    SCORES_RAW,
    SCORES_CAPPED,
    SCORES_MASKED,
    SCORES_NORMALISED,
    SCORES_NONE
} ScoreStage;

typedef struct {
    Value *query, *key, *value; // [batch, heads, length, size]
    Value *mask;                // bool, or added to the scores; may be NULL
    AttentionReach reach;
    double scale;         // 0 for the usual one
    double cap;           // if positive, the scores become cap * tanh(scores / cap)
    bool may_see_nothing; // a query whose keys are all masked must give zeroes
    Value *sinks; // NULL, or the score of one more key, whose value is zero: [1, heads, 1, 1]
    ScoreStage wanted_scores;
} OnnxAttention;

// A bundle of the result, with its heads apart, and the wanted scores.
Value *onnx_attend(Builder *builder, const OnnxAttention *attention);
// Between [batch, length, heads * size] and [batch, heads, length, size].
Value *onnx_split_heads(Builder *builder, Value *x, int64_t heads);
Value *onnx_join_heads(Builder *builder, Value *x);
// An integer for each batch entry as int64 [batch, 1, 1, 1].
Value *onnx_per_batch(Builder *builder, Value *vector);
// Rotates pairs among the first 2 * n elements of each head, where the cosines and sines are
// [batch, length, n]. A pair is two neighbours, or else lies n apart.
Value *onnx_rotate(Builder *builder, Value *heads, Value *cosines, Value *sines,
                   bool has_neighbours);
