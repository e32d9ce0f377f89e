// LSTM and RNN.
//
// Their second bottom says for each step whether a sequence goes on. Where that is known to hold
// throughout, the layer is one recurrent operator; where it is data, the steps are spelled out.
#include "build/recurrence.h"
#include "formats/caffe/read/reader.h"

enum { MOST_STEPS = 4096 };

static const Attributes activations = {.activation = ACTIVATION_TANH,
                                       .gate_activation = ACTIVATION_SIGMOID};

typedef struct {
    Builder *builder;
    bool is_lstm;
    int64_t units;
    Value *x;         // [time, batch, inputs]
    Value *continues; // [time, batch], or NULL for always
    Value *weights, *bias, *recurrent_weights;
    Value *h, *c; // [1, batch, units], or NULL for zeroes
} Recurrence;

// The next blob, with its gates in the graph's order.
static Value *gate_blob(Import *import, const Recurrence *layer, WeightRole role, Shape shape) {
    Dim rows = dim_of(layer->units * (layer->is_lstm ? LSTM_GATES : 1));
    Value *blob = caffe_blob(import, role, shape_inserted(import->context, &shape, 0, rows), NULL);
    return layer->is_lstm ? build_gates_reordered(import->builder, blob, 0, "ifog", "ifgo") : blob;
}

// Whether no sequence starts anew, except at the first step from a state that is zero anyway.
static bool always_continues(const Recurrence *layer) {
    if (!layer->continues)
        return true;
    const Value *flags = build_folded(layer->builder, layer->continues);
    if (!flags)
        return false;
    for (int64_t i = layer->h ? 0 : value_size(flags, 1); i < tensor_count(flags->constant); i++)
        if (tensor_real(flags->constant, i) != 1)
            return false;
    return true;
}

static Value *run_whole(const Recurrence *layer) {
    Builder *builder = layer->builder;
    Value *operands[RNN_OPERAND_COUNT] = {
        [RNN_X] = layer->x,
        [RNN_WEIGHTS] = build_unsqueeze(builder, layer->weights, AXIS(0)),
        [RNN_RECURRENT_WEIGHTS] = build_unsqueeze(builder, layer->recurrent_weights, AXIS(0)),
        [RNN_BIAS] = build_unsqueeze(builder, layer->bias, AXIS(0)),
        [RNN_FIRST_H] = layer->h,
        [RNN_FIRST_C] = layer->c};
    return build_recurrence(builder, layer->is_lstm ? OP_LSTM : OP_RNN, &activations, operands);
}

static Value *recur(const RecurrentCell *cell, Value *h, int first, int end) {
    return BUILD(cell->builder, OP_DENSE, h, ((const Recurrence *)cell->user)->recurrent_weights);
}

// A sequence that starts anew forgets its states.
static void step(Recurrence *layer, Value *from_x, Value *goes_on) {
    Builder *builder = layer->builder;
    RecurrentCell cell = {builder,        layer->is_lstm ? OP_LSTM : OP_RNN,
                          &activations,   .axis = 2,
                          .recur = recur, .user = layer};
    Value *h = layer->h ? BUILD(builder, OP_MULTIPLY, layer->h, goes_on) : NULL;
    Value *c = layer->c ? BUILD(builder, OP_MULTIPLY, layer->c, goes_on) : NULL;
    CellStep next = build_cell_step(&cell, from_x, h, c);
    layer->h = next.h;
    layer->c = next.c;
}

