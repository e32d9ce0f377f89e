// What --quantize fp16 means for a target.
#pragma once

#include "passes/legalize/target.h"

// Whether the target has arithmetic in float16. If it doesn't, only the weights are stored so.
bool target_computes_in_half(Context *context, const Target *target);
