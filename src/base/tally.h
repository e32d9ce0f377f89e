// Counting problems by kind, so that all of them can be reported at once.
#pragma once

#include "base/map.h"

typedef struct {
    const char *kind, *example;
    int count;
} TallyEntry;

// All zeroes is empty.
typedef struct {
    VECTOR(TallyEntry *) entries; // in the order of first sight
    Map by_kind;
} Tally;

// `example` names a node that has the problem.
void tally_add(Context *context, Tally *tally, const char *kind, const char *example);
// A line for each kind, each beginning with a newline.
const char *tally_text(Context *context, const Tally *tally);
