// Convolutions of quantized bytes that filter each channel by itself.
//
// A lane holds one channel's inputs from up to four rows of one column, so that one dot product
// takes a column of the kernel. For every four rows, and in them for each column, the weights have
// those four bytes for each channel. Channels are filled up to whole panels, and there are at
// least 8.
#pragma once

#include "kernels/depthwise.h"
#include "kernels/quads.h"

// Four rows of the window. Those that are padding point to another, and are masked.
typedef struct {
    const int8_t *rows[4];
    int32_t keep, flip, padding;
} NnFourRows;

enum { NN_MOST_FOURS = 4 };

typedef struct {
    int32_t *totals;
    NnSize pitch, weight_pitch; // the first is of the totals
    NnFourRows fours[NN_MOST_FOURS];
    NnStretch stretch;
    const NnConvInt8 *layer;
    const int32_t *bias, *weights;
} NnDepthwiseTile;

// As nn_depthwise_tile, for the vector of channels from `channel` on.
NN_INLINE void nn_depthwise_int8_tile(NnDepthwiseTile *tile, NnSize channel, NnSize count,
                                      int32_t *totals, const int taps, const int stride,
                                      const int is_inside) {
    const NnGeometry *shape = &tile->layer->shape;
    const NnSize pitch = tile->weight_pitch, step = taps > 1 ? 1 : shape->width.stride;
    const NnSize x_step = step * shape->x.pixel, width = shape->width.input;
    const int32_t *weights = tile->weights + channel;
    NnInts sums[NN_STRETCH];
    NN_EACH (i, NN_STRETCH)
        sums[i] = nn_first_sum(tile->bias + channel, pitch);
    for (NnSize four = 0; four < (taps == 3 ? 1 : nn_blocks(shape->height.kernel, 4)); four++) {
        const NnFourRows *rows = &tile->fours[four];
        const NnInts keep = nn_ints_splat(rows->keep), flip = nn_ints_splat(rows->flip),
                     padding = nn_ints_splat(rows->padding);
        for (NnSize tap = 0; tap < (taps > 1 ? 1 : shape->width.kernel);
             tap++, weights += taps * pitch) {
            NnSize left = tile->stretch.left + tap * shape->width.dilation,
                   at = left * shape->x.pixel + channel;
            NnQuads factors[7];
            NN_EACH (j, taps)
                factors[j] = nn_quads(nn_ints_load(weights + j * pitch));
            NN_EACH (column, (NN_STRETCH - 1) * stride + taps) {
                NnInts bytes = padding;
                if (is_inside || (size_t)(left + column * step) < (size_t)width)
                    bytes = nn_ints_xor(
                        nn_ints_and(nn_interleaved(rows->rows, at, count, taps == 3 ? 3 : 4), keep),
                        flip);
                NnQuads value = nn_quads(bytes);
                NN_EACH (j, taps)
                    if (column >= j && (column - j) % stride == 0 &&
                        (column - j) / stride < NN_STRETCH)
                        sums[(column - j) / stride] =
                            nn_dot(value, factors[j], sums[(column - j) / stride]);
                at += x_step;
                NN_PIN(at);
            }
        }
    }
    const NnSize totals_pitch = tile->pitch;
    NN_EACH (i, NN_STRETCH) {
        nn_ints_store(totals, sums[i]);
        totals += totals_pitch;
        NN_PIN(totals);
    }
}

// The channels from `first` up to `end`. The last vector overlaps the one before, if there is one.
NN_INLINE void nn_depthwise_int8_stretch(NnDepthwiseTile *tile, NnSize first, NnSize end,
                                         const int taps, const int stride) {
    int32_t *totals = tile->totals;
    int is_inside = taps == 3 && tile->stretch.left >= 0 &&
                    tile->stretch.left + (NnSize)(NN_STRETCH - 1) * stride + taps <=
                        tile->layer->shape.width.input;
    if (NN_LANES > 8 && end - first < NN_LANES) {
        nn_depthwise_int8_tile(tile, first, (end - first) % NN_LANES, totals, taps, stride, 0);
        return;
    }
    for (NnSize at = first; at < end; at += NN_LANES) {
        NnSize channel = nn_least(at, end - NN_LANES);
        if (is_inside)
            nn_depthwise_int8_tile(tile, channel, NN_LANES, totals + (channel - first), taps,
                                   stride, 1);
        else
            nn_depthwise_int8_tile(tile, channel, NN_LANES, totals + (channel - first), taps,
                                   stride, 0);
    }
}

