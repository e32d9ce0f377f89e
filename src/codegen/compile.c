#include "codegen/compile.h"

#include "codegen/target.h"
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
    const Tensor *inputs;
    bool is_required;
    const Program *program;
} Compilation;

static void compile(void *argument) {
    Compilation *compilation = argument;
    Context *context = compilation->graph->context;
    size_t count = compilation->graph->inputs.count;
    Shape *shapes = NEW_ARRAY(context->arena, Shape, count);
    for (size_t i = 0; i < count; i++)
        shapes[i] = type_of_tensor(&compilation->inputs[i]).shape;
    Graph *graph = graph_specialized(compilation->graph, shapes);
    if (!compilation->is_required && !is_worth_compiling(graph))
        return;
    Pipeline pipeline = pipeline_for(context, program_target(context, (ProgramForms){0}), false);
    pipeline.exposes_noise = false; // such a model is left to the interpreter
    pipeline_run(&pipeline, graph, ALL_STAGES);
    compilation->program =
        program_create(graph, (ProgramOptions){processor_of_host(), .keeps_workspace = true});
}

const Program *graph_compile(const Graph *graph, const Tensor *inputs, bool is_required) {
    Compilation compilation = {graph, inputs, is_required};
    if (!attempt(graph->context, compile, &compilation) && is_required)
        fail_again(graph->context);
    return compilation.program;
}
