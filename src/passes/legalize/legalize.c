// The legaliser, and the order of the passes that fit a graph to a target.
#include "base/tally.h"
#include "ops/ranges.h"
#include "ops/rule.h"
#include "passes/layout/layout.h"
#include "passes/layout/permute.h"
#include "passes/legalize/general.h"
#include "passes/legalize/narrowing.h"
#include "passes/simplify/simplify.h"

static const struct {
    Remedy *remedy;
    const char *reason;
} gaps[] = {
    [GAP_OPERATOR] = {NULL, "no such operator"},
    [GAP_QUANTIZATION] = {lower_quantization, "not with this quantization"},
    [GAP_ELEMENT] = {lower_element, "not for this element type"},
    [GAP_RANK] = {lower_rank, "not at this rank"},
    [GAP_LAYOUT] = {lower_layout, "not along these axes"},
    [GAP_PADDING] = {lower_padding, "not with this padding"},
    [GAP_GROUPS] = {lower_groups, "not with groups"},
    [GAP_BROADCAST] = {lower_broadcast, "not with this broadcasting"},
    [GAP_BIAS] = {lower_bias, "not with this bias"},
    [GAP_NEGATIVE_INDEX] = {lower_negative_index, "not with negative indices"},
    [GAP_FREE_SIZE] = {NULL, "not with free sizes"},
    [GAP_OTHER] = {NULL, "not in this form"},
    [GAP_FINAL] = {NULL, "not in this form"},
};

static bool is_in_other_layout(const Target *target, const Node *node) {
    return operator_has(node->op, SPATIAL) &&
           node->attributes->channels_last != target->channels_last;
}

static Verdict judge(const Target *target, const Node *node) {
    return is_in_other_layout(target, node) ? (Verdict){GAP_LAYOUT}
                                            : target->supports(target, node);
}

static bool is_supported(const void *target, const Node *node) {
    return judge(target, node).gap == GAP_NONE;
}

static Value *move_to_target_layout(Builder *builder, Node *node, const void *target) {
    return is_in_other_layout(target, node) ? build_in_other_layout(builder, node) : NULL;
}

static Value *legalise_node(Builder *builder, Node *node, const void *user) {
    const Target *target = user;
    if (is_in_other_layout(target, node))
        return build_in_other_layout(builder, node);
    Verdict verdict = target->supports(target, node);
    if (verdict.gap == GAP_NONE || verdict.gap == GAP_FINAL)
        return NULL;
    Value *legal = verdict.substitute ? verdict.substitute(builder, node) : NULL;
    for (const RewriteRule *rule = target->rewrites; rule && rule->rewrite && !legal; rule++)
        if (rule->op == node->op || rule->op == OP_COUNT)
            legal = rule->rewrite(builder, node);
    if (!legal && gaps[verdict.gap].remedy)
        legal = gaps[verdict.gap].remedy(builder, node, &verdict, target);
    const OperatorRule *rule = operator_rule(node->op);
    // The parts of a float64 node would be refused in turn, and under names that say less.
    if (legal || !rule->decompose ||
        (verdict.lacking == ELEMENT_FLOAT64 && !target->computes_float64))
        return legal;
    if (node_is_quantized(node) && !rule->sees_storage && !operator_has(node->op, COPIES))
        return lower_quantization(builder, node, &verdict, target);
    return rule->decompose(builder, node);
}

const char *verdict_text(Context *context, const char *operation, const Verdict *verdict) {
    if (verdict->gap == GAP_ELEMENT && !verdict->reason)
        return string_format(context->arena, "%s (not for %s)", operation,
                             element_name(verdict->lacking));
    return string_format(context->arena, "%s (%s)", operation,
                         verdict->reason ? verdict->reason : gaps[verdict->gap].reason);
}

static bool node_sizes_depend_on_data(const Node *node) {
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        const Value *value =
            i < node->input_count ? node_input(node, i) : node->outputs[i - node->input_count];
        for (int axis = 0; value && axis < value_rank(value); axis++)
            if (dim_depends_on_data(node->graph->context, value_dim(value, axis)))
                return true;
    }
    return false;
}

typedef struct {
    const Target *target;
    Obstacles *obstacles; // if NULL, the tally counts them
    Tally tally;
} Refusals;

static void collect_refusals(Graph *graph, void *user) {
    Refusals *refusals = user;
    Context *context = graph->context;
    FOR_EACH_NODE (node, graph) {
        Verdict verdict = judge(refusals->target, node);
        if (verdict.gap == GAP_NONE)
            continue;
        const char *name =
            node->op == OP_CUSTOM ? node->attributes->text : operators[node->op].name;
        if (verdict.gap == GAP_ELEMENT && !verdict.reason &&
            narrowing_is_possible(node, verdict.lacking, verdict.element))
            verdict.reason = string_format(
                context->arena, "not for %s; if %s is enough for your numbers, give --narrow",
                element_name(verdict.lacking), element_name(verdict.element));
        if (verdict.gap == GAP_FREE_SIZE && !verdict.reason)
            verdict.reason = node_sizes_depend_on_data(node)
                                 ? "not with sizes that depend on the data"
                                 : "not with free sizes; fix them with --shape";
        const char *reason = verdict_text(context, name, &verdict);
        if (refusals->obstacles)
            obstacles_add(context, refusals->obstacles, reason, NULL, node_name(node));
        else
            tally_add(context, &refusals->tally, reason, node_name(node));
    }
}

void graph_find_obstacles(Graph *graph, const Target *target, Obstacles *obstacles) {
    graph_visit(graph, collect_refusals, &(Refusals){target, obstacles});
}

static void legalise(Graph *graph, const Target *target) {
    graph_rewrite_with(graph, legalise_node, target);
    if (target->hardware) // what is refused now, such as a Reshape to a high rank, may yet cancel
        return;
    Refusals refusals = {target};
    graph_visit(graph, collect_refusals, &refusals);
    REQUIRE(graph->context, !refusals.tally.entries.count,
            "%s can't express these operators:%s\nCut them off with --input or --output, or choose "
            "another target; 'nnferry inspect' shows which ones take the model.",
            target->name, tally_text(graph->context, &refusals.tally));
}

void graph_fit(Graph *graph, const Target *target) {
    if (target->lacks_64_bits)
        graph_require_narrowable(graph, target);
    else
        graph_note_ranges(graph, false);
    // A source that has Transposes of its own may hide patterns behind them.
    if (graph_count_nodes(graph, OP_TRANSPOSE)) {
        graph_rewrite_with(graph, move_to_target_layout, target);
        graph_settle_layout(graph, NULL);
        graph_simplify(graph, target->is_trainable);
    }
    if (target->shuffles_slowly && graph_count_nodes(graph, OP_CHANNEL_SHUFFLE))
        graph_rewrite(graph, (const RewriteRule *[]){unshuffle_rules, NULL});
    legalise(graph, target);
    graph_settle_layout(graph, target);
    graph_rewrite_guarded(graph,
                          (const RewriteRule *[]){unit_transpose_rules, movement_rules,
                                                  parameter_rules,
                                                  target->is_trainable ? NULL : affine_rules, NULL},
                          is_supported, target);
    legalise(graph, target); // for the Transposes, which the layout pass makes of any type
    graph_rewrite_guarded(graph, (const RewriteRule *[]){movement_rules, NULL}, is_supported,
                          target);
    graph_share_common(graph);
    if (target->fusions)
        graph_rewrite(graph, (const RewriteRule *[]){target->fusions, NULL});
}
