// run_pass PASS FORMAT MODEL [FLAG[=VALUE]...]: prints the model's graph after that one pass of
// src/passes/pipeline.c, as it would run on the way to FORMAT.
#include "commands/load.h"
#include "formats/registry.h"
#include "ir/print.h"
#include "ops/validate.h"

#include <stdio.h>
#include <string.h>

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
        char *equals = strchr(job->words[i], '=');
        if (equals)
            *equals = '\0';
        PUSH(context->arena, options, (Option){job->words[i], equals ? equals + 1 : ""});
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
    Status status = context_guard(job.context, run_pass, &job) ? STATUS_DONE : job.context->status;
    if (status)
        fprintf(stderr, "%s\n", job.context->message);

    context_destroy(job.context);
    return (int)status;
}
