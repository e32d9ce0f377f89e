// Activations of int16, whose zero point is 0, with weights of int8.
#pragma once

#include "kernels/geometry.h"

// `low` and `high` bound the stored integers.
typedef struct {
    NnSize count, low, high;
    float scale;
} NnShorts;

NN_INLINE int16_t nn_short_of(float steps, NnSize low, NnSize high) {
    steps = steps > (float)low ? steps : (float)low;
    return (int16_t)lrintf(steps < (float)high ? steps : (float)high);
}

NN_KERNEL void nn_quantize_int16(const NnShorts *layer, const float *x, int16_t *y, NnShare share) {
    for (NnSize i = nn_begin(share, layer->count), end = nn_end(share, layer->count); i < end; i++)
        y[i] = nn_short_of(x[i] / layer->scale, layer->low, layer->high);
}

NN_KERNEL void nn_dequantize_int16(const NnShorts *layer, const int16_t *x, float *y,
                                   NnShare share) {
    for (NnSize i = nn_begin(share, layer->count), end = nn_end(share, layer->count); i < end; i++)
        y[i] = (float)x[i] * layer->scale;
}

NN_KERNEL void nn_clip_int16(const NnShorts *layer, const int16_t *x, int16_t *y, NnShare share) {
    for (NnSize i = nn_begin(share, layer->count), end = nn_end(share, layer->count); i < end; i++)
        y[i] = (int16_t)nn_least(x[i] > layer->low ? x[i] : layer->low, layer->high);
}

typedef struct {
    NnGeometry shape;
    NnSize low, high;
} NnConvInt16;

// Blocks of a constant length are what compilers make vectors of, and their sums fit 32 bits.
NN_INLINE int64_t nn_dot_int16(const int16_t *x, const int8_t *weights, NnSize count) {
    int64_t sum = 0;
    NnSize at = 0;
    for (; at + 32 <= count; at += 32) {
        int32_t block = 0;
        for (int i = 0; i < 32; i++)
            block += x[at + i] * weights[at + i];
        sum += block;
    }
    for (; at < count; at++)
        sum += (int32_t)x[at] * weights[at];
    return sum;
}

// The weights are [channel, row, column, input]. A channel's result is (sum + bias) * scale.
NN_KERNEL void nn_conv_int16(const NnConvInt16 *layer, const int16_t *x, const int8_t *weights,
                             const int64_t *biases, const float *scales, int16_t *y,
                             NnShare share) {
    const NnGeometry *shape = &layer->shape;
    const NnAxis *height = &shape->height, *width = &shape->width;
    const NnSize pixels = shape->images * height->output * width->output, inputs = shape->inputs;
    for (NnSize pixel = nn_begin(share, pixels); pixel < nn_end(share, pixels); pixel++) {
        const NnCursor at = nn_cursor(shape, pixel);
        const NnSize top = at.row * height->stride - height->before;
        const NnSize left = at.column * width->stride - width->before;
        const NnSize first_row = nn_first_tap(height, top), end_row = nn_end_tap(height, top);
        const NnSize first_column = nn_first_tap(width, left), end_column = nn_end_tap(width, left);
        const NnSize corner =
            at.image * shape->x.image + top * shape->x.row + left * shape->x.pixel;
        int16_t *result =
            y + at.image * shape->y.image + at.row * shape->y.row + at.column * shape->y.pixel;
        for (NnSize group = 0, channel = 0; group < shape->groups; group++)
            for (NnSize output = 0; output < shape->outputs; output++, channel++) {
                int64_t sum = biases[channel];
                for (NnSize i = first_row; i < end_row; i++)
                    for (NnSize j = first_column; j < end_column; j++)
                        sum += nn_dot_int16(
                            x + (corner + group * shape->x_group +
                                 i * height->dilation * shape->x.row +
                                 j * width->dilation * shape->x.pixel),
                            weights + ((channel * height->kernel + i) * width->kernel + j) * inputs,
                            inputs);
                result[group * shape->y_group + output] =
                    nn_short_of((float)sum * scales[channel], layer->low, layer->high);
            }
    }
}
