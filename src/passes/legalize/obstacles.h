// What keeps a model from a kind of hardware: every layer, by reason.
#pragma once

#include "base/map.h"
#include "ir/graph.h"

typedef struct {
    const char *reason;
    const char *advice; // the flags to try, or NULL if cutting the graph is all that helps
    Strings layers;     // of the source, each once
    Map has_layer;
} Obstacle;

// All zeroes is empty.
typedef struct {
    VECTOR(Obstacle *) list; // in the order of first sight
    Map by_reason;
} Obstacles;

// `layer` may also name an input or an output.
void obstacles_add(Context *context, Obstacles *obstacles, const char *reason, const char *advice,
                   const char *layer);
// The reason, at most `most` of its layers, and the advice.
const char *obstacle_text(Context *context, const Obstacle *obstacle, size_t most);
// A line for each reason, each beginning with a newline. They name all layers, or as many of each
// reason's as fit in about `room` bytes.
const char *obstacles_text(Context *context, const Obstacles *obstacles, size_t room);
