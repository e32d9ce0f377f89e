// Interval arithmetic over the graph.
#include "ops/ranges.h"

#include "build/builder.h"
#include "build/recurrence.h"

#include <float.h>
#include <math.h>

enum { MOST_VISITS = 256 };
// Larger constants are weights, whose range is rarely worth reading them for.
enum { MOST_FLOATS_READ = 1 << 16 };

static const RealRange any_real = {-INFINITY, INFINITY};

static RealRange range_of_element(Element element) {
    if (element_is_float(element))
        return any_real;
    return (RealRange){(double)element_lowest(element),
                       element == ELEMENT_UINT64 ? 0x1p64 : (double)element_highest(element), true};
}

bool range_fits(RealRange range, Element element) {
    if (!element_is_float(element))
        return range.is_whole && range.low >= (double)element_lowest(element) &&
               range.high <= (double)element_highest(element) && range.high < 0x1p63;
    double reach = element == ELEMENT_FLOAT64   ? 0x1p53
                   : element == ELEMENT_FLOAT32 ? 0x1p24
                   : element == ELEMENT_FLOAT16 ? 0x1p11
                                                : 0x1p8;
    return range.is_whole && range.low >= -reach && range.high <= reach;
}

static RealRange hull(RealRange a, RealRange b) {
    return (RealRange){fmin(a.low, b.low), fmax(a.high, b.high), a.is_whole && b.is_whole};
}

static RealRange overlap(RealRange a, RealRange b) {
    return (RealRange){fmax(a.low, b.low), fmin(a.high, b.high), a.is_whole || b.is_whole};
}

static double magnitude(RealRange range) {
    return fmax(fabs(range.low), fabs(range.high));
}

static RealRange sum(RealRange a, RealRange b) {
    return (RealRange){a.low + b.low, a.high + b.high, a.is_whole && b.is_whole};
}

static RealRange negation(RealRange a) {
    return (RealRange){-a.high, -a.low, a.is_whole};
}

static RealRange product(RealRange a, RealRange b) {
    const double factors[4][2] = {
        {a.low, b.low}, {a.low, b.high}, {a.high, b.low}, {a.high, b.high}};
    RealRange range = {INFINITY, -INFINITY, a.is_whole && b.is_whole};
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        double corner =
            factors[i][0] == 0 || factors[i][1] == 0 ? 0 : factors[i][0] * factors[i][1];
        range = hull(range, (RealRange){corner, corner, true});
    }
    return range;
}

static RealRange quotient(RealRange a, RealRange b, bool is_integer) {
    if (b.low > 0 || b.high < 0)
        return product(a, (RealRange){1 / b.high, 1 / b.low});
    return is_integer ? (RealRange){-magnitude(a), magnitude(a)} : any_real;
}

static RealRange rounded_outwards(RealRange a) {
    return (RealRange){floor(a.low), ceil(a.high), true};
}

static RealRange range_of_dim(Context *context, Dim dim) {
    Interval bounds = dim_range(context, dim);
    RealRange range = {(double)bounds.low, (double)bounds.high, true};
    // A symbol that was read from data and may be negative is no count of anything.
    if (dim_is_known(dim) || (dim_depends_on_data(context, dim) && bounds.low == INT64_MIN &&
                              dim_view(context, dim).kind == DIM_SYMBOL))
        return range;
    return overlap(range, (RealRange){-LARGEST_COUNT, LARGEST_COUNT, true});
}

static RealRange range_of_constant(const Value *value) {
    const Tensor *tensor = value->constant;
    if (element_is_float(tensor->element) && tensor_count(tensor) > MOST_FLOATS_READ)
        return any_real;
    if (tensor->encoded && element_is_integer(tensor->element))
        return (RealRange){(double)element_lowest(tensor->element),
                           (double)element_highest(tensor->element), true};
    Context *context = value->graph->context;
    Tensor reals = tensor_converted(context, tensor, ELEMENT_FLOAT64);
    RealRange range = {tensor_count(tensor) ? INFINITY : 0, tensor_count(tensor) ? -INFINITY : 0,
                       true};
    for (int64_t i = tensor_count(tensor); i-- > 0;) {
        double real = ((const double *)reals.data)[i];
        range = hull(range, (RealRange){real, real, real == floor(real)});
    }
    if (reals.buffer != tensor->buffer)
        buffer_discard(reals.buffer);
    return range;
}

static RealRange search(const Value *value, int *visits);

