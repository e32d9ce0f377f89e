// Which nodes compute in integers.
#include "ir/state.h"
#include "passes/legalize/quantized.h"
#include "quantize/plan.h"
#include "quantize/precision.h"
#include "quantize/recurrent.h"

#include <math.h>

// How much narrower than a Concat's result a part may be, before that is a hazard and before it
// leaves the part too few steps to be of use.
enum { UNEVEN_JOIN = 4, RUINOUS_JOIN = 16 };

static Scaling scaling_by_rule(const Plan *plan, const Node *node) {
    if (operator_has(node->op, MOVES))
        return SCALING_SHARED;
    const QuantizeRequest *request = plan->recipe->request;
    if (node_is_recurrent(node))
        return recurrence_has_integer_form(node, request) ? SCALING_OWN : SCALING_NONE;
    if (request->target->has_slow_integer_kernels && request->interface == ELEMENT_FLOAT32 &&
        node_is_slow_in_integers(node))
        return SCALING_NONE;
    Scaling scaling = plan->kernels->scalings[node->op];
    Reduction reduction = node->attributes->reduction;
    if (node->op == OP_REDUCE && reduction != REDUCTION_MEAN && reduction != REDUCTION_SUM)
        return reduction == REDUCTION_MAXIMUM || reduction == REDUCTION_MINIMUM ? SCALING_SHARED
                                                                                : SCALING_NONE;
    bool lacks_scale =
        scaling == SCALING_FIXED &&
        !quantization_fixed_for(node->graph->context, plan->kernels, node->op, plan->storage);
    return lacks_scale ? SCALING_NONE : scaling;
}

static bool has_finite_range(const Plan *plan, const Value *value) {
    const Statistics *statistics = &plan->recipe->statistics[value->id];
    if (value->constant)
        return isfinite(statistics->range.high - statistics->range.low);
    return statistics->bins && !statistics->has_infinity;
}

static bool can_be_integer(const Plan *plan, const Node *node, Scaling scaling) {
    if (!value_is_float32(node_input(node, node->op == OP_SELECT)))
        return false;
    for (int i = 0; i < node->input_count; i++) {
        const Value *operand = node_input(node, i);
        if (!value_is_float32(operand))
            continue;
        if (operator_has(node->op, WEIGHTED) && i > 0 && !operand->constant)
            return false;
        // An infinite filling or bound saturates, to the same effect.
        if (scaling != SCALING_SHARED && !has_finite_range(plan, operand))
            return false;
    }
    const Value *result = node_output(node);
    if (!value_is_float32(result))
        return true;
    return scaling == SCALING_SHARED ? plan->recipe->statistics[result->id].bins != NULL
                                     : has_finite_range(plan, result);
}

static double width_of(const Plan *plan, const Value *value) {
    RealRange range = plan->recipe->statistics[value->id].range;
    return fmax(range.high, 0) - fmin(range.low, 0);
}

// How many times wider the result of a Concat is than its narrowest part.
static double unevenness(const Plan *plan, const Node *concat) {
    double whole = width_of(plan, node_output(concat)), narrowest = whole;
    FOR_EACH_OPERAND (part, concat) {
        // A probability may be small in all the samples, and still reach 1.
        const Node *source = part->producer;
        while (source && operator_has(source->op, MOVES))
            source = node_input(source, 0)->producer;
        bool is_probability = source && (source->op == OP_SIGMOID || source->op == OP_SOFTMAX);
        double width = is_probability ? 1 : width_of(plan, part);
        if (!part->constant && width > 0)
            narrowest = fmin(narrowest, width);
    }
    return narrowest > 0 ? whole / narrowest : 1;
}

// Marks the nodes that only move what a Concat has joined. Returns how its parts end up: whether
// they are taken apart again or leave the model, rather than being summed by a layer.
static bool mark_moves(const Node *node, bool *marks, int steps_left, bool *reaches_output) {
    bool is_parted = node->op == OP_SLICE || node->op == OP_SPLIT || node->op == OP_GATHER;
    if (marks)
        marks[node->id] = true;
    for (int i = 0; i < node->output_count && steps_left; i++) {
        FOR_EACH_USE (use, node->outputs[i]) {
            *reaches_output |= use->node->op == OP_RESULT && state_left_by(use) == NO_PIECE;
            if (operator_has(use->node->op, MOVES) && !(marks && marks[use->node->id]))
                is_parted |= mark_moves(use->node, marks, steps_left - 1, reaches_output);
        }
    }
    return is_parted;
}

