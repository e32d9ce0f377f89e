// Random numbers.
#pragma once

#include "build/builder.h"

// As the operator Random.
Value *build_noise(Builder *builder, Shape shape, bool is_normal);
// The same, times `scale` and plus `shift`.
Value *build_spread_noise(Builder *builder, Shape shape, bool is_normal, double scale,
                          double shift);
// Whole numbers from 0 up to, but without, the float32 `count`, as float32.
Value *build_whole_noise(Builder *builder, Shape shape, Value *count);
// int32 [..., count]: classes that are drawn by the softmax of `logits` [..., classes]. Unless it
// `replaces`, none is drawn twice.
Value *build_drawn_classes(Builder *builder, Value *logits, Dim count, bool replaces);
