// Elementwise operators on quantized bytes, which compute in float32.
#pragma once

#include "kernels/integer.h"
#include "kernels/walk.h"

typedef struct {
    NnSize count;
    NnBytes form;
} NnQuantize;

NN_KERNEL void nn_quantize(const NnQuantize *layer, const float *x, void *y, NnShare share) {
    const NnBytes form = layer->form;
    NnSize first = nn_begin(share, layer->count), total = nn_end(share, layer->count) - first;
    NN_OVER_VECTORS(total, {
        nn_store_reals((int8_t *)y + first + at, nn_load_some(x + first + at, count), &form, count);
    });
}

NN_KERNEL void nn_dequantize(const NnQuantize *layer, const void *x, float *y, NnShare share) {
    const NnBytes form = layer->form;
    NnSize first = nn_begin(share, layer->count), total = nn_end(share, layer->count) - first;
    NN_OVER_VECTORS(total, {
        nn_store_some(y + first + at, nn_load_reals((const int8_t *)x + first + at, &form, count),
                      count);
    });
}

// As NnZip.
typedef struct {
    NnWalk walk;
    NnBytes a, b, y;
} NnZipBytes;

NN_INLINE NnVector nn_reals_or_repeat(const int8_t *p, const NnBytes *form, NnSize stride,
                                      NnSize at, NnSize count) {
    return stride ? nn_load_reals(p + at, form, count)
                  : nn_splat((float)((int8_t)(*p ^ form->flip) - form->zero) * form->scale);
}

#define NN_BYTE_ZIP(name, function)                                                                \
    NN_KERNEL void name(const NnZipBytes *layer, const void *first, const void *second, void *y,   \
                        NnShare share) {                                                           \
        const NnSize a_step = layer->walk.a[0], b_step = layer->walk.b[0];                         \
        const NnBytes a_form = layer->a, b_form = layer->b, y_form = layer->y;                     \
        NnRun run;                                                                                 \
        NN_EACH_RUN (run, &layer->walk, share) {                                                   \
            const int8_t *p = (const int8_t *)first + run.a, *q = (const int8_t *)second + run.b;  \
            int8_t *result = (int8_t *)y + run.y;                                                  \
            const NnSize total = run.count;                                                        \
            NN_OVER_VECTORS(total, NnVector a = nn_reals_or_repeat(p, &a_form, a_step, at, count); \
                            NnVector b = nn_reals_or_repeat(q, &b_form, b_step, at, count);        \
                            nn_store_reals(result + at, function(a, b), &y_form, count));          \
        }                                                                                          \
    }

NN_BYTE_ZIP(nn_zip_add_int8, nn_add)
NN_BYTE_ZIP(nn_zip_subtract_int8, nn_sub)
NN_BYTE_ZIP(nn_zip_multiply_int8, nn_mul)
