#include "base/buffer.h"

#include <stdlib.h>

static void free_buffer(Resource *resource) {
    free(resource);
}

Buffer *buffer_create(Context *context, size_t size) {
    Buffer *buffer = size < SIZE_MAX / 2 ? malloc(sizeof *buffer + BUFFER_ALIGNMENT + size) : NULL;
    if (!buffer)
        fail_fatally(context, "out of memory (%zu bytes were needed at once)", size);
    uint8_t *start = (uint8_t *)(buffer + 1);
    *buffer = (Buffer){.size = size, .data = start + -(uintptr_t)start % BUFFER_ALIGNMENT};
    resource_adopt(context, &buffer->resource, free_buffer);
    return buffer;
}

void buffer_retain(Buffer *buffer) {
    if (buffer)
        buffer->references++;
}

void buffer_release(Buffer *buffer) {
    if (buffer && --buffer->references == 0)
        resource_release(&buffer->resource);
}

void buffer_discard(Buffer *buffer) {
    if (buffer && buffer->references == 0)
        resource_release(&buffer->resource);
}
