// The one operator that a model for the GPU leaves to the CPU. The delegate can't gather from a
// constant, and a product with one-hot rows would need each token's number exactly in float16.
#include "formats/tflite/profiles/profile.h"

// The input that `indices` are a reshaped or widened copy of, or NULL.
static Value *tokens_of(Value *indices) {
    for (const Node *node; (node = indices->producer); indices = node_input(node, 0)) {
        bool widens = node->op == OP_CAST && node_input(node, 0)->type.element == ELEMENT_INT32;
        if (!widens && node->op != OP_RESHAPE)
            return NULL;
    }
    return value_is_input(indices) && ELEMENT_BIT(indices->type.element) & INDICES ? indices : NULL;
}

// A small table becomes a product, unless its tokens are of a type that the GPU can't even read.
static bool needs_cpu(int64_t rows, Element tokens) {
    return rows > MOST_ROWS_BY_PRODUCT || tokens == ELEMENT_INT64;
}

bool tflite_is_token_lookup(const Node *node) {
    if (node->op != OP_GATHER || node->attributes->axis || node->attributes->batch_dims)
        return false;
    const Value *table = node_input(node, 0), *tokens = tokens_of(node_input(node, 1));
    return table->constant && tokens && needs_cpu(value_size(table, 0), tokens->type.element);
}

bool tflite_looks_up_tokens(const TfliteOperator *operation) {
    const TfliteTensor *table = tflite_input(operation, 0);
    return operation->builtin == BUILTIN_GATHER && table->data &&
           needs_cpu(table->data->sizes[0], tflite_input(operation, 1)->type.element);
}

// A negative token then stops the run with an error, where the source would count from the end.
static Value *substitute_lookup_of_input(Builder *builder, Node *node, const Verdict *verdict) {
    Value *rows = BUILD(builder, OP_GATHER, node_input(node, 0), tokens_of(node_input(node, 1)));
    return build_reshape(builder, rows, *value_shape(node_output(node)));
}

Verdict tflite_check_token_lookup(const Node *node) {
    return value_is_input(node_input(node, 1)) && !node->attributes->wraps
               ? SUPPORTED
               : REFUSED(GAP_OTHER, "only straight from an input", substitute_lookup_of_input);
}
