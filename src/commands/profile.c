#include "commands/profile.h"

#include "commands/inputs.h"

static bool is_requested(const Reading *reading, const Graph *graph, const char *name) {
    for (size_t i = 0; i < reading->shapes.count; i++) {
        const char *requested = reading->shapes.items[i].name;
        if (requested ? string_equal(requested, name) : graph_own_input_count(graph) == 1)
            return true;
    }
    return false;
}

static Dim smallest_size(void *context, Dim symbol) {
    return dim_of(MAXIMUM(dim_range(context, symbol).low, 1));
}

typedef struct {
    const Request *request;
    Graph *graph;
    const Shape *shapes;
} Fixing;

static void fix(void *argument) {
    Fixing *fixing = argument;
    fixing->graph = graph_specialized(fixing->graph, fixing->shapes);
    const InterfaceRequest *interface = &fixing->request->pipeline.interface;
    // With those flags the data is for an interface that the graph has yet to get.
    if (fixing->request->data && !interface->images.names.count && !interface->retypes.count)
        given_inputs(fixing->graph, fixing->request, NULL);
}

Graph *profile_fix_batch(const Request *request, const Reading *reading, Graph *graph) {
    Context *context = reading->context;
    Shape *shapes = NEW_ARRAY(context->arena, Shape, graph->inputs.count);
    Dim batch = {0};
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        Shape *shape = &shapes[i];
        *shape = *value_shape(input);
        if (shape_is_known(shape))
            continue;
        shape->dims[0] = dim_substitute(context, shape->dims[0], smallest_size, context);
        batch = dim_is(batch, 0) ? shape->dims[0] : batch;
        if (shape->rank < 2 || !shape_is_known(shape) || is_requested(reading, graph, input->name))
            return graph;
    }
    if (dim_is(batch, 0))
        return graph;
    const Target *target = request->pipeline.target;
    const char *choice =
        string_format(context->arena, "%s %s, so the free batch is %s; --shape chooses another",
                      target && !target->hardware ? target->name : "a profile",
                      target && target->lacks_batch ? "has no batch axis" : "needs known sizes",
                      dim_text(context, batch));
    Fixing fixing = {request, graph, shapes};
    if (!attempt(context, fix, &fixing))
        fail_adding(context, string_format(context->arena, "\nNote that %s.", choice));
    notice(context, "%s", choice);
    return fixing.graph;
}

int profile_certify(const Target *target, Graph *graph) {
    enum { ROOM = MESSAGE_CAPACITY - 1024 };
    const Hardware *hardware = target ? target->hardware : NULL;
    if (!hardware)
        return 0;
    Context *context = graph->context;
    Obstacles obstacles = {0};
    int count = hardware->certify(target, graph, &obstacles);
    REQUIRE(context, !obstacles.list.count,
            "it doesn't fit %s:%s\nLayers at either end can be cut off with --input or --output. "
            "'nnferry inspect --profile %s' names every layer, however many.",
            hardware->title, obstacles_text(context, &obstacles, ROOM), hardware->name);
    return count;
}

void profile_report(Report *report, const Target *target, int certified) {
    const Hardware *hardware = target ? target->hardware : NULL;
    if (!hardware)
        return;
    report_string(report, "profile", hardware->name);
    report_line(report, "profile", "%s: %s takes all %d operators", hardware->name, hardware->title,
                certified);
}
