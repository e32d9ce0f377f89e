// Elementwise operators, means and softmax on quantized bytes. Only the conversions use floats.
#pragma once

#include "kernels/integer.h"
#include "kernels/walk.h"

typedef struct {
    NnSize count;
    NnBytes form;
    float scale;
} NnQuantize;

NN_KERNEL void nn_quantize(const NnQuantize *layer, const float *x, void *y, NnShare share) {
    const NnBytes form = layer->form;
    const NnVector scale = nn_splat(layer->scale);
    NnSize first = nn_begin(share, layer->count), total = nn_end(share, layer->count) - first;
    NN_OVER_VECTORS(total, {
        NnVector steps = nn_clamp(nn_div(nn_load_some(x + first + at, count), scale), -512, 512);
        nn_narrow_some((int8_t *)y + first + at, nn_stored(nn_ints_nearest(steps), &form), count);
    });
}

NN_KERNEL void nn_dequantize(const NnQuantize *layer, const void *x, float *y, NnShare share) {
    const NnBytes form = layer->form;
    const NnVector scale = nn_splat(layer->scale);
    NnSize first = nn_begin(share, layer->count), total = nn_end(share, layer->count) - first;
    NN_OVER_VECTORS(total, {
        NnInts steps = nn_load_steps((const int8_t *)x + first + at, &form, count);
        nn_store_some(y + first + at, nn_mul(nn_floats_of(steps), scale), count);
    });
}

// As NnZip. A product has only the forms and the ratio of y, and a way to round.
typedef struct {
    NnWalk walk;
    NnSum sum;
    NnSize rounding;
    float factor; // the ratio again, for NN_ROUNDS_AS_FLOAT
} NnZipBytes;

NN_INLINE NnInts nn_bytes_or_repeat(const int8_t *p, const NnBytes *form, NnSize stride, NnSize at,
                                    NnSize count) {
    return stride ? nn_load_bytes(p + at, form, count)
                  : nn_ints_splat(nn_is_unsigned(form) ? (uint8_t)*p : *p);
}

NN_INLINE NnInts nn_product(const NnSum *forms, NnInts a, NnInts b) {
    return nn_ints_mul(nn_ints_sub(a, nn_ints_splat(forms->a.zero)),
                       nn_ints_sub(b, nn_ints_splat(forms->b.zero)));
}

// `formula` computes stored numbers from `a` and `b`.
#define NN_BYTE_ZIP(formula)                                                                       \
    NN_OVER_RUNS(                                                                                  \
        int8_t, &layer->walk, share, first, second, y,                                             \
        NN_OVER_VECTORS(total, NnInts a = nn_bytes_or_repeat(p, &sum.a, a_step, at, count);        \
                        NnInts b = nn_bytes_or_repeat(q, &sum.b, b_step, at, count);               \
                        nn_narrow_some(result + at, formula, count)))

NN_KERNEL void nn_zip_sum_int8(const NnZipBytes *layer, const void *first, const void *second,
                               void *y, NnShare share) {
    const NnSize a_step = layer->walk.a[0], b_step = layer->walk.b[0];
    const NnSum sum = layer->sum;
    NN_BYTE_ZIP(nn_sum(&sum, a, b));
}

NN_KERNEL void nn_zip_multiply_int8(const NnZipBytes *layer, const void *first, const void *second,
                                    void *y, NnShare share) {
    const NnSize a_step = layer->walk.a[0], b_step = layer->walk.b[0];
    const NnSum sum = layer->sum;
    if (NN_USES(NN_ROUNDS_AS_FLOAT) && layer->rounding == NN_ROUNDS_AS_FLOAT) {
        const NnVector factor = nn_splat(layer->factor);
        NN_BYTE_ZIP(nn_stored(nn_ints_nearest(nn_mul(nn_floats_of(nn_product(&sum, a, b)), factor)),
                              &sum.y));
        return;
    }
    NN_EACH (once, 2)
        if (NN_USES(NN_ROUNDS_TWICE + once) && layer->rounding == NN_ROUNDS_TWICE + once) {
            const NnScale scale = nn_scale(nn_ints_splat(sum.y_ratio.multiplier),
                                           nn_ints_splat(sum.y_ratio.shift), (int)once);
            NN_BYTE_ZIP(nn_stored(nn_rescale(nn_product(&sum, a, b), &scale, (int)once), &sum.y));
        }
}

// x is [outer, length, inner] and y is [outer, inner]. The ratio takes a sum to the result.
typedef struct {
    NnSize outer, length, inner, rounds_once;
    NnBytes x, y;
    NnRatio ratio;
} NnReduceBytes;

NN_KERNEL void nn_reduce_int8(const NnReduceBytes *given, const void *x, void *y, NnShare share) {
    const NnReduceBytes layer = *given;
    NnSize vectors = nn_blocks(layer.inner, NN_LANES), total = layer.outer * vectors;
    for (NnSize i = nn_begin(share, total), end = nn_end(share, total); i < end; i++) {
        NnSize outer = i / vectors, at = i % vectors * NN_LANES, count = layer.inner - at;
        const int8_t *from = (const int8_t *)x + outer * layer.length * layer.inner + at;
        NnInts sum = nn_ints_splat(-layer.x.zero * (int32_t)layer.length);
        for (NnSize j = 0; j < layer.length; j++)
            sum = nn_ints_add(sum, nn_load_bytes(from + j * layer.inner, &layer.x, count));
        sum = layer.rounds_once ? nn_times_ratio(sum, layer.ratio, 1)
                                : nn_times_ratio(sum, layer.ratio, 0);
        nn_narrow_some((int8_t *)y + outer * layer.inner + at, nn_stored(sum, &layer.y), count);
    }
}
