// Convolutions and matrix products in float32, straight from the input, with no im2col.
#pragma once

#include "kernels/chain.h"

// y = epilogue(x * weights + bias), with weights as nn_pack leaves them, in the order (row, column,
// input). The other tensor may be NULL, and may be y itself if it is added.
typedef struct {
    NnGeometry shape;
    NnEpilogue epilogue;
} NnConv;

// The weights that stay in the second-level cache while all pixels pass by.
#define NN_BLOCK_BYTES (NN_LANES == 16 ? INT32_C(400000) : INT32_C(200000))

typedef struct {
    const NnConv *layer;
    const float *x, *zeros, *added;
    float *y;
    NnSize panel_size;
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

// Stores `count` channels of each pixel, for a tile that isn't full.
NN_KERNEL void nn_conv_store(const NnConvTile *tile, NnVector sums[][NN_TILE_VECTORS],
                             NnSize channel, NnSize count) {
    const float low = tile->layer->epilogue.low, high = tile->layer->epilogue.high;
    for (int i = 0; i < tile->pixels.count; i++)
        for (NnSize j = 0, left = count; left > 0; j++, left -= NN_LANES) {
            NnSize at = tile->pixels.y[i] + channel + j * NN_LANES;
            NnVector sum =
                tile->added ? nn_add(sums[i][j], nn_load_some(tile->added + at, left)) : sums[i][j];
            nn_store_some(tile->y + at, nn_clamp(sum, low, high), left);
        }
}

// `rows` pixels by `vectors` vectors of channels, from `channel` on, all held in registers.
NN_INLINE void nn_conv_tile(NnConvTile *tile, const float *weights, NnSize channel, const int rows,
                            const int vectors) {
    const NnGeometry *shape = &tile->layer->shape;
    const NnPixels *pixels = &tile->pixels;
    const NnSize panel_size = tile->panel_size;
    NnVector sums[NN_TILE_ROWS][NN_TILE_VECTORS];
    NN_EACH (i, rows)
        NN_EACH (j, vectors)
            sums[i][j] = nn_load(weights + nn_in_panels(j, panel_size));
    weights += NN_PANEL;

    uintptr_t ahead = tile->ahead, ahead_step = tile->ahead_step * (uintptr_t)vectors;
    NnSize taps = shape->width.kernel, run = shape->inputs;
    if (pixels->is_inside && nn_taps_are_adjacent(shape)) {
        run *= taps;
        taps = 1;
    }
    for (NnSize row = 0; row < shape->height.kernel; row++)
        for (NnSize tap = 0; tap < taps; tap++) {
            const float *x[NN_TILE_ROWS];
            NN_EACH (i, rows)
                x[i] = nn_conv_tap(shape, pixels, i, row, tap, tile->x, tile->zeros) + run;
            for (NnSize k = -run; k < 0; k++, weights += NN_PANEL, ahead += ahead_step) {
                NnVector factors[NN_TILE_VECTORS];
                NN_PREFETCH(ahead);
                NN_EACH (j, vectors)
                    factors[j] = nn_load(weights + nn_in_panels(j, panel_size));
                NN_EACH (i, rows)
                    NN_EACH (j, vectors)
                        sums[i][j] = nn_fma(nn_splat(x[i][k]), factors[j], sums[i][j]);
            }
        }
    tile->ahead = ahead;

    NnSize count = shape->outputs - channel;
    if (pixels->count < rows || count < (NnSize)vectors * NN_LANES) {
        NnVector spilled[NN_TILE_ROWS][NN_TILE_VECTORS];
        NN_EACH (i, rows)
            NN_EACH (j, vectors)
                spilled[i][j] = sums[i][j];
        nn_conv_store(tile, spilled, channel, nn_least(count, (NnSize)vectors * NN_LANES));
        return;
    }
    const float *added = tile->added, low = tile->layer->epilogue.low,
                high = tile->layer->epilogue.high;
    float *y = tile->y + channel;
    if (added)
        NN_EACH (i, rows)
            NN_EACH (j, vectors)
                sums[i][j] =
                    nn_add(sums[i][j], nn_load(added + channel + pixels->y[i] + j * NN_LANES));
    NN_EACH (i, rows) {
        float *to = y + pixels->y[i];
        NN_EACH (j, vectors)
            nn_store(to + j * NN_LANES, nn_clamp(sums[i][j], low, high));
    }
}

// One pixel under a 1x1 kernel. Several partial sums hide the latency that other pixels would.
NN_KERNEL void nn_conv_single(const NnConvTile *tile, const float *weights, NnSize channel) {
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
        NnVector total[1][NN_TILE_VECTORS] = {{sums[0][j]}};
        NN_EACH (i, WAYS - 1)
            total[0][0] = nn_add(total[0][0], sums[i + 1][j]);
        nn_conv_store(tile, total, channel, nn_least(shape->outputs - channel, NN_LANES));
        channel += NN_LANES;
    }
}

