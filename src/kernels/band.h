// Running a layer on a few rows at a time, so that what lies between layers need never be whole.
//
// Several layers take turns in a loop. In each round a layer computes `step` more rows of its
// result, and is `lead` rows ahead of step * round. A tensor that is held in part lies in a buffer
// whose rows move up with each round.
#pragma once

#include "kernels/geometry.h"

// Of x, y, and an operand that is laid out like y.
enum { NN_BAND_X, NN_BAND_Y, NN_BAND_OTHER, NN_BAND_TENSORS };

typedef struct {
    NnSize step, lead;
    NnSize height,
        flat_width; // of y; the second is 0 unless the geometry has all pixels in one row
    // Row 0 of each tensor's memory is its row round * move + base.
    NnSize moves[NN_BAND_TENSORS], bases[NN_BAND_TENSORS];
} NnBand;

// Narrows the geometry to this round's rows, and gives how many elements on each tensor starts.
// Returns whether there are any rows.
NN_KERNEL int nn_band(NnGeometry *shape, const NnBand *band, NnSize round, NnSize *offsets) {
    NnAxis *height = &shape->height;
    NnSize first = nn_most(round * band->step + band->lead, 0);
    NnSize count = nn_least((round + 1) * band->step + band->lead, band->height) - first;
    NnSize top = first * height->stride - height->before, inside = nn_most(top, 0);
    NnSize x_row = band->flat_width ? band->flat_width * shape->x.pixel : shape->x.row;
    NnSize y_row = band->flat_width ? band->flat_width * shape->y.pixel : shape->y.row;
    for (int i = 0; i < NN_BAND_TENSORS; i++)
        offsets[i] = ((i == NN_BAND_X ? inside : first) - round * band->moves[i] - band->bases[i]) *
                     (i == NN_BAND_X ? x_row : y_row);
    if (band->flat_width) {
        shape->width.input = shape->width.output = count * band->flat_width;
    } else {
        NnSize end =
            top + (count - 1) * height->stride + (height->kernel - 1) * height->dilation + 1;
        height->input = nn_least(height->input, end) - inside;
        height->output = count;
        height->before = inside - top;
    }
    return count > 0;
}

// Moves the `kept` bytes that follow the first `step` of a buffer to its start.
typedef struct {
    NnSize step, kept;
} NnKeep;

NN_KERNEL void nn_keep(const NnKeep *layer, uint8_t *buffer, NnShare share) {
    NnSize width = nn_least(layer->step, layer->kept);
    NnSize first = nn_begin(share, width), end = nn_end(share, width);
    for (NnSize at = 0; at + first < layer->kept; at += layer->step)
        memcpy(buffer + at + first, buffer + at + layer->step + first,
               (size_t)(nn_least(end, layer->kept - at) - first));
}
