// Attention, for a few queries at a time, so that no whole matrix of scores is ever held.
#pragma once

#include "kernels/conv.h"
#include "kernels/integer.h"
#include "kernels/pack.h"
#include "kernels/reduce.h"

// How many elements apart the batches, the heads and the rows of a tensor are.
typedef struct {
    NnSize batch, head, row;
} NnHeads;

// `sharing` heads in a row have the same keys and values. Those are as nn_pack leaves them, with a
// group for each head, if `is_packed`. A mask is floats to add, or bools that say what may be seen.
// With bools it is nn_pack_seen that packs.
typedef struct {
    NnSize batches, heads, sharing, queries, keys, depth, width;
    NnHeads q, k, v, mask, y;
    NnSize is_packed, is_causal, has_bools;
    float scale;
} NnAttention;

// How many scores are held at once, on the stack. There can't be more keys.
#define NN_MOST_SCORES 16384

NN_INLINE NnSize nn_head_at(const NnHeads *pitch, NnSize batch, NnSize head, NnSize row) {
    return batch * pitch->batch + head * pitch->head + row * pitch->row;
}

// How many keys there are up to the last that some query may see. In a cache, the rest are empty.
NN_INLINE NnSize nn_seen_keys(const NnAttention *layer, const uint8_t *mask) {
    NnSize seen = 1;
    for (NnSize batch = layer->mask.batch ? layer->batches : 1; batch-- > 0;)
        for (NnSize head = layer->mask.head ? layer->heads : 1; head-- > 0;)
            for (NnSize row = layer->mask.row ? layer->queries : 1; row-- > 0;) {
                const uint8_t *allowed = mask + nn_head_at(&layer->mask, batch, head, row);
                NnSize end = layer->keys;
                while (end - 8 >= seen &&
                       !(nn_word_at(allowed + end - 8) | nn_word_at(allowed + end - 4)))
                    end -= 8;
                while (end > seen && !allowed[end - 1])
                    end--;
                seen = end;
            }
    return seen;
}

// How many floats a head's keys or values take once they are packed.
NN_INLINE NnSize nn_packed_head(NnSize depth, NnSize columns) {
    return nn_blocks(columns, NN_PANEL) * NN_PANEL * (depth + 1);
}

// Packs just those keys and values. Each head has room for all.
NN_KERNEL void nn_pack_seen(const NnAttention *layer, const float *k, const float *v,
                            const void *mask, float *packed_k, float *packed_v, NnShare share) {
    const NnSize seen = nn_seen_keys(layer, (const uint8_t *)mask),
                 heads = layer->heads / layer->sharing;
    const NnPack keys = {1, 0, seen, layer->k.row, {1, 1, layer->depth}, {0, 0, 1}, 0, 0};
    const NnPack values = {1, 0, layer->width, 1, {1, 1, seen}, {0, 0, layer->v.row}, 0, 0};
    for (NnSize i = 0; i < layer->batches * heads; i++) {
        nn_pack(&keys, k + nn_head_at(&layer->k, i / heads, i % heads, 0), NULL,
                packed_k + i * nn_packed_head(layer->depth, layer->keys), share);
        nn_pack(&values, v + nn_head_at(&layer->v, i / heads, i % heads, 0), NULL,
                packed_v + i * nn_packed_head(layer->keys, layer->width), share);
    }
}

// From one query's scores to its weights. It sees none of the keys from `visible` on.
NN_KERNEL void nn_attend(const NnAttention *layer, float *scores, const void *mask,
                         NnSize visible) {
    const NnVector scale = nn_splat(layer->scale);
    NnVector seen = nn_splat(layer->has_bools ? 0 : 1);
    const NnSize changed = mask || layer->scale <= 0 ? visible : 0;
    NN_OVER_VECTORS(changed, {
        NnVector added =
            mask && !layer->has_bools ? nn_load_some((const float *)mask + at, count) : nn_splat(0);
        NnVector score = nn_fma(nn_load_some(scores + at, count), scale, added);
        if (layer->has_bools) {
            NnVector flags = nn_floats_of(
                nn_ints_and(nn_widen_some((const int8_t *)mask + at, count), nn_ints_splat(255)));
            score = nn_if_less(nn_splat(0), flags, score, nn_splat(-1e30F));
            seen = nn_add(seen, flags);
        }
        nn_store_some(scores + at, score, count);
    });
    nn_softmax_row(scores, scores, visible, changed ? 1 : layer->scale, 0);
    visible = nn_sum_of_lanes(seen) > 0 ? visible : 0;
    memset(scores + visible, 0, (size_t)(layer->keys - visible) * sizeof *scores);
}

