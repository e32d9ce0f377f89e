#include "passes/rewrite.h"

#include <float.h>

// Rules that still rewrite their own results after this many steps are going round in a circle.
enum { MOST_GENERATIONS = 200 };

typedef Value *(*GeneralRule)(Builder *builder, Node *node, const void *user);

typedef struct {
    Arena *arena;
    GeneralRule rule;
    const void *user;
    const bool *has_rule; // by operator; NULL if all do
    bool has_built;       // so there may be something to sweep
} Rewriter;

// Goes through the graph once, and through what each rule builds as soon as it is built.
static void rewrite_graph(Graph *graph, void *user) {
    Rewriter *rewriter = user;
    Context *context = graph->context;
    const int original_count = graph->node_count, original_values = graph->value_count;
    bool has_work = !rewriter->has_rule;
    for (int op = 0; op < OP_COUNT && !has_work; op++)
        has_work = rewriter->has_rule[op] && graph->operator_counts[op];
    VECTOR(int) generations = {0}; // of the nodes made here
    while (has_work) {
        has_work = false;
        for (Node *node = graph->first, *next; node; node = next) {
            next = node->next;
            if (rewriter->has_rule && !rewriter->has_rule[node->op])
                continue;
            int first_new = graph->node_count;
            size_t first_constant = graph->constants.count;
            node_locate(context, node);
            Builder builder = builder_before(node);
            Value *replacement = node_is_used(node) || operator_has(node->op, DEFINES_SYMBOLS)
                                     ? rewriter->rule(&builder, node, rewriter->user)
                                     : NULL;
            if (graph->node_count > original_count + (int)generations.count) {
                int own =
                    node->id < original_count ? 0 : generations.items[node->id - original_count];
                REQUIRE(context, own < MOST_GENERATIONS,
                        "it can't be rewritten into operators that the target has");
                while (graph->node_count > original_count + (int)generations.count)
                    PUSH(rewriter->arena, generations, own + 1);
            }
            if (replacement)
                node_replace(node, replacement);
            graph_sweep_constants(graph, first_constant); // the steps towards folded weights
            if (!replacement)
                continue;
            has_work = rewriter->has_built = true;
            for (Node *made = next ? next->previous : graph->last; made && made->id >= first_new;
                 made = made->previous)
                next = made;
        }
    }
    rewriter->has_built |= graph->value_count > original_values;
}

static int count_subgraph_owners(const Graph *graph) {
    return graph_count_nodes(graph, OP_LOOP) + graph_count_nodes(graph, OP_IF);
}

static void rewrite_all(Graph *graph, GeneralRule rule, const void *user, const bool *has_rule) {
    Context *context = graph->context;
    Location location = context->location;
    Rewriter rewriter = {arena_create(context), rule, user, has_rule};
    // A subgraph that a rule builds is rewritten too.
    for (int before = -1, after = count_subgraph_owners(graph); before != after;) {
        graph_visit(graph, rewrite_graph, &rewriter);
        before = after;
        after = count_subgraph_owners(graph);
    }
    if (rewriter.has_built)
        graph_sweep(graph);
    arena_destroy(rewriter.arena);
    context->location = location;
}

void graph_rewrite_with(Graph *graph, GeneralRule rule, const void *user) {
    rewrite_all(graph, rule, user, NULL);
}

typedef struct {
    VECTOR(Rewrite) rules[OP_COUNT];
    bool (*accepts)(const void *user, const Node *node);
    const void *user;
} RuleIndex;

// The node before `node` if it was made since `first_new`.
static Node *newly_before(const Node *node, int first_new) {
    return node->previous && node->previous->id >= first_new ? node->previous : NULL;
}

static Value *try_rules(Builder *builder, Node *node, const void *user) {
    const RuleIndex *index = user;
    for (size_t i = 0; i < index->rules[node->op].count; i++) {
        int first_new = node->graph->node_count;
        *builder = builder_before(node);
        Value *replacement = index->rules[node->op].items[i](builder, node);
        for (const Node *made = node;
             replacement && index->accepts && (made = newly_before(made, first_new));)
            if (!index->accepts(index->user, made))
                replacement = NULL;
        if (replacement)
            return replacement;
        while (newly_before(node, first_new))
            node_erase(node->previous);
    }
    return NULL;
}

void graph_rewrite_guarded(Graph *graph, const RewriteRule *const *lists,
                           bool (*accepts)(const void *user, const Node *node), const void *user) {
    Arena *arena = arena_create(graph->context);
    RuleIndex index = {.accepts = accepts, .user = user};
    for (; *lists; lists++)
        for (const RewriteRule *rule = *lists; rule->rewrite; rule++)
            for (int op = 0; op < OP_COUNT; op++)
                if (rule->op == ANY_OPERATOR || rule->op == (Operator)op)
                    PUSH(arena, index.rules[op], rule->rewrite);
    bool has_rule[OP_COUNT];
    for (int op = 0; op < OP_COUNT; op++)
        has_rule[op] = index.rules[op].count > 0;
    rewrite_all(graph, try_rules, &index, has_rule);
    arena_destroy(arena);
}

void graph_rewrite(Graph *graph, const RewriteRule *const *lists) {
    graph_rewrite_guarded(graph, lists, NULL, NULL);
}

Node *match_private(const Value *value, Operator op) {
    Node *producer = value_made_by(value, op);
    return producer && value_only_user(value) ? producer : NULL;
}

Value *match_scalar(const Node *node, double *real) {
    for (int i = 1; node && i >= (operator_has(node->op, COMMUTES) ? 0 : 1); i--) {
        Value *other = node_input(node, 1 - i);
        if (shape_equal(value_shape(other), value_shape(node_output(node))) &&
            value_is_uniform(node_input(node, i), real))
            return other;
    }
    return NULL;
}

Value *match_other(const Node *node, const Value *known) {
    for (int i = 0; node && i < 2; i++)
        if (node_input(node, i) == known)
            return node_input(node, 1 - i);
    return NULL;
}

Node *match_following_clip(const Node *node) {
    Node *user = value_only_user(node_output(node));
    bool is_clip = user && user->op == OP_CLIP &&
                   type_equal(&node_output(user)->type, &node_output(node)->type);
    return is_clip ? user : NULL;
}