// For the row of the result that the cursor is in.
NN_KERNEL void nn_find_fours(NnDepthwiseTile *tile, const int8_t *x, const NnCursor *cursor) {
    const NnGeometry *shape = &tile->layer->shape;
    const int32_t flip = nn_flip(&tile->layer->x), padding = (tile->layer->x.zero ^ flip) & 255;
    for (NnSize four = 0; four < nn_blocks(shape->height.kernel, 4); four++) {
        uint32_t keep = 0;
        NN_EACH (i, 4) {
            NnSize tap = 4 * four + i;
            NnSize row = cursor->row * shape->height.stride - shape->height.before +
                         tap * shape->height.dilation;
            int is_inside = tap < shape->height.kernel && (size_t)row < (size_t)shape->height.input;
            tile->fours[four].rows[i] =
                x + nn_place(&shape->x, cursor->image, is_inside ? row : 0, 0);
            keep |= is_inside ? UINT32_C(255) << 8 * i : 0;
        }
        tile->fours[four].keep = (int32_t)keep;
        tile->fours[four].padding = nn_four_of(padding);
        tile->fours[four].flip =
            (nn_four_of(flip) & (int32_t)keep) | (nn_four_of(padding) & (int32_t)~keep);
    }
}

// The kernel has at most 4 * NN_MOST_FOURS rows, and the weights no offset.
NN_KERNEL void nn_depthwise_int8(const NnConvInt8 *layer, const void *x, const void *constants,
                                 const void *weights, const void *other, void *y, NnShare share) {
    const NnGeometry *shape = &layer->shape;
    NnSize across = nn_blocks(shape->width.output, NN_STRETCH),
           total = shape->images * shape->height.output * across;
    NnSize first = nn_begin(share, total), end = nn_end(share, total);
    NnCursor cursor =
        nn_cursor(shape, first / across * shape->width.output + first % across * NN_STRETCH);
    NnDepthwiseTile tile;
    NnInts totals[NN_SUMS_COUNT / NN_LANES];
    tile.pitch = nn_least(nn_blocks(shape->groups, NN_LANES) * NN_LANES, NN_SUMS_PITCH);
    NnSums sums = {(const int32_t *)(const void *)totals,
                   tile.pitch,
                   shape->y.pixel,
                   0,
                   0,
                   0,
                   (const int8_t *)constants,
                   NULL,
                   NULL};
    const int may_wait = shape->groups <= NN_SUMS_PITCH && nn_result_is_even(shape);
    tile.layer = layer;
    tile.weight_pitch = nn_blocks(shape->groups, NN_PANEL) * NN_PANEL;
    tile.bias = (const int32_t *)constants;
    tile.weights = (const int32_t *)weights;
    for (NnSize i = first, pixels; i < end; i++, nn_advance(shape, &cursor, pixels)) {
        if (i == first || cursor.column == 0)
            nn_find_fours(&tile, (const int8_t *)x, &cursor);
        tile.stretch.left = cursor.column * shape->width.stride - shape->width.before;
        pixels = nn_least(shape->width.output - cursor.column, NN_STRETCH);
        for (NnSize channel = 0; channel < shape->groups; channel += sums.count) {
            NnSize left = shape->groups - channel; // what a piece leaves must fill a vector
            if (!sums.rows)
                nn_aim_sums(&sums, other, y,
                            nn_place(&shape->y, cursor.image, cursor.row, cursor.column) + channel,
                            channel,
                            left <= NN_SUMS_PITCH             ? left
                            : left < NN_SUMS_PITCH + NN_PANEL ? NN_SUMS_PITCH - NN_PANEL
                                                              : NN_SUMS_PITCH);
            tile.totals = (int32_t *)(void *)totals + sums.rows * tile.pitch;
            NN_BY_WIDTH(nn_depthwise_int8_stretch, shape->width,
                        shape->width.kernel != 3 || shape->height.kernel <= 3, &tile, channel,
                        channel + sums.count);
            nn_add_sums(&layer->finish, &sums, pixels, may_wait && i + 1 < end);
        }
    }
}
