// The fused recurrent builtins. Their variable tensors outlive a call, so they are written only for
// a layer whose states are pieces of the graph's state, and its own.
#include "build/recurrence.h"
#include "formats/tflite/write/writer.h"

enum { PEEPHOLE_GATES = 3, GATE_INTERMEDIATES = 4 };

static int fused_activation(Activation activation) {
    static const int activations[] = {[ACTIVATION_TANH] = FUSED_TANH,
                                      [ACTIVATION_SIGMOID] = -1,
                                      [ACTIVATION_RELU] = FUSED_RELU,
                                      [ACTIVATION_HARD_SIGMOID] = -1,
                                      [ACTIVATION_IDENTITY] = FUSED_NONE};
    return activations[activation];
}

// Whether the operand is absent, or is weights with one scale for each of its `gates`.
static bool splits_into_gates(const Value *value, int gates) {
    StoredWeights stored;
    if (!value || !tflite_stored_weights(value, &stored))
        return !value;
    const Quantization *quantization = stored.quantization;
    if (!quantization || quantization->count == 1)
        return true;
    size_t units = quantization->count / (size_t)gates;
    bool is_even = quantization->axis == 1 && !quantization->block_size;
    for (size_t i = 0; is_even && i < quantization->count; i++)
        is_even = quantization->scales[i] == quantization->scales[i - i % units];
    return is_even;
}

static bool is_stored_in(const Value *value, unsigned storages) {
    return value && value->type.quantization && ELEMENT_BIT(value->type.element) & storages;
}

// Only an LSTM has an integer kernel. It shifts where it would scale c, and copies h into y.
static bool has_integer_form(const Node *node) {
    const Value *h = node_input(node, RNN_FIRST_H), *c = node_input(node, RNN_FIRST_C);
    return node->attributes->limits_share && node->attributes->limit == TFLITE_GATE_LIMIT &&
           is_stored_in(c, INT16S) && is_stored_in(node_input(node, RNN_WEIGHTS), INT8S) &&
           is_stored_in(node_input(node, RNN_BIAS), INDICES) &&
           h->type.element == node_input(node, RNN_X)->type.element &&
           quantization_equal(h->type.quantization, node_output(node)->type.quantization);
}

static Verdict check_recurrent(const Target *target, const Node *node) {
    const Attributes *layer = node->attributes;
    int gates = node->op == OP_LSTM ? LSTM_GATES : 1;
    bool fits = layer->direction == DIRECTION_FORWARD && fused_activation(layer->activation) >= 0 &&
                (node->op == OP_RNN || layer->gate_activation == ACTIVATION_SIGMOID) &&
                node_input(node, RNN_BIAS) &&
                splits_into_gates(node_input(node, RNN_PEEPHOLES), PEEPHOLE_GATES);
    for (int i = RNN_WEIGHTS; i <= RNN_BIAS; i++)
        fits = fits && splits_into_gates(node_input(node, i), gates);
    fits = fits && !node_input(node, RNN_RECURRENT_BIAS) && !node_input(node, RNN_LENGTHS);
    for (int i = 0; i < recurrence_state_count(node->op); i++)
        fits = fits && tflite_fused_piece(node, i) != NO_PIECE;
    if (!fits)
        return REFUSED(GAP_OPERATOR);
    const Type *x = &node_input(node, RNN_X)->type;
    if (!x->quantization)
        return x->element == ELEMENT_FLOAT32 && !node_output(node)->type.quantization &&
                       layer->limit == 0
                   ? SUPPORTED
                   : REFUSED(GAP_OPERATOR);
    return supported_if(has_integer_form(node), GAP_QUANTIZATION);
}

// Appends the `gates` parts of an operand [1, gates * units, ...], or as many absent ones.
static void add_gates(Writer *writer, TfliteTensors *operands, const Value *value, int gates) {
    StoredWeights all;
    bool is_given = value && tflite_stored_weights(value, &all);
    for (int gate = 0; gate < gates; gate++) {
        TfliteTensor *tensor = NULL;
        if (is_given) {
            int64_t units = all.tensor.sizes[1] / gates;
            Tensor slice = tensor_sliced(&all.tensor, 1, gate * units, units, 1);
            StoredWeights part = {
                tensor_reshaped(writer->context, &slice, slice.rank - 1, slice.sizes + 1), NULL,
                all.is_widened};
            if (all.quantization) {
                int64_t first = all.quantization->count > 1 ? gate * units : 0;
                part.quantization = quantization_single(writer->context, slice.element,
                                                        all.quantization->scales[first],
                                                        all.quantization->zero_points[first]);
            }
            tensor = tflite_emit_weights(writer, NULL, &part);
        }
        PUSH(writer->arena, *operands, tensor);
    }
}

// The last h is the last step of y. It is dropped again unless more than the state uses it.
static void write_last_step(Writer *writer, const Node *node, TfliteTensor *y) {
    int time = node->attributes->batch_first;
    int64_t begin[3] = {0}, ones[] = {1, 1, 1};
    begin[time] = -1;
    Type type = y->type;
    type.shape.dims[time] = dim_of(1);
    TfliteTensor *bounds = tflite_vector(writer, begin, 3);
    if (!shape_equal(&type.shape, &y->type.shape))
        y = tflite_emit(writer, BUILTIN_STRIDED_SLICE,
                        OPTIONS_OF(.end_mask = (int)axes_range(0, 3)),
                        TENSORS(y, bounds, bounds, tflite_vector(writer, ones, 3)),
                        tflite_temporary(writer, type));
    tflite_emit_reshape(writer, y, tflite_tensor(writer, node->outputs[1]));
}

