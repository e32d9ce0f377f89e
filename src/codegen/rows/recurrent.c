// LSTMs and GRUs in float32.
#include "build/recurrence.h"
#include "codegen/rows/rows.h"

bool program_runs_recurrence(const Node *node) {
    const Attributes *with = node->attributes;
    return with->activation == ACTIVATION_TANH && with->gate_activation == ACTIVATION_SIGMOID &&
           with->limit == 0 && !node_input(node, RNN_LENGTHS) && !node_input(node, RNN_PEEPHOLES);
}

// One direction's part of an operand that may be absent.
static View directed(const Lowering *lowering, int index, int64_t direction) {
    View view = view_of_input(lowering, index);
    return view.tensor.element ? view_indexed(view, 0, direction) : view;
}

// The same for weights that have been left narrow; NULL if they haven't.
static const NarrowWeights *directed_narrow(const Lowering *lowering, int index,
                                            int64_t direction) {
    const NarrowWeights *all = narrow_weights_of(lowering, node_input(lowering->node, index));
    if (!all)
        return NULL;
    View part = view_indexed((View){all->stored}, 0, direction);
    int64_t rows = part.tensor.sizes[0], length = part.tensor.sizes[1];
    float *scales = all->scales ? NEW_ARRAY(lowering->arena, float, rows) : NULL;
    for (int64_t row = 0; scales && row < rows; row++)
        scales[row] = all->scales[(direction * rows + row) * length / all->run];
    part.tensor.data = view_data(part);
    return COPY_ARRAY(lowering->arena, NarrowWeights,
                      (&(NarrowWeights){part.tensor, scales, length}), 1);
}

// As NnRecurrent describes them. Numbers of 4 bits get a byte each.
static Operand narrow_panels(Lowering *lowering, const NarrowWeights *narrow, View bias,
                             NnSize bits) {
    const Tensor *stored = &narrow->stored;
    int64_t units = stored->sizes[1], panels = nn_blocks(units, NN_PANEL), size = bits / 8;
    int64_t panel_bytes = nn_recurrent_panel_bytes(units, bits),
            total = stored->sizes[0] / units * panels * panel_bytes;
    float *packed = NEW_ARRAY(lowering->arena, float, total / 4);
    bias.tensor.data = view_data(bias);
    for (int64_t row = 0; row < stored->sizes[0]; row++) {
        int64_t unit = row % units, lane = unit % NN_PANEL;
        float *panel = packed + (row / units * panels + unit / NN_PANEL) * panel_bytes / 4;
        panel[lane] = bias.tensor.data ? (float)tensor_real(&bias.tensor, row) : 0;
        if (narrow->scales)
            panel[NN_PANEL + lane] = narrow->scales[row];
        for (int64_t k = 0; k < units; k++)
            memcpy((char *)panel + nn_recurrent_panel_bytes(k, bits) + lane * size,
                   (const char *)stored->data +
                       (row * stored->strides[0] + k * stored->strides[1]) * size,
                   (size_t)size);
    }
    return operand_of_weights(lowering, ELEMENT_INT8, packed, (size_t)total);
}

// Sets the bits too.
static Operand recurrent_weights(Lowering *lowering, int64_t direction, NnRecurrent *recurrent) {
    View bias = directed(lowering, RNN_RECURRENT_BIAS, direction);
    const NarrowWeights *narrow = directed_narrow(lowering, RNN_RECURRENT_WEIGHTS, direction);
    recurrent->bits = narrow ? 8 * (NnSize)element_size(narrow->stored.element) : 32;
    lowering_use(lowering, NN_RECURS_IN_8_BITS + (int)recurrent->bits / 16);
    if (narrow)
        return narrow_panels(lowering, narrow, bias, recurrent->bits);
    View weights = directed(lowering, RNN_RECURRENT_WEIGHTS, direction);
    weights = bias.block ? view_placed(lowering, weights) : weights;
    const int64_t *strides = weights.tensor.strides, units = recurrent->units;
    NnPack packing = {weights.tensor.sizes[0] / units,
                      units * strides[0],
                      units,
                      strides[0],
                      {1, 1, units},
                      {0, 0, strides[1]}};
    return packed_weights(lowering, &packing, weights, bias);
}

// `y` is the direction's part of the result, and `state` is [h and maybe c, batch, units].
static void emit_direction(Lowering *lowering, int64_t direction, View x, View y, View state) {
    const Attributes *attributes = lowering->node->attributes;
    int64_t units = y.tensor.sizes[2], columns = recurrence_gate_count(lowering->node->op) * units;
    View gates = view_create(lowering, ELEMENT_FLOAT32, 3,
                             (int64_t[]){y.tensor.sizes[0], y.tensor.sizes[1], columns});
    if (tensor_count(&gates.tensor))
        emit_dense(lowering, x, directed(lowering, RNN_WEIGHTS, direction),
                   directed_narrow(lowering, RNN_WEIGHTS, direction),
                   directed(lowering, RNN_BIAS, direction), gates);
    if (attributes->batch_first) {
        gates = view_transposed(gates, PERMUTATION(1, 0, 2));
        y = view_transposed(y, PERMUTATION(1, 0, 2));
    }
    int64_t steps = y.tensor.sizes[0];
    if (direction == 1 || attributes->direction == DIRECTION_BACKWARD) {
        gates = view_sliced(gates, 0, steps - 1, steps, -1);
        y = view_sliced(y, 0, steps - 1, steps, -1);
    }
    for (int i = 0; i < state.tensor.sizes[0]; i++) {
        View first = directed(lowering, RNN_FIRST_H + i, direction);
        emit_copy(lowering,
                  first.tensor.element ? first : view_of_scalar(lowering, ELEMENT_FLOAT32, 0),
                  view_indexed(state, 0, i));
    }
    NnRecurrent recurrent = {
        .steps = steps,
        .batch = y.tensor.sizes[1],
        .units = units,
        .gates_step = gates.tensor.strides[0],
        .gates_row = gates.tensor.strides[1],
        .y_step = y.tensor.strides[0],
        .y_row = y.tensor.strides[1],
        .reset_after = attributes->reset_after,
        .cell_limit = attributes->cell_limit != 0 ? (float)attributes->cell_limit : INFINITY};
    Operand packed = recurrent_weights(lowering, direction, &recurrent);
    EMIT(lowering, lowering->node->op == OP_LSTM ? KERNEL_LSTM : KERNEL_GRU, &recurrent,
         (double)tensor_count(&gates.tensor) * (double)units, operand_of(gates), packed,
         operand_of(state), operand_of(y));
}

void lower_recurrence(Lowering *lowering, const Node *node) {
    View x = view_as_matrix(lowering, view_of_input(lowering, RNN_X));
    View y = view_like(lowering, node->outputs[0]);
    const Value *h = node->outputs[1];
    int64_t sizes[] = {value_size(h, 0), node->output_count - 1, value_size(h, 1),
                       value_size(h, 2)};
    View states = view_create(lowering, ELEMENT_FLOAT32, 4, sizes);
    for (int64_t direction = 0; direction < sizes[0]; direction++)
        emit_direction(lowering, direction, x, view_sliced(y, 2, direction * sizes[3], sizes[3], 1),
                       view_indexed(states, 0, direction));
    view_bind(lowering, node->outputs[0], y);
    for (int i = 1; i < node->output_count; i++)
        view_bind(lowering, node->outputs[i], view_indexed(states, 1, i - 1));
}
