// The general remedies for what a target refuses. Each returns what replaces the node's results, or
// NULL if it doesn't apply. What it builds may need further remedies.
#pragma once

#include "passes/legalize/target.h"

typedef Value *Remedy(Builder *builder, const Node *node, const Verdict *verdict,
                      const Target *target);

Remedy lower_quantization, lower_element, lower_broadcast, lower_bias, lower_negative_index;
Remedy lower_rank, lower_layout;
Remedy lower_padding, lower_groups;

// For lower_rank and lower_layout: a spatial node with `rank` axes, and a Resize as the target's
// spatial operators would be.
Value *lower_spatial_rank(Builder *builder, const Node *node, int rank);
Value *lower_resize(Builder *builder, const Node *node, bool channels_last);
