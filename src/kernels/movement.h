// Moving elements of any size.
#pragma once

#include "kernels/vector.h"
#include "kernels/walk.h"

typedef struct {
    NnWalk walk;
    NnSize bytes; // of an element
} NnMove;

// A call of memcpy takes longer than a short run does. The last block overlaps the one before.
NN_INLINE void nn_copy_run(char *to, const char *from, NnSize size) {
    enum { BLOCK = 16 };
    if (size < BLOCK || size > (NnSize)16 * BLOCK) {
        memcpy(to, from, (size_t)size);
        return;
    }
    for (NnSize at = 0; at < size; at += BLOCK)
        memcpy(to + nn_least(at, size - BLOCK), from + nn_least(at, size - BLOCK), BLOCK);
}

NN_INLINE void nn_copy_strided(char *to, NnSize y_step, const char *from, NnSize x_step,
                               NnSize count, const NnSize bytes) {
    NnSize i = 0;
    for (; i + 4 <= count; i += 4)
        NN_EACH (j, 4)
            memcpy(to + (i + j) * y_step, from + (i + j) * x_step, (size_t)bytes);
    for (; i < count; i++)
        memcpy(to + i * y_step, from + i * x_step, (size_t)bytes);
}

NN_INLINE void nn_copy_elements(const NnWalk *walk, const char *x, char *y, NnShare share,
                                const NnSize bytes) {
    const NnSize x_step = walk->a[0] * bytes, y_step = walk->y[0] * bytes;
    const NnSize x_row = walk->a[1] * bytes, y_row = walk->y[1] * bytes;
    NnRun run;
    NN_EACH_RUN (run, walk, share) {
        const char *from = x + run.a * bytes;
        char *to = y + run.y * bytes;
        const NnSize count = run.count, rows = nn_take_rows(walk, &run);
        for (NnSize row = 0; row < rows; row++)
            if (x_step == bytes && y_step == bytes)
                nn_copy_run(to + row * y_row, from + row * x_row, count * bytes);
            else
                nn_copy_strided(to + row * y_row, y_step, from + row * x_row, x_step, count, bytes);
    }
}

NN_KERNEL void nn_copy(const NnMove *layer, const void *x, void *y, NnShare share) {
    NN_EACH (power, 4)
        if (layer->bytes == 1 << power)
            nn_copy_elements(&layer->walk, (const char *)x, (char *)y, share, 1 << power);
}

// Rows of `count` floats from each of two tensors, by turns, into a dense y.
typedef struct {
    NnSize rows, count, a_pitch, b_pitch;
} NnInterleave;

// The last vector overlaps the one before, so a row has at least NN_PANEL.
NN_KERNEL void nn_interleave(const NnInterleave *given, const float *a, const float *b, float *y,
                             NnShare share) {
    const NnInterleave layer = *given;
    for (NnSize row = nn_begin(share, layer.rows), end = nn_end(share, layer.rows); row < end;
         row++)
        for (NnSize done = 0; done < layer.count; done += NN_LANES) {
            NnSize at = nn_least(done, layer.count - NN_LANES);
            nn_store_by_turns(y + 2 * (row * layer.count + at),
                              nn_load(a + row * layer.a_pitch + at),
                              nn_load(b + row * layer.b_pitch + at));
        }
}

// y = condition ? a : b, where the condition has the walk's third strides.
NN_KERNEL void nn_select(const NnMove *layer, const void *a, const void *b,
                         const uint8_t *condition, void *y, NnShare share) {
    const NnWalk *walk = &layer->walk;
    NnSize bytes = layer->bytes;
    NnRun run;
    NN_EACH_RUN (run, walk, share)
        for (NnSize i = 0; i < run.count; i++) {
            const char *from = condition[run.c + i * walk->c[0]]
                                   ? (const char *)a + (run.a + i * walk->a[0]) * bytes
                                   : (const char *)b + (run.b + i * walk->b[0]) * bytes;
            char *to = (char *)y + (run.y + i) * bytes;
            if (bytes == 4)
                memcpy(to, from, 4);
            else
                memcpy(to, from, (size_t)bytes);
        }
}

// What a run returns if it doesn't return 0.
enum { NN_BAD_INDEX = 1, NN_IMPOSSIBLE_BRANCH = 2 };

typedef struct {
    NnSize code;
} NnStatus;

NN_KERNEL void nn_set_status(const NnStatus *layer, int32_t *status, NnShare share) {
    if (share.index == 0)
        *status = (int32_t)layer->code;
}

// x is [outer, length, bytes] and y is [outer, count, bytes].
typedef struct {
    NnSize outer, length, count, bytes;
    NnSize wraps; // a negative index counts from the end
} NnGather;

// -1 for an index that is out of range.
NN_INLINE NnSize nn_position(int64_t index, NnSize length, NnSize wraps) {
    if (wraps && index < 0)
        index += length;
    return index >= 0 && index < length ? (NnSize)index : -1;
}

