// Chooses how a node is written, after the checks that all operators share.
#include "formats/python/write/script.h"

static Emitter *const emitters[OP_COUNT] = {
    [OP_CONV] = python_conv,
    [OP_CONV_TRANSPOSE] = python_conv_transpose,
    [OP_DENSE] = python_dense,
    [OP_POOL] = python_pool,
    [OP_RESIZE] = python_resize,
    [OP_BATCH_NORM] = python_batch_norm,
    [OP_LAYER_NORM] = python_layer_norm,
    [OP_GROUP_NORM] = python_group_norm,
    [OP_PRELU] = python_prelu,
    [OP_DROPOUT] = python_dropout,
    [OP_SLICE] = python_slice,
    [OP_PAD] = python_pad,
    [OP_TILE] = python_tile,
    [OP_SIZES] = python_sizes,
    [OP_READ_SIZES] = python_read_sizes,
    [OP_RNN] = python_recurrent,
    [OP_GRU] = python_recurrent,
    [OP_LSTM] = python_recurrent,
    [OP_IF] = python_if,
    [OP_LOOP] = python_loop,
    [OP_FAIL] = python_fail,
};

// Every framework holds more types than it computes with.
static unsigned usable_elements(const Script *script, const Node *node) {
    unsigned elements = ELEMENT_BIT(ELEMENT_FLOAT32) | ELEMENT_BIT(ELEMENT_INT32) |
                        ELEMENT_BIT(ELEMENT_INT64) | ELEMENT_BIT(ELEMENT_BOOL);
    if (node->op == OP_CAST || node->op == OP_REINTERPRET || node->op == OP_IDENTITY ||
        node->op == OP_RESHAPE || node->op == OP_TRANSPOSE || operator_has(node->op, OPAQUE))
        return ~(ELEMENT_BIT(ELEMENT_INT4) | ELEMENT_BIT(ELEMENT_UINT4));
    // Keras's operators bring float64 down to float32 by themselves, and ready-made layers do.
    static const bool takes_float64[OP_COUNT] = {[OP_SLICE] = true,
                                                 [OP_PAD] = true,
                                                 [OP_TILE] = true,
                                                 [OP_DENSE] = true,
                                                 [OP_DROPOUT] = true};
    bool is_wide =
        script->framework != KERAS && (!emitters[node->op] || takes_float64[node->op] ||
                                       (node->op == OP_CONV && script->framework == PYTORCH));
    return elements | (is_wide ? ELEMENT_BIT(ELEMENT_FLOAT64) : 0);
}

// TensorFlow's kernels are compiled for each rank up to a limit. Keras runs on them.
static int most_tensorflow_rank(const Node *node) {
    static const int limits[OP_COUNT] = {
        [OP_EXPAND] = 5,    [OP_PAD] = 6,    [OP_TILE] = 7,   [OP_SLICE] = 8,
        [OP_TRANSPOSE] = 8, [OP_MATMUL] = 7, [OP_SOFTMAX] = 5};
    bool broadcasts = false;
    for (int i = 0; operator_has(node->op, ELEMENTWISE) && i < node->input_count; i++)
        broadcasts |=
            value_rank(node_input(node, i)) &&
            !shape_equal(value_shape(node_input(node, i)), value_shape(node_output(node)));
    return broadcasts ? 5 : limits[node->op] ? limits[node->op] : MAX_RANK;
}

Verdict python_node(Script *script, const Node *node) {
    if (!python_has_operator(script->framework, node->op))
        return REFUSED(OPERATOR);
    if (node_is_quantized(node) && node->op != OP_REINTERPRET && node->op != OP_IDENTITY)
        return REFUSED(QUANTIZATION);
    unsigned elements = usable_elements(script, node);
    for (int i = 0; i < node->input_count + node->output_count; i++) {
        Verdict verdict = verdict_on_element(
            i < node->input_count ? node_input(node, i) : node->outputs[i - node->input_count],
            elements);
        if (verdict.gap != GAP_NONE)
            return verdict;
    }
    if (script->framework != PYTORCH && node_highest_rank(node) > most_tensorflow_rank(node))
        return (Verdict){GAP_RANK, .rank = most_tensorflow_rank(node)};
    return (emitters[node->op] ? emitters[node->op] : python_from_template)(script, node);
}

void python_nodes(Script *script, const Graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        python_learn_sizes(script, graph->inputs.items[i]);
    FOR_EACH_NODE (node, graph) {
        node_locate(script->context, node);
        REQUIRE(script->context, python_node(script, node).gap == GAP_NONE,
                "this form of %s can't be written", operators[node->op].name);
        for (int i = 0; i < node->output_count; i++)
            python_learn_sizes(script, node->outputs[i]);
    }
}

bool python_has_operator(Framework framework, Operator op) {
    if (emitters[op] == python_recurrent || op == OP_GROUP_NORM)
        return framework != TENSORFLOW;
    return emitters[op] || python_has_template(framework, op);
}
