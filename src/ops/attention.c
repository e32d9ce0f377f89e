// Attention. It is computed through its decomposition, which runs on the fast matrix product.
#include "ops/attention.h"

#include "build/shorthand.h"
#include "ops/rule.h"

#include <math.h>

static Dim from_end(const Shape *shape, int place) {
    return place <= shape->rank ? shape->dims[shape->rank - place] : dim_of(1);
}

static Shape leading_shape(const Shape *shape) {
    return shape_without(shape, axes_range(MAXIMUM(shape->rank - 3, 0), shape->rank));
}

static void infer_mask(Inference *inference, const Shape *scores) {
    const Type *mask = inference->inputs[MASK];
    if (mask->element != ELEMENT_BOOL)
        infer_shared_element(inference, QUERIES, MASK + 1);
    for (int place = 1; place <= MINIMUM(mask->shape.rank, 3); place++)
        if (!dim_is(from_end(&mask->shape, place), 1))
            infer_same(inference, from_end(scores, place), from_end(&mask->shape, place),
                       "the sizes of the scores and of the mask");
}

static void infer_attention(Inference *inference) {
    Context *context = inference->context;
    const Shape *q = &inference->inputs[QUERIES]->shape;
    const Shape *k = &inference->inputs[KEYS]->shape;
    const Shape *v = &inference->inputs[VALUES]->shape;
    infer_require_float(inference, QUERIES, "the queries");
    infer_require_rank(inference, QUERIES, 2, MAX_RANK, "the queries");
    infer_require_rank(inference, KEYS, q->rank, q->rank, "the keys");
    infer_require_rank(inference, VALUES, q->rank, q->rank, "the values");
    infer_same(inference, from_end(q, 1), from_end(k, 1), "the lengths of a query and of a key");
    Dim keys =
        infer_same(inference, from_end(k, 2), from_end(v, 2), "the numbers of keys and values");
    Dim key_heads =
        infer_same(inference, from_end(k, 3), from_end(v, 3), "the heads of the keys and values");
    Dim heads = from_end(q, 3);
    if (dim_is_known(heads) && dim_is_known(key_heads) && !dim_equal(heads, key_heads))
        REQUIRE(context, dim_value(key_heads) > 0 && dim_value(heads) % dim_value(key_heads) == 0,
                "%s heads can't share %s key heads", dim_text(context, heads),
                dim_text(context, key_heads));
    Shape result = leading_shape(q);
    const Type *mask = inference->input_count > MASK ? inference->inputs[MASK] : NULL;
    if (mask)
        infer_require_rank(inference, MASK, 0, q->rank, "the mask");
    for (int i = KEYS; i <= (mask ? MASK : VALUES); i++) {
        Shape leading = leading_shape(&inference->inputs[i]->shape);
        result = shape_broadcast(context, &result, &leading);
    }
    shape_extend(context, &result, q, result.rank, q->rank);
    result.dims[result.rank - 1] = keys;
    if (mask)
        infer_mask(inference, &result);
    result.dims[result.rank - 1] = from_end(v, 1);
    infer_output(inference, infer_shared_element(inference, QUERIES, MASK), result);
}

// a times b, where consecutive heads of a share a head of b. They are stacked as further rows, so
// that b is not repeated.
static Value *build_shared_product(Builder *builder, Value *a, Value *b, bool transposes_b) {
    Context *context = builder->context;
    const Attributes attributes = {.transpose_b = transposes_b};
    Dim heads = from_end(value_shape(a), 3);
    Dim shared = from_end(value_shape(b), 3);
    if (dim_equal(heads, shared) || dim_is(shared, 1))
        return BUILD_WITH(builder, OP_MATMUL, &attributes, a, b);
    int axis = value_rank(a) - 3;
    Dim rows = value_dim(a, -2);
    Shape shape = *value_shape(a);
    shape.dims[axis] = shared;
    shape.dims[axis + 1] = dim_multiply(context, dim_floor_divide(context, heads, shared), rows);
    Value *product =
        BUILD_WITH(builder, OP_MATMUL, &attributes, build_reshape(builder, a, shape), b);
    shape = *value_shape(product);
    shape.dims[axis] = heads;
    shape.dims[axis + 1] = rows;
    return build_reshape(builder, product, shape);
}

