// Building a model whose activations are integers.
#include "ir/state.h"
#include "passes/simplify/simplify.h"
#include "quantize/plan.h"
#include "quantize/recurrent.h"
#include "quantize/weights.h"

#include <math.h>

Value *build_stored(Builder *builder, Value *value, const Quantization *quantization) {
    const Node *dequantize = value_made_by(value, OP_DEQUANTIZE);
    return build_quantize(builder, dequantize ? node_input(dequantize, 0) : value, quantization);
}

static int largest_weight(const Plan *plan) {
    int limit = plan->recipe->request->target->largest_weight;
    return limit && plan->storage != ELEMENT_INT16 ? limit : INT8_MAX;
}

static const Quantization *operand_quantization(const Plan *plan, const Node *original, int index) {
    const Value *operand = node_input(original, index), *result = node_output(original);
    if (plan->scalings[original->id] == SCALING_SHARED && value_is_float32(result))
        return plan->quantizations[result->id];
    if (!operand->constant)
        return plan->quantizations[operand->id];
    Context *context = original->graph->context;
    RealRange range = constant_range(operand);
    if (original->op != OP_MATMUL || plan->storage == ELEMENT_INT16)
        return quantization_covering(context, plan->storage, range);
    // Kernels take a product's constant operand for weights, which are symmetric.
    double peak = fmax(-range.low, range.high);
    return quantization_single(context, ELEMENT_INT8,
                               peak > 0 ? (float)(peak / largest_weight(plan)) : 1, 0);
}

static Element bias_storage(const Plan *plan) {
    return plan->storage == ELEMENT_INT16 ? plan->kernels->wide_bias : ELEMENT_INT32;
}

typedef struct {
    Tensor stored;
    const Quantization *quantization;
} RoundedWeights;

// Of the recipe's graph. Where the scales allow, they are rounded once for all recipes, and the
// steps of an unrolled loop go on sharing them.
static Value *stored_once(const Plan *plan, Builder *builder, const Value *weights,
                          const float *least_scales) {
    void **slot = map_slot(plan->recipe->rounded_weights, KEY_OF(weights));
    RoundedWeights *known = *slot ? *slot : (*slot = NEW(builder->context->arena, RoundedWeights));
    bool fits = known->quantization;
    for (size_t i = 0; fits && i < known->quantization->count; i++)
        fits = known->quantization->scales[i] >= least_scales[i];
    Value **built = (Value **)map_slot(plan->stored_weights, KEY_OF(weights));
    if (fits)
        return *built && (*built)->uses
                   ? *built
                   : (*built =
                          build_quantized_constant(builder, &known->stored, known->quantization));
    *built = build_stored_weights(builder, weights,
                                  &(WeightFormat){ELEMENT_INT8, .least_scales = least_scales,
                                                  .largest = largest_weight(plan)});
    buffer_release(known->stored.buffer);
    *known = (RoundedWeights){*(*built)->constant, (*built)->type.quantization};
    buffer_retain(known->stored.buffer);
    return *built;
}

static void store_parameters(const Plan *plan, Builder *builder, const Node *original,
                             Value **operands) {
    Context *context = builder->context;
    float input_scale = operands[0]->type.quantization->scales[0];
    size_t channels = (size_t)value_size(operands[1], 0);
    // A channel with tiny weights takes a coarser scale, or its bias wouldn't fit beside its sums.
    float *least_scales = NEW_ARRAY(plan->arena, float, channels);
    for (size_t i = 0; operands[2] && bias_storage(plan) == ELEMENT_INT32 && i < channels; i++)
        least_scales[i] =
            (float)(fabs(tensor_real(operands[2]->constant, (int64_t)i)) / input_scale / (1 << 29));
    Value *stored = stored_once(plan, builder, node_input(original, 1), least_scales);
    operands[2] = build_corrected_bias(builder, plan->recipe, original, stored, operands[2]);
    operands[1] = stored;
    if (!operands[2])
        return;
    Quantization products = *stored->type.quantization;
    float *scales = NEW_ARRAY(plan->arena, float, products.count);
    for (size_t i = 0; i < products.count; i++)
        scales[i] = input_scale * products.scales[i];
    products.storage = bias_storage(plan);
    products.scales = scales;
    builder->folds_everything = true;
    operands[2] = build_quantize(builder, operands[2], quantization_create(context, &products));
    builder->folds_everything = false;
}

// Returns the node that computes, if one was needed.
static const Node *make_integer(const Plan *plan, Node *node) {
    const Node *original = original_of(node);
    Builder builder = builder_before(node);
    node_locate(builder.context, node);
    NodeSpec spec = node_spec(node);
    Value **operands = spec.inputs;
    bool is_weighted = operator_has(node->op, WEIGHTED), is_recurrent = node_is_recurrent(node);
    for (int i = 0; i < (is_weighted || is_recurrent ? 1 : node->input_count); i++)
        if (value_is_float32(operands[i]))
            operands[i] =
                build_stored(&builder, operands[i], operand_quantization(plan, original, i));
    if (is_weighted)
        store_parameters(plan, &builder, original, operands);
    spec.quantization = plan->quantizations[node_output(original)->id];
    bool is_implied = node->op == OP_CLIP && quantization_implies_clip(spec.quantization, node);
    Value *results = is_implied     ? operands[0]
                     : is_recurrent ? build_integer_recurrence(plan, &builder, original, spec)
                                    : build_node(&builder, &spec);

    Value **reals = NEW_ARRAY(plan->arena, Value *, node->output_count);
    for (int i = 0; i < node->output_count; i++) {
        Value *result = value_item(results, i), *old = node->outputs[i];
        if (!result->constant && (!is_implied || !result->origin.source)) {
            result->name = old->name;
            if (!plan->is_saturated[original->outputs[i]->id])
                result->origin = old->origin;
        }
        old->origin = (Origin){0};
        reals[i] = build_dequantize(&builder, result);
    }
    const Node *made = is_implied ? NULL : value_item(results, 0)->producer;
    node_replace(node, value_bundle(builder.context, reals, node->output_count));
    return made;
}

