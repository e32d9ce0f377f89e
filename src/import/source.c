// The walk over a source graph.
#include "import/source.h"

#include "import/definition.h"
#include "import/state.h"

Scope *scope_create(Builder *builder, Scope *outer) {
    Scope *scope = NEW(builder->context->arena, Scope);
    *scope = (Scope){outer, builder, {.arena = builder->context->arena}};
    return scope;
}

void scope_define(Scope *scope, const char *name, Value *value) {
    map_put(&scope->values, name, value);
}

Value *scope_find(const Scope *scope, const char *name) {
    Value *value = NULL;
    for (; scope && !value; scope = scope->outer)
        value = map_get(&scope->values, name);
    return value;
}

const ImportRow *import_row_named(const ImportRow *const *tables, const char *name) {
    for (; *tables; tables++)
        for (const ImportRow *row = *tables; row->name; row++)
            if (string_equal(row->name, name))
                return row;
    return NULL;
}

static const ImportRow *definition_named(const Reading *reading, const char *name) {
    for (size_t i = reading->definitions.count; i-- > 0;)
        if (string_equal(reading->definitions.items[i]->row.name, name))
            return &reading->definitions.items[i]->row;
    return NULL;
}

const ImportRow *source_added_row(const Reading *reading, const char *operation, const char *node) {
    const ImportRow *defined = definition_named(reading, node);
    defined = defined ? defined : definition_named(reading, operation);
    if (defined)
        return defined;
    const AddedRow *added = reading->options ? reading->options->added_rows : NULL;
    for (; added; added = added->next)
        if (string_equal(added->row.name, operation) &&
            string_equal(added->format, reading->format_name))
            return &added->row;
    return NULL;
}

const ImportRow *source_row(const Reading *reading, const char *operation, const char *node) {
    const ImportRow *added = source_added_row(reading, operation, node);
    return added ? added : import_row_named(reading->operators, operation);
}

static bool is_present(const char *name) {
    return name && *name;
}

static const char *name_of(const SourceNode *node) {
    if (is_present(node->name))
        return node->name;
    return node->outputs.count && node->outputs.items[0] ? node->outputs.items[0] : "";
}

typedef enum { UNSEEN, OPEN, CLOSED } Visit;

typedef struct Step {
    SourceNode *node;
    const ImportRow *row;
    struct Step **producers; // of the inputs and then of `also_needs`; NULL where there is none
    size_t next_need;
    Visit visit;
    bool is_needed, is_added;
} Step;

typedef struct {
    Reading *reading;
    const SourceGraph *graph;
    Scope *scope;
    Arena *arena;
    Step *steps;
    Map producers, rows;
    VECTOR(Step *) stack;
} Walk;

static size_t need_count(const SourceNode *node) {
    return node->inputs.count + node->also_needs.count;
}

static const char *need_at(const SourceNode *node, size_t index) {
    return index < node->inputs.count ? node->inputs.items[index]
                                      : node->also_needs.items[index - node->inputs.count];
}

static void index_outputs(Walk *walk) {
    for (size_t i = 0; i < walk->graph->node_count; i++) {
        SourceNode *node = walk->steps[i].node = &walk->graph->nodes[i];
        for (size_t j = 0; j < node->outputs.count; j++) {
            if (!is_present(node->outputs.items[j]))
                continue;
            void **slot = map_slot(&walk->producers, bytes_of_string(node->outputs.items[j]));
            REQUIRE(walk->reading->context, !*slot, "two nodes make the tensor '%s'",
                    node->outputs.items[j]);
            *slot = &walk->steps[i];
        }
    }
}

// The step that must run to make a tensor, or NULL. A cut whose shape is given needs none.
static Step *producer_of(Walk *walk, const char *name) {
    Reading *reading = walk->reading;
    const SourceGraph *graph = walk->graph;
    if (!is_present(name) || map_get(&walk->scope->values, name))
        return NULL;
    Step *step = map_get(&walk->producers, name);
    const Shape *shape = step && !walk->scope->outer && reading_is_cut(reading, name)
                             ? reading_requested_shape(reading, name)
                             : NULL;
    if (!shape)
        return step;
    Element element = graph->element_of ? graph->element_of(graph->reader, name) : ELEMENT_NONE;
    scope_define(walk->scope, name,
                 reading_input(reading, name, element ? element : ELEMENT_FLOAT32, shape, NULL));
    return NULL;
}

