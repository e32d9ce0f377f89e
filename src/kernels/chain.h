// A chain of elementwise steps on floats. A layer applies it to each piece of its result while that
// is still in the first cache, and nn_chain applies it to a tensor by itself.
#pragma once

#include "kernels/functions.h"
#include "kernels/geometry.h"

// Where a step's second operand is. A row of constants has a number for each channel.
enum { NN_FROM_NUMBER, NN_FROM_CONSTANTS, NN_FROM_OTHER };

// The result is clamped afterwards. NN_STEP_AFFINE multiplies by one row of constants, and adds
// the one that lies `second` further on.
typedef struct {
    NnSize kind, source, offset, second;
    float alpha, beta, low, high;
} NnStep;

enum { NN_MOST_STEPS = 6 };

typedef struct {
    NnSize count;
    NnStep steps[NN_MOST_STEPS];
} NnChain;

// `rows` rows of `count` channels. The constants are at the first of those channels.
typedef struct {
    const float *x, *other, *constants;
    float *y;
    NnSize rows, count, x_pitch, other_pitch, y_pitch;
} NnPatch;

// `formula` computes a vector from `x`.
#define NN_FOR_STEP(name, formula)                                                                 \
    if (NN_USES(name) && step.kind == (name))                                                      \
        for (NnSize row = 0; row < patch.rows; row++)                                              \
            for (NnSize at = 0, count = patch.count; count > 0;                                    \
                 at += NN_LANES, count -= NN_LANES) {                                              \
                NnVector x = nn_load_some(patch.x + row * patch.x_pitch + at, count);              \
                nn_store_some(patch.y + row * patch.y_pitch + at,                                  \
                              nn_clamp(formula, step.low, step.high), count);                      \
            }

#define NN_SECOND (operand ? nn_load_some(operand + row * pitch + at, count) : nn_splat(step.alpha))

// y may be x. It may be the other tensor only if no step but the first reads that.
NN_KERNEL void nn_apply(const NnChain *chain, const NnPatch *given) {
    NnPatch patch = *given;
    for (NnSize i = 0; i < chain->count; i++, patch.x = patch.y, patch.x_pitch = patch.y_pitch) {
        const NnStep step = chain->steps[i];
        const float *operand = step.source == NN_FROM_OTHER       ? patch.other
                               : step.source == NN_FROM_CONSTANTS ? patch.constants + step.offset
                                                                  : NULL;
        const NnSize pitch = step.source == NN_FROM_OTHER ? patch.other_pitch : 0;
        // clang-format off
        NN_FOR_STEP(NN_STEP_CLIP, x)
        NN_FOR_STEP(NN_STEP_ABS, nn_absolute(x))
        NN_FOR_STEP(NN_STEP_NEGATE, nn_negated(x))
        NN_FOR_STEP(NN_STEP_SQRT, nn_root(x))
        NN_FOR_STEP(NN_STEP_RSQRT, nn_div(nn_splat(1), nn_root(x)))
        NN_FOR_STEP(NN_STEP_EXP, nn_exp(x))
        NN_FOR_STEP(NN_STEP_TANH, nn_tanh(x))
        NN_FOR_STEP(NN_STEP_ERF, nn_erf(x))
        NN_FOR_STEP(NN_STEP_SIGMOID, nn_sigmoid(x))
        NN_FOR_STEP(NN_STEP_HARD_SIGMOID, nn_hard_sigmoid(x, step.alpha, step.beta))
        NN_FOR_STEP(NN_STEP_HARD_SWISH, nn_mul(x, nn_hard_sigmoid(x, 1.0F / 6, 0.5F)))
        NN_FOR_STEP(NN_STEP_SILU, nn_sigmoid_times(x, x))
        NN_FOR_STEP(NN_STEP_MISH, nn_mish(x))
        NN_FOR_STEP(NN_STEP_GELU, nn_gelu(x))
        NN_FOR_STEP(NN_STEP_GELU_BY_TANH, nn_gelu_by_tanh(x))
        NN_FOR_STEP(NN_STEP_ADD, nn_add(x, NN_SECOND))
        NN_FOR_STEP(NN_STEP_SUBTRACT, nn_sub(x, NN_SECOND))
        NN_FOR_STEP(NN_STEP_SUBTRACT_FROM, nn_sub(NN_SECOND, x))
        NN_FOR_STEP(NN_STEP_MULTIPLY, nn_mul(x, NN_SECOND))
        NN_FOR_STEP(NN_STEP_DIVIDE, nn_div(x, NN_SECOND))
        NN_FOR_STEP(NN_STEP_LEAKY, nn_leaky(x, NN_SECOND))
        NN_FOR_STEP(NN_STEP_AFFINE, nn_fma(x, NN_SECOND, nn_load_some(patch.constants + step.second + at, count)))
        // clang-format on
    }
}

// What follows a layer: y = chain(clamp(sum + other)), where the other tensor is laid out like y.
// If it isn't added, a step of the chain may read it. A chain needs all pixels of y evenly apart.
typedef struct {
    NnSize adds_other;
    float low, high;
    NnChain chain;
} NnEpilogue;

// The chain, on `rows` pixels of `count` channels that start `at` elements into y.
NN_INLINE void nn_follow(const NnEpilogue *epilogue, const float *constants, const float *other,
                         float *y, NnSize at, NnSize channel, NnSize rows, NnSize count,
                         NnSize pitch) {
    if (!((NN_FEATURES) & ((UINT32_C(1) << NN_ROUNDS_TWICE) - 1)) || !epilogue->chain.count)
        return;
    NnPatch patch = {y + at,
                     other ? other + at : NULL,
                     constants ? constants + channel : NULL,
                     y + at,
                     rows,
                     count,
                     pitch,
                     pitch,
                     pitch};
    nn_apply(&epilogue->chain, &patch);
}

// The geometry has one row of pixels, with `outputs` channels.
typedef struct {
    NnGeometry shape;
    NnSize other_pitch;
    NnChain chain;
} NnChained;

NN_KERNEL void nn_chain(const NnChained *layer, const float *x, const float *constants,
                        const float *other, float *y, NnShare share) {
    enum { PIECE = 2048 };
    const NnGeometry *shape = &layer->shape;
    NnSize rows = nn_blocks(PIECE, shape->outputs), across = nn_blocks(shape->outputs, PIECE);
    NnShare whole = {0, 1}, by_row = shape->width.output > across ? share : whole;
    NnShare by_column = shape->width.output > across ? whole : share;
    NnSize end = nn_end(by_row, shape->width.output);
    for (NnSize row = nn_begin(by_row, shape->width.output); row < end; row += rows)
        for (NnSize i = nn_begin(by_column, across); i < nn_end(by_column, across); i++) {
            NnSize at = i * PIECE;
            NnPatch patch = {x + row * shape->x.pixel + at,
                             other ? other + row * layer->other_pitch + at : NULL,
                             constants ? constants + at : NULL,
                             y + row * shape->y.pixel + at,
                             nn_least(rows, end - row),
                             nn_least(shape->outputs - at, PIECE),
                             shape->x.pixel,
                             layer->other_pitch,
                             shape->y.pixel};
            nn_apply(&layer->chain, &patch);
        }
}
