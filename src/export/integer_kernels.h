// What a runtime's integer kernels can do. The quantizer plans by this, and knows no runtime
// itself.
#pragma once

#include "ir/graph.h"

// Where the scale of an operator's results comes from.
typedef enum {
    SCALING_NONE,   // there is no integer kernel, so it stays float
    SCALING_OWN,    // from their own range
    SCALING_SHARED, // it is that of the operands
    SCALING_FIXED,  // the kernel dictates it, whatever the file says
} Scaling;

typedef struct {
    Operator op;
    Element storage;
    float scale;
    int zero_point;
} FixedScale;

typedef struct IntegerKernels {
    // Operators that only move numbers share their scale in any runtime, and aren't listed.
    Scaling scalings[OP_COUNT];
    const FixedScale *fixed_scales; // ends with one that has no storage
    Element bytes;                  // how 8-bit activations are best stored
    Element wide_bias;              // of a layer with int16 activations
} IntegerKernels;

// LiteRT's and TFLite Micro's. Generated C follows them, so that it gives the same integers.
extern const IntegerKernels litert_integer_kernels;
// Those of runtimes that fuse a float operator with the Dequantize and Quantize around it.
extern const IntegerKernels fusing_integer_kernels;

// The quantization that the kernel for `op` gives its result, or NULL if that is free.
const Quantization *quantization_fixed_for(Context *context, const IntegerKernels *kernels,
                                           Operator op, Element storage);
