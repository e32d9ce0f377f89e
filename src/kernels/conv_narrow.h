// Convolutions in float32 with too few outputs to fill a vector, whose lanes run along the inputs.
#pragma once

#include "kernels/conv.h"

NN_INLINE void nn_conv_narrow_tile(const NnConv *layer, const NnPixels *pixels, const float *x,
                                   const float *weights, const float *zeros, float bias, float *y) {
    const NnGeometry *shape = &layer->shape;
    NnSize taps = shape->width.kernel, run = shape->inputs;
    if (pixels->is_inside && nn_taps_are_adjacent(shape)) {
        run *= taps;
        taps = 1;
    }
    NnVector sums[NN_TILE_ROWS];
    NN_EACH (i, NN_TILE_ROWS)
        sums[i] = nn_splat(0);
    for (NnSize row = 0; row < shape->height.kernel; row++)
        for (NnSize tap = 0; tap < taps; tap++, weights += run) {
            const float *from[NN_TILE_ROWS];
            NN_EACH (i, NN_TILE_ROWS)
                from[i] = nn_conv_tap(shape, pixels, i, row, tap, x, zeros);
            NN_OVER_VECTORS(run, {
                NnVector factors = nn_load_some(weights + at, count);
                NN_EACH (i, NN_TILE_ROWS)
                    sums[i] = nn_fma(nn_load_some(from[i] + at, count), factors, sums[i]);
            });
        }
    NN_EACH (i, NN_TILE_ROWS) {
        NnVector sum = nn_splat(bias + nn_sum_of_lanes(sums[i]));
        nn_store_some(y + pixels->y[i], nn_clamp(sum, layer->low, layer->high), 1);
    }
}

// As nn_conv, but the weights are [output, row, column, input], and the bias may be NULL.
NN_KERNEL void nn_conv_narrow(const NnConv *layer, const float *x, const float *weights,
                              const float *bias, const float *zeros, float *y, NnShare share) {
    const NnGeometry *shape = &layer->shape;
    NnSize depth = shape->height.kernel * shape->width.kernel * shape->inputs;
    NnSize total = shape->images * shape->height.output * shape->width.output;
    NnCursor cursor = nn_cursor(shape, nn_begin(share, total));
    for (NnSize left = nn_end(share, total) - nn_begin(share, total); left > 0;
         left -= NN_TILE_ROWS) {
        NnPixels pixels;
        nn_next_pixels(shape, &cursor, (int)nn_least(left, NN_TILE_ROWS), &pixels);
        for (NnSize group = 0, channel = 0; group < shape->groups; group++)
            for (NnSize n = 0; n < shape->outputs; n++, channel++)
                nn_conv_narrow_tile(layer, &pixels, x + group * shape->x_group,
                                    weights + channel * depth, zeros, bias ? bias[channel] : 0,
                                    y + group * shape->y_group + n);
    }
}
