// Vectors of NN_LANES floats, for the instructions that the compiler may use. Define NN_PORTABLE
// for plain C. Pointers need no more alignment than a float's.
#pragma once

#include "kernels/common.h"

// nn_min and nn_max return a NaN that is their second argument. nn_if_less(a, b, c, d) is
// a < b ? c : d. nn_power_of_two takes a whole number from -127, which gives 0, to 128.
// clang-format off
#if !defined(NN_PORTABLE) && defined(__AVX2__) && (defined(__FMA__) || defined(_MSC_VER))
#include <immintrin.h>
#define NN_AVX2
#define NN_LANES 8
typedef __m256 NnVector;
NN_INLINE NnVector nn_load(const float *p) { return _mm256_loadu_ps(p); }
NN_INLINE void nn_store(float *p, NnVector a) { _mm256_storeu_ps(p, a); }
NN_INLINE NnVector nn_splat(float a) { return _mm256_set1_ps(a); }
NN_INLINE NnVector nn_add(NnVector a, NnVector b) { return _mm256_add_ps(a, b); }
NN_INLINE NnVector nn_sub(NnVector a, NnVector b) { return _mm256_sub_ps(a, b); }
NN_INLINE NnVector nn_mul(NnVector a, NnVector b) { return _mm256_mul_ps(a, b); }
NN_INLINE NnVector nn_div(NnVector a, NnVector b) { return _mm256_div_ps(a, b); }
NN_INLINE NnVector nn_fma(NnVector a, NnVector b, NnVector c) { return _mm256_fmadd_ps(a, b, c); }
NN_INLINE NnVector nn_min(NnVector a, NnVector b) { return _mm256_min_ps(a, b); }
NN_INLINE NnVector nn_max(NnVector a, NnVector b) { return _mm256_max_ps(a, b); }
NN_INLINE NnVector nn_root(NnVector a) { return _mm256_sqrt_ps(a); }
NN_INLINE NnVector nn_nearest(NnVector a) { return _mm256_round_ps(a, _MM_FROUND_NO_EXC); }
NN_INLINE NnVector nn_if_less(NnVector a, NnVector b, NnVector c, NnVector d) {
    return _mm256_blendv_ps(d, c, _mm256_cmp_ps(a, b, _CMP_LT_OQ));
}
NN_INLINE NnVector nn_power_of_two(NnVector a) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtps_epi32(nn_add(a, nn_splat(127))), 23));
}
#elif !defined(NN_PORTABLE) && defined(__ARM_NEON) && defined(__aarch64__)
#include <arm_neon.h>
#define NN_NEON
#define NN_LANES 4
typedef float32x4_t NnVector;
NN_INLINE NnVector nn_load(const float *p) { return vld1q_f32(p); }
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
NN_INLINE NnVector nn_if_less(NnVector a, NnVector b, NnVector c, NnVector d) {
    return vbslq_f32(vcltq_f32(a, b), c, d);
}
NN_INLINE NnVector nn_power_of_two(NnVector a) {
    return vreinterpretq_f32_s32(vshlq_n_s32(vcvtq_s32_f32(nn_add(a, nn_splat(127))), 23));
}
#elif !defined(NN_PORTABLE) && (defined(__SSE2__) || defined(_M_X64))
#include <emmintrin.h>
#define NN_SSE2
#define NN_LANES 4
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
NN_INLINE NnVector nn_if_less(NnVector a, NnVector b, NnVector c, NnVector d) {
    NnVector is_less = _mm_cmplt_ps(a, b);
    return _mm_or_ps(_mm_and_ps(is_less, c), _mm_andnot_ps(is_less, d));
}
NN_INLINE NnVector nn_power_of_two(NnVector a) {
    return _mm_castsi128_ps(_mm_slli_epi32(_mm_cvtps_epi32(nn_add(a, nn_splat(127))), 23));
}
#else
#define NN_LANES 1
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
NN_INLINE NnVector nn_nearest(NnVector a) { return rintf(a); }
NN_INLINE NnVector nn_if_less(NnVector a, NnVector b, NnVector c, NnVector d) {
    return a < b ? c : d;
}
NN_INLINE NnVector nn_power_of_two(NnVector a) {
    uint32_t bits = a > -127 ? (uint32_t)(a + 127) << 23 : 0;
    memcpy(&a, &bits, sizeof a);
    return a;
}
#endif
// clang-format on

// How often NN_LANES can be halved.
#define NN_HALVINGS (NN_LANES == 8 ? 3 : NN_LANES / 2)

// nn_load_some and nn_store_some touch no more than `count` floats, which is positive. Missing
// lanes load as zero.
NN_INLINE NnVector nn_load_some(const float *p, NnSize count) {
    if (count >= NN_LANES)
        return nn_load(p);
#ifdef NN_AVX2
    return _mm256_maskload_ps(p, _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                                                    _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)));
#else
    float lanes[NN_LANES] = {0};
    NN_EACH (i, NN_LANES)
        if (i < count)
            lanes[i] = p[i];
    return nn_load(lanes);
#endif
}

NN_INLINE void nn_store_some(float *p, NnVector a, NnSize count) {
    if (count >= NN_LANES) {
        nn_store(p, a);
        return;
    }
    float lanes[NN_LANES];
    nn_store(lanes, a);
    NN_EACH (step, NN_HALVINGS) {
        NnSize piece = NN_LANES >> (step + 1), done = count & -2 * piece;
        if (count & piece)
            memcpy(p + done, lanes + done, (size_t)piece * sizeof(float));
    }
}

NN_INLINE NnVector nn_clamp(NnVector a, float low, float high) {
    return nn_min(nn_splat(high), nn_max(nn_splat(low), a));
}

NN_INLINE float nn_sum_of_lanes(NnVector a) {
    float lanes[NN_LANES];
    nn_store(lanes, a);
    NN_EACH (step, NN_HALVINGS)
        NN_EACH (i, NN_LANES / 2)
            if (i < NN_LANES >> (step + 1))
                lanes[i] += lanes[i + (NN_LANES >> (step + 1))];
    return lanes[0];
}

// Runs the statements for each vector of `total` floats, with `at` its place and `count` its
// length. They are compiled twice, so that whole vectors pay nothing for the last one.
#define NN_OVER_VECTORS(total, ...)                                                                \
    do {                                                                                           \
        NnSize at = 0;                                                                             \
        for (const NnSize count = NN_LANES; at + count <= (total); at += count) {                  \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        if (NN_LANES > 1 && at < (total)) {                                                        \
            const NnSize count = (total) % NN_LANES;                                               \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)