// Rounds the interface as --io-type will store it, even next to a layer that stays float.
static Value *build_rounded(const Plan *plan, Builder *builder, Value *value,
                            const Value *original) {
    Value *stored = build_stored(builder, value, plan->quantizations[original->id]);
    return build_dequantize(builder, stored);
}

// The float32 value next to an interface that may be of another float.
static const Value *behind_cast(const Value *output) {
    const Node *cast = value_made_by(output, OP_CAST);
    return cast && element_is_float(output->type.element) && !value_is_float32(output)
               ? node_input(cast, 0)
               : output;
}

static void round_inputs(const Plan *plan, Graph *graph) {
    Builder builder = builder_for(graph);
    builder.before = graph->first;
    for (size_t i = 0; i < graph_own_input_count(graph); i++) {
        Value *input = graph->inputs.items[i];
        if (!value_is_float32(input) || !input->uses)
            continue;
        Value *rounded = build_rounded(plan, &builder, input, input->origin.source);
        Node *quantize = node_input(rounded->producer, 0)->producer;
        value_replace_uses(input, rounded);
        node_set_input(quantize, 0, input);
    }
}

static void round_outputs(const Plan *plan, Graph *graph) {
    Builder builder = builder_for(graph);
    for (int i = 0; i < graph_own_output_count(graph); i++) {
        const Value *original = behind_cast(graph_output(plan->recipe->graph, i));
        if (!value_is_float32(original) || original->constant)
            continue;
        Value *real = build_cast(&builder, graph_output(graph, i), ELEMENT_FLOAT32);
        node_set_input(graph->result, i, build_rounded(plan, &builder, real, original));
    }
}

// Marks the nodes that the target refuses as they were built.
static Graph *build_by_plan(const Plan *plan, bool *is_refused) {
    const QuantizeRequest *request = plan->recipe->request;
    const Target *target = request->target;
    Graph *graph = graph_clone(plan->recipe->graph);
    Location location = graph->context->location;
    Node *first = graph->first;
    if (request->interface != ELEMENT_FLOAT32)
        round_inputs(plan, graph);
    for (Node *node = first, *next; node; node = next) {
        next = node->next;
        int id = original_of(node)->id;
        if (!plan->scalings[id] && node_is_recurrent(node) &&
            !node_is_among(node, &plan->recipe->spared))
            narrow_recurrent_weights(plan->recipe, node);
        const Node *made = plan->scalings[id] ? make_integer(plan, node) : NULL;
        // A layer keeps its small weights even where it must compute in float.
        if (made && made->graph && target->quantized_form == QUANTIZED_NODES &&
            !operator_has(made->op, WEIGHTED) && !node_is_recurrent(made))
            is_refused[id] |= target->supports(target, made).gap != GAP_NONE;
    }
    if (request->interface != ELEMENT_FLOAT32)
        round_outputs(plan, graph);
    graph->context->location = location;
    graph_share_common(graph);
    graph_sweep(graph);
    return graph;
}

static void list_float_layers(const Plan *plan) {
    Arena *arena = plan->recipe->graph->context->arena;
    const Graph *graph = plan->recipe->graph;
    if (graph_count_nodes(graph, OP_IF) || graph_count_nodes(graph, OP_LOOP))
        notice(graph->context, "what lies inside a branch or a loop stays float32; int8-weights "
                               "would make its weights smaller, and --set may remove a branch");
    Map listed = {.arena = plan->arena};
    FOR_EACH_NODE (node, graph) {
        bool computes = !operator_has(node->op, MOVES) && value_is_float32(node_output(node));
        if (!computes || plan->scalings[node->id] || map_get(&listed, node_name(node)))
            continue;
        map_put(&listed, node_name(node), node);
        PUSH(arena, *plan->recipe->float_layers, node_name(node));
    }
}

// Only a built node can show whether the target has a kernel for it, so a refusal starts it anew.
Graph *build_integer_model(const Recipe *recipe) {
    const Graph *source = recipe->graph;
    const IntegerKernels *kernels = recipe->request->target->integer_kernels;
    Plan plan = {recipe, arena_create(source->context), kernels,
                 recipe->request->mode == MODE_INT16 ? ELEMENT_INT16 : kernels->bytes};

    bool *is_refused = NEW_ARRAY(plan.arena, bool, source->node_count);
    for (;;) {

        plan.stored_weights = &(Map){.arena = plan.arena};
        plan_choose_nodes(&plan, is_refused);
        plan_choose_scales(&plan);
        Graph *graph = build_by_plan(&plan, is_refused);
        bool is_accepted = true;
        FOR_EACH_NODE (node, source)
            is_accepted &= !(plan.scalings[node->id] && is_refused[node->id]);
        if (is_accepted) {
            if (recipe->float_layers)
                list_float_layers(&plan);
            arena_destroy(plan.arena);
            return graph;
        }
        graph_discard(graph);
    }
}
