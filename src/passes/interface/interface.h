// The changes to a model's inputs and outputs that make it ready for an app.
//
// A model may have several signatures, so each of these passes over a name that its graph lacks,
// and interface_check_names finds those that none has.
#pragma once

#include "passes/interface/image.h"

// One --rename or --retype.
typedef struct {
    const char *name, *new_name;
    Element element;
} InterfaceChange;
typedef VECTOR(InterfaceChange) InterfaceChanges;

// Tensors go by the source's names here, since they are renamed last.
typedef struct {
    Images images;
    const char *labels_path; // or NULL
    Strings labels;
    int most_detections; // or 0. Every command gives it to graph_limit_detections after reading
    InterfaceChanges retypes, renames;
} InterfaceRequest;

// Gives each output whose length depends on the data `rows` rows, of which the spare ones are
// zeroes, and adds an output that counts the real ones.
void graph_limit_detections(Graph *graph, int rows);
void graph_retype(Graph *graph, InterfaceChanges retypes);
// Also drops what the metadata says of inputs that are gone.
void graph_describe(Graph *graph, const InterfaceRequest *request);
void graph_rename(Graph *graph, InterfaceChanges renames);

// What the source calls the tensor that the result calls `name`.
const char *interface_source_name(const InterfaceRequest *request, const char *name);
// For the graphs of all signatures, before they are renamed.
void interface_check_names(const InterfaceRequest *request, Graph *const *graphs, size_t count);
