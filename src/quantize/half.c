// Building a float16 model. Where the target has arithmetic in float16, the nodes compute in it
// between two Casts. Elsewhere only the weights are stored so, and the device chooses.
#include "quantize/half.h"

#include "passes/simplify/simplify.h"
#include "quantize/hazards.h"
#include "quantize/plan.h"
#include "quantize/precision.h"

#include <math.h>

// The samples may not show the largest numbers.
#define LARGEST_SAFE_HALF (LARGEST_HALF / 2)
// Below this, float16 has fewer than 8 bits left.
#define SMALLEST_SAFE_HALF 0x1p-17
// An epsilon needs few bits, but must not vanish.
#define SMALLEST_EPSILON 0x1p-21

typedef struct {
    const Recipe *recipe;
    const Graph *graph;
    bool *stays_float; // by the id of the recipe's nodes
    Map halves;        // from a constant to its float16 form
} Halving;

bool target_computes_in_half(Context *context, const Target *target) {
    Builder builder = builder_for(graph_create(context));
    Type type = {ELEMENT_FLOAT16, SIZES(2, 2)};
    Value *sum = BUILD(&builder, OP_ADD, graph_add_input(builder.graph, "a", &type),
                       graph_add_input(builder.graph, "b", &type));
    return target->supports(target, sum->producer).gap == GAP_NONE;
}

// float16 has infinities of its own.
static bool constant_fits(const Value *constant) {
    Tensor dense = tensor_converted(constant->graph->context, constant->constant, ELEMENT_FLOAT32);
    float peak = 0;
    for (int64_t i = 0, count = tensor_count(&dense); i < count; i++) {
        float magnitude = fabsf(((const float *)dense.data)[i]);
        peak = magnitude > peak && magnitude != INFINITY ? magnitude : peak;
    }
    buffer_discard(dense.buffer);
    return peak == 0 || (peak >= SMALLEST_SAFE_HALF && peak <= LARGEST_HALF);
}

static bool value_fits(const Recipe *recipe, const Value *value) {
    if (!value_is_float32(value))
        return true;
    if (value->constant)
        return constant_fits(value);
    RealRange range = recipe->statistics[value->id].range;
    double peak = fmax(-range.low, range.high);
    return peak <= 0 || (peak >= SMALLEST_SAFE_HALF && peak <= LARGEST_SAFE_HALF);
}

static bool attribute_fits(double real) {
    return real == 0 || isinf(real) ||
           (fabs(real) >= SMALLEST_SAFE_HALF && fabs(real) <= LARGEST_HALF);
}

// A target may have to write these as constants of the operand's element.
static bool attributes_fit(const Node *node) {
    const Attributes *attributes = node->attributes;
    if (node->op == OP_CLIP)
        return attribute_fits(attributes->low) && attribute_fits(attributes->high);
    return !operator_takes(node->op, ATTRIBUTE_epsilon) || attributes->epsilon == 0 ||
           attributes->epsilon >= SMALLEST_EPSILON;
}

static bool node_fits(const Recipe *recipe, const Node *node) {
    bool fits = true;
    FOR_EACH_OPERAND (operand, node) {
        // A vanishing bias, or pruned weights, can well be zero.
        bool may_vanish = operator_has(node->op, WEIGHTED) && value_is_float32(operand) &&
                          operand->constant && constant_range(operand).high < 1 &&
                          constant_range(operand).low > -1;
        fits &= may_vanish || value_fits(recipe, operand);
    }
    FOR_EACH_RESULT (result, node)
        fits &= value_fits(recipe, result);
    return fits;
}

// Rounding numbers only to move or compare them saves nothing, and makes ties.
static bool picks_from_float(const Halving *halving, const Node *node) {
    bool picks = operators[node->op].traits & (COPIES | COMPARES) || node->op == OP_ARG_REDUCE ||
                 node->op == OP_TOP_K;
    const Node *source = picks && node->op != OP_CONCAT ? node_input(node, 0)->producer : NULL;
    return source && halving->stays_float[source->id];
}

