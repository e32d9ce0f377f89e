#include "codegen/compile.h"

#include "formats/c/write/writer.h"
#include "ops/rule.h"
#include "passes/pipeline.h"

typedef struct {
    double work;
    bool needs_precision;
} Survey;

static void survey_graph(Graph *graph, void *user) {
    Survey *survey = user;
    FOR_EACH_NODE (node, graph) {
        double (*cost)(const Node *) = operator_rule(node->op)->cost;
        const Type *type = &node_output(node)->type;
        if (cost && node_is_static(node))
            survey->work += cost(node);
        // Programs compute these two in float32.
        survey->needs_precision |= type->element == ELEMENT_FLOAT64 ||
                                   (type->quantization && element_bits(type->element) == 16);
    }
}

static bool is_worth_compiling(const Graph *graph) {
    Survey survey = {0};
    graph_visit((Graph *)graph, survey_graph, &survey);
    return work_is_worth_sharing(survey.work) && !survey.needs_precision;
}

typedef struct {
    const Graph *graph;
    const Program *program;
} Compilation;

static void compile(void *argument) {
    Compilation *compilation = argument;
    Graph *graph = graph_clone(compilation->graph);
    pipeline_run(&(Pipeline){graph->context, &(Options){0}, &c_format}, graph);
    compilation->program = program_create(graph, (ProgramOptions){.keeps_workspace = true});
}

const Program *graph_compile(const Graph *graph) {
    Compilation compilation = {graph};
    if (is_worth_compiling(graph))
        attempt(graph->context, compile, &compilation);
    return compilation.program;
}
