// LSTM and RNN.
//
// Their second bottom says for each step whether a sequence goes on. Where that is known to hold
// throughout, the layer is one recurrent operator; where it is data, the steps are spelled out.
#include "formats/caffe/read/reader.h"

enum { LSTM_GATES = 4, MOST_STEPS = 4096 };

typedef struct {
    Builder *builder;
    bool is_lstm;
    int64_t units;
    Value *x;         // [time, batch, inputs]
    Value *continues; // [time, batch], or NULL for always
    Value *weights, *bias, *recurrent_weights;
    Value *h, *c; // [1, batch, units], or NULL for zeroes
} Recurrence;

// From Caffe's gates i, f, o, g to i, f, g, o.
static Value *gate_blob(Import *import, const Recurrence *layer, WeightRole role, Shape shape) {
    Dim rows = dim_of(layer->units * (layer->is_lstm ? LSTM_GATES : 1));
    Value *blob = caffe_blob(import, role, shape_inserted(import->context, &shape, 0, rows), NULL);
    if (!layer->is_lstm)
        return blob;
    Value *gates = build_split_evenly(import->builder, blob, 0, LSTM_GATES);
    return CONCAT(import->builder, 0, value_item(gates, 0), value_item(gates, 1),
                  value_item(gates, 3), value_item(gates, 2));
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
    Value *inputs[] = {layer->x,
                       build_unsqueeze(builder, layer->weights, AXIS(0)),
                       build_unsqueeze(builder, layer->recurrent_weights, AXIS(0)),
                       build_unsqueeze(builder, layer->bias, AXIS(0)),
                       NULL,
                       NULL,
                       layer->h,
                       layer->c};
    Attributes attributes = {.gate_activation = layer->is_lstm ? ACTIVATION_SIGMOID : 0};
    return build_node(builder, &(NodeSpec){layer->is_lstm ? OP_LSTM : OP_RNN, inputs,
                                           (int)COUNT_OF(inputs) - !layer->is_lstm, &attributes});
}

static void step(Recurrence *layer, Value *gates, Value *goes_on) {
    Builder *builder = layer->builder;
    if (layer->h)
        gates = BUILD(builder, OP_ADD, gates,
                      BUILD(builder, OP_DENSE, BUILD(builder, OP_MULTIPLY, layer->h, goes_on),
                            layer->recurrent_weights));
    if (!layer->is_lstm) {
        layer->h = BUILD(builder, OP_TANH, gates);
        return;
    }
    gates = build_split_evenly(builder, gates, 2, LSTM_GATES);
    Value *c = BUILD(builder, OP_MULTIPLY, BUILD(builder, OP_SIGMOID, value_item(gates, 0)),
                     BUILD(builder, OP_TANH, value_item(gates, 2)));
    if (layer->c)
        c = build_affine(builder, BUILD(builder, OP_MULTIPLY, layer->c, goes_on),
                         BUILD(builder, OP_SIGMOID, value_item(gates, 1)), c);
    layer->c = c;
    layer->h = BUILD(builder, OP_MULTIPLY, BUILD(builder, OP_SIGMOID, value_item(gates, 3)),
                     BUILD(builder, OP_TANH, c));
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
