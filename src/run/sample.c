#include "run/sample.h"

#include "base/map.h"
#include "ops/builder.h"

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

// SplitMix64, as a number from 0 up to 1.
static double next_real(Sampler *sampler) {
    uint64_t bits = sampler->state += 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return (double)((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

bool graph_has_free_inputs(const Graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (!shape_is_known(value_shape(graph->inputs.items[i])))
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
        Interval range = dim_range(sampler->graph->context, symbol);
        Dim chosen = dim_of(MAXIMUM(MINIMUM(size, range.high), range.low));
        *slot = COPY_ARRAY(sampler->sizes.arena, Dim, &chosen, 1);
    }
    return *(const Dim *)*slot;
}

// What the graph does with an input.
typedef struct {
    int64_t index_limit; // it indexes an axis of this size, or 0
    int64_t run; // it says where to scatter, and each run of so many needs its own index; or 0
    bool is_compared;
    double compared_with;
    int visits;
} Usage;

// Which of two updates to one place wins is left open, so a sample must not name a place twice.
static Dim study_scatter(const Node *node, Usage *usage) {
    Context *context = node->graph->context;
    const Value *x = node_input(node, 0), *indices = node_input(node, 1);
    bool has_tuples = node->op == OP_SCATTER_ND;
    int rank = value_rank(indices), axis = node->attributes->axis;
    Dim run = shape_product(context, value_shape(indices), has_tuples ? rank - 1 : axis + 1, rank);
    usage->run = dim_is_known(run) ? dim_value(run) : 1;
    Dim limit = value_rank(x) ? value_dim(x, axis) : dim_of(0);
    for (int i = 1; has_tuples && i < usage->run; i++)
        limit = dim_minimum(context, limit, value_dim(x, i));
    return limit;
}

static void study_uses(const Value *value, int depth, Usage *usage) {
    FOR_EACH_USE (use, value) {
        const Node *node = use->node;
        int index = (int)(use - node->inputs);
        Dim limit = dim_of(0);
        if (++usage->visits > WIDEST_SEARCH)
            return;
        if ((node->op == OP_GATHER || node->op == OP_GATHER_ELEMENTS) && index == 1)
            limit = value_dim(node_input(node, 0), node->attributes->axis);
        else if ((node->op == OP_SCATTER_ELEMENTS || node->op == OP_SCATTER_ND) && index == 1)
            limit = study_scatter(node, usage);
        else if (node->op == OP_ONE_HOT && index == 0)
            limit = node->attributes->count;
        else if (operator_has(node->op, COMPARES) && !usage->is_compared)
            usage->is_compared =
                value_is_uniform(node_input(node, 1 - index), &usage->compared_with);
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
    int64_t run; // if not 0, they count upwards, each repeated so many times
} Spread;

static Spread choose_spread(const Value *input, const Tensor *tensor, int style) {
    static const Spread reals[VALUE_STYLES] = {{-1, 1}, {0, 1}, {0, 255}, {0.01, 0.1}};
    static const Spread integers[VALUE_STYLES] = {
        {0, 2, true}, {1, 3, true}, {0, 128, true}, {1, 2, true}};
    Element element = input->type.element;
    Usage usage = {0};
    study_uses(input, DEEPEST_SEARCH, &usage);
    if (usage.index_limit && !input->type.quantization)
        return (Spread){0,
                        fmin((double)usage.index_limit,
                             element_is_float(element) ? 2048 : (double)element_highest(element)),
                        true, usage.run};
    // A lone number that the graph tests, such as a sample rate, is a setting.
    if (usage.is_compared && tensor_count(tensor) == 1 && style != 1)
        return (Spread){usage.compared_with, usage.compared_with};
    if (element_is_float(element))
        return reals[style];
    if (element_bits(element) > 8 && !input->type.quantization)
        return integers[style];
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
            reals[i] = spread.low + (spread.high - spread.low) * next_real(sampler);
            if (spread.run)
                reals[i] = fmod((double)(done + i) / (double)spread.run, spread.high);
            reals[i] = spread.is_whole ? floor(reals[i]) : reals[i];
        }
        element_convert(tensor->element, (uint8_t *)tensor_memory(tensor) + done * size,
                        ELEMENT_FLOAT64, reals, MINIMUM(count - done, BATCH));
    }
}

Tensor *graph_sample_inputs(const Graph *graph, SampleStyle style) {
    Context *context = graph->context;
    Sampler sampler = {graph, style, {.arena = context->arena}, .state = (uint64_t)style.round};
    Tensor *inputs = NEW_ARRAY(context->arena, Tensor, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        int64_t sizes[MAX_RANK];
        double chosen = 1;
        for (int axis = 0; axis < value_rank(input); axis++) {
            sampler.axis = value_rank(input) == 1 ? 1 : axis;
            sampler.is_last_axis = axis == value_rank(input) - 1;
            sizes[axis] =
                dim_value(dim_substitute(context, value_dim(input, axis), choose_size, &sampler));
            chosen *= dim_is_known(value_dim(input, axis)) ? 1 : (double)sizes[axis];
        }
        // With many free axes, only the style of the smallest sizes is affordable.
        REQUIRE(context, chosen <= 1 << 24, "an input has too many free sizes");
        REQUIRE(context,
                element_count_checked(context, value_rank(input), sizes) <= MOST_SAMPLED_ELEMENTS,
                "the input '%s' is too large to generate", input->name);
        inputs[i] = tensor_allocate(context, input->type.element, value_rank(input), sizes);
        buffer_retain(inputs[i].buffer);
        fill(&sampler, &inputs[i], choose_spread(input, &inputs[i], style.values));
    }
    return inputs;
}
