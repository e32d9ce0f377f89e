#include "passes/raise/recurrent_cell.h"

#include "build/recurrence.h"
#include "passes/pattern.h"

#include <float.h>
#include <math.h>

enum { DEEPEST_SUM = 8 };

typedef struct {
    const Node *loop;
    Dim batch;
    int64_t units;
} Match;

typedef struct {
    Activation activation;
    double alpha;
    Affine sum;
} Activated;

bool loop_value_is_fixed(const Node *loop, const Value *value) {
    const Values *inputs = &loop->graphs[0]->inputs;
    if (!value_is_input(value))
        return value_is_foldable(value) || value_made_by(value, OP_SIZES);
    for (int i = 0; i < loop->output_count; i++)
        if (inputs->items[i] == value)
            return false;
    return true;
}

Value *value_behind_identities(Value *value) {
    while (value_made_by(value, OP_IDENTITY) || value_made_by(value, OP_DROPOUT) ||
           value_made_by(value, OP_STOP_GRADIENT))
        value = node_input(value->producer, 0);
    return value;
}

bool match_projection(const Node *loop, const Value *row, Projection *projection) {
    const Node *gather = value_made_by(row, OP_GATHER);
    const Values *inputs = &loop->graphs[0]->inputs;
    const Value *all = NULL;
    for (size_t i = (size_t)loop->output_count; gather && i < inputs->count; i++)
        all = inputs->items[i] == node_input(gather, 0) ? node_input(loop, 1 + (int)i) : all;
    const Node *swap = value_made_by(all, OP_TRANSPOSE);
    PatternMatch match = {0};
    if ((swap && !permutation_equal(swap->attributes->permutation, PERMUTATION(1, 0, 2))) ||
        !pattern_matches(swap ? node_input(swap, 0) : all, "Add(d=Dense(x, w), b) | d=Dense(x, w)",
                         &match))
        return false;
    Value *own = node_input(BOUND(match, 'd')->producer, 2), *added = BOUND(match, 'b');
    *projection = (Projection){BOUND(match, 'x'), BOUND(match, 'w'), own ? own : added, swap};
    return !(own && added) && value_rank(projection->sequence) == 3 &&
           value_is_foldable(projection->weights) &&
           (!projection->bias ||
            (value_is_foldable(projection->bias) && value_rank(projection->bias) <= 1)) &&
           shape_equal(value_shape(BOUND(match, 'd')),
                       value_shape(swap ? node_input(swap, 0) : all));
}

// The width of a plain matrix with a row for each item of the batch, and else -1.
static int64_t width_of(const Match *match, const Value *value) {
    bool fits = value_rank(value) == 2 && !value->type.quantization &&
                dim_equal(value_dim(value, 0), match->batch) && dim_is_known(value_dim(value, 1));
    return fits ? dim_value(value_dim(value, 1)) : -1;
}

// The same columns in the value that they were cut from.
static Columns traced(const Match *match, Columns columns) {
    for (;;) {
        columns.value = value_behind_identities(columns.value);
        const Node *node = columns.value->producer;
        if (!node || (node->op != OP_SLICE && node->op != OP_SPLIT) ||
            width_of(match, columns.value) < 0 || width_of(match, node_input(node, 0)) < 0)
            return columns;
        const Attributes *cut = node->attributes;
        if (node->op == OP_SPLIT &&
            (cut->axis != 1 || !attributes_are_known(cut, operators[OP_SPLIT].attributes)))
            return columns;
        if (node->op == OP_SLICE) {
            if (!dim_is(cut->steps.dims[0], 1) || !dim_is(cut->steps.dims[1], 1) ||
                !dim_is_known(cut->starts.dims[1]))
                return columns;
            columns.offset += dim_value(cut->starts.dims[1]);
        }
        for (int i = 0; node->op == OP_SPLIT && node->outputs[i] != columns.value; i++)
            columns.offset += dim_value(cut->dims.items[i]);
        columns.value = node_input(node, 0);
    }
}

static bool are_same(const Match *match, Value *a, Value *b) {
    Columns first = traced(match, (Columns){a, 0}), second = traced(match, (Columns){b, 0});
    return first.value == second.value && first.offset == second.offset;
}

static bool add_bias(const Match *match, Affine *sum, Columns bias) {
    const Shape *shape = value_shape(bias.value);
    if (sum->bias_count == MOST_TERMS || !loop_value_is_fixed(match->loop, bias.value) ||
        bias.value->type.quantization || !shape_is_known(shape) ||
        (shape->rank == 2 && !dim_is(shape->dims[0], 1)))
        return false;
    sum->biases[sum->bias_count++] = bias;
    return true;
}

