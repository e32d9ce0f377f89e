// transcode KIND INPUT OUTPUT: reads a file of a wire format and writes what it held, so that a
// test can put other people's libraries on both sides.
#include "base/file.h"
#include "support/sample_schema.h"
#include "wire/flex.h"
#include "wire/npy.h"
#include "wire/safetensors.h"

#include <stdio.h>

typedef struct {
    Context *context;
    const char *kind, *input, *output;
} Job;

static void write_bytes(Output *output, Bytes bytes) {
    output_write(output, bytes.data, bytes.size);
}

static void transcode(void *argument) {
    const Job *job = argument;
    Context *context = job->context;
    Arena *arena = context->arena;
    Bytes input = file_map(context, job->input);
    Output *output = output_create(context, job->output);
    if (string_equal(job->kind, "npy")) {
        Tensor tensor = npy_read(context, input);
        npy_write(output, &tensor);
    } else if (string_equal(job->kind, "npz")) {
        NamedTensors tensors = npz_read(context, input);
        npz_write(output, &tensors);
    } else if (string_equal(job->kind, "safetensors")) {
        Safetensors contents = safetensors_read(context, input);
        safetensors_write(output, &contents);
    } else if (string_equal(job->kind, "flex")) {
        Flex root = flex_decode(arena, input);
        write_bytes(output, flex_encode(arena, &root));
    } else if (string_equal(job->kind, "proto-parse")) {
        proto_write(output, SCHEMA(Sample), proto_parse(arena, SCHEMA(Sample), input));
    } else {
        Text text = {.arena = arena};
        proto_print(&text, SCHEMA(Sample), proto_decode(arena, SCHEMA(Sample), input));
        write_bytes(output, text_bytes(&text));
    }
    outputs_commit(context);
}

int main(int count, char **words) {
    if (count != 4)
        return STATUS_BAD_USAGE;
    Job job = {context_create(), words[1], words[2], words[3]};
    Status status = context_guard(job.context, transcode, &job) ? STATUS_DONE : job.context->status;
    if (status)
        fprintf(stderr, "%s\n", job.context->message);

    context_destroy(job.context);
    return (int)status;
}
