// From a graph to boxes and arrows.
#include "commands/view/drawing.h"

#include <math.h>

const Value *drawing_weights(const Value *operand) {
    if (value_made_by(operand, OP_CAST) || value_made_by(operand, OP_DEQUANTIZE))
        operand = node_input(operand->producer, 0);
    return operand && operand->constant ? operand : NULL;
}

static size_t add_box(Context *context, Drawing *drawing, Box box) {
    box.error = NAN;
    box.name = box.name ? box.name : "";
    PUSH(context->arena, drawing->boxes, box);
    return drawing->boxes.count - 1;
}

static void add_arrow(Drawing *drawing, const size_t *box_of, const Value *value, size_t to) {
    if (value && !drawing_weights(value))
        PUSH(value->graph->context->arena, drawing->arrows, (Arrow){box_of[value->id], to});
}

static const char *frame_title(const Node *node, int index) {
    return node->op == OP_LOOP ? "each step" : index == 0 ? "if true" : "if false";
}

static void add_graph(Drawing *drawing, const Graph *graph, int depth) {
    Context *context = graph->context;
    size_t *box_of = NEW_ARRAY(context->arena, size_t, graph->value_count);
    FOR_EACH (Value *, input, graph->inputs) {
        box_of[input->id] =
            add_box(context, drawing, (Box){"Input", input->name, NULL, input, .depth = depth});
    }
    FOR_EACH_NODE (node, graph) {
        const Value *result = node->output_count ? node_output(node) : NULL;
        if (drawing_weights(result))
            continue;
        const char *reason = node->op == OP_TRANSPOSE ? transpose_reason(node) : NULL;
        size_t box = add_box(context, drawing,
                             (Box){operators[node->op].name, node_name(node), node, result,
                                   .reason = reason, .depth = depth});
        FOR_EACH_OPERAND (operand, node)
            add_arrow(drawing, box_of, operand, box);
        FOR_EACH_RESULT (output, node)
            box_of[output->id] = box;
        for (int i = 0; i < MAX_SUBGRAPHS && node->graphs[i]; i++) {
            size_t first = drawing->boxes.count;
            add_graph(drawing, node->graphs[i], depth + 1);
            if (first == drawing->boxes.count)
                continue;
            drawing->boxes.items[first].frame = frame_title(node, i);
            PUSH(context->arena, drawing->arrows, (Arrow){box, first, true});
        }
    }
    for (int i = 0; i < graph_output_count(graph); i++) {
        const Value *output = graph_output(graph, i);
        const char *name =
            (size_t)i < graph->output_names.count ? graph->output_names.items[i] : output->name;
        add_arrow(drawing, box_of, output,
                  add_box(context, drawing, (Box){"Output", name, NULL, output, .depth = depth}));
    }
}

static const LayerError *worse(const LayerError *a, const LayerError *b) {
    return !a || (b && b->error > a->error) ? b : a;
}

// A value that only one model has lies within a group of nodes, and takes that group's error.
static void add_errors(Drawing *drawing, const Graph *graph, LayerErrors errors) {
    Arena *arena = graph->context->arena;
    const LayerError **of_value = NEW_ARRAY(arena, const LayerError *, graph->value_count);
    const LayerError **of_node = NEW_ARRAY(arena, const LayerError *, graph->node_count);
    for (const LayerError *layer = errors.items; layer < errors.items + errors.count; layer++) {
        const Value *own = layer->source->graph == graph ? layer->source : layer->other;
        of_value[own->id] = worse(of_value[own->id], layer);
    }
    for (const Node *node = graph->last; node; node = node->previous) {
        FOR_EACH_RESULT (result, node) {
            const LayerError *own = of_value[result->id];
            of_node[node->id] = worse(of_node[node->id], own);
            FOR_EACH_USE (use, result)
                if (!own && use->node != graph->result)
                    of_node[node->id] = worse(of_node[node->id], of_node[use->node->id]);
        }
    }
    for (Box *box = drawing->boxes.items; box < drawing->boxes.items + drawing->boxes.count;
         box++) {
        if (box->depth > 0)
            continue;
        const LayerError *layer = box->node ? of_node[box->node->id] : of_value[box->value->id];
        box->error = layer ? layer->error : NAN;
        box->compared = layer ? layer->source : NULL;
    }
}

Drawing drawing_create(const char *title, const Graph *graph, LayerErrors errors) {
    Drawing drawing = {title};
    add_graph(&drawing, graph, 0);
    if (errors.count)
        add_errors(&drawing, graph, errors);
    return drawing;
}