static RealRange operand(const Node *node, int index, int *visits) {
    return node_input(node, index) ? search(node_input(node, index), visits)
                                   : (RealRange){0, 0, true};
}

// Every bit of And, Or and Xor is one that an operand may have.
static RealRange bitwise(Operator op, RealRange a, RealRange b) {
    double top = exp2(ceil(log2(fmax(magnitude(a), magnitude(b)) + 1)));
    if (op == OP_AND && (a.low >= 0 || b.low >= 0))
        return (RealRange){0, fmin(a.low >= 0 ? a.high : INFINITY, b.low >= 0 ? b.high : INFINITY),
                           true};
    return (RealRange){a.low >= 0 && b.low >= 0 ? 0 : -top, top - 1, true};
}

// A NaN would make every comparison but one false, so only that answer is ever proved for floats.
static RealRange truth_of_comparison(Operator op, RealRange a, RealRange b) {
    bool may_be_less = a.low<b.high, may_be_greater = a.high> b.low;
    bool may_be_equal = a.low <= b.high && b.low <= a.high;
    bool holds_if_equal = op == OP_EQUAL || op == OP_LESS_EQUAL || op == OP_GREATER_EQUAL;
    bool may_hold = op == OP_NOT_EQUAL || (holds_if_equal && may_be_equal) ||
                    ((op == OP_LESS || op == OP_LESS_EQUAL) && may_be_less) ||
                    ((op == OP_GREATER || op == OP_GREATER_EQUAL) && may_be_greater);
    return (RealRange){0, may_hold, true};
}

static RealRange range_of_binary(const Node *node, int *visits) {
    RealRange a = operand(node, 0, visits), b = operand(node, 1, visits);
    bool is_whole = a.is_whole && b.is_whole;
    bool is_integer = !element_is_float(node_output(node)->type.element);
    double below = magnitude(b) - is_whole;
    if (operator_has(node->op, COMPARES))
        return truth_of_comparison(node->op, a, b);
    if (node->op == OP_OR && node_output(node)->type.element == ELEMENT_BOOL)
        return (RealRange){fmax(a.low, b.low), fmax(a.high, b.high), true};
    switch (node->op) {
    case OP_ADD:
        return sum(a, b);
    case OP_SUBTRACT:
        return sum(a, negation(b));
    case OP_MULTIPLY:
        return node_input(node, 0) == node_input(node, 1)
                   ? overlap(product(a, a), (RealRange){0, INFINITY})
                   : product(a, b);
    case OP_SQUARED_DIFFERENCE:
        a = sum(a, negation(b));
        return (RealRange){0, magnitude(a) * magnitude(a), is_whole};
    case OP_DIVIDE:
        return is_integer ? rounded_outwards(quotient(a, b, true)) : quotient(a, b, false);
    case OP_FLOOR_DIVIDE:
        return rounded_outwards(quotient(a, b, is_integer));
    case OP_REMAINDER:
        return (RealRange){fmax(fmin(a.low, 0), -below), fmin(fmax(a.high, 0), below), is_whole};
    case OP_FLOOR_MODULO:
        return (RealRange){b.low < 0 ? -below : 0, b.high > 0 ? below : 0, is_whole};
    case OP_MINIMUM:
        return (RealRange){fmin(a.low, b.low), fmin(a.high, b.high), is_whole};
    case OP_MAXIMUM:
        return (RealRange){fmax(a.low, b.low), fmax(a.high, b.high), is_whole};
    case OP_POWER:
        a.high = pow(fmax(magnitude(a), 1), fmax(b.high, 0));
        return is_integer ? (RealRange){a.low < 0 ? -a.high : 0, a.high, true} : any_real;
    case OP_AND:
    case OP_OR:
    case OP_XOR:
        return bitwise(node->op, a, b);
    case OP_SHIFT_LEFT:
        return b.low >= 0 ? product(a, (RealRange){0, exp2(b.high), true}) : any_real;
    case OP_SHIFT_RIGHT:
        return hull(a, (RealRange){a.low < 0 ? -1 : 0, 0, true});
    default:
        return any_real;
    }
}

