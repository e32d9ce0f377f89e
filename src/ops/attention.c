// Attention. It is computed through its decomposition, which runs on the fast matrix product.
#include "ops/rule.h"
#include "ops/shorthand.h"

enum { QUERIES, KEYS, VALUES, MASK };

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
    infer_require_rank(inference, MASK, 0, scores->rank, "the mask");
    for (int place = 1; place <= mask->shape.rank; place++)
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
    for (int i = KEYS; i <= VALUES; i++) {
        Shape leading = leading_shape(&inference->inputs[i]->shape);
        result = shape_broadcast(context, &result, &leading);
    }
    for (int axis = result.rank; axis < q->rank; axis++)
        shape_append(context, &result, q->dims[axis]);
    result.dims[result.rank - 1] = keys;
    if (inference->input_count > MASK && inference->inputs[MASK])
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

// Zero where a key is allowed, and elsewhere a finite number that drowns any score.
static Value *build_penalty(Builder *builder, Value *allowed, Element element) {
    Value *zero = build_scalar(builder, element, 0);
    return BUILD(builder, OP_SELECT, allowed, zero,
                 build_scalar(builder, element, element == ELEMENT_FLOAT16 ? -3e4 : -1e30));
}

static Value *decompose_attention(Builder *builder, const Node *node) {
    Value *q = node_input(node, QUERIES);
    Value *k = node_input(node, KEYS);
    Value *mask = node_input(node, MASK);
    Element element = q->type.element;
    if (node->attributes->scale != 1)
        q = build_with_scalar(builder, OP_MULTIPLY, q, node->attributes->scale);
    Value *scores = build_shared_product(builder, q, k, true);
    Value *allowed = mask && mask->type.element == ELEMENT_BOOL ? mask : NULL;
    if (mask && !allowed)
        scores = BUILD(builder, OP_ADD, scores, mask);
    if (node->attributes->causal) {
        Value *past = build_triangle(builder, value_dim(q, -2), value_dim(k, -2), dim_of(0), false);
        allowed = allowed ? BUILD(builder, OP_AND, allowed, past) : past;
    }
    if (allowed)
        scores = BUILD(builder, OP_ADD, scores, build_penalty(builder, allowed, element));
    Value *weights =
        BUILD_WITH(builder, OP_SOFTMAX, ATTRIBUTES(.axes = AXIS(value_rank(scores) - 1)), scores);
    Value *y = build_shared_product(builder, weights, node_input(node, VALUES), false);
    if (mask && mask->type.element == ELEMENT_BOOL) {
        // A query that may attend to nothing gives zeroes.
        Axes last = value_rank(allowed) > 0 ? AXIS(value_rank(allowed) - 1) : 0;
        Value *sees_any = build_reduce(builder, build_cast(builder, allowed, element),
                                       REDUCTION_MAXIMUM, last, true);
        double everywhere = 0;
        if (!value_is_uniform(sees_any, &everywhere) || everywhere != 1)
            y = BUILD(builder, OP_MULTIPLY, y, sees_any);
    }
    return build_reshape(builder, y, *value_shape(node_output(node)));
}

static double attention_cost(const Node *node) {
    const Value *y = node_output(node);
    const Value *k = node_input(node, KEYS);
    Dim queries = shape_product(node->graph->context, value_shape(y), 0, value_rank(y) - 1);
    return (double)dim_value(queries) * (double)value_size(k, -2) *
           (double)(value_size(k, -1) + value_size(y, -1));
}

const OperatorRule attention_rule = {
    .infer = infer_attention, .decompose = decompose_attention, .cost = attention_cost};