static void *write_recurrent(Writer *writer, const Node *node) {
    TfliteTensor *x = tflite_operand(writer, node, RNN_X), *y = tflite_result(writer, node);
    bool is_lstm = node->op == OP_LSTM;
    int gates = is_lstm ? LSTM_GATES : 1;
    TfliteTensors operands = {0};
    PUSH(writer->arena, operands, x);
    add_gates(writer, &operands, node_input(node, RNN_WEIGHTS), gates);
    add_gates(writer, &operands, node_input(node, RNN_RECURRENT_WEIGHTS), gates);
    add_gates(writer, &operands, node_input(node, RNN_PEEPHOLES), is_lstm ? PEEPHOLE_GATES : 0);
    add_gates(writer, &operands, node_input(node, RNN_BIAS), gates);
    add_gates(writer, &operands, NULL, is_lstm ? 2 : 0); // a projection's weights and bias
    for (int i = 0; i < recurrence_state_count(node->op); i++) {
        Shape shape = shape_without(value_shape(node_input(node, RNN_FIRST_H + i)), AXIS(0));
        PUSH(writer->arena, operands, tflite_variable_tensor(writer, node, i, shape));
    }
    add_gates(writer, &operands, NULL, is_lstm ? LSTM_GATES : 0); // layer norms
    BuiltinOptions options = {
        .fused_activation_function = (int8_t)fused_activation(node->attributes->activation),
        .cell_clip = (float)node->attributes->cell_limit,
        .time_major = (int8_t)!node->attributes->batch_first,
        .asymmetric_quantize_inputs = (int8_t)node->attributes->asymmetric_input};
    TfliteOperator *operation =
        tflite_emit_many(writer, tflite_builtin_for(writer, node), &options, operands, TENSORS(y));
    // The integer kernel reads the quantization of the last of five empty tensors.
    for (int i = 0; i <= GATE_INTERMEDIATES && x->type.quantization; i++) {
        Type type = i < GATE_INTERMEDIATES ? (Type){ELEMENT_FLOAT32} : y->type;
        type.shape = SIZES(0);
        PUSH(writer->arena, operation->intermediates, tflite_temporary(writer, type));
    }
    if (node->outputs[1]->uses)
        write_last_step(writer, node, y);
    return NULL;
}

static bool is_plain_weights(const Value *value, unsigned storages) {
    return value->constant && is_stored_in(value, storages) &&
           value->type.quantization->count == 1 &&
           quantization_is_symmetric(value->type.quantization);
}

// The float kernel also takes both weights in 8 bits. The integer one adds a stored bias to sums.
static Verdict check_svdf(const Target *target, const Node *node) {
    const Value *x = node_input(node, SVDF_X), *memory = node_input(node, SVDF_MEMORY);
    const Value *features = node_input(node, SVDF_FEATURE_WEIGHTS),
                *bias = node_input(node, SVDF_BIAS);
    const Value *time = node_input(node, SVDF_TIME_WEIGHTS);
    if (tflite_fused_piece(node, 0) == NO_PIECE)
        return REFUSED(GAP_OPERATOR);
    if (!x->type.quantization) {
        bool is_hybrid = is_plain_weights(features, INT8S) && is_plain_weights(time, INT8S) &&
                         !memory->type.quantization && !node_output(node)->type.quantization;
        return supported_if(x->type.element == ELEMENT_FLOAT32 &&
                                node->attributes->cell_limit == 0 &&
                                (is_hybrid || !node_is_quantized(node)),
                            GAP_OPERATOR);
    }
    if (!is_stored_in(x, INT8S) || !is_stored_in(node_output(node), INT8S) ||
        !is_plain_weights(features, INT8S) ||
        !is_plain_weights(time, ELEMENT_BIT(memory->type.element)) ||
        !is_stored_in(memory, INT8S | INT16S))
        return REFUSED(GAP_QUANTIZATION);
    const Quantization *sums = tflite_bias_quantization(
        x->graph->context, ELEMENT_INT32, memory->type.quantization, time->type.quantization);
    return supported_if(!bias || quantization_equal(bias->type.quantization, sums),
                        GAP_QUANTIZATION);
}

static void *write_svdf(Writer *writer, const Node *node) {
    const Shape *memory = value_shape(node_input(node, SVDF_MEMORY));
    TfliteTensors operands = tflite_operands(writer, node);
    TfliteTensor *state = tflite_variable_tensor(
        writer, node, 0, SHAPE(memory->dims[0], shape_product(writer->context, memory, 1, 3)));
    bool is_integer = state->type.quantization;
    BuiltinOptions options = {.rank = node->attributes->filters,
                              .fused_activation_function = is_integer ? FUSED_RELU : FUSED_NONE,
                              .asymmetric_quantize_inputs =
                                  (int8_t)node->attributes->asymmetric_input};
    TfliteTensor *y =
        is_integer ? tflite_result(writer, node) : tflite_fused_result(writer, node, &options);
    return tflite_emit(writer, tflite_builtin_for(writer, node), &options,
                       TENSORS(operands.items[SVDF_X], operands.items[SVDF_FEATURE_WEIGHTS],
                               operands.items[SVDF_TIME_WEIGHTS], operands.items[SVDF_BIAS], state),
                       y);
}

const ExportRow tflite_recurrent_exports[] = {
    {OP_SVDF, BUILTIN(SVDF), .write = write_svdf, check_svdf},
    {OP_LSTM, BUILTIN(UNIDIRECTIONAL_SEQUENCE_LSTM), .write = write_recurrent, check_recurrent},
    {OP_RNN, BUILTIN(UNIDIRECTIONAL_SEQUENCE_RNN), .write = write_recurrent, check_recurrent},
    {0},
};
