#include "import/graphdef/regions.h"

#include "import/graphdef/effects.h"
#include "import/graphdef/operators.h"

#include <string.h>

#define MUTATIONS "Assign* Apply* ResourceApply* ResourceScatter* ResourceStridedSliceAssign"

// A tensor that a region needs, or with CONTROL as its index a node that it waits for.
typedef struct Need {
    Region *region;
    Port port;
} Need;

enum { CONTROL = -1 };

static void need(Description *description, Region *region, Port port) {
    void **slot = map_slot(&region->needed, KEY_OF(port));
    if (!*slot)
        PUSH(region->reader->arena, description->pending, (Need){region, port});
    *slot = region;
}

// Adds the port to a list of names, and to what the region needs.
static void use(Description *description, Region *region, Strings *names, Port port) {
    const char *name = tensorflow_port_name(port);
    PUSH(region->reader->arena, *names, name);
    need(description, region, port);
}

static Region region_of(Construct *construct, Unit *unit, Place *place) {
    Arena *arena = unit->reader->arena;
    return (Region){.reader = unit->reader,
                    .construct = construct,
                    .unit = unit,
                    .place = place,
                    .needed = {.arena = arena},
                    .described = {.arena = arena}};
}

static bool is_unfollowed_change(const Vertex *vertex) {
    return tensorflow_is(vertex, MUTATIONS) && !vertex->is_followed;
}

// Makes `region` the home of a unit. Whatever in a function changes a variable is always run.
static void settle_unit(Region *region, Unit *unit) {
    unit->region = region;
    for (size_t i = 0; i < unit->vertex_count; i++) {
        Vertex *vertex = &unit->vertices[i];
        if (tensorflow_is(vertex, "Switch RefSwitch"))
            tensorflow_analyse(unit);
        if (unit->function && !vertex->place && is_unfollowed_change(vertex))
            region->mutation = vertex;
    }
}

// A variable's contents may come from a call whose results nothing has asked for.
static Region *home_of(Unit *unit) {
    if (!unit->region)
        settle_unit(home_of(unit->call->unit), unit);
    return unit->region;
}

static bool region_holds(const Region *region, Port port) {
    Unit *unit = port.vertex->unit;
    if (home_of(unit) == region)
        return true;
    Place *place = port.index == CONTROL ? port.vertex->place : tensorflow_place_of(port);
    return unit == region->unit && tensorflow_place_holds(region->place, place);
}

// The result lasts until the region's next node is added.
static SourceNode *add_node(Region *region, Vertex *vertex, const char *operation) {
    tensorflow_spend(&region->reader->importer, 0);
    const char *name = tensorflow_port_name((Port){vertex, 0});
    PUSH(region->reader->arena, region->nodes,
         (SourceNode){.name = name, .operation = operation, .data = vertex});
    return &region->nodes.items[region->nodes.count - 1];
}

static void name_output(Region *region, SourceNode *node, size_t position, Port port) {
    while (node->outputs.count <= position) {
        tensorflow_spend(&region->reader->importer, 0);
        PUSH(region->reader->arena, node->outputs, NULL);
    }
    node->outputs.items[position] = tensorflow_port_name(port);
}

// A node that only passes `source` on.
static void describe_alias(Description *description, Region *region, Port port, Port source,
                           const char *operation) {
    SourceNode *node = add_node(region, port.vertex, operation);
    name_output(region, node, 0, port);
    use(description, region, &node->inputs, source);
}

static void wait_for_edges(Description *description, Region *region, Vertex *vertex, size_t first) {
    for (size_t i = first; i < vertex->node->input.count; i++) {
        Vertex *source = tensorflow_edge(vertex, i).vertex;
        if (source)
            need(description, region, (Port){source, CONTROL});
    }
}

static void describe_plain(Description *description, Region *region, Port port) {
    Vertex *vertex = port.vertex;
    size_t **position = (size_t **)map_slot(&region->described, KEY_OF(vertex));
    if (!*position) {
        *position = COPY_ARRAY(region->reader->arena, size_t, &region->nodes.count, 1);
        SourceNode *node = add_node(region, vertex, vertex->node->op);
        tensorflow_describe_attributes(node, vertex);
        for (size_t i = 0, count = tensorflow_input_count(vertex); i < count; i++)
            use(description, region, &node->inputs, tensorflow_current_input(vertex, i));
        wait_for_edges(description, region, vertex, node->inputs.count);
        if (tensorflow_final_contents(vertex).vertex)
            need(description, region, tensorflow_final_contents(vertex));
    }
    name_output(region, &region->nodes.items[**position], (size_t)port.index, port);
}

