// Packing a matrix of floats for nn_conv.
#pragma once

#include "kernels/common.h"

// The source is [groups, columns, sizes...] with any strides, and may be unaligned. Each group
// becomes panels of NN_PANEL columns, filled up with zeroes: a row of biases, then a row for each
// position within `sizes`.
typedef struct {
    NnSize groups, group_stride, columns, column_stride;
    NnSize sizes[3], strides[3];
    NnSize stack,
        stack_stride; // if not 0: after so many groups, the next lie that far from the first
} NnPack;

NN_INLINE void nn_pack_row(const char *source, NnSize stride, NnSize columns, float *row) {
    if (columns < NN_PANEL) {
        memset(row, 0, NN_PANEL * sizeof(float));
        for (NnSize n = 0; n < columns; n++)
            memcpy(row + n, source + n * stride, sizeof(float));
    } else if (stride == sizeof(float)) {
        memcpy(row, source, NN_PANEL * sizeof(float));
    } else {
        NN_EACH (n, NN_PANEL)
            memcpy(row + n, source + n * stride, sizeof(float));
    }
}

// `bias` may be NULL.
NN_KERNEL void nn_pack(const NnPack *layer, const void *source, const float *bias, float *packed,
                       NnShare share) {
    const NnSize *sizes = layer->sizes, *strides = layer->strides, bytes = sizeof(float);
    NnSize panels = nn_blocks(layer->columns, NN_PANEL), count = layer->groups * panels;
    for (NnSize panel = nn_begin(share, count); panel < nn_end(share, count); panel++) {
        NnSize group = panel / panels, first = panel % panels * NN_PANEL;
        NnSize columns = layer->columns - first;
        NnSize stacks = layer->stack ? group / layer->stack : 0;
        NnSize corner = stacks * layer->stack_stride +
                        (group - stacks * layer->stack) * layer->group_stride +
                        first * layer->column_stride;
        float *row = packed + panel * (1 + sizes[0] * sizes[1] * sizes[2]) * NN_PANEL;
        nn_pack_row(bias ? (const char *)(bias + group * layer->columns + first) : NULL, bytes,
                    bias ? columns : 0, row);
        for (NnSize i = 0; i < sizes[0]; i++)
            for (NnSize j = 0; j < sizes[1]; j++)
                for (NnSize k = 0; k < sizes[2]; k++) {
                    NnSize at = corner + i * strides[0] + j * strides[1] + k * strides[2];
                    row += NN_PANEL;
                    nn_pack_row((const char *)source + at * bytes, layer->column_stride * bytes,
                                columns, row);
                }
    }
}
