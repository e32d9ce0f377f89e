// Vectors of NN_LANES floats, for the instructions that the compiler may use.
#pragma once

// The first that applies is taken, so their order matters.
// clang-format off
#include "kernels/isa/avx512.h"
#include "kernels/isa/avx2.h"
#include "kernels/isa/sse2.h"
#include "kernels/isa/neon.h"
#include "kernels/isa/wasm.h"
#include "kernels/isa/helium.h"
#include "kernels/isa/dsp.h"
#include "kernels/isa/portable.h"
// clang-format on

// nn_load_some and nn_store_some touch no more than `count` floats, which is positive. Missing
// lanes load as zero.
NN_INLINE NnVector nn_load_some(const float *p, NnSize count) {
    if (NN_LANES == 1 || count >= NN_LANES)
        return nn_load(p);
#if defined(NN_HAS_MASKS) || defined(NN_AVX2)
    return nn_load_masked(p, count);
#else
    float lanes[NN_LANES] = {0};
    NN_EACH (i, NN_LANES)
        if (i < count)
            lanes[i] = p[i];
    return nn_load(lanes);
#endif
}

NN_INLINE void nn_store_some(float *p, NnVector a, NnSize count) {
    if (NN_LANES == 1 || count >= NN_LANES) {
        nn_store(p, a);
        return;
    }
#ifdef NN_HAS_MASKS
    nn_store_masked(p, a, count);
#else
    float lanes[NN_LANES];
    nn_store(lanes, a);
    NN_EACH (step, NN_LANES == 8 ? 3 : NN_LANES / 2) {
        NnSize piece = NN_LANES >> (step + 1), done = count & -2 * piece;
        if (count & piece)
            memcpy(p + done, lanes + done, (size_t)piece * sizeof(float));
    }
#endif
}

NN_INLINE NnVector nn_clamp(NnVector a, float low, float high) {
    return nn_min(nn_splat(high), nn_max(nn_splat(low), a));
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

// A register tile is so many pixels by so many vectors of output channels.
#define NN_TILE_ROWS (NN_LANES == 16 ? 8 : NN_REGISTERS < 16 ? 4 : 6)
#define NN_TILE_VECTORS (NN_LANES == 16 ? 3 : NN_REGISTERS == 32 ? 4 : 2)
