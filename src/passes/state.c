#include "passes/state.h"

#include "base/map.h"
#include "build/shorthand.h"
#include "passes/legalize/narrowing.h"

// One name, over all signatures.
typedef struct {
    VECTOR(const Value *) afters;
    bool changes, matters;
} Variable;

typedef struct {
    Arena *arena;
    Map variables;                 // by name
    Map held;                      // the same, by the input that holds them
    Map seen;                      // values that have been pending
    VECTOR(const Value *) pending; // values that an output depends on
} Survey;

static bool keeps_initial_value(const Graph *graph, size_t piece) {
    const Tensor *assigned = state_after(graph, piece)->constant;
    return state_is_unchanged(graph, piece) ||
           (assigned && tensor_equal(assigned, &graph->state.items[piece].initial));
}

static void list_variables(Survey *survey, const Graph *graph) {
    for (size_t i = 0; i < graph->state.count; i++) {
        void **slot = map_slot(&survey->variables, bytes_of_string(graph->state.items[i].name));
        Variable *variable = *slot = *slot ? *slot : NEW(survey->arena, Variable);
        const Value *before = state_before(graph, i);
        *map_slot(&survey->held, KEY_OF(before)) = variable;
        PUSH(survey->arena, variable->afters, state_after(graph, i));
        variable->changes |= !keeps_initial_value(graph, i);
    }
}

static void need(Survey *survey, const Value *value) {
    void **slot = map_slot(&survey->seen, KEY_OF(value));
    if (!*slot)
        PUSH(survey->arena, survey->pending, value);
    *slot = survey;
}

// An output may depend on a node through a size that the node defines.
static void need_outputs(Survey *survey, const Graph *graph) {
    for (int i = 0; i < graph_own_output_count(graph); i++)
        need(survey, graph_output(graph, i));
    FOR_EACH_NODE (node, graph)
        if (operator_has(node->op, DEFINES_SYMBOLS) && !node_is_static(node))
            need(survey, node_output(node));
}

static void find_what_matters(Survey *survey) {
    FOR_EACH (const Value *, value, survey->pending) {
        Variable *variable = map_find(&survey->held, KEY_OF(value));
        if (value->producer)
            FOR_EACH_OPERAND (operand, value->producer)
                need(survey, operand);
        if (!variable || variable->matters || !variable->changes)
            continue;
        variable->matters = true;
        FOR_EACH (const Value *, after, variable->afters)
            need(survey, after);
    }
}

static Graph *without_idle_state(const Survey *survey, Graph *graph) {
    StateLinks links = graph_state_links(graph), kept = {0};
    FOR_EACH (StateLink, link, links) {
        const Variable *variable = map_get(&survey->variables, link.piece.name);
        link.piece.is_shared = variable->afters.count > 1;
        if (variable->matters)
            PUSH(survey->arena, kept, link);
    }
    graph_set_state(graph, kept);
    graph_sweep(graph);
    bool has_new_constants = false;
    FOR_EACH_ITEM (const StateLink, link, links) {
        const Variable *variable = map_get(&survey->variables, link->piece.name);
        if (variable->matters || !link->before->uses)
            continue;
        value_replace_uses(link->before, graph_add_constant(graph, &link->piece.initial,
                                                            link->before->type.quantization));
        has_new_constants = true;
    }
    if (!has_new_constants)
        return graph;
    Shape *shapes = NEW_ARRAY(survey->arena, Shape, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++)
        shapes[i] = *value_shape(graph->inputs.items[i]);
    return graph_specialized(graph, shapes); // which folds what follows from them
}

void graphs_settle_state(Graph **graphs, size_t count) {
    Arena *arena = arena_create(graphs[0]->context);
    Survey survey = {arena, {arena}, {arena}, {arena}};
    for (size_t i = 0; i < count; i++)
        list_variables(&survey, graphs[i]);
    for (size_t i = 0; i < count; i++)
        if (graphs[i]->state.count)
            need_outputs(&survey, graphs[i]);
    find_what_matters(&survey);
    for (size_t i = 0; i < count; i++)
        if (graphs[i]->state.count)
            graphs[i] = without_idle_state(&survey, graphs[i]);
    arena_destroy(arena);
}

static Value *build_in_form(Builder *builder, Value *x, Permutation order, const Type *type) {
    return build_converted(
        builder, build_reshape(builder, build_transpose(builder, x, order), type->shape), type);
}

void state_change_form(Graph *graph, size_t piece, Permutation order, const Type *type) {
    StatePiece *changed = &graph->state.items[piece];
    Value *old = state_before(graph, piece);
    Builder builder = builder_for(graph), eager = builder;
    eager.folds_everything = true;
    if (state_starts_at_zero(graph, piece)) {
        changed->initial = state_zeroes(graph->context, type);
    } else {
        Value *initial =
            build_quantized_constant(&eager, &changed->initial, old->type.quantization);
        changed->initial = *build_in_form(&eager, initial, order, type)->constant;
        buffer_retain(changed->initial.buffer);
    }
    changed->order = permutation_then(changed->order, order);
    node_set_input(graph->result, graph_own_output_count(graph) + (int)piece,
                   build_in_form(&builder, state_after(graph, piece), order, type));

    Value *input = graph_add_unlisted_input(graph, old->name, type);
    graph->inputs.items[graph_own_input_count(graph) + piece] = input;
    builder.before = graph->first;
    Value *restored = build_reshape(&builder, build_converted(&builder, input, &old->type),
                                    shape_permuted(value_shape(old), order));
    value_replace_uses(old, build_transpose(&builder, restored, permutation_inverse(order)));
}

void graph_hold_state_in_32_bits(Graph *graph, const Target *target) {
    for (size_t i = 0; i < graph_kept_state_count(graph) && target->narrowing->is_allowed; i++) {
        Type type = state_before(graph, i)->type;
        if (type.element != ELEMENT_INT64)
            continue;
        type.element = ELEMENT_INT32;
        if (narrowing_is_granted(graph->context, target, ELEMENT_INT64, type.element))
            state_change_form(graph, i, permutation_identity(type.shape.rank), &type);
    }
}
