#include "base/isolation.h"
#include "support/unit.h"

#include <sys/mman.h>
#include <unistd.h>

// The first child sleeps, as one does that waits for a lock which the fork left taken.
static void stall_once(void *starts, Text *result) {
    if ((*(int *)starts)++ == 0)
        pause();
    text_append(result, "done");
}

TEST(a_child_that_stalls_is_replaced) {
    int *starts =
        mmap(NULL, sizeof *starts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    Isolation isolation = {.work = stall_once,
                           .argument = starts,
                           .seconds = 1,
                           .memory = 1 << 30,
                           .crash_message = "it crashed"};
    assert_true(bytes_are(run_isolated(context, &isolation), "done"));
    assert_int_equal(*starts, 2);
    munmap(starts, sizeof *starts);
}

RUN_TESTS(cmocka_unit_test(a_child_that_stalls_is_replaced))
