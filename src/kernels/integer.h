// Arithmetic on quantized numbers, in vectors of NN_LANES 32-bit integers.
#pragma once

#include "kernels/vector.h"

// How int8 or uint8 numbers are stored: the zero point, and the bounds of a result.
typedef struct {
    int32_t zero, low, high;
} NnBytes;

NN_INLINE NnInts nn_widen_some(const int8_t *p, NnSize count) {
    if (NN_LANES == 1 || count >= NN_LANES)
        return nn_widen(p);
#ifdef NN_HAS_MASKS
    return nn_widen_masked(p, count);
#else
    int8_t lanes[NN_LANES] = {0};
    NN_EACH (i, NN_LANES)
        if (i < count)
            lanes[i] = p[i];
    return nn_widen(lanes);
#endif
}

// An operand's form has the bounds of its element.
NN_INLINE int nn_is_unsigned(const NnBytes *form) {
    return NN_USES(NN_UNSIGNED_BYTES) && form->low == 0;
}

// `count` stored numbers of an operand.
NN_INLINE NnInts nn_load_bytes(const int8_t *p, const NnBytes *form, NnSize count) {
    NnInts bytes = nn_widen_some(p, count);
    return NN_USES(NN_UNSIGNED_BYTES)
               ? nn_ints_and(bytes, nn_ints_splat(nn_is_unsigned(form) ? 255 : -1))
               : bytes;
}

NN_INLINE NnInts nn_load_steps(const int8_t *p, const NnBytes *form, NnSize count) {
    return nn_ints_sub(nn_load_bytes(p, form, count), nn_ints_splat(form->zero));
}

// The stored numbers for so many steps from zero.
NN_INLINE NnInts nn_stored(NnInts steps, const NnBytes *form) {
    steps = nn_ints_add(steps, nn_ints_splat(form->zero));
    return nn_ints_min(nn_ints_max(steps, nn_ints_splat(form->low)), nn_ints_splat(form->high));
}

NN_INLINE void nn_narrow_some(int8_t *p, NnInts a, NnSize count) {
    if (NN_LANES == 1 || count >= NN_LANES) {
        nn_narrow(p, a);
        return;
    }
#ifdef NN_HAS_MASKS
    nn_narrow_masked(p, a, count);
#else
    int8_t lanes[NN_LANES];
    nn_narrow(lanes, a);
    for (NnSize i = 0; i < count; i++)
        p[i] = lanes[i];
#endif
}

// a * b / 2 ^ 32 for a positive b, rounded down or to the nearest.
NN_INLINE int32_t nn_high_word(int32_t a, int32_t b, const int rounds) {
#if defined(__GNUC__) && defined(__ARM_FEATURE_SIMD32)
    if (rounds) {
        __asm__("smmulr %0, %0, %1" : "+r"(a) : "r"(b));
        return a;
    }
#elif defined(__thumb__) && !defined(__thumb2__)
    // This processor multiplies only to 32 bits, and its library is slow at 64.
    uint32_t a_low = (uint32_t)a & 0xFFFF, b_low = (uint32_t)b & 0xFFFF;
    int32_t middle = (a >> 16) * (int32_t)b_low + (int32_t)(a_low * b_low >> 16);
    uint32_t carried =
        a_low * (uint32_t)(b >> 16) + ((uint32_t)middle & 0xFFFF) + (rounds ? 0x8000 : 0);
    return (a >> 16) * (b >> 16) + (middle >> 16) + (int32_t)(carried >> 16);
#endif
    return (int32_t)(((int64_t)a * b + (rounds ? INT64_C(1) << 31 : 0)) >> 32);
}

// Takes a sum to another scale: sum * multiplier / 2 ^ 31 * 2 ^ shift. The sum, shifted left by
// shift + 1 if that is positive, must be less than 2 ^ 30 in size.
//
// LiteRT's reference kernels mostly round twice: up after the product, and away from zero after the
// shift. For a dense layer they round once, away from zero.
NN_INLINE int32_t nn_rescale_one(int32_t sum, int32_t multiplier, int32_t shift, const int once) {
    int32_t sign = once ? sum >> 31 : 0, size = (sum ^ sign) - sign;
    if (shift >= 0) {
        size = nn_high_word((int32_t)((uint32_t)size << (shift + 1)), multiplier, 1);
    } else {
        size = nn_high_word(2 * size, multiplier, !once);
        size = (((once ? size : size + (size >> 31)) >> ~shift) + 1) >> 1;
    }
    return (size ^ sign) - sign;
}

// The same for each lane. What doesn't depend on the sum is worked out once, as an NnScale.
#ifdef NN_PRODUCT_BITS
typedef struct {
    NnInts multiplier, left, right; // the last is not positive
} NnScale;

