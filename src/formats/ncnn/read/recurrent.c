// RNN, GRU and LSTM, which take a matrix with a row for each step.
#include "build/recurrence.h"
#include "formats/ncnn/read/reader.h"

static Value *reordered(Import *import, Value *x) {
    Operator op = (Operator)import->variant;
    return build_gates_reordered(import->builder, x, 1, ncnn_gates(op), recurrence_gates(op));
}

// A GRU's fourth row is the recurrent bias of its candidate.
static void take_biases(Import *import, Value **operands, int64_t directions, int64_t units) {
    Builder *builder = import->builder;
    bool has_fourth = import->variant == OP_GRU;
    int64_t all = recurrence_gate_count((Operator)import->variant) * units;
    Value *stored =
        ncnn_weights(import, WEIGHT_OFFSET, SIZES(directions, all + (has_fourth ? units : 0)));
    operands[RNN_BIAS] = reordered(import, build_slice(builder, stored, 1, dim_of(0), dim_of(all)));
    if (has_fourth)
        operands[RNN_RECURRENT_BIAS] =
            build_pad_axis(builder, build_slice(builder, stored, 1, dim_of(all), dim_of(units)), 1,
                           dim_of(all - units), dim_of(0), NULL);
}

static Value *import_recurrence(Import *import) {
    Builder *builder = import->builder;
    Operator op = (Operator)import->variant;
    Attributes with = {.direction = (Direction)ncnn_choice(import, 2, 0, DIRECTION_BOTH + 1),
                       .batch_first = true,
                       .gate_activation = op == OP_RNN ? ACTIVATION_TANH : ACTIVATION_SIGMOID,
                       .reset_after = op == OP_GRU};
    int units = ncnn_positive(import, 0, 0), states = recurrence_state_count(op);
    REQUIRE(import->context, op != OP_LSTM || ncnn_int(import, 3, units) == units,
            "nnferry doesn't read an LSTM with a projection");
    int64_t directions = recurrence_direction_count(&with);
    int64_t rows = (int64_t)recurrence_gate_count(op) * units;
    int64_t inputs = ncnn_remaining_size(import, 1, directions * rows);
    Value *operands[RNN_OPERAND_COUNT] = {ncnn_input(import, 0, 2)};
    operands[RNN_WEIGHTS] =
        reordered(import, ncnn_weights(import, WEIGHT_KERNEL, SIZES(directions, rows, inputs)));
    take_biases(import, operands, directions, units);
    operands[RNN_RECURRENT_WEIGHTS] =
        reordered(import, ncnn_weights(import, WEIGHT_KERNEL, SIZES(directions, rows, units)));
    for (int i = 0; i < states && import->input_count > 1; i++)
        operands[RNN_FIRST_H + i] =
            build_reshape(builder, import_input(import, i + 1), SIZES(directions, 1, units));
    Value *results = build_recurrence(builder, op, &with, operands), *items[3];
    items[0] = value_item(results, 0);
    for (int i = 1; i <= states; i++)
        items[i] = build_reshape(builder, value_item(results, i), SIZES(1, directions, units));
    return value_bundle(import->context, items, states + 1);
}

const ImportRow ncnn_recurrent_imports[] = {
    {"GRU", import_recurrence, OP_GRU},
    {"LSTM", import_recurrence, OP_LSTM},
    {"RNN", import_recurrence, OP_RNN},
    {0},
};
