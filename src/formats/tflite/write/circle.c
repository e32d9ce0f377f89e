// Circle's own operators.
#include "build/recurrence.h"
#include "formats/tflite/write/writer.h"

static Verdict check_instance_norm(const Target *target, const Node *node) {
    const Value *x = node_input(node, 0);
    Dim channels = value_dim(x, node->attributes->channels_last ? -1 : 1);
    return value_rank(x) == 4 && dim_is(channels, node->attributes->groups) ? SUPPORTED
                                                                            : REFUSED(GAP_OPERATOR);
}

// An operand as a vector with a number for each channel, which is `otherwise` if it is absent.
static TfliteTensor *channel_vector(Writer *writer, const Node *node, int index, double otherwise) {
    TfliteTensor *given = tflite_operand(writer, node, index);
    int64_t channels = value_size(node_output(node), -1);
    if (given)
        return tflite_as_shape(writer, given, SIZES(channels));
    Tensor filled = tensor_broadcast(tflite_real(writer, &node_output(node)->type, otherwise)->data,
                                     1, &channels);
    return tflite_constant(writer, &filled, NULL);
}

static void *write_instance_norm(Writer *writer, const Node *node) {
    BuiltinOptions options = {.epsilon = (float)node->attributes->epsilon};
    TfliteTensor *scale = channel_vector(writer, node, 1, 1),
                 *bias = channel_vector(writer, node, 2, 0);
    TfliteTensor *result = tflite_fused_result(writer, node, &options);
    return tflite_emit(writer, tflite_builtin_for(writer, node), &options,
                       TENSORS(tflite_operand(writer, node, 0), scale, bias), result);
}

static Verdict check_rms_norm(const Target *target, const Node *node) {
    const Value *x = node_input(node, 0), *scale = node_input(node, 1);
    int rank = value_rank(x);
    if ((rank != 3 && rank != 4) || node->attributes->axes != AXIS(rank - 1) ||
        !dim_is_known(value_dim(x, -1)))
        return REFUSED(GAP_OPERATOR);
    Shape vector = shape_filled(rank, 1),
          given = scale ? shape_padded(value_shape(scale), rank) : vector;
    vector.dims[rank - 1] = value_dim(x, -1);
    return !scale || shape_equal(&given, &vector) ? SUPPORTED : REFUSED(GAP_OPERATOR);
}

static void *write_rms_norm(Writer *writer, const Node *node) {
    TfliteTensor *scale = channel_vector(writer, node, 1, 1);
    return tflite_emit(writer, tflite_builtin_for(writer, node),
                       OPTIONS_OF(.epsilon = (float)node->attributes->epsilon),
                       TENSORS(tflite_operand(writer, node, 0), scale),
                       tflite_result(writer, node));
}

// Circle's GRU takes one sequence and gives only the last state. Only ONE's interpreters run it, so
// it is written only for a layer that came from it.
static Verdict check_gru(const Target *target, const Node *node) {
    const Attributes *layer = node->attributes;
    bool fits = layer->from_circle && layer->direction == DIRECTION_FORWARD &&
                !layer->batch_first && layer->reset_after && layer->limit == 0 &&
                layer->activation == ACTIVATION_TANH &&
                layer->gate_activation == ACTIVATION_SIGMOID &&
                dim_is(value_dim(node_input(node, RNN_X), 1), 1) &&
                !node_input(node, RNN_LENGTHS) && !node_output(node)->uses;
    return fits ? SUPPORTED : REFUSED(GAP_OPERATOR);
}

static TfliteTensor *only_direction(Writer *writer, const Node *node, int index) {
    TfliteTensor *tensor = tflite_operand(writer, node, index);
    return tensor ? tflite_as_shape(writer, tensor, shape_without(&tensor->type.shape, AXIS(0)))
                  : NULL;
}

static void *write_gru(Writer *writer, const Node *node) {
    static const int order[] = {RNN_RECURRENT_WEIGHTS, RNN_RECURRENT_BIAS, RNN_WEIGHTS, RNN_BIAS,
                                RNN_FIRST_H};
    TfliteTensor *operands[1 + COUNT_OF(order)] = {tflite_operand(writer, node, RNN_X)};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        operands[1 + i] = only_direction(writer, node, order[i]);
    TfliteTensor **state = &operands[COUNT_OF(order)];
    if (!*state)
        *state = tflite_as_shape(writer, channel_vector(writer, node, RNN_FIRST_H, 0),
                                 SHAPE(dim_of(1), value_dim(node_output(node), -1)));
    return tflite_emit(writer, tflite_builtin_for(writer, node), NULL,
                       (TfliteTensors){operands, COUNT_OF(operands)},
                       tflite_tensor(writer, node->outputs[1]));
}

const ExportRow circle_rows[] = {
    {OP_GROUP_NORM, BUILTIN(INSTANCE_NORM), FLOATS, write_instance_norm, check_instance_norm},
    {OP_RMS_NORM, BUILTIN(RMS_NORM), FLOATS, write_rms_norm, check_rms_norm},
    {OP_GRU, BUILTIN(GRU), FLOATS, write_gru, check_gru},
    {0},
};
