// Comparing two models that the user names.
#pragma once

#include "commands/check.h"
#include "import/reading.h"

typedef struct {
    Reading *readings[2];
    const Graph *graphs[2];
} Pair;

// Reads the command's model as the flags say, and the one at `other` as it is.
Pair verify_load_pair(Command *command, const char *other);
// Checks the second against the first, which it may read again at the second's sizes.
Findings verify_pair(Command *command, Pair *pair, bool wants_layers);
