// Whether two subgraphs compute the same in the same way.
#pragma once

#include "build/builder.h"

// Both have been closed, and have one outer builder. Sizes that depend on data may differ in name.
bool subgraphs_are_alike(const Builder *a, const Builder *b);
