#include "base/file.h"

#include "base/output.h"
#include "base/sanitizer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct InputFile {
    Resource resource;
    struct InputFile *next;
    dev_t device;
    ino_t inode;
    Bytes bytes;
    bool is_staged;
} InputFile;

static void unmap(Resource *resource) {
    InputFile *file = (InputFile *)resource;
    if (file->bytes.size)
        munmap((void *)file->bytes.data, file->bytes.size);
}

static InputFile *find_input(const Context *context, const struct stat *status) {
    InputFile *file = context->input_files;
    while (file && (file->device != status->st_dev || file->inode != status->st_ino))
        file = file->next;
    return file;
}

enum { NOT_A_REGULAR_FILE = -1 };

// Maps an open file, unless it is mapped already. Returns the number of the error, or 0.
static int map_descriptor(Context *context, int descriptor, InputFile **file) {
    struct stat status;
    if (fstat(descriptor, &status))
        return errno;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? EISDIR : NOT_A_REGULAR_FILE;
    InputFile *known = find_input(context, &status);
    if (known) {
        *file = known;
        return 0;
    }
    size_t size = (size_t)status.st_size;
    const void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    if (data == MAP_FAILED)
        return errno;
    **file = (InputFile){.next = context->input_files,
                         .device = status.st_dev,
                         .inode = status.st_ino,
                         .bytes = {data, size}};
    context->input_files = *file;
    resource_adopt(context, &(*file)->resource, unmap);
    return 0;
}

// What the system runs short of says nothing about the file.
static _Noreturn void fail_to_read(Context *context, const char *path, int error) {
    const char *cause = error == NOT_A_REGULAR_FILE ? "it is not a regular file"
                        : error == EISDIR           ? "it is a folder"
                                                    : strerror(error);
    if (error == ENOMEM || error == EMFILE || error == ENFILE)
        fail_fatally(context, "can't read '%s': %s", path, cause);
    fail(context, "can't read '%s': %s", path, cause);
}

Bytes file_map(Context *context, const char *path) {
    InputFile *file = NEW(context->arena, InputFile);
    int staged = output_staged_descriptor(context, path);
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    int descriptor = staged >= 0 ? staged : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int error = descriptor < 0 ? errno : map_descriptor(context, descriptor, &file);
    if (descriptor != staged)
        close(descriptor);
    if (error)
        fail_to_read(context, path, error);
    file->is_staged = staged >= 0;
    REQUIRE(context, !bytes_start_with(file->bytes, "version https://git-lfs"),
            "'%s' is a Git LFS pointer, not the file itself; fetch it with 'git lfs pull'", path);
    if (!IS_SANITIZED)
        return file->bytes;
    // The sanitizer doesn't watch the ends of a mapping.
    return (Bytes){COPY_ARRAY(context->arena, uint8_t, file->bytes.data, file->bytes.size),
                   file->bytes.size};
}

bool file_exists(Context *context, const char *path) {
    struct stat status;
    return output_staged_descriptor(context, path) >= 0 ||
           (stat(path, &status) == 0 && !S_ISDIR(status.st_mode));
}

bool folder_exists(Context *context, const char *path) {
    struct stat status;
    return output_is_staged_below(context, path) ||
           (stat(path, &status) == 0 && S_ISDIR(status.st_mode));
}

bool file_is_input(Context *context, const char *path) {
    struct stat status;
    const InputFile *file = stat(path, &status) == 0 ? find_input(context, &status) : NULL;
    return file && !file->is_staged;
}

static void close_folder(void *folder) {
    closedir(folder);
}

Strings folder_list(Context *context, const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        fail_to_read(context, path, errno);
    Resource *handle = context_defer(context, close_folder, folder);
    Strings names = {0};
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (!string_equal(entry->d_name, ".") && !string_equal(entry->d_name, ".."))
            PUSH(context->arena, names, string_copy(context->arena, entry->d_name));
    resource_release(handle);
    strings_sort(names);
    return names;
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_ending(const char *path) {
    const char *dot = strrchr(path_name(path), '.');
    return dot ? dot : path + strlen(path);
}

const char *path_trimmed(Context *context, const char *path) {
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    return string_format(context->arena, "%.*s", (int)length, path);
}

const char *path_folder(Context *context, const char *path) {
    int length = (int)(path_name(path) - path);
    return length ? string_format(context->arena, "%.*s", MAXIMUM(length - 1, 1), path) : ".";
}

const char *path_join(Context *context, const char *folder, const char *name) {
    if (string_equal(folder, "."))
        return string_copy(context->arena, name);
    return string_format(context->arena, "%s%s%s", folder, string_ends_with(folder, "/") ? "" : "/",
                         name);
}

const char *path_with_ending(Context *context, const char *path, const char *ending) {
    return string_format(context->arena, "%.*s%s", (int)(path_ending(path) - path), path, ending);
}

// Whether an existing `path` lies outside `folder` once links are followed.
static bool escapes_by_link(const char *folder, const char *path) {
    char real_folder[PATH_MAX], real_path[PATH_MAX];
    if (!realpath(folder, real_folder) || !realpath(path, real_path))
        return false;
    size_t length = strlen(real_folder);
    return !string_starts_with(real_path, real_folder) ||
           (length > 1 && real_path[length] != '/' && real_path[length] != '\0');
}

static bool share_real_folder(const char *first, const char *second) {
    char a[PATH_MAX], b[PATH_MAX];
    return first && realpath(first, a) && realpath(second, b) &&
           path_name(a) - a == path_name(b) - b && memcmp(a, b, (size_t)(path_name(a) - a)) == 0;
}

// `neighbour` may be NULL.
static const char *path_within(Context *context, const char *folder, const char *relative,
                               const char *neighbour) {
    while (string_starts_with(relative, "./"))
        relative += 2;
    const char *path = path_join(context, folder, relative);
    bool climbs = string_equal(relative, "..") || string_starts_with(relative, "../") ||
                  strstr(relative, "/../") || string_ends_with(relative, "/..");
    REQUIRE(context,
            *relative != '/' && !climbs &&
                (!escapes_by_link(folder, path) || share_real_folder(neighbour, path)),
            "the model refers to '%s', which is outside its own folder; if you trust that file, "
            "copy it beside the model",
            relative);
    return path;
}

const char *path_inside(Context *context, const char *folder, const char *relative) {
    return path_within(context, folder, relative, NULL);
}

const char *path_beside(Context *context, const char *model, const char *relative) {
    return path_within(context, path_folder(context, model), relative, model);
}
