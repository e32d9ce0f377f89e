// Convolutions and matrix products of quantized bytes.
#pragma once

#include "kernels/geometry.h"
#include "kernels/integer.h"

// A panel of weights is a row each of 32-bit biases, multipliers and shifts, and then a row of
// byte pairs for every two positions in (row, column, input). Every weight is `weight_offset` more
// than its byte.
typedef struct {
    NnGeometry shape;
    NnBytes x, y;
    NnSize weight_offset;
    NnSize rounds_once;
} NnConvInt8;

enum { NN_INT8_PANEL_HEAD = 3 * NN_PANEL * 4 };

// A tile's inputs are widened this many at a time, and then serve this many panels. Both bound the
// stack, of which a processor without vectors tends to have little.
enum { NN_INT8_DEPTH = NN_LANES > 1 ? 1152 : 96, NN_INT8_PANELS = NN_LANES > 1 ? 16 : 2 };

typedef struct {
    int32_t sums[NN_INT8_PANELS][NN_TILE_ROWS][NN_PANEL];
    int16_t inputs[NN_TILE_ROWS][NN_INT8_DEPTH + 16]; // less the zero point, with room to overrun
    const NnConvInt8 *layer;
    const int8_t *x, *x_end;
    NnPixels pixels;
} NnInt8Tile;

// One run of `count` inputs of each pixel, of which some are padding or near the end of x.
static void nn_int8_gather_with_care(NnInt8Tile *tile, NnSize down, NnSize across, NnSize offset,
                                     NnSize place, NnSize count) {
    const NnGeometry *shape = &tile->layer->shape;
    const NnPixels *pixels = &tile->pixels;
    const int flip = (int)tile->layer->x.flip, zero = (int)tile->layer->x.zero;
    for (int i = 0; i < pixels->count; i++) {
        int16_t *to = tile->inputs[i] + place;
        if (!pixels->is_inside && !nn_tap_is_inside(shape, pixels, i, down, across)) {
            for (NnSize j = 0; j < count; j += 16)
                memset(to + j, 0, 16 * sizeof *to);
            continue;
        }
        const int8_t *from = tile->x + (pixels->x[i] + offset);
        if (tile->x_end - from >= count + 15)
            for (NnSize j = 0; j < count; j += 16)
                nn_widen_16(from + j, to + j, flip, zero);
        else
            for (NnSize j = 0; j < count; j++)
                to[j] = (int16_t)((int8_t)(from[j] ^ flip) - zero);
    }
}

// Widens positions `first` up to `end` of every pixel's window.
static void nn_int8_gather(NnInt8Tile *tile, NnSize first, NnSize end) {
    const NnGeometry *shape = &tile->layer->shape;
    const NnPixels *pixels = &tile->pixels;
    const int flip = (int)tile->layer->x.flip, zero = (int)tile->layer->x.zero;
    const int8_t *x = tile->x;
    NnSize taps = shape->width.kernel, run = shape->inputs, starts[NN_TILE_ROWS], furthest = 0;
    NN_EACH (i, NN_TILE_ROWS) {
        starts[i] = pixels->x[i];
        furthest = starts[i] > furthest ? starts[i] : furthest;
    }
    if (pixels->is_inside && nn_taps_are_adjacent(shape)) {
        run *= taps;
        taps = 1;
    }
    NnSize row = first ? first / run / taps : 0, tap = first ? first / run % taps : 0;
    for (NnSize k = first, skip = first ? first % run : 0, count; k < end; k += count, skip = 0) {
        NnSize down = row * shape->height.dilation, across = tap * shape->width.dilation;
        NnSize offset = down * shape->x.row + across * shape->x.pixel + skip;
        count = nn_least(run - skip, end - k);
        if (pixels->is_inside && tile->x_end - x >= furthest + offset + count + 15)
            for (NnSize j = 0; j < count; j += 16)
                NN_EACH (i, NN_TILE_ROWS)
                    nn_widen_16(x + (starts[i] + offset + j), tile->inputs[i] + (k - first + j),
                                flip, zero);
        else
            nn_int8_gather_with_care(tile, down, across, offset, k - first, count);
        if (++tap == taps) {
            tap = 0;
            row++;
        }
    }
    for (int i = 0; (end - first) % 2 && i < pixels->count; i++)
        tile->inputs[i][end - first] = 0;
}

