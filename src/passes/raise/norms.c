// Recognising softmax, and the norms that divide by a deviation.
//
// Each is its spelling's formula. It assumes only that the spelling itself neither overflows nor
// cancels; where that does, it is more exact.
#include "passes/legalize/target.h"
#include "passes/pattern.h"
#include "passes/raise/raise.h"

static bool has_type_of(const Value *x, const Node *node) {
    return type_equal(&x->type, &node_output(node)->type);
}

// The y of y - max(y), which leaves a softmax as it is; or else the value itself.
static Value *unshifted(Value *value, Axes axes) {
    PatternMatch match = {.axes = axes};
    return pattern_matches(value, "Subtract(y, Peak(y))", &match) ? BOUND(match, 'y') : value;
}

static Value *raise_softmax(Builder *builder, Node *node) {
    PatternMatch match = {0};
    if (!pattern_matches(node_output(node),
                         "Divide(e=Exp(x), Sum(e)) | Subtract(x, Log(Sum(Exp(x))))", &match))
        return NULL;
    return BUILD_WITH(builder, node->op == OP_DIVIDE ? OP_SOFTMAX : OP_LOG_SOFTMAX,
                      ATTRIBUTES(.axes = match.axes), unshifted(BOUND(match, 'x'), match.axes));
}

// The variance v of x around its mean m. Flax takes the second form, which rounding may take below
// zero.
#define FAST_VARIANCE "Subtract(Mean(Multiply(x, x)), Multiply(m=Mean(x), m))"
#define VARIANCE                                                                                   \
    "(Mean(Multiply(d=Subtract(x, m=Mean(x)), d) | SquaredDifference(x, m=Mean(x))) | "            \
    "Relu(" FAST_VARIANCE ") | " FAST_VARIANCE ")"
// 1 / sqrt(`square` + epsilon), perhaps times a scale s.
#define FACTOR(square) "(Rsqrt(Add(" square ", #e)) | Multiply(Rsqrt(Add(" square ", #e)), s))"
#define OVER_ROOT(numerator, square)                                                               \
    "Divide(" numerator ", Sqrt(Add(" square ", #e))) | Multiply(" numerator ", " FACTOR(square) ")"

// The norm of a match's x, times its s and plus its b.
static Value *build_norm(Builder *builder, const Node *node, Operator op, PatternMatch match) {
    if (!(NUMBER(match, 'e') >= 0) || !has_type_of(BOUND(match, 'x'), node))
        return NULL;
    Value *norm =
        BUILD_WITH(builder, op, ATTRIBUTES(.axes = match.axes, .epsilon = NUMBER(match, 'e')),
                   BOUND(match, 'x'));
    return build_affine(builder, norm, BOUND(match, 's'), BOUND(match, 'b'));
}

static Value *raise_norm(Builder *builder, Node *node) {
    PatternMatch match = {0};
    static const char scaled_first[] =
        "Divide(Multiply(Subtract(x, m), s), Sqrt(Add(" VARIANCE ", #e)))";
    if (pattern_matches(node_output(node), OVER_ROOT("Subtract(x, m)", VARIANCE), &match) ||
        pattern_matches(node_output(node), scaled_first, &match))
        return build_norm(builder, node, OP_LAYER_NORM, match);
    if (pattern_matches(node_output(node), OVER_ROOT("x", "Mean(Multiply(x, x))"), &match))
        return build_norm(builder, node, OP_RMS_NORM, match);
    return NULL;
}

// TensorFlow's and Keras's spelling: x * f + (bias - mean * f).
static Value *raise_distributed_norm(Builder *builder, Node *node) {
    static const char pattern[] = "Add(Multiply(x, f=" FACTOR(
        VARIANCE) "), Subtract(b, Multiply(m, f)) | "
                  "Add(Multiply(Negate(m), f), b) | Multiply(Negate(m), f))";
    PatternMatch match = {0};
    return pattern_matches(node_output(node), pattern, &match)
               ? build_norm(builder, node, OP_LAYER_NORM, match)
               : NULL;
}

// The number of groups, if `grouped` is the image x with its last axis split into groups, and
// `axes` are all but the batch and the groups. Otherwise 0.
static int count_groups(const Value *grouped, const Value *x, Axes axes) {
    int last = value_rank(x) - 1;
    if (last < 1 || value_rank(grouped) != last + 2 ||
        axes != (axes_range(1, last + 2) & ~AXIS(last)))
        return 0;
    Shape outer = shape_without(value_shape(x), AXIS(last));
    Shape own = shape_without(value_shape(grouped), axes_range(last, last + 2));
    Dim groups = value_dim(grouped, last);
    return shape_equal(&outer, &own) && dim_is_known(groups) && dim_value(groups) <= INT32_MAX
               ? (int)dim_value(groups)
               : 0;
}

