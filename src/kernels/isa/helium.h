// Arm's vector extension for microcontrollers, as in the Cortex-M55. portable.h explains the
// functions.
#pragma once

#include "kernels/common.h"

// clang-format off
#if !defined(NN_HAS_FLOATS) && !defined(NN_PORTABLE) && defined(__ARM_FEATURE_MVE) && __ARM_FEATURE_MVE == 3
#include <arm_mve.h>
#define NN_HAS_FLOATS
#define NN_HAS_MASKS
#define NN_HELIUM
#define NN_LANES 4
#define NN_REGISTERS 8
typedef float32x4_t NnVector;
NN_INLINE NnVector nn_load(const float *p) { return vldrwq_f32(p); }
NN_INLINE NnVector nn_load_masked(const float *p, NnSize count) { return vldrwq_z_f32(p, vctp32q((uint32_t)count)); }
NN_INLINE void nn_store(float *p, NnVector a) { vstrwq_f32(p, a); }
NN_INLINE void nn_store_masked(float *p, NnVector a, NnSize count) { vstrwq_p_f32(p, a, vctp32q((uint32_t)count)); }
NN_INLINE NnVector nn_splat(float a) { return vdupq_n_f32(a); }
NN_INLINE NnVector nn_add(NnVector a, NnVector b) { return vaddq_f32(a, b); }
NN_INLINE NnVector nn_sub(NnVector a, NnVector b) { return vsubq_f32(a, b); }
NN_INLINE NnVector nn_mul(NnVector a, NnVector b) { return vmulq_f32(a, b); }
NN_INLINE NnVector nn_div(NnVector a, NnVector b) { NN_EACH (i, 4) a[i] /= b[i]; return a; }
NN_INLINE NnVector nn_fma(NnVector a, NnVector b, NnVector c) { return vfmaq_f32(c, a, b); }
NN_INLINE NnVector nn_if_less(NnVector a, NnVector b, NnVector c, NnVector d) { return vpselq_f32(c, d, vcmpgtq_f32(b, a)); }
NN_INLINE NnVector nn_min(NnVector a, NnVector b) { return nn_if_less(a, b, a, b); }
NN_INLINE NnVector nn_max(NnVector a, NnVector b) { return nn_if_less(b, a, a, b); }
NN_INLINE NnVector nn_root(NnVector a) { NN_EACH (i, 4) a[i] = sqrtf(a[i]); return a; }
NN_INLINE NnVector nn_nearest(NnVector a) { return vrndnq_f32(a); }
NN_INLINE float nn_sum_of_lanes(NnVector a) { return (a[0] + a[2]) + (a[1] + a[3]); }
NN_INLINE void nn_store_by_turns(float *p, NnVector a, NnVector b) {
    NN_EACH (i, 4)
        p[2 * i] = a[i], p[2 * i + 1] = b[i];
}
NN_INLINE NnVector nn_power_of_two(NnVector a) {
    return vreinterpretq_f32_s32(vshlq_n_s32(vcvtq_s32_f32(nn_add(a, nn_splat(127))), 23));
}
#endif

#if !defined(NN_HAS_INTEGERS) && defined(NN_HELIUM)
#define NN_HAS_INTEGERS
#define NN_PRODUCT_BITS 31
typedef int32x4_t NnInts;
NN_INLINE NnInts nn_ints_load(const void *p) { return vldrwq_s32((const int32_t *)p); }
NN_INLINE void nn_ints_store(void *p, NnInts a) { vstrwq_s32((int32_t *)p, a); }
NN_INLINE NnInts nn_ints_splat(int32_t a) { return vdupq_n_s32(a); }
NN_INLINE NnInts nn_ints_add(NnInts a, NnInts b) { return vaddq_s32(a, b); }
NN_INLINE NnInts nn_ints_sub(NnInts a, NnInts b) { return vsubq_s32(a, b); }
NN_INLINE NnInts nn_ints_mul(NnInts a, NnInts b) { return vmulq_s32(a, b); }
NN_INLINE NnInts nn_ints_min(NnInts a, NnInts b) { return vminq_s32(a, b); }
NN_INLINE NnInts nn_ints_max(NnInts a, NnInts b) { return vmaxq_s32(a, b); }
NN_INLINE NnInts nn_ints_and(NnInts a, NnInts b) { return vandq_s32(a, b); }
NN_INLINE NnInts nn_ints_xor(NnInts a, NnInts b) { return veorq_s32(a, b); }
NN_INLINE NnInts nn_ints_right(NnInts a, int bits) { return vshlq_r_s32(a, -bits); }
NN_INLINE NnInts nn_shift_left(NnInts a, NnInts bits) { return vshlq_s32(a, bits); }
NN_INLINE NnInts nn_shift_rounded(NnInts a, NnInts bits) { return vrshlq_s32(a, bits); }
NN_INLINE NnVector nn_floats_of(NnInts a) { return vcvtq_f32_s32(a); }
NN_INLINE NnInts nn_ints_nearest(NnVector a) { return vcvtnq_s32_f32(a); }
NN_INLINE NnInts nn_high_product(NnInts a, NnInts b, const int rounds) { return rounds ? vqrdmulhq_s32(a, b) : vqdmulhq_s32(a, b); }
NN_INLINE NnInts nn_widen(const int8_t *p) { return vldrbq_s32(p); }
NN_INLINE NnInts nn_widen_masked(const int8_t *p, NnSize count) { return vldrbq_z_s32(p, vctp32q((uint32_t)count)); }
NN_INLINE void nn_narrow(int8_t *p, NnInts a) { vstrbq_s32(p, a); }
NN_INLINE void nn_narrow_masked(int8_t *p, NnInts a, NnSize count) { vstrbq_p_s32(p, a, vctp32q((uint32_t)count)); }
#endif

