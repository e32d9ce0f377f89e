// Reading files, and working with paths. Returned strings live as long as the context.
//
// Outputs that are staged but not yet committed can be read under their final names, which is how
// a result is checked before it replaces anything.
#pragma once

#include "base/text.h"

// The whole file, mapped for as long as the context lives. Refuses a Git LFS pointer.
Bytes file_map(Context *context, const char *path);
bool file_exists(Context *context, const char *path);
bool folder_exists(Context *context, const char *path);
// The names in a folder, sorted.
Strings folder_list(Context *context, const char *path);
// Whether `path` leads to a file that was read.
bool file_is_input(Context *context, const char *path);

// What follows the last slash.
const char *path_name(const char *path);
// The name's ending from its last dot on, or "".
const char *path_ending(const char *path);
// Without the slashes that may end the name of a folder.
const char *path_trimmed(Context *context, const char *path);
const char *path_folder(Context *context, const char *path);
const char *path_join(Context *context, const char *folder, const char *name);
const char *path_with_ending(Context *context, const char *path, const char *ending);
// Joins a path that comes from a model. Fails if it leaves `folder`, be it through a link.
const char *path_inside(Context *context, const char *folder, const char *relative);
// The same for the folder of the file `model`. If that is a link, as in a cache of downloads, the
// path may also be a link into the folder where the model really lies.
const char *path_beside(Context *context, const char *model, const char *relative);
