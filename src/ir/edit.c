// Replacing, erasing and copying parts of a graph.
#include "base/map.h"
#include "ir/graph.h"

static void release_if_unused(Value *value) {
    if (!value->constant || value->uses || !value->graph)
        return;
    buffer_release(value->constant->buffer);
    value->graph = NULL;
}

static void unlink_node(Node *node) {
    *(node->previous ? &node->previous->next : &node->graph->first) = node->next;
    *(node->next ? &node->next->previous : &node->graph->last) = node->previous;
    node->graph->operator_counts[node->op]--;
    node->graph = NULL;
    node->next = NULL;
}

// The layer that a node is named after is the one that had its operator.
static void inherit_provenance(Node *heir, const Node *erased) {
    Context *context = heir->graph->context;
    if (erased->op == heir->op)
        heir->provenance = provenance_join(context, erased->provenance, heir->provenance);
    else
        heir->provenance = provenance_join(context, heir->provenance, erased->provenance);
}

// Erases `node`, and whatever only it needed. Those that define symbols wait for graph_sweep.
static void erase(Node *node, Node *heir) {
    unlink_node(node);
    for (Node *pending = node; pending;) {
        node = pending;
        pending = node->next;
        for (int i = 0; i < node->input_count; i++) {
            Value *input = node_input(node, i);
            if (!input)
                continue;
            node_set_input(node, i, NULL);
            release_if_unused(input);
            Node *producer = input->producer;
            if (producer && producer->graph && producer != heir && !node_is_used(producer) &&
                !operator_has(producer->op, DEFINES_SYMBOLS)) {
                if (heir)
                    inherit_provenance(heir, producer);
                unlink_node(producer);
                producer->next = pending;
                pending = producer;
            }
        }
    }
}

void node_erase(Node *node) {
    erase(node, NULL);
}

// The origin of `transpose(value, permutation)`, if `value` differs from its source only in the
// order of its axes and in axes of size 1.
static Origin transposed_origin(const Value *value, Permutation permutation) {
    Permutation from = value->origin.permutation, to = {0};
    const Shape *own = value_shape(value), *source = value_shape(value->origin.source);
    uint8_t source_axes[MAX_RANK] = {0};
    int axis = 0;
    for (int i = 0; i <= from.rank; i++) {
        if (i < from.rank && dim_is(source->dims[from.axes[i]], 1))
            continue;
        while (axis < own->rank && dim_is(own->dims[axis], 1))
            axis++;
        if (i == from.rank
                ? axis < own->rank
                : axis == own->rank || !dim_equal(own->dims[axis], source->dims[from.axes[i]]))
            return (Origin){0};
        if (i < from.rank)
            source_axes[axis++] = from.axes[i];
    }
    for (int i = 0; i < own->rank; i++)
        if (!dim_is(own->dims[permutation.axes[i]], 1))
            to.axes[to.rank++] = source_axes[permutation.axes[i]];
    for (uint8_t i = 0; i < from.rank; i++)
        if (dim_is(source->dims[i], 1))
            to.axes[to.rank++] = i;
    return (Origin){value->origin.source, to};
}

// A value that has been wrapped in Transposes and Reshapes lives on in what they are applied to.
static void pass_identity_back(const Value *value) {
    for (const Node *node;
         (node = value->producer) && (node->op == OP_TRANSPOSE || node->op == OP_RESHAPE);) {
        Value *operand = node_input(node, 0);
        if (operand->name || operand->origin.source || operand->constant)
            return;
        operand->name = value->name;
        operand->origin = value->origin;
        if (node->op == OP_TRANSPOSE && value->origin.source)
            operand->origin =
                transposed_origin(value, permutation_inverse(node->attributes->permutation));
        value = operand;
    }
}

void node_replace(Node *node, Value *replacement) {
    Context *context = node->graph->context;
    for (int i = 0; i < node->output_count; i++) {
        Value *old = node->outputs[i], *fresh = value_item(replacement, i);
        if (!fresh && !old->uses)
            continue;
        REQUIRE(context, fresh && type_may_equal(&fresh->type, &old->type),
                "internal error: %s of %s was rewritten as %s; please report this",
                operators[node->op].name, type_text(context, &old->type),
                fresh ? type_text(context, &fresh->type) : "nothing");
        if (!fresh->name && !fresh->constant)
            fresh->name = old->name;
        if (!fresh->origin.source)
            fresh->origin = old->origin;
        if (!fresh->range)
            fresh->range = old->range;
        pass_identity_back(fresh);
        value_replace_uses(old, fresh);
    }
    Value *first = value_item(replacement, 0);
    Node *heir = first ? first->producer : NULL;
    erase(node, heir && heir->provenance == node->provenance ? heir : NULL);
}

static Dim note_symbol(void *symbols, Dim symbol) {
    *map_slot(symbols, KEY_OF(symbol)) = symbols;
    return symbol;
}

