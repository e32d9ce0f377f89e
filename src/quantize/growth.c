#include "quantize/growth.h"

#include "build/builder.h"
#include "ir/state.h"

#include <math.h>

bool node_is_bounded(const Node *node) {
    return operator_has(node->op, BOUNDED) || node_output(node)->type.element == ELEMENT_BOOL;
}

bool node_is_arithmetic(const Node *node) {
    return operators[node->op].traits & (ELEMENTWISE | COPIES);
}

bool node_rounds(const Node *node) {
    return node->op == OP_FLOOR || node->op == OP_CEIL || node->op == OP_ROUND ||
           node->op == OP_FLOOR_DIVIDE;
}

typedef struct {
    double *growths;
    bool *is_rounded; // it follows from a rounded value by arithmetic alone
} Analysis;

static double growth_of(const Analysis *analysis, const Node *node, int index) {
    const Value *operand = node_input(node, index);
    return operand ? analysis->growths[operand->id] : 0;
}

// 1 if any of the axes is free.
static double along(const Value *value, Axes axes) {
    for (int axis = 0; axis < value_rank(value); axis++)
        if (axes_have(axes, axis) && !dim_is_known(value_dim(value, axis)))
            return 1;
    return 0;
}

static double largest_growth(const Analysis *analysis, const Node *node, int first) {
    double largest = growth_of(analysis, node, first);
    for (int i = first + 1; i < node->input_count; i++)
        if (node_input(node, i))
            largest = fmax(largest, growth_of(analysis, node, i));
    return largest;
}

// x - floor(x) is small, however large x is.
static bool takes_fraction(const Analysis *analysis, const Node *node) {
    const Value *a = node_input(node, 0), *b = node_input(node, 1);
    return growth_of(analysis, node, 0) > 0 && growth_of(analysis, node, 1) > 0 &&
           (analysis->is_rounded[a->id] || analysis->is_rounded[b->id]);
}

static double reduced_growth(const Node *node, double first) {
    Reduction reduction = node->attributes->reduction;
    double free = along(node_input(node, 0), node->attributes->axes);
    bool adds = reduction == REDUCTION_SUM;
    return first + (adds ? free : reduction == REDUCTION_L2 ? free / 2 : 0);
}

static double result_growth(const Analysis *analysis, const Node *node) {
    const Attributes *attributes = node->attributes;
    const Value *x = node_input(node, 0);
    double first = growth_of(analysis, node, 0), second = growth_of(analysis, node, 1), power = 1;
    switch (node->op) {
    case OP_SIZES:
    case OP_NON_ZERO:
        return 1;
    case OP_RANGE:
        return fmax(first, second + !dim_is_known(attributes->count));
    case OP_ARG_REDUCE:
        return along(x, AXIS(attributes->axis));
    case OP_CUMULATIVE_SUM:
        return first + along(x, AXIS(attributes->axis));
    case OP_REDUCE:
        return reduced_growth(node, first);
    case OP_SOFTMAX:
        return -along(x, attributes->axes);
    case OP_MATMUL:
        return first + second + along(x, AXIS(value_rank(x) - 1 - attributes->transpose_a));
    case OP_MULTIPLY:
        return first + second;
    case OP_DIVIDE:
    case OP_FLOOR_DIVIDE:
        return first - second;
    case OP_REMAINDER:
    case OP_FLOOR_MODULO:
        return second;
    case OP_SQRT:
        return first / 2;
    case OP_RSQRT:
        return -first / 2;
    case OP_POWER:
        return value_is_uniform(node_input(node, 1), &power) ? first * power : fmax(first, second);
    case OP_SUBTRACT:
        return takes_fraction(analysis, node) ? 0 : fmax(first, second);
    case OP_CLIP:
        return isfinite(attributes->high - attributes->low) ? 0 : first;
    case OP_ATTENTION:
        return growth_of(analysis, node, 2);
    case OP_GATHER:
    case OP_GATHER_ELEMENTS:
    case OP_GATHER_ND:
    case OP_REVERSE_SEQUENCE:
    case OP_GRID_SAMPLE:
    case OP_ROI_ALIGN:
    case OP_ROI_POOL:
        return first;
    case OP_SCATTER:
    case OP_SCATTER_ELEMENTS:
    case OP_SCATTER_ND:
        return fmax(first, growth_of(analysis, node, 2));
    default:
        return node_is_bounded(node) || operator_has(node->op, OPAQUE)
                   ? 0
                   : largest_growth(analysis, node, node->op == OP_SELECT);
    }
}

// Whether `value` is `total` and more, through so many nodes at most.
static bool adds_to(const Value *value, const Value *total, bool has_added, int steps_left) {
    const Node *node = value->producer;
    if (!node || !steps_left)
        return value == total && has_added;
    bool adds = node->op == OP_ADD || node->op == OP_SUBTRACT;
    bool passes = node->op == OP_RESHAPE || node->op == OP_TRANSPOSE || node->op == OP_IDENTITY ||
                  node->op == OP_SELECT;
    for (int i = 0; (adds || passes) && i < node->input_count; i++)
        if (adds_to(node_input(node, i), total, has_added || adds, steps_left - 1))
            return true;
    return false;
}

const double *graph_growths(Arena *arena, const Graph *graph) {
    enum { LONGEST_SUM = 6 };
    Analysis analysis = {NEW_ARRAY(arena, double, graph->value_count),
                         NEW_ARRAY(arena, bool, graph->value_count)};
    // The number of calls is a free size too.
    for (size_t i = 0; i < graph->state.count; i++)
        analysis.growths[state_before(graph, i)->id] =
            adds_to(state_after(graph, i), state_before(graph, i), false, LONGEST_SUM);
    FOR_EACH_NODE (node, graph) {
        bool is_rounded =
            node_rounds(node) ||
            (node->op == OP_CAST && element_is_float(node_input(node, 0)->type.element));
        for (int i = 0; node_is_arithmetic(node) && i < node->input_count; i++)
            is_rounded |= node_input(node, i) && analysis.is_rounded[node_input(node, i)->id];
        double growth = result_growth(&analysis, node);
        FOR_EACH_RESULT (result, node) {
            analysis.growths[result->id] = growth;
            analysis.is_rounded[result->id] = is_rounded && growth > 0;
        }
    }
    return analysis.growths;
}
