#include "system/programs.h"

#include <dlfcn.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef __APPLE__ // where a library can't name the variable
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

int process_start(const char *program, const char *argument, const FileHandle streams[STREAM_COUNT],
                  Process *process) {
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    for (int i = 0; i < STREAM_COUNT && !error; i++)
        error = posix_spawn_file_actions_adddup2(&actions, (int)streams[i], i);
    pid_t child = 0;
    if (!error)
        error = posix_spawnp(&child, program, &actions, NULL,
                             (char *[]){(char *)program, (char *)argument, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (!error)
        *process = child;
    return error;
}

// A host that ignores SIGCHLD hides the status, which then counts as success.
ProcessState process_look(Process process) {
    int status = 0;
    if (waitpid((pid_t)process, &status, WNOHANG))
        return status ? PROCESS_FAILED : PROCESS_SUCCEEDED;
    nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    return PROCESS_RUNS;
}

void process_kill(Process process) {
    kill((pid_t)process, SIGKILL);
    waitpid((pid_t)process, NULL, 0);
}

// A plugin links to nothing: it takes our functions from the process. A host that has loaded this
// library for itself alone, as Python does, would hide them.
static void publish_own_symbols(void) {
    static const char anchor = 0;
    Dl_info own;
    void *handle =
        dladdr(&anchor, &own) ? dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL) : NULL;
    if (handle)
        dlclose(handle);
}

void *library_open(const char *path, char cause[CAUSE_CAPACITY]) {
    // Without a slash the loader would search the system's folders instead of this one.
    char file[PATH_CAPACITY + 2];
    snprintf(file, sizeof file, "%s%s", strchr(path, '/') ? "" : "./", path);
    publish_own_symbols();
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        const char *said = dlerror();
        snprintf(cause, CAUSE_CAPACITY, "%s%s", said,
                 strstr(said, "symbol: nnf_")
                     ? "; it needs a later nnferry, or a program that is linked with -rdynamic"
                     : "");
    }
    return library;
}

AnyFunction library_function(void *library, const char *name) {
    void *symbol = dlsym(library, name);
    AnyFunction function;
    memcpy((void *)&function, (const void *)&symbol, sizeof function);
    return function;
}

void library_close(void *library) {
    dlclose(library);
}
