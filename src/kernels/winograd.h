// Winograd's way to a 3x3 convolution: transform tiles of the input, multiply at each position of a
// tile with nn_conv, and transform back. A tile of `tile` outputs a side has `tile + 2` inputs.
//
// Tiles of 2 interpolate at 0, 1, -1 and infinity. Tiles of 4 do so at 0, a, -a, 2 a, -2 a and
// infinity with a * a = 1 / 2, which loses less precision than whole numbers do.
#pragma once

#include "kernels/chain.h"

// The transformed tensors are [position, tile, channel], with positions `plane` floats apart and
// the channels filled up to a multiple of NN_PANEL.
typedef struct {
    NnGeometry shape;
    NnSize tile, plane;
    NnEpilogue epilogue;
} NnWinograd;

#define NN_WINOGRAD_A 0.707106781F

// `a` + `b` * `factor`
NN_INLINE NnVector nn_plus(NnVector a, NnVector b, float factor) {
    return nn_fma(b, nn_splat(factor), a);
}

NN_INLINE void nn_winograd_spread(const NnVector *d, NnVector *r, const int tile) {
    if (tile == 2) {
        r[0] = nn_sub(d[2], d[0]);
        r[1] = nn_add(d[2], d[1]);
        r[2] = nn_sub(d[2], d[1]);
        r[3] = nn_sub(d[3], d[1]);
        return;
    }
    NnVector near_even = nn_plus(d[4], d[2], -2), near_odd = nn_plus(d[3], d[1], -2);
    NnVector far_even = nn_plus(d[4], d[2], -0.5F), far_odd = nn_plus(d[3], d[1], -0.5F);
    r[0] = nn_plus(nn_add(d[0], d[4]), d[2], -2.5F);
    r[1] = nn_plus(near_even, near_odd, NN_WINOGRAD_A);
    r[2] = nn_plus(near_even, near_odd, -NN_WINOGRAD_A);
    r[3] = nn_plus(far_even, far_odd, 2 * NN_WINOGRAD_A);
    r[4] = nn_plus(far_even, far_odd, -2 * NN_WINOGRAD_A);
    r[5] = nn_plus(nn_add(d[1], d[5]), d[3], -2.5F);
}

NN_INLINE void nn_winograd_collect(const NnVector *m, NnVector *y, const int tile) {
    NnVector near_sum = nn_add(m[1], m[2]), near_difference = nn_sub(m[1], m[2]);
    if (tile == 2) {
        y[0] = nn_add(m[0], near_sum);
        y[1] = nn_add(near_difference, m[3]);
        return;
    }
    NnVector far_sum = nn_add(m[3], m[4]), far_difference = nn_sub(m[3], m[4]);
    y[0] = nn_add(nn_add(m[0], near_sum), far_sum);
    y[1] = nn_mul(nn_plus(near_difference, far_difference, 2), nn_splat(NN_WINOGRAD_A));
    y[2] = nn_mul(nn_plus(near_sum, far_sum, 4), nn_splat(0.5F));
    y[3] = nn_plus(m[5], nn_plus(near_difference, far_difference, 8), NN_WINOGRAD_A / 2);
}

// The image, and the first output row and column, of a tile.
NN_INLINE NnCursor nn_winograd_corner(const NnGeometry *shape, NnSize index, const int tile) {
    NnSize across = nn_blocks(shape->width.output, tile),
           down = nn_blocks(shape->height.output, tile);
    NnCursor corner = {index / across / down, index / across % down * tile, index % across * tile};
    return corner;
}

NN_INLINE NnSize nn_winograd_tiles(const NnGeometry *shape, NnSize tile) {
    return shape->images * nn_blocks(shape->height.output, tile) *
           nn_blocks(shape->width.output, tile);
}

