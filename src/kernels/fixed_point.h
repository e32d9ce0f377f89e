// Functions of fixed-point numbers, with the very roundings of LiteRT's reference kernels.
//
// A number has `bits` bits beside its sign, which is 15 or 31. A "Qn" has n of them before its
// point.
#pragma once

#include "kernels/common.h"

// Rounded away from zero. `times` is positive.
NN_INLINE int32_t nn_halved(int32_t a, int32_t times) {
    return times > 31 ? 0 : (((a - (a < 0)) >> (times - 1)) + 1) >> 1;
}

NN_KERNEL int32_t nn_long_fraction_of(int32_t a, int32_t b) {
    return (int32_t)(((int64_t)a * b + (INT32_C(1) << 30)) >> 31);
}

// The product of a Qn and a Q0 as a Qn, rounded.
NN_INLINE int32_t nn_fraction_of(int32_t a, int32_t b, const int bits) {
    return bits == 15 ? (a * b + (1 << 14)) >> 15 : nn_long_fraction_of(a, b);
}

// A constant that is given in 31 bits.
NN_INLINE int32_t nn_fixed(int32_t constant, const int bits) {
    return bits == 15 ? nn_halved(constant, 16) : constant;
}

// The Q0 that stands for 1.
NN_INLINE int32_t nn_almost_one(const int bits) {
    return INT32_MAX >> (31 - bits);
}

// From a Q`whole` that isn't positive to a Q0. A series takes what is left after whole quarters.
NN_INLINE int32_t nn_fixed_exp(int32_t a, int whole, const int bits) {
    // exp(-1/4), exp(-1/2), exp(-1)...
    const int32_t factors[] = {1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242};
    const int32_t quarter = INT32_C(1) << (bits - whole - 2), third = nn_fixed(715827883, bits);
    const int32_t at_an_eighth = nn_fixed(1895147668, bits), rest = (a & (quarter - 1)) - quarter;
    int32_t x = rest * (INT32_C(1) << whole) + (INT32_C(1) << (bits - 3)),
            square = nn_fraction_of(x, x, bits);
    int32_t higher =
        nn_halved(nn_fraction_of(square, square, bits), 2) + nn_fraction_of(square, x, bits);
    x += nn_halved(nn_fraction_of(higher, third, bits) + square, 1);
    int32_t y = at_an_eighth + nn_fraction_of(at_an_eighth, x, bits);
    y = y < nn_almost_one(bits) ? y : nn_almost_one(bits);
    NN_EACH (i, 7)
        if (i < whole + 2 && (rest - a) >> (bits - whole - 2 + i) & 1)
            y = nn_fraction_of(y, nn_fixed(factors[i], bits), bits);
    return !a ? nn_almost_one(bits) : whole > 5 && a < -128 * quarter ? 0 : y;
}

// 2 / (1 + a) as a Q2, of a Q0 that isn't negative. Newton's method starts from 48/17 - 32/17 *
// half.
NN_INLINE int32_t nn_twice_reciprocal(int32_t a, const int bits) {
    int32_t half = (int32_t)(((uint32_t)a + (UINT32_C(1) << bits)) >> 1);
    int32_t x =
        nn_fixed(1515870810, bits) + nn_fraction_of(half, nn_fixed(-1010580540, bits), bits);
    for (int i = 0; i < 3; i++)
        x +=
            4 * nn_fraction_of(x, (INT32_C(1) << (bits - 2)) - nn_fraction_of(half, x, bits), bits);
    return x;
}

// 1 / (1 + a) as a Q0.
NN_INLINE int32_t nn_fixed_reciprocal(int32_t a, const int bits) {
    int32_t x = nn_twice_reciprocal(a, bits);
    return x >= INT32_C(1) << (bits - 1) ? nn_almost_one(bits) : 2 * x;
}

// Both take a Q`whole` of 15 bits to a Q0.
NN_KERNEL int32_t nn_fixed_sigmoid(int32_t a, int whole) {
    int32_t y = nn_fixed_reciprocal(nn_fixed_exp(a < 0 ? a : -a, whole, 15), 15);
    return !a ? 1 << 14 : a < 0 ? INT16_MAX - y : y;
}

NN_KERNEL int32_t nn_fixed_tanh(int32_t a, int whole) {
    int32_t y = nn_twice_reciprocal(nn_fixed_exp(a < 0 ? a : -a, whole + 1, 15), 15);
    y = nn_within(4 * (y - (1 << 13)), INT16_MIN, INT16_MAX);
    return !a ? 0 : a < 0 ? -y : y;
}
