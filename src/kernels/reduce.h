// Reductions, softmax, norms and rankings.
#pragma once

#include "kernels/functions.h"
#include "kernels/movement.h"

// x is [outer, length, inner] and y is [outer, inner]. A float result is multiplied by `scale`.
typedef struct {
    NnSize outer, length, inner, combination;
    float scale;
} NnReduce;

NN_INLINE NnVector nn_combine(const NnSize combination, NnVector a, NnVector b) {
    return combination == NN_SUM       ? nn_add(a, b)
           : combination == NN_PRODUCT ? nn_mul(a, b)
           : combination == NN_MAXIMUM ? nn_max(b, a)
                                       : nn_min(b, a);
}

NN_INLINE float nn_neutral(NnSize combination) {
    return combination == NN_MAXIMUM   ? -INFINITY
           : combination == NN_MINIMUM ? INFINITY
                                       : (float)(combination == NN_PRODUCT);
}

// Combines `length` vectors of `count` floats, `pitch` apart. Blocks of them are combined first,
// which keeps long sums accurate and lets blocks overlap in time.
NN_INLINE NnVector nn_combine_column(const NnSize combination, const float *x, NnSize length,
                                     NnSize pitch, NnSize count) {
    NnVector total = nn_splat(nn_neutral(combination));
    for (NnSize i = 0; i < length;) {
        NnVector parts[4];
        NN_EACH (j, 4)
            parts[j] = nn_splat(nn_neutral(combination));
        NnSize end = nn_least(i + 512, length);
        for (; i + 4 <= end; i += 4)
            NN_EACH (j, 4)
                parts[j] =
                    nn_combine(combination, parts[j], nn_load_some(x + (i + j) * pitch, count));
        for (; i < end; i++)
            parts[0] = nn_combine(combination, parts[0], nn_load_some(x + i * pitch, count));
        total = nn_combine(combination, total,
                           nn_combine(combination, nn_combine(combination, parts[0], parts[1]),
                                      nn_combine(combination, parts[2], parts[3])));
    }
    return total;
}

NN_INLINE float nn_combine_row(const NnSize combination, const float *x, NnSize length) {
    float lanes[NN_LANES];
    nn_store(lanes, nn_combine_column(combination, x, length / NN_LANES, NN_LANES, NN_LANES));
    float total = lanes[0];
    NN_EACH (i, NN_LANES - 1)
        total = NN_COMBINED(combination, total, lanes[i + 1]);
    for (NnSize i = length - length % NN_LANES; i < length; i++)
        total = NN_COMBINED(combination, total, x[i]);
    return total;
}

NN_KERNEL void nn_reduce(const NnReduce *layer, const float *x, float *y, NnShare share) {
    NnSize inner = layer->inner, vectors = nn_blocks(inner, NN_LANES);
    NnSize total = layer->outer * vectors;
    for (NnSize i = nn_begin(share, total), end = nn_end(share, total); i < end; i++) {
        NnSize outer = i / vectors, at = i % vectors * NN_LANES;
        const float *from = x + outer * layer->length * inner + at;
        if (inner == 1) {
            y[i] = layer->scale * nn_combine_row(layer->combination, from, layer->length);
            continue;
        }
        NnVector result =
            nn_combine_column(layer->combination, from, layer->length, inner, inner - at);
        nn_store_some(y + outer * inner + at, nn_mul(result, nn_splat(layer->scale)), inner - at);
    }
}

// The length is not zero, and there is no scale.
#define NN_SCALAR_REDUCE(name, Type)                                                               \
    NN_KERNEL void name(const NnReduce *layer, const Type x[], Type y[], NnShare share) {          \
        NnSize inner = layer->inner, total = layer->outer * inner;                                 \
        for (NnSize i = nn_begin(share, total), end = nn_end(share, total); i < end; i++) {        \
            const Type *from = x + i / inner * layer->length * inner + i % inner;                  \
            Type result = from[0];                                                                 \
            for (NnSize j = 1; j < layer->length; j++)                                             \
                result = NN_COMBINED(layer->combination, result, from[j * inner]);                 \
            y[i] = result;                                                                         \
        }                                                                                          \
    }

NN_SCALAR_REDUCE(nn_reduce_float64, double)
NN_SCALAR_REDUCE(nn_reduce_int64, int64_t)

// Both operators work along rows, and their result may be their operand.
typedef struct {
    NnSize rows, length;
    NnSize is_logarithmic;
} NnSoftmax;

// Of the numbers times a positive factor, which is 1 for the logarithmic form.
NN_INLINE void nn_softmax_row(const float *from, float *to, NnSize length, float factor,
                              const int is_logarithmic) {
    const float ranks[NN_PANEL] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    NnVector largest = nn_splat(nn_combine_row(NN_MAXIMUM, from, length)), sum = nn_splat(0);
    NN_OVER_VECTORS(length, {
        NnVector shifted = nn_sub(nn_load_some(from + at, count), largest);
        NnVector power =
            nn_exp2(nn_max(nn_splat(-127), nn_mul(shifted, nn_splat(factor * NN_LOG2_E))));
        nn_store_some(to + at, is_logarithmic ? shifted : power, count);
        if (count < NN_LANES)
            power = nn_if_less(nn_load(ranks), nn_splat((float)count), power, nn_splat(0));
        sum = nn_add(sum, power);
    });
    float total = nn_sum_of_lanes(sum);
    NnVector change = nn_splat(is_logarithmic ? -logf(total) : 1 / total);
    NN_OVER_VECTORS(length, {
        NnVector value = nn_load_some(to + at, count);
        nn_store_some(to + at, is_logarithmic ? nn_add(value, change) : nn_mul(value, change),
                      count);
    });
}

