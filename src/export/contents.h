// Finding tensors by what they hold, so that a file stores equal ones once.
#pragma once

#include "base/map.h"
#include "base/tensor.h"

// The slot for all tensors that equal `tensor`, which holds NULL at first. The map is for nothing
// else, and retains the first of them.
void **contents_slot(Map *contents, const Tensor *tensor);
