// Which nodes of a model compute in integers, and at what scales.
#pragma once

#include "export/integer_kernels.h"
#include "quantize/recipe.h"

typedef struct {
    const Recipe *recipe;
    Arena *arena;
    const IntegerKernels *kernels; // the target's
    Element storage;               // of activations
    Scaling *scalings;             // by the id of each node
    // By the id of each value: how it is stored if it must be; and whether it is cut off where
    // that makes no difference to its users.
    const Quantization **quantizations;
    bool *is_saturated;
    Map *stored_weights; // by the constant that they stand for
} Plan;

// Fills `scalings`. `is_refused` marks the nodes that the target has no integer kernel for.
void plan_choose_nodes(Plan *plan, const bool *is_refused);
// Fills the rest.
void plan_choose_scales(Plan *plan);

// The quantization that covers `range` and stores zero exactly. For int16 it is symmetric.
const Quantization *quantization_covering(Context *context, Element storage, RealRange range);

// Quantizes `value`, from its stored form if it has just been dequantized.
Value *build_stored(Builder *builder, Value *value, const Quantization *quantization);
