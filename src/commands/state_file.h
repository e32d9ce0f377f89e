// The file beside a result with explicit state, which holds what each piece starts from.
#pragma once

#include "export/writer.h"
#include "ir/state.h"

// Stages it for the model at `path`, and returns its own path; or NULL if there is no such state.
const char *state_file_write(const char *path, const Signatures *signatures);
// Makes state of the last inputs and outputs of `graph`, which was read from `path`, if they are
// what `--state explicit` makes of the state of `source`.
void state_file_adopt(const char *path, Graph *graph, const Graph *source);
