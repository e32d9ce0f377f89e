// Proving that indices lie within their axes.
//
// StableHLO clamps every index, and JAX first makes a negative one count from the end. Neither is
// built where it can't do anything, as for the counter of a scan. Unlike ops/ranges.h, this
// compares with free sizes.
#pragma once

#include "build/shorthand.h"

// On all of a tensor's integers, both included.
typedef struct {
    Dim low, high;
} Bounds;

typedef struct {
    Builder *builder;
    const Map *counters; // from a loop's counter, a Value, to its Bounds; may be NULL
} Indexer;

Bounds bounds_of(const Indexer *indexer, const Value *integers);
// Whether the tensor holds a single integer, which is constant or follows from sizes.
bool is_one_size(const Value *value, Dim *size);
// The indices as int32 or int64, and made to lie from 0 to `highest`.
Value *build_clamped(const Indexer *indexer, Value *indices, Dim highest);
