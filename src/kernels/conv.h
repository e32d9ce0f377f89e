// Convolutions and matrix products in float32, straight from the input, with no im2col.
#pragma once

#include "kernels/geometry.h"
#include "kernels/vector.h"

// y = clamp(x * weights + bias + residual, low, high), with weights as nn_pack leaves them, in the
// order (row, column, input). The residual may be NULL; it is laid out like y, and may be y itself.
typedef struct {
    NnGeometry shape;
    float low, high;
} NnConv;

// The weights that stay in the second-level cache while all pixels pass by.
enum { NN_CONV_BLOCK_FLOATS = 48 * 1024 };

typedef struct {
    const NnConv *layer;
    const float *x, *zeros, *residual;
    float *y;
    NnPixels pixels;
    // The next block of weights is fetched while this one is in use, a few bytes for each row read.
    uintptr_t ahead, ahead_step;
} NnConvTile;

// The inputs of pixel `i` at one tap.
NN_INLINE const float *nn_conv_tap(const NnGeometry *shape, const NnPixels *pixels, NnSize i,
                                   NnSize row, NnSize tap, const float *x, const float *zeros) {
    NnSize down = row * shape->height.dilation, across = tap * shape->width.dilation;
    NnSize offset = down * shape->x.row + across * shape->x.pixel;
    return pixels->is_inside || nn_tap_is_inside(shape, pixels, i, down, across)
               ? x + (pixels->x[i] + offset)
               : zeros;
}

NN_INLINE void nn_conv_finish(const NnConvTile *tile, NnVector sum, NnSize at, NnSize count) {
    if (tile->residual)
        sum = nn_add(sum, nn_load_some(tile->residual + at, count));
    nn_store_some(tile->y + at, nn_clamp(sum, tile->layer->low, tile->layer->high), count);
}

// `rows` pixels by `vectors` vectors of channels, from `channel` on, all held in registers.
NN_INLINE void nn_conv_tile(NnConvTile *tile, const float *weights, NnSize channel, const int rows,
                            const int vectors) {
    const NnGeometry *shape = &tile->layer->shape;
    const NnPixels *pixels = &tile->pixels;
    NnVector sums[NN_TILE_ROWS][2];
    NN_EACH (i, rows)
        NN_EACH (j, vectors)
            sums[i][j] = nn_load(weights + j * NN_LANES);
    weights += NN_PANEL;

    uintptr_t ahead = tile->ahead, ahead_step = tile->ahead_step;
    NnSize taps = shape->width.kernel, run = shape->inputs;
    if (pixels->is_inside && nn_taps_are_adjacent(shape)) {
        run *= taps;
        taps = 1;
    }
    for (NnSize row = 0; row < shape->height.kernel; row++)
        for (NnSize tap = 0; tap < taps; tap++) {
            const float *x[NN_TILE_ROWS];
            NN_EACH (i, rows)
                x[i] = nn_conv_tap(shape, pixels, i, row, tap, tile->x, tile->zeros);
            for (NnSize k = 0; k < run; k++, weights += NN_PANEL, ahead += ahead_step) {
                NN_PREFETCH(ahead);
                NN_EACH (i, rows)
                    NN_EACH (j, vectors)
                        sums[i][j] =
                            nn_fma(nn_splat(x[i][k]), nn_load(weights + j * NN_LANES), sums[i][j]);
            }
        }
    tile->ahead = ahead;

    NnSize count = shape->outputs - channel;
    if (pixels->count == rows && count >= (NnSize)vectors * NN_LANES) {
        const float *residual = tile->residual;
        float *y = tile->y + channel, low = tile->layer->low, high = tile->layer->high;
        if (residual)
            NN_EACH (i, rows)
                NN_EACH (j, vectors)
                    sums[i][j] = nn_add(sums[i][j],
                                        nn_load(residual + channel + pixels->y[i] + j * NN_LANES));
        NN_EACH (i, rows)
            NN_EACH (j, vectors)
                nn_store(y + pixels->y[i] + j * NN_LANES, nn_clamp(sums[i][j], low, high));
        return;
    }
    NnVector spilled[NN_TILE_ROWS][2];
    NN_EACH (i, rows)
        NN_EACH (j, vectors)
            spilled[i][j] = sums[i][j];
    for (int i = 0; i < nn_least(pixels->count, rows); i++)
        NN_EACH (j, vectors)
            nn_conv_finish(tile, spilled[i][j], pixels->y[i] + channel + j * NN_LANES,
                           count - j * NN_LANES);
}

