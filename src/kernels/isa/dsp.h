// The DSP instructions of the Cortex-M4 and M7, which multiply two pairs of 16-bit numbers at once.
// portable.h explains the functions.
#pragma once

#include "kernels/common.h"

// clang-format off
#if !defined(NN_HAS_PRODUCTS) && !defined(NN_PORTABLE) && defined(__ARM_FEATURE_SIMD32) && defined(__thumb2__) && defined(__GNUC__)
#define NN_HAS_PRODUCTS
NN_INLINE int32_t nn_even_pair(int32_t a) { int32_t y; __asm__("sxtb16 %0, %1" : "=r"(y) : "r"(a)); return y; }
NN_INLINE int32_t nn_odd_pair(int32_t a) { int32_t y; __asm__("sxtb16 %0, %1, ror #8" : "=r"(y) : "r"(a)); return y; }
NN_INLINE void nn_copy_bytes(int8_t *to, const int8_t *from, NnSize count) {
    for (; count >= 4; count -= 4, to += 4, from += 4)
        memcpy(to, from, 4);
    while (count-- > 0)
        to[count] = from[count];
}
// For every four bytes: the even pair of each row, and then the odd pair of each.
NN_INLINE void nn_prepare_rows(const int8_t **rows, NnSize row_count, NnSize depth, void *room) {
    for (NnSize i = 0; i < row_count; i++) {
        int32_t *pairs = (int32_t *)room + i;
        for (const int8_t *x = rows[i], *end = x + depth; x != end; x += 4, pairs += 2 * row_count) {
            int32_t word = nn_word_at(x);
            pairs[0] = nn_even_pair(word);
            pairs[row_count] = nn_odd_pair(word);
        }
    }
    rows[0] = (const int8_t *)room;
}
// Moves on by four positions. Left to itself, the compiler runs out of registers here.
NN_INLINE void nn_four_products(const int8_t **x, const int8_t **w, const int8_t **v, int32_t sums[2][2], const int row_count) {
    int32_t p, q, a, b, t;
    if (row_count == 1)
        __asm__("ldrd %[p], %[q], [%[x]], #8\nldr %[a], [%[w]], #4\nldr %[b], [%[v]], #4\n"
                "sxtb16 %[t], %[a]\nsmlad %[s0], %[p], %[t], %[s0]\nsxtb16 %[t], %[a], ror #8\nsmlad %[s0], %[q], %[t], %[s0]\n"
                "sxtb16 %[t], %[b]\nsmlad %[s1], %[p], %[t], %[s1]\nsxtb16 %[t], %[b], ror #8\nsmlad %[s1], %[q], %[t], %[s1]"
                : [s0] "+r"(sums[0][0]), [s1] "+r"(sums[0][1]), [x] "+r"(*x), [w] "+r"(*w), [v] "+r"(*v),
                  [p] "=r"(p), [q] "=r"(q), [a] "=r"(a), [b] "=r"(b), [t] "=r"(t) : : "memory");
    else
        __asm__("ldrd %[p], %[q], [%[x]], #8\nldr %[a], [%[w]], #4\nldr %[b], [%[v]], #4\n"
                "sxtb16 %[t], %[a]\nsmlad %[s0], %[p], %[t], %[s0]\nsmlad %[s2], %[q], %[t], %[s2]\n"
                "sxtb16 %[t], %[b]\nsmlad %[s1], %[p], %[t], %[s1]\nsmlad %[s3], %[q], %[t], %[s3]\n"
                "ldrd %[p], %[q], [%[x]], #8\n"
                "sxtb16 %[t], %[a], ror #8\nsmlad %[s0], %[p], %[t], %[s0]\nsmlad %[s2], %[q], %[t], %[s2]\n"
                "sxtb16 %[t], %[b], ror #8\nsmlad %[s1], %[p], %[t], %[s1]\nsmlad %[s3], %[q], %[t], %[s3]"
                : [s0] "+r"(sums[0][0]), [s1] "+r"(sums[0][1]), [s2] "+r"(sums[1][0]), [s3] "+r"(sums[1][1]),
                  [x] "+r"(*x), [w] "+r"(*w), [v] "+r"(*v),
                  [p] "=r"(p), [q] "=r"(q), [a] "=r"(a), [b] "=r"(b), [t] "=r"(t) : : "memory");
}
NN_INLINE void nn_products(const int8_t *const *rows, const int8_t *weights, const int8_t *next, NnSize depth,
                           int32_t sums[2][2], const int row_count) {
    const int8_t *x = rows[0], *end = weights + depth;
    if (depth & 4)
        nn_four_products(&x, &weights, &next, sums, row_count);
    while (weights != end) {
        nn_four_products(&x, &weights, &next, sums, row_count);
        nn_four_products(&x, &weights, &next, sums, row_count);
    }
}
#endif
// clang-format on
