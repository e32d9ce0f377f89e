// Recognising a recurrent layer that runs backwards, where it is spelled with two reversals.
#include "passes/raise/raise.h"

#include "build/recurrence.h"

// The operand of a Slice that only reverses `axis`, or NULL.
static Value *reversed_operand(const Node *slice, int axis) {
    if (!slice || !shape_equal(&slice->attributes->shape, value_shape(node_input(slice, 0))))
        return NULL;
    for (int i = 0; i < slice->attributes->steps.rank; i++)
        if (!dim_is(slice->attributes->steps.dims[i], i == axis ? -1 : 1))
            return NULL;
    return node_input(slice, 0);
}

// reverse(forward(reverse(x))) = backward(x), if all sequences have the full length.
Value *raise_backward_layer(Builder *builder, Node *slice) {
    Value *y = node_input(slice, 0);
    const Node *layer = y->producer;
    if (!layer || !node_is_recurrent(layer) || y != node_output(layer) ||
        value_only_user(y) != slice || layer->attributes->direction != DIRECTION_FORWARD ||
        node_input(layer, RNN_LENGTHS) || y->type.quantization)
        return NULL;
    for (int i = 1; i < layer->output_count; i++)
        if (layer->outputs[i]->uses)
            return NULL;
    int time = layer->attributes->batch_first;
    Value *x = reversed_operand(value_made_by(node_input(layer, RNN_X), OP_SLICE), time);
    if (!x || !reversed_operand(slice, time))
        return NULL;
    Attributes backward = *layer->attributes;
    backward.direction = DIRECTION_BACKWARD;
    return value_item(build_like(builder, layer, &backward, x), 0);
}
