// The importers of the operators that only TensorFlow's own graphs have.
#pragma once

#include "formats/tensorflow/read/units.h"
#include "formats/tensorflow/schema.h"

void tensorflow_describe_attributes(SourceNode *node, Vertex *vertex);
// The hooks of a SourceGraph.
Element tensorflow_element_of(void *reader, const char *name);
const ImportRow *tensorflow_custom_row(void *reader, const SourceNode *node);
void tensorflow_expose(Import *import);
// Reads the file of --custom-ops.
void tensorflow_load_custom_operators(TensorflowReader *reader, const char *path);

// The vertex of a node that is no conditional or loop.
Vertex *tensorflow_vertex(const Import *import);

// The contents of a variable, from the checkpoint.
Value *tensorflow_import_variable(Import *import);
