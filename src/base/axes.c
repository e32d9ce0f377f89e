#include "base/axes.h"

#include <inttypes.h>
#include <string.h>

int axes_list(Axes axes, int list[MAX_RANK]) {
    int count = 0;
    for (; axes; axes &= axes - 1)
        list[count++] = axes_first(axes);
    return count;
}

int rank_checked(Context *context, int64_t rank) {
    REQUIRE(context, rank >= 0 && rank <= MAX_RANK,
            "a tensor has %" PRId64 " axes, but the limit is %d", rank, MAX_RANK);
    return (int)rank;
}

int axis_checked(Context *context, int64_t axis, int rank) {
    REQUIRE(context, axis >= -rank && axis < rank,
            "axis %" PRId64 " does not exist in a tensor of rank %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

Axes axes_checked(Context *context, const int64_t *axes, size_t count, int rank) {
    Axes set = 0;
    for (size_t i = 0; i < count; i++)
        set |= AXIS(axis_checked(context, axes[i], rank_checked(context, rank)));
    return set;
}

Permutation permutation_checked(Context *context, const int64_t *axes, size_t count) {
    Permutation permutation = {.rank = (uint8_t)rank_checked(context, (int64_t)count)};
    for (int i = 0; i < permutation.rank; i++)
        permutation.axes[i] = (uint8_t)axis_checked(context, axes[i], permutation.rank);
    REQUIRE(context, permutation_is_valid(permutation), "a permutation repeats an axis");
    return permutation;
}

Permutation permutation_identity(int rank) {
    return permutation_gathering(rank, 0, 0);
}

Permutation permutation_inverse(Permutation permutation) {
    Permutation inverse = {.rank = permutation.rank};
    for (uint8_t i = 0; i < permutation.rank; i++)
        inverse.axes[permutation.axes[i]] = i;
    return inverse;
}

Permutation permutation_then(Permutation first, Permutation second) {
    Permutation both = {.rank = first.rank};
    for (int i = 0; i < first.rank; i++)
        both.axes[i] = first.axes[second.axes[i]];
    return both;
}

Permutation permutation_moving(int rank, int from, int to) {
    return permutation_gathering(rank, AXIS(from), to);
}

Permutation permutation_gathering(int rank, Axes axes, int to) {
    Permutation permutation = {.rank = (uint8_t)rank};
    int next_gathered = to, next_other = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (next_other == to)
            next_other += axes_count(axes);
        permutation.axes[axes_have(axes, axis) ? next_gathered++ : next_other++] = (uint8_t)axis;
    }
    return permutation;
}

int permuted_axis(Permutation permutation, int axis) {
    return permutation_inverse(permutation).axes[axis];
}

Axes permuted_axes(Permutation permutation, Axes axes) {
    Axes moved = 0;
    for (int i = 0; i < permutation.rank; i++)
        if (axes_have(axes, permutation.axes[i]))
            moved |= AXIS(i);
    return moved;
}

bool permutation_is_valid(Permutation permutation) {
    Axes seen = 0;
    for (int i = 0; i < permutation.rank && i < MAX_RANK; i++)
        seen |= permutation.axes[i] < MAX_RANK ? AXIS(permutation.axes[i]) : 0;
    return permutation.rank <= MAX_RANK && seen == axes_range(0, permutation.rank);
}

bool permutation_is_identity(Permutation permutation) {
    return permutation_equal(permutation, permutation_identity(permutation.rank));
}

bool permutation_equal(Permutation a, Permutation b) {
    return a.rank == b.rank && memcmp(a.axes, b.axes, a.rank) == 0;
}
