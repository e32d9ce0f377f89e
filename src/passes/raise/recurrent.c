// Recognising a Loop that is an RNN, a GRU or an LSTM. recurrent_cell.h matches one step of it.
//
// The loop must count from zero through the whole of a sequence. Each result that is used must be
// the count, a cell's last state, or a list of its outputs. Cells may be stacked, and may all stop
// early at the same lengths.
#include "passes/raise/raise.h"

#include "build/recurrence.h"
#include "passes/raise/recurrent_cell.h"

enum { MOST_CARRIED = 64, DEEPEST_CONDITION = 8 };

typedef struct {
    Cell cell;
    int h, c;        // positions among the carried values; c is -1 without one
    int below;       // the layer whose output it reads, or -1
    Value *sequence; // what it reads otherwise, outside the loop
    Value *results;  // of the operator, once that is built
} Layer;

typedef struct {
    Builder *builder;
    Node *loop;
    Graph *body;
    Dim steps;
    Value *lengths;   // outside the loop, or NULL
    bool stops_early; // after the longest of the lengths
    VECTOR(Layer) layers;
    Arena *arena;
} Raising;

static Value *initial(const Raising *raising, int index) {
    return node_input(raising->loop, 1 + index);
}

static Value *next_of(const Raising *raising, int index) {
    return value_behind_identities(graph_output(raising->body, 1 + index));
}

static int input_position(const Raising *raising, const Value *value) {
    for (size_t i = 0; i < raising->body->inputs.count; i++)
        if (raising->body->inputs.items[i] == value)
            return (int)i;
    return -1;
}

// What a fixed value of the body is outside. A constant stays, since a builder can capture it.
static Value *outside(const Raising *raising, Value *fixed) {
    return value_is_input(fixed) ? initial(raising, input_position(raising, fixed)) : fixed;
}

static Value *behind_reshapes(Value *value) {
    value = value_behind_identities(value);
    while (value_made_by(value, OP_RESHAPE) || value_made_by(value, OP_EXPAND))
        value = value_behind_identities(node_input(value->producer, 0));
    return value;
}

static bool holds(const Value *value, double wanted) {
    double real;
    return value_is_uniform(value, &real) && real == wanted;
}

// Whether the value is 0, 1, 2... from round to round.
static bool is_counter(const Raising *raising, const Value *value) {
    int index = input_position(raising, value);
    if (index < 0 || index >= raising->loop->output_count || value_rank(value) ||
        !element_is_integer(value->type.element))
        return false;
    double step;
    return holds(initial(raising, index), 0) &&
           match_scalar(value_made_by(next_of(raising, index), OP_ADD), &step) == value &&
           step == 1;
}

// min(steps, max(1, longest of the lengths)), which skips only the rounds that change nothing.
static bool is_longest_length(Raising *raising, Value *bound) {
    const Node *node = bound->producer;
    DimList steps;
    for (int i = 0; node && node->op == OP_MINIMUM && i < 2; i++)
        if (value_contents(node_input(node, i), &steps) && steps.count == 1 &&
            dim_at_most(raising->builder->context, raising->steps, steps.items[0]))
            return is_longest_length(raising, node_input(node, !i));
    double low;
    if (node && node->op == OP_MAXIMUM && match_scalar(node, &low))
        return low <= 1 && is_longest_length(raising, match_scalar(node, &low));
    if (node && node->op == OP_CLIP)
        return node->attributes->low <= 1 && dim_is_known(raising->steps) &&
               node->attributes->high >= (double)dim_value(raising->steps) &&
               is_longest_length(raising, node_input(node, 0));
    return node && node->op == OP_REDUCE && node->attributes->reduction == REDUCTION_MAXIMUM &&
           raising->lengths && behind_reshapes(node_input(node, 0)) == raising->lengths;
}

