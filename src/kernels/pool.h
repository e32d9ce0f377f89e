// Pools over channels-last tensors.
#pragma once

#include "kernels/geometry.h"
#include "kernels/integer.h"

// The shape has a group for each channel. Padding takes no part, except that a mean's divisor
// counts the positions from -counted_before up to counted_end along each axis.
typedef struct {
    NnGeometry shape;
    NnSize is_mean, counts_padding, counted_before[2], counted_end[2];
    // For bytes only, of which a mean takes at most NN_MOST_BYTE_TAPS. Its ratio takes x's steps to
    // y's. Without a multiplier both are the same, and it is the stored numbers that are rounded.
    NnBytes x, y;
    NnRatio ratio;
} NnPool;

enum { NN_MOST_BYTE_TAPS = 2048 };

NN_INLINE NnSize nn_counted_taps(const NnPool *layer, const NnAxis *axis, int index,
                                 NnSize origin) {
    NnAxis wider = *axis;
    wider.input = layer->counted_before[index] + layer->counted_end[index];
    origin += layer->counted_before[index];
    return nn_most(nn_end_tap(&wider, origin) - nn_first_tap(&wider, origin), 0);
}

// The `rows` by `taps` taps of one pixel that are no padding, from x[first] on.
typedef struct {
    NnSize first, rows, taps, down, across, divisor;
} NnWindow;

NN_INLINE NnWindow nn_pool_window(const NnPool *layer, const NnCursor *at) {
    const NnGeometry *shape = &layer->shape;
    const NnAxis *height = &shape->height, *width = &shape->width;
    NnSize top = at->row * height->stride - height->before,
           left = at->column * width->stride - width->before;
    NnSize row = nn_first_tap(height, top), tap = nn_first_tap(width, left);
    NnWindow window = {
        nn_place(&shape->x, at->image, top + row * height->dilation, left + tap * width->dilation),
        nn_most(nn_end_tap(height, top) - row, 0),
        nn_most(nn_end_tap(width, left) - tap, 0),
        height->dilation * shape->x.row,
        width->dilation * shape->x.pixel,
        0};
    window.divisor = layer->counts_padding ? nn_counted_taps(layer, height, 0, top) *
                                                 nn_counted_taps(layer, width, 1, left)
                                           : window.rows * window.taps;
    window.divisor = nn_most(window.divisor, 1);
    return window;
}

// Runs the statement with `from` at each tap of the window.
#define NN_EACH_TAP(window, statement)                                                             \
    for (NnSize row = 0; row < (window).rows; row++)                                               \
        for (NnSize tap = 0, from = (window).first + row * (window).down; tap < (window).taps;     \
             tap++, from += (window).across)                                                       \
    statement

// `vectors` vectors of channels, or `count` channels if those are fewer.
NN_INLINE void nn_pool_floats(NnWindow window, const float *x, float *y, NnSize count,
                              const int vectors, const int is_mean) {
    NnVector results[4];
    NN_EACH (j, vectors)
        results[j] = nn_splat(is_mean ? 0 : -INFINITY);
    NN_EACH_TAP(
        window, NN_EACH (j, vectors) {
            NnVector value = nn_load_some(x + from + j * NN_LANES, count);
            results[j] = is_mean ? nn_add(results[j], value) : nn_max(value, results[j]);
        })
    NN_EACH (j, vectors)
        nn_store_some(y + j * NN_LANES,
                      is_mean ? nn_div(results[j], nn_splat((float)window.divisor)) : results[j],
                      count);
}

NN_KERNEL void nn_pool(const NnPool *layer, const float *x, float *y, NnShare share) {
    const NnGeometry *shape = &layer->shape;
    const NnSize pixels = nn_pixel_count(shape), channels = shape->groups;
    NnCursor cursor = nn_cursor(shape, nn_begin(share, pixels));
    for (NnSize left = nn_end(share, pixels) - nn_begin(share, pixels); left > 0;
         left--, nn_advance(shape, &cursor, 1)) {
        NnWindow window = nn_pool_window(layer, &cursor);
        float *to = y + nn_place(&shape->y, cursor.image, cursor.row, cursor.column);
        NN_EACH (is_mean, 2) {
            NnSize at = layer->is_mean == is_mean ? 0 : channels;
            for (; at + (NnSize)4 * NN_LANES <= channels; at += (NnSize)4 * NN_LANES)
                nn_pool_floats(window, x + at, to + at, NN_LANES, 4, (int)is_mean);
            for (; at < channels; at += NN_LANES)
                nn_pool_floats(window, x + at, to + at, channels - at, 1, (int)is_mean);
        }
    }
}

// Blocks of a constant length are what compilers make vectors of.
NN_INLINE void nn_largest_bytes(NnWindow window, const uint8_t *x, uint8_t *y, uint8_t flip,
                                const int count) {
    uint8_t largest[64] = {0};
    NN_EACH_TAP(
        window, for (int i = 0; i < count; i++) {
            uint8_t byte = (uint8_t)(x[from + i] ^ flip);
            largest[i] = byte > largest[i] ? byte : largest[i];
        })
    for (int i = 0; i < count; i++)
        largest[i] = (uint8_t)(largest[i] ^ flip);
    memcpy(y, largest, (size_t)count);
}

// Rounded away from zero.
NN_INLINE void nn_mean_of_bytes(const NnPool *layer, NnWindow window, const int8_t *x, int8_t *y,
                                NnSize count) {
    const int32_t divisor = (int32_t)window.divisor, taps = (int32_t)(window.rows * window.taps),
                  whole = layer->ratio.multiplier;
    // A little too large, which settles the ties and changes nothing else.
    NnRatio ratio = {(whole ? whole : INT32_MAX) / divisor + (divisor > 1), layer->ratio.shift};
    NnInts sum = nn_ints_splat(((whole ? 0 : divisor) - taps) * layer->x.zero);
    NN_EACH_TAP(window, sum = nn_ints_add(sum, nn_load_bytes(x + from, &layer->x, count)));
    sum = nn_times_ratio(sum, ratio, 1);
    nn_narrow_some(y, whole ? nn_stored(sum, &layer->y) : sum, count);
}

NN_KERNEL void nn_pool_int8(const NnPool *layer, const void *x, void *y, NnShare share) {
    const NnGeometry *shape = &layer->shape;
    const NnSize pixels = nn_pixel_count(shape), channels = shape->groups;
    const uint8_t flip = nn_is_unsigned(&layer->x) ? 0 : 128;
    NnCursor cursor = nn_cursor(shape, nn_begin(share, pixels));
    for (NnSize left = nn_end(share, pixels) - nn_begin(share, pixels); left > 0;
         left--, nn_advance(shape, &cursor, 1)) {
        NnWindow window = nn_pool_window(layer, &cursor);
        uint8_t *to = (uint8_t *)y + nn_place(&shape->y, cursor.image, cursor.row, cursor.column);
        NnSize at = 0;
        for (; layer->is_mean && at < channels; at += NN_LANES)
            nn_mean_of_bytes(layer, window, (const int8_t *)x + at, (int8_t *)to + at,
                             channels - at);
        for (; NN_LANES > 1 && at + 32 <= channels; at += 32)
            nn_largest_bytes(window, (const uint8_t *)x + at, to + at, flip, 32);
        for (; NN_LANES > 1 && at + 8 <= channels; at += 8)
            nn_largest_bytes(window, (const uint8_t *)x + at, to + at, flip, 8);
        for (; at < channels; at++)
            nn_largest_bytes(window, (const uint8_t *)x + at, to + at, flip, 1);
    }
}