static RealRange range_of_unary(const Node *node, int *visits) {
    static const RealRange fixed[OP_COUNT] = {[OP_SIGN] = {-1, 1, true},
                                              [OP_SIN] = {-1, 1},
                                              [OP_COS] = {-1, 1},
                                              [OP_TANH] = {-1, 1},
                                              [OP_ERF] = {-1, 1},
                                              [OP_SOFTSIGN] = {-1, 1},
                                              [OP_SIGMOID] = {0, 1},
                                              [OP_HARD_SIGMOID] = {0, 1},
                                              [OP_EXP] = {0, INFINITY},
                                              [OP_RSQRT] = {0, INFINITY},
                                              [OP_SOFTPLUS] = {0, INFINITY},
                                              [OP_SILU] = {-1, INFINITY},
                                              [OP_MISH] = {-1, INFINITY},
                                              [OP_GELU] = {-1, INFINITY},
                                              [OP_HARD_SWISH] = {-1, INFINITY}};
    if (fixed[node->op].high > 0)
        return fixed[node->op];
    const Attributes *with = node->attributes;
    RealRange a = operand(node, 0, visits);
    switch (node->op) {
    case OP_ABS:
        return (RealRange){fmax(fmax(a.low, -a.high), 0), magnitude(a), a.is_whole};
    case OP_NEGATE:
        return negation(a);
    case OP_NOT:
        a = sum(negation(a), (RealRange){-1, -1, true});
        return node_output(node)->type.element == ELEMENT_BOOL ? sum(a, (RealRange){2, 2, true})
                                                               : a;
    case OP_SQRT:
        return (RealRange){sqrt(fmax(a.low, 0)), sqrt(fmax(a.high, 0))};
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
        return rounded_outwards(a);
    case OP_CLIP:
        return (RealRange){
            fmin(fmax(a.low, with->low), with->high), fmin(fmax(a.high, with->low), with->high),
            a.is_whole && with->low == floor(with->low) && with->high == floor(with->high)};
    case OP_CAST:
        if (with->element == ELEMENT_BOOL)
            return (RealRange){a.low > 0 || a.high<0, magnitude(a)> 0, true};
        return element_is_float(with->element) ? a : (RealRange){trunc(a.low), trunc(a.high), true};
    case OP_DEQUANTIZE:
        return a;
    case OP_FAKE_QUANTIZE:
        return (RealRange){with->low, with->high};
    default:
        return any_real;
    }
}

// A sum of up to `count` terms.
static RealRange repeated(Context *context, RealRange term, Dim count) {
    return product(term, (RealRange){0, range_of_dim(context, count).high, true});
}

static RealRange range_of_reduction(const Node *node, int *visits) {
    Context *context = node->graph->context;
    const Shape *shape = value_shape(node_input(node, 0));
    Shape reduced = shape_without(shape, ~node->attributes->axes);
    Dim count = shape_count(context, &reduced);
    RealRange a = operand(node, 0, visits);
    switch (node->attributes->reduction) {
    case REDUCTION_SUM:
        return repeated(context, a, count);
    case REDUCTION_MEAN:
        return (RealRange){fmin(a.low, 0), fmax(a.high, 0)};
    case REDUCTION_PRODUCT:
        return magnitude(a) <= 1 ? (RealRange){a.low < 0 ? -1 : 0, 1, a.is_whole} : any_real;
    case REDUCTION_MAXIMUM:
    case REDUCTION_MINIMUM:
        return a;
    case REDUCTION_L2:
        return (RealRange){0, INFINITY};
    default:
        return any_real;
    }
}

static RealRange positions_below(Context *context, Dim size) {
    return (RealRange){0, fmax(range_of_dim(context, size).high - 1, 0), true};
}

// The operands from `first` up to, but without, `end`.
static RealRange hull_of_operands(const Node *node, int first, int end, int *visits) {
    RealRange range = operand(node, first, visits);
    for (int i = first + 1; i < end; i++)
        range = hull(range, operand(node, i, visits));
    return range;
}

static RealRange range_of_sizes(const Node *node) {
    DimList dims = node->attributes->dims;
    RealRange range = {dims.count ? INFINITY : 0, dims.count ? -INFINITY : 0, true};
    for (int i = 0; i < dims.count; i++)
        range = hull(range, range_of_dim(node->graph->context, dims.items[i]));
    return range;
}

