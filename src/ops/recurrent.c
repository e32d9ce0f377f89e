// Rnn, Gru and Lstm.
//
// A backward pass simply takes the steps from the last to the first: a step past a sequence's
// length changes no state, so each sequence starts at its own end.
#include "build/recurrence.h"
#include "build/shorthand.h"
#include "ops/indices.h"
#include "ops/lanes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MOST_UNROLLED_STEPS = 256 };

static bool runs_backward(const Attributes *attributes, int direction) {
    return attributes->direction == DIRECTION_BACKWARD || direction == 1;
}

static int time_axis(const Attributes *attributes) {
    return attributes->batch_first ? 1 : 0;
}

static double share_limit(const Attributes *attributes) {
    return attributes->limits_share ? attributes->limit : 0;
}

static void infer_operand(Inference *inference, int index, Shape shape, const char *what) {
    const Type *type = index < inference->input_count ? inference->inputs[index] : NULL;
    if (!type)
        return;
    Element element = inference->inputs[RNN_X]->element;
    if (index == RNN_LENGTHS)
        infer_require_integer(inference, index, what);
    else
        REQUIRE(inference->context, type->element == element,
                "%s must be %s like the input, not %s", what, element_name(element),
                element_name(type->element));
    infer_require_rank(inference, index, shape.rank, shape.rank, what);
    for (int axis = 0; axis < shape.rank; axis++)
        infer_same(inference, shape.dims[axis], type->shape.dims[axis],
                   string_format(inference->arena, "the expected and the actual size of %s", what));
}

static void infer_recurrent(Inference *inference) {
    Context *context = inference->context;
    const Type *x = inference->inputs[RNN_X];
    infer_require_float(inference, RNN_X, "the input");
    infer_require_rank(inference, RNN_X, 3, 3, "the input");
    infer_require_rank(inference, RNN_RECURRENT_WEIGHTS, 3, 3, "the recurrent weights");
    REQUIRE(context,
            !inference->attributes.limits_share || inference->input_count <= RNN_RECURRENT_BIAS ||
                !inference->inputs[RNN_RECURRENT_BIAS],
            "a layer that limits x's share has only one bias");
    REQUIRE(context,
            inference->attributes.limits_share ||
                inference->attributes.hidden_high <= inference->attributes.hidden_low,
            "only a layer that limits x's share has bounds on h");
    REQUIRE(context, inference->attributes.limit >= 0 && inference->attributes.cell_limit >= 0,
            "a clipping threshold can't be negative");
    Dim directions = dim_of(recurrence_direction_count(&inference->attributes));
    Dim batch = x->shape.dims[1 - time_axis(&inference->attributes)];
    Dim units = inference->inputs[RNN_RECURRENT_WEIGHTS]->shape.dims[2];
    Dim rows = dim_multiply(context, units, dim_of(recurrence_gate_count(inference->op)));
    Shape state = SHAPE(directions, batch, units);
    infer_operand(inference, RNN_WEIGHTS, SHAPE(directions, rows, x->shape.dims[2]), "the weights");
    infer_operand(inference, RNN_RECURRENT_WEIGHTS, SHAPE(directions, rows, units),
                  "the recurrent weights");
    infer_operand(inference, RNN_BIAS, SHAPE(directions, rows), "the bias");
    infer_operand(inference, RNN_RECURRENT_BIAS, SHAPE(directions, rows), "the recurrent bias");
    infer_operand(inference, RNN_LENGTHS, SHAPE(batch), "the lengths");
    infer_operand(inference, RNN_FIRST_H, state, "the first hidden state");
    infer_operand(inference, RNN_FIRST_C, state, "the first cell state");
    infer_operand(inference, RNN_PEEPHOLES,
                  SHAPE(directions, dim_multiply(context, units, dim_of(3))), "the peepholes");
    infer_output(
        inference, x->element,
        SHAPE(x->shape.dims[0], x->shape.dims[1], dim_multiply(context, directions, units)));
    for (int i = 0; i < recurrence_state_count(inference->op); i++)
        infer_output(inference, x->element, state);
}

// Evaluation

// One direction, for one sequence at a time.
typedef struct {
    Operator op;
    const Attributes *attributes;
    int64_t inputs, units;
    const double *weights, *recurrent, *bias, *recurrent_bias, *peepholes;
    double *from_x, *from_h; // the two products, for every gate
    double *spare;
} Cell;

