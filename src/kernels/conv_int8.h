// Convolutions and matrix products of quantized bytes.
//
// The weights of a group are panels of NN_PANEL channels. A panel has a row for every four
// positions in (row, column, input), with those four bytes for each channel. Each row of the kernel
// is filled up to whole fours.
//
// Inputs are first *staged*: copied to the stack with their padding, in the form that nn_dot takes.
// If a rectangle of the input that serves many pixels fits there, it is staged as it is. Otherwise
// each pixel gets a copy of its own window, a piece at a time.
#pragma once

#include "kernels/conv.h"
#include "kernels/quads.h"

// The most that is staged of one window, and of all.
#define NN_STAGED_DEPTH (NN_LANES == 1 ? 288 : 3456)
#define NN_STAGED_PITCH (NN_STAGED_DEPTH + 4 * NN_LANES)
#define NN_INT8_ROWS (NN_QUAD_ROWS == 2 && NN_REGISTERS < 32 ? 4 : NN_TILE_ROWS)
#define NN_STAGED_BYTES (NN_INT8_ROWS * NN_STAGED_PITCH)

// The positions in one row of the kernel, as they are filled up.
NN_INLINE NnSize nn_line(const NnGeometry *shape) {
    return (shape->width.kernel * shape->inputs + 3) & -4;
}

typedef struct {
    NnInts staged[NN_QUAD_ROWS * NN_STAGED_BYTES / 4 / NN_LANES];
    // Each pixel's inputs are `runs` runs of `run` bytes, `down` apart, from its start on.
    const int8_t *starts[NN_TILE_ROWS];
    NnSize pixels, runs, run, down;
    const NnConvInt8 *layer;
    const int8_t *x, *x_end, *weights; // x is at the group's inputs
    NnSize panel_size, bias_pitch;
    uintptr_t ahead, ahead_step; // as in NnConvTile
    // The channels that are being computed.
    NnSize first_channel, channels, y_first;
    const void *other;
    void *y;
    NnSums sums;
    NnInts totals[NN_SUMS_COUNT / NN_LANES];
} NnInt8Tile;

// Both write whole vectors, up to one past `count`. The second reads them too, as far as x goes.
NN_INLINE void nn_stage_fill(int8_t *to, NnInts bytes, NnSize count) {
    for (NnSize at = 0; at < count; at += (NnSize)sizeof bytes)
        memcpy(to + at, &bytes, sizeof bytes);
}

NN_INLINE void nn_stage_run(int8_t *to, const int8_t *from, const int8_t *x_end, int32_t flip,
                            NnSize count) {
    const NnInts flips = nn_ints_splat(nn_four_of(flip));
    const NnSize whole = nn_least(count, x_end - from - (NnSize)sizeof flips + 1);
    NnSize at = 0;
    for (; at < whole; at += (NnSize)sizeof flips) {
        NnInts bytes = nn_ints_xor(nn_bytes_at(from + at), flips);
        memcpy(to + at, &bytes, sizeof bytes);
    }
    for (; at < count; at++)
        to[at] = (int8_t)(from[at] ^ flip);
}

// The positions from `at` up to `end` of one row of the kernel, whose first tap is at x[start].
// Only the taps from `first_tap` up to `end_tap` are no padding.
NN_INLINE void nn_stage_line(const NnInt8Tile *tile, const NnGeometry *shape, int8_t *to,
                             NnSize start, NnSize first_tap, NnSize end_tap, NnSize at,
                             NnSize end) {
    const int32_t flip = nn_flip(&tile->layer->x);
    const NnInts padding = nn_ints_splat(nn_four_of(tile->layer->x.zero ^ flip));
    const NnSize inputs = shape->inputs, last = nn_least(end, shape->width.kernel * inputs);
    const int8_t *x = tile->x, *x_end = tile->x_end;
    for (NnSize tap = at ? at / inputs : 0, count; at < last; at += count, to += count) {
        int is_inside = tap >= first_tap && tap < end_tap;
        NnSize from = start + tap * (shape->width.dilation * shape->x.pixel - inputs) + at;
        tap = !is_inside                    ? (tap < first_tap ? first_tap : shape->width.kernel)
              : nn_taps_are_adjacent(shape) ? end_tap
                                            : tap + 1;
        count = nn_least(tap * inputs, last) - at;
        if (is_inside)
            nn_stage_run(to, x + from, x_end, flip, count);
        else
            nn_stage_fill(to, padding, count);
    }
    for (; NN_USES(NN_UNSIGNED_BYTES) && tile->layer->weight_offset && at < end; at++)
        *to++ = (int8_t)-NN_DOT_FLIP; // so that it adds nothing to nn_int8_add_offset
}

