// The scale of every activation.
//
// The values around a node that shares its scale form a group. A group's range comes only from the
// numbers that matter to someone: a convolution before a ReLU spends no steps on negative ones.
#include "ir/state.h"
#include "quantize/plan.h"
#include "quantize/recurrent.h"

#include <math.h>

// int16 has steps to spare, and so leaves room for larger numbers than the samples gave.
enum { INT16_HEADROOM = 2 };

#define EVERYTHING ((RealRange){-INFINITY, INFINITY})
#define NOTHING ((RealRange){INFINITY, -INFINITY})

typedef struct Group {
    struct Group *leader; // NULL for a leader, which alone has the rest
    RealRange seen;
    double *bins;
    bool is_exact; // nothing may be cut off
    const Quantization *quantization;
} Group;

static Group *group_of(Group *groups, const Value *value) {
    Group *own = &groups[value->id], *leader = own;
    while (leader->leader)
        leader = leader->leader;
    if (leader != own)
        own->leader = leader;
    return leader;
}

static RealRange range_union(RealRange a, RealRange b) {
    return (RealRange){fmin(a.low, b.low), fmax(a.high, b.high)};
}

const Quantization *quantization_covering(Context *context, Element storage, RealRange range) {
    double low = fmin(range.low, 0), high = fmax(range.high, 0);
    double lowest = (double)element_lowest(storage), highest = (double)element_highest(storage);
    if (!(high - low > 1e-12))
        high = 1;
    if (storage == ELEMENT_INT16)
        return quantization_single(context, storage, (float)(fmax(-low, high) / highest), 0);
    double scale = (high - low) / (highest - lowest);
    return quantization_single(context, storage, (float)scale, llround(lowest - low / scale));
}

static bool shares_scale(const Plan *plan, const Node *node) {
    return node->op != OP_RESULT && plan->scalings[node->id] == SCALING_SHARED;
}

// Whether the node gives the same if its operands are first cut off at the range of its results.
static bool only_picks(const Node *node) {
    if (node->op == OP_POOL)
        return node->attributes->reduction == REDUCTION_MAXIMUM;
    if (node->op == OP_RESIZE)
        return node->attributes->interpolation == INTERPOLATION_NEAREST;
    return node->op != OP_ARG_REDUCE && node->op != OP_TOP_K;
}

// Whether `value` is used as x * sigmoid(x) by `node`, which is one of those two.
static bool is_gated_by_itself(const Value *value, const Node *node) {
    const Node *product = node->op == OP_SIGMOID ? value_only_user(node_output(node)) : node;
    const Node *gate = product && product->op == OP_MULTIPLY
                           ? match_private(match_other(product, value), OP_SIGMOID)
                           : NULL;
    return gate && node_input(gate, 0) == value;
}

// Scores so far below the top of every row have no weight, even all together.
static double softmax_floor(const Plan *plan, const Value *scores, const Node *softmax,
                            double flat) {
    enum { MARGIN = 2 }; // for rows with lower tops than the samples had
    int last = value_rank(scores) - 1;
    if (last < 0 || softmax->attributes->axes != AXIS(last) ||
        !dim_is_known(value_dim(scores, last)))
        return -INFINITY;
    return plan->recipe->statistics[scores->id].least_top - flat - MARGIN -
           log((double)value_size(scores, last));
}

// Outside this, the user's result changes by less than one of its own steps.
static RealRange range_that_matters(const Plan *plan, const Value *value, const Node *user) {
    if (shares_scale(plan, user) && only_picks(user))
        return NOTHING;
    double flat = (element_bits(plan->storage) + 2) * log(2); // e^-flat is a quarter of a step
    const Attributes *attributes = user->attributes;
    switch (is_gated_by_itself(value, user) ? OP_SILU : user->op) {
    case OP_SIGMOID:
        // With a scale of its own, a result that is always small has finer steps.
        if (plan->scalings[user->id] != SCALING_FIXED)
            return (RealRange){fmin(plan->recipe->statistics[value->id].range.high, 0) - flat,
                               flat};
        return (RealRange){-flat, flat};
    case OP_TANH:
        return (RealRange){-flat / 2, flat / 2};
    case OP_SILU:
    case OP_MISH:
        return (RealRange){-flat - 1, INFINITY};
    case OP_GELU:
    case OP_ELU:
    case OP_SOFTPLUS:
        return (RealRange){-flat, INFINITY};
    case OP_SOFTMAX:
        return (RealRange){softmax_floor(plan, value, user, flat), INFINITY};
    case OP_HARD_SWISH:
        return (RealRange){-3, INFINITY};
    case OP_CLIP:
        return (RealRange){attributes->low, attributes->high};
    default:
        return EVERYTHING;
    }
}

