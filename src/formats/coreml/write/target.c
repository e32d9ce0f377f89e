// Core ML as a target: the writer's rows, asked whether they take a node.
#include "formats/coreml/write/writer.h"

#include "ops/ranges.h"
#include "ops/rule.h"

const WriterRow *coreml_writer_row(Operator op) {
    static const WriterRow *const tables[] = {
        coreml_control_exports,       coreml_detection_exports,    coreml_elementwise_exports,
        coreml_indexing_exports,      coreml_matrix_exports,       coreml_movement_exports,
        coreml_normalization_exports, coreml_quantization_exports, coreml_recurrent_exports,
        coreml_reduction_exports,     coreml_sampling_exports,     coreml_window_exports};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const WriterRow *row = tables[i]; row->write; row++)
            if (row->op == op)
                return row;
    return NULL;
}

// Quantized values are computed on as floats, between Dequantize and Quantize. Lowering the rank of
// those two takes Reshapes of the stored integers.
static bool takes_stored_integers(const Node *node) {
    if (node->op == OP_RESHAPE)
        return node_highest_rank(node) > COREML_MAX_RANK &&
               quantization_equal(node_input(node, 0)->type.quantization,
                                  node_output(node)->type.quantization);
    return operator_rule(node->op)->sees_storage || node->op == OP_IDENTITY;
}

static Verdict supports(const Target *target, const Node *node) {
    (void)target;
    const WriterRow *row = coreml_writer_row(node->op);
    if (!row)
        return (Verdict){GAP_OPERATOR};
    if (node_is_quantized(node) && !takes_stored_integers(node))
        return (Verdict){GAP_QUANTIZATION};
    Verdict verdict = row->check ? row->check(node) : SUPPORTED;
    if (verdict.gap != GAP_NONE)
        return verdict;
    if (node_highest_rank(node) > COREML_MAX_RANK && node->op != OP_RESHAPE)
        return (Verdict){GAP_RANK, .rank = COREML_MAX_RANK};
    return row->elements ? verdict_on_element(node_input(node, 0), row->elements) : SUPPORTED;
}

static bool has_operator(const Target *target, Operator op) {
    (void)target;
    return coreml_writer_row(op) != NULL;
}

// For weights that Core ML can't widen itself.
static Value *fold_weights(Builder *builder, Node *node) {
    return value_is_foldable(node_output(node)) ? build_folded(builder, node_output(node)) : NULL;
}

// The writer rearranges the constants of some layers, and so needs them as plain numbers.
static Value *fold_parameters(Builder *builder, Node *node) {
    NodeSpec spec = node_spec(node);
    Value **operands = (Value **)spec.inputs;
    bool has_changed = false;
    for (int i = 1; i < node->input_count && !node_is_quantized(node); i++) {
        if (operands[i] && !operands[i]->constant && coreml_is_weight(operands[i])) {
            operands[i] = build_folded(builder, operands[i]);
            has_changed = true;
        }
    }
    return has_changed ? build_node(builder, &spec) : NULL;
}

// For a count that is free: sorts the whole axis, and takes the start of that.
static Value *sort_and_slice(Builder *builder, Node *node) {
    Attributes all = *node->attributes;
    all.count = value_dim(node_input(node, 0), all.axis);
    if (dim_is_known(node->attributes->count) || !dim_is_known(all.count) ||
        node_is_quantized(node))
        return NULL;
    Value *sorted = build_like(builder, node, &all, node_input(node, 0)), *results[2];
    for (int i = 0; i < 2; i++)
        results[i] = build_slice(builder, value_item(sorted, i), all.axis, dim_of(0),
                                 node->attributes->count);
    return value_bundle(builder->context, results, 2);
}

// Core ML's integer division rounds down, which is one too far for a negative quotient with a rest.
static Value *divide_towards_zero(Builder *builder, Node *node) {
    Value *a = node_input(node, 0), *b = node_input(node, 1);
    if (!element_is_integer(type_real_element(&a->type)))
        return NULL;
    Value *quotient = BUILD(builder, OP_FLOOR_DIVIDE, a, b);
    if (value_range(a).low >= 0 && value_range(b).low >= 0)
        return quotient;
    Value *has_rest = BUILD(builder, OP_NOT_EQUAL, BUILD(builder, OP_MULTIPLY, quotient, b), a);
    Value *is_too_low =
        BUILD(builder, OP_AND, has_rest, build_with_scalar(builder, OP_LESS, quotient, 0));
    return BUILD(builder, OP_ADD, quotient, build_cast(builder, is_too_low, a->type.element));
}

const Target *coreml_target(Context *context, const Options *options) {
    (void)context;
    (void)options;
    static const RewriteRule rewrites[] = {{OP_CAST, fold_weights},
                                           {OP_DEQUANTIZE, fold_weights},
                                           {OP_CONV_TRANSPOSE, fold_parameters},
                                           {OP_PRELU, fold_parameters},
                                           {OP_LAYER_NORM, fold_parameters},
                                           {OP_RNN, fold_parameters},
                                           {OP_GRU, fold_parameters},
                                           {OP_LSTM, fold_parameters},
                                           {OP_TOP_K, sort_and_slice},
                                           {OP_DIVIDE, divide_towards_zero},
                                           {0}};
    static const Target target = {.name = "Core ML",
                                  .supports = supports,
                                  .rewrites = rewrites,
                                  .lets_inputs_through = true,
                                  .lacks_64_bits = true,
                                  .quantized_form = QUANTIZED_PAIRS,
                                  .has_operator = has_operator};
    return &target;
}
