// Identities of arithmetic. None of them applies to quantized nodes, whose rounding is their
// meaning. They hold to a rounding step for finite operands, which is all that they assume.
#include "passes/legalize/target.h"
#include "passes/pattern.h"
#include "passes/simplify/simplify.h"

#include <math.h>

// x ^ 2 = x * x, and so on.
static Value *power_of_constant(Builder *builder, Node *node) {
    double exponent;
    Value *x = node_is_plain_float(node) ? match_scalar(node, &exponent) : NULL;
    if (x && exponent == 2)
        return BUILD(builder, OP_MULTIPLY, x, x);
    if (x && fabs(exponent) == 0.5)
        return BUILD(builder, exponent > 0 ? OP_SQRT : OP_RSQRT, x);
    return x && exponent == -1 ? build_scalar_with(builder, OP_DIVIDE, 1, x) : NULL;
}

// 1 / sqrt(x) = rsqrt(x)
static Value *reciprocal_root(Builder *builder, Node *node) {
    double numerator;
    const Node *root = match_private(node_input(node, 1), OP_SQRT);
    if (!root || !node_is_plain_float(node) || !node_is_plain_float(root) ||
        !value_is_uniform(node_input(node, 0), &numerator) || numerator != 1 ||
        !type_equal(&node_output(root)->type, &node_output(node)->type))
        return NULL;
    return BUILD(builder, OP_RSQRT, node_input(root, 0));
}

// max(x, c) and min(x, c) are Clips.
static Value *bound_by_constant(Builder *builder, Node *node) {
    double bound;
    Value *x = node_is_plain_float(node) ? match_scalar(node, &bound) : NULL;
    if (!x || isnan(bound))
        return NULL;
    return node->op == OP_MAXIMUM ? build_clip(builder, x, bound, INFINITY)
                                  : build_clip(builder, x, -INFINITY, bound);
}

// max(x, a * x) is a LeakyRelu for a from 0 to 1.
static Value *leaky_maximum(Builder *builder, Node *node) {
    for (int i = 0; i < 2 && node_is_plain_float(node); i++) {
        double slope;
        const Node *product = value_made_by(node_input(node, i), OP_MULTIPLY);
        Value *x = match_scalar(product, &slope);
        if (x && x == node_input(node, 1 - i) && node_is_plain_float(product) && slope >= 0 &&
            slope < 1)
            return BUILD_WITH(builder, OP_LEAKY_RELU, ATTRIBUTES(.slope = slope), x);
    }
    return NULL;
}

static Value *clip_of_clip(Builder *builder, Node *node) {
    const Node *inner = match_private(node_input(node, 0), OP_CLIP);
    if (!inner || node_is_quantized(node) || node_is_quantized(inner))
        return NULL;
    double low = node->attributes->low, high = node->attributes->high;
    return build_clip(builder, node_input(inner, 0), fmin(fmax(inner->attributes->low, low), high),
                      fmin(fmax(inner->attributes->high, low), high));
}

// An operand need not be expanded if the others broadcast it anyway.
static Value *skip_expand(Builder *builder, Node *node) {
    for (int i = 0;
         node->input_count > 1 && operator_has(node->op, ELEMENTWISE) && i < node->input_count;
         i++) {
        const Node *expand = value_made_by(node_input(node, i), OP_EXPAND);
        if (!expand || node_is_quantized(expand))
            continue;
        Shape shape = *value_shape(node_input(expand, 0));
        for (int other = 0; other < node->input_count; other++)
            if (other != i)
                shape =
                    shape_broadcast(builder->context, &shape, value_shape(node_input(node, other)));
        if (!shape_equal(&shape, value_shape(node_output(node))))
            continue;
        NodeSpec spec = node_spec(node);
        spec.inputs[i] = node_input(expand, 0);
        return build_node(builder, &spec);
    }
    return NULL;
}

static bool is_empty(const Value *value) {
    return value && shape_is_known(value_shape(value)) &&
           dim_is(shape_count(value->graph->context, value_shape(value)), 0);
}

