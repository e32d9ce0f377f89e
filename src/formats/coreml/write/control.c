// Writes branches, loops, and the operators whose sizes or choices depend on data.
#include "formats/coreml/write/writer.h"

#include <float.h>
#include <math.h>

static Type carried_type(const Value *value) {
    return (Type){coreml_carrier(value->type.element), value->type.shape};
}

static Type *result_types(CoremlWriter *writer, const Node *node, int first) {
    Type *types = NEW_ARRAY(writer->arena, Type, first + node->output_count);
    for (int i = 0; i < node->output_count; i++)
        types[first + i] = carried_type(node->outputs[i]);
    return types;
}

static Operand **all_inputs(CoremlWriter *writer, const Node *node) {
    Operand **inputs = NEW_ARRAY(writer->arena, Operand *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = coreml_input(writer, node, i);
    return inputs;
}

// A block sees outer variables directly, so the graph's inputs are bound to `arguments`.
static void write_subgraph(CoremlWriter *writer, const Graph *graph, Operand *const *arguments) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        writer->scope->operands[graph->inputs.items[i]->id] = arguments[i];
    coreml_write_nodes(writer, graph, NULL);
}

// Each result of a block is a variable of its own.
static void add_result(CoremlWriter *writer, Operand *x) {
    const char *name = EMIT(writer, "identity", x->type, {"x", x})->variable->name;
    PUSH(writer->arena, writer->scope->block.outputs, name);
}

static void attach_blocks(CoremlWriter *writer, const MilBlock *blocks) {
    for (int i = 0; i < 2; i++)
        PUSH(writer->arena, coreml_last_operation(writer)->blocks, blocks[i]);
}

