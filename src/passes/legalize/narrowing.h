// Whether a node may compute with fewer bits than its source does.
//
// int64 may become int32 where every number provably fits, and where only the low bits matter: sums
// and products keep those, and a valid index has no others. float64 may become float32 only around
// a single step between float32 numbers. All else takes --narrow.
#pragma once

#include "passes/legalize/target.h"

// Whether the node gives the same results if it computes in `element` in the place of `lacking`.
bool narrowing_is_harmless(const Node *node, Element lacking, Element element);
// Whether --narrow would let it, which takes constants that `element` holds.
bool narrowing_is_possible(const Node *node, Element lacking, Element element);
// For a node that needs --narrow: records that, and returns whether it was given.
bool narrowing_is_granted(Context *context, const Target *target, Element lacking, Element element);
// For a target that holds no tensor of more than 32 bits. Fails, listing the nodes, unless
// narrowing all of them is harmless or was accepted.
void graph_require_narrowable(Graph *graph, const Target *target);