static double activated(const Attributes *attributes, Activation activation, double x) {
    switch (activation) {
    case ACTIVATION_TANH:
        return tanh(x);
    case ACTIVATION_SIGMOID:
        return 1 / (1 + exp(-x));
    case ACTIVATION_RELU:
        return x < 0 ? 0 : x;
    case ACTIVATION_HARD_SIGMOID:
        return fmin(fmax(attributes->slope * x + 0.5, 0), 1);
    default:
        return x;
    }
}

static double limited(double x, double limit) {
    return limit > 0 && fabs(x) > limit ? copysign(limit, x) : x;
}

static double gate(const Cell *cell, double x) {
    const Attributes *attributes = cell->attributes;
    return activated(attributes, attributes->gate_activation, limited(x, attributes->limit));
}

static double candidate(const Cell *cell, double x) {
    const Attributes *attributes = cell->attributes;
    return activated(attributes, attributes->activation, limited(x, attributes->limit));
}

// Rows `first` up to `end` of weights * x + bias.
static void multiply_rows(const double *weights, const double *bias, int64_t columns, int64_t first,
                          int64_t end, const double *x, double *y) {
    for (int64_t row = first; row < end; row++)
        y[row] = dot_product(weights + row * columns, x, columns) + (bias ? bias[row] : 0);
}

static void step_gru(const Cell *cell, double *h) {
    int64_t units = cell->units;
    const double *from_x = cell->from_x;
    double *from_h = cell->from_h;
    for (int64_t i = 0; i < units; i++) {
        double reset = gate(cell, from_x[units + i] + from_h[units + i]);
        cell->spare[i] = reset * h[i];
        from_h[2 * units + i] *= reset;
    }
    if (!cell->attributes->reset_after)
        multiply_rows(cell->recurrent, cell->recurrent_bias, units, 2 * units, 3 * units,
                      cell->spare, from_h);
    for (int64_t i = 0; i < units; i++) {
        double keep = gate(cell, from_x[i] + from_h[i]);
        h[i] = keep * h[i] +
               (1 - keep) * candidate(cell, from_x[2 * units + i] + from_h[2 * units + i]);
    }
}

static void step_lstm(const Cell *cell, double *h, double *c) {
    for (int64_t i = 0; i < cell->units; i++) {
        double sums[4];
        double peeps[3] = {0};
        for (int k = 0; k < 4; k++)
            sums[k] = limited(cell->from_x[k * cell->units + i], share_limit(cell->attributes)) +
                      cell->from_h[k * cell->units + i];
        for (int k = 0; cell->peepholes && k < 3; k++)
            peeps[k] = cell->peepholes[k * cell->units + i];
        c[i] = limited(gate(cell, sums[1] + peeps[1] * c[i]) * c[i] +
                           gate(cell, sums[0] + peeps[0] * c[i]) * candidate(cell, sums[2]),
                       cell->attributes->cell_limit);
        h[i] = gate(cell, sums[3] + peeps[2] * c[i]) *
               activated(cell->attributes, cell->attributes->activation, c[i]);
        if (cell->attributes->hidden_high > cell->attributes->hidden_low)
            h[i] =
                MINIMUM(MAXIMUM(h[i], cell->attributes->hidden_low), cell->attributes->hidden_high);
    }
}

static void step_cell(const Cell *cell, const double *x, double *h, double *c) {
    int64_t rows = recurrence_gate_count(cell->op) * cell->units;
    multiply_rows(cell->weights, cell->bias, cell->inputs, 0, rows, x, cell->from_x);
    multiply_rows(cell->recurrent, cell->recurrent_bias, cell->units, 0, rows, h, cell->from_h);
    if (cell->op == OP_LSTM)
        step_lstm(cell, h, c);
    else if (cell->op == OP_GRU)
        step_gru(cell, h);
    else
        for (int64_t i = 0; i < rows; i++)
            h[i] = candidate(cell, cell->from_x[i] + cell->from_h[i]);
}

// One direction's part of an operand, or NULL.
static const double *direction_operand(Evaluation *evaluation, int index, int direction) {
    const double *all = evaluation_input(evaluation, index, ELEMENT_FLOAT64);
    return all ? all + direction * lanes_between(evaluation->inputs[index], 0, 1).inner : NULL;
}

