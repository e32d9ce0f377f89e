// Reads an older network's activations and arithmetic.
#include "formats/coreml/read/network/operands.h"

#include <math.h>

// One number, or one for each channel.
static Value *per_channel(Import *import, const NetWeights *weights, const Value *x) {
    if (weights->floats.count == 1 || weights->halves.bytes.size == 2)
        return coreml_net_vector(import, weights, 1);
    int axis = coreml_net_channel_axis(import, x);
    return build_along_axis(import->builder,
                            coreml_net_vector(import, weights, value_size(x, axis)), axis,
                            value_rank(x));
}

// alpha * f(beta * x)
static Value *scaled(Builder *builder, Operator op, Value *x, Value *alpha, Value *beta) {
    return BUILD(builder, OP_MULTIPLY, BUILD(builder, op, BUILD(builder, OP_MULTIPLY, x, beta)),
                 alpha);
}

static Value *read_activation(Import *import) {
    Builder *builder = import->builder;
    const NetActivation *kind = layer_of(import)->activation;
    Value *x = import_input(import, 0);
    coreml_net_require_understood(import, &kind->header);
    if (kind->has.linear)
        return build_with_scalar(builder, OP_ADD,
                                 build_with_scalar(builder, OP_MULTIPLY, x, kind->linear->alpha),
                                 kind->linear->beta);
    if (kind->has.relu)
        return build_relu(builder, x);
    if (kind->has.prelu)
        return BUILD(builder, OP_PRELU, x, per_channel(import, kind->prelu->alpha, x));
    if (kind->has.thresholded_relu)
        return BUILD(builder, OP_SELECT,
                     build_with_scalar(builder, OP_GREATER_EQUAL, x, kind->thresholded_relu->alpha),
                     x, build_scalar_like(builder, x, 0));
    if (kind->has.scaled_tanh)
        return scaled(builder, OP_TANH, x, build_scalar_like(builder, x, kind->scaled_tanh->alpha),
                      build_scalar_like(builder, x, kind->scaled_tanh->beta));
    if (kind->has.scaled_softplus)
        return scaled(builder, OP_SOFTPLUS, x, per_channel(import, kind->scaled_softplus->alpha, x),
                      per_channel(import, kind->scaled_softplus->beta, x));
    const struct {
        const NetScalars *scalars;
        Operator op;
    } kinds[] = {
        {kind->leaky_relu, OP_LEAKY_RELU},     {kind->tanh, OP_TANH}, {kind->sigmoid, OP_SIGMOID},
        {kind->hard_sigmoid, OP_HARD_SIGMOID}, {kind->elu, OP_ELU},   {kind->softsign, OP_SOFTSIGN},
        {kind->softplus, OP_SOFTPLUS}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (!kinds[i].scalars->header.is_absent)
            return BUILD_WITH(
                builder, kinds[i].op,
                ATTRIBUTES(.slope = kinds[i].scalars->alpha, .intercept = kinds[i].scalars->beta),
                x);
    fail(import->context, "the activation has no function");
}

// A function of scale * x + shift.
static Value *read_unary(Import *import) {
    static const Operator functions[] = {OP_SQRT, OP_RSQRT, OP_DIVIDE, OP_POWER,
                                         OP_EXP,  OP_LOG,   OP_ABS,    OP_CLIP};
    Builder *builder = import->builder;
    const NetUnary *layer = layer_of(import)->unary;
    REQUIRE(import->context, (uint64_t)layer->type < COUNT_OF(functions),
            "the function is unknown");
    Operator op = functions[layer->type];
    Value *x = build_with_scalar(builder, OP_MULTIPLY, import_input(import, 0),
                                 layer->scale == 0 ? 1 : layer->scale);
    x = build_with_scalar(builder, OP_ADD, x, layer->shift);
    if (op == OP_RSQRT || op == OP_DIVIDE)
        x = build_with_scalar(builder, OP_ADD, x, layer->epsilon == 0 ? 1e-6 : layer->epsilon);
    return op == OP_CLIP     ? build_clip(builder, x, layer->alpha, INFINITY)
           : op == OP_DIVIDE ? build_scalar_with(builder, op, 1, x)
           : op == OP_POWER  ? build_with_scalar(builder, op, x, layer->alpha)
                             : BUILD(builder, op, x);
}

// A single input is combined with the layer's own number, which some layers have as their second.
static Value *read_arithmetic(Import *import) {
    const NetScalars *own = coreml_net_settings(layer_of(import));
    Builder *builder = import->builder;
    Operator op = (Operator)import->variant;
    Value *y = import_input(import, 0);
    if (import->input_count == 1 && op != OP_MAXIMUM && op != OP_MINIMUM)
        y = build_with_scalar(builder, op, y, own->has.beta ? own->beta : own->alpha);
    for (int i = 1; i < import->input_count; i++)
        y = BUILD(builder, op, y, import_input(import, i));
    return build_cast(builder, y, ELEMENT_FLOAT32);
}

static Value *read_average(Import *import) {
    return build_with_scalar(import->builder, OP_DIVIDE, read_arithmetic(import),
                             import->input_count);
}

// The shape is [1], [channels], [1, height, width] or [channels, height, width].
static Value *parameter(Import *import, const NetWeights *weights, ProtoIntegers shape) {
    REQUIRE(import->context, shape.count == 1 || shape.count == 3, "its weights have %zu axes",
            shape.count);
    Value *value = coreml_net_weights(import, weights, (int)shape.count, shape.items);
    return shape.count == 1 ? build_along_axis(import->builder, value, 0, 3) : value;
}

static Value *read_scale(Import *import) {
    const NetScale *layer = coreml_net_settings(layer_of(import));
    Value *y = BUILD(import->builder, (Operator)import->variant, import_input(import, 0),
                     parameter(import, layer->weights, layer->shape));
    return layer->has_bias ? BUILD(import->builder, OP_ADD, y,
                                   parameter(import, layer->bias, layer->bias_shape))
                           : y;
}

// Its one setting asks for the cosine.
static Value *read_dot(Import *import) {
    Builder *builder = import->builder;
    Value *sides[] = {import_input(import, 0), import_input(import, 1)};
    Axes axes = AXIS(coreml_net_channel_axis(import, sides[0]));
    for (int i = 0; i < 2 && layer_of(import)->dot->mode; i++)
        sides[i] = BUILD_WITH(builder, OP_L2_NORMALIZE, ATTRIBUTES(.axes = axes), sides[i]);
    return build_reduce(builder, BUILD(builder, OP_MULTIPLY, sides[0], sides[1]), REDUCTION_SUM,
                        axes, true);
}

const ImportRow coreml_network_elementwise_imports[] = {
    {"activation layer", read_activation},
    {"unary layer", read_unary},
    {"add layer", read_arithmetic, OP_ADD},
    {"multiply layer", read_arithmetic, OP_MULTIPLY},
    {"max layer", read_arithmetic, OP_MAXIMUM},
    {"min layer", read_arithmetic, OP_MINIMUM},
    {"add_broadcastable layer", read_arithmetic, OP_ADD},
    {"multiply_broadcastable layer", read_arithmetic, OP_MULTIPLY},
    {"divide_broadcastable layer", read_arithmetic, OP_DIVIDE},
    {"equal layer", read_arithmetic, OP_EQUAL},
    {"not_equal layer", read_arithmetic, OP_NOT_EQUAL},
    {"less layer", read_arithmetic, OP_LESS},
    {"less_equal layer", read_arithmetic, OP_LESS_EQUAL},
    {"greater layer", read_arithmetic, OP_GREATER},
    {"greater_equal layer", read_arithmetic, OP_GREATER_EQUAL},
    {"average layer", read_average, OP_ADD},
    {"scale layer", read_scale, OP_MULTIPLY},
    {"bias layer", read_scale, OP_ADD},
    {"dot layer", read_dot},
    {0},
};
