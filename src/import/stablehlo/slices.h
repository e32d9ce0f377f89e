// StableHLO's padding, windows, gather and scatter, apart from how a file stores their settings.
// TFLite has them as operators too.
#pragma once

#include "import/stablehlo/bounds.h"
#include "import/stablehlo/views.h"

// `fill` goes before, between and after the elements along each axis. A negative amount at an end
// crops. `fill` is a scalar, or NULL for zero.
Value *stablehlo_padded(Builder *builder, Value *x, const Shape *before, const Shape *between,
                        const Shape *after, Value *fill);

// A window that slides along every axis of a tensor. `spreads` are the distances at which the
// tensor's own elements are put first.
typedef struct {
    Shape sizes, strides, spreads, dilations, before, after;
} SlidingWindow;

// Each window of x reduced, together with the scalar `initial`, which also fills the padding.
Value *stablehlo_reduced_windows(Builder *builder, Value *x, Value *initial, Reduction reduction,
                                 const SlidingWindow *window);
// Whether the scalar changes nothing when it takes part in the reduction.
bool stablehlo_is_neutral(const Value *initial, Reduction reduction);
// The scalar that changes nothing.
Value *stablehlo_neutral(Builder *builder, Element element, Reduction reduction);
// The reduction of two tensors.
Value *stablehlo_combined(Builder *builder, Reduction reduction, Value *a, Value *b);

// How a gather or a scatter addresses slices of x. The slices lie together in one tensor, which is
// the gather's result or the scatter's updates. These are numbers from a file, and get checked.
typedef struct {
    Integers
        slice_axes;   // of the tensor of slices: those that run within one. The others count them
    Integers dropped; // of x: those of size 1 in a slice that the tensor of slices lacks
    Integers indexed; // of x: those along which a vector of indices says where a slice starts
    int64_t vector_axis;         // of the indices: the one along those vectors
    Integers batch, index_batch; // of x and of the indices: pairs that advance together
} Addressing;

// Each start is clamped so that its slice, of `sizes`, fits.
Value *stablehlo_gathered(const Indexer *indexer, Value *x, Value *indices,
                          const Addressing *addressing, const Shape *sizes);
// An update that lies outside x is dropped. XLA drops its whole slice with it, and LiteRT doesn't.
Value *stablehlo_scattered(const Indexer *indexer, Value *x, Value *indices, Value *updates,
                           const Addressing *addressing, Reduction reduction, bool drops_slices);