static Value *run_steps(Recurrence *layer) {
    Builder *builder = layer->builder;
    int64_t steps = value_size(layer->x, 0);
    REQUIRE(builder->context, steps >= 1 && steps <= MOST_STEPS,
            "it has %lld steps; past %d, make its second bottom constant with --set NAME=1",
            (long long)steps, MOST_STEPS);
    Value *gates = BUILD(builder, OP_DENSE, layer->x, layer->weights, layer->bias);
    Value *flags = build_unsqueeze(builder, layer->continues, AXIS(2));
    Value **states = NEW_ARRAY(builder->context->arena, Value *, steps);
    for (int64_t time = 0; time < steps; time++) {
        step(layer, build_slice(builder, gates, 0, dim_of(time), dim_of(1)),
             build_slice(builder, flags, 0, dim_of(time), dim_of(1)));
        states[time] = layer->h;
    }
    return BUNDLE(builder->context, build_concat(builder, states, (int)steps, 0), layer->h,
                  layer->c);
}

// A bottom that is the same at every step is more of the input, with weights of its own.
static void add_static_input(Import *import, Recurrence *layer, Value *fixed) {
    Builder *builder = import->builder;
    fixed = build_flatten(builder, fixed, caffe_axis(import, fixed, 1));
    Value *weights = gate_blob(import, layer, WEIGHT_KERNEL, SHAPE(value_dim(fixed, 1)));
    fixed = build_expand(builder, fixed, SHAPE(value_dim(layer->x, 0), dim_of(1), dim_of(1)));
    layer->x = CONCAT(builder, 2, layer->x, fixed);
    layer->weights = CONCAT(builder, 1, layer->weights, weights);
}

// The bottoms are x, then the flags, a static input, and the exposed states, of which OpenCV's
// form of the layer has none.
static Value *import_recurrent(Import *import) {
    Builder *builder = import->builder;
    Context *context = import->context;
    const CaffeRecurrent *given = caffe_layer(import)->recurrent_param;
    Recurrence layer = {builder, import->variant == OP_LSTM,
                        caffe_positive(import, given->num_output, "num_output")};
    int states = given->expose_hidden ? 1 + layer.is_lstm : 0;
    caffe_require_bottoms(import, states ? 2 + states : 1, 3 + states);
    Value *x = import_input(import, 0);
    REQUIRE(context, value_rank(x) >= 2, "its first bottom must begin with time and batch");
    Shape steps = caffe_sizes(x, 0, 2);
    Dim inputs = shape_product(context, value_shape(x), 2, value_rank(x));
    layer.x = build_reshape(builder, x, shape_inserted(context, &steps, 2, inputs));
    layer.continues = import_optional(import, 1);
    REQUIRE(context, !layer.continues || shape_equal(value_shape(layer.continues), &steps),
            "its second bottom must have the shape %s", shape_text(context, &steps));
    Value **slots[] = {&layer.h, &layer.c};
    for (int i = 0; i < states; i++)
        *slots[i] = build_reshape(builder, import_input(import, import->input_count - states + i),
                                  SHAPE(dim_of(1), steps.dims[1], dim_of(layer.units)));

    layer.weights = gate_blob(import, &layer, WEIGHT_KERNEL, SHAPE(inputs));
    layer.bias = gate_blob(import, &layer, WEIGHT_OFFSET, (Shape){0});
    if (import->input_count - states == 3)
        add_static_input(import, &layer, import_input(import, 2));
    layer.recurrent_weights = gate_blob(import, &layer, WEIGHT_KERNEL, SIZES(layer.units));
    Value *results = always_continues(&layer) ? run_whole(&layer) : run_steps(&layer);
    Value *y = value_item(results, 0);
    if (!layer.is_lstm) {
        Value *weights = gate_blob(import, &layer, WEIGHT_KERNEL, SIZES(layer.units));
        Value *bias = gate_blob(import, &layer, WEIGHT_OFFSET, (Shape){0});
        y = BUILD(builder, OP_TANH, BUILD(builder, OP_DENSE, y, weights, bias));
    }
    return value_bundle(context, (Value *[]){y, value_item(results, 1), value_item(results, 2)},
                        1 + states);
}

const ImportRow caffe_recurrent_imports[] = {
    {"LSTM", import_recurrent, OP_LSTM},
    {"RNN", import_recurrent, OP_RNN},
    {0},
};
