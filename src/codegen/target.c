// Which nodes a program has kernels for.
#include "codegen/target.h"

#include "codegen/dead_channels.h"
#include "codegen/program.h"
#include "export/integer_kernels.h"
#include "export/substitutes.h"
#include "ops/convolution_int8.h"
#include "ops/normalization.h"

// A transposed convolution is a call for each phase.
enum { MOST_PHASES = 1024 };

static bool keeps_quantization(const Node *node) {
    const Quantization *quantization = node_output(node)->type.quantization;
    int data_count = node->op == OP_GATHER ? 1 : node->input_count;
    for (int i = 0; i < data_count; i++)
        if (value_is_real(node_input(node, i)) &&
            !quantization_equal(node_input(node, i)->type.quantization, quantization))
            return false;
    return quantization && quantization->count == 1;
}

static Verdict window_verdict(const Node *node) {
    Window window = window_of(node);
    int64_t phases = 1;
    for (int i = 0; i < MINIMUM(window.rank, 2); i++)
        phases *= node->op == OP_CONV_TRANSPOSE ? window.strides[i] : 1;
    bool is_quantized = node_is_quantized(node);
    if (window.rank > 2 || phases > MOST_PHASES)
        return is_quantized ? REFUSED(GAP_QUANTIZATION) : REFUSED(GAP_OPERATOR);
    return SUPPORTED;
}

static bool takes_quantized(const Node *node) {
    if (program_runs_int16(node))
        return true;
    if (operator_has(node->op, WEIGHTED))
        return program_runs_integer_layer(node);
    if (operator_has(node->op, MOVES) || node->op == OP_SCATTER)
        return keeps_quantization(node);
    return node->op == OP_REINTERPRET || operator_has(node->op, OPAQUE) || program_maps(node);
}

// The larger kernels are for float32 alone, and float64 goes through their decompositions.
static bool takes_float64(const Node *node) {
    return program_maps(node) || node->op == OP_REDUCE || node->op == OP_ARG_REDUCE ||
           node->op == OP_TOP_K;
}

// Arithmetic is in float32, in float64, or on integers of up to 63 bits.
static Verdict element_verdict(const Node *node) {
    // Half precision is not even moved, so that it needs converting only at the interface.
    Element result = node_output(node)->type.element;
    if (operator_has(node->op, MOVES) && node->op != OP_IDENTITY && element_is_float(result) &&
        element_size(result) == 2)
        return REFUSED(GAP_ELEMENT, .lacking = result, .element = ELEMENT_FLOAT32);
    if (operator_has(node->op, MOVES) || operator_has(node->op, OPAQUE) || node->op == OP_CAST ||
        node->op == OP_SELECT || node->op == OP_REINTERPRET ||
        (operator_scatters(node->op) && node->attributes->reduction == REDUCTION_NONE))
        return SUPPORTED;
    bool needs_floats = operator_has(node->op, SPATIAL | WEIGHTED);
    FOR_EACH_OPERAND (operand, node) {
        Element element = operand->type.element;
        if (element == ELEMENT_FLOAT64 && takes_float64(node))
            continue;
        if (element != ELEMENT_FLOAT32 && (needs_floats || element_is_float(element)))
            return REFUSED(GAP_ELEMENT, .lacking = element, .element = ELEMENT_FLOAT32);
        if (element == ELEMENT_UINT64)
            return REFUSED(GAP_OTHER, "it has no arithmetic on uint64");
    }
    return SUPPORTED;
}

static bool reduces(const Node *node) {
    Reduction reduction = node->attributes->reduction;
    if (reduction == REDUCTION_L2 || reduction == REDUCTION_LOG_SUM_EXP)
        return false;
    const Value *x = node_input(node, 0);
    return x->type.element == ELEMENT_FLOAT32 ||
           (reduction != REDUCTION_MEAN &&
            !dim_is(shape_count(x->graph->context, value_shape(x)), 0));
}

static bool is_float32_or_quantized(const Node *node) {
    return node_input(node, 0)->type.element == ELEMENT_FLOAT32 || node_is_quantized(node);
}

static bool pads_with_constant(const Node *node) {
    return node->attributes->pad_mode == PAD_CONSTANT;
}

static bool has_no_batch(const Node *node) {
    return node->attributes->batch_dims == 0;
}

static bool picks_first(const Node *node) {
    return !node->attributes->picks_last;
}

