#include "base/isolation.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// A lock that another thread held during the fork stays taken in the child, which then waits
// without using processor time. Such a child is replaced. The last one gets long, in case the disk
// is slow.
enum { STALL_MILLISECONDS = 1000, MOST_RESTARTS = 8, WAITING_PER_WORKING = 60 };

typedef enum { ANSWER_RESULT, ANSWER_FAILURE, ANSWER_FATAL_FAILURE } AnswerKind;

// What the child sends ahead of its result or message. The exit status can't serve, since the
// calling program may reap its children itself.
typedef struct {
    uint64_t kind, size;
} Answer;

typedef struct {
    Resource resource;
    const Isolation *isolation;
    Text result;
    pid_t process;
    int descriptor;
} Child;

// Returns whether all the bytes went through.
static bool transfer(int descriptor, void *data, size_t size, bool sends) {
    for (uint8_t *at = data; size;) {
        ssize_t done = sends ? write(descriptor, at, size) : read(descriptor, at, size);
        if (done < 0 && errno == EINTR)
            continue;
        if (done <= 0)
            return false;
        at += done;
        size -= (size_t)done;
    }
    return true;
}

static void limit_memory(uint64_t growth) {
    char pages[32] = "";
    int descriptor = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    if (read(descriptor, pages, sizeof pages - 1) > 0) {
        rlim_t limit = strtoull(pages, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE) + growth;
        setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}); // fails if it is lower already
    }
    close(descriptor);
}

// The child dies quietly, and runs none of the calling program's handlers.
static void confine(const Isolation *isolation, int answer_descriptor) {
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (answer_descriptor != STDERR_FILENO)
        close(STDERR_FILENO);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_CPU, &(struct rlimit){isolation->seconds, isolation->seconds});
    alarm(isolation->seconds * WAITING_PER_WORKING);
    limit_memory(isolation->memory);
}

static void work(void *argument) {
    Child *child = argument;
    child->isolation->work(child->isolation->argument, &child->result);
}

static _Noreturn void be_child(Context *context, Child *child, int descriptor) {
    confine(child->isolation, descriptor);
    context->on_progress = NULL;
    context->threads = 1;
    context->location = (Location){0};
    bool has_finished = context_guard(context, work, child);
    Bytes bytes = has_finished ? text_bytes(&child->result) : bytes_of_string(context->message);
    Answer answer = {has_finished        ? ANSWER_RESULT
                     : context->is_fatal ? ANSWER_FATAL_FAILURE
                                         : ANSWER_FAILURE,
                     bytes.size};
    _exit(!transfer(descriptor, &answer, sizeof answer, true) ||
          !transfer(descriptor, (void *)bytes.data, bytes.size, true));
}

// Without its reader, a child that is still sending ends as well.
static void end_child(Resource *resource) {
    Child *child = (Child *)resource;
    close(child->descriptor);
    while (child->process > 0 && waitpid(child->process, NULL, 0) < 0 && errno == EINTR)
        continue;
}

static Child *start_child(Context *context, const Isolation *isolation) {
    Child *child = NEW(context->arena, Child);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        fail_fatally(context, "can't make a pipe: %s", strerror(errno));
    *child = (Child){.isolation = isolation, .result = {context->arena}, .descriptor = ends[0]};
    child->process = fork();
    if (child->process == 0) {
        close(ends[0]);
        be_child(context, child, ends[1]);
    }
    int error = errno;
    close(ends[1]);
    resource_adopt(context, &child->resource, end_child);
    if (child->process < 0)
        fail_fatally(context, "can't start a process: %s", strerror(error));
    return child;
}

// Waits until the child answers or ends, or else until it is seen to do nothing.
static bool stalls(const Child *child) {
    clockid_t clock;
    if (clock_getcpuclockid(child->process, &clock))
        return false;
    struct pollfd answer = {child->descriptor, POLLIN};
    for (struct timespec before = {0}, now;; before = now) {
        if (poll(&answer, 1, STALL_MILLISECONDS) || clock_gettime(clock, &now))
            return false;
        if (now.tv_sec == before.tv_sec && now.tv_nsec == before.tv_nsec)
            return true;
    }
}

Bytes run_isolated(Context *context, const Isolation *isolation) {
    Child *child = start_child(context, isolation);
    for (int restarts = 0; restarts < MOST_RESTARTS && stalls(child); restarts++) {
        kill(child->process, SIGKILL);
        resource_release(&child->resource);
        child = start_child(context, isolation);
    }
    Answer answer = {0};
    bool is_whole = transfer(child->descriptor, &answer, sizeof answer, false) &&
                    answer.size <= isolation->memory;
    char *data = NEW_ARRAY(context->arena, char, is_whole ? answer.size + 1 : 0);
    is_whole = is_whole && transfer(child->descriptor, data, (size_t)answer.size, false);
    resource_release(&child->resource);
    REQUIRE(context, is_whole, "%s", isolation->crash_message);
    if (answer.kind != ANSWER_RESULT)
        fail_as(context, answer.kind == ANSWER_FAILURE ? FAILURE_PLAIN : FAILURE_FIRM, "%s", data);
    return (Bytes){(const uint8_t *)data, (size_t)answer.size};
}
