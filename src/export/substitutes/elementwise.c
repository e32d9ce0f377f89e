// Substitutes that compute the same numbers with other arithmetic.
#include "export/substitutes.h"
#include "ops/ranges.h"
#include "passes/legalize/quantized.h"
#include "passes/legalize/target.h"

#include <math.h>

#define APPLY(op, ...) BUILD(builder, OP_##op, __VA_ARGS__)
#define WITH(op, x, real) build_with_scalar(builder, OP_##op, x, real)
#define FROM(op, real, x) build_scalar_with(builder, OP_##op, real, x)

static bool holds_for_all(const Value *value, bool (*holds)(double)) {
    for (int64_t i = 0; value->constant && i < tensor_count(value->constant); i++)
        if (!holds(tensor_real(value->constant, i)))
            return false;
    return value->constant != NULL;
}

static bool is_positive(double real) {
    return real > 0 && isfinite(real);
}

static bool is_fractional(double real) {
    return isfinite(real) && real != floor(real);
}

static bool has_reciprocal(double real) {
    return isnormal((float)(1 / real));
}

static bool has_exact_reciprocal(double real) {
    return has_reciprocal(real) && fabs(frexp(real, &(int){0})) == 0.5;
}

Value *substitute_distinct_operands(Builder *builder, Node *node, const Verdict *verdict) {
    Value *x = node_input(node, 0);
    if (x->type.element != ELEMENT_FLOAT32 || node_is_quantized(node))
        return NULL;
    return BUILD(builder, node->op, x, APPLY(NEGATE, APPLY(NEGATE, x)));
}

static Value *build_whole_power(Builder *builder, Value *x, int exponent) {
    if (exponent == 1)
        return x;
    Value *root = build_whole_power(builder, x, exponent / 2),
          *square = APPLY(MULTIPLY, root, root);
    return exponent % 2 ? APPLY(MULTIPLY, square, x) : square;
}

// x ^ y = exp(y log x), which agrees on zero and on negative numbers if y is not whole.
Value *substitute_power(Builder *builder, Node *node, const Verdict *verdict) {
    enum { HIGHEST_MULTIPLIED = 256 };
    Value *x = node_input(node, 0), *y = node_input(node, 1);
    const Shape *shape = value_shape(node_output(node));
    double exponent = 0;
    if (!node_is_plain_float32(node))
        return NULL;
    if (value_is_uniform(y, &exponent) && !is_fractional(exponent) &&
        fabs(exponent) <= HIGHEST_MULTIPLIED) {
        if (exponent == 0)
            return build_filled(builder, ELEMENT_FLOAT32, shape, 1);
        Value *power = build_whole_power(builder, x, (int)fabs(exponent));
        return build_expand(builder, exponent < 0 ? FROM(DIVIDE, 1, power) : power, *shape);
    }
    if (!holds_for_all(y, is_fractional) && !holds_for_all(x, is_positive))
        return NULL;
    return APPLY(EXP, APPLY(MULTIPLY, y, APPLY(LOG, x)));
}

Value *substitute_divide_by_product(Builder *builder, Node *node, const Verdict *verdict) {
    Value *divisor = node_input(node, 1);
    if (!node_is_plain_float32(node) ||
        !holds_for_all(divisor,
                       value_meets_step(node_output(node)) ? has_exact_reciprocal : has_reciprocal))
        return NULL;
    return APPLY(MULTIPLY, node_input(node, 0), FROM(DIVIDE, 1, divisor));
}

// One more than the floor if the rest is above a half, or is a half and the floor is odd.
Value *substitute_round_by_floor(Builder *builder, Node *node, const Verdict *verdict) {
    if (!node_is_plain_float32(node))
        return NULL;
    Value *x = node_input(node, 0), *whole = APPLY(FLOOR, x);
    Value *side = APPLY(SIGN, APPLY(SUBTRACT, x, WITH(ADD, whole, 0.5)));
    Value *half = WITH(MULTIPLY, whole, 0.5), *oddness = APPLY(SUBTRACT, half, APPLY(FLOOR, half));
    Value *rises = APPLY(SIGN, build_relu(builder, APPLY(ADD, side, oddness)));
    // From 2^23 on every float is whole, and adding the half would round.
    Value *has_rest = APPLY(SIGN, APPLY(SUBTRACT, x, whole));
    return APPLY(ADD, whole, APPLY(MULTIPLY, rises, has_rest));
}

Value *substitute_wrap_in_float(Builder *builder, Node *node, const Verdict *verdict) {
    Attributes with = *node->attributes;
    if (node->op != OP_GATHER ||
        value_size(node_input(node, 0), with.axis) > LARGEST_EXACT_POSITION)
        return NULL;
    Value *x = node_input(node, 0),
          *given = build_cast(builder, node_input(node, 1), ELEMENT_FLOAT32);
    Value *is_negative = build_clip(builder, APPLY(NEGATE, given), 0, 1);
    Value *moved = APPLY(ADD, given, WITH(MULTIPLY, is_negative, (double)value_size(x, with.axis)));
    with.wraps = false;
    NodeSpec spec = node_spec(node);
    spec.attributes = &with;
    spec.inputs = (Value *[]){x, build_cast(builder, moved, ELEMENT_INT32)};
    return build_node(builder, &spec);
}

