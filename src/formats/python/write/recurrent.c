// Recurrent layers in the forms that PyTorch and Keras have. The others are decomposed.
#include "build/recurrence.h"
#include "export/operands.h"
#include "formats/python/write/script.h"

#include <string.h>

// One direction of the sum of the operands `first` to `last`. PyTorch's GRU resets first.
static Tensor direction_of(Script *script, const Node *node, int first, int last, int direction) {
    bool is_reordered = node->op == OP_GRU && script->framework == PYTORCH;
    return recurrence_constant(node, first, last, direction,
                               is_reordered ? "rzn" : recurrence_gates(node->op));
}

static void write_for_pytorch(Script *script, const Node *node, const char *units) {
    static const char *const fields[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    const char *kind = node->op == OP_LSTM ? "LSTM" : node->op == OP_GRU ? "GRU" : "RNN";
    const char *constructor = FORMAT_TEXT(
        script, "nn.%s(%s, %s, batch_first={batch_first}%s)", kind,
        python_size(script, value_dim(node_input(node, RNN_WEIGHTS), 2)), units,
        recurrence_direction_count(node->attributes) == 2 ? ", bidirectional=True" : "");
    const char *layer = python_layer(script, node, constructor, NULL);
    for (int direction = 0; direction < recurrence_direction_count(node->attributes); direction++)
        for (int i = RNN_WEIGHTS; i <= RNN_RECURRENT_BIAS; i++)
            python_store(script, layer,
                         FORMAT_TEXT(script, "%s_l0%s", fields[i - 1], direction ? "_reverse" : ""),
                         direction_of(script, node, i, i, direction));
    const char *state = node_input(node, RNN_FIRST_H) ? ", $6" : "";
    const char *results = python_results(script, node);
    if (node->op == OP_LSTM) {
        if (node_input(node, RNN_FIRST_C))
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
    if (!node->attributes->reset_after)
        return direction_of(script, node, RNN_BIAS, RNN_RECURRENT_BIAS, direction);
    Tensor bias = direction_of(script, node, RNN_BIAS, RNN_BIAS, direction);
    Tensor recurrent =
        direction_of(script, node, RNN_RECURRENT_BIAS, RNN_RECURRENT_BIAS, direction);
    int64_t count = bias.sizes[0];
    Tensor both = tensor_allocate(script->context, ELEMENT_FLOAT32, 2, (int64_t[]){2, count});
    tensor_copy_to(&bias, tensor_memory(&both));
    tensor_copy_to(&recurrent, (float *)tensor_memory(&both) + count);
    return both;
}

static const char *keras_layer(Script *script, const Node *node, const char *units) {
    bool is_both = recurrence_direction_count(node->attributes) == 2;
    const char *kind = node->op == OP_LSTM ? "LSTM" : node->op == OP_GRU ? "GRU" : "SimpleRNN";
    const char *constructor =
        FORMAT_TEXT(script, "layers.%s(%s, return_sequences=True, return_state=True%s)", kind,
                    units, node->op == OP_GRU ? ", reset_after={reset_after}" : "");
    if (is_both)
        constructor = FORMAT_TEXT(script, "layers.Bidirectional(%s)", constructor);
    Dim any = dim_symbol(script->context, "batch");
    const char *layer = python_layer(script, node, constructor,
                                     &SHAPE(any, any, value_dim(node_input(node, RNN_WEIGHTS), 2)));
    for (int direction = 0; direction < recurrence_direction_count(node->attributes); direction++) {
        const char *side = direction ? ".backward_layer" : ".forward_layer";
        const char *cell = FORMAT_TEXT(script, "%s%s.cell", layer, is_both ? side : "");
        for (int i = RNN_WEIGHTS; i <= RNN_RECURRENT_WEIGHTS; i++) {
            Tensor weights = direction_of(script, node, i, i, direction);
            python_store(script, cell, i == RNN_WEIGHTS ? "kernel" : "recurrent_kernel",
                         tensor_transposed(&weights, PERMUTATION(1, 0)));
        }
        python_store(script, cell, "bias", keras_bias(script, node, direction));
    }
    return layer;
}

// Keras takes the batch first, and a flat list of states, direction by direction.
static void write_for_keras(Script *script, const Node *node, const char *units) {
    const char *layer = keras_layer(script, node, units);
    int state_count = recurrence_state_count(node->op);
    int given = node_input(node, RNN_FIRST_H) ? RNN_FIRST_H : RNN_FIRST_C;
    Strings states = {0};
    for (int direction = 0;
         direction < recurrence_direction_count(node->attributes) && node_input(node, given);
         direction++)
        for (int i = RNN_FIRST_H; i < RNN_FIRST_H + state_count; i++)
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
    if (!python_has_constants(node, RNN_RECURRENT_BIAS) || node_input(node, RNN_LENGTHS) ||
        node_input(node, RNN_PEEPHOLES) || attributes->limit != 0 || attributes->cell_limit != 0 ||
        attributes->direction == DIRECTION_BACKWARD || attributes->activation != ACTIVATION_TANH ||
        (node->op != OP_RNN && attributes->gate_activation != ACTIVATION_SIGMOID) ||
        (node->op == OP_GRU && script->framework == PYTORCH && !attributes->reset_after))
        return REFUSED(GAP_OTHER);
    if (!script->is_trial)
        (script->framework == PYTORCH ? write_for_pytorch : write_for_keras)(
            script, node,
            python_size(script, value_dim(node_input(node, RNN_RECURRENT_WEIGHTS), 2)));
    return SUPPORTED;
}
