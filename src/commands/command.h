// The commands behind the public API.
#pragma once

#include "commands/report.h"
#include "commands/request.h"

// One call of a command.
typedef struct {
    Context *context;
    const Options *options;
    const char *model;
    const char *second; // the output, or the other model
    const char *other;  // the other model of a command that also has an output, or NULL
    Request request;    // which the command begins by parsing
    Report report;
    double started;
    // Set by a command that ran to its end and found that the numbers differ.
    const char *mismatch;
} Command;

void command_convert(Command *command);
void command_run(Command *command);
void command_verify(Command *command);
void command_inspect(Command *command);
void command_view(Command *command);
void command_ops(Command *command);
