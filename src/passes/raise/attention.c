// Recognising softmax(scale * q k' + mask) v.
//
// The scale may stand on either factor or on the product, and either product may be transposed.
// Attention adds its mask, so a mask that selects is taken only if the scores that it discards are
// provably no NaN, and it is assumed that they are far above its fill of -1e9 or less. Nothing is
// assumed about the mask, which may hide a whole row.
//
// Only float32 is raised, with or without repeated key heads. An exporter's guard against a row
// that sees nothing moves from the weights to the mask, which is smaller and which all layers
// share. A mask that is added under a Reshape, as in Swin's shifted windows, leaves the steps as
// they are.
#include "ops/attention.h"
#include "ops/ranges.h"
#include "ops/rule.h"
#include "passes/legalize/target.h"
#include "passes/raise/raise.h"

#include <math.h>

// A score that is set to this or less gets no weight beside one that isn't.
#define HIGHEST_FILL (-1e9)
// Adding this rounds any score away.
#define DROWNING (-1e30)

// A stack of matrices, which stands for its transpose if `is_swapped`.
typedef struct {
    Value *value;
    bool is_swapped;
} Matrices;

typedef struct {
    Matrices parts[3];
    double scale;
    Value *addend;    // a mask that is added to the scores
    Value *condition; // a mask that chooses between the scores and `fill`
    bool condition_hides;
    double fill;
    bool has_guard; // a query that may attend to nothing gets no weights
} Pattern;

static const Node *match_float(const Value *value, Operator op) {
    const Node *node = match_private(value, op);
    return node && !node_is_quantized(node) ? node : NULL;
}

// Whether broadcasting `part` gives no more than it had, as far as free sizes let that be known.
static bool fills(const Value *part, const Value *whole) {
    return shape_may_equal(value_shape(part), value_shape(whole)) &&
           shape_unit_axes(value_shape(part)) == shape_unit_axes(value_shape(whole));
}

static Permutation swap_of(const Value *value) {
    return permutation_moving(value_rank(value), value_rank(value) - 1, value_rank(value) - 2);
}

// What lies under scalar factors, which go into `scale`, and under swaps of the last two axes.
static Matrices uncovered(Matrices matrices, double *scale) {
    for (;;) {
        const Node *node = matrices.value->producer;
        double real = 0;
        if (!node || !match_float(matrices.value, node->op))
            return matrices;
        bool scales = scale && (node->op == OP_MULTIPLY || node->op == OP_DIVIDE);
        Value *x = scales ? match_scalar(node, &real) : NULL;
        if (x && isnormal(real)) {
            *scale *= node->op == OP_DIVIDE ? 1 / real : real;
            matrices.value = x;
        } else if (node->op == OP_TRANSPOSE &&
                   permutation_equal(node->attributes->permutation, swap_of(matrices.value))) {
            matrices = (Matrices){node_input(node, 0), !matrices.is_swapped};
        } else {
            return matrices;
        }
    }
}

// An operand of a product, with the axis that is summed over last.
static Matrices factor_of(const Node *product, int side) {
    const Attributes *flags = product->attributes;
    return (Matrices){node_input(product, side), side ? !flags->transpose_b : flags->transpose_a};
}

static bool match_product(Value *scores, Pattern *pattern) {
    double scale = 1;
    Matrices result = uncovered((Matrices){scores}, &scale);
    const Node *product = match_float(result.value, OP_MATMUL);
    if (!product)
        return false;
    pattern->parts[QUERIES] = uncovered(factor_of(product, result.is_swapped), &scale);
    pattern->parts[KEYS] = uncovered(factor_of(product, !result.is_swapped), &scale);
    pattern->scale = scale;
    return isnormal((float)scale);
}

static bool match_added(Value *scores, Pattern *pattern) {
    const Node *sum = match_float(scores, OP_ADD);
    for (int side = 0; sum && side < 2; side++) {
        if (fills(node_input(sum, side), scores) && match_product(node_input(sum, side), pattern)) {
            pattern->addend = node_input(sum, 1 - side);
            return true;
        }
    }
    return match_product(scores, pattern);
}

static bool match_scores(Value *scores, Pattern *pattern) {
    const Node *choice = match_float(scores, OP_SELECT);
    for (int side = 1; choice && side <= 2; side++) {
        if (value_is_uniform(node_input(choice, 3 - side), &pattern->fill) &&
            pattern->fill <= HIGHEST_FILL && fills(node_input(choice, side), scores)) {
            pattern->condition = node_input(choice, 0);
            pattern->condition_hides = side == 2;
            // Beside an added mask, a finite fill may be the highest number of its row.
            return isinf(pattern->fill) ? match_added(node_input(choice, side), pattern)
                                        : match_product(node_input(choice, side), pattern);
        }
    }
    return match_added(scores, pattern);
}

