// An If whose branches give different ranks, as PyTorch writes for squeezing a free size.
//
// Every value of the graph has one rank, so such branches can't meet again where ONNX has them
// meet. The rest of the graph is built once in each branch instead, and they meet at its outputs.
// Usually the rest makes sense at only one of the ranks, and the other branch is a Fail.
#include "formats/onnx/read/reader.h"

typedef struct {
    OnnxReader *reader;
    const SourceGraph *graph;
    Scope *scope;
    Strings wanted;
    Values results;
} Body;

typedef struct {
    const Body *body;
    Import *branching; // the If
    Values results[2];
} Fork;

int onnx_first_unlike_rank(Values a, Values b) {
    for (size_t i = 0; i < MINIMUM(a.count, b.count); i++)
        if (value_rank(a.items[i]) != value_rank(b.items[i]))
            return (int)i;
    return -1;
}

static void import_body(void *argument) {
    Body *body = argument;
    body->results =
        source_import(body->reader->file->reading, body->graph, body->scope, body->wanted);
}

// A scope for `branch` with what has been built so far, so that it is not built again.
static Scope *continued_scope(const Body *body, Builder *branch) {
    Scope *scope = scope_create(branch, body->scope);
    for (size_t i = 0; i < body->graph->node_count; i++) {
        Strings names = body->graph->nodes[i].outputs;
        for (size_t j = 0; j < names.count; j++) {
            Value *value = map_get(&body->scope->values, names.items[j]);
            if (value)
                scope_define(scope, names.items[j], value);
        }
    }
    return scope;
}

static Value *build_rest(Builder *branch, bool is_then, void *user) {
    Fork *fork = user;
    const Body *body = fork->body;
    Context *context = branch->context;
    Import *branching = fork->branching;
    Strings names = branching->node->outputs;
    Values given = onnx_inline(branching, branch, onnx_branch(branching, is_then), (Values){0});
    Scope *scope = continued_scope(body, branch);
    for (size_t i = 0; i < MINIMUM(names.count, given.count); i++)
        if (*names.items[i])
            scope_define(scope, names.items[i], given.items[i]);

    onnx_count_inlined(body->reader->file, body->graph->node_count);
    Values results = onnx_import_graph(body->reader, body->graph, scope, body->wanted);
    fork->results[is_then] = results;
    int unlike = onnx_first_unlike_rank(fork->results[0], fork->results[1]);
    if (unlike >= 0)
        fail_firmly(context,
                    "the rank of '%s' depends on which branch is taken; if a free size decides "
                    "that, fix it with --shape",
                    body->wanted.items[unlike]);
    return value_bundle(context, results.items, (int)results.count);
}

Values onnx_import_graph(OnnxReader *reader, const SourceGraph *graph, Scope *scope,
                         Strings wanted) {
    // Half of what subgraphs may nest, so that the limit is not mistaken for a senseless branch.
    enum { DEEPEST_FORK = MAX_GRAPH_DEPTH / 2 };
    Builder *builder = scope->builder;
    Context *context = builder->context;
    Location location = context->location;
    const Provenance *provenance = builder->provenance;
    Body body = {reader, graph, scope, wanted};
    if (attempt(context, import_body, &body))
        return body.results;
    Fork fork = {&body, reader->fork};
    if (!fork.branching)
        fail_again(context);
    reader->fork = NULL;
    if (builder->depth >= DEEPEST_FORK)
        fail_firmly(context,
                    "its branches give different ranks, as do those of many before it; if free "
                    "sizes decide between them, fix those with --shape");
    Value *results = build_if(builder, import_input(fork.branching, 0), build_rest, &fork);
    for (size_t i = 0; i < wanted.count; i++)
        PUSH(context->arena, body.results, value_item(results, (int)i));
    context->location = location;
    builder->provenance = provenance;
    return body.results;
}
