#include "passes/layout/permute.h"

#include "ops/rule.h"

static AxisRule axis_rule_of(const Node *node) {
    if (node->op == OP_DENSE)
        return AXES_OF_FIRST;
    if (node->op == OP_GATHER &&
        (value_rank(node_input(node, 1)) > 1 || node->attributes->batch_dims))
        return AXES_FIXED;
    return operator_rule(node->op)->axes;
}

bool node_can_permute(const Node *node) {
    return axis_rule_of(node) != AXES_FIXED && !operator_has(node->op, SPATIAL);
}

int frame_rank(const Node *node) {
    return axis_rule_of(node) == AXES_OF_ALL ? node_highest_rank(node)
                                             : value_rank(node_input(node, 0));
}

Axes frame_of_operand(const Node *node, int index) {
    const Value *operand = node_input(node, index);
    if (!operand || (index > 0 && axis_rule_of(node) != AXES_OF_ALL))
        return 0;
    return axes_range(frame_rank(node) - value_rank(operand), frame_rank(node));
}

Axes frame_of_results(const Node *node) {
    Axes all = axes_range(0, frame_rank(node));
    if (value_rank(node_output(node)) == frame_rank(node))
        return all;
    bool has_set = operator_takes(node->op, ATTRIBUTE_axes);
    return all & ~(has_set ? node->attributes->axes : AXIS(node->attributes->axis));
}

Permutation permutation_restricted(Permutation permutation, Axes present) {
    if (present == axes_range(0, permutation.rank))
        return permutation;
    Permutation restricted = {0};
    for (int i = 0; i < permutation.rank; i++)
        if (axes_have(present, permutation.axes[i]))
            restricted.axes[restricted.rank++] =
                (uint8_t)axes_count(present & axes_range(0, permutation.axes[i]));
    return restricted;
}

// An operand of lower rank is transposed as it is, and then given the axes of size 1 that it needs
// in order to broadcast.
static Value *permute_operand(Builder *builder, Value *operand, Axes present,
                              Permutation permutation) {
    Shape padded = shape_padded(value_shape(operand), permutation.rank);
    Shape shape = shape_permuted(&padded, permutation);
    while (value_rank(operand) < permutation.rank && shape.rank && dim_is(shape.dims[0], 1))
        shape = shape_without(&shape, AXIS(0));
    Value *moved = build_transpose(builder, operand, permutation_restricted(permutation, present));
    return build_reshape(builder, moved, shape);
}

static Value *transposed_back(Builder *builder, Value *results, int count,
                              Permutation permutation) {
    Value **restored = NEW_ARRAY(builder->context->arena, Value *, count);
    for (int i = 0; i < count; i++)
        restored[i] =
            build_transpose(builder, value_item(results, i), permutation_inverse(permutation));
    return value_bundle(builder->context, restored, count);
}

Value *build_permuted(Builder *builder, const Node *node, Permutation permutation) {
    NodeSpec spec = node_spec(node);
    for (int i = 0; i < node->input_count; i++)
        if (frame_of_operand(node, i))
            spec.inputs[i] =
                permute_operand(builder, spec.inputs[i], frame_of_operand(node, i), permutation);
    Attributes attributes =
        attributes_permuted(node->attributes, operators[node->op].attributes, permutation);
    Permutation of_results = permutation_restricted(permutation, frame_of_results(node));
    spec.attributes = &attributes;
    spec.quantization = quantization_permuted(builder->context, spec.quantization,
                                              value_shape(node_output(node)), of_results);
    return transposed_back(builder, build_node(builder, &spec), node->output_count, of_results);
}

Value *build_in_other_layout(Builder *builder, const Node *node) {
    Attributes attributes = *node->attributes;
    int last = value_rank(node_input(node, 0)) - 1;
    attributes.channels_last = !attributes.channels_last;
    Permutation permutation = attributes.channels_last ? permutation_moving(last + 1, 1, last)
                                                       : permutation_moving(last + 1, last, 1);
    Value *x = build_transpose(builder, node_input(node, 0), permutation);
    return transposed_back(builder, build_like(builder, node, &attributes, x), 1, permutation);
}

static Value *stand_in(Arena *scratch, const Value *value, Axes present, Permutation permutation) {
    Value *copy = COPY_ARRAY(scratch, Value, value, 1);
    permutation = permutation_restricted(permutation, present);
    copy->uses = NULL;
    copy->type.shape = shape_permuted(value_shape(value), permutation);
    if (value->constant) {
        Tensor view = tensor_transposed(value->constant, permutation);
        copy->constant = COPY_ARRAY(scratch, Tensor, &view, 1);
    }
    return copy;
}

bool target_supports_permuted(const Target *target, const Node *node, Permutation permutation,
                              Arena *scratch) {
    Node trial = *node;
    Attributes attributes =
        attributes_permuted(node->attributes, operators[node->op].attributes, permutation);
    trial.attributes = &attributes;
    trial.inputs = COPY_ARRAY(scratch, Use, node->inputs, node->input_count);
    trial.outputs = NEW_ARRAY(scratch, Value *, node->output_count);
    for (int i = 0; i < node->input_count; i++)
        if (frame_of_operand(node, i))
            trial.inputs[i].value =
                stand_in(scratch, node_input(node, i), frame_of_operand(node, i), permutation);
    for (int i = 0; i < node->output_count; i++)
        trial.outputs[i] = stand_in(scratch, node->outputs[i], frame_of_results(node), permutation);
    return target->supports(target, &trial).gap == GAP_NONE;
}
