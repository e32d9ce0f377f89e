// Convolution whose taps are displaced by learned offsets.
#pragma once

#include "build/builder.h"

// Images have their channels first.
typedef struct {
    Value *x, *weights;
    Value *offsets; // [batch, offset groups * taps * 2, rows, columns]: down, and then across
    Value *mask;    // the same with one factor for each tap, or NULL
    Value *bias;    // or NULL
    int offset_groups;
} DeformableConv;

// `window` has the strides, dilations, explicit padding and groups.
Value *build_deformable_conv(Builder *builder, const DeformableConv *layer, Attributes window);