// Adds `depth` products to `rows` by `vectors` vectors of sums, which begin as `bias` unless it is
// NULL.
NN_INLINE void nn_int8_multiply(const int16_t *inputs, const int8_t *weights, NnSize depth,
                                const int32_t *bias, int32_t *totals, const int rows,
                                const int vectors) {
    NnInts sums[NN_TILE_ROWS][2];
    NN_EACH (i, rows)
        NN_EACH (j, vectors)
            sums[i][j] = nn_ints_load((bias ? bias : totals + i * NN_PANEL) + j * NN_LANES);
    for (NnSize k = 0; k < depth; k += 2, weights += (NnSize)2 * NN_PANEL) {
        NnPairs factors[2];
        NN_EACH (j, vectors)
            factors[j] = nn_pairs_of_bytes(weights + 2 * j * NN_LANES);
        NN_EACH (i, rows) {
            NnPairs pair = nn_pairs_splat(inputs + i * (NN_INT8_DEPTH + 16) + k);
            NN_EACH (j, vectors)
                sums[i][j] = nn_dot(pair, factors[j], sums[i][j]);
        }
    }
    NN_EACH (i, rows)
        NN_EACH (j, vectors)
            nn_ints_store(totals + i * NN_PANEL + j * NN_LANES, sums[i][j]);
}

// Adds the widened inputs, which start at position `first`, to the sums of `count` channels.
static void nn_int8_panel(const NnInt8Tile *tile, const int8_t *panel, NnSize first, NnSize depth,
                          NnSize count, int32_t *sums) {
    const int8_t *weights = panel + NN_INT8_PANEL_HEAD + first * NN_PANEL;
    for (NnSize j = 0; j < count; j += (NnSize)2 * NN_LANES) {
        const int32_t *bias = first ? NULL : (const int32_t *)(const void *)panel + j;
        if (tile->pixels.count == NN_TILE_ROWS && count - j <= NN_LANES)
            nn_int8_multiply(tile->inputs[0], weights + 2 * j, depth, bias, sums + j, NN_TILE_ROWS,
                             1);
        else if (tile->pixels.count == NN_TILE_ROWS)
            nn_int8_multiply(tile->inputs[0], weights + 2 * j, depth, bias, sums + j, NN_TILE_ROWS,
                             2);
        else
            for (NnSize i = 0; i < tile->pixels.count; i++)
                nn_int8_multiply(tile->inputs[i], weights + 2 * j, depth, bias,
                                 sums + i * NN_PANEL + j, 1, 2);
    }
}

static void nn_int8_add_offset(NnInt8Tile *tile, NnSize depth, NnSize panels) {
    for (int i = 0; i < tile->pixels.count; i++) {
        int32_t total = 0;
        for (NnSize k = 0; k < depth; k++)
            total += tile->inputs[i][k];
        for (NnSize panel = 0; panel < panels; panel++)
            for (int n = 0; n < NN_PANEL; n++)
                tile->sums[panel][i][n] += total * (int32_t)tile->layer->weight_offset;
    }
}

// As nn_rescale_one, but rounded once and away from zero. The shift is below 8.
NN_INLINE int32_t nn_rescale_once(int32_t sum, int32_t multiplier, int32_t shift) {
    int64_t product = (int64_t)sum * multiplier;
    return (int32_t)((product + ((int64_t)1 << (30 - shift)) - (product < 0)) >> (31 - shift));
}

