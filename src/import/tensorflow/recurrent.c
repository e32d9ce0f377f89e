// The fused recurrent cells of TensorFlow 1. They are spelled out, so that a loop over them is
// recognised like any other.
#include "build/recurrence.h"
#include "import/tensorflow/operators.h"

enum { LSTM_RESULTS = 7, LSTM_C = 1, LSTM_H = 6 };

static Value *affine_of_both(Builder *builder, Value *x, Value *h, Value *weights, Value *bias) {
    REQUIRE(builder->context, value_rank(x) == 2, "each step's input must be a matrix");
    return BUILD(builder, OP_ADD, BUILD(builder, OP_MATMUL, CONCAT(builder, 1, x, h), weights),
                 bias);
}

// h = u * h + (1 - u) * c. The results are r, u, c and h.
static Value *import_gru_cell(Import *import) {
    Builder *builder = import->builder;
    Value *x = import_input(import, 0), *h = import_input(import, 1);
    Value *sums = affine_of_both(builder, x, h, import_input(import, 2), import_input(import, 4));
    Value *gates = build_split_evenly(builder, BUILD(builder, OP_SIGMOID, sums), 1, 2);
    Value *r = value_item(gates, 0), *u = value_item(gates, 1);
    Value *c = BUILD(builder, OP_TANH,
                     affine_of_both(builder, x, BUILD(builder, OP_MULTIPLY, r, h),
                                    import_input(import, 3), import_input(import, 5)));
    return BUNDLE(import->context, r, u, c,
                  build_affine(builder, BUILD(builder, OP_SUBTRACT, h, c), u, c));
}

// The last five operands are the weights, the peepholes of i, f and o, and the bias.
// The results are i, c, f, o, the candidate, tanh(c) and h.
static Value *lstm_step(Import *import, Builder *builder, Value *x, Value *c, Value *h) {
    int first = import->input_count - 5;
    Value *all =
        affine_of_both(builder, x, h, import_input(import, first), import_input(import, first + 4));
    Value *parts = build_split_evenly(builder, all, 1, LSTM_GATES), *sums[LSTM_GATES];
    for (int gate = 0; gate < LSTM_GATES; gate++)
        sums[gate] = value_item(parts, (int)gate_source("igfo", "ifgo", gate, LSTM_GATES));
    sums[GATE_FORGET] = build_with_scalar(builder, OP_ADD, sums[GATE_FORGET],
                                          import_real(import, "forget_bias", 1));
    RecurrentCell cell = {builder, OP_LSTM,
                          ATTRIBUTES(.gate_activation = ACTIVATION_SIGMOID,
                                     .cell_limit = import_real(import, "cell_clip", 3))};
    if (import_flag(import, "use_peephole", false)) {
        cell.peepholes[GATE_INPUT] = import_input(import, first + 1);
        cell.peepholes[GATE_FORGET] = import_input(import, first + 2);
        cell.peepholes[GATE_OUTPUT] = import_input(import, first + 3);
    }
    CellStep step = build_lstm_step(&cell, sums, c);
    return BUNDLE(import->context, step.gates[GATE_INPUT], step.c, step.gates[GATE_FORGET],
                  step.gates[GATE_OUTPUT], step.gates[GATE_CANDIDATE], step.activated_c, step.h);
}

static Value *import_lstm_cell(Import *import) {
    REQUIRE(import->context, import->input_count == 8, "it needs 8 inputs");
    return lstm_step(import, import->builder, import_input(import, 0), import_input(import, 1),
                     import_input(import, 2));
}

// BlockLSTM's loop carries the step, c, h, and then a list for each result that is used.
enum { STEP, STATE_C, STATE_H, FIRST_LIST };

static bool is_used(const Import *import, int result) {
    return result < import->output_count && import->node->outputs.items[result];
}

static Value *has_more_steps(Import *import, Builder *builder, Value *step) {
    Value *length = build_reshape(builder, import_input(import, 0), (Shape){0});
    return BUILD(builder, OP_LESS, step, build_cast(builder, length, ELEMENT_INT32));
}

static Value *build_lstm_round(Builder *body, Value *const *carried, void *user) {
    Import *import = user;
    Value *x = BUILD(body, OP_GATHER, import_input(import, 1), carried[STEP]);
    Value *results = lstm_step(import, body, x, carried[STATE_C], carried[STATE_H]);
    Value *step = build_with_scalar(body, OP_ADD, carried[STEP], 1);
    Value *next[1 + FIRST_LIST + LSTM_RESULTS] = {has_more_steps(import, body, step), step,
                                                  value_item(results, LSTM_C),
                                                  value_item(results, LSTM_H)};
    int count = FIRST_LIST;
    for (int i = 0; i < LSTM_RESULTS; i++) {
        if (!is_used(import, i))
            continue;
        next[1 + count] = BUILD(body, OP_SCATTER_ND, carried[count],
                                build_reshape(body, carried[STEP], SIZES(1, 1)),
                                build_unsqueeze(body, value_item(results, i), AXIS(0)));
        count++;
    }
    return value_bundle(import->context, next, 1 + count);
}

static Value *import_lstm_block(Import *import) {
    Builder *builder = import->builder;
    REQUIRE(import->context, import->input_count == 9, "it needs 9 inputs");
    import_ignore(import, "forget_bias cell_clip use_peephole"); // in case it takes no step
    Value *h = import_input(import, 3), *zero = build_scalar(builder, ELEMENT_INT32, 0);
    Value *carried[FIRST_LIST + LSTM_RESULTS] = {zero, import_input(import, 2), h};
    Shape shape =
        shape_inserted(import->context, value_shape(h), 0, value_dim(import_input(import, 1), 0));
    int count = FIRST_LIST;
    for (int i = 0; i < LSTM_RESULTS; i++)
        if (is_used(import, i))
            carried[count++] = build_filled(builder, h->type.element, &shape, 0);
    Value *last = build_loop(builder, has_more_steps(import, builder, zero), carried, count,
                             build_lstm_round, import);
    Value *results[LSTM_RESULTS] = {0};
    for (int i = 0, list = FIRST_LIST; i < LSTM_RESULTS; i++)
        results[i] = is_used(import, i) ? value_item(last, list++) : NULL;
    return value_bundle(import->context, results, LSTM_RESULTS);
}

const ImportRow tensorflow_shared_recurrent_imports[] = {
    {"GRUBlockCell", import_gru_cell, 0},
    {"LSTMBlockCell", import_lstm_cell, 0},
    {"BlockLSTM", import_lstm_block, 0},
    {0},
};
