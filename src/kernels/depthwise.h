// Convolutions in float32 that filter each channel by itself.
#pragma once

#include "kernels/conv.h"

// The layer is an NnConv with a group for each channel, and adds no other tensor. The weights are a
// row of biases, then a row for each tap; rows are filled up to a multiple of NN_PANEL.

// How many pixels of a row a tile has. Images are often a multiple of it wide.
#define NN_STRETCH (NN_REGISTERS < 16 ? 4 : 7)

// One tile of one row of the result.
typedef struct {
    NnSize first_row, end_row; // of the kernel, that are no padding
    NnSize left, count;        // the first tap's column, and the pixels
    NnSize x;                  // where the first tap is, padding or not
} NnStretch;

// Takes `taps` neighbouring taps at once, so that each input is loaded once for all of them. With
// one tap at a time, the stride is 1 and `step` says how many columns apart the pixels are.
NN_INLINE void nn_depthwise_tile(const NnConv *layer, const NnStretch *stretch, const float *x,
                                 const float *weights, float *y, NnSize count, const int taps,
                                 const int stride, const int is_inside) {
    const NnGeometry *shape = &layer->shape;
    const NnSize pitch = nn_blocks(shape->groups, NN_PANEL) * NN_PANEL,
                 step = taps > 1 ? 1 : shape->width.stride;
    const NnSize x_step = step * shape->x.pixel, y_step = shape->y.pixel,
                 width = shape->width.input;
    const float low = layer->epilogue.low, high = layer->epilogue.high;
    NnVector sums[NN_STRETCH];
    NN_EACH (i, NN_STRETCH)
        sums[i] = nn_load(weights);
    weights += (1 + stretch->first_row * shape->width.kernel) * pitch;
    for (NnSize row = stretch->first_row; row < stretch->end_row; row++)
        for (NnSize tap = 0; tap < (taps > 1 ? 1 : shape->width.kernel);
             tap++, weights += taps * pitch) {
            NnSize across = tap * shape->width.dilation, left = stretch->left + across;
            NnSize at =
                stretch->x + row * shape->height.dilation * shape->x.row + across * shape->x.pixel;
            NnVector factors[7];
            NN_EACH (j, taps)
                factors[j] = nn_load(weights + j * pitch);
            NN_EACH (column, (NN_STRETCH - 1) * stride + taps) {
                if (is_inside || (size_t)(left + column * step) < (size_t)width) {
                    NnVector value = nn_load_some(x + at, count);
                    NN_EACH (j, taps)
                        if (column >= j && (column - j) % stride == 0 &&
                            (column - j) / stride < NN_STRETCH)
                            sums[(column - j) / stride] =
                                nn_fma(value, factors[j], sums[(column - j) / stride]);
                }
                at += x_step;
                NN_PIN(at);
            }
        }
    const NnSize pixels = stretch->count;
    NN_EACH (i, NN_STRETCH)
        if (is_inside || i < pixels)
            nn_store_some(y + i * y_step, nn_clamp(sums[i], low, high), count);
}

// All channels. The last vector overlaps the one before.
NN_INLINE void nn_depthwise_stretch(const NnConv *layer, const NnStretch *given, const float *x,
                                    const float *weights, float *y, const int taps,
                                    const int stride) {
    const NnStretch stretch = *given;
    const NnSize channels = layer->shape.groups;
    int is_inside =
        taps == 3 && stretch.left >= 0 && stretch.count == NN_STRETCH &&
        stretch.left + (NnSize)(NN_STRETCH - 1) * stride + taps <= layer->shape.width.input;
    for (NnSize at = 0; at < channels; at += NN_LANES) {
        NnSize c = taps > 1 ? nn_least(at, channels - NN_LANES) : at,
               count = taps > 1 ? NN_LANES : channels - c;
        if (is_inside)
            nn_depthwise_tile(layer, &stretch, x + c, weights + c, y + c, count, taps, stride, 1);
        else
            nn_depthwise_tile(layer, &stretch, x + c, weights + c, y + c, count, taps, stride, 0);
    }
}

// Calls `function(arguments..., taps, stride)` with constants, for the kernels that are common.
#define NN_BY_WIDTH(function, axis, is_plain, ...)                                                 \
    if (NN_REGISTERS < 12 || !(is_plain) || (axis).dilation != 1)                                  \
        function(__VA_ARGS__, 1, 1);                                                               \
    else if ((axis).kernel == 3 && (axis).stride == 1)                                             \
        function(__VA_ARGS__, 3, 1);                                                               \
    else if ((axis).kernel == 3 && (axis).stride == 2)                                             \
        function(__VA_ARGS__, 3, 2);                                                               \
    else if (NN_LANES > 1 && (axis).kernel == 5 && (axis).stride == 1)                             \
        function(__VA_ARGS__, 5, 1);                                                               \
    else if (NN_LANES > 1 && (axis).kernel == 5 && (axis).stride == 2)                             \
        function(__VA_ARGS__, 5, 2);                                                               \
    else if (NN_LANES > 1 && (axis).kernel == 7 && (axis).stride == 1)                             \
        function(__VA_ARGS__, 7, 1);                                                               \
    else                                                                                           \
        function(__VA_ARGS__, 1, 1)

// The stretch that starts at a pixel.
NN_INLINE NnStretch nn_stretch(const NnGeometry *shape, NnCursor at) {
    NnSize top = at.row * shape->height.stride - shape->height.before;
    NnSize left = at.column * shape->width.stride - shape->width.before;
    NnStretch stretch = {nn_first_tap(&shape->height, top), nn_end_tap(&shape->height, top), left,
                         nn_least(shape->width.output - at.column, NN_STRETCH),
                         nn_place(&shape->x, at.image, top, left)};
    return stretch;
}

NN_KERNEL void nn_depthwise(const NnConv *layer, const float *x, const float *weights,
                            const float *constants, const float *other, float *y, NnShare share) {
    const NnGeometry *shape = &layer->shape;
    NnSize across = nn_blocks(shape->width.output, NN_STRETCH),
           total = shape->images * shape->height.output * across;
    NnSize first = nn_begin(share, total);
    NnCursor cursor =
        nn_cursor(shape, first / across * shape->width.output + first % across * NN_STRETCH);
    for (NnSize left = nn_end(share, total) - first; left > 0; left--) {
        NnStretch stretch = nn_stretch(shape, cursor);
        NnSize at = nn_place(&shape->y, cursor.image, cursor.row, cursor.column);
        NN_BY_WIDTH(nn_depthwise_stretch, shape->width, shape->groups >= NN_LANES, layer, &stretch,
                    x, weights, y + at);
        nn_follow(&layer->epilogue, constants, other, y, at, 0, stretch.count, shape->groups,
                  shape->y.pixel);
        nn_advance(shape, &cursor, stretch.count);
    }
}
