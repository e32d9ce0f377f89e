// Conversions between elements.
#pragma once

#include "kernels/common.h"

enum { NN_FLOAT, NN_BRAIN_FLOAT, NN_SIGNED, NN_UNSIGNED, NN_BOOL };

// Floats become integers by dropping the fraction, and saturate at 64 bits. Integers wrap.
typedef struct {
    NnSize count, from_kind, from_bytes, to_kind, to_bytes;
} NnCast;

// Of the 16-bit floats, with `fraction` bits after the point.
NN_INLINE float nn_widened(uint64_t bits, const int fraction) {
    const int top = (1 << (15 - fraction)) - 1;
    int exponent = (int)(bits >> fraction) & top, digits = (int)bits & ((1 << fraction) - 1);
    float size = exponent == top ? (digits ? NAN : INFINITY)
                 : exponent
                     ? ldexpf((float)(digits + (1 << fraction)), exponent - top / 2 - fraction)
                     : ldexpf((float)digits, 1 - top / 2 - fraction);
    return bits & 0x8000 ? -size : size;
}

NN_INLINE uint64_t nn_narrowed(double real, const int fraction) {
    const int top = (1 << (15 - fraction)) - 1, infinity = top << fraction;
    int exponent = 0, bits = isnan(real) ? 0x7FFF : real != 0 ? infinity : 0;
    if (isfinite(real) && real != 0) {
        (void)frexp(real, &exponent);
        exponent = exponent - 1 > 1 - top / 2 ? exponent - 1 : 1 - top / 2;
        bits = (exponent + top / 2 - 1) * (1 << fraction) +
               (int)rint(ldexp(fabs(real), fraction - exponent));
        bits = bits < infinity ? bits : infinity;
    }
    return (uint64_t)bits | (signbit(real) ? 0x8000U : 0);
}

// Elements travel as their bits, which on a little-endian processor are the low ones.
NN_INLINE double nn_real_of(uint64_t bits, NnSize kind, NnSize bytes) {
    float single;
    double real;
    memcpy(&single, &bits, sizeof single);
    memcpy(&real, &bits, sizeof real);
    if (kind > NN_BRAIN_FLOAT)
        return kind == NN_SIGNED ? (double)(int64_t)bits : (double)bits;
    return bytes == 8 ? real : bytes == 4 ? single : nn_widened(bits, kind == NN_FLOAT ? 10 : 7);
}

NN_INLINE uint64_t nn_bits_of(double real, NnSize kind, NnSize bytes) {
    const double limit = 9223372036854775808.0;
    uint64_t bits = 0;
    float single = (float)real;
    if (kind == NN_BOOL)
        return real != 0;
    if (kind == NN_UNSIGNED && bytes == 8 && real >= limit)
        return real < 2 * limit ? (uint64_t)real : UINT64_MAX;
    if (kind > NN_BRAIN_FLOAT)
        return (uint64_t)(real >= limit   ? INT64_MAX
                          : real < -limit ? INT64_MIN
                          : isnan(real)   ? 0
                                          : (int64_t)real);
    if (bytes == 2)
        return nn_narrowed(real, kind == NN_FLOAT ? 10 : 7);
    if (bytes == 4)
        memcpy(&bits, &single, sizeof single);
    else
        memcpy(&bits, &real, sizeof real);
    return bits;
}

NN_KERNEL void nn_cast(const NnCast *layer, const void *x, void *y, NnShare share) {
    const NnCast cast = *layer;
    uint64_t sign = cast.from_kind == NN_SIGNED ? (uint64_t)1 << (8 * cast.from_bytes - 1) : 0;
    int stays_whole =
        cast.from_kind > NN_BRAIN_FLOAT && cast.to_kind > NN_BRAIN_FLOAT && cast.to_kind != NN_BOOL;
    for (NnSize i = nn_begin(share, cast.count), end = nn_end(share, cast.count); i < end; i++) {
        uint64_t bits = 0;
        NN_EACH (power, 4)
            if (cast.from_bytes == 1 << power)
                memcpy(&bits, (const char *)x + (i << power), (size_t)1 << power);
        bits = cast.from_kind == NN_BOOL ? bits != 0 : (bits ^ sign) - sign;
        if (!stays_whole)
            bits = nn_bits_of(nn_real_of(bits, cast.from_kind, cast.from_bytes), cast.to_kind,
                              cast.to_bytes);
        NN_EACH (power, 4)
            if (cast.to_bytes == 1 << power)
                memcpy((char *)y + (i << power), &bits, (size_t)1 << power);
    }
}
