// The frame of a fuzz target. A failure with a message is a fine answer to any input:
//
//     FUZZ(context, input) {
//         npy_read(context, input);
//     }
#pragma once

#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct {
    Context *context;
    Bytes input;
    void (*target)(Context *, Bytes);
} FuzzCall;

static inline void fuzz_call(void *argument) {
    const FuzzCall *call = argument;
    call->target(call->context, call->input);
}

// Reads every byte, so that the sanitizer sees a range that is out of bounds.
static inline void fuzz_touch(Bytes bytes) {
    volatile uint8_t sum = 0;
    for (size_t i = 0; i < bytes.size; i++)
        sum ^= bytes.data[i];
    (void)sum;
}

#define FUZZ(context_name, input_name)                                                             \
    static void fuzz_target(Context *, Bytes);                                                     \
    int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {                                 \
        FuzzCall call = {context_create(), {data, size}, fuzz_target};                             \
        if (call.context)                                                                          \
            context_guard(call.context, fuzz_call, &call);                                         \
        context_destroy(call.context);                                                             \
        return 0;                                                                                  \
    }                                                                                              \
    static void fuzz_target(Context *context_name, Bytes input_name)