static Unit *inlined_call(Region *region, Vertex *call) {
    Unit **unit = (Unit **)map_slot(&region->described, KEY_OF(call));
    if (!*unit) {
        *unit = tensorflow_open(call, 0);
        settle_unit(region, *unit);
    }
    return *unit;
}

// Control edges matter here only where they lead to a change that effects.h hasn't followed.
// Assertions are dropped.
static void describe_control(Description *description, Region *region, Vertex *vertex) {
    if (is_unfollowed_change(vertex))
        region->mutation = vertex;
    else if (tensorflow_callee(vertex))
        inlined_call(region, vertex);
    else if (tensorflow_is(vertex, "NoOp Identity"))
        wait_for_edges(description, region, vertex, 0);
}

// The construct that `key` stands for in the region. A new one has no regions filled in.
static Construct *construct_for(Region *region, Bytes key, Vertex *vertex, const char *operation,
                                size_t region_count) {
    Arena *arena = region->reader->arena;
    Construct **known = (Construct **)map_slot(&region->described, key);
    if (!*known) {
        *known = NEW(arena, Construct);
        **known = (Construct){.outer = region,
                              .node = region->nodes.count,
                              .regions = NEW_ARRAY(arena, Region, region_count),
                              .region_count = region_count,
                              .carried = {.arena = arena}};
        add_node(region, vertex, operation)->data = *known;
    }
    return *known;
}

static SourceNode *node_of(const Construct *construct) {
    return &construct->outer->nodes.items[construct->node];
}

static void open_function(Construct *construct, size_t index, Vertex *vertex) {
    Unit *unit = tensorflow_open(vertex, index);
    construct->regions[index] = region_of(construct, unit, NULL);
    settle_unit(&construct->regions[index], unit);
}

static void describe_functional_branches(Description *description, Region *region, Port port) {
    Vertex *vertex = port.vertex;
    size_t count = tensorflow_function_count(vertex);
    REQUIRE(region->reader->context, count, "it has no branches");
    Construct *construct = construct_for(region, KEY_OF(vertex), vertex, vertex->node->op, count);
    SourceNode *node = node_of(construct);
    if (!node->inputs.count) {
        use(description, region, &node->inputs, tensorflow_input(vertex, 0));
        for (size_t i = 0; i < count; i++)
            open_function(construct, i, vertex);
    }
    name_output(region, node, node->outputs.count, port);
    for (Region *branch = construct->regions; branch < construct->regions + count; branch++)
        use(description, branch, &branch->results,
            tensorflow_current_result(branch->unit, port.index));
}

// Merges of one predicate, name scope and level can't depend on each other, so they share an If.
static void describe_merge(Description *description, Region *region, Port port, Place *branch,
                           int input) {
    Vertex *merge = port.vertex;
    Place *sides[] = {branch->is_then ? branch->other_side : branch,
                      branch->is_then ? branch : branch->other_side};
    const char *name = merge->node->name, *slash = strrchr(name, '/');
    Text key = {.arena = region->reader->arena};
    text_append_bytes(&key, (const void *)sides, sizeof sides);
    text_append_bytes(&key, &merge->merge_level, sizeof merge->merge_level);
    text_append_bytes(&key, name, slash ? (size_t)(slash - name) : strlen(name));
    Construct *construct = construct_for(region, text_bytes(&key), merge, merge->node->op, 2);
    SourceNode *node = node_of(construct);
    REQUIRE(region->reader->context, port.index == 0, "its output value_index is not supported");
    if (!node->inputs.count) {
        use(description, region, &node->inputs, branch->predicate);
        for (int side = 0; side < 2; side++)
            construct->regions[side] = region_of(construct, merge->unit, sides[side]);
    }
    name_output(region, node, node->outputs.count, port);
    for (int side = 0; side < 2; side++)
        use(description, &construct->regions[side], &construct->regions[side].results,
            tensorflow_input(merge, (size_t)(sides[side] == branch ? input : 1 - input)));
}

typedef struct {
    Port initial, in_condition, in_body, next;
} Carried;

// Has the loop carry a value, and gives its position.
static size_t carry(Description *description, Construct *loop, Carried carried) {
    Arena *arena = loop->outer->reader->arena;
    Region *condition = &loop->regions[LOOP_CONDITION], *body = &loop->regions[LOOP_BODY];
    size_t **position = (size_t **)map_slot(&loop->carried, KEY_OF(carried.in_body));
    if (!*position) {
        *position = COPY_ARRAY(arena, size_t, &body->results.count, 1);
        PUSH(arena, condition->parameters, tensorflow_port_name(carried.in_condition));
        PUSH(arena, body->parameters, tensorflow_port_name(carried.in_body));
        use(description, loop->outer, &node_of(loop)->inputs, carried.initial);
        use(description, body, &body->results, carried.next);
    }
    return **position;
}

