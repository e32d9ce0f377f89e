// Reads an older network's recurrent layers.
#include "build/recurrence.h"
#include "formats/coreml/read/network/operands.h"

// Core ML clips what enters an activation at this, which matters only to those without bounds.
enum { LARGEST_INNER = 50 };

// What the three kinds of layer have in common.
typedef struct {
    Operator op;
    Attributes attributes;
    int64_t inputs, units;
    bool gives_all, reverses;
    Value *operands[RNN_OPERAND_COUNT];
} Layer;

static Activation read_activation(Import *import, const NetActivation *kind, Attributes *layer) {
    const NetScalars *hard = kind->hard_sigmoid, *linear = kind->linear;
    if (kind->has.tanh || kind->has.sigmoid)
        return kind->has.tanh ? ACTIVATION_TANH : ACTIVATION_SIGMOID;
    if (kind->has.hard_sigmoid &&
        (hard->alpha == 0 || (hard->alpha == 0.2F && hard->beta == 0.5F))) {
        layer->slope = 0.2;
        return ACTIVATION_HARD_SIGMOID;
    }
    REQUIRE(import->context,
            kind->has.relu || (kind->has.linear && linear->beta == 0 &&
                               (linear->alpha == 0 || linear->alpha == 1)),
            "its activation is not supported");
    layer->limit = LARGEST_INNER;
    return kind->has.relu ? ACTIVATION_RELU : ACTIVATION_IDENTITY;
}

// kinds[0] is the gates' activation. The candidate's and the output's follow, and must agree.
static void read_activations(Import *import, const NetActivation *kinds, size_t count,
                             Attributes *layer) {
    REQUIRE(import->context, count >= 2, "it has %zu activations", count);
    layer->gate_activation = read_activation(import, &kinds[0], layer);
    layer->activation = read_activation(import, &kinds[1], layer);
    REQUIRE(import->context, read_activation(import, &kinds[count - 1], layer) == layer->activation,
            "the cell and the output must have the same activation");
}

// Adds a direction to an operand, from a tensor for each gate.
static void add_direction(Import *import, Layer *layer, int operand, const NetWeights *const *gates,
                          int count) {
    Builder *builder = import->builder;
    int64_t sizes[] = {layer->units, operand == RNN_WEIGHTS ? layer->inputs : layer->units};
    Value *parts[4], **all = &layer->operands[operand];
    for (int i = 0; i < count; i++)
        parts[i] = build_folded(
            builder, coreml_net_weights(import, gates[i], operand < RNN_BIAS ? 2 : 1, sizes));
    Value *direction = build_unsqueeze(builder, build_concat(builder, parts, count, 0), AXIS(0));
    *all = *all ? CONCAT(builder, 0, *all, direction) : direction;
}
#define ADD_DIRECTION(import, layer, operand, ...)                                                 \
    add_direction(import, layer, operand, (const NetWeights *[]){__VA_ARGS__},                     \
                  (int)COUNT_OF(((const NetWeights *[]){__VA_ARGS__})))

// From [sequence, batch, channels, 1, 1], or the same without a batch; and back.
static Value *as_sequence(Import *import, Value *x) {
    return build_reshape(
        import->builder, x,
        SHAPE(value_dim(x, 0), value_rank(x) == 5 ? value_dim(x, 1) : dim_of(1), value_dim(x, -3)));
}

static Value *as_result(Import *import, Value *y) {
    y = build_unsqueeze(import->builder, y, AXIS(3) | AXIS(4));
    return value_rank(import_input(import, 0)) == 5 ? y
                                                    : build_squeeze(import->builder, y, AXIS(1));
}

// The further inputs and outputs are the states: h, and for an LSTM c, of each direction in turn.
static void read_operands(Import *import, Layer *layer, int states, int directions) {
    Builder *builder = import->builder;
    Value *x = as_sequence(import, import_input(import, 0));
    layer->operands[RNN_X] = layer->reverses ? build_reverse(builder, x, AXIS(0)) : x;
    for (int state = 0; state < states && import->input_count > 1; state++) {
        Value *parts[2];
        for (int i = 0; i < directions; i++)
            parts[i] = build_reshape(
                builder, import_input(import, 1 + i * states + state),
                SHAPE(dim_of(1), value_dim(x, 1), dim_checked(import->context, layer->units)));
        layer->operands[RNN_FIRST_H + state] = build_concat(builder, parts, directions, 0);
    }
}

// With bounded activations a cell that starts at zero grows by at most 1 in each step.
static bool cell_stays_within(const Layer *layer, double limit) {
    const Attributes *lstm = &layer->attributes;
    Dim time = value_dim(layer->operands[RNN_X], 0);
    double first = 0;
    bool is_uniform =
        !layer->operands[RNN_FIRST_C] || value_is_uniform(layer->operands[RNN_FIRST_C], &first);
    return lstm->limit == 0 && is_uniform && first == 0 && dim_is_known(time) &&
           (double)dim_value(time) <= limit;
}

