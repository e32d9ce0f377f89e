// The flags that steer the C compiler.
#pragma once

#include "base/options.h"
#include "codegen/program.h"
#include "codegen/target.h"

// Both fail as wrong usage.
ProgramOptions program_options_of(Context *context, const Options *options);
ProgramForms program_forms_of(Context *context, const Options *options);
