#include "passes/legalize/narrowing.h"

#include "base/tally.h"
#include "ops/ranges.h"

#include <float.h>
#include <math.h>

enum { MOST_VISITS = 256 };

// Whether the node's results are among its operands' numbers, or are positions or truths.
static bool only_picks(const Node *node) {
    const Attributes *with = node->attributes;
    bool scatters = operator_scatters(node->op);
    return operators[node->op].traits & (PICKS | COPIES | COMPARES) ||
           with->reduction == REDUCTION_MAXIMUM || with->reduction == REDUCTION_MINIMUM ||
           (scatters && with->reduction == REDUCTION_NONE) ||
           (node->op == OP_RESIZE && with->interpolation == INTERPOLATION_NEAREST);
}

// Whether the low bits of the result follow from those of this operand.
static bool keeps_low_bits(const Node *node, int index) {
    static const bool keeps[OP_COUNT] = {
        [OP_ADD] = true,    [OP_SUBTRACT] = true, [OP_MULTIPLY] = true, [OP_NEGATE] = true,
        [OP_AND] = true,    [OP_OR] = true,       [OP_XOR] = true,      [OP_NOT] = true,
        [OP_SELECT] = true, [OP_RANGE] = true,    [OP_MATMUL] = true,   [OP_DENSE] = true,
        [OP_EINSUM] = true, [OP_CONCAT] = true,   [OP_PAD] = true,      [OP_CUMULATIVE_SUM] = true};
    Reduction reduction = node->attributes->reduction;
    if (node->op == OP_REDUCE)
        return reduction == REDUCTION_SUM || reduction == REDUCTION_PRODUCT;
    if (node->op == OP_CAST)
        return element_is_integer(node->attributes->element);
    return keeps[node->op] ||
           (index == 0 && (node->op == OP_SHIFT_LEFT || operator_has(node->op, COPIES)));
}

static bool low_bits_suffice(const Value *value, int bits, int *visits);

static bool needs_only_low_bits(const Node *node, int index, int bits, int *visits) {
    Dim size;
    if (node_indexes_with(node, index, &size))
        return bits >= 32;
    bool suffices = keeps_low_bits(node, index);
    for (int i = 0; suffices && i < node->output_count; i++)
        suffices = low_bits_suffice(node->outputs[i], bits, visits);
    return suffices;
}

// Low bits are all that there is to a number that is known to fit in them.
static bool low_bits_suffice(const Value *value, int bits, int *visits) {
    if (element_bits(value->type.element) <= bits)
        return true;
    FOR_EACH_USE (use, value)
        if (++*visits > MOST_VISITS ||
            !needs_only_low_bits(use->node, (int)(use - use->node->inputs), bits, visits))
            return false;
    return true;
}

static bool has_element(const Value *value, Element element) {
    return value && value->type.element == element && !value->type.quantization;
}

// Whether an operand of Minimum or Maximum is a constant that can be clipped to `element` without
// changing the result, as a bound that stands for "no limit" can.
static bool is_idle_bound(const Node *node, int index, Element element) {
    const Value *bound = node_input(node, index);
    if (!bound->constant || element_is_float(element))
        return false;
    return (node->op == OP_MINIMUM && value_range(bound).low >= (double)element_lowest(element)) ||
           (node->op == OP_MAXIMUM && value_range(bound).high <= (double)element_highest(element));
}

// Rounding keeps the order of numbers. So comparing any integer with one that is exact as a float,
// and whose neighbours are too, comes out the same.
static bool compares_with_small(const Node *node, Element element) {
    bool has_small = false;
    for (int i = 0; i < 2 && operator_has(node->op, COMPARES) && element_is_float(element); i++) {
        RealRange range = value_range(node_input(node, i));
        has_small |= range_fits((RealRange){range.low - 1, range.high + 1, true}, element);
    }
    return has_small;
}

static bool integers_narrow(const Node *node, Element lacking, Element element) {
    if (compares_with_small(node, element))
        return true;
    bool is_modular = !element_is_float(element);
    bool operands_fit = true, results_fit = true;
    for (int i = 0; i < node->input_count; i++) {
        Dim size;
        if (!has_element(node_input(node, i), lacking) || node_indexes_with(node, i, &size))
            continue;
        operands_fit &= range_fits(value_range(node_input(node, i)), element) ||
                        is_idle_bound(node, i, element);
        is_modular &= keeps_low_bits(node, i);
    }
    bool needs_high_bits = false;
    FOR_EACH_RESULT (result, node) {
        bool fits = range_fits(value_range(result), element);
        // A float doesn't wrap, and a result that fills its element may have.
        if (element_is_float(element))
            fits &= value_range(result).low > (double)element_lowest(lacking) ||
                    value_range(result).high < (double)element_highest(lacking);
        if (!has_element(result, lacking) || fits)
            continue;
        results_fit = false;
        needs_high_bits |= !low_bits_suffice(result, element_bits(element), &(int){0});
    }
    if (is_modular && !needs_high_bits)
        return true;
    if (node->op == OP_RESIZE && !only_picks(node)) // its decomposition rounds, and a Cast doesn't
        return false;
    return operands_fit && (results_fit || only_picks(node));
}

