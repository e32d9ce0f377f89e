// What writers need to know about a Pad.
#pragma once

#include "ir/graph.h"

// Whether a Pad that mirrors may have to show more than an axis has, which runtimes refuse to do.
// An amount that has a bound is taken to fit a free size.
bool pad_may_go_around(const Node *node);
