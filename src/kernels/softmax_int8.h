// Softmax of quantized bytes in fixed point, with the very roundings of LiteRT's reference kernel.
#pragma once

#include "kernels/fixed_point.h"

#include "kernels/integer.h"

// Rows have fewer than 4096 numbers. `inward` takes a difference of x to Q5, and one below `least`
// counts as endless. `outward` takes a probability to y's steps; a power of two needs no
// multiplier.
typedef struct {
    NnSize rows, length;
    NnBytes x, y;
    NnRatio inward, outward;
    int32_t least;
} NnSoftmaxBytes;

NN_KERNEL int32_t nn_power_of_difference(const NnSoftmaxBytes *layer, int32_t difference) {
    if (difference < layer->least)
        return 0;
    return nn_fixed_exp(nn_long_fraction_of(difference * (INT32_C(1) << layer->inward.shift),
                                            layer->inward.multiplier),
                        5, 31);
}

// `powers`, unless it is NULL, has nn_power_of_difference from 0 down to -255. y may be x.
NN_KERNEL void nn_softmax_int8(const NnSoftmaxBytes *given, const void *x, const int32_t *powers,
                               void *y, NnShare share) {
    const NnSoftmaxBytes layer = *given;
    const int flip = nn_is_unsigned(&layer.x) ? 0 : 128;
    for (NnSize row = nn_begin(share, layer.rows), end = nn_end(share, layer.rows); row < end;
         row++) {
        const uint8_t *from = (const uint8_t *)x + row * layer.length;
        int32_t largest = 0, sum = 0, shift = 11 + 31; // the sum is a Q12
        for (NnSize i = 0; i < layer.length; i++)
            largest = (from[i] ^ flip) > largest ? from[i] ^ flip : largest;
        for (NnSize i = 0; i < layer.length; i++) {
            int32_t below = largest - (from[i] ^ flip);
            sum += nn_halved(powers ? powers[below] : nn_power_of_difference(&layer, -below), 12);
        }
        for (; sum < INT32_C(1) << 30; shift--)
            sum *= 2;
        int32_t factor = nn_fixed_reciprocal(2 * (sum - (INT32_C(1) << 30)), 31);
        factor = layer.outward.multiplier ? nn_long_fraction_of(factor, layer.outward.multiplier)
                                          : factor;
        for (NnSize i = 0; i < layer.length; i++) {
            int32_t below = largest - (from[i] ^ flip),
                    power = powers ? powers[below] : nn_power_of_difference(&layer, -below);
            int32_t stored =
                nn_halved(nn_long_fraction_of(factor, power), shift - layer.outward.shift);
            stored += layer.y.zero;
            ((int8_t *)y)[row * layer.length + i] =
                (int8_t)(stored < layer.y.high ? stored : layer.y.high);
        }
    }
}
