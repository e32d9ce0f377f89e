// Checking what `convert` has written, before the files have their names.
#pragma once

#include "commands/check.h"

// Whether --narrow has made a difference. Accepts NULL.
bool target_is_narrowed(const Target *target);
// The check of a graph that `pipeline` has fitted.
Check check_of_fitted(const Graph *source, const Graph *fitted, const Reading *reading,
                      const Pipeline *pipeline);
// Makes that check on one signature of the file, as check_and_report does.
Findings check_written(Command *command, Check check, Writing *writing, Signature signature);
