// Interpolation, for the operators that sample and for writers that have a resize of their own.
#pragma once

#include "build/builder.h"

// Whether a resize with these rules and no explicit scales reads the same taps as the Resize
// `node`: at its sizes, or at all sizes if they are free. `rounding` matters only to nearest.
bool resize_agrees_with(const Node *node, Coordinates coordinates, Rounding rounding);

// Whether a runtime that multiplies by the scale and by its reciprocal in float32 finds the same
// sizes and taps as exact arithmetic does, as for 0.5 and 1.5. If so, `to` is what `from` becomes.
bool resize_scales_exactly(Context *context, double scale, Dim from, Dim *to);

// What the Resize `node` gives, from Gathers and arithmetic.
Value *decompose_resize(Builder *builder, const Node *node);

// How many taps lie on each side of a linear or cubic sample.
static inline int interpolation_reach(Interpolation interpolation) {
    return interpolation == INTERPOLATION_CUBIC ? 2 : 1;
}

// The linear or cubic weight of a tap at `distance`; and the same for a tensor of distances.
double interpolation_weight(Interpolation interpolation, double alpha, double distance);
Value *build_interpolation_weights(Builder *builder, Interpolation interpolation, double alpha,
                                   Value *distances);

// A size as a float32 scalar.
Value *build_real_size(Builder *builder, Dim size);
// Float32 positions, moved into [0, size - 1].
Value *build_clamped_positions(Builder *builder, Value *positions, Dim size);