NN_KERNEL void nn_softmax(const NnSoftmax *layer, const float *x, float *y, NnShare share) {
    const NnSize length = layer->length;
    for (NnSize i = nn_begin(share, layer->rows), end = nn_end(share, layer->rows); i < end; i++)
        if (layer->is_logarithmic)
            nn_softmax_row(x + i * length, y + i * length, length, 1, 1);
        else
            nn_softmax_row(x + i * length, y + i * length, length, 1, 0);
}

// Normalises rows, then applies a scale and a bias along them, which may be NULL. y may be x.
typedef struct {
    NnSize rows, length;
    NnSize is_centred; // or else the mean is taken to be zero
    float epsilon;
} NnNorm;

NN_INLINE float nn_squared_distance(const float *x, float centre, NnSize length) {
    NnVector sums[2] = {nn_splat(0), nn_splat(0)};
    NnSize i = 0;
    for (const NnSize step = (NnSize)2 * NN_LANES; i + step <= length; i += step)
        NN_EACH (j, 2) {
            NnVector difference = nn_sub(nn_load(x + i + j * NN_LANES), nn_splat(centre));
            sums[j] = nn_fma(difference, difference, sums[j]);
        }
    float sum = nn_sum_of_lanes(nn_add(sums[0], sums[1]));
    for (; i < length; i++)
        sum += (x[i] - centre) * (x[i] - centre);
    return sum;
}

NN_KERNEL void nn_norm(const NnNorm *layer, const float *x, const float *scale, const float *bias,
                       float *y, NnShare share) {
    const NnSize length = layer->length;
    for (NnSize i = nn_begin(share, layer->rows), end = nn_end(share, layer->rows); i < end; i++) {
        const float *from = x + i * length;
        float mean = layer->is_centred ? nn_combine_row(NN_SUM, from, length) / (float)length : 0;
        float variance = nn_squared_distance(from, mean, length) / (float)length;
        NnVector factor = nn_splat(1 / sqrtf(variance + layer->epsilon));
        NN_OVER_VECTORS(length, {
            NnVector value = nn_mul(nn_sub(nn_load_some(from + at, count), nn_splat(mean)), factor);
            if (scale)
                value = nn_mul(value, nn_load_some(scale + at, count));
            if (bias)
                value = nn_add(value, nn_load_some(bias + at, count));
            nn_store_some(y + i * length + at, value, count);
        });
    }
}

// The `count` best of each row and their positions, best first, and of equals the earlier first.
// `values` may be NULL.
typedef struct {
    NnSize rows, length, count;
    NnSize prefers_least;
} NnRanking;

// The best so far are a heap with the worst of them on top, which is taken apart at the end. Of two
// equal numbers the later is the worse, and a NaN is larger than any number.
#define NN_RANKING(name, Type)                                                                     \
    NN_INLINE int name##_is_worse(const NnRanking *layer, const Type x[], int64_t a, int64_t b) {  \
        if (x[a] < x[b] || x[a] > x[b])                                                            \
            return layer->prefers_least ? x[a] > x[b] : x[a] < x[b];                               \
        return (x[a] == x[a]) == (x[b] == x[b]) ? a > b                                            \
                                                : (x[a] == x[a]) != (layer->prefers_least != 0);   \
    }                                                                                              \
    NN_INLINE void name##_sink(const NnRanking *layer, const Type x[], int64_t *heap,              \
                               NnSize count, NnSize place, int64_t item) {                         \
        for (NnSize child; (child = 2 * place + 1) < count; place = child) {                       \
            child += child + 1 < count && name##_is_worse(layer, x, heap[child + 1], heap[child]); \
            if (!name##_is_worse(layer, x, heap[child], item))                                     \
                break;                                                                             \
            heap[place] = heap[child];                                                             \
        }                                                                                          \
        heap[place] = item;                                                                        \
    }                                                                                              \
    NN_KERNEL void name(const NnRanking *layer, const Type x[], Type values[], int64_t *positions, \
                        NnShare share) {                                                           \
        const NnSize count = layer->count, end = nn_end(share, layer->rows);                       \
        for (NnSize row = nn_begin(share, layer->rows); count && row < end; row++) {               \
            const Type *from = x + row * layer->length;                                            \
            int64_t *best = positions + row * count;                                               \
            for (NnSize i = count; i-- > 0;)                                                       \
                name##_sink(layer, from, best, count, i, i);                                       \
            for (NnSize i = count; i < layer->length; i++)                                         \
                if (name##_is_worse(layer, from, best[0], i))                                      \
                    name##_sink(layer, from, best, count, 0, i);                                   \
            for (NnSize i = count; --i > 0;) {                                                     \
                const int64_t last = best[i];                                                      \
                best[i] = best[0];                                                                 \
                name##_sink(layer, from, best, i, 0, last);                                        \
            }                                                                                      \
            for (NnSize i = 0; values && i < count; i++)                                           \
                values[row * count + i] = from[best[i]];                                           \
        }                                                                                          \
    }

NN_RANKING(nn_rank, float)
NN_RANKING(nn_rank_float64, double)
NN_RANKING(nn_rank_int64, int64_t)
