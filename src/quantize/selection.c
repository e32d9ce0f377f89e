#include "quantize/selection.h"

#include "ir/state.h"

#include <math.h>

static bool selects(const Node *node) {
    return node->op == OP_ARG_REDUCE || node->op == OP_TOP_K || node->op == OP_ARG_MAX_POOL ||
           node->op == OP_NON_ZERO || node->op == OP_NON_MAX_SUPPRESSION;
}

// Marks what follows from a selection, and returns whether any operand is to be watched.
static bool find_selections(const Graph *graph, bool *is_selected, bool *is_watched) {
    bool has_watched = false;
    FOR_EACH_NODE (node, graph) {
        bool follows = false, watches = selects(node) || operator_has(node->op, COMPARES);
        FOR_EACH_OPERAND (operand, node) {
            if (operand->constant)
                continue;
            follows |= is_selected[operand->id] || selects(node);
            if (watches && value_is_float32(operand) && !is_selected[operand->id])
                has_watched = is_watched[operand->id] = true;
        }
        FOR_EACH_RESULT (result, node)
            is_selected[result->id] = follows;
    }
    return has_watched;
}

double snr_before_selection(const Baseline *baseline, const Recipe *recipe, const Graph *model,
                            const OutputCost *costs, size_t count) {
    const Graph *graph = recipe->graph;
    Arena *arena = arena_create(graph->context);
    bool *is_selected = NEW_ARRAY(arena, bool, graph->value_count);
    bool *is_watched = NEW_ARRAY(arena, bool, graph->value_count);
    double worst = find_selections(graph, is_selected, is_watched)
                       ? worst_snr_of_values(baseline, recipe, model, is_watched, count)
                       : INFINITY;
    for (int i = 0; i < graph_own_output_count(graph); i++) {
        const Value *output = graph_output(graph, i);
        if (costs[i].has_lost_numbers)
            worst = -INFINITY;
        else if (element_is_float(output->type.element) && !is_selected[output->id])
            worst = fmin(worst, costs[i].snr);
    }
    arena_destroy(arena);
    return worst;
}