// A product with a concatenation is a term for each of its parts.
static bool add_terms(const Match *match, Affine *sum, Term term, int depth) {
    term.source = value_behind_identities(term.source);
    const Node *joined = value_made_by(term.source, OP_CONCAT);
    if (width_of(match, term.source) < 0 || depth > DEEPEST_SUM)
        return false;
    if (!joined || joined->attributes->axis != 1) {
        if (sum->term_count == MOST_TERMS)
            return false;
        sum->terms[sum->term_count++] = term;
        return true;
    }
    FOR_EACH_OPERAND (operand, joined) {
        term.source = operand;
        if (!add_terms(match, sum, term, depth + 1))
            return false;
        term.input += width_of(match, term.source);
    }
    return true;
}

static bool add_to_sum(const Match *match, Affine *sum, Columns columns, int depth) {
    if (loop_value_is_fixed(match->loop, columns.value))
        return add_bias(match, sum, columns);
    if (width_of(match, columns.value) < columns.offset + match->units || depth > DEEPEST_SUM)
        return false;
    columns = traced(match, columns);
    Node *node = columns.value->producer;
    if (!node)
        return false;
    if (node->op == OP_ADD)
        return add_to_sum(match, sum, (Columns){node_input(node, 0), columns.offset}, depth + 1) &&
               add_to_sum(match, sum, (Columns){node_input(node, 1), columns.offset}, depth + 1);
    if (node->op == OP_MULTIPLY && !sum->product &&
        width_of(match, columns.value) == match->units) {
        sum->product = node;
        return true;
    }
    Projection hoisted;
    if (match_projection(match->loop, columns.value, &hoisted))
        return add_terms(match, sum,
                         (Term){columns.value, hoisted.weights, .outputs_first = true,
                                .output = columns.offset, .is_hoisted = true},
                         0) &&
               (!hoisted.bias || add_bias(match, sum, (Columns){hoisted.bias, columns.offset}));
    if (node->op != OP_DENSE && (node->op != OP_MATMUL || node->attributes->transpose_a))
        return false;
    Value *weights = node_input(node, 1), *bias = node_input(node, 2);
    Term term = {.source = node_input(node, 0),
                 .weights = weights,
                 .outputs_first = node->op == OP_DENSE || node->attributes->transpose_b,
                 .output = columns.offset};
    return loop_value_is_fixed(match->loop, weights) && !weights->type.quantization &&
           add_terms(match, sum, term, 0) &&
           (!bias || add_bias(match, sum, (Columns){bias, columns.offset}));
}

// Takes products and sums with single numbers off a value: it was scale * result + shift.
static Value *behind_scalars(Value *value, double *scale, double *shift) {
    *scale = 1;
    *shift = 0;
    for (int i = 0; i < 2; i++) {
        const Node *node = value->producer;
        double real;
        bool is_linear =
            node && (node->op == OP_ADD || node->op == OP_MULTIPLY || node->op == OP_DIVIDE);
        Value *operand = is_linear ? match_scalar(node, &real) : NULL;
        if (!operand)
            break;
        if (node->op == OP_ADD)
            *shift += *scale * real;
        else
            *scale *= node->op == OP_DIVIDE ? 1 / real : real;
        value = operand;
    }
    return value;
}

// The argument of a hard sigmoid such as clip(0.2 * x + 0.5, 0, 1) or relu6(x + 3) / 6, or NULL.
static Value *hard_sigmoid_argument(Value *value, double *alpha) {
    const Node *whole = value_made_by(value, OP_HARD_SIGMOID);
    if (whole) {
        *alpha = whole->attributes->slope;
        return whole->attributes->intercept == 0.5 ? node_input(whole, 0) : NULL;
    }
    double outer, outer_shift, inner, inner_shift;
    const Node *clip = value_made_by(behind_scalars(value, &outer, &outer_shift), OP_CLIP);
    if (!clip || clip->attributes->low != 0 || outer_shift != 0 ||
        !(fabs(outer * clip->attributes->high - 1) <= FLT_EPSILON))
        return NULL;
    Value *x = behind_scalars(node_input(clip, 0), &inner, &inner_shift);
    *alpha = (float)(outer * inner);
    return fabs(outer * inner_shift - 0.5) <= FLT_EPSILON ? x : NULL;
}

