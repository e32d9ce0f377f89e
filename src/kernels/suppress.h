// Greedy non-maximum suppression.
#pragma once

#include "kernels/common.h"

// Of `count` boxes, given by two opposite corners, at most `most` are chosen.
typedef struct {
    NnSize count, most;
} NnSuppress;

NN_INLINE float nn_box_area(const float *box) {
    return fabsf(box[2] - box[0]) * fabsf(box[3] - box[1]);
}

// Whether both of a's coordinates along one axis are below both of b's.
NN_INLINE int nn_box_precedes(const float *a, const float *b) {
    return (a[0] < b[0]) & (a[0] < b[2]) & (a[2] < b[0]) & (a[2] < b[2]);
}

// Intersection over union.
NN_INLINE float nn_box_overlap(const float *a, const float *b) {
    if (nn_box_precedes(a, b) | nn_box_precedes(b, a)) // as most pairs do
        return 0;
    float shared = 1;
    for (int axis = 0; axis < 2; axis++) {
        float low = fmaxf(fminf(a[axis], a[axis + 2]), fminf(b[axis], b[axis + 2]));
        float high = fminf(fmaxf(a[axis], a[axis + 2]), fmaxf(b[axis], b[axis + 2]));
        shared *= fmaxf(high - low, 0);
    }
    return shared > 0 ? shared / (nn_box_area(a) + nn_box_area(b) - shared) : 0;
}

// Uses the scores up. `chosen` gets `most` positions, padded with zeroes, and then their number.
NN_KERNEL void nn_suppress(const NnSuppress *layer, const float *boxes, float *scores,
                           const float *most_overlap, const float *least_score, int32_t *chosen,
                           NnShare share) {
    if (share.index != 0)
        return;
    memset(chosen, 0, (size_t)(layer->most + 1) * sizeof *chosen);
    for (int32_t *length = chosen + layer->most; *length < layer->most; ++*length) {
        NnSize best = -1;
        for (NnSize i = 0; i < layer->count; i++)
            if (scores[i] > (best < 0 ? *least_score : scores[best]))
                best = i;
        if (best < 0)
            return;
        chosen[*length] = (int32_t)best;
        for (NnSize i = 0; i < layer->count; i++)
            if (i == best || (scores[i] > *least_score &&
                              nn_box_overlap(boxes + 4 * i, boxes + 4 * best) > *most_overlap))
                scores[i] = -INFINITY;
    }
}
