// The recurrent layers. A row's variant is its Operator.
//
// A mask may leave out any steps, not only the last ones. So the steps that count are moved to the
// front, the layer runs as usual, and each step then fetches the output that belongs to it.
#include "build/recurrence.h"
#include "import/keras/call.h"
#include "import/state.h"
#include "ops/window.h"

#include <string.h>

enum { MOST_UNROLLED_STEPS = 4096 };

typedef struct {
    Import *import;
    Builder *builder;
    Operator op;
    int gates;
    int64_t units;
    bool reset_after, is_stateful;
    Value *weights, *recurrent_weights; // [gates * units, inputs, kernel...]
    Value *bias, *recurrent_bias;       // may be NULL
    int spatial_rank;                   // of a ConvLSTM
    Attributes window;
} Cell;

typedef struct {
    Value *sequence; // [batch, time, ...]; NULL for what goes in
    Value *h, *c;    // may be NULL for zeroes
} States;

// Keras 1's weights, which come gate by gate.
static Value *join_gates(Cell *cell, char letter, Shape shape) {
    const char *names = cell->op == OP_LSTM ? "ifco" : "zrh";
    Value *parts[4];
    for (int i = 0; i < cell->gates; i++)
        parts[i] = keras_weight(cell->import, (char[]){letter, '_', names[i], 0}, shape);
    return build_concat(cell->builder, parts, cell->gates, shape.rank - 1);
}

// cuDNN's weights: each gate's block is transposed in place.
static void read_cudnn_weights(Cell *cell, int64_t inputs) {
    Builder *builder = cell->builder;
    int64_t units = cell->units;
    int64_t all = cell->gates * units;
    Value **matrices[] = {&cell->weights, &cell->recurrent_weights};
    for (int i = 0; i < 2; i++) {
        int64_t rows = i ? units : inputs;
        Value *stored =
            keras_weight(cell->import, i ? "recurrent_kernel" : "kernel", SIZES(rows, all));
        Value *blocks = build_reshape(builder, stored, SIZES(rows, cell->gates, units));
        *matrices[i] =
            build_reshape(builder, build_move_axis(builder, blocks, 1, 0), SIZES(all, rows));
    }
    Value *biases = keras_weight(cell->import, "bias", SIZES(2 * all));
    REQUIRE(builder->context, biases, "it must have a bias");
    cell->bias = build_slice(builder, biases, 0, dim_of(0), dim_of(all));
    cell->recurrent_bias = build_slice(builder, biases, 0, dim_of(all), dim_of(all));
    cell->reset_after = cell->op == OP_GRU;
}

static Value *cell_weight(Cell *cell, const char *name, Shape shape) {
    const char *nested = string_format(cell->builder->context->arena, "cell/%s", name);
    return keras_weight(cell->import, keras_has_weight(cell->import, nested) ? nested : name,
                        shape);
}

static void read_dense_weights(Cell *cell, int64_t inputs) {
    Builder *builder = cell->builder;
    int64_t units = cell->units;
    int64_t all = cell->gates * units;
    if (keras_has_weight(cell->import, "W_i") || keras_has_weight(cell->import, "W_z")) {
        cell->weights = join_gates(cell, 'W', SIZES(inputs, units));
        cell->recurrent_weights = join_gates(cell, 'U', SIZES(units, units));
        cell->bias = join_gates(cell, 'b', SIZES(units));
    } else {
        cell->weights = cell_weight(cell, "kernel", SIZES(inputs, all));
        cell->recurrent_weights = cell_weight(cell, "recurrent_kernel", SIZES(units, all));
        cell->bias = cell_weight(cell, "bias", cell->reset_after ? SIZES(2, all) : SIZES(all));
    }
    cell->weights = build_transpose(builder, cell->weights, PERMUTATION(1, 0));
    cell->recurrent_weights = build_transpose(builder, cell->recurrent_weights, PERMUTATION(1, 0));
    if (cell->reset_after && cell->bias) {
        cell->recurrent_bias = build_index(builder, cell->bias, 0, dim_of(1));
        cell->bias = build_index(builder, cell->bias, 0, dim_of(0));
    }
}

