// Comparing two models that the user names.
#pragma once

#include "import/reading.h"
#include "verify/check.h"

typedef struct {
    Reading *readings[2];
    const Graph *graphs[2];
} Pair;

// Reads the command's model as the flags say, and the one at `other` as it is.
Pair verify_load_pair(const Command *command, const char *other);
// Checks the second against the first, which it may read again at the second's sizes.
// `measurements` may be NULL.
void verify_pair(Command *command, Pair *pair, Measurements *measurements);