// Both branches must give one type. So a size that is known in a branch, but differs in the other,
// is hidden: a slice takes min(size, size + condition) of it, which seems to depend on data.
static Operand *with_sizes_of(CoremlWriter *writer, Operand *x, const Type *type,
                              Operand *condition) {
    const Shape *shape = &x->type.shape;
    Axes hidden = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        if (dim_is_known(shape->dims[axis]) && !dim_is_known(type->shape.dims[axis]))
            hidden |= AXIS(axis);
    if (!hidden)
        return x;
    Operand *sizes[MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        Operand *size = sizes[axis] = coreml_sizes(writer, &shape->dims[axis], 1);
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

static Operand *write_if(CoremlWriter *writer, const Node *node, const char *name) {
    Operand **inputs = all_inputs(writer, node);
    Type *types = result_types(writer, node, 0);
    MilBlock blocks[2];
    for (int branch = 0; branch < 2; branch++) {
        const Graph *graph = node->graphs[branch];
        coreml_open_block(writer, graph);
        write_subgraph(writer, graph, inputs + 1);
        for (int i = 0; i < node->output_count; i++)
            add_result(writer, with_sizes_of(writer, coreml_operand(writer, graph_output(graph, i)),
                                             &types[i], inputs[0]));
        blocks[branch] = coreml_close_block(writer);
    }
    Operand *results =
        coreml_emit(writer, name, types, node->output_count, ARGUMENTS({"pred", inputs[0]}));
    attach_blocks(writer, blocks);
    return results;
}

// The condition is the first loop variable, which is all that the first block looks at.
static Operand *write_loop(CoremlWriter *writer, const Node *node, const char *name) {
    const Graph *body = node->graphs[0];
    int count = 1 + node->output_count;
    Operand **inputs = all_inputs(writer, node);
    Type *types = result_types(writer, node, 1);
    types[0] = (Type){ELEMENT_BOOL};
    Argument *initial = NEW_ARRAY(writer->arena, Argument, count);
    for (int i = 0; i < count; i++) {
        // Loop variables are told apart by name, and none may be a constant that the body shares.
        initial[i] =
            (Argument){"loop_vars", EMIT(writer, "identity", inputs[i]->type, {"x", inputs[i]})};
        inputs[i] = coreml_declare(writer, coreml_unique_name(writer, "carried"),
                                   i ? carried_type(body->inputs.items[i - 1]) : types[0]);
    }
    MilBlock blocks[2];
    for (int is_body = 0; is_body < 2; is_body++) {
        coreml_open_block(writer, body);
        for (int i = 0; i < count; i++) {
            PUSH(writer->arena, writer->scope->block.inputs, *inputs[i]->variable);
            coreml_note_sizes(writer, inputs[i]);
        }
        if (is_body)
            write_subgraph(writer, body, inputs + 1);
        for (int i = 0; i < (is_body ? count : 1); i++)
            add_result(writer, is_body ? coreml_operand(writer, graph_output(body, i)) : inputs[0]);
        blocks[is_body] = coreml_close_block(writer);
    }
    Operand *results = coreml_emit(writer, name, types, count, initial, (size_t)count);
    attach_blocks(writer, blocks);
    return results + 1;
}

static Verdict check_fail(const Node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (!element_is_float(node->outputs[i]->type.element))
            return (Verdict){GAP_OTHER, "a branch can't run at these sizes, and can't give NaN"};
    return SUPPORTED;
}

static Operand *write_fail(CoremlWriter *writer, const Node *node, const char *name) {
    notice(writer->context, "Core ML can't raise an error, so a branch that can't run gives NaN");
    Operand *results = NEW_ARRAY(writer->arena, Operand, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        Type type = carried_type(node->outputs[i]);
        Operand *fill = coreml_scalar(writer, type.element, NAN);
        if (type.shape.rank)
            fill = EMIT(writer, name, type, {"value", fill},
                        {"shape", coreml_sizes(writer, type.shape.dims, type.shape.rank)});
        results[i] = *fill;
    }
    return results;
}

static Operand *write_read_sizes(CoremlWriter *writer, const Node *node, const char *name) {
    DimList dims = node->attributes->dims;
    Operand *x = coreml_input(writer, node, 0);
    Operand *vector =
        coreml_reshape(writer, coreml_cast(writer, x, ELEMENT_INT32), SIZES(dims.count));
    (void)name;
    for (int i = 0; i < dims.count; i++)
        if (!dim_is_known(dims.items[i]))
            coreml_define_size(writer, dims.items[i], coreml_slice(writer, vector, 0, i, 1));
    return x;
}

static Verdict check_non_zero(const Node *node) {
    return supported_if(value_rank(node_input(node, 0)) > 0, GAP_OTHER);
}

static Operand *write_non_zero(CoremlWriter *writer, const Node *node, const char *name) {
    return EMIT(writer, name, coreml_result_type(node), {"x", coreml_input(writer, node, 0)});
}

enum { BOXES, SCORES, MOST_OVERLAP, LEAST_SCORE };

static Verdict check_suppression(const Node *node) {
    if (!node_input(node, MOST_OVERLAP)->constant)
        return (Verdict){GAP_OTHER, "not with a computed overlap threshold"};
    return supported_if(node->attributes->size > 0, GAP_OTHER);
}

// From two corners to [1, boxes, 4], as centre and size.
static Operand *centred(CoremlWriter *writer, Operand *boxes) {
    Operand *first = coreml_slice(writer, boxes, 1, 0, 2);
    Operand *second = coreml_slice(writer, boxes, 1, 2, 2);
    Type pair = first->type;
    Operand *sum = EMIT(writer, "add", pair, {"x", first}, {"y", second});
    Operand *centre = EMIT(writer, "mul", pair, {"x", sum}, {"y", coreml_real(writer, 0.5)});
    Operand *span = EMIT(writer, "sub", pair, {"x", second}, {"y", first});
    Operand *parts[] = {centre, EMIT(writer, "abs", pair, {"x", span})};
    return coreml_reshape(writer, coreml_concat(writer, parts, 2, 1, boxes->type),
                          SHAPE(dim_of(1), pair.shape.dims[0], dim_of(4)));
}

// Gives the chosen boxes, scores and indices, which are padded with -1. From iOS 17 on the boxes
// lie along the last axis, and there is neither a score threshold nor a count.
static Operand *emit_suppression(CoremlWriter *writer, const Node *node, const char *name) {
    bool is_new = writer->is_for_ios17;
    int size = node->attributes->size;
    Operand *boxes = centred(writer, coreml_input(writer, node, BOXES));
    Permutation order = is_new ? PERMUTATION(0, 2, 1) : PERMUTATION(0, 1, 2);
    Shape column = SHAPE(dim_of(1), boxes->type.shape.dims[1], dim_of(1));
    Operand *scores =
        coreml_reshape(writer, coreml_input(writer, node, SCORES), shape_permuted(&column, order));
    boxes = is_new ? coreml_transpose(writer, boxes, order) : boxes;
    Type types[] = {{ELEMENT_FLOAT32, SIZES(1, size, 4)},
                    {ELEMENT_FLOAT32, SIZES(1, size, 1)},
                    {ELEMENT_INT32, SIZES(1, size)},
                    {ELEMENT_INT32, SIZES(1)}};
    for (int i = 0; i < 2; i++)
        types[i].shape = shape_permuted(&types[i].shape, order);
    const Tensor *least = node_input(node, LEAST_SCORE)->constant;
    double bound = least ? fmax(tensor_real(least, 0), -FLT_MAX) : -FLT_MAX;
    return coreml_emit(writer, name, types, is_new ? 3 : 4,
                       ARGUMENTS({"boxes", boxes}, {"scores", scores},
                                 {"iou_threshold", coreml_input(writer, node, MOST_OVERLAP)},
                                 {"score_threshold", is_new ? NULL : coreml_real(writer, bound)},
                                 {"max_boxes", coreml_integer(writer, size)},
                                 {"per_class_suppression", coreml_flag(writer, false)}));
}

// The choice is made best first, so the score threshold can be applied to its result.
static Operand *write_suppression(CoremlWriter *writer, const Node *node, const char *name) {
    Operand *made = emit_suppression(writer, node, name), *zero = coreml_integer(writer, 0);
    Type type = coreml_result_type(node), flags = {ELEMENT_BOOL, type.shape};
    Operand *scores = coreml_reshape(writer, &made[1], type.shape);
    Operand *indices = coreml_reshape(writer, &made[2], type.shape);
    Operand *is_box = EMIT(writer, "greater_equal", flags, {"x", indices}, {"y", zero});
    Operand *is_good = EMIT(writer, "greater", flags, {"x", scores},
                            {"y", coreml_input(writer, node, LEAST_SCORE)});
    Operand *stays = EMIT(writer, "logical_and", flags, {"x", is_box}, {"y", is_good});
    Operand *results = NEW_ARRAY(writer->arena, Operand, 2);
    results[0] = *EMIT(writer, "select", type, {"cond", stays}, {"a", indices}, {"b", zero});
    results[1] =
        *EMIT(writer, "reduce_sum", (Type){ELEMENT_INT32},
              {"x", coreml_cast(writer, stays, ELEMENT_INT32)},
              {"axes", coreml_axes(writer, AXIS(0))}, {"keep_dims", coreml_flag(writer, false)});
    return results;
}

const WriterRow coreml_control_writers[] = {
    {OP_IF, "cond", 0, write_if},
    {OP_LOOP, "while_loop", 0, write_loop},
    {OP_FAIL, "fill", 0, write_fail, check_fail},
    {OP_READ_SIZES, NULL, 0, write_read_sizes},
    {OP_NON_ZERO, "non_zero", 0, write_non_zero, check_non_zero},
    {OP_NON_MAX_SUPPRESSION, "non_maximum_suppression", SINGLES, write_suppression,
     check_suppression},
    {0},
};
