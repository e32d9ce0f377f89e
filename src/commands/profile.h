// --profile: what `convert` and `inspect` do for a kind of hardware.
#pragma once

#include "commands/report.h"
#include "import/reading.h"
#include "passes/legalize/obstacles.h"
#include "passes/pipeline.h"

// Fails as wrong usage if --profile is given, and is none of the writer's.
void profile_check_usage(Context *context, const Options *options, const Format *writer);
// Hardware wants known sizes. If all that `graph` leaves free is a batch, this is the model read
// again with a batch of 1, with a notice; otherwise it is `graph`.
Graph *profile_fix_batch(Reading *reading, Graph *graph);
// The first fails with the obstacles of a graph that the pipeline has fitted, or returns how many
// operators it has certified, which the second reports. Without a profile they do nothing.
int profile_certify(const Target *target, Graph *graph);
void profile_report(Report *report, const Target *target, int certified);
