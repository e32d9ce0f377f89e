// Convolutions in float32 that filter each channel by itself.
#pragma once

#include "kernels/geometry.h"
#include "kernels/vector.h"

// y = clamp(x * weights + bias, low, high), with a group for each channel. The weights are a row
// of biases, then a row for each tap; rows are filled up to a multiple of NN_PANEL.
typedef struct {
    NnGeometry shape;
    float low, high;
} NnDepthwise;

// `vectors` vectors of one pixel, or `count` channels if those are fewer. `x` and `weights` are at
// the first of the `rows` by `taps` taps that are no padding.
NN_INLINE void nn_depthwise_pixel(const NnDepthwise *layer, const float *x, const float *bias,
                                  const float *weights, NnSize rows, NnSize taps, float *y,
                                  const int vectors, NnSize count) {
    const NnGeometry *shape = &layer->shape;
    NnSize pitch = nn_blocks(shape->groups, NN_PANEL) * NN_PANEL;
    NnVector sums[4];
    NN_EACH (j, vectors)
        sums[j] = nn_load(bias + j * NN_LANES);
    for (NnSize row = 0; row < rows; row++)
        for (NnSize tap = 0; tap < taps; tap++) {
            const float *pixel = x + row * shape->height.dilation * shape->x.row +
                                 tap * shape->width.dilation * shape->x.pixel;
            const float *factors = weights + (row * shape->width.kernel + tap) * pitch;
            NN_EACH (j, vectors)
                sums[j] = nn_fma(nn_load_some(pixel + j * NN_LANES, count),
                                 nn_load(factors + j * NN_LANES), sums[j]);
        }
    NN_EACH (j, vectors)
        nn_store_some(y + j * NN_LANES, nn_clamp(sums[j], layer->low, layer->high), count);
}

static void nn_depthwise_row(const NnDepthwise *layer, const float *image, const float *weights,
                             NnSize top, float *y) {
    const NnGeometry *shape = &layer->shape;
    NnSize channels = shape->groups, pitch = nn_blocks(channels, NN_PANEL) * NN_PANEL;
    NnSize row = nn_first_tap(&shape->height, top), rows = nn_end_tap(&shape->height, top) - row;
    for (NnSize column = 0; column < shape->width.output; column++, y += shape->y.pixel) {
        NnSize left = column * shape->width.stride - shape->width.before;
        NnSize tap = nn_first_tap(&shape->width, left);
        NnSize taps = nn_end_tap(&shape->width, left) - tap;
        const float *x = image, *factors = weights;
        if (rows > 0 && taps > 0) {
            x += (top + row * shape->height.dilation) * shape->x.row +
                 (left + tap * shape->width.dilation) * shape->x.pixel;
            factors += (1 + row * shape->width.kernel + tap) * pitch;
        }
        NnSize c = 0;
        for (; c + (NnSize)4 * NN_LANES <= channels; c += (NnSize)4 * NN_LANES)
            nn_depthwise_pixel(layer, x + c, weights + c, factors + c, rows, taps, y + c, 4,
                               NN_LANES);
        for (; c < channels; c += NN_LANES)
            nn_depthwise_pixel(layer, x + c, weights + c, factors + c, rows, taps, y + c, 1,
                               channels - c);
    }
}

NN_KERNEL void nn_depthwise(const NnDepthwise *layer, const float *x, const float *weights,
                            float *y, NnShare share) {
    const NnGeometry *shape = &layer->shape;
    NnSize count = shape->images * shape->height.output;
    for (NnSize i = nn_begin(share, count), end = nn_end(share, count); i < end; i++) {
        NnSize image = i / shape->height.output, row = i % shape->height.output;
        nn_depthwise_row(layer, x + image * shape->x.image, weights,
                         row * shape->height.stride - shape->height.before,
                         y + image * shape->y.image + row * shape->y.row);
    }
}
