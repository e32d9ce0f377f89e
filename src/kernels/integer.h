// Vector arithmetic for the kernels of quantized layers, once for each instruction set.
//
// These kernels multiply bytes and add the products up in 32 bits. Processors do that fastest on
// bytes widened to 16 bits and taken two at a time. So there are two types: NnInts holds NN_LANES
// 32-bit integers, and NnPairs holds a pair of 16-bit integers for each of those lanes.
//
// One kernel serves both int8 and uint8. It XORs each byte with `flip`, which is 0 for int8 and 128
// for uint8, and so sees a uint8 as the int8 that is 128 less. Zero points and bounds are passed to
// it with that 128 already subtracted.
#pragma once

#include "kernels/vector.h"

// Takes a sum of products to the result's scale: sum * multiplier / 2 ^ 31 * 2 ^ shift. It rounds
// after the product and again after the shift, as LiteRT's reference kernels do.
NN_INLINE int32_t nn_rescale_one(int32_t sum, int32_t multiplier, int32_t shift) {
    int64_t product = (int64_t)(int32_t)((uint32_t)sum << (shift > 0 ? shift : 0)) * multiplier;
    product = (product + (1 << 30)) >> 31;
    if (shift < 0)
        product = (product + ((int64_t)1 << (-shift - 1)) - (product < 0)) >> -shift;
    return (int32_t)product;
}

