// Common subexpressions.
#include "passes/simplify/simplify.h"

#include <string.h>

enum { MOST_KEYED_OPERANDS = 14 };

// A larger constant may be a parameter that only happens to equal another.
static void share_scalars(Graph *graph, Map *seen) {
    FOR_EACH (Value *, constant, graph->constants) {
        const Tensor *tensor = constant->constant;
        if (!constant->uses || tensor_count(tensor) != 1 || constant->type.quantization)
            continue;
        int64_t key[3] = {tensor->element, tensor->rank};
        memcpy(&key[2], tensor->data, element_size(tensor->element));
        void **slot = map_slot(seen, KEY_OF(key));
        if (*slot)
            value_replace_uses(constant, *slot);
        else
            *slot = constant;
    }
}

static bool may_share(const Node *node) {
    return !(operators[node->op].traits & (OPAQUE | DEFINES_SYMBOLS | DRAWS)) &&
           node->op != OP_DROPOUT && node->input_count <= MOST_KEYED_OPERANDS;
}

static void share_in(Graph *graph, void *user) {
    Arena *arena = arena_create(graph->context);
    Map seen = {arena};
    share_scalars(graph, &(Map){arena});
    for (Node *node = graph->first, *next; node; node = next) {
        next = node->next;
        if (!may_share(node))
            continue;
        uintptr_t key[MOST_KEYED_OPERANDS + 2] = {node->op, (uintptr_t)node->attributes};
        for (int i = 0; i < node->input_count; i++)
            key[2 + i] = (uintptr_t)node_input(node, i);
        if (operator_has(node->op, COMMUTES) && key[2] > key[3]) {
            key[2] = key[3];
            key[3] = (uintptr_t)node_input(node, 0);
        }
        Bytes bytes = {(const uint8_t *)key, (size_t)(2 + node->input_count) * sizeof *key};
        void **slot = map_slot(&seen, bytes);
        const Node *twin = *slot;
        if (twin && twin->graph && type_equal(&node_output(twin)->type, &node_output(node)->type))
            node_replace(node, value_bundle(graph->context, twin->outputs, twin->output_count));
        else
            *slot = node;
    }
    arena_destroy(arena);
}

void graph_share_common(Graph *graph) {
    graph_visit(graph, share_in, NULL);
}
