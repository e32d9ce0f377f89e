// Chooses how a node is written, after the checks that all operators share.
#include "formats/python/script.h"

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
    bool is_plain = !emitters[node->op] || node->op == OP_SLICE;
    return elements | (is_plain && script->framework != KERAS ? ELEMENT_BIT(ELEMENT_FLOAT64) : 0);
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
    if (op == OP_FAIL) // no assertion works on all of Keras's back ends
        return framework != KERAS;
    return emitters[op] || python_has_template(framework, op);
}
