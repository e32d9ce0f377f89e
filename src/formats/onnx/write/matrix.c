// Products of matrices.
#include "formats/onnx/write/writer.h"

#include <float.h>

static Value *last_two_swapped(Writer *writer, Value *x) {
    int rank = value_rank(x);
    return onnx_move_weights(
        writer, x, OP_TRANSPOSE,
        ATTRIBUTES(.permutation = permutation_moving(rank, rank - 1, rank - 2)), NULL);
}

static bool suits_gemm(const Node *node) {
    return value_rank(node_input(node, 0)) == 2 && value_rank(node_input(node, 1)) == 2 &&
           element_is_float(node_output(node)->type.element);
}

static void *write_dense(Writer *writer, const Node *node) {
    Edge *x = onnx_operand(writer, node, 0);
    if (suits_gemm(node))
        return onnx_set_integer(
            writer,
            EMIT(writer, "Gemm", x, onnx_operand(writer, node, 1), onnx_operand(writer, node, 2)),
            "transB", 1);
    Value *weights = last_two_swapped(writer, node_input(node, 1));
    if (!weights->name)
        weights->name = node_input(node, 1)->name;
    Edge *y = EMIT(writer, "MatMul", x, onnx_edge(writer, weights));
    return node_input(node, 2) ? EMIT(writer, "Add", y, onnx_operand(writer, node, 2)) : y;
}

static void *write_matmul(Writer *writer, const Node *node) {
    const Attributes *attributes = node->attributes;
    Value *a = node_input(node, 0), *b = node_input(node, 1);
    if (suits_gemm(node) && (attributes->transpose_a || attributes->transpose_b)) {
        Edge *y = EMIT(writer, "Gemm", onnx_edge(writer, a), onnx_edge(writer, b));
        onnx_set_integer(writer, y, "transA", attributes->transpose_a);
        return onnx_set_integer(writer, y, "transB", attributes->transpose_b);
    }
    return EMIT(writer, "MatMul",
                onnx_edge(writer, attributes->transpose_a ? last_two_swapped(writer, a) : a),
                onnx_edge(writer, attributes->transpose_b ? last_two_swapped(writer, b) : b));
}

static void *write_einsum(Writer *writer, const Node *node) {
    return onnx_set_text(writer, onnx_emit_plainly(writer, node), "equation",
                         node->attributes->equation);
}

const ExportRow onnx_matrix_exports[] = {
    {OP_DENSE, "Gemm", REALS | INDICES | WIDE_UNSIGNED, write_dense},
    {OP_MATMUL, "MatMul", REALS | INDICES | WIDE_UNSIGNED, write_matmul},
    {OP_EINSUM, "Einsum", REALS | INDICES, write_einsum},
    {0},
};
