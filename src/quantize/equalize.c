// Cross-layer equalisation.
//
// An activation has one scale, so a channel with small numbers gets few steps. But if all that lies
// between some layers commutes with a positive factor for each channel, the layers before can
// multiply by it and those after divide. Their own scale for each output absorbs the first. The
// second makes the columns of their weights less even, so the factors go only as far as the noise
// of both roundings together falls.
#include "ops/window.h"
#include "quantize/recipe.h"

#include <math.h>

// A channel that was quiet in the samples may not always be, and the quieter it was, the less its
// peak says. So it is raised only halfway, in octaves, to the top of the range.
#define LARGEST_FACTOR 32.0
#define HEADROOM 1.25

typedef VECTOR(Node *) Nodes;

// Values that would all be scaled together, with the layers that make and use them.
typedef struct {
    Arena *arena;
    const Statistics *statistics;
    const Map *spared;
    bool *is_visited; // by the value's id
    int axis, rank;
    int64_t channels;
    Values values;
    Nodes makers, users;
    bool is_closed; // nothing else makes or uses them
} Region;

// Clipping a scaled channel at 6 is what the quantized range would do anyway.
static bool commutes_with_factors(const Node *node, int axis) {
    const Attributes *attributes = node->attributes;
    switch (node->op) {
    case OP_CLIP:
        return attributes->low == 0;
    case OP_LEAKY_RELU:
    case OP_PRELU:
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_MAXIMUM:
        return true;
    case OP_POOL:
        return axis == layer_channel_axis(node);
    case OP_PAD:
        return dim_is(attributes->before.dims[axis], 0) && dim_is(attributes->after.dims[axis], 0);
    case OP_REDUCE:
        return attributes->keep_dims && attributes->reduction == REDUCTION_MEAN &&
               !axes_have(attributes->axes, axis);
    case OP_RESIZE:
        return !axes_have(attributes->axes, axis);
    default:
        return false;
    }
}

static void add_value(Region *region, Value *value) {
    if (value->constant || value_rank(value) != region->rank ||
        !dim_is(value_dim(value, region->axis), region->channels)) {
        region->is_closed = false;
    } else if (!region->is_visited[value->id]) {
        region->is_visited[value->id] = true;
        PUSH(region->arena, region->values, value);
    }
}

static bool is_scalable_layer(const Region *region, const Node *node) {
    const Value *bias = node_input(node, 2);
    return node_input(node, 1)->constant && (!bias || bias->constant) &&
           layer_channel_axis(node) == region->axis && !node_is_among(node, region->spared);
}

// A slope is no part of what is scaled; nor is a filling that is zero or infinite.
static bool is_neutral_operand(const Node *node, int index) {
    const Value *operand = node_input(node, index);
    double real = 0;
    if (!operand || (index == 1 && node->op == OP_PRELU))
        return !operand || operand->constant;
    return index == 1 && node->op == OP_PAD && value_is_uniform(operand, &real) &&
           (real == 0 || isinf(real));
}

static void add_neighbour(Region *region, Node *node, Nodes *layers) {
    if (node && operator_has(node->op, WEIGHTED) && is_scalable_layer(region, node)) {
        PUSH(region->arena, *layers, node);
    } else if (node && commutes_with_factors(node, region->axis)) {
        for (int i = 0; i < node->input_count; i++)
            if (!is_neutral_operand(node, i))
                add_value(region, node_input(node, i));
        add_value(region, node_output(node));
    } else {
        region->is_closed = false;
    }
}

static void grow(Region *region) {
    FOR_EACH (const Value *, value, region->values) {
        add_neighbour(region, value->producer, &region->makers);
        FOR_EACH_USE (use, value) {
            region->is_closed &= use->node->op != OP_PRELU || use == use->node->inputs;
            add_neighbour(region, use->node, &region->users);
        }
    }
}

// The input channel that a layer's weights [output, input] read.
static int64_t channel_read(const Tensor *weights, int64_t channels, int64_t output,
                            int64_t input) {
    int64_t inputs = weights->sizes[1];
    return output / (weights->sizes[0] / (channels / inputs)) * inputs + input;
}

enum { STRENGTHS = 5 }; // of the factors: to the power of 0, 1/4, ... 1

