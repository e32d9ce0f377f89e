// Running a library that bad input can crash, in a process of its own.
#pragma once

#include "base/text.h"

typedef struct {
    // Runs in a copy of this process. All that it does is lost, but for what it appends to
    // `result` and the message of a failure.
    void (*work)(void *argument, Text *result);
    void *argument;
    unsigned seconds;          // of processor time
    uint64_t memory;           // that it may add to what the process has
    const char *crash_message; // for a crash, or when the time runs out
} Isolation;

// The result, which lives as long as the context. It is as untrusted as the input was.
Bytes run_isolated(Context *context, const Isolation *isolation);
