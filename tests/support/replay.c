// Stands in for libFuzzer: runs a fuzz target once on each file that is named.
#include "base/file.h"
#include "support/fuzzing.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    Context *context;
    const char *path;
} Replay;

static void replay(void *argument) {
    const Replay *job = argument;
    Bytes bytes = file_map(job->context, job->path);
    // A copy of its own size lets the sanitizer see a read past the end.
    LLVMFuzzerTestOneInput(COPY_ARRAY(job->context->arena, uint8_t, bytes.data, bytes.size),
                           bytes.size);
}

int main(int count, char **words) {
    for (int i = 1; i < count; i++) {
        Replay job = {context_create(), words[i]};
        bool was_read = job.context && context_guard(job.context, replay, &job);
        if (!was_read)
            fprintf(stderr, "%s\n", job.context ? job.context->message : "out of memory");
        context_destroy(job.context);
        if (!was_read)
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
