// Mapping a computation over a batch, as vmap does.
//
// The computation is first built on stand-ins for one item. It is then built again on the whole
// batch, and the first nodes, which nothing uses, are swept away.
#pragma once

#include "build/builder.h"

// Start one as `Batching batching = {{arena}}`.
typedef struct {
    Map wholes;     // for each value that was looked at: its batch along axis 0, or else itself
    int first_node; // the id of the first one after the latest stand-in
} Batching;

// A stand-in for one item along the first axis of `whole`.
Value *batching_item(Builder *builder, Batching *batching, Value *whole);
// What `item` is for each of the `size` items, along a new first axis.
Value *batching_whole(Builder *builder, Batching *batching, Value *item, Dim size);
