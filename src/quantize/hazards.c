#include "quantize/hazards.h"

#include "quantize/plan.h"

#include <math.h>

enum {
    SMALLEST_MASK = 5000, // no score comes near it
    HALF_MASK = 30000,    // two of them and a score still add up in float16
    MASK_MARGIN = 16,     // e^-16 is nothing beside 1
    DEEPEST_SEARCH = 10,
};

typedef VECTOR(Use *) Uses;

static bool is_mask(const Value *constant) {
    RealRange range = constant_range(constant);
    return range.low <= -SMALLEST_MASK || range.high >= SMALLEST_MASK;
}

// Collects the huge constants that reach `value` at their own size. Behind a product with another
// tensor, that other one only says where the mask applies.
static void find_masks(const Value *value, Uses *masks, int steps_left, int *visits_left) {
    Node *node = value->producer;
    if (!node || !steps_left || --*visits_left < 0 ||
        !(node->op == OP_ADD || node->op == OP_SUBTRACT || node->op == OP_MULTIPLY ||
          node->op == OP_SELECT || node->op == OP_MINIMUM || node->op == OP_MAXIMUM ||
          operator_has(node->op, MOVES)))
        return;
    for (int i = 0; i < node->input_count; i++) {
        const Value *operand = node_input(node, i);
        if (!value_is_float32(operand))
            continue;
        if (operand->constant && is_mask(operand))
            PUSH(value->graph->context->arena, *masks, &node->inputs[i]);
        else if (node->op != OP_MULTIPLY)
            find_masks(operand, masks, steps_left - 1, visits_left);
    }
}

// Returns whether the node is a Softmax with a mask.
static bool collect_masks(const Node *node, Uses *masks) {
    size_t before = masks->count;
    int visits_left = 16 * DEEPEST_SEARCH;
    if (node->op == OP_SOFTMAX)
        find_masks(node_input(node, 0), masks, DEEPEST_SEARCH, &visits_left);
    // Its own mask is added to the scores.
    const Value *mask = node->op == OP_ATTENTION ? node_input(node, 3) : NULL;
    if (value_is_float32(mask) && mask->constant && is_mask(mask))
        PUSH(node->graph->context->arena, *masks, &node->inputs[3]);
    else if (value_is_float32(mask))
        find_masks(mask, masks, DEEPEST_SEARCH, &visits_left);
    return masks->count > before;
}

// Of the numbers that are not masked.
static RealRange range_of_scores(const Statistics *statistics) {
    RealRange range = {0, 0};
    for (int bin = bin_of(-SMALLEST_MASK / 2.0F); statistics->bins && bin < BIN_COUNT; bin++)
        if (statistics->bins[bin] > 0)
            range =
                (RealRange){fmin(range.low, bin_centre(bin)), fmax(range.high, bin_centre(bin))};
    return range;
}

// In integers a mask must be close enough to the scores to be added to them. A Clip below the
// lowest score then keeps the masked sums out of the range. Returns the size that a mask needs.
static double clip_masked_scores(Graph *graph, const Values *scores, const Samples *samples) {
    const Statistics *statistics = graph_calibrate(graph, samples, NULL);
    double size = 0;
    for (size_t i = 0; i < scores->count; i++) {
        Node *softmax = scores->items[i]->producer;
        Value *x = node_input(softmax, 0);
        RealRange range = range_of_scores(&statistics[x->id]);
        double floor = range.low - MASK_MARGIN / 2.0;
        size = fmax(size, range.high - floor + MASK_MARGIN);
        Builder builder = builder_before(softmax);
        node_set_input(softmax, 0, build_clip(&builder, x, floor, INFINITY));
    }
    return size;
}

void graph_repair_masks(Graph *graph, const QuantizeRequest *request) {
    Context *context = graph->context;
    Uses masks = {0};
    Values results = {0};
    const Node *first = NULL;
    FOR_EACH_NODE (node, graph) {
        if (!collect_masks(node, &masks))
            continue;
        first = first ? first : node;
        if (node->op == OP_SOFTMAX)
            PUSH(context->arena, results, node_output(node));
    }
    bool is_half = request->mode == MODE_FP16;
    if (!first || (!is_half && !results.count))
        return;
    double size = is_half ? HALF_MASK : clip_masked_scores(graph, &results, request->samples);
    double largest = 0;
    Map repaired = {.arena = context->arena};
    FOR_EACH (Use *, use, masks) {
        Value *mask = use->value;
        RealRange range = constant_range(mask);
        // float16 has infinities, which a model may test for.
        if (fmax(-range.low, range.high) <= size || (is_half && isinf(range.high - range.low)))
            continue;
        largest = fmax(largest, fmax(-range.low, range.high));
        Builder builder = builder_before(use->node);
        void **slot = map_slot(&repaired, KEY_OF(mask));
        *slot = *slot ? *slot : build_clip(&builder, mask, -size, size);
        node_set_input(use->node, (int)(use - use->node->inputs), *slot);
    }
    if (largest > 0)
        notice(context, "a mask of %.3g before '%s' would %s, so masks were reduced to %.5g",
               largest, node_name(first),
               is_half ? "overflow float16" : "leave no steps for the scores", size);
    graph_sweep(graph);
}

static bool is_norm(const Node *node) {
    return (node->op == OP_LAYER_NORM || node->op == OP_RMS_NORM || node->op == OP_GROUP_NORM ||
            node->op == OP_L2_NORMALIZE) &&
           value_is_float32(node_output(node));
}

// norm(x, epsilon) = norm(x / k, epsilon / k^2)
void graph_repair_norms(Graph *graph, const Samples *samples) {
    // Squares of up to 2^12 leave room for larger data, and for some summing.
    enum { LARGEST_OPERAND = 64 };
    const Statistics *statistics = NULL;
    const int measured_count = graph->value_count;
    Node *first = NULL;
    double *factors = NEW_ARRAY(graph->context->arena, double, graph->node_count);
    FOR_EACH_NODE (node, graph) {
        if (!is_norm(node) || node_input(node, 0)->id >= measured_count)
            continue;
        statistics = statistics ? statistics : graph_calibrate(graph, samples, NULL);
        RealRange range = statistics[node_input(node, 0)->id].range;
        double peak = fmax(-range.low, range.high);
        if (peak > 2 * LARGEST_OPERAND) {
            factors[node->id] = exp2(-ceil(log2(peak / LARGEST_OPERAND)));
            first = first ? first : node;
        }
    }
    if (first)
        notice(graph->context,
               "norms such as '%s' would overflow in float16, so their operands are scaled down",
               node_name(first));
    for (Node *node = first, *next; node; node = next) {
        next = node->next;
        double factor = factors[node->id];
        if (factor == 0)
            continue;
        Builder builder = builder_before(node);
        Attributes attributes = *node->attributes;
        attributes.epsilon *= factor * factor;
        Value *x = build_with_scalar(&builder, OP_MULTIPLY, node_input(node, 0), factor);
        node_replace(node, build_like(&builder, node, &attributes, x));
    }
}
