// run_pass PASS FORMAT MODEL [FLAG[=VALUE]...]: prints the model's graph after that one pass of
// src/passes/pipeline.c, as it would run on the way to FORMAT.
#include "commands/load.h"
#include "formats/registry.h"
#include "ir/print.h"
#include "ops/validate.h"

#include <stdio.h>

enum { PASS = 1, FORMAT, MODEL, FIRST_FLAG };

typedef struct {
    Context *context;
    int count;
    char **words;
} Job;

static void run_pass(void *argument) {
    const Job *job = argument;
    Context *context = job->context;
    Options options = {0};
    for (int i = FIRST_FLAG; i < job->count; i++) {
        Strings parts = string_split(context->arena, job->words[i], '=');
        PUSH(context->arena, options,
             (Option){parts.items[0], parts.count > 1 ? parts.items[1] : ""});
    }
    Request request =
        request_parse(context, &options, format_writer_named(context, job->words[FORMAT]));
    Graph *graph = load_graph(load_prepare(context, &options, job->words[MODEL], NULL));
    pipeline_run_pass(&request.pipeline, graph, job->words[PASS]);
    graph_validate(graph);
    Text text = {.arena = context->arena};
    graph_print(&text, graph, NULL);
    fputs(text_string(&text), stdout);
}

int main(int count, char **words) {
    if (count < FIRST_FLAG)
        return STATUS_BAD_USAGE;
    Job job = {context_create(), count, words};
    if (!context_guard(job.context, run_pass, &job))
        fprintf(stderr, "%s\n", job.context->message);
    Status status = job.context->status;
    context_destroy(job.context);
    return (int)status;
}