static void need(Walk *walk, Step *step) {
    if (!step || step->is_needed)
        return;
    step->is_needed = true;
    PUSH(walk->arena, walk->stack, step);
}

static void mark_needed(Walk *walk, Strings wanted) {
    for (size_t i = 0; i < wanted.count; i++)
        need(walk, producer_of(walk, wanted.items[i]));
    while (walk->stack.count) {
        Step *step = walk->stack.items[--walk->stack.count];
        step->producers = NEW_ARRAY(walk->arena, Step *, need_count(step->node));
        for (size_t i = 0; i < need_count(step->node); i++) {
            step->producers[i] = producer_of(walk, need_at(step->node, i));
            need(walk, step->producers[i]);
        }
    }
}

static void note_unsupported(Reading *reading, const SourceNode *node, const char *operation) {
    reading_note_unsupported(reading, operation, name_of(node));
    if (!reading->stub)
        reading->stub = definition_stub(reading->context, node, name_of(node));
}

static void find_rows(Walk *walk) {
    const SourceGraph *graph = walk->graph;
    const ImportRow *const *tables = graph->tables ? graph->tables : walk->reading->operators;
    bool lacks_any = false;
    for (Step *step = walk->steps; step < walk->steps + graph->node_count; step++) {
        if (!step->is_needed)
            continue;
        const char *operation = step->node->operation ? step->node->operation : "";
        void **slot = map_slot(&walk->rows, bytes_of_string(operation));
        if (!*slot)
            *slot = (void *)import_row_named(tables, operation);
        step->row = source_added_row(walk->reading, operation, name_of(step->node));
        step->is_added = step->row != NULL;
        if (!step->row)
            step->row =
                *slot || !graph->fallback ? *slot : graph->fallback(graph->reader, step->node);
        if (!step->row)
            note_unsupported(walk->reading, step->node, operation);
        else if (graph->look_inside && !step->is_added)
            graph->look_inside(graph->reader, step->node);
        lacks_any |= !step->row;
    }
    if (lacks_any)
        reading_refuse_unsupported(walk->reading);
}

static Value *value_named(const Walk *walk, const char *name) {
    Value *value = scope_find(walk->scope, name);
    if (value || !walk->graph->find)
        return value;
    value = walk->graph->find(walk->graph->reader, walk->scope, name);
    if (value) {
        value = reading_name(walk->reading, name, value);
        scope_define(walk->scope, name, value);
    }
    return value;
}

static void define_outputs(const Walk *walk, const SourceNode *node, Value *results) {
    for (size_t i = 0; i < node->outputs.count; i++) {
        const char *name = node->outputs.items[i];
        Value *value = value_item(results, (int)i);
        if (is_present(name) && value && !map_get(&walk->scope->values, name))
            scope_define(walk->scope, name, reading_name(walk->reading, name, value));
    }
}

static void import_node(const Walk *walk, const Step *step) {
    Context *context = walk->reading->context;
    SourceNode *node = step->node;
    context->location.node = name_of(node);
    context->location.operation = node->operation;
    Import import = {.context = context,
                     .builder = walk->scope->builder,
                     .reading = walk->reading,
                     .scope = walk->scope,
                     .reader = walk->graph->reader,
                     .row = step->row,
                     .variant = step->row->variant,
                     .node = node,
                     .inputs = NEW_ARRAY(context->arena, Value *, node->inputs.count),
                     .input_count = checked_int(context, (int64_t)node->inputs.count),
                     .output_count = checked_int(context, (int64_t)node->outputs.count),
                     .graph = walk->graph,
                     .is_added = step->is_added};
    for (size_t i = 0; i < need_count(node); i++) {
        const char *name = need_at(node, i);
        Value *value = is_present(name) ? value_named(walk, name) : NULL;
        if (i >= node->inputs.count)
            continue;
        REQUIRE(context, value || !step->producers[i],
                "it reads '%s', an output of %s that nnferry can't compute", name,
                step->producers[i]->node->operation);
        REQUIRE(context, value || !is_present(name),
                "it reads '%s', which nothing in the model makes", name);
        import.inputs[i] = value;
    }
    import.builder->provenance = provenance_create(context, name_of(node), node->operation);
    Value *results = (walk->graph->around ? walk->graph->around : step->row->import)(&import);
    for (size_t i = 0; i < node->attributes.count; i++)
        if (!node->attributes.items[i].was_read)
            fail_firmly(
                context,
                "nnferry doesn't understand its attribute '%s', which may change the result",
                node->attributes.items[i].name);
    define_outputs(walk, node, results);
    walk->reading->source_node_count++;
}

