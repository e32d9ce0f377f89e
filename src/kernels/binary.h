// Functions of two broadcast operands. The result may be an operand that is laid out like it.
#pragma once

#include "kernels/functions.h"
#include "kernels/walk.h"

// The result is dense. Vector kernels clamp it, and need innermost strides of 0 or 1.
typedef struct {
    NnWalk walk;
    float low, high;
} NnZip;

NN_INLINE NnVector nn_load_or_repeat(const float *p, NnSize stride, NnSize at, NnSize count) {
    return stride ? nn_load_some(p + at, count) : nn_splat(*p);
}

// `formula` computes a vector from `a` and `b`.
#define NN_VECTOR_ZIP(name, formula)                                                               \
    NN_KERNEL void name(const NnZip *layer, const float *first, const float *second, float *y,     \
                        NnShare share) {                                                           \
        const NnSize a_step = layer->walk.a[0], b_step = layer->walk.b[0];                         \
        const float low = layer->low, high = layer->high;                                          \
        NN_OVER_RUNS(                                                                              \
            float, &layer->walk, share, first, second, y,                                          \
            NN_OVER_VECTORS(total, NnVector a = nn_load_or_repeat(p, a_step, at, count);           \
                            NnVector b = nn_load_or_repeat(q, b_step, at, count);                  \
                            nn_store_some(result + at, nn_clamp(formula, low, high), count)));     \
    }

// `formula` computes a number from `a` and `b`.
#define NN_SCALAR_ZIP(name, Type, Result, formula)                                                 \
    NN_KERNEL void name(const NnZip *layer, const Type first[], const Type second[], Result y[],   \
                        NnShare share) {                                                           \
        NnRun run;                                                                                 \
        NN_EACH_RUN (run, &layer->walk, share)                                                     \
            for (NnSize i = 0; i < run.count; i++) {                                               \
                Type a = first[run.a + i * layer->walk.a[0]];                                      \
                Type b = second[run.b + i * layer->walk.b[0]];                                     \
                y[run.y + i] = (Result)(formula);                                                  \
            }                                                                                      \
    }

