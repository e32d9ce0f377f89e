// What --quantize fp16 means for a target.
#pragma once

#include "passes/legalize/target.h"

// If so, the nodes compute in float16. If not, only the weights are stored in it.
bool target_computes_in_half(Context *context, const Target *target);
