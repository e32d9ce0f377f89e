// --io-layout. An input or output is an image if it has four axes and a spatial operator is reached
// from it through nodes that keep track of axes: no axis is ever told by its size.
#include "ir/state.h"
#include "ops/window.h"
#include "passes/layout/layout.h"
#include "passes/layout/permute.h"

enum { IMAGE_RANK = 4 };

// For each value, its channel axis plus one, or 0 while that is unknown.
typedef int8_t Marks;

static void mark(Marks *marks, const Value *value, int axis) {
    if (value && !value->constant && value_rank(value) == IMAGE_RANK && !marks[value->id] &&
        axis >= 0)
        marks[value->id] = (Marks)(axis + 1);
}

// Passes what is known about any of a node's tensors to the others.
static void spread(Marks *marks, const Node *node) {
    const Value *x = node_input(node, 0), *y = node_output(node);
    if (node->op == OP_TRANSPOSE) {
        Permutation permutation = node->attributes->permutation;
        mark(marks, y, marks[x->id] ? permuted_axis(permutation, marks[x->id] - 1) : -1);
        mark(marks, x, marks[y->id] ? permutation.axes[marks[y->id] - 1] : -1);
        return;
    }
    int axis = -1;
    if (operator_has(node->op, SPATIAL))
        axis = channel_axis_of(node->attributes, IMAGE_RANK);
    else if (!node_can_permute(node) || frame_rank(node) != IMAGE_RANK)
        return;
    else if (node->op == OP_RESIZE && axes_count(node->attributes->axes) == 2)
        axis = axes_first(axes_range(1, IMAGE_RANK) & ~node->attributes->axes);
    for (int i = 0; axis < 0 && i < node->output_count; i++)
        axis = marks[node->outputs[i]->id] - 1;
    for (int i = 0; axis < 0 && i < node->input_count; i++)
        axis = frame_of_operand(node, i) ? marks[node_input(node, i)->id] - 1 : -1;
    for (int i = 0; i < node->input_count; i++)
        mark(marks, frame_of_operand(node, i) ? node_input(node, i) : NULL, axis);
    FOR_EACH_RESULT (result, node)
        mark(marks, result, axis);
}

static Permutation wanted_order(const Marks *marks, const Value *value, const char *name,
                                bool channels_last) {
    int axis = marks[value->id] - 1, last = IMAGE_RANK - 1;
    if (axis == 1 || axis == last)
        return permutation_moving(IMAGE_RANK, axis, channels_last ? last : 1);
    if (value_rank(value) == IMAGE_RANK)
        notice(value->graph->context,
               "'%s' keeps its axes, since no convolution or pool shows which are its channels",
               name);
    return permutation_identity(value_rank(value));
}

const Permutation *graph_set_interface_layout(Graph *graph, bool channels_last) {
    Context *context = graph->context;
    Marks *marks = NEW_ARRAY(context->arena, Marks, graph->value_count);
    for (int pass = 0; pass < 3; pass++) // forward, backward and forward again
        for (const Node *node = pass == 1 ? graph->last : graph->first; node;
             node = pass == 1 ? node->previous : node->next)
            spread(marks, node);

    size_t input_count = graph->inputs.count;
    Permutation *orders =
        NEW_ARRAY(context->arena, Permutation, input_count + (size_t)graph_output_count(graph));
    for (size_t i = 0; i < input_count; i++) {
        const Value *input = graph->inputs.items[i];
        orders[i] = i < graph_own_input_count(graph)
                        ? wanted_order(marks, input, input->name, channels_last)
                        : permutation_identity(value_rank(input));
    }
    for (int i = 0; i < graph_output_count(graph); i++) {
        const Value *output = graph_output(graph, i);
        orders[input_count + (size_t)i] =
            i < graph_own_output_count(graph)
                ? wanted_order(marks, output, graph->output_names.items[i], channels_last)
                : permutation_identity(value_rank(output));
    }
    Builder builder = builder_for(graph);
    for (int i = 0; i < graph_output_count(graph); i++)
        node_set_input(
            graph->result, i,
            build_transpose(&builder, graph_output(graph, i), orders[input_count + (size_t)i]));
    builder.before = graph->first;
    for (size_t i = 0; i < input_count; i++) {
        Value *old = graph->inputs.items[i];
        if (permutation_is_identity(orders[i]))
            continue;
        Type type = {
            old->type.element, shape_permuted(value_shape(old), orders[i]),
            quantization_permuted(context, old->type.quantization, value_shape(old), orders[i])};
        Value *input = graph_add_unlisted_input(graph, old->name, &type);
        graph->inputs.items[i] = input;
        value_replace_uses(old, build_transpose(&builder, input, permutation_inverse(orders[i])));
    }
    graph_sweep(graph);
    return orders;
}
