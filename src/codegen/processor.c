#include "codegen/processor.h"

#include "base/text.h"
#include "kernels/kernels.h"

#define KILOBYTES(count) (INT64_C(1024) * (count))

static const Processor any = {"any", "avx512 avx2 sse2 neon", "-march=native", 8, KILOBYTES(512)};

// `native` takes what it lacks from the row of the processor that nnferry runs on.
static const Processor processors[] = {
    {"native"},
    {"x86-64-v3", "avx2", "-march=x86-64-v3", 8, KILOBYTES(512)},
    {"x86-64-v4", "avx512", "-march=x86-64-v4, or -march=native for VNNI", 16, KILOBYTES(1024)},
    {"armv8.0", "neon", "-march=armv8-a", 4, KILOBYTES(256)},
    {"armv8.2", "neon", "-march=armv8.2-a+dotprod, and +i8mm if it has that", 4, KILOBYTES(256)},
    {"wasm", "wasm", "-msimd128", 4, KILOBYTES(512)},
    {"cortex-m0", "", "-mcpu=cortex-m0plus", 1, .saves_space = true},
    {"cortex-m3", "", "-mcpu=cortex-m3", 1, .saves_space = true},
    {"cortex-m4", "dsp", "-mcpu=cortex-m4", 1, .saves_space = true},
    {"cortex-m7", "dsp", "-mcpu=cortex-m7", 1, .saves_space = true},
    {"cortex-m55", "helium dsp", "-mcpu=cortex-m55 -mfloat-abi=hard", 4, .saves_space = true},
    {"rv32", "", "-march=rv32imac", 1, .saves_space = true},
};

const char *const *processor_names(Arena *arena) {
    const char **names = NEW_ARRAY(arena, const char *, COUNT_OF(processors) + 1);
    for (size_t i = 0; i < COUNT_OF(processors); i++)
        names[i] = processors[i].name;
    return names;
}

const Processor *processor_of_host(void) {
    for (size_t i = COUNT_OF(processors); i-- > 1;)
        if (string_equal(processors[i].instruction_sets, kernels_of_host()))
            return &processors[i];
    return &any;
}

const Processor *processor_at(int index) {
    return index < 0 ? &any : index == 0 ? processor_of_host() : &processors[index];
}

bool processor_has(const Processor *processor, const char *name) {
    return string_equal(name, "portable") || strstr(processor->instruction_sets, name);
}

int processor_alignment(const Processor *processor) {
    return processor->cache_bytes ? 64 : 8;
}
