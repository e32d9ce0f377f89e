// The order of the work: fit the float model, repair its hazards, calibrate, find the best recipe.
//
// Fitting comes first so that what is calibrated are the very nodes that the target will run.
#include "ops/window.h"
#include "passes/legalize/general.h"
#include "passes/legalize/quantized.h"
#include "passes/pipeline.h"
#include "quantize/cost.h"
#include "quantize/half.h"
#include "quantize/hazards.h"
#include "quantize/recurrent.h"
#include "quantize/selection.h"

#include <math.h>

// The dB that tighter ranges must gain on the samples. They were fitted to those very samples, and
// cut off more of any others, which a smaller gain doesn't make up for.
#define WORTH_A_CHANGE 0.3
#define WORTH_CUTTING 1.0

static Value *widen_node(Builder *builder, Node *node, const void *target) {
    if (node->op == OP_CAST)
        return value_is_float32(node_output(node)) ? build_folded(builder, node_output(node))
                                                   : NULL;
    FOR_EACH_OPERAND (operand, node) {
        Element element = operand->type.element;
        if (element_is_float(element) && element_size(element) == 2)
            return substitute_element(builder, node,
                                      &REFUSED(GAP_ELEMENT, .lacking = element,
                                               .element = ELEMENT_FLOAT32, .target = target));
    }
    return NULL;
}

// Whatever was stored or computed in fewer bits becomes plain float32.
static void widen(Pipeline *pipeline, Graph *graph) {
    int first_new = graph->value_count;
    graph_dequantize(graph, INTERFACE_AS_STORED, false);
    graph_rewrite_with(graph, widen_node, pipeline->target);
    if (graph->value_count > first_new)
        pipeline_run(pipeline, graph, STAGE_SIMPLIFY);
}

// A pool must keep its operand's scale, but a mean has one of its own, and far smaller numbers.
static Value *pool_to_mean(Builder *builder, Node *node) {
    Window window = window_of(node);
    bool is_global = node->attributes->reduction == REDUCTION_MEAN && window_is_unpadded(node);
    for (int axis = 0; axis < window.rank; axis++)
        is_global &= dim_is(window.input[axis], window.kernel[axis]) &&
                     window.dilations[axis] == 1 && dim_is(window.output[axis], 1);
    Axes axes = axes_range(window.first_axis, window.first_axis + window.rank);
    return is_global ? build_reduce(builder, node_input(node, 0), REDUCTION_MEAN, axes, true)
                     : NULL;
}

static Value *spell_out_hard_swish(Builder *builder, Node *node) {
    return node_is_slow_in_integers(node) ? operator_rule(node->op)->decompose(builder, node)
                                          : NULL;
}

// Fits the graph, with the nodes that are best made integers. What is slow in integers stays float,
// unless the interface shows that there must be no floats. Then a sum and a product may do.
static void fit_for_integers(Pipeline *pipeline, Graph *graph, const QuantizeRequest *request) {
    static const RewriteRule rules[] = {{OP_POOL, pool_to_mean}, {0}};
    static const RewriteRule quick_rules[] = {{OP_HARD_SWISH, spell_out_hard_swish}, {0}};
    graph_rewrite(graph, (const RewriteRule *[]){rules, NULL});
    pipeline_run(pipeline, graph, STAGE_FIT);
    if (graph_spell_out_recurrences(graph, request))
        pipeline_run(pipeline, graph, STAGE_FIT);
    if (request->target->has_slow_integer_kernels && request->interface != ELEMENT_FLOAT32) {
        graph_rewrite(graph, (const RewriteRule *[]){quick_rules, NULL});
        pipeline_run_pass(pipeline, graph, "legalize");
    }
}

static void forget_origins(Graph *graph, void *unused) {
    FOR_EACH (Value *, input, graph->inputs)
        input->origin = (Origin){0};
    for (size_t i = 0; i < graph->constants.count; i++)
        graph->constants.items[i]->origin = (Origin){0};
    FOR_EACH_NODE (node, graph)
        FOR_EACH_RESULT (result, node)
            result->origin = (Origin){0};
}

typedef struct {
    Map name;
    bool is_found;
    Strings examples;
} LayerSearch;

static void find_layer(Graph *graph, void *user) {
    LayerSearch *search = user;
    FOR_EACH_NODE (node, graph) {
        search->is_found |= node_is_among(node, &search->name);
        if (operator_has(node->op, WEIGHTED))
            PUSH(graph->context->arena, search->examples, node_name(node));
    }
}

Map layers_to_keep(Graph *graph, const Strings *names) {
    Arena *arena = graph->context->arena;
    Map kept = {.arena = arena};
    for (size_t i = 0; i < names->count; i++) {
        LayerSearch search = {{.arena = arena}};
        map_put(&search.name, names->items[i], graph);
        graph_visit(graph, find_layer, &search);
        if (!search.is_found)
            fail_usage(graph->context, "--keep-float: no layer is called '%s'%s%s", names->items[i],
                       search.examples.count ? "; those with weights are: " : "",
                       string_join(arena, search.examples.items, search.examples.count));
        map_put(&kept, names->items[i], graph);
    }
    return kept;
}

typedef struct {
    const Baseline *baseline;
    Recipe best;
    double snr;
} Search;