static Cell cell_of(Evaluation *evaluation, int direction) {
    const int64_t *sizes = evaluation->inputs[RNN_RECURRENT_WEIGHTS]->sizes;
    double *workspace = evaluation_scratch(evaluation, 3 * (size_t)sizes[1], sizeof(double));
    return (Cell){
        .op = evaluation->op,
        .attributes = evaluation->attributes,
        .inputs = evaluation->inputs[RNN_X]->sizes[2],
        .units = sizes[2],
        .weights = direction_operand(evaluation, RNN_WEIGHTS, direction),
        .recurrent = direction_operand(evaluation, RNN_RECURRENT_WEIGHTS, direction),
        .bias = direction_operand(evaluation, RNN_BIAS, direction),
        .recurrent_bias = direction_operand(evaluation, RNN_RECURRENT_BIAS, direction),
        .peepholes = direction_operand(evaluation, RNN_PEEPHOLES, direction),
        .from_x = workspace,
        .from_h = workspace + sizes[1],
        .spare = workspace + 2 * sizes[1],
    };
}

// A result, filled with an operand of its shape or with zeroes.
static double *prepared_output(Evaluation *evaluation, int index, const double *first) {
    double *result = evaluation_output(evaluation, index, ELEMENT_FLOAT64);
    size_t size = (size_t)tensor_count(&evaluation->outputs[index]) * sizeof *result;
    if (size == 0)
        return result;
    return first ? memcpy(result, first, size) : memset(result, 0, size);
}

static void evaluate_recurrent(Evaluation *evaluation) {
    const Attributes *attributes = evaluation->attributes;
    int64_t steps = evaluation->inputs[RNN_X]->sizes[time_axis(attributes)];
    int64_t batch = evaluation->inputs[RNN_X]->sizes[1 - time_axis(attributes)];
    int directions = recurrence_direction_count(attributes);
    const double *x = evaluation_input(evaluation, RNN_X, ELEMENT_FLOAT64);
    const int64_t *lengths = evaluation_input(evaluation, RNN_LENGTHS, ELEMENT_INT64);
    double *y = prepared_output(evaluation, 0, NULL);
    double *h = prepared_output(evaluation, 1, direction_operand(evaluation, RNN_FIRST_H, 0));
    double *c = evaluation->op == OP_LSTM
                    ? prepared_output(evaluation, 2, direction_operand(evaluation, RNN_FIRST_C, 0))
                    : h;
    for (int direction = 0; direction < directions; direction++) {
        Cell cell = cell_of(evaluation, direction);
        for (int64_t item = 0; item < batch; item++, h += cell.units, c += cell.units) {
            int64_t length = lengths ? lengths[item] : steps;
            REQUIRE(evaluation->context, length >= 0 && length <= steps,
                    "a sequence of %" PRId64 " steps can't have length %" PRId64, steps, length);
            for (int64_t i = 0; i < length; i++) {
                int64_t t = runs_backward(attributes, direction) ? length - 1 - i : i;
                int64_t row = attributes->batch_first ? item * steps + t : t * batch + item;
                step_cell(&cell, x + row * cell.inputs, h, c);
                memcpy(y + (row * directions + direction) * cell.units, h,
                       (size_t)cell.units * sizeof *h);
            }
        }
    }
}

// Decomposition

// One direction. States keep the time axis, with size 1, so that no step needs a Reshape.
typedef struct {
    Operator op;
    const Attributes *attributes;
    bool is_backward;
    int time_axis;
    Dim steps, units;
    Value *from_x; // the input's product for all steps
    // A Gru that resets before the product has a bundle: those of its gates, and of its candidate.
    Value *recurrent;
    Value *recurrent_bias, *peepholes, *lengths;
    bool needs_y;
} Pass;

static Value *build_recurrent_product(const RecurrentCell *cell, Value *h, int first, int end) {
    const Pass *pass = cell->user;
    return BUILD(cell->builder, OP_DENSE, h, value_item(pass->recurrent, first > 0),
                 pass->recurrent_bias);
}

// Advances the states of the sequences that reach `time`, which is needed only with lengths.
static void build_step(Builder *builder, const Pass *pass, Value *from_x, Value *time,
                       Value **states) {
    Value *before[] = {states[0], states[1]};
    RecurrentCell cell = {
        builder,     pass->op, pass->attributes, .axis = 2, .recur = build_recurrent_product,
        .user = pass};
    if (pass->peepholes) {
        cell.peepholes[GATE_INPUT] = value_item(pass->peepholes, 0);
        cell.peepholes[GATE_FORGET] = value_item(pass->peepholes, 1);
        cell.peepholes[GATE_OUTPUT] = value_item(pass->peepholes, 2);
    }
    CellStep step = build_cell_step(&cell, from_x, states[0], states[1]);
    states[0] = step.h;
    states[1] = step.c;
    if (!pass->lengths)
        return;
    Value *is_live = BUILD(builder, OP_LESS, time, pass->lengths);
    for (int i = 0; i < recurrence_state_count(pass->op); i++)
        states[i] = BUILD(builder, OP_SELECT, is_live, states[i], before[i]);
}

