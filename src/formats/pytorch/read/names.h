// Naming the nodes and tensors of an exported program after the modules that they are in.
#pragma once

#include "base/namer.h"
#include "formats/pytorch/read/program.h"

// A node of a Program, with the export's record of the calls of modules that led to it.
typedef struct {
    size_t node;
    const char *module_stack;
} NodePlace;
typedef VECTOR(NodePlace) NodePlaces;

// `names` holds the export's own names, each of which stays if a flag uses it.
void pytorch_name_by_modules(const Reading *reading, Program *program, NodePlaces places,
                             Namer *names);
// Whether --input, --output or --set has the name.
bool pytorch_flags_name_tensor(const Reading *reading, const char *name);
// The name in --keep-float of the module at `path`, or of one around it; or NULL.
const char *pytorch_kept_module(const Reading *reading, const char *path);