// Positions `first` up to `end` of the window of one pixel.
NN_KERNEL void nn_stage(const NnInt8Tile *tile, const NnGeometry *window, NnCursor at, NnSize first,
                        NnSize end, int8_t *to) {
    const NnGeometry shape = *window;
    const NnSize top = at.row * shape.height.stride - shape.height.before;
    const NnSize left = at.column * shape.width.stride - shape.width.before, line = nn_line(&shape);
    const NnSize first_tap = nn_first_tap(&shape.width, left),
                 end_tap = nn_end_tap(&shape.width, left);
    for (NnSize tap = first ? first / line : 0; tap * line < end; tap++) {
        NnSize row = top + tap * shape.height.dilation, skipped = nn_most(first - tap * line, 0);
        int is_inside = (size_t)row < (size_t)shape.height.input;
        nn_stage_line(tile, &shape, to + (tap * line + skipped - first),
                      nn_place(&shape.x, at.image, row, left), is_inside ? first_tap : 0,
                      is_inside ? end_tap : 0, skipped, nn_least(end - tap * line, line));
    }
    nn_split_row(to, end - first, NN_STAGED_BYTES);
}

#ifdef NN_HAS_SQUARES
// Eight positions at a time, for two pixels by two channels in each vector.
NN_INLINE void nn_int8_squares(const int8_t *const *x, NnSize k, NnSize end, const int8_t *weights,
                               NnInts sums[][NN_TILE_VECTORS], const int rows, const int vectors) {
    NnInts squares[NN_TILE_ROWS][NN_TILE_VECTORS];
    NN_EACH (i, rows)
        NN_EACH (j, vectors)
            squares[i][j] = nn_halves(sums[i & -2][j], sums[i | 1][j], i & 1);
    for (; k < end; k += 8, weights += 8 * NN_PANEL)
        NN_EACH (j, vectors)
            NN_EACH (i, rows) {
                NnInts factors = nn_zipped(nn_ints_load(weights + 16 * j),
                                           nn_ints_load(weights + 4 * NN_PANEL + 16 * j), i & 1);
                squares[i][j] =
                    nn_square_product(x[i & -2] + k, x[i | 1] + k, factors, squares[i][j]);
            }
    NN_EACH (i, rows)
        NN_EACH (j, vectors)
            sums[i][j] = nn_halves(squares[i & -2][j], squares[i | 1][j], i & 1);
}
#endif

// Adds the products to `rows` by `vectors` vectors of totals. Those start from the bias, unless
// that is NULL.
NN_INLINE void nn_int8_tile(NnInt8Tile *tile, const int8_t *weights, const int32_t *bias,
                            int32_t *totals, const int rows, const int vectors) {
    const NnSize panel_size = tile->panel_size / 4, pitch = tile->sums.pitch, run = tile->run;
    NnInts sums[NN_TILE_ROWS][NN_TILE_VECTORS];
    const int8_t *x[NN_TILE_ROWS];
    uintptr_t ahead = tile->ahead, ahead_step = tile->ahead_step;
    NN_EACH (i, rows) {
        x[i] = tile->starts[i];
        NN_EACH (j, vectors)
            sums[i][j] = bias ? nn_first_sum(bias + j * NN_LANES, tile->bias_pitch)
                              : nn_ints_load(totals + i * pitch + j * NN_LANES);
    }
    for (NnSize left = tile->runs, k = 0; left > 0; left--, k += tile->down - run) {
        const NnSize end = k + run;
#ifdef NN_HAS_SQUARES
        if (rows > 1 && run >= 32) {
            nn_int8_squares(x, k, k + (run & -8), weights, sums, rows, vectors);
            k += run & -8, weights += (run & -8) * NN_PANEL;
        }
#endif
        for (; k != end; k += 4, weights += (NnSize)4 * NN_PANEL) {
            NnQuads factors[NN_TILE_VECTORS];
            NN_EACH (j, vectors)
                factors[j] = nn_quads(nn_ints_load(weights + 4 * nn_in_panels(j, panel_size)));
            if (vectors == NN_TILE_VECTORS)
                NN_PREFETCH(ahead += ahead_step);
            NN_EACH (i, rows) {
                NnQuads inputs = nn_quad_splat(x[i] + k, NN_STAGED_BYTES);
                NN_EACH (j, vectors)
                    sums[i][j] = nn_dot(inputs, factors[j], sums[i][j]);
            }
        }
    }
    tile->ahead = ahead;
    NN_EACH (i, rows)
        NN_EACH (j, vectors)
            nn_ints_store(totals + i * pitch + j * NN_LANES, sums[i][j]);
}

