// The shape of a convolution, and the walk over its output pixels.
#pragma once

#include "kernels/vector.h"

// A convolution over channels-last tensors. A matrix product is one with a 1x1 kernel over one row
// of pixels, and a stack of products has a group for each.
typedef struct {
    NnSize images, groups, inputs, outputs; // channels count within a group
    NnAxis height, width;
    NnPitch x, y;
    NnSize x_group, y_group; // how many elements apart the groups are
} NnGeometry;

// The pixels that a register tile computes together.

typedef struct {
    NnSize x[NN_TILE_ROWS], y[NN_TILE_ROWS];      // where the first tap and the result are
    NnSize top[NN_TILE_ROWS], left[NN_TILE_ROWS]; // the first tap, unless `is_inside`
    int count;                                    // the further entries repeat the last pixel
    int is_inside;                                // no tap of any pixel falls on padding
} NnPixels;

typedef struct {
    NnSize image, row, column;
} NnCursor;

NN_INLINE NnSize nn_pixel_count(const NnGeometry *shape) {
    return shape->images * shape->height.output * shape->width.output;
}

// How many inputs each output is made of.
NN_INLINE NnSize nn_depth(const NnGeometry *shape) {
    return shape->height.kernel * shape->width.kernel * shape->inputs;
}

NN_INLINE NnCursor nn_cursor(const NnGeometry *shape, NnSize pixel) {
    NnSize row = pixel / shape->width.output;
    NnCursor cursor = {row / shape->height.output, row % shape->height.output,
                       pixel % shape->width.output};
    return cursor;
}

// Moves on by pixels that all lie in the cursor's row.
NN_INLINE void nn_advance(const NnGeometry *shape, NnCursor *cursor, NnSize count) {
    cursor->column += count;
    if (cursor->column < shape->width.output)
        return;
    cursor->column = 0;
    if (++cursor->row == shape->height.output) {
        cursor->row = 0;
        cursor->image++;
    }
}

NN_INLINE NnSize nn_place(const NnPitch *pitch, NnSize image, NnSize row, NnSize column) {
    return image * pitch->image + row * pitch->row + column * pitch->pixel;
}

// Takes the next `count` pixels.
NN_INLINE void nn_next_pixels(const NnGeometry *shape, NnCursor *cursor, int count,
                              NnPixels *pixels) {
    const NnAxis *height = &shape->height, *width = &shape->width;
    NnSize bottom = height->input - (height->kernel - 1) * height->dilation;
    NnSize right = width->input - (width->kernel - 1) * width->dilation;
    pixels->count = count;
    pixels->is_inside = 1;
    for (int i = 0; i < NN_TILE_ROWS;) {
        NnSize top = cursor->row * height->stride - height->before;
        NnSize left = cursor->column * width->stride - width->before;
        NnSize x = nn_place(&shape->x, cursor->image, top, left);
        NnSize y = nn_place(&shape->y, cursor->image, cursor->row, cursor->column);
        if (i == 0 && cursor->column + count <= width->output && top >= 0 && top < bottom &&
            left >= 0 && left + (count - 1) * width->stride < right) {
            NN_EACH (j, NN_TILE_ROWS) {
                pixels->x[j] = x + nn_least(j, count - 1) * width->stride * shape->x.pixel;
                pixels->y[j] = y + nn_least(j, count - 1) * shape->y.pixel;
            }
            i = NN_TILE_ROWS;
            nn_advance(shape, cursor, count);
        } else {
            pixels->is_inside &= (top >= 0) & (top < bottom) & (left >= 0) & (left < right);
            do {
                pixels->x[i] = x;
                pixels->y[i] = y;
                pixels->top[i] = top;
                pixels->left[i] = left;
            } while (++i >= count && i < NN_TILE_ROWS);
            nn_advance(shape, cursor, 1);
        }
    }
}

// Whether the tap that lies `down` and `across` from the first one of pixel `i` is no padding.
NN_INLINE int nn_tap_is_inside(const NnGeometry *shape, const NnPixels *pixels, NnSize i,
                               NnSize down, NnSize across) {
    return ((size_t)(pixels->top[i] + down) < (size_t)shape->height.input) &
           ((size_t)(pixels->left[i] + across) < (size_t)shape->width.input);
}

// Whether the taps of one kernel row are one run of memory.
NN_INLINE int nn_taps_are_adjacent(const NnGeometry *shape) {
    return shape->width.dilation * shape->x.pixel == shape->inputs;
}

// Whether all pixels of the result are equally far apart, so that sums can wait for later rows.
NN_INLINE int nn_result_is_even(const NnGeometry *shape) {
    const NnSize row = shape->width.output * shape->y.pixel;
    return (shape->height.output == 1 || shape->y.row == row) &&
           (shape->images == 1 || shape->y.image == shape->height.output * row);
}

// The panels, of all groups, and the pixels that a share computes.
typedef struct {
    NnSize first_panel, end_panel, first_pixel, end_pixel;
} NnRegion;

// Threads divide whichever is larger, the weights or the input, and all read the other.
NN_INLINE NnRegion nn_region(const NnGeometry *shape, NnShare share) {
    NnSize panels = shape->groups * nn_blocks(shape->outputs, NN_PANEL);
    NnSize pixels = nn_pixel_count(shape);
    NnRegion region = {0, panels, 0, pixels};
    int divides_evenly = panels % share.count == 0 || panels > 8 * (NnSize)share.count;
    if (pixels < (NnSize)NN_TILE_ROWS * share.count ||
        (divides_evenly && panels * NN_PANEL > pixels)) {
        region.first_panel = nn_begin(share, panels);
        region.end_panel = nn_end(share, panels);
    } else {
        region.first_pixel = nn_begin(share, pixels);
        region.end_pixel = nn_end(share, pixels);
    }
    return region;
}

// How many of the pixels or vectors that are `left` the next tile takes, so that the last one isn't
// much smaller than the others.
NN_INLINE NnSize nn_tile_size(NnSize left, const NnSize most) {
    return left <= most                                                  ? left
           : left % most && left % (most - 1) == 0 && left < most * most ? most - 1
                                                                         : most;
}

// Where vector `index` of a tile lies, if the tile starts a panel or stays within one.
NN_INLINE NnSize nn_in_panels(NnSize index, NnSize panel_size) {
    return index * NN_LANES / NN_PANEL * panel_size + index * NN_LANES % NN_PANEL;
}
