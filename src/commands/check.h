// The check as the commands make it: on the user's data if there is any, and with a report.
#pragma once

#include "commands/command.h"
#include "verify/check.h"

// Completes `check` from --data, --tolerance and --layers. If the numbers differ, it sets
// command->mismatch.
Findings check_and_report(Command *command, Check check);
// Reports that no check was asked for.
void report_check_skipped(Report *report);
