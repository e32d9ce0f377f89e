// The steps of an LSTM or a GRU with the usual activations, in one direction.
#pragma once

#include "kernels/conv_rows.h"

// `gates` is [time, batch, gates * units] and already holds what the input and its bias add. It is
// used up. The recurrent weights are panels for each gate: a row of float biases, for 8 `bits` one
// of scales, and one of weights for each unit of h. `state` is [batch, units] for h, and for an
// LSTM then as much for c; it starts as the first and ends as the last. Steps are signed, so that
// time can run backwards.
typedef struct {
    NnSize steps, batch, units, bits;
    NnSize gates_step, gates_row, y_step, y_row;
    NnSize reset_after; // of a GRU
    float cell_limit;   // of an LSTM
} NnRecurrent;

NN_INLINE NnSize nn_recurrent_panel_bytes(NnSize units, NnSize bits) {
    return ((bits == 8 ? 8 : 4) + units * (bits / 8)) * NN_PANEL;
}

NN_INLINE void nn_recur_as(const float *h, NnSize units, const char *weights, const float *factors,
                           float *sums, const int count, const int bits) {
    enum { VECTORS = NN_LANES == NN_PANEL ? 1 : 2 };
    const NnSize panel_bytes = nn_recurrent_panel_bytes(units, bits),
                 gate_bytes = nn_blocks(units, NN_PANEL) * panel_bytes;
    for (NnSize at = 0; at < units; at += (NnSize)VECTORS * NN_LANES) {
        const char *panel = weights + at / NN_PANEL * panel_bytes,
                   *rows = panel + nn_recurrent_panel_bytes(0, bits);
        NnVector totals[4][VECTORS];
        NN_EACH (g, count)
            NN_EACH (j, VECTORS)
                totals[g][j] = nn_splat(0);
        for (NnSize k = 0, column = at % NN_PANEL; k < units; k++, column += NN_PANEL)
            NN_EACH (g, count)
                NN_EACH (j, VECTORS)
                    totals[g][j] = nn_fma(
                        nn_splat(h[k]),
                        nn_weights_at(rows + g * gate_bytes, column + j * NN_LANES, NN_LANES, bits),
                        totals[g][j]);
        NN_EACH (j, VECTORS) {
            NnSize unit = at + j * NN_LANES, rest = units - unit;
            NN_EACH (g, count)
                if (rest > 0) {
                    float *to = sums + g * units + unit;
                    NnVector factor = factors ? nn_load_some(factors + unit, rest) : nn_splat(1);
                    const float *head =
                        (const float *)(const void *)(panel + g * gate_bytes) + unit % NN_PANEL;
                    NnVector total =
                        bits == 8 ? nn_mul(totals[g][j], nn_load(head + NN_PANEL)) : totals[g][j];
                    nn_store_some(
                        to, nn_fma(nn_add(total, nn_load(head)), factor, nn_load_some(to, rest)),
                        rest);
                }
        }
    }
}

// sums += (h * weights + bias) * factors, for `count` gates. `factors` may be NULL.
NN_INLINE void nn_recur(const NnRecurrent *layer, const float *h, const void *weights,
                        const float *factors, float *sums, const int count) {
    NN_EACH (power, 3)
        if (NN_USES(NN_RECURS_IN_8_BITS + power) && layer->bits == 8 << power)
            nn_recur_as(h, layer->units, (const char *)weights, factors, sums, count, 8 << power);
}

NN_KERNEL void nn_lstm(const NnRecurrent *layer, float *gates, const void *weights, float *state,
                       float *y, NnShare share) {
    const NnSize units = layer->units;
    for (NnSize b = nn_begin(share, layer->batch); b < nn_end(share, layer->batch); b++)
        for (NnSize t = 0; t < layer->steps; t++) {
            float *sums = gates + t * layer->gates_step + b * layer->gates_row;
            float *h = state + b * units, *c = h + layer->batch * units;
            nn_recur(layer, h, weights, NULL, sums, 4);
            NN_OVER_VECTORS(units, {
                NnVector gate[4];
                NN_EACH (g, 4)
                    gate[g] = nn_load_some(sums + g * units + at, count);
                NnVector cell = nn_add(nn_sigmoid_times(gate[1], nn_load_some(c + at, count)),
                                       nn_sigmoid_times(gate[0], nn_tanh(gate[2])));
                cell = nn_clamp(cell, -layer->cell_limit, layer->cell_limit);
                NnVector output = nn_sigmoid_times(gate[3], nn_tanh(cell));
                nn_store_some(c + at, cell, count);
                nn_store_some(h + at, output, count);
                nn_store_some(y + t * layer->y_step + b * layer->y_row + at, output, count);
            });
        }
}

NN_KERNEL void nn_gru(const NnRecurrent *layer, float *gates, const void *weights, float *state,
                      float *y, NnShare share) {
    const NnSize units = layer->units, reset_after = layer->reset_after;
    const char *last_weights =
        (const char *)weights +
        2 * nn_blocks(units, NN_PANEL) * nn_recurrent_panel_bytes(units, layer->bits);
    for (NnSize b = nn_begin(share, layer->batch); b < nn_end(share, layer->batch); b++)
        for (NnSize t = 0; t < layer->steps; t++) {
            float *update = gates + t * layer->gates_step + b * layer->gates_row;
            float *reset = update + units, *candidate = reset + units, *h = state + b * units;
            nn_recur(layer, h, weights, NULL, update, 2);
            NN_OVER_VECTORS(units, {
                NnVector factor = reset_after ? nn_splat(1) : nn_load_some(h + at, count);
                nn_store_some(reset + at, nn_sigmoid_times(nn_load_some(reset + at, count), factor),
                              count);
            });
            nn_recur(layer, reset_after ? h : reset, last_weights, reset_after ? reset : NULL,
                     candidate, 1);
            NN_OVER_VECTORS(units, {
                NnVector fresh = nn_tanh(nn_load_some(candidate + at, count));
                NnVector change = nn_sub(nn_load_some(h + at, count), fresh);
                fresh = nn_add(fresh, nn_sigmoid_times(nn_load_some(update + at, count), change));
                nn_store_some(h + at, fresh, count);
                nn_store_some(y + t * layer->y_step + b * layer->y_row + at, fresh, count);
            });
        }
}