static void read_convolution_weights(Cell *cell, const Value *x) {
    WindowSizes kernel;
    int rank = cell->spatial_rank;
    int64_t all = cell->gates * cell->units;
    cell->window = keras_convolution_window(cell->import, rank, kernel);
    cell->weights = keras_kernel(cell->import, "cell/kernel", &cell->window, rank, kernel,
                                 value_size(x, cell->window.channels_last ? -1 : 2), all);
    cell->recurrent_weights = keras_kernel(cell->import, "cell/recurrent_kernel", &cell->window,
                                           rank, kernel, cell->units, all);
    cell->bias = keras_weight(cell->import, "cell/bias", SIZES(all));
}

static Cell read_cell(Import *import, const Value *x) {
    const char *name = import->row->name;
    Cell cell = {import, import->builder, (Operator)import->variant};
    cell.gates = recurrence_gate_count(cell.op);
    cell.spatial_rank = string_starts_with(name, "Conv") ? name[strlen("ConvLSTM")] - '0' : 0;
    cell.units = keras_size(import, cell.spatial_rank ? "filters" : "units");
    cell.is_stateful = import_flag(import, "stateful", false);
    cell.reset_after = cell.op == OP_GRU && import_flag(import, "reset_after", false);
    REQUIRE(import->context, value_rank(x) == 3 + cell.spatial_rank, "its input must have %d axes",
            3 + cell.spatial_rank);
    if (cell.spatial_rank)
        read_convolution_weights(&cell, x);
    else if (string_starts_with(name, "CuDNN"))
        read_cudnn_weights(&cell, value_size(x, 2));
    else
        read_dense_weights(&cell, value_size(x, 2));
    return cell;
}

// Step by step: for convolutions, and for activations that the operators don't have.

static Value *activate(const RecurrentCell *step, Value *x, bool is_gate) {
    Import *import = ((const Cell *)step->user)->import;
    return is_gate ? keras_activate(import, "recurrent_activation", "sigmoid", x)
                   : keras_activate(import, "activation", "tanh", x);
}

static int gate_axis(const Cell *cell) {
    return channel_axis_of(&cell->window, cell->spatial_rank + 2);
}

// The gates from `first` up to `end`, in a tensor that has all of them along `axis`.
static Value *gates_of(const Cell *cell, Value *x, int axis, int first, int end) {
    return x ? build_slice(cell->builder, x, axis, dim_of(first * cell->units),
                           dim_of((end - first) * cell->units))
             : NULL;
}

static Value *recur(const RecurrentCell *step, Value *h, int first, int end) {
    const Cell *cell = step->user;
    Value *weights = gates_of(cell, cell->recurrent_weights, 0, first, end);
    Attributes same = {.padding = PADDING_SAME_UPPER, .channels_last = cell->window.channels_last};
    return cell->spatial_rank ? BUILD_WITH(cell->builder, OP_CONV, &same, h, weights)
                              : BUILD(cell->builder, OP_DENSE, h, weights,
                                      gates_of(cell, cell->recurrent_bias, 0, first, end));
}

// A flag for each sample, shaped to broadcast over `like`.
static Value *per_sample(Builder *builder, Value *flags, const Value *like) {
    return build_along_axis(builder, flags, 0, value_rank(like));
}

static Value *project(const Cell *cell, Value *x, int64_t time) {
    return BUILD_WITH(cell->builder, cell->spatial_rank ? OP_CONV : OP_DENSE, &cell->window,
                      build_index(cell->builder, x, 1, dim_of(time)), cell->weights, cell->bias);
}

static Type state_type(const Cell *cell, Value *x) {
    Shape shape =
        cell->spatial_rank ? *value_shape(project(cell, x, 0)) : SHAPE(value_dim(x, 0), dim_of(0));
    shape.dims[gate_axis(cell)] = dim_of(cell->units);
    return (Type){x->type.element, shape};
}

