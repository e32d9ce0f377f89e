// The fused recurrent builtins. Their variable tensors are state.
#include "build/recurrence.h"
#include "formats/tflite/read/reader.h"
#include "import/state.h"

#include <math.h>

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

// What a layer finds in one of its states, in `shape`; NULL for zeroes. A variable tensor has a
// fixed size, so a free batch must be the file's own when the model runs.
static Value *first_state(const Layer *layer, int index, Shape shape, int batch_axis) {
    Import *import = layer->import;
    const TfliteTensor *tensor = state_tensor(layer, index);
    bool starts_anew = import->reading->state_mode == STATE_RESET;
    REQUIRE(import->context, !tensor->is_variable || !import->builder->outer,
            "it keeps state inside a branch or a loop, which nnferry can't follow");
    if (!tensor->is_variable || (starts_anew && tensor->data))
        return build_reshape(import->builder, import_input(import, layer->states + index), shape);
    if (starts_anew)
        return NULL;
    if (!dim_is_known(shape.dims[batch_axis]) && tensor->type.shape.rank == 2)
        shape.dims[batch_axis] = tensor->type.shape.dims[0];
    Type type = {tensor->type.element, shape, tensor->type.quantization};
    Value *given = tensor->data ? import_input(import, layer->states + index) : NULL;
    return reading_state(import->reading, tensor->state_name, &type,
                         given ? build_reshape(import->builder, given, shape)->constant : NULL,
                         NULL);
}

static void leave_state(const Layer *layer, int index, const Value *first, Value *last) {
    const TfliteTensor *tensor = state_tensor(layer, index);
    if (first && tensor->is_variable)
        reading_update_state(layer->import->reading, tensor->state_name,
                             build_reshape(layer->import->builder, last, *value_shape(first)));
}

// [1, batch, units], as the graph's recurrent operators take it.
static Value *first_recurrent_state(const Layer *layer, int index, const Value *x) {
    const Shape *declared = &state_tensor(layer, index)->type.shape;
    REQUIRE(layer->import->context, declared->rank == 2, "its state must be [batch, units]");
    return first_state(layer, index,
                       SHAPE(dim_of(1), value_dim(x, !layer->batch_first), declared->dims[1]), 1);
}

static bool quantizes_asymmetrically(const Import *import, const Value *x, const Value *weights) {
    return tflite_options(import)->asymmetric_quantize_inputs && !x->type.quantization &&
           weights->type.quantization;
}

// Builds the layer with its states, and returns y. An integer kernel copies h into that.
static Value *build_with_states(const Layer *layer, Operator op, Attributes attributes,
                                Value **operands) {
    Import *import = layer->import;
    int count = recurrence_state_count(op);
    attributes.batch_first = layer->batch_first;
    attributes.activation = cell_activation(import);
    attributes.asymmetric_input =
        quantizes_asymmetrically(import, operands[RNN_X], operands[RNN_WEIGHTS]);
    for (int i = 0; i < count; i++)
        operands[RNN_FIRST_H + i] = first_recurrent_state(layer, i, operands[RNN_X]);
    const Quantization *stored = state_tensor(layer, 0)->type.quantization;
    if (attributes.limits_share) {
        attributes.hidden_low = quantization_range(stored).low;
        attributes.hidden_high = quantization_range(stored).high;
    }
    Value *results = build_node(
        import->builder, &(NodeSpec){op, operands, operators[op].most_inputs, &attributes,
                                     stored ? stored : tflite_declared(import, 0)->quantization});
    for (int i = 0; i < count; i++)
        leave_state(layer, i, operands[RNN_FIRST_H + i], value_item(results, 1 + i));
    return value_item(results, 0);
}

static bool has_norms(const Layer *layer) {
    return layer->norms >= 0 && import_optional(layer->import, layer->norms + GATE_FORGET);
}

