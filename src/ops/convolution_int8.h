// Preparing quantized layers for the kernels that work on bytes.
#pragma once

#include "ops/convolution.h"

// Whether the type is int8 or uint8 under a single scale; and how the kernels see it if so.
bool type_is_bytes(const Type *type);
NnBytes bytes_of_type(const Type *type);

typedef struct {
    Operator op;
    const Type *x, *weight_type, *y;
    const Tensor *weights;
    const Rescaling *rescalings;
} IntegerLayer;

// Whether 32-bit sums and the kernels' rescaling are exact for a layer that `layer_is_integer`.
bool integer_layer_fits(const IntegerLayer *layer);
// Bounds on a channel of such a layer's result, however it is rounded, if its operands are padding
// or within the bounds of `x`.
NnBytes integer_channel_range(const IntegerLayer *layer, int64_t channel, NnBytes x);

// How a layer is to be computed. NnFinish explains all but the last.
typedef struct {
    NnSize rounding;
    NnBytes y;
    const NnSum *sum;     // or NULL
    const uint8_t *table; // or NULL
    bool is_compact;      // with the kernels for little space
} IntegerStyle;

// A call but for its tensors. Its operands are x, the constants and the weights; then the padding,
// or memory of `room` bytes, if it has either; and last the other tensor and y.
typedef struct {
    Kernel kernel;
    NnConvInt8 parameters;
    Bytes constants, weights, padding;
    int64_t room;
} IntegerCall;

// For one plain, two-dimensional phase. The call's data is allocated in `arena`.
IntegerCall integer_layer_call(Arena *arena, const IntegerLayer *layer, const Convolution *part,
                               NnGeometry shape, const IntegerStyle *style);
