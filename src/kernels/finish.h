// From an integer layer's sums to its stored result, with all that is fused into the layer.
#pragma once

#include "kernels/geometry.h"
#include "kernels/integer.h"

// A layer's constants but its weights are one block of bytes, which begins with an int32 bias for
// each channel. The other parts lie so many bytes into it, where 0 stands for an absent one.
//
// A sum is rescaled by an int32 multiplier and a byte of shift, or with NN_ROUNDS_AS_FLOAT by a
// float in the multiplier's place, and is stored as `y`. Then an NnSum may add it, as its `a`, to
// another tensor that is laid out like y. Last, a table may replace it.
typedef struct {
    NnSize rounding;
    NnSize multipliers_at, shifts_at, has_one_scale, sum_at, table_at;
    NnBytes y;
} NnFinish;

// The biases allow for x's zero point. Every weight is `weight_offset` more than its byte.
typedef struct {
    NnGeometry shape;
    NnFinish finish;
    NnBytes x;
    NnSize weight_offset;
} NnConvInt8;

// Sums of `count` channels from `channel` on, for `rows` pixels, which are `y_pitch` apart in y.
typedef struct {
    const int32_t *sums;
    NnSize pitch, y_pitch, rows, count, channel;
    const int8_t *constants, *other;
    int8_t *y;
} NnSums;

// The result is `count` channels from `at` on. If it `is_positive`, no negative sum needs its
// digits.
NN_INLINE void nn_finish_vector(const NnFinish *finish, const NnSums *sums, const NnSum *sum,
                                NnSize at, NnSize count, const int rounding,
                                const int is_positive) {
    const int once = rounding == NN_ROUNDS_ONCE;
    const int32_t *multipliers =
        (const int32_t *)(const void *)(sums->constants + finish->multipliers_at);
    const int8_t *shifts = sums->constants + finish->shifts_at;
    NnSize channel = sums->channel + at;
    NnScale scale;
    NnVector factor = nn_splat(0);
    if (rounding == NN_ROUNDS_AS_FLOAT)
        factor = nn_load((const float *)(const void *)multipliers + channel);
    else if (finish->has_one_scale)
        scale = nn_scale(nn_ints_splat(*multipliers), nn_ints_splat(*shifts), once);
    else
        scale = nn_scale(nn_ints_load(multipliers + channel),
                         nn_widen_some(shifts + channel, count), once);
    const int32_t *from = sums->sums + at;
    for (NnSize left = sums->rows; left > 0; left--, from += sums->pitch, at += sums->y_pitch) {
        NnInts total = nn_ints_load(from);
        total = rounding == NN_ROUNDS_AS_FLOAT
                    ? nn_ints_nearest(nn_mul(nn_floats_of(total), factor))
                : is_positive ? nn_rescale_positive(total, &scale, once)
                              : nn_rescale(total, &scale, once);
        total = nn_stored(total, &finish->y);
        if (sum)
            total = nn_sum(sum, total, nn_load_bytes(sums->other + at, &sum->b, count));
        nn_narrow_some(sums->y + at, total, count);
    }
}

NN_INLINE int32_t nn_within_byte(int32_t a) {
#if defined(__GNUC__) && defined(__ARM_FEATURE_SAT) && !defined(__aarch64__)
    __asm__("ssat %0, #8, %0" : "+r"(a));
    return a;
#else
    return nn_within(a, INT8_MIN, INT8_MAX);
#endif
}

// One channel of a layer without vectors. `is_usual` says that its shift is negative, and that the
// result may be any int8, for which many processors have an instruction.
NN_INLINE void nn_finish_channel(const NnFinish *finish, const NnSums *sums, NnSize at,
                                 int32_t multiplier, int32_t shift, const int once,
                                 const int is_usual) {
    const int32_t *from = sums->sums + at;
    int8_t *y = sums->y + at;

    for (NnSize left = sums->rows;; from += sums->pitch, y += sums->y_pitch) {
        int32_t stored = nn_rescale_one(*from, multiplier, shift, once) + finish->y.zero;
        *y = (int8_t)(is_usual ? nn_within_byte(stored)
                               : nn_within(stored, finish->y.low, finish->y.high));
        if (--left == 0)
            return;
    }
}

NN_INLINE void nn_finish_plainly(const NnFinish *finish, const NnSums *sums, const int once) {
    const NnSize step = !finish->has_one_scale;
    const int32_t *multiplier =
        (const int32_t *)(const void *)(sums->constants + finish->multipliers_at) +
        step * sums->channel;
    const int8_t *shift = sums->constants + finish->shifts_at + step * sums->channel;
    const int32_t usual_below = finish->y.low == INT8_MIN && finish->y.high == INT8_MAX ? 0 : -128;
    for (NnSize at = 0; at < sums->count; at++, multiplier += step, shift += step)
        if (*shift < 0 && *shift < usual_below)
            nn_finish_channel(finish, sums, at, *multiplier, *shift, once, 1);
        else
            nn_finish_channel(finish, sums, at, *multiplier, *shift, once, 0);
}

NN_INLINE void nn_finish_as(const NnFinish *given, const NnSums *given_sums, const int rounding) {
    const NnFinish finish = *given; // copies, which storing bytes can't change
    const NnSums sums = *given_sums;
    if (NN_USES(NN_SUMS) && finish.sum_at) {
        const NnSum sum = *(const NnSum *)(const void *)(sums.constants + finish.sum_at);
        NN_OVER_VECTORS(sums.count, nn_finish_vector(&finish, &sums, &sum, at, count, rounding, 0));
    } else if (NN_LANES == 1 && rounding != NN_ROUNDS_AS_FLOAT) {
        nn_finish_plainly(&finish, &sums, rounding == NN_ROUNDS_ONCE);
    } else if (rounding == NN_ROUNDS_TWICE && finish.y.low >= finish.y.zero) {
        NN_OVER_VECTORS(sums.count, nn_finish_vector(&finish, &sums, NULL, at, count, rounding, 1));
    } else {
        NN_OVER_VECTORS(sums.count, nn_finish_vector(&finish, &sums, NULL, at, count, rounding, 0));
    }
}

// Whole vectors of sums and multipliers are loaded, so both need room behind them.
NN_KERNEL void nn_finish(const NnFinish *finish, const NnSums *sums) {
    if (NN_USES(NN_ROUNDS_TWICE) && finish->rounding == NN_ROUNDS_TWICE)
        nn_finish_as(finish, sums, NN_ROUNDS_TWICE);
    else if (NN_USES(NN_ROUNDS_ONCE) && finish->rounding == NN_ROUNDS_ONCE)
        nn_finish_as(finish, sums, NN_ROUNDS_ONCE);
    else if (NN_USES(NN_ROUNDS_AS_FLOAT))
        nn_finish_as(finish, sums, NN_ROUNDS_AS_FLOAT);
    if (NN_USES(NN_TABLES) && finish->table_at) {
        const NnSize joined = sums->y_pitch == sums->count ? sums->rows : 1;
        uint8_t *y = (uint8_t *)sums->y;
        nn_look_up((const uint8_t *)sums->constants + finish->table_at, y, sums->y_pitch, y,
                   sums->y_pitch, joined > 1 ? 1 : sums->rows, joined * sums->count);
    }
}

NN_INLINE void nn_aim_sums(NnSums *sums, const void *other, void *y, NnSize at, NnSize channel,
                           NnSize count) {
    sums->other = other ? (const int8_t *)other + at : NULL;
    sums->y = (int8_t *)y + at;
    sums->channel = channel;
    sums->count = count;
}