static States run_unrolled(const Cell *cell, Value *x, States states, Value *lengths) {
    Builder *builder = cell->builder;
    int64_t count = dim_required(builder->context, value_dim(x, 1),
                                 "the length of the sequence, since this layer is unrolled,");
    REQUIRE(builder->context, count > 0 && count <= MOST_UNROLLED_STEPS,
            "this layer is unrolled, which takes 1 to %d steps", MOST_UNROLLED_STEPS);
    Value **outputs = NEW_ARRAY(builder->context->arena, Value *, count);
    RecurrentCell spelled = {
        builder,         cell->op,       ATTRIBUTES(.reset_after = cell->reset_after),
        gate_axis(cell), .recur = recur, .activate = activate,
        .user = cell};
    if (!states.h) {
        Type type = state_type(cell, x);
        states.h = states.c = build_filled(builder, type.element, &type.shape, 0);
    }
    for (int64_t time = 0; time < count; time++) {
        CellStep next = build_cell_step(&spelled, project(cell, x, time), states.h, states.c);
        if (lengths && next.c) {
            Value *counts = build_with_scalar(builder, OP_GREATER, lengths, (double)time);
            next.c =
                BUILD(builder, OP_SELECT, per_sample(builder, counts, next.c), next.c, states.c);
        }
        states = (States){.h = next.h, .c = next.c};
        outputs[time] = states.h;
    }
    states.sequence = build_stack(builder, outputs, (int)count, 1);
    return states;
}

// As one operator.

// False if the operators lack the activation.
static bool read_activation(Import *import, const char *key, Activation fallback,
                            Activation *result) {
    static const char *const names[] = {"tanh", "sigmoid", "relu", "hard_sigmoid", "linear", NULL};
    const Argument *setting = keras_argument(import, BY_NAME, key);
    int found = argument_string(setting) ? string_index(names, setting->text) : -1;
    *result = found < 0 ? fallback : (Activation)found;
    return found >= 0 || !setting->kind;
}

static Value *one_direction(Builder *builder, Value *x) {
    return x ? build_unsqueeze(builder, x, AXIS(0)) : NULL;
}

// `lengths`, which may be NULL, matter only to the last c. The sequence keeps the order of x.
static States run(const Cell *cell, Value *x, States first, Value *lengths, bool is_backward) {
    Import *import = cell->import;
    Builder *builder = cell->builder;
    Attributes attributes = {.direction = is_backward ? DIRECTION_BACKWARD : DIRECTION_FORWARD,
                             .batch_first = true,
                             .reset_after = cell->reset_after};
    if (cell->spatial_rank ||
        !read_activation(import, "activation", ACTIVATION_TANH, &attributes.activation) ||
        (cell->op != OP_RNN && !read_activation(import, "recurrent_activation", ACTIVATION_SIGMOID,
                                                &attributes.gate_activation))) {
        Axes reversed = is_backward ? AXIS(1) : 0;
        States last = run_unrolled(cell, build_reverse(builder, x, reversed), first, lengths);
        last.sequence = build_reverse(builder, last.sequence, reversed);
        return last;
    }
    if (attributes.activation == ACTIVATION_HARD_SIGMOID ||
        attributes.gate_activation == ACTIVATION_HARD_SIGMOID)
        attributes.slope = keras_hard_sigmoid_slope(import);
    Value *operands[RNN_OPERAND_COUNT] = {
        [RNN_X] = x,
        [RNN_WEIGHTS] = one_direction(builder, cell->weights),
        [RNN_RECURRENT_WEIGHTS] = one_direction(builder, cell->recurrent_weights),
        [RNN_BIAS] = one_direction(builder, cell->bias),
        [RNN_RECURRENT_BIAS] = one_direction(builder, cell->recurrent_bias),
        [RNN_LENGTHS] = lengths,
        [RNN_FIRST_H] = one_direction(builder, first.h),
        [RNN_FIRST_C] = one_direction(builder, first.c)};
    Value *results = build_recurrence(builder, cell->op, &attributes, operands);
    Value *c = value_item(results, 2);
    return (States){value_item(results, 0), build_squeeze(builder, value_item(results, 1), AXIS(0)),
                    c ? build_squeeze(builder, c, AXIS(0)) : NULL};
}

// Under a mask.

// For each sample, the steps of x that `positions` [batch, n] name.
static Value *take_steps(Builder *builder, Value *x, Value *positions) {
    return BUILD_WITH(builder, OP_GATHER, ATTRIBUTES(.axis = 1, .batch_dims = 1), x, positions);
}

