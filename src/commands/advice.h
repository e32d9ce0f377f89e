// Advice that is known to work: the conversion is tried again with each flag that might help.
#pragma once

#include "passes/pipeline.h"

// Repeats the failure that fitting the model at `path` has just met, and adds which flags get past
// it, if any do.
_Noreturn void refuse_with_advice(const Pipeline *pipeline, const char *path);