static void note_shape(Map *symbols, const Shape *shape) {
    for (int i = 0; i < shape->rank; i++)
        dim_substitute(arena_context(symbols->arena), shape->dims[i], note_symbol, symbols);
}

static bool defines_any(const Node *node, const Map *symbols) {
    if (!operator_has(node->op, DEFINES_SYMBOLS))
        return false;
    const DimList *dims = &node->attributes->dims;
    for (int i = 0; i < dims->count; i++)
        if (map_find(symbols, KEY_OF(dims->items[i])))
            return true;
    FOR_EACH_RESULT (result, node)
        for (int axis = 0; axis < value_rank(result); axis++)
            if (map_find(symbols, KEY_OF(value_shape(result)->dims[axis])))
                return true;
    return false;
}

void graph_sweep_constants(Graph *graph, size_t first) {
    size_t count = first;
    for (size_t i = first; i < graph->constants.count; i++) {
        Value *constant = graph->constants.items[i];
        release_if_unused(constant);
        if (constant->uses)
            graph->constants.items[count++] = constant;
    }
    graph->constants.count = count;
}

static void note_symbols(Map *symbols, const Node *node) {
    if (node_is_static(node))
        return;
    attributes_substituted(symbols->arena, node->attributes, operators[node->op].attributes,
                           note_symbol, symbols);
    FOR_EACH_RESULT (result, node)
        note_shape(symbols, value_shape(result));
}

// Adds the symbols that the remaining nodes mention to `symbols`, if any node could define them.
static void sweep(Graph *graph, Map *symbols, bool tracks_symbols) {
    for (int op = 0; op < OP_COUNT; op++)
        tracks_symbols |= graph->operator_counts[op] && operator_has((Operator)op, DEFINES_SYMBOLS);
    for (Node *kept = NULL, *node; (node = kept ? kept->previous : graph->last);) {
        if (!node_is_used(node) && !defines_any(node, symbols)) {
            erase(node, NULL);
            continue;
        }
        kept = node;
        for (int i = 0; i < MAX_SUBGRAPHS && node->graphs[i]; i++)
            sweep(node->graphs[i], symbols, tracks_symbols);
        if (tracks_symbols)
            note_symbols(symbols, node);
    }
    graph_sweep_constants(graph, 0);
}

void graph_sweep(Graph *graph) {
    Map symbols = {.arena = arena_create(graph->context)};
    sweep(graph, &symbols, false);
    arena_destroy(symbols.arena);
}

static Value *as_copy_of(const Value *value, Value *copy) {
    copy->name = value->name;
    copy->range = value->range;
    copy->origin = value->origin.source ? value->origin
                                        : (Origin){value, permutation_identity(value_rank(value))};
    return copy;
}

static Value **copy_operands(Arena *arena, Graph *clone, Value **copies, const Node *node) {
    Value **operands = node_inputs(arena, node);
    for (int i = 0; i < node->input_count; i++) {
        const Value *value = operands[i];
        if (value && !copies[value->id])
            copies[value->id] = as_copy_of(
                value, graph_add_constant(clone, value->constant, value->type.quantization));
        operands[i] = value ? copies[value->id] : NULL;
    }
    return operands;
}

Value **graph_append_copy(Graph *target, const Graph *graph, Value *const *arguments) {
    Arena *arena = arena_create(graph->context);
    Value **copies = NEW_ARRAY(arena, Value *, graph->value_count);
    for (size_t i = 0; i < graph->inputs.count; i++)
        copies[graph->inputs.items[i]->id] = arguments[i];
    FOR_EACH_NODE (node, graph) {
        Type *types = NEW_ARRAY(arena, Type, node->output_count);
        for (int i = 0; i < node->output_count; i++)
            types[i] = node->outputs[i]->type;
        Node *copy = graph_insert_node(target, NULL, node->op, node->attributes,
                                       copy_operands(arena, target, copies, node),
                                       node->input_count, types, node->output_count);
        copy->provenance = node->provenance;
        for (int i = 0; i < MAX_SUBGRAPHS && node->graphs[i]; i++)
            copy->graphs[i] = graph_clone(node->graphs[i]);
        for (int i = 0; i < node->output_count; i++)
            copies[node->outputs[i]->id] = as_copy_of(node->outputs[i], copy->outputs[i]);
    }
    Value **outputs = copy_operands(graph->context->arena, target, copies, graph->result);
    arena_destroy(arena);
    return outputs;
}

Graph *graph_clone(const Graph *graph) {
    Graph *clone = graph_create_like(graph);
    FOR_EACH (Value *, input, graph->inputs)
        as_copy_of(input, graph_add_input(clone, input->name, &input->type));
    graph_set_outputs(clone, graph_append_copy(clone, graph, clone->inputs.items),
                      graph->output_names.items, graph->output_names.count);
    return clone;
}

void graph_discard(Graph *graph) {
    for (int i = 0; i < graph_output_count(graph); i++)
        node_set_input(graph->result, i, NULL);
    graph_sweep(graph);
}
