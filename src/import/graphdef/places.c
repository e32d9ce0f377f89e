#include "import/graphdef/places.h"

#define SWITCHES "Switch RefSwitch"
#define MERGES "Merge RefMerge"
#define ENTERS "Enter RefEnter"

typedef struct {
    Unit *unit;
    Map loops, conditionals;
} Analysis;

static int depth_of(const Place *place) {
    int depth = 0;
    for (; place && depth <= MAX_GRAPH_DEPTH; place = place->outer)
        depth++;
    return depth;
}

bool tensorflow_place_holds(const Place *outer, const Place *inner) {
    while (inner && inner != outer)
        inner = inner->outer;
    return inner == outer;
}

bool tensorflow_is_loop_switch(Vertex *vertex) {
    return tensorflow_is(vertex, SWITCHES) &&
           tensorflow_is(tensorflow_edge(vertex, 1).vertex, "LoopCond");
}

int tensorflow_back_edge(Vertex *vertex) {
    if (!tensorflow_is(vertex, MERGES) || tensorflow_input_count(vertex) != 2)
        return -1;
    for (int i = 0; i < 2; i++)
        if (tensorflow_is(tensorflow_edge(vertex, (size_t)i).vertex,
                          "NextIteration RefNextIteration"))
            return i;
    return -1;
}

Place *tensorflow_place_of(Port port) {
    const Vertex *vertex = port.vertex;
    if (!vertex->opens)
        return vertex->place;
    if (vertex->opens->predicate.vertex)
        return port.index ? vertex->opens : vertex->opens->other_side;
    // A loop's Switch leaves the loop by its first output.
    return tensorflow_is(vertex, SWITCHES) && !port.index ? vertex->opens->outer : vertex->opens;
}

static Place *place_of_edge(Vertex *vertex, size_t index) {
    Port port = tensorflow_edge(vertex, index);
    if (!port.vertex || port.vertex->unit != vertex->unit)
        return NULL;
    bool is_control = vertex->node->input.items[index][0] == '^';
    return is_control && tensorflow_is(port.vertex, SWITCHES) ? port.vertex->place
                                                              : tensorflow_place_of(port);
}

int tensorflow_merged_branch(Vertex *vertex, Place **branch) {
    if (!tensorflow_is(vertex, MERGES) || tensorflow_input_count(vertex) != 2 ||
        tensorflow_back_edge(vertex) >= 0)
        return -1;
    // A constant has no place of its own once a tool has stripped its control edge.
    Place *places[] = {place_of_edge(vertex, 0), place_of_edge(vertex, 1)};
    int deeper = depth_of(places[1]) > depth_of(places[0]);
    *branch = places[deeper];
    return *branch && (*branch)->predicate.vertex && places[0] != places[1] ? deeper : -1;
}

static Place *loop_entered(Analysis *analysis, Vertex *enter) {
    Bytes name = tensorflow_vertex_attribute(enter, "frame_name")->s.bytes;
    Place **loop = (Place **)map_slot(&analysis->loops, name);
    if (!*loop)
        *loop = NEW(analysis->unit->reader->arena, Place);
    if (depth_of(enter->place) > depth_of((*loop)->outer) &&
        !tensorflow_place_holds(*loop, enter->place))
        (*loop)->outer = enter->place;
    return *loop;
}

static Place *then_side(Analysis *analysis, Vertex *switch_) {
    Port predicate = tensorflow_edge(switch_, 1);
    if (!predicate.vertex)
        return NULL;
    struct {
        Place *outer;
        Port predicate;
    } key = {switch_->place, tensorflow_origin(predicate)};
    Place **known = (Place **)map_slot(&analysis->conditionals, KEY_OF(key));
    if (!*known) {
        Place *sides = NEW_ARRAY(analysis->unit->reader->arena, Place, 2);
        sides[0] = (Place){key.outer, key.predicate, true, &sides[1]};
        sides[1] = (Place){key.outer, key.predicate, false, &sides[0]};
        *known = sides;
    }
    return *known;
}

static void settle(Analysis *analysis, Vertex *vertex) {
    for (size_t i = 0; i < vertex->node->input.count; i++) {
        Vertex *source = tensorflow_edge(vertex, i).vertex;
        Place *place = place_of_edge(vertex, i);
        if (depth_of(place) > depth_of(vertex->place))
            vertex->place = place;
        if (source)
            vertex->merge_level = MAXIMUM(vertex->merge_level, source->merge_level);
    }
    Place *branch;
    if (tensorflow_merged_branch(vertex, &branch) >= 0) {
        vertex->place = branch->outer;
        vertex->merge_level++;
    } else if (tensorflow_is(vertex, ENTERS)) {
        vertex->opens = loop_entered(analysis, vertex);
    } else if (tensorflow_is_loop_switch(vertex)) {
        vertex->opens = vertex->place && !vertex->place->predicate.vertex ? vertex->place : NULL;
    } else if (tensorflow_is(vertex, SWITCHES)) {
        vertex->opens = then_side(analysis, vertex);
    }
    REQUIRE(analysis->unit->reader->context, depth_of(vertex->opens) < MAX_GRAPH_DEPTH,
            "conditionals and loops are nested too deeply");
}

void tensorflow_analyse(Unit *unit) {
    if (unit->order.count)
        return;
    Arena *arena = unit->reader->arena;
    Analysis analysis = {unit, {.arena = arena}, {.arena = arena}};
    size_t *edges_done = NEW_ARRAY(arena, size_t, unit->vertex_count); // plus one, once reached
    Vertices stack = {0};
    for (size_t root = 0; root < unit->vertex_count; root++) {
        if (!edges_done[root]) {
            edges_done[root] = 1;
            PUSH(arena, stack, &unit->vertices[root]);
        }
        while (stack.count) {
            Vertex *vertex = stack.items[stack.count - 1];
            size_t edge = edges_done[vertex - unit->vertices]++ - 1;
            if (edge == vertex->node->input.count) {
                settle(&analysis, vertex);
                PUSH(arena, unit->order, vertex);
                stack.count--;
                continue;
            }
            Vertex *source = tensorflow_edge(vertex, edge).vertex;
            if (source && source->unit == unit && !edges_done[source - unit->vertices] &&
                tensorflow_back_edge(vertex) != (int)edge) {
                edges_done[source - unit->vertices] = 1;
                PUSH(arena, stack, source);
            }
        }
    }
}
