// Identities of moving data, and operators that can absorb a movement. They assume nothing about
// the numbers, and what they need of sizes they prove.
#include "ops/ranges.h"
#include "ops/window.h"
#include "passes/layout/layout.h"
#include "passes/legalize/target.h"
#include "passes/simplify/simplify.h"

#include <math.h>

static bool keeps_storage(const Node *node) {
    return quantization_equal(node_input(node, 0)->type.quantization,
                              node_output(node)->type.quantization);
}

// The private producer of `value`, if it has the operator and doesn't requantize.
static const Node *match_move(const Value *value, Operator op) {
    const Node *node = match_private(value, op);
    return node && keeps_storage(node) ? node : NULL;
}

// Lets the builder see what earlier rewrites have put next to each other.
static Value *merge_with_same(Builder *builder, Node *node) {
    const Node *earlier = value_made_by(node_input(node, 0), node->op);
    bool merges = earlier && keeps_storage(earlier) && keeps_storage(node);
    if (merges && node->op == OP_CAST)
        merges = cast_can_be_skipped(earlier, node_output(node)->type.element);
    return merges ? build_like(builder, node, NULL, node_input(node, 0)) : NULL;
}

// Whether the node works on each element of operand 0 alone, whatever its shape.
static bool ignores_shape(const Node *node) {
    const Quantization *quantization = node_output(node)->type.quantization;
    const Quantization *given = node->input_count ? node_input(node, 0)->type.quantization : NULL;
    bool ignores = operator_has(node->op, ELEMENTWISE) &&
                   (!quantization || quantization->axis < 0) && (!given || given->axis < 0);
    for (int i = 1; ignores && i < node->input_count; i++)
        ignores = value_rank(node_input(node, i)) == 0;
    return ignores;
}

// reshape(f(reshape(x))) = reshape(f(x))
static Value *reshape_around_elementwise(Builder *builder, Node *node) {
    const Node *middle =
        value_only_user(node_input(node, 0)) ? node_input(node, 0)->producer : NULL;
    const Node *inner =
        middle && ignores_shape(middle) ? value_made_by(node_input(middle, 0), OP_RESHAPE) : NULL;
    if (!inner || !keeps_storage(inner))
        return NULL;
    return build_like(builder, node, NULL, build_like(builder, middle, NULL, node_input(inner, 0)));
}

// reshape(transpose(reshape(x))) = transpose(reshape(x)), if the axes that the outer Reshape merges
// or splits are kept together by the Transpose.
static Value *reshape_around_transpose(Builder *builder, Node *node) {
    enum { COMMON_RANK = 4 }; // at which every target transposes
    const Node *transpose = match_private(node_input(node, 0), OP_TRANSPOSE);
    const Node *inner = transpose ? value_made_by(node_input(transpose, 0), OP_RESHAPE) : NULL;
    const Shape *shape = value_shape(node_output(node));
    Permutation undo;
    if (!inner || node_is_quantized(node) || node_is_quantized(inner) ||
        shape->rank > MAXIMUM(value_rank(node_output(inner)), COMMON_RANK) ||
        !reshape_carries(builder->context, value_shape(node_output(transpose)), shape,
                         permutation_inverse(transpose->attributes->permutation), &undo))
        return NULL;
    Value *x = build_reshape(builder, node_input(inner, 0), shape_permuted(shape, undo));
    return build_transpose(builder, x, permutation_inverse(undo));
}

// An activation goes before a Reshape, where a layer can fuse it.
static Value *clip_before_reshape(Builder *builder, Node *node) {
    const Node *reshape = match_move(node_input(node, 0), OP_RESHAPE);
    const Node *layer = reshape ? node_input(reshape, 0)->producer : NULL;
    if (!layer || !operator_has(layer->op, WEIGHTED) || !value_only_user(node_output(layer)) ||
        !ignores_shape(node) || !keeps_storage(node))
        return NULL;
    return build_like(builder, reshape, NULL, build_like(builder, node, NULL, node_output(layer)));
}

