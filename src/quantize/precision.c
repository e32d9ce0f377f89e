#include "quantize/precision.h"

#include "ir/state.h"
#include "quantize/growth.h"
#include "quantize/recipe.h"

#include <math.h>

static bool is_real(const Value *value) {
    return value_is_float32(value) && !value->constant;
}

// Counts: whole numbers that have become real, and what is computed from them.

// Pixels and samples of sound come in as short integers, and masks as any.
static bool holds_counts(const Value *integers, const Statistics *seen) {
    while (integers->producer && integers->producer->input_count == 1 &&
           (integers->producer->op == OP_CAST || operator_has(integers->producer->op, MOVES)))
        integers = node_input(integers->producer, 0);
    if (integers->type.element == ELEMENT_BOOL)
        return false;
    bool is_mask = seen->range.low >= 0 && seen->range.high <= 1;
    return integers->producer || (element_bits(integers->type.element) > 16 && !is_mask);
}

static bool makes_counts(const Node *node, const Statistics *statistics) {
    if (node->op == OP_CAST)
        return element_is_integer(node_input(node, 0)->type.element) &&
               holds_counts(node_input(node, 0), &statistics[node_output(node)->id]);
    return node_rounds(node) || node->op == OP_RANGE || node->op == OP_SIZES;
}

// A count that is moved by an activation is a coordinate. One that scales an activation is not.
static bool passes_counts(const Node *node, const bool *is_count) {
    bool has_count = false, has_activation = false;
    FOR_EACH_OPERAND (operand, node) {
        has_count |= is_real(operand) && is_count[operand->id];
        has_activation |= is_real(operand) && !is_count[operand->id];
    }
    bool scales = node->op == OP_MULTIPLY || node->op == OP_DIVIDE;
    return has_count && node_is_arithmetic(node) && !(scales && has_activation);
}

static void mark_counts(Arena *arena, const Graph *graph, const Statistics *statistics,
                        bool *marks) {
    bool *is_count = NEW_ARRAY(arena, bool, graph->value_count);
    FOR_EACH_NODE (node, graph) {
        if (!value_is_float32(node_output(node)) ||
            !(makes_counts(node, statistics) || passes_counts(node, is_count)))
            continue;
        marks[node->id] = true;
        FOR_EACH_RESULT (result, node)
            is_count[result->id] = !node_is_bounded(node);
    }
}

// Coordinates: the arithmetic that leads to an operand of which every digit counts.

enum { ALL_THE_WAY = INT32_MAX, OPERANDS = 3 };

// An angle may be taken from a residual sum, which would lead back through the whole model.
static const struct {
    unsigned operands; // a bit for each
    int reach;         // in nodes
} digits_needed[OP_COUNT] = {
    [OP_FLOOR] = {OPERANDS, ALL_THE_WAY},
    [OP_CEIL] = {OPERANDS, ALL_THE_WAY},
    [OP_ROUND] = {OPERANDS, ALL_THE_WAY},
    [OP_FLOOR_DIVIDE] = {OPERANDS, ALL_THE_WAY},
    [OP_FLOOR_MODULO] = {OPERANDS, ALL_THE_WAY},
    [OP_REMAINDER] = {OPERANDS, ALL_THE_WAY},
    [OP_CAST] = {OPERANDS, ALL_THE_WAY},
    [OP_RANGE] = {OPERANDS, ALL_THE_WAY},
    [OP_GRID_SAMPLE] = {1U << 1, ALL_THE_WAY},
    [OP_ROI_ALIGN] = {1U << 1, ALL_THE_WAY},
    [OP_ROI_POOL] = {1U << 1, ALL_THE_WAY},
    [OP_NON_MAX_SUPPRESSION] = {OPERANDS, ALL_THE_WAY}, // rounded scores would tie
    [OP_SIN] = {OPERANDS, 4},
    [OP_COS] = {OPERANDS, 4},
    [OP_TAN] = {OPERANDS, 4},
    [OP_CUMULATIVE_SUM] = {OPERANDS, 4},
    [OP_DFT] = {OPERANDS, 4},
};

// A Cast to 8 bits ends a picture, and has no more digits than its operand would be left with.
static bool needs_digits(const Node *node) {
    Element result = node_output(node)->type.element;
    return node->op == OP_CAST ? element_is_integer(result) && element_bits(result) > 8
                               : digits_needed[node->op].reach > 0;
}

static void mark_coordinates(Arena *arena, const Graph *graph, bool *marks) {
    int *reaches = NEW_ARRAY(arena, int, graph->node_count);
    for (const Node *node = graph->last; node; node = node->previous) {
        bool picks = node->op == OP_REDUCE && node->attributes->reduction == REDUCTION_MAXIMUM;
        int inherited = node_is_arithmetic(node) || picks ? reaches[node->id] : 0;
        bool is_source = needs_digits(node);
        marks[node->id] |= inherited || is_source;
        for (int i = 0; i < node->input_count; i++) {
            const Value *operand = node_input(node, i);
            bool is_needed = is_source && digits_needed[node->op].operands >> i & 1;
            int reach = MAXIMUM(inherited - 1, is_needed ? digits_needed[node->op].reach : 0);
            if (is_real(operand) && operand->producer)
                reaches[operand->producer->id] = MAXIMUM(reaches[operand->producer->id], reach);
        }
    }
}

