// The program's commands, for its parser, its help and its manual.
#pragma once

#include "nnferry.h"

#include <stdbool.h>

typedef enum { OUTPUT_NONE, OUTPUT_OPTIONAL, OUTPUT_REQUIRED } OutputUse;

// What was not given is NULL.
typedef struct {
    const char *models[2], *output;
} Paths;

typedef struct {
    const char *name, *arguments, *purpose;
    nnf_status (*run)(nnf_job *job, const Paths *paths);
    int fewest_models, most_models;
    OutputUse output;
} Command;

// It ends with one that has no name.
extern const Command commands[];

// As nnf_describe_flag, with the program's own flags before the library's.
bool describe_flag(size_t index, nnf_flag *flag);
bool command_takes(const Command *command, const nnf_flag *flag);
