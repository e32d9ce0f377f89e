// Dropping unused steps, and giving unique names that stay close to the source's.
#include "base/namer.h"
#include "formats/onnx/write/writer.h"

enum { MOST_SOURCES_SEARCHED = 6 };

typedef VECTOR(Step *) Steps;

// Keeps the used steps of `scope`, and lists them, with those of their subgraphs, last first.
static void sweep(Arena *arena, Scope *scope, Steps *kept) {
    for (size_t i = 0; i < scope->outputs.count; i++)
        scope->outputs.items[i]->is_used = true;
    size_t first_kept = scope->steps.count;
    for (size_t i = scope->steps.count; i-- > 0;) {
        Step *step = scope->steps.items[i];
        bool is_used = false;
        for (size_t j = 0; j < step->outputs.count; j++)
            is_used |= step->outputs.items[j]->is_used;
        if (!is_used)
            continue;
        for (size_t j = 0; j < step->inputs.count; j++)
            if (step->inputs.items[j])
                step->inputs.items[j]->is_used = true;
        for (int j = 0; j < MAX_SUBGRAPHS && step->subgraphs[j]; j++)
            sweep(arena, step->subgraphs[j], kept);
        scope->steps.items[--first_kept] = step;
        PUSH(arena, *kept, step);
    }
    if (first_kept) {
        scope->steps.items += first_kept;
        scope->steps.count -= first_kept;
    }
}

// Gives the edge the name that it wants, if that is free. Only a `fallback` makes sure that it has
// a name afterwards.
static void name_edge(Namer *names, Edge *edge, const char *fallback) {
    bool wants_name = edge->name && *edge->name;
    if (edge->is_named || (!fallback && (!wants_name || !namer_is_free(names, edge->name))))
        return;
    edge->name = namer_take(names, wants_name ? edge->name : fallback);
    edge->is_named = true;
}

static void name_edges_of(Namer *names, Step *step, bool is_last_round) {
    const char *stem = step->proto.name;
    for (size_t i = 0; i < step->inputs.count; i++) {
        Edge *edge = step->inputs.items[i];
        if (edge && edge->constant && !edge->is_named)
            name_edge(names, edge,
                      is_last_round ? string_format(names->arena, "%s_input_%zu", stem, i) : NULL);
    }
    for (size_t i = 0; i < step->outputs.count; i++)
        if (!step->outputs.items[i]->is_named)
            name_edge(names, step->outputs.items[i],
                      is_last_round ? string_format(names->arena, "%s_output", stem) : NULL);
    for (int i = 0; i < MAX_SUBGRAPHS && step->subgraphs[i]; i++)
        for (size_t j = 0; j < step->subgraphs[i]->inputs.count; j++)
            name_edge(names, step->subgraphs[i]->inputs.items[j], is_last_round ? "carried" : NULL);
}

// The name of a source layer that had the step's own operator.
static const char *name_of_same_kind(const Provenance *source, const char *operation, int depth) {
    if (!source || depth == MOST_SOURCES_SEARCHED)
        return NULL;
    if (!source->first)
        return string_equal(source->operation, operation) ? source->name : NULL;
    const char *name = name_of_same_kind(source->first, operation, depth + 1);
    return name ? name : name_of_same_kind(source->second, operation, depth + 1);
}

static bool only_assists(const Step *step) {
    static const char *const assistants[] = {
        "QuantizeLinear", "DequantizeLinear", "Transpose", "Reshape", "Cast", "Shape", NULL};
    return string_index(assistants, step->proto.op_type) >= 0;
}

// Several steps may come from one source layer. Its name goes to the one that is most like it.
typedef enum { CLAIM_SAME_KIND, CLAIM_COMPUTES, CLAIM_ANY, CLAIM_NONE } Claim;

static void name_step(Namer *names, Step *step, Claim claim) {
    const char *operation = step->proto.op_type;
    const char *source = step->node && step->node->provenance ? node_name(step->node) : "";
    const char *wanted_name = step->wanted_name ? step->wanted_name : source;
    if (claim == CLAIM_SAME_KIND && !step->wanted_name)
        wanted_name = step->node ? name_of_same_kind(step->node->provenance, operation, 0) : NULL;
    if (claim == CLAIM_NONE)
        step->proto.name = namer_take(
            names, *source ? string_format(names->arena, "%s/%s", source, operation) : operation);
    else if (wanted_name && *wanted_name && namer_is_free(names, wanted_name) &&
             (claim != CLAIM_COMPUTES || !only_assists(step)))
        step->proto.name = namer_take(names, wanted_name);
}

void onnx_settle_names(Writer *writer, Scope *main, Writing *writing) {
    Steps steps = {0};
    sweep(writer->arena, main, &steps);

    Namer step_names = namer_create(writer->arena);
    for (int claim = CLAIM_SAME_KIND; claim <= CLAIM_NONE; claim++)
        for (size_t i = steps.count; i-- > 0;)
            if (!steps.items[i]->proto.name)
                name_step(&step_names, steps.items[i], (Claim)claim);

    Namer edge_names = namer_create(writer->arena);
    for (size_t i = 0; i < main->inputs.count; i++)
        name_edge(&edge_names, main->inputs.items[i], "input");
    for (size_t i = 0; i < main->outputs.count; i++)
        name_edge(&edge_names, main->outputs.items[i], "output");
    for (int round = 0; round < 2; round++)
        for (size_t i = steps.count; i-- > 0;)
            name_edges_of(&edge_names, steps.items[i], round == 1);

    for (size_t i = 0; i < onnx_file(writer)->defined.count; i++) {
        Value *value = onnx_file(writer)->defined.items[i];
        const Edge *edge = export_handle(writer, value);
        value->name = edge->is_named ? edge->name : NULL;
    }
    writing->operator_count = (int)steps.count;
    writing->transpose_count = 0;
    for (size_t i = 0; i < steps.count; i++)
        writing->transpose_count += string_equal(steps.items[i]->proto.op_type, "Transpose");
}