NN_INLINE void nn_multiply(const float *x, NnSize x_pitch, const float *packed, float *y,
                           NnSize y_pitch, NnSize rows, NnSize depth, NnSize columns) {
    NnConv product = {{1,
                       1,
                       depth,
                       columns,
                       {1, 1, 1, 1, 1, 0},
                       {rows, rows, 1, 1, 1, 0},
                       {0, 0, x_pitch},
                       {0, 0, y_pitch},
                       0,
                       0},
                      {0, -INFINITY, INFINITY, {0, {{0, 0, 0, 0, 0, 0, 0, 0}}}}};
    NnShare whole = {0, 1};
    nn_conv(&product, x, packed, NULL, NULL, NULL, y, whole);
}

// For one query, packing would take longer than it saves. Keys that it may not see are skipped.
NN_INLINE void nn_score_plainly(const NnAttention *layer, const float *q, const float *k,
                                const uint8_t *allowed, float *scores, NnSize visible) {
    for (NnSize i = 0; i < visible; i++, k += layer->k.row) {
        NnVector sum = nn_splat(0);
        for (NnSize at = 0; at < layer->depth; at += 16)
            NN_PREFETCH((uintptr_t)(k + at) + NN_LOOKAHEAD);
        if (!allowed || allowed[i])
            NN_OVER_VECTORS(layer->depth, sum = nn_fma(nn_load_some(q + at, count),
                                                       nn_load_some(k + at, count), sum));
        scores[i] = nn_sum_of_lanes(sum);
    }
}

NN_INLINE void nn_mix_plainly(const NnAttention *layer, const float *weights, const float *v,
                              float *y) {
    NnSize keys = layer->keys;
    while (keys > 0 && weights[keys - 1] == 0)
        keys--;
    for (NnSize at = 0; at < layer->width; at += (NnSize)4 * NN_LANES) {
        NnVector sums[4];
        NN_EACH (j, 4)
            sums[j] = nn_splat(0);
        for (NnSize i = 0; i < keys; i++)
            NN_EACH (j, 4)
                if (at + j * NN_LANES < layer->width) {
                    const float *values = v + i * layer->v.row + at + j * NN_LANES;
                    NN_PREFETCH((uintptr_t)values + NN_LOOKAHEAD);
                    sums[j] =
                        nn_fma(nn_splat(weights[i]),
                               nn_load_some(values, layer->width - at - j * NN_LANES), sums[j]);
                }
        NN_EACH (j, 4)
            if (at + j * NN_LANES < layer->width)
                nn_store_some(y + at + j * NN_LANES, sums[j], layer->width - at - j * NN_LANES);
    }
}

// The mask may be NULL.
NN_KERNEL void nn_attention(const NnAttention *given, const float *q, const float *k,
                            const float *v, const void *mask, float *y, NnShare share) {
    NnAttention shortened = *given;
    const NnAttention *layer = &shortened;
    if (layer->has_bools)
        shortened.keys = nn_seen_keys(given, (const uint8_t *)mask);
    NnVector memory[NN_MOST_SCORES / NN_LANES];
    float *scores = (float *)(void *)memory;
    const NnSize pitch = nn_blocks(layer->keys, NN_LANES) * NN_LANES,
                 total = layer->batches * layer->heads * layer->queries;
    const NnSize most =
        layer->is_packed ? nn_least(NN_MOST_SCORES / pitch, (NnSize)7 * NN_TILE_ROWS) : 1;
    for (NnSize i = nn_begin(share, total), end = nn_end(share, total), rows; i < end; i += rows) {
        NnSize row = i % layer->queries, head = i / layer->queries % layer->heads,
               batch = i / layer->queries / layer->heads;
        rows = nn_least(nn_least(most, layer->queries - row), end - i);
        NnSize visible = layer->is_causal ? nn_least(row + rows, layer->keys) : layer->keys;
        const float *queries = q + nn_head_at(&layer->q, batch, head, row);
        const float *keys = k + nn_head_at(&layer->k, batch, head / layer->sharing, 0);
        const float *values = v + nn_head_at(&layer->v, batch, head / layer->sharing, 0);
        const NnSize mask_bytes = layer->has_bools ? 1 : 4;
        const uint8_t *masks =
            mask ? (const uint8_t *)mask + nn_head_at(&layer->mask, batch, head, row) * mask_bytes
                 : NULL;
        float *result = y + nn_head_at(&layer->y, batch, head, row);
        if (layer->is_packed)
            nn_multiply(queries, layer->q.row, keys, scores, pitch, rows, layer->depth, visible);
        else
            nn_score_plainly(layer, queries, keys, layer->has_bools ? masks : NULL, scores,
                             visible);
        for (NnSize j = 0; j < rows; j++)
            nn_attend(layer, scores + j * pitch,
                      masks ? masks + j * layer->mask.row * mask_bytes : NULL,
                      layer->is_causal ? nn_least(row + j + 1, visible) : visible);
        if (layer->is_packed)
            nn_multiply(scores, pitch, values, result, layer->y.row, rows, layer->keys,
                        layer->width);
        else
            nn_mix_plainly(layer, scores, values, result);
    }
}
