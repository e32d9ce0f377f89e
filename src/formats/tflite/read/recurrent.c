// The fused recurrent builtins. Their variable tensors start from zero.
#include "build/recurrence.h"
#include "formats/tflite/read/reader.h"

#include <string.h>

enum { HIDDEN_INTERMEDIATE = 4, MOST_UNROLLED_STEPS = 1 << 12 };
// An LSTM's operands, from its first weights on; and all operands of the one-directional ones.
enum {
    LSTM_WEIGHTS = 0,
    LSTM_RECURRENT = 4,
    LSTM_PEEPHOLES = 8,
    LSTM_BIASES = 11,
    LSTM_PROJECTION = 15,
    LSTM_PROJECTION_BIAS = 16,
    LSTM_PARAMETER_COUNT = 17
};
enum { LSTM_STATES = 18, LSTM_NORMS = 20 };
enum { PLAIN_WEIGHTS, PLAIN_RECURRENT, PLAIN_BIAS, PLAIN_STATE, PLAIN_OPERAND_COUNT };

// One direction of a layer: where its operands begin, and whether x has the batch first.
typedef struct {
    Import *import;
    int parameters, states, norms; // the last is negative if there can be none
    bool batch_first;
} Layer;

static Activation cell_activation(Import *import) {
    int activation = (uint8_t)tflite_options(import)->fused_activation_function;
    REQUIRE(import->context,
            activation == FUSED_NONE || activation == FUSED_RELU || activation == FUSED_TANH,
            "its activation must be tanh, ReLU or none");
    return activation == FUSED_TANH   ? ACTIVATION_TANH
           : activation == FUSED_RELU ? ACTIVATION_RELU
                                      : ACTIVATION_IDENTITY;
}

static Value *parameter(const Layer *layer, int index) {
    Value *given = import_optional(layer->import, layer->parameters + index);
    return given ? tflite_layer_weights(layer->import, layer->parameters + index, 0,
                                        permutation_identity(value_rank(given)))
                 : NULL;
}

static bool are_alike(const StoredWeights *a, const StoredWeights *b) {
    Type first = type_of_tensor(&a->tensor), second = type_of_tensor(&b->tensor);
    return type_equal(&first, &second) && a->is_widened == b->is_widened &&
           !a->quantization == !b->quantization &&
           (!b->quantization || b->quantization->count == 1);
}

// `count` parameters as one [1, count * units, ...] in which each keeps its scale. NULL unless they
// are all weights of one kind.
static Value *stacked(const Layer *layer, int first, int count) {
    Context *context = layer->import->context;
    StoredWeights parts[LSTM_GATES];
    for (int i = 0; i < count; i++) {
        Value *value = parameter(layer, first + i);
        if (!value || value_rank(value) < 1 || value_rank(value) > 2 ||
            !tflite_stored_weights(value, &parts[i]) || !are_alike(&parts[0], &parts[i]))
            return NULL;
    }
    const Tensor *like = &parts[0].tensor;
    int64_t units = like->sizes[0];
    StoredWeights all = {tensor_allocate(context, like->element, like->rank + 1,
                                         (int64_t[]){1, count * units, like->sizes[1]}),
                         NULL, parts[0].is_widened};
    for (int i = 0; i < count; i++)
        tensor_copy_to(&parts[i].tensor,
                       (char *)tensor_memory(&all.tensor) + (size_t)i * tensor_bytes(like));
    if (parts[0].quantization) {
        float *scales = NEW_ARRAY(context->arena, float, count *units);
        int32_t *zero_points = NEW_ARRAY(context->arena, int32_t, count * units);
        for (int64_t row = 0; row < count * units; row++) {
            scales[row] = parts[row / units].quantization->scales[0];
            zero_points[row] = parts[row / units].quantization->zero_points[0];
        }
        all.quantization = quantization_create(
            context, &(Quantization){like->element, .axis = 1, .count = (size_t)(count * units),
                                     .scales = scales, .zero_points = zero_points});
    }
    return tflite_build_weights(layer->import->builder, &all);
}

static const TfliteTensor *state_tensor(const Layer *layer, int index) {
    import_input(layer->import, layer->states + index);
    return tflite_operation(layer->import)->inputs.items[layer->states + index];
}

