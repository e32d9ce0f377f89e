// Dot products of four bytes in each lane, whether or not the processor has an instruction for
// them.
#pragma once

#include "kernels/finish.h"

// Four bytes for each lane, as nn_dot takes them. Without that instruction they are split into two
// pairs of 16-bit numbers, and a row of inputs is split into two rows, `pitch` bytes apart.
#ifdef NN_DOT_FLIP
#define NN_QUAD_ROWS 1
typedef NnInts NnQuads;

NN_INLINE NnQuads nn_quads(NnInts bytes) {
    return bytes;
}

NN_INLINE NnQuads nn_quad_splat(const int8_t *p, const NnSize pitch) {
    (void)pitch;
    return nn_ints_splat(nn_word_at(p));
}

NN_INLINE void nn_split_row(int8_t *row, NnSize count, const NnSize pitch) {
    (void)row, (void)count, (void)pitch;
}

NN_INLINE NnInts nn_dot(NnQuads x, NnQuads weights, NnInts sum) {
    return nn_dot_of_bytes(x, weights, sum);
}
#else
#define NN_DOT_FLIP 0
#define NN_QUAD_ROWS 2
typedef struct {
    NnInts even, odd;
} NnQuads;

NN_INLINE NnQuads nn_quads(NnInts bytes) {
    NnQuads quads = {nn_even_bytes(bytes), nn_odd_bytes(bytes)};
    return quads;
}

NN_INLINE NnQuads nn_quad_splat(const int8_t *p, const NnSize pitch) {
    NnQuads quads = {nn_ints_splat(nn_word_at(p)), nn_ints_splat(nn_word_at(p + pitch))};
    return quads;
}

NN_INLINE void nn_split_row(int8_t *row, NnSize count, const NnSize pitch) {
    for (NnSize at = 0; at < count; at += (NnSize)sizeof(NnInts)) {
        NnQuads quads = nn_quads(nn_ints_load(row + at));
        nn_ints_store(row + at, quads.even);
        nn_ints_store(row + pitch + at, quads.odd);
    }
}

NN_INLINE NnInts nn_dot(NnQuads x, NnQuads weights, NnInts sum) {
    sum = nn_ints_add(sum, nn_dot_of_pairs(x.even, weights.even));
#if defined(__GNUC__) && !defined(__clang__) && defined(__x86_64__)
    __asm__("" : "+v"(sum)); // or GCC would make all products first, and run out of registers
#endif
    return nn_ints_add(sum, nn_dot_of_pairs(x.odd, weights.odd));
}
#endif

// Bytes at any address.
NN_INLINE NnInts nn_bytes_at(const int8_t *p) {
    NnInts bytes;
    memcpy(&bytes, p, sizeof bytes);
    return bytes;
}

NN_INLINE int32_t nn_four_of(int32_t byte) {
    return (int32_t)((uint32_t)(byte & 255) * UINT32_C(0x01010101));
}

// What makes a stored byte of x the byte that nn_dot takes, by XOR.
NN_INLINE int32_t nn_flip(const NnBytes *x) {
    return (nn_is_unsigned(x) ? 128 : 0) ^ NN_DOT_FLIP;
}

// The biases are followed by a row of what adding 128 to x adds to each sum. Both rows are `pitch`
// long.
NN_INLINE NnInts nn_first_sum(const int32_t *bias, NnSize pitch) {
    return NN_DOT_FLIP ? nn_ints_sub(nn_ints_load(bias), nn_ints_load(bias + pitch))
                       : nn_ints_load(bias);
}

// How many channels' sums are finished at once, and how many sums in all. They bound the stack, of
// which a processor without vectors tends to have little.
#define NN_SUMS_PITCH (NN_LANES == 1 ? 32 : NN_TILE_VECTORS * 64)
#define NN_SUMS_COUNT (NN_SUMS_PITCH * (NN_LANES == 1 ? 8 : 16))

// Counts `rows` more pixels, and finishes the sums unless they `may_wait` and have room for a tile.
NN_INLINE void nn_add_sums(const NnFinish *finish, NnSums *sums, NnSize rows, int may_wait) {
    sums->rows += rows;
    if (may_wait && (sums->rows + 8) * sums->pitch <= (NnSize)NN_SUMS_COUNT)
        return;
    nn_finish(finish, sums);
    sums->rows = 0;
}