// Whether a condition is a conjunction of `count < bound` with no bound below the number of steps.
// The count is a counter's next value inside the loop, and zero before it.
static bool allows_all_steps(Raising *raising, Value *condition, bool *is_tight, int depth) {
    Context *context = raising->builder->context;
    condition = behind_reshapes(condition);
    const Node *node = condition->producer;
    if (holds(condition, 1))
        return true;
    if (!node || depth > DEEPEST_CONDITION)
        return false;
    if (node->op == OP_AND)
        return allows_all_steps(raising, node_input(node, 0), is_tight, depth + 1) &&
               allows_all_steps(raising, node_input(node, 1), is_tight, depth + 1);
    if (node->op != OP_LESS && node->op != OP_GREATER)
        return false;
    Value *count = value_behind_identities(node_input(node, node->op == OP_GREATER));
    Value *bound = value_behind_identities(node_input(node, node->op == OP_LESS));
    if (condition->graph == raising->body) {
        double step;
        const Value *counter = match_scalar(value_made_by(count, OP_ADD), &step);
        if (!counter || step != 1 || !is_counter(raising, counter) ||
            !loop_value_is_fixed(raising->loop, bound))
            return false;
        bound = value_behind_identities(outside(raising, bound));
    } else if (!holds(count, 0)) {
        return false;
    }
    DimList limit;
    if (!value_contents(bound, &limit) || limit.count != 1)
        return raising->stops_early = is_longest_length(raising, bound);
    *is_tight |= dim_at_most(context, limit.items[0], raising->steps);
    return dim_at_most(context, raising->steps, limit.items[0]);
}

// For Select(counter >= lengths, idle, active), in either order: the active value. Else `value`.
static Value *unmasked(const Raising *raising, Value *value, Value **idle, Value **lengths) {
    const Node *select = value_made_by(value, OP_SELECT);
    Value *mask = select ? node_input(select, 0) : NULL;
    const Node *test = mask ? behind_reshapes(mask)->producer : NULL;
    if (!test || (test->op != OP_GREATER_EQUAL && test->op != OP_LESS) || value_rank(mask) != 2 ||
        !dim_is(value_dim(mask, 1), 1))
        return value;
    Value *limits = behind_reshapes(node_input(test, 1));
    if (!is_counter(raising, behind_reshapes(node_input(test, 0))) ||
        !loop_value_is_fixed(raising->loop, limits) ||
        !dim_equal(shape_count(raising->builder->context, value_shape(limits)),
                   value_dim(value, 0)))
        return value;
    *lengths = behind_reshapes(outside(raising, limits));
    *idle = value_behind_identities(node_input(select, test->op == OP_LESS ? 2 : 1));
    return value_behind_identities(node_input(select, test->op == OP_LESS ? 1 : 2));
}

static bool are_same_lengths(const Value *a, const Value *b) {
    return a == b ||
           (a && b && a->constant && b->constant && tensor_equal(a->constant, b->constant));
}

// What a state becomes while its sequence lasts, or NULL if it doesn't stop with the others.
static Value *next_state(const Raising *raising, int index) {
    Value *state = raising->body->inputs.items[index], *idle = state, *lengths = NULL;
    Value *next = unmasked(raising, next_of(raising, index), &idle, &lengths);
    return idle == state && are_same_lengths(lengths, raising->lengths) ? next : NULL;
}

static bool match_cell(const Raising *raising, Layer *layer) {
    Value *const *states = raising->body->inputs.items;
    Value *h = states[layer->h], *next_h = next_state(raising, layer->h);
    if (!next_h)
        return false;
    for (layer->c = 0; layer->c < raising->loop->output_count; layer->c++) {
        Value *next_c = layer->c == layer->h ? NULL : next_state(raising, layer->c);
        if (next_c &&
            match_lstm_cell(raising->loop, h, next_h, states[layer->c], next_c, &layer->cell))
            return true;
    }
    layer->c = -1;
    return match_plain_cell(raising->loop, h, next_h, &layer->cell);
}

static int layer_giving(const Raising *raising, const Value *value) {
    for (size_t i = 0; i < raising->layers.count; i++)
        if (raising->layers.items[i].cell.next_h == value)
            return (int)i;
    return -1;
}

