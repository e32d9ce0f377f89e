// Convolutions of quantized bytes that filter each channel by itself.
#pragma once

#include "kernels/geometry.h"
#include "kernels/integer.h"

// There is a group for each of at least NN_BLOCK channels, and at most NN_MOST_TAPS taps.
// The weights come in blocks of channels, of which the last overlaps the one before if it must: a
// row each of 32-bit biases, multipliers and shifts, then a row of 16-bit pairs for every two taps.
// The biases allow for the input's zero point.
typedef struct {
    NnGeometry shape;
    NnBytes x, y;
} NnDepthwiseInt8;

enum { NN_BLOCK = 8, NN_MOST_TAPS = 50 };

// One vector of channels for `pixels` pixels, `step` apart.
NN_INLINE void nn_depthwise_int8_sums(const int8_t *const *taps, NnSize at, NnSize step,
                                      const int32_t *weights, NnInts *sums, const int pixels,
                                      const NnSize pairs, const int flip) {
    NN_EACH (j, pixels)
        sums[j] = nn_ints_nearest(nn_splat(0));
    NN_EACH (i, pairs) {
        NnPairs factors =
            nn_pairs_load((const int16_t *)(const void *)(weights + (3 + i) * NN_BLOCK));
        NN_EACH (j, pixels)
            sums[j] = nn_dot(nn_pairs_of_rows(taps[2 * i] + at + j * step,
                                              taps[2 * i + 1] + at + j * step, flip),
                             factors, sums[j]);
    }
    NN_EACH (j, pixels)
        sums[j] = nn_unscale(sums[j], nn_ints_load(weights));
}

// All channels of `count` pixels along a row, whose windows start at given[i] + pixel * step.
NN_INLINE void nn_depthwise_int8_run(const NnDepthwiseInt8 *layer, const int8_t *const *given,
                                     NnSize step, NnSize count, const int32_t *weights, int8_t *y,
                                     const NnSize pairs, const int flip) {
    const NnSize channels = layer->shape.groups, y_step = layer->shape.y.pixel;
    const NnBytes form = layer->y;
    const int8_t *taps[NN_MOST_TAPS]; // a copy, which storing bytes can't change
    for (NnSize i = 0; i < 2 * pairs; i++)
        taps[i] = given[i];
    for (NnSize block = 0; block < channels; block += NN_BLOCK, weights += (3 + pairs) * NN_BLOCK)
        for (NnSize lane = 0; lane < NN_BLOCK; lane += NN_LANES) {
            NnSize channel = nn_least(block, channels - NN_BLOCK) + lane;
            NnInts multiplier = nn_ints_load(weights + NN_BLOCK + lane);
            NnInts shift = nn_ints_load(weights + (NnSize)2 * NN_BLOCK + lane);
            NnSize pixel = 0;
            for (; pixel + 2 <= count; pixel += 2) {
                NnInts sums[2];
                nn_depthwise_int8_sums(taps, channel + pixel * step, step, weights + lane, sums, 2,
                                       pairs, flip);
                int8_t *to = y + pixel * y_step + channel;
                nn_store_bytes_twice(to, nn_rescale(sums[0], multiplier, shift), to + y_step,
                                     nn_rescale(sums[1], multiplier, shift), &form);
            }
            if (pixel < count) {
                NnInts sum;
                nn_depthwise_int8_sums(taps, channel + pixel * step, step, weights + lane, &sum, 1,
                                       pairs, flip);
                nn_store_bytes(y + pixel * y_step + channel, nn_rescale(sum, multiplier, shift),
                               &form, NN_LANES);
            }
        }
}

static void nn_depthwise_int8_row(const NnDepthwiseInt8 *layer, const int8_t *image,
                                  const int32_t *weights, const int8_t *padding, NnSize top,
                                  int8_t *y) {
    const NnGeometry *shape = &layer->shape;
    const NnAxis *height = &shape->height, *width = &shape->width;
    NnSize right = width->input - (width->kernel - 1) * width->dilation;
    int is_inside = top >= 0 && top + (height->kernel - 1) * height->dilation < height->input;
    for (NnSize column = 0, count; column < width->output; column += count) {
        NnSize left = column * width->stride - width->before, used = 0;
        const int8_t *taps[NN_MOST_TAPS + 1];
        for (NnSize i = 0; i < height->kernel; i++)
            for (NnSize j = 0; j < width->kernel; j++) {
                NnSize down = top + i * height->dilation, across = left + j * width->dilation;
                taps[used++] =
                    down >= 0 && down < height->input && across >= 0 && across < width->input
                        ? image + down * shape->x.row + across * shape->x.pixel
                        : padding;
            }
        taps[used] = used ? taps[used - 1] : padding;
        count = is_inside && left >= 0 && left < right
                    ? nn_least(nn_blocks(right - left, width->stride), width->output - column)
                    : 1;
        NnSize step = width->stride * shape->x.pixel;
        int8_t *to = y + column * shape->y.pixel;
        if (used == 9 && !layer->x.flip)
            nn_depthwise_int8_run(layer, taps, step, count, weights, to, 5, 0);
        else
            nn_depthwise_int8_run(layer, taps, step, count, weights, to, (used + 1) / 2,
                                  (int)layer->x.flip);
    }
}

// `padding` holds the input's zero point for each channel.
NN_KERNEL void nn_depthwise_int8(const NnDepthwiseInt8 *layer, const void *x, const void *weights,
                                 const void *padding, void *y, NnShare share) {
    const NnGeometry *shape = &layer->shape;
    NnSize count = shape->images * shape->height.output;
    for (NnSize i = nn_begin(share, count), end = nn_end(share, count); i < end; i++) {
        NnSize image = i / shape->height.output, row = i % shape->height.output;
        nn_depthwise_int8_row(layer, (const int8_t *)x + image * shape->x.image,
                              (const int32_t *)weights, (const int8_t *)padding,
                              row * shape->height.stride - shape->height.before,
                              (int8_t *)y + image * shape->y.image + row * shape->y.row);
    }
}