static Value *build_layer(Import *import, Layer *layer) {
    Builder *builder = import->builder;
    int states = recurrence_state_count(layer->op);
    int directions = recurrence_direction_count(&layer->attributes);
    read_operands(import, layer, states, directions);
    if (cell_stays_within(layer, layer->attributes.cell_limit))
        layer->attributes.cell_limit = 0;
    Value *made = build_recurrence(builder, layer->op, &layer->attributes, layer->operands);
    Value *last = build_flatten(builder, build_move_axis(builder, value_item(made, 1), 1, 0), 1);
    Value *results[5] = {as_result(
        import, layer->gives_all ? value_item(made, 0) : build_unsqueeze(builder, last, AXIS(0)))};
    for (int i = 0; i < states * directions; i++)
        results[1 + i] = as_result(import, build_slice(builder, value_item(made, 1 + i % states), 0,
                                                       dim_of(i / states), dim_of(1)));
    return value_bundle(import->context, results, 5);
}

static Value *read_simple(Import *import) {
    const NetSimpleRecurrent *rnn = layer_of(import)->simple_recurrent;
    Layer layer = {OP_RNN, {0}, rnn->inputs, rnn->units, rnn->gives_all, rnn->reverses};
    layer.attributes.activation = read_activation(import, rnn->activation, &layer.attributes);
    ADD_DIRECTION(import, &layer, RNN_WEIGHTS, rnn->weights);
    ADD_DIRECTION(import, &layer, RNN_RECURRENT_WEIGHTS, rnn->recurrent);
    if (rnn->has_bias)
        ADD_DIRECTION(import, &layer, RNN_BIAS, rnn->bias);
    return build_layer(import, &layer);
}

static Value *read_gru(Import *import) {
    const NetGru *gru = layer_of(import)->gru;
    Layer layer = {OP_GRU, {0}, gru->inputs, gru->units, gru->gives_all, gru->reverses};
    read_activations(import, gru->activations.items, gru->activations.count, &layer.attributes);
    ADD_DIRECTION(import, &layer, RNN_WEIGHTS, gru->weights_z, gru->weights_r, gru->weights_n);
    ADD_DIRECTION(import, &layer, RNN_RECURRENT_WEIGHTS, gru->recurrent_z, gru->recurrent_r,
                  gru->recurrent_n);
    if (gru->has_bias)
        ADD_DIRECTION(import, &layer, RNN_BIAS, gru->bias_z, gru->bias_r, gru->bias_n);
    return build_layer(import, &layer);
}

// The variant is the number of directions. By its description `forgetBias` adds 1 to a gate, but
// Core ML adds nothing: Apple's converter sets it for Keras's layers, whose weights hold that 1.
static Value *read_lstm(Import *import) {
    const NetLstm *lstm = coreml_net_settings(layer_of(import));
    const NetLstmSettings *settings = lstm->settings;
    REQUIRE(import->context, lstm->directions.count == (size_t)import->variant,
            "it has weights for %zu directions", lstm->directions.count);
    REQUIRE(import->context, !settings->couples_gates, "coupled gates are not supported");
    Layer layer = {OP_LSTM,
                   {.direction = import->variant == 2 ? DIRECTION_BOTH : DIRECTION_FORWARD,
                    .cell_limit = settings->cell_limit == 0 ? LARGEST_INNER : settings->cell_limit},
                   lstm->inputs,
                   lstm->units,
                   settings->gives_all,
                   lstm->reverses};
    read_activations(import, lstm->activations.items, lstm->activations.count, &layer.attributes);
    for (int i = 0; i < import->variant; i++) {
        const NetLstmWeights *all = &lstm->directions.items[i];
        ADD_DIRECTION(import, &layer, RNN_WEIGHTS, all->weights_i, all->weights_f, all->weights_g,
                      all->weights_o);
        ADD_DIRECTION(import, &layer, RNN_RECURRENT_WEIGHTS, all->recurrent_i, all->recurrent_f,
                      all->recurrent_g, all->recurrent_o);
        if (settings->has_bias)
            ADD_DIRECTION(import, &layer, RNN_BIAS, all->bias_i, all->bias_f, all->bias_g,
                          all->bias_o);
        if (settings->has_peepholes)
            ADD_DIRECTION(import, &layer, RNN_PEEPHOLES, all->peephole_i, all->peephole_f,
                          all->peephole_o);
    }
    return build_layer(import, &layer);
}

const ImportRow coreml_network_recurrent_imports[] = {
    {"simple_recurrent layer", read_simple},
    {"gru layer", read_gru},
    {"lstm layer", read_lstm, 1},
    {"bidirectional_lstm layer", read_lstm, 2},
    {0},
};
