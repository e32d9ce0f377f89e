// Folding constant scales and shifts, batch norms among them, into their neighbours.
//
// Folding changes where numbers are rounded. That is harmless unless the result meets a step such
// as Floor, or unless a shift that cancels most of x, as a mean does, is moved past the scale or
// the sum that follows it. Each rule below leaves those cases alone.
#include "ops/normalization.h"
#include "ops/ranges.h"
#include "ops/window.h"
#include "passes/legalize/target.h"
#include "passes/simplify/simplify.h"

#include <math.h>
#include <string.h>

// A node that computes x * scale + shift for constants that don't enlarge x.
typedef struct {
    const Node *node;
    Value *x;
    Value *constant; // of a binary node
    Axes varies;     // the axes of x along which the constants differ
    bool scales, shifts;
} Affine;

static bool match_batch_norm(const Node *node, Affine *affine) {
    for (int i = 1; i < node->input_count; i++)
        if (!value_is_foldable(node_input(node, i)))
            return false;
    *affine = (Affine){node, node_input(node, 0), NULL, AXIS(node->attributes->axis), true, true};
    return true;
}

static bool match_affine(const Node *node, Affine *affine) {
    Operator op = node ? node->op : OP_COUNT;
    bool scales = op == OP_MULTIPLY || op == OP_DIVIDE, shifts = op == OP_ADD || op == OP_SUBTRACT;
    if ((!scales && !shifts && op != OP_BATCH_NORM) || !node_is_plain_float(node) ||
        node_output(node)->type.element == ELEMENT_FLOAT64)
        return false;
    if (op == OP_BATCH_NORM)
        return match_batch_norm(node, affine);
    int side = value_is_foldable(node_input(node, 1)) || !operator_has(op, COMMUTES);
    Value *x = node_input(node, 1 - side), *constant = node_input(node, side);
    if (!value_is_foldable(constant) || value_is_foldable(x) ||
        !shape_equal(value_shape(x), value_shape(node_output(node))))
        return false;
    Shape own = shape_padded(value_shape(constant), value_rank(x));
    *affine = (Affine){node,   x,     constant, axes_range(0, own.rank) & ~shape_unit_axes(&own),
                       scales, shifts};
    return true;
}

// The arithmetic on constants is done in float32, whatever their size. Either part may be NULL.
typedef struct {
    Value *scale, *shift;
} Terms;

static Builder eager_builder(const Builder *builder) {
    Builder eager = *builder;
    eager.folds_everything = true;
    return eager;
}

static Value *as_float(Builder *eager, Value *value) {
    return value ? build_cast(eager, build_folded(eager, value), ELEMENT_FLOAT32) : NULL;
}

static Terms terms_of(Builder *eager, const Affine *affine) {
    const Node *node = affine->node;
    if (node->op != OP_BATCH_NORM) {
        Value *constant = as_float(eager, affine->constant);
        if (node->op == OP_DIVIDE)
            constant = build_scalar_with(eager, OP_DIVIDE, 1, constant);
        if (node->op == OP_SUBTRACT)
            constant = BUILD(eager, OP_NEGATE, constant);
        return affine->scales ? (Terms){constant, NULL} : (Terms){NULL, constant};
    }
    Value *parts[4]; // scale, bias, mean and variance
    for (int i = 0; i < 4; i++)
        parts[i] = build_along_axis(eager, as_float(eager, node_input(node, i + 1)),
                                    node->attributes->axis, value_rank(affine->x));
    Value *deviation = BUILD(eager, OP_SQRT,
                             build_with_scalar(eager, OP_ADD, parts[3], node->attributes->epsilon));
    Value *scale = BUILD(eager, OP_DIVIDE, parts[0], deviation);
    return (Terms){scale, BUILD(eager, OP_SUBTRACT, parts[1],
                                build_present(eager, OP_MULTIPLY, parts[2], scale))};
}

