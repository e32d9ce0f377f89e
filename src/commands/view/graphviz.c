// Running Graphviz. Its three streams are unnamed files, so neither side can block the other.
#include "commands/view/drawing.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { STREAM_COUNT = 3, NANOSECONDS_BETWEEN_LOOKS = 5000000 };

typedef struct {
    Resource resource;
    FILE *streams[STREAM_COUNT];
    pid_t process; // 0 once it has ended
} Child;

static void release_child(Resource *resource) {
    Child *child = (Child *)resource;
    if (child->process) {
        kill(child->process, SIGKILL);
        waitpid(child->process, NULL, 0);
    }
    for (int i = 0; i < STREAM_COUNT; i++)
        if (child->streams[i])
            fclose(child->streams[i]);
}

// Returns 0 or an error number.
static int start(Child *child) {
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    for (int i = 0; i < STREAM_COUNT && !error; i++)
        error = posix_spawn_file_actions_adddup2(&actions, fileno(child->streams[i]), i);
    pid_t process = 0;
    if (!error)
        error = posix_spawnp(&process, "dot", &actions, NULL,
                             (char *[]){(char[]){"dot"}, (char[]){"-Tsvg"}, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    child->process = error ? 0 : process;
    return error;
}

// Looks now and then, so that the user can cancel. A caller that ignores SIGCHLD hides the status.
static bool succeeds(Context *context, Child *child) {
    int status = 0;
    while (waitpid(child->process, &status, WNOHANG) == 0) {
        progress(context, "laying out", 0);
        nanosleep(&(struct timespec){.tv_nsec = NANOSECONDS_BETWEEN_LOOKS}, NULL);
    }
    child->process = 0;
    return status == 0;
}

static const char *contents(Context *context, FILE *stream) {
    Text text = {.arena = context->arena};
    char block[BUFSIZ];
    rewind(stream);
    for (size_t size; (size = fread(block, 1, sizeof block, stream)) > 0;)
        text_append_bytes(&text, block, size);
    return text_string(&text);
}

const char *graphviz_draw(Context *context, Text dot) {
    Child *child = NEW(context->arena, Child);
    resource_adopt(context, &child->resource, release_child);
    for (int i = 0; i < STREAM_COUNT; i++)
        if (!(child->streams[i] = tmpfile()))
            fail_fatally(context, "can't make a temporary file: %s", strerror(errno));
    FILE *input = child->streams[STDIN_FILENO];
    if (fwrite(dot.data, 1, dot.size, input) != dot.size || fseek(input, 0, SEEK_SET) != 0)
        fail_fatally(context, "can't write a temporary file: %s", strerror(errno));

    int error = start(child);
    REQUIRE(context, error != ENOENT,
            "drawing needs Graphviz, and its program 'dot' was not found. Install it with "
            "'apt install graphviz' or 'brew install graphviz', or write a .dot file instead");
    REQUIRE(context, !error, "can't start Graphviz's 'dot': %s", strerror(error));
    bool has_succeeded = succeeds(context, child);
    const char *picture = contents(context, child->streams[STDOUT_FILENO]);
    REQUIRE(context, has_succeeded && strstr(picture, "<svg") && strstr(picture, "</svg>"),
            "Graphviz could not draw the graph; --input and --output choose a part of it. %s",
            contents(context, child->streams[STDERR_FILENO]));
    resource_release(&child->resource);
    return picture;
}
