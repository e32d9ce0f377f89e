// How much memory a program takes, and fitting one into budgets.
#pragma once

#include "codegen/program.h"

// The steps of one node, with those of the nodes that are fused into it.
typedef struct {
    const Node *node;
    const char *name, *operation;
    int64_t weights;   // in bytes, of those that no earlier layer has
    int64_t workspace; // in use while it runs
    double products;   // multiply-adds
    bool has_integers; // they are of bytes
    VECTOR(size_t) steps;
} ProgramLayer;

typedef VECTOR(ProgramLayer) ProgramLayers;

// In the order in which they start. The steps that move outputs and state are a layer without a
// node.
ProgramLayers program_layers(const Program *program);
// A bound on the stack that a call takes on each thread, when compiled with optimisation.
int64_t program_stack_bytes(const Program *program);
// Of the inputs and outputs that lie outside the workspace.
int64_t program_interface_bytes(const Program *program);

// As program_create, but gives up speed until the budgets hold. `ram` bounds the workspace, the
// state and the stack together, and `flash` the weights. Fails with the least that would do.
const Program *program_within_budgets(const Graph *graph, ProgramOptions options);