static RealRange range_of_result(const Value *value, int *visits) {
    const Node *node = value->producer;
    Context *context = node->graph->context;
    const Attributes *with = node->attributes;
    const Value *x = node_input(node, 0);
    switch (node->op) {
    case OP_SIZES:
        return range_of_sizes(node);
    case OP_READ_SIZES:
        return operand(node, 0, visits);
    case OP_RANDOM: // no generator's normal numbers reach further
        return with->normal ? (RealRange){-16, 16} : (RealRange){0, 1};
    case OP_RANGE:
        return sum(operand(node, 0, visits),
                   repeated(context, operand(node, 1, visits), with->count));
    case OP_CONCAT:
    case OP_PAD:
        return hull_of_operands(node, 0, node->input_count, visits);
    case OP_SELECT:
    case OP_ONE_HOT:
        return hull_of_operands(node, 1, 3, visits);
    case OP_SCATTER:
    case OP_SCATTER_ELEMENTS:
    case OP_SCATTER_ND:
        if (with->reduction == REDUCTION_SUM)
            return sum(operand(node, 0, visits),
                       repeated(context, operand(node, 2, visits),
                                shape_count(context, value_shape(node_input(node, 2)))));
        return with->reduction == REDUCTION_PRODUCT
                   ? any_real
                   : hull(operand(node, 0, visits), operand(node, 2, visits));
    case OP_REDUCE:
        return range_of_reduction(node, visits);
    case OP_CUMULATIVE_SUM:
        return repeated(context, operand(node, 0, visits), value_dim(x, with->axis));
    case OP_MATMUL:
        return repeated(context, product(operand(node, 0, visits), operand(node, 1, visits)),
                        value_dim(x, with->transpose_a ? -2 : -1));
    case OP_TOP_K:
    case OP_ARG_REDUCE:
        return node->op == OP_TOP_K && value == node_output(node)
                   ? operand(node, 0, visits)
                   : positions_below(context, value_dim(x, with->axis));
    case OP_NON_ZERO:
    case OP_ARG_MAX_POOL:
    case OP_NON_MAX_SUPPRESSION:
        return positions_below(context, shape_count(context, value_shape(x)));
    case OP_SOFTMAX:
        return (RealRange){0, 1};
    case OP_L2_NORMALIZE:
        return (RealRange){-1, 1};
    case OP_POOL:
    case OP_RESIZE:
        if (with->interpolation == INTERPOLATION_CUBIC)
            return any_real;
        return hull(operand(node, 0, visits), (RealRange){0, 0});
    default:
        if (operator_has(node->op, COPIES))
            return operand(node, 0, visits);
        if (!operator_has(node->op, ELEMENTWISE))
            return any_real;
        return (node->input_count == 1 ? range_of_unary : range_of_binary)(node, visits);
    }
}

static RealRange search(const Value *value, int *visits) {
    Element element = value->type.element;
    RealRange whole = range_of_element(element);
    if (value->type.quantization)
        return quantization_range(value->type.quantization);
    if (value->range)
        return *value->range;
    if (value_is_input(value) || ++*visits > MOST_VISITS)
        return whole;
    RealRange range = value->constant ? range_of_constant(value) : range_of_result(value, visits);
    if (value->constant) // so that it is read only once
        ((Value *)value)->range = COPY_ARRAY(value->graph->context->arena, RealRange, &range, 1);
    if (element_is_float(element))
        return isnan(range.low) || isnan(range.high) ? any_real : range;
    // An integer that may leave its element's range wraps to anywhere in it.
    return range.low >= whole.low && range.high <= whole.high ? overlap(range, whole) : whole;
}

RealRange value_range(const Value *value) {
    return search(value, &(int){0});
}

bool node_indexes_with(const Node *node, int index, Dim *size) {
    bool has_axis = node->op == OP_GATHER || node->op == OP_GATHER_ELEMENTS ||
                    node->op == OP_SCATTER || node->op == OP_SCATTER_ELEMENTS;
    bool has_tuples = node->op == OP_GATHER_ND || node->op == OP_SCATTER_ND;
    bool is_length = (node->op == OP_REVERSE_SEQUENCE && index == 1) ||
                     (operator_takes(node->op, ATTRIBUTE_direction) && index == RNN_LENGTHS);
    if (!is_length && !((has_axis || has_tuples) && index == 1))
        return false;
    const Value *x = node_input(node, 0);
    *size = has_axis ? value_dim(x, node->attributes->axis)
                     : shape_count(x->graph->context, value_shape(x));
    return true;
}

bool node_takes_as_mask(const Node *node, int index) {
    double one = 0, zero = 1;
    if (node->op == OP_CAST)
        return node->attributes->element == ELEMENT_BOOL;
    if (node->op == OP_EQUAL || node->op == OP_NOT_EQUAL)
        return value_is_uniform(node_input(node, !index), &zero) && zero == 0;
    return node->op == OP_SUBTRACT && index == 1 && value_is_uniform(node_input(node, 0), &one) &&
           one == 1;
}

