#include "build/recurrence.h"

#include "build/shorthand.h"

#include <string.h>

const char *recurrence_gates(Operator op) {
    return op == OP_LSTM ? "ifgo" : op == OP_GRU ? "zrn" : "n";
}

int recurrence_gate_count(Operator op) {
    return (int)strlen(recurrence_gates(op));
}

int recurrence_state_count(Operator op) {
    return op == OP_LSTM ? 2 : 1;
}

int recurrence_direction_count(const Attributes *attributes) {
    return attributes->direction == DIRECTION_BOTH ? 2 : 1;
}

Value *build_recurrence(Builder *builder, Operator op, const Attributes *attributes,
                        Value *const operands[RNN_OPERAND_COUNT]) {
    return build_node(builder,
                      &(NodeSpec){op, (Value **)operands, operators[op].most_inputs, attributes});
}

int64_t gate_source(const char *from, const char *to, int64_t position, int64_t count) {
    int64_t each = count / (int64_t)strlen(to);
    return (strchr(from, to[position / each]) - from) * each + position % each;
}

Value *build_gates_reordered(Builder *builder, Value *x, int axis, const char *from,
                             const char *to) {
    if (!x || string_equal(from, to))
        return x;
    int count = (int)strlen(to);
    Value *given = build_split_evenly(builder, x, axis, count), *parts[LSTM_GATES];
    for (int i = 0; i < count; i++)
        parts[i] = value_item(given, (int)gate_source(from, to, i, count));
    return build_concat(builder, parts, count, axis);
}

Value *build_limited(Builder *builder, Value *x, double limit) {
    return limit > 0 ? build_clip(builder, x, -limit, limit) : x;
}

static Value *build_activated(const RecurrentCell *cell, Value *x, bool is_gate) {
    static const Operator functions[] = {[ACTIVATION_TANH] = OP_TANH,
                                         [ACTIVATION_SIGMOID] = OP_SIGMOID,
                                         [ACTIVATION_HARD_SIGMOID] = OP_HARD_SIGMOID};
    if (cell->activate)
        return cell->activate(cell, x, is_gate);
    const Attributes *attributes = cell->attributes;
    Activation activation = is_gate ? attributes->gate_activation : attributes->activation;
    if (activation == ACTIVATION_IDENTITY)
        return x;
    if (activation == ACTIVATION_RELU)
        return build_relu(cell->builder, x);
    return BUILD_WITH(cell->builder, functions[activation],
                      ATTRIBUTES(.slope = attributes->slope, .intercept = 0.5), x);
}

// A gate, or else a candidate, from its sum.
static Value *build_from_sum(const RecurrentCell *cell, Value *sum, bool is_gate) {
    return build_activated(cell, build_limited(cell->builder, sum, cell->attributes->limit),
                           is_gate);
}

static Value *build_lstm_gate(const RecurrentCell *cell, LstmGate gate, Value *sum, Value *c) {
    if (cell->peepholes[gate] && c)
        sum = build_affine(cell->builder, c, cell->peepholes[gate], sum);
    if (cell->finish_sum)
        sum = cell->finish_sum(cell, gate, sum);
    return build_from_sum(cell, sum, gate != GATE_CANDIDATE);
}

