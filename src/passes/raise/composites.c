// Recognising composites in their many spellings. The patterns are matched by what they compute
// rather than by their nodes: scalars are gathered into polynomials, and operands may come in
// either order.
//
// A composite is its spelling's formula, with constants within 1e-5 of the spelled ones. It assumes
// only that the spelling itself neither overflows nor cancels; where that does, it is more exact.
#include "passes/legalize/target.h"
#include "passes/raise/raise.h"

#include <math.h>

enum { TERMS = 4, DEEPEST_POLYNOMIAL = 7, MOST_SCALARS = 3 };

// By rising power.
typedef struct {
    double terms[TERMS];
} Cubic;

static bool multiply_cubics(Cubic a, Cubic b, Cubic *product) {
    *product = (Cubic){{0}};
    for (int i = 0; i < TERMS; i++) {
        for (int j = 0; j < TERMS; j++) {
            if (i + j < TERMS)
                product->terms[i + j] += a.terms[i] * b.terms[j];
            else if (a.terms[i] != 0 && b.terms[j] != 0)
                return false;
        }
    }
    return true;
}

static bool is_scalar(Cubic cubic) {
    return cubic.terms[1] == 0 && cubic.terms[2] == 0 && cubic.terms[3] == 0;
}

// Whether `value` is a polynomial in `x` with scalar coefficients.
static bool as_cubic(const Value *value, const Value *x, int depth, Cubic *cubic) {
    *cubic = (Cubic){{0, value == x}};
    if (value == x || value_is_uniform(value, &cubic->terms[0]))
        return true;
    const Node *node = value->producer;
    Operator op = node && depth ? node->op : OP_COUNT;
    Cubic a, b = {{-1}};
    if ((op != OP_ADD && op != OP_SUBTRACT && op != OP_MULTIPLY && op != OP_DIVIDE &&
         op != OP_POWER && op != OP_NEGATE) ||
        node_is_quantized(node) || !as_cubic(node_input(node, 0), x, depth - 1, &a) ||
        (op != OP_NEGATE && !as_cubic(node_input(node, 1), x, depth - 1, &b)))
        return false;
    if (op == OP_POWER)
        return is_scalar(b) && b.terms[0] == 3 && multiply_cubics(a, a, &b) &&
               multiply_cubics(a, b, cubic);
    if (op == OP_DIVIDE)
        return is_scalar(b) && multiply_cubics(a, (Cubic){{1 / b.terms[0]}}, cubic);
    if (op == OP_MULTIPLY || op == OP_NEGATE)
        return multiply_cubics(a, b, cubic);
    for (int i = 0; i < TERMS; i++)
        cubic->terms[i] = a.terms[i] + (op == OP_ADD ? b.terms[i] : -b.terms[i]);
    return true;
}

// The operand of a node that only combines it with a scalar, or NULL.
static Value *under_scalar(const Value *value) {
    const Node *node = value->producer;
    double real;
    if (!node || (node->op != OP_ADD && node->op != OP_SUBTRACT && node->op != OP_MULTIPLY &&
                  node->op != OP_DIVIDE))
        return NULL;
    if (node->op == OP_SUBTRACT && value_is_uniform(node_input(node, 0), &real))
        return node_input(node, 1);
    return match_scalar(node, &real);
}

// Models spell constants such as sqrt(2) with five to seven digits, or round them to float16.
static bool is_near(double real, double wanted, const Value *x) {
    return fabs(real - wanted) <= (element_size(x->type.element) == 2 ? 2e-3 : 1e-5) * fabs(wanted);
}

static bool has_terms(Cubic cubic, double sign, Cubic wanted, const Value *x) {
    for (int i = 0; i < TERMS; i++)
        if (!is_near(sign * cubic.terms[i], wanted.terms[i], x))
            return false;
    return true;
}

// An activation x * gate(x) whose gate is offset + slope * `inner`, `inner` being a node's result.
typedef struct {
    Operator op;
    bool approximate;
    double offset, slope;
} Gate;

static bool match_gate(const Node *node, const Value *x, Gate *gate) {
    const Attributes *with = node->attributes;
    const Value *argument =
        node->input_count == 1 && !node_is_quantized(node) ? node_input(node, 0) : NULL;
    if (node->op == OP_TANH && value_made_by(argument, OP_SOFTPLUS)) {
        *gate = (Gate){OP_MISH, false, 0, 1};
        return node_input(argument->producer, 0) == x;
    }
    Cubic cubic;
    if (!argument || !as_cubic(argument, x, DEEPEST_POLYNOMIAL, &cubic))
        return false;
    double sign = copysign(1, cubic.terms[1]), root = M_2_SQRTPI * M_SQRT1_2,
           span = with->high - with->low;
    switch (node->op) {
    case OP_SIGMOID:
        *gate = (Gate){OP_SILU, false, 0, 1};
        return has_terms(cubic, 1, (Cubic){{0, 1}}, x);
    case OP_ERF:
        *gate = (Gate){OP_GELU, false, 0.5, sign / 2};
        return has_terms(cubic, sign, (Cubic){{0, M_SQRT1_2}}, x);
    case OP_TANH:
        *gate = (Gate){OP_GELU, true, 0.5, sign / 2};
        return has_terms(cubic, sign, (Cubic){{0, root, 0, root * 0.044715}}, x);
    case OP_HARD_SIGMOID:
        *gate = (Gate){OP_HARD_SWISH, false, 0, 1};
        return has_terms(cubic, with->slope, (Cubic){{0, 1.0 / 6}}, x) && with->intercept == 0.5;
    case OP_CLIP:
        *gate = (Gate){OP_HARD_SWISH, false, -with->low / span, 1 / span};
        return isfinite(span) && span > 0 &&
               has_terms(cubic, 1, (Cubic){{with->low + span / 2, span / 6}}, x);
    default:
        return false;
    }
}