// NULL for a variable, which is zero.
static Value *first_state(const Layer *layer, int index) {
    const TfliteTensor *tensor = state_tensor(layer, index);
    Builder *builder = layer->import->builder;
    if (tensor->is_variable && !tensor->data)
        return NULL;
    return build_unsqueeze(
        builder, build_dequantize(builder, import_input(layer->import, layer->states + index)),
        AXIS(0));
}

static Bytes fused_record(const Layer *layer, bool is_lstm) {
    const TfliteOperator *operation = tflite_operation(layer->import);
    FusedRecurrence *record = NEW(layer->import->context->arena, FusedRecurrence);
    memcpy(record->tag, TFLITE_IDENTIFIER, sizeof record->tag);
    record->quantizes_asymmetrically = operation->options.asymmetric_quantize_inputs != 0;
    if (is_lstm && operation->intermediates.count == HIDDEN_INTERMEDIATE + 1) {
        const Quantization *output = state_tensor(layer, 0)->type.quantization,
                           *cell = state_tensor(layer, 1)->type.quantization;
        const Quantization *hidden =
            operation->intermediates.items[HIDDEN_INTERMEDIATE]->type.quantization;
        if (output && cell && hidden) {
            record->output_scale = output->scales[0];
            record->output_zero_point = output->zero_points[0];
            record->cell_scale = cell->scales[0];
            record->hidden_scale = hidden->scales[0];
            record->hidden_zero_point = hidden->zero_points[0];
        }
    }
    notice(layer->import->context, "a fused LSTM or RNN keeps its state from call to call only in "
                                   "TFLite and Circle; elsewhere every call starts from zero");
    return (Bytes){(const uint8_t *)record, sizeof *record};
}

static Value *real_parameter(const Layer *layer, int index) {
    Value *value = parameter(layer, index);
    return value ? build_dequantize(layer->import->builder, value) : NULL;
}

static Value *required_parameter(const Layer *layer, int index) {
    import_input(layer->import, layer->parameters + index);
    return real_parameter(layer, index);
}

// A gate's bias follows its layer norm.
static Value *finish_sum(const RecurrentCell *cell, LstmGate gate, Value *sum) {
    const Layer *layer = cell->user;
    Builder *builder = cell->builder;
    Value *norm =
        layer->norms < 0 ? NULL : import_optional(layer->import, layer->norms + (int)gate);
    if (norm)
        sum = BUILD_WITH(builder, OP_LAYER_NORM, ATTRIBUTES(.axes = AXIS(1), .epsilon = 1e-8), sum,
                         build_dequantize(builder, norm));
    return BUILD(builder, OP_ADD, sum, required_parameter(layer, LSTM_BIASES + (int)gate));
}

// NULL for an input gate without weights, which is coupled to the forget gate.
static Value *gate_sum(const Layer *layer, int gate, Value *x, Value *h) {
    Builder *builder = layer->import->builder;
    if (gate == GATE_INPUT && !parameter(layer, LSTM_WEIGHTS + gate))
        return NULL;
    Value *from_x = BUILD(builder, OP_DENSE, x, required_parameter(layer, LSTM_WEIGHTS + gate));
    return BUILD(builder, OP_ADD, from_x,
                 BUILD(builder, OP_DENSE, h, required_parameter(layer, LSTM_RECURRENT + gate)));
}