// For the operators whose kernel takes only some forms.
static bool (*const kernel_takes[OP_COUNT])(const Node *node) = {
    [OP_DENSE] = is_float32_or_quantized, [OP_MATMUL] = is_float32_or_quantized,
    [OP_POOL] = is_float32_or_quantized,  [OP_LSTM] = program_runs_recurrence,
    [OP_GRU] = program_runs_recurrence,   [OP_LAYER_NORM] = norm_scales_own_axes,
    [OP_RMS_NORM] = norm_scales_own_axes, [OP_PAD] = pads_with_constant,
    [OP_GATHER] = has_no_batch,           [OP_REDUCE] = reduces,
    [OP_ARG_REDUCE] = picks_first,        [OP_ATTENTION] = program_runs_attention,
};

static bool has_kernel(const Node *node) {
    if (kernel_takes[node->op])
        return kernel_takes[node->op](node);
    return program_lowers(node->op) || program_maps(node) || program_runs_int16(node);
}

static bool is_conversion(const Node *node) {
    return node->op == OP_CAST || node->op == OP_QUANTIZE || node->op == OP_DEQUANTIZE;
}

static Verdict supports(const Target *target, const Node *node) {
    const ProgramForms *forms = target->settings;
    if (!node_is_static(node))
        return REFUSED(GAP_FREE_SIZE);
    bool keeps_weights =
        node->op == OP_CAST ? forms->keeps_half_weights : forms->keeps_integer_weights;
    if ((keeps_weights && program_expands(node)) || program_runs_on_bytes(node) ||
        program_runs_integer_recurrence(node) || program_runs_blocks(node))
        return SUPPORTED;
    if (node->op == OP_ATTENTION && forms->saves_stack)
        return REFUSED(GAP_OPERATOR);
    if (is_conversion(node))
        return supported_if(!value_is_foldable(node_input(node, 0)) && has_kernel(node),
                            GAP_OPERATOR);
    bool is_quantized = node_is_quantized(node);
    if (is_quantized && !takes_quantized(node))
        return REFUSED(GAP_QUANTIZATION);
    Verdict verdict = is_quantized ? SUPPORTED : element_verdict(node);
    if (verdict.gap == GAP_NONE)
        verdict = supported_if(has_kernel(node), GAP_OPERATOR);
    bool has_window = operator_has(node->op, SPATIAL | WEIGHTED) || node->op == OP_POOL;
    return verdict.gap == GAP_NONE && has_window ? window_verdict(node) : verdict;
}

// Taking the nearest pixels is a Gather, which works on stored numbers too.
static Value *substitute_stored_gathers(Builder *builder, Node *node, const Verdict *verdict) {
    return node->attributes->interpolation == INTERPOLATION_NEAREST && keeps_quantization(node)
               ? operator_rule(node->op)->decompose(builder, node)
               : NULL;
}

// Stored numbers under one scale are in the order of the real ones.
static Value *substitute_stored_order(Builder *builder, Node *node, const Verdict *verdict) {
    const Quantization *quantization = node_input(node, 0)->type.quantization;
    bool gives_numbers = node->op != OP_ARG_REDUCE;
    if (!quantization || quantization->count > 1 || (gives_numbers && !keeps_quantization(node)))
        return NULL;
    NodeSpec spec = node_spec(node);
    Value *operands[2];
    for (int i = 0; i < node->input_count; i++)
        operands[i] = build_reinterpret(builder, node_input(node, i), NULL);
    spec.inputs = operands;
    spec.quantization = NULL;
    Value *result = build_node(builder, &spec);
    return gives_numbers ? build_reinterpret(builder, result, quantization) : result;
}

static const SubstituteRow substitutes[] = {
    {OP_ARG_REDUCE, substitute_stored_order, GAP_QUANTIZATION},
    {OP_MAXIMUM, substitute_stored_order, GAP_QUANTIZATION},
    {OP_MINIMUM, substitute_stored_order, GAP_QUANTIZATION},
    {OP_RESIZE, substitute_stored_gathers, GAP_QUANTIZATION},
    {OP_CAST, substitute_folded},
    {OP_QUANTIZE, substitute_folded},
    {OP_DEQUANTIZE, substitute_folded},
    {0}};

static bool has_operator(const Target *target, Operator op) {
    return program_lowers(op) || program_maps_operator(op);
}

const Target *program_target(Context *context, ProgramForms forms) {
    Target *target = NEW(context->arena, Target);
    *target = (Target){.name = "C",
                       .supports = supports,
                       .channels_last = true,
                       .computes_float64 = true,
                       .needs_fixed_sizes = true,
                       .keeps_recurrences = true,
                       .substitutes = substitutes,
                       .fusions = {dead_channel_rules},
                       .quantized_form = QUANTIZED_NODES,
                       .integer_kernels = &litert_integer_kernels,
                       .has_operator = has_operator,
                       .keeps_state = target_keeps_any_state,
                       .settings = COPY_ARRAY(context->arena, ProgramForms, &forms, 1)};
    return target;
}
