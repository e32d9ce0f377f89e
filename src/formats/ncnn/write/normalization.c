// Softmax and the norms.
#include "formats/ncnn/write/writer.h"

static Verdict check_softmax(const Target *target, const Node *node) {
    return axes_count(node->attributes->axes) == 1 ? ncnn_check_frame(target, node)
                                                   : REFUSED(GAP_LAYOUT);
}

static void *write_softmax(Writer *writer, const Node *node) {
    Frame frame = ncnn_frame(node);
    int axis = axes_first(node->attributes->axes);
    bool is_last = axis == frame.rank - 1;
    Blob *x = is_last ? ncnn_rows_operand(writer, 0, value_dim(node_output(node), axis))
                      : ncnn_framed_operand(writer, frame, 0);
    Blob *y = ncnn_apply(writer, "Softmax", x);
    ncnn_set(writer, 0, is_last ? x->shape.rank - 1 : axis - frame.skipped);
    ncnn_set(writer, 1, 1); // the axis is meant as today's ncnn counts it
    return y;
}

static Verdict check_batch_norm(const Target *target, const Node *node) {
    const Value *x = node_input(node, 0);
    Dim outer = shape_product(x->graph->context, value_shape(x), 0, node->attributes->axis);
    return supported_if(dim_is(outer, 1) && ncnn_has_constants(node, 1, 5), GAP_OTHER);
}

// The operand with the product of its axes up to `axis` as a blob's channels.
static Blob *channels_operand(Writer *writer, int axis) {
    const Shape *shape = value_shape(node_input(writer->node, 0));
    Shape around = ncnn_around(writer->context, shape, axis);
    Dim channels = dim_multiply(writer->context, around.dims[0], around.dims[1]);
    Blob *x = ncnn_any_operand(writer, 0);
    return dim_equal(x->shape.dims[0], channels)
               ? x
               : ncnn_reshaped(writer, x, SHAPE(channels, dim_of(1), around.dims[2]));
}

static void *write_batch_norm(Writer *writer, const Node *node) {
    static const int operands[] = {1, 3, 4, 2}; // scale, mean, variance and bias
    Blob *y = ncnn_apply(writer, "BatchNorm", channels_operand(writer, node->attributes->axis));
    ncnn_set(writer, 0, value_size(node_input(node, 1), 0));
    ncnn_set_real(writer, 1, node->attributes->epsilon);
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        ncnn_add_floats(writer, ncnn_constant(node_input(node, operands[i])));
    return y;
}

static bool is_affine(const Node *node) {
    return node_input(node, 1) || node_input(node, 2);
}

// The norm alone, and then its scale and bias.
static Value *substitute_bare_norm(Builder *builder, Node *node, const Verdict *verdict) {
    Value *x = node_input(node, 0);
    return build_affine(builder, BUILD_WITH(builder, node->op, node->attributes, x),
                        node_input(node, 1), node_input(node, 2));
}

// The operand's shape, with ones before the axes that are normalized.
static Shape normalized_shape(const Node *node) {
    Shape shape = *value_shape(node_input(node, 0));
    for (int axis = 0; axis < axes_first(node->attributes->axes); axis++)
        shape.dims[axis] = dim_of(1);
    return shape;
}

static Verdict check_layer_norm(const Target *target, const Node *node) {
    Axes axes = node->attributes->axes;
    if (!axes)
        return REFUSED(GAP_OTHER);
    if (axes != axes_range(axes_first(axes), value_rank(node_output(node))))
        return REFUSED(GAP_LAYOUT);
    Shape shape = normalized_shape(node);
    if (!shape_is_known(&shape))
        return REFUSED(GAP_FREE_SIZE);
    FOR_EACH_AMONG(operand, node, 1, node->input_count) {
        Shape own = shape_padded(value_shape(operand), shape.rank);
        if (!ncnn_constant(operand) || (shape_unit_axes(&own) | axes) != axes_range(0, shape.rank))
            return REFUSED(GAP_OTHER, .substitute = substitute_bare_norm);
    }
    return SUPPORTED;
}

// For RmsNorm too.
static void *write_layer_norm(Writer *writer, const Node *node) {
    Shape shape = normalized_shape(node);
    Dim width = shape_count(writer->context, &shape);
    Blob *y = ncnn_apply(writer, export_name(writer, node), ncnn_rows_operand(writer, 0, width));
    ncnn_set(writer, 0, dim_value(width));
    ncnn_set_real(writer, 1, node->attributes->epsilon);
    ncnn_set(writer, 2, is_affine(node));
    if (is_affine(node))
        ncnn_add_operand(writer, 1, shape, 1);
    if (is_affine(node) && node->op == OP_LAYER_NORM)
        ncnn_add_operand(writer, 2, shape, 0);
    return y;
}

static Verdict check_group_norm(const Target *target, const Node *node) {
    const Value *x = node_input(node, 0);
    bool is_known = dim_is_known(value_dim(x, 0)) && dim_is_known(value_dim(x, 1));
    return supported_if(is_known && ncnn_has_constants(node, 1, 3), GAP_OTHER);
}

// A batch becomes further groups.
static void *write_group_norm(Writer *writer, const Node *node) {
    const Value *x = node_input(node, 0);
    int64_t batch = value_size(x, 0), channels = value_size(x, 1);
    Blob *y = ncnn_apply(writer, "GroupNorm", channels_operand(writer, 1));
    ncnn_set(writer, 0, batch * node->attributes->groups);
    ncnn_set(writer, 1, batch * channels);
    ncnn_set_real(writer, 2, node->attributes->epsilon);
    ncnn_set(writer, 3, is_affine(node));
    for (int operand = 1; operand <= 2 && is_affine(node); operand++)
        ncnn_add_operand(writer, operand, SIZES(batch, channels), operand == 1);
    return y;
}

static Verdict check_local_response_norm(const Target *target, const Node *node) {
    Frame frame = ncnn_frame(node);
    return supported_if(frame.rank == 4 && frame.skipped && node->attributes->neighbours % 2,
                        GAP_OTHER);
}

static void *write_local_response_norm(Writer *writer, const Node *node) {
    const Attributes *with = node->attributes;
    Blob *y = ncnn_apply(writer, "LRN", ncnn_framed_operand(writer, ncnn_frame(node), 0));
    ncnn_set(writer, 1, with->neighbours);
    ncnn_set_real(writer, 2, with->strength);
    ncnn_set_real(writer, 3, with->exponent);
    ncnn_set_real(writer, 4, with->epsilon);
    return y;
}

const ExportRow ncnn_normalization_exports[] = {
    {OP_SOFTMAX, .write = write_softmax, check_softmax},
    {OP_BATCH_NORM, .write = write_batch_norm, check_batch_norm},
    {OP_LAYER_NORM, "LayerNorm", .write = write_layer_norm, check_layer_norm},
    {OP_RMS_NORM, "RMSNorm", .write = write_layer_norm, check_layer_norm},
    {OP_GROUP_NORM, .write = write_group_norm, check_group_norm},
    {OP_LOCAL_RESPONSE_NORM, .write = write_local_response_norm, check_local_response_norm},
    {0},
};