// Each instruction set below has these functions:
//
//     nn_pairs_splat(p)              the pair at p, in every lane
//     nn_pairs_of_bytes(p)           lane i gets the bytes p[2 i] and p[2 i + 1]
//     nn_pairs_of_rows(p, q, flip)   lane i gets 256 p[i] and 256 q[i]; a byte is quickest moved
//                                    into the high half of a 16-bit number, where it keeps its sign
//     nn_dot(a, b, sum)              sum + a.first * b.first + a.second * b.second, in each lane
//     nn_unscale(sum, bias)          sum / 256 + bias, which undoes that factor of 256
//     nn_rescale(sum, ...)           nn_rescale_one in each lane
//     nn_narrow(p, a, zero, ...)     adds the zero point, clamps, and stores a byte for each lane
//     nn_widen_16(p, to, flip, zero) stores 16 bytes, less the zero point, as 16-bit numbers
// clang-format off
#ifdef NN_AVX2
typedef __m256i NnInts;
typedef __m256i NnPairs;
NN_INLINE NnInts nn_ints_load(const void *p) { return _mm256_loadu_si256((const __m256i *)p); }
NN_INLINE void nn_ints_store(void *p, NnInts a) { _mm256_storeu_si256((__m256i *)p, a); }
NN_INLINE NnVector nn_floats_of(NnInts a) { return _mm256_cvtepi32_ps(a); }
NN_INLINE NnInts nn_ints_nearest(NnVector a) { return _mm256_cvtps_epi32(a); }
NN_INLINE NnPairs nn_pairs_load(const int16_t *p) { return nn_ints_load(p); }
NN_INLINE NnPairs nn_pairs_splat(const int16_t *p) {
    int32_t pair;
    memcpy(&pair, p, sizeof pair);
    return _mm256_set1_epi32(pair);
}
NN_INLINE NnPairs nn_pairs_of_bytes(const int8_t *p) {
    return _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)p));
}
NN_INLINE __m128i nn_flipped(__m128i a, int flip) {
    return _mm_xor_si128(a, _mm_set1_epi8((char)flip));
}
NN_INLINE __m128i nn_half_load(const int8_t *p) { return _mm_loadl_epi64((const __m128i *)p); }
NN_INLINE NnPairs nn_pairs_of_rows(const int8_t *p, const int8_t *q, int flip) {
    const NnInts order = _mm256_setr_epi8(-1, 0, -1, 8, -1, 1, -1, 9, -1, 2, -1, 10, -1, 3, -1, 11,
                                          -1, 4, -1, 12, -1, 5, -1, 13, -1, 6, -1, 14, -1, 7, -1, 15);
    int64_t first, second;
    memcpy(&first, p, sizeof first);
    memcpy(&second, q, sizeof second);
    NnInts both = _mm256_blend_epi32(_mm256_set1_epi64x(first), _mm256_set1_epi64x(second), 0xCC);
    return _mm256_shuffle_epi8(_mm256_xor_si256(both, _mm256_set1_epi8((char)flip)), order);
}
NN_INLINE NnInts nn_unscale(NnInts sum, NnInts bias) {
    return _mm256_add_epi32(_mm256_srai_epi32(sum, 8), bias);
}
NN_INLINE NnInts nn_dot(NnPairs a, NnPairs b, NnInts sum) {
    sum = _mm256_add_epi32(sum, _mm256_madd_epi16(a, b));
#ifdef __GNUC__
    __asm__("" : "+x"(sum)); // or the products of a tile are all made first, and spill
#endif
    return sum;
}
NN_INLINE NnInts nn_ints_of_bytes(const int8_t *p, int flip) {
    return _mm256_cvtepi8_epi32(nn_flipped(nn_half_load(p), flip));
}
NN_INLINE void nn_widen_16(const int8_t *p, int16_t *to, int flip, int zero) {
    NnInts wide = _mm256_cvtepi8_epi16(nn_flipped(_mm_loadu_si128((const __m128i *)p), flip));
    nn_ints_store(to, _mm256_sub_epi16(wide, _mm256_set1_epi16((short)zero)));
}
NN_INLINE NnInts nn_rescale(NnInts sum, NnInts multiplier, NnInts shift) {
    NnInts zero = _mm256_setzero_si256(), nudge = _mm256_set1_epi64x(1 << 30);
    NnInts left = _mm256_max_epi32(shift, zero), right = _mm256_sub_epi32(left, shift);
    NnInts half = _mm256_srli_epi32(_mm256_sllv_epi32(_mm256_set1_epi32(1), right), 1);
    NnInts ties_below = _mm256_slli_epi32(_mm256_cmpeq_epi32(right, zero), 31);
    sum = _mm256_sllv_epi32(sum, left);
    NnInts even = _mm256_add_epi64(_mm256_mul_epi32(sum, multiplier), nudge);
    NnInts odd = _mm256_add_epi64(_mm256_mul_epi32(_mm256_shuffle_epi32(sum, 0xF5),
                                                   _mm256_shuffle_epi32(multiplier, 0xF5)), nudge);
    NnInts high = _mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xAA);
    half = _mm256_add_epi32(half, _mm256_cmpgt_epi32(ties_below, sum));
    return _mm256_srav_epi32(_mm256_add_epi32(high, half), right);
}
NN_INLINE void nn_narrow(int8_t *p, NnInts a, int zero, int low, int high, int flip) {
    __m128i b = _mm_packs_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1));
    b = _mm_adds_epi16(b, _mm_set1_epi16((short)zero));
    b = _mm_min_epi16(_mm_max_epi16(b, _mm_set1_epi16((short)low)), _mm_set1_epi16((short)high));
    _mm_storel_epi64((__m128i *)p, nn_flipped(_mm_packs_epi16(b, b), flip));
}
#elif defined(NN_NEON)
typedef int32x4_t NnInts;
typedef int16x4x2_t NnPairs;
NN_INLINE NnInts nn_ints_load(const void *p) { return vld1q_s32((const int32_t *)p); }
NN_INLINE void nn_ints_store(void *p, NnInts a) { vst1q_s32((int32_t *)p, a); }
NN_INLINE NnVector nn_floats_of(NnInts a) { return vcvtq_f32_s32(a); }
NN_INLINE NnInts nn_ints_nearest(NnVector a) { return vcvtnq_s32_f32(a); }
NN_INLINE NnPairs nn_pairs_load(const int16_t *p) { return vld2_s16(p); }
NN_INLINE NnPairs nn_pairs_splat(const int16_t *p) { return vld2_dup_s16(p); }
NN_INLINE NnPairs nn_pairs_of_bytes(const int8_t *p) {
    int16x4_t both = vreinterpret_s16_s8(vld1_s8(p));
    NnPairs pairs = {{vshr_n_s16(vshl_n_s16(both, 8), 8), vshr_n_s16(both, 8)}};
    return pairs;
}
NN_INLINE int16x4_t nn_shorts_of_bytes(const int8_t *p, int flip) {
    int32_t bytes;
    memcpy(&bytes, p, sizeof bytes);
    return vget_low_s16(
        vmovl_s8(veor_s8(vreinterpret_s8_s32(vdup_n_s32(bytes)), vdup_n_s8((int8_t)flip))));
}
NN_INLINE NnPairs nn_pairs_of_rows(const int8_t *p, const int8_t *q, int flip) {
    NnPairs pairs = {{vshl_n_s16(nn_shorts_of_bytes(p, flip), 8),
                      vshl_n_s16(nn_shorts_of_bytes(q, flip), 8)}};
    return pairs;
}
NN_INLINE NnInts nn_unscale(NnInts sum, NnInts bias) { return vsraq_n_s32(bias, sum, 8); }
NN_INLINE NnInts nn_dot(NnPairs a, NnPairs b, NnInts sum) {
    return vmlal_s16(vmlal_s16(sum, a.val[0], b.val[0]), a.val[1], b.val[1]);
}
NN_INLINE NnInts nn_ints_of_bytes(const int8_t *p, int flip) {
    return vmovl_s16(nn_shorts_of_bytes(p, flip));
}
NN_INLINE void nn_widen_16(const int8_t *p, int16_t *to, int flip, int zero) {
    int8x16_t bytes = veorq_s8(vld1q_s8(p), vdupq_n_s8((int8_t)flip));
    vst1q_s16(to, vsubl_s8(vget_low_s8(bytes), vdup_n_s8((int8_t)zero)));
    vst1q_s16(to + 8, vsubl_s8(vget_high_s8(bytes), vdup_n_s8((int8_t)zero)));
}
NN_INLINE NnInts nn_rescale(NnInts sum, NnInts multiplier, NnInts shift) {
    NnInts right = vminq_s32(shift, vdupq_n_s32(0));
    NnInts high = vqrdmulhq_s32(vshlq_s32(sum, vsubq_s32(shift, right)), multiplier);
    return vrshlq_s32(vqaddq_s32(high, vshrq_n_s32(vandq_s32(high, right), 31)), right);
}
NN_INLINE void nn_narrow(int8_t *p, NnInts a, int zero, int low, int high, int flip) {
    int16x4_t b = vqadd_s16(vqmovn_s32(a), vdup_n_s16((int16_t)zero));
    b = vmin_s16(vmax_s16(b, vdup_n_s16((int16_t)low)), vdup_n_s16((int16_t)high));
    int8x8_t narrow = veor_s8(vmovn_s16(vcombine_s16(b, b)), vdup_n_s8((int8_t)flip));
    int32_t bytes = vget_lane_s32(vreinterpret_s32_s8(narrow), 0);
    memcpy(p, &bytes, sizeof bytes);
}
#else
#ifdef NN_SSE2
typedef __m128i NnInts;
typedef __m128i NnPairs;
NN_INLINE NnInts nn_ints_load(const void *p) { return _mm_loadu_si128((const __m128i *)p); }
NN_INLINE void nn_ints_store(void *p, NnInts a) { _mm_storeu_si128((__m128i *)p, a); }
NN_INLINE NnVector nn_floats_of(NnInts a) { return _mm_cvtepi32_ps(a); }
NN_INLINE NnInts nn_ints_nearest(NnVector a) { return _mm_cvtps_epi32(a); }
NN_INLINE NnPairs nn_pairs_load(const int16_t *p) { return nn_ints_load(p); }
NN_INLINE NnInts nn_four_bytes(const void *p) {
    int32_t bytes;
    memcpy(&bytes, p, sizeof bytes);
    return _mm_set1_epi32(bytes);
}
NN_INLINE NnPairs nn_pairs_splat(const int16_t *p) { return nn_four_bytes(p); }
NN_INLINE NnPairs nn_scaled(NnInts a) { return _mm_unpacklo_epi8(_mm_setzero_si128(), a); }
NN_INLINE NnPairs nn_pairs_of_bytes(const int8_t *p) {
    return _mm_srai_epi16(nn_scaled(_mm_loadl_epi64((const __m128i *)p)), 8);
}
NN_INLINE NnPairs nn_pairs_of_rows(const int8_t *p, const int8_t *q, int flip) {
    NnInts bytes = _mm_unpacklo_epi8(nn_four_bytes(p), nn_four_bytes(q));
    return nn_scaled(_mm_xor_si128(bytes, _mm_set1_epi8((char)flip)));
}
NN_INLINE NnInts nn_unscale(NnInts sum, NnInts bias) {
    return _mm_add_epi32(_mm_srai_epi32(sum, 8), bias);
}
NN_INLINE NnInts nn_dot(NnPairs a, NnPairs b, NnInts sum) {
    return _mm_add_epi32(sum, _mm_madd_epi16(a, b));
}
#else
typedef int32_t NnInts;
typedef struct { int16_t first, second; } NnPairs;
NN_INLINE NnInts nn_ints_load(const void *p) { return *(const int32_t *)p; }
NN_INLINE void nn_ints_store(void *p, NnInts a) { *(int32_t *)p = a; }
NN_INLINE NnVector nn_floats_of(NnInts a) { return (float)a; }
NN_INLINE NnInts nn_ints_nearest(NnVector a) { return (int32_t)lrintf(a); }
NN_INLINE NnPairs nn_pair(int first, int second) {
    NnPairs pair = {(int16_t)first, (int16_t)second};
    return pair;
}
NN_INLINE NnPairs nn_pairs_load(const int16_t *p) { return nn_pair(p[0], p[1]); }
NN_INLINE NnPairs nn_pairs_splat(const int16_t *p) { return nn_pair(p[0], p[1]); }
NN_INLINE NnPairs nn_pairs_of_bytes(const int8_t *p) { return nn_pair(p[0], p[1]); }
NN_INLINE NnPairs nn_pairs_of_rows(const int8_t *p, const int8_t *q, int flip) {
    return nn_pair(256 * (int8_t)(*p ^ flip), 256 * (int8_t)(*q ^ flip));
}
NN_INLINE NnInts nn_unscale(NnInts sum, NnInts bias) { return (sum >> 8) + bias; }
NN_INLINE NnInts nn_dot(NnPairs a, NnPairs b, NnInts sum) {
    return sum + a.first * b.first + a.second * b.second;
}
#endif
NN_INLINE NnInts nn_ints_of_bytes(const int8_t *p, int flip) {
    int32_t lanes[NN_LANES];
    NN_EACH (i, NN_LANES) lanes[i] = (int32_t)(int8_t)(p[i] ^ flip);
    return nn_ints_load(lanes);
}
NN_INLINE void nn_widen_16(const int8_t *p, int16_t *to, int flip, int zero) {
    int8_t bytes[16];
    memcpy(bytes, p, sizeof bytes);
    for (int i = 0; i < 16; i++) to[i] = (int16_t)((int8_t)(bytes[i] ^ flip) - zero);
}
NN_INLINE NnInts nn_rescale(NnInts sum, NnInts multiplier, NnInts shift) {
    int32_t lanes[3][NN_LANES];
    nn_ints_store(lanes[0], sum);
    nn_ints_store(lanes[1], multiplier);
    nn_ints_store(lanes[2], shift);
    NN_EACH (i, NN_LANES) lanes[0][i] = nn_rescale_one(lanes[0][i], lanes[1][i], lanes[2][i]);
    return nn_ints_load(lanes[0]);
}
NN_INLINE void nn_narrow(int8_t *p, NnInts a, int zero, int low, int high, int flip) {
    int32_t lanes[NN_LANES];
    nn_ints_store(lanes, a);
    NN_EACH (i, NN_LANES) {
        int32_t value = lanes[i] < low - zero ? low - zero : lanes[i];
        p[i] = (int8_t)((value > high - zero ? high : value + zero) ^ flip);
    }
}
#endif
// clang-format on

