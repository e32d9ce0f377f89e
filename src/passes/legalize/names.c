#include "passes/legalize/names.h"

#include "base/namer.h"
#include "build/builder.h"
#include "ir/state.h"

typedef struct {
    Context *context;
    Namer names;
    const Graph *outermost;
} Naming;

static void separate_outputs(Graph *graph, void *user) {
    Naming *naming = user;
    Builder builder = builder_for(graph);
    bool *is_output = NEW_ARRAY(naming->names.taken.arena, bool, graph->value_count);
    for (int i = 0; i < graph_output_count(graph); i++) {
        Value *value = graph_output(graph, i);
        bool needs_own = !value->producer || is_output[value->id];
        is_output[value->id] = true;
        if (needs_own)
            node_set_input(graph->result, i, BUILD(&builder, OP_IDENTITY, value));
    }
}

static bool is_unnamed(const char *name) {
    return !name || !*name;
}

// Values that have a name come first, so that they keep it. The later of two that share one is the
// source's own value rather than a step towards it.
static void name_inner_values(Graph *graph, void *user) {
    Naming *naming = user;
    bool is_outermost = graph == naming->outermost;
    for (int unnamed = 0; unnamed < 2; unnamed++) {
        for (const Node *node = graph->last; node; node = node->previous) {
            FOR_EACH_RESULT (value, node) {
                if (is_unnamed(value->name) != unnamed || (is_outermost && value_is_output(value)))
                    continue;
                const char *layer = node->provenance ? node_name(node) : "";
                value->name = namer_take(&naming->names,
                                         !unnamed ? value->name
                                                  : string_format(naming->context->arena, "%s%s%s",
                                                                  layer, *layer ? "/" : "",
                                                                  operators[node->op].name));
            }
        }
    }
    for (size_t i = 0; i < graph->inputs.count && !is_outermost; i++) {
        Value *input = graph->inputs.items[i];
        input->name =
            namer_take(&naming->names, is_unnamed(input->name) ? "argument" : input->name);
    }
    FOR_EACH (Value *, constant, graph->constants)
        constant->name =
            namer_take(&naming->names, is_unnamed(constant->name) ? "constant" : constant->name);
}

static const char *interface_name(Naming *naming, const char *wanted, const char *fallback) {
    const char *name = namer_take(&naming->names, is_unnamed(wanted) ? fallback : wanted);
    if (!is_unnamed(wanted) && name != wanted)
        notice(naming->context,
               "two inputs or outputs are called '%s', so the later one is now '%s'", wanted, name);
    return name;
}

bool output_is_namesake_input(const Value *output) {
    const Node *identity = value_made_by(output, OP_IDENTITY);
    return identity && value_is_input(node_input(identity, 0)) &&
           string_equal(node_input(identity, 0)->name, output->name);
}

void graph_assign_names(Graph *graph, bool lets_inputs_through) {
    Naming naming = {graph->context, namer_create(arena_create(graph->context)), graph};
    naming.names.arena = graph->context->arena;
    graph_sweep(graph);
    graph_visit(graph, separate_outputs, &naming);
    for (size_t i = 0; i < graph_own_input_count(graph); i++)
        graph->inputs.items[i]->name =
            interface_name(&naming, graph->inputs.items[i]->name, "input");
    for (int i = 0; i < graph_own_output_count(graph); i++) {
        Value *output = graph_output(graph, i);
        output->name = graph->output_names.items[i];
        if (!lets_inputs_through || !output_is_namesake_input(output))
            output->name = graph->output_names.items[i] =
                interface_name(&naming, output->name, "output");
    }
    for (size_t i = 0; i < graph->state.count; i++) {
        const char **after = &graph->output_names.items[(size_t)graph_own_output_count(graph) + i];
        state_before(graph, i)->name = namer_take(&naming.names, graph->state.items[i].name);
        state_after(graph, i)->name = *after = namer_take(&naming.names, *after);
    }
    graph_visit(graph, name_inner_values, &naming);
    arena_destroy(naming.names.taken.arena);
}
