// SSE2, which every x86-64 processor has. portable.h explains the functions.
#pragma once

#include "kernels/common.h"

// clang-format off
#if !defined(NN_HAS_FLOATS) && !defined(NN_PORTABLE) && (defined(__SSE2__) || defined(_M_X64))
#include <emmintrin.h>
#define NN_HAS_FLOATS
#define NN_SSE2
#define NN_LANES 4
#define NN_REGISTERS 16
typedef __m128 NnVector;
NN_INLINE NnVector nn_load(const float *p) { return _mm_loadu_ps(p); }
NN_INLINE void nn_store(float *p, NnVector a) { _mm_storeu_ps(p, a); }
NN_INLINE NnVector nn_splat(float a) { return _mm_set1_ps(a); }
NN_INLINE NnVector nn_add(NnVector a, NnVector b) { return _mm_add_ps(a, b); }
NN_INLINE NnVector nn_sub(NnVector a, NnVector b) { return _mm_sub_ps(a, b); }
NN_INLINE NnVector nn_mul(NnVector a, NnVector b) { return _mm_mul_ps(a, b); }
NN_INLINE NnVector nn_div(NnVector a, NnVector b) { return _mm_div_ps(a, b); }
NN_INLINE NnVector nn_fma(NnVector a, NnVector b, NnVector c) { return nn_add(nn_mul(a, b), c); }
NN_INLINE NnVector nn_min(NnVector a, NnVector b) { return _mm_min_ps(a, b); }
NN_INLINE NnVector nn_max(NnVector a, NnVector b) { return _mm_max_ps(a, b); }
NN_INLINE NnVector nn_root(NnVector a) { return _mm_sqrt_ps(a); }
NN_INLINE NnVector nn_nearest(NnVector a) { return _mm_cvtepi32_ps(_mm_cvtps_epi32(a)); }
NN_INLINE float nn_sum_of_lanes(NnVector a) {
    a = _mm_add_ps(a, _mm_movehl_ps(a, a));
    return _mm_cvtss_f32(_mm_add_ss(a, _mm_shuffle_ps(a, a, 1)));
}
NN_INLINE NnVector nn_if_less(NnVector a, NnVector b, NnVector c, NnVector d) {
    NnVector is_less = _mm_cmplt_ps(a, b);
    return _mm_or_ps(_mm_and_ps(is_less, c), _mm_andnot_ps(is_less, d));
}
NN_INLINE void nn_store_by_turns(float *p, NnVector a, NnVector b) {
    nn_store(p, _mm_unpacklo_ps(a, b));
    nn_store(p + 4, _mm_unpackhi_ps(a, b));
}
NN_INLINE NnVector nn_power_of_two(NnVector a) {
    return _mm_castsi128_ps(_mm_slli_epi32(_mm_castps_si128(nn_add(a, nn_splat(NN_EXPONENT_BIAS))), 23));
}
#endif

#if !defined(NN_HAS_INTEGERS) && defined(NN_SSE2)
#define NN_HAS_INTEGERS
typedef __m128i NnInts;
NN_INLINE NnInts nn_ints_load(const void *p) { return _mm_loadu_si128((const __m128i *)p); }
NN_INLINE void nn_ints_store(void *p, NnInts a) { _mm_storeu_si128((__m128i *)p, a); }
NN_INLINE NnInts nn_ints_splat(int32_t a) { return _mm_set1_epi32(a); }
NN_INLINE NnInts nn_ints_add(NnInts a, NnInts b) { return _mm_add_epi32(a, b); }
NN_INLINE NnInts nn_ints_sub(NnInts a, NnInts b) { return _mm_sub_epi32(a, b); }
NN_INLINE NnInts nn_ints_and(NnInts a, NnInts b) { return _mm_and_si128(a, b); }
NN_INLINE NnInts nn_ints_xor(NnInts a, NnInts b) { return _mm_xor_si128(a, b); }
NN_INLINE NnInts nn_ints_min(NnInts a, NnInts b) { return nn_ints_xor(a, nn_ints_and(nn_ints_xor(a, b), _mm_cmpgt_epi32(a, b))); }
NN_INLINE NnInts nn_ints_max(NnInts a, NnInts b) { return nn_ints_xor(a, nn_ints_and(nn_ints_xor(a, b), _mm_cmpgt_epi32(b, a))); }
NN_INLINE NnInts nn_ints_right(NnInts a, int bits) { return _mm_srai_epi32(a, bits); }
NN_INLINE NnVector nn_floats_of(NnInts a) { return _mm_cvtepi32_ps(a); }
NN_INLINE NnInts nn_ints_nearest(NnVector a) { return _mm_cvtps_epi32(a); }
NN_INLINE NnInts nn_ints_mul(NnInts a, NnInts b) {
    NnInts even = _mm_mul_epu32(a, b), odd = _mm_mul_epu32(_mm_srli_epi64(a, 32), _mm_srli_epi64(b, 32));
    return _mm_unpacklo_epi32(_mm_shuffle_epi32(even, 8), _mm_shuffle_epi32(odd, 8));
}
NN_INLINE NnInts nn_widen(const int8_t *p) {
    NnInts bytes = _mm_cvtsi32_si128(nn_word_at(p));
    bytes = _mm_unpacklo_epi8(bytes, bytes);
    return _mm_srai_epi32(_mm_unpacklo_epi16(bytes, bytes), 24);
}
NN_INLINE void nn_narrow(int8_t *p, NnInts a) {
    a = nn_ints_and(a, nn_ints_splat(255));
    a = _mm_packs_epi32(a, a);
    int32_t four = _mm_cvtsi128_si32(_mm_packus_epi16(a, a));
    memcpy(p, &four, sizeof four);
}
#endif

#if !defined(NN_HAS_QUADS) && defined(NN_SSE2)
#define NN_HAS_QUADS
NN_INLINE NnInts nn_interleaved(const int8_t *const *rows, NnSize at, NnSize count, const int row_count) {
    NnInts bytes[4];
    NN_EACH (i, 4)
        bytes[i] = _mm_cvtsi32_si128(nn_word_at(rows[i < row_count ? i : 0] + at));
    (void)count;
    return _mm_unpacklo_epi16(_mm_unpacklo_epi8(bytes[0], bytes[1]), _mm_unpacklo_epi8(bytes[2], bytes[3]));
}
NN_INLINE NnInts nn_odd_bytes(NnInts a) { return _mm_srai_epi16(a, 8); }
NN_INLINE NnInts nn_even_bytes(NnInts a) { return nn_odd_bytes(_mm_slli_epi16(a, 8)); }
NN_INLINE NnInts nn_dot_of_pairs(NnInts a, NnInts b) { return _mm_madd_epi16(a, b); }
#endif
// clang-format on
