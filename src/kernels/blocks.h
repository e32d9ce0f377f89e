// Dense layers of large models, in integers from packed weights.
//
// Each block of 32 inputs is first rounded to bytes under a scale of its own. Its products with the
// weights are then summed exactly, four to an instruction, and only the blocks' sums meet as
// floats.
#pragma once

#include "kernels/chain.h"
#include "kernels/quads.h"

enum { NN_BLOCK = 32, NN_BLOCK_ROWS = 8, NN_BLOCK_OUTPUTS = 32 };

typedef struct {
    int8_t levels[NN_BLOCK];
    float scale;
    int32_t sum; // of the levels
} NnRoundedBlock;

// Rounded blocks lie in the order in which a tile reads them: so many rows take turns.
NN_INLINE NnSize nn_block_at(NnSize row, NnSize block, NnSize blocks) {
    return (row / NN_BLOCK_ROWS * blocks + block) * NN_BLOCK_ROWS + row % NN_BLOCK_ROWS;
}

typedef struct {
    NnSize rows, blocks, x_pitch;
} NnRoundBlocks;

// The largest magnitude, or a NaN if there is one. It is never so small that dividing overflows.
NN_INLINE float nn_block_peak(const float *x) {
    int32_t bits[NN_BLOCK], largest = INT32_C(27) << 23;
    float peak;
    memcpy(bits, x, sizeof bits);
    for (int i = 0; i < NN_BLOCK; i++)
        largest = (bits[i] & INT32_MAX) > largest ? bits[i] & INT32_MAX : largest;
    memcpy(&peak, &largest, sizeof peak);
    return peak;
}

// Gives the rounded blocks, or the floats that they stand for. The other may be NULL.
NN_KERNEL void nn_round_blocks(const NnRoundBlocks *layer, const float *x, void *rounded, float *y,
                               NnShare share) {
    for (NnSize row = nn_begin(share, layer->rows); row < nn_end(share, layer->rows); row++)
        for (NnSize block = 0; block < layer->blocks; block++) {
            const float *from = x + row * layer->x_pitch + block * NN_BLOCK;
            const float scale = nn_block_peak(from) / 127, inverse = 1 / scale;
            NnRoundedBlock *to =
                rounded ? (NnRoundedBlock *)rounded + nn_block_at(row, block, layer->blocks) : NULL;
            NnVector sum = nn_splat(0);
            for (NnSize at = 0; at < NN_BLOCK; at += NN_LANES) {
                NnInts levels = nn_ints_nearest(nn_mul(nn_load(from + at), nn_splat(inverse)));
                sum = nn_add(sum, nn_floats_of(levels));
                if (to)
                    nn_narrow(to->levels + at, levels);
                else
                    nn_store(y + (row * layer->blocks + block) * NN_BLOCK + at,
                             nn_mul(nn_floats_of(levels), nn_splat(scale)));
            }
            if (to) {
                to->scale = scale;
                to->sum = isfinite(scale) ? (int32_t)nn_sum_of_lanes(sum) : 0;
            }
        }
}

// The weights are panels of NN_BLOCK_OUTPUTS outputs. A panel has the numbers of `span` blocks and
// then their scales, over and over. The numbers are four bytes for each output in turn. Those of 8
// bits are signed. Those of 4 are stored plus 8, four inputs in the low halves and the next four in
// the high ones. The scales are bfloat16, those of outputs i and i + 16 side by side.
typedef struct {
    NnSize rows, blocks, span, outputs, y_pitch;
    NnEpilogue epilogue;
} NnDenseBlocks;

#define NN_BLOCK_TILE_ROWS (NN_LANES == 16 ? 8 : NN_REGISTERS < 16 ? 2 : 4)
#define NN_BLOCK_VECTORS (NN_LANES == 4 && NN_REGISTERS == 32 ? 4 : 2)

// Products of unsigned 4-bit weights and bytes, added to `offset`. A block's sums fit 16 bits, so
// with NN_HAS_NIBBLES each lane holds two such until the end.
NN_INLINE NnInts nn_nibble_start(int32_t offset) {
#ifdef NN_HAS_NIBBLES
    offset = 0;
#endif
    return nn_ints_splat(offset);
}