// factor * gated, where `factor` is a multiple of `x`. A scalar that is left over stays as a
// product, which later cancels against the one that follows.
static Value *raise_gated(Builder *builder, Value *factor, Value *x, Value *gated) {
    Cubic linear, outer;
    if (!as_cubic(factor, x, MOST_SCALARS, &linear) ||
        !has_terms(linear, 1, (Cubic){{0, linear.terms[1]}}, x))
        return NULL;
    Value *inner = gated;
    for (int i = 0; i < MOST_SCALARS && value_only_user(inner) && under_scalar(inner); i++)
        inner = under_scalar(inner);
    Gate gate;
    if (!inner->producer || !value_only_user(inner) || !match_gate(inner->producer, x, &gate) ||
        !as_cubic(gated, inner, MOST_SCALARS, &outer))
        return NULL;
    double multiple = outer.terms[1] / gate.slope, scale = multiple * linear.terms[1];
    if (!has_terms(outer, 1, (Cubic){{multiple * gate.offset, outer.terms[1]}}, x))
        return NULL;
    Value *activation =
        BUILD_WITH(builder, gate.op, ATTRIBUTES(.approximate = gate.approximate), x);
    return is_near(scale, 1, x) ? activation
                                : build_with_scalar(builder, OP_MULTIPLY, activation, scale);
}

// x may stand under scalars in one factor.
static Value *raise_activation(Builder *builder, Node *node) {
    const Type *type = &node_output(node)->type;
    if (!element_is_float(type->element) || node_is_quantized(node))
        return NULL;
    for (int side = 0; side < 2; side++) {
        Value *factor = node_input(node, side), *x = factor;
        for (int i = 0; x && i < MOST_SCALARS && type_equal(&x->type, type);
             i++, x = under_scalar(x)) {
            Value *raised = raise_gated(builder, factor, x, node_input(node, 1 - side));
            raised = raised ? raised : build_fitted_gelu(builder, node, x);
            if (raised)
                return raised;
        }
    }
    return NULL;
}

// reshape(transpose(reshape(x))) as a channel shuffle, or as PyTorch's pixel shuffle.
static Value *raise_shuffle(Builder *builder, Node *node) {
    const Node *transpose = match_private(node_input(node, 0), OP_TRANSPOSE);
    const Node *split = transpose ? match_private(node_input(transpose, 0), OP_RESHAPE) : NULL;
    if (!split || node_is_quantized(node) || node_is_quantized(split))
        return NULL;
    Context *context = builder->context;
    Value *x = node_input(split, 0);
    const Shape *parts = value_shape(node_output(split)), *result = value_shape(node_output(node));
    Permutation permutation = transpose->attributes->permutation;
    for (int axis = 0; axis < value_rank(x) && parts->rank == value_rank(x) + 1; axis++) {
        Dim groups = parts->dims[axis];
        Shape joined = shape_without(parts, AXIS(axis));
        joined.dims[axis] = dim_multiply(context, groups, joined.dims[axis]);
        if (permutation_equal(permutation, permutation_moving(parts->rank, axis, axis + 1)) &&
            shape_equal(&joined, value_shape(x)) && shape_equal(&joined, result) &&
            dim_is_known(groups) && dim_value(groups) > 0 && dim_value(groups) <= INT32_MAX)
            return BUILD_WITH(builder, OP_CHANNEL_SHUFFLE,
                              ATTRIBUTES(.axis = axis, .groups = (int)dim_value(groups)), x);
    }
    const Dim *dims = parts->dims; // batch, depth, row, column, height, width
    if (!permutation_equal(permutation, PERMUTATION(0, 1, 4, 2, 5, 3)) || !dim_is_known(dims[2]) ||
        !dim_equal(dims[2], dims[3]) || dim_is(dims[2], 0))
        return NULL;
    Shape deep = SHAPE(dims[0], shape_product(context, parts, 1, 4), dims[4], dims[5]);
    Shape wide = SHAPE(dims[0], dims[1], dim_multiply(context, dims[4], dims[2]),
                       dim_multiply(context, dims[5], dims[2]));
    if (!shape_equal(&deep, value_shape(x)) || !shape_equal(&wide, result))
        return NULL;
    return BUILD_WITH(builder, OP_DEPTH_TO_SPACE,
                      ATTRIBUTES(.block_size = (int)dim_value(dims[2]), .depth_major = true), x);
}

const RewriteRule composite_rules[] = {
    {OP_MULTIPLY, raise_activation}, {OP_RESHAPE, raise_shuffle}, {0}};