static Value *build_empty_like(Builder *builder, const Value *value) {
    int64_t sizes[MAX_RANK];
    shape_required(builder->context, value_shape(value), sizes, "an empty tensor");
    Tensor nothing =
        tensor_allocate(builder->context, value->type.element, value_rank(value), sizes);
    return build_quantized_constant(builder, &nothing, value->type.quantization);
}

// A tensor without elements is a constant. That spares runtimes, which often fail on such tensors.
static Value *fold_empty(Builder *builder, Node *node) {
    if (node->op == OP_IDENTITY || operators[node->op].traits & (OPAQUE | DEFINES_SYMBOLS))
        return NULL;
    if (node->output_count == 1 && is_empty(node_output(node)))
        return build_empty_like(builder, node_output(node));
    for (int i = 0; i < node->input_count; i++) {
        if (!is_empty(node_input(node, i)) || node_input(node, i)->constant)
            continue;
        NodeSpec spec = node_spec(node);
        spec.inputs[i] = build_empty_like(builder, node_input(node, i));
        return build_node(builder, &spec);
    }
    return NULL;
}

// A product with a constant matrix is a Dense layer.
static Value *product_with_weights(Builder *builder, Node *node) {
    Value *weights = node_input(node, 1);
    if (node->attributes->transpose_a || value_rank(weights) != 2 || !value_is_foldable(weights) ||
        !node_is_plain_float(node))
        return NULL;
    if (!node->attributes->transpose_b)
        weights = build_transpose(builder, weights, PERMUTATION(1, 0));
    return BUILD(builder, OP_DENSE, node_input(node, 0), weights);
}

// (a * s) (b * t) = (a * s t) b. The scales must be moderate, or a * s t might leave float32.
static Value *scale_one_factor(Builder *builder, Node *node) {
    double scales[2];
    Value *factors[2];
    for (int i = 0; i < 2; i++) {
        const Node *product = match_private(node_input(node, i), OP_MULTIPLY);
        factors[i] =
            product && node_is_plain_float(product) ? match_scalar(product, &scales[i]) : NULL;
        if (factors[i] && !(fabs(scales[i]) > 0x1p-16 && fabs(scales[i]) < 0x1p16))
            return NULL;
    }
    // In float16 the scale is split so that nothing overflows.
    if (!factors[0] || !factors[1] || node_output(node)->type.element != ELEMENT_FLOAT32)
        return NULL;
    return BUILD_WITH(builder, OP_MATMUL, node->attributes,
                      build_with_scalar(builder, OP_MULTIPLY, factors[0], scales[0] * scales[1]),
                      factors[1]);
}

// Python's int(size / 3) and ceil(size / 3) are sizes too. A float64 divides such numbers exactly
// enough for that, and many targets have none.
static Value *quotient_of_size(Builder *builder, Node *node) {
    Context *context = builder->context;
    const Node *divide = value_made_by(node_input(node, 0), OP_DIVIDE);
    const Node *cast = divide ? value_made_by(node_input(divide, 0), OP_CAST) : NULL;
    Element element = node_output(node)->type.element;
    DimList sizes;
    double divisor = 0;
    if (!cast || node_output(divide)->type.element != ELEMENT_FLOAT64 ||
        value_rank(node_output(node)) || (node->op == OP_CAST && !element_is_integer(element)) ||
        !value_contents(node_input(cast, 0), &sizes) ||
        !dim_at_most(context, dim_of(0), sizes.items[0]) ||
        !value_is_uniform(node_input(divide, 1), &divisor) || divisor < 1 || divisor > INT32_MAX ||
        divisor != floor(divisor))
        return NULL;
    Dim quotient = (node->op == OP_CEIL ? dim_ceil_divide : dim_floor_divide)(
        context, sizes.items[0], dim_of((int64_t)divisor));
    return build_cast(builder, build_size(builder, ELEMENT_INT64, quotient), element);
}

