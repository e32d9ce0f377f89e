// Subgraphs, failure and custom operators.
#include "formats/tflite/write/writer.h"

static int next_subgraph(const Writer *writer) {
    return (int)tflite_file(writer)->model->subgraphs.count;
}

static void add_captured_inputs(Writer *inner) {
    for (size_t i = 0; i < tflite_file(inner)->captures->count; i++)
        PUSH(inner->arena, tflite_file(inner)->subgraph->inputs,
             tflite_captured_size(inner, tflite_file(inner)->captures->items[i]));
}

static TfliteTensors operands_and_captures(Writer *writer, const Node *node,
                                           const Captures *captures) {
    TfliteTensors operands = tflite_operands(writer, node);
    for (size_t i = 0; i < captures->count; i++)
        PUSH(writer->arena, operands, export_sizes(writer, &captures->items[i], 1));
    return operands;
}

// LiteRT plans a subgraph before it knows whether that will run, but only up to the first result
// whose size depends on data. This is such a result, which nothing uses.
static void defer_planning(Writer *inner, TfliteTensor *condition) {
    Type positions = {ELEMENT_INT64, SHAPE(dim_fresh(inner->context, "size", ANY_SIZE), dim_of(1))};
    tflite_emit(inner, BUILTIN_WHERE, NULL, TENSORS(tflite_as_shape(inner, condition, SIZES(1))),
                tflite_temporary(inner, positions))
        ->is_needed = true;
}

static bool is_static(const Graph *graph) {
    FOR_EACH_NODE (node, graph)
        if (!node_is_static(node))
            return false;
    return true;
}

// At free sizes, the branch that is not taken may make no sense. Such an IF hands its condition on
// to the branches, so that they can defer their planning.
static void *write_if(Writer *writer, const Node *node) {
    Captures captures = {0};
    Writer *branches[2];
    int indices[2];
    bool defers = !is_static(node->graphs[0]) || !is_static(node->graphs[1]);
    TfliteTensor *condition = tflite_operand(writer, node, 0), *inner_conditions[2];
    for (int i = 0; i < 2; i++) {
        indices[i] = next_subgraph(writer);
        branches[i] = tflite_open_subgraph(writer, i ? "else" : "then", &captures);
        inner_conditions[i] = tflite_temporary(branches[i], condition->type);
        if (defers)
            defer_planning(branches[i], inner_conditions[i]);
        tflite_lower(branches[i], node->graphs[i]);
    }
    for (int i = 0; i < 2; i++) {
        add_captured_inputs(branches[i]);
        if (defers)
            PUSH(writer->arena, tflite_file(branches[i])->subgraph->inputs, inner_conditions[i]);
        tflite_close_subgraph(branches[i]);
    }
    TfliteTensors operands = operands_and_captures(writer, node, &captures);
    if (defers)
        PUSH(writer->arena, operands, condition);
    tflite_emit_many(
        writer, tflite_builtin_for(writer, node),
        OPTIONS_OF(.then_subgraph_index = indices[0], .else_subgraph_index = indices[1]), operands,
        tflite_results(writer, node));
    return NULL;
}

static void add_inputs_like(Writer *writer, TfliteTensors tensors) {
    for (size_t i = 0; i < tensors.count; i++)
        PUSH(writer->arena, tflite_file(writer)->subgraph->inputs,
             tflite_temporary(writer, tensors.items[i]->type));
}

// LiteRT takes a first axis that goes from 0 to 1 for one that stays, unless the body is deferred.
static bool changes_a_first_axis(const Graph *body) {
    for (int i = 1; i < graph_output_count(body); i++) {
        const Value *before = body->inputs.items[i - 1], *after = graph_output(body, i);
        if (value_rank(before) > 0 && !dim_equal(value_dim(before, 0), value_dim(after, 0)))
            return true;
    }
    return false;
}