NN_INLINE int32_t *nn_next_totals(NnInt8Tile *tile) {
    return (int32_t *)(void *)tile->totals + tile->sums.rows * tile->sums.pitch;
}

// The channels of the sums, from position `first` of the window on.
NN_KERNEL void nn_int8_channels(NnInt8Tile *tile, NnSize first) {
    const NnSize total = nn_blocks(tile->sums.count, NN_LANES),
                 rows = nn_least(tile->pixels, NN_INT8_ROWS);
    const int8_t *weights =
        tile->weights + tile->sums.channel / NN_PANEL * tile->panel_size + first * NN_PANEL;
    const int32_t *biases =
        (const int32_t *)(const void *)tile->sums.constants + tile->sums.channel;
    for (NnSize column = 0, vectors; column < total; column += vectors) {
        const int8_t *factors = weights + 4 * nn_in_panels(column, tile->panel_size / 4);
        const int32_t *bias = first ? NULL : biases + column * NN_LANES;
        int32_t *totals = nn_next_totals(tile) + column * NN_LANES;
        vectors = nn_tile_vectors(total - column);
        if (rows == 1 && vectors == NN_TILE_VECTORS)
            nn_int8_tile(tile, factors, bias, totals, 1, NN_TILE_VECTORS);
        else
            NN_DISPATCH(nn_int8_tile, rows, vectors, tile, factors, bias, totals)
    }
}

// Adds weight_offset times each staged input to all sums.
NN_KERNEL void nn_int8_add_offset(NnInt8Tile *tile, NnSize depth, NnSize count) {
    for (NnSize i = 0; i < tile->pixels; i++) {
        const int8_t *row = tile->starts[i];
        int32_t total = -(int32_t)depth * NN_DOT_FLIP, lanes[NN_LANES];
        NnInts sum = nn_ints_splat(0);
        for (NnSize at = 0; at < depth; at += (NnSize)sizeof sum) {
            int8_t ones[sizeof sum] = {0};
            memset(ones, 1, depth - at < (NnSize)sizeof sum ? (size_t)(depth - at) : sizeof sum);
            NnQuads x;
            NN_EACH (half, NN_QUAD_ROWS)
                memcpy((NnInts *)(void *)&x + half, row + half * NN_STAGED_BYTES + at, sizeof sum);
            sum = nn_dot(x, nn_quads(nn_bytes_at(ones)), sum);
        }
        nn_ints_store(lanes, sum);
        NN_EACH (lane, NN_LANES)
            total += lanes[lane];
        const NnInts added = nn_ints_splat(total * (int32_t)tile->layer->weight_offset);
        for (int32_t *to = nn_next_totals(tile) + i * tile->sums.pitch, *end = to + count; to < end;
             to += NN_LANES)
            nn_ints_store(to, nn_ints_add(nn_ints_load(to), added));
    }
}

// For the channels from `done` on, of the pixels from `at` on; unless earlier sums are waiting.
NN_INLINE void nn_int8_aim(NnInt8Tile *tile, const NnCursor *at, NnSize done) {
    if (!tile->sums.rows)
        nn_aim_sums(&tile->sums, tile->other, tile->y,
                    nn_place(&tile->layer->shape.y, at->image, at->row, at->column) +
                        tile->y_first + done,
                    tile->first_channel + done, nn_least(tile->channels - done, NN_SUMS_PITCH));
}