// No sample shows the range of a value that grows with a free size. One that shrinks, as the
// weights of attention do, ends below its smallest step.
static void mark_growing(Arena *arena, const Graph *graph, bool *marks) {
    const double *growths = graph_growths(arena, graph);
    FOR_EACH_NODE (node, graph) {
        FOR_EACH_OPERAND (operand, node)
            marks[node->id] |= is_real(operand) && growths[operand->id] != 0;
        marks[node->id] |= is_real(node_output(node)) && growths[node_output(node)->id] != 0;
    }
}

// Marks the nodes on the way from `total` to `value`, if that way only moves, adds, bounds, or
// scales by constants. Returns whether there is one.
static bool mark_decay(const Value *value, const Value *total, bool has_added, int steps_left,
                       bool *marks) {
    const Node *node = value->producer;
    if (!node || !steps_left)
        return value == total && has_added;
    bool scales = (node->op == OP_MULTIPLY || node->op == OP_DIVIDE) &&
                  (node_input(node, 0)->constant || node_input(node, 1)->constant);
    bool adds = node->op == OP_ADD || node->op == OP_SUBTRACT;
    bool picks = node->op == OP_MAXIMUM || node->op == OP_MINIMUM || node->op == OP_CLIP ||
                 node->op == OP_SELECT;
    bool moves = node->op == OP_RESHAPE || node->op == OP_TRANSPOSE || node->op == OP_IDENTITY;
    bool is_on_way = false;
    for (int i = 0; (scales || adds || picks || moves) && i < node->input_count; i++)
        is_on_way |= mark_decay(node_input(node, i), total, has_added || adds || scales,
                                steps_left - 1, marks);
    marks[node->id] |= is_on_way;
    return is_on_way;
}

// A running average moves by less than a step in each call, so rounding would hold it still.
static void mark_averages(const Graph *graph, bool *marks) {
    enum { LONGEST_WAY = 8 };
    for (size_t i = 0; i < graph->state.count; i++)
        if (is_real(state_before(graph, i)))
            mark_decay(state_after(graph, i), state_before(graph, i), false, LONGEST_WAY, marks);
}

const Node *mark_precise_nodes(const Graph *graph, const Statistics *statistics, bool *marks) {
    Arena *arena = arena_create(graph->context);
    bool *is_precise = NEW_ARRAY(arena, bool, graph->node_count);
    mark_counts(arena, graph, statistics, is_precise);
    mark_coordinates(arena, graph, is_precise);
    mark_growing(arena, graph, is_precise);
    mark_averages(graph, is_precise);
    const Node *first = NULL;
    FOR_EACH_NODE (node, graph) {
        marks[node->id] |= is_precise[node->id];
        first = first || !is_precise[node->id] ? first : node;
    }
    arena_destroy(arena);
    return first;
}

// Squares and guards.

// A square spans twice the octaves of its operand.
static bool is_square(const Node *node) {
    return node->op == OP_SQUARED_DIFFERENCE || node->op == OP_POWER ||
           (node->op == OP_MULTIPLY && node_input(node, 0) == node_input(node, 1));
}

// Less than a step of int8 in a range of 1.
static bool is_slight(double real) {
    return real != 0 && fabs(real) < 1.0 / UINT8_MAX;
}

// As in max(x, 1e-12) or x + 1e-6.
static bool is_guard(const Node *node) {
    if (node->op == OP_CLIP)
        return is_slight(node->attributes->low) || is_slight(1 - node->attributes->high);
    bool has_slight = false;
    FOR_EACH_OPERAND (operand, node) {
        double real = 0;
        has_slight |= (node->op == OP_ADD || node->op == OP_MAXIMUM) &&
                      value_is_uniform(operand, &real) && is_slight(real);
    }
    return has_slight;
}

static bool is_link(const Node *node) {
    static const bool links[OP_COUNT] = {
        [OP_ADD] = true,  [OP_SUBTRACT] = true, [OP_MULTIPLY] = true, [OP_MAXIMUM] = true,
        [OP_CLIP] = true, [OP_REDUCE] = true,   [OP_SQRT] = true,     [OP_ABS] = true};
    return links[node->op] || operator_has(node->op, MOVES);
}

// Marks the way back from `value` to a square or a guard, and returns whether there is one. What a
// guard keeps from zero has small numbers too.
static bool mark_way_back(const Value *value, bool *marks, bool is_guarded, int steps_left) {
    const Node *node = is_real(value) ? value->producer : NULL;
    if (!node || !steps_left)
        return false;
    bool is_probability = node->op == OP_SOFTMAX || node->op == OP_SIGMOID || node->op == OP_EXP;
    bool is_found = is_square(node) || is_guard(node) ||
                    (is_guarded && (is_probability || node->op == OP_REDUCE));
    for (int i = 0; !is_square(node) && is_link(node) && i < MINIMUM(node->input_count, 2); i++)
        is_found |=
            mark_way_back(node_input(node, i), marks, is_guarded || is_guard(node), steps_left - 1);
    marks[node->id] |= is_found;
    return is_found;
}

const Node *mark_fragile_nodes(const Graph *graph, bool *marks) {
    enum { LONGEST_WAY = 6 };
    const Node *first = NULL;
    FOR_EACH_NODE (node, graph) {
        bool is_steep = node->op == OP_RSQRT || node->op == OP_SQRT || node->op == OP_LOG ||
                        node->op == OP_DIVIDE || node->op == OP_POWER;
        if (!is_steep ||
            !mark_way_back(node_input(node, node->op == OP_DIVIDE), marks, false, LONGEST_WAY))
            continue;
        first = first ? first : node;
        marks[node->id] = true;
        FOR_EACH_USE (use, node_output(node))
            if (node->op == OP_RSQRT && use->node->op == OP_MULTIPLY)
                marks[use->node->id] = true;
    }
    return first;
}
