// The substitutes that every target gets, one for each gap. What they build may be refused in turn.
#pragma once

#include "passes/legalize/target.h"

// Dequantizes the operands, and quantizes the results. It doesn't read the verdict.
Substitute substitute_floats;
// Computes in the verdict's `element`, if that is harmless or was accepted (narrowing.h).
Substitute substitute_element;
// Reshapes operand 0 to the verdict's `rank`, by merging axes or adding some.
Substitute substitute_rank;
// Transposes a spatial node or a Resize to the target's layout, and any other node so that the axes
// along which it works become one last axis.
Substitute substitute_layout;
// Moves a window's padding and ceil_mode into a Pad or a Slice of its own.
Substitute substitute_separate_padding;
// One convolution for each group.
Substitute substitute_separate_groups;
Substitute substitute_separate_bias;
// Expands the operands to one shape, so that the node needn't broadcast.
Substitute substitute_expanded_operands;
// Adds the size of the axis to each negative index.
Substitute substitute_positive_indices;

// Parts of those. Both give the node's result, or NULL if they don't apply.
Value *build_at_spatial_rank(Builder *builder, const Node *node, int rank);
// A Resize of two neighbouring axes of an image in the given layout.
Value *build_resize_as_spatial(Builder *builder, const Node *node, bool channels_last);
