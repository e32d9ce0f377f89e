// The frame of a cmocka test that uses the library:
//
//     TEST(sums_are_checked) {
//         assert_int_equal(checked_add(context, 1, 2), 3);
//         ASSERT_FAILS(context, checked_add(context, INT64_MAX, 1), "overflows");
//     }
//
//     RUN_TESTS(cmocka_unit_test(sums_are_checked))
#pragma once

#include "base/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

// cmocka has a `fail` of its own.
#pragma push_macro("fail")
#undef fail
#include <cmocka.h>
#pragma pop_macro("fail")

// Each test has a context of its own, and a failure of that context fails the test.
#define TEST(name)                                                                                 \
    static void name##_body(Context *context);                                                     \
    static void name(void **state) {                                                               \
        (void)state;                                                                               \
        run_in_context(name##_body);                                                               \
    }                                                                                              \
    static void name##_body(Context *context __attribute__((unused)))

#define RUN_TESTS(...)                                                                             \
    int main(void) {                                                                               \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return cmocka_run_group_tests(tests, NULL, NULL);                                          \
    }

// `statement` must fail with a message that holds `words`.
#define ASSERT_FAILS(context, statement, words)                                                    \
    do {                                                                                           \
        jmp_buf guard, *const outer = (context)->guard;                                            \
        (context)->guard = &guard;                                                                 \
        if (!setjmp(guard)) {                                                                      \
            statement;                                                                             \
            strcpy((context)->message, "(no failure)");                                            \
        }                                                                                          \
        (context)->guard = outer;                                                                  \
        if (!strstr((context)->message, words))                                                    \
            assert_string_equal((context)->message, words);                                        \
    } while (0)

typedef struct {
    Context *context;
    void (*body)(Context *);
} TestCall;

static inline void call_test(void *argument) {
    const TestCall *call = argument;
    call->body(call->context);
}

static inline void run_in_context(void (*body)(Context *)) {
    TestCall call = {context_create(), body};
    assert_non_null(call.context);
    if (!context_guard(call.context, call_test, &call))
        assert_string_equal(call.context->message, "(no failure)");
    context_destroy(call.context);
}
