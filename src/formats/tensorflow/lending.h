// TensorFlow's importers, for a format whose operators are TensorFlow's under other names.
//
// This is the one header of a format that another may include. Only the operators that compute on
// tensors can be lent: constants, variables, lists and control flow need TensorFlow's own graph.
#pragma once

#include "formats/source.h"

typedef struct Lender Lender;

Lender *tensorflow_lender(Reading *reading);
// Imports the node as the operator `name`. Its attributes must go by TensorFlow's names.
Value *tensorflow_lend(Lender *lender, const char *name, Import import);