static Value *build_unrolled(Builder *builder, const Pass *pass, Value **states) {
    int steps = (int)dim_value(pass->steps);
    Value *inputs = build_split_evenly(builder, pass->from_x, pass->time_axis, steps);
    Value *outputs[MOST_UNROLLED_STEPS];
    for (int i = 0; i < steps; i++) {
        int t = pass->is_backward ? steps - 1 - i : i;
        Value *time = pass->lengths ? build_scalar(builder, ELEMENT_INT32, t) : NULL;
        build_step(builder, pass, value_item(inputs, t), time, states);
        outputs[t] = states[0];
    }
    return build_concat(builder, outputs, steps, pass->time_axis);
}

enum { CARRIED_ROUND, CARRIED_Y, CARRIED_STATES };

// Each round pushes its output in at one end of y, so that y keeps its shape.
static Value *build_round(Builder *body, Value *const *carried, void *user) {
    const Pass *pass = user;
    int axis = pass->time_axis;
    Value *steps = build_size(body, ELEMENT_INT32, pass->steps);
    Value *next = build_with_scalar(body, OP_ADD, carried[CARRIED_ROUND], 1);
    Value *time =
        pass->is_backward ? BUILD(body, OP_SUBTRACT, steps, next) : carried[CARRIED_ROUND];
    Value *from_x = build_gather(body, pass->from_x, build_unsqueeze(body, time, AXIS(0)), axis);
    Value *states[] = {carried[CARRIED_STATES],
                       pass->op == OP_LSTM ? carried[CARRIED_STATES + 1] : NULL};
    build_step(body, pass, from_x, time, states);
    Value *y = carried[CARRIED_Y];
    if (pass->needs_y) {
        y = pass->is_backward ? CONCAT(body, axis, states[0], y) : CONCAT(body, axis, y, states[0]);
        y = build_slice(body, y, axis, dim_of(pass->is_backward ? 0 : 1), pass->steps);
    }
    Value *results[] = {BUILD(body, OP_LESS, next, steps), next, y, states[0], states[1]};
    return value_bundle(body->context, results,
                        1 + CARRIED_STATES + recurrence_state_count(pass->op));
}

static Value *build_looped(Builder *builder, Pass *pass, Value **states) {
    Shape shape = *value_shape(states[0]);
    shape.dims[pass->time_axis] = pass->steps;
    Value *zero = build_scalar(builder, ELEMENT_INT32, 0);
    Value *y = build_filled(builder, states[0]->type.element, &shape, 0);
    Value *initial[] = {zero, pass->needs_y ? y : zero, states[0], states[1]};
    Value *starts = BUILD(builder, OP_LESS, zero, build_size(builder, ELEMENT_INT32, pass->steps));
    Value *last = build_loop(builder, starts, initial,
                             CARRIED_STATES + recurrence_state_count(pass->op), build_round, pass);
    for (int i = 0; i < recurrence_state_count(pass->op); i++)
        states[i] = value_item(last, CARRIED_STATES + i);
    return pass->needs_y ? value_item(last, CARRIED_Y) : y;
}

static Value *build_direction_operand(Builder *builder, const Node *node, int index,
                                      int direction) {
    Value *operand = node_input(node, index);
    return operand ? build_index(builder, operand, 0, dim_of(direction)) : NULL;
}