// A Dense layer takes any leading axes, so they need not be flattened and restored.
static Value *reshape_around_dense(Builder *builder, Node *node) {
    const Node *dense = match_private(node_input(node, 0), OP_DENSE);
    const Node *inner = dense ? value_made_by(node_input(dense, 0), OP_RESHAPE) : NULL;
    if (!inner || !keeps_storage(inner) || !keeps_storage(node))
        return NULL;
    Value *x = node_input(inner, 0);
    Shape shape = *value_shape(x);
    if (!shape.rank || !dim_equal(value_dim(x, -1), value_dim(node_input(dense, 0), -1)))
        return NULL;
    shape.dims[shape.rank - 1] = value_dim(node_output(dense), -1);
    return shape_equal(&shape, value_shape(node_output(node))) ? build_like(builder, dense, NULL, x)
                                                               : NULL;
}

// A reduction can keep or drop its axes by itself.
static Value *reshape_after_reduction(Builder *builder, Node *node) {
    const Node *reduce = match_private(node_input(node, 0), OP_REDUCE);
    if (!reduce || !keeps_storage(node))
        return NULL;
    Attributes other = *reduce->attributes;
    Shape shape = *value_shape(node_input(reduce, 0));
    other.keep_dims = !other.keep_dims;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = axes_have(other.axes, i) ? dim_of(1) : shape.dims[i];
    shape = shape_without(&shape, other.keep_dims ? 0 : other.axes);
    return shape_equal(&shape, value_shape(node_output(node)))
               ? build_like(builder, reduce, &other, node_input(reduce, 0))
               : NULL;
}

// A slice that lies within one part of a concatenation needs only that part.
static Value *slice_of_concat(Builder *builder, Node *node) {
    Context *context = builder->context;
    const Node *concat = value_made_by(node_input(node, 0), OP_CONCAT);
    enum { MOST_PARTS = 256 }; // so that a slice for each part doesn't take quadratic time
    if (!concat || concat->input_count > MOST_PARTS || node_is_quantized(concat))
        return NULL;
    int axis = concat->attributes->axis;
    Attributes slice = *node->attributes;
    Dim *start = &slice.starts.dims[axis];
    for (int i = 0; i < concat->input_count && dim_is(slice.steps.dims[axis], 1); i++) {
        Value *part = node_input(concat, i);
        if (!dim_at_most(context, dim_of(0), *start))
            break;
        if (dim_at_most(context, dim_add(context, *start, slice.shape.dims[axis]),
                        value_dim(part, axis)))
            return build_like(builder, node, &slice, part);
        *start = dim_subtract(context, *start, value_dim(part, axis));
    }
    return NULL;
}

static Value *concat_of_concat(Builder *builder, Node *node) {
    enum { MOST_PARTS = 64 }; // so that a long chain doesn't take quadratic time
    Value *parts[MOST_PARTS];
    int count = 0;
    bool has_merged = false;
    for (int i = 0; i < node->input_count && !node_is_quantized(node); i++) {
        const Node *inner = match_private(node_input(node, i), OP_CONCAT);
        bool merges = inner && inner->attributes == node->attributes && !node_is_quantized(inner);
        if (count + (merges ? inner->input_count : 1) > MOST_PARTS)
            return NULL;
        for (int j = 0; j < (merges ? inner->input_count : 1); j++)
            parts[count++] = merges ? node_input(inner, j) : node_input(node, i);
        has_merged |= merges;
    }
    return has_merged ? build_concat(builder, parts, count, node->attributes->axis) : NULL;
}

// The constant that a Pad adds, if it is one.
static bool pads_with(const Node *pad, double *fill) {
    *fill = 0;
    return pad && pad->attributes->pad_mode == PAD_CONSTANT && keeps_storage(pad) &&
           (!node_input(pad, 1) || value_is_uniform(node_input(pad, 1), fill));
}