static void note(Value *value, RealRange range) {
    if (element_is_integer(value->type.element) && !value->type.quantization && !value->constant)
        value->range = COPY_ARRAY(value->graph->context->arena, RealRange,
                                  (RealRange[]){overlap(range, value_range(value))}, 1);
}

// Whether every number of operand 0 is in the result, as it was.
static bool keeps_all_numbers(const Node *node) {
    static const bool keeps[OP_COUNT] = {[OP_RESHAPE] = true,
                                         [OP_TRANSPOSE] = true,
                                         [OP_EXPAND] = true,
                                         [OP_TILE] = true,
                                         [OP_IDENTITY] = true};
    return keeps[node->op] ||
           (node->op == OP_CAST &&
            element_holds(node->attributes->element, node_input(node, 0)->type.element));
}

// Shorter integers could wrap around into any range.
static bool adds_constant(const Use *use) {
    const Tensor *term = node_input(use->node, use == use->node->inputs)->constant;
    return term && tensor_count(term) && term->element == ELEMENT_INT64;
}

// What the value's users require of it, since the model fails otherwise.
static RealRange required_range(const Value *value, int *visits) {
    RealRange range = any_real;
    FOR_EACH_USE (use, value) {
        const Node *user = use->node;
        Dim size;
        if (++*visits > MOST_VISITS)
            break;
        if (node_indexes_with(user, (int)(use - user->inputs), &size)) {
            double reach = range_of_dim(value->graph->context, size).high;
            range = overlap(range, (RealRange){user->attributes->wraps ? -reach : 0, reach});
        } else if (keeps_all_numbers(user)) {
            range = overlap(range, required_range(node_output(user), visits));
        } else if (user->op == OP_ADD && adds_constant(use)) {
            RealRange sum = required_range(node_output(user), visits);
            RealRange term = value_range(node_input(user, use == user->inputs));
            range = overlap(range, (RealRange){sum.low - term.high, sum.high - term.low});
        } else if (user->op == OP_CAST && element_is_integer(user->attributes->element)) {
            // A model that indexes with fewer bits has itself taken them to be enough.
            RealRange narrower = required_range(node_output(user), visits);
            range = isfinite(narrower.high) ? overlap(range, narrower) : range;
        }
    }
    return range;
}

typedef struct {
    bool is_taken_as_mask, is_computed_with;
    int visits;
} MaskUse;

// A mask is moved, cast, compared and counted, and nothing else is computed from its integers.
static void study_mask(const Value *value, MaskUse *found) {
    FOR_EACH_USE (use, value) {
        const Node *user = use->node;
        int index = (int)(use - user->inputs);
        bool passes_on = user->op == OP_CAST || (operator_has(user->op, COPIES) && index == 0);
        bool counts = user->op == OP_REDUCE || user->op == OP_CUMULATIVE_SUM;
        if (node_takes_as_mask(user, index))
            found->is_taken_as_mask = true;
        else if (passes_on && ++found->visits <= MOST_VISITS)
            study_mask(node_output(user), found);
        else if (!counts && !operator_has(user->op, COMPARES) && user->op != OP_RESULT)
            found->is_computed_with |= element_is_integer(value->type.element);
    }
}

static bool is_mask(const Value *input) {
    MaskUse found = {0};
    study_mask(input, &found);
    return found.is_taken_as_mask && !found.is_computed_with;
}

static void note_nodes(Graph *graph);

// A carried value that each round moves by at most 1 is a counter.
static RealRange range_of_carried(const Node *loop, int index) {
    const Value *carried = loop->graphs[0]->inputs.items[index];
    const Node *step = value_made_by(graph_output(loop->graphs[0], index + 1), OP_ADD);
    double amount = 0;
    if (!step || node_input(step, 0) != carried ||
        !value_is_uniform(node_input(step, 1), &amount) || fabs(amount) > 1)
        return any_real;
    return sum(value_range(node_input(loop, index + 1)),
               product((RealRange){amount, amount}, (RealRange){0, LARGEST_COUNT}));
}

