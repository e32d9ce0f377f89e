// Making a float model of a quantized one.
#include "passes/legalize/quantized.h"

#include "ops/conversion.h"
#include "ops/ranges.h"
#include "passes/legalize/general.h"
#include "passes/state.h"

#include <math.h>

enum { MOST_STEPS_UP = 16 };

// op(x) = quantize(op(dequantize(x)))
static Value *compute_in_float(Builder *builder, Node *node) {
    return substitute_floats(builder, node, NULL);
}

// The bound of the usual activation that was rounded to `bound`, if there is one.
static double restore_bound(double bound, double step) {
    static const double usual[] = {0, 6, 1, -1};
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (fabs(bound - usual[i]) <= step / 2)
            return usual[i];
    return (float)bound;
}

// dequantize(quantize(x)) = clip(x), but for rounding
static Value *drop_rounding(Builder *builder, Node *dequantize) {
    Value *stored = node_input(dequantize, 0);
    if (stored->constant)
        return build_folded(builder, node_output(dequantize));
    const Node *quantize = value_made_by(stored, OP_QUANTIZE);
    if (!quantize)
        return NULL;
    Value *x = build_dequantize(builder, node_input(quantize, 0));
    const Quantization *quantization = stored->type.quantization;
    RealRange range = quantization_range(quantization), known = value_range(x);
    if (quantization->count > 1)
        return build_on_steps(builder, x, &stored->type, false);
    double step = quantization->scales[0];
    if (known.low >= range.low - step && known.high <= range.high + step)
        return x;
    return build_clip(builder, x, restore_bound(range.low, step), restore_bound(range.high, step));
}

// Whether every element is a number that the quantization can store.
static bool is_rounded(const Value *value, const Quantization *quantization, int steps_left) {
    const Node *node = value->producer;
    if (!node || !steps_left)
        return false;
    if (node->op == OP_DEQUANTIZE)
        return quantization_equal(node_input(node, 0)->type.quantization, quantization);
    if (node->op == OP_FAKE_QUANTIZE)
        return node->attributes->rounding_step == quantization->scales[0] &&
               node->attributes->low == restore_bound(quantization_range(quantization).low, 0) &&
               node->attributes->high == restore_bound(quantization_range(quantization).high, 0);
    bool picks = node->op == OP_CLIP ? quantization_implies_clip(quantization, node)
                 : operator_has(node->op, MOVES)
                     ? !((node->op == OP_CONCAT || node->op == OP_PAD) && node_input(node, 1))
                     : node->op == OP_POOL && node->attributes->reduction == REDUCTION_MAXIMUM;
    return picks && is_rounded(node_input(node, 0), quantization, steps_left - 1);
}

// dequantize(quantize(x)) = fake_quantize(x)
static Value *keep_rounding(Builder *builder, Node *dequantize) {
    const Value *stored = node_input(dequantize, 0);
    const Node *quantize = value_made_by(stored, OP_QUANTIZE);
    const Quantization *quantization = stored->type.quantization;
    if (!quantize)
        return NULL;
    Value *x = build_dequantize(builder, node_input(quantize, 0));
    if (quantization->count > 1)
        return build_on_steps(builder, x, &stored->type, true);
    if (is_rounded(x, quantization, MOST_STEPS_UP))
        return x;
    RealRange range = quantization_range(quantization);
    return BUILD_WITH(builder, OP_FAKE_QUANTIZE,
                      ATTRIBUTES(.rounding_step = quantization->scales[0],
                                 .low = restore_bound(range.low, 0),
                                 .high = restore_bound(range.high, 0)),
                      x);
}

// quantize(quantize(x)) = quantize(dequantize(quantize(x)))
static Value *expose_requantize(Builder *builder, Node *quantize) {
    Value *x = node_input(quantize, 0);
    return value_made_by(x, OP_QUANTIZE)
               ? build_like(builder, quantize, NULL, build_dequantize(builder, x))
               : NULL;
}

static void notice_float_interface(Context *context, const char *side, const char *name,
                                   const Type *type) {
    notice(context, "%s '%s' holds real numbers as float32, where the source has quantized %s",
           side, name, element_name(type->element));
}

static void dequantize_outputs(Graph *graph) {
    Builder builder = builder_for(graph);
    for (int i = 0; i < graph_own_output_count(graph); i++) {
        Value *output = graph_output(graph, i);
        if (!output->type.quantization)
            continue;
        notice_float_interface(graph->context, "output", graph->output_names.items[i],
                               &output->type);
        node_set_input(graph->result, i, build_dequantize(&builder, output));
    }
}

static void dequantize_input(Graph *graph, Value *input) {
    Type stored = input->type;
    notice_float_interface(graph->context, "input", input->name, &stored);
    VECTOR(Use *) uses = {0};
    FOR_EACH_USE (use, input)
        PUSH(graph->context->arena, uses, use);
    input->type = (Type){ELEMENT_FLOAT32, stored.shape, NULL};
    for (size_t i = 0; i < uses.count; i++) {
        Node *user = uses.items[i]->node;
        if (user->op == OP_DEQUANTIZE) {
            value_replace_uses(node_output(user), input);
        } else if (user->op != OP_QUANTIZE) {
            Builder builder = builder_before(user);
            node_set_input(user, (int)(uses.items[i] - user->inputs),
                           build_quantize(&builder, input, stored.quantization));
        }
    }
}

static void dequantize_state(Graph *graph) {
    for (size_t i = 0; i < graph->state.count; i++) {
        const Value *before = state_before(graph, i);
        if (before->type.quantization)
            state_change_form(graph, i, permutation_identity(value_rank(before)),
                              &(Type){ELEMENT_FLOAT32, *value_shape(before)});
    }
}

static void apply(Graph *graph, const RewriteRule *rules) {
    graph_rewrite(graph, (const RewriteRule *const[]){rules, NULL});
}

static void find_quantization(Graph *graph, void *is_found) {
    *(bool *)is_found |= node_is_quantized(graph->result);
    FOR_EACH (Value *, input, graph->inputs)
        *(bool *)is_found |= input->type.quantization != NULL;
    FOR_EACH_NODE (node, graph)
        *(bool *)is_found |= node_is_quantized(node);
}

bool graph_dequantize(Graph *graph, DequantizedInterface interface, bool keeps_rounding) {
    bool is_quantized = false;
    graph_visit(graph, find_quantization, &is_quantized);
    if (!is_quantized)
        return false;
    apply(graph, stored_movement_rules);
    apply(graph, (const RewriteRule[]){{ANY_OPERATOR, compute_in_float}, {0}});
    if (interface == INTERFACE_FLOAT)
        dequantize_outputs(graph);
    if (interface == INTERFACE_FLOAT || !graph->exposes_state)
        dequantize_state(graph);
    apply(graph, (const RewriteRule[]){{OP_QUANTIZE, expose_requantize}, {0}});
    if (keeps_rounding)
        apply(graph, (const RewriteRule[]){{OP_DEQUANTIZE, keep_rounding}, {0}});
    apply(graph, (const RewriteRule[]){{OP_DEQUANTIZE, drop_rounding}, {0}});
    // Last, so that an input's range has spared the Clips after it.
    for (size_t i = 0; interface == INTERFACE_FLOAT && i < graph->inputs.count; i++)
        if (graph->inputs.items[i]->type.quantization)
            dequantize_input(graph, graph->inputs.items[i]);
    graph_sweep(graph);
    return true;
}
