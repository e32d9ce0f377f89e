#include "ops/validate.h"

#include "ir/state.h"
#include "ops/rule.h"

#define INSIST(context, condition, what)                                                           \
    REQUIRE(context, condition, "internal error: %s; please report this", what)

static void validate_operands(const Graph *graph, const Node *node, const bool *is_defined) {
    for (int i = 0; i < node->input_count; i++) {
        const Use *use = &node->inputs[i];
        const Value *value = use->value;
        if (!value)
            continue;
        INSIST(graph->context, value->graph == graph && (value->constant || is_defined[value->id]),
               "an operand is used before it is defined");
        INSIST(graph->context,
               use->node == node && (use->previous ? use->previous->next : value->uses) == use,
               "a use is missing from its value's list");
    }
}

static void validate_types(Arena *arena, const Node *node) {
    Context *context = arena_context(arena);
    NodeSpec spec = node_spec(node);
    const Type **types = NEW_ARRAY(arena, const Type *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        types[i] = node_input(node, i) ? &node_input(node, i)->type : NULL;
    Inference inference = infer_node(arena, &spec, types);
    INSIST(context, (int)inference.outputs.count == node->output_count,
           "a node has too many or too few results");
    for (int i = 0; i < node->output_count; i++)
        INSIST(context,
               node->outputs[i]->producer == node &&
                   type_may_equal(&inference.outputs.items[i], &node->outputs[i]->type),
               "a result doesn't have the type that its operands give it");
}

void graph_validate(const Graph *graph) {
    Context *context = graph->context;
    Location location = context->location;
    Arena *arena = arena_create(context);
    bool *is_defined = NEW_ARRAY(arena, bool, graph->value_count);
    FOR_EACH (Value *, input, graph->inputs)
        is_defined[input->id] = true;
    FOR_EACH_NODE (node, graph) {
        node_locate(context, node);
        INSIST(context,
               node->graph == graph && (node->next ? node->next->previous : graph->last) == node,
               "the list of nodes is broken");
        validate_operands(graph, node, is_defined);
        validate_types(arena, node);
        for (int i = 0; i < MAX_SUBGRAPHS && node->graphs[i]; i++)
            graph_validate(node->graphs[i]);
        FOR_EACH_RESULT (result, node)
            is_defined[result->id] = true;
    }
    context->location = location;
    validate_operands(graph, graph->result, is_defined);
    for (size_t i = 0; i < graph->state.count; i++)
        INSIST(context, type_may_equal(&state_before(graph, i)->type, &state_after(graph, i)->type),
               "a call changes the type of its state");
    arena_destroy(arena);
}
