#include "verify/sample.h"

#include "base/map.h"
#include "base/random.h"
#include "interpret/calls.h"
#include "ops/ranges.h"

#include <math.h>

#define MOST_SAMPLED_ELEMENTS (INT64_C(1) << 28)
enum { DEEPEST_SEARCH = 5, WIDEST_SEARCH = 200 };

typedef struct {
    const Graph *graph;
    SampleStyle style;
    Map sizes; // from a symbol to its Dim
    int axis, symbol_count;
    bool is_last_axis;
    uint64_t state;
} Sampler;

bool graph_has_free_inputs(const Graph *graph) {
    FOR_EACH (Value *, input, graph->inputs)
        if (!shape_is_known(value_shape(input)))
            return true;
    return false;
}

// Unequal sizes expose the most. But image networks want multiples of their stride, and a file may
// give two names to what must be one size. A signal is long, and all its other sizes are a batch.
static Dim choose_size(void *user, Dim symbol) {
    static const struct {
        int batch, first, step, growth;
        bool is_signal;
    } styles[SIZE_STYLES] = {{2, 13, 4, 5}, {2, 64, 32, 32}, {1, 64, 0, 32},
                             {3, 3, 0, 1},  {1, 224, 0, 32}, {2, 512, 0, 64, true}};
    Sampler *sampler = user;
    void **slot = map_slot(&sampler->sizes, KEY_OF(symbol));
    if (!*slot) {
        int style = sampler->style.sizes, round = sampler->style.round;
        int64_t size = styles[style].batch + (styles[style].batch > 1 ? round : 0);
        if (sampler->axis > 0 && (sampler->is_last_axis || !styles[style].is_signal))
            size = styles[style].first + styles[style].step * (sampler->symbol_count++ % 4) +
                   styles[style].growth * round;
        if (sampler->style.shrunk == ALL_SYMBOLS ||
            sampler->style.shrunk == (int)sampler->sizes.count)
            size = sampler->style.shrunk_size;
        Interval range = dim_range(sampler->graph->context, symbol);
        Dim chosen = dim_of(MAXIMUM(MINIMUM(size, range.high), range.low));
        *slot = COPY_ARRAY(sampler->sizes.arena, Dim, &chosen, 1);
    }
    return *(const Dim *)*slot;
}

static Shape *choose_shapes(Sampler *sampler) {
    const Graph *graph = sampler->graph;
    Shape *shapes = NEW_ARRAY(graph->context->arena, Shape, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        Shape *shape = &shapes[i];
        *shape = *value_shape(graph->inputs.items[i]);
        for (int axis = 0; axis < shape->rank; axis++) {
            sampler->axis = shape->rank == 1 ? 1 : axis;
            sampler->is_last_axis = axis == shape->rank - 1;
            shape->dims[axis] =
                dim_substitute(graph->context, shape->dims[axis], choose_size, sampler);
        }
    }
    return shapes;
}

static Sampler sampler_for(const Graph *graph, SampleStyle style) {
    return (Sampler){
        graph, style, {.arena = graph->context->arena}, .state = (uint64_t)style.round};
}

Shape *graph_sample_shapes(const Graph *graph, SampleStyle style) {
    Sampler sampler = sampler_for(graph, style);
    return choose_shapes(&sampler);
}

int graph_count_free_sizes(const Graph *graph) {
    Sampler sampler = sampler_for(graph, (SampleStyle){0});
    choose_shapes(&sampler);
    return (int)sampler.sizes.count;
}

// What the graph does with an input.
typedef struct {
    int64_t index_limit; // it indexes an axis of this size, or 0
    int64_t run; // it says where to scatter, and each run of so many needs its own index; or 0
    const Tensor *compared_with; // or NULL
    bool is_mask;                // it is cast to bool, or subtracted from 1
    int visits;
} Usage;

// The shortest of the axes that the indices of a GatherNd or a ScatterNd address.
static Dim shortest_addressed(const Node *node) {
    const Value *x = node_input(node, 0);
    int first = node->attributes->batch_dims, depth = (int)value_size(node_input(node, 1), -1);
    Dim limit = depth ? value_dim(x, first) : dim_of(0);
    for (int i = 1; i < depth; i++)
        limit = dim_minimum(node->graph->context, limit, value_dim(x, first + i));
    return limit;
}

// Which of two updates to one place wins is left open, so a sample must not name a place twice.
static Dim study_scatter(const Node *node, Usage *usage) {
    Context *context = node->graph->context;
    const Value *x = node_input(node, 0), *indices = node_input(node, 1);
    bool has_tuples = node->op == OP_SCATTER_ND;
    int rank = value_rank(indices), axis = node->attributes->axis;
    Dim run = shape_product(context, value_shape(indices),
                            MINIMUM(has_tuples ? rank - 1 : axis + 1, rank), rank);
    usage->run = dim_is_known(run) ? dim_value(run) : 1;
    return has_tuples ? shortest_addressed(node) : value_dim(x, axis);
}

