#include "base/output.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PENDING_CAPACITY = 256 << 10, LARGEST_WRITE = 16 << 20, NAME_ATTEMPTS = 1000 };

struct Output {
    Resource resource;
    Context *context;
    Output *earlier;
    const char *path;        // as the user gave it
    const char *destination; // with links followed
    const char *folder;      // an existing folder on the destination's file system
    const char *hidden_path; // NULL while the file has no name
    const char *aside_path;  // where the file that it replaces waits for the commit's end, or NULL
    bool is_placed;
    int descriptor;
    uint64_t flushed, expected;
    size_t pending_size;
    uint8_t *pending;
};

static _Noreturn void fail_to_write(const Output *output) {
    bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    fail_fatally(output->context, "can't write '%s': %s%s", output->path, strerror(errno),
                 is_full ? "; free some space or write elsewhere" : "");
}

static void discard(Resource *resource) {
    Output *output = (Output *)resource;
    if (output->descriptor >= 0)
        close(output->descriptor);
    if (output->hidden_path)
        unlink(output->hidden_path);
}

static bool open_nameless(Output *output) {
#ifdef O_TMPFILE
    if (access("/proc/self/fd", X_OK) == 0) // through which it gets its name later
        output->descriptor = open(output->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
#endif
    return output->descriptor >= 0;
}

static bool create_at(Output *output, const char *path) {
    output->descriptor = open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
    return output->descriptor >= 0;
}

static bool link_at(Output *output, const char *path) {
    char nameless[64];
    snprintf(nameless, sizeof nameless, "/proc/self/fd/%d", output->descriptor);
    return linkat(AT_FDCWD, nameless, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

// The name is taken by an empty file first, since a rename would replace whatever had it.
static bool move_aside_to(Output *output, const char *path) {
    int descriptor = open(path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return false;
    close(descriptor);
    if (rename(output->destination, path) == 0)
        return true;
    int error = errno;
    unlink(path);
    errno = error;
    return false;
}

static const char *hidden_name(Output *output, bool (*place)(Output *, const char *)) {
    for (int i = 0; i < NAME_ATTEMPTS; i++) {
        const char *path = string_format(output->context->arena, "%s/.nnferry-%ld-%d.tmp",
                                         output->folder, (long)getpid(), i);
        if (place(output, path))
            return path;
        if (errno != EEXIST)
            break;
    }
    fail_to_write(output);
}

// `folder` holds the file until it is committed; NULL means the destination's own.
static Output *stage(Context *context, const char *path, const char *folder) {
    struct stat status;
    char real_path[PATH_MAX];
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        fail_fatally(context, "can't write '%s': it exists and is not a regular file", path);
    if (file_is_input(context, path))
        fail_fatally(context, "'%s' is an input of this run; choose another name for the output",
                     path);

    Output *output = NEW(context->arena, Output);
    output->context = context;
    output->descriptor = -1;
    output->pending = NEW_ARRAY(context->arena, uint8_t, PENDING_CAPACITY);
    output->path = output->destination = string_copy(context->arena, path);
    if (exists && realpath(path, real_path))
        output->destination = string_copy(context->arena, real_path);
    output->folder = folder && !exists ? folder : path_folder(context, output->destination);
    resource_adopt(context, &output->resource, discard);
    if (!open_nameless(output))
        output->hidden_path = hidden_name(output, create_at);
    if (exists && fchmod(output->descriptor, status.st_mode & 0777) && errno != EPERM)
        fail_to_write(output);
    output->earlier = context->outputs;
    return context->outputs = output;
}

Output *output_create(Context *context, const char *path) {
    return stage(context, path, NULL);
}

Output *output_create_in_package(Context *context, const char *package, const char *relative) {
    struct stat status;
    bool exists = stat(package, &status) == 0;
    if (exists && !S_ISDIR(status.st_mode))
        fail_fatally(context, "can't write '%s': it exists and is not a folder", package);
    const char *folder = exists ? string_copy(context->arena, package) : NULL;
    return stage(context, path_join(context, package, relative),
                 folder ? folder : path_folder(context, package));
}

static void write_at(Output *output, uint64_t offset, const uint8_t *data, size_t size) {
    while (size) {
        ssize_t written =
            pwrite(output->descriptor, data, MINIMUM(size, LARGEST_WRITE), (off_t)offset);
        if (written < 0 && errno != EINTR)
            fail_to_write(output);
        size_t done = (size_t)MAXIMUM(written, 0);
        data += done;
        offset += done;
        size -= done;
        if (offset <= output->expected)
            progress(output->context, "writing", (double)offset / (double)(output->expected + 1));
    }
}

static void flush(Output *output) {
    write_at(output, output->flushed, output->pending, output->pending_size);
    output->flushed += output->pending_size;
    output->pending_size = 0;
}

// Whole blocks at aligned offsets let the kernel use large pages for the file.
void output_write(Output *output, const void *data, size_t size) {
    for (const uint8_t *rest = data; size;) {
        size_t room = PENDING_CAPACITY - output_size(output) % PENDING_CAPACITY,
               done = MINIMUM(size, room);
        if (done == PENDING_CAPACITY) {
            done = size - size % PENDING_CAPACITY;
            write_at(output, output->flushed, rest, done);
            output->flushed += done;
        } else {
            memcpy(output->pending + output->pending_size, rest, done);
            output->pending_size += done;
            if (done == room)
                flush(output);
        }
        rest += done;
        size -= done;
    }
}

void output_align(Output *output, size_t alignment) {
    static const uint8_t zeroes[64];
    size_t missing = (alignment - output_size(output) % alignment) % alignment;
    for (; missing; missing -= MINIMUM(missing, sizeof zeroes))
        output_write(output, zeroes, MINIMUM(missing, sizeof zeroes));
}

void output_patch(Output *output, uint64_t offset, const void *data, size_t size) {
    flush(output);
    write_at(output, offset, data, size);
}

uint64_t output_size(const Output *output) {
    return output->flushed + output->pending_size;
}

void output_expect(Output *output, uint64_t size) {
    output->expected = size;
}

Context *output_context(const Output *output) {
    return output->context;
}

uint64_t outputs_size(const Context *context) {
    uint64_t size = 0;
    for (const Output *output = context->outputs; output; output = output->earlier)
        size += output_size(output);
    return size;
}

typedef struct {
    Context *context;
    Strings made_folders;
} Commit;

static void make_folders(Commit *commit, const Output *output, const char *folder) {
    struct stat status;
    if (stat(folder, &status) == 0 || string_equal(folder, ".") || string_equal(folder, "/"))
        return;
    make_folders(commit, output, path_folder(output->context, folder));
    PUSH(commit->context->arena, commit->made_folders, folder);
    if (mkdir(folder, 0777)) {
        commit->made_folders.count--;
        fail_to_write(output);
    }
}

// The main file goes first, so that not even a kill leaves it beside the files of another result.
static void move_old_files_aside(Output *output) {
    if (!output)
        return;
    move_old_files_aside(output->earlier);
    if (access(output->destination, F_OK) == 0)
        output->aside_path = hidden_name(output, move_aside_to);
}

static void place_files(void *argument) {
    Commit *commit = argument;
    Output *outputs = commit->context->outputs;
    for (Output *output = outputs; output; output = output->earlier)
        make_folders(commit, output, path_folder(commit->context, output->destination));
    if (outputs && outputs->earlier) // one file replaces another in one step
        move_old_files_aside(outputs);
    for (Output *output = outputs; output; output = output->earlier) {
        if (rename(output->hidden_path, output->destination))
            fail_to_write(output);
        output->hidden_path = NULL;
        output->is_placed = true;
    }
}

static void undo_placing(const Commit *commit) {
    for (const Output *output = commit->context->outputs; output; output = output->earlier) {
        if (output->aside_path)
            rename(output->aside_path, output->destination);
        else if (output->is_placed)
            unlink(output->destination);
    }
    for (size_t i = commit->made_folders.count; i--;)
        rmdir(commit->made_folders.items[i]);
}

void outputs_commit(Context *context) {
    // Whatever can run out of space comes before the first rename.
    for (Output *output = context->outputs; output; output = output->earlier)
        flush(output);
    for (Output *output = context->outputs; output; output = output->earlier) {
        if (!output->hidden_path)
            output->hidden_path = hidden_name(output, link_at);
        int descriptor = output->descriptor;
        output->descriptor = -1;
        if (close(descriptor))
            fail_to_write(output);
    }
    Commit commit = {context};
    if (!context_guard(context, place_files, &commit)) {
        undo_placing(&commit);
        fail_again(context);
    }
    for (; context->outputs; context->outputs = context->outputs->earlier)
        if (context->outputs->aside_path)
            unlink(context->outputs->aside_path);
}

static const char *without_leading_dot(const char *path) {
    while (string_starts_with(path, "./"))
        path += 2;
    return path;
}

int output_staged_descriptor(Context *context, const char *path) {
    for (Output *output = context->outputs; output; output = output->earlier) {
        if (string_equal(without_leading_dot(output->path), without_leading_dot(path))) {
            flush(output);
            return output->descriptor;
        }
    }
    return -1;
}

bool output_is_staged_below(const Context *context, const char *folder) {
    folder = without_leading_dot(folder);
    for (const Output *output = context->outputs; output; output = output->earlier) {
        const char *path = without_leading_dot(output->path);
        if (string_starts_with(path, folder) && path[strlen(folder)] == '/')
            return true;
    }
    return false;
}