// Replaces a value by its activation's argument. Anything else has the activation IDENTITY.
static Activation peel_activation(Value **value, double *alpha) {
    const Node *node = (*value)->producer;
    double slope;
    Value *argument = hard_sigmoid_argument(*value, &slope);
    if (argument) {
        *value = argument;
        *alpha = slope;
        return ACTIVATION_HARD_SIGMOID;
    }
    bool is_relu = node && node->op == OP_CLIP && node->attributes->low == 0 &&
                   node->attributes->high == INFINITY;
    if (!is_relu && (!node || (node->op != OP_SIGMOID && node->op != OP_TANH)))
        return ACTIVATION_IDENTITY;
    *value = node_input(node, 0);
    return is_relu ? ACTIVATION_RELU : node->op == OP_TANH ? ACTIVATION_TANH : ACTIVATION_SIGMOID;
}

static bool match_activated(const Match *match, Value *value, Activated *result) {
    if (width_of(match, value) != match->units)
        return false;
    Columns columns = traced(match, (Columns){value, 0});
    *result = (Activated){0};
    result->activation = peel_activation(&columns.value, &result->alpha);
    return add_to_sum(match, &result->sum, columns, 0);
}

// All gates but the candidate share an activation, and all hard sigmoids a slope.
static bool take_activation(Cell *cell, const Activated *gate, bool is_candidate) {
    Attributes *attributes = &cell->attributes;
    if (gate->alpha != 0 && attributes->slope != 0 && gate->alpha != attributes->slope)
        return false;
    attributes->slope = gate->alpha != 0 ? gate->alpha : attributes->slope;
    if (is_candidate)
        attributes->activation = gate->activation;
    else if (!cell->gate_count)
        attributes->gate_activation = gate->activation;
    return is_candidate || attributes->gate_activation == gate->activation;
}

static bool add_gate_of(Cell *cell, const Affine *sum, Term input, Term recurrent) {
    if (input.source == cell->h ||
        (cell->x && (cell->x != input.source || cell->gates->input.is_hoisted != input.is_hoisted)))
        return false;
    cell->x = input.source;
    cell->gates[cell->gate_count++] = (Gate){.input = input, .recurrent = recurrent, .sum = *sum};
    return true;
}

// Whether the product in an LSTM gate's sum is a peephole. The output gate's looks at the new c.
static bool take_peephole(const Match *match, const Cell *cell, Gate *gate) {
    const Value *seen = gate == &cell->gates[GATE_OUTPUT] ? cell->next_c : cell->c;
    for (int i = 0; seen && i < 2; i++) {
        Value *vector = node_input(gate->sum.product, i);
        double shift;
        Value *state = behind_scalars(value_behind_identities(node_input(gate->sum.product, !i)),
                                      &gate->peephole_scale, &shift);
        if (value_behind_identities(state) == seen && shift == 0 && !vector->type.quantization &&
            loop_value_is_fixed(match->loop, vector) &&
            shape_equal(value_shape(vector), &SHAPE(dim_of(match->units)))) {
            gate->peephole = vector;
            return true;
        }
    }
    return false;
}

// Adds a gate that is activation(x * W + h * R + biases).
static bool add_gate(const Match *match, Cell *cell, Value *value, bool is_candidate) {
    Activated gate;
    if (!match_activated(match, value, &gate) || gate.sum.term_count != 2 ||
        (gate.sum.product && is_candidate) || !take_activation(cell, &gate, is_candidate))
        return false;
    const Term *terms = gate.sum.terms;
    int recurrent = terms[1].source == cell->h;
    return terms[recurrent].source == cell->h &&
           add_gate_of(cell, &gate.sum, terms[!recurrent], terms[recurrent]) &&
           (!gate.sum.product || take_peephole(match, cell, &cell->gates[cell->gate_count - 1]));
}

static Node *made_by(Value *value, Operator op) {
    return value ? value_made_by(value_behind_identities(value), op) : NULL;
}

// The operand of a binary node beside `known`, or NULL.
static Value *beside(const Match *match, const Node *node, Value *known) {
    for (int i = 0; node && i < 2; i++)
        if (width_of(match, node_input(node, i)) == match->units &&
            are_same(match, node_input(node, i), known))
            return node_input(node, !i);
    return NULL;
}

// n = activation(x * W + (r * h) * R + biases), or activation(x * W + r * (h * R + biases) +
// biases)
static bool add_reset_and_candidate(const Match *match, Cell *cell, Value *value) {
    Activated n;
    if (!match_activated(match, value, &n) || n.sum.term_count != (n.sum.product ? 1 : 2))
        return false;
    for (int i = 0; i < 2; i++) {
        Cell trial = *cell;
        Affine inner = {0};
        Value *reset = n.sum.product
                           ? node_input(n.sum.product, i)
                           : beside(match, made_by(n.sum.terms[i].source, OP_MULTIPLY), cell->h);
        if (!reset || !add_gate(match, &trial, reset, false) || !take_activation(&trial, &n, true))
            continue;
        if (n.sum.product &&
            !(add_to_sum(match, &inner, (Columns){node_input(n.sum.product, !i), 0}, 0) &&
              inner.term_count == 1 && !inner.product && inner.terms[0].source == cell->h))
            continue;
        if (!add_gate_of(&trial, &n.sum, n.sum.terms[n.sum.product ? 0 : !i],
                         n.sum.product ? inner.terms[0] : n.sum.terms[i]))
            continue;
        trial.gates[trial.gate_count - 1].recurrent_sum = inner;
        trial.attributes.reset_after = n.sum.product;
        *cell = trial;
        return true;
    }
    return false;
}