// Whether `spread` repeats each group's number for the group's channels.
static bool spreads_over_channels(const Value *spread, const Value *repeated,
                                  const Value *grouped) {
    Shape wanted = shape_filled(value_rank(grouped) - 1, 1);
    wanted.dims[0] = value_dim(grouped, 0);
    wanted.dims[wanted.rank - 1] =
        dim_multiply(spread->graph->context, value_dim(grouped, -2), value_dim(grouped, -1));
    Shape each = SHAPE(value_dim(grouped, 0), value_dim(grouped, -2), value_dim(grouped, -1));
    Shape one = SHAPE(each.dims[0], each.dims[1], dim_of(1));
    return shape_equal(value_shape(spread), &wanted) && shape_equal(value_shape(repeated), &each) &&
           shape_equal(value_shape(node_input(repeated->producer, 0)), &one);
}

static Value *build_group_norm(Builder *builder, Value *x, int groups, double epsilon) {
    return BUILD_WITH(builder, OP_GROUP_NORM,
                      ATTRIBUTES(.groups = groups, .epsilon = epsilon, .channels_last = true), x);
}

// Flax takes the moments of the groups, and repeats them for the channels of the image i.
static Value *raise_spread_norm(Builder *builder, Node *node) {
    static const char pattern[] = "Multiply(Subtract(i, p=Reshape(q=Expand(Reshape(m)))), " FACTOR(
        "t=Reshape(u=Expand(Reshape(" VARIANCE ")))") ")";
    PatternMatch match = {0};
    if (!pattern_matches(node_output(node), pattern, &match) ||
        !pattern_matches(BOUND(match, 'x'), "Reshape(i)", &match))
        return NULL;
    Value *image = BOUND(match, 'i'), *grouped = BOUND(match, 'x');
    int groups = count_groups(grouped, image, match.axes);
    if (!groups || !(NUMBER(match, 'e') >= 0) || !has_type_of(image, node) ||
        !spreads_over_channels(BOUND(match, 'p'), BOUND(match, 'q'), grouped) ||
        !spreads_over_channels(BOUND(match, 't'), BOUND(match, 'u'), grouped))
        return NULL;
    return build_affine(builder, build_group_norm(builder, image, groups, NUMBER(match, 'e')),
                        BOUND(match, 's'), NULL);
}

// Whether a parameter of grouped channels is absent, or a constant with a number for each of them.
static bool is_per_channel(const Value *parameter, const Value *grouped) {
    if (!parameter)
        return true;
    Shape wanted = shape_filled(value_rank(grouped), 1);
    for (int axis = wanted.rank - 2; axis < wanted.rank; axis++)
        wanted.dims[axis] = value_dim(grouped, axis);
    Shape own = shape_padded(value_shape(parameter), wanted.rank);
    return value_is_foldable(parameter) && shape_equal(&own, &wanted);
}

// Keras normalizes, scales and shifts the groups, and then merges them again.
static Value *raise_grouped_norm(Builder *builder, Node *node) {
#define SCALED "n=LayerNorm(g=Reshape(i)) | Multiply(n=LayerNorm(g=Reshape(i)), s)"
    PatternMatch match = {0};
    if (!pattern_matches(node_output(node), "Reshape(" SCALED " | Add(" SCALED ", b))", &match))
        return NULL;
    const Node *norm = BOUND(match, 'n')->producer;
    Value *image = BOUND(match, 'i'), *parameters[] = {BOUND(match, 's'), BOUND(match, 'b')};
    int groups = count_groups(BOUND(match, 'g'), image, norm->attributes->axes);
    if (!groups || node_input(norm, 1) || node_input(norm, 2) || !has_type_of(image, node) ||
        !is_per_channel(parameters[0], BOUND(match, 'g')) ||
        !is_per_channel(parameters[1], BOUND(match, 'g')))
        return NULL;
    return build_affine(builder,
                        build_group_norm(builder, image, groups, norm->attributes->epsilon),
                        build_along_axis(builder, parameters[0], 0, 1),
                        build_along_axis(builder, parameters[1], 0, 1));
}

const RewriteRule norm_rules[] = {
    {OP_DIVIDE, raise_softmax},       {OP_SUBTRACT, raise_softmax},
    {OP_MULTIPLY, raise_norm},        {OP_DIVIDE, raise_norm},
    {OP_ADD, raise_distributed_norm}, {OP_MULTIPLY, raise_spread_norm},
    {OP_RESHAPE, raise_grouped_norm}, {0},
};