// `status` is NULL if the indices are known to be in range.
NN_KERNEL void nn_gather(const NnGather *layer, const void *x, const int64_t *indices, void *y,
                         int32_t *status, NnShare share) {
    NnSize total = layer->outer * layer->count, bytes = layer->bytes;
    for (NnSize j = 0; status && share.index == 0 && j < layer->count; j++)
        if (nn_position(indices[j], layer->length, layer->wraps) < 0)
            *status = NN_BAD_INDEX;
    NnSize i = nn_begin(share, total), outer = i / layer->count, j = i % layer->count;
    for (NnSize end = nn_end(share, total); i < end; i++) {
        NnSize position = nn_position(indices[j], layer->length, layer->wraps);
        char *to = (char *)y + i * bytes;
        if (position < 0)
            memset(to, 0, (size_t)bytes);
        else
            memcpy(to, (const char *)x + (outer * layer->length + position) * bytes, (size_t)bytes);
        if (++j == layer->count) {
            j = 0;
            outer++;
        }
    }
}

// Each of `count` slices of x goes where its index says, along an axis of y that has `length`.
typedef struct {
    NnMove slice;
    NnSize count, length, x_step, y_step, wraps; // the steps are in bytes
} NnPut;

NN_KERNEL void nn_put(const NnPut *layer, const int64_t *indices, const void *x, void *y,
                      int32_t *status, NnShare share) {
    for (NnSize i = 0; i < layer->count; i++) {
        NnSize position = nn_position(indices[i], layer->length, layer->wraps);
        if (position >= 0)
            nn_copy(&layer->slice, (const char *)x + i * layer->x_step,
                    (char *)y + position * layer->y_step, share);
        else if (share.index == 0)
            *status = NN_BAD_INDEX;
    }
}

// In each of `rows` rows, `kept` bytes are remembered and a call adds `step` more. Both together
// start at the cursor, which runs from 0 to `slack`, or back if the new bytes come first.
typedef struct {
    NnSize rows, pitch, kept, step, slack, is_reversed;
} NnSlide;

// Moves the cursor on for a new call. Where there is no room left, the kept bytes move instead.
NN_KERNEL void nn_slide(const NnSlide *layer, int32_t *cursor, uint8_t *rows, NnShare share) {
    if (share.index != 0)
        return;
    NnSize next = *cursor + (layer->is_reversed ? -layer->step : layer->step);
    if (next < 0 || next > layer->slack) {
        NnSize skipped = layer->is_reversed ? layer->step : 0, from = next + skipped;
        next = layer->is_reversed ? layer->slack : 0;
        for (NnSize i = 0; i < layer->rows; i++, rows += layer->pitch)
            memmove(rows + next + skipped, rows + from, (size_t)layer->kept);
    }
    *cursor = (int32_t)next;
}

enum { NN_REPLACE, NN_SUM, NN_PRODUCT, NN_MAXIMUM, NN_MINIMUM };

// Each of `count` rows of `depth` indices addresses a block of `length` elements of y.
typedef struct {
    NnSize count, depth, sizes[NN_AXES], length, bytes, wraps;
    NnSize combination; // any but NN_REPLACE takes float32 or int64, as `bytes` says
} NnScatter;

#define NN_COMBINED(combination, a, b)                                                             \
    ((combination) == NN_SUM                        ? (a) + (b)                                    \
     : (combination) == NN_PRODUCT                  ? (a) * (b)                                    \
     : ((combination) == NN_MAXIMUM) == ((b) > (a)) ? (b)                                          \
                                                    : (a))

NN_KERNEL void nn_scatter(const NnScatter *layer, const int64_t *indices, const void *updates,
                          void *y, int32_t *status, NnShare share) {
    for (NnSize i = 0; share.index == 0 && i < layer->count; i++) {
        NnSize block = 0, size = layer->length * layer->bytes;
        for (NnSize axis = 0; axis < layer->depth; axis++) {
            NnSize position = nn_position(*indices++, layer->sizes[axis], layer->wraps);
            if (position < 0) {
                *status = NN_BAD_INDEX;
                return;
            }
            block = block * layer->sizes[axis] + position;
        }
        void *to = (char *)y + block * size;
        const void *from = (const char *)updates + i * size;
        if (layer->combination == NN_REPLACE) {
            memcpy(to, from, (size_t)size);
            continue;
        }
        for (NnSize j = 0; j < layer->length; j++)
            if (layer->bytes == sizeof(float))
                ((float *)to)[j] =
                    NN_COMBINED(layer->combination, ((float *)to)[j], ((const float *)from)[j]);
            else
                ((int64_t *)to)[j] =
                    NN_COMBINED(layer->combination, ((int64_t *)to)[j], ((const int64_t *)from)[j]);
    }
}
