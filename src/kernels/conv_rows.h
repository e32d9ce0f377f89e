// Layers in float32 whose weights are one plain row for each output, so that vectors run along the
// inputs. Nothing is padded, and weights of fewer bits are widened in registers. It serves those,
// layers with very few outputs, and processors on which space comes first.
#pragma once

#include "kernels/cast.h"
#include "kernels/conv.h"
#include "kernels/integer.h"

// A row is in the order (kernel row, column, input). Weights of 32 and 16 bits are floats. Those of
// 8 and 4 are signed, with a scale for each `block` of a row, or for all of it if that is 0. Blocks
// are multiples of 32, and so are the inputs under 4 bits: of each 16 bytes the low halves are the
// first 16 weights, and the high halves the next.
typedef struct {
    NnGeometry shape;
    NnEpilogue epilogue;
    NnSize block;
} NnConvRows;

enum { NN_ROWS_PIXELS = 4, NN_ROWS_OUTPUTS = 4 };

// `count` weights from position `at` of a row on.
NN_INLINE NnVector nn_weights_at(const void *row, NnSize at, NnSize count, const int bits) {
    if (bits == 32)
        return nn_load_some((const float *)row + at, count);
    if (bits == 8)
        return nn_floats_of(nn_widen_some((const int8_t *)row + at, count));
    if (bits == 4) {
        NnInts bytes = nn_widen((const int8_t *)row + (at >> 5 << 4) + (at & 15)),
               eight = nn_ints_splat(8);
        return nn_floats_of(
            at & 16
                ? nn_ints_right(bytes, 4)
                : nn_ints_sub(nn_ints_xor(nn_ints_and(bytes, nn_ints_splat(15)), eight), eight));
    }
#ifdef NN_HAS_HALVES
    if (count >= NN_LANES)
        return nn_load_halves((const uint16_t *)row + at);
#endif
    float lanes[NN_LANES] = {0};
    for (NnSize i = 0; i < nn_least(count, NN_LANES); i++)
        lanes[i] = nn_widened(((const uint16_t *)row)[at + i], 10);
    return nn_load(lanes);
}

typedef struct {
    const NnConvRows *layer;
    const float *x, *zeros;
    NnPixels pixels;
    const void *weights[NN_ROWS_OUTPUTS];
    const float *scales[NN_ROWS_OUTPUTS];
    float totals[NN_ROWS_PIXELS][NN_ROWS_OUTPUTS];
} NnRowsTile;

// Adds the products at position `at` of the weights and `k` of the inputs. `scales` may be NULL.
NN_INLINE void nn_rows_step(const NnRowsTile *tile, const float *const *x, NnSize k, NnSize at,
                            NnSize count, const NnVector *scales, NnVector sums[][NN_ROWS_OUTPUTS],
                            const int pixels, const int outputs, const int bits) {
    NN_EACH (j, outputs) {
        if (pixels == 1) // each weight is used once, so the wait for memory is what counts
            NN_PREFETCH((uintptr_t)tile->weights[j] + (uintptr_t)(at * bits / 8) + NN_LOOKAHEAD);
        NnVector factors = nn_weights_at(tile->weights[j], at, count, bits);
        factors = scales ? nn_mul(factors, scales[j]) : factors;
        NN_EACH (i, pixels)
            sums[i][j] = nn_fma(nn_load_some(x[i] + k, count), factors, sums[i][j]);
    }
}

NN_INLINE void nn_rows_tile(NnRowsTile *tile, const int pixels, const int outputs, const int bits) {
    const NnGeometry *shape = &tile->layer->shape;
    const NnSize block = bits > 8 ? 0 : tile->layer->block;
    NnSize taps = shape->width.kernel, run = shape->inputs, position = 0, next_block = 0, index = 0;
    if (tile->pixels.is_inside && nn_taps_are_adjacent(shape)) {
        run *= taps;
        taps = 1;
    }
    NnVector sums[NN_ROWS_PIXELS][NN_ROWS_OUTPUTS], scales[NN_ROWS_OUTPUTS];
    NN_EACH (j, outputs) {
        scales[j] = nn_splat(1);
        NN_EACH (i, pixels)
            sums[i][j] = nn_splat(0);
    }
    for (NnSize row = 0; row < shape->height.kernel; row++)
        for (NnSize tap = 0; tap < taps; tap++, position += run) {
            const float *x[NN_ROWS_PIXELS];
            NN_EACH (i, pixels)
                x[i] = nn_conv_tap(shape, &tile->pixels, i, row, tap, tile->x, tile->zeros);
            if (bits != 4 && !block) {
                NN_OVER_VECTORS(run, nn_rows_step(tile, x, at, position + at, count, NULL, sums,
                                                  pixels, outputs, bits));
                continue;
            }
            for (NnSize k = 0; k < run; k += 32) {
                if (block && position + k == next_block) {
                    NN_EACH (j, outputs)
                        scales[j] = nn_splat(tile->scales[j][index]);
                    next_block += block, index++;
                }
                for (NnSize lane = 0; lane < 16; lane += NN_LANES)
                    NN_EACH (half, 2)
                        nn_rows_step(tile, x, k + 16 * half + lane,
                                     ((position + k) & -32) | 16 * half | (lane & 15), NN_LANES,
                                     scales, sums, pixels, outputs, bits);
            }
        }
    NN_EACH (i, pixels)
        NN_EACH (j, outputs)
            tile->totals[i][j] =
                nn_sum_of_lanes(sums[i][j]) * (bits > 8 || block ? 1 : *tile->scales[j]);
}

