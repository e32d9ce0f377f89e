// --random-weights, for the formats that keep a topology and its weights in two files.
#pragma once

#include "import/reading.h"

#define RANDOM_WEIGHTS_SETTING                                                                     \
    { "random-weights", NULL, "fill a topology with seeded weights, to time or test a toolchain" }

// What the numbers are for. Each role has a range that keeps a deep network's activations finite
// and dependent on the input.
typedef enum {
    WEIGHT_KERNEL, // of a convolution or a matrix product, with the outputs along axis 0
    WEIGHT_OFFSET, // a bias or a mean: near 0
    WEIGHT_FACTOR, // a scale or a variance: near 1
    WEIGHT_SLOPE,  // of a leaky activation
} WeightRole;

// Whether the flag was given. A reader asks before it looks for a weights file, and then reads
// none. Fails if --weights was given too.
bool random_weights_wanted(Reading *reading);

// Float32 numbers that depend only on the arguments, so that every run and every cut of a model
// gets the same. `index` tells apart the tensors of one layer. The sizes may come from a file.
Tensor random_weights(Context *context, const char *layer, int index, WeightRole role, int rank,
                      const int64_t *sizes);

// The failure for a layer that needs weights when there is no file. `ending` is the usual one.
_Noreturn void fail_without_weights(Context *context, const char *ending);
