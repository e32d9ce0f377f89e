// --profile: what `convert` and `inspect` do for a kind of hardware.
#pragma once

#include "commands/report.h"
#include "commands/request.h"
#include "import/reading.h"
#include "passes/legalize/target.h"

// Hardware wants known sizes. If all that `graph` leaves free is a batch, and no --shape in
// `reading` has asked for that, this gives the graph at its smallest batch, with a notice.
Graph *profile_fix_batch(const Request *request, const Reading *reading, Graph *graph);
// Fails with the obstacles of a graph that the pipeline has fitted, or returns how many operators
// it has certified. This and profile_report do nothing without a profile.
int profile_certify(const Target *target, Graph *graph);
void profile_report(Report *report, const Target *target, int certified);