static bool is_one_minus(const Match *match, Value *value, Value *z) {
    const Node *difference = made_by(value, OP_SUBTRACT);
    double one;
    return difference && value_is_uniform(node_input(difference, 0), &one) && one == 1 &&
           width_of(match, node_input(difference, 1)) == match->units &&
           are_same(match, node_input(difference, 1), z);
}

// Given the operands of z * h + (1 - z) * n, or of z * (h - n) + n.
static bool match_gru(const Match *match, Cell *cell, Value *kept, Value *fresh) {
    const Node *product = made_by(kept, OP_MULTIPLY), *mixed = made_by(fresh, OP_MULTIPLY);
    for (int i = 0; product && i < 2; i++) {
        Value *z = node_input(product, i),
              *other = value_behind_identities(node_input(product, !i));
        const Node *change = value_made_by(other, OP_SUBTRACT);
        Value *n = NULL;
        if (change && value_behind_identities(node_input(change, 0)) == cell->h &&
            node_input(change, 1) == fresh)
            n = fresh;
        for (int j = 0; mixed && other == cell->h && j < 2; j++)
            if (is_one_minus(match, node_input(mixed, j), z))
                n = node_input(mixed, !j);
        Cell trial = *cell;
        if (n && add_gate(match, &trial, z, false) && add_reset_and_candidate(match, &trial, n)) {
            *cell = trial;
            return true;
        }
    }
    return false;
}

static bool start_match(Match *match, const Node *loop, const Value *h, const Value *next_h) {
    if (value_rank(h) != 2 || !element_is_float(h->type.element))
        return false;
    *match = (Match){.loop = loop, .batch = value_dim(h, 0)};
    match->units = width_of(match, h);
    return match->units > 0 && type_equal(&h->type, &next_h->type);
}

bool match_plain_cell(const Node *loop, Value *h, Value *next_h, Cell *cell) {
    Match match;
    if (!start_match(&match, loop, h, next_h))
        return false;
    *cell = (Cell){.op = OP_GRU, .h = h, .next_h = next_h};
    const Node *sum = made_by(next_h, OP_ADD);
    for (int i = 0; sum && i < 2; i++)
        if (match_gru(&match, cell, node_input(sum, i), node_input(sum, !i)))
            return true;
    cell->op = OP_RNN;
    return add_gate(&match, cell, next_h, true);
}

// The gate o of o * activation(c).
static Value *output_gate(const Cell *cell) {
    const Node *product = made_by(cell->next_h, OP_MULTIPLY);
    for (int i = 0; product && i < 2; i++) {
        Value *squashed = value_behind_identities(node_input(product, i));
        double alpha = cell->attributes.slope;
        Activation activation = peel_activation(&squashed, &alpha);
        if (value_behind_identities(squashed) == cell->next_c &&
            activation == cell->attributes.activation && alpha == cell->attributes.slope)
            return node_input(product, !i);
    }
    return NULL;
}

// c = f * c + i * g, and h = o * activation(c)
bool match_lstm_cell(const Node *loop, Value *h, Value *next_h, Value *c, Value *next_c,
                     Cell *cell) {
    Match match;
    const Node *sum = made_by(next_c, OP_ADD);
    if (!sum || !start_match(&match, loop, h, next_h) || !type_equal(&h->type, &c->type))
        return false;
    for (int order = 0; order < 4; order++) {
        int side = order / 2, factor = order % 2;
        Value *f = beside(&match, made_by(node_input(sum, side), OP_MULTIPLY), c), *o;
        const Node *fresh = made_by(node_input(sum, !side), OP_MULTIPLY);
        *cell = (Cell){.op = OP_LSTM, .h = h, .c = c, .next_h = next_h, .next_c = next_c};
        if (!f || !fresh || !add_gate(&match, cell, node_input(fresh, factor), false) ||
            !add_gate(&match, cell, f, false) ||
            !add_gate(&match, cell, node_input(fresh, !factor), true))
            continue;
        o = output_gate(cell);
        if (o && add_gate(&match, cell, o, false))
            return true;
    }
    return false;
}