// The integer kernel saturates what it adds up. Before a layer norm, a gate has a range of its own.
static double gate_limit(const Layer *layer, int gate) {
    TfliteTensors intermediates = tflite_operation(layer->import)->intermediates;
    if (!state_tensor(layer, 0)->type.quantization)
        return 0;
    const Quantization *own = has_norms(layer) && (size_t)gate < intermediates.count
                                  ? intermediates.items[gate]->type.quantization
                                  : NULL;
    return own ? quantization_range(own).high : TFLITE_GATE_LIMIT;
}

// It saturates c too.
static double cell_limit(const Layer *layer) {
    const Quantization *stored = state_tensor(layer, 1)->type.quantization;
    double clip = MAXIMUM(tflite_options(layer->import)->cell_clip, 0);
    double most = stored ? -quantization_range(stored).low : 0;
    return most > 0 && (clip == 0 || most < clip) ? most : clip;
}

static Value *real_parameter(const Layer *layer, int index) {
    Value *value = parameter(layer, index);
    return value ? build_dequantize(layer->import->builder, value) : NULL;
}

static Value *required_parameter(const Layer *layer, int index) {
    import_input(layer->import, layer->parameters + index);
    return real_parameter(layer, index);
}

// A gate's bias follows its layer norm, if it has one.
static Value *finish_sum(const RecurrentCell *cell, LstmGate gate, Value *sum) {
    const Layer *layer = cell->user;
    Builder *builder = cell->builder;
    sum = build_limited(builder, sum, gate_limit(layer, (int)gate));
    if (!has_norms(layer))
        return sum;
    sum = BUILD_WITH(
        builder, OP_LAYER_NORM, ATTRIBUTES(.axes = AXIS(1), .epsilon = 1e-8), sum,
        build_dequantize(builder, import_input(layer->import, layer->norms + (int)gate)));
    return BUILD(builder, OP_ADD, sum, required_parameter(layer, LSTM_BIASES + (int)gate));
}

