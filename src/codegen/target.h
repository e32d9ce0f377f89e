// The C compiler as a target of the pipeline.
#pragma once

#include "passes/legalize/target.h"

// With `keeps_narrow_weights`, float16 and integer weights of float layers stay as they are stored.
// The program then makes floats of them on every run, so that is only for who wants a small file.
const Target *program_target(Context *context, bool keeps_narrow_weights);
