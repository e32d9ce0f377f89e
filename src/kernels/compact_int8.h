// Layers of quantized bytes for processors on which space comes first. Their weights are not
// padded, and their memory is in the workspace rather than on the stack. One thread does all the
// work.
#pragma once

#include "kernels/finish.h"

// Each channel's weights are a row in the order (row, column, input), filled up to a multiple of 4.
NN_INLINE NnSize nn_row_length(const NnGeometry *shape) {
    return (nn_depth(shape) + 3) & -4;
}

// Sums wait until there are about so many, since finishing them has much to prepare.
enum { NN_COMPACT_SUMS = 256 };

NN_INLINE NnSize nn_compact_pitch(const NnGeometry *shape) {
    return (shape->outputs + 1) & -2;
}

// How many sums wait at most: those of an even number of pixels.
NN_INLINE NnSize nn_compact_waiting(const NnGeometry *shape) {
    const NnSize pitch = nn_compact_pitch(shape);
    return nn_least(nn_most(NN_COMPACT_SUMS, 2 * pitch),
                    ((nn_pixel_count(shape) + 1) & -2) * pitch);
}

// The sums, and then for each position two bytes of windows and four for nn_prepare_rows. A whole
// vector can be loaded at the last sum.
NN_INLINE NnSize nn_compact_room(const NnGeometry *shape) {
    return 4 * nn_compact_waiting(shape) + 6 * nn_row_length(shape) + (NnSize)4 * NN_PANEL;
}

// Copies the window of one pixel, as signed bytes.
NN_KERNEL void nn_copy_window(const NnConvInt8 *layer, const int8_t *image, NnSize top, NnSize left,
                              int8_t *window) {
    const NnGeometry *shape = &layer->shape;
    const NnSize inputs = shape->inputs, line = shape->width.kernel * inputs;
    NnSize row = 0, rows = shape->height.kernel, tap = 0, taps = shape->width.kernel;
    if (top < 0 || top + (rows - 1) * shape->height.dilation >= shape->height.input || left < 0 ||
        left + (taps - 1) * shape->width.dilation >= shape->width.input) {
        memset(window, (int)layer->x.zero, (size_t)(rows * line));
        row = nn_first_tap(&shape->height, top), rows = nn_end_tap(&shape->height, top);
        tap = nn_first_tap(&shape->width, left), taps = nn_end_tap(&shape->width, left);
    }
    const NnSize run = nn_taps_are_adjacent(shape) ? (taps - tap) * inputs : inputs,
                 end = taps * inputs;
    const NnSize across = shape->width.dilation * shape->x.pixel,
                 down = shape->height.dilation * shape->x.row;
    NnSize start = top * shape->x.row + left * shape->x.pixel + row * down + tap * across;
    for (; row < rows; row++, start += down)
        for (NnSize at = tap * inputs, from = start; at < end; at += run, from += across)
            nn_copy_bytes(window + row * line + at, image + from, run);
    for (NnSize i = nn_is_unsigned(&layer->x) ? nn_depth(shape) : 0; i-- > 0;)
        window[i] = (int8_t)(window[i] ^ 128);
}

// Two channels at a time. An odd last one is computed twice.
NN_INLINE void nn_compact_sums_of(const int8_t *const *given, const int8_t *weights, NnSize depth,
                                  const int32_t *bias, NnSize count, int32_t *totals, NnSize pitch,
                                  const int row_count) {
    const int8_t *rows[2] = {given[0], given[1]};
    for (; count > 0; count -= 2, bias += 2, totals += 2, weights += 2 * depth) {
        int32_t sums[2][2] = {{bias[0], bias[1]}, {bias[0], bias[1]}};
        nn_products(rows, weights, count > 1 ? weights + depth : weights, depth, sums, row_count);
        NN_EACH (i, row_count)
            NN_EACH (j, 2)
                totals[i * pitch + j] = sums[i][j];
    }
}

NN_KERNEL void nn_compact_sums(const int8_t *const *rows, const int8_t *weights, NnSize depth,
                               const int32_t *bias, NnSize count, int32_t *totals, NnSize pitch) {
    if (pitch)
        nn_compact_sums_of(rows, weights, depth, bias, count, totals, pitch, 2);
    else
        nn_compact_sums_of(rows, weights, depth, bias, count, totals, pitch, 1);
}

NN_INLINE int32_t nn_total_of(const int8_t *bytes, NnSize count) {
    int32_t total = 0;
    while (count-- > 0)
        total += bytes[count];
    return total;
}

// The inputs of the pixel at the cursor as one row: where they are if that `is_direct` and they are
// no padding, and otherwise in `window`.
NN_INLINE const int8_t *nn_compact_row(const NnConvInt8 *layer, const int8_t *x, const NnCursor *at,
                                       int is_direct, int8_t *window) {
    const NnGeometry *shape = &layer->shape;
    const int8_t *image = x + at->image * shape->x.image;
    const NnSize top = at->row * shape->height.stride - shape->height.before;
    const NnSize left = at->column * shape->width.stride - shape->width.before;
    if (is_direct && (size_t)top < (size_t)shape->height.input &&
        (size_t)left < (size_t)shape->width.input)
        return image + top * shape->x.row + left * shape->x.pixel;
    nn_copy_window(layer, image, top, left, window);
    return window;
}

