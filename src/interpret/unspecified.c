#include "interpret/unspecified.h"

#include <math.h>

// Blocks of a constant length are what compilers make vectors of.
enum { BLOCK = 64 };

static bool block_has_nan(const float *reals) {
    int count = 0;
    for (int i = 0; i < BLOCK; i++)
        count += reals[i] != reals[i];
    return count;
}

// Whether every number lies strictly between the bounds, or is at least no NaN if they are NaN.
static bool lies_within(Context *context, const Tensor *tensor, double low, double high) {
    Element element = tensor->element == ELEMENT_FLOAT64 ? ELEMENT_FLOAT64 : ELEMENT_FLOAT32;
    Tensor dense = tensor_converted(context, tensor, element);
    bool is_outside = false;
    int64_t i = tensor_count(&dense);
    for (; element == ELEMENT_FLOAT32 && isnan(low) && i >= BLOCK; i -= BLOCK)
        is_outside |= block_has_nan((const float *)dense.data + i - BLOCK);
    while (i-- > 0) {
        double real = element == ELEMENT_FLOAT64 ? ((const double *)dense.data)[i]
                                                 : ((const float *)dense.data)[i];
        is_outside |= isnan(real) | (real <= low) | (real >= high);
    }
    if (dense.buffer != tensor->buffer)
        buffer_discard(dense.buffer);
    return !is_outside;
}

static bool orders_its_operands(const Node *node) {
    Reduction reduction = node->attributes->reduction;
    return operator_has(node->op, ORDERS) || reduction == REDUCTION_MAXIMUM ||
           reduction == REDUCTION_MINIMUM;
}

bool node_is_unspecified_on(const Node *node, const Tensor *const *operands) {
    Reduction reduction = node->attributes->reduction;
    if ((node->op == OP_POOL || node->op == OP_REDUCE) && !tensor_count(operands[0]))
        return reduction != REDUCTION_SUM && reduction != REDUCTION_PRODUCT;
    // Whether a weight of zero is multiplied out decides between an infinity and NaN.
    if (node->op == OP_RESIZE && node->attributes->interpolation != INTERPOLATION_NEAREST)
        return !lies_within(node->graph->context, operands[0], -INFINITY, INFINITY);
    Element result = node_output(node)->type.element;
    bool truncates = node->op == OP_CAST && element_is_integer(result);
    double low = truncates ? (double)element_lowest(result) - 1 : NAN;
    double high = truncates ? (double)element_highest(result) + 1 : NAN;
    for (int i = 0; i < node->input_count && (truncates || orders_its_operands(node)); i++)
        if (operands[i] && element_is_float(operands[i]->element) &&
            !lies_within(node->graph->context, operands[i], low, high))
            return true;
    return false;
}