// One tile of `count` pixels, each with a copy of its window.
NN_KERNEL void nn_int8_by_windows(NnInt8Tile *tile, NnCursor *cursor, NnSize count) {
    const NnGeometry *shape = &tile->layer->shape;
    const NnSize depth = tile->panel_size / NN_PANEL;
    const NnCursor first = *cursor;
    int8_t *staged = (int8_t *)tile->staged;
    tile->pixels = count;
    tile->runs = 1;
    NN_EACH (i, NN_INT8_ROWS)
        tile->starts[i] = staged + nn_least(i, count - 1) * NN_STAGED_PITCH;
    for (NnSize done = 0; done < tile->channels; done += NN_SUMS_PITCH) {
        nn_int8_aim(tile, &first, done);
        for (NnSize k = 0; k == 0 || k < depth; k += NN_STAGED_DEPTH) {
            tile->down = tile->run = nn_least(depth - k, NN_STAGED_DEPTH);
            for (NnSize i = 0; i < count && (done == 0 || tile->run < depth);
                 i++, nn_advance(shape, cursor, 1)) {
                *cursor = i ? *cursor : first;
                nn_stage(tile, shape, *cursor, k, k + tile->run, staged + i * NN_STAGED_PITCH);
            }
            nn_int8_channels(tile, k);
            if (NN_USES(NN_UNSIGNED_BYTES) && tile->layer->weight_offset)
                nn_int8_add_offset(tile, tile->run, tile->sums.count);
        }
        nn_add_sums(&tile->layer->finish, &tile->sums, count, 0);
    }
}

