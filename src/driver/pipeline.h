// From a graph as it was read to one that a writer can take.
#pragma once

#include "formats/format.h"

typedef struct {
    Context *context;
    const Options *options;
    const Format *writer;
    Output *dump; // for --dump-passes, or NULL

    // What pipeline_run leaves.
    const Target *target;
    const Permutation *interface_orders; // NULL unless --io-layout was given
} Pipeline;

// Changes `graph` in place.
void pipeline_run(Pipeline *pipeline, Graph *graph);
