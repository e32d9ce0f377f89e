// What jax.export serializes: a FlatBuffer around the bytecode, which also describes the arguments.
#pragma once

#include "ir/type.h"

typedef struct {
    Element element; // NONE if the graph has no such element
    Strings sizes;   // each a number, a name, or an expression over names
    bool is_kept;    // the module doesn't take an argument that it doesn't use
} ExportedArgument;

typedef struct {
    Bytes bytecode;
    Strings platforms;
    VECTOR(ExportedArgument) arguments; // the leaves of the tree of arguments
} Exported;

// It never fails.
bool exported_is(Bytes content);
Exported exported_parse(Context *context, Bytes content);
