// For a reader that learns what an If must give only once it has built both branches.
#pragma once

#include "build/builder.h"

// An If of two subgraphs of `builder` that have been closed, the one for truth first. `condition`
// is a bool scalar.
Value *build_if_of(Builder *builder, Value *condition, Builder *const *branches);
