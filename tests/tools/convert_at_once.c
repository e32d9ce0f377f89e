// Runs conversions at once, each on a thread of its own, through the public header alone:
//
//     tool_convert_at_once MODEL OUTPUT [FLAG=VALUE]... , MODEL OUTPUT ...
//
// It prints a line for each, in order: the status, and the first line of the error. An output that
// ends with .svg is drawn instead.
#include "nnferry.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { MOST_JOBS = 256 };

typedef struct {
    char **words; // up to a NULL
    pthread_barrier_t *start;
    pthread_t thread;
    nnf_job *job;
    nnf_status status;
} Conversion;

static void *convert(void *argument) {
    Conversion *conversion = argument;
    const char *model = conversion->words[0], *output = conversion->words[1];
    pthread_barrier_wait(conversion->start);
    nnf_job *job = conversion->job = nnf_job_create();
    for (char **flag = conversion->words + 2; *flag && !conversion->status; flag++) {
        const char *name = strsep(flag, "=");
        conversion->status = nnf_job_set(job, name, *flag);
    }
    if (!conversion->status)
        conversion->status = strstr(output, ".svg") ? nnf_view(job, model, NULL, output)
                                                    : nnf_convert(job, model, output);
    return NULL;
}

int main(int count, char **words) {
    Conversion conversions[MOST_JOBS];
    pthread_barrier_t start;
    unsigned total = 0;
    words[0] = NULL;
    for (int i = 1; i < count && total < MOST_JOBS; i++) {
        if (strcmp(words[i], ",") == 0)
            words[i] = NULL;
        else if (!words[i - 1])
            conversions[total++] = (Conversion){words + i, &start};
    }
    if (pthread_barrier_init(&start, NULL, total))
        return NNF_BAD_USAGE;
    for (unsigned i = 0; i < total; i++)
        if (pthread_create(&conversions[i].thread, NULL, convert, &conversions[i]))
            return NNF_BAD_USAGE;
    for (unsigned i = 0; i < total; i++) {
        pthread_join(conversions[i].thread, NULL);
        const char *error = nnf_job_error(conversions[i].job);
        printf("%d %.*s\n", conversions[i].status, (int)strcspn(error, "\n"), error);
        nnf_job_destroy(conversions[i].job);
    }
    return NNF_OK;
}