// How many inputs so many outputs read along an axis; and the inverse.
NN_INLINE NnSize nn_reach(const NnAxis *axis, NnSize outputs) {
    return (outputs - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
}

NN_INLINE NnSize nn_reached(const NnAxis *axis, NnSize inputs) {
    return inputs < nn_reach(axis, 1) ? 0 : (inputs - nn_reach(axis, 1)) / axis->stride + 1;
}

// How many pixels a rectangle serves at most: whole rows, or a part of one. It is 0 if too few.
NN_INLINE NnSize nn_rectangle_size(const NnConvInt8 *layer) {
    enum { FEWEST = 3 * NN_INT8_ROWS, ENOUGH = 21 * NN_INT8_ROWS };
    const NnGeometry *shape = &layer->shape;
    const NnAxis *height = &shape->height, *width = &shape->width;
    const NnSize room = NN_STAGED_BYTES - 4 * NN_LANES;
    if (layer->weight_offset || !nn_depth(shape) || width->dilation > 1 ||
        width->stride * shape->inputs % NN_QUAD_ROWS) // bytes are split in pairs
        return 0;
    NnSize rows = nn_reached(height, room / (nn_reach(width, width->output) * shape->inputs + 3));
    NnSize columns = nn_reached(width, (room / nn_reach(height, 1) - 3) / shape->inputs);
    NnSize size = rows && width->output <= ENOUGH
                      ? nn_least(rows, ENOUGH / width->output) * width->output
                      : nn_least(columns, ENOUGH) / NN_INT8_ROWS * NN_INT8_ROWS;
    return size >= FEWEST ? size : 0;
}

// `count` pixels that lie in one row, or in whole rows of one image.
NN_KERNEL void nn_int8_by_rectangle(NnInt8Tile *tile, NnCursor *cursor, NnSize count) {
    const NnGeometry *shape = &tile->layer->shape;
    const NnSize width = shape->width.output, rows = nn_blocks(cursor->column + count, width);
    const NnCursor corner = {cursor->image, cursor->row, rows > 1 ? 0 : cursor->column};
    NnGeometry rectangle = *shape;
    rectangle.height.kernel = nn_reach(&shape->height, rows);
    rectangle.height.dilation = 1;
    rectangle.width.kernel = nn_reach(&shape->width, rows > 1 ? width : count);
    const NnSize line = nn_line(&rectangle), step = shape->width.stride * shape->inputs;
    const NnSize skip = shape->height.stride * line - width * step;
    nn_stage(tile, &rectangle, corner, 0, rectangle.height.kernel * line, (int8_t *)tile->staged);
    tile->runs = shape->height.kernel;
    tile->run = nn_line(shape);
    tile->down = shape->height.dilation * line;

    NnCursor at = *cursor;
    for (NnSize place = (at.column - corner.column) * step, pixels; count > 0; count -= pixels) {
        const NnCursor first = at;
        const int8_t *staged = (const int8_t *)tile->staged;
        pixels = tile->pixels = nn_tile_size(count, NN_INT8_ROWS);
        NN_EACH (i, NN_INT8_ROWS) {
            tile->starts[i] = staged + (i < pixels ? place : 0);
            if (i < pixels) {
                place += step + (at.column + 1 == width ? skip : 0);
                nn_advance(shape, &at, 1);
            }
        }
        for (NnSize done = 0; done < tile->channels; done += NN_SUMS_PITCH) {
            nn_int8_aim(tile, &first, done);
            nn_int8_channels(tile, 0);
            nn_add_sums(&tile->layer->finish, &tile->sums, pixels,
                        tile->channels <= NN_SUMS_PITCH && count > pixels);
        }
    }
    *cursor = at;
}

NN_INLINE void nn_int8_pixels(NnInt8Tile *tile, NnSize first, NnSize end) {
    const NnGeometry *shape = &tile->layer->shape;
    const NnSize size = nn_rectangle_size(tile->layer), width = shape->width.output;
    NnCursor at = nn_cursor(shape, first);
    for (NnSize count; first < end; first += count) {
        count = nn_result_is_even(shape) ? end - first : nn_least(end - first, width - at.column);
        if (size) {
            count = nn_least(count,
                             size < width
                                 ? nn_least(size, width - at.column)
                                 : nn_least(size / width, shape->height.output - at.row) * width -
                                       at.column);
            nn_int8_by_rectangle(tile, &at, count);
        } else {
            count = nn_tile_size(count, NN_INT8_ROWS);
            nn_int8_by_windows(tile, &at, count);
        }
    }
}

// Each group's channels are filled up to whole panels, in every part of the constants. The other
// tensor may be NULL, or y itself.
NN_KERNEL void nn_conv_int8(const NnConvInt8 *layer, const void *x, const void *constants,
                            const void *weights, const void *other, void *y, NnShare share) {
    const NnGeometry *shape = &layer->shape;
    const NnSize panels = nn_blocks(shape->outputs, NN_PANEL);
    NnRegion region = nn_region(shape, share);
    NnInt8Tile tile;
    NnSums sums = {(const int32_t *)(const void *)tile.totals,
                   0,
                   shape->y.pixel,
                   0,
                   0,
                   0,
                   (const int8_t *)constants,
                   NULL,
                   NULL};
    tile.sums = sums;
    tile.layer = layer;
    tile.weights = (const int8_t *)weights;
    tile.other = other;
    tile.y = y;
    tile.panel_size = shape->height.kernel * nn_line(shape) * NN_PANEL;
    tile.bias_pitch = shape->groups * panels * NN_PANEL;
    tile.x_end =
        (const int8_t *)x + shape->groups * shape->inputs +
        nn_place(&shape->x, shape->images - 1, shape->height.input - 1, shape->width.input - 1);
    NnSize passes = nn_blocks(region.end_pixel - region.first_pixel, NN_INT8_ROWS);
    tile.ahead_step =
        passes ? NN_TILE_VECTORS * sizeof(NnInts) / (size_t)passes + (passes < 32) : 0;
    for (NnSize panel = region.first_panel, block; panel < region.end_panel; panel += block) {
        NnSize group = panel / panels, first = panel % panels;
        block =
            nn_block_size(nn_least(panels - first, region.end_panel - panel), tile.panel_size + 1);
        tile.x = (const int8_t *)x + group * shape->x_group;
        tile.first_channel = panel * NN_PANEL;
        tile.channels = nn_least(block * NN_PANEL, shape->outputs - first * NN_PANEL);
        tile.y_first = group * shape->y_group + first * NN_PANEL;
        tile.sums.pitch = nn_least(nn_blocks(tile.channels, NN_LANES) * NN_LANES, NN_SUMS_PITCH);
        tile.ahead = (uintptr_t)(tile.weights + (panel + block) * tile.panel_size);
        nn_int8_pixels(&tile, region.first_pixel, region.end_pixel);
    }
}