// Returns whether `candidate` has taken the place of the best.
static bool try_candidate(Search *search, Recipe candidate, double margin) {
    const Baseline *baseline = search->baseline;
    double snr =
        overall_snr(candidate.graph, baseline_try(baseline, &candidate, baseline->trial_count));
    bool wins = !(snr < search->snr + margin);
    if (wins) {
        search->best = candidate;
        search->snr = snr;
    }
    return wins;
}

static bool try_equalizing(Search *search) {
    Recipe candidate = search->best;
    Graph *graph = graph_clone(candidate.graph);
    if (!graph_equalize(graph, candidate.statistics, &candidate.spared))
        return false;
    graph_visit(graph, forget_origins, NULL);
    candidate.graph = graph;
    candidate.statistics = graph_calibrate(graph, candidate.request->samples, NULL);
    return try_candidate(search, candidate, WORTH_A_CHANGE);
}

// No refinement helps every model, so each is kept only if the outputs gain by it.
static Recipe refine(const Baseline *baseline, Recipe plain, QuantizationCost *cost) {
    const QuantizeRequest *request = plain.request;
    Search search = {baseline, .snr = -INFINITY};
    try_candidate(&search, plain, 0);
    if (request->mode == MODE_INT8 && request->equalizes)
        cost->is_equalized = try_equalizing(&search);
    if (request->corrects_biases) {
        Recipe candidate = search.best;
        candidate.corrects_biases = true;
        try_candidate(&search, candidate, 0);
    }
    for (RangeMethod method = RANGES_PERCENTILE; method <= RANGES_LEAST_SQUARES; method++) {
        Recipe candidate = search.best;
        candidate.ranges = method;
        if (request->mode == MODE_INT8 && request->ranges == RANGES_BEST)
            try_candidate(&search, candidate,
                          search.best.ranges == RANGES_MIN_MAX ? WORTH_CUTTING : WORTH_A_CHANGE);
    }
    return search.best;
}

static Graph *build_and_measure(const Baseline *baseline, Recipe recipe, QuantizationCost *cost) {
    cost->float_layers = (Strings){0};
    recipe.float_layers = &cost->float_layers;
    Graph *quantized = recipe_build(&recipe);
    cost->outputs = baseline_measure(baseline, quantized, SIZE_MAX);
    return quantized;
}

// Layers are spared if the request names a figure, or if the model would be ruined. Those who ask
// for integers at the interface often have nothing to run a float layer on.
static Graph *build_useful_model(const Baseline *baseline, Recipe *recipe, QuantizationCost *cost) {
    if (isnan(recipe->request->least_snr)) {
        Graph *quantized = build_and_measure(baseline, *recipe, cost);
        if (snr_before_selection(baseline, recipe, quantized, cost->outputs, SIZE_MAX) >=
            LEAST_USEFUL_SNR)
            return quantized;
        cost->falls_short = recipe->request->interface != ELEMENT_FLOAT32;
        if (cost->falls_short)
            return quantized;
        graph_discard(quantized);
    }
    spare_layers(baseline, recipe, cost);
    return build_and_measure(baseline, *recipe, cost);
}

Graph *graph_quantize(Graph *graph, const QuantizeRequest *request, QuantizationCost *cost) {
    Context *context = graph->context;
    const Samples *samples = request->samples;
    bool is_half = request->mode == MODE_FP16, is_integer = mode_is_integer(request->mode);
    bool has_data = samples->count && !samples->is_generated;
    Pipeline pipeline = {request->target, .dump = request->dump};
    widen(&pipeline, graph);
    Recipe recipe = {request, graph, .spared = layers_to_keep(graph, &request->kept),
                     .rounded_weights = &(Map){.arena = context->arena},
                     .ranges = request->ranges == RANGES_BEST ? RANGES_MIN_MAX : request->ranges};
    if (is_half && !target_computes_in_half(context, request->target))
        graph_repair_norms(graph, samples);
    if (is_integer)
        fit_for_integers(&pipeline, graph, request);
    else
        pipeline_run(&pipeline, graph, STAGE_FIT);
    graph->rounds_once = false; // every target is to give the same integers
    Baseline baseline = baseline_create(graph, samples);
    Graph *unrepaired = graph_clone(graph);
    int value_count = graph->value_count;
    if (is_half || is_integer)
        graph_repair_masks(graph, request);
    graph_visit(graph, forget_origins, NULL);
    if (is_half || has_data)
        recipe.statistics = graph_calibrate(
            graph, samples, graph->value_count == value_count ? baseline.outputs : NULL);
    baseline_complete(&baseline, unrepaired);
    graph_discard(unrepaired);
    if (!is_half && has_data)
        recipe = refine(&baseline, recipe, cost);
    Graph *quantized = build_useful_model(&baseline, &recipe, cost);
    cost->ranges = recipe.ranges;
    cost->has_corrected_biases = recipe.corrects_biases;
    cost->sample_count = baseline.count;
    measure_layers(&baseline, &recipe, quantized, cost);
    graph_visit(quantized, forget_origins, NULL);
    if (recipe.graph != graph)
        graph_discard((Graph *)recipe.graph);
    graph_discard(graph);
    return quantized;
}
