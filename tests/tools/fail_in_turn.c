// Converts a model over and over, and makes the first, second, third... call of a kind fail.
//
//     tool_fail_in_turn allocation|allocations|system|kill STEP MODEL OUTPUT [FLAG VALUE]...
//
// With `allocations` all later ones fail too, and `kill` ends the process in a write. OUTPUT's
// folder must be empty. Each run must either leave the folder as it was, or fill it as an
// undisturbed run does; and give back all memory and descriptors. Prints how many runs failed.
#include "nnferry.h"

#include "base/map.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

typedef enum { ALLOCATION, ALLOCATIONS, SYSTEM, KILL, KIND_COUNT } Kind;

static Kind kind;
static bool is_armed, has_fired;
static long calls_left, live_blocks, live_mappings;

static bool strikes(Kind of_call, int error) {
    if (!is_armed || of_call != (kind == ALLOCATIONS ? ALLOCATION : kind) || --calls_left > 0)
        return false;
    has_fired = true;
    is_armed = kind == ALLOCATIONS;
    errno = error;
    return true;
}

// These take the place of the C library's functions, for every library in the process.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
#define REPLACES __attribute__((visibility("default"), no_sanitize("address", "undefined")))
#define ALLOCATOR(Result, name, ...)                                                               \
    Result __libc_##name(__VA_ARGS__);                                                             \
    Result __interceptor_##name(__VA_ARGS__) __attribute__((weak))
#define ALLOCATE(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)
#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

ALLOCATOR(void *, malloc, size_t);
ALLOCATOR(void *, calloc, size_t, size_t);
ALLOCATOR(void *, realloc, void *, size_t);
ALLOCATOR(void, free, void *);

REPLACES void *malloc(size_t size) {
    void *block = strikes(ALLOCATION, ENOMEM) ? NULL : ALLOCATE(malloc)(size);
    live_blocks += block != NULL;
    return block;
}

REPLACES void *calloc(size_t count, size_t size) {
    void *block = strikes(ALLOCATION, ENOMEM) ? NULL : ALLOCATE(calloc)(count, size);
    live_blocks += block != NULL;
    return block;
}

REPLACES void *realloc(void *old, size_t size) {
    void *block = strikes(ALLOCATION, ENOMEM) ? NULL : ALLOCATE(realloc)(old, size);
    live_blocks += block && !old;
    return block;
}

REPLACES void free(void *block) {
    live_blocks -= block != NULL;
    ALLOCATE(free)(block);
}

REPLACES int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, int) : 0;
    va_end(arguments);
    return strikes(SYSTEM, EMFILE) ? -1 : openat(AT_FDCWD, path, flags, mode);
}

// A write may also do only a part.
REPLACES ssize_t pwrite(int descriptor, const void *data, size_t size, off_t offset) {
    if (strikes(KILL, 0))
        raise(SIGKILL);
    return strikes(SYSTEM, ENOSPC) ? -1 : NEXT(pwrite)(descriptor, data, size - size / 8, offset);
}

REPLACES int close(int descriptor) {
    int result = NEXT(close)(descriptor);
    return strikes(SYSTEM, EIO) ? -1 : result;
}

#define FAILING(name, error, parameters, arguments)                                                \
    REPLACES int name parameters {                                                                 \
        return strikes(SYSTEM, error) ? -1 : NEXT(name) arguments;                                 \
    }
FAILING(rename, EIO, (const char *from, const char *to), (from, to))
FAILING(linkat, ENOSPC, (int a, const char *from, int b, const char *to, int flags),
        (a, from, b, to, flags))
FAILING(mkdir, ENOSPC, (const char *path, mode_t mode), (path, mode))
FAILING(fchmod, EIO, (int descriptor, mode_t mode), (descriptor, mode))

REPLACES void *mmap(void *at, size_t size, int protection, int flags, int file, off_t offset) {
    if (strikes(SYSTEM, ENOMEM))
        return MAP_FAILED;
    live_mappings++;
    return mmap64(at, size, protection, flags, file, offset);
}

REPLACES int munmap(void *at, size_t size) {
    live_mappings--;
    return NEXT(munmap)(at, size);
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)

// What to do with each entry of the output's folder.
typedef enum { DIGEST, REMOVE, SPOIL } Action;
static Action action;
static uint64_t digest;

