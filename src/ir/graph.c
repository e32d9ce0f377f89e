// Making graphs, and asking about their parts.
#include "ir/graph.h"

static Value *add_value(Graph *graph, const Type *type) {
    Value *value = NEW(graph->context->arena, Value);
    value->type = *type;
    value->graph = graph;
    value->id = graph->value_count++;
    return value;
}

static Node *create_node(Graph *graph, Operator op, Value *const *inputs, int input_count) {
    Arena *arena = graph->context->arena;
    Node *node = NEW(arena, Node);
    node->op = op;
    node->id = graph->node_count++;
    node->graph = graph;
    node->input_count = input_count;
    node->inputs = NEW_ARRAY(arena, Use, input_count);
    for (int i = 0; i < input_count; i++) {
        node->inputs[i].node = node;
        node_set_input(node, i, inputs[i]);
    }
    return node;
}

Graph *graph_create(Context *context) {
    Graph *graph = NEW(context->arena, Graph);
    graph->context = context;
    graph_set_outputs(graph, NULL, NULL, 0);
    return graph;
}

Graph *graph_create_like(const Graph *graph) {
    Arena *arena = graph->context->arena;
    Graph *copy = graph_create(graph->context);
    copy->name = graph->name;
    copy->exposes_state = graph->exposes_state;
    copy->rounds_once = graph->rounds_once;
    PUSH_ALL(arena, copy->metadata, graph->metadata.items, graph->metadata.count);
    PUSH_ALL(arena, copy->state, graph->state.items, graph->state.count);
    return copy;
}

Value *graph_add_input(Graph *graph, const char *name, const Type *type) {
    type_check(graph->context, type);
    Value *value = add_value(graph, type);
    value->name = name;
    PUSH(graph->context->arena, graph->inputs, value);
    return value;
}

Value *graph_add_unlisted_input(Graph *graph, const char *name, const Type *type) {
    Value *input = graph_add_input(graph, name, type);
    graph->inputs.count--;
    return input;
}

Value *graph_add_constant(Graph *graph, const Tensor *tensor, const Quantization *quantization) {
    Type type = type_of_tensor(tensor);
    type.quantization = quantization;
    type_check(graph->context, &type);
    Value *value = add_value(graph, &type);
    // Only weights are worth keeping encoded, so whatever looks at one number can take its `data`.
    Tensor kept = tensor_count(tensor) > 1 ? *tensor : tensor_decoded(graph->context, tensor);
    value->constant = COPY_ARRAY(graph->context->arena, Tensor, &kept, 1);
    buffer_retain(kept.buffer);
    PUSH(graph->context->arena, graph->constants, value);
    return value;
}

Strings graph_input_names(const Graph *graph) {
    Strings names = {0};
    FOR_EACH (Value *, input, graph->inputs)
        PUSH(graph->context->arena, names, input->name);
    return names;
}

void graph_set_outputs(Graph *graph, Value *const *values, const char *const *names, size_t count) {
    Context *context = graph->context;
    for (int i = 0; graph->result && i < graph->result->input_count; i++)
        node_set_input(graph->result, i, NULL);
    graph->result = create_node(graph, OP_RESULT, values, checked_int(context, (int64_t)count));
    graph->result->attributes = attributes_intern(context, NULL, operators[OP_RESULT].attributes);
    Strings output_names = {0};
    for (size_t i = 0; i < count; i++)
        PUSH(context->arena, output_names, names ? names[i] : NULL);
    graph->output_names = output_names;
}

Node *graph_insert_node(Graph *graph, Node *before, Operator op, const Attributes *attributes,
                        Value *const *inputs, int input_count, const Type *types, int type_count) {
    Node *node = create_node(graph, op, inputs, input_count);
    node->attributes = attributes;
    node->output_count = type_count;
    node->outputs = NEW_ARRAY(graph->context->arena, Value *, MAXIMUM(type_count, 1));
    for (int i = 0; i < type_count; i++) {
        node->outputs[i] = add_value(graph, &types[i]);
        node->outputs[i]->producer = node;
    }
    graph->operator_counts[op]++;
    node->next = before;
    node->previous = before ? before->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(before ? &before->previous : &graph->last) = node;
    return node;
}

void graph_visit(Graph *graph, void (*visit)(Graph *, void *user), void *user) {
    int owners = graph->operator_counts[OP_IF] + graph->operator_counts[OP_LOOP];
    for (const Node *node = graph->first; owners; node = node->next) {
        for (int i = 0; i < MAX_SUBGRAPHS && node->graphs[i]; i++)
            graph_visit(node->graphs[i], visit, user);
        owners -= node->op == OP_IF || node->op == OP_LOOP;
    }
    visit(graph, user);
}

typedef struct {
    Operator op;
    int count;
} Count;

static void count_own_nodes(Graph *graph, void *user) {
    Count *count = user;
    for (int op = 0; op < OP_COUNT; op++)
        if (count->op == OP_COUNT || count->op == (Operator)op)
            count->count += graph->operator_counts[op];
}

int graph_count_nodes(const Graph *graph, Operator op) {
    Count count = {op};
    graph_visit((Graph *)graph, count_own_nodes, &count);
    return count.count;
}