// NULL for an input gate without weights, which is coupled to the forget gate.
static Value *gate_sum(const Layer *layer, int gate, Value *x, Value *h) {
    Builder *builder = layer->import->builder;
    if (gate == GATE_INPUT && !parameter(layer, LSTM_WEIGHTS + gate))
        return NULL;
    Value *from_x = BUILD(builder, OP_DENSE, x, required_parameter(layer, LSTM_WEIGHTS + gate),
                          has_norms(layer) ? NULL : required_parameter(layer, LSTM_BIASES + gate));
    return BUILD(builder, OP_ADD, build_limited(builder, from_x, gate_limit(layer, gate)),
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
    Value *firsts[2], *states[2];
    for (int i = 0; i < 2; i++) {
        firsts[i] = first_recurrent_state(layer, i, x);
        Shape shape = SHAPE(value_dim(x, !time_axis), state_tensor(layer, i)->type.shape.dims[1]);
        states[i] = firsts[i]
                        ? build_squeeze(builder, build_dequantize(builder, firsts[i]), AXIS(0))
                        : build_filled(builder, ELEMENT_FLOAT32, &shape, 0);
    }
    Value *h = states[0], *c = states[1];
    Value **outputs = NEW_ARRAY(import->context->arena, Value *, steps);
    x = build_dequantize(builder, x);
    Attributes attributes = {.activation = cell_activation(import),
                             .gate_activation = ACTIVATION_SIGMOID,
                             .cell_limit = cell_limit(layer)};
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
    leave_state(layer, 0, firsts[0], h);
    leave_state(layer, 1, firsts[1], c);
    return build_stack(builder, outputs, (int)steps, time_axis);
}

// Without a projection, the integer kernel takes the numbers of its last intermediate for h's.
static void require_one_hidden_scale(const Layer *layer) {
    TfliteTensors intermediates = tflite_operation(layer->import)->intermediates;
    const Quantization *stored = state_tensor(layer, 0)->type.quantization;
    const Quantization *hidden = intermediates.count > HIDDEN_INTERMEDIATE
                                     ? intermediates.items[HIDDEN_INTERMEDIATE]->type.quantization
                                     : NULL;
    REQUIRE(layer->import->context,
            !stored || !hidden ||
                (fabsf(hidden->scales[0] / stored->scales[0] - 1) < 1e-3F &&
                 hidden->zero_points[0] == stored->zero_points[0]),
            "it computes its output at one scale, and stores it as if it had another");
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

    if (!weights || !recurrent || !bias || has_norms(layer) || parameter(layer, LSTM_PROJECTION) ||
        (!peepholes && parameter(layer, LSTM_PEEPHOLES + 1)))
        return unrolled_lstm(layer, x);
    require_one_hidden_scale(layer);
    Value *operands[RNN_OPERAND_COUNT] = {x, weights, recurrent, bias, [RNN_PEEPHOLES] = peepholes};
    return build_with_states(layer, OP_LSTM,
                             (Attributes){.gate_activation = ACTIVATION_SIGMOID,
                                          .cell_limit = cell_limit(layer),
                                          .limit = gate_limit(layer, GATE_FORGET),
                                          .limits_share = gate_limit(layer, GATE_FORGET) > 0},
                             operands);
}

static Value *one_direction(const Layer *layer, int index) {
    Value *weights = stacked(layer, index, 1);
    return weights
               ? weights
               : build_unsqueeze(layer->import->builder, required_parameter(layer, index), AXIS(0));
}

static Value *build_rnn(const Layer *layer, Value *x) {
    Value *operands[RNN_OPERAND_COUNT] = {x};
    for (int i = PLAIN_WEIGHTS; i <= PLAIN_BIAS; i++)
        operands[RNN_WEIGHTS + i] = one_direction(layer, i);
    return build_with_states(layer, OP_RNN, (Attributes){0}, operands);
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
    Attributes attributes = {
        .gate_activation = ACTIVATION_SIGMOID, .reset_after = true, .from_circle = true};
    return value_item(TFLITE_BUILD(import, OP_GRU, &attributes, .inputs = operands,
                                   .input_count = (int)COUNT_OF(operands)),
                      1);
}

// (x, feature weights, time weights, bias, state). The integer kernel saturates what it remembers,
// and applies no activation, although it insists on being given ReLU.
static Value *import_svdf(Import *import) {
    enum { FEATURE_WEIGHTS = 1, TIME_WEIGHTS, BIAS, STATE };
    Builder *builder = import->builder;
    Layer layer = {import, .states = STATE};
    Value *x = import_input(import, 0);
    Value *features = tflite_layer_weights(import, FEATURE_WEIGHTS, 0, PERMUTATION(0, 1));
    Value *time = tflite_layer_weights(import, TIME_WEIGHTS, 0, PERMUTATION(0, 1));
    Shape shape = SHAPE(value_dim(x, 0), value_dim(time, 0), value_dim(time, 1));
    Value *first = first_state(&layer, 0, shape, 0);
    const Quantization *stored = state_tensor(&layer, 0)->type.quantization;
    Value *bias = tflite_layer_bias(import, BIAS, import_input(import, STATE), time);
    Attributes attributes = {.filters = tflite_options(import)->rank,
                             .cell_limit = stored ? quantization_range(stored).high : 0,
                             .asymmetric_input = quantizes_asymmetrically(import, x, features)};
    Value *memory = first ? first : build_filled(builder, ELEMENT_FLOAT32, &shape, 0);
    Value *results =
        TFLITE_BUILD(import, OP_SVDF, &attributes, OPERANDS(x, features, time, memory, bias));
    leave_state(&layer, 0, first, value_item(results, 1));
    return stored ? value_item(results, 0) : tflite_activated(import, value_item(results, 0));
}

const ImportRow tflite_recurrent_imports[] = {
    {"SVDF", import_svdf, 0},
    {"LSTM", import_forward, OP_LSTM},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", import_forward, OP_LSTM},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", import_bidirectional, OP_LSTM},
    {"RNN", import_forward, OP_RNN},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", import_forward, OP_RNN},
    {"BIDIRECTIONAL_SEQUENCE_RNN", import_bidirectional, OP_RNN},
    {"GRU", import_gru, 0},
    {0},
};
