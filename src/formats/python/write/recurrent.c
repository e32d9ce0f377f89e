// Recurrent layers in the forms that PyTorch and Keras have. The others are decomposed.
#include "formats/python/write/script.h"

#include <string.h>

enum { WEIGHTS = 1, RECURRENT_WEIGHTS, BIAS, RECURRENT_BIAS, LENGTHS, FIRST_H, FIRST_C, PEEPHOLES };

static int direction_count(const Node *node) {
    return node->attributes->direction == DIRECTION_BOTH ? 2 : 1;
}

// One direction of an operand as a new tensor; zeroes for an absent bias.
static Tensor direction_of(Script *script, const Node *node, int operand, int direction) {
    const Value *value = node_input(node, operand);
    int64_t rows = value_size(node_input(node, WEIGHTS), 1);
    int64_t sizes[] = {rows, operand < BIAS ? value_size(value, 2) : 1};
    Tensor copy = tensor_allocate(script->context, ELEMENT_FLOAT32, operand < BIAS ? 2 : 1, sizes);
    float *numbers = tensor_memory(&copy);
    memset(numbers, 0, tensor_bytes(&copy));
    if (value) {
        Tensor part = tensor_sliced(value->constant, 0, direction, 1, 1);
        tensor_copy_to(&part, numbers);
    }
    // PyTorch's GRU has the reset gate first.
    int64_t gate = node->op == OP_GRU && script->framework == PYTORCH ? tensor_count(&copy) / 3 : 0;
    for (int64_t i = 0; i < gate; i++) {
        float update = numbers[i];
        numbers[i] = numbers[gate + i];
        numbers[gate + i] = update;
    }
    return copy;
}

