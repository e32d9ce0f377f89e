// A recipe is one way to quantize a model: how ranges are chosen, whether biases are corrected, and
// which layers stay float. The quantizer builds and measures a model for many, and keeps the best.
#pragma once

#include "base/map.h"
#include "quantize/statistics.h"

typedef struct {
    const QuantizeRequest *request;
    const Graph *graph;           // float32, fitted to the target, and without origins
    const Statistics *statistics; // of `graph`; NULL if the mode needs none and there is no data
    RangeMethod ranges;
    bool corrects_biases;
    Map spared;           // the names of the layers that stay float
    Map *rounded_weights; // shared by all recipes, which mostly round them alike
    // NULL while recipes are being tried. For the final one it collects the layers that stay float,
    // and the reasons for that are then told to the user.
    Strings *float_layers;
} Recipe;

// Whether the node comes from a layer in `names`, or gives a value of such a name.
bool node_is_among(const Node *node, const Map *names);

// Such names for --keep-float. Fails if one is no layer's.
Map layers_to_keep(Graph *graph, const Strings *names);

static inline bool value_is_float32(const Value *value) {
    return value && value->type.element == ELEMENT_FLOAT32;
}

// A copy of the recipe's graph in each kind of mode. A value that should equal one of the float
// graph, but for the rounding, has that as its origin.
Graph *build_half_model(const Recipe *recipe);
Graph *build_narrow_weights_model(const Recipe *recipe);
Graph *build_integer_model(const Recipe *recipe);
Graph *recipe_build(const Recipe *recipe);
// Stores the weights of a recurrent layer of such a copy in 8 bits. It goes on computing in float.
void narrow_recurrent_weights(const Recipe *recipe, Node *node);

// The node of the recipe's graph that a node of a fresh copy stands for.
static inline const Node *original_of(const Node *copy) {
    return node_output(copy)->origin.source->producer;
}

// Evens out the ranges of the channels between layers, by scaling the weights on both sides.
// `graph` is a fresh copy of the one that was calibrated. Returns whether anything changed.
bool graph_equalize(Graph *graph, const Statistics *statistics, const Map *spared);