// The sums of the next one or two pixels, for the group whose first channel is `channel`.
NN_INLINE void nn_compact_pixels(const NnConvInt8 *layer, const int8_t *x, const int32_t *biases,
                                 const int8_t *weights, NnSize channel, NnCursor *at, NnSize count,
                                 int32_t *totals, int8_t *windows) {
    const NnGeometry *shape = &layer->shape;
    const NnSize depth = nn_row_length(shape), pitch = nn_compact_pitch(shape);
    const int is_direct =
        depth == shape->inputs && depth == nn_depth(shape) && !nn_is_unsigned(&layer->x);
    const int8_t *rows[2];
    int32_t offsets[2] = {0, 0};
    for (NnSize i = 0; i < count; i++, nn_advance(shape, at, 1)) {
        rows[1] = rows[i] = nn_compact_row(layer, x, at, is_direct, windows + i * depth);
        if (NN_USES(NN_UNSIGNED_BYTES) && layer->weight_offset)
            offsets[i] = nn_total_of(rows[i], nn_depth(shape)) * (int32_t)layer->weight_offset;
    }
    nn_prepare_rows(rows, count, depth, windows + 2 * depth);
    nn_compact_sums(rows, weights + channel * depth, depth, biases + channel, shape->outputs,
                    totals, count > 1 ? pitch : 0);
    for (NnSize i = 0; NN_USES(NN_UNSIGNED_BYTES) && layer->weight_offset && i < count * pitch; i++)
        totals[i] += offsets[i >= pitch];
}

// `room` has nn_compact_room bytes.
NN_KERNEL void nn_conv_compact(const NnConvInt8 *layer, const void *x, const void *constants,
                               const void *weights, int32_t *room, const void *other, void *y,
                               NnShare share) {
    const NnGeometry *shape = &layer->shape;
    const NnSize pitch = nn_compact_pitch(shape), waiting = nn_compact_waiting(shape);
    const NnSize line = nn_result_is_even(shape) ? nn_pixel_count(shape) : shape->width.output;
    NnSums sums = {room, pitch, shape->y.pixel, 0, 0, 0, (const int8_t *)constants, NULL, NULL};
    for (NnSize group = 0; share.index == 0 && group < shape->groups; group++)
        for (NnCursor at = {0, 0, 0}; at.image < shape->images;)
            for (NnSize left = line; left > 0; left -= sums.rows) {
                nn_aim_sums(&sums, other, y,
                            group * shape->y_group +
                                nn_place(&shape->y, at.image, at.row, at.column),
                            group * shape->outputs, shape->outputs);
                NnSize done = 0;
                for (; done < left && (done + 2) * pitch <= waiting; done += 2)
                    nn_compact_pixels(layer, (const int8_t *)x + group * shape->x_group,
                                      (const int32_t *)constants, (const int8_t *)weights,
                                      sums.channel, &at, nn_least(left - done, 2),
                                      room + done * pitch, (int8_t *)(room + waiting));
                sums.rows = nn_least(done, left);
                nn_finish(&layer->finish, &sums);
            }
}

// Depthwise layers. The weights are a row of all channels for each tap.

enum { NN_MOST_TAPS = 49 };

typedef struct {
    const int8_t *taps[NN_MOST_TAPS];
    const NnConvInt8 *layer;
    const int32_t *bias;
    const int8_t *weights;
    NnSize tap_count;
} NnTaps;

// `vectors` vectors of channels, whose inputs are `at` past each tap's.
NN_INLINE void nn_compact_filter(const NnTaps *taps, NnSize at, const int8_t *weights, NnSize pitch,
                                 const int32_t *bias, NnSize count, int32_t *totals,
                                 const NnSize tap_count, const int vectors) {
    const NnBytes form = taps->layer->x;
    const NnInts offset =
        nn_ints_splat(NN_USES(NN_UNSIGNED_BYTES) ? (int32_t)taps->layer->weight_offset : 0);
    const NnSize unrolled = tap_count ? tap_count : 1;
    NnInts sums[4];
    NN_EACH (j, vectors)
        sums[j] = nn_ints_load(bias + j * NN_LANES);
    NN_EACH (tap, unrolled)
        for (NnSize own = tap; own < (tap_count ? tap + 1 : taps->tap_count); own++) {
            const int8_t *x = taps->taps[own] + at;
            NN_PIN(x);
            NN_EACH (j, vectors) {
                NnInts factors = nn_widen_some(weights + j * NN_LANES, count);
                factors = NN_USES(NN_UNSIGNED_BYTES) ? nn_ints_add(factors, offset) : factors;
                sums[j] = nn_ints_add(
                    sums[j], nn_ints_mul(nn_load_bytes(x + j * NN_LANES, &form, count), factors));
#if NN_LANES == 1
                NN_PIN(sums[j]);
#endif
            }
            weights += pitch;
            NN_PIN(weights);
        }
    NN_EACH (j, vectors)
        nn_ints_store(totals + j * NN_LANES, sums[j]);
}

