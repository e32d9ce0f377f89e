// Choosing the kernels that this processor can run, and sharing a call among threads.
#include "base/threads.h"
#include "kernels/kernels.h"

const char *kernels_of_host(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
        return "avx512";
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? "avx2" : "sse2";
#elif defined(__aarch64__)
    return "neon";
#else
    return "portable";
#endif
}

static const KernelFunction *best_kernels(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512vbmi") &&
        __builtin_cpu_supports("avx512vl"))
        return avx512_kernels;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return avx2_kernels;
#endif
    return baseline_kernels;
}

typedef struct {
    const KernelCall *call;
    int share_count;
} Sharing;

static void run_shares(void *argument, size_t begin, size_t end, int worker) {
    const Sharing *sharing = argument;
    const KernelCall *call = sharing->call;
    for (size_t share = begin; share < end; share++)
        best_kernels()[call->kernel](call->parameters, (void *const *)call->operands,
                                     (NnShare){(int)share, sharing->share_count});
}

void kernel_run(Context *context, const KernelCall *call) {
    Sharing sharing = {call, work_is_worth_sharing(call->work) ? MAXIMUM(context->threads, 1) : 1};
    parallel_for(context, (size_t)sharing.share_count, run_shares, &sharing);
}
