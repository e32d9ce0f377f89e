// Recurrent layers on quantized bytes, in integers alone. The LSTM and the SVDF compute just as
// TFLite's kernels do.
#pragma once

#include "kernels/compact_int8.h"
#include "kernels/fixed_point.h"

NN_INLINE int32_t nn_short(int32_t a) {
    return nn_within(a, INT16_MIN, INT16_MAX);
}

// `count` sums of one row of bytes with rows of weights. `room` is as for nn_conv_compact.
NN_KERNEL void nn_row_sums(const int8_t *x, NnSize length, const int8_t *weights,
                           const int32_t *bias, NnSize count, int32_t *sums, int32_t *room) {
    const NnSize depth = (length + 3) & -4;
    const int8_t *rows[2] = {(const int8_t *)room, (const int8_t *)room};
    memcpy(room, x, (size_t)length);
    nn_prepare_rows(rows, 1, depth, room + depth / 4);
    nn_compact_sums(rows, weights, depth, bias, count, sums, 0);
}

// The ratios take each gate's sum, from x and from h, to 12 bits of fraction. The cell has
// `cell_bits` of it, from 9 to 15, and `hidden` takes a product of two numbers with 15 to h's
// steps.
// A GRU has no cell, and its `hidden` takes one such number to 128ths of a step.
typedef struct {
    NnSize steps, batch, inputs, units;
    NnSize x_step, x_row, y_step, y_row;
    NnRatio from_x[4], from_h[4], hidden;
    int32_t cell_bits, cell_low, cell_high, zero, reset_after;
} NnRecurrentBytes;

NN_INLINE NnSize nn_recurrence_room(const NnRecurrentBytes *layer) {
    return 32 * layer->units + 8 + 5 * ((nn_most(layer->inputs, layer->units) + 3) & -4);
}

// Both weights have a row for each unit of each gate. The biases are those for x and then those for
// h, and allow for the zero points. h and c start as the first states, and end as the last.
NN_KERNEL void nn_lstm_int8(const NnRecurrentBytes *layer, const int8_t *x, const int8_t *weights,
                            const int8_t *recurrent, const int32_t *biases, int32_t *room,
                            int8_t *h, int16_t *c, int8_t *y, NnShare share) {
    const NnSize units = layer->units, rows = 4 * units;
    for (NnSize item = 0; share.index == 0 && item < layer->batch; item++, h += units, c += units)
        for (NnSize t = 0; t < layer->steps; t++) {
            nn_row_sums(x + t * layer->x_step + item * layer->x_row, layer->inputs, weights, biases,
                        rows, room, room + 2 * rows);
            nn_row_sums(h, units, recurrent, biases + rows, rows, room + rows, room + 2 * rows);
            for (NnSize i = 0; i < units; i++) {
                int32_t gates[4];
                for (NnSize g = 0; g < 4; g++) {
                    const int32_t *sum = room + g * units + i;
                    int32_t share_of_x = nn_short(nn_rescale_one(
                        sum[0], layer->from_x[g].multiplier, layer->from_x[g].shift, 0));
                    gates[g] =
                        nn_short(share_of_x + nn_rescale_one(sum[rows], layer->from_h[g].multiplier,
                                                             layer->from_h[g].shift, 0));
                    gates[g] = g == 2 ? nn_fixed_tanh(gates[g], 3) : nn_fixed_sigmoid(gates[g], 3);
                }
                int32_t cell = nn_short(nn_halved(gates[1] * c[i], 15) +
                                        nn_halved(gates[0] * gates[2], 30 - layer->cell_bits));
                c[i] = (int16_t)(cell = nn_within(cell, layer->cell_low, layer->cell_high));
                int32_t output = gates[3] * nn_fixed_tanh(cell, (int)(15 - layer->cell_bits));
                output = nn_rescale_one(output, layer->hidden.multiplier, layer->hidden.shift, 0) +
                         layer->zero;
                h[i] = (int8_t)nn_within(output, INT8_MIN, INT8_MAX);
            }
            memcpy(y + t * layer->y_step + item * layer->y_row, h, (size_t)units);
        }
}

// The sum of one unit of one gate, from x or from h, with 12 bits of fraction.
NN_INLINE int32_t nn_gate_share(const NnRatio *ratios, const int32_t *sums, NnSize units,
                                NnSize gate, NnSize unit) {
    return nn_rescale_one(sums[gate * units + unit], ratios[gate].multiplier, ratios[gate].shift,
                          0);
}

