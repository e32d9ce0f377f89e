// The walk from the root group down. The parts of the format are in the folder hdf5, where file.h
// says how the work is bounded.
#include "wire/hdf5.h"

#include "wire/hdf5/attribute.h"
#include "wire/hdf5/dataset.h"
#include "wire/hdf5/group.h"

#include <string.h>

enum { MOST_DEPTH = 100 };

typedef struct {
    Hdf5File file;
    const char *const *unwanted;
    const char *complaint; // the file's, without a path
} Walk;

static Hdf5Object *object_create(Hdf5File *file, const char *path) {
    Arena *arena = file->context->arena;
    hdf5_spend(file, sizeof(Hdf5Object) + strlen(path));
    Hdf5Object *object = NEW(arena, Hdf5Object);
    *object = (Hdf5Object){.path = path,
                           .members = {.arena = arena},
                           .attributes = {.arena = arena},
                           .problem = "it is not a dataset"};
    return object;
}

// The member called `name`. A file from Windows may have backslashes where it means subgroups.
static Hdf5Object *add_member(Hdf5File *file, Hdf5Object *group, const char *name, size_t *depth) {
    Arena *arena = file->context->arena;
    Strings steps = string_split(arena, name, '\\');
    *depth += steps.count;
    REQUIRE(file->context, *depth <= MOST_DEPTH, "the HDF5 groups are nested too deeply");
    FOR_EACH (const char *, step, steps) {
        void **slot = map_slot(&group->members, bytes_of_string(step));
        if (!*slot) {
            *slot = object_create(
                file, *group->path ? string_format(arena, "%s/%s", group->path, step) : step);
            PUSH(arena, group->member_names, step);
        }
        group = *slot;
    }
    return group;
}

// An object that several links lead to is read for each of them.
static void read_object(Walk *walk, Hdf5Object *object, uint64_t address, size_t depth) {
    Hdf5File *file = &walk->file;
    if (depth) {
        hdf5_spend(file, strlen(object->path));
        file->complaint = string_format(file->scratch, "%s at %s", walk->complaint, object->path);
    }
    Hdf5Header header = hdf5_header(file, address);
    hdf5_read_attributes(file, header, &object->attributes);
    // HDF5 has no name for bfloat16, so Keras stores opaque elements and says what they are.
    bool is_bfloat16 = string_equal(hdf5_string(object, "dtype"), "bfloat16");
    object->problem = hdf5_read_dataset(file, header, is_bfloat16 ? ELEMENT_BFLOAT16 : ELEMENT_NONE,
                                        &object->tensor);
    Hdf5Links links = hdf5_links(file, header);
    FOR_EACH (Hdf5Link, link, links) {
        if (!depth && string_index(walk->unwanted, link.name) >= 0)
            continue;
        size_t inner_depth = depth;
        Hdf5Object *member = add_member(file, object, link.name, &inner_depth);
        if (link.is_hard)
            read_object(walk, member, link.address, inner_depth);
        else
            member->problem = "it is a link to another place, which is never followed";
    }
}

bool hdf5_has_signature(Bytes image) {
    return hdf5_without_user_block(image).size;
}

const Hdf5Object *hdf5_read(Context *context, Bytes image, const char *const *unwanted) {
    Walk walk = {hdf5_open(context, image), unwanted};
    walk.complaint = walk.file.complaint;
    hdf5_read_extension(&walk.file);
    Hdf5Object *root = object_create(&walk.file, "");
    read_object(&walk, root, walk.file.root, 0);
    arena_destroy(walk.file.scratch);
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