// Projections, layer norms and coupled gates are more than the graph's Lstm has.
static Value *unrolled_lstm(const Layer *layer, Value *x) {
    Import *import = layer->import;
    Builder *builder = import->builder;
    int time_axis = layer->batch_first;
    int64_t steps = value_size(x, time_axis);
    REQUIRE(import->context, steps > 0 && steps <= MOST_UNROLLED_STEPS,
            "an LSTM with a projection, layer norms or coupled gates can have 1 to %d steps",
            MOST_UNROLLED_STEPS);
    notice(import->context, "an LSTM with a projection, layer norms or coupled gates is spelled "
                            "out in float32, and starts from zero at every call");
    Value *h = build_dequantize(builder, import_input(import, layer->states));
    Value *c = build_dequantize(builder, import_input(import, layer->states + 1));
    Value **outputs = NEW_ARRAY(import->context->arena, Value *, steps);
    x = build_dequantize(builder, x);
    Attributes attributes = {.activation = cell_activation(import),
                             .gate_activation = ACTIVATION_SIGMOID,
                             .cell_limit = tflite_options(import)->cell_clip};
    RecurrentCell cell = {builder, OP_LSTM, &attributes, .finish_sum = finish_sum, .user = layer};
    cell.peepholes[GATE_INPUT] = real_parameter(layer, LSTM_PEEPHOLES);
    cell.peepholes[GATE_FORGET] = real_parameter(layer, LSTM_PEEPHOLES + 1);
    cell.peepholes[GATE_OUTPUT] = real_parameter(layer, LSTM_PEEPHOLES + 2);
    for (int64_t step = 0; step < steps; step++) {
        Value *now = build_index(builder, x, time_axis, dim_of(step)), *sums[LSTM_GATES];
        for (int gate = 0; gate < LSTM_GATES; gate++)
            sums[gate] = gate_sum(layer, gate, now, h);
        CellStep next = build_lstm_step(&cell, sums, c);
        h = next.h;
        c = next.c;
        Value *projection = real_parameter(layer, LSTM_PROJECTION);
        if (projection)
            h = build_limited(builder,
                              BUILD(builder, OP_DENSE, h, projection,
                                    real_parameter(layer, LSTM_PROJECTION_BIAS)),
                              tflite_options(import)->proj_clip);
        outputs[step] = h;
    }
    return build_stack(builder, outputs, (int)steps, time_axis);
}

static Value *build_lstm(const Layer *layer, Value *x) {
    Import *import = layer->import;
    const BuiltinOptions *options = tflite_options(import);
    REQUIRE(import->context, !options->kernel_type && !options->diagonal_recurrent_tensors,
            "nnferry can't read the basic kernel or diagonal recurrent weights");
    Value *weights = stacked(layer, LSTM_WEIGHTS, LSTM_GATES),
          *recurrent = stacked(layer, LSTM_RECURRENT, LSTM_GATES);
    Value *bias = stacked(layer, LSTM_BIASES, LSTM_GATES),
          *peepholes = stacked(layer, LSTM_PEEPHOLES, LSTM_GATES - 1);
    bool has_norms = layer->norms >= 0 && import_optional(import, layer->norms + GATE_FORGET);
    if (!weights || !recurrent || !bias || has_norms || parameter(layer, LSTM_PROJECTION) ||
        (!peepholes && parameter(layer, LSTM_PEEPHOLES + 1)))
        return unrolled_lstm(layer, x);
    Attributes attributes = {.batch_first = layer->batch_first,
                             .activation = cell_activation(import),
                             .gate_activation = ACTIVATION_SIGMOID,
                             .cell_limit = MAXIMUM(options->cell_clip, 0),
                             .source_record = fused_record(layer, true)};
    Value *h = first_state(layer, 0), *c = first_state(layer, 1);
    return value_item(
        TFLITE_BUILD(import, OP_LSTM, &attributes,
                     OPERANDS(x, weights, recurrent, bias, NULL, NULL, h, c, peepholes)),
        0);
}

static Value *one_direction(const Layer *layer, int index) {
    Value *weights = stacked(layer, index, 1);
    return weights
               ? weights
               : build_unsqueeze(layer->import->builder, required_parameter(layer, index), AXIS(0));
}

static Value *build_rnn(const Layer *layer, Value *x) {
    Import *import = layer->import;
    Attributes attributes = {.batch_first = layer->batch_first,
                             .activation = cell_activation(import),
                             .source_record = fused_record(layer, false)};
    Value *operands[] = {[RNN_X] = x, [RNN_FIRST_H] = first_state(layer, 0)};
    for (int i = PLAIN_WEIGHTS; i <= PLAIN_BIAS; i++)
        operands[RNN_WEIGHTS + i] = one_direction(layer, i);
    return value_item(TFLITE_BUILD(import, OP_RNN, &attributes, .inputs = operands,
                                   .input_count = (int)COUNT_OF(operands)),
                      0);
}

static Value *build_direction(const Layer *layer, Value *x) {
    REQUIRE(layer->import->context, value_rank(x) == 3, "its input must be a batch of sequences");
    return layer->import->variant == OP_LSTM ? build_lstm(layer, x) : build_rnn(layer, x);
}