// WHILE carries everything: the condition first, which its own subgraph merely hands back, and the
// fixed values and captured sizes last, which the body passes through.
static void *write_loop(Writer *writer, const Node *node) {
    Captures captures = {0};
    BuiltinOptions options = {.cond_subgraph_index = next_subgraph(writer),
                              .body_subgraph_index = next_subgraph(writer) + 1};
    Writer *test = tflite_open_subgraph(writer, "condition", &captures);
    Writer *body = tflite_open_subgraph(writer, "body", &captures);
    add_inputs_like(body, TENSORS(tflite_operand(writer, node, 0)));
    if (changes_a_first_axis(node->graphs[0]))
        defer_planning(body, tflite_file(body)->subgraph->inputs.items[0]);
    tflite_lower(body, node->graphs[0]);
    add_captured_inputs(body);
    TfliteTensors carried = tflite_file(body)->subgraph->inputs, results = {0};
    for (size_t i = tflite_file(body)->subgraph->outputs.count; i < carried.count; i++)
        PUSH(writer->arena, tflite_file(body)->subgraph->outputs, carried.items[i]);
    tflite_close_subgraph(body);

    add_inputs_like(test, carried);
    TfliteTensor *condition = tflite_file(test)->subgraph->inputs.items[0];
    PUSH(writer->arena, tflite_file(test)->subgraph->outputs,
         tflite_emit(test, BUILTIN_LOGICAL_AND, NULL, TENSORS(condition, condition),
                     tflite_temporary(test, condition->type)));

    TfliteTensors operands = operands_and_captures(writer, node, &captures);
    for (int i = 0; i < (int)operands.count; i++) {
        bool is_result = i >= 1 && i <= node->output_count;
        PUSH(writer->arena, results,
             is_result ? tflite_tensor(writer, node->outputs[i - 1])
                       : tflite_temporary(writer, operands.items[i]->type));
    }
    tflite_emit_many(writer, tflite_builtin_for(writer, node), &options, operands, results);
    return NULL;
}

// A division by zero fails when it runs, and not while the subgraph is being prepared. The divisor
// carries the message as its name, and the results depend on the quotient.
static void *write_fail(Writer *writer, const Node *node) {
    TfliteTensor *zero = tflite_constant(writer, tflite_integer(writer, 0)->data, NULL);
    zero->name = node->attributes->message;
    TfliteTensor *quotient =
        tflite_emit(writer, tflite_builtin_for(writer, node), NULL,
                    TENSORS(tflite_integer(writer, 1), zero), tflite_temporary(writer, zero->type));
    FOR_EACH_RESULT (output, node) {
        TfliteTensor *result = tflite_tensor(writer, output);
        Shape *shape = &result->type.shape;
        for (int axis = 0; axis < shape->rank; axis++)
            if (!dim_is_known(shape->dims[axis]))
                shape->dims[axis] = dim_of(1);
        TfliteTensor *filled = quotient;
        if (shape->rank)
            filled = tflite_emit(writer, BUILTIN_FILL, NULL,
                                 TENSORS(export_sizes(writer, shape->dims, shape->rank), quotient),
                                 tflite_temporary(writer, (Type){ELEMENT_INT32, *shape}));
        tflite_emit_cast(writer, filled, result);
    }
    return NULL;
}

static void *write_custom(Writer *writer, const Node *node) {
    TfliteOperator *operation =
        tflite_emit_many(writer, tflite_builtin_for(writer, node), NULL,
                         tflite_operands(writer, node), tflite_results(writer, node));
    operation->custom_code = node->attributes->custom_name;
    operation->custom_options = node->attributes->custom_options;
    return NULL;
}

const ExportRow tflite_control_exports[] = {
    {OP_IF, BUILTIN(IF), .write = write_if},
    {OP_LOOP, BUILTIN(WHILE), .write = write_loop},
    {OP_FAIL, BUILTIN(FLOOR_DIV), .write = write_fail},
    {OP_CUSTOM, BUILTIN(CUSTOM), .write = write_custom},
    {0},
};