static void count_value(Plan *plan, Group *group, const Value *value, RealRange limits) {
    const Statistics *statistics = &plan->recipe->statistics[value->id];
    RealRange seen = statistics->range;
    plan->is_saturated[value->id] = limits.low > seen.low || limits.high < seen.high;
    if (!statistics->bins || limits.low > limits.high)
        return;
    seen.low = fmin(fmax(seen.low, limits.low), limits.high);
    seen.high = fmin(fmax(seen.high, limits.low), limits.high);
    group->seen = range_union(group->seen, seen);
    if (!group->bins)
        group->bins = NEW_ARRAY(plan->arena, double, BIN_COUNT);
    int first = bin_of((float)seen.low), last = bin_of((float)seen.high);
    for (int bin = 0; bin < BIN_COUNT; bin++)
        group->bins[MINIMUM(MAXIMUM(bin, first), last)] += statistics->bins[bin];
}

static void count_uses(Plan *plan, Group *groups, const Value *value) {
    if (!value_is_float32(value))
        return;
    RealRange limits = NOTHING;
    FOR_EACH_USE (use, value)
        limits = range_union(limits, range_that_matters(plan, value, use->node));
    count_value(plan, group_of(groups, value), value, limits);
}

static void merge(const Plan *plan, Group *leader, Group *other) {
    if (leader == other)
        return;
    other->leader = leader;
    leader->seen = range_union(leader->seen, other->seen);
    leader->is_exact |= other->is_exact;
    leader->quantization = leader->quantization ? leader->quantization : other->quantization;
    if (other->bins && !leader->bins)
        leader->bins = NEW_ARRAY(plan->arena, double, BIN_COUNT);
    for (int bin = 0; other->bins && bin < BIN_COUNT; bin++)
        leader->bins[bin] += other->bins[bin];
}

static bool is_activation(const Value *value) {
    return value_is_float32(value) && !value->constant;
}

// One of several operands is better requantized than given a scale that its other users can't
// afford, or that its kernel forbids.
static bool may_join(const Plan *plan, Group *groups, const Node *node, const Value *operand) {
    const Group *group = group_of(groups, operand);
    bool all_agree = true;
    FOR_EACH_OPERAND (other, node) {
        if (is_activation(other))
            all_agree &=
                group_of(groups, other) == group ||
                (group->quantization &&
                 quantization_equal(group_of(groups, other)->quantization, group->quantization));
        else if (value_is_float32(other) && group->quantization)
            all_agree = false;
    }
    if (all_agree || group->quantization)
        return all_agree;
    RealRange whole = plan->recipe->statistics[node_output(node)->id].range;
    return !group->bins || 2 * (group->seen.high - group->seen.low) >= whole.high - whole.low;
}