static bool is_finite(double real) {
    return isfinite(real);
}

Value *substitute_gather_by_product(Builder *builder, Node *node, const Verdict *verdict) {
    Value *table = node_input(node, 0), *indices = node_input(node, 1);
    const Attributes *with = node->attributes;
    if (!node_is_plain_float32(node) || with->axis || with->batch_dims || with->wraps ||
        value_size(table, 0) > MOST_ROWS_BY_PRODUCT || !holds_for_all(table, is_finite))
        return NULL;
    Value *column =
        build_flatten(builder, build_cast(builder, indices, ELEMENT_FLOAT32), value_rank(indices));
    Value *hits = APPLY(EQUAL, column, build_iota(builder, ELEMENT_FLOAT32, value_dim(table, 0)));
    Value *weights = build_move_axis(builder, build_flatten(builder, table, 1), 0, 1);
    return build_reshape(builder, APPLY(DENSE, build_cast(builder, hits, ELEMENT_FLOAT32), weights),
                         *value_shape(node_output(node)));
}

Value *substitute_logic_by_arithmetic(Builder *builder, Node *node, const Verdict *verdict) {
    if (node_input(node, 0)->type.element != ELEMENT_BOOL)
        return NULL;
    Value *a = build_cast(builder, node_input(node, 0), ELEMENT_FLOAT32);
    if (node->op == OP_NOT)
        return WITH(EQUAL, a, 0);
    Value *b = build_cast(builder, node_input(node, 1), ELEMENT_FLOAT32);
    if (node->op == OP_XOR || node->op == OP_NOT_EQUAL)
        return APPLY(NOT_EQUAL, a, b);
    return WITH(GREATER, APPLY(ADD, a, b), node->op == OP_AND ? 1.5 : 0.5);
}

Value *substitute_cast_of_bool(Builder *builder, Node *node, const Verdict *verdict) {
    Value *x = node_input(node, 0);
    Element element = node_output(node)->type.element;
    if (node->op != OP_CAST)
        return NULL;
    if (element == ELEMENT_BOOL)
        return WITH(NOT_EQUAL, x, 0);
    Value *one = build_scalar(builder, ELEMENT_FLOAT32, 1);
    return build_cast(builder, APPLY(SELECT, x, one, build_scalar_like(builder, one, 0)), element);
}

// x where `keeps` holds, and `other` elsewhere. A product with a mask would spread infinities.
static Value *build_masked(Builder *builder, Value *keeps, Value *x, Value *other) {
    Value *low = APPLY(SELECT, keeps, build_scalar_like(builder, x, -INFINITY), other);
    Value *high = APPLY(SELECT, keeps, build_scalar_like(builder, x, INFINITY), other);
    double real = 0;
    bool is_lowest = value_is_uniform(other, &real) && real == -INFINITY;
    return APPLY(MINIMUM, is_lowest ? x : APPLY(MAXIMUM, x, low), high);
}

static bool may_be_nan(const Value *value) {
    return !value->constant && !value_is_finite(value, true, NULL);
}

// A minimum may pass on a NaN that the Select would have left out, so neither choice may hold one.
Value *substitute_select_by_bounds(Builder *builder, Node *node, const Verdict *verdict) {
    Value *condition = node_input(node, 0), *a = node_input(node, 1), *b = node_input(node, 2);
    if (!condition->constant || !node_is_plain_float32(node) || may_be_nan(a) || may_be_nan(b))
        return NULL;
    builder->folds_everything = true;
    if (b->constant)
        return build_masked(builder, condition, a, b);
    if (a->constant)
        return build_masked(builder, APPLY(NOT, condition), b, a);
    Value *zero = build_scalar_like(builder, a, 0);
    Value *taken = build_masked(builder, condition, a, zero);
    return APPLY(ADD, taken, build_masked(builder, APPLY(NOT, condition), b, zero));
}

Value *substitute_aligned_ranks(Builder *builder, Node *node, const Verdict *verdict) {
    NodeSpec spec = node_spec(node);
    Value **operands = spec.inputs;
    int rank = value_rank(node_output(node));
    bool has_changed = false;
    for (int i = 0; i < node->input_count; i++) {
        has_changed |= value_rank(operands[i]) != rank;
        operands[i] =
            build_reshape(builder, operands[i], shape_padded(value_shape(operands[i]), rank));
    }
    return has_changed ? build_node(builder, &spec) : NULL;
}

Value *substitute_select_in_full(Builder *builder, Node *node, const Verdict *verdict) {
    NodeSpec spec = node_spec(node);
    Value **operands = spec.inputs;
    bool has_changed = false;
    for (int i = 0; i < node->input_count; i++) {
        bool is_single = i > 0 && operands[i]->constant && tensor_count(operands[i]->constant) == 1;
        operands[i] = is_single
                          ? build_reshape(builder, operands[i], (Shape){0})
                          : build_expand(builder, operands[i], *value_shape(node_output(node)));
        has_changed |= operands[i] != node_input(node, i);
    }
    return has_changed ? build_node(builder, &spec) : NULL;
}