// LSTM and RNN take one step, which is a sequence of length 1.
static Value *import_forward(Import *import) {
    Value *x = import_input(import, 0);
    bool is_step = value_rank(x) == 2;
    Layer layer = {import, 1, import->variant == OP_LSTM ? LSTM_STATES : 1 + PLAIN_STATE,
                   LSTM_NORMS, !is_step && !tflite_options(import)->time_major};
    Axes time = is_step ? AXIS(0) : 0;
    return build_squeeze(import->builder,
                         build_direction(&layer, build_unsqueeze(import->builder, x, time)), time);
}

// The backward half is a forward layer between two reversals, so that it too can keep its state.
// An auxiliary input without weights of its own is what that half reads.
static Value *import_bidirectional(Import *import) {
    Builder *builder = import->builder;
    const BuiltinOptions *options = tflite_options(import);
    bool is_lstm = import->variant == OP_LSTM;
    int count = is_lstm ? LSTM_PARAMETER_COUNT : PLAIN_OPERAND_COUNT, states = 1 + 2 * count;
    Layer forward = {import, 1, is_lstm ? states : 1 + PLAIN_STATE, -1, !options->time_major};
    Layer backward = {import, 1 + count, is_lstm ? states + 2 : 1 + count + PLAIN_STATE, -1,
                      !options->time_major};
    int auxiliary = is_lstm ? states + 4 : states;
    for (int i = auxiliary + 1; i < import->input_count; i++)
        REQUIRE(import->context, !import->inputs[i],
                "nnferry can't read weights for an auxiliary input");
    Value *x = import_input(import, 0), *second = import_optional(import, auxiliary);
    Axes time = AXIS(forward.batch_first);
    Value *ahead = build_direction(&forward, x);
    REQUIRE(import->context, !second || value_rank(second) == 3,
            "its auxiliary input must be a batch of sequences");
    Value *behind = build_reverse(
        builder, build_direction(&backward, build_reverse(builder, second ? second : x, time)),
        time);
    return options->merge_outputs ? CONCAT(builder, 2, ahead, behind)
                                  : BUNDLE(import->context, ahead, behind);
}

// Circle's GRU: (x [time, 1, inputs], recurrent weights, their bias, weights, their bias, state).
static Value *import_gru(Import *import) {
    static const int order[] = {0, 3, 1, 4, 2, -1, 5};
    Builder *builder = import->builder;
    const BuiltinOptions *options = tflite_options(import);
    REQUIRE(import->context, !options->return_sequences && !options->fused_activation_function,
            "Circle's interpreters give no meaning to return_sequences or a fused activation");
    Value *operands[COUNT_OF(order)] = {import_input(import, 0)};
    REQUIRE(import->context, value_rank(operands[0]) == 3 && dim_is(value_dim(operands[0], 1), 1),
            "its input must be [time, 1, inputs]");
    for (size_t i = 1; i < COUNT_OF(order); i++) {
        Value *given = order[i] < 0 ? NULL : import_optional(import, order[i]);
        operands[i] = given ? build_unsqueeze(builder, given, AXIS(0)) : NULL;
    }
    Value **state = &operands[COUNT_OF(order) - 1];
    if (*state)
        *state = build_reshape_inferring(builder, *state,
                                         (DimList){3, (Dim[]){dim_of(1), dim_of(1), dim_of(-1)}});
    Attributes attributes = {.gate_activation = ACTIVATION_SIGMOID,
                             .reset_after = true,
                             .source_record = bytes_of_string(CIRCLE_IDENTIFIER)};
    return value_item(TFLITE_BUILD(import, OP_GRU, &attributes, .inputs = operands,
                                   .input_count = (int)COUNT_OF(operands)),
                      1);
}

const ImportRow tflite_recurrent_imports[] = {
    {"LSTM", import_forward, OP_LSTM},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", import_forward, OP_LSTM},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", import_bidirectional, OP_LSTM},
    {"RNN", import_forward, OP_RNN},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", import_forward, OP_RNN},
    {"BIDIRECTIONAL_SEQUENCE_RNN", import_bidirectional, OP_RNN},
    {"GRU", import_gru, 0},
    {0},
};
