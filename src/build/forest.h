// Ensembles of decision trees. All trees are walked at once, a level at a time, by gathering from
// tables. So any target can run them, and the graph grows only with the depth.
#pragma once

#include "build/builder.h"

// How a feature compares with a threshold.
typedef enum { WAY_LESS, WAY_EQUAL, WAY_GREATER, WAY_MISSING, WAY_COUNT } Way;

// A fork or a leaf is named by a number: a fork by its position, and leaf i by -1 - i.
typedef struct {
    int64_t feature;
    double threshold;
    int64_t next[WAY_COUNT];
} Fork;

// What a leaf gives to one of the scores.
typedef struct {
    int64_t leaf, target;
    double weight;
} Vote;

// It may come from a file: build_forest checks every number.
typedef struct {
    VECTOR(Fork) forks;
    VECTOR(int64_t) roots;
    VECTOR(Vote) votes;
    int64_t leaf_count, target_count;
    Reduction reduction; // of the trees' votes: SUM, MEAN, MINIMUM or MAXIMUM
} Forest;

// The scores [batch, targets] for floats [batch, features]. A target without votes scores 0.
Value *build_forest(Builder *builder, const Forest *forest, Value *x);