static void note_subgraphs(Node *node) {
    int carried = node->op == OP_LOOP ? node->output_count : 0;
    for (int i = 0; i < MAX_SUBGRAPHS && node->graphs[i]; i++) {
        for (int j = 0; j < (int)node->graphs[i]->inputs.count; j++)
            note(node->graphs[i]->inputs.items[j],
                 j < carried ? range_of_carried(node, j) : value_range(node_input(node, j + 1)));
        note_nodes(node->graphs[i]);
    }
    for (int i = 0; i < node->output_count; i++) {
        const Value *first = graph_output(node->graphs[0], i + (carried > 0));
        const Value *second = carried ? node_input(node, i + 1) : graph_output(node->graphs[1], i);
        note(node->outputs[i], hull(value_range(first), value_range(second)));
    }
}

static void note_nodes(Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        if (node->graphs[0])
            note_subgraphs(node);
        FOR_EACH_RESULT (result, node)
            if (element_is_integer(result->type.element))
                note(result, required_range(result, &(int){0}));
    }
}

void graph_note_ranges(Graph *graph, bool trusts_masks) {
    FOR_EACH (Value *, input, graph->inputs) {
        if (element_is_integer(input->type.element))
            note(input, trusts_masks && is_mask(input) ? (RealRange){0, 1}
                                                       : required_range(input, &(int){0}));
    }
    note_nodes(graph);
}

static bool is_positive(const Value *value) {
    return value_range(value).low > 0;
}

// Whether finite operands give a finite result, short of overflowing.
static bool stays_finite(const Node *node) {
    const Value *x = node_input(node, 0), *y = node_input(node, 1);
    switch (node->op) {
    case OP_DIVIDE:
    case OP_REMAINDER:
    case OP_FLOOR_DIVIDE:
    case OP_FLOOR_MODULO:
        return is_positive(y) || value_range(y).high < 0;
    case OP_LOG:
    case OP_RSQRT:
        return is_positive(x);
    case OP_SQRT:
        return value_range(x).low >= 0;
    case OP_CAST:
        return element_bits(node->attributes->element) > 16;
    default:
        if (operator_takes(node->op, ATTRIBUTE_epsilon))
            return node->attributes->epsilon > 0;
        return !operator_has(node->op, SINGULAR) && !operator_has(node->op, OPAQUE);
    }
}

typedef struct {
    bool trusts_inputs;
    const Value *shared;
    int visits;
} FiniteSearch;

static bool search_finite(const Value *value, FiniteSearch *found) {
    if (!value || !element_is_float(value->type.element))
        return true;
    if (value->constant)
        return tensor_count(value->constant) > MOST_FLOATS_READ ||
               isfinite(magnitude(value_range(value)));
    const Node *node = value->producer;
    if (!node)
        return found->trusts_inputs;
    if (operator_has(node->op, WEIGHTED) &&
        (!found->shared || node_input(node, 0) == found->shared))
        return true;
    bool is_finite = ++found->visits <= MOST_VISITS && stays_finite(node);
    for (int i = 0; is_finite && i < node->input_count; i++)
        is_finite = search_finite(node_input(node, i), found);
    return is_finite;
}

bool value_is_finite(const Value *value, bool trusts_inputs, const Value *shared) {
    return search_finite(value, &(FiniteSearch){trusts_inputs, shared});
}

static bool search_step(const Value *value, int *visits) {
    static const bool passes_on[OP_COUNT] = {
        [OP_ADD] = true,     [OP_SUBTRACT] = true, [OP_MULTIPLY] = true, [OP_DIVIDE] = true,
        [OP_NEGATE] = true,  [OP_ABS] = true,      [OP_CLIP] = true,     [OP_MINIMUM] = true,
        [OP_MAXIMUM] = true, [OP_SELECT] = true,   [OP_CAST] = true};
    enum { FARTHEST = 32 };
    FOR_EACH_USE (use, value) {
        const Node *user = use->node;
        if (++*visits > FARTHEST)
            return false;
        if (operator_has(user->op, JUMPS) || operator_has(user->op, COMPARES) ||
            (user->op == OP_CAST && !element_is_float(user->attributes->element)))
            return true;
        if ((passes_on[user->op] || operator_has(user->op, COPIES)) &&
            search_step(node_output(user), visits))
            return true;
    }
    return false;
}

bool value_meets_step(const Value *value) {
    return search_step(value, &(int){0});
}

bool cast_can_be_skipped(const Node *cast, Element next) {
    const Value *original = node_input(cast, 0);
    Element element = node_output(cast)->type.element;
    return (cast->attributes->incidental && original->type.element == next) ||
           element_holds(element, original->type.element) ||
           (element_is_integer(element) && range_fits(value_range(original), element));
}
