// Reductions and running sums.
#include "formats/ncnn/write/writer.h"

// Reduction's codes, counted from 1. Its LogSumExp overflows.
static const int codes[REDUCTION_LOG_SUM_EXP + 1] = {
    [REDUCTION_SUM] = 1,     [REDUCTION_MEAN] = 4,    [REDUCTION_MAXIMUM] = 5,
    [REDUCTION_MINIMUM] = 6, [REDUCTION_PRODUCT] = 7, [REDUCTION_L2] = 9};

static Verdict check_reduce(const Target *target, const Node *node) {
    return codes[node->attributes->reduction] && node->attributes->axes
               ? ncnn_check_frame(target, node)
               : REFUSED(GAP_OTHER);
}

// Pooling is vectorized, and Reduction is not.
static Blob *add_global_pool(Writer *writer, const Node *node) {
    const Attributes *with = node->attributes;
    const Shape *shape = value_shape(node_input(node, 0));
    int last = shape->rank - 1;
    if (shape->rank < 3 || with->axes != axes_range(last - 1, last + 1) ||
        (with->reduction != REDUCTION_MEAN && with->reduction != REDUCTION_MAXIMUM))
        return NULL;
    Dim channels = shape_product(writer->context, shape, 0, last - 1);
    Blob *x = ncnn_operand(writer, 0, SHAPE(channels, shape->dims[last - 1], shape->dims[last]));
    Blob *y = ADD_LAYER(writer, "Pooling", SHAPE(channels), x);
    ncnn_set(writer, 0, with->reduction == REDUCTION_MEAN);
    ncnn_set(writer, 4, 1);
    return y;
}

static void *write_reduce(Writer *writer, const Node *node) {
    Blob *y = add_global_pool(writer, node);
    if (y)
        return y;
    const Attributes *with = node->attributes;
    Frame frame = ncnn_frame(node);
    Blob *x = ncnn_framed_operand(writer, frame, 0);
    Axes axes = with->axes >> frame.skipped;
    Shape shape = x->shape;
    int64_t list[MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (axes_have(axes, axis)) {
            list[count++] = axis;
            shape.dims[axis] = dim_of(1);
        }
    }
    bool keeps_axes = with->keep_dims || count == shape.rank;
    y = ADD_LAYER(writer, "Reduction", shape_without(&shape, keeps_axes ? 0 : axes), x);
    ncnn_set(writer, 0, codes[with->reduction] - 1);
    ncnn_set(writer, 1, 0); // not all axes
    ncnn_set_integers(writer, 3, list, count);
    ncnn_set(writer, 4, keeps_axes);
    ncnn_set(writer, 5, 1); // the axes are meant as today's ncnn counts them
    return y;
}

static Verdict check_cumulative_sum(const Target *target, const Node *node) {
    return supported_if(!node->attributes->exclusive && !node->attributes->reverse, GAP_OTHER);
}

static void *write_cumulative_sum(Writer *writer, const Node *node) {
    Shape shape =
        ncnn_around(writer->context, value_shape(node_output(node)), node->attributes->axis);
    Blob *y = ncnn_apply(writer, "CumulativeSum", ncnn_operand(writer, 0, shape));
    ncnn_set(writer, 0, 1);
    return y;
}

const ExportRow ncnn_reduction_exports[] = {
    {OP_REDUCE, .write = write_reduce, check_reduce},
    {OP_CUMULATIVE_SUM, .write = write_cumulative_sum, check_cumulative_sum},
    {0},
};
