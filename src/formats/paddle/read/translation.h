// From an operator of the protobuf generation to that of the JSON generation.
#pragma once

#include "formats/paddle/read/program.h"
#include "formats/paddle/schema.h"

// Appends the operator to `block`, with the nodes that gather its lists and take them apart.
void paddle_translate(PaddleProgram *program, PaddleBlock *block, const PaddleOpDesc *operation);

// The variables in a slot; none if the operator lacks it.
Strings paddle_input_slot(const PaddleOpDesc *operation, const char *name);
Strings paddle_output_slot(const PaddleOpDesc *operation, const char *name);
