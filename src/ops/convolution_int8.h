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

// A call but for its tensors. Its operands are x, the weights, the padding if there is one, and y.
typedef struct {
    Kernel kernel;
    union {
        NnConvInt8 conv;
        NnDepthwiseInt8 depthwise;
    } parameters;
    Bytes weights, padding;
} IntegerCall;

// For one plain, two-dimensional phase. The call's data is allocated in `arena`.
IntegerCall integer_layer_call(Arena *arena, const IntegerLayer *layer, const Convolution *part,
                               NnGeometry shape, NnBytes y);