static Pass build_pass(Builder *builder, const Node *node, int direction) {
    const Attributes *attributes = node->attributes;
    Value *x = node_input(node, RNN_X);
    Pass pass = {.op = node->op,
                 .attributes = attributes,
                 .is_backward = runs_backward(attributes, direction),
                 .time_axis = time_axis(attributes),
                 .steps = value_dim(x, time_axis(attributes)),
                 .units = value_dim(node_input(node, RNN_RECURRENT_WEIGHTS), 2)};
    pass.recurrent = build_direction_operand(builder, node, RNN_RECURRENT_WEIGHTS, direction);
    Value *peepholes = build_direction_operand(builder, node, RNN_PEEPHOLES, direction);
    pass.peepholes = peepholes ? build_split_evenly(builder, peepholes, 0, 3) : NULL;
    Value *bias = build_direction_operand(builder, node, RNN_BIAS, direction);
    Value *second = build_direction_operand(builder, node, RNN_RECURRENT_BIAS, direction);
    if (node->op == OP_GRU && attributes->reset_after)
        pass.recurrent_bias = second;
    else if (second)
        bias = bias ? BUILD(builder, OP_ADD, bias, second) : second;
    Dim parts[] = {dim_add(builder->context, pass.units, pass.units), pass.units};
    if (node->op == OP_GRU && !attributes->reset_after)
        pass.recurrent =
            BUILD_WITH(builder, OP_SPLIT, ATTRIBUTES(.dims = {2, parts}), pass.recurrent);
    pass.from_x = BUILD(builder, OP_DENSE, x,
                        build_direction_operand(builder, node, RNN_WEIGHTS, direction), bias);
    pass.from_x = build_limited(builder, pass.from_x, share_limit(attributes));
    if (node_input(node, RNN_LENGTHS))
        pass.lengths = build_along_axis(
            builder, build_cast(builder, node_input(node, RNN_LENGTHS), ELEMENT_INT32),
            1 - pass.time_axis, 3);
    return pass;
}

// Fills `results` with the direction's y and last states.
static void build_direction(Builder *builder, const Node *node, int direction, int most_unrolled,
                            Value **results) {
    Pass pass = build_pass(builder, node, direction);
    pass.needs_y = node_output(node)->uses;
    Dim batch = value_dim(node->outputs[1], 1);
    Shape shape = SHAPE(batch, batch, pass.units);
    shape.dims[pass.time_axis] = dim_of(1);
    Value *states[2] = {NULL};
    for (int i = 0; i < recurrence_state_count(node->op); i++) {
        Value *first = build_direction_operand(builder, node, RNN_FIRST_H + i, direction);
        states[i] = first ? build_reshape(builder, first, shape)
                          : build_filled(builder, pass.from_x->type.element, &shape, 0);
    }
    bool is_short = dim_is_known(pass.steps) && dim_value(pass.steps) > 0 &&
                    dim_value(pass.steps) <= MINIMUM(most_unrolled, MOST_UNROLLED_STEPS);
    Value *y =
        is_short ? build_unrolled(builder, &pass, states) : build_looped(builder, &pass, states);
    if (pass.lengths) {
        Value *times = build_along_axis(builder, build_iota(builder, ELEMENT_INT32, pass.steps),
                                        pass.time_axis, 3);
        Value *is_live = BUILD(builder, OP_LESS, times, pass.lengths);
        y = BUILD(builder, OP_SELECT, is_live, y, build_scalar_like(builder, y, 0));
    }
    results[0] = y;
    for (int i = 0; i < recurrence_state_count(node->op); i++)
        results[1 + i] = build_reshape(builder, states[i], SHAPE(dim_of(1), batch, pass.units));
}

Value *build_recurrence_in_steps(Builder *builder, const Node *node, int most_unrolled) {
    Value *results[3] = {NULL};
    build_direction(builder, node, 0, most_unrolled, results);
    if (node->attributes->direction == DIRECTION_BOTH) {
        Value *backward[3] = {NULL};
        build_direction(builder, node, 1, most_unrolled, backward);
        for (int i = 0; i <= recurrence_state_count(node->op); i++)
            results[i] = CONCAT(builder, i == 0 ? 2 : 0, results[i], backward[i]);
    }
    return value_bundle(builder->context, results, node->output_count);
}

static Value *decompose_recurrent(Builder *builder, const Node *node) {
    return build_recurrence_in_steps(builder, node, MOST_UNROLLED_STEPS);
}

static double recurrent_cost(const Node *node) {
    const Value *x = node_input(node, RNN_X);
    const Value *recurrent = node_input(node, RNN_RECURRENT_WEIGHTS);
    return (double)value_size(x, 0) * (double)value_size(x, 1) *
           (double)(value_size(recurrent, 0) * value_size(recurrent, 1)) *
           (double)(value_size(x, 2) + value_size(recurrent, 2));
}

const OperatorRule recurrent_rule = {.infer = infer_recurrent,
                                     .evaluate = evaluate_recurrent,
                                     .decompose = decompose_recurrent,
                                     .first_continued = RNN_FIRST_H,
                                     .cost = recurrent_cost};
