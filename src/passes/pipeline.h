// The passes that lead from a graph as it was read to one that a writer can take.
//
// They are one list, in pipeline.c. It is divided into stages, because a conversion has other work
// to do between them: it keeps a copy of the graph for the check, and it may quantize.
#pragma once

#include "passes/interface/interface.h"
#include "passes/legalize/target.h"

typedef enum {
    // Changes to the numbers that the user or the target wants. What this stage leaves is what the
    // written file is checked against, since no later one may change a result.
    STAGE_PREPARE = 1 << 0,
    STAGE_INTERFACE = 1 << 1, // the types and axis orders of inputs and outputs
    STAGE_SIMPLIFY = 1 << 2,  // what is good for every target
    STAGE_FIT = 1 << 3,       // until the target supports every node; fails if it can't be done
    STAGE_FINISH = 1 << 4,
    ALL_STAGES = (1 << 5) - 1,
} Stage;

typedef enum { IO_LAYOUT_KEEP, IO_LAYOUT_NHWC, IO_LAYOUT_NCHW } InterfaceLayout;

// What the passes are asked to do. All zeroes is a plain conversion to the text form.
typedef struct {
    const Target *target;   // NULL for a format that holds any graph
    bool dequantizes;       // --dequantize
    bool exposes_noise;     // --noise input, or the target draws none itself
    Element storage;        // --io-type for a model that is quantized already, or none
    InterfaceLayout layout; // --io-layout
    Output *dump;           // --dump-passes, or NULL
    InterfaceRequest interface;

    // Left by STAGE_INTERFACE if it changes the layout: for each input and then each output, the
    // permutation that makes it of the source's.
    const Permutation *interface_orders;
} Pipeline;

// A pipeline for `target`, which may be NULL. With `may_narrow`, 32 bits may stand in for 64 even
// where that isn't proved harmless.
Pipeline pipeline_for(Context *context, const Target *target, bool may_narrow);
// Changes `graph` in place by the passes of the given Stages.
void pipeline_run(Pipeline *pipeline, Graph *graph, unsigned stages);
// Runs one pass alone, for a test. Fails as wrong usage if none has that name.
void pipeline_run_pass(Pipeline *pipeline, Graph *graph, const char *name);
// If there is a dump, adds the graph to it under the heading "after NAME", and validates it. That
// finds the pass which broke a graph.
void pipeline_dump(const Pipeline *pipeline, const Graph *graph, const char *name);
