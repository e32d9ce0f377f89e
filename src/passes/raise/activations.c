// Recognising the activations that exporters without an operator for them all spell alike.
// Each is the formula of its spelling, and differs only where that overflows.
#include "passes/legalize/target.h"
#include "passes/pattern.h"
#include "passes/raise/raise.h"

#include <math.h>

// Whether the node is the pattern, of floats, with an x of its own type. The number a starts as 1.
static bool is_spelled(const Node *node, const char *pattern, PatternMatch *match) {
    *match = (PatternMatch){0};
    NUMBER(*match, 'a') = 1;
    return node_is_plain_float(node) && pattern_matches(node_output(node), pattern, match) &&
           type_equal(&BOUND(*match, 'x')->type, &node_output(node)->type) &&
           isfinite(NUMBER(*match, 'a'));
}

static Value *raise_sigmoid(Builder *builder, Node *node) {
    PatternMatch match;
    if (is_spelled(node, "Divide(1, Add(1, Exp(Negate(x))))", &match))
        return BUILD(builder, OP_SIGMOID, BOUND(match, 'x'));
    return NULL;
}

#define IF_POSITIVE "Select(Greater(x, 0) | GreaterEqual(x, 0), "
// The inner choice only keeps a gradient finite.
#define BELOW_ZERO "Expm1(" IF_POSITIVE "0, x) | x)"

static Value *raise_choice(Builder *builder, Node *node) {
    PatternMatch match;
    if (is_spelled(node, IF_POSITIVE "x, Multiply(x, #a))", &match))
        return BUILD_WITH(builder, OP_LEAKY_RELU, ATTRIBUTES(.slope = NUMBER(match, 'a')),
                          BOUND(match, 'x'));
    if (is_spelled(node, IF_POSITIVE "x, Multiply(x, s))", &match) &&
        value_is_foldable(BOUND(match, 's')))
        return BUILD(builder, OP_PRELU, BOUND(match, 'x'), BOUND(match, 's'));
    if (is_spelled(node, IF_POSITIVE "x, Multiply(" BELOW_ZERO ", #a) | " BELOW_ZERO ")", &match))
        return BUILD_WITH(builder, OP_ELU, ATTRIBUTES(.slope = NUMBER(match, 'a')),
                          BOUND(match, 'x'));
    // NumPy's logaddexp(x, 0).
    if (is_spelled(node, "Select(NotEqual(x, x), x, Add(Relu(x), Log1p(Exp(Negate(Abs(x))))))",
                   &match))
        return BUILD(builder, OP_SOFTPLUS, BOUND(match, 'x'));
    return NULL;
}

static Value *raise_selu(Builder *builder, Node *node) {
    const double selu_scale = 1.05070098;
    PatternMatch match;
    if (!is_spelled(node, "Multiply(e=Elu(x), #a)", &match) || !value_only_user(BOUND(match, 'e')))
        return NULL;
    Attributes selu = *BOUND(match, 'e')->producer->attributes;
    if (selu.scale != 1 || fabs(NUMBER(match, 'a') - selu_scale) > 1e-6)
        return NULL;
    selu.scale = NUMBER(match, 'a');
    return BUILD_WITH(builder, OP_ELU, &selu, BOUND(match, 'x'));
}

const RewriteRule activation_rules[] = {
    {OP_DIVIDE, raise_sigmoid}, {OP_SELECT, raise_choice}, {OP_MULTIPLY, raise_selu}, {0}};
