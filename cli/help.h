// What --help says.
#pragma once

#include "commands.h"

void help_on_program(void);
void help_on_command(const Command *command);
