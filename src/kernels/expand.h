// Making floats of weights that are stored in fewer bits.
#pragma once

#include "kernels/cast.h"

// Numbers of 4 or 8 bits are signed, the first of two in the low half of a byte, and each of the
// `runs` has a scale. Those of 16 bits are float16 and have none.
typedef struct {
    NnSize runs, length, bits;
} NnExpand;

NN_KERNEL void nn_expand(const NnExpand *layer, const void *stored, const float *scales, float *y,
                         NnShare share) {
    const int8_t *bytes = (const int8_t *)stored;
    for (NnSize run = nn_begin(share, layer->runs); run < nn_end(share, layer->runs); run++) {
        const NnSize first = run * layer->length, end = first + layer->length;
        const float scale = scales ? scales[run] : 1;
        if (layer->bits == 16)
            for (NnSize i = first; i < end; i++)
                y[i] = nn_widened(((const uint16_t *)stored)[i], 10);
        else if (layer->bits == 8)
            for (NnSize i = first; i < end; i++)
                y[i] = (float)bytes[i] * scale;
        else
            for (NnSize i = first; i < end; i++)
                y[i] = (float)(((((uint8_t)bytes[i >> 1] >> (i & 1) * 4) & 15) ^ 8) - 8) * scale;
    }
}