NN_INLINE float nn_modulo(float a, float b) {
    float rest = fmodf(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// Integers wrap, and a division by zero gives zero.
NN_INLINE int64_t nn_quotient(int64_t a, int64_t b) {
    return b == -1 ? (int64_t)(0 - (uint64_t)a) : b ? a / b : 0;
}

NN_INLINE int64_t nn_rest(int64_t a, int64_t b) {
    return b == -1 || b == 0 ? 0 : a % b;
}

// Whether truncating a / b rounds it up.
NN_INLINE int nn_rounds_up(int64_t a, int64_t b) {
    return nn_rest(a, b) != 0 && (a < 0) != (b < 0);
}

NN_INLINE uint64_t nn_whole_power(int64_t base, int64_t exponent) {
    uint64_t power = exponent >= 0 || base == 1 || base == -1, factor = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, factor *= factor)
        power *= bits & 1 ? factor : 1;
    return power;
}

// clang-format off
NN_VECTOR_ZIP(nn_zip_add, nn_add(a, b))
NN_VECTOR_ZIP(nn_zip_subtract, nn_sub(a, b))
NN_VECTOR_ZIP(nn_zip_multiply, nn_mul(a, b))
NN_VECTOR_ZIP(nn_zip_divide, nn_div(a, b))
NN_VECTOR_ZIP(nn_zip_minimum, nn_min(b, a))
NN_VECTOR_ZIP(nn_zip_maximum, nn_max(b, a))
NN_VECTOR_ZIP(nn_zip_squared_difference, nn_mul(nn_sub(a, b), nn_sub(a, b)))
NN_VECTOR_ZIP(nn_zip_prelu, nn_leaky(a, b))
NN_SCALAR_ZIP(nn_zip_remainder, float, float, fmodf(a, b))
NN_SCALAR_ZIP(nn_zip_floor_divide, float, float, floorf(a / b))
NN_SCALAR_ZIP(nn_zip_floor_modulo, float, float, nn_modulo(a, b))
NN_SCALAR_ZIP(nn_zip_power, float, float, b == 2 ? a * a : powf(a, b))
NN_SCALAR_ZIP(nn_zip_atan2, float, float, atan2f(a, b))
NN_SCALAR_ZIP(nn_zip_equal, float, uint8_t, a == b)
NN_SCALAR_ZIP(nn_zip_not_equal, float, uint8_t, a != b)
NN_SCALAR_ZIP(nn_zip_less, float, uint8_t, a < b)
NN_SCALAR_ZIP(nn_zip_less_equal, float, uint8_t, a <= b)
NN_SCALAR_ZIP(nn_zip_add_float64, double, double, a + b)
NN_SCALAR_ZIP(nn_zip_subtract_float64, double, double, a - b)
NN_SCALAR_ZIP(nn_zip_multiply_float64, double, double, a * b)
NN_SCALAR_ZIP(nn_zip_divide_float64, double, double, a / b)
NN_SCALAR_ZIP(nn_zip_remainder_float64, double, double, fmod(a, b))
NN_SCALAR_ZIP(nn_zip_power_float64, double, double, pow(a, b))
NN_SCALAR_ZIP(nn_zip_minimum_float64, double, double, a < b || isnan(a) ? a : b)
NN_SCALAR_ZIP(nn_zip_maximum_float64, double, double, a > b || isnan(a) ? a : b)
NN_SCALAR_ZIP(nn_zip_atan2_float64, double, double, atan2(a, b))
NN_SCALAR_ZIP(nn_zip_equal_float64, double, uint8_t, a == b)
NN_SCALAR_ZIP(nn_zip_not_equal_float64, double, uint8_t, a != b)
NN_SCALAR_ZIP(nn_zip_less_float64, double, uint8_t, a < b)
NN_SCALAR_ZIP(nn_zip_less_equal_float64, double, uint8_t, a <= b)
NN_SCALAR_ZIP(nn_zip_add_int64, int64_t, int64_t, (uint64_t)a + (uint64_t)b)
NN_SCALAR_ZIP(nn_zip_subtract_int64, int64_t, int64_t, (uint64_t)a - (uint64_t)b)
NN_SCALAR_ZIP(nn_zip_multiply_int64, int64_t, int64_t, (uint64_t)a * (uint64_t)b)
NN_SCALAR_ZIP(nn_zip_divide_int64, int64_t, int64_t, nn_quotient(a, b))
NN_SCALAR_ZIP(nn_zip_remainder_int64, int64_t, int64_t, nn_rest(a, b))
NN_SCALAR_ZIP(nn_zip_floor_divide_int64, int64_t, int64_t, nn_quotient(a, b) - nn_rounds_up(a, b))
NN_SCALAR_ZIP(nn_zip_floor_modulo_int64, int64_t, int64_t, nn_rest(a, b) + b * nn_rounds_up(a, b))
NN_SCALAR_ZIP(nn_zip_power_int64, int64_t, int64_t, nn_whole_power(a, b))
NN_SCALAR_ZIP(nn_zip_minimum_int64, int64_t, int64_t, a < b ? a : b)
NN_SCALAR_ZIP(nn_zip_maximum_int64, int64_t, int64_t, a > b ? a : b)
NN_SCALAR_ZIP(nn_zip_and_int64, int64_t, int64_t, a & b)
NN_SCALAR_ZIP(nn_zip_or_int64, int64_t, int64_t, a | b)
NN_SCALAR_ZIP(nn_zip_xor_int64, int64_t, int64_t, a ^ b)
NN_SCALAR_ZIP(nn_zip_shift_left_int64, int64_t, int64_t, (uint64_t)b < 64 ? (uint64_t)a << b : 0)
NN_SCALAR_ZIP(nn_zip_shift_right_int64, int64_t, int64_t, a >> ((uint64_t)b < 64 ? b : 63))
NN_SCALAR_ZIP(nn_zip_equal_int64, int64_t, uint8_t, a == b)
NN_SCALAR_ZIP(nn_zip_not_equal_int64, int64_t, uint8_t, a != b)
NN_SCALAR_ZIP(nn_zip_less_int64, int64_t, uint8_t, a < b)
NN_SCALAR_ZIP(nn_zip_less_equal_int64, int64_t, uint8_t, a <= b)
NN_SCALAR_ZIP(nn_zip_and_bool, uint8_t, uint8_t, a && b)
NN_SCALAR_ZIP(nn_zip_or_bool, uint8_t, uint8_t, a || b)
NN_SCALAR_ZIP(nn_zip_xor_bool, uint8_t, uint8_t, !a != !b)
// clang-format on