NN_INLINE void nn_rows_store(const NnRowsTile *tile, const float *bias, const float *other,
                             float *y, NnSize count) {
    const NnEpilogue *epilogue = &tile->layer->epilogue;
    for (int i = 0; i < tile->pixels.count; i++)
        for (NnSize j = 0; j < count; j++) {
            NnSize at = tile->pixels.y[i] + j;
            float sum = tile->totals[i][j] + (bias ? bias[j] : 0) + (other ? other[at] : 0);
            sum = epilogue->low > sum ? epilogue->low : sum;
            y[at] = epilogue->high < sum ? epilogue->high : sum;
        }
}

// The channels from `first` up to `end`, which count through all groups.
NN_INLINE void nn_rows_channels(NnRowsTile *tile, const float *x, const void *weights,
                                const float *scales, const float *bias, const float *added,
                                float *y, NnSize first, NnSize end, const int bits) {
    const NnGeometry *shape = &tile->layer->shape;
    const NnSize depth = nn_depth(shape),
                 blocks = tile->layer->block ? depth / tile->layer->block : 1;
    const NnSize row_bytes = bits == 4 ? depth / 2 : depth * (bits / 8);
    const NnSize most = tile->pixels.count == 1 ? NN_ROWS_OUTPUTS
                        : NN_REGISTERS == 32    ? 4
                        : NN_REGISTERS < 16     ? 1
                                                : 2;
    NnSize group = first / shape->outputs, output = first % shape->outputs;
    for (NnSize channel = first, count; channel < end; channel += count) {
        count = nn_least(nn_least(shape->outputs - output, end - channel), most);
        count = count < most && tile->pixels.count > 1 ? 1 : count;
        NN_EACH (j, NN_ROWS_OUTPUTS) {
            NnSize own = channel + nn_least(j, count - 1);
            tile->weights[j] = (const char *)weights + own * row_bytes;
            tile->scales[j] = bits > 8 ? NULL : scales + own * blocks;
        }
        tile->x = x + group * shape->x_group;
        if (tile->pixels.count == 1)
            nn_rows_tile(tile, 1, NN_ROWS_OUTPUTS, bits);
        else if (count == 1 || NN_REGISTERS < 16)
            nn_rows_tile(tile, NN_ROWS_PIXELS, 1, bits);
        else
            nn_rows_tile(tile, NN_ROWS_PIXELS, NN_REGISTERS == 32 ? 4 : 2, bits);
        NnSize at = group * shape->y_group + output;
        nn_rows_store(tile, bias ? bias + channel : NULL, added ? added + at : NULL, y + at, count);
        output += count;
        group += output == shape->outputs;
        output = output == shape->outputs ? 0 : output;
    }
}

// The scales and the bias may be NULL. The rest is as for nn_conv, but a chain needs the groups
// side by side.
#define NN_CONV_ROWS(name, bits)                                                                   \
    NN_KERNEL void name(const NnConvRows *layer, const float *x, const void *weights,              \
                        const float *scales, const float *bias, const float *zeros,                \
                        const float *constants, const float *other, float *y, NnShare share) {     \
        const NnGeometry *shape = &layer->shape;                                                   \
        NnSize pixels = nn_pixel_count(shape), channels = shape->groups * shape->outputs;          \
        NnShare whole = {0, 1}, by_pixel = pixels > channels ? share : whole,                      \
                by_channel = pixels > channels ? whole : share;                                    \
        NnSize first = nn_begin(by_channel, channels), end = nn_end(by_channel, channels);         \
        NnCursor cursor = nn_cursor(shape, nn_begin(by_pixel, pixels));                            \
        NnRowsTile tile;                                                                           \
        tile.layer = layer;                                                                        \
        tile.zeros = zeros;                                                                        \
        for (NnSize left = nn_end(by_pixel, pixels) - nn_begin(by_pixel, pixels); left > 0;        \
             left -= NN_ROWS_PIXELS) {                                                             \
            nn_next_pixels(shape, &cursor, (int)nn_least(left, NN_ROWS_PIXELS), &tile.pixels);     \
            nn_rows_channels(&tile, x, weights, scales, bias,                                      \
                             layer->epilogue.adds_other ? other : NULL, y, first, end, bits);      \
            nn_follow(&layer->epilogue, constants, other, y, tile.pixels.y[0] + first, first,      \
                      tile.pixels.count, end - first, shape->y.pixel);                             \
        }                                                                                          \
    }

NN_CONV_ROWS(nn_conv_rows, 32)
NN_CONV_ROWS(nn_conv_rows_float16, 16)
NN_CONV_ROWS(nn_conv_rows_int8, 8)
NN_CONV_ROWS(nn_conv_rows_int4, 4)

// Narrow weights as floats, for a kernel that takes no others. Each of the `runs` has a scale,
// unless the scales are NULL. Numbers of 4 bits are in groups of 32 throughout, and so are the
// runs.
typedef struct {
    NnSize runs, length, bits;
} NnWiden;

NN_KERNEL void nn_widen_weights(const NnWiden *layer, const void *weights, const float *scales,
                                float *y, NnShare share) {
    const NnSize length = layer->length;
    for (NnSize run = nn_begin(share, layer->runs), end = nn_end(share, layer->runs); run < end;
         run++) {
        const NnVector scale = nn_splat(scales ? scales[run] : 1);
        NN_EACH (power, 3)
            if (layer->bits == 4 << power)
                NN_OVER_VECTORS(
                    length,
                    nn_store_some(
                        y + run * length + at,
                        nn_mul(nn_weights_at(weights, run * length + at, count, 4 << power), scale),
                        count));
    }
}