// The w of `w != w ? 0 : w`, if nothing else uses it.
static const Value *under_nan_test(const Node *choice) {
    const Node *test = match_float(node_input(choice, 0), OP_NOT_EQUAL);
    double zero;
    if (!test || !value_is_uniform(node_input(choice, 1), &zero) || zero != 0)
        return NULL;
    const Value *weights = node_input(choice, 2);
    FOR_EACH_USE (use, weights)
        if (use->node != choice && use->node != test)
            return NULL;
    return match_other(test, weights) == weights && fills(weights, node_output(choice)) ? weights
                                                                                        : NULL;
}

static bool match_softmax(const Node *softmax, Pattern *pattern) {
    return softmax && !node_is_quantized(softmax) &&
           softmax->attributes->axes == AXIS(value_rank(node_output(softmax)) - 1) &&
           match_scores(node_input(softmax, 0), pattern);
}

// Keras clears the weights of the keys that it has masked, which only tells if all of them are.
static bool match_cleared(const Node *choice, Pattern *pattern) {
    double zero;
    if (!value_is_uniform(node_input(choice, 2), &zero) || zero != 0 ||
        !match_softmax(match_private(node_input(choice, 1), OP_SOFTMAX), pattern) ||
        pattern->condition != node_input(choice, 0) || pattern->condition_hides || pattern->addend)
        return false;
    pattern->fill = -INFINITY;
    return true;
}

static bool match_weights(Value *weights, Pattern *pattern) {
    const Node *choice = match_float(weights, OP_SELECT);
    if (!choice)
        return match_softmax(match_private(weights, OP_SOFTMAX), pattern);
    pattern->has_guard = true;
    const Value *guarded = under_nan_test(choice);
    return guarded ? match_softmax(value_made_by(guarded, OP_SOFTMAX), pattern)
                   : match_cleared(choice, pattern);
}

// Attention broadcasts the keys' heads to the queries', but not the other way.
static bool has_fitting_heads(const Pattern *pattern) {
    const Value *q = pattern->parts[QUERIES].value, *k = pattern->parts[KEYS].value,
                *v = pattern->parts[VALUES].value;
    if (value_rank(k) != value_rank(q) || value_rank(v) != value_rank(q))
        return false;
    return value_rank(q) == 2 ||
           (dim_equal(value_dim(k, -3), value_dim(v, -3)) &&
            (dim_equal(value_dim(q, -3), value_dim(k, -3)) || dim_is(value_dim(k, -3), 1)));
}

// The layer with weights that `value` is a rearranged result of, or NULL.
static const Node *projection_of(const Value *value) {
    enum { FARTHEST = 8 };
    const Node *node = value->producer;
    for (int i = 0; i < FARTHEST && node && !operator_has(node->op, WEIGHTED); i++) {
        bool shifts = node->op == OP_ADD && value_is_foldable(node_input(node, 1));
        if (!shifts && !operator_has(node->op, COPIES))
            return NULL;
        node = node_input(node, node->op == OP_CONCAT ? node->input_count - 1 : 0)->producer;
    }
    return node && operator_has(node->op, WEIGHTED) ? node : NULL;
}

// A NaN in what both the keys and the values are made from needs no thought: the source multiplies
// it by a weight of zero, and so gives NaN as well.
static bool has_finite_scores(const Pattern *pattern) {
    const Node *values = projection_of(pattern->parts[VALUES].value);
    const Value *shared = values ? node_input(values, 0) : pattern->parts[VALUES].value;
    return value_is_finite(pattern->parts[KEYS].value, true, shared) &&
           value_is_finite(pattern->parts[QUERIES].value, true, NULL);
}

// The mask as one operand, which may be NULL.
static Value *build_mask(Builder *builder, const Pattern *pattern) {
    if (!pattern->condition)
        return pattern->addend;
    Value *kept = pattern->addend ? pattern->addend : build_scalar(builder, ELEMENT_FLOAT32, 0);
    Value *fill = build_scalar(builder, ELEMENT_FLOAT32, fmin(pattern->fill, DROWNING));
    return BUILD(builder, OP_SELECT, pattern->condition, pattern->condition_hides ? fill : kept,
                 pattern->condition_hides ? kept : fill);
}

static Value *build_pattern(Builder *builder, const Pattern *pattern) {
    Value *parts[3];
    for (int i = 0; i < 3; i++) {
        Value *part = pattern->parts[i].value;
        parts[i] =
            pattern->parts[i].is_swapped ? build_transpose(builder, part, swap_of(part)) : part;
    }
    return (pattern->has_guard ? build_guarded_attention : build_attention)(
        builder, ATTRIBUTES(.scale = pattern->scale), parts[QUERIES], parts[KEYS], parts[VALUES],
        build_mask(builder, pattern));
}

// In narrower floats, where the scale stands and what a mask adds decide what overflows.
static Value *raise_attention(Builder *builder, Node *node) {
    if (!node_is_plain_float32(node))
        return NULL;
    for (int side = 0; side < 2; side++) {
        Matrices weights = uncovered(factor_of(node, side), NULL);
        Matrices values = factor_of(node, 1 - side);
        Pattern pattern = {.parts[VALUES] = {values.value, !values.is_swapped}};
        if (weights.is_swapped || !match_weights(weights.value, &pattern) ||
            !has_fitting_heads(&pattern) || (pattern.condition && !has_finite_scores(&pattern)))
            continue;
        Value *y = build_pattern(builder, &pattern);
        return side ? build_transpose(builder, y, swap_of(y)) : y;
    }
    return NULL;
}

