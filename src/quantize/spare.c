// The fewest layers to leave float, so that the noise stays under a limit.
//
// The noises of layers add up, roughly. So each layer is ranked by the noise that it alone causes
// at the outputs, a bisection finds how many of the worst must go, and then each of those is tried
// back in.
#include "quantize/selection.h"

#include <math.h>
#include <stdlib.h>

enum { RANKING_SAMPLES = 4, MOST_SECOND_TRIES = 16 };

typedef struct {
    const char *name;
    double snr; // with only this layer quantized
    size_t position;
    bool is_spared;
} Candidate;

typedef struct {
    const Baseline *baseline;
    Recipe *recipe;
    Arena *arena;
    VECTOR(Candidate) candidates;
} Search;

static bool is_candidate(const Recipe *recipe, const Node *node) {
    if (!value_is_float32(node_output(node)) || node_is_among(node, &recipe->spared))
        return false;
    bool has_weights = false;
    FOR_EACH_OPERAND (operand, node)
        has_weights |= value_is_float32(operand) && operand->constant && value_rank(operand) > 1;
    QuantizeMode mode = recipe->request->mode;
    if (mode == MODE_INT8_WEIGHTS || mode == MODE_INT4_WEIGHTS)
        return has_weights;
    return has_weights || !operator_has(node->op, KEEPS_QUANTIZATION);
}

static void list_candidates(Search *search) {
    Map listed = {.arena = search->arena};
    FOR_EACH_NODE (node, search->recipe->graph) {
        if (!is_candidate(search->recipe, node) || map_get(&listed, node_name(node)))
            continue;
        map_put(&listed, node_name(node), node);
        PUSH(search->arena, search->candidates,
             (Candidate){node_name(node), .position = search->candidates.count});
    }
}

static double snr_as_marked(const Search *search, size_t sample_count) {
    Recipe recipe = *search->recipe;
    recipe.spared = (Map){.arena = arena_create(recipe.graph->context)};
    for (size_t i = 0; i < recipe.request->kept.count; i++)
        map_put(&recipe.spared, recipe.request->kept.items[i], search);
    for (size_t i = 0; i < search->candidates.count; i++)
        if (search->candidates.items[i].is_spared)
            map_put(&recipe.spared, search->candidates.items[i].name, search);
    Graph *model = recipe_build(&recipe);
    const OutputCost *costs = baseline_measure(search->baseline, model, sample_count);
    double snr = isnan(recipe.request->least_snr)
                     ? snr_before_selection(search->baseline, &recipe, model, costs, sample_count)
                     : worst_snr(recipe.graph, costs);
    graph_discard(model);
    arena_destroy(recipe.spared.arena);
    return snr;
}

static bool is_enough(const Search *search) {
    double least = search->recipe->request->least_snr;
    return snr_as_marked(search, SIZE_MAX) >= (isnan(least) ? LEAST_USEFUL_SNR : least);
}

static void spare_first(const Search *search, size_t count) {
    for (size_t i = 0; i < search->candidates.count; i++)
        search->candidates.items[i].is_spared = i < count;
}

static int compare_candidates(const void *a, const void *b) {
    const Candidate *first = a, *second = b;
    if (first->snr != second->snr)
        return first->snr < second->snr ? -1 : 1;
    return first->position < second->position ? -1 : 1;
}

// Returns how many layers cause any noise.
static size_t rank_candidates(const Search *search) {
    const double only_float32 = 100; // in dB
    Candidate *candidates = search->candidates.items;
    size_t count = search->candidates.count, noisy = 0;
    spare_first(search, count);
    double floor = fmin(snr_as_marked(search, RANKING_SAMPLES), only_float32);
    for (size_t i = 0; i < count; i++) {
        candidates[i].is_spared = false;
        candidates[i].snr = snr_as_marked(search, RANKING_SAMPLES);
        candidates[i].is_spared = true;
        noisy += candidates[i].snr < floor;
    }
    if (count)
        qsort(candidates, count, sizeof *candidates, compare_candidates);
    return noisy;
}

// Returns whether the figure can be reached with something still quantized.
static bool find_fewest(const Search *search) {
    size_t too_few = 0, enough = rank_candidates(search);
    if (enough < 2)
        return false;
    spare_first(search, --enough);
    if (!is_enough(search))
        return false;
    while (enough - too_few > 1) {
        size_t middle = (too_few + enough) / 2;
        spare_first(search, middle);
        *(is_enough(search) ? &enough : &too_few) = middle;
    }
    spare_first(search, enough);
    for (size_t i = enough - 1, tries = 0; i-- > 0 && tries < MOST_SECOND_TRIES; tries++) {
        search->candidates.items[i].is_spared = false;
        search->candidates.items[i].is_spared = !is_enough(search);
    }
    return true;
}

void spare_layers(const Baseline *baseline, Recipe *recipe, QuantizationCost *cost) {
    Context *context = recipe->graph->context;
    Search search = {baseline, recipe, arena_create(context)};
    list_candidates(&search);
    if (!is_enough(&search))
        cost->falls_short = !find_fewest(&search);
    FOR_EACH_ITEM (const Candidate, candidate, search.candidates) {
        if (candidate->is_spared && !cost->falls_short) {
            map_put(&recipe->spared, candidate->name, recipe);
            PUSH(context->arena, cost->spared, candidate->name);
        }
    }
    arena_destroy(search.arena);
}
