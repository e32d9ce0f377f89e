// write_listing MODEL OUTPUT: converts with the writer of examples/writer, which the registry
// lacks.
#include "commands/load.h"

#include <stdio.h>

extern const Format listing_format;

typedef struct {
    Context *context;
    const char *model, *output;
} Job;

static void convert(void *argument) {
    static const Options options;
    const Job *job = argument;
    Context *context = job->context;
    Pipeline pipeline = request_parse(context, &options, &listing_format).pipeline;
    Graph *graph = load_graph(load_prepare(context, &options, job->model, NULL));
    pipeline_run(&pipeline, graph, ALL_STAGES);
    listing_format.write(&(Writing){context, &options, job->output, graph, pipeline.target});
    outputs_commit(context);
}

int main(int count, char **words) {
    if (count != 3)
        return STATUS_BAD_USAGE;
    Job job = {context_create(), words[1], words[2]};
    Status status = context_guard(job.context, convert, &job) ? STATUS_DONE : job.context->status;
    if (status)
        fprintf(stderr, "%s\n", job.context->message);

    context_destroy(job.context);
    return (int)status;
}
