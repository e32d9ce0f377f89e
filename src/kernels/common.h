// What every kernel uses.
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef ptrdiff_t NnSize;

// A kernel is called once by each of `count` threads, and does share number `index` of the work.
typedef struct {
    int index, count;
} NnShare;

// Weights are packed in panels of this many output channels, whatever the processor.
enum { NN_PANEL = 16 };

// One axis of a window. Output o reads tap k at o * stride + k * dilation - before.
typedef struct {
    NnSize input, output, kernel, stride, dilation, before;
} NnAxis;

// How many elements apart the images, rows and pixels of a channels-last tensor are.
typedef struct {
    NnSize image, row, pixel;
} NnPitch;

// Loops over a register tile have constant bounds once inlined, and must vanish.
#if defined(__clang__)
#define NN_INLINE static inline __attribute__((always_inline, unused))
#define NN_UNROLL _Pragma("unroll")
#pragma clang diagnostic ignored "-Wpass-failed" // a few bounds are not always constant
#elif defined(__GNUC__) && __GNUC__ >= 8
#define NN_INLINE static inline __attribute__((always_inline))
#define NN_UNROLL _Pragma("GCC unroll 16")
#else
#define NN_INLINE static inline
#define NN_UNROLL
#endif

#define NN_EACH(index, count) NN_UNROLL for (NnSize index = 0; (index) < (count); (index)++)

// One copy serves all layers. GCC would make one for each, and then warn about its dead loops.
#if defined(__GNUC__) && __GNUC__ >= 8 && !defined(__clang__)
#define NN_KERNEL static __attribute__((noipa, unused))
#elif defined(__GNUC__)
#define NN_KERNEL static __attribute__((noinline, unused))
#else
#define NN_KERNEL static
#endif

// Asks for memory that will be read soon, where there are caches. Any address will do.
#if defined(__GNUC__) && (defined(__x86_64__) || defined(__aarch64__))
#define NN_PREFETCH(address) __builtin_prefetch((const void *)(address), 0, 2)
#else
#define NN_PREFETCH(address) (void)(address)
#endif

NN_INLINE NnSize nn_least(NnSize a, NnSize b) {
    return a < b ? a : b;
}

// How many blocks of `size` it takes to hold `count`.
NN_INLINE NnSize nn_blocks(NnSize count, NnSize size) {
    return (count + size - 1) / size;
}

// A share takes the items from nn_begin up to, but without, nn_end.
NN_INLINE NnSize nn_begin(NnShare share, NnSize count) {
    return count / share.count * share.index + nn_least(count % share.count, share.index);
}

NN_INLINE NnSize nn_end(NnShare share, NnSize count) {
    share.index++;
    return nn_begin(share, count);
}

// The taps from nn_first_tap up to nn_end_tap lie inside the input, if tap 0 is at `origin`.
NN_INLINE NnSize nn_first_tap(const NnAxis *axis, NnSize origin) {
    return origin < 0 ? nn_blocks(-origin, axis->dilation) : 0;
}

NN_INLINE NnSize nn_end_tap(const NnAxis *axis, NnSize origin) {
    if (origin + (axis->kernel - 1) * axis->dilation < axis->input)
        return axis->kernel;
    return origin < axis->input ? nn_blocks(axis->input - origin, axis->dilation) : 0;
}
