// --io-type: how a quantized model's real inputs and outputs are stored.
#include "passes/legalize/quantized.h"
#include "passes/state.h"

enum { LONGEST_WAY = 4 };

static void find_quantized_activation(Graph *graph, void *is_found) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        *(bool *)is_found |= graph->inputs.items[i]->type.quantization != NULL;
    FOR_EACH_NODE (node, graph)
        *(bool *)is_found |=
            node_output(node)->type.quantization && !value_is_foldable(node_output(node));
}

bool graph_has_quantized_activations(const Graph *graph) {
    bool is_found = false;
    graph_visit((Graph *)graph, find_quantized_activation, &is_found);
    return is_found;
}

static bool keeps_numbers(const Node *node) {
    return node->op == OP_TRANSPOSE || node->op == OP_RESHAPE || node->op == OP_IDENTITY ||
           node->op == OP_QUANTIZE || node->op == OP_DEQUANTIZE ||
           (node->op == OP_CAST && element_is_float(node_output(node)->type.element));
}

// The quantization that an input is about to get, or that an output has just had. Or NULL.
static const Quantization *nearest_quantization(const Value *value, bool is_input) {
    for (int step = 0; step < LONGEST_WAY && !value->type.quantization; step++) {
        const Node *node = !is_input ? value->producer : value->uses ? value->uses->node : NULL;
        if (!node || !keeps_numbers(node))
            return NULL;
        value = is_input ? node_output(node) : node_input(node, 0);
    }
    return value->type.quantization;
}

static Type stored_type(const Value *value, const char *name, bool is_input, Element element) {
    Context *context = value->graph->context;
    Type type = value->type;
    if (!element_is_float(type_real_element(&type)) || value->constant || !value->uses)
        return type;
    if (element == ELEMENT_FLOAT32)
        return type.quantization ? (Type){element, type.shape} : type;
    const Quantization *own = nearest_quantization(value, is_input);
    REQUIRE(context, own && own->count == 1 && element_bits(own->storage) == 8,
            "--io-type %s needs a model that holds '%s' in 8 bits; add --quantize int8",
            element_name(element), name);
    int64_t zero = own->zero_points[0] - element_lowest(own->storage) + element_lowest(element);
    return (Type){element, type.shape, quantization_single(context, element, own->scales[0], zero)};
}

// quantize(dequantize(x)) = quantize(x)
static Value *requantize_directly(Builder *builder, Node *node) {
    const Node *dequantize = value_made_by(node_input(node, 0), OP_DEQUANTIZE);
    if (!dequantize ||
        !(value_is_input(node_input(dequantize, 0)) || value_is_output(node_output(node))))
        return NULL;
    return build_quantize(builder, node_input(dequantize, 0), node_output(node)->type.quantization);
}

static void join_conversions(Graph *graph) {
    static const RewriteRule rules[] = {{OP_QUANTIZE, requantize_directly}, {0}};
    graph_rewrite(graph, (const RewriteRule *[]){rules, NULL});
    graph_sweep(graph);
}

void graph_set_interface_storage(Graph *graph, Element element) {
    Builder builder = builder_for(graph);
    for (int i = 0; i < graph_own_output_count(graph); i++) {
        Value *output = graph_output(graph, i);
        Type type = stored_type(output, graph->output_names.items[i], false, element);
        node_set_input(graph->result, i, build_converted(&builder, output, &type));
    }
    builder.before = graph->first;
    for (size_t i = 0; i < graph_own_input_count(graph); i++) {
        Value *old = graph->inputs.items[i];
        Type type = stored_type(old, old->name, true, element);
        if (type_equal(&type, &old->type))
            continue;
        Value *input = graph_add_unlisted_input(graph, old->name, &type);
        graph->inputs.items[i] = input;
        value_replace_uses(old, build_converted(&builder, input, &old->type));
    }
    join_conversions(graph);
}

// What a value has been widened from, and then only moved; or NULL.
static const Value *narrow_source(const Value *value) {
    while (value->producer && operator_has(value->producer->op, MOVES) &&
           value->producer->op != OP_CONCAT && value->producer->op != OP_PAD)
        value = node_input(value->producer, 0);
    const Node *widening = value->producer;
    const Value *source = widening && widening->input_count ? node_input(widening, 0) : NULL;
    if (!source || value->type.element != ELEMENT_FLOAT32)
        return NULL;
    if (widening->op == OP_DEQUANTIZE)
        return source->type.quantization->axis < 0 ? source : NULL;
    return widening->op == OP_CAST && source->type.element == ELEMENT_FLOAT16 ? source : NULL;
}

void graph_narrow_state(Graph *graph, bool includes_explicit) {
    for (size_t i = 0; i < graph->state.count; i++) {
        const Value *after = state_after(graph, i), *source = narrow_source(after);
        if (source && !graph->state.items[i].is_shared &&
            (includes_explicit || !graph->exposes_state))
            state_change_form(graph, i, permutation_identity(value_rank(after)),
                              &(Type){source->type.element, *value_shape(state_before(graph, i)),
                                      source->type.quantization});
    }
    if (graph->state.count)
        join_conversions(graph);
}