static void spare_uneven_join(const Plan *plan, const Node *concat, bool *stays_float) {
    enum { MOST_MOVES = 6 };
    const Recipe *recipe = plan->recipe;
    Context *context = concat->graph->context;
    double ratio = unevenness(plan, concat);
    if (ratio < UNEVEN_JOIN || plan->storage == ELEMENT_INT16)
        return;
    bool reaches_output = false, is_parted = mark_moves(concat, NULL, MOST_MOVES, &reaches_output);
    if (!reaches_output && !(is_parted && ratio >= RUINOUS_JOIN))
        return;
    if (recipe->request->interface != ELEMENT_FLOAT32) {
        REQUIRE(context, ratio < RUINOUS_JOIN || !reaches_output,
                "'%s' joins parts whose ranges differ %.0f-fold, so one integer output would lose "
                "the smaller. Use --io-type float, or make its parts the outputs with --output",
                node_name(concat), ratio);
        if (ratio < RUINOUS_JOIN)
            return;
    }
    mark_moves(concat, stays_float, MOST_MOVES, &reaches_output);
    if (recipe->float_layers)
        notice(context,
               "'%s' joins parts whose ranges differ %.0f-fold and can't share a scale, so it "
               "joins them as floats",
               node_name(concat), ratio);
}

// State is held in whatever form the nodes around it compute in. So neither where it is found nor
// where it is left speaks for or against integers, and nor does a node that only moves it.
static bool only_comes_from_state(const Value *value) {
    while (value->producer && operator_has(value->producer->op, MOVES) &&
           value->producer->input_count == 1)
        value = node_input(value->producer, 0);
    return state_held_by(value) != NO_PIECE;
}

static bool only_goes_to_state(const Use *use) {
    while (operator_has(use->node->op, MOVES) && use->node->input_count == 1 &&
           use->node->output_count == 1 && value_only_user(node_output(use->node)))
        use = node_output(use->node)->uses;
    return state_left_by(use) != NO_PIECE;
}

static bool has_integer_operands(const Plan *plan, const Node *node) {
    bool has_one = false;
    FOR_EACH_OPERAND (operand, node) {
        if (!value_is_float32(operand) || operand->constant || only_comes_from_state(operand))
            continue;
        if (operand->producer ? !plan->scalings[operand->producer->id]
                              : plan->recipe->request->interface == ELEMENT_FLOAT32)
            return false;
        has_one = true;
    }
    return has_one;
}

static bool has_integer_users(const Plan *plan, const Node *node) {
    bool has_one = false;
    FOR_EACH_RESULT (result, node) {
        FOR_EACH_USE (use, result) {
            if (only_goes_to_state(use))
                continue;
            if (!value_is_float32(use->value) ||
                (use->node->op == OP_RESULT ? plan->recipe->request->interface == ELEMENT_FLOAT32
                                            : !plan->scalings[use->node->id]))
                return false;
            has_one = true;
        }
    }
    return has_one;
}

// LiteRT's kernels overflow when they quantize an infinity.
static bool would_quantize_infinity(const Plan *plan, const Node *node) {
    FOR_EACH_OPERAND (operand, node)
        if (value_is_float32(operand) && operand->producer &&
            !plan->scalings[operand->producer->id] &&
            plan->recipe->statistics[operand->id].has_infinity)
            return true;
    return false;
}

// A node that shares its scale gains nothing by itself, so it follows its operands or else its
// users. A Clip after a float layer stays with that layer, which can fuse it.
void plan_choose_nodes(Plan *plan, const bool *is_refused) {
    const Recipe *recipe = plan->recipe;
    const Graph *graph = recipe->graph;
    bool *stays_float = COPY_ARRAY(plan->arena, bool, is_refused, graph->node_count);
    bool *may_follow = NEW_ARRAY(plan->arena, bool, graph->node_count);
    plan->scalings = NEW_ARRAY(plan->arena, Scaling, graph->node_count);
    const Node *precise = mark_precise_nodes(graph, recipe->statistics, stays_float);
    if (precise && recipe->float_layers)
        notice(
            graph->context,
            "layers such as '%s' compute coordinates, counts or running sums, so they stay float",
            node_name(precise));
    if (recipe->request->interface == ELEMENT_FLOAT32) {
        const Node *first = mark_fragile_nodes(graph, stays_float);
        if (first && recipe->float_layers)
            notice(graph->context,
                   "the roots, logarithms and divisors of layers such as '%s' would lose their "
                   "small numbers in integers, so they stay float",
                   node_name(first));
    }
    mark_cell_moves(graph, stays_float);
    FOR_EACH_NODE (node, graph) {
        Scaling scaling = scaling_by_rule(plan, node);
        if (!scaling || node_is_among(node, &recipe->spared) ||
            !can_be_integer(plan, node, scaling))
            continue;
        if (node->op == OP_CONCAT)
            spare_uneven_join(plan, node, stays_float);
        if (stays_float[node->id])
            continue;
        if (scaling != SCALING_SHARED || has_integer_operands(plan, node))
            plan->scalings[node->id] = scaling;
        else
            may_follow[node->id] = node->op != OP_CLIP || !node_input(node, 0)->producer;
    }
    for (const Node *node = graph->last; node; node = node->previous)
        if (may_follow[node->id] && has_integer_users(plan, node))
            plan->scalings[node->id] = SCALING_SHARED;
    FOR_EACH_NODE (node, graph)
        if (would_quantize_infinity(plan, node))
            plan->scalings[node->id] = SCALING_NONE;
}
