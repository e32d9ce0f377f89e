#include "base/mount.h"

#include "base/map.h"
#include "base/path.h"
#include "system/files.h"

#include <string.h>

// Every folder on the way keeps its whole path, so the cost is the product of these.
enum { MOST_DEPTH = 32, LONGEST_PATH = 1024 };

typedef struct Mounts {
    Map by_path;
} Mounts;

// One spelling for each path: its names, with a slash before each.
static const char *key_of(Context *context, const char *path) {
    Text key = {.arena = context->arena};
    text_append(&key, *path == '/' ? "/" : "");
    for (size_t length = 0; *path; path += length + (path[length] != '\0')) {
        length = strcspn(path, PATH_SEPARATORS);
        if (length > 1 || (length && *path != '.'))
            text_format(&key, "/%.*s", (int)length, path);
    }
    return text_string(&key);
}

Mounted *mount_find(Context *context, const char *path) {
    return context->mounts ? map_get(&context->mounts->by_path, key_of(context, path)) : NULL;
}

// What is at `path`. If that is nothing yet, it becomes a folder of `parent`, which may be NULL.
static Mounted *place_at(Context *context, Mounted *parent, const char *path) {
    Mounted *place = mount_find(context, path);
    if (place)
        return place;
    place = NEW(context->arena, Mounted);
    place->is_folder = true;
    map_put(&context->mounts->by_path, key_of(context, path), place);
    if (parent)
        PUSH(context->arena, parent->names, path_name(path));
    return place;
}

void mount_add(Context *context, const char *root, const char *relative, Mounted file) {
    if (!context->mounts) {
        context->mounts = NEW(context->arena, Mounts);
        context->mounts->by_path.arena = context->arena;
    }
    Strings names = string_split(context->arena, key_of(context, relative), '/');
    REQUIRE(context, names.count <= MOST_DEPTH && strlen(relative) <= LONGEST_PATH,
            "the archive holds a path of more than %d folders or %d bytes", MOST_DEPTH,
            LONGEST_PATH);
    const char *path = root;
    Mounted *place = place_at(context, NULL, path);
    for (size_t i = 0; i < names.count && place->is_folder; i++) {
        if (!*names.items[i] || string_equal(names.items[i], "..")) // as unzip drops it
            continue;
        path = path_join(context, path, names.items[i]);
        place = place_at(context, place, path);
    }
    REQUIRE(context, path != root && place->is_folder && !place->names.count,
            "the archive holds several things under the name '%s'", relative);
    *place = file;
}

Bytes mount_contents(Mounted *file) {
    if (!file->contents.data)
        file->contents = file->unpack(file->archive, file->entry);
    return file->contents;
}
