// Fourier transforms, and the cutting of signals into frames.
//
// A signal is [..., samples, parts], with one part for real numbers and two for complex ones.
#pragma once

#include "build/builder.h"

// One transform along one axis of a signal.
typedef struct {
    int axis;
    Dim length;        // to which the samples are cut or padded; on the way back, of the result
    bool is_inverse;   // and divided by the length
    bool is_one_sided; // the samples are real, and the spectrum stops at its middle
} Fourier;

Value *build_fourier(Builder *builder, Value *signal, Fourier transform);

// Windows of `size` elements, `step` apart: `axis` counts them, and a new last axis runs along
// each.
Value *build_frames(Builder *builder, Value *x, int axis, Dim size, Dim step);
// The way back from [..., frames, size] to [..., samples], with sums where frames overlap.
Value *build_overlap_add(Builder *builder, Value *frames, int64_t step);
