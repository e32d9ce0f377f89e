// Noise that the caller brings.
#pragma once

#include "ir/graph.h"

// Makes each Random of the outermost graph a further input, and says so.
void graph_expose_noise(Graph *graph);
