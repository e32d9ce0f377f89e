// What the reader and the writer of ncnn files agree on.
//
// ncnn calls a tensor a blob. A blob has one to four axes, [w], [h, w], [c, h, w] or [c, d, h, w],
// and none of them is a batch. A layer's settings have numbers for keys.
#pragma once

#include "ir/operator.h"

#define NCNN_MAGIC "7767517"

enum {
    NCNN_MOST_AXES = 4,
    NCNN_KEY_COUNT = 32,
    NCNN_ARRAY_KEYS = -23300, // minus a key, for an array that begins with its length
    NCNN_UNSET = -233,        // as a convolution's padding, it means SAME_UPPER
    NCNN_SAME_LOWER = -234,
    // A window's key for the height is that for the width plus this, and so on for the depth.
    NCNN_NEXT_AXIS = 10,
};

// The four bytes before a layer's main weights. Any other tag announces a table of 256 numbers.
enum {
    NCNN_TAG_FLOAT32 = 0,
    NCNN_TAG_SCALED_FLOAT32 = 0x0002C056,
    NCNN_TAG_FLOAT16 = 0x01306B47,
    NCNN_TAG_INT8 = 0x000D4B38,
};

// The activations that a layer with weights can apply itself.
enum {
    NCNN_FUSED_NONE,
    NCNN_FUSED_RELU,
    NCNN_FUSED_LEAKY,
    NCNN_FUSED_CLIP,
    NCNN_FUSED_SIGMOID,
    NCNN_FUSED_MISH,
    NCNN_FUSED_HARD_SWISH,
};
enum { NCNN_KEY_ACTIVATION = 9, NCNN_KEY_ACTIVATION_NUMBERS = 10 };

enum { NCNN_POOL_CEIL, NCNN_POOL_FLOOR, NCNN_POOL_SAME_UPPER, NCNN_POOL_SAME_LOWER };

// The keys of a window's width. Those in `after` follow each other for the further axes.
typedef struct {
    int kernel, dilation, stride, before, after;
} NcnnWindowKeys;
extern const NcnnWindowKeys ncnn_convolution_keys, ncnn_pooling_keys;

// The orders of the gates, in the letters of build/recurrence.h.
const char *ncnn_gates(Operator op);

// The key under which Input, MemoryData and Reshape have the size of one of `rank` axes.
int ncnn_size_key(int axis, int rank);
// The letter by which an expression asks for it.
char ncnn_size_letter(int axis, int rank);

// Permute numbers the orders of a blob's axes lexicographically.
int ncnn_order_number(Permutation order);
// The inverse. The result is not valid if there is no such order.
Permutation ncnn_numbered_order(int rank, int number);

// Whether a last window that overhangs always starts inside the input. Then ncnn's rule for
// rounding a pool's size up is the graph's.
static inline bool ncnn_ceil_agrees(int64_t kernel, int64_t stride, int64_t after) {
    return kernel >= after + stride;
}

// Where nearest interpolation reads for an output position. The rounding of float32 is part of it.
static inline int64_t ncnn_nearest_tap(int64_t position, float step, int64_t size) {
    float tap = (float)position * step;
    return tap < (float)size ? (int64_t)tap : size - 1;
}