// `second` applied after `first`.
static Terms composed(Builder *eager, Terms first, Terms second) {
    Value *shift =
        first.shift ? build_present(eager, OP_MULTIPLY, first.shift, second.scale) : NULL;
    return (Terms){build_present(eager, OP_MULTIPLY, first.scale, second.scale),
                   build_present(eager, OP_ADD, shift, second.shift)};
}

// Infinities, as in a mask, don't obey the algebra; and a product may overflow a narrow float.
static bool fit(Terms terms, Element element) {
    double largest = element == ELEMENT_FLOAT16 ? 0x1p15 : 0x1p100;
    const Value *parts[] = {terms.scale, terms.shift};
    for (int i = 0; i < 2; i++)
        for (int64_t at = parts[i] ? tensor_count(parts[i]->constant) : 0; at-- > 0;)
            if (!(fabs(tensor_real(parts[i]->constant, at)) <= largest))
                return false;
    return true;
}

static double largest_of(const Value *constant) {
    double largest = 0;
    for (int64_t at = constant ? tensor_count(constant->constant) : 0; at-- > 0;)
        largest = fmax(largest, fabs(tensor_real(constant->constant, at)));
    return largest;
}

// A shift that is moved onwards brings a rounding error of its own size there. That may be this
// many times the error with which the source rounds there anyway, which is still far below the
// tolerance.
enum { MOST_MOVED_SHIFT = 128 };
// A larger shift may be there to round x, as in (x + 2^23) - 2^23, and would swamp a layer's sums.
#define LARGEST_FOLDED_SHIFT 0x1p16

static Value *narrowed(Builder *eager, Value *constant, const Value *like) {
    return constant ? build_cast(eager, constant, like->type.element) : NULL;
}

// A number for each channel, from a constant that is broadcast to `channels`.
static Value *per_channel(Builder *eager, Value *constant, const Shape *channels) {
    if (!constant)
        return NULL;
    return build_along_axis(eager, build_expand(eager, constant, *channels), 0, 1);
}

// Whether the layer's bias can change, and if `scales` its weights. Weights that are stored narrow
// or shared stay as they are.
static bool is_open(const Node *layer, bool scales) {
    const Value *weights = node_input(layer, 1), *bias = node_input(layer, 2);
    return !node_output(layer)->type.quantization && !node_input(layer, 0)->type.quantization &&
           dim_is_known(value_dim(weights, 0)) && (!bias || value_is_foldable(bias)) &&
           (!scales ||
            (weights->constant && !weights->type.quantization && value_only_user(weights)));
}

static Value *build_layer(Builder *builder, const Node *layer, Value *x, Value *weights,
                          Value *bias) {
    NodeSpec spec = node_spec(layer);
    spec.inputs = (Value *[]){x, weights, bias};
    return build_node(builder, &spec);
}

// Weights are often a transposed view. Scaling them in the order in which they are stored saves a
// copy.
static Value *scaled_weights(Builder *eager, Value *weights, Value *factors, int axis) {
    const Tensor *view = weights->constant;
    Permutation order = permutation_identity(view->rank);
    for (int i = 1; i < view->rank; i++)
        for (int j = i; j > 0 && view->strides[order.axes[j - 1]] < view->strides[order.axes[j]];
             j--)
            order = permutation_then(order, permutation_moving(view->rank, j, j - 1));
    Value *stored = as_float(eager, build_transpose(eager, weights, order));
    stored =
        build_present(eager, OP_MULTIPLY, stored,
                      build_along_axis(eager, factors, permuted_axis(order, axis), view->rank));
    Value *scaled =
        build_transpose(eager, narrowed(eager, stored, weights), permutation_inverse(order));
    scaled->name = weights->name;
    return scaled;
}

// Copying more than this for one scalar costs more memory than its Multiply costs time.
enum { MOST_WEIGHTS = 1 << 20 };

// The way from a layer to an affine node, last step first.
typedef struct {
    const Node *layer;
    const Node *moves[3];
    int move_count;
} Way;

