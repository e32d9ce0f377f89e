// Seeded inputs that exercise a model.
#pragma once

#include "ir/graph.h"

enum { SIZE_STYLES = 6, VALUE_STYLES = 4 };

// Nothing in a file says which inputs a model accepts, so there are several styles to try in turn.
typedef struct {
    int sizes;  // below SIZE_STYLES: how free sizes are chosen
    int values; // below VALUE_STYLES: the range of the numbers
    int round;  // another round has other free sizes
} SampleStyle;

bool graph_has_free_inputs(const Graph *graph);
// A tensor for each input, retained once. Fails if they would be unreasonably large.
Tensor *graph_sample_inputs(const Graph *graph, SampleStyle style);
