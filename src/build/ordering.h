// Running totals, sorting, and the distinct items of a tensor.
#pragma once

#include "build/builder.h"

// Like CumulativeSum, whose attributes `running` has, for a PRODUCT, MAXIMUM, MINIMUM or
// LOG_SUM_EXP.
Value *build_running(Builder *builder, Value *x, Reduction reduction, const Attributes *running);

// A bundle of x in rising order along `axis`, and the int32 positions. Equal ones keep their order.
Value *build_sorted(Builder *builder, Value *x, int axis);
// For each number of `wanted`, the value of the key that equals it, or else `otherwise`. Keys and
// values are constant vectors of one length.
Value *build_lookup(Builder *builder, Value *keys, Value *values, Value *wanted, Value *otherwise);

typedef enum { UNIQUE_SORTED, UNIQUE_AS_MET, UNIQUE_IN_RUNS } UniqueOrder;
typedef struct {
    Value *items;
    // int32 vectors: where each is first met, which one each slice of x is, and how many there are.
    Value *firsts, *inverse, *counts;
} Unique;

// The distinct slices along `axis`. In runs, only neighbours are compared.
Unique build_unique(Builder *builder, Value *x, int axis, UniqueOrder kind);