static size_t carry_parameter(Description *description, Construct *loop, int64_t index) {
    Unit *condition = loop->regions[LOOP_CONDITION].unit, *body = loop->regions[LOOP_BODY].unit;
    return carry(description, loop,
                 (Carried){.initial = tensorflow_current_input(body->call, (size_t)index),
                           .in_condition = {&condition->vertices[index], 0},
                           .in_body = {&body->vertices[index], 0},
                           .next = tensorflow_current_result(body, index)});
}

static size_t carry_merge(Description *description, Construct *loop, Vertex *merge) {
    int back_edge = tensorflow_back_edge(merge);
    Vertex *enter = back_edge < 0 ? NULL : tensorflow_input(merge, !back_edge).vertex;
    REQUIRE(loop->outer->reader->context,
            tensorflow_is(enter, "Enter RefEnter") && enter->opens == loop->regions->place,
            "a loop's Switch must follow a Merge of an Enter and a NextIteration");
    return carry(description, loop,
                 (Carried){.initial = tensorflow_input(enter, 0),
                           .in_condition = {merge, 0},
                           .in_body = {merge, 0},
                           .next = tensorflow_input(merge, (size_t)back_edge)});
}

// A value that the body returns unchanged is not carried: its parameter stands for the argument.
static void open_functional_loop(Description *description, Construct *loop, Vertex *vertex) {
    open_function(loop, LOOP_CONDITION, vertex);
    open_function(loop, LOOP_BODY, vertex);
    Region *condition = &loop->regions[LOOP_CONDITION];
    Unit *body = loop->regions[LOOP_BODY].unit;
    size_t count = tensorflow_input_count(vertex);
    memset(body->arguments, 0, count * sizeof *body->arguments);
    for (size_t i = 0; i < count; i++)
        if (tensorflow_origin(tensorflow_result(body, (int64_t)i)).vertex != &body->vertices[i] ||
            tensorflow_changes_argument(body, (int64_t)i))
            condition->unit->arguments[i] = (Port){0};
    memcpy(body->arguments, condition->unit->arguments, count * sizeof *body->arguments);
    use(description, condition, &condition->results, tensorflow_result(condition->unit, 0));
}

static void describe_functional_loop(Description *description, Region *region, Port port) {
    Vertex *vertex = port.vertex;
    Construct *loop = construct_for(region, KEY_OF(vertex), vertex, vertex->node->op, 2);
    if (!loop->regions->unit)
        open_functional_loop(description, loop, vertex);
    Port argument = tensorflow_input(vertex, (size_t)port.index);
    if (loop->regions->unit->arguments[port.index].vertex)
        describe_alias(description, region, port, argument, "Identity");
    else
        name_output(region, node_of(loop), carry_parameter(description, loop, port.index), port);
}

// A TF1 loop is found by the first output of one of its Switches, which leads to an Exit.
static void describe_loop_exit(Description *description, Region *region, Port port) {
    Vertex *switch_ = port.vertex;
    Port predicate = tensorflow_input(switch_, 1);
    Construct *loop = construct_for(region, KEY_OF(switch_->opens), predicate.vertex, "While", 2);
    if (!loop->regions->unit) {
        for (int i = 0; i < 2; i++)
            loop->regions[i] = region_of(loop, switch_->unit, switch_->opens);
        Region *condition = &loop->regions[LOOP_CONDITION];
        use(description, condition, &condition->results, predicate);
    }
    size_t position = carry_merge(description, loop, tensorflow_input(switch_, 0).vertex);
    name_output(region, node_of(loop), position, port);
}

// Returns whether the port was part of TF1's control flow.
static bool describe_dataflow(Description *description, Region *region, Port port) {
    Vertex *vertex = port.vertex;
    Place *place = tensorflow_place_of(port), *branch;
    bool is_inside = place && place == region->place;
    int input = tensorflow_merged_branch(vertex, &branch);
    if (input >= 0)
        describe_merge(description, region, port, branch, input);
    else if (is_inside && !place->predicate.vertex && tensorflow_back_edge(vertex) >= 0)
        carry_merge(description, region->construct, vertex);
    else if (vertex->opens && port.index == 0 && tensorflow_is_loop_switch(vertex))
        describe_loop_exit(description, region, port);
    else if (vertex->opens && is_inside)
        describe_alias(description, region, port, tensorflow_input(vertex, 0), vertex->node->op);
    else if (tensorflow_is(vertex, "Merge RefMerge") && tensorflow_input_count(vertex) == 1)
        describe_alias(description, region, port, tensorflow_input(vertex, 0), "Identity");
    else
        return false;
    return true;
}

