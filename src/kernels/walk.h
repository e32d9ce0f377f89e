// Walking several strided tensors of one shape together.
#pragma once

#include "kernels/common.h"

enum { NN_AXES = 10 };

// The axes, innermost first, with the strides of the result and of up to three operands.
typedef struct {
    NnSize rank, sizes[NN_AXES], y[NN_AXES], a[NN_AXES], b[NN_AXES], c[NN_AXES];
} NnWalk;

// `count` elements along the innermost axis, and where they start in each tensor.
typedef struct {
    NnSize count, y, a, b, c;
    NnSize remaining, position[NN_AXES];
} NnRun;

NN_INLINE void nn_move_run(const NnWalk *walk, NnRun *run, NnSize axis, NnSize steps) {
    run->position[axis] += steps;
    run->y += steps * walk->y[axis];
    run->a += steps * walk->a[axis];
    run->b += steps * walk->b[axis];
    run->c += steps * walk->c[axis];
}

NN_INLINE void nn_first_run(const NnWalk *walk, NnShare share, NnRun *run) {
    NnSize total = 1;
    for (NnSize axis = 0; axis < walk->rank; axis++)
        total *= walk->sizes[axis];
    NnSize index = nn_begin(share, total);
    memset(run, 0, sizeof *run);
    run->remaining = nn_end(share, total) - index;
    for (NnSize axis = 0; index > 0 && axis < walk->rank; index /= walk->sizes[axis++])
        nn_move_run(walk, run, axis, index % walk->sizes[axis]);
    run->count = nn_least(walk->sizes[0] - run->position[0], run->remaining);
}

NN_INLINE void nn_next_run(const NnWalk *walk, NnRun *run) {
    run->remaining -= run->count;
    run->count = nn_least(walk->sizes[0], run->remaining);
    if (run->position[0])
        nn_move_run(walk, run, 0, -run->position[0]);
    for (NnSize axis = 1; axis < walk->rank; axis++) {
        if (run->position[axis] + 1 < walk->sizes[axis]) {
            nn_move_run(walk, run, axis, 1);
            return;
        }
        nn_move_run(walk, run, axis, -run->position[axis]);
    }
}

// How many runs from this one on are whole, and follow each other along the second axis. Moves on
// to the last of them, so that a kernel can take short runs in a plain loop.
NN_INLINE NnSize nn_take_rows(const NnWalk *walk, NnRun *run) {
    if (walk->rank < 2 || run->count < walk->sizes[0])
        return 1;
    NnSize rows = walk->sizes[1] - run->position[1];
    rows = rows * run->count > run->remaining ? run->remaining / run->count : rows;
    nn_move_run(walk, run, 1, rows - 1);
    run->remaining -= (rows - 1) * run->count;
    return rows;
}

#define NN_EACH_RUN(run, walk, share)                                                              \
    for (nn_first_run(walk, share, &(run)); (run).count > 0; nn_next_run(walk, &(run)))

// Runs the statements for each run of `total` elements, with `p` and `q` at the first two operands'
// and `result` at the last's.
#define NN_OVER_RUNS(Type, walk, share, first, second, last, ...)                                  \
    do {                                                                                           \
        const NnSize a_row = (walk)->a[1], b_row = (walk)->b[1], y_row = (walk)->y[1];             \
        NnRun run;                                                                                 \
        NN_EACH_RUN (run, walk, share) {                                                           \
            const Type *p = (const Type *)(first) + run.a, *q = (const Type *)(second) + run.b;    \
            Type *result = (Type *)(last) + run.y;                                                 \
            const NnSize total = run.count;                                                        \
            for (NnSize rows = nn_take_rows(walk, &run);;                                          \
                 p += a_row, q += b_row, result += y_row) {                                        \
                __VA_ARGS__;                                                                       \
                if (--rows == 0)                                                                   \
                    break;                                                                         \
            }                                                                                      \
        }                                                                                          \
    } while (0)
