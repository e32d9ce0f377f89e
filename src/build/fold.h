// The builder's ways of not making a node. Each takes a checked spec with its inferred results, and
// returns what stands for them, or NULL.
#pragma once

#include "ops/rule.h"

// Computes a node whose operands are constant, unless the result would be much larger than they.
Value *fold_constants(Builder *builder, const Inference *inference);
// Computes a node on small integer tensors whose contents follow from sizes.
Value *fold_sizes(Builder *builder, const Inference *inference);
