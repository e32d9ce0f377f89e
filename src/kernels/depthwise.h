// Convolutions in float32 that filter each channel by itself.
#pragma once

#include "kernels/geometry.h"
#include "kernels/vector.h"

// y = clamp(x * weights + bias, low, high), with a group for each channel. The weights are a row
// of biases, then a row for each tap; rows are filled up to a multiple of NN_PANEL.
typedef struct {
    NnGeometry shape;
    float low, high;
} NnDepthwise;

// `pixels` pixels of a row by `vectors` vectors, or by `count` channels if those are fewer. `x` and
// `weights` are at the first of the `rows` by `taps` taps that are no padding.
NN_INLINE void nn_depthwise_tile(const NnDepthwise *layer, const float *x, const float *bias,
                                 const float *weights, NnSize rows, NnSize taps, float *y,
                                 const int pixels, const int vectors, NnSize count) {
    const NnGeometry *shape = &layer->shape;
    const NnSize pitch = nn_blocks(shape->groups, NN_PANEL) * NN_PANEL;
    const NnSize x_step = shape->width.stride * shape->x.pixel, y_step = shape->y.pixel;
    const float low = layer->low, high = layer->high;
    NnVector sums[4][4];
    NN_EACH (i, pixels)
        NN_EACH (j, vectors)
            sums[i][j] = nn_load(bias + j * NN_LANES);
    for (NnSize row = 0; row < rows; row++)
        for (NnSize tap = 0; tap < taps; tap++) {
            const float *pixel = x + row * shape->height.dilation * shape->x.row +
                                 tap * shape->width.dilation * shape->x.pixel;
            const float *factors = weights + (row * shape->width.kernel + tap) * pitch;
            NN_EACH (j, vectors)
                NN_EACH (i, pixels)
                    sums[i][j] = nn_fma(nn_load_some(pixel + i * x_step + j * NN_LANES, count),
                                        nn_load(factors + j * NN_LANES), sums[i][j]);
        }
    NN_EACH (i, pixels)
        NN_EACH (j, vectors)
            nn_store_some(y + i * y_step + j * NN_LANES, nn_clamp(sums[i][j], low, high), count);
}

// All channels of `pixels` pixels. The last tile overlaps the one before.
NN_INLINE void nn_depthwise_pixels(const NnDepthwise *layer, const float *x, const float *bias,
                                   const float *weights, NnSize rows, NnSize taps, float *y,
                                   const int pixels, const int vectors) {
    const NnSize channels = layer->shape.groups, width = (NnSize)vectors * NN_LANES;
    for (NnSize at = 0; at < channels; at += channels < width ? NN_LANES : width) {
        NnSize c = channels < width ? at : nn_least(at, channels - width);
        if (channels < width)
            nn_depthwise_tile(layer, x + c, bias + c, weights + c, rows, taps, y + c, pixels, 1,
                              channels - c);
        else
            nn_depthwise_tile(layer, x + c, bias + c, weights + c, rows, taps, y + c, pixels,
                              vectors, NN_LANES);
    }
}

static void nn_depthwise_row(const NnDepthwise *layer, const float *image, const float *weights,
                             NnSize top, float *y) {
    const NnGeometry *shape = &layer->shape;
    const NnAxis *width = &shape->width;
    NnSize pitch = nn_blocks(shape->groups, NN_PANEL) * NN_PANEL;
    NnSize row = nn_first_tap(&shape->height, top), rows = nn_end_tap(&shape->height, top) - row;
    NnSize right = width->input - (width->kernel - 1) * width->dilation;
    for (NnSize column = 0, count; column < width->output; column += count) {
        NnSize left = column * width->stride - width->before;
        NnSize tap = nn_first_tap(width, left), taps = nn_end_tap(width, left) - tap;
        const float *x = image, *factors = weights;
        if (rows > 0 && taps > 0) {
            x += (top + row * shape->height.dilation) * shape->x.row +
                 (left + tap * width->dilation) * shape->x.pixel;
            factors += (1 + row * width->kernel + tap) * pitch;
        }
        float *to = y + column * shape->y.pixel;
        count =
            left >= 0 && left + 3 * width->stride < right && column + 4 <= width->output ? 4 : 1;
        if (count == 4)
            nn_depthwise_pixels(layer, x, weights, factors, rows, taps, to, 4, 2);
        else
            nn_depthwise_pixels(layer, x, weights, factors, rows, taps, to, 1, 4);
    }
}

