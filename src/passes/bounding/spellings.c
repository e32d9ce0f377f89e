// Rewrites that come before the twins are built, while the sizes still depend on the data.
#include "ops/indices.h"
#include "passes/bounding/padded.h"
#include "passes/legalize/target.h"

#include <math.h>

static Value *without_wrapping(Builder *builder, const Node *node) {
    Attributes attributes = *node->attributes;
    NodeSpec spec = node_spec(node);
    const Shape *shape = value_shape(spec.inputs[0]);
    spec.inputs[1] =
        operator_takes(node->op, ATTRIBUTE_axis)
            ? build_plain_indices(builder, spec.inputs[1], shape->dims[attributes.axis], true)
            : build_plain_nd_indices(builder, spec.inputs[1], shape, attributes.batch_dims, true);
    attributes.wraps = false;
    spec.attributes = &attributes;
    return build_node(builder, &spec);
}

static Value *mean_by_sum(Builder *builder, const Node *node) {
    Context *context = builder->context;
    Value *x = build_dequantize(builder, node_input(node, 0));
    const Attributes *mean = node->attributes;
    Shape reduced = shape_without(value_shape(x), ~mean->axes);
    Value *count = build_size(builder, ELEMENT_INT32, shape_count(context, &reduced));
    Value *sum = build_reduce(builder, x, REDUCTION_SUM, mean->axes, mean->keep_dims);
    return build_as_result(
        builder, node, BUILD(builder, OP_DIVIDE, sum, build_cast(builder, count, x->type.element)));
}

static Value *split_by_slices(Builder *builder, const Node *node) {
    const Attributes *split = node->attributes;
    Value **parts = NEW_ARRAY(builder->context->arena, Value *, split->dims.count);
    Dim start = dim_of(0);
    for (int i = 0; i < split->dims.count; i++) {
        parts[i] =
            build_slice(builder, node_input(node, 0), split->axis, start, split->dims.items[i]);
        start = dim_add(builder->context, start, split->dims.items[i]);
    }
    return value_bundle(builder->context, parts, split->dims.count);
}

static Value *respell(Builder *builder, Node *node) {
    if (node_is_static(node) || !node->input_count)
        return NULL;
    const Attributes *attributes = node->attributes;
    // Counting from the end of a twin would find its padding, or a scatter's spare row.
    if (attributes->wraps && node->op != OP_ONE_HOT &&
        (mixed_axes(node, 0) || operator_scatters(node->op)))
        return without_wrapping(builder, node);
    if (node->op == OP_SPLIT && !attributes_are_known(attributes, operators[OP_SPLIT].attributes))
        return split_by_slices(builder, node);
    if (node->op == OP_REDUCE && attributes->reduction == REDUCTION_MEAN && mixed_axes(node, 0))
        return mean_by_sum(builder, node);
    const OperatorRule *rule = operator_rule(node->op);
    return node_has_twin(node) || !rule->decompose || node_output(node)->type.quantization
               ? NULL
               : rule->decompose(builder, node);
}

// If `value` is x[mask] for a vector `mask`, gives x.
static Value *match_selection(const Value *value, Value **mask) {
    const Node *gather = value->producer;
    if (!gather || (gather->op != OP_GATHER && gather->op != OP_GATHER_ND) ||
        gather->attributes->axis || gather->attributes->batch_dims ||
        value_rank(node_input(gather, 0)) != value_rank(value))
        return NULL;
    const Value *places = node_input(gather, 1);
    while (value_made_by(places, OP_RESHAPE))
        places = node_input(places->producer, 0);
    Value *x = node_input(gather, 0);
    *mask = value_made_by(places, OP_NON_ZERO) ? node_input(places->producer, 0) : NULL;
    return *mask && shape_equal(value_shape(*mask), &SHAPE(value_dim(x, 0))) ? x : NULL;
}

// For the best of scores[scores > threshold], which are above minus infinity: gives the scores.
static Value *match_best_above(const Node *best, Value **mask) {
    Value *scores = best ? match_selection(node_input(best, 0), mask) : NULL;
    const Node *test = scores ? value_made_by(*mask, OP_GREATER) : NULL;
    return test && node_input(test, 0) == scores && value_rank(scores) == 1 &&
                   node_is_plain_float(best) && !best->attributes->smallest
               ? scores
               : NULL;
}

static Value *build_best_of_all(Builder *builder, const Node *best, Value *scores, Value *mask) {
    Value *lowest = build_scalar_like(builder, scores, -INFINITY);
    return build_like(builder, best, NULL, BUILD(builder, OP_SELECT, mask, scores, lowest));
}

// x[mask][the best of scores[mask]] = x[the best of scores], which picks the rows only once.
static Value *gather_from_all(Builder *builder, Node *node) {
    Value *mask, *own_mask, *places = node_input(node, 1);
    const Node *best = value_made_by(places, OP_TOP_K);
    Value *scores = match_best_above(best, &mask);
    Value *x = scores ? match_selection(node_input(node, 0), &own_mask) : NULL;
    if (!x || own_mask != mask || places != best->outputs[1] || node->attributes->axis)
        return NULL;
    NodeSpec spec = node_spec(node);
    spec.inputs = (Value *[]){x, value_item(build_best_of_all(builder, best, scores, mask), 1)};
    return build_node(builder, &spec);
}

static Value *best_of_all(Builder *builder, Node *node) {
    Value *mask, *scores = node->outputs[1]->uses ? NULL : match_best_above(node, &mask);
    return scores ? build_best_of_all(builder, node, scores, mask) : NULL;
}

const RewriteRule spelling_rules[] = {
    {OP_GATHER, gather_from_all}, {OP_TOP_K, best_of_all}, {ANY_OPERATOR, respell}, {0}};
