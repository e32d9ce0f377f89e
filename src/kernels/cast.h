// Conversions between elements.
#pragma once

#include "kernels/common.h"

enum { NN_FLOAT, NN_BRAIN_FLOAT, NN_SIGNED, NN_UNSIGNED, NN_BOOL };

// Floats become integers by dropping the fraction, and saturate at 64 bits. Integers wrap.
typedef struct {
    NnSize count, from_kind, from_bytes, to_kind, to_bytes;
} NnCast;

NN_INLINE float nn_float_of_bits(uint32_t bits) {
    float real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

// Of the 16-bit floats, with `fraction` bits after the point.
NN_INLINE float nn_widened(uint64_t bits, const int fraction) {
    const uint32_t top = (1U << (15 - fraction)) - 1, size = (uint32_t)bits & 0x7FFF;
    uint32_t moved = size << (23 - fraction);
    float real = size >> fraction == top
                     ? nn_float_of_bits(moved | 0x7F800000)
                     : nn_float_of_bits(moved) * nn_float_of_bits((254 - top / 2) << 23);
    return bits & 0x8000 ? -real : real;
}

// Rounds to the nearest, and ties to even.
NN_INLINE uint64_t nn_narrowed(double real, const int fraction) {
    const int64_t top = (1 << (15 - fraction)) - 1, infinity = top << fraction,
                  one = INT64_C(1) << 52;
    int64_t bits;
    memcpy(&bits, &real, sizeof bits);
    int64_t exponent = (bits >> 52 & 0x7FF) - 1023 + top / 2, digits = (bits & (one - 1)) | one;
    int64_t shift = 52 - fraction + (exponent > 0 ? 0 : exponent > -20 ? 1 - exponent : 21);
    int64_t size =
        shift > 54 ? 0
                   : (digits + (INT64_C(1) << (shift - 1)) - 1 + (digits >> shift & 1)) >> shift;
    size += exponent > 0 ? (exponent - 1) << fraction : 0;
    return (uint64_t)(isnan(real)       ? 0x7FFF
                      : size < infinity ? size
                                        : infinity) |
           (bits < 0 ? 0x8000U : 0);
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

NN_INLINE void nn_cast_as(const NnCast cast, const void *x, void *y, NnShare share) {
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

// Images and masks become float32 in bulk, so those two get a loop of their own.
NN_KERNEL void nn_cast(const NnCast *layer, const void *x, void *y, NnShare share) {
    NN_EACH (is_bool, 2) {
        NnCast common = {layer->count, is_bool ? NN_BOOL : NN_UNSIGNED, 1, NN_FLOAT, 4};
        if (memcmp(layer, &common, sizeof common) == 0) {
            nn_cast_as(common, x, y, share);
            return;
        }
    }
    nn_cast_as(*layer, x, y, share);
}
