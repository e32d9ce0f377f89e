// Seeded inputs that exercise a model.
#pragma once

#include "ir/graph.h"

enum { SIZE_STYLES = 6 };

typedef enum {
    // The styles before VALUE_STYLES are like real data. A model is likely to accept one of them.
    VALUES_SIGNED,
    VALUES_UNIT,
    VALUES_PIXELS,
    VALUES_SMALL,
    VALUE_STYLES,
    // The styles from here on are meant to bring out faults.
    // The last rows are zero and masks end early, as where a batch is padded.
    VALUES_PADDED = VALUE_STYLES,
    // Floats of many magnitudes, and integers of either sign.
    VALUES_WIDE,
    // Zero and the numbers that the model itself compares the input with.
    VALUES_NAMED,
    // As VALUES_PADDED, but integers that are neither indices nor masks need most of their bits.
    VALUES_HUGE,
    // Floats that are all zero, as in silence or a black picture.
    VALUES_ZERO,
} ValueStyle;

enum { ALL_SYMBOLS = -1 };

// Nothing in a file says which inputs a model accepts, so there are several styles to try in turn.
typedef struct {
    int sizes; // below SIZE_STYLES: how free sizes are chosen
    ValueStyle values;
    int round; // another round has other free sizes, and other numbers
    // The free size, counted from 1, that is `shrunk_size` instead; or ALL_SYMBOLS, or 0 for none.
    int shrunk, shrunk_size;
    bool scrambles_state; // real numbers of the state are made up too, rather than initial
} SampleStyle;

bool graph_has_free_inputs(const Graph *graph);
// How many symbols the inputs' sizes have.
int graph_count_free_sizes(const Graph *graph);
// A tensor for each input, retained once. Fails if they would be unreasonably large.
Tensor *graph_sample_inputs(const Graph *graph, SampleStyle style);
// The shape of each of those tensors.
Shape *graph_sample_shapes(const Graph *graph, SampleStyle style);
