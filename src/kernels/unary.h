// Functions of one operand, element by element. The result may be the operand itself. Those of
// floats that have a form on vectors are in chain.h.
#pragma once

#include "kernels/vector.h"

typedef struct {
    NnSize count;
    float alpha, beta; // an activation's constants
} NnMap;

// `formula` computes a number from `x`.
#define NN_SCALAR_MAP(name, Type, formula)                                                         \
    NN_KERNEL void name(const NnMap *layer, const Type from[], Type y[], NnShare share) {          \
        NnSize end = nn_end(share, layer->count);                                                  \
        for (NnSize i = nn_begin(share, layer->count); i < end; i++) {                             \
            Type x = from[i];                                                                      \
            y[i] = (Type)(formula);                                                                \
        }                                                                                          \
    }

// clang-format off
NN_SCALAR_MAP(nn_map_sign, float, x > 0 ? 1 : x < 0 ? -1 : x)
NN_SCALAR_MAP(nn_map_floor, float, floorf(x))
NN_SCALAR_MAP(nn_map_ceil, float, ceilf(x))
NN_SCALAR_MAP(nn_map_round, float, rintf(x))
NN_SCALAR_MAP(nn_map_log, float, logf(x))
NN_SCALAR_MAP(nn_map_sin, float, sinf(x))
NN_SCALAR_MAP(nn_map_cos, float, cosf(x))
NN_SCALAR_MAP(nn_map_tan, float, tanf(x))
NN_SCALAR_MAP(nn_map_asin, float, asinf(x))
NN_SCALAR_MAP(nn_map_acos, float, acosf(x))
NN_SCALAR_MAP(nn_map_atan, float, atanf(x))
NN_SCALAR_MAP(nn_map_sinh, float, sinhf(x))
NN_SCALAR_MAP(nn_map_cosh, float, coshf(x))
NN_SCALAR_MAP(nn_map_asinh, float, asinhf(x))
NN_SCALAR_MAP(nn_map_acosh, float, acoshf(x))
NN_SCALAR_MAP(nn_map_atanh, float, atanhf(x))
NN_SCALAR_MAP(nn_map_softplus, float, (x > 0 ? x : 0) + log1pf(expf(-fabsf(x))))
NN_SCALAR_MAP(nn_map_elu, float, layer->beta * (x < 0 ? layer->alpha * expm1f(x) : x))
NN_SCALAR_MAP(nn_map_abs_float64, double, fabs(x))
NN_SCALAR_MAP(nn_map_negate_float64, double, -x)
NN_SCALAR_MAP(nn_map_sign_float64, double, x > 0 ? 1 : x < 0 ? -1 : x)
NN_SCALAR_MAP(nn_map_floor_float64, double, floor(x))
NN_SCALAR_MAP(nn_map_ceil_float64, double, ceil(x))
NN_SCALAR_MAP(nn_map_round_float64, double, rint(x))
NN_SCALAR_MAP(nn_map_sqrt_float64, double, sqrt(x))
NN_SCALAR_MAP(nn_map_exp_float64, double, exp(x))
NN_SCALAR_MAP(nn_map_log_float64, double, log(x))
NN_SCALAR_MAP(nn_map_sin_float64, double, sin(x))
NN_SCALAR_MAP(nn_map_cos_float64, double, cos(x))
NN_SCALAR_MAP(nn_map_tan_float64, double, tan(x))
NN_SCALAR_MAP(nn_map_asin_float64, double, asin(x))
NN_SCALAR_MAP(nn_map_acos_float64, double, acos(x))
NN_SCALAR_MAP(nn_map_atan_float64, double, atan(x))
NN_SCALAR_MAP(nn_map_sinh_float64, double, sinh(x))
NN_SCALAR_MAP(nn_map_cosh_float64, double, cosh(x))
NN_SCALAR_MAP(nn_map_tanh_float64, double, tanh(x))
NN_SCALAR_MAP(nn_map_asinh_float64, double, asinh(x))
NN_SCALAR_MAP(nn_map_acosh_float64, double, acosh(x))
NN_SCALAR_MAP(nn_map_atanh_float64, double, atanh(x))
NN_SCALAR_MAP(nn_map_erf_float64, double, erf(x))
NN_SCALAR_MAP(nn_map_abs_int64, int64_t, x < 0 ? 0 - (uint64_t)x : (uint64_t)x)
NN_SCALAR_MAP(nn_map_negate_int64, int64_t, 0 - (uint64_t)x)
NN_SCALAR_MAP(nn_map_sign_int64, int64_t, (x > 0) - (x < 0))
NN_SCALAR_MAP(nn_map_not_int64, int64_t, ~x)
NN_SCALAR_MAP(nn_map_not_bool, uint8_t, !x)
// clang-format on

typedef struct {
    NnSize rows, count, x_pitch, y_pitch;
} NnLookup;

// Any function of a quantized byte, from a table of its 256 values.
NN_KERNEL void nn_lookup(const NnLookup *layer, const void *x, const void *table, void *y,
                         NnShare share) {
    NnShare whole = {0, 1}, by_row = layer->rows > 1 ? share : whole,
            by_byte = layer->rows > 1 ? whole : share;
    NnSize row = nn_begin(by_row, layer->rows), first = nn_begin(by_byte, layer->count);
    nn_look_up((const uint8_t *)table, (const uint8_t *)x + row * layer->x_pitch + first,
               layer->x_pitch, (uint8_t *)y + row * layer->y_pitch + first, layer->y_pitch,
               nn_end(by_row, layer->rows) - row, nn_end(by_byte, layer->count) - first);
}