// sum(x) / count = mean(x), where the count may be a free size.
static Value *mean_of_sum(Builder *builder, Node *node) {
    const Node *sum = match_private(node_input(node, 0), OP_REDUCE);
    if (!sum || sum->attributes->reduction != REDUCTION_SUM || !node_is_plain_float(node) ||
        !node_is_plain_float(sum) || !type_equal(&node_output(sum)->type, &node_output(node)->type))
        return NULL;
    Attributes mean = *sum->attributes;
    Shape reduced = shape_without(value_shape(node_input(sum, 0)), ~mean.axes);
    Dim count = shape_count(builder->context, &reduced);
    const Node *cast = value_made_by(node_input(node, 1), OP_CAST);
    DimList sizes;
    double real;
    bool is_count = cast ? value_made_by(node_input(cast, 0), OP_SIZES) &&
                               value_contents(node_input(cast, 0), &sizes) && sizes.count == 1 &&
                               dim_equal(sizes.items[0], count)
                         : match_scalar(node, &real) && real > 0 && dim_is_known(count) &&
                               real == (double)dim_value(count);
    mean.reduction = REDUCTION_MEAN;
    return is_count ? build_like(builder, sum, &mean, node_input(sum, 0)) : NULL;
}

// b & true = b | false = b, and (number(b) != 0) = b.
static Value *same_truth(Builder *builder, Node *node) {
    PatternMatch match = {0};
    const Value *truth = node_output(node);
    bool is_same = pattern_matches(truth, "And(b, 1) | Or(b, 0) | NotEqual(Cast(b), 0)", &match) &&
                   truth->type.element == ELEMENT_BOOL &&
                   type_equal(&BOUND(match, 'b')->type, &truth->type);
    return is_same ? BOUND(match, 'b') : NULL;
}

// An index is within its bounds if clipping leaves it alone. That saves nodes where a gather clips
// it anyway.
static Value *within_clip(Builder *builder, Node *node) {
    enum { MOST_USES = 8 };
    PatternMatch match = {0};
    if (!pattern_matches(node_output(node), "And(GreaterEqual(i, #a), LessEqual(i, #b))", &match) ||
        !element_is_integer(BOUND(match, 'i')->type.element))
        return NULL;
    Value *index = BOUND(match, 'i');
    int count = 0;
    for (const Use *use = index->uses; use && count < MOST_USES; use = use->next, count++) {
        const Attributes *bounds = use->node->attributes;
        if (use->node->op == OP_CLIP && bounds->low == NUMBER(match, 'a') &&
            bounds->high == NUMBER(match, 'b'))
            return BUILD(builder, OP_EQUAL, build_like(builder, use->node, NULL, index), index);
    }
    return NULL;
}

const RewriteRule algebra_rules[] = {
    {OP_DIVIDE, mean_of_sum},
    {OP_AND, same_truth},
    {OP_OR, same_truth},
    {OP_NOT_EQUAL, same_truth},
    {OP_AND, within_clip},
    {OP_CAST, quotient_of_size},
    {OP_FLOOR, quotient_of_size},
    {OP_CEIL, quotient_of_size},
    {OP_MATMUL, scale_one_factor},
    {OP_POWER, power_of_constant},
    {OP_DIVIDE, reciprocal_root},
    {OP_MAXIMUM, bound_by_constant},
    {OP_MINIMUM, bound_by_constant},
    {OP_MAXIMUM, leaky_maximum},
    {OP_CLIP, clip_of_clip},
    {OP_MATMUL, product_with_weights},
    {ANY_OPERATOR, skip_expand},
    {ANY_OPERATOR, fold_empty},
    {0},
};

static Value *pass_through(Builder *builder, Node *node) {
    Value *x = node_input(node, 0);
    return type_equal(&x->type, &node_output(node)->type) ? x : NULL;
}

const RewriteRule identity_rules[] = {{OP_IDENTITY, pass_through}, {0}};
const RewriteRule inference_rules[] = {
    {OP_DROPOUT, pass_through}, {OP_STOP_GRADIENT, pass_through}, {0}};
