// Memory that is given back all at once, and growing arrays inside it.
// Running out of memory is a failure, so no result needs checking.
#pragma once

#include "base/context.h"

// An arena ends with its context, or earlier by arena_destroy.
Arena *arena_create(Context *context);
void arena_destroy(Arena *arena);
// Forgets every allocation, keeping a block for the next ones.
void arena_reset(Arena *arena);
Context *arena_context(const Arena *arena);

// Zeroed, aligned for any scalar type, and never NULL.
void *arena_allocate(Arena *arena, size_t count, size_t size);
void *arena_copy(Arena *arena, const void *data, size_t count, size_t size);

// At least `size` bytes of zeroes, which last as long as the context and are never written.
const void *shared_zeroes(Context *context, size_t size);

#define NEW(arena, Type) ((Type *)arena_allocate(arena, 1, sizeof(Type)))
#define NEW_ARRAY(arena, Type, count) ((Type *)arena_allocate(arena, (size_t)(count), sizeof(Type)))
#define COPY_ARRAY(arena, Type, data, count)                                                       \
    ((Type *)arena_copy(arena, data, (size_t)(count), sizeof(Type)))

// A growing array; all zeroes is empty. Growing moves the items but keeps the old ones readable.
#define VECTOR(Type)                                                                               \
    struct {                                                                                       \
        Type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

// Appends to a VECTOR, which is evaluated more than once. The item must not push to it as well.
#define PUSH(arena, vector, ...)                                                                   \
    do {                                                                                           \
        if ((vector).count == (vector).capacity)                                                   \
            (vector).items =                                                                       \
                arena_grow(arena, (vector).items, &(vector).capacity, sizeof *(vector).items);     \
        (vector).items[(vector).count] = (__VA_ARGS__);                                            \
        (vector).count++;                                                                          \
    } while (0)

// Appends each of `count` items.
#define PUSH_ALL(arena, vector, source, count)                                                     \
    for (size_t pushed = 0; pushed < (size_t)(count); pushed++)                                    \
    PUSH(arena, vector, (source)[pushed])

// Loops over a VECTOR, and over what the loop appends to it. `item` is each item in turn, or for
// FOR_EACH_ITEM a pointer to it.
#define FOR_EACH(Type, item, vector) FOR_EACH_TAKING(Type item, item, vector, )
#define FOR_EACH_ITEM(Type, item, vector) FOR_EACH_TAKING(Type *item, item, vector, &)
#define FOR_EACH_TAKING(declaration, item, vector, take)                                           \
    for (size_t item##_place = 0, item##_goes = 1; item##_goes; item##_goes = 0)                   \
        for (declaration; item##_place < (vector).count &&                                         \
                          ((item) = take(vector).items[item##_place++], true);)

void *arena_grow(Arena *arena, const void *items, size_t *capacity, size_t size);