static Value *pad_of_pad(Builder *builder, Node *node) {
    const Node *inner = match_private(node_input(node, 0), OP_PAD);
    double outer_fill, inner_fill;
    if (!pads_with(node, &outer_fill) || !pads_with(inner, &inner_fill) || outer_fill != inner_fill)
        return NULL;
    Attributes both = *node->attributes;
    for (int i = 0; i < both.before.rank; i++) {
        both.before.dims[i] =
            dim_add(builder->context, both.before.dims[i], inner->attributes->before.dims[i]);
        both.after.dims[i] =
            dim_add(builder->context, both.after.dims[i], inner->attributes->after.dims[i]);
    }
    return build_like(builder, node, &both, node_input(inner, 0));
}

// Whether padding with `fill` means to a Conv or Pool what its own padding does.
static bool takes_as_padding(const Node *node, const Window *window, double fill) {
    const Attributes *own = node->attributes;
    if (own->padding != PADDING_EXPLICIT || own->ceil_mode)
        return false;
    if (node->op == OP_CONV || own->reduction == REDUCTION_MAXIMUM)
        return fill == (node->op == OP_CONV ? 0 : -INFINITY);
    bool is_padded = false;
    for (int i = 0; i < window->rank; i++)
        is_padded |= own->pads_before[i] || own->pads_after[i];
    return fill == 0 && (own->counts_padding || !is_padded);
}

static Value *pad_into_window(Builder *builder, Node *node) {
    enum { WIDEST_PADDING = 1 << 20 };
    const Node *pad = value_made_by(node_input(node, 0), OP_PAD);
    double fill;
    // Not every runtime slides a window over nothing but its own padding.
    if (!pads_with(pad, &fill) ||
        dim_is(shape_count(builder->context, value_shape(node_input(pad, 0))), 0))
        return NULL;
    Window window = window_of(node);
    if (!takes_as_padding(node, &window, fill))
        return NULL;
    Attributes padded = *node->attributes;
    padded.counts_padding = padded.reduction == REDUCTION_MEAN;
    for (int axis = 0; axis < pad->attributes->before.rank; axis++) {
        Dim before = pad->attributes->before.dims[axis], after = pad->attributes->after.dims[axis];
        int i = axis - window.first_axis;
        if (dim_is(before, 0) && dim_is(after, 0))
            continue;
        if (i < 0 || i >= window.rank || !dim_is_known(before) || !dim_is_known(after))
            return NULL;
        // Runtimes refuse a pool with a window that lies wholly in its padding.
        int64_t limit = node->op == OP_CONV ? WIDEST_PADDING : window.kernel[i];
        if (dim_value(before) + padded.pads_before[i] >= limit ||
            dim_value(after) + padded.pads_after[i] >= limit)
            return NULL;
        padded.pads_before[i] += (int)dim_value(before);
        padded.pads_after[i] += (int)dim_value(after);
    }
    return build_like(builder, node, &padded, node_input(pad, 0));
}

static Value *transpose_into_product(Builder *builder, Node *node) {
    for (int i = 0; i < 2; i++) {
        const Node *transpose = value_made_by(node_input(node, i), OP_TRANSPOSE);
        int rank = value_rank(node_input(node, i));
        if (!transpose || !keeps_storage(transpose) ||
            !permutation_equal(transpose->attributes->permutation,
                               permutation_moving(rank, rank - 1, rank - 2)))
            continue;
        Attributes swapped = *node->attributes;
        *(i ? &swapped.transpose_b : &swapped.transpose_a) ^= true;
        NodeSpec spec = node_spec(node);
        spec.inputs[i] = node_input(transpose, 0);
        spec.attributes = &swapped;
        return build_node(builder, &spec);
    }
    return NULL;
}

