// Pools over channels-last tensors.
#pragma once

#include "kernels/geometry.h"
#include "kernels/integer.h"

// The shape has a group for each channel. Padding takes no part, except that a mean's divisor
// counts the positions from -counted_before up to counted_end along each axis.
typedef struct {
    NnGeometry shape;
    NnSize is_mean, counted_before[2], counted_end[2];
    NnBytes form; // for bytes only, whose sums must be exact in float32
} NnPool;

NN_INLINE NnSize nn_counted_taps(const NnPool *layer, const NnAxis *axis, int index,
                                 NnSize origin) {
    NnAxis wider = *axis;
    wider.input = layer->counted_before[index] + layer->counted_end[index];
    origin += layer->counted_before[index];
    NnSize count = nn_end_tap(&wider, origin) - nn_first_tap(&wider, origin);
    return count > 1 ? count : 1;
}

// `count` channels of one window, whose `rows` by `taps` real taps start at x[first].
NN_INLINE NnVector nn_pool_window(const NnPool *layer, const void *x, NnSize first, NnSize rows,
                                  NnSize taps, NnSize count, const int is_bytes) {
    const NnGeometry *shape = &layer->shape;
    NnVector result = nn_splat(layer->is_mean ? 0 : is_bytes ? -128 : -INFINITY);
    for (NnSize row = 0; row < rows; row++, first += shape->height.dilation * shape->x.row)
        for (NnSize tap = 0; tap < taps; tap++) {
            NnSize at = first + tap * shape->width.dilation * shape->x.pixel;
            NnVector value = is_bytes ? nn_load_bytes((const int8_t *)x + at, &layer->form, count)
                                      : nn_load_some((const float *)x + at, count);
            result = layer->is_mean ? nn_add(result, value) : nn_max(value, result);
        }
    return result;
}

// The mean of the integers as they are stored, rounded away from zero: a mean that is no tie is at
// least 1 / (2 * divisor) from one, so a smaller push settles the ties and nothing else.
NN_INLINE NnVector nn_rounded_mean(const NnBytes *form, NnVector sum, NnSize inside,
                                   NnSize divisor) {
    float flip = (float)form->flip, push = 0.25F;
    sum = nn_add(sum, nn_splat((float)((divisor - inside) * form->zero + divisor * form->flip)));
    sum = nn_add(sum, nn_if_less(sum, nn_splat(0), nn_splat(-push), nn_splat(push)));
    return nn_sub(nn_nearest(nn_div(sum, nn_splat((float)divisor))), nn_splat(flip));
}

NN_INLINE void nn_pool_any(const NnPool *given, const void *x, void *y, NnShare share,
                           const int is_bytes) {
    const NnPool copy = *given, *layer = &copy;
    const NnGeometry *shape = &layer->shape;
    const NnAxis *height = &shape->height, *width = &shape->width;
    NnSize total = shape->images * height->output;
    for (NnSize i = nn_begin(share, total), end = nn_end(share, total); i < end; i++)
        for (NnSize column = 0, image = i / height->output; column < width->output; column++) {
            NnSize line = i - image * height->output, top = line * height->stride - height->before;
            NnSize left = column * width->stride - width->before;
            NnSize row = nn_first_tap(height, top), rows = nn_end_tap(height, top) - row;
            NnSize tap = nn_first_tap(width, left), taps = nn_end_tap(width, left) - tap;
            NnSize first = image * shape->x.image + (top + row * height->dilation) * shape->x.row +
                           (left + tap * width->dilation) * shape->x.pixel;
            NnSize to = image * shape->y.image + line * shape->y.row + column * shape->y.pixel;
            NnSize divisor = layer->is_mean ? nn_counted_taps(layer, height, 0, top) *
                                                  nn_counted_taps(layer, width, 1, left)
                                            : 1;
            NN_OVER_VECTORS(shape->groups, {
                NnVector result = nn_pool_window(layer, x, first + at, rows, taps, count, is_bytes);
                if (layer->is_mean)
                    result = is_bytes
                                 ? nn_rounded_mean(&layer->form, result,
                                                   rows > 0 && taps > 0 ? rows * taps : 0, divisor)
                                 : nn_div(result, nn_splat((float)divisor));
                if (is_bytes)
                    nn_store_bytes(
                        (int8_t *)y + to + at,
                        nn_ints_nearest(nn_sub(result, nn_splat((float)layer->form.zero))),
                        &layer->form, count);
                else
                    nn_store_some((float *)y + to + at, result, count);
            });
        }
}

NN_KERNEL void nn_pool(const NnPool *layer, const float *x, float *y, NnShare share) {
    nn_pool_any(layer, x, y, share, 0);
}

NN_KERNEL void nn_pool_int8(const NnPool *layer, const void *x, void *y, NnShare share) {
    nn_pool_any(layer, x, y, share, 1);
}
