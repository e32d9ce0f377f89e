// The steps of an LSTM or a GRU with the usual activations, in one direction.
#pragma once

#include "kernels/functions.h"

// `gates` is [time, batch, gates * units] and already holds what the input and its bias add. It is
// used up. The recurrent weights are as nn_pack leaves them, with a group for each gate. `state` is
// [batch, units] for h, and for an LSTM then as much for c; it starts as the first and ends as the
// last. Steps are signed, so that time can run backwards.
typedef struct {
    NnSize steps, batch, units;
    NnSize gates_step, gates_row, y_step, y_row;
    NnSize reset_after; // of a GRU
    float cell_limit;   // of an LSTM
} NnRecurrent;

// sums += (h * weights + bias) * factors, for `count` gates. `factors` may be NULL.
NN_INLINE void nn_recur(const float *h, NnSize units, const float *weights, const float *factors,
                        float *sums, const int count) {
    const NnSize panel_size = (1 + units) * NN_PANEL;
    const NnSize gate_size = nn_blocks(units, NN_PANEL) * panel_size;
    for (NnSize at = 0; at < units; at += (NnSize)2 * NN_LANES) {
        const float *column = weights + at / NN_PANEL * panel_size + at % NN_PANEL;
        NnVector totals[4][2];
        NN_EACH (g, count)
            NN_EACH (j, 2)
                totals[g][j] = nn_load(column + g * gate_size + j * NN_LANES);
        for (NnSize k = 0; k < units; k++) {
            column += NN_PANEL;
            NN_EACH (g, count)
                NN_EACH (j, 2)
                    totals[g][j] =
                        nn_fma(nn_splat(h[k]), nn_load(column + g * gate_size + j * NN_LANES),
                               totals[g][j]);
        }
        NN_EACH (j, 2) {
            NnSize unit = at + j * NN_LANES, rest = units - unit;
            NN_EACH (g, count)
                if (rest > 0) {
                    float *to = sums + g * units + unit;
                    NnVector factor = factors ? nn_load_some(factors + unit, rest) : nn_splat(1);
                    nn_store_some(to, nn_fma(totals[g][j], factor, nn_load_some(to, rest)), rest);
                }
        }
    }
}

NN_KERNEL void nn_lstm(const NnRecurrent *layer, float *gates, const float *weights, float *state,
                       float *y, NnShare share) {
    const NnSize units = layer->units;
    for (NnSize b = nn_begin(share, layer->batch); b < nn_end(share, layer->batch); b++)
        for (NnSize t = 0; t < layer->steps; t++) {
            float *sums = gates + t * layer->gates_step + b * layer->gates_row;
            float *h = state + b * units, *c = h + layer->batch * units;
            nn_recur(h, units, weights, NULL, sums, 4);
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

NN_KERNEL void nn_gru(const NnRecurrent *layer, float *gates, const float *weights, float *state,
                      float *y, NnShare share) {
    const NnSize units = layer->units, reset_after = layer->reset_after;
    const float *last_weights = weights + 2 * nn_blocks(units, NN_PANEL) * (1 + units) * NN_PANEL;
    for (NnSize b = nn_begin(share, layer->batch); b < nn_end(share, layer->batch); b++)
        for (NnSize t = 0; t < layer->steps; t++) {
            float *update = gates + t * layer->gates_step + b * layer->gates_row;
            float *reset = update + units, *candidate = reset + units, *h = state + b * units;
            nn_recur(h, units, weights, NULL, update, 2);
            NN_OVER_VECTORS(units, {
                NnVector factor = reset_after ? nn_splat(1) : nn_load_some(h + at, count);
                nn_store_some(reset + at, nn_sigmoid_times(nn_load_some(reset + at, count), factor),
                              count);
            });
            nn_recur(reset_after ? h : reset, units, last_weights, reset_after ? reset : NULL,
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