// Adds the noise that a user's result would have at each strength, relative to the first. A step is
// 1/255 of the operand's range, and 1/127 of a row's largest weight.
static void add_noise(const Region *region, const Node *user, double *const *factors,
                      double *noises) {
    const Statistics *x = &region->statistics[node_input(user, 0)->origin.source->id];
    const Tensor *weights = node_input(user, 1)->constant;
    const float *reals = tensor_array(region->arena, weights, ELEMENT_FLOAT32);
    int64_t outputs = weights->sizes[0], inputs = weights->sizes[1];
    int64_t taps = tensor_count(weights) / outputs / inputs;
    double steps[STRENGTHS] = {0}, own[STRENGTHS] = {0};
    for (int s = 0; s < STRENGTHS; s++)
        for (int64_t c = 0; c < region->channels; c++)
            steps[s] = fmax(steps[s], x->peaks[c] * factors[s][c] / (x->range.low < 0 ? 127 : 255));
    for (int64_t output = 0; output < outputs; output++) {
        double largest[STRENGTHS] = {0}, gain[STRENGTHS] = {0}, power[STRENGTHS] = {0};
        int64_t first = channel_read(weights, region->channels, output, 0);
        for (int64_t c = first; c < first + inputs; c++) {
            float peak = 0, squares = 0;
            for (const float *end = reals + taps; reals < end; reals++) {
                peak = MAXIMUM(fabsf(*reals), peak);
                squares += *reals * *reals;
            }
            for (int s = 0; s < STRENGTHS; s++) {
                double factor = factors[s][c], inverse = 1 / factor;
                largest[s] = MAXIMUM(peak * inverse, largest[s]);
                gain[s] += squares * inverse * inverse;
                power[s] += x->squares[c] * factor * factor;
            }
        }
        for (int s = 0; s < STRENGTHS; s++)
            own[s] += steps[s] * steps[s] * gain[s] +
                      pow(largest[s] / 127, 2) * power[s] * (double)taps / x->count;
    }
    for (int s = 0; s < STRENGTHS && own[0] > 0; s++)
        noises[s] += own[s] / own[0];
}

// NULL if it is best to leave the region alone.
static const double *choose_factors(const Region *region) {
    double *factors[STRENGTHS], noises[STRENGTHS] = {0};
    for (int s = 0; s < STRENGTHS; s++)
        factors[s] = NEW_ARRAY(region->arena, double, region->channels);
    double *room = factors[STRENGTHS - 1];
    for (int64_t c = 0; c < region->channels; c++)
        room[c] = LARGEST_FACTOR;
    for (size_t i = 0; i < region->values.count; i++) {
        const Statistics *seen = &region->statistics[region->values.items[i]->origin.source->id];
        if (seen->channels &&
            (seen->count == 0 || seen->has_infinity || seen->axis != region->axis))
            return NULL;
        double peak = fmax(-seen->range.low, seen->range.high);
        for (int64_t c = 0; c < seen->channels; c++)
            room[c] = fmax(fmin(room[c], sqrt(peak / (HEADROOM * seen->peaks[c]))), 1);
    }
    for (int s = 0; s < STRENGTHS - 1; s++)
        for (int64_t c = 0; c < region->channels; c++)
            factors[s][c] = pow(room[c], s / (STRENGTHS - 1.0));
    for (size_t i = 0; i < region->users.count; i++)
        add_noise(region, region->users.items[i], factors, noises);
    int best = 0;
    for (int s = 1; s < STRENGTHS; s++)
        best = noises[s] < 0.95 * noises[best] ? s : best;
    return best ? factors[best] : NULL;
}

// Multiplies a layer's operand by the factor of its output, or divides by that of its input.
static void scale_operand(const Region *region, Node *layer, int index, const double *factors,
                          bool is_user) {
    Value *operand = node_input(layer, index);
    if (!operand)
        return;
    const Tensor *given = operand->constant;
    Tensor scaled =
        tensor_allocate(layer->graph->context, ELEMENT_FLOAT32, given->rank, given->sizes);
    float *reals = tensor_memory(&scaled);
    tensor_copy_to(given, reals);
    int64_t outputs = given->sizes[0], inputs = is_user ? given->sizes[1] : 1;
    int64_t run = tensor_count(given) / outputs / inputs;
    for (int64_t output = 0; output < outputs; output++) {
        int64_t first = is_user ? channel_read(given, region->channels, output, 0) : output;
        for (int64_t c = first; c < first + inputs; c++) {
            float factor = (float)(is_user ? 1 / factors[c] : factors[c]);
            for (const float *end = reals + run; reals < end; reals++)
                *reals *= factor;
        }
    }
    node_set_input(layer, index, graph_add_constant(layer->graph, &scaled, NULL));
}

bool graph_equalize(Graph *graph, const Statistics *statistics, const Map *spared) {
    Context *context = graph->context;
    bool *is_visited = NEW_ARRAY(context->arena, bool, graph->value_count), has_changed = false;
    FOR_EACH_NODE (node, graph) {
        Value *result = node_output(node);
        if (!operator_has(node->op, WEIGHTED) || !value_is_float32(result) ||
            is_visited[result->id] || !dim_is_known(value_dim(node_input(node, 1), 0)))
            continue;
        Region region = {arena_create(context),
                         statistics,
                         spared,
                         is_visited,
                         layer_channel_axis(node),
                         value_rank(result),
                         value_size(node_input(node, 1), 0),
                         .is_closed = true};
        add_value(&region, result);
        grow(&region);
        const double *factors =
            region.is_closed && region.channels ? choose_factors(&region) : NULL;
        for (size_t i = 0; factors && i < region.makers.count; i++) {
            scale_operand(&region, region.makers.items[i], 1, factors, false);
            scale_operand(&region, region.makers.items[i], 2, factors, false);
        }
        for (size_t i = 0; factors && i < region.users.count; i++)
            scale_operand(&region, region.users.items[i], 1, factors, true);
        has_changed |= factors != NULL;
        arena_destroy(region.arena);
    }
    graph_sweep(graph);
    return has_changed;
}
