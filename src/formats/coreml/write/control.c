// Writes branches, loops, and the operators whose sizes or choices depend on data.
#include "formats/coreml/write/writer.h"

#include <float.h>
#include <math.h>

static Type carried_type(const Value *value) {
    return (Type){coreml_carrier(value->type.element), value->type.shape};
}

static Type *result_types(Writer *writer, const Node *node, int first) {
    Type *types = NEW_ARRAY(writer->arena, Type, first + node->output_count);
    for (int i = 0; i < node->output_count; i++)
        types[first + i] = carried_type(node->outputs[i]);
    return types;
}

Operand **coreml_inputs(Writer *writer, const Node *node) {
    Operand **inputs = NEW_ARRAY(writer->arena, Operand *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = coreml_input(writer, node, i);
    return inputs;
}

// A block sees outer variables directly, so the graph's inputs are bound to `arguments`.
static void write_subgraph(Writer *writer, const Graph *graph, Operand *const *arguments) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        export_define(writer, graph->inputs.items[i], arguments[i]);
    coreml_write_nodes(writer, graph);
}

// Each result of a block is a variable of its own.
static void add_result(Writer *writer, Operand *x) {
    const char *name = EMIT(writer, "identity", x->type, {"x", x})->variable->name;
    PUSH(writer->arena, coreml_file(writer)->scope->block.outputs, name);
}

static void attach_blocks(Writer *writer, const MilBlock *blocks) {
    PUSH_ALL(writer->arena, coreml_last_operation(writer)->blocks, blocks, 2);
}

// Both branches must give one type. So a size that is known in a branch, but differs in the other,
// is hidden: a slice takes min(size, size + condition) of it, which seems to depend on data.
static Operand *with_sizes_of(Writer *writer, Operand *x, const Type *type, Operand *condition) {
    const Shape *shape = &x->type.shape;
    Axes hidden = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        if (dim_is_known(shape->dims[axis]) && !dim_is_known(type->shape.dims[axis]))
            hidden |= AXIS(axis);
    if (!hidden)
        return x;
    Operand *sizes[MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        Operand *size = sizes[axis] = export_sizes(writer, &shape->dims[axis], 1);
        if (!axes_have(hidden, axis))
            continue;
        Operand *more = EMIT(writer, "add", size->type, {"x", size},
                             {"y", coreml_cast(writer, condition, ELEMENT_INT32)});
        sizes[axis] = EMIT(writer, "minimum", size->type, {"x", size}, {"y", more});
    }
    Type vector = {ELEMENT_INT32, SIZES(shape->rank)};
    return EMIT(writer, "slice_by_size", *type, {"x", x},
                {"begin", coreml_integers(writer, (int[MAX_RANK]){0}, shape->rank)},
                {"size", coreml_concat(writer, sizes, shape->rank, 0, vector)});
}

static void *write_if(Writer *writer, const Node *node) {
    Operand **inputs = coreml_inputs(writer, node);
    Type *types = result_types(writer, node, 0);
    MilBlock blocks[2];
    for (int branch = 0; branch < 2; branch++) {
        const Graph *graph = node->graphs[branch];
        coreml_open_block(writer);
        write_subgraph(writer, graph, inputs + 1);
        for (int i = 0; i < node->output_count; i++)
            add_result(writer, with_sizes_of(writer, coreml_operand(writer, graph_output(graph, i)),
                                             &types[i], inputs[0]));
        blocks[branch] = coreml_close_block(writer);
    }
    Operand *results = coreml_emit(writer, export_name(writer, node), types, node->output_count,
                                   ARGUMENTS({"pred", inputs[0]}));
    attach_blocks(writer, blocks);
    return results;
}

// The condition is the first loop variable, which is all that the first block looks at.
static void *write_loop(Writer *writer, const Node *node) {
    const Graph *body = node->graphs[0];
    int count = 1 + node->output_count;
    Operand **inputs = coreml_inputs(writer, node);
    Type *types = result_types(writer, node, 1);
    types[0] = (Type){ELEMENT_BOOL};
    Argument *initial = NEW_ARRAY(writer->arena, Argument, count);
    for (int i = 0; i < count; i++) {
        // Loop variables are told apart by export_name(writer, node), and none may be a constant
        // that the body shares.
        initial[i] =
            (Argument){"loop_vars", EMIT(writer, "identity", inputs[i]->type, {"x", inputs[i]})};
        inputs[i] = coreml_declare(writer, coreml_unique_name(writer, "carried"),
                                   i ? carried_type(body->inputs.items[i - 1]) : types[0]);
    }
    MilBlock blocks[2];
    for (int is_body = 0; is_body < 2; is_body++) {
        coreml_open_block(writer);
        for (int i = 0; i < count; i++) {
            PUSH(writer->arena, coreml_file(writer)->scope->block.inputs, *inputs[i]->variable);
            sizes_note_shape(writer, inputs[i], &inputs[i]->type.shape);
        }
        if (is_body)
            write_subgraph(writer, body, inputs + 1);
        for (int i = 0; i < (is_body ? count : 1); i++)
            add_result(writer, is_body ? coreml_operand(writer, graph_output(body, i)) : inputs[0]);
        blocks[is_body] = coreml_close_block(writer);
    }
    Operand *results =
        coreml_emit(writer, export_name(writer, node), types, count, initial, (size_t)count);
    attach_blocks(writer, blocks);
    return results + 1;
}

static Verdict check_fail(const Target *target, const Node *node) {
    FOR_EACH_RESULT (result, node)
        if (!element_is_float(result->type.element))
            return REFUSED(GAP_OTHER, "a branch can't run at these sizes, and can't give NaN");
    return SUPPORTED;
}

static void *write_fail(Writer *writer, const Node *node) {
    notice(writer->context, "Core ML can't raise an error, so a branch that can't run gives NaN");
    Operand *results = NEW_ARRAY(writer->arena, Operand, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        Type type = carried_type(node->outputs[i]);
        Operand *fill = coreml_scalar(writer, type.element, NAN);
        if (type.shape.rank)
            fill = EMIT(writer, export_name(writer, node), type, {"value", fill},
                        {"shape", export_sizes(writer, type.shape.dims, type.shape.rank)});
        results[i] = *fill;
    }
    return results;
}

static void *write_read_sizes(Writer *writer, const Node *node) {
    DimList dims = node->attributes->dims;
    Operand *x = coreml_input(writer, node, 0);
    Operand *vector =
        coreml_reshape(writer, coreml_cast(writer, x, ELEMENT_INT32), SIZES(dims.count));
    sizes_note_contents(writer, vector, dims);
    return x;
}

static Verdict check_non_zero(const Target *target, const Node *node) {
    return supported_if(value_rank(node_input(node, 0)) > 0, GAP_OTHER);
}

static void *write_non_zero(Writer *writer, const Node *node) {
    return EMIT(writer, export_name(writer, node), coreml_result_type(node),
                {"x", coreml_input(writer, node, 0)});
}

const ExportRow coreml_control_exports[] = {
    {OP_IF, "cond", 0, write_if},
    {OP_LOOP, "while_loop", 0, write_loop},
    {OP_FAIL, "fill", 0, write_fail, check_fail},
    {OP_READ_SIZES, NULL, 0, write_read_sizes},
    {OP_NON_ZERO, "non_zero", 0, write_non_zero, check_non_zero},
    {0},
};