static void study_uses(const Value *value, int depth, Usage *usage) {
    FOR_EACH_USE (use, value) {
        const Node *node = use->node;
        int index = (int)(use - node->inputs);
        Dim limit = dim_of(0);
        if (++usage->visits > WIDEST_SEARCH)
            return;
        usage->is_mask |= node_takes_as_mask(node, index);
        if ((node->op == OP_GATHER || node->op == OP_GATHER_ELEMENTS) && index == 1)
            limit = value_dim(node_input(node, 0), node->attributes->axis);
        else if (operator_scatters(node->op) && index == 1)
            limit = study_scatter(node, usage);
        else if (node->op == OP_ONE_HOT && index == 0)
            limit = node->attributes->count;
        else if (node->op == OP_GATHER_ND && index == 1)
            limit = shortest_addressed(node);
        else if (operator_has(node->op, COMPARES) && !usage->compared_with)
            usage->compared_with = node_input(node, 1 - index)->constant;
        else if (depth && (node->op == OP_CAST || (operator_has(node->op, COPIES) && index == 0)))
            study_uses(node_output(node), depth - 1, usage);
        if (dim_is_known(limit) && !dim_is(limit, 0))
            usage->index_limit = usage->index_limit ? MINIMUM(usage->index_limit, dim_value(limit))
                                                    : dim_value(limit);
    }
}

// Numbers from `low` up to, but without, `high`.
typedef struct {
    double low, high;
    bool is_whole;
    int64_t run;         // if not 0, they count upwards, each repeated so many times
    double octaves;      // each is then divided by up to so many powers of two
    int padded;          // the axis, counted from the end, whose last quarter is zero; or 0
    const Tensor *named; // if not NULL, each number is drawn from here, or is zero, or is ordinary
} Spread;

static Spread spread_of_integers(Element element, const Usage *usage, ValueStyle style) {
    static const Spread integers[] = {[VALUES_SIGNED] = {0, 2, true},
                                      [VALUES_UNIT] = {1, 3, true},
                                      [VALUES_PIXELS] = {0, 128, true},
                                      [VALUES_SMALL] = {1, 2, true},
                                      [VALUES_PADDED] = {1, 2, true, .padded = 1},
                                      [VALUES_WIDE] = {-128, 128, true, .octaves = 6}};
    bool is_mask = usage->is_mask || element == ELEMENT_BOOL;
    bool is_signed = element_kind(element) == KIND_SIGNED;
    if (style == VALUES_HUGE && !is_mask) {
        double reach = ldexp(1, MINIMUM(element_bits(element) - 1, 44));
        return (Spread){is_signed ? -reach : 0, reach, true, .octaves = 8};
    }
    Spread spread = integers[style == VALUES_HUGE              ? VALUES_PADDED
                             : style == VALUES_WIDE && is_mask ? VALUES_SIGNED
                                                               : style];
    spread.low = is_signed ? spread.low : fmax(spread.low, 0);
    return spread;
}

static bool is_divisor(const Value *input) {
    FOR_EACH_USE (use, input)
        if (use->node->op == OP_DIVIDE && use != use->node->inputs)
            return true;
    return false;
}

static Spread choose_spread(const Value *input, const Tensor *tensor, ValueStyle style) {
    static const Spread reals[] = {[VALUES_SIGNED] = {-1, 1},
                                   [VALUES_UNIT] = {0, 1},
                                   [VALUES_PIXELS] = {0, 255},
                                   [VALUES_SMALL] = {0.01, 0.1},
                                   [VALUES_PADDED] = {-1, 1, .padded = 2},
                                   [VALUES_WIDE] = {-40, 40, .octaves = 8},
                                   [VALUES_HUGE] = {-1, 1, .padded = 2}};
    Element element = input->type.element;
    if (style == VALUES_ZERO)
        return element_is_float(element) ? (Spread){0}
                                         : choose_spread(input, tensor, VALUES_SIGNED);
    Usage usage = {0};
    study_uses(input, DEEPEST_SEARCH, &usage);
    // Indices may count from the end, which a model that doesn't allow it rejects.
    bool counts_back = style == VALUES_NAMED && element_kind(element) == KIND_SIGNED;
    if (usage.index_limit && !input->type.quantization)
        return (Spread){
            counts_back ? fmax((double)-usage.index_limit, (double)element_lowest(element)) : 0,
            fmin((double)usage.index_limit,
                 element_is_float(element) ? 2048 : (double)element_highest(element)),
            true, usage.run};
    // A lone number that the graph tests, such as a sample rate, is a setting.
    const Tensor *named = usage.compared_with;
    if (named && tensor_count(named) == 1 && tensor_count(tensor) == 1 && style != VALUES_UNIT &&
        style < VALUES_WIDE)
        return (Spread){tensor_real(named, 0), tensor_real(named, 0)};
    if (style == VALUES_NAMED) {
        static const float zero = 0;
        static const Tensor nothing = {ELEMENT_FLOAT32, .data = &zero};
        Spread ordinary = choose_spread(input, tensor, VALUES_WIDE);
        ordinary.named = named && tensor_count(named) ? named : &nothing;
        return ordinary;
    }
    // A lone divisor, such as a speed, may decide a size, which a small one would make huge.
    if (element_is_float(element) && tensor_count(tensor) == 1 && style < VALUE_STYLES &&
        is_divisor(input))
        return (Spread){0.75, 1.5};
    if (element_is_float(element))
        return reals[style];
    bool is_padded_mask = element == ELEMENT_BOOL && style >= VALUES_PADDED;
    if ((element_bits(element) > 8 && !input->type.quantization) || is_padded_mask)
        return spread_of_integers(element, &usage, style);
    double low = fmax((double)element_lowest(element), INT16_MIN),
           high = fmin((double)element_highest(element), INT16_MAX) + 1;
    // A quantized range is often far wider than real data, which lies around the zero point.
    double centre = input->type.quantization ? input->type.quantization->zero_points[0] : 0;
    double reach = style % 2 && input->type.quantization ? (high - low) / (8 * style) : high - low;
    return (Spread){fmax(low, centre - reach), fmin(high, centre + reach), true};
}