// The positions of the steps that count, in order, and then the others.
static Value *counting_steps_first(Builder *builder, Value *mask) {
    Dim length = value_dim(mask, 1);
    Value *head_start =
        BUILD(builder, OP_MULTIPLY, build_cast(builder, mask, ELEMENT_FLOAT32),
              build_cast(builder, build_size(builder, ELEMENT_INT32, length), ELEMENT_FLOAT32));
    Value *keys =
        BUILD(builder, OP_SUBTRACT, head_start,
              build_cast(builder, build_iota(builder, ELEMENT_INT32, length), ELEMENT_FLOAT32));
    Attributes order = {.axis = 1, .count = length, .element = ELEMENT_INT32};
    return value_item(BUILD_WITH(builder, OP_TOP_K, &order, keys), 1);
}

// `value` for the samples that have a step, and `first`, or zero, for the others.
static Value *unless_empty(Builder *builder, Value *lengths, Value *value, Value *first) {
    return BUILD(builder, OP_SELECT,
                 per_sample(builder, build_with_scalar(builder, OP_GREATER, lengths, 0), value),
                 value, first ? first : build_scalar_like(builder, value, 0));
}

// A masked step repeats the output before it, or gives zero; so does any step before the first.
// There TensorFlow.js gives the initial state.
static States run_masked(const Cell *cell, Value *x, States first, Value *mask, bool gives_zero) {
    Builder *builder = cell->builder;
    REQUIRE(builder->context, value_rank(mask) == 2, "its mask must have 2 axes");
    Value *flags = build_cast(builder, mask, ELEMENT_INT32);
    Value *counts = BUILD_WITH(builder, OP_CUMULATIVE_SUM, ATTRIBUTES(.axis = 1), flags);
    Value *lengths = build_reduce(builder, flags, REDUCTION_SUM, AXIS(1), false);
    bool needs_c = cell->op == OP_LSTM && (cell->import->output_count > 2 || cell->is_stateful);
    States packed = run(cell, take_steps(builder, x, counting_steps_first(builder, mask)), first,
                        needs_c ? lengths : NULL, false);
    Value *outputs =
        first.h && keras_is_on_tfjs(cell->import)
            ? CONCAT(builder, 1, build_unsqueeze(builder, first.h, AXIS(1)), packed.sequence)
            : build_pad_axis(builder, packed.sequence, 1, dim_of(1), dim_of(0), NULL);
    Value *positions = gives_zero ? BUILD(builder, OP_MULTIPLY, counts, flags) : counts;
    return (States){take_steps(builder, outputs, positions),
                    unless_empty(builder, lengths, take_steps(builder, outputs, lengths), first.h),
                    needs_c ? unless_empty(builder, lengths, packed.c, first.c) : NULL};
}

// The sequence and the initial states, in whichever way the call gives them.
static States read_operands(Import *import) {
    Arena *arena = import->context->arena;
    const Argument *given[] = {keras_argument(import, 0, "sequences inputs"),
                               keras_argument(import, 1, "initial_state"),
                               keras_argument(import, 2, "")};
    Values values = {0};
    for (size_t i = 0; i < COUNT_OF(given); i++) {
        REQUIRE(import->context, !given[i]->kind || argument_tensors(arena, given[i]).count,
                "an initial state that is a constant is not supported");
        Arguments tensors = argument_tensors(arena, given[i]);
        for (size_t j = 0; j < tensors.count; j++)
            PUSH(arena, values,
                 build_cast(import->builder, keras_value(import, tensors.items[j], ELEMENT_NONE),
                            keras_call_of(import->node)->layer->element));
    }
    size_t states = import->variant == OP_LSTM ? 2 : 1;
    REQUIRE(import->context, values.count == 1 || values.count == 1 + states,
            "it takes a sequence, and no or %zu initial states", states);
    return (States){values.items[0], values.count > 1 ? values.items[1] : NULL,
                    values.count > 2 ? values.items[2] : NULL};
}

// Keras 3 hands a layer the mask of its input only if that is the call's only tensor.
static Value *mask_in_effect(Import *import, bool has_initial_state) {
    Value *mask = keras_input_mask(import, 0);
    if (!mask || !has_initial_state || keras_version(import) < 3 ||
        keras_argument(import, BY_NAME, "mask")->kind == ARGUMENT_TENSOR)
        return mask;
    notice(import->context, "as in Keras 3, '%s' ignores its mask because it has an initial state",
           import->node->name);
    return NULL;
}

// Stateful layers. Keras saves no state, so it starts as zeroes.

