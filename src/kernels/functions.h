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

// exp(x) = 2 ^ (n - 1) * 2 exp(x - n ln 2), with ln 2 in two parts. Below 1e-38 it gives zero.
NN_INLINE NnVector nn_exp(NnVector x) {
    const float doubled_series[] = {2, 2, 1, 1.0F / 3, 1.0F / 12, 1.0F / 60, 1.0F / 360};
    x = nn_clamp(x, -87.4F, 89);
    NnVector n = nn_nearest(nn_mul(x, nn_splat(1.44269504F)));
    x = nn_fma(n, nn_splat(2.12194440e-4F), nn_fma(n, nn_splat(-0.693359375F), x));
    return nn_mul(nn_polynomial(x, doubled_series, 7), nn_power_of_two(nn_sub(n, nn_splat(1))));
}

// factor / (1 + exp(-x))
NN_INLINE NnVector nn_sigmoid_times(NnVector x, NnVector factor) {
    return nn_div(factor, nn_add(nn_splat(1), nn_exp(nn_negated(x))));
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

// erfc(|x|), by formula 7.1.26 of Abramowitz and Stegun.
NN_INLINE NnVector nn_erf_tail(NnVector x) {
    const float c[] = {0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F};
    NnVector negated = nn_negated(x), one = nn_splat(1);
    NnVector t = nn_div(one, nn_fma(nn_max(negated, x), nn_splat(0.3275911F), one));
    return nn_mul(nn_mul(t, nn_polynomial(t, c, 5)), nn_exp(nn_mul(x, negated)));
}

NN_INLINE NnVector nn_erf(NnVector x) {
    const float series[] = {1.12837917F, -0.376126389F, 0.112837917F, -0.0268661706F,
                            0.00522397762F};
    NnVector square = nn_mul(x, x), far = nn_sub(nn_splat(1), nn_erf_tail(x));
    return nn_if_less(square, nn_splat(0.16F), nn_mul(x, nn_polynomial(square, series, 5)),
                      nn_if_less(x, nn_splat(0), nn_negated(far), far));
}

NN_INLINE NnVector nn_gelu(NnVector x) {
    NnVector tail = nn_mul(nn_erf_tail(nn_mul(x, nn_splat(0.707106781F))), nn_splat(0.5F));
    return nn_mul(x, nn_if_less(x, nn_splat(0), tail, nn_sub(nn_splat(1), tail)));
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
