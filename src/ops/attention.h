// Building Attention from what sources say about masks.
#pragma once

#include "build/builder.h"

// Attention's operands.
enum { QUERIES, KEYS, VALUES, MASK };

// `mask` may be NULL.
Value *build_attention(Builder *builder, const Attributes *attributes, Value *q, Value *k, Value *v,
                       Value *mask);
// The same, but a query for which a float mask is minus infinity at every key gives zeroes, as it
// does under a bool mask, and not NaN. This is what PyTorch and ONNX mean.
Value *build_guarded_attention(Builder *builder, const Attributes *attributes, Value *q, Value *k,
                               Value *v, Value *mask);
