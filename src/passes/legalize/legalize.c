#include "passes/legalize/legalize.h"

#include "base/tally.h"
#include "ops/rule.h"
#include "passes/layout/permute.h"
#include "passes/legalize/general.h"
#include "passes/legalize/narrowing.h"

static const char *const usual_reasons[] = {
    [GAP_OPERATOR] = "no such operator",
    [GAP_QUANTIZATION] = "not with this quantization",
    [GAP_ELEMENT] = "not for this element type",
    [GAP_RANK] = "not at this rank",
    [GAP_LAYOUT] = "not along these axes",
    [GAP_PADDING] = "not with this padding",
    [GAP_GROUPS] = "not with groups",
    [GAP_BROADCAST] = "not with this broadcasting",
    [GAP_BIAS] = "not with this bias",
    [GAP_NEGATIVE_INDEX] = "not with negative indices",
    [GAP_FREE_SIZE] = "not with free sizes",
    [GAP_OTHER] = "not in this form",
    [GAP_FINAL] = "not in this form",
};

// A decomposition takes real numbers, unless it only copies them or knows how they are stored.
static Value *substitute_decomposition(Builder *builder, Node *node, const Verdict *verdict) {
    const OperatorRule *rule = operator_rule(node->op);
    // The parts of a float64 node would be refused in turn, and under names that say less.
    if (!rule->decompose ||
        (verdict->lacking == ELEMENT_FLOAT64 && !verdict->target->computes_float64))
        return NULL;
    if (node_is_quantized(node) && !rule->sees_storage && !operator_has(node->op, COPIES))
        return substitute_floats(builder, node, verdict);
    return rule->decompose(builder, node);
}

static const SubstituteRow general_substitutes[] = {
    {ANY_OPERATOR, substitute_floats, GAP_QUANTIZATION},
    {ANY_OPERATOR, substitute_element, GAP_ELEMENT},
    {ANY_OPERATOR, substitute_rank, GAP_RANK},
    {ANY_OPERATOR, substitute_layout, GAP_LAYOUT},
    {ANY_OPERATOR, substitute_separate_padding, GAP_PADDING},
    {ANY_OPERATOR, substitute_separate_groups, GAP_GROUPS},
    {ANY_OPERATOR, substitute_expanded_operands, GAP_BROADCAST},
    {ANY_OPERATOR, substitute_separate_bias, GAP_BIAS},
    {ANY_OPERATOR, substitute_positive_indices, GAP_NEGATIVE_INDEX},
    {ANY_OPERATOR, substitute_decomposition},
    {0},
};

static bool is_in_other_layout(const Target *target, const Node *node) {
    return operator_has(node->op, SPATIAL) &&
           node->attributes->channels_last != target->channels_last;
}

static Verdict judge(const Target *target, const Node *node) {
    return is_in_other_layout(target, node) ? REFUSED(GAP_LAYOUT, .substitute = substitute_layout)
                                            : target->supports(target, node);
}

static bool is_supported(const void *target, const Node *node) {
    return judge(target, node).gap == GAP_NONE;
}

static Value *move_to_target_layout(Builder *builder, Node *node, const void *target) {
    return is_in_other_layout(target, node) ? build_in_other_layout(builder, node) : NULL;
}

// Tries the verdict's substitute, then the target's, then the general ones, until one applies.
static Value *legalize_node(Builder *builder, Node *node, const void *user) {
    const Target *target = user;
    Verdict verdict = judge(target, node);
    if (verdict.gap == GAP_NONE || verdict.gap == GAP_FINAL)
        return NULL;
    verdict.target = target;
    const SubstituteRow named[] = {{ANY_OPERATOR, verdict.substitute}, {0}};
    const SubstituteRow *const lists[] = {named, target->substitutes, general_substitutes};
    Value *legal = NULL;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const SubstituteRow *row = lists[i]; row && row->substitute && !legal; row++)
            if ((row->op == ANY_OPERATOR || row->op == node->op) &&
                (row->gap == GAP_NONE || row->gap == verdict.gap))
                legal = row->substitute(builder, node, &verdict);
    return legal;
}

static void refuse_first_free_size(Graph *graph, void *user) {
    Context *context = graph->context;
    const Target *target = user;
    const Node *node = graph->first;
    while (node && node_is_static(node))
        node = node->next;
    if (!node)
        return;
    node_locate(context, node);
    fail(context,
         "%s has fixed sizes, but one here depends on the data: give --max-detections, or end the "
         "model before this layer with --output",
         target->name);
}

static bool has_free_size(const Node *node) {
    return !node_is_static(node);
}

// No substitute helps, so this names the cause, and not every node that follows from it.
static void require_fixed_sizes(Graph *graph, const Target *target) {
    Context *context = graph->context;
    if (!graph_has_node(graph, has_free_size))
        return;
    FOR_EACH (Value *, input, graph->inputs)
        REQUIRE(context, !input->name || shape_is_known(value_shape(input)),
                "%s has fixed sizes, but the input '%s' is %s: give its sizes with --shape",
                target->name, input->name, type_text(context, &input->type));
    graph_visit(graph, refuse_first_free_size, (void *)target);
}

const char *verdict_text(Context *context, const char *operation, const Verdict *verdict) {
    if (verdict->gap == GAP_ELEMENT && !verdict->reason)
        return string_format(context->arena, "%s (not for %s)", operation,
                             element_name(verdict->lacking));
    return string_format(context->arena, "%s (%s)", operation,
                         verdict->reason ? verdict->reason : usual_reasons[verdict->gap]);
}

static bool node_sizes_depend_on_data(const Node *node) {
    FOR_EACH_VALUE (value, node)
        for (int axis = 0; axis < value_rank(value); axis++)
            if (dim_depends_on_data(node->graph->context, value_dim(value, axis)))
                return true;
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
            node->op == OP_CUSTOM ? node->attributes->custom_name : operators[node->op].name;
        if (verdict.gap == GAP_ELEMENT && !verdict.reason && node->op != OP_CAST &&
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

void graph_legalize(Graph *graph, const Target *target) {
    if (target->needs_fixed_sizes)
        require_fixed_sizes(graph, target);
    graph_rewrite_with(graph, legalize_node, target);
    if (target->hardware) // what is refused now, such as a Reshape to a high rank, may yet cancel
        return;
    Refusals refusals = {target};
    graph_visit(graph, collect_refusals, &refusals);
    REQUIRE(graph->context, !refusals.tally.entries.count,
            "%s can't express these operators:%s\nCut them off with --input or --output, or choose "
            "another target; 'nnferry inspect' shows which ones take the model.",
            target->name, tally_text(graph->context, &refusals.tally));
}

void graph_move_to_layout(Graph *graph, const Target *target) {
    graph_rewrite_with(graph, move_to_target_layout, target);
}

void graph_rewrite_legally(Graph *graph, const Target *target, const RewriteRule *const *lists) {
    graph_rewrite_guarded(graph, lists, is_supported, target);
}
