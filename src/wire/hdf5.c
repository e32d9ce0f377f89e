// libhdf5 crashes or spins on many a damaged file. So it runs in a process of its own, and the tree
// is built here from what that sends.
#include "wire/hdf5.h"

#include "base/isolation.h"
#include "wire/cursor.h"
#include "wire/hdf5_walk.h"
#include "wire/zip.h"

#include <string.h>

enum { LEAST_SECONDS = 2, BYTES_A_SECOND = 1 << 20, MOST_SECONDS = 3600 };

static const char damaged[] = "the HDF5 data is damaged, and libhdf5 can't get through it";

static Hdf5Object *object_create(Arena *arena, const char *path) {
    Hdf5Object *object = NEW(arena, Hdf5Object);
    *object = (Hdf5Object){.path = path,
                           .members = {.arena = arena},
                           .attributes = {.arena = arena},
                           .problem = "it is not a dataset"};
    return object;
}

// The member called `name`. A file from Windows may have backslashes where it means subgroups.
static Hdf5Object *add_member(Arena *arena, Hdf5Object *group, const char *name, size_t *depth) {
    Strings steps = string_split(arena, name, '\\');
    *depth += MAXIMUM(steps.count, 1);
    REQUIRE(arena_context(arena), *depth <= HDF5_MOST_DEPTH,
            "the HDF5 groups are nested too deeply");
    FOR_EACH (const char *, step, steps) {
        void **slot = map_slot(&group->members, bytes_of_string(step));
        if (!*slot) {
            *slot = object_create(
                arena, *group->path ? string_format(arena, "%s/%s", group->path, step) : step);
            PUSH(arena, group->member_names, step);
        }
        group = *slot;
    }
    return group;
}

static const Strings *strings_of(Context *context, Bytes contents) {
    Strings *strings = NEW(context->arena, Strings);
    for (Cursor cursor = {context, contents, damaged}; cursor.rest.size;) {
        size_t length = strnlen((const char *)cursor.rest.data, cursor.rest.size);
        PUSH(context->arena, *strings, (const char *)cursor_take(&cursor, length + 1).data);
    }
    return strings;
}

static Tensor tensor_of(Context *context, Bytes image, Bytes contents, const char *path) {
    Hdf5Dataset dataset;
    Cursor cursor = {context, contents, damaged};
    memcpy(&dataset, cursor_take(&cursor, sizeof dataset).data, sizeof dataset);
    cursor_require(&cursor, dataset.element > ELEMENT_NONE && dataset.element < ELEMENT_COUNT);
    contents = dataset.offset ? bytes_slice(context, image, dataset.offset, dataset.size, path)
                              : cursor.rest;
    return tensor_borrow(context, (Element)dataset.element, dataset.rank, dataset.sizes, contents);
}

// Takes the records of one object, up to the one that closes it.
static void take_object(Context *context, Bytes image, Cursor *records, Hdf5Object *object,
                        size_t depth) {
    for (;;) {
        uint64_t kind = cursor_take_number(records, sizeof(uint64_t));
        const char *name = string_from_bytes(
            context->arena, cursor_take(records, cursor_take_number(records, sizeof(uint64_t))));
        Bytes contents = cursor_take(records, cursor_take_number(records, sizeof(uint64_t)));
        if (kind == RECORD_OPEN) {
            size_t inner_depth = depth;
            Hdf5Object *member = add_member(context->arena, object, name, &inner_depth);
            take_object(context, image, records, member, inner_depth);
        } else if (kind == RECORD_ATTRIBUTE) {
            map_put(&object->attributes, name, strings_of(context, contents));
        } else if (kind == RECORD_PROBLEM) {
            object->problem = name;
        } else if (kind == RECORD_DATASET) {
            object->tensor = tensor_of(context, image, contents, object->path);
            object->problem = NULL;
        } else {
            return;
        }
    }
}

bool hdf5_has_signature(Bytes image) {
    return bytes_start_with(image, "\x89HDF\r\n\x1a\n");
}

const Hdf5Object *hdf5_read(Context *context, Bytes image, const char *const *unwanted) {
    REQUIRE(context, hdf5_has_signature(image), "the weights are not an HDF5 file");
    Hdf5Request request = {context, hdf5_library_load(context), image, unwanted};
    Isolation isolation = {
        .work = hdf5_walk,
        .argument = &request,
        .seconds = (unsigned)MINIMUM(LEAST_SECONDS + image.size / BYTES_A_SECOND, MOST_SECONDS),
        .memory = ZIP_FREE_BYTES + ZIP_MAX_RATIO * (uint64_t)image.size,
        .crash_message = damaged};
    Cursor records = {context, run_isolated(context, &isolation), damaged};
    Hdf5Object *root = object_create(context->arena, "");
    take_object(context, image, &records, root, 0);
    return root;
}

const Hdf5Object *hdf5_find(const Hdf5Object *group, const char *path) {
    while (group && *path) {
        size_t size = strcspn(path, "/\\");
        if (size)
            group = map_find(&group->members, (Bytes){(const uint8_t *)path, size});
        path += size + (path[size] != 0);
    }
    return group;
}

const Strings *hdf5_strings(const Hdf5Object *object, const char *attribute) {
    return object ? map_get(&object->attributes, attribute) : NULL;
}

const char *hdf5_string(const Hdf5Object *object, const char *attribute) {
    const Strings *strings = hdf5_strings(object, attribute);
    return strings && strings->count == 1 ? strings->items[0] : NULL;
}