// A scalar crosses any Reshape or Transpose, and other constants only one Reshape.
static bool match_way(const Affine *affine, Way *way) {
    *way = (Way){0};
    int most = affine->varies ? 1 : (int)COUNT_OF(way->moves);
    for (const Value *y = affine->x; y->producer && value_only_user(y);) {
        const Node *node = way->layer = y->producer;
        if (way->move_count == most ||
            !(node->op == OP_RESHAPE || (node->op == OP_TRANSPOSE && !affine->varies)))
            return operator_has(node->op, WEIGHTED);
        way->moves[way->move_count++] = node;
        y = node_input(node, 0);
    }
    return false;
}

// The shape of the affine node's operand with 1 for every axis that isn't part of the layer's
// channels. False if its constants vary along any of those.
static bool match_channels(const Affine *affine, const Node *layer, Shape *channels) {
    Context *context = layer->graph->context;
    const Shape *from = value_shape(node_output(layer)), *to = value_shape(affine->x);
    int axis = layer_channel_axis(layer);
    *channels = SHAPE(from->dims[axis]);
    if (!affine->varies)
        return true;
    Dim after = shape_product(context, from, axis + 1, from->rank);
    for (int end = to->rank; end > 0; end--) {
        if (!dim_equal(shape_product(context, to, end, to->rank), after))
            continue;
        for (int first = 0; first < end; first++) {
            if (affine->varies & ~axes_range(first, end) ||
                !dim_equal(shape_product(context, to, first, end), from->dims[axis]))
                continue;
            *channels = shape_filled(to->rank, 1);
            memcpy(channels->dims + first, to->dims + first, (size_t)(end - first) * sizeof(Dim));
            return true;
        }
    }
    return false;
}

// layer(x, w, b) * s + t = layer(x, w * s, b * s + t). If t cancels, it does so against a sum that
// the source has already rounded at that size.
static Value *fold_into_layer(Builder *builder, const Affine *affine, bool only_gives_bias) {
    Way way;
    Shape channels;
    if (!match_way(affine, &way) || !is_open(way.layer, affine->scales) ||
        (only_gives_bias && (affine->scales || node_input(way.layer, 2) || !affine->varies)) ||
        !match_channels(affine, way.layer, &channels))
        return NULL;
    const Node *layer = way.layer;
    Value *y = node_output(layer), *weights = node_input(layer, 1);
    if (layer->op == OP_DENSE && affine->scales && !affine->varies &&
        tensor_count(weights->constant) > MOST_WEIGHTS)
        return NULL;

    Builder eager = eager_builder(builder);
    Terms terms = terms_of(&eager, affine);
    terms = (Terms){per_channel(&eager, terms.scale, &channels),
                    per_channel(&eager, terms.shift, &channels)};
    bool swamps = largest_of(terms.shift) > LARGEST_FOLDED_SHIFT;
    terms = composed(&eager, (Terms){NULL, as_float(&eager, node_input(layer, 2))}, terms);
    if (swamps || !fit(terms, y->type.element))
        return NULL;
    if (terms.scale)
        weights = scaled_weights(&eager, weights, terms.scale, 0);
    y = build_layer(builder, layer, node_input(layer, 0), weights,
                    narrowed(&eager, terms.shift, y));
    y->producer->provenance =
        provenance_join(builder->context, layer->provenance, builder->provenance);
    while (way.move_count--)
        y = build_like(builder, way.moves[way.move_count], NULL, y);
    return y;
}