static void fill(Sampler *sampler, const Tensor *tensor, Spread spread) {
    enum { BATCH = 256 };
    double reals[BATCH];
    size_t count = (size_t)tensor_count(tensor), size = element_size(tensor->element);
    for (size_t done = 0; done < count; done += BATCH) {
        for (size_t i = 0; i < BATCH; i++) {
            reals[i] = spread.low + (spread.high - spread.low) * random_real(&sampler->state);
            if (spread.octaves > 0)
                reals[i] *= exp2(-spread.octaves * random_real(&sampler->state));
            if (spread.run)
                reals[i] = fmod((double)(done + i) / (double)spread.run + sampler->style.round,
                                spread.high);
            reals[i] = spread.is_whole ? floor(reals[i]) : reals[i];
            uint64_t draw = spread.named ? random_bits(&sampler->state) : 0;
            if (draw % 3 == 1)
                reals[i] = 0;
            if (draw % 3 == 2)
                reals[i] = tensor_real(spread.named,
                                       (int64_t)(draw / 3 % (uint64_t)tensor_count(spread.named)));
        }
        element_convert(tensor->element, (uint8_t *)tensor_memory(tensor) + done * size,
                        ELEMENT_FLOAT64, reals, MINIMUM(count - done, BATCH));
    }
}

static void clear_last_quarter(const Tensor *tensor, int axis) {
    static const int64_t zero = 0;
    int64_t size = tensor->sizes[axis], cleared = size > 1 ? (size + 3) / 4 : 0;
    Tensor end = tensor_sliced(tensor, axis, size - cleared, cleared, 1);
    Tensor zeroes =
        tensor_broadcast(&(Tensor){.element = tensor->element, .data = &zero}, end.rank, end.sizes);
    tensor_assign(&end, &zeroes);
}

Tensor *graph_sample_inputs(const Graph *graph, SampleStyle style) {
    Context *context = graph->context;
    Sampler sampler = sampler_for(graph, style);
    const Shape *shapes = choose_shapes(&sampler);
    Tensor *inputs = NEW_ARRAY(context->arena, Tensor, graph->inputs.count);
    inputs_start_state(graph, inputs);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        if (i >= graph_own_input_count(graph) && !(style.scrambles_state && value_is_real(input)))
            continue;
        buffer_release(inputs[i].buffer);
        int64_t sizes[MAX_RANK];
        double chosen = 1;
        for (int axis = 0; axis < value_rank(input); axis++) {
            sizes[axis] = dim_value(shapes[i].dims[axis]);
            chosen *= dim_is_known(value_dim(input, axis)) ? 1 : (double)sizes[axis];
        }
        // With many free axes, only the style of the smallest sizes is affordable.
        REQUIRE(context, chosen <= 1 << 24, "an input has too many free sizes");
        REQUIRE(context,
                element_count_checked(context, value_rank(input), sizes) <= MOST_SAMPLED_ELEMENTS,
                "the input '%s' is too large to generate", input->name);
        inputs[i] = tensor_allocate(context, input->type.element, value_rank(input), sizes);
        buffer_retain(inputs[i].buffer);
        Spread spread = choose_spread(input, &inputs[i], style.values);
        fill(&sampler, &inputs[i], spread);
        if (spread.padded && inputs[i].rank)
            clear_last_quarter(&inputs[i], MAXIMUM(inputs[i].rank - spread.padded, 0));
    }
    return inputs;
}
