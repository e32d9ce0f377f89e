// Reads each HDF5 file over and over on a thread of its own, and prints how each ended: with the
// number of bytes in its datasets, of which so many are borrowed, or with the failure.
#include "base/file.h"
#include "wire/hdf5.h"

#include <pthread.h>
#include <stdio.h>

enum { ROUNDS = 20, MOST_FILES = 8 };

typedef struct {
    const char *path;
    Context *context;
    Bytes image;
    size_t bytes, borrowed;
} Job;

static void count_bytes(Job *job, const Hdf5Object *object) {
    if (!object->problem) {
        job->bytes += tensor_bytes(&object->tensor);
        if ((uintptr_t)object->tensor.data - (uintptr_t)job->image.data < job->image.size)
            job->borrowed += tensor_bytes(&object->tensor);
    }
    for (size_t i = 0; i < object->member_names.count; i++)
        count_bytes(job, hdf5_find(object, object->member_names.items[i]));
}

static void read_once(void *argument) {
    static const char *const unwanted[] = {NULL};
    Job *job = argument;
    job->bytes = job->borrowed = 0;
    job->image = file_map(job->context, job->path);
    count_bytes(job, hdf5_read(job->context, job->image, unwanted));
}

static void *read_often(void *argument) {
    Job *job = argument;
    for (int round = 0; round < ROUNDS; round++) {
        job->context = context_create();
        if (!context_guard(job->context, read_once, job))
            printf("%s\n", job->context->message);
        else
            printf("%zu bytes, %zu borrowed\n", job->bytes, job->borrowed);
        context_destroy(job->context);
    }
    return NULL;
}

int main(int count, char **words) {
    Job jobs[MOST_FILES];
    pthread_t threads[MOST_FILES];
    if (count - 1 > MOST_FILES)
        return STATUS_BAD_USAGE;
    for (int i = 0; i < count - 1; i++) {
        jobs[i] = (Job){words[i + 1]};
        if (pthread_create(&threads[i], NULL, read_often, &jobs[i]))
            return STATUS_BAD_USAGE;
    }
    for (int i = 0; i < count - 1; i++)
        pthread_join(threads[i], NULL);
    return STATUS_DONE;
}