// norm(x, g, b) * s + t = norm(x, g * s, b * s + t), for the same reason.
static Value *fold_into_norm(Builder *builder, const Affine *affine, bool only_completes) {
    const Node *norm = value_only_user(affine->x) ? affine->x->producer : NULL;
    Operator op = norm ? norm->op : OP_COUNT;
    if ((op != OP_LAYER_NORM && op != OP_RMS_NORM && op != OP_GROUP_NORM) ||
        !node_is_plain_float(norm) || (op == OP_RMS_NORM && affine->shifts))
        return NULL;
    int rank = value_rank(affine->x), channels = channel_axis_of(norm->attributes, rank);
    if (affine->varies & ~(op == OP_GROUP_NORM ? AXIS(channels) : norm->attributes->axes))
        return NULL;
    Value *scale = node_input(norm, 1), *bias = node_input(norm, 2);
    if ((scale && !value_is_foldable(scale)) || (bias && !value_is_foldable(bias)) ||
        (only_completes && (bias || (scale && affine->scales))))
        return NULL;
    Builder eager = eager_builder(builder);
    Terms terms = terms_of(&eager, affine);
    if (op == OP_GROUP_NORM) {
        Shape shape = shape_filled(rank, 1);
        shape.dims[channels] = value_dim(affine->x, channels);
        if (!dim_is_known(shape.dims[channels]))
            return NULL;
        terms = (Terms){per_channel(&eager, terms.scale, &shape),
                        per_channel(&eager, terms.shift, &shape)};
    }
    terms = composed(&eager, (Terms){as_float(&eager, scale), as_float(&eager, bias)}, terms);
    if (!fit(terms, affine->x->type.element))
        return NULL;
    return build_layer(builder, norm, node_input(norm, 0), narrowed(&eager, terms.scale, affine->x),
                       narrowed(&eager, terms.shift, affine->x));
}

static bool match_private_affine(const Value *value, Affine *affine) {
    return value_only_user(value) && match_affine(value->producer, affine);
}

static bool may_distribute(const Affine *affine) {
    return affine->node->op != OP_BATCH_NORM || batch_norm_may_distribute(affine->node);
}

// The steps of `run`, which lists the last one first, as one scale and one shift. False if those
// would overflow or underflow, or lose what the source keeps.
static bool compose_run(Builder *eager, const Affine *run, int length, Terms *terms) {
    Terms moved = {0}; // the largest of the shifts that are moved past a scale or another shift
    *terms = (Terms){0};
    for (int i = length; i-- > 0;) {
        Terms next = terms_of(eager, &run[i]);
        if (terms->shift)
            moved.shift = BUILD(eager, OP_ABS, terms->shift);
        moved = composed(eager, moved.shift ? moved : (Terms){0}, (Terms){next.scale});
        *terms = composed(eager, *terms, next);
        double scale = largest_of(terms->scale);
        if (!may_distribute(&run[i]) || !fit(next, ELEMENT_FLOAT32) ||
            !fit(*terms, run->x->type.element) || (terms->scale && scale < 0x1p-100))
            return false;
        // The source rounds at the size of its own shift. A scale before that has rounded x too.
        double rounded_at = fmax(largest_of(next.shift), run[length - 1].scales ? 0.125 : 0);
        if ((i == 0 || next.shift) && largest_of(moved.shift) > MOST_MOVED_SHIFT * rounded_at)
            return false;
    }
    return largest_of(terms->shift) <= LARGEST_FOLDED_SHIFT;
}

// A run of affine nodes becomes a Multiply and an Add, if that is fewer.
static Value *merge_run(Builder *builder, const Affine *last, bool only_scalars) {
    Affine run[3] = {*last};
    int length = 1;
    bool scales = last->scales, shifts = last->shifts;
    Axes varies = last->varies, widest = varies;
    while (length <= scales + shifts && match_private_affine(run[length - 1].x, &run[length])) {
        const Affine *earlier = &run[length++];
        scales |= earlier->scales;
        shifts |= earlier->shifts;
        varies |= earlier->varies;
        widest = axes_count(earlier->varies) > axes_count(widest) ? earlier->varies : widest;
    }
    Builder eager = eager_builder(builder);
    Terms terms;
    if (length <= scales + shifts || varies != widest || (only_scalars && varies) ||
        !compose_run(&eager, run, length, &terms))
        return NULL;
    return build_affine(builder, run[length - 1].x, narrowed(&eager, terms.scale, last->x),
                        narrowed(&eager, terms.shift, last->x));
}