// The three input rows under a 3x3 kernel, at one vector of channels. A row of padding has a step
// of 0 over a vector of zeroes.
typedef struct {
    const float *rows[3];
    NnSize steps[3], width;
    NnVector weights[3][3];
} NnBand;

NN_INLINE void nn_band_load(const NnBand *band, NnSize column, NnVector *values) {
    NN_EACH (i, 3)
        values[i] = (size_t)column >= (size_t)band->width
                        ? nn_splat(0)
                        : nn_load(band->rows[i] + column * band->steps[i]);
}

NN_INLINE NnVector nn_band_add(const NnBand *band, const NnVector *values, const int tap,
                               NnVector sum) {
    NN_EACH (i, 3)
        sum = nn_fma(values[i], band->weights[i][tap], sum);
    return sum;
}

// Slides along `count` outputs, loading each input once, with the weights in registers.
NN_INLINE void nn_band_slide(const NnDepthwise *layer, const NnBand *band, const float *bias,
                             NnSize left, NnSize count, float *y, const int stride) {
    const NnSize y_step = layer->shape.y.pixel;
    const float low = layer->low, high = layer->high;
    NnVector values[3], next = nn_splat(0);
    nn_band_load(band, left++, values);
    NnVector sum = nn_band_add(band, values, 0, nn_load(bias));
    if (stride == 1) {
        nn_band_load(band, left++, values);
        sum = nn_band_add(band, values, 1, sum);
        next = nn_band_add(band, values, 0, nn_load(bias));
    }
    for (; count > 0; count--, y += y_step) {
        if (stride == 2) {
            nn_band_load(band, left++, values);
            sum = nn_band_add(band, values, 1, sum);
        }
        nn_band_load(band, left++, values);
        nn_store(y, nn_clamp(nn_band_add(band, values, 2, sum), low, high));
        if (stride == 1)
            sum = nn_band_add(band, values, 1, next);
        next = nn_band_add(band, values, 0, nn_load(bias));
        if (stride == 2)
            sum = next;
    }
}

// A row goes in stretches, so that the cache still holds one when the next channels take their
// turn. The last vector of channels overlaps the one before.
static void nn_depthwise_3x3_row(const NnDepthwise *layer, const float *image, const float *weights,
                                 NnSize top, float *y) {
    enum { STRETCH = 16 };
    const float zeros[NN_LANES] = {0};
    const NnGeometry *shape = &layer->shape;
    const NnAxis *width = &shape->width;
    NnSize channels = shape->groups, pitch = nn_blocks(channels, NN_PANEL) * NN_PANEL;
    for (NnSize column = 0; column < width->output; column += STRETCH)
        for (NnSize at = 0; at < channels; at += NN_LANES) {
            NnSize c = nn_least(at, channels - NN_LANES);
            NnBand band;
            band.width = width->input;
            NN_EACH (i, 3) {
                NnSize row = top + i * shape->height.dilation;
                int is_inside = (size_t)row < (size_t)shape->height.input;
                band.rows[i] = is_inside ? image + row * shape->x.row + c : zeros;
                band.steps[i] = is_inside ? shape->x.pixel : 0;
                NN_EACH (j, 3)
                    band.weights[i][j] = nn_load(weights + (1 + 3 * i + j) * pitch + c);
            }
            NnSize left = column * width->stride - width->before;
            NnSize count = nn_least(width->output - column, STRETCH);
            float *to = y + column * shape->y.pixel + c;
            if (width->stride == 1)
                nn_band_slide(layer, &band, weights + c, left, count, to, 1);
            else
                nn_band_slide(layer, &band, weights + c, left, count, to, 2);
        }
}

NN_KERNEL void nn_depthwise(const NnDepthwise *layer, const float *x, const float *weights,
                            float *y, NnShare share) {
    const NnGeometry *shape = &layer->shape;
    NnSize count = shape->images * shape->height.output;
    int is_3x3 = shape->height.kernel == 3 && shape->width.kernel == 3 &&
                 shape->width.dilation == 1 && shape->width.stride <= 2 &&
                 shape->groups >= NN_LANES;
    for (NnSize i = nn_begin(share, count), end = nn_end(share, count); i < end; i++) {
        NnSize image = i / shape->height.output, row = i % shape->height.output;
        (is_3x3 ? nn_depthwise_3x3_row
                : nn_depthwise_row)(layer, x + image * shape->x.image, weights,
                                    row * shape->height.stride - shape->height.before,
                                    y + image * shape->y.image + row * shape->y.row);
    }
}