// How a tensor's bytes stand for numbers, and for a result, the bounds that they are clamped to.
typedef struct {
    NnSize flip, zero, low, high;
    float scale;
} NnBytes;

NN_INLINE void nn_store_bytes(int8_t *p, NnInts a, const NnBytes *form, NnSize count) {
    int8_t bytes[NN_LANES];
    nn_narrow(count >= NN_LANES ? p : bytes, a, (int)form->zero, (int)form->low, (int)form->high,
              (int)form->flip);
    for (NnSize i = 0; count < NN_LANES && i < count; i++)
        p[i] = bytes[i];
}

// Two whole vectors, which AVX2 narrows for little more than the price of one.
NN_INLINE void nn_store_bytes_twice(int8_t *p, NnInts a, int8_t *q, NnInts b, const NnBytes *form) {
#ifdef NN_AVX2
    NnInts both = _mm256_adds_epi16(_mm256_packs_epi32(a, b), _mm256_set1_epi16((short)form->zero));
    __m128i bytes =
        _mm_packs_epi16(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1));
    bytes = _mm_min_epi8(_mm_max_epi8(bytes, _mm_set1_epi8((char)form->low)),
                         _mm_set1_epi8((char)form->high));
    bytes = nn_flipped(_mm_shuffle_epi32(bytes, 0xD8), (int)form->flip);
    _mm_storel_epi64((__m128i *)p, bytes);
    _mm_storel_epi64((__m128i *)q, _mm_unpackhi_epi64(bytes, bytes));
#else
    nn_store_bytes(p, a, form, NN_LANES);
    nn_store_bytes(q, b, form, NN_LANES);
#endif
}

// The stored integers, as floats.
NN_INLINE NnVector nn_load_bytes(const int8_t *p, const NnBytes *form, NnSize count) {
    int8_t bytes[NN_LANES] = {0};
    for (NnSize i = 0; count < NN_LANES && i < count; i++)
        bytes[i] = p[i];
    return nn_floats_of(nn_ints_of_bytes(count >= NN_LANES ? p : bytes, (int)form->flip));
}

NN_INLINE NnVector nn_load_reals(const int8_t *p, const NnBytes *form, NnSize count) {
    return nn_mul(nn_sub(nn_load_bytes(p, form, count), nn_splat((float)form->zero)),
                  nn_splat(form->scale));
}

NN_INLINE void nn_store_reals(int8_t *p, NnVector a, const NnBytes *form, NnSize count) {
    nn_store_bytes(p, nn_ints_nearest(nn_clamp(nn_div(a, nn_splat(form->scale)), -512, 512)), form,
                   count);
}
