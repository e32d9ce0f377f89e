// Plain C for any processor, and what each instruction set must provide.
//
// A header of this folder has a section for each group of functions. The first header whose
// conditions hold defines the group, and this one comes last. NN_PORTABLE rules the others out.
#pragma once

#include "kernels/common.h"

// Vectors of NN_LANES floats. Pointers need no more alignment than a float's. nn_min and nn_max
// return a NaN that is their second argument. nn_if_less(a, b, c, d) is a < b ? c : d.
// nn_power_of_two takes a whole number from -127, which gives 0, to 128.
// With NN_HAS_MASKS there are functions that load and store only the first `count` lanes.
// clang-format off
#ifndef NN_HAS_FLOATS
#define NN_LANES 1
#define NN_REGISTERS 16
typedef float NnVector;
NN_INLINE NnVector nn_load(const float *p) { return *p; }
NN_INLINE void nn_store(float *p, NnVector a) { *p = a; }
NN_INLINE NnVector nn_splat(float a) { return a; }
NN_INLINE NnVector nn_add(NnVector a, NnVector b) { return a + b; }
NN_INLINE NnVector nn_sub(NnVector a, NnVector b) { return a - b; }
NN_INLINE NnVector nn_mul(NnVector a, NnVector b) { return a * b; }
NN_INLINE NnVector nn_div(NnVector a, NnVector b) { return a / b; }
NN_INLINE NnVector nn_fma(NnVector a, NnVector b, NnVector c) { return a * b + c; }
NN_INLINE NnVector nn_min(NnVector a, NnVector b) { return a < b ? a : b; }
NN_INLINE NnVector nn_max(NnVector a, NnVector b) { return a > b ? a : b; }
NN_INLINE NnVector nn_root(NnVector a) { return sqrtf(a); }
// A sum of this size has no room for a fraction. The number is far smaller.
NN_INLINE NnVector nn_nearest(NnVector a) { volatile float shifted = a + 12582912.0F; return shifted - 12582912.0F; }
NN_INLINE float nn_sum_of_lanes(NnVector a) { return a; }
NN_INLINE NnVector nn_if_less(NnVector a, NnVector b, NnVector c, NnVector d) { return a < b ? c : d; }
NN_INLINE void nn_store_by_turns(float *p, NnVector a, NnVector b) { p[0] = a, p[1] = b; }
NN_INLINE NnVector nn_power_of_two(NnVector a) {
    uint32_t bits = a > -127 ? (uint32_t)(a + 127) << 23 : 0;
    memcpy(&a, &bits, sizeof a);
    return a;
}
#endif

// Vectors of as many int32. nn_widen loads a signed byte for each lane, and nn_narrow stores each
// lane's lowest. With NN_PRODUCT_BITS there are shifts by a count for each lane, and
// nn_high_product, which is a * b / 2 ^ NN_PRODUCT_BITS, rounded down or to the nearest. If that is
// 31, the shift to the right is nn_shift_rounded, which takes a negative count and rounds halves up.
#ifndef NN_HAS_INTEGERS
typedef int32_t NnInts;
NN_INLINE NnInts nn_ints_load(const void *p) { return *(const int32_t *)p; }
NN_INLINE void nn_ints_store(void *p, NnInts a) { *(int32_t *)p = a; }
NN_INLINE NnInts nn_ints_splat(int32_t a) { return a; }
NN_INLINE NnInts nn_ints_add(NnInts a, NnInts b) { return a + b; }
NN_INLINE NnInts nn_ints_sub(NnInts a, NnInts b) { return a - b; }
NN_INLINE NnInts nn_ints_mul(NnInts a, NnInts b) { return a * b; }
NN_INLINE NnInts nn_ints_min(NnInts a, NnInts b) { return a < b ? a : b; }
NN_INLINE NnInts nn_ints_max(NnInts a, NnInts b) { return a > b ? a : b; }
NN_INLINE NnInts nn_ints_and(NnInts a, NnInts b) { return a & b; }
NN_INLINE NnInts nn_ints_xor(NnInts a, NnInts b) { return a ^ b; }
NN_INLINE NnInts nn_ints_right(NnInts a, int bits) { return a >> bits; }
NN_INLINE NnVector nn_floats_of(NnInts a) { return (float)a; }
NN_INLINE NnInts nn_ints_nearest(NnVector a) { return (int32_t)nn_nearest(nn_min(nn_max(a, -4e6F), 4e6F)); }
NN_INLINE NnInts nn_widen(const int8_t *p) { return *p; }
NN_INLINE void nn_narrow(int8_t *p, NnInts a) { *p = (int8_t)a; }
#endif

