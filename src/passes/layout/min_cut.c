#include "passes/layout/min_cut.h"

Network network_create(Arena *arena) {
    Network network = {arena};
    network_add_vertex(&network);
    network_add_vertex(&network);
    return network;
}

int network_add_vertex(Network *network) {
    PUSH(network->arena, network->first_arcs, -1);
    return (int)network->first_arcs.count - 1;
}

static void add_half(Network *network, int from, int to, int64_t room) {
    PUSH(network->arena, network->arcs, (Arc){to, network->first_arcs.items[from], room});
    network->first_arcs.items[from] = (int)network->arcs.count - 1;
}

void network_add_arc(Network *network, int from, int to, int64_t capacity) {
    add_half(network, from, to, capacity);
    add_half(network, to, from, 0);
}

// Each vertex's distance to the sink over arcs that have room, plus one; 0 where there is no way.
static void measure_distances(const Network *network, int *distances, int *queue) {
    const Arc *arcs = network->arcs.items;
    for (size_t i = 0; i < network->first_arcs.count; i++)
        distances[i] = i == CUT_SINK;
    queue[0] = CUT_SINK;
    for (int head = 0, tail = 1; head < tail; head++) {
        for (int arc = network->first_arcs.items[queue[head]]; arc >= 0; arc = arcs[arc].next) {
            if (arcs[arc ^ 1].room && !distances[arcs[arc].to]) {
                distances[arcs[arc].to] = distances[queue[head]] + 1;
                queue[tail++] = arcs[arc].to;
            }
        }
    }
}

// Fills the narrowest arc of a path to the sink, and returns how much of the path still has room.
static int augment(Arc *arcs, const int *path, int length) {
    int narrowest = 0;
    for (int i = 1; i < length; i++)
        if (arcs[path[i]].room < arcs[path[narrowest]].room)
            narrowest = i;
    int64_t flow = arcs[path[narrowest]].room;
    for (int i = 0; i < length; i++) {
        arcs[path[i]].room -= flow;
        arcs[path[i] ^ 1].room += flow;
    }
    return narrowest;
}

// Saturates every shortest path. `untried` is each vertex's next arc to try.
static void push_blocking_flow(Network *network, const int *distances, int *untried, int *path) {
    Arc *arcs = network->arcs.items;
    for (size_t i = 0; i < network->first_arcs.count; i++)
        untried[i] = network->first_arcs.items[i];
    for (int length = 0;;) {
        int vertex = length ? arcs[path[length - 1]].to : CUT_SOURCE, arc = untried[vertex];
        if (vertex == CUT_SINK) {
            length = augment(arcs, path, length);
        } else if (arc < 0) {
            if (length-- == 0)
                return;
        } else if (arcs[arc].room && distances[arcs[arc].to] == distances[vertex] - 1 &&
                   (arcs[arc].to == CUT_SINK || untried[arcs[arc].to] >= 0)) {
            path[length++] = arc;
        } else {
            untried[vertex] = arcs[arc].next;
        }
    }
}

const bool *network_cut(Network *network) {
    size_t count = network->first_arcs.count;
    int *distances = NEW_ARRAY(network->arena, int, count);
    int *untried = NEW_ARRAY(network->arena, int, count),
        *path = NEW_ARRAY(network->arena, int, count);
    for (;;) {
        measure_distances(network, distances, path);
        if (!distances[CUT_SOURCE])
            break;
        push_blocking_flow(network, distances, untried, path);
    }
    bool *sides = NEW_ARRAY(network->arena, bool, count);
    for (size_t i = 0; i < count; i++)
        sides[i] = distances[i] != 0;
    return sides;
}