static bool is_part_of_attention(const Node *node) {
    enum { FARTHEST = 4 };
    FOR_EACH_OPERAND (operand, node) {
        if (value_made_by(operand, OP_SELECT))
            operand = node_input(operand->producer, 1);
        if (value_made_by(operand, OP_SOFTMAX))
            return true;
    }
    const Node *user = value_only_user(node_output(node));
    for (int i = 0; i < FARTHEST && user && operator_has(user->op, ELEMENTWISE); i++)
        user = value_only_user(node_output(user));
    return user && user->op == OP_SOFTMAX;
}

// Keras writes the projections and both products as Einsums, which hide them from other rules.
static Value *open_einsum(Builder *builder, Node *node) {
    if (node->input_count != 2 || node_is_quantized(node) ||
        !(value_is_foldable(node_input(node, 1)) || is_part_of_attention(node)))
        return NULL;
    return operator_rule(OP_EINSUM)->decompose(builder, node);
}

// Keys or values in which each head comes several times in a row.
typedef struct {
    Value *x;          // with an axis of size 1 after that of its heads
    int axis;          // of the heads
    Permutation order; // that follows the repetition
} Repetition;

static bool match_repetition(const Value *heads, Repetition *found) {
    int rank = value_rank(heads);
    const Node *transpose = value_made_by(heads, OP_TRANSPOSE);
    found->order = transpose ? transpose->attributes->permutation : permutation_identity(rank);
    const Node *merge = value_made_by(transpose ? node_input(transpose, 0) : heads, OP_RESHAPE);
    const Node *repeat = merge ? value_made_by(node_input(merge, 0), OP_EXPAND) : NULL;
    if (!repeat || rank < 3 || node_is_quantized(repeat))
        return false;
    int axis = found->axis = found->order.axes[rank - 3];
    const Value *x = found->x = node_input(repeat, 0);
    Shape repeated = *value_shape(node_output(repeat));
    if (repeated.rank != rank + 1 || !dim_is_known(repeated.dims[axis]))
        return false;
    repeated.dims[axis + 1] = dim_of(1);
    Shape before = shape_without(&repeated, axes_range(axis, axis + 2));
    Shape after = shape_without(value_shape(node_output(merge)), AXIS(axis));
    return shape_equal(&repeated, value_shape(x)) && shape_equal(&before, &after);
}

static Value *share_heads(Builder *builder, Node *node) {
    Repetition k, v;
    if (node_is_quantized(node) || !match_repetition(node_input(node, KEYS), &k) ||
        !match_repetition(node_input(node, VALUES), &v) ||
        !dim_equal(value_dim(k.x, k.axis), value_dim(v.x, v.axis)))
        return NULL;
    Value *keys = build_transpose(builder, build_squeeze(builder, k.x, AXIS(k.axis + 1)), k.order);
    Value *values =
        build_transpose(builder, build_squeeze(builder, v.x, AXIS(v.axis + 1)), v.order);
    return build_attention(builder, node->attributes, node_input(node, QUERIES), keys, values,
                           node_input(node, MASK));
}

// Queries of [batch, key heads, group, ...] beside keys of [batch, key heads, 1, ...] are heads
// that share a key head, if the mask is the same for all of those.
static Value *merge_groups(Builder *builder, Node *node) {
    enum { KEY_HEADS = 1, GROUP, RANK = 5 };
    Value *q = node_input(node, QUERIES), *mask = node_input(node, MASK);
    Value *k = node_input(node, KEYS), *v = node_input(node, VALUES);
    Shape masks = mask ? shape_padded(value_shape(mask), RANK) : shape_filled(RANK, 1);
    if (value_rank(q) != RANK || node_is_quantized(node) || !dim_is(value_dim(k, GROUP), 1) ||
        !dim_is(masks.dims[KEY_HEADS], 1) || !dim_is(masks.dims[GROUP], 1) ||
        !dim_equal(value_dim(q, KEY_HEADS), value_dim(k, KEY_HEADS)) ||
        !dim_equal(value_dim(q, KEY_HEADS), value_dim(v, KEY_HEADS)))
        return NULL;
    Shape heads = shape_without(value_shape(q), AXIS(GROUP));
    heads.dims[KEY_HEADS] = shape_product(builder->context, value_shape(q), KEY_HEADS, GROUP + 1);
    if (mask && value_rank(mask) == RANK)
        mask = build_squeeze(builder, mask, AXIS(GROUP));
    Value *y = build_attention(builder, node->attributes, build_reshape(builder, q, heads),
                               build_squeeze(builder, k, AXIS(GROUP)),
                               build_squeeze(builder, v, AXIS(GROUP)), mask);
    return build_as_result(builder, node, y);
}

const RewriteRule attention_rules[] = {{OP_EINSUM, open_einsum},
                                       {OP_MATMUL, raise_attention},
                                       {OP_ATTENTION, share_heads},
                                       {OP_ATTENTION, merge_groups},
                                       {0}};
