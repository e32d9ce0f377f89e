// From a graph as it was read to one that a writer can take.
#pragma once

#include "formats/format.h"

typedef struct {
    Context *context;
    const Options *options;
    const Format *writer;
    Output *dump; // for --dump-passes, or NULL

    // What the two calls leave.
    const Target *target;
    bool has_started;
    const Permutation *interface_orders; // NULL unless --io-layout was given
} Pipeline;

// Both change `graph` in place. The first makes the changes to the numbers that are wanted, so its
// result is what the written file is checked against. The second makes that call if nobody has.
void pipeline_start(Pipeline *pipeline, Graph *graph);
void pipeline_run(Pipeline *pipeline, Graph *graph);