static void write_for_pytorch(Script *script, const Node *node, const char *units) {
    static const char *const fields[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    const char *kind = node->op == OP_LSTM ? "LSTM" : node->op == OP_GRU ? "GRU" : "RNN";
    const char *constructor =
        FORMAT_TEXT(script, "nn.%s(%s, %s, batch_first={batch_first}%s)", kind,
                    python_size(script, value_dim(node_input(node, WEIGHTS), 2)), units,
                    direction_count(node) == 2 ? ", bidirectional=True" : "");
    const char *layer = python_layer(script, node, constructor, NULL);
    for (int direction = 0; direction < direction_count(node); direction++)
        for (int i = WEIGHTS; i <= RECURRENT_BIAS; i++)
            python_store(script, layer,
                         FORMAT_TEXT(script, "%s_l0%s", fields[i - 1], direction ? "_reverse" : ""),
                         direction_of(script, node, i, direction));
    const char *state = node_input(node, FIRST_H) ? ", $6" : "";
    const char *results = python_results(script, node);
    if (node->op == OP_LSTM) {
        if (node_input(node, FIRST_C))
            state = *state ? ", ($6, $7)" : ", (torch.zeros_like($7), $7)";
        else if (*state)
            state = ", ($6, torch.zeros_like($6))";
        int length = (int)strcspn(results, ",");
        results = FORMAT_TEXT(script, "%.*s, (%s)", length, results, results + length + 2);
    }
    const char *call = FORMAT_TEXT(script, "%s = self.%s($0%s)", results, layer, state);
    python_statement(script, python_expand(script, node, call));
}

// Keras has one bias, except in a GRU that resets after the product, which has a row for each.
static Tensor keras_bias(Script *script, const Node *node, int direction) {
    Tensor bias = direction_of(script, node, BIAS, direction);
    Tensor recurrent = direction_of(script, node, RECURRENT_BIAS, direction);
    int64_t count = bias.sizes[0];
    float *first = tensor_memory(&bias);
    const float *second = tensor_memory(&recurrent);
    if (!node->attributes->reset_after) {
        for (int64_t i = 0; i < count; i++)
            first[i] += second[i];
        return bias;
    }
    Tensor both = tensor_allocate(script->context, ELEMENT_FLOAT32, 2, (int64_t[]){2, count});
    tensor_copy_to(&bias, tensor_memory(&both));
    tensor_copy_to(&recurrent, (float *)tensor_memory(&both) + count);
    return both;
}

static const char *keras_layer(Script *script, const Node *node, const char *units) {
    bool is_both = direction_count(node) == 2;
    const char *kind = node->op == OP_LSTM ? "LSTM" : node->op == OP_GRU ? "GRU" : "SimpleRNN";
    const char *constructor =
        FORMAT_TEXT(script, "layers.%s(%s, return_sequences=True, return_state=True%s)", kind,
                    units, node->op == OP_GRU ? ", reset_after={reset_after}" : "");
    if (is_both)
        constructor = FORMAT_TEXT(script, "layers.Bidirectional(%s)", constructor);
    Dim any = dim_symbol(script->context, "batch");
    const char *layer = python_layer(script, node, constructor,
                                     &SHAPE(any, any, value_dim(node_input(node, WEIGHTS), 2)));
    for (int direction = 0; direction < direction_count(node); direction++) {
        const char *side = direction ? ".backward_layer" : ".forward_layer";
        const char *cell = FORMAT_TEXT(script, "%s%s.cell", layer, is_both ? side : "");
        for (int i = WEIGHTS; i <= RECURRENT_WEIGHTS; i++) {
            Tensor weights = direction_of(script, node, i, direction);
            python_store(script, cell, i == WEIGHTS ? "kernel" : "recurrent_kernel",
                         tensor_transposed(&weights, PERMUTATION(1, 0)));
        }
        python_store(script, cell, "bias", keras_bias(script, node, direction));
    }
    return layer;
}

// Keras takes the batch first, and a flat list of states, direction by direction.
static void write_for_keras(Script *script, const Node *node, const char *units) {
    const char *layer = keras_layer(script, node, units);
    int state_count = node->op == OP_LSTM ? 2 : 1;
    int given = node_input(node, FIRST_H) ? FIRST_H : FIRST_C;
    Strings states = {0};
    for (int direction = 0; direction < direction_count(node) && node_input(node, given);
         direction++)
        for (int i = FIRST_H; i < FIRST_H + state_count; i++)
            PUSH(script->arena, states,
                 node_input(node, i) ? FORMAT_TEXT(script, "$%d[%d]", i, direction)
                                     : FORMAT_TEXT(script, "ops.zeros_like($%d[0])", given));
    bool batch_first = node->attributes->batch_first;
    const char *y = python_target(script, node_output(node));
    bool needs_state = node->outputs[1]->uses || node->outputs[state_count]->uses;
    const char *call = FORMAT_TEXT(
        script, "%s, *%s = self.%s(%s%s)", y, needs_state ? "state" : "_", layer,
        batch_first ? "$0" : "ops.swapaxes($0, 0, 1)",
        states.count ? FORMAT_TEXT(script, ", initial_state=[%s]", python_list(script, states))
                     : "");
    python_statement(script, python_expand(script, node, call));
    if (!batch_first && !string_equal(y, "_"))
        python_statement(script, FORMAT_TEXT(script, "%s = ops.swapaxes(%s, 0, 1)", y, y));
    for (int i = 1; i < node->output_count; i++)
        if (node->outputs[i]->uses)
            python_statement(script, FORMAT_TEXT(script, "%s = ops.stack(state[%d::%d])",
                                                 python_variable(script, node->outputs[i]), i - 1,
                                                 state_count));
}

Verdict python_recurrent(Script *script, const Node *node) {
    const Attributes *attributes = node->attributes;
    if (!python_has_constants(node, RECURRENT_BIAS) || node_input(node, LENGTHS) ||
        node_input(node, PEEPHOLES) || attributes->limit != 0 || attributes->cell_limit != 0 ||
        attributes->direction == DIRECTION_BACKWARD || attributes->activation != ACTIVATION_TANH ||
        (node->op != OP_RNN && attributes->gate_activation != ACTIVATION_SIGMOID) ||
        (node->op == OP_GRU && script->framework == PYTORCH && !attributes->reset_after))
        return REFUSED(GAP_OTHER);
    if (!script->is_trial)
        (script->framework == PYTORCH ? write_for_pytorch : write_for_keras)(
            script, node, python_size(script, value_dim(node_input(node, RECURRENT_WEIGHTS), 2)));
    return SUPPORTED;
}
