// Reports on a compiled program: its memory, and the time of its layers.
#pragma once

#include "codegen/program.h"
#include "commands/report.h"

// The JSON always has the layers, and the summary only if it `lists_layers`.
void report_footprint(Report *report, const Program *program, bool lists_layers);
// `seconds` has the time of each step.
void report_layer_times(Report *report, const Program *program, const double *seconds);
