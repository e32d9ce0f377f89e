// Sets and orders of a tensor's axes.
#pragma once

#include "base/context.h"

enum { MAX_RANK = 10 };

// Bit i stands for axis i.
typedef uint32_t Axes;

#define AXIS(axis) ((Axes)1 << (axis))

// The axes from `first` up to, but without, `end`.
static inline Axes axes_range(int first, int end) {
    return first < end ? AXIS(end) - AXIS(first) : 0;
}

static inline bool axes_have(Axes axes, int axis) {
    return axes >> axis & 1;
}

static inline int axes_count(Axes axes) {
    int count = 0;
    for (; axes; axes &= axes - 1)
        count++;
    return count;
}

// The lowest axis of a set that isn't empty.
static inline int axes_first(Axes axes) {
    return __builtin_ctz(axes);
}

// Writes the axes into `list`, in rising order, and returns how many they are.
int axes_list(Axes axes, int list[MAX_RANK]);

// The *_checked functions take numbers from a file, and fail unless those are in range. A negative
// axis counts from the end.
int rank_checked(Context *context, int64_t rank);
int axis_checked(Context *context, int64_t axis, int rank);
Axes axes_checked(Context *context, const int64_t *axes, size_t count, int rank);

// Axis i of the result is axis `axes[i]` of the source, as in NumPy. Unused places hold zero.
typedef struct {
    uint8_t rank;
    uint8_t axes[MAX_RANK];
} Permutation;

#define PERMUTATION(...) ((Permutation){sizeof((uint8_t[]){__VA_ARGS__}), {__VA_ARGS__}})

Permutation permutation_checked(Context *context, const int64_t *axes, size_t count);
Permutation permutation_identity(int rank);
Permutation permutation_inverse(Permutation permutation);
// The effect of transposing by `first` and then by `second`.
Permutation permutation_then(Permutation first, Permutation second);
// Takes axis `from` to position `to` and keeps the order of the others.
Permutation permutation_moving(int rank, int from, int to);
// Puts `axes` at position `to` and after it, and keeps the order within both groups.
Permutation permutation_gathering(int rank, Axes axes, int to);
// Where `axis` or `axes` of the source end up.
int permuted_axis(Permutation permutation, int axis);
Axes permuted_axes(Permutation permutation, Axes axes);
bool permutation_is_valid(Permutation permutation);
bool permutation_is_identity(Permutation permutation);
bool permutation_equal(Permutation a, Permutation b);
