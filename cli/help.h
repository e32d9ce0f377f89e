// The commands, and what --help says about them.
#pragma once

#include "nnferry.h"

typedef enum { OUTPUT_NONE, OUTPUT_OPTIONAL, OUTPUT_REQUIRED } OutputUse;

// What was not given is NULL.
typedef struct {
    const char *models[2], *output;
} Paths;

// A list ends with one that has no name.
typedef struct {
    const char *name, *arguments, *purpose;
    nnf_status (*run)(nnf_job *job, const Paths *paths);
    int fewest_models, most_models;
    OutputUse output;
} Command;

void help_on_program(const Command *commands);
void help_on_command(const Command *command);
