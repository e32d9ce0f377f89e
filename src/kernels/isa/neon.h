// 64-bit Arm, with its dot products and i8mm where they are there. portable.h explains the
// functions.
#pragma once

#include "kernels/common.h"

// clang-format off
#if !defined(NN_HAS_FLOATS) && !defined(NN_PORTABLE) && defined(__ARM_NEON) && defined(__aarch64__)
#include <arm_neon.h>
#define NN_HAS_FLOATS
#define NN_HAS_HALVES
#define NN_NEON
#define NN_LANES 4
#define NN_REGISTERS 32
typedef float32x4_t NnVector;
NN_INLINE NnVector nn_load(const float *p) { return vld1q_f32(p); }
NN_INLINE NnVector nn_load_halves(const uint16_t *p) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p))); }
NN_INLINE void nn_store(float *p, NnVector a) { vst1q_f32(p, a); }
NN_INLINE NnVector nn_splat(float a) { return vdupq_n_f32(a); }
NN_INLINE NnVector nn_add(NnVector a, NnVector b) { return vaddq_f32(a, b); }
NN_INLINE NnVector nn_sub(NnVector a, NnVector b) { return vsubq_f32(a, b); }
NN_INLINE NnVector nn_mul(NnVector a, NnVector b) { return vmulq_f32(a, b); }
NN_INLINE NnVector nn_div(NnVector a, NnVector b) { return vdivq_f32(a, b); }
NN_INLINE NnVector nn_fma(NnVector a, NnVector b, NnVector c) { return vfmaq_f32(c, a, b); }
NN_INLINE NnVector nn_min(NnVector a, NnVector b) { return vminq_f32(a, b); }
NN_INLINE NnVector nn_max(NnVector a, NnVector b) { return vmaxq_f32(a, b); }
NN_INLINE NnVector nn_root(NnVector a) { return vsqrtq_f32(a); }
NN_INLINE NnVector nn_nearest(NnVector a) { return vrndnq_f32(a); }
NN_INLINE float nn_sum_of_lanes(NnVector a) { return vaddvq_f32(a); }
NN_INLINE NnVector nn_if_less(NnVector a, NnVector b, NnVector c, NnVector d) { return vbslq_f32(vcltq_f32(a, b), c, d); }
NN_INLINE void nn_store_by_turns(float *p, NnVector a, NnVector b) {
    nn_store(p, vzip1q_f32(a, b));
    nn_store(p + 4, vzip2q_f32(a, b));
}
NN_INLINE NnVector nn_power_of_two(NnVector a) {
    return vreinterpretq_f32_s32(vshlq_n_s32(vcvtq_s32_f32(nn_add(a, nn_splat(127))), 23));
}
#endif

#if !defined(NN_HAS_INTEGERS) && defined(NN_NEON)
#define NN_HAS_INTEGERS
#define NN_PRODUCT_BITS 31
typedef int32x4_t NnInts;
NN_INLINE NnInts nn_ints_load(const void *p) { return vreinterpretq_s32_s8(vld1q_s8((const int8_t *)p)); }
NN_INLINE void nn_ints_store(void *p, NnInts a) { vst1q_s8((int8_t *)p, vreinterpretq_s8_s32(a)); }
NN_INLINE NnInts nn_ints_splat(int32_t a) { return vdupq_n_s32(a); }
NN_INLINE NnInts nn_ints_add(NnInts a, NnInts b) { return vaddq_s32(a, b); }
NN_INLINE NnInts nn_ints_sub(NnInts a, NnInts b) { return vsubq_s32(a, b); }
NN_INLINE NnInts nn_ints_mul(NnInts a, NnInts b) { return vmulq_s32(a, b); }
NN_INLINE NnInts nn_ints_min(NnInts a, NnInts b) { return vminq_s32(a, b); }
NN_INLINE NnInts nn_ints_max(NnInts a, NnInts b) { return vmaxq_s32(a, b); }
NN_INLINE NnInts nn_ints_and(NnInts a, NnInts b) { return vandq_s32(a, b); }
NN_INLINE NnInts nn_ints_xor(NnInts a, NnInts b) { return veorq_s32(a, b); }
NN_INLINE NnInts nn_ints_right(NnInts a, int bits) { return a >> bits; }
NN_INLINE NnInts nn_shift_left(NnInts a, NnInts bits) { return vshlq_s32(a, bits); }
NN_INLINE NnInts nn_shift_rounded(NnInts a, NnInts bits) { return vrshlq_s32(a, bits); }
NN_INLINE NnVector nn_floats_of(NnInts a) { return vcvtq_f32_s32(a); }
NN_INLINE NnInts nn_ints_nearest(NnVector a) { return vcvtnq_s32_f32(a); }
NN_INLINE NnInts nn_high_product(NnInts a, NnInts b, const int rounds) { return rounds ? vqrdmulhq_s32(a, b) : vqdmulhq_s32(a, b); }
NN_INLINE NnInts nn_widen(const int8_t *p) {
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(nn_word_at(p))))));
}
NN_INLINE void nn_narrow(int8_t *p, NnInts a) {
    int8x8_t lowest = vqtbl1_s8(vreinterpretq_s8_s32(a), vreinterpret_u8_u32(vdup_n_u32(0x0C080400)));
    int32_t four = vget_lane_s32(vreinterpret_s32_s8(lowest), 0);
    memcpy(p, &four, sizeof four);
}
#endif