static int visit(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status;
    if (action == REMOVE)
        return place->level ? remove(path) : 0;
    uint64_t hash = hash_bytes((Bytes){(const uint8_t *)path, strlen(path)}, 0);
    FILE *file = type == FTW_F ? fopen(path, action == SPOIL ? "w+" : "r") : NULL;
    if (file && action == SPOIL)
        fputs("an older result", file);
    uint8_t block[4096];
    for (size_t size = sizeof block; file && action == DIGEST && size == sizeof block;) {
        size = fread(block, 1, sizeof block, file);
        hash = hash_bytes((Bytes){block, size}, hash);
    }
    digest += hash;
    return file ? fclose(file) : 0;
}

static uint64_t walk(const char *folder, Action what) {
    action = what;
    digest = 0;
    if (nftw(folder, visit, 8, FTW_DEPTH | FTW_PHYS))
        abort();
    return digest;
}

static long open_descriptors(void) {
    long count = 0;
    for (int descriptor = 0; descriptor < 64; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static char message[1024];

// `words` begin with the model. No call fails if `turn` is 0.
static nnf_status convert(char **words, long turn) {
    calls_left = turn;
    is_armed = turn > 0;
    has_fired = false;
    nnf_job *job = nnf_job_create();
    nnf_status status = job ? nnf_job_set(job, "threads", "1") : NNF_BAD_MODEL;
    for (char **flag = words + 2; *flag && status == NNF_OK; flag += 2)
        status = nnf_job_set(job, flag[0], *flag[1] ? flag[1] : NULL);
    if (status == NNF_OK)
        status = nnf_convert(job, words[0], words[1]);
    is_armed = false;
    snprintf(message, sizeof message, "%s", job ? nnf_job_error(job) : "out of memory");
    nnf_job_destroy(job);
    return status;
}

static nnf_status convert_until_killed(char **words, long turn) {
    pid_t child = fork();
    if (child == 0)
        _exit((int)convert(words, turn));
    int status = 0;
    waitpid(child, &status, 0);
    has_fired = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    snprintf(message, sizeof message, "killed");
    return status ? NNF_BAD_MODEL : NNF_OK;
}

static void insist(bool holds, const char *trouble, long turn) {
    if (holds)
        return;
    fprintf(stderr, "call %ld: %s; the message is '%s'\n", turn, trouble, message);
    _exit(EXIT_FAILURE);
}

// Returns how many runs failed.
static long fail_each(char **words, const char *folder, long step, bool replaces) {
    insist(convert(words, 0) == NNF_OK, "the model doesn't convert", 0);
    uint64_t whole = walk(folder, DIGEST);
    long failures = 0;
    nnf_status status = NNF_OK;
    for (long turn = 1; turn == 1 || has_fired; turn += step) {
        if (status == NNF_OK)
            walk(folder, replaces ? SPOIL : REMOVE);
        uint64_t before = walk(folder, DIGEST);
        long blocks = live_blocks, mappings = live_mappings, descriptors = open_descriptors();
        status = (kind == KILL ? convert_until_killed : convert)(words, turn);
        insist(live_blocks == blocks && live_mappings == mappings, "memory was lost", turn);
        insist(open_descriptors() == descriptors, "a descriptor was lost", turn);
        insist(status == NNF_OK || (status == NNF_BAD_MODEL && has_fired && *message),
               "the status is wrong", turn);
        insist(walk(folder, DIGEST) == (status == NNF_OK ? whole : before),
               status == NNF_OK ? "the result differs" : "the folder has changed", turn);
        failures += status != NNF_OK;
    }
    return failures;
}

int main(int count, char **words) {
    static const char *const kinds[] = {"allocation", "allocations", "system", "kill"};
    while (count > 1 && kind < KIND_COUNT && strcmp(kinds[kind], words[1]) != 0)
        kind++;
    if (count < 5 || count % 2 == 0 || kind == KIND_COUNT)
        return NNF_BAD_USAGE;
    char output[PATH_MAX];
    snprintf(output, sizeof output, "%s", words[4]);
    const char *folder = dirname(output);
    long step = strtol(words[2], NULL, 10);
    long failures = fail_each(words + 3, folder, step, true);
    if (kind != ALLOCATION && kind != ALLOCATIONS)
        failures += fail_each(words + 3, folder, step, false);
    printf("%ld\n", failures);
    return EXIT_SUCCESS;
}
