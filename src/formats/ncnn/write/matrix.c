// Products of matrices, and attention.
#include "export/substitutes.h"
#include "formats/ncnn/write/writer.h"

#include <math.h>

void *ncnn_inner_product(Writer *writer, Blob *x) {
    const Tensor *weights = ncnn_constant(node_input(writer->node, 1));
    const Tensor *bias = ncnn_constant(node_input(writer->node, 2));
    if (x->shape.rank == 2) // which the layer might take for rows; it flattens any other blob
        x = ncnn_reshaped(writer, x, SIZES(weights->sizes[1]));
    Blob *y = ADD_LAYER(writer, "InnerProduct", SIZES(weights->sizes[0]), x);
    ncnn_set(writer, 0, weights->sizes[0]);
    ncnn_set(writer, 1, bias != NULL);
    ncnn_set(writer, 2, tensor_count(weights));
    ncnn_add_weights(writer, weights);
    if (bias)
        ncnn_add_floats(writer, bias);
    return ncnn_fuse_activation(writer, y);
}

// Each layer stores its own weights. Those of an unrolled loop are better one blob for all steps.
static bool keeps_own_weights(const Node *node) {
    enum { MOST_COPIES = 4 };
    int count = 0;
    FOR_EACH_USE (use, node_input(node, 1))
        if (++count > MOST_COPIES)
            return false;
    return ncnn_constant(node_input(node, 1)) != NULL;
}

static Verdict check_dense(const Target *target, const Node *node) {
    return supported_if(ncnn_has_constants(node, 2, 3), GAP_BIAS);
}

static void *write_dense(Writer *writer, const Node *node) {
    enum { NO_BIAS = -1, BIAS_BY_COLUMN = 4 };
    const Value *x = node_input(node, 0), *weights = node_input(node, 1);
    const Tensor *bias = ncnn_constant(node_input(node, 2));
    Dim rows = shape_product(writer->context, value_shape(x), 0, value_rank(x) - 1);
    bool has_weights = keeps_own_weights(node);
    if (has_weights && dim_is(rows, 1))
        return ncnn_inner_product(writer, ncnn_any_operand(writer, 0));
    Blob *bottoms[2] = {ncnn_operand(writer, 0, SHAPE(rows, value_dim(x, -1)))};
    bottoms[1] = has_weights ? NULL : ncnn_operand(writer, 1, *value_shape(weights));
    Blob *y =
        ncnn_add(writer, "Gemm", SHAPE(rows, value_dim(weights, 0)), bottoms, 2 - has_weights);
    ncnn_set(writer, 3, 1); // the weights have a row for each output
    ncnn_set(writer, 5, has_weights);
    ncnn_set(writer, 6, 1); // the bias is no bottom
    if (has_weights || bias)
        ncnn_set(writer, 8, value_size(weights, 0));
    if (has_weights) {
        ncnn_set(writer, 9, value_size(weights, 1));
        ncnn_add_weights(writer, ncnn_constant(weights));
    }
    ncnn_set(writer, 10, bias ? BIAS_BY_COLUMN : NO_BIAS);
    if (bias)
        ncnn_add_weights(writer, bias);
    return y;
}

static Verdict check_matmul(const Target *target, const Node *node) {
    return node->attributes->transpose_a
               ? REFUSED(GAP_OTHER, .substitute = substitute_explicit_swaps)
               : ncnn_check_frame(target, node);
}

static void *write_matmul(Writer *writer, const Node *node) {
    Frame frame = ncnn_frame(node);
    frame.skipped = frame.rank > 2 && frame.skipped;
    Blob *a = ncnn_framed_operand(writer, frame, 0);
    Blob *y = ADD_LAYER(writer, "MatMul", ncnn_framed(frame, value_shape(node_output(node))), a,
                        ncnn_framed_operand(writer, frame, 1));
    ncnn_set(writer, 0, node->attributes->transpose_b);
    return y;
}

