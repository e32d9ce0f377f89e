// Arrays of numbers, as strided views. A view costs nothing until it is copied or written.
#pragma once

#include "base/arena.h"
#include "base/axes.h"
#include "base/buffer.h"
#include "base/element.h"
#include "base/output.h"

// No tensor has more elements, and no axis is longer.
#define MAX_ELEMENTS (INT64_C(1) << 36)

typedef struct Encoded Encoded;

typedef struct {
    Element element;
    int rank;
    int64_t sizes[MAX_RANK];
    int64_t strides[MAX_RANK]; // in elements; zero repeats and a negative one reverses
    const void *data;          // the first element, which may be unaligned
    Buffer *buffer;            // NULL if the data is borrowed. Copying a Tensor does not retain it
    // In the place of `data`: a way to get the numbers (base/encoding.h), and where the first is.
    const Encoded *encoded;
    int64_t first;
} Tensor;

typedef struct {
    const char *name;
    Tensor tensor;
} NamedTensor;
typedef VECTOR(NamedTensor) NamedTensors;

// The product of `sizes`. Fails if one is negative or a limit is passed.
int64_t element_count_checked(Context *context, int64_t rank, const int64_t *sizes);

// A row-major tensor that has no numbers yet.
Tensor tensor_outline(Context *context, Element element, int64_t rank, const int64_t *sizes);
// A row-major view of `bytes`. Fails unless they are exactly as many as the sizes need.
Tensor tensor_borrow(Context *context, Element element, int64_t rank, const int64_t *sizes,
                     Bytes bytes);
// A row-major tensor in a new buffer, not initialised. See buffer_create for its lifetime.
Tensor tensor_allocate(Context *context, Element element, int rank, const int64_t *sizes);
// The memory of a tensor from tensor_allocate, for filling it.
void *tensor_memory(const Tensor *tensor);

int64_t tensor_count(const Tensor *tensor);
// The product of the sizes of the axes from `first` up to `end`.
int64_t tensor_count_between(const Tensor *tensor, int first, int end);
size_t tensor_bytes(const Tensor *tensor);
// Row-major without gaps, in memory.
bool tensor_is_contiguous(const Tensor *tensor);
// Contiguous, and aligned for its element.
bool tensor_is_dense(const Tensor *tensor);

// Views. The caller has checked the arguments.
Tensor tensor_transposed(const Tensor *tensor, Permutation permutation);
Tensor tensor_sliced(const Tensor *tensor, int axis, int64_t start, int64_t size, int64_t step);
Tensor tensor_broadcast(const Tensor *tensor, int rank, const int64_t *sizes);
// A view where strides can express the new sizes, and otherwise a copy. The counts must agree.
Tensor tensor_reshaped(Context *context, const Tensor *tensor, int rank, const int64_t *sizes);

// A dense tensor of `element`: the same one if it is that already, else a copy in a new buffer.
Tensor tensor_converted(Context *context, const Tensor *tensor, Element element);
// The tensor itself, or a dense copy if it is encoded.
Tensor tensor_decoded(Context *context, const Tensor *tensor);
// The numbers as a bare row-major array, with any copy made in `arena`.
const void *tensor_array(Arena *arena, const Tensor *tensor, Element element);

// One element, by row-major index. Too slow for loops over weights.
double tensor_real(const Tensor *tensor, int64_t index);
int64_t tensor_integer(const Tensor *tensor, int64_t index);

// Copies the elements into memory, in row-major order.
void tensor_copy_to(const Tensor *tensor, void *target);
// Copies `count` of them, from the row-major position `first` on. Any thread may call it.
void tensor_read(const Tensor *tensor, int64_t first, size_t count, void *target);
// Streams them into a file in that order, through a small buffer.
void tensor_write(const Tensor *tensor, Output *output);
// Copies between two views of the same element and sizes; `target` views writable memory.
void tensor_assign(const Tensor *target, const Tensor *source);
// The same on the context's threads, if there is enough to copy. No two elements of the target may
// coincide.
void tensor_assign_shared(Context *context, const Tensor *target, const Tensor *source);

// Whether both show the same memory in the same way.
bool tensor_is_same_view(const Tensor *a, const Tensor *b);
// Same element, sizes and bits.
bool tensor_equal(const Tensor *a, const Tensor *b);
// Equal for equal tensors. It reads only a sample, so it takes constant time.
uint64_t tensor_hash(const Tensor *tensor);