Value *substitute_subtract_by_adding(Builder *builder, Node *node, const Verdict *verdict) {
    Value *a = node_input(node, 0), *b = node_input(node, 1);
    return a->constant || b->constant ? BUILD(builder, OP_ADD, a, APPLY(NEGATE, b)) : NULL;
}

Value *substitute_divide_by_power(Builder *builder, Node *node, const Verdict *verdict) {
    if (!element_is_float(node_output(node)->type.element))
        return NULL;
    return BUILD(builder, OP_MULTIPLY, node_input(node, 0),
                 build_with_scalar(builder, OP_POWER, node_input(node, 1), -1));
}

Value *substitute_minimum_by_maximum(Builder *builder, Node *node, const Verdict *verdict) {
    return APPLY(NEGATE, BUILD(builder, OP_MAXIMUM, APPLY(NEGATE, node_input(node, 0)),
                               APPLY(NEGATE, node_input(node, 1))));
}

Value *substitute_prelu_by_relu(Builder *builder, Node *node, const Verdict *verdict) {
    Value *x = node_input(node, 0);
    if (!value_is_finite(x, true, NULL))
        return NULL;
    Value *positive = build_relu(builder, x);
    return build_affine(builder, BUILD(builder, OP_SUBTRACT, x, positive), node_input(node, 1),
                        positive);
}

// An activation that TFLite fuses is often implied by the quantized range.
Value *substitute_clip_by_range(Builder *builder, Node *node, const Verdict *verdict) {
    Value *x = node_input(node, 0);
    const Quantization *quantization = node_output(node)->type.quantization;
    if (!quantization || !quantization_implies_clip(quantization, node))
        return NULL;
    return build_quantize(builder, x, quantization);
}

// For floats, Mod has only the remainder with the dividend's sign, which is exact.
Value *substitute_modulo_by_remainder(Builder *builder, Node *node, const Verdict *verdict) {
    Value *b = node_input(node, 1);
    if (!element_is_float(b->type.element))
        return NULL;
    Value *rest = BUILD(builder, OP_REMAINDER, node_input(node, 0), b);
    Value *signs =
        BUILD(builder, OP_MULTIPLY, BUILD(builder, OP_SIGN, rest), BUILD(builder, OP_SIGN, b));
    return BUILD(builder, OP_SELECT, build_with_scalar(builder, OP_LESS, signs, 0),
                 BUILD(builder, OP_ADD, rest, b), rest);
}

// Core ML's integer division rounds down, which is one too far for a negative quotient with a rest.
Value *substitute_divide_by_floor(Builder *builder, Node *node, const Verdict *verdict) {
    Value *a = node_input(node, 0), *b = node_input(node, 1);
    if (!element_is_integer(type_real_element(&a->type)))
        return NULL;
    Value *quotient = BUILD(builder, OP_FLOOR_DIVIDE, a, b);
    if (value_range(a).low >= 0 && value_range(b).low >= 0)
        return quotient;
    Value *has_rest = BUILD(builder, OP_NOT_EQUAL, BUILD(builder, OP_MULTIPLY, quotient, b), a);
    Value *is_too_low =
        BUILD(builder, OP_AND, has_rest, build_with_scalar(builder, OP_LESS, quotient, 0));
    return BUILD(builder, OP_ADD, quotient, build_cast(builder, is_too_low, a->type.element));
}

// atan(x) = atan2(x, 1)
Value *substitute_atan_by_atan2(Builder *builder, Node *node, const Verdict *verdict) {
    return node_is_quantized(node) ? NULL
                                   : build_with_scalar(builder, OP_ATAN2, node_input(node, 0), 1);
}

// clip(a x + b, 0, 1) = relu6(6 a x + 6 b) / 6, in which ADD fuses the RELU6 and 6 a is usually 1.
Value *substitute_hard_sigmoid_by_relu6(Builder *builder, Node *node, const Verdict *verdict) {
    if (!node_is_plain_float32(node))
        return NULL;
    Value *x = node_input(node, 0);
    double slope = 6 * node->attributes->slope;
    if (fabs(slope - 1) > 1e-6)
        x = build_with_scalar(builder, OP_MULTIPLY, x, slope);
    x = build_clip(builder, build_with_scalar(builder, OP_ADD, x, 6 * node->attributes->intercept),
                   0, 6);
    return build_with_scalar(builder, OP_MULTIPLY, x, 1.0 / 6);
}

Value *substitute_range_by_iota(Builder *builder, Node *node, const Verdict *verdict) {
    Value *start = node_input(node, 0), *step = node_input(node, 1);
    double first = 0, distance = 0;
    bool starts_at_zero = value_is_uniform(start, &first) && first == 0;
    bool steps_by_one = value_is_uniform(step, &distance) && distance == 1;
    if (starts_at_zero && steps_by_one)
        return NULL;
    Value *counted = build_iota(builder, start->type.element, node->attributes->count);
    return build_affine(builder, counted, steps_by_one ? NULL : step,
                        starts_at_zero ? NULL : start);
}