// Which keys a causal query reaches.
static Value *build_past(Builder *builder, const Value *q, const Value *k) {
    return build_triangle(builder, value_dim(q, -2), value_dim(k, -2), dim_of(0), false);
}

// For each query, 1 if it may attend to some key and 0 if not.
static Value *build_sees_any(Builder *builder, Value *allowed, Element element) {
    Axes last = value_rank(allowed) > 0 ? AXIS(value_rank(allowed) - 1) : 0;
    Value *any =
        build_reduce(builder, build_cast(builder, allowed, element), REDUCTION_MAXIMUM, last, true);
    // The maximum of no keys at all is -infinity.
    bool may_be_none = last && dim_range(builder->context, value_dim(allowed, -1)).low < 1;
    return may_be_none ? build_relu(builder, any) : any;
}

static Value *build_zeroed(Builder *builder, Value *y, Value *sees_any) {
    double everywhere = 0;
    return value_is_uniform(sees_any, &everywhere) && everywhere == 1
               ? y
               : BUILD(builder, OP_MULTIPLY, y, sees_any);
}

// Zero where a key is allowed, and elsewhere a finite number that drowns any score.
static Value *build_penalty(Builder *builder, Value *allowed, Element element) {
    Value *zero = build_scalar(builder, element, 0);
    return BUILD(builder, OP_SELECT, allowed, zero,
                 build_scalar(builder, element, element == ELEMENT_FLOAT16 ? -3e4 : -1e30));
}

// The axis of the heads as two: the groups that share a key head, and the heads within a group.
static Value *build_grouped(Builder *builder, Value *x, Dim groups) {
    if (!x || !(axes_range(0, value_rank(x) - 2) & ~shape_unit_axes(value_shape(x))))
        return x; // a mask that serves all heads and batches broadcasts as it is
    Shape shape = *value_shape(x);
    int axis = shape.rank - 3;
    groups = dim_is(shape.dims[axis], 1) ? dim_of(1) : groups;
    shape.dims[axis] = dim_floor_divide(builder->context, shape.dims[axis], groups);
    return build_reshape(builder, x, shape_inserted(builder->context, &shape, axis, groups));
}

// Stacking heads as rows would reshape the scores. With a free number of queries that takes two
// free sizes, which accelerators refuse, so there the key heads are broadcast instead.
static bool broadcasts_groups(const Value *q, const Value *k) {
    return value_rank(q) == 4 && !dim_is_known(value_dim(q, 2)) && !dim_is(value_dim(k, 1), 1) &&
           !dim_equal(value_dim(q, 1), value_dim(k, 1));
}

static Value *decompose_attention(Builder *builder, const Node *node) {
    Value **operands = node_inputs(builder->context->arena, node);
    Value *q = operands[QUERIES];
    Element element = q->type.element;
    if (node->attributes->scale != 1)
        operands[QUERIES] = build_with_scalar(builder, OP_MULTIPLY, q, node->attributes->scale);
    if (broadcasts_groups(q, operands[KEYS]))
        for (int i = QUERIES; i <= MASK; i++)
            operands[i] = build_grouped(builder, operands[i], value_dim(node_input(node, KEYS), 1));
    Value *k = operands[KEYS], *mask = operands[MASK];
    Value *scores = build_shared_product(builder, operands[QUERIES], k, true);
    Value *allowed = mask && mask->type.element == ELEMENT_BOOL ? mask : NULL;
    if (mask && !allowed)
        scores = BUILD(builder, OP_ADD, scores, mask);
    if (node->attributes->causal) {
        Value *past = build_past(builder, q, k);
        allowed = allowed ? BUILD(builder, OP_AND, allowed, past) : past;
    }
    if (allowed)
        scores = BUILD(builder, OP_ADD, scores, build_penalty(builder, allowed, element));
    Value *weights =
        BUILD_WITH(builder, OP_SOFTMAX, ATTRIBUTES(.axes = AXIS(value_rank(scores) - 1)), scores);
    Value *y = build_shared_product(builder, weights, operands[VALUES], false);
    if (mask && mask->type.element == ELEMENT_BOOL)
        y = build_zeroed(builder, y, build_sees_any(builder, allowed, element));
    const Shape *shape = value_shape(node_output(node));
    return value_rank(y) == shape->rank ? y : build_reshape(builder, y, *shape);
}

