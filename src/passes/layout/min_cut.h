// The minimum cut of a directed graph, by Dinic's algorithm.
#pragma once

#include "base/arena.h"

enum { CUT_SOURCE, CUT_SINK };
#define UNCUTTABLE (INT64_MAX / 4)

typedef struct {
    int to, next; // `next` is the following arc of the same vertex, or -1
    int64_t room;
} Arc;

typedef struct {
    Arena *arena;
    VECTOR(int) first_arcs;
    VECTOR(Arc) arcs; // in pairs, so that arc ^ 1 leads back
} Network;

// A network with just the source and the sink.
Network network_create(Arena *arena);
int network_add_vertex(Network *network);
void network_add_arc(Network *network, int from, int to, int64_t capacity);
// For each vertex, whether it is on the sink's side of the minimum cut that puts the fewest there.
const bool *network_cut(Network *network);
