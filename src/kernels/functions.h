// Transcendental functions of vectors, each within a few units of float32's last place of its
// largest value.
#pragma once

#include "kernels/vector.h"

// c[0] + c[1] * x + c[2] * x * x ...
NN_INLINE NnVector nn_polynomial(NnVector x, const float *c, const int count) {
    NnVector sum = nn_splat(c[count - 1]);
    NN_EACH (i, count - 1)
        sum = nn_fma(sum, x, nn_splat(c[count - 2 - i]));
    return sum;
}

NN_INLINE NnVector nn_negated(NnVector x) {
    return nn_mul(x, nn_splat(-1));
}

NN_INLINE NnVector nn_absolute(NnVector x) {
    return nn_add(nn_max(nn_negated(x), x), nn_splat(0));
}

#define NN_LOG2_E 1.44269504F

// exp(x) = 2 ^ (n - 1) * 2 exp(x - n ln 2), with ln 2 in two parts. Below 1e-38 it gives zero.
NN_INLINE NnVector nn_exp(NnVector x) {
    const float doubled_series[] = {2, 2, 1, 1.0F / 3, 1.0F / 12, 1.0F / 60, 1.0F / 360};
    x = nn_clamp(x, -87.4F, 89);
    NnVector n = nn_nearest(nn_mul(x, nn_splat(NN_LOG2_E)));
    x = nn_fma(n, nn_splat(2.12194440e-4F), nn_fma(n, nn_splat(-0.693359375F), x));
    return nn_mul(nn_polynomial(x, doubled_series, 7), nn_power_of_two(nn_sub(n, nn_splat(1))));
}

// 2 ^ x from -127, which gives zero, to 128. The polynomial is a fit within 1e-7.
NN_INLINE NnVector nn_exp2(NnVector x) {
    const float c[] = {1, 0.693146978F, 0.24022242F, 0.0555073375F, 0.00967151667F, 0.00132647387F};
    NnVector n = nn_nearest(x);
    return nn_mul(nn_polynomial(nn_sub(x, n), c, 6), nn_power_of_two(n));
}

// factor / (1 + exp(-x))
NN_INLINE NnVector nn_sigmoid_times(NnVector x, NnVector factor) {
    NnVector power = nn_exp2(nn_clamp(nn_mul(x, nn_splat(-NN_LOG2_E)), -64, 128));
    return nn_div(factor, nn_add(nn_splat(1), power));
}

NN_INLINE NnVector nn_sigmoid(NnVector x) {
    return nn_sigmoid_times(x, nn_splat(1));
}

// Near zero the closed form cancels, and the series takes over.
NN_INLINE NnVector nn_tanh(NnVector x) {
    const float series[] = {1, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835};
    NnVector square = nn_mul(x, x);
    return nn_if_less(square, nn_splat(0.09F), nn_mul(x, nn_polynomial(square, series, 5)),
                      nn_sub(nn_sigmoid_times(nn_add(x, x), nn_splat(2)), nn_splat(1)));
}

// Past this many deviations, the normal distribution's tail is close to the least normal float.
#define NN_LONGEST_TAIL 12.5F

// The share of that distribution beyond `a`, from 0 to NN_LONGEST_TAIL. The polynomial is a fit to
// its logarithm, so that small shares keep some digits.
NN_INLINE NnVector nn_normal_tail(NnVector a) {
    const float c[] = {-1,
                       -1.15113499F,
                       -0.458944375F,
                       -0.0532481352F,
                       0.00803421514F,
                       -0.000780479372F,
                       4.02546201e-05F,
                       -7.98394172e-07F};
    return nn_exp2(nn_polynomial(a, c, 8));
}

NN_INLINE NnVector nn_erf(NnVector x) {
    const float series[] = {1.12837917F, -0.376126389F, 0.112837917F, -0.0268661706F,
                            0.00522397762F};
    NnVector deviations =
        nn_min(nn_splat(NN_LONGEST_TAIL), nn_mul(nn_absolute(x), nn_splat(1.41421356F)));
    NnVector square = nn_mul(x, x),
             far = nn_fma(nn_normal_tail(deviations), nn_splat(-2), nn_splat(1));
    return nn_if_less(square, nn_splat(0.16F), nn_mul(x, nn_polynomial(square, series, 5)),
                      nn_if_less(x, nn_splat(0), nn_negated(far), far));
}

NN_INLINE NnVector nn_gelu(NnVector x) {
    NnVector zero = nn_splat(0), a = nn_min(nn_splat(NN_LONGEST_TAIL), nn_max(nn_sub(zero, x), x));
    return nn_fma(nn_sub(zero, a), nn_normal_tail(a), nn_max(zero, x));
}

// (1 + tanh(u)) / 2 is sigmoid(2 u).
NN_INLINE NnVector nn_gelu_by_tanh(NnVector x) {
    NnVector slope = nn_fma(nn_mul(x, x), nn_splat(0.0713548163F), nn_splat(1.59576912F));
    return nn_sigmoid_times(nn_mul(x, slope), x);
}

// With e = exp(x), tanh(log(1 + e)) is e (e + 2) / (e (e + 2) + 2).
NN_INLINE NnVector nn_mish(NnVector x) {
    NnVector e = nn_exp(nn_min(nn_splat(20), x)), two = nn_splat(2);
    e = nn_mul(e, nn_add(e, two));
    return nn_mul(x, nn_div(e, nn_add(e, two)));
}

NN_INLINE NnVector nn_hard_sigmoid(NnVector x, float alpha, float beta) {
    return nn_clamp(nn_fma(x, nn_splat(alpha), nn_splat(beta)), 0, 1);
}

NN_INLINE NnVector nn_leaky(NnVector x, NnVector slope) {
    return nn_if_less(x, nn_splat(0), nn_mul(x, slope), x);
}