static double attention_cost(const Node *node) {
    const Value *y = node_output(node);
    const Value *k = node_input(node, KEYS);
    Dim queries = shape_product(node->graph->context, value_shape(y), 0, value_rank(y) - 1);
    return (double)dim_value(queries) * (double)value_size(k, -2) *
           (double)(value_size(k, -1) + value_size(y, -1));
}

// A mask that hides nothing goes.
static Value *simplify_attention(Builder *builder, const NodeSpec *spec, const Type *results) {
    const Value *mask = spec->inputs[MASK];
    double real;
    if (!mask || !value_is_uniform(mask, &real) || real != (mask->type.element == ELEMENT_BOOL))
        return NULL;
    return build_attention(builder, spec->attributes, spec->inputs[QUERIES], spec->inputs[KEYS],
                           spec->inputs[VALUES], NULL);
}

const OperatorRule attention_rule = {.infer = infer_attention,
                                     .simplify = simplify_attention,
                                     .decompose = decompose_attention,
                                     .cost = attention_cost};

Value *build_attention(Builder *builder, const Attributes *attributes, Value *q, Value *k, Value *v,
                       Value *mask) {
    return BUILD_WITH(builder, OP_ATTENTION, attributes, q, k, v, mask);
}

static bool is_surely_finite(const Value *mask, int depth) {
    const Tensor *numbers = mask->type.quantization ? NULL : mask->constant;
    for (int64_t i = numbers ? tensor_count(numbers) : 0; i-- > 0;)
        if (!isfinite(tensor_real(numbers, i)))
            return false;
    const Node *node = mask->producer;
    if (!node || !depth)
        return numbers != NULL;
    if (node->op == OP_SELECT)
        return is_surely_finite(node_input(node, 1), depth - 1) &&
               is_surely_finite(node_input(node, 2), depth - 1);
    return operator_has(node->op, COPIES) && node->input_count == 1 &&
           is_surely_finite(node_input(node, 0), depth - 1);
}

// The bool mask that a choice between zero and minus infinity stands for, or NULL.
static Value *build_allowed(Builder *builder, const Value *mask) {
    const Node *choice = value_made_by(mask, OP_SELECT);
    double if_true, if_false;
    if (!choice || !value_is_uniform(node_input(choice, 1), &if_true) ||
        !value_is_uniform(node_input(choice, 2), &if_false))
        return NULL;
    if (if_true == 0 && if_false == -INFINITY)
        return node_input(choice, 0);
    return if_true == -INFINITY && if_false == 0 ? BUILD(builder, OP_NOT, node_input(choice, 0))
                                                 : NULL;
}

// The mask is mended rather than the weights, since it is smaller and all layers share it.
Value *build_guarded_attention(Builder *builder, const Attributes *attributes, Value *q, Value *k,
                               Value *v, Value *mask) {
    enum { DEEPEST_MASK = 6 };
    if (!mask || mask->type.element == ELEMENT_BOOL || is_surely_finite(mask, DEEPEST_MASK))
        return build_attention(builder, attributes, q, k, v, mask);
    Value *allowed = build_allowed(builder, mask);
    if (allowed)
        return build_attention(builder, attributes, q, k, v, allowed);
    Attributes rest = *attributes;
    rest.causal = false;
    if (attributes->causal)
        mask = BUILD(builder, OP_SELECT, build_past(builder, q, k), mask,
                     build_scalar_like(builder, mask, -INFINITY));
    Value *sees_any = build_sees_any(
        builder, build_with_scalar(builder, OP_GREATER, mask, -INFINITY), mask->type.element);
    mask = BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_GREATER, sees_any, 0), mask,
                 build_scalar_like(builder, mask, 0));
    return build_zeroed(builder, build_attention(builder, &rest, q, k, v, mask), sees_any);
}