NN_INLINE NnInts nn_nibble_step(NnInts weights, NnInts x, NnInts sum) {
#ifdef NN_HAS_NIBBLES
    return nn_dot_of_nibbles(weights, x, sum);
#else
    return nn_dot(nn_quads(weights), nn_quads(x), sum);
#endif
}

NN_INLINE NnInts nn_nibble_total(NnInts sum, int32_t offset) {
#ifdef NN_HAS_NIBBLES
    return nn_ints_add(nn_sum_of_halves(sum), nn_ints_splat(offset));
#else
    return (void)offset, sum;
#endif
}

// The scales of the outputs from `first` on. A bfloat16 is the high half of a float.
NN_INLINE NnVector nn_block_scales(const int8_t *scales, NnSize first) {
    NnInts words = nn_bytes_at(scales + first % 16 * 4 + first / 16 * 2 - 2);
    NnVector floats;
    words = nn_ints_and(words, nn_ints_splat(-INT32_C(65536)));
    memcpy(&floats, &words, sizeof floats);
    return floats;
}

// The sums of one block, for `rows` rows and a tile's outputs.
NN_INLINE void nn_block_sums(const NnRoundedBlock *x, const int8_t *weights,
                             NnInts sums[][NN_BLOCK_VECTORS], const int rows, const int bits) {
    const NnInts low_halves = nn_ints_splat(INT32_C(0x0F0F0F0F));
    NN_EACH (i, rows)
        NN_EACH (j, NN_BLOCK_VECTORS)
            sums[i][j] =
                bits == 4 ? nn_nibble_start(-8 * x[i].sum) : nn_ints_splat(-NN_DOT_FLIP * x[i].sum);
    NN_EACH (quad, NN_BLOCK / 4) {
        NnInts factors[NN_BLOCK_VECTORS];
        NN_EACH (j, NN_BLOCK_VECTORS) {
            NnInts bytes =
                nn_bytes_at(weights + 4 * (quad * bits / 8 * NN_BLOCK_OUTPUTS + j * NN_LANES));
            factors[j] = bits == 8
                             ? nn_ints_xor(bytes, nn_ints_splat(nn_four_of(NN_DOT_FLIP)))
                             : nn_ints_and(quad % 2 ? nn_ints_right(bytes, 4) : bytes, low_halves);
        }
        NN_EACH (i, rows) {
            NnInts levels = nn_ints_splat(nn_word_at(x[i].levels + 4 * quad));
            NN_EACH (j, NN_BLOCK_VECTORS)
                sums[i][j] = bits == 4 ? nn_nibble_step(factors[j], levels, sums[i][j])
                                       : nn_dot(nn_quads(factors[j]), nn_quads(levels), sums[i][j]);
        }
    }
    NN_EACH (i, rows)
        NN_EACH (j, NN_BLOCK_VECTORS)
            sums[i][j] = bits == 4 ? nn_nibble_total(sums[i][j], -8 * x[i].sum) : sums[i][j];
}

// `rows` rows by a tile's outputs from `first` on, within one panel. `totals` has a panel's width.
NN_INLINE void nn_block_tile(const NnDenseBlocks *layer, const NnRoundedBlock *x,
                             const int8_t *panel, NnSize first, float *totals, const int rows,
                             const int bits) {
    const NnSize block_bytes = (NnSize)NN_BLOCK * NN_BLOCK_OUTPUTS / 8 * bits, span = layer->span;
    NnVector reals[NN_BLOCK_TILE_ROWS][NN_BLOCK_VECTORS];
    NN_EACH (i, rows)
        NN_EACH (j, NN_BLOCK_VECTORS)
            reals[i][j] = nn_splat(0);
    for (NnSize left = layer->blocks; left > 0; left -= span, panel += 2 * NN_BLOCK_OUTPUTS) {
        const int8_t *scales = panel + span * block_bytes;
        for (; panel < scales; panel += block_bytes, x += NN_BLOCK_ROWS) {
            NnInts sums[NN_BLOCK_TILE_ROWS][NN_BLOCK_VECTORS];
            NN_EACH (line, 2 * bits + 1)
                NN_PREFETCH((uintptr_t)panel + NN_LOOKAHEAD + 64 * (uintptr_t)line);
            nn_block_sums(x, panel + 4 * first, sums, rows, bits);
            NN_EACH (j, NN_BLOCK_VECTORS) {
                NnVector scale = nn_block_scales(scales, first + j * NN_LANES);
                NN_EACH (i, rows)
                    reals[i][j] = nn_fma(nn_mul(nn_floats_of(sums[i][j]), scale),
                                         nn_splat(x[i].scale), reals[i][j]);
            }
        }
    }
    NN_EACH (i, rows)
        NN_EACH (j, NN_BLOCK_VECTORS)
            nn_store(totals + i * NN_BLOCK_OUTPUTS + first + j * NN_LANES, reals[i][j]);
}

