// The losses of classifiers.
#pragma once

#include "build/builder.h"

// A good model's loss is tiny, and the LogSoftmax of every runtime rounds it to zero. This doesn't.
Value *build_exact_log_softmax(Builder *builder, Value *input, Axes axes);

typedef struct {
    Value *log_probabilities; // [batch, classes, ...]
    Value *targets;           // [batch, ...]
    Value *weights;           // [classes], or NULL
    const int64_t *ignored;   // the target that doesn't count, or NULL
    Reduction reduction;      // NONE, SUM, or the MEAN by the targets' weights
    double smoothing;         // the share of each target that goes to all classes alike
} Likelihood;

// -weights[target] * log_probabilities[target]
Value *build_likelihood_loss(Builder *builder, const Likelihood *loss);