#if !defined(NN_HAS_LOOKUP) && defined(NN_NEON)
#define NN_HAS_LOOKUP
NN_INLINE void nn_look_up(const uint8_t *table, const uint8_t *x, NnSize x_pitch, uint8_t *y, NnSize y_pitch,
                          NnSize rows, NnSize count) {
    for (NnSize row = 0; row < rows; row++) {
        const uint8_t *from = x + row * x_pitch;
        uint8_t *to = y + row * y_pitch;
        NnSize at = 0;
        for (; at + 16 <= count; at += 16) {
            uint8x16_t bytes = vld1q_u8(from + at), found = bytes;
            NN_EACH (i, 4)
                found = vqtbx4q_u8(found, vld1q_u8_x4(table + 64 * i), veorq_u8(bytes, vdupq_n_u8((uint8_t)(64 * i))));
            vst1q_u8(to + at, found);
        }
        for (; at < count; at++)
            to[at] = table[from[at]];
    }
}
#endif

#if !defined(NN_HAS_QUADS) && defined(NN_NEON)
#define NN_HAS_QUADS
#define NN_DOT_FLIP 0
NN_INLINE NnInts nn_interleaved(const int8_t *const *rows, NnSize at, NnSize count, const int row_count) {
    static const uint8_t order[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    NnInts words = vsetq_lane_s32(nn_word_at(rows[1] + at), vdupq_n_s32(nn_word_at(rows[0] + at)), 1);
    words = vsetq_lane_s32(nn_word_at(rows[2] + at), words, 2);
    if (row_count > 3)
        words = vsetq_lane_s32(nn_word_at(rows[3] + at), words, 3);
    (void)count;
    return vreinterpretq_s32_s8(vqtbl1q_s8(vreinterpretq_s8_s32(words), vld1q_u8(order)));
}
NN_INLINE NnInts nn_dot_of_bytes(NnInts x, NnInts weights, NnInts sum) {
    int8x16_t a = vreinterpretq_s8_s32(x), b = vreinterpretq_s8_s32(weights);
#ifdef __ARM_FEATURE_DOTPROD
    return vdotq_s32(sum, a, b);
#else
    int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b)), high = vmull_high_s8(a, b);
    return vpadalq_s16(vpadalq_s16(sum, vuzp1q_s16(low, high)), vuzp2q_s16(low, high));
#endif
}
#ifdef __ARM_FEATURE_MATMUL_INT8
#define NN_HAS_SQUARES
NN_INLINE NnInts nn_square_product(const int8_t *x, const int8_t *next, NnInts weights, NnInts sums) {
    return vmmlaq_s32(sums, vcombine_s8(vld1_s8(x), vld1_s8(next)), vreinterpretq_s8_s32(weights));
}
NN_INLINE NnInts nn_zipped(NnInts a, NnInts b, const int half) { return half ? vzip2q_s32(a, b) : vzip1q_s32(a, b); }
NN_INLINE NnInts nn_halves(NnInts a, NnInts b, const int half) {
    int64x2_t first = vreinterpretq_s64_s32(a), second = vreinterpretq_s64_s32(b);
    return vreinterpretq_s32_s64(half ? vzip2q_s64(first, second) : vzip1q_s64(first, second));
}
#endif
#endif
// clang-format on