static const char *piece_name(const Cell *cell, char letter) {
    return string_format(cell->import->context->arena, "%s/%c", cell->import->node->name, letter);
}

static Reading *reading_of(const Cell *cell) {
    return ((Keras *)cell->import->reader)->reading;
}

static void start_from_state(const Cell *cell, Value *x, States *first) {
    Context *context = cell->import->context;
    Layer *layer = keras_call_of(cell->import->node)->layer->original;
    REQUIRE(context, !first->h,
            "it is stateful and is given an initial state too, which the versions of Keras treat "
            "differently");
    REQUIRE(context, !layer->has_run,
            "it is stateful and is called more than once, which is not supported");
    layer->has_run = true;
    Type type = state_type(cell, x);
    first->h = reading_state(reading_of(cell), piece_name(cell, 'h'), &type, NULL, NULL);
    if (cell->op == OP_LSTM)
        first->c = reading_state(reading_of(cell), piece_name(cell, 'c'), &type, NULL, NULL);
}

static void leave_state(const Cell *cell, States last) {
    reading_update_state(reading_of(cell), piece_name(cell, 'h'), last.h);
    if (cell->op == OP_LSTM)
        reading_update_state(reading_of(cell), piece_name(cell, 'c'), last.c);
}

static Value *import_recurrent(Import *import) {
    Builder *builder = import->builder;
    import_ignore(import, "use_bias unit_forget_bias unroll implementation return_state "
                          "input_length use_cudnn enable_caching_device");

    keras_require_no_dropout(import, "dropout");
    keras_require_no_dropout(import, "recurrent_dropout");
    States first = read_operands(import);
    Value *mask = mask_in_effect(import, first.h != NULL);
    bool is_time_major = import_flag(import, "time_major", false);
    REQUIRE(import->context, !is_time_major || (!mask && value_rank(first.sequence) > 1),
            "time_major with a mask is not supported");
    Value *x = is_time_major ? build_move_axis(builder, first.sequence, 0, 1) : first.sequence;
    Cell cell = read_cell(import, x);
    if (cell.is_stateful)
        start_from_state(&cell, x, &first);

    bool is_backward = import_flag(import, "go_backwards", false);
    bool gives_zero =
        import_flag(import, "zero_output_for_mask", false) && !keras_is_on_tfjs(import);
    bool keeps_time_order = keras_call_of(import->node)->keeps_time_order;
    Axes reversed = is_backward ? AXIS(1) : 0;
    States last = mask ? run_masked(&cell, build_reverse(builder, x, reversed), first,
                                    build_reverse(builder, mask, reversed), gives_zero)
                       : run(&cell, x, first, NULL, is_backward);
    if (cell.is_stateful)
        leave_state(&cell, last);
    Value *y = last.h;
    if (import_flag(import, "return_sequences", false)) {
        bool is_in_time_order = !mask;
        y = build_reverse(builder, last.sequence,
                          is_in_time_order == keeps_time_order ? 0 : reversed);
        y = is_time_major ? build_move_axis(builder, y, 1, 0) : y;
        if (string_ends_with(import->row->name, "Cell") ||
            !keras_has(import, KERAS_SEQUENCES_DROP_MASKS))
            keras_keep_mask(import, y);
    } else if (mask && (gives_zero || first.h)) {
        y = build_index(builder, last.sequence, 1,
                        dim_subtract(import->context, value_dim(x, 1), dim_of(1)));
    }
    return last.c ? BUNDLE(import->context, y, last.h, last.c) : BUNDLE(import->context, y, last.h);
}

const ImportRow keras_recurrent_imports[] = {
    {"SimpleRNN", import_recurrent, OP_RNN},   {"SimpleRNNCell", import_recurrent, OP_RNN},
    {"GRU", import_recurrent, OP_GRU},         {"GRUCell", import_recurrent, OP_GRU},
    {"CuDNNGRU", import_recurrent, OP_GRU},    {"LSTM", import_recurrent, OP_LSTM},
    {"LSTMCell", import_recurrent, OP_LSTM},   {"CuDNNLSTM", import_recurrent, OP_LSTM},
    {"ConvLSTM1D", import_recurrent, OP_LSTM}, {"ConvLSTM2D", import_recurrent, OP_LSTM},
    {"ConvLSTM3D", import_recurrent, OP_LSTM}, {0},
};