static void find_hazards(const Halving *halving, bool computes) {
    const Recipe *recipe = halving->recipe;
    Context *context = recipe->graph->context;
    const Node *norm = computes ? mark_fragile_nodes(recipe->graph, halving->stays_float) : NULL;
    if (norm && recipe->float_layers)
        notice(context,
               "squares and guards in norms such as '%s' could overflow or vanish, so they stay "
               "float32",
               node_name(norm));
    if (computes)
        mark_precise_nodes(recipe->graph, recipe->statistics, halving->stays_float);
    Strings names = {0};
    FOR_EACH_NODE (node, recipe->graph) {
        halving->stays_float[node->id] |= !attributes_fit(node) || picks_from_float(halving, node);
        if (node_fits(recipe, node))
            continue;
        halving->stays_float[node->id] = true;
        if (!names.count || !string_equal(names.items[names.count - 1], node_name(node)))
            PUSH(context->arena, names, node_name(node));
    }
    if (names.count && recipe->float_layers)
        notice(context, "these layers have numbers outside float16's range, so %s: %s",
               computes ? "they stay float32"
                        : "their constants stay float32, and the device should compute in it",
               string_join(context->arena, names.items, names.count));
}

static Value *build_half(Halving *halving, Builder *builder, Value *value) {
    if (!value->constant)
        return build_cast(builder, value, ELEMENT_FLOAT16);
    void **slot = map_slot(&halving->halves, KEY_OF(value));
    *slot = *slot ? *slot : build_cast(builder, value, ELEMENT_FLOAT16);
    return *slot;
}

static bool can_compute_in_half(const Node *node) {
    bool has_float = false;
    FOR_EACH_OPERAND (operand, node)
        has_float |= value_is_float32(operand);
    return has_float && node->op != OP_CAST &&
           !(operators[node->op].traits & (OPAQUE | DEFINES_SYMBOLS));
}

static void compute_in_half(Halving *halving, Node *node) {
    Builder builder = builder_before(node);
    NodeSpec spec = node_spec(node);
    for (int i = 0; i < node->input_count; i++)
        if (value_is_float32(spec.inputs[i]))
            spec.inputs[i] = build_half(halving, &builder, spec.inputs[i]);
    Value *results = build_node(&builder, &spec);
    Value **widened = NEW_ARRAY(halving->halves.arena, Value *, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        Value *result = value_item(results, i), *old = node->outputs[i];
        if (!result->constant && !result->origin.source) {
            result->name = old->name;
            result->origin = old->origin;
        }
        widened[i] = build_cast(&builder, result, old->type.element);
    }
    node_replace(node, value_bundle(builder.context, widened, node->output_count));
}

static void store_in_half(Halving *halving, Node *node) {
    enum { FEWEST_WEIGHTS = 64 };
    Builder builder = builder_before(node);
    for (int i = 0; i < node->input_count; i++) {
        Value *operand = node_input(node, i);
        if (value_is_float32(operand) && operand->constant &&
            tensor_count(operand->constant) >= FEWEST_WEIGHTS && constant_fits(operand))
            node_set_input(
                node, i,
                build_cast(&builder, build_half(halving, &builder, operand), ELEMENT_FLOAT32));
    }
}

static void halve_graph(Graph *graph, void *user) {
    Halving *halving = user;
    const Recipe *recipe = halving->recipe;
    bool is_outermost = graph == halving->graph;
    // Nothing was measured inside a branch or a loop, so it goes on computing in float32.
    bool computes =
        is_outermost && target_computes_in_half(graph->context, recipe->request->target);
    for (Node *node = graph->first, *next; node; node = next) {
        next = node->next;
        if (node_is_among(node, &recipe->spared))
            continue;
        if (!computes)
            store_in_half(halving, node);
        else if (!halving->stays_float[original_of(node)->id] && can_compute_in_half(node))
            compute_in_half(halving, node);
    }
}

Graph *build_half_model(const Recipe *recipe) {
    Graph *graph = graph_clone(recipe->graph);
    Arena *arena = arena_create(graph->context);
    Halving halving = {
        recipe, graph, NEW_ARRAY(arena, bool, recipe->graph->node_count), {.arena = arena}};
    find_hazards(&halving, target_computes_in_half(graph->context, recipe->request->target));
    graph_visit(graph, halve_graph, &halving);
    arena_destroy(arena);
    graph_share_common(graph);
    graph_sweep(graph);
    return graph;
}
