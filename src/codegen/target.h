// The C compiler as a target of the pipeline.
#pragma once

#include "passes/legalize/target.h"

// What decides which nodes a program takes as they are.
typedef struct {
    bool keeps_half_weights;    // float16 weights of float layers stay as they are stored
    bool keeps_integer_weights; // and so do quantized ones
    bool saves_stack;           // Attention is decomposed, since its kernel needs much
} ProgramForms;

const Target *program_target(Context *context, ProgramForms forms);
