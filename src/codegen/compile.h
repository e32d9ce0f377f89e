// Running a model at the speed of its generated code.
#pragma once

#include "codegen/program.h"

// A program for inputs of these sizes, or NULL if there is none, or if the interpreter would be
// about as quick or more precise. If one `is_required`, it fails rather than return NULL. The graph
// is left as it is.
const Program *graph_compile(const Graph *graph, const Tensor *inputs, bool is_required);
