// The order of the nodes that keeps few bytes alive at once.
//
// The best order is hard to find. This finishes each operand before it starts the next, beginning
// with the one that needs most beyond what it leaves; that is best for a tree. It is taken only if
// it beats the graph's own order.
#include "codegen/lowering.h"

#include <stdlib.h>

static double bytes_of(const Value *value) {
    Dim count = shape_count(value->graph->context, value_shape(value));
    return value->producer ? (double)dim_value(count) * (double)element_size(value->type.element)
                           : 0;
}

static double result_bytes(const Node *node) {
    double bytes = 0;
    FOR_EACH_RESULT (result, node)
        bytes += bytes_of(result);
    return bytes;
}

static double peak_of(Arena *arena, const Graph *graph, const Node **nodes, size_t count) {
    int *waiting = NEW_ARRAY(arena, int, graph->value_count);
    double alive = 0, peak = 0;
    for (size_t i = 0; i < count; i++) {
        FOR_EACH_RESULT (result, nodes[i])
            FOR_EACH_USE (use, result)
                waiting[result->id]++;
        alive += result_bytes(nodes[i]);
        peak = fmax(peak, alive);
        FOR_EACH_OPERAND (operand, nodes[i])
            alive -= --waiting[operand->id] ? 0 : bytes_of(operand);
    }
    return peak;
}

typedef struct {
    const Node *node;
    double surplus; // what it needs beyond its results
} Branch;

typedef VECTOR(Branch) Branches;

static int compare_branches(const void *left, const void *right) {
    const Branch *a = left, *b = right;
    return a->surplus != b->surplus ? (a->surplus < b->surplus) - (a->surplus > b->surplus)
                                    : a->node->id - b->node->id;
}

// The producers of a node's operands, in the order in which to run them. Sets what the node needs.
static Branches branches_of(Arena *arena, const Node *node, double *needs) {
    Branches branches = {0};
    FOR_EACH_OPERAND (operand, node)
        if (operand->producer)
            PUSH(arena, branches,
                 (Branch){operand->producer,
                          needs[operand->producer->id] - result_bytes(operand->producer)});
    if (branches.count)
        qsort(branches.items, branches.count, sizeof(Branch), compare_branches);
    double held = 0, need = 0;
    FOR_EACH_ITEM (const Branch, branch, branches) {
        need = fmax(need, held + needs[branch->node->id]);
        held += needs[branch->node->id] - branch->surplus;
    }
    needs[node->id] = fmax(need, held + result_bytes(node));
    return branches;
}

// Returns how many nodes the outputs need.
static size_t order_by_need(Arena *arena, const Graph *graph, const Node **nodes) {
    double *needs = NEW_ARRAY(arena, double, graph->node_count);
    Branches *branches = NEW_ARRAY(arena, Branches, graph->node_count);
    FOR_EACH_NODE (node, graph)
        branches[node->id] = branches_of(arena, node, needs);
    branches[graph->result->id] = branches_of(arena, graph->result, needs);
    bool *is_seen = NEW_ARRAY(arena, bool, graph->node_count);
    const Node **path = NEW_ARRAY(arena, const Node *, graph->node_count);
    size_t count = 0, depth = 0;
    for (const Node *node = graph->result; depth || branches[node->id].count;) {
        Branches *rest = &branches[node->id];
        if (!rest->count) {
            nodes[count++] = node;
            node = path[--depth];
            continue;
        }
        const Node *next = rest->items++->node;
        rest->count--;
        if (!is_seen[next->id]) {
            is_seen[next->id] = true;
            path[depth++] = node;
            node = next;
        }
    }
    return count;
}

const Node **nodes_in_order(Arena *arena, const Graph *graph, bool is_wanted, size_t *count) {
    const Node **own = NEW_ARRAY(arena, const Node *, graph->node_count);
    *count = 0;
    FOR_EACH_NODE (node, graph)
        own[(*count)++] = node;
    if (!is_wanted)
        return own;
    const Node **other = NEW_ARRAY(arena, const Node *, graph->node_count);
    bool has_all = order_by_need(arena, graph, other) == *count;
    return has_all && peak_of(arena, graph, other, *count) < peak_of(arena, graph, own, *count)
               ? other
               : own;
}
