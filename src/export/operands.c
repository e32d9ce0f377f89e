#include "export/operands.h"

#include "build/recurrence.h"

#include <string.h>

Value *stored_weights_of(const Value *value) {
    const Node *widening = value->producer;
    bool widens = widening && (widening->op == OP_CAST || widening->op == OP_DEQUANTIZE);
    return widens && node_input(widening, 0)->constant ? node_input(widening, 0) : NULL;
}

bool layer_has_tied_weights(const Node *node) {
    if (node->op != OP_DENSE || !element_is_float(node_output(node)->type.element))
        return false;
    FOR_EACH_USE (use, node_input(node, 1))
        if (use->node->op == OP_GATHER)
            return true;
    return false;
}

Tensor weights_with_inputs_first(Context *context, const Tensor *weights, int groups) {
    int64_t outputs = weights->sizes[0] / groups, inputs = weights->sizes[1];
    int64_t taps = tensor_count_between(weights, 2, weights->rank);
    Tensor view = tensor_reshaped(context, weights, 4, (int64_t[]){groups, outputs, inputs, taps});
    view = tensor_transposed(&view, PERMUTATION(0, 2, 1, 3));
    Tensor like = *weights;
    like.sizes[0] = inputs * groups;
    like.sizes[1] = outputs;
    return tensor_reshaped(context, &view, like.rank, like.sizes);
}

// An empty axis stays empty however often it is repeated, so it counts as 1 in the division.
Shape repeats_of(const Node *node) {
    Context *context = node_output(node)->graph->context;
    Shape repeats = *value_shape(node_output(node));
    Shape own = shape_padded(value_shape(node_input(node, 0)), repeats.rank);
    for (int axis = 0; axis < repeats.rank; axis++) {
        Dim size = own.dims[axis], *repeat = &repeats.dims[axis];
        *repeat = dim_equal(*repeat, size)
                      ? dim_of(1)
                      : dim_floor_divide(context, *repeat, dim_maximum(context, size, dim_of(1)));
    }
    return repeats;
}

Tensor recurrence_constant(const Node *node, int first, int last, int direction,
                           const char *order) {
    Context *context = node->graph->context;
    bool is_bias = first >= RNN_BIAS;
    const Value *like = node_input(node, is_bias ? RNN_WEIGHTS : first);
    int64_t sizes[] = {value_size(like, 1), value_size(like, 2)};
    Tensor sum = tensor_allocate(context, ELEMENT_FLOAT32, is_bias ? 1 : 2, sizes);
    float *sums = tensor_memory(&sum);
    int64_t count = tensor_count(&sum), each = count / recurrence_gate_count(node->op);
    memset(sums, 0, tensor_bytes(&sum));
    for (int index = first; index <= last; index++) {
        const Value *operand = node_input(node, index);
        if (!operand)
            continue;
        operand = operand->constant ? operand : stored_weights_of(operand);
        Tensor part = tensor_sliced(operand->constant, 0, direction, 1, 1);
        Tensor dense = tensor_converted(context, &part, ELEMENT_FLOAT32);
        for (int64_t start = 0; start < count; start += each) {
            const float *gate = (const float *)dense.data +
                                gate_source(recurrence_gates(node->op), order, start, count);
            for (int64_t i = 0; i < each; i++)
                sums[start + i] += gate[i];
        }
        if (dense.buffer != part.buffer)
            buffer_discard(dense.buffer);
    }
    return sum;
}