// c = f * c + i * g, and h = o * activation(c), where only o looks at the new c.
CellStep build_lstm_step(const RecurrentCell *cell, Value *const sums[LSTM_GATES], Value *c) {
    Builder *builder = cell->builder;
    CellStep step = {0};
    Value **gates = step.gates;
    for (LstmGate gate = GATE_INPUT; gate <= GATE_CANDIDATE; gate++)
        gates[gate] = sums[gate] ? build_lstm_gate(cell, gate, sums[gate], c) : NULL;
    if (!gates[GATE_INPUT])
        gates[GATE_INPUT] = build_scalar_with(builder, OP_SUBTRACT, 1, gates[GATE_FORGET]);
    Value *added = BUILD(builder, OP_MULTIPLY, gates[GATE_INPUT], gates[GATE_CANDIDATE]);
    step.c = build_limited(builder, c ? build_affine(builder, c, gates[GATE_FORGET], added) : added,
                           cell->attributes->cell_limit);
    gates[GATE_OUTPUT] = build_lstm_gate(cell, GATE_OUTPUT, sums[GATE_OUTPUT], step.c);
    step.activated_c = build_activated(cell, step.c, false);
    step.h = BUILD(builder, OP_MULTIPLY, gates[GATE_OUTPUT], step.activated_c);
    if (cell->attributes->hidden_high > cell->attributes->hidden_low)
        step.h = build_clip(builder, step.h, cell->attributes->hidden_low,
                            cell->attributes->hidden_high);
    return step;
}

// A GRU's two gates together, and its candidate.
static Value *build_gru_parts(const RecurrentCell *cell, Value *all, Dim units) {
    Dim sizes[] = {dim_add(cell->builder->context, units, units), units};
    return BUILD_WITH(cell->builder, OP_SPLIT, ATTRIBUTES(.axis = cell->axis, .dims = {2, sizes}),
                      all);
}

// A bundle of z and r. A format's own activation may be a softmax, so it must see each gate alone.
static Value *build_gru_gates(const RecurrentCell *cell, Value *sums) {
    Builder *builder = cell->builder;
    if (!cell->activate)
        return build_split_evenly(builder, build_from_sum(cell, sums, true), cell->axis, 2);
    Value *parts = build_split_evenly(builder, sums, cell->axis, 2);
    Value *update = build_from_sum(cell, value_item(parts, 0), true);
    return BUNDLE(builder->context, update, build_from_sum(cell, value_item(parts, 1), true));
}

// h = n + z * (h - n)
static Value *build_gru_step(const RecurrentCell *cell, Value *from_x, Value *h) {
    Builder *builder = cell->builder;
    bool reset_after = cell->attributes->reset_after;
    Dim units = value_dim(h, cell->axis);
    from_x = build_gru_parts(cell, from_x, units);
    Value *from_h = reset_after ? build_gru_parts(cell, cell->recur(cell, h, 0, 3), units)
                                : cell->recur(cell, h, 0, 2);
    Value *sums = BUILD(builder, OP_ADD, value_item(from_x, 0), value_item(from_h, 0));
    Value *gates = build_gru_gates(cell, sums);
    Value *reset =
        BUILD(builder, OP_MULTIPLY, value_item(gates, 1), reset_after ? value_item(from_h, 1) : h);
    if (!reset_after)
        reset = cell->recur(cell, reset, 2, 3);
    Value *n = build_from_sum(cell, BUILD(builder, OP_ADD, value_item(from_x, 1), reset), false);
    return build_affine(builder, BUILD(builder, OP_SUBTRACT, h, n), value_item(gates, 0), n);
}

CellStep build_cell_step(const RecurrentCell *cell, Value *from_x, Value *h, Value *c) {
    Builder *builder = cell->builder;
    if (cell->op == OP_GRU)
        return (CellStep){build_gru_step(cell, from_x, h)};
    int count = recurrence_gate_count(cell->op);
    Value *all = h ? BUILD(builder, OP_ADD, from_x, cell->recur(cell, h, 0, count)) : from_x;
    if (cell->op == OP_RNN)
        return (CellStep){build_from_sum(cell, all, false)};
    const char *own = recurrence_gates(OP_LSTM), *given = cell->gate_order ? cell->gate_order : own;
    Value *parts = build_split_evenly(builder, all, cell->axis, count), *sums[LSTM_GATES];
    for (int gate = 0; gate < LSTM_GATES; gate++)
        sums[gate] = value_item(parts, (int)gate_source(given, own, gate, count));
    return build_lstm_step(cell, sums, c);
}
