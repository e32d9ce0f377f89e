// What stands in for the nodes that TFLite refuses, and the fusions that suit its runtimes.
#include "export/substitutes.h"
#include "formats/tflite/write/writer.h"
#include "ops/ranges.h"
#include "ops/rule.h"

// A ScatterNd as one over the rows of a matrix.
typedef struct {
    Value *rows, *ids, *updates; // [rows, width], int32 [count, 1] and [count, width]
} RowScatter;

static RowScatter as_rows(Builder *builder, const Node *node) {
    Context *context = builder->context;
    Value *x = node_input(node, 0), *indices = node_input(node, 1);
    int depth = (int)value_size(indices, -1), last = value_rank(indices) - 1;
    Dim strides[MAX_RANK];
    for (int axis = 0; axis < depth; axis++)
        strides[axis] = shape_product(context, value_shape(x), axis + 1, depth);
    Value *ids = build_flatten(builder, build_cast(builder, indices, ELEMENT_INT32), last);
    if (depth != 1) {
        ids = BUILD(builder, OP_MULTIPLY, ids,
                    build_sizes(builder, ELEMENT_INT32, &SHAPE(dim_of(depth)), strides));
        ids = build_reduce(builder, ids, REDUCTION_SUM, AXIS(1), true);
    }
    Value *rows = build_flatten(builder, x, depth);
    return (RowScatter){rows, ids, build_flatten(builder, node_input(node, 2), last)};
}

// TFLite's scatters start from the neutral number, so what they give is combined with the data.
static Value *build_combined(Builder *builder, Reduction reduction, Value *x, Value *indices,
                             Value *updates) {
    static const Operator combining[] = {[REDUCTION_SUM] = OP_ADD,
                                         [REDUCTION_PRODUCT] = OP_MULTIPLY,
                                         [REDUCTION_MAXIMUM] = OP_MAXIMUM,
                                         [REDUCTION_MINIMUM] = OP_MINIMUM};
    Element element = x->type.element;
    Value *neutral =
        build_filled(builder, element, value_shape(x), tflite_neutral_number(reduction, element));
    Value *scattered = BUILD_WITH(builder, OP_SCATTER_ND, ATTRIBUTES(.reduction = reduction),
                                  neutral, indices, updates);
    Value *combined = BUILD(builder, combining[reduction], x, scattered);
    // The kernels' neutral float is the largest finite one, which would replace an infinity.
    bool is_extreme = reduction == REDUCTION_MAXIMUM || reduction == REDUCTION_MINIMUM;
    if (!is_extreme || value_is_finite(x, false, NULL))
        return combined;
    return BUILD(builder, OP_SELECT, BUILD(builder, OP_EQUAL, scattered, neutral), x, combined);
}

// With the updates numbered after the rows, each row becomes the highest number that names it.
static Value *build_overwritten(Builder *builder, RowScatter scatter) {
    Dim count = value_dim(scatter.rows, 0);
    Value *numbers = build_iota(builder, ELEMENT_INT32, value_dim(scatter.ids, 0));
    numbers = BUILD(builder, OP_ADD, numbers, build_size(builder, ELEMENT_INT32, count));
    Value *winners =
        build_combined(builder, REDUCTION_MAXIMUM, build_iota(builder, ELEMENT_INT32, count),
                       scatter.ids, numbers);
    return BUILD(builder, OP_GATHER, CONCAT(builder, 0, scatter.rows, scatter.updates), winners);
}

// The decomposition comes first: it makes indices positive, and patches a box that they cover.
static Value *substitute_native_scatter(Builder *builder, Node *node, const Verdict *verdict) {
    Value *x = node_input(node, 0);
    Reduction reduction = node->attributes->reduction;
    if (node_is_quantized(node) || tflite_is_native_scatter(node))
        return NULL;
    Value *simpler = operator_rule(node->op)->decompose(builder, node);
    if (simpler)
        return simpler;
    if (reduction != REDUCTION_NONE &&
        !(ELEMENT_BIT(x->type.element) & (reduction == REDUCTION_SUM ? WIDE : FLOATS | INT32S)))
        return NULL;
    if (reduction == REDUCTION_SUM)
        return build_combined(builder, reduction, x, node_input(node, 1), node_input(node, 2));
    RowScatter scatter = as_rows(builder, node);
    Value *rows = reduction == REDUCTION_NONE ? build_overwritten(builder, scatter)
                                              : build_combined(builder, reduction, scatter.rows,
                                                               scatter.ids, scatter.updates);
    return build_reshape(builder, rows, *value_shape(x));
}

