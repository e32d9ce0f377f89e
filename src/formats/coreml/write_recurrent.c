// Writes an LSTM. The other recurrent layers, and unusual LSTMs, are unrolled.
#include "formats/coreml/writer.h"

enum { X, WEIGHTS, RECURRENT, BIAS, RECURRENT_BIAS, LENGTHS, FIRST_H, FIRST_C, PEEPHOLES };

static Verdict check_lstm(const Node *node) {
    const Attributes *lstm = node->attributes;
    bool fits = lstm->direction != DIRECTION_BACKWARD && lstm->activation == ACTIVATION_TANH &&
                lstm->gate_activation == ACTIVATION_SIGMOID && lstm->limit == 0 &&
                lstm->high == 0 && !node_input(node, LENGTHS) && !node_input(node, PEEPHOLES);
    for (int i = WEIGHTS; i <= RECURRENT_BIAS; i++)
        fits &= !node_input(node, i) || node_input(node, i)->constant;
    return supported_if(fits, GAP_OPERATOR);
}

// One direction of the sum of the operands `first` to `last`, with the gates as i, f, o, g.
static Operand *gate_constant(CoremlWriter *writer, const Node *node, int first, int last,
                              int direction) {
    static const size_t order[] = {0, 1, 3, 2};
    const Value *weights = node_input(node, first == BIAS ? WEIGHTS : first);
    if (direction >= value_size(weights, 0))
        return NULL;
    int64_t sizes[] = {value_size(weights, 1), first == BIAS ? 1 : value_size(weights, 2)};
    size_t count = (size_t)(sizes[0] * sizes[1]), gate = count / 4;
    float *sum = NEW_ARRAY(writer->arena, float, count);
    for (int index = first; index <= last; index++) {
        if (!node_input(node, index))
            continue;
        Tensor part = tensor_sliced(node_input(node, index)->constant, 0, direction, 1, 1);
        const float *reals = tensor_array(writer->arena, &part, ELEMENT_FLOAT32);
        for (size_t i = 0; i < count; i++)
            sum[i] += reals[order[i / gate] * gate + i % gate];
    }
    Tensor tensor = tensor_borrow(writer->context, ELEMENT_FLOAT32, first == BIAS ? 1 : 2, sizes,
                                  (Bytes){(const uint8_t *)sum, count * sizeof *sum});
    return coreml_tensor(writer, &tensor);
}

static Operand *swapped(CoremlWriter *writer, Operand *x) {
    Type type = {x->type.element, shape_permuted(&x->type.shape, PERMUTATION(1, 0, 2))};
    return EMIT(writer, "transpose", type, {"x", x},
                {"perm", coreml_integers(writer, (int[]){1, 0, 2}, 3)});
}

// Core ML's states are [batch, directions * units].
static Operand *first_state(CoremlWriter *writer, const Node *node, int index, Type type) {
    Operand *state = coreml_input(writer, node, index);
    if (state)
        return coreml_reshape(writer, swapped(writer, state), type.shape);
    return EMIT(writer, "fill", type, {"shape", coreml_sizes(writer, type.shape.dims, 2)},
                {"value", coreml_real(writer, 0)});
}

static Operand *write_lstm(CoremlWriter *writer, const Node *node, const char *name) {
    const Attributes *lstm = node->attributes;
    Operand *x = coreml_input(writer, node, X);
    x = lstm->batch_first ? swapped(writer, x) : x;
    Dim time = x->type.shape.dims[0], batch = x->type.shape.dims[1];
    Dim width = value_dim(node_output(node), 2);
    Type state = {ELEMENT_FLOAT32, SHAPE(batch, width)};
    Type types[] = {{ELEMENT_FLOAT32, SHAPE(time, batch, width)}, state, state};
    const char *direction = lstm->direction == DIRECTION_BOTH ? "bidirectional" : "forward";
    Operand *tanh = coreml_string(writer, "tanh");
    Operand *made = coreml_emit(
        writer, name, types, 3,
        ARGUMENTS({"x", x}, {"initial_h", first_state(writer, node, FIRST_H, state)},
                  {"initial_c", first_state(writer, node, FIRST_C, state)},
                  {"weight_ih", gate_constant(writer, node, WEIGHTS, WEIGHTS, 0)},
                  {"weight_hh", gate_constant(writer, node, RECURRENT, RECURRENT, 0)},
                  {"bias", gate_constant(writer, node, BIAS, RECURRENT_BIAS, 0)},
                  {"weight_ih_back", gate_constant(writer, node, WEIGHTS, WEIGHTS, 1)},
                  {"weight_hh_back", gate_constant(writer, node, RECURRENT, RECURRENT, 1)},
                  {"bias_back", gate_constant(writer, node, BIAS, RECURRENT_BIAS, 1)},
                  {"direction", coreml_string(writer, direction)},
                  {"output_sequence", coreml_flag(writer, true)},
                  {"recurrent_activation", coreml_string(writer, "sigmoid")},
                  {"cell_activation", tanh}, {"activation", tanh}));
    Operand *results = COPY_ARRAY(writer->arena, Operand, made, 3);
    results[0] = lstm->batch_first ? *swapped(writer, made) : *made;
    for (int i = 1; i < node->output_count; i++) {
        Shape shape = shape_permuted(value_shape(node->outputs[i]), PERMUTATION(1, 0, 2));
        results[i] = *swapped(writer, coreml_reshape(writer, &made[i], shape));
    }
    return results;
}

const WriterRow coreml_recurrent_writers[] = {{OP_LSTM, "lstm", REALS, write_lstm, check_lstm},
                                              {0}};
