// Substitutes that compute the same numbers with other arithmetic.
#include "export/substitutes.h"
#include "ops/ranges.h"
#include "passes/legalize/target.h"

#include <math.h>

#define APPLY(op, ...) BUILD(builder, OP_##op, __VA_ARGS__)
#define WITH(op, x, real) build_with_scalar(builder, OP_##op, x, real)
#define FROM(op, real, x) build_scalar_with(builder, OP_##op, real, x)

// Floats hold every position along an axis up to this length.
enum { LONGEST_EXACT = 1 << 24 };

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

Value *substitute_distinct_operands(Builder *builder, Node *node) {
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
Value *substitute_power(Builder *builder, Node *node) {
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

Value *substitute_divide_by_product(Builder *builder, Node *node) {
    Value *divisor = node_input(node, 1);
    if (!node_is_plain_float32(node) ||
        !holds_for_all(divisor,
                       value_meets_step(node_output(node)) ? has_exact_reciprocal : has_reciprocal))
        return NULL;
    return APPLY(MULTIPLY, node_input(node, 0), FROM(DIVIDE, 1, divisor));
}

// One more than the floor if the rest is above a half, or is a half and the floor is odd.
Value *substitute_round_by_floor(Builder *builder, Node *node) {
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

static Value *build_halved(Builder *builder, Operator op, Value *x, int axis) {
    int64_t size = value_size(x, axis), half = size / 2;
    if (size == 1)
        return x;
    Value *first = build_slice(builder, x, axis, dim_of(0), dim_of(half));
    Value *pairs =
        BUILD(builder, op, first, build_slice(builder, x, axis, dim_of(half), dim_of(half)));
    Value *reduced = build_halved(builder, op, pairs, axis);
    if (size % 2 == 0)
        return reduced;
    return BUILD(builder, op, reduced, build_slice(builder, x, axis, dim_of(size - 1), dim_of(1)));
}

Value *substitute_reduce_by_halving(Builder *builder, Node *node) {
    Reduction reduction = node->attributes->reduction;
    Operator op = reduction == REDUCTION_SUM       ? OP_ADD
                  : reduction == REDUCTION_PRODUCT ? OP_MULTIPLY
                  : reduction == REDUCTION_MAXIMUM ? OP_MAXIMUM
                  : reduction == REDUCTION_MINIMUM ? OP_MINIMUM
                                                   : OP_COUNT;
    Value *x = node_input(node, 0);
    if (op == OP_COUNT || node_is_quantized(node) ||
        dim_is(shape_count(builder->context, value_shape(x)), 0))
        return NULL;
    for (int axis = 0; axis < value_rank(x); axis++)
        if (axes_have(node->attributes->axes, axis))
            x = build_halved(builder, op, x, axis);
    return build_reshape(builder, x, *value_shape(node_output(node)));
}

// The least of the positions that hold the extreme.
Value *substitute_arg_reduce_by_reduce(Builder *builder, Node *node) {
    const Attributes *with = node->attributes;
    Value *x = node_input(node, 0);
    Dim size = value_dim(x, with->axis);
    if (type_real_element(&x->type) != ELEMENT_FLOAT32 || with->reverse ||
        dim_value(size) > LONGEST_EXACT)
        return NULL;
    x = build_dequantize(builder, x);
    Value *extreme = build_reduce(builder, x, with->reduction, AXIS(with->axis), true);
    Value *misses = build_cast(builder, APPLY(NOT_EQUAL, x, extreme), ELEMENT_FLOAT32);
    Value *positions = build_along_axis(builder, build_iota(builder, ELEMENT_FLOAT32, size),
                                        with->axis, value_rank(x));
    positions = APPLY(MAXIMUM, WITH(MULTIPLY, misses, (double)dim_value(size) - 1), positions);
    Value *first = build_reduce(builder, positions, REDUCTION_MINIMUM, AXIS(with->axis), true);
    first = build_reshape(builder, first, *value_shape(node_output(node)));
    return build_cast(builder, build_cast(builder, first, ELEMENT_INT32), with->element);
}

Value *substitute_wrap_in_float(Builder *builder, Node *node) {
    Attributes with = *node->attributes;
    if (node->op != OP_GATHER || value_size(node_input(node, 0), with.axis) > LONGEST_EXACT)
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

Value *substitute_gather_by_product(Builder *builder, Node *node) {
    enum { MOST_ROWS = 1024 };
    Value *table = node_input(node, 0), *indices = node_input(node, 1);
    const Attributes *with = node->attributes;
    if (!node_is_plain_float32(node) || with->axis || with->batch_dims || with->wraps ||
        value_size(table, 0) > MOST_ROWS || !holds_for_all(table, is_finite))
        return NULL;
    Value *column =
        build_flatten(builder, build_cast(builder, indices, ELEMENT_FLOAT32), value_rank(indices));
    Value *hits = APPLY(EQUAL, column, build_iota(builder, ELEMENT_FLOAT32, value_dim(table, 0)));
    Value *weights = build_move_axis(builder, build_flatten(builder, table, 1), 0, 1);
    return build_reshape(builder, APPLY(DENSE, build_cast(builder, hits, ELEMENT_FLOAT32), weights),
                         *value_shape(node_output(node)));
}

Value *substitute_logic_by_arithmetic(Builder *builder, Node *node) {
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

Value *substitute_cast_of_bool(Builder *builder, Node *node) {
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
Value *substitute_select_by_bounds(Builder *builder, Node *node) {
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