int flattened_for_dense(const Node *reshape) {
    const Value *x = node_input(reshape, 0), *flat = node_output(reshape);
    FOR_EACH_USE (use, flat) {
        const Value *weights = use->node->op == OP_DENSE ? node_input(use->node, 1) : NULL;
        if (!weights || use != use->node->inputs || !value_is_foldable(weights))
            return -1;
        const Value *stored = weights->constant ? weights : node_input(weights->producer, 0);
        const Quantization *quantization = stored->type.quantization;
        if (quantization && (quantization->axis > 0 || quantization->block_size))
            return -1;
    }
    if (!flat->uses || !keeps_storage(reshape) || !dim_is_known(value_dim(flat, -1)))
        return -1;
    for (int axis = value_rank(x); axis-- > 0;)
        if (dim_equal(shape_product(x->graph->context, value_shape(x), axis, value_rank(x)),
                      value_dim(flat, -1)))
            return axis;
    return -1;
}

// dense(flatten(transpose(x)), w) = dense(flatten(x), w with its columns reordered)
static Value *transpose_into_weights(Builder *builder, Node *node) {
    const Node *reshape = value_made_by(node_input(node, 0), OP_RESHAPE);
    const Node *transpose = reshape ? value_made_by(node_input(reshape, 0), OP_TRANSPOSE) : NULL;
    int first = transpose && keeps_storage(transpose) ? flattened_for_dense(reshape) : -1;
    if (first < 1)
        return NULL;
    Permutation undo = permutation_inverse(transpose->attributes->permutation), within = {1};
    Value *weights = node_input(node, 1);
    Shape columns = SHAPE(value_dim(weights, 0));
    for (int i = 0; i < undo.rank; i++) {
        if (i < first && undo.axes[i] != i)
            return NULL;
        if (i >= first) {
            within.axes[within.rank++] = (uint8_t)(undo.axes[i] - first + 1);
            shape_append(builder->context, &columns, value_dim(node_output(transpose), i));
        }
    }
    NodeSpec spec = node_spec(node);
    Value **operands = spec.inputs;
    operands[0] = build_like(builder, reshape, NULL, node_input(transpose, 0));
    operands[1] = build_transpose(builder, build_reshape(builder, weights, columns), within);
    operands[1] = build_reshape(builder, operands[1], *value_shape(weights));
    return build_node(builder, &spec);
}

const RewriteRule movement_rules[] = {
    {OP_RESHAPE, merge_with_same},
    {OP_TRANSPOSE, merge_with_same},
    {OP_SLICE, merge_with_same},
    {OP_CAST, merge_with_same},
    {OP_RESHAPE, reshape_around_elementwise},
    {OP_RESHAPE, reshape_around_dense},
    {OP_RESHAPE, reshape_around_transpose},
    {OP_RESHAPE, reshape_after_reduction},
    {OP_CLIP, clip_before_reshape},
    {OP_SLICE, slice_of_concat},
    {OP_CONCAT, concat_of_concat},
    {OP_PAD, pad_of_pad},
    {OP_CONV, pad_into_window},
    {OP_POOL, pad_into_window},
    {OP_MATMUL, transpose_into_product},
    {OP_DENSE, transpose_into_weights},
    {0},
};

static Value *transpose_of_units(Builder *builder, Node *node) {
    Permutation permutation = node->attributes->permutation;
    Value *x = node_input(node, 0);
    int last = -1;
    for (int i = 0; i < permutation.rank; i++) {
        if (dim_is(value_dim(x, permutation.axes[i]), 1))
            continue;
        if (permutation.axes[i] < last)
            return NULL;
        last = permutation.axes[i];
    }
    const Quantization *quantization = x->type.quantization;
    if (!keeps_storage(node) || (quantization && quantization->axis >= 0))
        return NULL;
    return build_reshape(builder, x, *value_shape(node_output(node)));
}

const RewriteRule unit_transpose_rules[] = {{OP_TRANSPOSE, transpose_of_units}, {0}};