static void describe_port(Description *description, Region *region, Port port) {
    Vertex *vertex = port.vertex;
    Context *context = region->reader->context;
    const NameAttrList *callee = tensorflow_callee(vertex);
    tensorflow_locate(vertex);
    if (!*vertex->node->op)
        carry_parameter(description, region->construct, vertex - vertex->unit->vertices);
    else if (map_get(&region->reader->custom_nodes, vertex->node->name))
        describe_plain(description, region, port);
    else if (callee)
        describe_alias(
            description, region, port, tensorflow_result(inlined_call(region, vertex), port.index),
            string_equal(callee->name, vertex->node->op) ? "PartitionedCall" : vertex->node->op);
    else if (tensorflow_is(vertex, "If StatelessIf Case StatelessCase"))
        describe_functional_branches(description, region, port);
    else if (tensorflow_is(vertex, "While StatelessWhile"))
        describe_functional_loop(description, region, port);
    else if (tensorflow_is(vertex, "IdentityN Print"))
        describe_alias(description, region, port, tensorflow_input(vertex, (size_t)port.index),
                       vertex->node->op);
    else if (!describe_dataflow(description, region, port)) {
        REQUIRE(context, !tensorflow_is(vertex, "Merge RefMerge Enter RefEnter"),
                "it is not part of a well-formed conditional or loop, or an output is inside one");
        describe_plain(description, region, port);
    }
}

void tensorflow_describe_start(Description *description, TensorflowReader *reader,
                               bool (*is_input)(void *user, Port port), void *user) {
    *description = (Description){
        .model = region_of(NULL, reader->main, NULL), .is_input = is_input, .user = user};
    settle_unit(&description->model, reader->main);
}

const char *tensorflow_describe(Description *description, Port wanted) {
    Context *context = description->model.reader->context;
    Location outer = context->location;
    need(description, &description->model, wanted);
    while (description->pending.count) {
        Need next = description->pending.items[--description->pending.count];
        Region *region = next.region;
        Construct *construct = region->construct;
        bool is_input = description->is_input(description->user, next.port);
        if (next.port.index == CONTROL) {
            if (region_holds(region, next.port))
                describe_control(description, region, next.port.vertex);
        } else if (is_input && !construct) {
            PUSH(context->arena, description->inputs, next.port);
        } else if (!is_input && region_holds(region, next.port)) {
            describe_port(description, region, next.port);
        } else {
            REQUIRE(context, construct, "'%s' is inside a conditional or a loop",
                    tensorflow_port_name(next.port));
            use(description, construct->outer, &node_of(construct)->also_needs, next.port);
        }
    }
    context->location = outer;
    return tensorflow_port_name(wanted);
}

static void note_unsupported(const Region *region) {
    TensorflowReader *reader = region->reader;
    FOR_EACH_ITEM (const SourceNode, node, region->nodes) {
        if (tensorflow_is_among(node->operation, "While StatelessWhile")) {
            const Construct *loop = node->data;
            note_unsupported(&loop->regions[LOOP_CONDITION]);
            note_unsupported(&loop->regions[LOOP_BODY]);
        } else if (!source_row(reader->reading, node->operation, node->name) &&
                   !tensorflow_custom_row(reader, node)) {
            reading_note_unsupported(reader->reading, node->operation, node->name);
        }
    }
}

void tensorflow_refuse_unsupported(const Region *region) {
    note_unsupported(region);
    reading_refuse_unsupported(region->reader->reading);
}

Values tensorflow_import_region(const Region *region, Scope *scope, Strings wanted) {
    TensorflowReader *reader = region->reader;
    tensorflow_spend(&reader->importer, region->nodes.count);
    if (region->mutation)
        reading_note_unsupported(
            reader->reading,
            string_format(
                reader->arena,
                "%s, which changes a variable (if that is training, turn it off with --set)",
                region->mutation->node->op),
            tensorflow_port_name((Port){region->mutation, 0}));
    SourceGraph graph = {.nodes = region->nodes.items,
                         .node_count = region->nodes.count,
                         .reader = reader,
                         .element_of = tensorflow_element_of,
                         .fallback = tensorflow_custom_row,
                         .around = tensorflow_import_node,
                         .expose = tensorflow_expose};
    return source_import(reader->reading, &graph, scope, wanted);
}
