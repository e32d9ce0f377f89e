// From a graph as it was read to one that a writer can take.
#pragma once

#include "formats/format.h"

typedef struct {
    Context *context;
    const Options *options;
    const Format *writer;
    Output *dump; // for --dump-passes, or NULL

    // What the calls leave.
    const Target *target;
    bool has_started, has_simplified;
    Element interface;                   // from --io-type, or none
    const Permutation *interface_orders; // NULL unless --io-layout was given
} Pipeline;

// The three steps change `graph` in place, and each makes the earlier calls if nobody has. The
// first makes the changes to the numbers that are wanted, so its result is what the written file is
// checked against. --quantize comes between the other two.
void pipeline_start(Pipeline *pipeline, Graph *graph);
void pipeline_simplify(Pipeline *pipeline, Graph *graph);
void pipeline_run(Pipeline *pipeline, Graph *graph);

// With --dump-passes each stage is also validated, which finds the one that broke a graph.
void pipeline_finish_stage(const Pipeline *pipeline, const Graph *graph, const char *stage);