// How many of the vectors that are `left` the next tile takes. Of four, it is two rather than
// three.
NN_INLINE int nn_tile_vectors(NnSize left) {
    return NN_TILE_VECTORS == 3 && left == 4 ? 2 : (int)nn_least(left, NN_TILE_VECTORS);
}

// Calls `tile(arguments..., rows, vectors)` with constants: at least so many rows, and just so many
// vectors.
#define NN_DISPATCH(tile, rows, vectors, ...)                                                      \
    NN_EACH (less, NN_TILE_VECTORS)                                                                \
        if ((vectors) == NN_TILE_VECTORS - less) {                                                 \
            if ((rows) <= NN_TILE_ROWS / 2 + (NN_TILE_ROWS == 6))                                  \
                tile(__VA_ARGS__, NN_TILE_ROWS / 2 + (NN_TILE_ROWS == 6),                          \
                     (int)(NN_TILE_VECTORS - less));                                               \
            else if (NN_TILE_ROWS == 8 && (rows) < NN_TILE_ROWS)                                   \
                tile(__VA_ARGS__, NN_TILE_ROWS - 1, (int)(NN_TILE_VECTORS - less));                \
            else                                                                                   \
                tile(__VA_ARGS__, NN_TILE_ROWS, (int)(NN_TILE_VECTORS - less));                    \
        }

// The tile's pixels, for the channels from `channel` up to `end`. `weights` are the group's.
NN_KERNEL void nn_conv_channels(NnConvTile *tile, const float *weights, NnSize channel,
                                NnSize end) {
    const NnGeometry *shape = &tile->layer->shape;
    const NnPixels *pixels = &tile->pixels;
    if (pixels->count == 1 && pixels->is_inside &&
        shape->height.kernel * shape->width.kernel == 1) {
        for (; channel < end; channel += NN_PANEL)
            nn_conv_single(tile, weights + channel / NN_PANEL * tile->panel_size, channel);
        return;
    }
    for (int vectors; channel < end; channel += (NnSize)vectors * NN_LANES) {
        vectors = nn_tile_vectors(nn_blocks(end - channel, NN_LANES));
        NN_DISPATCH(nn_conv_tile, pixels->count, vectors, tile,
                    weights + nn_in_panels(channel / NN_LANES, tile->panel_size), channel)
    }
}

// How many of the `panels` that are left make the next block: about equal parts of whole tiles.
NN_INLINE NnSize nn_block_size(NnSize panels, NnSize panel_bytes) {
    const NnSize unit = nn_blocks((NnSize)NN_TILE_VECTORS * NN_LANES, NN_PANEL);
    NnSize most = nn_most((NnSize)(NN_BLOCK_BYTES / panel_bytes) / unit, 1) * unit;
    return panels <= most + unit / 2 ? panels : most;
}

// `zeros` holds one for each input channel, and is what taps on the padding read.
NN_KERNEL void nn_conv(const NnConv *layer, const float *x, const float *weights,
                       const float *zeros, const float *constants, const float *other, float *y,
                       NnShare share) {
    const NnGeometry *shape = &layer->shape;
    NnSize panels = nn_blocks(shape->outputs, NN_PANEL),
           panel_size = (1 + nn_depth(shape)) * NN_PANEL;
    NnRegion region = nn_region(shape, share);
    NnConvTile tile;
    tile.layer = layer;
    tile.zeros = zeros;
    tile.panel_size = panel_size;
    NnSize passes = nn_blocks(region.end_pixel - region.first_pixel, NN_TILE_ROWS);
    tile.ahead_step = passes ? NN_LANES * sizeof(float) / (size_t)passes + (passes < 32) : 0;
    for (NnSize panel = region.first_panel, block; panel < region.end_panel; panel += block) {
        NnSize group = panel / panels, first = panel % panels, start = group * shape->y_group;
        block = nn_block_size(nn_least(panels - first, region.end_panel - panel), panel_size * 4);
        NnSize channel = first * NN_PANEL,
               end = nn_least(channel + block * NN_PANEL, shape->outputs);
        tile.x = x + group * shape->x_group;
        tile.y = y + start;
        tile.added = layer->epilogue.adds_other ? other + start : NULL;
        tile.ahead = (uintptr_t)(weights + (panel + block) * panel_size);
        NnCursor cursor = nn_cursor(shape, region.first_pixel);
        for (NnSize left = region.end_pixel - region.first_pixel; left > 0;
             left -= tile.pixels.count) {
            nn_next_pixels(shape, &cursor, (int)nn_tile_size(left, NN_TILE_ROWS), &tile.pixels);
            nn_conv_channels(&tile, weights + group * panels * panel_size, channel, end);
            nn_follow(&layer->epilogue, constants, other, y, start + tile.pixels.y[0] + channel,
                      group * shape->outputs + channel, tile.pixels.count, end - channel,
                      shape->y.pixel);
        }
    }
}