static Value *fold(Builder *builder, const Node *node, bool keeps_parameters) {
    Affine affine;
    if (!match_affine(node, &affine))
        return NULL;
    // A layer's own bias is added last in any runtime, so giving it one changes no rounding.
    if (value_meets_step(node_output(node)))
        return fold_into_layer(builder, &affine, true);
    Value *folded = fold_into_layer(builder, &affine, keeps_parameters);
    folded = folded ? folded : fold_into_norm(builder, &affine, keeps_parameters);
    return folded ? folded : merge_run(builder, &affine, keeps_parameters);
}

static Value *fold_backward(Builder *builder, Node *node) {
    return fold(builder, node, false);
}

static Value *complete_parameters(Builder *builder, Node *node) {
    return fold(builder, node, true);
}

// Copying the weights must be worth the pass over the input that it saves on every run.
static bool is_worth_copying(const Value *weights, const Value *x) {
    enum { FEW_WEIGHTS = 1 << 16, WEIGHTS_PER_INPUT = 8 };
    Dim inputs = shape_count(x->graph->context, value_shape(x));
    int64_t count = tensor_count(weights->constant);
    return count <= FEW_WEIGHTS || (count <= MOST_WEIGHTS && dim_is_known(inputs) &&
                                    count <= WEIGHTS_PER_INPUT * dim_value(inputs));
}

// layer(x * s + t, w, b) = layer(x, w * s, b + w t). Padding must stay zero, so a layer that pads
// takes no shift. Nor does one whose own bias is small beside the terms of w t, which would cancel.
static Value *fold_forward(Builder *builder, Node *layer) {
    Affine affine;
    if (!match_private_affine(node_input(layer, 0), &affine) || !node_is_plain_float(layer) ||
        !is_open(layer, true) || !is_worth_copying(node_input(layer, 1), affine.x) ||
        affine.varies & ~AXIS(layer_channel_axis(layer)) || !may_distribute(&affine) ||
        value_meets_step(node_output(layer)))
        return NULL;
    if (layer->op == OP_CONV && ((affine.varies && layer->attributes->groups != 1) ||
                                 (affine.shifts && !window_is_unpadded(layer))))
        return NULL;
    Builder eager = eager_builder(builder);
    Terms terms = terms_of(&eager, &affine);
    if (!fit(terms, affine.x->type.element))
        return NULL;
    Value *weights = as_float(&eager, node_input(layer, 1)),
          *bias = as_float(&eager, node_input(layer, 2));
    int rank = value_rank(weights);
    if (terms.shift) {
        Value *products = build_present(&eager, OP_MULTIPLY, weights,
                                        build_along_axis(&eager, terms.shift, 1, rank));
        Value *reach = build_reduce(&eager, BUILD(&eager, OP_ABS, products), REDUCTION_SUM,
                                    axes_range(1, rank), false);
        // A batch norm's statistics say that its result is as large as its shift, or nearly.
        if (affine.node->op != OP_BATCH_NORM &&
            largest_of(reach) > MOST_MOVED_SHIFT * largest_of(bias))
            return NULL;
        bias = build_present(
            &eager, OP_ADD, bias,
            build_reduce(&eager, products, REDUCTION_SUM, axes_range(1, rank), false));
    }
    weights = node_input(layer, 1);
    return build_layer(builder, layer, affine.x,
                       terms.scale ? scaled_weights(&eager, weights, terms.scale, 1) : weights,
                       narrowed(&eager, bias, affine.x));
}

const RewriteRule affine_rules[] = {{OP_ADD, fold_backward},        {OP_SUBTRACT, fold_backward},
                                    {OP_MULTIPLY, fold_backward},   {OP_DIVIDE, fold_backward},
                                    {OP_BATCH_NORM, fold_backward}, {OP_CONV, fold_forward},
                                    {OP_DENSE, fold_forward},       {0}};
const RewriteRule parameter_rules[] = {{OP_ADD, complete_parameters},
                                       {OP_SUBTRACT, complete_parameters},
                                       {OP_MULTIPLY, complete_parameters},
                                       {OP_DIVIDE, complete_parameters},
                                       {0}};
