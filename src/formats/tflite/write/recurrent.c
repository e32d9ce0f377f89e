// Recurrent layers that came from a fused builtin go back to one. Its state outlives a call, as the
// source's did, which is why no other layer is written so.
#include "build/recurrence.h"
#include "formats/tflite/write/writer.h"

#include <string.h>

enum { PEEPHOLE_GATES = 3, GATE_INTERMEDIATES = 4 };

static bool record_of(const Node *node, FusedRecurrence *record) {
    Bytes payload = node->attributes->source_record;
    if (payload.size != sizeof *record || !bytes_start_with(payload, TFLITE_IDENTIFIER))
        return false;
    memcpy(record, payload.data, sizeof *record);
    return true;
}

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

static Verdict check_recurrent(const Target *target, const Node *node) {
    const Attributes *layer = node->attributes;
    int gates = node->op == OP_LSTM ? LSTM_GATES : 1;
    FusedRecurrence record;
    bool fits = record_of(node, &record) && layer->direction == DIRECTION_FORWARD &&
                layer->limit == 0 && fused_activation(layer->activation) >= 0 &&
                (node->op == OP_RNN || layer->gate_activation == ACTIVATION_SIGMOID) &&
                node_input(node, RNN_BIAS) &&
                splits_into_gates(node_input(node, RNN_PEEPHOLES), PEEPHOLE_GATES);
    for (int i = RNN_WEIGHTS; i <= RNN_BIAS; i++)
        fits = fits && splits_into_gates(node_input(node, i), gates);
    for (int i = RNN_RECURRENT_BIAS; i <= RNN_FIRST_C; i++)
        fits &= !node_input(node, i);
    for (int i = 1; i < node->output_count; i++)
        fits &= !node->outputs[i]->uses;
    if (!fits)
        return REFUSED(GAP_OPERATOR);
    const Type *x = &node_input(node, RNN_X)->type;
    if (!x->quantization)
        return x->element == ELEMENT_FLOAT32 && !node_output(node)->type.quantization
                   ? SUPPORTED
                   : REFUSED(GAP_OPERATOR);
    return record.cell_scale > 0 && node_input(node, RNN_WEIGHTS)->type.quantization &&
                   node_output(node)->type.element == x->element
               ? SUPPORTED
               : REFUSED(GAP_QUANTIZATION);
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

static Type scaled_type(Writer *writer, Element element, Shape shape, float scale, int zero_point) {
    if (scale <= 0)
        return (Type){ELEMENT_FLOAT32, shape};
    return (Type){element, shape, quantization_single(writer->context, element, scale, zero_point)};
}

// A state has a fixed size, so a free batch must be 1 when the model runs.
static TfliteTensor *new_state(Writer *writer, const Node *node, Element element, float scale,
                               int zero_point) {
    Dim batch = value_dim(node_output(node), node->attributes->batch_first ? 0 : 1);
    Shape shape = SHAPE(dim_is_known(batch) ? batch : dim_of(1), value_dim(node_output(node), 2));
    TfliteTensor *state =
        tflite_temporary(writer, scaled_type(writer, element, shape, scale, zero_point));
    state->is_variable = true;
    return state;
}

static void *write_recurrent(Writer *writer, const Node *node) {
    FusedRecurrence record = {0};
    record_of(node, &record);
    TfliteTensor *x = tflite_operand(writer, node, RNN_X);
    if (!x->type.quantization)
        record.output_scale = record.cell_scale = 0;
    bool is_lstm = node->op == OP_LSTM;
    int gates = is_lstm ? LSTM_GATES : 1;
    TfliteTensors operands = {0};
    PUSH(writer->arena, operands, x);
    add_gates(writer, &operands, node_input(node, RNN_WEIGHTS), gates);
    add_gates(writer, &operands, node_input(node, RNN_RECURRENT_WEIGHTS), gates);
    add_gates(writer, &operands, node_input(node, RNN_PEEPHOLES), is_lstm ? PEEPHOLE_GATES : 0);
    add_gates(writer, &operands, node_input(node, RNN_BIAS), gates);
    add_gates(writer, &operands, NULL, is_lstm ? 2 : 0); // a projection's weights and bias
    PUSH(writer->arena, operands,
         new_state(writer, node, x->type.element, record.output_scale, record.output_zero_point));
    if (is_lstm) {
        PUSH(writer->arena, operands, new_state(writer, node, ELEMENT_INT16, record.cell_scale, 0));
        add_gates(writer, &operands, NULL, LSTM_GATES); // layer norms
    }

    BuiltinOptions options = {
        .fused_activation_function = (int8_t)fused_activation(node->attributes->activation),
        .cell_clip = (float)node->attributes->cell_limit,
        .time_major = (int8_t)!node->attributes->batch_first,
        .asymmetric_quantize_inputs = (int8_t)(record.quantizes_asymmetrically != 0)};
    TfliteOperator *operation = tflite_emit_many(writer, tflite_builtin_for(writer, node), &options,
                                                 operands, TENSORS(tflite_result(writer, node)));
    // The integer kernel reads the quantization of the last of five empty tensors.
    for (int i = 0; i <= GATE_INTERMEDIATES && x->type.quantization; i++) {
        Type type =
            scaled_type(writer, x->type.element, SIZES(0),
                        i < GATE_INTERMEDIATES ? 0 : record.hidden_scale, record.hidden_zero_point);
        PUSH(writer->arena, operation->intermediates, tflite_temporary(writer, type));
    }
    return NULL;
}

const ExportRow tflite_recurrent_exports[] = {
    {OP_LSTM, BUILTIN(UNIDIRECTIONAL_SEQUENCE_LSTM), .write = write_recurrent, check_recurrent},
    {OP_RNN, BUILTIN(UNIDIRECTIONAL_SEQUENCE_RNN), .write = write_recurrent, check_recurrent},
    {0},
};
