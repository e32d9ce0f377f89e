// Recognising PReLU where it is spelled as arithmetic, as in relu(x) - alpha * relu(-x) and
// relu(x) + alpha * (x - |x|) / 2. Each spelling is a multiple of x on either side of zero, so the
// match works out the two slopes. It assumes a finite x, since a spelling may subtract x from
// itself.
#include "passes/legalize/target.h"
#include "passes/raise/raise.h"

#include <math.h>

enum { DEEPEST_SPELLING = 6 };

// plain + scaled * alpha
typedef struct {
    double plain, scaled;
} Slope;

typedef struct {
    Slope above, below;
} Slopes;

typedef struct {
    const Value *x;
    Value *alpha; // the one constant that is no single number, once it is found
} Spelling;

static Slope slope_sum(Slope a, Slope b, double factor) {
    return (Slope){a.plain + factor * b.plain, a.scaled + factor * b.scaled};
}

static Slopes slopes_sum(Slopes a, Slopes b, double factor) {
    return (Slopes){slope_sum(a.above, b.above, factor), slope_sum(a.below, b.below, factor)};
}

static bool is_plain(Slopes slopes) {
    return slopes.above.scaled == 0 && slopes.below.scaled == 0;
}

static bool find_slopes(Spelling *spelling, const Value *value, int depth, Slopes *slopes);

static bool slopes_of_product(Spelling *spelling, const Node *node, int depth, Slopes *slopes) {
    int side = node->op == OP_MULTIPLY && node_input(node, 0)->constant;
    Value *factor = node_input(node, !side);
    double real;
    if (!factor->constant || !find_slopes(spelling, node_input(node, side), depth, slopes))
        return false;
    if (value_is_uniform(factor, &real)) {
        *slopes = slopes_sum((Slopes){0}, *slopes, node->op == OP_DIVIDE ? 1 / real : real);
        return true;
    }
    if (node->op == OP_DIVIDE || !is_plain(*slopes) ||
        (spelling->alpha && spelling->alpha != factor))
        return false;
    spelling->alpha = factor;
    *slopes = (Slopes){{0, slopes->above.plain}, {0, slopes->below.plain}};
    return true;
}

// Abs, or a Clip that keeps one side of zero.
static bool slopes_of_kink(const Node *node, Slopes *slopes) {
    double above = slopes->above.plain, below = slopes->below.plain;
    const Attributes *clip = node->attributes;
    bool keeps_positive = clip->low == 0 && clip->high == INFINITY;
    bool keeps_negative = clip->low == -INFINITY && clip->high == 0;
    if (!is_plain(*slopes) || (node->op == OP_CLIP && !keeps_positive && !keeps_negative))
        return false;
    if (node->op == OP_ABS)
        *slopes = (Slopes){{fabs(above), 0}, {-fabs(below), 0}};
    else if (keeps_positive)
        *slopes = (Slopes){{fmax(above, 0), 0}, {fmin(below, 0), 0}};
    else
        *slopes = (Slopes){{fmin(above, 0), 0}, {fmax(below, 0), 0}};
    return true;
}

static bool find_slopes(Spelling *spelling, const Value *value, int depth, Slopes *slopes) {
    *slopes = (Slopes){{1, 0}, {1, 0}};
    const Node *node = value->producer;
    if (value == spelling->x)
        return true;
    if (!node || !node->input_count || depth++ == DEEPEST_SPELLING || node_is_quantized(node))
        return false;
    Slopes other;
    switch (node->op) {
    case OP_MULTIPLY:
    case OP_DIVIDE:
        return slopes_of_product(spelling, node, depth, slopes);
    case OP_ABS:
    case OP_CLIP:
        return find_slopes(spelling, node_input(node, 0), depth, slopes) &&
               slopes_of_kink(node, slopes);
    case OP_NEGATE:
        if (!find_slopes(spelling, node_input(node, 0), depth, &other))
            return false;
        *slopes = slopes_sum((Slopes){0}, other, -1);
        return true;
    case OP_ADD:
    case OP_SUBTRACT:
        if (!find_slopes(spelling, node_input(node, 0), depth, slopes) ||
            !find_slopes(spelling, node_input(node, 1), depth, &other))
            return false;
        *slopes = slopes_sum(*slopes, other, node->op == OP_ADD ? 1 : -1);
        return true;
    default:
        return false;
    }
}

static Value *raise_prelu(Builder *builder, Node *node) {
    const Type *type = &node_output(node)->type;
    for (int i = 0; i < 2 && element_is_float(type->element); i++) {
        const Node *relu = match_private(node_input(node, i), OP_CLIP);
        Value *x = relu ? node_input(relu, 0) : NULL;
        Spelling spelling = {x, NULL};
        Slopes slopes;
        if (!x || !type_equal(&x->type, type) ||
            !find_slopes(&spelling, node_output(node), 0, &slopes) || slopes.above.plain != 1 ||
            slopes.above.scaled != 0)
            continue;
        if (!spelling.alpha)
            return BUILD_WITH(builder, OP_LEAKY_RELU, ATTRIBUTES(.slope = slopes.below.plain), x);
        Value *alpha = build_with_scalar(builder, OP_MULTIPLY, spelling.alpha, slopes.below.scaled);
        return BUILD(builder, OP_PRELU, x,
                     build_with_scalar(builder, OP_ADD, alpha, slopes.below.plain));
    }
    return NULL;
}

const RewriteRule prelu_rules[] = {{OP_ADD, raise_prelu}, {OP_SUBTRACT, raise_prelu}, {0}};