// `count` channels from `first` on.
NN_KERNEL void nn_compact_pixel(const NnTaps *taps, NnSize at, NnSize first, NnSize count,
                                int32_t *totals) {
    enum { VECTORS = NN_LANES == 1 ? 4 : 2, WIDTH = VECTORS * NN_LANES };
    const NnSize pitch = taps->layer->shape.groups, tap_count = taps->tap_count;
    const int8_t *weights = taps->weights + first;
    const int32_t *bias = taps->bias + first;
    NnSize done = 0;
    at += first;
    for (; tap_count == 9 && done + WIDTH <= count; done += WIDTH)
        nn_compact_filter(taps, at + done, weights + done, pitch, bias + done, NN_LANES,
                          totals + done, 9, VECTORS);
    for (; done + WIDTH <= count; done += WIDTH)
        nn_compact_filter(taps, at + done, weights + done, pitch, bias + done, NN_LANES,
                          totals + done, 0, VECTORS);
    for (; done < count; done += NN_LANES)
        nn_compact_filter(taps, at + done, weights + done, pitch, bias + done, count - done,
                          totals + done, 0, 1);
}

// Points at the taps of one pixel, and returns for how many pixels of its row they only move along.
NN_KERNEL NnSize nn_find_taps(NnTaps *taps, const int8_t *x, const int8_t *padding,
                              const NnCursor *at) {
    const NnGeometry *shape = &taps->layer->shape;
    const NnAxis height = shape->height, width = shape->width;
    const NnSize top = at->row * height.stride - height.before,
                 left = at->column * width.stride - width.before;
    const NnSize right = width.input - (width.kernel - 1) * width.dilation, step = shape->x.pixel;
    const int8_t **tap = taps->taps;
    int is_inside = left >= 0 && left < right;
    for (NnSize i = 0, row = top; i < height.kernel; i++, row += height.dilation) {
        NnSize columns = (size_t)row < (size_t)height.input ? width.input : 0,
               start = nn_place(&shape->x, at->image, row, 0);
        is_inside &= columns > 0;
        for (NnSize j = 0, column = left; j < width.kernel; j++, column += width.dilation)
            *tap++ = (size_t)column < (size_t)columns ? x + (start + column * step) : padding;
    }
    return is_inside ? nn_least(nn_blocks(right - left, width.stride), width.output - at->column)
                     : 1;
}

// `padding` holds x's zero point for each channel. The biases allow for x as it is stored.
NN_KERNEL void nn_depthwise_compact(const NnConvInt8 *layer, const void *x, const void *constants,
                                    const void *weights, const void *padding, const void *other,
                                    void *y, NnShare share) {
    const NnGeometry *shape = &layer->shape;
    const NnSize pitch = nn_least(shape->groups, NN_COMPACT_SUMS / 4);
    const NnSize step = shape->width.stride * shape->x.pixel;
    const NnSize rows = shape->images * shape->height.output, first = nn_begin(share, rows);
    int32_t totals[NN_COMPACT_SUMS + NN_LANES];
    NnSums sums = {totals, pitch, shape->y.pixel, 0, 0, 0, (const int8_t *)constants, NULL, NULL};
    NnTaps taps;
    taps.layer = layer;
    taps.bias = (const int32_t *)constants;
    taps.weights = (const int8_t *)weights;
    taps.tap_count = shape->height.kernel * shape->width.kernel;

    for (NnSize channel = 0; channel < shape->groups; channel += pitch) {
        NnSize pixels = (nn_end(share, rows) - first) * shape->width.output;
        for (NnCursor at = nn_cursor(shape, first * shape->width.output); pixels > 0;) {
            NnSize run = nn_find_taps(&taps, (const int8_t *)x, (const int8_t *)padding, &at);
            for (NnSize i = 0; i < run; i++) {
                if (!sums.rows)
                    nn_aim_sums(&sums, other, y,
                                nn_place(&shape->y, at.image, at.row, at.column + i) + channel,
                                channel, nn_least(shape->groups - channel, pitch));
                nn_compact_pixel(&taps, i * step, channel, sums.count,
                                 totals + sums.rows++ * pitch);
                if (--pixels == 0 || (sums.rows + 1) * pitch > NN_COMPACT_SUMS ||
                    (at.column + i + 1 == shape->width.output && !nn_result_is_even(shape))) {
                    nn_finish(&layer->finish, &sums);
                    sums.rows = 0;
                }
            }
            nn_advance(shape, &at, run);
        }
    }
}