// XNNPACK fails on a product of empty matrices. Any other Dense that is refused may do as a matrix.
static Value *substitute_plain_product(Builder *builder, Node *node, const Verdict *verdict) {
    Value *x = node_input(node, 0), *bias = node_input(node, 2);
    const Type *type = &node_output(node)->type;
    if (tflite_has_empty_operand(node)) {
        Value *sums = bias ? build_dequantize(builder, bias) : build_scalar_like(builder, x, 0);
        return build_converted(builder, build_expand(builder, sums, type->shape), type);
    }
    if (node->op != OP_DENSE || value_rank(x) == 2)
        return NULL;
    return build_reshape(
        builder, build_like(builder, node, NULL, build_flatten(builder, x, value_rank(x) - 1)),
        type->shape);
}

// One convolution for each of many groups is slower than one grouped convolution over zeroes.
static Value *substitute_one_grouped_conv(Builder *builder, Node *node, const Verdict *verdict) {
    enum { MOST_SEPARATE_GROUPS = 4 };
    if (!node_is_plain_float32(node) || node->attributes->groups <= MOST_SEPARATE_GROUPS)
        return NULL;
    return operator_rule(node->op)->decompose(builder, node);
}

// DEQUANTIZE has no blocks, but it takes each of them for a channel of its own.
static Value *substitute_blocks_by_channels(Builder *builder, Node *node, const Verdict *verdict) {
    enum { SHORTEST_BLOCK = 16 }; // below which the scales and zero points outweigh the gain
    Context *context = builder->context;
    const Value *x = node_input(node, 0);
    const Quantization *blocks = x->type.quantization;
    if (!x->constant || blocks->block_size < SHORTEST_BLOCK || verdict->target->hardware ||
        value_size(x, blocks->axis) % blocks->block_size ||
        (x->type.element != ELEMENT_INT4 && x->type.element != ELEMENT_INT8))
        return NULL;
    Permutation order =
        permutation_gathering(value_rank(x), axes_range(0, value_rank(x)) & ~AXIS(blocks->axis), 0);
    StoredWeights stored =
        tflite_weights_transposed(context, (StoredWeights){*x->constant, blocks, true}, order);
    Quantization channels = *stored.quantization;
    channels.axis = channels.block_size = 0;
    stored.quantization = quantization_create(context, &channels);
    stored.tensor = tensor_reshaped(context, &stored.tensor, 2,
                                    (int64_t[]){(int64_t)blocks->count, blocks->block_size});
    Value *weights = build_reshape(builder, tflite_build_weights(builder, &stored),
                                   shape_permuted(value_shape(x), order));
    return build_transpose(builder, weights, permutation_inverse(order));
}

const SubstituteRow tflite_substitutes[] = {
    {OP_DEQUANTIZE, substitute_blocks_by_channels},
    {OP_DEQUANTIZE, substitute_folded},
    {OP_ATAN, substitute_atan_by_atan2},
    {OP_HARD_SIGMOID, substitute_hard_sigmoid_by_relu6},
    {OP_RANGE, substitute_range_by_iota},
    {OP_SCATTER_ND, substitute_native_scatter},
    {OP_CONV_TRANSPOSE, substitute_one_grouped_conv},
    {OP_CONV, tflite_requantize_bias},
    {OP_CONV_TRANSPOSE, tflite_requantize_bias},
    {OP_DENSE, tflite_requantize_bias},
    {OP_DENSE, substitute_plain_product},
    {OP_MATMUL, substitute_plain_product},
    {ANY_OPERATOR, tflite_requantize},
    {0},
};

// XNNPACK has PAD but no PADV2. Zero loses to every number that follows a ReLU as well as the
// lowest one does, provided that no window holds only padding.
static Value *pad_with_zeroes(Builder *builder, Node *node) {
    const Node *pool = value_only_user(node_output(node));
    const Value *fill = node_input(node, 1);
    double real = 0;
    if (!fill || !value_is_uniform(fill, &real) || real >= 0 ||
        value_range(node_input(node, 0)).low < 0 || !pool || pool->op != OP_POOL ||
        pool->attributes->reduction != REDUCTION_MAXIMUM)
        return NULL;
    for (int axis = 0; axis < value_rank(node_output(node)); axis++) {
        Dim most = dim_of(axis == 1 || axis == 2 ? pool->attributes->kernel[axis - 1] - 1 : 0);
        if (!dim_at_most(builder->context, node->attributes->before.dims[axis], most) ||
            !dim_at_most(builder->context, node->attributes->after.dims[axis], most))
            return NULL;
    }
    return BUILD_WITH(builder, OP_PAD, node->attributes, node_input(node, 0));
}

// XNNPACK widens stored weights once, into memory of its own, and leaves their tensor unwritten.
static Value *widen_output(Builder *builder, Node *node) {
    if (!node_input(node, 0)->constant || !value_is_output(node_output(node)))
        return NULL;
    return build_folded(builder, node_output(node));
}

const RewriteRule tflite_fusions[] = {
    {OP_PAD, pad_with_zeroes}, {OP_DEQUANTIZE, widen_output}, {OP_CAST, widen_output}, {0}};