// [heads of the whole batch, rows, columns]
static Shape heads_shape(Context *context, const Value *value) {
    Shape shape = shape_padded(value_shape(value), MAXIMUM(value_rank(value), 3));
    return SHAPE(shape_product(context, &shape, 0, shape.rank - 2), shape.dims[shape.rank - 2],
                 shape.dims[shape.rank - 1]);
}

// The same attention with one mask of floats that covers the queries and the keys. A bool mask is
// left alone, because a row that it masks wholly gives zeroes, and not NaN.
static Value *substitute_float_mask(Builder *builder, Node *node, const Verdict *verdict) {
    Value *mask = node_input(node, 3), *x = node_input(node, 0);
    Shape plane = SHAPE(value_dim(x, -2), value_dim(node_input(node, 1), -2));
    Attributes with = *node->attributes;
    if (!shape_is_known(&plane) || (mask ? mask->type.element == ELEMENT_BOOL : !with.causal))
        return NULL;
    Value *zero = build_scalar_like(builder, x, 0),
          *lowest = build_scalar_like(builder, x, -INFINITY);
    builder->folds_everything = true;

    if (with.causal) {
        Value *earlier = build_triangle(builder, plane.dims[0], plane.dims[1], dim_of(0), false);
        mask =
            build_present(builder, OP_ADD, mask, BUILD(builder, OP_SELECT, earlier, zero, lowest));
    }
    with.causal = false;
    mask = build_expand(builder, mask, plane);
    return mask == node_input(node, 3) ? NULL
                                       : BUILD_WITH(builder, OP_ATTENTION, &with, x,
                                                    node_input(node, 1), node_input(node, 2), mask);
}

// SDPA broadcasts nothing but a mask that all heads share.
static Verdict check_attention(const Target *target, const Node *node) {
    Context *context = node_output(node)->graph->context;
    const Value *mask = node_input(node, 3), *keys = node_input(node, 1);
    Shape result = heads_shape(context, node_output(node));
    const Shape *whole = value_shape(node_output(node));
    bool fits = !node->attributes->causal && node->attributes->scale != 0 &&
                dim_equal(heads_shape(context, keys).dims[0],
                          heads_shape(context, node_input(node, 2)).dims[0]) &&
                dim_equal(heads_shape(context, node_input(node, 0)).dims[0], result.dims[0]);
    Shape own = shape_padded(value_shape(keys), whole->rank);
    for (int axis = 0; axis < whole->rank - 3; axis++)
        fits &= dim_equal(own.dims[axis], whole->dims[axis]);
    if (mask) {
        own = heads_shape(context, mask);
        fits &= mask->type.element == ELEMENT_FLOAT32 && dim_equal(own.dims[1], result.dims[1]) &&
                dim_equal(own.dims[2], value_dim(keys, -2)) &&
                (dim_is(own.dims[0], 1) || dim_equal(own.dims[0], result.dims[0]));
    }
    return fits ? SUPPORTED : REFUSED(GAP_OTHER, .substitute = substitute_float_mask);
}

static void *write_attention(Writer *writer, const Node *node) {
    Blob *bottoms[4];
    int count = node_input(node, 3) ? 4 : 3;
    for (int i = 0; i < count; i++) {
        Shape shape = heads_shape(writer->context, node_input(node, i));
        bool is_shared_mask = i == 3 && dim_is(shape.dims[0], 1);
        bottoms[i] = ncnn_operand(writer, i, shape_without(&shape, is_shared_mask ? AXIS(0) : 0));
    }
    Blob *y =
        ncnn_add(writer, "SDPA", heads_shape(writer->context, node_output(node)), bottoms, count);
    ncnn_set(writer, 5, count == 4);
    ncnn_set_real(writer, 6, node->attributes->scale);
    return y;
}

const ExportRow ncnn_matrix_exports[] = {
    {OP_DENSE, .write = write_dense, check_dense},
    {OP_MATMUL, .write = write_matmul, check_matmul},
    {OP_ATTENTION, .write = write_attention, check_attention},
    {0},
};
