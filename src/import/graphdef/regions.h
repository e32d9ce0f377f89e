// Describes what the outputs need as nodes for import/source.h.
//
// A region is a list of such nodes: the model, a branch, or a loop's condition or body. Calls are
// inlined, and a conditional or loop of either generation becomes one node whose data is a
// Construct. Regions grow on demand, so a loop carries only the values that matter, and what
// training left behind is never looked at.
#pragma once

#include "import/graphdef/places.h"

typedef struct Construct Construct;

typedef struct Region {
    TensorflowReader *reader;
    Construct *construct; // NULL for the model
    Unit *unit;
    Place *place;
    VECTOR(SourceNode) nodes;
    Strings parameters, results;
    Vertex *mutation; // a node here that changes a variable in a way that can't be followed
    Map needed, described;
} Region;

enum { LOOP_CONDITION, LOOP_BODY };

// A conditional's node takes its predicate or index; its regions are by index, or else and then.
// A loop's node takes the carried values, in the order of each region's parameters.
struct Construct {
    Region *outer;
    size_t node; // its position in `outer`
    Region *regions;
    size_t region_count;
    Map carried; // from a TF1 Merge or a parameter of the body to its position, plus one
};

typedef struct {
    Region model;
    // Says which tensors are inputs, behind which nothing is described. They gather in `inputs`.
    bool (*is_input)(void *user, Port port);
    void *user;
    Ports inputs;
    VECTOR(struct Need) pending;
} Description;

void tensorflow_describe_start(Description *description, TensorflowReader *reader,
                               bool (*is_input)(void *user, Port port), void *user);
// Adds what a tensor needs, and returns its name.
const char *tensorflow_describe(Description *description, Port wanted);
// Fails with all the operators that the region and its loops lack. Branches may yet prove dead, so
// theirs are found when they are built.
void tensorflow_refuse_unsupported(const Region *region);
// Builds `wanted`, which the region's scope must lead to.
Values tensorflow_import_region(const Region *region, Scope *scope, Strings wanted);
