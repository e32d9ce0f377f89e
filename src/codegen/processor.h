// The processors that --cpu names. One only steers choices: the code builds and is right on any.
#pragma once

#include "base/context.h"

typedef struct {
    const char *name;
    const char
        *instruction_sets;      // the headers of kernels/isa that the code carries, beside plain C
    const char *compiler_flags; // that turn them on, for the generated file's comment
    int lanes;                  // floats in a vector
    int64_t cache_bytes;        // of one core's second level; 0 for a microcontroller
    bool saves_space;           // flash and RAM count for more than time
} Processor;

// The names, ended by NULL.
const char *const *processor_names(Arena *arena);
// By its place among those; -1 gives the one that suits any desktop or phone.
const Processor *processor_at(int index);
const Processor *processor_of_host(void);
// Whether its code carries the header of kernels/isa that is called `name`, as in "neon".
bool processor_has(const Processor *processor, const char *name);
// Of the workspace, and of each tensor and weight.
int processor_alignment(const Processor *processor);
