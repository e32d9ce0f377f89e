// Products of matrices.
#include "base/encoding.h"
#include "export/operands.h"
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

// The size of the blocks in which ONNX Runtime's MatMulNBits can take the layer's weights, or 0.
// Its own DequantizeLinear would widen them all in every call.
static int packed_block_size(const Writer *writer, const Node *node) {
    enum { SMALLEST = 32, LARGEST = 256, OPSET_OF_XOR = 18 };
    const Value *stored = stored_weights_of(node_input(node, 1));
    const Quantization *quantization = stored ? stored->type.quantization : NULL;
    if (!node->attributes->coarse_input || !quantization ||
        onnx_opset(writer->target) < OPSET_OF_XOR ||
        (quantization->storage != ELEMENT_INT4 && quantization->storage != ELEMENT_INT8) ||
        quantization->axis != (quantization->block_size != 0) ||
        !quantization_is_symmetric(quantization))
        return 0;
    int size = LARGEST;
    while (size >= SMALLEST && (value_size(stored, 1) % size || quantization->block_size % size))
        size /= 2;
    return size >= SMALLEST ? size : 0;
}

// The operator takes unsigned numbers, with zero in the middle. Bytes are made so by steps that a
// runtime folds while it loads, so that a table with the same bytes is stored once.
static Edge *write_packed_dense(Writer *writer, const Node *node, int block_size) {
    Context *context = writer->context;
    const Value *stored = stored_weights_of(node_input(node, 1));
    const Quantization *quantization = stored->type.quantization;
    int bits = element_bits(quantization->storage);
    int64_t rows = value_size(stored, 0), length = value_size(stored, 1),
            blocks = length / block_size;
    const int64_t sizes[] = {rows, blocks, block_size * bits / 8};
    Edge *weights;
    if (bits == 4) {
        Tensor packed = tensor_to_nibbles(context, stored->constant, 8);
        packed = tensor_reshaped(context, &packed, 3, sizes);
        weights = onnx_constant(writer, &packed);
    } else {
        weights = onnx_emit_cast(writer, onnx_constant(writer, stored->constant), ELEMENT_INT8,
                                 ELEMENT_UINT8);
        weights = EMIT(writer, "BitwiseXor", weights, onnx_scalar(writer, ELEMENT_UINT8, 128));
        weights = EMIT(writer, "Reshape", weights, onnx_integers(writer, sizes, 3));
    }
    int64_t count = (int64_t)quantization->count;
    Tensor scales = {
        ELEMENT_FLOAT32, 2, {count, rows * blocks / count}, {1, 0}, quantization->scales};
    scales = tensor_reshaped(context, &scales, 2, sizes);
    Edge *y = EMIT(writer, "MatMulNBits", onnx_operand(writer, node, 0), weights,
                   onnx_constant(writer, &scales));
    y->step->proto.domain = "com.microsoft";
    onnx_set_integer(writer, y, "N", rows);
    onnx_set_integer(writer, y, "K", length);
    onnx_set_integer(writer, y, "bits", bits);
    onnx_set_integer(writer, y, "block_size", block_size);
    onnx_set_integer(writer, y, "accuracy_level", 4); // it may compute in bytes
    return node_input(node, 2) ? EMIT(writer, "Add", y, onnx_operand(writer, node, 2)) : y;
}

// Before opset 11, Gemm must have a bias.
static Edge *emit_gemm(Writer *writer, const Node *node, Edge *a, Edge *b, Edge *bias) {
    if (!bias && onnx_opset(writer->target) < 11)
        bias = onnx_edge(writer,
                         build_reals(onnx_file(writer)->builder, node_output(node)->type.element,
                                     &SHAPE(dim_of(1)), (double[]){0}));
    return EMIT(writer, "Gemm", a, b, bias);
}

// Gemm takes the weights as they are, but only a matrix of inputs.
static Edge *write_by_rows(Writer *writer, const Node *node) {
    const Shape *given = value_shape(node_input(node, 0)), *wanted = value_shape(node_output(node));
    Dim rows = shape_product(writer->context, given, 0, given->rank - 1);
    Shape *shapes = NEW_ARRAY(writer->arena, Shape, 2);
    shapes[0] = SHAPE(rows, given->dims[given->rank - 1]);
    shapes[1] = SHAPE(rows, wanted->dims[given->rank - 1]);
    Edge *x = onnx_operand(writer, node, 0);
    x = given->rank == 2 ? x : onnx_emit_reshape(writer, x, given, &shapes[0]);
    Edge *y =
        emit_gemm(writer, node, x, onnx_operand(writer, node, 1), onnx_operand(writer, node, 2));
    onnx_set_integer(writer, y, "transB", 1);
    return given->rank == 2 ? y : onnx_emit_reshape(writer, y, &shapes[1], wanted);
}

// ONNX Runtime turns a MatMul of floats and quantized weights into an operator that rounds its
// input to bytes. It leaves a Gemm alone.
static bool would_round_input(const Node *node) {
    const Value *x = node_input(node, 0), *stored = stored_weights_of(node_input(node, 1));
    return stored && stored->type.quantization &&
           (stored->type.quantization->block_size ||
            !(x->type.quantization || value_made_by(x, OP_DEQUANTIZE)));
}

static void *write_dense(Writer *writer, const Node *node) {
    int block_size = packed_block_size(writer, node);
    if (block_size)
        return write_packed_dense(writer, node, block_size);
    if (suits_gemm(node) || layer_has_tied_weights(node) || would_round_input(node))
        return write_by_rows(writer, node);
    Edge *x = onnx_operand(writer, node, 0);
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
        Edge *y = emit_gemm(writer, node, onnx_edge(writer, a), onnx_edge(writer, b), NULL);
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
    {OP_EINSUM, "Einsum", REALS | INDICES, write_einsum, .since = 12},
    {0},
};