// Whether the cell reads the round's item of a sequence, or a layer that is known already.
static bool find_source(Raising *raising, Layer *layer) {
    layer->below = layer_giving(raising, layer->cell.x);
    if (layer->below >= 0)
        return true;
    const Node *gather = value_made_by(layer->cell.x, OP_GATHER);
    if (!gather || gather->attributes->axis > 1 || gather->attributes->batch_dims ||
        !is_counter(raising, value_behind_identities(node_input(gather, 1))) ||
        !loop_value_is_fixed(raising->loop, node_input(gather, 0)))
        return false;
    Dim steps = value_dim(node_input(gather, 0), gather->attributes->axis);
    if (raising->layers.count && !dim_equal(steps, raising->steps))
        return false;
    raising->steps = steps;
    layer->sequence = outside(raising, node_input(gather, 0));
    Projection hoisted = {0};
    if (layer->cell.gates->input.is_hoisted &&
        match_projection(raising->loop, layer->cell.x, &hoisted))
        layer->sequence = hoisted.sequence;
    layer->cell.attributes.batch_first = (gather->attributes->axis == 1) != hoisted.is_swapped;
    return true;
}

static void find_layers(Raising *raising) {
    int count = raising->loop->output_count;
    Value *idle;
    for (int i = 0; i < count && !raising->lengths; i++)
        unmasked(raising, next_of(raising, i), &idle, &raising->lengths);
    Layer *found = NEW_ARRAY(raising->arena, Layer, count);
    bool *is_waiting = NEW_ARRAY(raising->arena, bool, count);
    for (int i = 0; i < count; i++) {
        found[i].h = i;
        is_waiting[i] = match_cell(raising, &found[i]);
    }
    for (int i = 0; i < count; i++) {
        if (!is_waiting[i] || !find_source(raising, &found[i]))
            continue;
        PUSH(raising->arena, raising->layers, found[i]);
        is_waiting[i] = false;
        i = -1; // One that was passed over may read this one.
    }
}

// Which result of which layer a carried value ends up as.
typedef enum { UNKNOWN_RESULT, STEP_COUNT, ALL_OUTPUTS, LAST_H, LAST_C } Role;

static Role list_role(const Raising *raising, int index, int *layer) {
    Value *list = raising->body->inputs.items[index], *item = next_of(raising, index);
    const Node *write = value_made_by(item, OP_SCATTER_ND);
    if (value_rank(list) != 3 ||
        (write && (node_input(write, 0) != list || write->attributes->reduction != REDUCTION_NONE)))
        return UNKNOWN_RESULT;
    Value *idle = NULL, *lengths = NULL;
    item = unmasked(raising, behind_reshapes(write ? node_input(write, 2) : item), &idle, &lengths);
    *layer = layer_giving(raising, item);
    Shape item_shape = shape_without(value_shape(list), AXIS(0));
    if (*layer < 0 || !shape_equal(&item_shape, value_shape(item)) ||

        !are_same_lengths(lengths, raising->lengths) ||
        (lengths && !(holds(idle, 0) && holds(initial(raising, index), 0))))
        return UNKNOWN_RESULT;
    if (write &&
        !dim_is(shape_count(raising->builder->context, value_shape(node_input(write, 1))), 1))
        return UNKNOWN_RESULT;
    if (write && is_counter(raising, behind_reshapes(node_input(write, 1))))
        return dim_equal(value_dim(list, 0), raising->steps) ? ALL_OUTPUTS : UNKNOWN_RESULT;
    // A list of one item, which every round overwrites.
    bool overwrites = dim_is(value_dim(list, 0), 1) && (!write || holds(node_input(write, 1), 0));
    return overwrites && !lengths ? LAST_H : UNKNOWN_RESULT;
}

