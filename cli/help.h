// The commands, and what --help says about them.
#pragma once

#include "nnferry.h"

typedef enum { OUTPUT_NONE, OUTPUT_OPTIONAL, OUTPUT_REQUIRED } OutputUse;

// A list ends with one that has no name.
typedef struct {
    const char *name, *arguments, *purpose;
    // The second path is the second model, or else the output.
    nnf_status (*run)(nnf_job *job, const char *model, const char *second);
    int model_count;
    OutputUse output;
} Command;

void help_on_program(const Command *commands);
void help_on_command(const Command *command);