// One step. Within a call, h is kept in `fine` with 7 more bits, so that small changes add up.
NN_INLINE void nn_gru_int8_step(const NnRecurrentBytes *layer, const int8_t *recurrent,
                                const int32_t *biases, int32_t *room, int32_t *fine, int8_t *h) {
    const NnSize units = layer->units, early = (layer->reset_after ? 3 : 2) * units;
    int32_t *from_x = room, *from_h = room + 3 * units + 1, *rest = room + 8 * units + 2;
    nn_row_sums(h, units, recurrent, biases, early, from_h, rest);
    for (NnSize i = 0; i < 2 * units; i++) {
        NnSize gate = i >= units, unit = i - gate * units;
        from_x[i] =
            nn_fixed_sigmoid(nn_short(nn_gate_share(layer->from_x, from_x, units, gate, unit) +
                                      nn_gate_share(layer->from_h, from_h, units, gate, unit)),
                             3);
    }
    if (!layer->reset_after) {
        for (NnSize i = 0; i < units; i++)
            h[i] = (int8_t)nn_within(nn_halved(from_x[units + i] * fine[i], 22) + layer->zero,
                                     INT8_MIN, INT8_MAX);
        nn_row_sums(h, units, recurrent + early * ((units + 3) & -4), biases + early, units,
                    from_h + early, rest);
    }
    for (NnSize i = 0; i < units; i++) {
        int32_t share = nn_gate_share(layer->from_h, from_h, units, 2, i);
        share = layer->reset_after ? nn_long_fraction_of(share, from_x[units + i] * 65536) : share;
        int32_t fresh =
            nn_fixed_tanh(nn_short(nn_gate_share(layer->from_x, from_x, units, 2, i) + share), 3);
        fresh = nn_rescale_one(fresh, layer->hidden.multiplier, layer->hidden.shift, 0);
        fine[i] = nn_short(fresh + nn_long_fraction_of(fine[i] - fresh, from_x[i] * 65536));
        h[i] = (int8_t)nn_within(nn_halved(fine[i], 7) + layer->zero, INT8_MIN, INT8_MAX);
    }
}

// The operands are as for nn_lstm_int8.
NN_KERNEL void nn_gru_int8(const NnRecurrentBytes *layer, const int8_t *x, const int8_t *weights,
                           const int8_t *recurrent, const int32_t *biases, int32_t *room, int8_t *h,
                           int8_t *y, NnShare share) {
    const NnSize units = layer->units;
    int32_t *fine = room + 7 * units + 2;
    for (NnSize item = 0; share.index == 0 && item < layer->batch; item++, h += units) {
        for (NnSize i = 0; i < units; i++)
            fine[i] = (h[i] - layer->zero) * 128;
        for (NnSize t = 0; t < layer->steps; t++) {
            nn_row_sums(x + t * layer->x_step + item * layer->x_row, layer->inputs, weights, biases,
                        3 * units, room, room + 8 * units + 2);
            nn_gru_int8_step(layer, recurrent, biases + 3 * units, room, fine, h);
            memcpy(y + t * layer->y_step + item * layer->y_row, h, (size_t)units);
        }
    }
}

// The memory is [batch, features, length] of int16, and so are the time weights without the batch.
typedef struct {
    NnSize batch, inputs, features, length, filters;
    NnRatio inward, outward;
    NnBytes y;
} NnSvdf;

NN_INLINE NnSize nn_svdf_room(const NnSvdf *layer) {
    return 4 * (layer->features + 1) + 5 * ((layer->inputs + 3) & -4);
}

// The biases are those of the features, which allow for x's zero point, and then those of the
// units.
NN_KERNEL void nn_svdf_int8(const NnSvdf *layer, const int8_t *x, const int8_t *weights,
                            const int16_t *time_weights, const int32_t *biases, int32_t *room,
                            int16_t *memory, int8_t *y, NnShare share) {
    const NnSize length = layer->length, features = layer->features;
    for (NnSize item = 0; share.index == 0 && item < layer->batch; item++, x += layer->inputs) {
        nn_row_sums(x, layer->inputs, weights, biases, features, room, room + features + 1);
        for (NnSize feature = 0, unit = 0; feature < features; unit++) {
            int32_t sum = biases[features + unit];
            for (NnSize end = feature + layer->filters; feature < end;
                 feature++, memory += length) {
                int32_t newest =
                    nn_rescale_one(room[feature], layer->inward.multiplier, layer->inward.shift, 0);
                memmove(memory, memory + 1, (size_t)(length - 1) * sizeof *memory);
                memory[length - 1] = (int16_t)nn_short(newest);
                for (NnSize i = 0; i < length; i++)
                    sum += (int32_t)memory[i] * time_weights[feature * length + i];
            }
            sum = nn_rescale_one(nn_within(sum, -INT32_MAX / 2, INT32_MAX / 2),
                                 layer->outward.multiplier, layer->outward.shift, 0);
            *y++ = (int8_t)nn_within(sum + layer->y.zero, layer->y.low, layer->y.high);
        }
    }
}
