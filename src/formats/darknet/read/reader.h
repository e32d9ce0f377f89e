// What the files of the Darknet reader share.
#pragma once

#include "build/shorthand.h"
#include "import/weight_stream.h"

typedef struct {
    WeightStream weights;
    bool transposes_matrices; // the oldest files store [connected] as [inputs, outputs]
    double epsilon;
    Value *image;
    // What the latest layer with `batch_normalize` read for the node that follows it.
    struct {
        Value *bias, *scale, *mean, *variance;
    } statistics;
} DarknetNetwork;

// The data of a node. One section becomes up to three: itself, a [batchnorm] and an [activation].
typedef struct {
    int line;
    bool is_appended; // it has no section of its own
} DarknetOrigin;

// An operand as [batch, channels, height, width], which the result of [connected] is not.
Value *darknet_image(Import *import, int index);
// Fails unless each of `keys`, as in "xnor binary", is absent or 0.
void darknet_refuse(Import *import, const char *keys);

Value *darknet_scaled(Builder *builder, Value *x, double factor);
