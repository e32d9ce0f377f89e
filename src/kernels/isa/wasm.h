// WebAssembly's SIMD128, which Clang's -msimd128 turns on. portable.h explains the functions.
#pragma once

#include "kernels/common.h"

// clang-format off
#if !defined(NN_HAS_FLOATS) && !defined(NN_PORTABLE) && defined(__wasm_simd128__)
#include <wasm_simd128.h>
#define NN_HAS_FLOATS
#define NN_WASM
#define NN_LANES 4
#define NN_REGISTERS 12 // of those that an engine may have, it keeps some to itself
typedef v128_t NnVector;
NN_INLINE NnVector nn_load(const float *p) { return wasm_v128_load(p); }
NN_INLINE void nn_store(float *p, NnVector a) { wasm_v128_store(p, a); }
NN_INLINE NnVector nn_splat(float a) { return wasm_f32x4_splat(a); }
NN_INLINE NnVector nn_add(NnVector a, NnVector b) { return wasm_f32x4_add(a, b); }
NN_INLINE NnVector nn_sub(NnVector a, NnVector b) { return wasm_f32x4_sub(a, b); }
NN_INLINE NnVector nn_mul(NnVector a, NnVector b) { return wasm_f32x4_mul(a, b); }
NN_INLINE NnVector nn_div(NnVector a, NnVector b) { return wasm_f32x4_div(a, b); }
NN_INLINE NnVector nn_fma(NnVector a, NnVector b, NnVector c) { return nn_add(nn_mul(a, b), c); }
NN_INLINE NnVector nn_min(NnVector a, NnVector b) { return wasm_f32x4_pmin(b, a); }
NN_INLINE NnVector nn_max(NnVector a, NnVector b) { return wasm_f32x4_pmax(b, a); }
NN_INLINE NnVector nn_root(NnVector a) { return wasm_f32x4_sqrt(a); }
NN_INLINE NnVector nn_nearest(NnVector a) { return wasm_f32x4_nearest(a); }
NN_INLINE float nn_sum_of_lanes(NnVector a) {
    a = nn_add(a, wasm_i32x4_shuffle(a, a, 2, 3, 0, 1));
    return wasm_f32x4_extract_lane(a, 0) + wasm_f32x4_extract_lane(a, 1);
}
NN_INLINE NnVector nn_if_less(NnVector a, NnVector b, NnVector c, NnVector d) { return wasm_v128_bitselect(c, d, wasm_f32x4_lt(a, b)); }
NN_INLINE void nn_store_by_turns(float *p, NnVector a, NnVector b) {
    nn_store(p, wasm_i32x4_shuffle(a, b, 0, 4, 1, 5));
    nn_store(p + 4, wasm_i32x4_shuffle(a, b, 2, 6, 3, 7));
}
NN_INLINE NnVector nn_power_of_two(NnVector a) { return wasm_i32x4_shl(nn_add(a, nn_splat(NN_EXPONENT_BIAS)), 23); }
#endif

#if !defined(NN_HAS_INTEGERS) && defined(NN_WASM)
#define NN_HAS_INTEGERS
typedef v128_t NnInts;
NN_INLINE NnInts nn_ints_load(const void *p) { return wasm_v128_load(p); }
NN_INLINE void nn_ints_store(void *p, NnInts a) { wasm_v128_store(p, a); }
NN_INLINE NnInts nn_ints_splat(int32_t a) { return wasm_i32x4_splat(a); }
NN_INLINE NnInts nn_ints_add(NnInts a, NnInts b) { return wasm_i32x4_add(a, b); }
NN_INLINE NnInts nn_ints_sub(NnInts a, NnInts b) { return wasm_i32x4_sub(a, b); }
NN_INLINE NnInts nn_ints_mul(NnInts a, NnInts b) { return wasm_i32x4_mul(a, b); }
NN_INLINE NnInts nn_ints_min(NnInts a, NnInts b) { return wasm_i32x4_min(a, b); }
NN_INLINE NnInts nn_ints_max(NnInts a, NnInts b) { return wasm_i32x4_max(a, b); }
NN_INLINE NnInts nn_ints_and(NnInts a, NnInts b) { return wasm_v128_and(a, b); }
NN_INLINE NnInts nn_ints_xor(NnInts a, NnInts b) { return wasm_v128_xor(a, b); }
NN_INLINE NnInts nn_ints_right(NnInts a, int bits) { return wasm_i32x4_shr(a, (uint32_t)bits); }
NN_INLINE NnVector nn_floats_of(NnInts a) { return wasm_f32x4_convert_i32x4(a); }
NN_INLINE NnInts nn_ints_nearest(NnVector a) { return wasm_i32x4_trunc_sat_f32x4(nn_nearest(a)); }
NN_INLINE NnInts nn_widen(const int8_t *p) {
    return wasm_i32x4_extend_low_i16x8(wasm_i16x8_extend_low_i8x16(wasm_v128_load32_zero(p)));
}
NN_INLINE void nn_narrow(int8_t *p, NnInts a) {
    int32_t four = wasm_i32x4_extract_lane(wasm_i8x16_swizzle(a, nn_ints_splat(0x0C080400)), 0);
    memcpy(p, &four, sizeof four);
}
#endif

#if !defined(NN_HAS_QUADS) && defined(NN_WASM)
#define NN_HAS_QUADS
NN_INLINE NnInts nn_interleaved(const int8_t *const *rows, NnSize at, NnSize count, const int row_count) {
    NnInts words = wasm_i32x4_make(nn_word_at(rows[0] + at), nn_word_at(rows[1] + at), nn_word_at(rows[2] + at),
                                   row_count > 3 ? nn_word_at(rows[3] + at) : 0);
    (void)count;
    return wasm_i8x16_shuffle(words, words, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
}
NN_INLINE NnInts nn_odd_bytes(NnInts a) { return wasm_i16x8_shr(a, 8); }
NN_INLINE NnInts nn_even_bytes(NnInts a) { return nn_odd_bytes(wasm_i16x8_shl(a, 8)); }
NN_INLINE NnInts nn_dot_of_pairs(NnInts a, NnInts b) { return wasm_i32x4_dot_i16x8(a, b); }
#endif
// clang-format on