static Role role_of(const Raising *raising, int index, int *layer) {
    if (is_counter(raising, raising->body->inputs.items[index]))
        return raising->stops_early ? UNKNOWN_RESULT : STEP_COUNT;
    for (*layer = 0; *layer < (int)raising->layers.count; ++*layer) {
        const Layer *candidate = &raising->layers.items[*layer];
        if (index == candidate->h || index == candidate->c)
            return index == candidate->h ? LAST_H : LAST_C;
    }
    return list_role(raising, index, layer);
}

static Value *fixed_operand(const Raising *raising, Value *fixed) {
    return builder_capture(raising->builder, outside(raising, fixed));
}

static Value *weights_of(const Raising *raising, const Term *term, Dim units) {
    Builder *builder = raising->builder;
    Value *all = fixed_operand(raising, term->weights);
    all = term->outputs_first ? all : build_transpose(builder, all, PERMUTATION(1, 0));
    return build_slice(builder, build_slice(builder, all, 0, dim_of(term->output), units), 1,
                       dim_of(term->input), value_dim(term->is_hoisted ? all : term->source, 1));
}

static Value *bias_of(const Raising *raising, const Affine *sum, const Value *h) {
    Builder *builder = raising->builder;
    Dim units = value_dim(h, 1);
    Value *total = build_filled(builder, h->type.element, &SHAPE(units), 0);
    for (const Columns *bias = sum->biases; bias < sum->biases + sum->bias_count; bias++) {
        Value *all = fixed_operand(raising, bias->value);
        all = build_reshape(builder, all, SHAPE(shape_count(builder->context, value_shape(all))));
        if (!dim_is(value_dim(all, 0), 1))
            all = build_slice(builder, all, 0, dim_of(bias->offset), units);
        total = BUILD(builder, OP_ADD, total, all);
    }
    return total;
}

static Value *for_one_direction(Builder *builder, Value *value) {
    return build_unsqueeze(builder, value, AXIS(0));
}

// NULL if no gate has one.
static Value *peepholes_of(const Raising *raising, const Cell *cell) {
    static const LstmGate order[] = {GATE_INPUT, GATE_FORGET, GATE_OUTPUT};
    Builder *builder = raising->builder;
    const Gate *gates = cell->gates;
    if (!gates[GATE_INPUT].peephole && !gates[GATE_FORGET].peephole && !gates[GATE_OUTPUT].peephole)
        return NULL;
    Value *parts[COUNT_OF(order)];
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        const Gate *gate = &gates[order[i]];
        parts[i] =
            gate->peephole
                ? build_with_scalar(builder, OP_MULTIPLY, fixed_operand(raising, gate->peephole),
                                    gate->peephole_scale)
                : build_filled(builder, cell->h->type.element, &SHAPE(value_dim(cell->h, 1)), 0);
    }
    return for_one_direction(builder, build_concat(builder, parts, COUNT_OF(order), 0));
}

static Value *first_state(const Raising *raising, int index) {
    if (index < 0 || holds(initial(raising, index), 0))
        return NULL;
    return for_one_direction(raising->builder, initial(raising, index));
}

static Value *lengths_of(const Raising *raising, const Cell *cell) {
    Builder *builder = raising->builder;
    if (!raising->lengths)
        return NULL;
    Value *lengths = build_cast(builder,
                                build_reshape(builder, builder_capture(builder, raising->lengths),
                                              SHAPE(value_dim(cell->h, 0))),
                                ELEMENT_INT32);
    return BUILD(builder, OP_MINIMUM, lengths, build_size(builder, ELEMENT_INT32, raising->steps));
}

