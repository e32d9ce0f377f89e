#include "ir/state.h"

int state_left_by(const Use *use) {
    const Graph *graph = use->value->graph;
    if (use->node != graph->result)
        return NO_PIECE;
    return MAXIMUM((int)(use - use->node->inputs) - graph_own_output_count(graph), NO_PIECE);
}

int state_held_by(const Value *input) {
    for (size_t i = 0; value_is_input(input) && i < input->graph->state.count; i++)
        if (state_before(input->graph, i) == input)
            return (int)i;
    return NO_PIECE;
}

int state_named(const Graph *graph, const char *name) {
    for (size_t i = 0; i < graph->state.count; i++)
        if (string_equal(graph->state.items[i].name, name))
            return (int)i;
    return NO_PIECE;
}

bool state_is_unchanged(const Graph *graph, size_t piece) {
    const Value *after = state_after(graph, piece);
    while (value_made_by(after, OP_IDENTITY))
        after = node_input(after->producer, 0);
    return after == state_before(graph, piece);
}

Tensor state_zeroes(Context *context, const Type *type) {
    int64_t sizes[MAX_RANK], *stored = NEW(context->arena, int64_t);
    shape_required(context, &type->shape, sizes, "the size of state");
    if (type->quantization)
        element_convert(type->element, stored, ELEMENT_INT32, type->quantization->zero_points, 1);
    return tensor_broadcast(&(Tensor){type->element, .data = stored}, type->shape.rank, sizes);
}

bool state_starts_at_zero(const Graph *graph, size_t piece) {
    Tensor initial = graph->state.items[piece].initial;
    for (int axis = 0; axis < initial.rank; axis++) // an axis that only repeats is looked at once
        initial.sizes[axis] = initial.strides[axis] ? initial.sizes[axis] : 1;
    Type type = state_before(graph, piece)->type;
    type.shape = type_of_tensor(&initial).shape;
    Tensor zeroes = state_zeroes(graph->context, &type);
    return tensor_equal(&initial, &zeroes);
}

StateLinks graph_state_links(const Graph *graph) {
    StateLinks links = {0};
    for (size_t i = 0; i < graph->state.count; i++)
        PUSH(graph->context->arena, links,
             (StateLink){graph->state.items[i], state_before(graph, i), state_after(graph, i),
                         state_after_name(graph, i)});
    return links;
}

void graph_set_state(Graph *graph, StateLinks links) {
    Arena *arena = graph->context->arena;
    Values inputs = {0}, outputs = {0};
    Strings names = {0};
    StatePieces pieces = {0};
    PUSH_ALL(arena, inputs, graph->inputs.items, graph_own_input_count(graph));
    for (int i = 0; i < graph_own_output_count(graph); i++) {
        PUSH(arena, outputs, graph_output(graph, i));
        PUSH(arena, names, graph->output_names.items[i]);
    }
    FOR_EACH_ITEM (const StateLink, link, links) {
        buffer_retain(link->piece.initial.buffer); // for good, since clones share it
        PUSH(arena, pieces, link->piece);
        PUSH(arena, inputs, link->before);
        PUSH(arena, outputs, link->after);
        PUSH(arena, names,
             link->after_name ? link->after_name
                              : string_format(arena, "%s_next", link->piece.name));
    }
    graph->inputs = inputs;
    graph->state = pieces;
    graph_set_outputs(graph, outputs.items, names.items, outputs.count);
}