// Whether a float64 holds only numbers that float32 has too.
static bool is_single(const Value *value, int *visits) {
    const Node *node = value->producer;
    if (value->constant) {
        bool is_exact = true;
        for (int64_t i = tensor_count(value->constant); is_exact && i-- > 0;) {
            double real = tensor_real(value->constant, i);
            is_exact = !isfinite(real) || (fabs(real) <= FLT_MAX && (float)real == real);
        }
        return is_exact;
    }
    if (!node || ++*visits > MOST_VISITS)
        return false;
    if (range_fits(value_range(value), ELEMENT_FLOAT32))
        return true;
    if (node->op == OP_CAST)
        return element_holds(ELEMENT_FLOAT32, node_input(node, 0)->type.element);
    bool is_exact = only_picks(node) || node->op == OP_ABS || node->op == OP_NEGATE;
    for (int i = 0; is_exact && i < node->input_count; i++)
        is_exact = !has_element(node_input(node, i), ELEMENT_FLOAT64) ||
                   is_single(node_input(node, i), visits);
    return is_exact;
}

// Whether all that becomes of a float64 is to be rounded to float32 or less.
static bool ends_as_single(const Value *value, int *visits) {
    FOR_EACH_USE (use, value) {
        const Node *user = use->node;
        bool ends = user->op == OP_CAST && element_is_float(user->attributes->element);
        for (int i = 0; !ends && i < user->output_count; i++)
            if (!operator_has(user->op, COPIES) || ++*visits > MOST_VISITS ||
                !ends_as_single(user->outputs[i], visits))
                return false;
        if (user->op == OP_RESULT)
            return false;
    }
    return true;
}

// Each of these adds a rounding step to its operands' relative error, and can't cancel.
static bool only_scales(const Node *node) {
    return node->op == OP_MULTIPLY || node->op == OP_DIVIDE || node->op == OP_SQRT ||
           node->op == OP_RSQRT || node->op == OP_RESHAPE || node->op == OP_IDENTITY;
}

// Whether a float64 is such a function of sizes and moderate constants as Python's 1 /
// sqrt(length).
static bool is_scale_of_sizes(const Value *value, int *visits) {
    enum { MOST_STEPS = 8 };
    const Node *node = value->producer;
    double real = 0;
    if (value_is_uniform(value, &real))
        return fabs(real) > 0x1p-16 && fabs(real) < 0x1p16;
    if (!node || ++*visits > MOST_STEPS)
        return false;
    bool is_scale = node->op == OP_SIZES || only_scales(node) ||
                    (node->op == OP_CAST && element_is_float(node->attributes->element));
    for (int i = 0; is_scale && i < node->input_count; i++)
        is_scale = is_scale_of_sizes(node_input(node, i), visits);
    return is_scale;
}

// Whether it stays such a function until it becomes a float32 that meets no step.
static bool ends_as_scale(const Value *value) {
    bool ends = is_scale_of_sizes(value, &(int){0});
    FOR_EACH_USE (use, value) {
        const Node *user = use->node;
        if (user->op == OP_CAST)
            ends = ends && element_is_float(user->attributes->element) &&
                   !value_meets_step(node_output(user));
        else
            ends = ends && only_scales(user) && ends_as_scale(node_output(user));
    }
    return ends;
}

static bool floats_narrow(const Node *node) {
    if (has_element(node_output(node), ELEMENT_FLOAT64) && ends_as_scale(node_output(node)))
        return true;
    bool from_singles = true, to_singles = true, is_exact = true;
    FOR_EACH_OPERAND (operand, node)
        if (has_element(operand, ELEMENT_FLOAT64))
            from_singles = from_singles && is_single(operand, &(int){0});
    FOR_EACH_RESULT (result, node) {
        if (!has_element(result, ELEMENT_FLOAT64))
            continue;
        to_singles = to_singles && ends_as_single(result, &(int){0});
        is_exact = is_exact && is_single(result, &(int){0});
    }
    if (node->op == OP_CAST && element_is_float(node->attributes->element))
        return to_singles || is_exact;
    // A long sum is made in float64 precisely because float32 would lose its small terms.
    bool is_one_step = operator_has(node->op, ELEMENTWISE);
    return (operator_has(node->op, COPIES) && to_singles) ||
           (from_singles && (is_exact || (is_one_step && to_singles)));
}

