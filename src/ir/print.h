// The text form of a graph; docs/formats/nnf.md describes it.
#pragma once

#include "ir/graph.h"

// Small constants are printed in place. Larger ones, and long lists of scales, are printed as keys
// and added to `stored` under those keys, unless it is NULL.
void graph_print(Text *text, const Graph *graph, NamedTensors *stored);
// The attributes that the text form shows, each as in "strides=[2, 2]".
Strings node_attribute_texts(const Node *node);