static void build_layer(const Raising *raising, Layer *layer) {
    Builder *builder = raising->builder;
    Cell *cell = &layer->cell;
    Value *parts[RNN_OPERAND_COUNT][MOST_GATES], *operands[RNN_OPERAND_COUNT] = {0};
    Value *x = layer->sequence;
    Dim units = value_dim(cell->h, 1);
    for (int i = 0; i < cell->gate_count; i++) {
        const Gate *gate = &cell->gates[i];
        parts[RNN_WEIGHTS][i] = weights_of(raising, &gate->input, units);
        parts[RNN_RECURRENT_WEIGHTS][i] = weights_of(raising, &gate->recurrent, units);
        parts[RNN_BIAS][i] = bias_of(raising, &gate->sum, cell->h);
        parts[RNN_RECURRENT_BIAS][i] = bias_of(raising, &gate->recurrent_sum, cell->h);
    }
    int last = cell->attributes.reset_after ? RNN_RECURRENT_BIAS : RNN_BIAS;
    for (int i = RNN_WEIGHTS; i <= last; i++)
        operands[i] =
            for_one_direction(builder, build_concat(builder, parts[i], cell->gate_count, 0));

    if (layer->below >= 0) {
        const Layer *below = &raising->layers.items[layer->below];
        x = value_item(below->results, 0);
        cell->attributes.batch_first = below->cell.attributes.batch_first;
    }
    for (const Node *swap;
         (swap = value_made_by(x, OP_TRANSPOSE)) &&
         permutation_equal(swap->attributes->permutation, PERMUTATION(1, 0, 2));) {
        x = node_input(swap, 0);
        cell->attributes.batch_first = !cell->attributes.batch_first;
    }
    operands[RNN_X] = x;
    operands[RNN_LENGTHS] = lengths_of(raising, cell);
    operands[RNN_FIRST_H] = first_state(raising, layer->h);
    operands[RNN_FIRST_C] = first_state(raising, layer->c);
    operands[RNN_PEEPHOLES] = peepholes_of(raising, cell);
    layer->results = build_recurrence(builder, cell->op, &cell->attributes, operands);
}

static Value *build_result(const Raising *raising, int index) {
    Builder *builder = raising->builder;
    const Type *type = &raising->loop->outputs[index]->type;
    int position = 0;
    Role role = role_of(raising, index, &position);
    if (role == STEP_COUNT)
        return build_size(builder, type->element, raising->steps);
    const Layer *layer = &raising->layers.items[position];
    if (role != ALL_OUTPUTS)
        return build_reshape(builder, value_item(layer->results, role == LAST_H ? 1 : 2),
                             type->shape);
    return build_move_axis(builder, value_item(layer->results, 0),
                           layer->cell.attributes.batch_first, 0);
}

static Value *raise_loop_in(Raising *raising) {
    Node *loop = raising->loop;
    find_layers(raising);
    bool is_tight = false;
    if (!raising->layers.count ||
        !allows_all_steps(raising, node_input(loop, 0), &(bool){false}, 0) ||
        !allows_all_steps(raising, graph_output(raising->body, 0), &is_tight, 0) || !is_tight)
        return NULL;
    for (int i = 0; i < loop->output_count; i++)
        if (loop->outputs[i]->uses && role_of(raising, i, &(int){0}) == UNKNOWN_RESULT)
            return NULL;

    for (size_t i = 0; i < raising->layers.count; i++)
        build_layer(raising, &raising->layers.items[i]);
    Value *results[MOST_CARRIED];
    for (int i = 0; i < loop->output_count; i++)
        results[i] = loop->outputs[i]->uses ? build_result(raising, i) : NULL;
    return value_bundle(raising->builder->context, results, loop->output_count);
}

static Value *raise_loop(Builder *builder, Node *loop) {
    if (loop->output_count > MOST_CARRIED)
        return NULL;
    // A size that changes from round to round is a symbol that only the loop defines.
    for (int i = 0; i < loop->output_count; i++)
        if (!type_equal(&loop->outputs[i]->type, &node_input(loop, 1 + i)->type))
            return NULL;
    Raising raising = {.builder = builder,
                       .loop = loop,
                       .body = loop->graphs[0],
                       .arena = arena_create(builder->context)};
    Value *results = raise_loop_in(&raising);
    arena_destroy(raising.arena);
    return results;
}

const RewriteRule recurrence_rules[] = {
    {OP_LOOP, raise_loop}, {OP_SLICE, raise_backward_layer}, {0}};
