// Permutations across a Reshape.
#include "passes/layout/layout.h"

// Numbers the smallest groups of axes that hold the same elements on both sides. Axes of size 1
// belong to none, and get -1.
static bool match_groups(Context *context, const Shape *const shapes[2], int groups[2][MAX_RANK]) {
    int next[2] = {0, 0};
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < MAX_RANK; i++)
            groups[side][i] = -1;
    for (int group = 0; next[0] < shapes[0]->rank || next[1] < shapes[1]->rank; group++) {
        // The shortest two runs with equal products, or else all that is left.
        int ends[2] = {shapes[0]->rank, shapes[1]->rank};
        Dim left = dim_of(1);
        for (int i = next[0]; i < ends[0]; i++) {
            left = dim_multiply(context, left, shapes[0]->dims[i]);
            Dim right = dim_of(1);
            for (int j = next[1]; j < ends[1] && !dim_is(left, 1); j++) {
                right = dim_multiply(context, right, shapes[1]->dims[j]);
                if (dim_equal(left, right)) {
                    ends[0] = i + 1;
                    ends[1] = j + 1;
                }
            }
        }
        if (dim_is(left, 0))
            return false;
        int members[2] = {0, 0};
        for (int side = 0; side < 2; side++) {
            for (; next[side] < ends[side]; next[side]++) {
                if (!dim_is(shapes[side]->dims[next[side]], 1)) {
                    groups[side][next[side]] = group;
                    members[side]++;
                }
            }
        }
        if (!members[0] != !members[1])
            return false;
    }
    return true;
}

bool reshape_carries(Context *context, const Shape *from, const Shape *to, Permutation given,
                     Permutation *carried) {
    int groups[2][MAX_RANK];
    if (!match_groups(context, (const Shape *[]){from, to}, groups))
        return false;
    uint8_t order[MAX_RANK] = {0};
    int count = 0, last = -1;
    Axes seen = 0;
    for (int i = 0; i < given.rank; i++) {
        int axis = given.axes[i], group = groups[0][axis];
        if (group < 0)
            continue;
        if (axes_have(seen, group) && (groups[0][last] != group || axis < last))
            return false;
        for (int j = 0; j < to->rank && !axes_have(seen, group); j++)
            if (groups[1][j] == group)
                order[count++] = (uint8_t)j;
        seen |= AXIS(group);
        last = axis;
    }
    // Axes of size 1 keep their places.
    *carried = permutation_identity(to->rank);
    for (int i = 0, taken = 0; i < to->rank; i++)
        if (groups[1][i] >= 0)
            carried->axes[i] = order[taken++];
    return true;
}
