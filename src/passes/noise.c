#include "passes/noise.h"

#include "base/namer.h"
#include "build/shorthand.h"
#include "ops/indices.h"

// An input can't have a size that the model works out. So along such an axis the noise may have any
// length, and the model takes its start, again and again if it is too short.
static Value *build_input(Builder *builder, const Node *node, const char *name) {
    Context *context = builder->context;
    const Shape *wanted = value_shape(node_output(node));
    Type type = node_output(node)->type;
    for (int axis = 0; axis < wanted->rank; axis++)
        if (!dim_is_known(wanted->dims[axis]))
            type.shape.dims[axis] = dim_fresh(context, name, (Interval){1, INT64_MAX});
    Value *noise = graph_add_input(builder->graph, name, &type);
    for (int axis = 0; axis < wanted->rank; axis++) {
        if (dim_is_known(wanted->dims[axis]))
            continue;
        Value *places =
            BUILD(builder, OP_FLOOR_MODULO, build_iota(builder, ELEMENT_INT32, wanted->dims[axis]),
                  build_size(builder, ELEMENT_INT32, type.shape.dims[axis]));
        noise = build_gather(builder, noise, places, axis);
    }
    return noise;
}

void graph_expose_noise(Graph *graph) {
    if (!graph->operator_counts[OP_RANDOM])
        return;
    Context *context = graph->context;
    Namer namer = namer_create(context->arena);
    FOR_EACH (const Value *, input, graph->inputs)
        map_put(&namer.taken, input->name, input);
    FOR_EACH (const char *, name, graph->output_names)
        map_put(&namer.taken, name, name);
    // The state's inputs must stay the last.
    size_t pieces = graph->state.count;
    graph->inputs.count -= pieces;
    Value **state = pieces ? COPY_ARRAY(context->arena, Value *,
                                        graph->inputs.items + graph->inputs.count, pieces)
                           : NULL;
    for (Node *node = graph->first, *next; node; node = next) {
        next = node->next;
        if (node->op != OP_RANDOM)
            continue;
        const char *name = namer_take(&namer, "noise");
        notice(context, "give the input '%s' new random numbers at each call: %s%s", name,
               node->attributes->normal ? "normal ones, with a mean of 0 and a deviation of 1"
                                        : "uniform ones, from 0 up to 1",
               node_is_static(node)
                   ? ""
                   : ". They repeat along an axis that is shorter than the model needs");
        Builder builder = builder_before(node);
        node_replace(node, build_input(&builder, node, name));
    }
    PUSH_ALL(context->arena, graph->inputs, state, pieces);
}