NN_INLINE NnScale nn_scale(NnInts multiplier, NnInts shift, const int once) {
    NnScale scale;
    scale.multiplier = multiplier;
    scale.right = nn_ints_min(shift, nn_ints_splat(-once));
    scale.left = nn_ints_sub(shift, scale.right);
    if (NN_PRODUCT_BITS > 31)
        scale.left = nn_ints_add(scale.left, nn_ints_splat(1));
    return scale;
}

#if NN_PRODUCT_BITS > 31
NN_INLINE NnInts nn_shift_rounded(NnInts a, NnInts bits) {
    NnInts zero = nn_ints_splat(0), count = nn_ints_sub(zero, bits), any = nn_ints_right(bits, 31);
    NnInts half = nn_shift_left(nn_ints_sub(zero, any), nn_ints_add(count, any));
    return nn_shift_right(nn_ints_add(a, half), count);
}
#endif

// Of a negative sum it gives only some number that isn't positive.
NN_INLINE NnInts nn_rescale_positive(NnInts sum, const NnScale *scale, const int once) {
    NnInts product = nn_high_product(nn_shift_left(sum, scale->left), scale->multiplier, !once);
    return nn_shift_rounded(product, scale->right);
}

NN_INLINE NnInts nn_rescale(NnInts sum, const NnScale *scale, const int once) {
    NnInts sign = nn_ints_right(sum, 31);
    if (once) {
        sum = nn_rescale_positive(nn_ints_sub(nn_ints_xor(sum, sign), sign), scale, once);
        return nn_ints_sub(nn_ints_xor(sum, sign), sign);
    }
    NnInts product = nn_high_product(nn_shift_left(sum, scale->left), scale->multiplier, 1);
    sign = nn_ints_and(sign, nn_ints_right(scale->right, 31));
    return nn_shift_rounded(nn_ints_add(product, sign), scale->right);
}
#else
typedef struct {
    int32_t multipliers[NN_LANES], shifts[NN_LANES];
} NnScale;

NN_INLINE NnScale nn_scale(NnInts multiplier, NnInts shift, const int once) {
    NnScale scale;
    nn_ints_store(scale.multipliers, multiplier);
    nn_ints_store(scale.shifts, shift);
    (void)once;
    return scale;
}

NN_INLINE NnInts nn_rescale(NnInts sum, const NnScale *scale, const int once) {
    int32_t lanes[NN_LANES];
    nn_ints_store(lanes, sum);
    NN_EACH (i, NN_LANES)
        lanes[i] = nn_rescale_one(lanes[i], scale->multipliers[i], scale->shifts[i], once);
    return nn_ints_load(lanes);
}

NN_INLINE NnInts nn_rescale_positive(NnInts sum, const NnScale *scale, const int once) {
    return nn_rescale(sum, scale, once);
}
#endif

// One scale for all lanes.
typedef struct {
    int32_t multiplier, shift;
} NnRatio;

NN_INLINE NnInts nn_times_ratio(NnInts sum, NnRatio ratio, const int once) {
    NnScale scale = nn_scale(nn_ints_splat(ratio.multiplier), nn_ints_splat(ratio.shift), once);
    return nn_rescale(sum, &scale, once);
}

// The sum or the difference of two quantized numbers, a and b.
//
// Without a multiplier for y, it is (a * a_factor + b * b_factor + offset) >> the shift of y, on
// the stored numbers. Otherwise it is LiteRT's: both are taken to a finer scale by their own
// ratios, their factors are 1 or -1, and the total is taken to the result's scale.
typedef struct {
    NnBytes a, b, y;
    NnRatio a_ratio, b_ratio, y_ratio;
    int32_t a_factor, b_factor, offset;
} NnSum;

#define NN_FINER (INT32_C(1) << 20)

NN_INLINE NnInts nn_sum(const NnSum *sum, NnInts a, NnInts b) {
    if (sum->y_ratio.multiplier) {
        a = nn_ints_mul(nn_ints_sub(a, nn_ints_splat(sum->a.zero)), nn_ints_splat(NN_FINER));
        b = nn_ints_mul(nn_ints_sub(b, nn_ints_splat(sum->b.zero)), nn_ints_splat(NN_FINER));
        a = nn_times_ratio(a, sum->a_ratio, 0);
        b = nn_times_ratio(b, sum->b_ratio, 0);
    }
    NnInts total = nn_ints_add(nn_ints_mul(a, nn_ints_splat(sum->a_factor)),
                               nn_ints_mul(b, nn_ints_splat(sum->b_factor)));
    if (sum->y_ratio.multiplier)
        return nn_stored(nn_times_ratio(total, sum->y_ratio, 0), &sum->y);
    return nn_stored(
        nn_ints_right(nn_ints_add(total, nn_ints_splat(sum->offset)), (int)sum->y_ratio.shift),
        &sum->y);
}
