// Numbers on which runtimes are free to differ, so that comparing two of them there proves nothing.
#pragma once

#include "ir/graph.h"

// Whether the node orders a NaN, takes the mean or an extreme of nothing, or makes an integer of a
// float that no such integer is near.
// `operands` has an entry for each of the node's, which is NULL where that is absent.
bool node_is_unspecified_on(const Node *node, const Tensor *const *operands);
