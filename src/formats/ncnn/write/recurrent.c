// RNN, GRU and LSTM, each for one sequence.
#include "build/recurrence.h"
#include "export/operands.h"
#include "formats/ncnn/write/writer.h"

static int batch_axis(const Node *node) {
    return !node->attributes->batch_first;
}

static Value *substitute_unrolled(Builder *builder, Node *node, const Verdict *verdict) {
    enum { MOST_STEPS = 512 };
    Dim steps = value_dim(node_input(node, RNN_X), !batch_axis(node));
    return dim_is_known(steps) && dim_value(steps) <= MOST_STEPS
               ? build_recurrence_in_steps(builder, node, MOST_STEPS)
               : NULL;
}

// A layer for each sequence of a small batch, though each stores the weights again.
static Value *substitute_each_sequence(Builder *builder, Node *node, const Verdict *verdict) {
    enum { LARGEST_BATCH = 8 };
    Dim batch = value_dim(node_input(node, RNN_X), batch_axis(node));
    if (!dim_is_known(batch) || dim_value(batch) > LARGEST_BATCH)
        return substitute_unrolled(builder, node, verdict);
    int count = (int)dim_value(batch);
    Value *parts[3][LARGEST_BATCH], *results[3];
    for (int item = 0; item < count; item++) {
        NodeSpec spec = node_spec(node);
        for (int i = 0; i < spec.input_count; i++)
            if (spec.inputs[i] && (i == RNN_X || i == RNN_FIRST_H || i == RNN_FIRST_C))
                spec.inputs[i] = build_slice(builder, spec.inputs[i], i ? 1 : batch_axis(node),
                                             dim_of(item), dim_of(1));
        Value *own = build_node(builder, &spec);
        for (int i = 0; i < node->output_count; i++)
            parts[i][item] = value_item(own, i);
    }
    for (int i = 0; i < node->output_count; i++)
        results[i] = build_concat(builder, parts[i], count, i ? 1 : batch_axis(node));
    return value_bundle(builder->context, results, node->output_count);
}

static Verdict check_recurrence(const Target *target, const Node *node) {
    const Attributes *with = node->attributes;
    bool has_usual_cell = with->activation == ACTIVATION_TANH &&
                          (node->op == OP_RNN || with->gate_activation == ACTIVATION_SIGMOID) &&
                          (node->op != OP_GRU || with->reset_after) && with->limit == 0 &&
                          with->cell_limit == 0 && with->hidden_low >= with->hidden_high;
    if (!has_usual_cell || node_input(node, RNN_LENGTHS) || node_input(node, RNN_PEEPHOLES) ||
        !ncnn_has_constants(node, RNN_WEIGHTS, RNN_LENGTHS))
        return REFUSED(GAP_OTHER, .substitute = substitute_unrolled);
    return dim_is(value_dim(node_input(node, RNN_X), batch_axis(node)), 1)
               ? SUPPORTED
               : REFUSED(GAP_OTHER, .substitute = substitute_each_sequence);
}

// A GRU's candidate keeps its two biases apart, so the recurrent one is a fourth gate there.
static void add_gates(Writer *writer, const Node *node, int first, int last) {
    Context *context = writer->context;
    const Value *recurrent = node_input(node, RNN_RECURRENT_WEIGHTS);
    bool has_fourth = node->op == OP_GRU && first == RNN_BIAS;
    int64_t directions = value_size(recurrent, 0), units = value_size(recurrent, 2);
    int64_t each = first == RNN_BIAS
                       ? value_size(recurrent, 1) + (has_fourth ? units : 0)
                       : tensor_count(ncnn_constant(node_input(node, first))) / directions;
    Tensor all = tensor_allocate(context, ELEMENT_FLOAT32, 2, (int64_t[]){directions, each});
    for (int direction = 0; direction < directions; direction++) {
        float *numbers = (float *)tensor_memory(&all) + direction * each;
        Tensor part = recurrence_constant(node, first, last, direction, ncnn_gates(node->op));
        tensor_copy_to(&part, numbers);
        buffer_discard(part.buffer);
        for (int bias = 0; has_fourth && bias < 2; bias++) {
            part = recurrence_constant(node, first + bias, first + bias, direction, "rzn");
            tensor_read(&part, 2 * units, (size_t)units, numbers + (2 + bias) * units);
            buffer_discard(part.buffer);
        }
    }
    bool is_half =
        first != RNN_BIAS && ncnn_constant(node_input(node, first))->element == ELEMENT_FLOAT16;
    Tensor stored = tensor_converted(context, &all, is_half ? ELEMENT_FLOAT16 : ELEMENT_FLOAT32);
    ncnn_add_weights(writer, &stored);
    if (is_half)
        buffer_discard(stored.buffer);
    buffer_discard(all.buffer);
}

static bool is_zero(const Value *state) {
    double real = 0;
    return !state || (value_is_uniform(state, &real) && real == 0);
}

static Blob *first_state(Writer *writer, int index, Shape shape) {
    if (node_input(writer->node, index))
        return ncnn_operand(writer, index, shape);
    Blob *zeroes = ncnn_add(writer, "MemoryData", shape, NULL, 0);
    ncnn_set_sizes(writer, &shape);
    ncnn_add_operand(writer, index, shape, 0);
    return zeroes;
}

// The layer takes all first states or none, and gives all last ones or none.
static void *write_recurrence(Writer *writer, const Node *node) {
    const Value *x = node_input(node, RNN_X), *recurrent = node_input(node, RNN_RECURRENT_WEIGHTS);
    Dim steps = value_dim(x, !batch_axis(node));
    Shape state = SHAPE(value_dim(recurrent, 0), value_dim(recurrent, 2));
    Blob *bottoms[3] = {ncnn_operand(writer, RNN_X, SHAPE(steps, value_dim(x, 2)))};
    int count = 1;
    if (!is_zero(node_input(node, RNN_FIRST_H)) || !is_zero(node_input(node, RNN_FIRST_C)))
        for (; count < node->output_count; count++)
            bottoms[count] = first_state(writer, RNN_FIRST_H + count - 1, state);
    Blob *y = ncnn_add(writer, export_name(writer, node),
                       SHAPE(steps, value_dim(node_output(node), 2)), bottoms, count);
    bool gives_states = node->outputs[1]->uses || node->outputs[node->output_count - 1]->uses;
    for (int i = 1; gives_states && i < node->output_count; i++)
        ncnn_define(writer, node->outputs[i], ncnn_add_top(writer, state));
    ncnn_set(writer, 0, value_size(recurrent, 2));
    ncnn_set(writer, 1, tensor_count(ncnn_constant(node_input(node, RNN_WEIGHTS))));
    ncnn_set(writer, 2, node->attributes->direction);
    add_gates(writer, node, RNN_WEIGHTS, RNN_WEIGHTS);
    add_gates(writer, node, RNN_BIAS, RNN_RECURRENT_BIAS);
    add_gates(writer, node, RNN_RECURRENT_WEIGHTS, RNN_RECURRENT_WEIGHTS);
    return y;
}

const ExportRow ncnn_recurrent_exports[] = {
    {OP_RNN, "RNN", .write = write_recurrence, check_recurrence},
    {OP_GRU, "GRU", .write = write_recurrence, check_recurrence},
    {OP_LSTM, "LSTM", .write = write_recurrence, check_recurrence},
    {0},
};