#if !defined(NN_HAS_QUADS) && defined(NN_HELIUM)
#define NN_HAS_QUADS
#define NN_DOT_FLIP 0
NN_INLINE NnInts nn_byte_of(NnInts a, int byte) { return nn_ints_right(vshlq_r_s32(a, 24 - 8 * byte), 24); }
NN_INLINE NnInts nn_interleaved(const int8_t *const *rows, NnSize at, NnSize count, const int row_count) {
    NnInts quads = nn_ints_splat(0);
    NN_EACH (i, row_count)
        quads = vorrq_s32(quads, vshlq_r_s32(nn_ints_and(nn_widen_masked(rows[i] + at, count), nn_ints_splat(255)), 8 * i));
    return quads;
}
NN_INLINE NnInts nn_dot_of_bytes(NnInts x, NnInts weights, NnInts sum) {
    NN_EACH (i, 4)
        sum = nn_ints_add(sum, nn_ints_mul(nn_byte_of(x, i), nn_byte_of(weights, i)));
    return sum;
}
#endif

#if !defined(NN_HAS_PRODUCTS) && defined(NN_HELIUM)
#define NN_HAS_PRODUCTS
NN_INLINE void nn_copy_bytes(int8_t *to, const int8_t *from, NnSize count) {
    for (; count > 16; count -= 16, to += 16, from += 16)
        vstrbq_s8(to, vldrbq_s8(from));
    vstrbq_p_s8(to, vldrbq_z_s8(from, vctp8q((uint32_t)count)), vctp8q((uint32_t)count));
}
NN_INLINE void nn_prepare_rows(const int8_t **rows, NnSize row_count, NnSize depth, void *room) {
    (void)rows, (void)row_count, (void)depth, (void)room;
}
// The loop instructions take the length in bytes, and leave out the lanes past it.
NN_INLINE void nn_products(const int8_t *const *rows, const int8_t *weights, const int8_t *next, NnSize depth,
                           int32_t sums[2][2], const int row_count) {
    const int8_t *x = rows[0], *z = rows[1];
    if (row_count == 1)
        __asm__("dlstp.8 lr, %[depth]\n1: vldrb.8 q0, [%[x]], #16\n"
                "vldrb.8 q1, [%[w]], #16\nvmladava.s8 %[a], q0, q1\n"
                "vldrb.8 q1, [%[v]], #16\nvmladava.s8 %[b], q0, q1\nletp lr, 1b"
                : [a] "+Te"(sums[0][0]), [b] "+Te"(sums[0][1]), [x] "+r"(x), [w] "+r"(weights), [v] "+r"(next)
                : [depth] "r"(depth) : "lr", "q0", "q1", "memory");
    else
        __asm__("dlstp.8 lr, %[depth]\n1: vldrb.8 q0, [%[x]], #16\nvldrb.8 q1, [%[w]], #16\n"
                "vmladava.s8 %[a], q0, q1\nvldrb.8 q2, [%[z]], #16\nvmladava.s8 %[c], q2, q1\n"
                "vldrb.8 q1, [%[v]], #16\nvmladava.s8 %[b], q0, q1\nvmladava.s8 %[d], q2, q1\nletp lr, 1b"
                : [a] "+Te"(sums[0][0]), [b] "+Te"(sums[0][1]), [c] "+Te"(sums[1][0]), [d] "+Te"(sums[1][1]),
                  [x] "+r"(x), [z] "+r"(z), [w] "+r"(weights), [v] "+r"(next)
                : [depth] "r"(depth) : "lr", "q0", "q1", "q2", "memory");
}
#endif
// clang-format on