static void join_operands(Plan *plan, Group *groups, const Node *node) {
    const Value *result = node_output(node);
    if (!value_is_float32(result))
        return;
    bool *joins = NEW_ARRAY(plan->arena, bool, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        joins[i] =
            is_activation(node_input(node, i)) && may_join(plan, groups, node, node_input(node, i));
    for (int i = 1; i < node->output_count; i++)
        if (value_is_float32(node->outputs[i]))
            merge(plan, group_of(groups, result), group_of(groups, node->outputs[i]));
    for (int i = 0; i < node->input_count; i++) {
        const Value *operand = node_input(node, i);
        Group *group = group_of(groups, result);
        if (joins[i]) {
            merge(plan, group_of(groups, operand), group);
        } else if (is_activation(operand)) {
            count_value(plan, group_of(groups, operand), operand, EVERYTHING);
        } else if (i == 0 && value_is_float32(operand) && node->op == OP_GATHER) {
            // The samples show only some of a table's rows.
            RealRange table = constant_range(operand);
            group->seen = isfinite(table.high - table.low) ? table : group->seen;
            group->is_exact = true;
        }
    }
}

// A recurrent layer's kernel has one scale for its first h, its last h, and all between.
static void dictate_hidden_scale(const Plan *plan, Group *groups, const Node *node) {
    const Value *values[] = {node->outputs[0], node->outputs[1], node_input(node, RNN_FIRST_H)};
    RealRange range = NOTHING;
    size_t count = values[2] ? 3 : 2;
    for (size_t i = 0; i < count; i++)
        range =
            range_union(range, values[i]->constant ? constant_range(values[i])
                                                   : plan->recipe->statistics[values[i]->id].range);
    const Quantization *quantization =
        quantization_covering(node->graph->context, plan->storage, range);
    for (size_t i = 0; i < count; i++) {
        Group *group = group_of(groups, values[i]);
        group->quantization = group->quantization ? group->quantization : quantization;
    }
}

// XNNPACK refuses a layer whose result has steps 256 times finer than its products, as a nearly
// dead one may.
static double least_width(const Plan *plan, const Node *layer) {
    enum { FINEST = 128 };
    if (!layer || !operator_has(layer->op, WEIGHTED) || !plan->scalings[layer->id] ||
        plan->storage == ELEMENT_INT16)
        return 0;
    RealRange weights = plan->recipe->statistics[node_input(layer, 1)->id].range;
    double product = plan->quantizations[node_input(layer, 0)->id]->scales[0] *
                     fmax(-weights.low, weights.high) / INT8_MAX;
    return product / FINEST * UINT8_MAX;
}

static void settle(Plan *plan, Group *groups, const Value *value) {
    if (!value_is_float32(value))
        return;
    Group *group = group_of(groups, value);
    if (!group->quantization) {
        RealRange range = group->seen;
        if (plan->storage == ELEMENT_INT16)
            range = (RealRange){INT16_HEADROOM * range.low, INT16_HEADROOM * range.high};
        else if (group->bins && !group->is_exact)
            range = range_by_method(plan->recipe->ranges, group->bins, range, UINT8_MAX);
        range.high = fmax(range.high, fmin(range.low, 0) + least_width(plan, value->producer));
        group->quantization = quantization_covering(value->graph->context, plan->storage, range);
    }
    plan->quantizations[value->id] = group->quantization;
}

void plan_choose_scales(Plan *plan) {
    const Graph *graph = plan->recipe->graph;
    Group *groups = NEW_ARRAY(plan->arena, Group, graph->value_count);
    plan->quantizations = NEW_ARRAY(plan->arena, const Quantization *, graph->value_count);
    plan->is_saturated = NEW_ARRAY(plan->arena, bool, graph->value_count);
    for (int i = 0; i < graph->value_count; i++)
        groups[i].seen = NOTHING;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        groups[graph->inputs.items[i]->id].is_exact = i < graph_own_input_count(graph);
        count_uses(plan, groups, graph->inputs.items[i]);
    }
    FOR_EACH_NODE (node, graph) {
        if (plan->scalings[node->id] == SCALING_FIXED)
            groups[node_output(node)->id].quantization =
                quantization_fixed_for(graph->context, plan->kernels, node->op, plan->storage);
        if (node->op == OP_CAST && node_input(node, 0)->type.element == ELEMENT_UINT8 &&
            plan->storage != ELEMENT_INT16) // pixels lose nothing, whichever the samples had
            groups[node_output(node)->id].quantization =
                quantization_covering(graph->context, plan->storage, (RealRange){0, UINT8_MAX});
        if (plan->scalings[node->id] && node_is_recurrent(node))
            dictate_hidden_scale(plan, groups, node);
        if (shares_scale(plan, node))
            join_operands(plan, groups, node);
        FOR_EACH_RESULT (result, node)
            count_uses(plan, groups, result);
    }
    for (size_t i = 0; i < graph->state.count; i++) // so that a piece is rounded only once
        if (is_activation(state_after(graph, i)))
            merge(plan, group_of(groups, state_after(graph, i)),
                  group_of(groups, state_before(graph, i)));
    FOR_EACH (Value *, input, graph->inputs)
        settle(plan, groups, input);
    FOR_EACH_NODE (node, graph)
        FOR_EACH_RESULT (result, node)
            settle(plan, groups, result);
}
