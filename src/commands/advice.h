// Advice that is known to work: the conversion is tried again with each flag that might help.
#pragma once

#include "commands/command.h"

// Repeats the failure that fitting the command's model has just met, and adds which flags get past
// it, if any do.
_Noreturn void refuse_with_advice(const Command *command, Reading *reading);