NN_INLINE void nn_winograd_input_tile(const NnWinograd *layer, const float *x, const float *zeros,
                                      float *spread, NnSize index, const int tile) {
    const NnGeometry *shape = &layer->shape;
    const NnSize channels = shape->inputs, plane = layer->plane;
    NnCursor corner = nn_winograd_corner(shape, index, tile);
    const float *pixels[6][6];
    for (NnSize i = 0; i < tile + 2; i++)
        NN_EACH (j, tile + 2) {
            NnSize row = corner.row + i - shape->height.before;
            NnSize column = corner.column + j - shape->width.before;
            pixels[i][j] = (size_t)row < (size_t)shape->height.input &&
                                   (size_t)column < (size_t)shape->width.input
                               ? x + corner.image * shape->x.image + row * shape->x.row +
                                     column * shape->x.pixel
                               : zeros;
        }
    spread += index * nn_blocks(channels, NN_PANEL) * NN_PANEL;
    NN_OVER_VECTORS(channels, {
        NnVector half[6][6], d[6], r[6];
        for (NnSize i = 0; i < tile + 2; i++) {
            NN_EACH (j, tile + 2)
                d[j] = nn_load_some(pixels[i][j] + at, count);
            nn_winograd_spread(d, half[i], tile);
        }
        for (NnSize j = 0; j < tile + 2; j++) {
            NN_EACH (i, tile + 2)
                d[i] = half[i][j];
            nn_winograd_spread(d, r, tile);
            NN_EACH (i, tile + 2)
                nn_store(spread + (i * (tile + 2) + j) * plane + at, r[i]);
        }
    });
}

// `zeros` holds one for each input channel.
NN_KERNEL void nn_winograd_input(const NnWinograd *layer, const float *x, const float *zeros,
                                 float *spread, NnShare share) {
    NnSize count = nn_winograd_tiles(&layer->shape, layer->tile);
    for (NnSize i = nn_begin(share, count), end = nn_end(share, count); i < end; i++)
        if (layer->tile == 2)
            nn_winograd_input_tile(layer, x, zeros, spread, i, 2);
        else
            nn_winograd_input_tile(layer, x, zeros, spread, i, 4);
}

NN_INLINE void nn_winograd_output_tile(const NnWinograd *layer, const float *products,
                                       const float *bias, const float *constants,
                                       const float *other, float *y, NnSize index, const int tile) {
    const NnGeometry *shape = &layer->shape;
    const NnSize channels = shape->outputs, plane = layer->plane;
    const NnPitch pitch = shape->y;
    const float low = layer->epilogue.low, high = layer->epilogue.high,
                *residual = layer->epilogue.adds_other ? other : NULL;
    NnCursor corner = nn_winograd_corner(shape, index, tile);
    NnSize rows = nn_least(shape->height.output - corner.row, tile);
    NnSize columns = shape->width.output - corner.column;
    NnSize first =
        corner.image * pitch.image + corner.row * pitch.row + corner.column * pitch.pixel;
    products += index * nn_blocks(channels, NN_PANEL) * NN_PANEL;
    NN_OVER_VECTORS(channels, {
        NnVector half[6][4], m[6], r[4];
        NnVector offset = bias ? nn_load_some(bias + at, count) : nn_splat(0);
        for (NnSize j = 0; j < tile + 2; j++) {
            NN_EACH (i, tile + 2)
                m[i] = nn_load_some(products + (i * (tile + 2) + j) * plane + at, count);
            nn_winograd_collect(m, half[j], tile);
        }
        for (NnSize i = 0; i < rows; i++) {
            NN_EACH (j, tile + 2)
                m[j] = half[j][i];
            nn_winograd_collect(m, r, tile);
            NN_EACH (j, tile)
                if (j < columns) {
                    NnSize to = first + i * pitch.row + j * pitch.pixel + at;
                    NnVector sum = nn_add(r[j], offset);
                    if (residual)
                        sum = nn_add(sum, nn_load_some(residual + to, count));
                    nn_store_some(y + to, nn_clamp(sum, low, high), count);
                }
        }
    });
    for (NnSize i = 0; i < rows; i++)
        nn_follow(&layer->epilogue, constants, other, y, first + i * pitch.row, 0,
                  nn_least(columns, tile), channels, pitch.pixel);
}

// The bias may be NULL. The constants and the other tensor are as for nn_conv.
NN_KERNEL void nn_winograd_output(const NnWinograd *layer, const float *products, const float *bias,
                                  const float *constants, const float *other, float *y,
                                  NnShare share) {
    NnSize count = nn_winograd_tiles(&layer->shape, layer->tile);
    for (NnSize i = nn_begin(share, count), end = nn_end(share, count); i < end; i++)
        if (layer->tile == 2)
            nn_winograd_output_tile(layer, products, bias, constants, other, y, i, 2);
        else
            nn_winograd_output_tile(layer, products, bias, constants, other, y, i, 4);
}