bool graph_has_node(const Graph *graph, bool (*test)(const Node *)) {
    FOR_EACH_NODE (node, graph) {
        if (test(node))
            return true;
        for (int i = 0; i < MAX_SUBGRAPHS && node->graphs[i]; i++)
            if (graph_has_node(node->graphs[i], test))
                return true;
    }
    return false;
}

Value **node_inputs(Arena *arena, const Node *node) {
    Value **inputs = NEW_ARRAY(arena, Value *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = node_input(node, i);
    return inputs;
}

void node_set_input(Node *node, int index, Value *value) {
    Use *use = &node->inputs[index];
    if (use->value) {
        *(use->previous ? &use->previous->next : &use->value->uses) = use->next;
        if (use->next)
            use->next->previous = use->previous;
    }
    *use = (Use){.value = value, .node = node, .next = value ? value->uses : NULL};
    if (use->next)
        use->next->previous = use;
    if (value)
        value->uses = use;
}

bool node_is_used(const Node *node) {
    FOR_EACH_RESULT (result, node)
        if (result->uses)
            return true;
    return false;
}

bool node_is_static(const Node *node) {
    FOR_EACH_VALUE (value, node)
        if (!shape_is_known(value_shape(value)))
            return false;
    return attributes_are_known(node->attributes, operators[node->op].attributes);
}

const char *node_name(const Node *node) {
    return node->provenance && node->provenance->name ? node->provenance->name
                                                      : operators[node->op].name;
}

enum { MOST_SOURCES_SHOWN = 8, DEEPEST_SOURCE_SHOWN = 16 };

typedef struct {
    const Provenance *items[MOST_SOURCES_SHOWN];
    int count, visits;
} Sources;

static void collect_sources(Sources *sources, const Provenance *provenance, int depth) {
    if (sources->count == MOST_SOURCES_SHOWN || sources->visits++ > 256)
        return;
    if (provenance->first && depth < DEEPEST_SOURCE_SHOWN) {
        collect_sources(sources, provenance->first, depth + 1);
        collect_sources(sources, provenance->second, depth + 1);
        return;
    }
    for (int i = 0; i < sources->count; i++)
        if (string_equal(sources->items[i]->name, provenance->name))
            return;
    sources->items[sources->count++] = provenance;
}

const char *node_sources_text(Context *context, const Node *node) {
    if (!node->provenance)
        return operators[node->op].name;
    Sources sources = {0};
    collect_sources(&sources, node->provenance, 0);
    Text text = {.arena = context->arena};
    for (int i = 0; i < sources.count; i++) {
        const Provenance *source = sources.items[i];
        text_format(&text, "%s'%s' (%s)", i ? ", " : "", source->name ? source->name : "",
                    source->operation ? source->operation : operators[node->op].name);
    }
    return text_string(&text);
}

void node_locate(Context *context, const Node *node) {
    const Provenance *source = node->provenance;
    context->location.node = source ? source->name : NULL;
    context->location.operation = source ? source->operation : operators[node->op].name;
}

const Provenance *provenance_create(Context *context, const char *name, const char *operation) {
    return COPY_ARRAY(context->arena, Provenance, &((Provenance){name, operation}), 1);
}

const Provenance *provenance_join(Context *context, const Provenance *a, const Provenance *b) {
    if (!a || !b || a == b)
        return a ? a : b;
    return COPY_ARRAY(context->arena, Provenance, &((Provenance){a->name, a->operation, a, b}), 1);
}

Dim value_dim(const Value *value, int axis) {
    return value->type.shape.dims[axis_checked(value->graph->context, axis, value_rank(value))];
}

int64_t value_size(const Value *value, int axis) {
    return dim_required(value->graph->context, value_dim(value, axis), "a size");
}

Node *value_made_by(const Value *value, Operator op) {
    return value && value->producer && value->producer->op == op ? value->producer : NULL;
}

Node *value_only_user(const Value *value) {
    FOR_EACH_USE (use, value)
        if (use->node != value->uses->node)
            return NULL;
    return value->uses ? value->uses->node : NULL;
}

bool value_is_real(const Value *value) {
    return value && element_is_float(type_real_element(&value->type));
}

bool value_is_input(const Value *value) {
    return !value->producer && !value->constant;
}

bool value_is_output(const Value *value) {
    FOR_EACH_USE (use, value)
        if (use->node->op == OP_RESULT)
            return true;
    return false;
}

void value_replace_uses(Value *old, Value *replacement) {
    while (old != replacement && old->uses)
        node_set_input(old->uses->node, (int)(old->uses - old->uses->node->inputs), replacement);
}

Value *value_bundle(Context *context, Value *const *items, int count) {
    if (count == 1)
        return items[0];
    Value *bundle = NEW(context->arena, Value);
    bundle->items = COPY_ARRAY(context->arena, Value *, items, count);
    bundle->item_count = count;
    return bundle;
}

Value *value_item(Value *value, int index) {
    if (value && value->items)
        return index < value->item_count ? value->items[index] : NULL;
    return index == 0 ? value : NULL;
}

Value *value_handle(Context *context, void *handle) {
    Value *value = NEW(context->arena, Value);
    value->handle = handle;
    return value;
}
