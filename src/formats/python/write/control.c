// Branches and loops. Each subgraph is a nested function that returns a list.
#include "formats/python/write/script.h"

static Strings operand_texts(Script *script, const Node *node, int first, int end) {
    Strings texts = {0};
    for (int i = first; i < end; i++) {
        const char *text = python_operand(script, node_input(node, i));
        // Keras takes its own Variable for a tensor, and then refuses it as a condition.
        if (node_input(node, i)->constant && script->framework == KERAS &&
            string_starts_with(text, "self."))
            text = FORMAT_TEXT(script, "%s.value", text);
        if (node_input(node, i)->constant && script->framework != PYTORCH)
            text = FORMAT_TEXT(script, "%s.convert_to_tensor(%s)", PICK(script, "", "ops", "tf"),
                               text);
        PUSH(script->arena, texts, text);
    }
    return texts;
}

// The graph's first `parameter_count` inputs are parameters, after `leading` if that isn't NULL.
// The others are the node's operands, which the function sees by their outer names.
static const char *define_function(Script *script, const Node *node, const Graph *graph,
                                   const char *stem, const char *leading, int parameter_count) {
    Strings parameters = {0};
    if (leading)
        PUSH(script->arena, parameters, leading);
    for (int i = 0; i < (int)graph->inputs.count; i++) {
        const Value *input = graph->inputs.items[i];
        if (i < parameter_count) {
            PUSH(script->arena, parameters, python_variable(script, input));
        } else {
            const char *outer = python_operand(script, node_input(node, i + 1));
            export_define(script->writer, input, outer);
        }
    }
    const char *name = python_identifier(script, &script->local_names, stem);
    text_append(&script->body, "\n");
    python_statement(script,
                     FORMAT_TEXT(script, "def %s(%s):", name, python_list(script, parameters)));
    script->depth++;
    python_nodes(script, graph);
    Strings results = operand_texts(script, graph->result, 0, graph_output_count(graph));
    python_statement(script, FORMAT_TEXT(script, "return [%s]", python_list(script, results)));
    script->depth--;
    text_append(&script->body, "\n");
    return name;
}

Verdict python_if(Script *script, const Node *node) {
    if (script->is_trial)
        return SUPPORTED;
    const char *yes = define_function(script, node, node->graphs[0], "if_true", NULL, 0);
    const char *no = define_function(script, node, node->graphs[1], "if_false", NULL, 0);
    const char *condition = python_operand(script, node_input(node, 0));
    const char *choice = script->framework == PYTORCH
                             ? FORMAT_TEXT(script, "%s() if %s else %s()", yes, condition, no)
                             : FORMAT_TEXT(script, "%s.cond(%s, %s, %s)",
                                           PICK(script, "", "ops", "tf"), condition, yes, no);
    python_statement(script,
                     FORMAT_TEXT(script, "[%s] = %s", python_results(script, node), choice));
    return SUPPORTED;
}

Verdict python_loop(Script *script, const Node *node) {
    const Graph *body = node->graphs[0];
    int carried = node->output_count;
    for (int i = 0; i < carried && script->framework == KERAS; i++)
        if (!shape_equal(value_shape(node_input(node, i + 1)), value_shape(body->inputs.items[i])))
            return REFUSED(GAP_OTHER, "not with values that change their size");
    if (script->is_trial)
        return SUPPORTED;
    const char *step = define_function(script, node, body, "loop_step", "_", carried);
    const char *first = python_list(script, operand_texts(script, node, 0, carried + 1));
    const char *loop = NULL;
    if (script->framework == TENSORFLOW) {
        Strings shapes = {0};
        for (int i = 0; i < carried; i++)
            PUSH(script->arena, shapes,
                 FORMAT_TEXT(script, "tf.TensorShape(%s)",
                             python_static_shape(script, value_shape(body->inputs.items[i]))));
        loop = FORMAT_TEXT(script,
                           "tf.while_loop(lambda running, *_: running, %s, [%s], "
                           "[tf.TensorShape(()), %s])",
                           step, first, python_list(script, shapes));
    } else if (script->framework == KERAS) {
        loop = FORMAT_TEXT(script, "ops.while_loop(lambda running, *_: running, %s, [%s])", step,
                           first);
    } else {
        loop = FORMAT_TEXT(script, "repeat_while(%s, [%s])", step, first);
    }
    python_statement(script,
                     FORMAT_TEXT(script, "[_, %s] = %s", python_results(script, node), loop));
    return SUPPORTED;
}

// The zeroes are never computed: they give the branch its types when it is traced.
// No assertion works on all of Keras's back ends.
static Verdict fail_with_nan(Script *script, const Node *node) {
    FOR_EACH_RESULT (result, node) {
        if (!element_is_float(result->type.element))
            return REFUSED(GAP_FINAL, "Keras can't raise an error, and only floats can be NaN");
        python_statement(script, FORMAT_TEXT(script, "%s = ops.full(%s, float(\"nan\"), dtype=%s)",
                                             python_variable(script, result),
                                             python_shape(script, value_shape(result)),
                                             python_type(script, result->type.element)));
    }
    notice(node->graph->context,
           "Keras can't raise an error, so where the model fails it gives NaN");
    return SUPPORTED;
}

Verdict python_fail(Script *script, const Node *node) {
    if (script->framework == KERAS)
        return fail_with_nan(script, node);
    const char *assertion =
        PICK(script, "torch._check(False, lambda: {message})", "", "tf.Assert(False, [{message}])");
    python_statement(script, python_expand(script, node, assertion));
    FOR_EACH_RESULT (result, node)
        python_statement(script, FORMAT_TEXT(script, "%s = %s.zeros(%s, dtype=%s)",
                                             python_variable(script, result),
                                             PICK(script, "torch", "", "tf"),
                                             python_shape(script, value_shape(result)),
                                             python_type(script, result->type.element)));
    return SUPPORTED;
}