// One pixel under a 1x1 kernel. Several partial sums hide the latency that other pixels would.
static void nn_conv_single(const NnConvTile *tile, const float *weights, NnSize channel) {
    enum { VECTORS = NN_PANEL / NN_LANES, WAYS = NN_LANES > 1 ? NN_LANES / 2 : 1 };
    const NnGeometry *shape = &tile->layer->shape;
    const float *x = tile->x + tile->pixels.x[0];
    NnVector sums[WAYS][VECTORS];
    NN_EACH (i, WAYS)
        NN_EACH (j, VECTORS)
            sums[i][j] = i ? nn_splat(0) : nn_load(weights + j * NN_LANES);
    weights += NN_PANEL;
    NnSize k = 0;
    for (; k + WAYS <= shape->inputs; k += WAYS, weights += (NnSize)WAYS * NN_PANEL)
        NN_EACH (i, WAYS)
            NN_EACH (j, VECTORS)
                sums[i][j] = nn_fma(nn_splat(x[k + i]),
                                    nn_load(weights + i * NN_PANEL + j * NN_LANES), sums[i][j]);
    for (; k < shape->inputs; k++, weights += NN_PANEL)
        NN_EACH (j, VECTORS)
            sums[0][j] = nn_fma(nn_splat(x[k]), nn_load(weights + j * NN_LANES), sums[0][j]);
    NN_EACH (j, VECTORS) {
        NN_EACH (i, WAYS - 1)
            sums[0][j] = nn_add(sums[0][j], sums[i + 1][j]);
        if (channel < shape->outputs)
            nn_conv_finish(tile, sums[0][j], tile->pixels.y[0] + channel, shape->outputs - channel);
        channel += NN_LANES;
    }
}

static void nn_conv_panel(NnConvTile *tile, const float *weights, NnSize channel) {
    const NnGeometry *shape = &tile->layer->shape;
    const NnPixels *pixels = &tile->pixels;
    if (pixels->count == 1 && pixels->is_inside &&
        shape->height.kernel * shape->width.kernel == 1) {
        nn_conv_single(tile, weights, channel);
        return;
    }
    NnSize count = nn_least(shape->outputs - channel, NN_PANEL);
    for (NnSize j = 0; j < count; j += (NnSize)2 * NN_LANES)
        if (count - j <= NN_LANES)
            nn_conv_tile(tile, weights + j, channel + j, NN_TILE_ROWS, 1);
        else if (pixels->count <= 4)
            nn_conv_tile(tile, weights + j, channel + j, 4, 2);
        else
            nn_conv_tile(tile, weights + j, channel + j, NN_TILE_ROWS, 2);
}

// `zeros` holds one for each input channel, and is what taps on the padding read.
NN_KERNEL void nn_conv(const NnConv *layer, const float *x, const float *weights,
                       const float *zeros, const float *residual, float *y, NnShare share) {
    const NnGeometry *shape = &layer->shape;
    NnSize panels = nn_blocks(shape->outputs, NN_PANEL);
    NnSize panel_size = (1 + shape->height.kernel * shape->width.kernel * shape->inputs) * NN_PANEL;
    NnRegion region = nn_region(shape, share);
    NnConvTile tile;
    tile.layer = layer;
    tile.zeros = zeros;
    NnSize passes =
        nn_blocks(region.end_pixel - region.first_pixel, NN_TILE_ROWS) * NN_PANEL / 2 / NN_LANES;
    tile.ahead_step = passes ? NN_PANEL * sizeof(float) / (size_t)passes + (passes < 32) : 0;
    for (NnSize panel = region.first_panel, block; panel < region.end_panel; panel += block) {
        NnSize group = panel / panels, first = panel % panels;
        block = nn_least(nn_blocks(NN_CONV_BLOCK_FLOATS, panel_size),
                         nn_least(panels - first, region.end_panel - panel));
        tile.x = x + group * shape->x_group;
        tile.y = y + group * shape->y_group;
        tile.residual = residual ? residual + group * shape->y_group : NULL;
        tile.ahead = (uintptr_t)(weights + (panel + block) * panel_size);
        NnCursor cursor = nn_cursor(shape, region.first_pixel);
        for (NnSize left = region.end_pixel - region.first_pixel; left > 0; left -= NN_TILE_ROWS) {
            nn_next_pixels(shape, &cursor, (int)nn_least(left, NN_TILE_ROWS), &tile.pixels);
            for (NnSize i = 0; i < block; i++)
                nn_conv_panel(&tile, weights + (panel + i) * panel_size, (first + i) * NN_PANEL);
        }
    }
}
