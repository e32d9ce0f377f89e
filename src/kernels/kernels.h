// The compute loops, as the library calls them.
//
// The kernels' headers are C99 that needs nothing else of the project, because the C writer copies
// them into its output. The library compiles them once for each instruction set.
#pragma once

#include "base/context.h"
#include "kernels/attention.h"
#include "kernels/band.h"
#include "kernels/binary.h"
#include "kernels/blocks.h"
#include "kernels/cast.h"
#include "kernels/conv.h"
#include "kernels/conv_int8.h"
#include "kernels/conv_rows.h"
#include "kernels/depthwise.h"
#include "kernels/depthwise_int8.h"
#include "kernels/int16.h"
#include "kernels/movement.h"
#include "kernels/pack.h"
#include "kernels/pool.h"
#include "kernels/quantized.h"
#include "kernels/recurrent.h"
#include "kernels/recurrent_int8.h"
#include "kernels/reduce.h"
#include "kernels/softmax_int8.h"
#include "kernels/suppress.h"
#include "kernels/unary.h"
#include "kernels/winograd.h"

typedef enum {
#define KERNEL(constant, ...) KERNEL_##constant,
#include "kernels/kernels.def"
#undef KERNEL
    KERNEL_COUNT
} Kernel;

enum { MOST_KERNEL_OPERANDS = 8 };

typedef struct {
    Kernel kernel;
    const void *parameters;
    const void *operands[MOST_KERNEL_OPERANDS]; // results too, in the function's own order
    double work;                                // about how many multiply-adds it is worth
} KernelCall;

// Whether so much work is done sooner by several threads.
static inline bool work_is_worth_sharing(double work) {
    return work >= 100000;
}

// Runs the best version that this processor has, on the context's threads.
void kernel_run(Context *context, const KernelCall *call);

// One member of a kernel's parameters: a signed integer, a float or a struct, or an array of such.
typedef struct KernelField {
    const char *name;            // NULL ends a list
    size_t offset, size, length; // the size is of one item, and the length is 0 without an array
    bool is_float;
    const struct KernelField *members; // of a struct
} KernelField;

typedef struct {
    const char *function, *parameter_type;
    const KernelField *fields;
    size_t parameter_size;
    int operand_count;
} KernelInfo;

extern const KernelInfo kernel_infos[KERNEL_COUNT], band_info;

// The text of the kernels' headers, each after those that it includes. The last has no name.
typedef struct {
    const char *name; // as in "conv.h" and "isa/neon.h"
    const unsigned char *text;
} KernelHeader;
extern const KernelHeader kernel_headers[];

// The header of the best instruction set that this processor has, as in "avx2". Generated code can
// use it whether or not the library does.
const char *kernels_of_host(void);

typedef void (*KernelFunction)(const void *parameters, void *const *operands, NnShare share);
extern const KernelFunction baseline_kernels[KERNEL_COUNT], avx2_kernels[KERNEL_COUNT],
    avx512_kernels[KERNEL_COUNT];
