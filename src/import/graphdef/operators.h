// The importers of the operators that only TensorFlow's own graphs have.
#pragma once

#include "import/graphdef/schema.h"
#include "import/graphdef/units.h"

#define TENSORFLOW_GRAPH_ROWS                                                                      \
    TENSORFLOW_SHARED_ROWS, tensorflow_control_imports, tensorflow_indexing_tables_imports,        \
        tensorflow_movement_constants_imports, tensorflow_control_stablehlo_imports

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
