#include "passes/simplify/simplify.h"

#include "passes/raise/recurrent.h"

static Value *pass_through(Builder *builder, Node *node) {
    Value *x = node_input(node, 0);
    return type_equal(&x->type, &node_output(node)->type) ? x : NULL;
}

void graph_simplify(Graph *graph, bool is_trainable) {
    static const RewriteRule identity_rules[] = {{OP_IDENTITY, pass_through}, {0}};
    static const RewriteRule inference_rules[] = {
        {OP_DROPOUT, pass_through}, {OP_STOP_GRADIENT, pass_through}, {0}};
    graph_rewrite(graph, (const RewriteRule *[]){identity_rules, algebra_rules, movement_rules,
                                                 is_trainable ? NULL : inference_rules, NULL});
    graph_share_common(graph);
    // Raising comes first, since folding would take the constants out of its patterns.
    graph_rewrite(graph, (const RewriteRule *[]){raise_rules, prelu_rules, attention_rules,
                                                 recurrent_raising_rules, NULL});
    graph_rewrite(graph, (const RewriteRule *[]){algebra_rules, movement_rules, parameter_rules,
                                                 is_trainable ? NULL : affine_rules, NULL});
    if (!is_trainable)
        graph_narrow(graph);
}