bool narrowing_is_harmless(const Node *node, Element lacking, Element element) {
    if (lacking == ELEMENT_BOOL ||
        (element_is_float(lacking) == element_is_float(element) && element_holds(element, lacking)))
        return true;
    return element_is_float(lacking) ? floats_narrow(node)
                                     : integers_narrow(node, lacking, element);
}

bool narrowing_is_possible(const Node *node, Element lacking, Element element) {
    if (element_bits(lacking) != 64 || element_bits(element) != 32 ||
        element_is_float(lacking) != element_is_float(element))
        return false;
    for (int i = 0; i < node->input_count && !element_is_float(lacking); i++) {
        const Value *operand = node_input(node, i);
        if (has_element(operand, lacking) && operand->constant &&
            !range_fits(value_range(operand), element) && !is_idle_bound(node, i, element))
            return false;
    }
    return true;
}

bool narrowing_is_granted(Context *context, const Target *target, Element lacking,
                          Element element) {
    target->narrowing->is_needed = true;
    if (target->narrowing->is_allowed)
        notice(context, "as --narrow allows, some %s is computed in %s", element_name(lacking),
               element_name(element));
    return target->narrowing->is_allowed;
}

typedef struct {
    const Target *target;
    Tally tally;
    bool needs_more; // than --narrow
} Survey;

// Whether the node does something that the same node on narrow tensors might not.
static bool is_at_risk(const Node *node, Element lacking, Element element) {
    bool has_lacking = false;
    FOR_EACH_VALUE (value, node)
        has_lacking |= has_element(value, lacking);
    // A subgraph's own nodes answer for it, and sizes have 32 bits there anyway.
    return has_lacking && !node->graphs[0] && node->op != OP_READ_SIZES && node->op != OP_FAIL &&
           !narrowing_is_harmless(node, lacking, element);
}

static void survey_graph(Graph *graph, void *user) {
    static const Element pairs[][2] = {{ELEMENT_FLOAT64, ELEMENT_FLOAT32},
                                       {ELEMENT_INT64, ELEMENT_INT32},
                                       {ELEMENT_UINT64, ELEMENT_INT32},
                                       {ELEMENT_UINT32, ELEMENT_INT32}};
    Survey *survey = user;
    FOR_EACH_NODE (node, graph) {
        for (size_t i = 0; i < COUNT_OF(pairs); i++) {
            Element lacking = pairs[i][0], element = pairs[i][1];
            if (!is_at_risk(node, lacking, element))
                continue;
            bool is_possible = narrowing_is_possible(node, lacking, element);
            if (is_possible &&
                narrowing_is_granted(graph->context, survey->target, lacking, element))
                continue;
            survey->needs_more |= !is_possible;
            tally_add(graph->context, &survey->tally,
                      string_format(graph->context->arena, "%s of %s", operators[node->op].name,
                                    element_name(lacking)),
                      node_name(node));
        }
    }
}

// An input that nothing is computed from, such as a length or a setting, can be narrowed in the
// interface, where the caller sees it.
static bool is_only_looked_at(const Value *value, int *visits) {
    FOR_EACH_USE (use, value) {
        const Node *user = use->node;
        bool passes_on = operator_has(user->op, COPIES) || user->op == OP_MINIMUM;
        bool looks = operator_has(user->op, COMPARES) || user->op == OP_CAST ||
                     user->op == OP_READ_SIZES || user->op == OP_ONE_HOT || user->graphs[0];
        Dim size;
        if (looks || node_indexes_with(user, (int)(use - user->inputs), &size))
            continue;
        for (int i = 0; i < MAXIMUM(user->output_count, 1); i++)
            if (!passes_on || ++*visits > MOST_VISITS ||
                !is_only_looked_at(user->outputs[i], visits))
                return false;
    }
    return true;
}

void graph_require_narrowable(Graph *graph, const Target *target) {
    static const RealRange int32 = {INT32_MIN, INT32_MAX, true};
    Context *context = graph->context;
    FOR_EACH (Value *, input, graph->inputs) {
        if (has_element(input, ELEMENT_INT64) && is_only_looked_at(input, &(int){0}))
            input->range = &int32;
    }
    graph_note_ranges(graph, true);
    Survey survey = {target};
    graph_visit(graph, survey_graph, &survey);
    REQUIRE(context, !survey.tally.entries.count,
            "%s computes in 32 bits, which may be too few for these operators:%s\n%s", target->name,
            tally_text(context, &survey.tally),
            survey.needs_more ? "Cut them off with --input or --output, or choose another target."
                              : "If your numbers fit, accept that with --narrow.");
}