// Replaces each of `rows` times `count` bytes by its entry in a table of 256. y may be x.
#ifndef NN_HAS_LOOKUP
NN_INLINE void nn_look_up(const uint8_t *table, const uint8_t *x, NnSize x_pitch, uint8_t *y, NnSize y_pitch,
                          NnSize rows, NnSize count) {
    for (NnSize row = 0; row < rows; row++)
        for (NnSize at = 0; at < count; at++)
            y[row * y_pitch + at] = table[x[row * x_pitch + at]];
}
#endif

// Lanes that each hold four bytes. nn_interleaved gives lane i byte `at + i` of three or four rows;
// only with NN_HAS_MASKS may `count` be less than the lanes. nn_dot_of_bytes adds the four products
// to each lane's sum, and takes x with NN_DOT_FLIP added, as unsigned if that is 128. Without it,
// there are functions that widen every other byte to 16 bits, and add the products of such pairs.
#ifndef NN_HAS_QUADS
#define NN_DOT_FLIP 0
NN_INLINE NnInts nn_interleaved(const int8_t *const *rows, NnSize at, NnSize count, const int row_count) {
    uint32_t quad = 0;
    NN_EACH (i, row_count)
        quad |= (uint32_t)(uint8_t)rows[i][at] << 8 * i;
    (void)count;
    return (int32_t)quad;
}
NN_INLINE NnInts nn_dot_of_bytes(NnInts x, NnInts weights, NnInts sum) {
    NN_EACH (i, 4)
        sum += (int8_t)(x >> 8 * i) * (int8_t)(weights >> 8 * i);
    return sum;
}
#endif

// The products of one or two rows of bytes with two rows of weights, for microcontrollers. The depth
// is a multiple of 4. nn_prepare_rows comes first, and may use 4 bytes of `room` for each of that.
#ifndef NN_HAS_PRODUCTS
NN_INLINE void nn_copy_bytes(int8_t *to, const int8_t *from, NnSize count) {
    if (count >= 16)
        memcpy(to, from, (size_t)count);
    else
        while (count-- > 0)
            to[count] = from[count];
}
NN_INLINE void nn_prepare_rows(const int8_t **rows, NnSize row_count, NnSize depth, void *room) {
    (void)rows, (void)row_count, (void)depth, (void)room;
}
NN_INLINE void nn_some_products(const int8_t *x, const int8_t *z, const int8_t *weights, const int8_t *next,
                                int32_t sums[2][2], const int row_count, const int count) {
    NN_EACH (k, count) {
        sums[0][0] += x[k] * weights[k], sums[0][1] += x[k] * next[k];
        NN_PIN(sums[0][0]); NN_PIN(sums[0][1]);
        if (row_count == 1)
            continue;
        sums[1][0] += z[k] * weights[k], sums[1][1] += z[k] * next[k];
        NN_PIN(sums[1][0]); NN_PIN(sums[1][1]);
    }
}
NN_INLINE void nn_products(const int8_t *const *rows, const int8_t *weights, const int8_t *next, NnSize depth,
                           int32_t sums[2][2], const int row_count) {
#if defined(__thumb__) && !defined(__thumb2__)
    // Eight registers hold no more than this, and a signed byte can only be loaded by an index.
    NN_EACH (i, row_count) {
        const int8_t *x = rows[i];
        int32_t first = sums[i][0], second = sums[i][1];
        for (NnSize at = depth; --at >= 0;) {
            first += x[at] * weights[at];
            second += x[at] * next[at];
            NN_PIN(at);
        }
        sums[i][0] = first, sums[i][1] = second;
    }
#else
    const int8_t *x = rows[0], *z = rows[1], *end = weights + depth;
    if (depth & 4) {
        nn_some_products(x, z, weights, next, sums, row_count, 4);
        x += 4, z += 4, weights += 4, next += 4;
    }
    for (; weights != end; x += 8, z += 8, weights += 8, next += 8)
        nn_some_products(x, z, weights, next, sums, row_count, 8);
#endif
}
#endif
// clang-format on