// Stores `count` outputs of each of `rows` rows.
NN_KERNEL void nn_block_store(const NnDenseBlocks *layer, const float *totals, const float *bias,
                              const float *added, float *y, NnSize rows, NnSize outputs) {
    for (NnSize i = 0; i < rows; i++)
        NN_OVER_VECTORS(outputs, {
            NnVector sum = nn_load(totals + i * NN_BLOCK_OUTPUTS + at);
            sum = bias ? nn_add(sum, nn_load_some(bias + at, count)) : sum;
            sum = added ? nn_add(sum, nn_load_some(added + i * layer->y_pitch + at, count)) : sum;
            nn_store_some(y + i * layer->y_pitch + at,
                          nn_clamp(sum, layer->epilogue.low, layer->epilogue.high), count);
        });
}

// x is as nn_round_blocks leaves it, and the bias may be NULL. The rest is as for nn_conv.
#define NN_DENSE_BLOCKS(name, bits)                                                                \
    NN_KERNEL void name(const NnDenseBlocks *layer, const void *x, const int8_t *weights,          \
                        const float *bias, const float *constants, const float *other, float *y,   \
                        NnShare share) {                                                           \
        const NnSize panels = nn_blocks(layer->outputs, NN_BLOCK_OUTPUTS);                         \
        const NnSize panel_bytes =                                                                 \
            (layer->blocks * NN_BLOCK / 8 * (bits) + layer->blocks / layer->span * 2) *            \
            NN_BLOCK_OUTPUTS;                                                                      \
        float totals[NN_BLOCK_TILE_ROWS * NN_BLOCK_OUTPUTS];                                       \
        for (NnSize panel = nn_begin(share, panels); panel < nn_end(share, panels); panel++)       \
            for (NnSize row = 0, rows; row < layer->rows; row += rows) {                           \
                const NnRoundedBlock *from =                                                       \
                    (const NnRoundedBlock *)x + nn_block_at(row, 0, layer->blocks);                \
                const int8_t *own = weights + panel * panel_bytes;                                 \
                const NnSize output = panel * NN_BLOCK_OUTPUTS,                                    \
                             at = row * layer->y_pitch + output;                                   \
                const NnSize count = nn_least(layer->outputs - output, NN_BLOCK_OUTPUTS);          \
                rows = layer->rows - row >= NN_BLOCK_TILE_ROWS ? NN_BLOCK_TILE_ROWS : 1;           \
                for (NnSize first = 0; first < NN_BLOCK_OUTPUTS;                                   \
                     first += (NnSize)NN_BLOCK_VECTORS * NN_LANES)                                 \
                    if (rows == 1)                                                                 \
                        nn_block_tile(layer, from, own, first, totals, 1, bits);                   \
                    else                                                                           \
                        nn_block_tile(layer, from, own, first, totals, NN_BLOCK_TILE_ROWS, bits);  \
                nn_block_store(layer, totals, bias ? bias + output : NULL,                         \
                               layer->epilogue.adds_other ? other + at : NULL, y + at, rows,       \
                               count);                                                             \
                nn_follow(&layer->epilogue, constants, other, y, at, output, rows, count,          \
                          layer->y_pitch);                                                         \
            }                                                                                      \
    }

NN_DENSE_BLOCKS(nn_dense_blocks_int4, 4)
NN_DENSE_BLOCKS(nn_dense_blocks_int8, 8)
