// dump_hdf5 FILE ATTRIBUTE...: prints the tree of an HDF5 file as JSON, with those attributes, and
// with its numbers in hexadecimal.
#include "base/file.h"
#include "wire/hdf5.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    Context *context;
    char **words; // the file, and then the names of the attributes to print
    Text text;
} Job;

static void print_tensor(Text *text, const Tensor *tensor) {
    text_format(text, "\"element\": \"%s\", \"shape\": [", element_name(tensor->element));
    for (int axis = 0; axis < tensor->rank; axis++)
        text_format(text, "%s%" PRId64, axis ? ", " : "", tensor->sizes[axis]);
    text_append(text, "], \"data\": \"");
    const uint8_t *data = tensor->data;
    for (size_t i = 0, size = tensor_bytes(tensor); i < size; i++) {
        static const char digits[] = "0123456789abcdef";
        text_append_bytes(text, (char[]){digits[data[i] >> 4], digits[data[i] & 15]}, 2);
    }
    text_append(text, "\"");
}

static void print_attributes(Job *job, const Hdf5Object *object) {
    const char *separator = "";
    for (char **name = job->words + 1; *name; name++) {
        const Strings *strings = hdf5_strings(object, *name);
        if (!strings)
            continue;
        text_append(&job->text, separator);
        text_append_quoted(&job->text, *name);
        text_append(&job->text, ": [");
        for (size_t i = 0; i < strings->count; i++) {
            text_append(&job->text, i ? ", " : "");
            text_append_quoted(&job->text, strings->items[i]);
        }
        text_append(&job->text, "]");
        separator = ", ";
    }
}

static void print_object(Job *job, const Hdf5Object *object) {
    Text *text = &job->text;
    text_append(text, "{\"attributes\": {");
    print_attributes(job, object);
    text_append(text, "}, \"members\": [");
    for (size_t i = 0; i < object->member_names.count; i++) {
        const char *name = object->member_names.items[i];
        text_append(text, i ? ", [" : "[");
        text_append_quoted(text, name);
        text_append(text, ", ");
        print_object(job, map_get(&object->members, name));
        text_append(text, "]");
    }
    text_append(text, "], ");
    if (object->problem) {
        text_append(text, "\"problem\": ");
        text_append_quoted(text, object->problem);
    } else {
        print_tensor(text, &object->tensor);
    }
    text_append(text, "}");
}

static void dump(void *argument) {
    static const char *const unwanted[] = {NULL};
    Job *job = argument;
    job->text.arena = job->context->arena;
    print_object(job, hdf5_read(job->context, file_map(job->context, job->words[0]), unwanted));
    puts(text_string(&job->text));
}

int main(int count, char **words) {
    if (count < 2)
        return STATUS_BAD_USAGE;
    Job job = {context_create(), words + 1};
    if (!context_guard(job.context, dump, &job))
        fprintf(stderr, "%s\n", job.context->message);
    Status status = job.context->status;
    context_destroy(job.context);
    return (int)status;
}