static void nn_int8_finish(const NnInt8Tile *tile, const int8_t *panel, NnSize channels,
                           int32_t *sums, int8_t *y) {
    const int32_t *multipliers = (const int32_t *)(const void *)panel + NN_PANEL;
    const int32_t *shifts = multipliers + NN_PANEL;
    const NnBytes form = tile->layer->y;
    const NnSize rows = tile->pixels.count, *places = tile->pixels.y;
    if (tile->layer->rounds_once) {
        for (NnSize i = 0; i < rows; i++, sums += NN_PANEL) {
            for (NnSize n = 0; n < channels; n++)
                sums[n] = nn_rescale_once(sums[n], multipliers[n], shifts[n]);
            for (NnSize n = 0; n < channels; n += NN_LANES)
                nn_store_bytes(y + places[i] + n, nn_ints_load(sums + n), &form, channels - n);
        }
        return;
    }
    NN_OVER_VECTORS(channels, {
        NnInts multiplier = nn_ints_load(multipliers + at), shift = nn_ints_load(shifts + at);
        if (count == NN_LANES && rows == NN_TILE_ROWS) {
            NnInts scaled[NN_TILE_ROWS];
            NN_EACH (i, NN_TILE_ROWS)
                scaled[i] = nn_rescale(nn_ints_load(sums + i * NN_PANEL + at), multiplier, shift);
            NN_EACH (i, NN_TILE_ROWS / 2)
                nn_store_bytes_twice(y + places[2 * i] + at, scaled[2 * i],
                                     y + places[2 * i + 1] + at, scaled[2 * i + 1], &form);
        } else
            for (NnSize i = 0; i < rows; i++)
                nn_store_bytes(
                    y + places[i] + at,
                    nn_rescale(nn_ints_load(sums + i * NN_PANEL + at), multiplier, shift), &form,
                    count);
    });
}

// The tile's pixels, for the panels from `first` up to `end` of one group.
static void nn_int8_tile(NnInt8Tile *tile, const int8_t *weights, NnSize first, NnSize end,
                         int8_t *y) {
    const NnGeometry *shape = &tile->layer->shape;
    NnSize depth = shape->height.kernel * shape->width.kernel * shape->inputs;
    NnSize panel_size = NN_INT8_PANEL_HEAD + (depth + depth % 2) * NN_PANEL;
    for (NnSize block = first; block < end; block += NN_INT8_PANELS) {
        NnSize panels = nn_least(end - block, NN_INT8_PANELS);
        for (NnSize k = 0; k == 0 || k < depth; k += NN_INT8_DEPTH) {
            NnSize piece = nn_least(depth - k, NN_INT8_DEPTH);
            if (block == first || piece < depth)
                nn_int8_gather(tile, k, k + piece);
            for (NnSize i = 0; i < panels; i++)
                nn_int8_panel(tile, weights + (block + i) * panel_size, k, piece,
                              nn_least(shape->outputs - (block + i) * NN_PANEL, NN_PANEL),
                              &tile->sums[i][0][0]);
            if (tile->layer->weight_offset)
                nn_int8_add_offset(tile, piece, panels);
        }
        for (NnSize i = 0; i < panels; i++)
            nn_int8_finish(tile, weights + (block + i) * panel_size,
                           nn_least(shape->outputs - (block + i) * NN_PANEL, NN_PANEL),
                           &tile->sums[i][0][0], y + (block + i) * NN_PANEL);
    }
}

NN_KERNEL void nn_conv_int8(const NnConvInt8 *layer, const void *x, const void *weights, void *y,
                            NnShare share) {
    const NnGeometry *shape = &layer->shape;
    NnSize depth = shape->height.kernel * shape->width.kernel * shape->inputs;
    NnSize panels = nn_blocks(shape->outputs, NN_PANEL);
    NnSize group_size = panels * (NN_INT8_PANEL_HEAD + (depth + depth % 2) * NN_PANEL);
    NnRegion region = nn_region(shape, share);
    NnInt8Tile tile;
    tile.layer = layer;
    tile.x_end = (const int8_t *)x + (shape->images - 1) * shape->x.image +
                 (shape->height.input - 1) * shape->x.row +
                 (shape->width.input - 1) * shape->x.pixel + shape->groups * shape->inputs;
    for (NnSize panel = region.first_panel, block; panel < region.end_panel; panel += block) {
        NnSize group = panel / panels, first = panel % panels;
        block = nn_least(panels - first, region.end_panel - panel);
        tile.x = (const int8_t *)x + group * shape->x_group;
        NnCursor cursor = nn_cursor(shape, region.first_pixel);
        for (NnSize left = region.end_pixel - region.first_pixel; left > 0; left -= NN_TILE_ROWS) {
            nn_next_pixels(shape, &cursor, (int)nn_least(left, NN_TILE_ROWS), &tile.pixels);
            nn_int8_tile(&tile, (const int8_t *)weights + group * group_size, first, first + block,
                         (int8_t *)y + group * shape->y_group);
        }
    }
}