// Imports `root` after all that it depends on, so that a sorted file keeps its order.
static void import_from(Walk *walk, Step *root) {
    root->visit = OPEN;
    PUSH(walk->arena, walk->stack, root);
    while (walk->stack.count) {
        Step *step = walk->stack.items[walk->stack.count - 1];
        if (step->next_need == need_count(step->node)) {
            import_node(walk, step);
            step->visit = CLOSED;
            walk->stack.count--;
            continue;
        }
        Step *producer = step->producers[step->next_need++];
        if (!producer || producer->visit == CLOSED)
            continue;
        if (producer->visit == OPEN) {
            Context *context = walk->reading->context;
            context->location = (Location){context->location.file};
            fail(context,
                 "the graph has a cycle through the node '%s' (%s), so the file is damaged",
                 name_of(producer->node), producer->node->operation);
        }
        producer->visit = OPEN;
        PUSH(walk->arena, walk->stack, producer);
    }
}

Values source_import(Reading *reading, const SourceGraph *graph, Scope *scope, Strings wanted) {
    Context *context = reading->context;
    Arena *arena = arena_create(context);
    Walk walk = {reading, graph,  scope, arena, NEW_ARRAY(arena, Step, graph->node_count),
                 {arena}, {arena}};
    Location location = context->location;
    const Provenance *provenance = scope->builder->provenance;
    index_outputs(&walk);
    mark_needed(&walk, wanted);
    find_rows(&walk);
    for (Step *step = walk.steps; step < walk.steps + graph->node_count; step++)
        if (step->is_needed && step->visit == UNSEEN)
            import_from(&walk, step);
    context->location = location;
    scope->builder->provenance = provenance;

    Values values = {0};
    for (size_t i = 0; i < wanted.count; i++) {
        const char *name = wanted.items[i] ? wanted.items[i] : "";
        Value *value = value_named(&walk, name);
        if (!value) {
            Strings ends = source_loose_ends(context, graph);
            REQUIRE(context, !map_get(&walk.producers, name),
                    "nnferry can't compute the tensor '%s'; choose another with --output", name);
            fail(context, "the model has no tensor called '%s'; those that nothing uses are: %s",
                 name, string_join(arena, ends.items, ends.count));
        }
        PUSH(context->arena, values, value);
    }
    arena_destroy(arena);
    return values;
}

void source_import_state(Reading *reading, const SourceGraph *graph, Scope *scope) {
    for (Strings pending; (pending = reading_pending_state(reading)).count;)
        reading_complete_state(reading, source_import(reading, graph, scope, pending));
}

void source_import_model(Reading *reading, const SourceGraph *graph, Scope *scope,
                         Strings outputs) {
    Strings names = reading->outputs.count ? reading->outputs : outputs;
    Values values = source_import(reading, graph, scope, names);
    source_import_state(reading, graph, scope);
    reading_finish(reading, values.items, names.items, names.count);
}

Strings source_loose_ends(Context *context, const SourceGraph *graph) {
    Map used = {.arena = arena_create(context)};
    const SourceNode *end = graph->node_count ? graph->nodes + graph->node_count : graph->nodes;
    for (const SourceNode *node = graph->nodes; node != end; node++)
        for (size_t i = 0; i < need_count(node); i++)
            if (is_present(need_at(node, i)))
                map_put(&used, need_at(node, i), node);
    Strings ends = {0};
    for (const SourceNode *node = graph->nodes; node != end; node++)
        for (size_t i = 0; i < node->outputs.count; i++)
            if (is_present(node->outputs.items[i]) && !map_get(&used, node->outputs.items[i]))
                PUSH(context->arena, ends, node->outputs.items[i]);
    arena_destroy(used.arena);
    return ends;
}
